"""Random well-typed expressions, over every operator that the prover supports, must have TLC's values.

As in a proof, the variables are unknown. The solver is told their values, and decides.
"""

import re
from itertools import repeat
from random import Random

import pytest

from eovkit.checking.smt import symbolic, terms, translator
from eovkit.checking.smt.obligations import Prover
from eovkit.checking.smt.operators import OPERATORS
from eovkit.checking.smt.symbolic import equal
from eovkit.checking.smt.terms import all_of, negation
from eovkit.checking.smt.translator import DISJUNCTIONS, TOP, Closure, Translator
from eovkit.checking.syntax import ACTION, CONJUNCTIONS, name_of
from eovkit.checking.values import Map, Record, format_value
from translated import answer_to, is_exact, literal, states_from_tlc, theorem_in, write_module

ITEMS = ["Int", "Int", "Str", "Bool", "Pair", "Record", "Set Int", "Seq Int"]
TYPES = [*dict.fromkeys([*ITEMS, *(f"{kind} {item}" for kind in ("Set", "Seq", "Function") for item in ITEMS)])]

# A type, and an expression of it. T and U are any types, and $x is a new name. `Int` is any expression of that
# type, `Int, $x: T` one that may use $x, and `Int, unprimed` one that may be primed. No rule is ever undefined.
RULES = r"""
T           IF `Bool` THEN `T` ELSE `T`
T           CASE `Bool` -> `T` [] `Bool` -> `T` [] OTHER -> `T`
T           LET $x == `U` IN `T, $x: U`
T           LET $f($x, $y) == `T, $x: U, $y: T` IN $f(`U`, $f(`U`, `T`))
T           Twice(LAMBDA $x : `T, $x: T`, `T`)
T           `T, unprimed`'
T           LET $x == `T, unprimed` IN IF $x = `T` THEN $x ELSE $x'
T           Later(`T, unprimed`)
T           LET $x == `Seq T` $y == `Int` IN IF $y \in DOMAIN $x THEN $x[$y] ELSE `T`
T           LET $x == `Function T` $y == `Int` IN IF $y \in DOMAIN $x THEN $x[$y] ELSE `T`
T           LET $x == `Seq T` IN IF $x = <<>> THEN `T` ELSE Head($x)
T           Some(`Set T` \cup {`T`})
T           LET $y == `T` IN CHOOSE $x \in `Set T` \cup {$y} : $x = $y
T           LET $f($x, $y) == `T, $x: T, $y: U` IN ApaFoldSeqLeft($f, `T`, IF `Bool` THEN <<>> ELSE <<`U`, `U`>>)
Bool        ~`Bool` = TRUE
Bool        `Bool` /\ `Bool`
Bool        `Bool` \/ `Bool` \/ FALSE
Bool        Both(`Bool`, `Bool`) # Either(`Bool`, `Bool`)
Bool        `Bool` => `Bool`
Bool        `Bool` <=> `Bool`
Bool        By(`Bool`, `Bool`)
Bool        `U` = `U`
Bool        LET $x == `U` IN $x # `U, $x: U`
Bool        `Int` < `Int`
Bool        `Int` > `Int`
Bool        `Int` <= `Int`
Bool        `Int` >= `Int`
Bool        `U` \in `Set U`
Bool        `U` \notin `Set U`
Bool        `Set U` \subseteq `Set U`
Bool        `Set U` \in SUBSET `Set U`
Bool        `Int` \in Nat /\ `Int` \in Int /\ `Str` \in STRING
Bool        \A $x \in `Set U` : `Bool, $x: U`
Bool        \E $x \in `Set U`, $y \in BOOLEAN : `Bool, $x: U, $y: Bool`
Bool        \A $x, $y \in `Set Int` : \E $f \in `Set Int` : $x - $f = `Int, $y: Int`
Bool        UNCHANGED `U, unprimed`
Bool        [`Bool`]_<<`U, unprimed`>>
Int         `Int` + `Int`
Int         `Int` - 2 * `Int`
Int         -(`Int` * 2)
Int         `Int` \div 2 + 2 ^ Len(`Seq U`)
Int         Len(`Seq U`)
Int         Cardinality(`Set U`)
Int         Cardinality({`U`, `U`, `U`} \ {`U`})
Int         LET $y == `Set Int` \cup {`Int`} IN CHOOSE $x \in $y : \A $f \in $y : $x <= $f
Int         LET $f($x, $y) == `Int, $x: Int, $y: U` IN ApaFoldSeqLeft($f, `Int`, `Seq U`)
Int         `Pair`[1]
Int         `Record`.number
Str         `Pair`[2]
Str         `Record`.name
Pair        <<`Int`, `Str`>>
Pair        [`Pair` EXCEPT ![1] = `Int, @: Int`]
Record      [name |-> `Str`, number |-> `Int`]
Record      [`Record` EXCEPT !.number = `Int, @: Int`, !.name = `Str, @: Str`]
Set T       {`T`, `T`}
Set T       `Set T` \cup `Set T`
Set T       `Set T` \cap `Set T`
Set T       `Set T` \ `Set T`
Set T       {$x \in `Set T` : `Bool, $x: T`}
Set T       {`T, $x: U` : $x \in `Set U`}
Set T       {`T, $x: U, $y: Int` : $x \in `Set U`, $y \in `Set Int`}
Set T       UNION {`Set T, $x: U` : $x \in `Set U`}
Set Int     `Int`..`Int`
Set Int     DOMAIN `Seq U`
Set Int     DOMAIN `Function U`
Seq T       <<`T`, `T`>>
Seq T       Append(`Seq T`, `T`)
Seq T       `Seq T` \o `Seq T`
Seq T       Tail(Append(`Seq T`, `T`))
Seq T       LET $x == `Seq T` $y == `Int` IN IF $y \in DOMAIN $x THEN SubSeq($x, $y, Len($x) - 1) ELSE $x
Seq T       SelectSeq(`Seq T`, LAMBDA $x : `Bool, $x: T`)
Seq T       [Append(`Seq T`, `T`) EXCEPT ![1] = `T, @: T`]
Seq Record  [Append(`Seq Record`, `Record`) EXCEPT ![1].number = `Int, @: Int`]
Function T  [$x \in `Set Int` |-> `T, $x: Int`]
Function T  `Int` :> `T`
Function T  `Function T` @@ `Function T`
Function T  IF `Bool` THEN SetAsFun({}) ELSE `Function T`
Function T  LET $x == `Function T` $y == `Int` IN IF $y \in DOMAIN $x THEN [$x EXCEPT ![$y] = `T, @: T`] ELSE $x
"""
PREAMBLE = r"""EXTENDS Integers, Sequences, FiniteSets, TLC, Apalache, Reasons
Twice(F(_), x) == F(F(x))
Later(x) == x'
Some(set) == CHOOSE x \in set : TRUE
Both(p, q) == /\ p
              /\ q
Either(p, q) == \/ p
                \/ q"""


def variable_of(type_):
    return f"my{type_.replace(' ', '')}"


def written(type_):
    kind, _, item = type_.partition(" ")
    if item:
        return f"Int -> {written(item)}" if kind == "Function" else f"{kind}({written(item)})"
    return {"Pair": "<<Int, Str>>", "Record": "{ number: Int, name: Str }"}.get(kind, kind)


class Generator(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.rules, self.count = [(line[:12].strip(), line[12:]) for line in RULES.strip().split("\n")], 0

    def value(self, type_):
        kind, _, item = type_.partition(" ")
        if item:
            items = [self.value(item) for _ in range(self.choice([0, 1, 2, 2, 3]))]
            keys = self.sample(range(3), len(items))
            return {"Set": frozenset(items), "Seq": tuple(items), "Function": Map(zip(keys, items, strict=True))}[
                kind
            ]
        number, name = self.choice([-1, 0, 1, 1, 2, 2]), self.choice(["", "a", "b"])
        rich = {"Pair": (number, name), "Record": Record(number=number, name=name)}
        return ({"Int": number, "Str": name, "Bool": number > 0} | rich)[kind]

    def expression(self, type_, depth, names, may_prime):
        if depth == 0 or type_ not in TYPES:
            bound = [name for name, its in names.items() if its == type_]
            leaves = [*bound * 3, *[variable_of(type_)] * (type_ in TYPES), f"({format_value(self.value(type_))})"]
            return self.choice(leaves)
        fitting = [
            (text, found[1] if "T" in result else "")
            for result, text in self.rules
            if (found := re.fullmatch(result.replace("T", "(.*)"), type_))
            and (may_prime or "unprimed" not in text)
        ]
        return self.filled(*self.choice(fitting), depth, names, may_prime)

    def filled(self, text, its_type, depth, names, may_prime):
        def hole(found):
            type_, *rest = found[1].split(", ")
            if rest == ["unprimed"]:
                return self.expression(type_, depth - 1, {}, False)
            own = names | dict(one.split(": ") for one in rest)
            return self.expression(type_, self.randrange(depth), own, may_prime)

        self.count += 1
        text = re.sub(r"\bU\b", self.choice(ITEMS), re.sub(r"\bT\b", its_type, text))
        return "(" + re.sub("`(.*?)`", hole, re.sub(r"\$(\w)", rf"\g<1>{self.count}", text)) + ")"

    def groups(self, depth, size):
        """For each rule, so many expressions that have it at the top."""
        return [
            [self.filled(text, self.choice(ITEMS), depth, {}, True) for _ in range(size)] for _, text in self.rules
        ]


class Batch:
    """Expressions on one step between two random states. The solver takes a group of them at once."""

    def __init__(self, folder, seed, shapes):
        generator = Generator(seed)
        self.groups = [group for depth, size in shapes for group in generator.groups(depth, size)]
        texts = list(dict.fromkeys(text for group in self.groups for text in group))
        self.states = [{variable_of(one): generator.value(one) for one in TYPES} for _ in range(2)]
        names = [f"Expression{n}" for n in range(len(texts))]
        first, second = (
            " /\\ ".join(f"{name}{prime} = {format_value(value)}" for name, value in state.items())
            for prime, state in zip(("", "'"), self.states, strict=True)
        )
        lines = [
            PREAMBLE,
            *(f"VARIABLE\n  \\* @type: {written(one)};\n  {variable_of(one)}" for one in TYPES),
            *(f"{name} == {text}" for name, text in zip(names, texts, strict=True)),
            f"VARIABLE values\nOracleInit == values = <<>> /\\ {first}",
            f"OracleNext == values = <<>> /\\ {second} /\\ values' = <<{', '.join(names)}>>",
        ]
        write_module(folder, "\n".join(lines))
        values = max((state["values"] for state in states_from_tlc(folder)), key=len)
        self.spec = Prover(theorem_in(folder, conjuncts=("OracleInit",))).spec
        self.values = dict(zip(texts, values, strict=True))
        self.formulas = dict(zip(texts, map(self.spec.syntax.formula, names), strict=True))

    def verdict(self, group):
        """It is wrong if TLC's values are ruled out, or others are allowed where a proof should know them."""
        reader = Translator(self.spec, ACTION)
        claims = {one: equal(reader.value(self.formulas[one], TOP), literal(self.values[one])) for one in group}
        given = all_of(
            equal(unknown, literal(self.states[is_primed][name_of(symbol)]))
            for is_primed, state in reader.states.items()
            for symbol, unknown in state.items()
        )
        if answer_to(given, *claims.values(), effort=0.1) == "unsat":
            return "wrong"
        if not (exact := [claim for text, claim in claims.items() if is_exact(claim) and "Some(" not in text]):
            return "allowed"
        return {"unsat": "right", "sat": "wrong", "unknown": "open"}[answer_to(given, negation(all_of(exact)))]


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return Batch(tmp_path_factory.mktemp("oracle"), seed=0, shapes=[(1, 12), (2, 3)])


def require_tlcs_values(batch):
    verdicts = list(map(batch.verdict, batch.groups))
    assert [group for group, one in zip(batch.groups, verdicts, strict=True) if one in ("wrong", "open")] == []
    assert verdicts.count("right") > 0.8 * len(verdicts)


@pytest.mark.live
def test_the_expressions_use_every_supported_operator(batch):
    reader, nodes = Translator(batch.spec, ACTION), batch.spec.syntax.named.values()
    own = [one for one in nodes if one.findtext("location/filename") == "Oracle" and "Oracle" not in name_of(one)]
    used = {reader.primitive(node) for one in own for node in one.iter("OpApplNode")}
    assert {*OPERATORS, *translator._FORMS, *CONJUNCTIONS, *DISJUNCTIONS} - used == set()


@pytest.mark.live
def test_expressions_have_tlcs_values(batch):
    require_tlcs_values(batch)


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_deeper_expressions_have_tlcs_values(tmp_path, seed):
    require_tlcs_values(Batch(tmp_path, seed, shapes=[(2, 4), (3, 2), (4, 1)]))


def other_way_round(name):
    return lambda patch: patch.setitem(OPERATORS, name, lambda one, other, real=OPERATORS[name]: real(other, one))


# By a part of the expressions that should show each.
FAULTS = {
    " @@ ": other_way_round("@@"),
    " \\o ": other_way_round("\\o"),
    " \\ ": other_way_round("\\"),
    " < ": lambda patch: patch.setitem(OPERATORS, "<", OPERATORS["\\leq"]),
    "Later(": lambda patch: patch.setattr(Closure, "seen_from", lambda self, _: self.scope),
    "DOMAIN": lambda patch: patch.setattr(symbolic, "ONE", terms.ZERO),
    "\\A": lambda patch: patch.setattr(terms, "_NUMBERS", repeat(0)),
}


@pytest.mark.live
@pytest.mark.parametrize("part", FAULTS)
def test_a_planted_fault_gives_some_expression_a_wrong_value(batch, monkeypatch, part):
    # The axioms that a faulty translator writes must not outlive it.
    monkeypatch.setattr(symbolic, "_SYMBOLS", {})
    FAULTS[part](monkeypatch)
    assert "wrong" in (batch.verdict(group) for group in batch.groups if part in group[0])
