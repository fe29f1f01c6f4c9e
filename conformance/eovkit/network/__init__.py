"""A local network: its certificates, genesis blocks, config files and processes."""
