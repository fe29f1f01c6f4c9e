"""Puts a script to Z3. Its limit counts the solver's own steps, so a busy machine gives the same answer."""

from typing import Literal

import z3

Answer = Literal["unsat", "sat", "unknown"]

_MILLION = 10**6
_STRATEGIES: list[tuple[float, dict[str, bool | int]]] = [
    (0.1, {"mbqi": False}),
    (0.1, {"mbqi": False, "relevancy": 0}),
    (0.1, {"mbqi": True}),
    (0.1, {"ematching": False}),
    (1, {"mbqi": False, "random_seed": 1}),
    (1, {"mbqi": True, "random_seed": 1}),
]
"""Each with its share of the effort. Quantifiers are instantiated by matching terms, from models, or both."""


def ask_z3(script: str, effort: float) -> Answer:
    for share, options in _STRATEGIES:
        solver = z3.SimpleSolver(ctx=z3.Context())
        solver.set(auto_config=False, rlimit=int(share * effort * _MILLION), timeout=600_000, **options)
        solver.from_string(script)
        if (answer := solver.check()) != z3.unknown:
            return "unsat" if answer == z3.unsat else "sat"
    return "unknown"
