"""Draws the last events of a log, up to the one that the specs reject."""
