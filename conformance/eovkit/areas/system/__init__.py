"""spec/system: orderers, sparse blocks and sparse peers together."""
