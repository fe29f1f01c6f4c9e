"""Takes an action apart into the ways in which it can happen, as TLC does.

In each, `x' = e` gives `x` its next value. So a goal speaks of the old state alone, and much of it falls away.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from eovkit.checking.smt.symbolic import Member, Value, merged
from eovkit.checking.smt.terms import FALSE, Term, Unsupported, choice, constant, negation, same, variable
from eovkit.checking.smt.translator import DISJUNCTIONS, TOP, WRAPPERS, Closure, Scope, Spec, Translator, known
from eovkit.checking.smt.types import Type, require_type
from eovkit.checking.syntax import ACTION, CONJUNCTIONS, STATE, Node, level_of, name_of, operands_of


def unfolded(
    translator: Translator, node: Node, scope: Scope, enters: Callable[[Node, Sequence[Closure], Scope], bool]
) -> tuple[Node, Scope]:
    """What a node comes to without its LETs, and inside each definition that the caller `enters`."""
    if node.tag in WRAPPERS:
        return unfolded(translator, *translator.inside(node, scope), enters)
    if node.tag != "OpApplNode" or translator.primitive(node):
        return node, scope
    symbol, arguments = translator.operator(node, scope), [Closure(one, scope) for one in operands_of(node)]
    is_closed = symbol in translator.spec.given or symbol in translator.spec.opaque
    if symbol.tag != "UserDefinedOpKind" or not enters(symbol, arguments, scope) or is_closed:
        return node, scope
    own = local.seen_from(scope) if (local := scope.bound.get(symbol)) else scope._replace(bound={})
    return unfolded(translator, *translator.entered(symbol, arguments, own), enters)


class Step:
    """One way through an action, or through the formula of the first states."""

    def __init__(self, spec: Spec, name: str, is_first: bool, choices: list[int]) -> None:
        self.translator = Translator(spec, STATE if is_first else ACTION)
        self.guards, self.names = list[Term](), [name]
        self.widths: list[int] = []
        """How many ways there were at each fork."""
        self._is_first, self._choices, self._wants_name = is_first, choices, False
        self._walk(spec.syntax.formula(name), TOP)

    def _fork(self, width: int) -> int:
        self.widths.append(width)
        self._choices += [0] * (len(self.widths) - len(self._choices))
        return self._choices[len(self.widths) - 1]

    def _enters(self, symbol: Node, *_: object) -> bool:
        if self._wants_name and level_of(symbol) >= ACTION:
            self.names, self._wants_name = [name_of(symbol)], False
        return True

    def _walk(self, node: Node, scope: Scope) -> None:
        translator = self.translator
        if FALSE in self.guards:
            return
        if level_of(node) < (STATE if self._is_first else ACTION):
            self.guards.append(translator.formula(node, scope))
            return
        node, scope = unfolded(translator, node, scope, self._enters)
        kind, operands = translator.primitive(node), operands_of(node)
        if kind in CONJUNCTIONS:
            for operand in operands:
                self._walk(operand, scope)
        elif kind in DISJUNCTIONS and not self._is_first:
            self._wants_name = True
            self._walk(operands[self._fork(len(operands))], scope)
        elif kind == "$IfThenElse" and not self._is_first:
            self._walk(self._arm(node, scope), scope)
        elif kind == "$BoundedExists":
            self._walk(operands[0], self._bound(node, scope))
        elif kind == "UNCHANGED":
            self._keep(operands[0], scope)
        elif not (kind in ("=", "\\in") and self._assigns(kind, operands[0], operands[1], scope)):
            self.guards.append(translator.formula(node, scope))

    def _arm(self, node: Node, scope: Scope) -> Node:
        arms = self.translator.cases(node)
        test, arm = arms[taken := self._fork(len(arms))]
        self.guards += [
            negation(self.translator.formula(one, scope)) for one, _ in arms[:taken] if one is not None
        ]
        self.guards += [] if test is None else [self.translator.formula(test, scope)]
        return arm

    def _bound(self, node: Node, scope: Scope) -> Scope:
        translator, (first, *others) = self.translator, node.findall("boundSymbols/bound")
        is_one = translator.primitive(first[-1]) == "$SetEnumerate" and len(operands_of(first[-1])) == 1
        if is_one and not others and len(first) == 2:
            return scope.binding([translator.syntax.declared(first[0])], [known(self._case_of(first[-1], scope))])
        names, tuples = translator.bindings(node, scope)
        members = tuples.possible()
        if len(members) > 1 and not any(one.variables for one in members):
            members = [any_member(members)]
        _, condition, values = members[self._fork(len(members))] if members else ((), FALSE, (None,) * len(names))
        assert isinstance(values, tuple)
        self.guards.append(condition)
        return scope.binding(names, list(map(known, values)))

    def _case_of(self, singleton: Node, scope: Scope) -> Value:
        """In `\\E x \\in {e}`, each arm of the conditionals that e consists of is a way of its own."""
        entered: list[str] = []

        def enters(symbol: Node, *_: object) -> bool:
            entered.append(name_of(symbol))
            return True

        node, scope = unfolded(self.translator, operands_of(singleton)[0], scope, enters)
        while self.translator.primitive(node) in ("$IfThenElse", "$Case"):
            arms = self.translator.cases(node)
            if arms[-1][0] is not None:  # with no OTHER, the last way would be undefined
                break
            entered.clear()
            node, scope = unfolded(self.translator, self._arm(node, scope), scope, enters)
            self.names += entered[:1]
        return self.translator.value(node, scope)

    def _variable(self, node: Node, scope: Scope) -> Node | None:
        symbol = self.translator.operator(node, scope) if node.tag == "OpApplNode" else None
        is_own = symbol in self.translator.syntax.variables and symbol not in scope.substituted
        return symbol if is_own else None

    def _assigns(self, kind: str, left: Node, right: Node, scope: Scope) -> bool:
        """For `=` and `\\in`. A step that left its variable's type would be lost, so that is refused."""
        translator, state = self.translator, self.translator.states[not self._is_first]
        if not self._is_first and translator.primitive(left) != "'":
            return False
        if (variable := self._variable(left if self._is_first else operands_of(left)[0], scope)) is None:
            return False
        value, type_ = translator.value(right, scope), translator.spec.types.required(variable)
        try:
            require_type(value, type_ if kind == "=" else Type("Set", (type_,)))
        except Unsupported as error:
            raise translator.refusal(right, f"it does not fit the type of {name_of(variable)}: {error}") from None
        # Looking at the value may have read the variable.
        if is_free := kind == "=" and variable not in state:
            state[variable] = value
        return is_free

    def _keep(self, node: Node, scope: Scope) -> None:
        node, scope = unfolded(self.translator, node, scope, lambda *_: True)
        variable, after = self._variable(node, scope), self.translator.states[True]
        if self.translator.primitive(node) == "$Tuple":
            for operand in operands_of(node):
                self._keep(operand, scope)
        elif variable is not None and variable not in after:
            after[variable] = self.translator.value(node, scope)
        else:
            self.guards.append(self.translator.unchanged(node, scope))


def any_member(written_out: Sequence[Member]) -> Member:
    """One for them all, since a way for each would multiply the steps."""
    which, whole = variable("Int"), written_out[0]
    for place, (_, condition, value) in enumerate(written_out[1:]):
        is_it = same(which, constant(place))
        whole = Member((which,), choice(is_it, condition, whole.condition), merged(is_it, value, whole.value))
    return whole


def steps_of(spec: Spec, name: str, is_first: bool = False) -> Iterator[tuple[str, Step]]:
    """Each with a name of its own. Together they allow all that the formula does."""
    choices, seen = list[int](), list[str]()
    while True:
        step = Step(spec, name, is_first, choices)
        if FALSE not in step.guards:
            seen.append(label := ".".join(dict.fromkeys(step.names)))
            yield label + f".{seen.count(label)}" * (seen.count(label) > 1), step
        while choices and choices[-1] + 1 == step.widths[len(choices) - 1]:
            choices.pop()
        if not choices and not seen:
            raise spec.syntax.refusal(f"{name} is plainly false, so there would be nothing to prove")
        if not choices:
            return
        choices[-1] += 1
