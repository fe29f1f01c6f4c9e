"""The types of a spec's variables, read from its `@type` comments.

TLC prints a sequence, a tuple and a function on 1..n alike, and ITF tells them apart. The declared
type says which one a value is.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from eovkit.checking.values import Map, Record, Tup, Value

_ALIAS = re.compile(r"@typeAlias:\s*(\w+)\s*=([^;]*);")
_DECLARATION = re.compile(r"@type:([^;]*);(?:\s|\*\))*(\w+)")
_TOKEN = re.compile(r"<<|>>|->|\$?\w+|\S")


class Type(NamedTuple):
    """`kind` is Set, Seq, tuple, record, function or the name of a plain type."""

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
        return (
            parts[0] if token == "(" else Type("tuple" if token == "<<" else "record", tuple(parts), tuple(fields))
        )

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
