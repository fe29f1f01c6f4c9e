"""Reads a peer's state, wherever it is kept, and compares it with what the blocks give."""
