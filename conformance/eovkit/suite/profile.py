"""What an area gives the conformance suite: profiles, and the seeded faults on which they are scored.

A profile says how to make, run and shrink the cases for one part of the protocol. A seeded fault is a wrong
variant of the reference, which its profiles must catch through the adapter protocol alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

from msgspec import Struct

from eovkit.checking.files import TRACES
from eovkit.drivers.engines import Engine
from eovkit.drivers.stand_ins import right_rule
from eovkit.drivers.variant import Variant
from eovkit.suite.adapter import Implementation, Request
from eovkit.suite.edges import SHORT, Stretch, thinned

VECTORS = TRACES / "vectors"
"""The shipped vectors, in a folder for each profile."""

Given = TypeVar("Given", bound=Struct)
Expected = TypeVar("Expected", bound=Struct)
Item = TypeVar("Item")

Handlers: TypeAlias = Mapping[type[Request], Callable[[Any], Struct]]


@dataclass(frozen=True)
class Profile(ABC, Generic[Given, Expected]):
    """A part of the protocol that an implementation may claim. `Given` and `Expected` are a vector's fields."""

    FORMAT: ClassVar[int] = 1
    """The version of its vector files."""

    name: str
    about: str
    given: type[Given]
    expected: type[Expected]
    messages: Mapping[type[Request], type[Struct]]
    """Each request that it sends, with its reply."""
    unit: str = "transaction"
    """What `size` counts."""
    traits: Mapping[str, Callable[[Given], Given]] = field(default_factory=dict)
    """Features that an implementation may be known to get wrong, each with the way to take it out of a case."""

    @abstractmethod
    def run(self, adapter: Implementation, given: Given, expected: Expected) -> None:
        """Put a case to an implementation. Raises Nonconforming at the first rule that it breaks."""

    @abstractmethod
    def expect(self, given: Given) -> Expected:
        """What the reference makes of a random or shrunk case. It decides no shipped vector."""

    @abstractmethod
    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        """How the reference, or a variant of it, answers each request when it runs as an adapter."""

    @abstractmethod
    def generate(self, random: Random) -> Given: ...

    @abstractmethod
    def smaller(self, given: Given) -> Iterator[Given]:
        """Simpler cases, the boldest first. No sequence of these may return to where it began."""

    @abstractmethod
    def size(self, given: Given) -> int: ...

    @abstractmethod
    def describe(self, given: Given) -> list[str]:
        """The case, for a person to read."""

    def stretches(self) -> Sequence[Stretch[Any]]:
        """How its vectors become edge cases."""
        return ()

    def require_fit(self, given: Given, expected: Expected) -> None:
        """Raises ValueError if a vector's two halves cannot belong together, so that no adapter is blamed."""
        return

    def migrated(self, given: Given, expected: Expected) -> tuple[Given, Expected]:
        """A vector of an earlier format, as one of this format with the same verdicts."""
        return given, expected

    def reseeded(self, given: Given, seed: int) -> Given:
        """The same case under another schedule, where the implementation picks its own."""
        return given


def shortened(items: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
    """The sequence without each half, then without each quarter, and so on down to single items."""
    length = len(items)
    while length:
        length //= 2
        step = max(length, 1)
        for start in reversed(range(0, len(items), step)):
            yield (*items[:start], *items[start + step :])
        if step == 1:
            return


def with_fewer(items: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
    """Every cut of a short sequence, and a few of a long one."""
    return shortened(items) if len(items) <= SHORT else thinned(items)


def replaced(items: Sequence[Item], index: int, item: Item) -> tuple[Item, ...]:
    return (*items[:index], item, *items[index + 1 :])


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


Result = TypeVar("Result")
Right: TypeAlias = Callable[..., Result]


def overriding(
    right: Callable[..., object], *profiles: str, origin: Origin = "misreading", engine: Engine = "serial"
) -> Callable[[Callable[..., object]], Fault]:
    """The decorated function takes the place of the rule `right`, and gets that rule as its first argument."""
    right = right_rule(right)

    def fault_of(wrong: Callable[..., object]) -> Fault:
        rule = f"{right.__module__}.{right.__qualname__}"
        variant = Variant(functions={rule: lambda *arguments: wrong(right, *arguments)})
        return Fault(wrong.__name__.replace("_", "-"), wrong.__doc__ or "", origin, profiles, variant, engine)

    return fault_of


def faults_in(module: Mapping[str, object]) -> list[Fault]:
    return [value for value in module.values() if isinstance(value, Fault)]
