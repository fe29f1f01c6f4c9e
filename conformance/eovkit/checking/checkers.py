"""Finds a check by its name, among TLC's models, the prover's theorems and Apalache's checks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from eovkit.checking.files import SPEC
from eovkit.checking.models import Model, load_models, pick
from eovkit.checking.proofs import load_proofs
from eovkit.checking.smt.theorems import load_theorems

Checker = Literal["tlc", "smt", "apalache"]


def load_checks(folder: Path = SPEC, *, with_shipped: bool = False) -> dict[Checker, Sequence[Model]]:
    return {
        "tlc": load_models(folder, with_shipped=with_shipped),
        "smt": load_theorems(folder, with_shipped=with_shipped),
        "apalache": load_proofs(folder, with_shipped=with_shipped),
    }


def checks_named(folder: Path, names: Sequence[str], first: Checker = "tlc") -> list[Model]:
    """A name means the folder's own check before a shipped one, and that of the `first` checker before others."""
    sources = load_checks(folder, with_shipped=True), load_checks(folder)
    return pick(
        [one for checks in sources for checker in reversed([first, *checks]) for one in checks[checker]], names
    )
