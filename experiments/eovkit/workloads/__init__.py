"""The papers' workloads: one contract, and the calls that clients make of it."""
