"""What is false must not be proved, and what the prover does not support must be refused with its place."""

import re
from typing import NamedTuple

import pytest

from eovkit.checking.smt import steps, symbolic, terms
from eovkit.checking.smt.obligations import POSSIBLE, Prover
from eovkit.checking.smt.solvers import ask_z3
from eovkit.ledger.errors import InputError
from translated import theorem_in, write_module

INNER = r"""---- MODULE Inner ----
EXTENDS Integers
CONSTANTS
    \* @type: Int;
    Low,
    \* @type: Int;
    High
Width == High - Low
IsWide == Width > 0
IsStillWide == IsWide
===="""
PREAMBLE = r"""EXTENDS Inner, Sequences, FiniteSets, TLC, Apalache, Reasons, Bags
CONSTANTS
    \* @type: Set(Int);
    S,
    \* @type: Set(Set(Int));
    Sets,
    \* @type: Seq(Int);
    List,
    \* @type: Int;
    Table(_),
    Untyped,
    \* @type: Set(;
    Garbled
VARIABLES
    \* @type: Int;
    x,
    \* @type: Seq(Int);
    log
Init == x = 0 /\ log = <<>>
Next == UNCHANGED <<x, log>>
IsZero == x = 0
IsSmall == x < 2
Zero == 0
Current == x
JustHigh == High
Numbers == INSTANCE Integers
Narrow == INSTANCE Inner WITH Low <- High
Lowered == INSTANCE Inner WITH High <- 0
\* @type: Seq(Int) => Int;
Count(items) == ApaFoldSeqLeft(LAMBDA sum, item : sum + 1, 0, items)
\* @type: (Int, Seq(Int)) => Bool;
Counts(n, items) == n >= 0 => Count(SubSeq(items, 1, n)) = n
\* @type: Seq(Int) => Bool;
CountIsLength(items) == By(Counts(Len(items), items), Count(items) = Len(items))
\* @type: Int => Int;
Same(n) == n
\* @type: <<Int, Int>> => Bool;
IsPair(pair) == Len(pair) = 2
\* @type: (Int => <<Int, Int>>) => Bool;
GivesPairs(F(_)) == Len(F(0)) = 2
\* @type: Int => Bool;
IsNatural(n) == n >= 0
\* @type: Int => Bool;
IsNotPositive(n) == n <= 0
\* @type: Str => Bool;
IsText(text) == text \in STRING
RECURSIVE Forever(_)
Forever(n) == Forever(n)"""
COUNTING = {"lemmas": ("Counts", "CountIsLength"), "inductions": ("Counts",)}


class Case(NamedTuple):
    text: str
    """The definition of `Case`."""
    fields: dict
    outcome: str
    """The goals that are not proved, or a part of the refusal."""


def lemma(text, outcome="Case", lemmas=(), **fields):
    return Case(text, {"lemmas": (*lemmas, "Case"), **fields}, outcome)


def step(text, outcome="IsZero", conjuncts=("IsZero",), **fields):
    return Case(text, {"next": "Case", "conjuncts": conjuncts, **fields}, outcome)


TRUE_ONES = {
    "an induction over a fold": lemma("By(CountIsLength(List), Count(List) >= 0)", "", **COUNTING),
    "a contract": lemma("Count(List) = Len(List)", "", **COUNTING, contracts={"Count": "CountIsLength"}),
    "CHOOSE gives a member": lemma(r"S # {} => (CHOOSE n \in S \cup {} : TRUE) \in S", ""),
    "CHOOSE gives one of those written": lemma(r"(CHOOSE n \in {1, 2, 3} : n > 1) \in {2, 3}", ""),
    "SelectSeq keeps what passes": lemma(
        r"LET l == SelectSeq(List, IsNatural) IN \A i \in DOMAIN l : l[i] >= 0", ""
    ),
    "equal arguments of an opaque operator": lemma("Low = High => Same(Low) = Same(High)", "", opaque=("Same",)),
    "a standard module under a name": lemma("Numbers!<(1, 2)", ""),
    "constants and replace": lemma("Width = 3", "", constants={"High": 3}, replace={"Low": "Zero"}),
    "an invariant that lasts": step("x' = x * 2 /\\ log' = Append(log, x)", ""),
}
FALSE_ONES = {
    "CHOOSE takes the first written": lemma(r"(CHOOSE n \in {1, 2} : TRUE) = 1"),
    "CHOOSE takes the last written": lemma(r"(CHOOSE n \in {1, 2} : TRUE) = 2"),
    "CHOOSE prefers a part of a union": lemma(r"S # {} => (CHOOSE n \in S \cup {0} : TRUE) \in S"),
    "CHOOSE always fits": lemma(r"(CHOOSE n \in S : n > 0) > 0"),
    "CHOOSE with no candidate": lemma(r"Low > 1 => (CHOOSE n \in {1} : n > Low) = 1"),
    "CHOOSE ignores its condition": lemma(r"(CHOOSE n \in S : n > Low) = (CHOOSE n \in S : n > High)"),
    "CASE with no arm": lemma("(CASE Low = 1 -> 7 [] Low = 2 -> 7) = 7"),
    "an item past a tuple's end": lemma("<<7, 7>>[Low] = 7"),
    "an undefined value equals all or nothing": lemma("Head(<<>>) = 1 => Head(<<>>) = 2"),
    "a SubSeq past the end": lemma("By(Counts(Low, <<>>), Low <= 0)", **COUNTING),
    "the placeholders of a standard module": lemma("Numbers!<(1, 1)"),
    "a control character and its code": lemma(r'"\r" = "#13;"'),
    "spaces in a string": lemma('"" = " "'),
    "a captured variable": lemma(
        r"(\A m \in S : \E n \in S : m # n) => S = {} \/ \E n \in S : \A m \in S : m # n"
    ),
    "one name for two members": lemma(r"\A m, n \in Sets : m = n"),
    "an equation that names its variable twice": lemma(r"\E n \in Int : n = 1 - n"),
    "sizes of unlike sets": lemma(r"Cardinality({n \in S : n > Low}) = Cardinality({n \in S : Low > n})"),
    "sizes of sets that differ in a number": lemma(r"Cardinality(S \ {1}) = Cardinality(S \ {2})"),
    "folds with unlike steps": lemma("Count(List) = ApaFoldSeqLeft(LAMBDA sum, item : item + 1, 0, List)"),
    "folds with unlike starts": lemma("Count(List) = ApaFoldSeqLeft(LAMBDA sum, item : sum + 1, 1, List)"),
    "folds of unlike lengths": lemma("Count(List) = Count(Append(List, 1))"),
    "an inner and an outer fold": lemma(
        "ApaFoldSeqLeft(LAMBDA a, i : ApaFoldSeqLeft(LAMBDA b, j : a + j, 0, List), 0, List)"
        " = ApaFoldSeqLeft(LAMBDA a, i : ApaFoldSeqLeft(LAMBDA b, j : b + j, 0, List), 0, List)"
    ),
    "SelectSeq keeps all": lemma("SelectSeq(List, IsNatural) = List"),
    "SelectSeq of nothing": lemma("SelectSeq(List, LAMBDA n : FALSE) # <<>>"),
    "unequal arguments of an opaque operator": lemma("Same(Low) = Same(High)", opaque=("Same",)),
    "an induction below zero": lemma("TRUE", "IsNatural", ("IsNatural",), inductions=("IsNatural",)),
    "an induction's step": lemma("TRUE", "IsNotPositive", ("IsNotPositive",), inductions=("IsNotPositive",)),
    "false reasons": lemma("By(Low > 0, Low > 0)"),
    "a premise outside its implication": lemma(r"(Low > 0 => By(TRUE, TRUE)) /\ Low > 0"),
    "a lemma before its proof": Case("IsNatural(Low)", {"lemmas": ("Case", "IsNatural")}, "Case IsNatural"),
    "a lemma as its own contract": lemma(
        "TRUE", "IsNatural", ("IsNatural",), contracts={"IsNatural": "IsNatural"}
    ),
    "an assumption under INSTANCE": lemma("Narrow!IsWide", assumptions=("IsWide",)),
    "replace under INSTANCE": lemma("Lowered!Width = 0", replace={"Low": "JustHigh"}),
    "a definition's value across a prime": step("x' = x + 1 /\\ Current' > Current /\\ UNCHANGED log"),
    "the last disjunct": step(r"(x' = x \/ x' = 0 \/ x' = 1) /\ UNCHANGED log"),
    "the other arm": step(r"IF log = <<>> THEN Next ELSE x' = 1 /\ UNCHANGED log"),
    "the last part of a union": step(r"\E n \in {0} \cup S : x' = n /\ UNCHANGED log"),
    "the last of those written": step(r"\E n \in {0, x, 1} : x' = n /\ UNCHANGED log"),
    "an arm of a drawn value": step(r"\E n \in {CASE log = <<>> -> 0 [] OTHER -> 1} : x' = n /\ UNCHANGED log"),
    "two forks": step(r"\E n \in {IF Low > 0 THEN 0 ELSE 1} : (x' = 0 \/ x' = n) /\ UNCHANGED log"),
    "a variable left open": step("UNCHANGED log"),
    "a variable that is read before it is given": step(r"x' > 0 /\ x' = x + 1 /\ UNCHANGED log"),
    "a first state": Case("x = 1", {"conjuncts": ("Case",)}, "Case"),
    "an invariant that does not follow": Case(
        "x = 1", {"conjuncts": ("IsZero",), "invariants": ("Case",)}, "Case"
    ),
    "a property that does not follow": Case("x' > x", {"conjuncts": ("IsZero",), "properties": ("Case",)}, "Case"),
}
HERE = "Oracle.tla:LINE: the prover cannot translate this: "
REFUSED = {
    "a set of functions": lemma(r"List \in [S -> S]", HERE + "SetOfFcns is not supported"),
    "ENABLED": Case("ENABLED Next", {"conjuncts": ("Case",)}, HERE + "ENABLED is not supported"),
    "a temporal formula": Case("[]IsZero", {"conjuncts": ("Case",)}, HERE + "[] is not supported"),
    "a product": lemma("Low * High = 1", HERE + "one side of * must be a number"),
    "all subsets": lemma(r"\A s \in SUBSET S : s = S", HERE + "SUBSET may stand only on the right"),
    "a quantifier with no set": lemma(r"\A n : n = n", HERE + "UnboundedForall is not supported"),
    "a tuple of names": lemma(r"\A <<m, n>> \in {<<1, 2>>} : m < n", HERE + "a bound name must be a plain name"),
    "another standard module": lemma("IsABag(List)", HERE + "the module Bags is not supported"),
    "recursion": lemma("Forever(1)", "Forever is recursive"),
    "a replace in a circle": step("Next", "recursive, or nested too deeply", replace={"Next": "Case"}),
    "mixed types": lemma('Low = "low"', HERE + "this is not of type Int"),
    "records of two types": lemma("[a |-> 1] = [b |-> 1]", HERE + "a record with the fields a meets"),
    "a field that is not written out": lemma("[[a |-> 1] EXCEPT ![CHOOSE s \\in STRING : TRUE] = 2].a = 1", HERE),
    "no type": lemma("Untyped = 1", HERE + "Untyped needs a @type comment"),
    "a garbled type": lemma("Garbled = {}", HERE + "cannot read the type Set("),
    "a constant with parameters": lemma("Table(1) = Table(2)", HERE + "the constant Table has parameters"),
    "a value of another type": step(r"x' = 0 /\ log' = (2 :> 1)", HERE + "it does not fit the type of log"),
    "a member of another type": step(r"x' = 1 /\ log' \in {2 :> 1}", HERE + "it does not fit the type of log"),
    "a lemma at another type": lemma("IsPair(<<1, 2, 3>>)", HERE + "this is not a tuple of 2", ("IsPair",)),
    "a lemma's operator at another type": lemma(
        "GivesPairs(LAMBDA n : <<n>>)", "not a tuple of 2", ("GivesPairs",)
    ),
    "an opaque operator at another type": lemma(
        r'Same("a") \in Int', HERE + "this is not of type Int", opaque=("Same",)
    ),
    "an opaque operator of an operator": lemma("TRUE", "cannot be opaque", opaque=("GivesPairs",)),
    "a lemma under INSTANCE": lemma(
        "Narrow!IsStillWide", "IsWide is used with other constants", trusted=("IsWide",)
    ),
    "an assumed variable": step(
        "Next", "what reads x is more than a constant", ("IsSmall",), assumptions=("IsZero",)
    ),
    "a variable by replace": lemma(
        "Zero = 0", "what reads x is more than a constant", replace={"Zero": "Current"}
    ),
    "a primed conjunct": Case("x' = x", {"conjuncts": ("Case",)}, HERE + "what reads x' is more than a state"),
    "a later conjunct": step(
        "x' = 1", "cannot use IsSmall'", ("IsZero", "IsSmall"), uses={"IsZero": ("IsSmall'",)}
    ),
    "the goal itself": step("x' = 1", "cannot use IsZero'", uses={"IsZero": ("IsZero'",)}),
    "a key of uses that fits nothing": step("Next", "no goal or step fits IsZer/*", uses={"IsZer/*": ()}),
    "a fails that fits nothing": step(
        "Next", "no goal or step fits IsZero/Step", fails="IsZero/Step", counterexample="any", expected="IsSmall"
    ),
    "a Next with no step": step(r"\E n \in {} : x' = n", "Case is plainly false"),
    "a misspelt replace": lemma("TRUE", "no constant or definition Zer", replace={"Low": "Zer"}),
    "a misspelt constant": lemma("TRUE", "no constant or definition Lo", constants={"Lo": 1}),
    "a variable among the constants": step("Next", "no constant or definition x", constants={"x": 0}),
    "an operator among the constants": lemma("TRUE", "Same has other parameters", constants={"Same": 0}),
    "a name in two roles": step("Next", "the name IsZero is used twice", invariants=("IsZero",)),
    "an induction on a string": lemma("TRUE", "must be of type Int", ("IsText",), inductions=("IsText",)),
    "a contract that is no lemma": lemma(
        "TRUE", "IsNatural is not among its lemmas", contracts={"Same": "IsNatural"}
    ),
}
CASES = TRUE_ONES | FALSE_ONES | REFUSED


def name_of(title):
    return f"Case{list(CASES).index(title)}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    lines = [f"{name_of(title)} == {case.text}" for title, case in CASES.items()]
    folder = write_module(tmp_path_factory.mktemp("oracle"), "\n".join([PREAMBLE, *lines]))
    (folder / "Inner.tla").write_text(INNER)
    return folder


def unproved(folder, title):
    def named(value):
        if isinstance(value, dict | tuple):
            return (
                {key: named(one) for key, one in value.items()}
                if isinstance(value, dict)
                else tuple(map(named, value))
            )
        return name_of(title) if value == "Case" else value

    obligations = Prover(theorem_in(folder, **named(CASES[title].fields))).obligations()
    goals = [one.goal for one in obligations if one.goal != POSSIBLE and ask_z3(one.script(), 0.05) != "unsat"]
    return " ".join(dict.fromkeys(goals)).replace(name_of(title), "Case")


@pytest.mark.parametrize("title", TRUE_ONES)
def test_a_true_theorem_is_proved(folder, title):
    assert unproved(folder, title) == ""


@pytest.mark.parametrize("title", FALSE_ONES)
def test_a_false_theorem_is_not_proved(folder, title):
    assert unproved(folder, title) == FALSE_ONES[title].outcome


@pytest.mark.parametrize("title", REFUSED)
def test_what_is_not_supported_is_refused_with_its_cause(folder, title):
    line = 2 + PREAMBLE.count("\n") + 1 + list(CASES).index(title)
    cause = REFUSED[title].outcome.replace("LINE", str(line)).replace("Case", name_of(title))
    with pytest.raises(InputError, match=re.escape(cause)):
        unproved(folder, title)


def without_terms(self, value, *own, real=symbolic.Fingerprint.__init__):
    real(self, value, *own)
    self.key = self.key[0]


FAULTS = {
    "the last disjunct": (steps.Step, "_fork", lambda self, width, real=steps.Step._fork: real(self, width - 1)),
    "folds with unlike steps": (symbolic.Fingerprint, "__init__", without_terms),
    "CHOOSE takes the first written": (symbolic, "implies", lambda *_: terms.TRUE),
}


@pytest.mark.parametrize("title", FAULTS)
def test_a_planted_fault_proves_a_false_theorem(folder, monkeypatch, title):
    # The axioms that a faulty translator writes must not outlive it.
    monkeypatch.setattr(symbolic, "_SYMBOLS", {})
    monkeypatch.setattr(*FAULTS[title])
    assert unproved(folder, title) == ""
