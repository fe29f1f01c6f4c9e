"""What a profile of the suite must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Generic, TypeVar

from msgspec import Struct

from eovkit.suite.protocol import Asked, Request

Given = TypeVar("Given", bound=Struct)
Expected = TypeVar("Expected", bound=Struct)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Profile(ABC, Generic[Given, Expected]):
    """A part of the protocol that an implementation may claim. `Given` and `Expected` are a vector's fields."""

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
    def run(self, adapter: Asked, given: Given, expected: Expected) -> None:
        """Put a case to an implementation. Raises Nonconforming at the first rule that it breaks."""

    @abstractmethod
    def expect(self, given: Given) -> Expected:
        """What the reference makes of a random or shrunk case. It decides no shipped vector."""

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

    def require_fit(self, given: Given, expected: Expected) -> None:
        """Raises ValueError if a vector's two halves cannot belong together, so that no adapter is blamed."""
        return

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


def replaced(items: Sequence[Item], index: int, item: Item) -> tuple[Item, ...]:
    return (*items[:index], item, *items[index + 1 :])
