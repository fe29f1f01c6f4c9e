"""TLA+ values in Python, to and from the text that TLC prints.

Booleans, integers and strings are Python's. A set is a frozenset and a sequence a tuple. Records and
functions are dicts that can be members of sets, so they compare equal to plain dicts.
"""

import json
import re
from collections.abc import Callable
from typing import Any, TypeAlias

Value: TypeAlias = Any
State: TypeAlias = dict[str, Value]


class Map(dict[Value, Value]):
    """A function. Never changed once built."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class Record(Map):
    """A function of field names."""


class Tup(tuple[Value, ...]):
    """A tuple, which TLA+ writes like a sequence but ITF does not."""


_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|-?\d+(?!\w)|\w+|<<|>>|\|->|:>|@@|\.\.|\S')
_VARIABLE = re.compile(r"^(?:/\\ )?(\w+) = ", re.MULTILINE)


def split_state(text: str) -> dict[str, str]:
    """The text of each variable, in a state as TLC prints it."""
    parts = _VARIABLE.split(text)
    return {name: value.strip() for name, value in zip(parts[1::2], parts[2::2], strict=True)}


def parse_value(text: str) -> Value:
    tokens = _TOKEN.findall(text)[::-1]

    def expect(token: str) -> None:
        if (found := tokens.pop()) != token:
            raise ValueError(f"expected {token} but found {found}, in {text[:200]}")

    def listed(item: Callable[[], Value], separator: str, closing: str) -> list[Value]:
        items: list[Value] = []
        while tokens[-1] != closing:
            if items:
                expect(separator)
            items.append(item())
        tokens.pop()
        return items

    def pair(left: Value, arrow: str) -> tuple[Value, Value]:
        expect(arrow)
        return left, value()

    def value() -> Value:
        token = tokens.pop()
        if token[0] == '"':
            return json.loads(token, strict=False) if "\\" in token else token[1:-1]
        if token == "<<":
            return tuple(listed(value, ",", ">>"))
        if token == "{":
            return frozenset(listed(value, ",", "}"))
        if token == "[":
            return Record(listed(lambda: pair(tokens.pop(), "|->"), ",", "]"))
        if token == "(":
            return Map(listed(lambda: pair(value(), ":>"), "@@", ")"))
        if token.removeprefix("-").isdigit():
            if tokens and tokens[-1] == "..":
                tokens.pop()
                return frozenset(range(int(token), value() + 1))
            return int(token)
        if not re.fullmatch(r"\w+", token):
            raise ValueError(f"unexpected {token}, in {text[:200]}")
        return {"TRUE": True, "FALSE": False}.get(token, token)  # anything else is a model value

    try:
        result = value()
    except IndexError:
        raise ValueError(f"the value ends too soon: {text[:200]}") from None
    if tokens:
        raise ValueError(f"unexpected {tokens[-1]}, in {text[:200]}")
    return result


def format_value(value: Value) -> str:
    """The value as a TLA+ expression. A plain dict counts as a record if its keys are names."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, str):
        escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t", "\f": "\\f"}
        return '"' + "".join(escapes.get(character, character) for character in value) + '"'
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(format_value, value))) + "}"
    if isinstance(value, tuple | list):
        return "<<" + ", ".join(map(format_value, value)) + ">>"
    if not value:
        return "<<>>"
    if all(isinstance(key, str) and re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII) for key in value):
        return "[" + ", ".join(f"{key} |-> {format_value(value[key])}" for key in sorted(value)) + "]"
    return "(" + " @@ ".join(sorted(f"{format_value(k)} :> {format_value(v)}" for k, v in value.items())) + ")"
