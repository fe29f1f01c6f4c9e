"""Plays traces on the reference, with one small driver for each spec."""
