"""BlockchainDB: sharded tables on a key-value contract in Ethereum (section 3.3)."""
