"""The types in a spec's `@type` comments, and a value of each about which nothing is known."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

from eovkit.checking import states
from eovkit.checking.smt.symbolic import (
    Function,
    Member,
    Set,
    Value,
    as_function,
    as_set,
    as_term,
    fields_of,
    items_of,
    length_of,
    natural,
    sequence,
    symbol,
)
from eovkit.checking.smt.terms import Sort, Term, Unsupported, variable
from eovkit.checking.syntax import Node, name_of

_SORTS: dict[str, Sort] = {"Bool": "Bool", "Int": "Int", "Str": "Str", "any": "Index"}


class Type(NamedTuple):
    kind: str
    """A sort, Set, Seq, tuple, record, function, operator, or `any` for a type variable."""
    parts: tuple[Type, ...] = ()
    """The result is last, in a function or an operator."""
    names: tuple[str, ...] = ()
    """Of a record's fields, in order."""

    def is_flat(self) -> bool:
        return self.kind in _SORTS or (self.kind in ("tuple", "record") and all(map(Type.is_flat, self.parts)))

    def is_generic(self) -> bool:
        return self.kind == "any" or any(map(Type.is_generic, self.parts))


class Annotations:
    """SANY exports no comments, so these are read from the text before each declaration."""

    def __init__(self, modules: Mapping[str, str]) -> None:
        self.modules = modules
        self.of = cache(self._of)
        found = set(
            re.findall(r"@typeAlias:\s*(\w+)\s*=([^;]*);", "\n".join(modules.values()).replace("\\*", " "))
        )
        names = [name for name, _ in found]
        self._aliases = {name: text for name, text in found if names.count(name) == 1}

    def _of(self, declaration: Node) -> Type | None:
        lines = self.modules.get(declaration.findtext("location/filename", ""), "").split("\n")
        line, column = (int(declaration.findtext(f"location/{part}/begin", 1)) for part in ("line", "column"))
        before = "\n".join([*lines[: line - 1], "".join(lines[line - 1 : line])[: column - 1]])
        comments = re.search(r"(\\\*[^\n]*\n\s*|\(\*[^*]*\*\)\s*)*(LOCAL\s+)?\Z", before[-4000:])
        found = re.findall(r"@type:([^;]*);", comments[0] if comments else "")
        return self.parsed(found[-1]) if found else None

    def required(self, declaration: Node) -> Type:
        if not (found := self.of(declaration)):
            raise Unsupported(f"{name_of(declaration)} needs a @type comment")
        return found

    def parsed(self, text: str) -> Type:
        try:
            return checked(states.parse_type(text.replace("\\*", " "), self._aliases))
        except (LookupError, RecursionError):
            raise Unsupported(f"cannot read the type {' '.join(text.split())}, or its @typeAlias") from None


def checked(read: states.Type) -> Type:
    kind, parts, names = read.kind, tuple(map(checked, read.parts)), read.fields
    if kind == "record":
        fields = dict(sorted(zip(names, parts, strict=True)))
        return Type(kind, tuple(fields.values()), tuple(fields))
    if kind not in (
        ("Set", "Seq", "tuple", "function", "operator") if parts else ("Bool", "Int", "Str", *ascii_lowercase)
    ):
        raise LookupError(kind)
    return Type("any" if len(kind) == 1 else kind, parts)


def unknown(type_: Type, name: str, key: Hashable, arguments: Sequence[Term] = ()) -> Value:
    """Any value of a type, as a function of the `arguments`. The same `name` and `key` give the same one."""
    kind, parts, names = type_

    def part(of: Type, label: str, *more: Term) -> Value:
        return unknown(of, f"{name}.{label}", key, [*arguments, *more])

    if kind in _SORTS:
        return symbol(name, key, tuple(one.sort for one in arguments), _SORTS[kind])(*arguments)
    if kind == "record":
        return {label: part(of, label) for label, of in zip(names, parts, strict=True)}
    if kind == "tuple":
        return tuple(part(of, str(place)) for place, of in enumerate(parts, 1))
    if kind == "Seq":
        return sequence(natural(f"Len.{name}", key, arguments), lambda index: part(parts[0], "item", index))
    if kind == "function":
        domain = as_set(part(Type("Set", parts[:1]), "domain"))
        return Function(domain, lambda value: part(parts[1], "at", *terms_in(value, parts[0])))
    if kind != "Set":
        raise Unsupported(f"{name} is an operator, where a value should be")

    def has(*terms: Term) -> Term:
        return as_term(part(Type("Bool"), "has", *terms), "Bool")

    if not parts[0].is_flat():
        return Set(lambda: [Member((one := variable("Index"),), has(one), part(parts[0], "member", one))])

    def members() -> list[Member]:
        terms = terms_in(value := variables_for(parts[0]), parts[0])
        return [Member(tuple(terms), has(*terms), value)]

    return Set(members, lambda value: has(*terms_in(value, parts[0])))


def type_of(value: Value) -> Type:
    """A guess, for `require_type` to check."""
    if isinstance(value, Term) and value.sort != "Index":
        return Type(value.sort)
    if isinstance(value, dict):
        return Type("record", tuple(type_of(value[name]) for name in sorted(value)), tuple(sorted(value)))
    if isinstance(value, Set):
        return Type("Set", (type_of(next((one.value for one in value.possible()), None)),))
    if isinstance(value, Function):
        return Type("Seq", (type_of(value.at(variable("Int"))),))
    return Type("tuple", tuple(map(type_of, value))) if isinstance(value, tuple) else Type("any")


def variables_for(flat: Type) -> Value:
    if flat.kind in _SORTS:
        return variable(_SORTS[flat.kind])
    parts = tuple(map(variables_for, flat.parts))
    return dict(zip(flat.names, parts, strict=True)) if flat.kind == "record" else parts


def terms_in(value: Value, flat: Type) -> list[Term]:
    if not flat.is_flat():
        raise Unsupported("a function's keys may hold no set, sequence or function")
    if flat.kind in _SORTS:
        return [as_term(value, _SORTS[flat.kind])]
    return [one for part, of in parts_in(value, flat) for one in terms_in(part, of)]


def parts_in(value: Value, type_: Type) -> list[tuple[Value, Type]]:
    """Of a record or a tuple."""
    parts = fields_of(value, type_.names).values() if type_.kind == "record" else items_of(value, len(type_.parts))
    if parts is None:
        raise Unsupported(f"this is not a tuple of {len(type_.parts)}")
    return list(zip(parts, type_.parts, strict=True))


def require_type(value: Value, type_: Type) -> None:
    """What is proved of any value of a type says nothing of a value of another."""
    kind, parts, _ = type_
    if kind in ("record", "tuple"):
        for part, of in parts_in(value, type_):
            require_type(part, of)
    elif kind == "Set":
        for member in as_set(value).possible():
            require_type(member.value, parts[0])
    elif kind in ("Seq", "function"):
        if kind == "Seq":
            length_of(value)
        function = as_function(value)
        require_type(function.domain.image(function.at), Type("Set", parts[-1:]))
        require_type(function.domain, Type("Set", (Type("Int"),) if kind == "Seq" else parts[:1]))
    elif kind not in ("any", "operator"):
        as_term(value, _SORTS[kind])
