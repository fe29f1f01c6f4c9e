"""The `theorems` of models.toml."""

from pathlib import Path
from typing import Annotated

import msgspec

from eovkit.checking.files import SPEC
from eovkit.checking.models import Identifier, Model, Slug, load_table


class Theorem(Model, frozen=True):
    """docs/reference/proofs.md explains each field."""

    init: Identifier = "Init"
    next: Identifier = "Next"
    assumptions: tuple[Identifier, ...] = ()
    conjuncts: tuple[Identifier, ...] = ()
    imports: tuple[Slug, ...] = ()
    lemmas: tuple[Identifier, ...] = ()
    inductions: tuple[Identifier, ...] = ()
    trusted: tuple[Identifier, ...] = ()
    contracts: dict[Identifier, Identifier] = msgspec.field(default_factory=dict)
    opaque: tuple[str, ...] = ()
    reveals: dict[Identifier, tuple[str, ...]] = msgspec.field(default_factory=dict)
    uses: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
    effort: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 10
    witness: str = ""
    fails: str = ""
    counterexample: str = ""

    def __post_init__(self) -> None:
        if not self.conjuncts and (self.invariants or self.properties or not self.lemmas):
            raise ValueError("it needs conjuncts, unless it has lemmas alone")


def load_theorems(folder: Path | str = SPEC) -> list[Theorem]:
    return load_table(Path(folder), "theorems", Theorem)
