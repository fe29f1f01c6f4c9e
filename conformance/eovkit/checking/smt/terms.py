"""First-order terms over integers, strings and unknown functions.

Equal terms are one object, whatever their quantifiers' variables were called. So `is` compares them, and a
formula that a step leaves alone needs no solver.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Literal, TypeAlias
from weakref import WeakValueDictionary

Sort: TypeAlias = Literal["Bool", "Int", "Str", "Index"]
"""An Index picks a member of a set whose members are too rich to be a function's arguments."""


class Unsupported(Exception):
    """What the prover cannot give a meaning."""


@dataclass(eq=False)
class Symbol:
    """An unknown function. Its `axioms` go into every obligation that mentions it."""

    name: str
    sorts: tuple[Sort, ...]
    sort: Sort
    axioms: list[Term] = field(default_factory=list)

    def __call__(self, *arguments: Term) -> Term:
        if tuple(one.sort for one in arguments) != self.sorts:
            raise Unsupported(f"{self.name} is applied to a value of the wrong type")
        return term(self, self.sort, *arguments)


@dataclass(frozen=True)
class Variable:
    """Level 0 is for one that no quantifier has bound yet."""

    level: int
    number: int


@dataclass(frozen=True)
class Constant:
    value: int | str


@dataclass(frozen=True)
class Binder:
    """The head of a quantifier. Its arguments are its body, and perhaps the term that triggers an instance."""

    kind: Literal["forall", "exists"]
    variables: tuple[Term, ...]


Head: TypeAlias = str | Symbol | Variable | Constant | Binder


class Term:
    __slots__ = ("__weakref__", "arguments", "free", "head", "height", "sort")

    def __init__(self, head: Head, sort: Sort, arguments: tuple[Term, ...]) -> None:
        self.head, self.sort, self.arguments = head, sort, arguments
        self.free: frozenset[Term] = frozenset().union(*[one.free for one in arguments])
        self.height: int = max([one.height for one in arguments], default=0)
        """The highest level that a quantifier in it binds."""
        if isinstance(head, Variable):
            self.free = frozenset([self])
        elif isinstance(head, Binder):
            self.free = self.free.difference(head.variables)
            self.height = max(self.height, place_of(head.variables[0])[0])


_TERMS = WeakValueDictionary[tuple[Head, Sort, tuple[Term, ...]], Term]()
_NUMBERS = count()


def term(head: Head, sort: Sort, *arguments: Term) -> Term:
    if (known := _TERMS.get(key := (head, sort, arguments))) is None:
        known = _TERMS[key] = Term(*key)
    return known


def variable(sort: Sort) -> Term:
    return term(Variable(0, next(_NUMBERS)), sort)


def place_of(variable: Term) -> tuple[int, int]:
    assert isinstance(variable.head, Variable)
    return variable.head.level, variable.head.number


def constant(value: int | str) -> Term:
    return term(Constant(value), "Str" if isinstance(value, str) else "Int")


def value_of(one: Term) -> int | str | None:
    return one.head.value if isinstance(one.head, Constant) else None


TRUE, FALSE = term("true", "Bool"), term("false", "Bool")


def negation(formula: Term) -> Term:
    if formula.head == "not":
        return formula.arguments[0]
    return FALSE if formula is TRUE else TRUE if formula is FALSE else term("not", "Bool", formula)


def joined(head: str, neutral: Term, formulas: Iterable[Term]) -> Term:
    """It stops at the first formula that decides, as TLA+ does."""
    parts, decisive = dict[Term, None](), negation(neutral)
    for formula in formulas:
        if formula is decisive:
            return decisive
        parts |= dict.fromkeys(parts_of(head, formula))
    parts.pop(neutral, None)
    return term(head, "Bool", *parts) if len(parts) > 1 else next(iter(parts), neutral)


def parts_of(head: str, formula: Term) -> Sequence[Term]:
    return formula.arguments if formula.head == head else (formula,)


def all_of(formulas: Iterable[Term]) -> Term:
    return joined("and", TRUE, formulas)


def any_of(formulas: Iterable[Term]) -> Term:
    return joined("or", FALSE, formulas)


def implies(premise: Term, conclusion: Term) -> Term:
    if premise is conclusion:
        return TRUE
    return any_of([*map(negation, parts_of("and", premise)), conclusion])


def choice(condition: Term, yes: Term, no: Term) -> Term:
    require_one_sort(yes, no)
    if condition is TRUE or condition is FALSE or yes is no:
        return no if condition is FALSE else yes
    if yes is TRUE or yes is FALSE:
        return any_of([condition, no]) if yes is TRUE else all_of([negation(condition), no])
    if no is TRUE or no is FALSE:
        return implies(condition, yes) if no is TRUE else all_of([condition, yes])
    return term("ite", yes.sort, condition, yes, no)


def same(one: Term, other: Term) -> Term:
    require_one_sort(one, other)
    if one is other or (isinstance(one.head, Constant) and isinstance(other.head, Constant)):
        return TRUE if one is other else FALSE
    if other is TRUE or other is FALSE:
        return choice(one, other, negation(other))
    return same(other, one) if one is TRUE or one is FALSE else term("=", "Bool", one, other)


def require_one_sort(one: Term, other: Term) -> None:
    if one.sort != other.sort:
        raise Unsupported(f"a value of type {one.sort} meets one of type {other.sort}")


ZERO, ONE = constant(0), constant(1)


def summands(number: Term) -> dict[Term, int]:
    """Each with its factor. The constant part is a multiple of ONE."""
    if isinstance(value := value_of(number), int):
        return {ONE: value}
    if number.head == "*":
        return {number.arguments[1]: summands(number.arguments[0])[ONE]}
    if number.head == "+":
        return {part: factor for one in number.arguments for part, factor in summands(one).items()}
    return {number: 1}


def total(*multiples: tuple[int, Term]) -> Term:
    """Whatever cancels is gone, so that the solver sees `log[i]` where the spec has `log[first + i - first]`."""
    factors: dict[Term, int] = {}
    for times, number in multiples:
        for part, factor in summands(number).items():
            factors[part] = factors.get(part, 0) + times * factor
    offset = factors.pop(ONE, 0)
    parts = [part if n == 1 else term("*", "Int", constant(n), part) for part, n in factors.items() if n]
    parts += [constant(offset)] * (offset != 0 or not parts)
    return term("+", "Int", *parts) if len(parts) > 1 else parts[0]


def plus(one: Term, other: Term) -> Term:
    return total((1, one), (1, other))


def minus(one: Term, other: Term) -> Term:
    return total((1, one), (-1, other))


def at_most(one: Term, other: Term) -> Term:
    if isinstance(gap := value_of(minus(other, one)), int):
        return TRUE if gap >= 0 else FALSE
    return term("<=", "Bool", one, other)


def below(one: Term, other: Term) -> Term:
    return negation(at_most(other, one))


_BUILDERS: dict[Head, Callable[..., Term]] = {
    "not": negation,
    "and": lambda *parts: all_of(parts),
    "or": lambda *parts: any_of(parts),
    "ite": choice,
    "=": same,
    "<=": at_most,
    "+": lambda *parts: total(*zip(repeat(1), parts)),
    "*": lambda *parts: total((summands(parts[0])[ONE], parts[1])),
}


def substituted(whole: Term, values: Mapping[Term, Term]) -> Term:
    """For variables of level 0, which no quantifier inside can capture or hide."""
    done, variables = dict(values), frozenset(values)

    def visit(one: Term) -> Term:
        if one.free.isdisjoint(variables):
            return one
        if one not in done:
            arguments, build = [visit(part) for part in one.arguments], _BUILDERS.get(one.head)
            done[one] = build(*arguments) if build else term(one.head, one.sort, *arguments)
        return done[one]

    return visit(whole)


def exists(variables: Sequence[Term], body: Term) -> Term:
    if body.head == "or":
        return any_of(exists(variables, part) for part in body.arguments)
    for part in parts_of("and", body):
        for one in variables:
            if (value := solution(one, part)) is not None:
                return exists([other for other in variables if other is not one], substituted(body, {one: value}))
    return quantified("exists", variables, body)


def for_all(variables: Sequence[Term], body: Term) -> Term:
    if body.head == "and":
        return all_of(for_all(variables, part) for part in body.arguments)
    for part in parts_of("or", body):
        for one in variables:
            if (value := solution(one, negation(part))) is not None:
                return for_all([other for other in variables if other is not one], substituted(body, {one: value}))
    return quantified("forall", variables, body)


def solution(unknown: Term, formula: Term) -> Term | None:
    """The one value of a variable that meets an equation, if that is plain to see."""
    if formula.head != "=" or unknown not in formula.free:
        return None
    left, right = formula.arguments
    value = right if left is unknown else left if right is unknown else None
    if value is None and left.sort == "Int" and abs(factor := summands(minus(left, right)).get(unknown, 0)) == 1:
        value = total((1, unknown), (-factor, minus(left, right)))
    return value if value is not None and unknown not in value.free else None


def quantified(kind: Literal["forall", "exists"], variables: Sequence[Term], body: Term, *trigger: Term) -> Term:
    """Its variables get a level above all those inside, and so names that depend on the formula alone."""
    used = [one for one in variables if any(one in part.free for part in (body, *trigger))]
    if not used:
        return body
    level = max(part.height for part in (body, *trigger)) + 1
    names = {one: term(Variable(level, number), one.sort) for number, one in enumerate(used)}
    arguments = [substituted(part, names) for part in (body, *trigger)]
    return term(Binder(kind, tuple(names.values())), "Bool", *arguments)


def template(terms: Sequence[Term], own: Sequence[Term]) -> tuple[tuple[Term, ...], dict[Term, Term]]:
    """The terms as a function of their `own` variables, and what that function's parameters stand for.

    Each largest part that has none of those variables becomes a parameter. So two uses of one definition
    give the same template, even where one is under a quantifier and the other is not.
    """
    done = {one: term(Variable(-1, number), one.sort) for number, one in enumerate(own)}
    mine, parameters = frozenset(own), dict[Term, Term]()

    def visit(one: Term) -> Term:
        if one not in done:
            if not any(part in mine or place_of(part)[0] > 0 for part in one.free):
                done[one] = term(Variable(-2, len(parameters)), one.sort)
                parameters[done[one]] = one
            elif one.head == "*":
                done[one] = term("*", "Int", one.arguments[0], visit(one.arguments[1]))
            else:
                done[one] = term(one.head, one.sort, *map(visit, one.arguments))
        return done[one]

    return tuple(map(visit, [*own, *terms])), parameters
