"""Proofs with no bound on sizes, of the specs' own text, by an SMT solver.

`translator` evaluates TLA+ on the `symbolic` values that `types` makes up, which gives first-order `terms`.
`obligations` says what a theorem must show, `script` writes each as SMT-LIB, and `solvers` decides it.
A fault in any of these could prove something false, so they refuse whatever they do not fully support.
"""
