"""The wrong implementations on which the conformance suite is scored. Each module here lists some in FAULTS."""

from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Literal, TypeAlias

from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant

Origin: TypeAlias = Literal["published", "misreading", "history", "slip"]
"""The paper's rule, a wrong reading of Fabric's, a bug that a real system had, or a likely mistake."""


@dataclass(frozen=True)
class Fault:
    name: str
    about: str
    origin: Origin
    profiles: tuple[str, ...]
    """What the wrong implementation claims."""
    variant: Variant
    engine: Engine = "serial"


def seeded_faults() -> dict[str, Fault]:
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    faults: list[Fault] = [fault for module in modules for fault in module.FAULTS]
    by_name = {fault.name: fault for fault in faults}
    assert len(by_name) == len(faults), "two faults have one name"
    return by_name
