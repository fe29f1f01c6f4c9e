"""TLA+ values whose contents are terms.

A set is a test of membership, and a way to go through its members. A function is a domain and a map. So no
solver needs a theory of sets, and nothing has a bound on its size.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar

from eovkit.checking.smt.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Binder,
    Sort,
    Symbol,
    Term,
    Unsupported,
    all_of,
    any_of,
    at_most,
    below,
    choice,
    constant,
    exists,
    for_all,
    implies,
    minus,
    negation,
    parts_of,
    plus,
    quantified,
    same,
    substituted,
    template,
    value_of,
    variable,
)

Value: TypeAlias = "Term | tuple[Value, ...] | dict[str, Value] | Set | Function | None"
"""None is what TLA+ leaves undefined, such as an item of the empty sequence. It fits any type: it is an
unknown number, string or Boolean, an empty set or function, or a record or tuple of such."""

Result = TypeVar("Result")


class Member(NamedTuple):
    """The `value` is in the set, for all values of the `variables` that meet the `condition`."""

    variables: tuple[Term, ...]
    condition: Term
    value: Value


@dataclass(eq=False)
class Set:
    members: Callable[[], list[Member]]
    """Each call has new variables."""
    test: Callable[[Value], Term] | None = None
    _known: dict[Hashable, Term] = field(default_factory=dict)

    def has(self, value: Value) -> Term:
        test = self.test or (lambda value: self.some(lambda member: equal(member, value)))
        return remembered(self._known, test, value)

    def some(self, holds: Callable[[Value], Term]) -> Term:
        return any_of(exists(one.variables, all_of([one.condition, holds(one.value)])) for one in self.possible())

    def each(self, holds: Callable[[Value], Term]) -> Term:
        return all_of(for_all(one.variables, implies(one.condition, holds(one.value))) for one in self.possible())

    def possible(self) -> list[Member]:
        return [one for one in self.members() if one.condition is not FALSE]

    def those(self, holds: Callable[[Value], Term]) -> Set:
        return Set(
            lambda: [one._replace(condition=all_of([one.condition, holds(one.value)])) for one in self.possible()],
            lambda value: FALSE if (has := self.has(value)) is FALSE else all_of([has, holds(value)]),
        )

    def image(self, of: Callable[[Value], Value]) -> Set:
        return Set(lambda: [one._replace(value=of(one.value)) for one in self.possible()])

    def flattened(self) -> Set:
        def members() -> list[Member]:
            return [
                Member((*outer.variables, *variables), all_of([outer.condition, condition]), value)
                for outer in self.possible()
                for variables, condition, value in as_set(outer.value).possible()
            ]

        return Set(members, lambda value: self.some(lambda inner: as_set(inner).has(value)))


@dataclass(eq=False)
class Function:
    domain: Set
    map: Callable[[Value], Value]
    length: Term | None = None
    """Of a sequence."""
    longest: int | None = None
    """A bound on that, if the spec's text shows one."""
    _known: dict[Hashable, Value] = field(default_factory=dict)

    def at(self, key: Value) -> Value:
        return remembered(self._known, self.map, key)


def remembered(known: dict[Hashable, Result], compute: Callable[[Value], Result], value: Value) -> Result:
    def key_of(value: Value) -> Hashable:
        if isinstance(value, dict):
            return frozenset((name, key_of(part)) for name, part in value.items())
        return tuple(map(key_of, value)) if isinstance(value, tuple) else value

    if (key := key_of(value)) not in known:
        known[key] = compute(value)
    return known[key]


def listed(values: Iterable[Value]) -> Set:
    members = [Member((), TRUE, value) for value in values]
    return Set(lambda: members)


def every(sort: Sort) -> Set:
    return Set(
        lambda: [Member((one := variable(sort),), TRUE, one)], lambda value: same(one := as_term(value, sort), one)
    )


def union(*sets: Set) -> Set:
    return listed(sets).flattened()


def interval(low: Term, high: Term) -> Set:
    if at_most(low, high) is FALSE:
        return listed([])
    return every("Int").those(lambda one: all_of([at_most(low, number := as_int(one)), at_most(number, high)]))


def sequence(length: Term, item: Callable[[Term], Value], longest: int | None = None) -> Function:
    return Function(interval(ONE, length), lambda index: item(as_int(index)), length, longest)


def as_term(value: Value, sort: Sort) -> Term:
    if value is None:
        return symbol("undefined", sort, (), sort)()
    if not isinstance(value, Term) or value.sort != sort:
        raise Unsupported(f"this is not of type {sort}")
    return value


def as_int(value: Value) -> Term:
    return as_term(value, "Int")


def as_set(value: Value) -> Set:
    if value is not None and not isinstance(value, Set):
        raise Unsupported("this is not a set")
    return value or listed([])


def as_function(value: Value) -> Function:
    """A tuple is a sequence too."""
    if isinstance(value, Function):
        return value
    if value is None:
        return Function(listed([]), lambda key: None, ZERO, 0)
    if not isinstance(value, tuple):
        raise Unsupported("this is not a function or a sequence")
    cases = list(enumerate(value, 1))
    return sequence(
        constant(len(value)),
        lambda index: first_of([(same(index, constant(n)), one) for n, one in cases]),
        len(value),
    )


def length_of(value: Value) -> Term:
    if (length := as_function(value).length) is None:
        raise Unsupported("this is a function, and not a sequence")
    return length


def field_of(record: Value, name: str) -> Value:
    if record is not None and not (isinstance(record, dict) and name in record):
        raise Unsupported(f"this has no field {name}")
    return record and record[name]


def field_name(value: Value) -> str:
    if not isinstance(name := value_of(as_term(value, "Str")), str):
        raise Unsupported("the name of a record's field must be written out")
    return name


def concatenation(first: Value, second: Value) -> Function:
    one, other, split = as_function(first), as_function(second), length_of(first)
    longest = None if one.longest is None or other.longest is None else one.longest + other.longest
    return sequence(
        plus(split, length_of(second)),
        lambda index: either(at_most(index, split), lambda: one.at(index), lambda: other.at(minus(index, split))),
        longest,
    )


def subsequence(whole: Value, first: Term, last: Term) -> Function:
    skipped, items = minus(first, ONE), as_function(whole)
    length = choice(at_most(skipped, last), minus(last, skipped), ZERO)
    is_inside = all_of([at_most(last, length_of(whole)), at_most(ZERO, skipped)]) is TRUE
    longest = items.longest if is_inside or items.longest is None else whole_number(length)
    return sequence(length, lambda index: items.at(plus(index, skipped)), longest)


def overlay(upper: Function, lower: Function) -> Function:
    return Function(
        union(upper.domain, lower.domain),
        lambda key: either(upper.domain.has(key), lambda: upper.at(key), lambda: lower.at(key)),
    )


def either(condition: Term, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    return yes() if condition is TRUE else no() if condition is FALSE else merged(condition, yes(), no())


def first_of(cases: Sequence[tuple[Term, Value]]) -> Value:
    """It is undefined if no condition holds."""
    result: Value = None
    for condition, value in reversed(cases):
        result = merged(condition, value, result)
    return result


def merged(condition: Term, yes: Value, no: Value) -> Value:
    """IF condition THEN yes ELSE no."""
    if yes is no or condition is TRUE or condition is FALSE:
        return no if condition is FALSE else yes
    if yes is None:
        return merged(negation(condition), no, yes)
    if isinstance(yes, Term):
        return choice(condition, yes, as_term(no, yes.sort))
    if isinstance(yes, dict):
        return {name: merged(condition, yes[name], part) for name, part in fields_of(no, yes).items()}
    if isinstance(yes, tuple) and (parts := items_of(no, len(yes))) is not None:
        return tuple(merged(condition, *pair) for pair in zip(yes, parts, strict=True))
    if isinstance(yes, Set):
        both = union(yes.those(lambda _: condition), as_set(no).those(lambda _: negation(condition)))
        return Set(both.members, lambda value: choice(condition, yes.has(value), as_set(no).has(value)))
    one, other = as_function(yes), as_function(no)

    def at(key: Value) -> Value:
        return merged(condition, one.at(key), other.at(key))

    if one.length is None or other.length is None:
        return Function(as_set(merged(condition, one.domain, other.domain)), at)
    longest = None if one.longest is None or other.longest is None else max(one.longest, other.longest)
    return sequence(choice(condition, one.length, other.length), at, longest)


def fields_of(record: Value, names: Collection[str]) -> dict[str, Value]:
    if record is not None and not (isinstance(record, dict) and record.keys() == set(names)):
        raise Unsupported(f"a record with the fields {', '.join(names)} meets a value of another type")
    return {name: field_of(record, name) for name in names}


def items_of(value: Value, count: int) -> tuple[Value, ...] | None:
    """If it is a tuple of so many."""
    items = (None,) * count if value is None else value
    return items if isinstance(items, tuple) and len(items) == count else None


def patched(is_there: Term, put: Value, replaced: Value, own: Value) -> Value:
    """IF is_there THEN put ELSE own, where `own` is `replaced` if is_there. So a field that stays needs no IF."""
    if is_there is FALSE or put is replaced:
        return own
    if isinstance(put, dict) and isinstance(replaced, dict) and isinstance(own, dict):
        return {
            name: patched(is_there, one, replaced[name], own[name]) for name, one in fields_of(put, own).items()
        }
    return merged(is_there, put, own)


def equal(one: Value, other: Value) -> Term:
    if one is other:
        return TRUE
    if one is None:
        return equal(other, one)
    if isinstance(one, Term):
        return same(one, as_term(other, one.sort))
    if isinstance(one, dict):
        return all_of(equal(one[name], part) for name, part in fields_of(other, sorted(one)).items())
    if isinstance(one, tuple) and (other is None or isinstance(other, tuple)):
        return FALSE if (parts := items_of(other, len(one))) is None else all_of(map(equal, one, parts))
    if isinstance(one, Set):
        return all_of([one.each(as_set(other).has), as_set(other).each(one.has)])
    if isinstance(other, tuple):
        return equal(other, one)
    left, right = as_function(one), as_function(other)
    are_sequences = left.length is not None and right.length is not None
    domains = equal(left.length, right.length) if are_sequences else equal(left.domain, right.domain)
    keys = listed(constant(n + 1) for n in range(len(one))) if isinstance(one, tuple) else left.domain
    formulas = [domains]
    for variables, condition, key in keys.possible():
        conjuncts = parts_of("and", equal(left.at(key), right.at(key)))
        # Each inner quantifier stands apart, or a solver would use it only where it has met the other parts.
        inner = [part for part in conjuncts if isinstance(part.head, Binder)]
        groups = [all_of(part for part in conjuncts if part not in inner), *inner]
        formulas += [for_all(variables, implies(condition, group)) for group in groups]
    return all_of(formulas)


def with_terms(value: Value, values: dict[Term, Term]) -> Value:
    """With these terms in the place of some variables."""
    if value is None or isinstance(value, Term):
        return value and substituted(value, values)
    if isinstance(value, dict):
        return {name: with_terms(part, values) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(with_terms(part, values) for part in value)
    if isinstance(value, Set):
        return Set(
            lambda: [
                Member(one.variables, substituted(one.condition, values), with_terms(one.value, values))
                for one in value.possible()
            ],
            lambda member: substituted(value.has(member), values),
        )
    domain, length = as_set(with_terms(value.domain, values)), value.length and substituted(value.length, values)
    return Function(domain, lambda key: with_terms(value.at(key), values), length, value.longest)


class Fingerprint:
    """What some values are made of. Those with one `key` are one function of their `parameters`.

    An unknown function of the parameters can therefore stand for anything that the values decide.
    """

    def __init__(self, value: Value, *own: Term) -> None:
        self.own, self.terms = [*own], list[Term]()
        shape = self._shape_of(value)
        self.template, self.parameters = template(self.terms, self.own)
        self.key = shape, self.template

    def _shape_of(self, value: Value) -> Hashable:
        if value is None or isinstance(value, Term):
            self.terms += [value] if value else []
            return value and value.sort
        if isinstance(value, dict):
            return "record", *[(name, self._shape_of(value[name])) for name in sorted(value)]
        if isinstance(value, tuple):
            return "tuple", *map(self._shape_of, value)
        if isinstance(value, Function):
            return "function", self._shape_of(value.domain.image(lambda key: (key, value.at(key))))
        members = value.possible()
        self.own += [one for member in members for one in member.variables]
        return "set", *[(len(one.variables), self._shape_of((one.condition, one.value))) for one in members]


_SYMBOLS: dict[Hashable, Symbol] = {}


def symbol(name: str, key: Hashable, sorts: tuple[Sort, ...], sort: Sort) -> Symbol:
    return _SYMBOLS.setdefault((name, key, sorts, sort), Symbol(name, sorts, sort))


def chosen(candidates: Set) -> Value:
    """Some member, if there is one. That is all that a proof may know of a CHOOSE."""
    members, cases = candidates.possible(), list[tuple[Term, Value]]()
    whole = Fingerprint(Set(lambda: members))
    sorts = tuple(one.sort for one in whole.parameters)
    for index, (variables, condition, value) in enumerate(members):
        picks = {one: symbol("chosen", (whole.key, index, n), sorts, one.sort) for n, one in enumerate(variables)}
        general = {name: variable(name.sort) for name in whole.parameters}
        generic = dict(zip([*whole.own, *whole.terms], whole.template, strict=True))
        witnesses = {generic[one]: pick(*general.values()) for one, pick in picks.items()}
        unknowns = {generic[one]: variable(one.sort) for one in variables}
        some = exists([*unknowns.values()], substituted(generic[condition], general | unknowns))
        axiom = implies(some, substituted(generic[condition], general | witnesses))
        for one, pick in picks.items():
            pick.axioms = [quantified("forall", [*general.values()], axiom, witnesses[generic[one]])]
        values = {one: pick(*whole.parameters.values()) for one, pick in picks.items()}
        cases.append((substituted(condition, values), with_terms(value, values)))
    if len(members) == 1 and members[0].variables:
        return cases[0][1]
    # Which of several members it is must not depend on the order in which they are written.
    for index, (fits, value) in enumerate(cases):
        is_passed = symbol("passed", (whole.key, index), sorts, "Bool")(*whole.parameters.values())
        is_last = negation(any_of(later for later, _ in cases[index + 1 :]))
        cases[index] = all_of([fits, implies(is_passed, is_last)]), value
    return first_of(cases)


def selection(whole: Value, keeps: Callable[[Value], Term]) -> Function:
    """SelectSeq. An unknown function leads from its places, in order, to all those of the whole that are kept."""
    items, place = as_function(whole), variable("Int")
    length_of(whole)
    # The axioms are of all parameters, and would be false of a template that did not bound the places.
    if (is_wanted := items.domain.those(lambda index: keeps(items.at(index))).has(place)) is FALSE:
        return as_function(())
    kept = Fingerprint(is_wanted, place)
    general = {name: variable(name.sort) for name in kept.parameters}
    sorts, (own, is_kept) = tuple(one.sort for one in general), kept.template
    source = symbol("selected", kept.key, ("Int", *sorts), "Int")
    if not source.axioms:
        (one, other), rest = (variable("Int"), variable("Int")), [*general.values()]
        places, origin = interval(ONE, natural("Len.selected", kept.key, rest)), source(one, *rest)
        is_reached = places.some(lambda index: same(source(as_int(index), *rest), one))
        is_before = all_of([places.has(one), places.has(other), below(one, other)])
        source.axioms = [
            for_all([one, *rest], implies(places.has(one), substituted(is_kept, general | {own: origin}))),
            for_all([one, *rest], implies(substituted(is_kept, general | {own: one}), is_reached)),
            for_all([one, other, *rest], implies(is_before, below(origin, source(other, *rest)))),
        ]
    length = natural("Len.selected", kept.key, actual := [*kept.parameters.values()])
    return sequence(length, lambda index: items.at(source(index, *actual)), items.longest)


def size_of(members: Set) -> Term:
    """A proof knows only that it is no less than 0, unless the set is written out."""
    listing, count = members.possible(), ZERO
    if not any(one.variables for one in listing):
        for place, (_, condition, value) in enumerate(listing):
            is_old = any_of(all_of([one.condition, equal(one.value, value)]) for one in listing[:place])
            count = plus(count, choice(all_of([condition, negation(is_old)]), ONE, ZERO))
        return count
    whole = Fingerprint(members)
    return natural("Cardinality", whole.key, [*whole.parameters.values()])


def natural(name: str, key: Hashable, arguments: Sequence[Term]) -> Term:
    unknown = symbol(name, (key, "natural"), tuple(one.sort for one in arguments), "Int")
    if not unknown.axioms:
        variables = [variable(sort) for sort in unknown.sorts]
        unknown.axioms = [quantified("forall", variables, at_most(ZERO, unknown(*variables)), unknown(*variables))]
    return unknown(*arguments)


def whole_number(value: Value) -> int | None:
    number = value_of(as_int(value))
    return number if isinstance(number, int) else None
