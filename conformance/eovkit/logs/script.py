"""What TLC is to follow: a trace spec, and the steps that some logs come to, in TLA+ text.

No text from a log is ever written into that text. Each name becomes a symbol, so a log cannot inject a formula.
"""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from eovkit.checking.values import Value
from eovkit.logs.reading import Line, Stream

Tla: TypeAlias = str
_LONGEST_SHOWN = 400


@dataclass(frozen=True)
class Script:
    area: str
    streams: Sequence[Stream]
    """The logs that it covers, all of one channel."""
    module: str
    constants: Mapping[str, Tla | int]
    replacements: Mapping[str, str]
    symbols: "Symbols"
    steps: Iterable["Step"]
    """Made as they are needed. They may end by raising UnmetCondition."""
    notes: Callable[[], Iterable[str]] = tuple
    """What was taken on trust. That is known only once the steps are made."""

    @property
    def events(self) -> int:
        return sum(len(stream.lines) for stream in self.streams)


class Step(NamedTuple):
    line: Line[Any]
    """The event that it stands for, or prepares."""
    action: str
    text: Tla


def step(line: Line[Any], action: str, **fields: Tla | int) -> Step:
    return Step(line, action, record(action=word(action), **fields))


@dataclass
class UnmetCondition(Exception):
    """An event cannot be put to TLC, since it refers to something that the logs do not hold."""

    line: Line[Any]
    action: str
    condition: str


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


class Symbols:
    """Gives each name a symbol, and turns TLC's values back into the log's terms."""

    def __init__(self) -> None:
        self._symbols: dict[tuple[str, Hashable], Tla] = {}
        self._meanings: dict[str, str] = {}
        self.shared: list[Tla] = []
        self._mentions: dict[Tla, Tla] = {}

    def share(self, value: Tla) -> Tla:
        """A mention of a value that may come again, and that a segment then spells out only once."""
        if (mention := self._mentions.get(value)) is None:
            mention = self._mentions[value] = f"#{len(self.shared)}"
            self.shared.append(value)
        return mention

    def of(self, kind: str, name: Hashable, meaning: str | None = None) -> Tla:
        """`kind` is one letter."""
        if (symbol := self._symbols.get((kind, name))) is None:
            symbol = self.fix(kind, name, f"{kind}{len(self._symbols)}", meaning)
        return symbol

    def fix(self, kind: str, name: Hashable, symbol: str, meaning: str | None = None) -> Tla:
        """For a name that the specs know."""
        self._meanings[symbol] = str(name) if meaning is None else meaning
        self._symbols[kind, name] = word(symbol)
        return word(symbol)

    def show(self, value: Value) -> str:
        plain = self.plain(value)
        text = plain if isinstance(plain, str) and plain else json.dumps(plain, ensure_ascii=False)
        return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."

    def plain(self, value: Value) -> Any:
        match value:
            case str():
                return self._meanings.get(value, value)
            case (int(block), int(slot)):
                # The specs count blocks from 1.
                return f"{block - 1}:{slot}" if block > 0 else None
            case (str(), str(name)) if name == "config" or name[:1] == "k":
                return self.plain(name)
            case tuple():
                return list(map(self.plain, value))
            case frozenset():
                return sorted(map(self.plain, value), key=str)
            case dict():
                return {self.show(key): self.plain(part) for key, part in value.items()}
        return value


def record(**fields: Tla | int) -> Tla:
    """A call of an operator that a segment defines. That is a third as much to parse as a record."""
    return f"R__{'__'.join(fields)}({','.join(map(str, fields.values()))})"


def sequence(items: Iterable[Tla]) -> Tla:
    return "<<" + ",".join(items) + ">>"


def set_of(items: Iterable[Tla]) -> Tla:
    return "{" + ",".join(items) + "}"


def function(pairs: Iterable[tuple[Tla, Tla]]) -> Tla:
    return joined([f"{argument}:>{value}" for argument, value in pairs])


def joined(parts: list[Tla]) -> Tla:
    """Functions as one. In halves, since TLC's parser recurses once for each operator in a row."""
    if len(parts) == 1:
        return parts[0]
    if len(parts) > 16:
        parts = [joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])]
    return "(" + " @@ ".join(parts) + ")" if parts else "<<>>"


def word(known: str) -> Tla:
    """A name from a list of our own, such as a code or a role."""
    return f'"{known}"'
