"""spec/sparse-block: blocks cut down to a peer's filter, with a proof that nothing is missing."""
