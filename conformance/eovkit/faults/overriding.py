"""Writes a seeded fault as one function: its name and docstring are the fault's, and it wraps the right rule."""

from collections.abc import Callable, Mapping
from typing import TypeAlias, TypeVar

from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.faults.seeded import Fault, Origin

Result = TypeVar("Result")
Right: TypeAlias = Callable[..., Result]


def overriding(
    right: Callable[..., object], *profiles: str, origin: Origin = "misreading", engine: Engine = "serial"
) -> Callable[[Callable[..., object]], Fault]:
    """The decorated function takes the place of the rule `right`, and gets that rule as its first argument."""

    def fault_of(wrong: Callable[..., object]) -> Fault:
        rule = f"{right.__module__}.{right.__qualname__}"
        variant = Variant(functions={rule: lambda *arguments: wrong(right, *arguments)})
        return Fault(wrong.__name__.replace("_", "-"), wrong.__doc__ or "", origin, profiles, variant, engine)

    return fault_of


def faults_in(module: Mapping[str, object]) -> list[Fault]:
    return [value for value in module.values() if isinstance(value, Fault)]
