"""The `theorems` of models.toml."""

from pathlib import Path
from typing import Annotated, ClassVar

import msgspec

from eovkit.checking.files import SPEC
from eovkit.checking.models import HOLDS, Identifier, Model, Slug, load_table

UNKNOWN = "unknown"
"""The outcome of a theorem that is not proved, and that no run is known to break."""


class Theorem(Model, frozen=True):
    """docs/reference/theorems.md explains each field."""

    table: ClassVar[str] = "theorems"

    init: Identifier = "Init"
    next: Identifier = "Next"
    assumptions: tuple[Identifier, ...] = ()
    conjuncts: tuple[Identifier, ...] = ()
    builds_on: tuple[Slug, ...] = ()
    imports: tuple[Slug, ...] = ()
    lemmas: tuple[Identifier, ...] = ()
    inductions: tuple[Identifier, ...] = ()
    trusted: tuple[Identifier, ...] = ()
    contracts: dict[Identifier, Identifier] = msgspec.field(default_factory=dict)
    opaque: tuple[str, ...] = ()
    reveals: dict[Identifier, tuple[str, ...]] = msgspec.field(default_factory=dict)
    uses: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
    effort: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 10
    impossible: tuple[str, ...] = ()
    checked_by: dict[Identifier, Slug] = msgspec.field(default_factory=dict)
    witness: str = ""
    fails: str = ""
    counterexample: str = ""

    def __post_init__(self) -> None:
        if not self.conjuncts and (self.invariants or self.properties or not self.lemmas):
            raise ValueError("it needs conjuncts, unless it has lemmas alone")
        if self.liveness or self.walks:
            raise ValueError("the prover checks no liveness, and takes no random walks")
        if len({bool(self.fails), bool(self.counterexample), self.expected != HOLDS}) > 1:
            raise ValueError("a wrong twin needs all of `fails`, `counterexample` and `expected`")
        if self.expected == UNKNOWN:
            raise ValueError(f"it must expect a property to fail, since {UNKNOWN} shows nothing")


def load_theorems(folder: Path | str = SPEC, *, with_shipped: bool = False) -> list[Theorem]:
    return load_table(Path(folder), Theorem, with_shipped)
