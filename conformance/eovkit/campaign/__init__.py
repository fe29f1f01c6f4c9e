"""Tests an unmodified Fabric peer: serves it generated blocks, and compares its answers with the reference's.

A campaign is a row of chains, each for a fresh peer. `traffic` draws a chain's transactions from the seed, on a
`channel` whose configuration changes, with `flaws`, odd `encodings` and odd `credentials`. `transactions` and
`chains` turn them into signed blocks. `trials` puts a chain to a `peer`, and shrinks one on which they disagree.
"""
