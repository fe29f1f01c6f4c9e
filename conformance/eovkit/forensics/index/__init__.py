"""Keeps what an audit has worked out, so that a question or a later audit need not work it out again."""
