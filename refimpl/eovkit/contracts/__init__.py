"""Contracts: the stub that they are written against, and those that are shipped."""
