"""Workloads: contracts, their first state, and the calls that clients make of them. The papers' are shipped."""
