"""BigchainDB: signed assets in MongoDB, ordered by Tendermint (section 3.4)."""
