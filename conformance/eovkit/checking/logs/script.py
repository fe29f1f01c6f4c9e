"""What TLC is to follow: a trace spec, and the steps that some logs come to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from eovkit.checking.logs.notation import Symbols, Tla, record, word
from eovkit.checking.logs.reading import Line


class Step(NamedTuple):
    line: Line[Any]
    """The event that it stands for, or prepares."""
    action: str
    text: Tla


def step(line: Line[Any], action: str, **fields: Tla | int) -> Step:
    return Step(line, action, record(action=word(action), **fields))


@dataclass
class Objection(Exception):
    """An event cannot be put to TLC, since it refers to something that the logs do not hold."""

    line: Line[Any]
    action: str
    condition: str


@dataclass(frozen=True)
class Script:
    area: str
    channel: str
    nodes: tuple[str, ...]
    events: int
    module: str
    constants: Mapping[str, Tla | int]
    replacements: Mapping[str, str]
    symbols: Symbols
    steps: Iterable[Step]
    """Made as they are needed. They may end in an Objection."""


@dataclass(frozen=True)
class Rejection:
    """The first event of a script that the spec does not allow. It has a `condition` or a `field`."""

    file: str
    line: int
    event: str
    action: str
    condition: str | None = None
    field: str | None = None
    allowed: str | None = None
    logged: str | None = None

    def __str__(self) -> str:
        reason = f"this does not hold: {self.condition}"
        if self.field:
            reason = f"{self.field} is {self.logged} in the log, and {self.allowed} in the spec"
        return f"{self.file}:{self.line}: {self.event} is no step of {self.action}: {reason}"
