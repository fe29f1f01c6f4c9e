"""Plays traces on the reference, through the driver of each trace's area."""
