"""What the operators of TLA+ and its standard modules make of symbolic values. All others are refused."""

from collections.abc import Callable

from eovkit.checking.smt.symbolic import (
    Function,
    Member,
    Set,
    Value,
    as_function,
    as_int,
    as_set,
    as_term,
    concatenation,
    equal,
    every,
    field_name,
    field_of,
    interval,
    length_of,
    listed,
    overlay,
    sequence,
    size_of,
    subsequence,
    symbol,
    union,
    whole_number,
)
from eovkit.checking.smt.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Term,
    Unsupported,
    at_most,
    below,
    constant,
    minus,
    negation,
    plus,
    same,
    total,
)


def product(one: Value, other: Value) -> Term:
    for factor, number in ((whole_number(one), other), (whole_number(other), one)):
        if factor is not None:
            return total((factor, as_int(number)))
    raise Unsupported("one side of * must be a number")


def unknown_number(name: str) -> Callable[[Value, Value], Term]:
    """A proof knows only that equal operands give equal results."""
    return lambda one, other: symbol(name, "arithmetic", ("Int", "Int"), "Int")(as_int(one), as_int(other))


def domain_of(value: Value) -> Set:
    """Written out for a sequence of several items whose number is known, since Z3 is slow to try each index."""
    function = as_function(value)
    length = None if function.length is None else whole_number(function.length)
    if length is None or length < 2 or length != function.longest:
        return function.domain
    return listed(constant(place + 1) for place in range(length))


def subsets(whole: Value) -> Set:
    def members() -> list[Member]:
        raise Unsupported("SUBSET may stand only on the right of \\in")

    return Set(members, lambda part: as_set(part).each(as_set(whole).has))


def from_no_pairs(pairs: Value) -> Function:
    if as_set(pairs).possible():
        raise Unsupported("SetAsFun may take only {}")
    return Function(listed([]), lambda key: None)


OPERATORS: dict[str, Callable[..., Value]] = {
    "TRUE": lambda: TRUE,
    "FALSE": lambda: FALSE,
    "\\lnot": lambda one: negation(as_term(one, "Bool")),
    "\\equiv": lambda one, other: same(as_term(one, "Bool"), as_term(other, "Bool")),
    "=": equal,
    "/=": lambda one, other: negation(equal(one, other)),
    # Numbers
    "+": lambda one, other: plus(as_int(one), as_int(other)),
    "-": lambda one, other: minus(as_int(one), as_int(other)),
    "-.": lambda one: minus(ZERO, as_int(one)),
    "*": product,
    "\\div": unknown_number("quotient"),
    "^": unknown_number("power"),
    "<": lambda one, other: below(as_int(one), as_int(other)),
    ">": lambda one, other: below(as_int(other), as_int(one)),
    "\\leq": lambda one, other: at_most(as_int(one), as_int(other)),
    "\\geq": lambda one, other: at_most(as_int(other), as_int(one)),
    # Sets
    "BOOLEAN": lambda: listed([FALSE, TRUE]),
    "STRING": lambda: every("Str"),
    "Int": lambda: every("Int"),
    "Nat": lambda: every("Int").those(lambda one: at_most(ZERO, as_int(one))),
    "..": lambda low, high: interval(as_int(low), as_int(high)),
    "$SetEnumerate": lambda *values: listed(values),
    "\\in": lambda value, values: as_set(values).has(value),
    "\\notin": lambda value, values: negation(as_set(values).has(value)),
    "\\subseteq": lambda part, whole: as_set(part).each(as_set(whole).has),
    "\\union": lambda one, other: union(as_set(one), as_set(other)),
    "\\intersect": lambda one, other: as_set(one).those(as_set(other).has),
    "\\": lambda one, other: as_set(one).those(lambda value: negation(as_set(other).has(value))),
    "UNION": lambda sets: as_set(sets).flattened(),
    "SUBSET": subsets,
    "Cardinality": lambda values: size_of(as_set(values)),
    # Records, functions and sequences
    "$RcdSelect": lambda record, name: field_of(record, field_name(name)),
    "$FcnApply": lambda function, key: None if function is None else as_function(function).at(key),
    "DOMAIN": domain_of,
    ":>": lambda key, value: Function(listed([key]), lambda _: value),
    "@@": lambda upper, lower: overlay(as_function(upper), as_function(lower)),
    "SetAsFun": from_no_pairs,
    "$Tuple": lambda *values: values,
    "Len": length_of,
    "Append": lambda items, item: concatenation(items, sequence(ONE, lambda _: item, 1)),
    "\\o": concatenation,
    "SubSeq": lambda items, first, last: subsequence(items, as_int(first), as_int(last)),
    "Head": lambda items: as_function(items).at(ONE),
    "Tail": lambda items: subsequence(items, constant(2), length_of(items)),
}
