"""Logs of outcomes: what nodes of any design got, committed and stored, judged by the promises alone."""
