"""Finds a check by its name, among TLC's models, the prover's theorems and Apalache's checks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from eovkit.checking.files import SPEC
from eovkit.checking.models import Model, load_models, pick
from eovkit.checking.proofs import load_proofs
from eovkit.checking.smt.theorems import load_theorems

Checker = Literal["tlc", "smt", "apalache"]


def load_checks(folder: Path = SPEC) -> dict[Checker, Sequence[Model]]:
    return {"tlc": load_models(folder), "smt": load_theorems(folder), "apalache": load_proofs(folder)}


def checks_named(
    checks: dict[Checker, Sequence[Model]], names: Sequence[str], first: Checker = "tlc"
) -> list[Model]:
    """Where checkers share a name, it means that of the `first`, or else of the one that comes first."""
    return pick([one for checker in reversed([first, *checks]) for one in checks[checker]], names)
