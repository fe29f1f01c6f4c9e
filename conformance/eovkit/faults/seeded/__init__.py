"""The wrong implementations on which the conformance suite is scored. Each module here lists some in FAULTS."""

from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Literal

from eovkit.faults.variant import Variant
from eovkit.node.engines import Engine


@dataclass(frozen=True)
class Fault:
    name: str
    about: str
    origin: Literal["published", "misreading", "history", "slip"]
    """The paper's rule, a wrong reading of Fabric's, a bug that a real system had, or a likely mistake."""
    profiles: tuple[str, ...]
    """What the wrong implementation claims."""
    variant: Variant
    engine: Engine = "serial"


def seeded_faults() -> dict[str, Fault]:
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    return {fault.name: fault for module in modules for fault in module.FAULTS}
