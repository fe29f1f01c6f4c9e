"""TLA+ text for a log's values. No text from a log is ever written there: each name becomes a symbol."""

import json
from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

from eovkit.checking.values import Value

Tla: TypeAlias = str

_LONGEST_SHOWN = 400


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
