"""How a run takes a variant: by name or as an object, and never beside another."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from threading import RLock

from eovkit.drivers.variant import Variant
from eovkit.drivers.variant_run import CLASS_OF, VariantRun
from eovkit.ledger.errors import InputError

ALONE = RLock()
"""A variant is in force for the whole process. So the threads of one take turns, even to run the reference."""


def as_variant(given: Variant | str) -> Variant:
    if isinstance(given, Variant):
        return given
    if not isinstance(given, str):
        raise InputError(f"a variant is a Variant or a name, and {given!r:.100} is neither")
    from eovkit.areas.table import load_variant  # slow to import, and few runs need it

    return load_variant(given)


def label_of(variant: Variant | str) -> str:
    """For records: the name that it was given by, or those of its classes and functions."""
    if isinstance(variant, str):
        return variant
    names = (
        getattr(variant.functions.get(part) or getattr(variant, part), "__name__", part) for part in variant.parts
    )
    return "+".join(sorted(names)) or "reference"


def require_engine(engine: object) -> None:
    if not isinstance(engine, str) or engine not in CLASS_OF:
        raise InputError(f"there is no engine {engine!r:.100}, only {', '.join(CLASS_OF)}")


def require_used(variant: Variant, engines: Collection[str]) -> None:
    """A part that these engines never run is named. If that is the whole variant, it is refused."""
    used = {"rules", "cutter", "simulation", *variant.functions, *(CLASS_OF[engine] for engine in engines)}
    if unused := variant.parts - used:
        problem = f"the variant changes the {min(unused)}, which none of its nodes runs"
        if unused == variant.parts:
            raise InputError(problem)
        warnings.warn(problem, stacklevel=2)
    for engine in sorted(engines) if variant.parts else ():
        VariantRun(variant).require_runnable(engine)


@contextmanager
def alone_in_force(variant: Variant) -> Iterator[None]:
    with ALONE, variant.in_force():
        yield
