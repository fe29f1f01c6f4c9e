"""What there is to draw: frames of tables and figures. The page and the text form both show just this.

Any text may come from the input, so each part makes its own printable.
"""

from collections.abc import Iterable
from textwrap import wrap
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import force_setattr

from eovkit.forensics.text import one_line

Tone: TypeAlias = Literal["", "faint", "plain", "busy", "good", "bad", "alarm", "ghost"]
"""The first two are bare text in a table. A ghost is not there, and an alarm is what is wrong."""

Mark: TypeAlias = Literal["", "new", "changed", "gone"]


class Part(Struct, frozen=True, omit_defaults=True, tag_field="is", tag=str.lower):
    def __post_init__(self) -> None:
        for name in ("text", "detail", "says", "title", "note"):
            if name in self.__struct_fields__:
                force_setattr(self, name, one_line(str(getattr(self, name))))


class Chip(Part, frozen=True):
    text: str
    tone: Tone = ""
    changed: bool = False


Cell: TypeAlias = tuple[Chip, ...]


class Row(Part, frozen=True):
    """From frame to frame, a row goes by its first cell."""

    cells: tuple[Cell, ...]
    mark: Mark = ""


class Shape(Part, frozen=True, kw_only=True):
    key: str = ""
    """What it goes by from frame to frame. A shape without one is background, and is never marked."""
    says: str = ""
    """Its line in the text form, and its tooltip."""
    tone: Tone = ""
    mark: Mark = ""


class Box(Shape, frozen=True):
    """`x` and `y` are its centre."""

    x: float
    y: float
    width: float
    height: float
    text: str
    detail: str = ""


class Line(Shape, frozen=True):
    """`path` is SVG's, and `x` and `y` place the text."""

    path: str
    arrow: bool = False
    text: str = ""
    x: float = 0
    y: float = 0


class Label(Shape, frozen=True):
    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "middle"


class Table(Part, frozen=True):
    title: str
    columns: Cell
    parts: tuple[Row, ...]
    note: str = ""
    wide: bool = False


class Figure(Part, frozen=True):
    title: str
    width: float
    height: float
    parts: tuple[Shape, ...]
    note: str = ""
    wide: bool = False
    terms: tuple[str, ...] = ()
    """What its labels mean. These are eovkit's own words, and never the input's."""


Panel: TypeAlias = Table | Figure


class Frame(Part, frozen=True):
    """A step, and the state after it."""

    title: str
    panels: tuple[Panel, ...]


def cell(content: str | Chip | Iterable[Chip]) -> Cell:
    if isinstance(content, str):
        return (Chip(content),) if content else ()
    return (content,) if isinstance(content, Chip) else tuple(content)


def row(*contents: str | Chip | Iterable[Chip]) -> Row:
    return Row(tuple(map(cell, contents)))


def table(title: str, columns: Iterable[str], rows: Iterable[Row], note: str = "", wide: bool = False) -> Table:
    return Table(title, tuple(map(Chip, columns)), tuple(rows), note, wide)


def code_chip(code: str) -> Chip:
    return Chip(code, "good" if code == "VALID" else "bad")


def schedule_lines(steps: str) -> list[str]:
    """The steps of a trace, as its summary ends with them."""
    return wrap(steps, 100, initial_indent="schedule  ", subsequent_indent=" " * 10)
