"""spec/snapshot: how a sparse peer takes over a contract's state from another."""
