"""Veritas: a shared table with a verifiable ledger, replicated through Kafka or Tendermint (3.1 and 3.2)."""
