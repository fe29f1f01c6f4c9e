"""Turns the states that TLC prints into a model's traces.

TLC prints a sequence, a tuple and a function on 1..n alike, and ITF tells them apart. The `@type` comment of a
variable says which one its value is.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from eovkit.checking.itf import FORMAT, Origin, Trace
from eovkit.checking.models import Model
from eovkit.checking.values import Map, Record, State, Tup, Value, parse_value, split_state
from eovkit.ledger.errors import ToolError

_ALIAS = re.compile(r"@typeAlias:\s*(\w+)\s*=([^;]*);")
_DECLARATION = re.compile(r"@type:([^;]*);(?:\s|\*\))*(\w+)")
_TOKEN = re.compile(r"<<|>>|->|=>|\$?\w+|\S")


class StateReader:
    def __init__(self, model: Model, warnings: Sequence[str]) -> None:
        self.model, self.warnings = model, tuple(warnings)
        self._types: dict[str, Type] | None = None
        # A step changes few variables, so most of a state has been parsed before.
        self._value = lru_cache(maxsize=4096)(self._parse)

    def read(self, text: str) -> State:
        variables = split_state(text)
        if self._types is None:
            self._types = declared_types(self.model.sources(), variables)
        return {name: self._value(name, value) for name, value in variables.items()}

    def _parse(self, name: str, text: str) -> Value:
        try:
            return typed(parse_value(text), (self._types or {}).get(name))
        except ValueError as error:
            raise ToolError(f"model {self.model.name}: cannot read TLC's value of {name}: {error}") from None

    def trace(self, name: str, states: Sequence[State], violates: str = "", loop: int | None = None) -> Trace:
        model = self.model
        origin = Origin(FORMAT, model.name, model.area, model.constants, violates, model.variant)
        types = {variable: str(declared) for variable, declared in (self._types or {}).items()}
        return Trace(name, list(states), origin, types, loop, self.warnings)


class Type(NamedTuple):
    """`kind` is Set, Seq, tuple, record, function, operator or the name of a plain type."""

    kind: str
    parts: tuple["Type", ...] = ()
    fields: tuple[str, ...] = ()

    def __str__(self) -> str:
        parts = [f"({part})" if part.kind == self.kind == "function" else str(part) for part in self.parts]
        if self.kind == "function":
            return " -> ".join(parts)
        if self.kind == "tuple":
            return f"<<{', '.join(parts)}>>"
        if self.kind == "record":
            return "{ " + ", ".join(map(": ".join, zip(self.fields, parts, strict=True))) + " }"
        return f"{self.kind}({parts[0]})" if parts else self.kind


def declared_types(sources: Iterable[str], variables: Iterable[str]) -> dict[str, Type]:
    """The type of each variable whose comment can be read."""
    text = "\n".join(sources).replace("\\*", " ")
    aliases = dict(_ALIAS.findall(text))
    declared = {name: written for written, name in _DECLARATION.findall(text)}
    types = {}
    for name in variables:
        try:
            types[name] = parse_type(declared[name], aliases)
        except (LookupError, RecursionError):
            continue  # TLC ignores comments, so a spec without them must still work
    return types


def parse_type(text: str, aliases: Mapping[str, str]) -> Type:
    tokens = _TOKEN.findall(text)[::-1]

    def whole() -> Type:
        left = simple()
        if tokens and tokens[-1] == "=>":
            tokens.pop()
            return Type("operator", (*(left.parts if left.kind == "(" else [left]), whole()))
        if tokens and tokens[-1] == "->":
            tokens.pop()
            return Type("function", (left, whole()))
        return left

    def simple() -> Type:
        token = tokens.pop()
        if token.startswith("$"):
            return parse_type(aliases[token[1:]], aliases)
        if token in ("Set", "Seq"):
            return Type(token, (simple(),))
        if token not in ("(", "<<", "{"):
            return Type(token)
        parts, fields, separator = [], [], ","
        while separator == ",":
            if token == "{":
                fields.append(tokens.pop())
                tokens.pop()  # the colon
            parts.append(whole())
            separator = tokens.pop()
        kind = {"<<": "tuple", "{": "record"}.get(token, token)
        return parts[0] if kind == "(" and len(parts) == 1 else Type(kind, tuple(parts), tuple(fields))

    return whole()


def typed(value: Value, declared: Type | None) -> Value:
    """The value in the shape that its type gives. One that does not fit the type stays as it is."""
    if declared is None or not declared.parts:
        return value
    kind, parts, fields = declared
    if kind == "function" and isinstance(value, dict | tuple):
        pairs = value.items() if isinstance(value, dict) else enumerate(value, start=1)
        return Map((typed(key, parts[0]), typed(image, parts[1])) for key, image in pairs)
    if kind == "record" and isinstance(value, dict):
        field_types = dict(zip(fields, parts, strict=True))
        return Record((name, typed(field, field_types.get(name))) for name, field in value.items())
    if kind == "tuple" and isinstance(value, tuple) and len(value) == len(parts):
        return Tup(map(typed, value, parts))
    if kind == "Seq" and isinstance(value, tuple):
        return tuple(typed(item, parts[0]) for item in value)
    if kind == "Set" and isinstance(value, frozenset):
        return frozenset(typed(item, parts[0]) for item in value)
    return value
