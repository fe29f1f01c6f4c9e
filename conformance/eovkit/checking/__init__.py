"""Runs TLC and Apalache on models and proofs, and reads their values and traces."""
