"""Chains of symbolic transactions, which several profiles share."""
