"""Nodes side by side, each with a line down the page, and messages as arrows between those lines."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any, TypeVar

from msgspec.structs import replace

from eovkit.checking.values import State, Value, format_value
from eovkit.logs import reading
from eovkit.viewer.display import Box, Figure, Line, Shape, Tone
from eovkit.viewer.graph import name_of

Item = TypeVar("Item", bound=Hashable)

HEAD, ROW = 56, 30
"""The heights of a lane's heading, and of a message."""
_ROWS, _WIDTH, _HEIGHT = 10, 164, 22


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


def departed(arrow: Line, lost: bool) -> Line:
    """A message, at the step that takes it off the network."""
    text, says = (f"{words} ({'lost' if lost else 'received'})" for words in (arrow.text, arrow.says))
    return replace(
        arrow, key="", text=text if lost else arrow.text, says=says, tone="bad" if lost else "faint", mark="gone"
    )


def message_places(states: Sequence[State]) -> list[dict[Value, int]]:
    """For each state, the messages in flight and those that have just left."""
    networks: list[Value] = [frozenset(), *(state["network"] for state in states)]
    return steady_places(sorted(before | now, key=format_value) for before, now in pairwise(networks))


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


# A chart of logged events, in which time runs down the page


@dataclass(frozen=True)
class ChartEvent:
    lane: str
    text: str
    sender: str = ""
    """The lane from which a message came, if this receives one."""
    message: str = ""
    sent_at: int | None = None
    """The event that sent it, if that is among those drawn."""


def event_text(line: reading.Line[Any]) -> str:
    event, name = line.event, line.name.partition(".")[2]
    if at := getattr(event, "at", None) or getattr(getattr(event, "vote", None), "at", None):
        return f"{name} {name_of(at)}"
    if isinstance(number := getattr(event, "block", None), int):
        return f"{name} block {number}"
    subject = getattr(event, "peer", "") or getattr(getattr(event, "message", None), "kind", "")
    return f"{name} {subject}".rstrip()


def charts(names: Sequence[str], charted: Sequence[ChartEvent], rejected: bool) -> Iterator[Figure]:
    """One for each event, with those just before it."""
    lanes = Lanes(names, pitch=300 if len(names) < 4 else 240)
    height = HEAD + ROW * min(_ROWS, len(charted)) + 6
    background: list[Shape] = [
        *lanes.lifelines(height),
        *(lanes.heading(name, name, "", "busy") for name in names),
    ]
    for now in range(len(charted)):
        top, arrows, boxes = max(now + 1 - _ROWS, 0), list[Shape](), list[Shape]()
        for place, one in enumerate(charted[top : now + 1], start=top):
            tone: Tone = "alarm" if rejected and place == len(charted) - 1 else "plain"
            says = f"{one.lane}: {one.text}" + (f" from {one.sender}: {one.message}" if one.sender else "")
            x, y = lanes.x(one.lane), HEAD + ROW * (place - top + 0.5)
            boxes.append(Box(x, y, _WIDTH, _HEIGHT, one.text, key=str(place), says=says, tone=tone))
            if one.sender in names and one.sender != one.lane:
                arrows.append(arrow_to(x, y, lanes.x(one.sender), one, place, top))
        yield Figure("Events", lanes.width, height, (*background, *arrows, *boxes), wide=True)


def arrow_to(x: float, y: float, source: float, one: ChartEvent, place: int, top: int) -> Line:
    """From the box that sent the message, or from the sender's lane if that box is out of sight."""
    side = _WIDTH / 2 if x > source else -_WIDTH / 2
    if one.sent_at is None or one.sent_at < top:
        middle = (source + x - side) / 2
        return Line(f"M{source} {y}H{x - side}", True, one.message, middle, y - 9, key=f"to {place}")
    start, middle = y - ROW * (place - one.sent_at), (source + x) / 2
    path = f"M{source + side} {start}C{middle} {start} {middle} {y} {x - side} {y}"
    return Line(path, True, key=f"to {place}")
