"""Which variables can bear on a model's outcome.

TLC explores one state for each value of the view, and checks invariants in that one alone. So a view may leave
out a variable only if its value never reaches a property, a guard, or a variable that the view keeps. Where in
doubt, a variable counts.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from eovkit.checking.syntax import ACTION, CONJUNCTIONS, STATE, Node, Syntax, body_of, level_of, operands_of

_DISJUNCTIONS = ("$DisjList", "\\lor")


class Influence:
    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax
        self._old: set[str] = set()
        self._new: set[str] = set()
        """The variables whose value counts before a step, and after it."""
        self._sources: dict[str, list[Node]] = defaultdict(list)
        """For each variable, the expressions that give it a new value."""
        self._seen: set[tuple[Node, bool]] = set()
        self._assigned: dict[Node, set[str]] = {}

    def variables(self) -> set[str]:
        """Those that count, by way of all that was read and followed."""
        while due := [name for name in self._sources if name in self._old | self._new]:
            for name in due:
                for source in self._sources.pop(name):
                    self.read(source)
        return self._old

    def follow_specification(self, formula: Node) -> None:
        """Fairness is left out, since TLC gets no view along with liveness."""
        for conjunct in self.syntax.conjuncts(formula):
            if (step := self.syntax.step_of(conjunct)) is not None:
                self.follow(step)
            elif level_of(conjunct) > STATE and self.syntax.built_in(conjunct) not in ("$WF", "$SF"):
                self.read(conjunct)

    def read(self, expression: Node) -> None:
        """Its value counts, and so does all that it mentions."""
        syntax, stack = self.syntax, [(expression, False)]
        while stack:
            node, primed = place = stack.pop()
            if place in self._seen or node.tag == "location":
                continue
            self._seen.add(place)
            if node.tag in ("UserDefinedOpKindRef", "OpDeclNodeRef", "TheoremDefRef", "AssumeDefRef"):
                if (symbol := syntax.symbol(node)) in syntax.variables:
                    (self._new if primed else self._old).add(syntax.variables[symbol])
                stack += [(body, primed) for body in symbol.iterfind("body")]
            elif (operator := syntax.built_in(node)) == "ENABLED":
                self.follow(*operands_of(node))
            else:
                stack += [(child, primed or operator == "'") for child in node]

    def follow(self, action: Node) -> set[str]:
        """Read its guards, and note what it gives to each variable. Returns the variables that it sets."""
        if action not in self._assigned:
            self._assigned[action] = set()
            self._assigned[action] = self._follow(self.syntax.unfolded(action))
        return self._assigned[action]

    def _follow(self, action: Node) -> set[str]:
        syntax, operands = self.syntax, operands_of(action)
        operator, symbol = syntax.built_in(action), syntax.operator(action)
        if operator in CONJUNCTIONS:
            assigned: set[str] = set()
            for more in map(self.follow, operands):
                self._new |= assigned & more  # a second assignment is a test of the first
                assigned |= more
            return assigned
        if operator in (*_DISJUNCTIONS, "$BoundedExists"):
            return self._branches(action.iterfind("boundSymbols"), operands)
        if operator == "$IfThenElse":
            return self._branches(operands[:1], operands[1:])
        if operator == "$Case":
            guards, arms = zip(*map(operands_of, operands), strict=True)
            return self._branches(guards, arms)
        if operator == "=" and syntax.built_in(operands[0]) == "'":
            (target,) = operands_of(operands[0])
            if name := syntax.variable(target):
                self._sources[name].append(operands[1])
                return {name}
        if operator == "UNCHANGED":
            parts = [(syntax.variable(part), part) for part in members_of(syntax, operands[0])]
            for name, part in parts:
                if name:
                    self._sources[name].append(part)
            self._branches((part for name, part in parts if not name), ())
            return {name for name, _ in parts if name}
        if symbol is not None and level_of(action) == ACTION and (body := body_of(symbol)) is not None:
            return self._branches(operands, [body])
        return self._branches([action], ())

    def _branches(self, guards: Iterable[Node], actions: Iterable[Node]) -> set[str]:
        for guard in guards:
            self.read(guard)
        return {name for action in actions for name in self.follow(action)}


def members_of(syntax: Syntax, expression: Node) -> Iterator[Node]:
    """What tuples and records are made of, at any depth."""
    inner = syntax.unfolded(expression)
    if syntax.built_in(inner) in ("$Tuple", "$RcdConstructor", "$Pair"):
        for operand in operands_of(inner):
            yield from members_of(syntax, operand)
    else:
        yield inner
