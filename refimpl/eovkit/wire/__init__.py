"""Fabric's protobufs, block files and X.509 identities, to and from ledger values."""
