"""Sparse peers: filters, sparse blocks, votes and deferred commit, snapshots."""
