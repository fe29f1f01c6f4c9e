"""What tests an implementation from outside, whatever its area. The profiles themselves are in `areas`.

`conform` runs them through an adapter. `forge` and `pki` make signed ledgers. `history` checks isolation.
"""
