"""A SimPy model of CPUs, disks and links, which drives the real core. Only time is simulated."""
