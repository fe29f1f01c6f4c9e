"""What a theorem must show: its lemmas, and that its conjuncts hold at first, last, and imply the rest.

A goal may use only what stands before it, so that no proof goes in a circle.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from eovkit.checking.models import pick
from eovkit.checking.smt.script import script, uses_in
from eovkit.checking.smt.steps import Step, steps_of, unfolded
from eovkit.checking.smt.symbolic import Fingerprint, Value, as_term
from eovkit.checking.smt.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Symbol,
    Term,
    Unsupported,
    all_of,
    below,
    constant,
    for_all,
    implies,
    minus,
    negation,
    parts_of,
    place_of,
    variable,
)
from eovkit.checking.smt.theorems import Theorem, load_theorems
from eovkit.checking.smt.translator import (
    TOP,
    Closure,
    Scope,
    Spec,
    Translator,
    has_own_constants,
    known,
    primed,
    primitive_name,
)
from eovkit.checking.smt.types import Annotations, Type, require_type, terms_in, unknown
from eovkit.checking.syntax import (
    CONJUNCTIONS,
    CONSTANT,
    STATE,
    Node,
    Syntax,
    body_of,
    is_variable,
    level_of,
    name_of,
    operands_of,
)

Fact = tuple[str, Term]
Facts = Mapping[str, Callable[[], Term]]

POSSIBLE = "possible"
"""The goal of the obligation that must not be provable: that a step's hypotheses contradict each other."""


class Obligation(NamedTuple):
    goal: str
    step: str
    """Empty for a lemma or an invariant."""
    place: str
    """Where the part stands that it is about, if `By` has split the goal."""
    formulas: Sequence[Fact]
    """The hypotheses, and last the negated goal."""

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.goal, self.step)))

    def script(self) -> str:
        return script(self.formulas)


class Prover:
    def __init__(self, theorem: Theorem) -> None:
        self.theorem, modules = theorem, theorem.modules()
        self.syntax = Syntax(theorem, modules)
        texts = {name: text for name, text in modules.items() if name in self.syntax.modules}
        self.spec = Spec(self.syntax, Annotations(texts), self._settings(), on_call=self._note_call)
        self._sources = [*self._imported(), theorem]
        """Whose lemmas it proves. Those that it imports are proved again, since its `replace` may change them."""
        self._bases = self._built_on()
        """Theorems about the same runs. Their conjuncts and invariants are taken to hold in every state."""
        contracts = (pair for source in self._sources for pair in source.contracts.items())
        self._contracts = {self._constant(name): self._constant(one) for name, one in contracts}
        self._established = set(map(self._constant, theorem.trusted))
        self._instances: dict[Term, tuple[Term, set[Symbol]]] = {}
        """Of contracts, each with the symbols that stand for the call that it describes."""
        self._is_in_contract = False
        self._needs_splitting = cache(self._has_reasons)
        self._require_names()

    def _settings(self) -> dict[Node, Term]:
        """The values of `constants`. A misspelt name there or in `replace` would leave another spec to prove."""
        theorem, named = self.theorem, self.syntax.named
        for name, other in [*theorem.replace.items(), *zip(theorem.constants, theorem.constants, strict=True)]:
            if name not in named or is_variable(named[name]) or other not in named:
                lacking = name if other in named else other
                raise self.syntax.refusal(f"{theorem.module} has no constant or definition {lacking}")
            if named[name].findtext("arity") != ("0" if name == other else named[other].findtext("arity")):
                raise self.syntax.refusal(f"{name} has other parameters than what takes its place")
        return {
            named[name]: TRUE if value is True else FALSE if value is False else constant(value)
            for name, value in theorem.constants.items()
        }

    def _require_names(self) -> None:
        own, refusal = self.theorem, self.syntax.refusal
        lemmas = [name for source in self._sources for name in source.lemmas]
        names = [name for base in self._bases for name in (*base.conjuncts, *base.invariants)]
        names += [POSSIBLE, *own.assumptions, *own.lemmas, *own.conjuncts, *own.invariants, *own.properties]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise refusal(f"the name {repeated[0]} is used twice")
        if stray := {*own.inductions, *own.reveals, *own.contracts.values()} - {*lemmas, *own.trusted}:
            raise refusal(f"{min(stray)} is not among its lemmas")
        for operator, lemma in self._contracts.items():
            if operator.findtext("arity") != lemma.findtext("arity"):
                raise refusal(f"the contract {name_of(lemma)} needs the parameters of {name_of(operator)}")
        for name in (*own.assumptions, *own.conjuncts, *own.invariants, *own.properties):
            self.syntax.formula(name)

    def _imported(self) -> list[Theorem]:
        return self._others(self.theorem.imports, "imports")

    def _built_on(self) -> list[Theorem]:
        own, bases = self.theorem, self._others(self.theorem.builds_on, "builds on")
        for base in bases:
            if not {*base.builds_on} < {*own.builds_on} or base.fails:
                raise self.syntax.refusal(f"{base.name} must hold, and build on only a part of what this does")
            # A wrong twin proves nothing, and shows that its goal fails even with the right theorem's help.
            for field in () if own.fails else ("module", "init", "next", "constants", "replace"):
                if getattr(base, field) != getattr(own, field):
                    raise self.syntax.refusal(f"it builds on {base.name}, and so must have the same `{field}`")
        return bases

    def _others(self, names: Sequence[str], relation: str) -> list[Theorem]:
        own = self.theorem
        others = pick(load_theorems(own.folder, with_shipped=True), names) if names else []
        for other in others:
            if lacking := {*other.assumptions, *other.trusted} - {*own.assumptions, *own.trusted}:
                raise self.syntax.refusal(f"it {relation} {other.name}, and so must assume {min(lacking)} too")
        return others

    def obligations(self, wanted: Callable[[str], bool] = lambda name: True) -> Iterator[Obligation]:
        """`wanted` gets GOAL or GOAL/STEP."""
        names: list[str] = []

        def noted(name: str) -> bool:
            names.append(name)
            return wanted(name)

        self._wanted, own = noted, self.theorem
        try:
            yield from self._obligations()
        except Unsupported as error:
            raise self.syntax.refusal(f"the prover cannot translate it: {error}") from None
        except RecursionError:
            raise self.syntax.refusal("its definitions are recursive, or nested too deeply") from None
        # A wrong twin may have lost steps that the `uses` of its original names.
        for key in [own.fails] if own.fails else own.uses:
            if not any(fits(name, key) for name in names):
                raise self.syntax.refusal(f"no goal or step fits {key}")

    def _obligations(self) -> Iterator[Obligation]:
        for source in self._sources:
            opaque = self._opaque(source)
            for name in source.lemmas:
                revealed = source.reveals.get(name, ())
                self.spec.opaque = {one: type_ for one, type_ in opaque.items() if name_of(one) not in revealed}
                yield from self._of_lemma(source, name)
                self._established.add(self._constant(name))
                self._instances.clear()
        self.spec.opaque, theorem, now = opaque, self.theorem, Translator(self.spec, STATE)
        assumed = self._facts(Translator(self.spec, CONSTANT), theorem.assumptions, TOP)
        for label, first in steps_of(self.spec, theorem.init, is_first=True) if theorem.conjuncts else ():
            for name in theorem.conjuncts:
                yield from self._of(name, label, first, TOP, assumed, {})
        conjuncts = [name for one in (*self._bases, theorem) for name in one.conjuncts]
        usual = assumed | self._facts(now, conjuncts, TOP)
        earlier = self._facts(now, [name for base in self._bases for name in base.invariants], TOP)
        for name in theorem.invariants:
            yield from self._of(name, "", now, TOP, usual, earlier)
            earlier |= self._facts(now, [name], TOP)
        for label, step in steps_of(self.spec, theorem.next) if theorem.conjuncts else ():
            yield from self._of_step(label, step, usual, earlier)

    def _opaque(self, source: Theorem) -> dict[Node, Type]:
        """The type of each one. Its result is checked with those before it already opaque."""
        self.spec.opaque = opaque = dict[Node, Type]()
        for symbol in map(self._constant, source.opaque):
            type_, arguments = self.spec.types.required(symbol), self._any_arguments(symbol)
            type_ = type_ if type_.kind == "operator" else Type("operator", (type_,))
            if any(one.function for one in arguments):
                raise self.syntax.refusal(f"{name_of(symbol)} takes an operator, and so cannot be opaque")
            require_type(Translator(self.spec, CONSTANT).call(symbol, arguments, TOP), type_.parts[-1])
            opaque[symbol] = type_
        self._instances.clear()
        return opaque

    def _of_step(self, label: str, step: Step, usual: Facts, invariants: Facts) -> Iterator[Obligation]:
        theorem, proved = self.theorem, [name for base in self._bases for name in base.conjuncts]
        earlier = {**invariants, **self._facts(step.translator, proved, primed(TOP))}
        if self._wanted(f"{POSSIBLE}/{label}"):
            given = [*((name, fact()) for name, fact in usual.items()), *((label, one) for one in step.guards)]
            yield self._obligation(POSSIBLE, label, "", given, FALSE)
        for name in (*theorem.properties, *theorem.conjuncts):
            scope = primed(TOP) if name in theorem.conjuncts else TOP
            yield from self._of(name, label, step, scope, usual, earlier)
            earlier |= self._facts(step.translator, [name], scope)

    def _facts(self, translator: Translator, names: Sequence[str], scope: Scope) -> dict[str, Callable[[], Term]]:
        def fact(name: str) -> Callable[[], Term]:
            return cache(lambda: translator.formula(self.syntax.formula(name), scope))

        return {name + "'" * scope.is_primed: fact(name) for name in names}

    def _of(
        self, goal: str, label: str, where: Step | Translator, scope: Scope, usual: Facts, more: Facts
    ) -> Iterator[Obligation]:
        if self._wanted("/".join(filter(None, (goal, label)))):
            translator, guards = (where.translator, where.guards) if isinstance(where, Step) else (where, [])
            given = [*self._hypotheses(self.theorem, goal, label, usual, more), *((label, one) for one in guards)]
            for place, facts, claim in self._parts(translator, self.syntax.formula(goal), scope, given):
                yield self._obligation(goal, label, place, facts, claim)

    def _hypotheses(self, source: Theorem, goal: str, label: str, usual: Facts, more: Facts) -> list[Fact]:
        """By the first entry of `uses` that fits."""
        if label.partition(".")[0] == self.theorem.init:
            return [(name, fact()) for name, fact in usual.items()]
        full, facts = "/".join(filter(None, (goal, label))), {**usual, **more}
        fitting = (names for key, names in source.uses.items() if fits(full, key))
        names = [one for name in next(fitting, ["*"]) for one in (usual if name == "*" else [name])]
        if lacking := [name for name in names if name not in facts]:
            raise self.syntax.refusal(f"{full} cannot use {lacking[0]}, which is not established before it")
        return [(name, facts[name]()) for name in dict.fromkeys([*[goal] * (goal in usual), *names])]

    def _of_lemma(self, source: Theorem, name: str) -> Iterator[Obligation]:
        if not self._wanted(name):
            return
        symbol, translator = self._constant(name), Translator(self.spec, CONSTANT)
        arguments, assumed = self._any_arguments(symbol), self._facts(translator, source.assumptions, TOP)
        given = self._hypotheses(source, name, "", assumed, {})
        if name in source.inductions:
            if not arguments or self.spec.types.required(symbol).parts[0].kind != "Int":
                raise self.syntax.refusal(f"the first parameter of the induction {name} must be of type Int")
            number = variable("Int")
            smaller = as_term(translator.call(symbol, [known(minus(number, ONE)), *arguments[1:]], TOP), "Bool")
            given.append((f"{name}, of one less", implies(below(ZERO, number), smaller)))
            translator, arguments[0] = Translator(self.spec, CONSTANT, unfolding=number), known(number)
        for place, facts, claim in self._parts(translator, *translator.entered(symbol, arguments, TOP), given):
            yield self._obligation(name, "", place, facts, claim)

    def _any_arguments(self, symbol: Node) -> list[Closure]:
        def any_of_type(type_: Type, name: str) -> Closure:
            if type_.kind != "operator":
                return known(unknown(type_, name, symbol))
            taken = Type("tuple", type_.parts[:-1])

            def result(*some: Value) -> Value:
                if taken.is_flat():
                    return unknown(type_.parts[-1], name, symbol, terms_in(some, taken))
                whole = Fingerprint(some)
                return unknown(type_.parts[-1], name, (symbol, whole.key), [*whole.parameters.values()])

            return Closure(None, function=result)

        names = [name_of(self.syntax.declared(one)) for one in symbol.iterfind("params/*/FormalParamNodeRef")]
        if len(types := self.spec.types.required(symbol).parts[:-1] if names else ()) != len(names):
            raise self.syntax.refusal(f"the @type of {name_of(symbol)} does not fit its parameters")
        return list(map(any_of_type, types, names))

    def _parts(
        self, translator: Translator, node: Node, scope: Scope, given: list[Fact], place: str = ""
    ) -> Iterator[tuple[str, list[Fact], Term]]:
        """A use of a lemma needs no proof. In `By(reasons, claim)` the reasons are proved, and then assumed."""

        is_proved = False

        def enters(symbol: Node, arguments: Sequence[Closure], scope: Scope) -> bool:
            nonlocal is_proved
            return not (
                is_proved := translator.at(node, lambda: self._is_instance(translator, symbol, arguments, scope))
            )

        def parts(node: Node, scope: Scope, *more: Fact) -> Iterator[tuple[str, list[Fact], Term]]:
            line = f"{node.findtext('location/filename')}.tla:{node.findtext('location/line/begin')}"
            return self._parts(translator, node, scope, [*given, *more], line)

        kind = ""
        if self._needs_splitting(node, frozenset(self._established)):
            node, scope = unfolded(translator, node, scope, enters)
            kind, operands = translator.primitive(node), operands_of(node)
            if is_proved:
                return
        if kind in CONJUNCTIONS:
            for operand in operands:
                yield from parts(operand, scope)
        elif kind in ("By", "=>"):
            yield from parts(operands[0], scope) if kind == "By" else ()
            if (premise := translator.formula(operands[0], scope)) is not FALSE:
                yield from parts(operands[1], scope, (kind, premise))
        elif kind == "$BoundedForall":
            names, tuples = translator.bindings(node, scope)
            for _, condition, values in tuples.possible():
                assert isinstance(values, tuple)
                yield from parts(operands[0], scope.binding(names, list(map(known, values))), ("\\A", condition))
        else:
            plain = {TRUE, *(part for _, fact in given for part in parts_of("and", fact))}
            if not plain.issuperset(parts_of("and", claim := translator.formula(node, scope))):
                yield place, given, all_of(part for part in parts_of("and", claim) if part not in plain)

    def _has_reasons(self, node: Node, lemmas: frozenset[Node]) -> bool:
        for symbol in map(self.syntax.symbol, node.iterfind(".//operator/UserDefinedOpKindRef")):
            body = body_of(symbol)
            if name_of(symbol) == "By" or symbol in lemmas:
                return True
            is_plain = not primitive_name(symbol) and symbol.find("recursive") is None
            if body is not None and is_plain and self._needs_splitting(body, lemmas):
                return True
        return False

    def _is_instance(
        self, translator: Translator, symbol: Node, arguments: Sequence[Closure], scope: Scope
    ) -> bool:
        if symbol not in self._established:
            return False
        if not has_own_constants(scope):
            raise self.syntax.refusal(f"the lemma {name_of(symbol)} is used with other constants than its own")
        for argument, type_ in zip(
            arguments, self.spec.types.required(symbol).parts if arguments else (), strict=False
        ):
            if type_.kind == "operator":
                some = [known(None if of.kind == "any" else unknown(of, "any", of)) for of in type_.parts[:-1]]
                was_in_contract, self._is_in_contract = self._is_in_contract, True
                require_type(translator.applied(argument, some, scope), type_.parts[-1])
                self._is_in_contract = was_in_contract
            elif (value := translator.forced(argument, scope)) is None:
                return False
            else:
                require_type(value, type_)
        return True

    def _note_call(
        self, translator: Translator, symbol: Node, arguments: Sequence[Closure], scope: Scope, result: Value
    ) -> None:
        """A contract is a lemma with an operator's parameters. It is assumed of every call."""
        lemma = self._contracts.get(symbol)
        if lemma is None or self._is_in_contract or not self._is_instance(translator, lemma, arguments, scope):
            return
        if not isinstance(result, Term):
            raise Unsupported(f"{name_of(symbol)} has a contract, and so must give a number, string or Boolean")
        self._is_in_contract = True
        instance = as_term(translator.call(lemma, arguments, scope), "Bool")
        self._is_in_contract = False
        self._instances[result] = instance, heads_in(result)

    def _obligation(self, goal: str, label: str, place: str, given: list[Fact], claim: Term) -> Obligation:
        formulas = [*given, ("the goal, negated", negation(claim))]
        fixed = frozenset().union(*(formula.free for _, formula in formulas))
        symbols = {one.head for one in uses_in(formula for _, formula in formulas)}
        instances = dict.fromkeys(
            for_all(sorted(instance.free - fixed, key=place_of), instance)
            for instance, heads in self._instances.values()
            if heads and heads <= symbols
        )
        return Obligation(goal, label, place, [*(("a contract", one) for one in instances), *formulas])

    def _constant(self, name: str) -> Node:
        symbol = self.syntax.replaced(self.syntax.named[name]) if name in self.syntax.named else None
        if symbol is None or (body := body_of(symbol)) is None or level_of(body) > CONSTANT:
            raise self.syntax.refusal(
                f"{self.theorem.module} has no definition of {name} that is free of variables"
            )
        return symbol


def fits(name: str, key: str) -> bool:
    """Whether GOAL/STEP is of the goal that the key names, or fits it as a glob."""
    return key == name.partition("/")[0] or fnmatchcase(name, key)


def heads_in(result: Term) -> set[Symbol]:
    """The outermost unknown functions among its possible values."""
    if isinstance(result.head, Symbol):
        return {result.head}
    return set().union(*map(heads_in, result.arguments[result.head == "ite" :]))
