"""Nodes side by side, each with a line down the page, and messages as arrows between those lines."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from eovkit.viewer.display import Box, Line, Tone

Item = TypeVar("Item", bound=Hashable)

HEAD, ROW = 56, 30
"""The heights of a lane's heading, and of a message."""


@dataclass(frozen=True)
class Lanes:
    names: Sequence[str]
    pitch: float = 250
    left: float = 0

    @property
    def width(self) -> float:
        return self.left + self.pitch * len(self.names)

    def x(self, name: str) -> float:
        return self.left + self.pitch * (self.names.index(name) + 0.5)

    def heading(self, name: str, text: str, detail: str, tone: Tone) -> Box:
        says = f"{text}: {detail}" if detail else ""
        y, height = (28, 44) if detail else (36, 28)
        return Box(
            self.x(name), y, self.pitch - 24, height, text, detail, key=f"lane {name}", says=says, tone=tone
        )

    def lifelines(self, bottom: float) -> list[Line]:
        return [Line(f"M{self.x(name)} {HEAD - 6}V{bottom}", tone="ghost") for name in self.names]

    def message(self, sender: str, receiver: str, place: int, text: str, tone: Tone = "") -> Line:
        start, end, y = self.x(sender), self.x(receiver), HEAD + ROW * (place + 0.8)
        says = f"{sender} -> {receiver}: {text}"
        if start == end:
            return Line(f"M{start} {y - 14}h24v14h-22", True, text, start, y - 22, key=says, says=says, tone=tone)
        # The text keeps clear of any lane that the arrow crosses.
        middle = start + (self.pitch if end > start else -self.pitch) / 2
        return Line(f"M{start} {y}H{end}", True, text, middle, y - 10, key=says, says=says, tone=tone)


def steady_places(groups: Iterable[Iterable[Item]]) -> list[dict[Item, int]]:
    """A place for each item of each group, which the item keeps for as long as it stays."""
    places: list[dict[Item, int]] = [{}]
    for items in map(list, groups):
        kept = {item: places[-1][item] for item in items if item in places[-1]}
        taken = set(kept.values())
        free = (place for place in count() if place not in taken)
        places.append(kept | {item: next(free) for item in items if item not in kept})
    return places[1:]


def places_needed(places: Iterable[dict[Item, int]]) -> int:
    return max((place + 1 for group in places for place in group.values()), default=0)
