"""A message chart: time runs down the page, with a lane for each node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from eovkit.checking.logs.reading import Line
from eovkit.viewer import display
from eovkit.viewer.display import Box, Figure, Shape, Tone
from eovkit.viewer.graph import name_of
from eovkit.viewer.lanes import HEAD, ROW, Lanes

Logged: TypeAlias = tuple[str, Line[Any]]
"""A node's name, and a line of its log."""

_ROWS, _WIDTH, _HEIGHT = 10, 164, 22


@dataclass(frozen=True)
class Happening:
    lane: str
    text: str
    sender: str = ""
    """The lane from which a message came, if this receives one."""
    message: str = ""
    sent_at: int | None = None
    """The happening that sent it, if that is among those drawn."""


def event_text(line: Line[Any]) -> str:
    event, name = line.event, line.name.partition(".")[2]
    if at := getattr(event, "at", None) or getattr(getattr(event, "vote", None), "at", None):
        return f"{name} {name_of(at)}"
    if isinstance(number := getattr(event, "block", None), int):
        return f"{name} block {number}"
    subject = getattr(event, "peer", "") or getattr(getattr(event, "message", None), "kind", "")
    return f"{name} {subject}".rstrip()


def charts(names: Sequence[str], happenings: Sequence[Happening], rejected: bool) -> Iterator[Figure]:
    """One for each happening, with those just before it."""
    lanes = Lanes(names, pitch=300 if len(names) < 4 else 240)
    height = HEAD + ROW * min(_ROWS, len(happenings)) + 6
    scenery: list[Shape] = [*lanes.lifelines(height), *(lanes.heading(name, name, "", "busy") for name in names)]
    for now in range(len(happenings)):
        top, arrows, boxes = max(now + 1 - _ROWS, 0), list[Shape](), list[Shape]()
        for place, one in enumerate(happenings[top : now + 1], start=top):
            tone: Tone = "alarm" if rejected and place == len(happenings) - 1 else "plain"
            says = f"{one.lane}: {one.text}" + (f" from {one.sender}: {one.message}" if one.sender else "")
            x, y = lanes.x(one.lane), HEAD + ROW * (place - top + 0.5)
            boxes.append(Box(x, y, _WIDTH, _HEIGHT, one.text, key=str(place), says=says, tone=tone))
            if one.sender in names and one.sender != one.lane:
                arrows.append(arrow_to(x, y, lanes.x(one.sender), one, place, top))
        yield Figure("Events", lanes.width, height, (*scenery, *arrows, *boxes), wide=True)


def arrow_to(x: float, y: float, source: float, one: Happening, place: int, top: int) -> display.Line:
    """From the box that sent the message, or from the sender's lane if that box is out of sight."""
    side = _WIDTH / 2 if x > source else -_WIDTH / 2
    if one.sent_at is None or one.sent_at < top:
        middle = (source + x - side) / 2
        return display.Line(f"M{source} {y}H{x - side}", True, one.message, middle, y - 9, key=f"to {place}")
    start, middle = y - ROW * (place - one.sent_at), (source + x) / 2
    path = f"M{source + side} {start}C{middle} {start} {middle} {y} {x - side} {y}"
    return display.Line(path, True, key=f"to {place}")
