"""spec/ordering: Raft, and the cutting of blocks."""
