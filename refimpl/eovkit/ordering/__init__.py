"""The ordering service: a block cutter and Raft, as step machines."""
