"""Puts TLC's values beside the prover's, for the tests of its translator."""

import re
import shutil

from eovkit.checking.files import SPEC
from eovkit.checking.models import Model
from eovkit.checking.smt.script import script, uses_in
from eovkit.checking.smt.solvers import ask_z3
from eovkit.checking.smt.symbolic import Function, Set, equal, first_of, listed
from eovkit.checking.smt.terms import FALSE, TRUE, Symbol, Term, constant, value_of
from eovkit.checking.smt.theorems import Theorem
from eovkit.checking.states import StateReader
from eovkit.checking.tlc import QUICK_START, run_tlc, workspace
from eovkit.checking.values import Record, format_value

MODULE = "Oracle"


def write_module(folder, text):
    """Beside a copy of the shipped modules."""
    shutil.copytree(SPEC, folder, dirs_exist_ok=True)
    (folder / f"{MODULE}.tla").write_text(f"---- MODULE {MODULE} ----\n{text}\n====\n", encoding="utf-8")
    return folder


def theorem_in(folder, **fields):
    return Theorem(name="oracle", folder=folder, area="validation", module=MODULE, **fields)


def states_from_tlc(folder, **fields):
    """All that the module's OracleInit and OracleNext reach."""
    model = Model(name="oracle", folder=folder, area="validation", module=MODULE, invariants=("none",), **fields)
    configuration = "\n".join(["INIT OracleInit NEXT OracleNext", *model.constant_lines()])
    with workspace(model) as scratch:
        run_tlc(model, scratch, configuration, "-dump", "all", tuning=QUICK_START)
        texts = re.split(r"^State \d+:$", (scratch / "all.dump").read_text(encoding="utf-8"), flags=re.MULTILINE)
    return list(map(StateReader(model, ()).read, texts[1:]))


def literal(value):
    """One of TLC's values, as the translator would have it from a spec's text."""
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if isinstance(value, int | str):
        return constant(value)
    if isinstance(value, Record):
        return {name: literal(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(literal, value))
    if isinstance(value, frozenset):
        return listed(map(literal, sorted(value, key=format_value)))
    pairs = [(literal(key), literal(value[key])) for key in sorted(value, key=format_value)]
    return Function(listed(key for key, _ in pairs), lambda x: first_of([(equal(x, k), v) for k, v in pairs]))


def plain(value):
    """Of TLC or the translator, in one form: a record or a sequence is a function, and so a set of pairs."""
    if isinstance(value, Term):
        assert value in (TRUE, FALSE) or value_of(value) is not None, "it is not known"
        return value is TRUE if value.sort == "Bool" else value_of(value)
    if isinstance(value, Function):
        return "function", frozenset((plain(key), plain(value.at(key))) for key in members_of(value.domain))
    if isinstance(value, dict | tuple):
        pairs = value.items() if isinstance(value, dict) else enumerate(value, 1)
        return "function", frozenset((plain(key), plain(part)) for key, part in pairs)
    if isinstance(value, Set | frozenset):
        return frozenset(map(plain, members_of(value) if isinstance(value, Set) else value))
    return value


def members_of(values):
    return [one.value for one in values.possible() if plain(one.condition)]


def is_exact(*formulas):
    """A proof knows too little of a fold, a Cardinality or a SelectSeq to work out its value."""
    names = {one.head.name for one in uses_in(formulas) if isinstance(one.head, Symbol)}
    return not any(
        re.search(r"\b(fold|Cardinality|selected|PassesGate|ValidateBlock|SerialLedger|quotient|power)\b", name)
        for name in names
    )


def answer_to(*formulas, effort=0.5):
    return ask_z3(script([("given", one) for one in formulas]), effort)
