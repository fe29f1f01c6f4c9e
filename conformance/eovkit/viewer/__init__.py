"""Draws traces, logs and ledgers: as one self-contained page, in a notebook, or as text."""
