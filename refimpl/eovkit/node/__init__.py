"""Live orderers and peers: they give the core's step machines threads, clocks, disks and a network."""
