"""Writes the shipped vectors. The spec or real Fabric decides each expected result, and never the reference."""
