"""Values: keys, versions, transactions, blocks, policies and verdicts."""
