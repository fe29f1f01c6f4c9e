"""Evaluates TLA+, as SANY has parsed it, on symbolic values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar, cast

from eovkit.checking.smt.operators import OPERATORS
from eovkit.checking.smt.symbolic import (
    Fingerprint,
    Function,
    Set,
    Value,
    as_function,
    as_set,
    as_term,
    chosen,
    either,
    equal,
    field_name,
    field_of,
    length_of,
    listed,
    merged,
    patched,
    selection,
    whole_number,
)
from eovkit.checking.smt.terms import (
    ONE,
    TRUE,
    ZERO,
    Term,
    Unsupported,
    all_of,
    any_of,
    at_most,
    constant,
    implies,
    minus,
    negation,
    variable,
)
from eovkit.checking.smt.types import Annotations, Type, require_type, type_of, unknown
from eovkit.checking.syntax import (
    ACTION,
    CONJUNCTIONS,
    CONSTANT,
    LEVEL_NAMES,
    STATE,
    Node,
    Syntax,
    body_of,
    is_variable,
    name_of,
    operands_of,
    reference_in,
)
from eovkit.ledger.errors import InputError

MOST_EVALUATED = 1_000_000
"""Expressions, for one step. Nested folds that are written out can grow without measure."""

DISJUNCTIONS = ("$DisjList", "\\lor")
WRAPPERS = ("LetInNode", "SubstInNode", "LabelNode")
_LIBRARIES = ("Naturals", "Integers", "Sequences", "FiniteSets", "TLC", "Apalache", "Reasons")
_AT = Node("@")

Result = TypeVar("Result")


class Scope(NamedTuple):
    bound: Mapping[Node, Closure]
    """Parameters, quantified names and LET definitions."""
    substituted: Mapping[Node, Closure]
    """What the INSTANCE that we are in puts for each constant and variable."""
    is_primed: bool = False

    def binding(self, names: Sequence[Node], closures: Sequence[Closure]) -> Scope:
        return self._replace(bound={**self.bound, **dict(zip(names, closures, strict=True))})


TOP = Scope({}, {})


@dataclass(eq=False)
class Closure:
    """An expression, or a reference to an operator, that is evaluated once it is needed."""

    node: Node | None
    scope: Scope = TOP
    values: dict[bool, Value] = field(default_factory=dict)
    """Without a prime, and with one."""
    function: Callable[..., Value] | None = None
    """In place of the `node`, for an operator about which nothing is known."""

    def seen_from(self, scope: Scope) -> Scope:
        return self.scope._replace(is_primed=self.scope.is_primed or scope.is_primed)


def known(value: Value) -> Closure:
    return Closure(None, values={False: value, True: value})


@dataclass
class Spec:
    """What all of a theorem's obligations share."""

    syntax: Syntax
    types: Annotations
    given: Mapping[Node, Term]
    """The theorem's `constants`."""
    opaque: Mapping[Node, Type] = field(default_factory=dict)
    """Operators of which nothing is known, but their types and that equal arguments give equal results."""
    on_call: Callable[[Translator, Node, Sequence[Closure], Scope, Value], None] = lambda *_: None


class Translator:
    """For one state, and the state after it. A variable may be given a value until it is first read."""

    def __init__(self, spec: Spec, level: int, unfolding: Term | None = None) -> None:
        self.spec, self.syntax = spec, spec.syntax
        self._level = level
        """The highest that it may read. SANY's levels would not do, since they are from before `replace`."""
        self.states: dict[bool, dict[Node, Value]] = {False: {}, True: {}}
        self._unfolding = unfolding
        """A fold whose length has this variable shows its last step, as an induction needs."""
        self._definitions: dict[Node, Closure] = {}
        self._evaluated = 0

    def formula(self, node: Node, scope: Scope) -> Term:
        return self.at(node, lambda: as_term(self.value(node, scope), "Bool"))

    def value(self, node: Node, scope: Scope) -> Value:
        return self.at(node, lambda: self._value(node, scope))

    def at(self, node: Node, evaluate: Callable[[], Result]) -> Result:
        try:
            return evaluate()
        except Unsupported as error:
            raise self.refusal(node, str(error)) from None

    def refusal(self, node: Node, cause: str) -> InputError:
        place = f"{node.findtext('location/filename')}.tla:{node.findtext('location/line/begin')}"
        return self.syntax.refusal(f"{place}: the prover cannot translate this: {cause}")

    def _value(self, node: Node, scope: Scope) -> Value:
        self._evaluated += 1
        if self._evaluated > MOST_EVALUATED:
            raise Unsupported(f"it takes more than {MOST_EVALUATED:,} steps to write out")
        if node.tag == "NumeralNode":
            return constant(int(node.findtext("IntValue", "")))
        if node.tag == "StringNode":
            return constant(node.findtext("StringValue", ""))
        if node.tag == "AtNode":
            return self.forced(scope.bound[_AT], scope)
        if node.tag != "OpApplNode":
            return self.value(*self.inside(node, scope))
        name, operands = self.primitive(node), operands_of(node)
        if name in CONJUNCTIONS or name in DISJUNCTIONS:
            return (all_of if name in CONJUNCTIONS else any_of)(self.formula(one, scope) for one in operands)
        if name in _FORMS:
            return _FORMS[name](self, node, scope)
        return self.call(self.operator(node, scope), [Closure(one, scope) for one in operands], scope)

    def inside(self, node: Node, scope: Scope) -> tuple[Node, Scope]:
        """The body of a LET, a label, or a definition that an INSTANCE has brought in."""
        if node.tag not in WRAPPERS or (body := body_of(node)) is None:
            raise self.refusal(node, f"{node.tag} is not supported")
        for definition in map(self.syntax.declared, node.iterfind("opDefs/UserDefinedOpKindRef")):
            scope = scope.binding([definition], [Closure(definition, scope)])
        if node.tag == "SubstInNode":
            pairs = [(self.syntax.declared(old), new) for old, new in node.iterfind("substs/Subst")]
            changed = {old: Closure(new, scope) for old, new in pairs if not self._is_just(new, old, scope)}
            # What replaces a constant may speak of others, which this INSTANCE must not change.
            if not all(map(is_variable, changed)):
                changed |= {old: Closure(new, scope) for old, new in pairs if not is_variable(old)}
            scope = scope._replace(substituted=changed)
        return body, scope

    def _is_just(self, node: Node, declaration: Node, scope: Scope) -> bool:
        reference = node.find("operator/*")
        is_same = reference is not None and self.syntax.declared(reference) is declaration
        return is_same and declaration not in scope.substituted

    def primitive(self, node: Node) -> str:
        """The name of the operator that a node applies, if TLA+ or a standard module defines that."""
        return primitive_name(self.syntax.operator(node)) if node.tag == "OpApplNode" else ""

    def operator(self, node: Node, scope: Scope) -> Node:
        """What a node applies or passes on, after the theorem's `replace`."""
        reference = reference_in(node)
        assert reference is not None
        symbol = self.syntax.declared(reference)
        return symbol if symbol in scope.substituted else self.syntax.replaced(symbol)

    def call(self, symbol: Node, arguments: Sequence[Closure], scope: Scope) -> Value:
        if closure := scope.bound.get(symbol) or scope.substituted.get(symbol):
            return self.applied(closure, arguments, scope) if arguments else self.forced(closure, scope)
        if name := primitive_name(symbol):
            if name not in OPERATORS:
                raise Unsupported(f"{name.lstrip('$')} is not supported")
            return OPERATORS[name](*[self.forced(one, scope) for one in arguments])
        if symbol in self.spec.given:
            return self.spec.given[symbol]
        if symbol.tag == "OpDeclNode":
            return self._declared(symbol, scope)
        if not arguments and not scope.substituted and symbol not in self.spec.opaque:
            return self.forced(self._definitions.setdefault(symbol, Closure(symbol)), scope)
        if (type_ := self.spec.opaque.get(symbol)) and has_own_constants(scope):
            whole = Fingerprint(values := tuple(self.forced(one, scope) for one in arguments))
            require_type(values, Type("tuple", type_.parts[:-1]))
            value = unknown(type_.parts[-1], name_of(symbol), whole.key, [*whole.parameters.values()])
        else:
            value = self.value(*self.entered(symbol, arguments, scope._replace(bound={})))
        self.spec.on_call(self, symbol, arguments, scope, value)
        return value

    def entered(self, definition: Node, arguments: Sequence[Closure], scope: Scope) -> tuple[Node, Scope]:
        parameters = list(map(self.syntax.declared, definition.iterfind("params/*/FormalParamNodeRef")))
        if (body := body_of(definition)) is None or definition.find("recursive") is not None:
            raise self.refusal(definition, f"{name_of(definition)} is recursive, or has no definition")
        # A standard module's definitions are often mere placeholders for what TLC has built in.
        if (module := body.findtext("location/filename")) not in self.spec.types.modules:
            raise Unsupported(f"the module {module} is not supported")
        return body, scope.binding(parameters, arguments)

    def applied(self, operator: Closure, arguments: Sequence[Closure], scope: Scope) -> Value:
        if operator.function:
            return operator.function(*[self.forced(one, scope) for one in arguments])
        assert operator.node is not None
        own = operator.seen_from(scope)
        symbol = self.operator(operator.node, own) if operator.node.tag == "OpArgNode" else operator.node
        if symbol is operator.node or name_of(symbol) == "LAMBDA":
            return self.value(*self.entered(symbol, arguments, own))
        return self.call(symbol, arguments, own)

    def forced(self, closure: Closure, scope: Scope) -> Value:
        own = closure.seen_from(scope)
        if own.is_primed not in closure.values:
            assert closure.node is not None
            is_definition = closure.node.tag == "UserDefinedOpKind"
            node, inner = self.entered(closure.node, [], own) if is_definition else (closure.node, own)
            closure.values[own.is_primed] = self.value(node, inner)
        return closure.values[own.is_primed]

    def _declared(self, symbol: Node, scope: Scope) -> Value:
        name, is_primed = name_of(symbol), scope.is_primed and is_variable(symbol)
        if (ACTION if is_primed else STATE if is_variable(symbol) else CONSTANT) > self._level:
            prime = "'" * is_primed
            raise Unsupported(f"what reads {name}{prime} is more than {LEVEL_NAMES[self._level]}")
        if symbol.findtext("arity") != "0":
            raise Unsupported(f"the constant {name} has parameters")
        if symbol not in (state := self.states[is_primed]):
            state[symbol] = unknown(self.spec.types.required(symbol), name, is_primed)
        return state[symbol]

    def bindings(self, node: Node, scope: Scope) -> tuple[list[Node], Set]:
        """The names that a quantifier binds, and the set of the tuples of their values."""
        if node.find("boundSymbols/unbound") is not None or node.find("boundSymbols/bound/tuple") is not None:
            raise self.refusal(node, "a bound name must be a plain name, and range over a set")
        names, tuples = list[Node](), listed([()])
        for bound in node.iterfind("boundSymbols/bound"):
            values = self.at(node, lambda bound=bound: as_set(self.value(bound[-1], scope)))  # type: ignore[misc]
            for reference in bound.iterfind("FormalParamNodeRef"):
                names.append(self.syntax.declared(reference))
                tuples = extended(tuples, values)
        return names, tuples

    def _quantifier(self, node: Node, scope: Scope) -> Value:
        (names, tuples), (body,), kind = self.bindings(node, scope), operands_of(node), self.primitive(node)

        def scope_of(values: Value) -> Scope:
            assert isinstance(values, tuple)
            return scope.binding(names, list(map(known, values)))

        if kind == "$SetOfAll":
            return tuples.image(lambda values: self.value(body, scope_of(values)))
        if kind in ("$BoundedForall", "$BoundedExists"):
            quantify = tuples.each if kind == "$BoundedForall" else tuples.some
            return quantify(lambda values: self.formula(body, scope_of(values)))
        if len(names) > 1:
            raise Unsupported("a function may have only one argument, which may be a tuple")
        domain = as_set(self.value(node.findall("boundSymbols/bound")[0][-1], scope))
        if kind == "$FcnConstructor":
            return Function(domain, lambda key: self.value(body, scope_of((key,))))
        those = domain.those(lambda value: self.formula(body, scope_of((value,))))
        return those if kind == "$SubsetOf" else chosen(those)

    def cases(self, node: Node) -> list[tuple[Node | None, Node]]:
        """The arms of an IF or a CASE. No condition means "otherwise"."""
        operands = operands_of(node)
        if self.primitive(node) == "$IfThenElse":
            return [(operands[0], operands[1]), (None, operands[2])]
        return [(None if test.tag == "StringNode" else test, arm) for test, arm in map(operands_of, operands)]

    def _conditional(self, node: Node, scope: Scope) -> Value:
        def first(arms: list[tuple[Node | None, Node]]) -> Value:
            if not arms or (test := arms[0][0]) is None:
                return self.value(arms[0][1], scope) if arms else None
            condition = self.formula(test, scope)
            return either(condition, lambda: self.value(arms[0][1], scope), lambda: first(arms[1:]))

        return first(self.cases(node))

    def _implication(self, node: Node, scope: Scope) -> Value:
        premise, conclusion = operands_of(node)
        condition = self.formula(premise, scope)
        return implies(condition, self.formula(conclusion, scope)) if negation(condition) is not TRUE else TRUE

    def _record(self, node: Node, scope: Scope) -> Value:
        pairs = map(operands_of, operands_of(node))
        return {name.findtext("StringValue", ""): self.value(value, scope) for name, value in pairs}

    def _except(self, node: Node, scope: Scope) -> Value:
        def changed(old: Value, path: Sequence[Value], new: Node) -> Value:
            if not path:
                return self.value(new, scope.binding([_AT], [known(old)]))
            if isinstance(old, dict):
                name = field_name(path[0])
                return old | {name: changed(field_of(old, name), path[1:], new)}
            if isinstance(old, tuple) and (place := whole_number(path[0])) and 0 < place <= len(old):
                return (*old[: place - 1], changed(old[place - 1], path[1:], new), *old[place:])
            if old is None:
                return None
            function = as_function(old)
            put = changed(replaced := function.at(path[0]), path[1:], new)

            def at(key: Value) -> Value:
                is_there = equal(key, path[0])
                return put if is_there is TRUE else patched(is_there, put, replaced, function.at(key))

            return Function(function.domain, at, function.length, function.longest)

        base, *changes = operands_of(node)
        value = self.value(base, scope)
        for path, new in map(operands_of, changes):
            value = changed(value, [self.value(step, scope) for step in operands_of(path)], new)
        return value

    def unchanged(self, node: Node, scope: Scope) -> Term:
        return self.at(node, lambda: equal(self.value(node, primed(scope)), self.value(node, scope)))

    def _step_or_stutter(self, node: Node, scope: Scope) -> Value:
        step, subscript = operands_of(node)
        stutters = self.unchanged(subscript, scope)
        return TRUE if stutters is TRUE else any_of([stutters, self.formula(step, scope)])

    def _selection(self, node: Node, scope: Scope) -> Value:
        items, test = operands_of(node)
        return selection(
            self.value(items, scope),
            lambda item: as_term(self.applied(Closure(test, scope), [known(item)], scope), "Bool"),
        )

    def _fold(self, node: Node, scope: Scope) -> Value:
        """Written out, if the spec's text bounds its length. Otherwise only an induction can say what it is."""
        operator, first, over = operands_of(node)
        start, items = self.value(first, scope), as_function(self.value(over, scope))
        length = length_of(items)

        def step(sofar: Value, index: Term) -> Value:
            return self.applied(Closure(operator, scope), [known(sofar), known(items.at(index))], scope)

        if items.longest is not None:
            for index in map(constant, range(1, items.longest + 1)):
                start = either(
                    at_most(index, length), partial(step, start, index), partial(lambda one: one, start)
                )
            return start
        definition, index = self.operator(operator, scope), variable("Int")
        type_ = Type(start.sort) if isinstance(start, Term) else self.spec.types.required(definition).parts[0]
        if type_.is_generic():
            type_ = type_of(step(start, index))
        result = step(unknown(type_, "sofar", type_, [index]), index)
        require_type((start, result), Type("tuple", (type_, type_)))
        whole = Fingerprint((start, result), index)

        def after(count: Term) -> Value:
            return unknown(type_, "fold", whole.key, [count, *whole.parameters.values()])

        if self._unfolding not in length.free:
            return after(length)
        return merged(at_most(length, ZERO), start, step(after(minus(length, ONE)), length))


_FORMS: dict[str, Callable[[Translator, Node, Scope], Value]] = {
    **dict.fromkeys(
        ["$BoundedForall", "$BoundedExists", "$BoundedChoose", "$SetOfAll", "$SubsetOf", "$FcnConstructor"],
        Translator._quantifier,
    ),
    **dict.fromkeys(["$IfThenElse", "$Case"], Translator._conditional),
    "=>": Translator._implication,
    "$RcdConstructor": Translator._record,
    "$Except": Translator._except,
    "$SquareAct": Translator._step_or_stutter,
    "SelectSeq": Translator._selection,
    "ApaFoldSeqLeft": Translator._fold,
    "'": lambda self, node, scope: self.value(operands_of(node)[0], primed(scope)),
    "UNCHANGED": lambda self, node, scope: self.unchanged(operands_of(node)[0], scope),
    "By": lambda self, node, scope: self.value(operands_of(node)[1], scope),
}
"""The operators that do not just take their operands' values."""


def primed(scope: Scope) -> Scope:
    return scope._replace(is_primed=True)


@lru_cache(maxsize=4096)
def primitive_name(symbol: Node | None) -> str:
    """Its body shows where it is from, even once an INSTANCE has given it another name."""
    if symbol is None:
        return ""
    is_primitive = symbol.tag == "BuiltInKind" or symbol.findtext("body/*/location/filename") in _LIBRARIES
    return name_of(symbol).rpartition("!")[2] if is_primitive else ""


def has_own_constants(scope: Scope) -> bool:
    """Whether a constant operator means here what it means in the theorem's module."""
    return all(map(is_variable, scope.substituted))


def extended(tuples: Set, values: Set) -> Set:
    return tuples.image(lambda one: values.image(lambda value: (*cast(tuple[Value, ...], one), value))).flattened()
