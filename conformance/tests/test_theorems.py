"""`eovkit check --checker smt`: what it takes for a theorem to hold, and for a wrong twin to fail."""

import re
from functools import cache
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from eovkit.api import (
    InputError,
    ToolError,
    check_model,
    check_theorems,
    load_models,
    load_theorems,
    read_trace,
    view,
)
from eovkit.checking.files import SPEC
from eovkit.checking.smt import proving, solvers
from eovkit.checking.smt.evidence import misfits, models_of
from eovkit.checking.smt.solvers import ask_cvc5, ask_z3

PAGE = (SPEC.parent / "docs" / "reference" / "theorems.md").read_text()
MODULE, MANIFEST = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("tla", "toml"))
MORE = r"""
Refund == next < 0 /\ sold' = {} /\ UNCHANGED next
Pause == (next < 0 /\ UNCHANGED vars) \/ (next > 1 /\ UNCHANGED vars)
WithRefunds == Sell \/ Refund
WithPauses == Sell \/ Pause
NotNegative == next >= 0
Few == next < 2
Five == next # 5
Six == next # 6
Seven == next # 7
Eight == next # 8
Anything == TRUE
Successor(ticket) == 1 + ticket
\* @type: Int => Bool;
Rises(ticket) == ticket > 0 => After(ticket) > 1
AlwaysRises == Rises(next) /\ After(next) = Successor(next)
Stops == Init /\ [][next < 3 /\ Next]_vars
"""
MORE_MODELS = """
[models.both]
like = "three-tickets"
invariants = ["AllAreEarlier", "NotNegative", "NothingInteresting"]

[models.few]
like = "three-tickets"
invariants = ["Few", "NothingInteresting"]

[models.rising]
like = "three-tickets"
specification = "Stops"
invariants = ["AlwaysRises"]
expected = "holds"

[models.unrelated]
like = "rising"
invariants = ["NotNegative"]

[models.harmless]
like = "sold-twice"
specification = "Stops"
replace = { After = "Successor" }

[theorems.rises]
like = "tickets"
lemmas = ["Rises"]
conjuncts = []
invariants = []

[theorems.weak]
like = "tickets"
conjuncts = ["Few"]
invariants = []
witness = "few"
"""


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    (folder / "Tickets.tla").write_text(MODULE.replace("\n====", f"{MORE}===="))
    (folder / "models.toml").write_text(MANIFEST + MORE_MODELS)
    return folder


@pytest.fixture(scope="module")
def theorem(spec):
    theorems = {one.name: one for one in load_theorems(spec)}
    return lambda name="tickets", **changes: replace(theorems[name], **changes)


@pytest.fixture(scope="module")
def tlc(spec):
    return cache(lambda name: check_model(next(model for model in load_models(spec) if model.name == name)))


@pytest.fixture
def prove(theorem, tlc, monkeypatch):
    """TLC checks each model once for all the tests."""
    monkeypatch.setattr(proving, "check_model", lambda model: tlc(model.name))
    return lambda *name, **changes: list(check_theorems([theorem(*name, **changes)]))[-1]


@pytest.mark.live
def test_the_documented_theorem_holds_and_both_solvers_prove_what_it_writes(eovkit, tmp_path):
    (tmp_path / "Tickets.tla").write_text(MODULE)
    (tmp_path / "models.toml").write_text(MANIFEST)
    options = ("--spec", tmp_path, "--cvc5", 100, "--obligations", tmp_path / "out", "--json")
    run = eovkit("check", "--checker", "SMT", *options)
    right, twin = run.json["models"]
    assert (run.status, right["outcome"], twin["outcome"]) == (0, "holds", "NextIsUnsold")
    assert [(one["goal"], one["step"]) for one in twin["open"]] == [("AllAreEarlier", "Next")]
    scripts = [path.read_text() for path in (tmp_path / "out" / "tickets").iterdir()]
    assert right["cvc5"] == {"asked": len(scripts), "confirmed": right["obligations"]}
    assert {ask_z3(script, 1) for script in scripts} == {ask_cvc5(script) for script in scripts} == {"unsat"}
    assert "is there already" in eovkit("check", "--checker", "smt", *options).err


def test_a_theorem_holds_and_its_twin_shows_tlcs_run(prove):
    assert (prove().outcome, prove().open) == ("holds", [])
    twin = prove("tickets-twin")
    assert (twin.outcome, twin.counterexample.name) == ("NextIsUnsold", "tickets-twin")
    assert len(twin.counterexample.states) == 2


def test_an_open_obligation_is_named_in_every_report(eovkit, prove, spec, tmp_path):
    options = ("check", "--checker", "smt", "--spec", spec, "weak", "--goal", "Few")
    run = eovkit(*options, "--junit", tmp_path / "junit.xml")
    assert (run.status, "Few/Next is open" in run.out, "left 1 open" in run.out) == (1, True, True)
    assert "Few/Next is open" in ElementTree.parse(tmp_path / "junit.xml").findtext(".//failure")
    (fields,) = eovkit(*options, "--json").json["models"]
    assert (fields["outcome"], [one["goal"] for one in fields["open"]]) == ("unknown", ["Few"])


def test_a_part_of_a_proof_is_no_proof(theorem):
    (result,) = check_theorems([theorem()], goal="NextIsUnsold")
    assert (result.outcome, len(result.obligations), result.open) == ("unknown", 1, [])


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"witness": ""}, "names no `witness`"),
        ({"conjuncts": ("Anything",), "invariants": ()}, "has no obligation"),
        ({"conjuncts": ("AllAreEarlier", "NotNegative")}, "does not check NotNegative"),
        ({"witness": "sold-twice"}, "must list NothingInteresting last"),
        ({"trusted": ("Rises",)}, "takes Rises on trust"),
        ({"replace": {"After": "Successor"}}, "takes After on trust"),
        ({"impossible": ("*",)}, "calls every step"),
    ],
)
def test_a_proof_without_its_evidence_does_not_hold(prove, changes, says):
    result = prove(**changes)
    assert (result.outcome, result.open) == ("unknown", [])
    assert says in "\n".join(result.problems)


@pytest.mark.live
def test_an_action_is_ruled_out_only_if_the_theorem_says_so(prove):
    both = {"conjuncts": ("AllAreEarlier", "NotNegative"), "witness": "both"}
    assert "rule out Refund" in prove(**both, next="WithRefunds").problems[0]
    assert prove(**both, next="WithRefunds", impossible=("Refund",)).outcome == "holds"
    assert prove(**both, next="WithPauses").outcome == "holds"


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"next": "WithPauses"}, "the same `next`"),
        ({"replace": {"After": "Successor"}}, "the same `replace`"),
        ({"builds_on": ("tickets-twin",)}, "tickets-twin must hold"),
    ],
)
def test_a_theorem_builds_only_on_one_that_holds_of_the_same_runs(theorem, changes, says):
    with pytest.raises(InputError, match=says):
        proving.Prover(theorem("weak", **{"builds_on": ("tickets",)} | changes))


def test_a_proof_stops_at_its_first_three_open_obligations(prove):
    result = prove(conjuncts=("Five", "Six", "Seven", "Eight"), uses={"*": ()}, invariants=())
    assert list(map(str, result.open)) == ["Five/Next", "Six/Next", "Seven/Next"]


def test_a_solver_that_gives_up_proves_nothing(prove, monkeypatch):
    monkeypatch.setattr(proving, "ask_z3", lambda script, effort: "unknown")
    assert prove().outcome == "unknown"
    assert prove("tickets-twin").problems == ("AllAreEarlier/Next is open without the wrong rule too",)


def test_a_solver_that_proves_everything_is_found_out(prove, monkeypatch):
    monkeypatch.setattr(proving, "ask_z3", lambda script, effort: "unsat")
    assert prove().outcome == "unknown"
    assert prove("tickets-twin").problems == ("AllAreEarlier/Next is proved in spite of the wrong rule",)


@pytest.mark.live
def test_cvc5_can_refute_z3(theorem, monkeypatch):
    monkeypatch.setattr(proving, "ask_z3", lambda script, effort: "unsat")
    (result,) = check_theorems([theorem("weak")], goal="Few", cvc5=100)
    assert "Z3 proves Few/Next, and cvc5 refutes it" in result.problems


def test_cvc5_is_stopped_at_its_limit_and_its_errors_are_no_answers(monkeypatch):
    with pytest.raises(ToolError, match="cvc5 failed"):
        ask_cvc5("(set-logic UFLIA) (assert undeclared) (check-sat)")
    monkeypatch.setattr(solvers, "_CVC5_SECONDS", 0.001)
    assert ask_cvc5("(set-logic UFLIA)" + "(assert (< 1 0))" * 200_000 + "(check-sat)") == "unknown"


def test_a_script_is_solved_once_in_a_run(prove, theorem, monkeypatch):
    asked = []
    monkeypatch.setattr(proving, "ask_z3", lambda script, effort: asked.append(script) or ask_z3(script, effort))
    first, second = check_theorems([theorem(), replace(theorem(), name="again")])
    assert first.obligations == second.obligations
    assert len(asked) == len(set(asked)) > 0


def test_an_imported_lemma_is_proved_once_unless_a_definition_differs(prove, theorem):
    def results(source, **changes):
        return list(check_theorems([source, theorem(imports=("rises",), **changes)]))[-1]

    def goals(result):
        return {one.goal for one in result.obligations}

    assert (results(theorem("rises")).outcome, "Rises" in goals(results(theorem("rises")))) == ("holds", False)
    assert "Rises" in goals(prove(imports=("rises",)))
    assert "Rises" in goals(results(theorem("rises"), replace={"After": "Successor"}))
    assert results(theorem("rises", witness="")).problems == ("it rests on rises, which is not proved",)


def test_a_twin_needs_a_run_with_its_own_wrong_rule(theorem):
    def misfit(**changes):
        twin = theorem("tickets-twin", **changes)
        return "".join(misfits(twin, models_of(twin)))

    assert misfit() == ""
    assert "shares no wrong rule" in misfit(counterexample="harmless")
    assert "does not expect Few" in misfit(expected="Few")
    assert "does not replace Few" in misfit(replace={"After": "Same", "Few": "Five"})


@pytest.mark.live
def test_tlcs_outcome_counts(prove):
    twin = prove("tickets-twin", replace={"After": "Successor"}, counterexample="harmless")
    assert "TLC's outcome for harmless is holds, and should be NextIsUnsold" in twin.problems
    weak = prove("weak")
    assert (weak.outcome, len(weak.counterexample.states)) == ("Few", 3)


@pytest.mark.live
@pytest.mark.parametrize(
    ("name", "changes"), [("Rises", {"trusted": ("Rises",)}), ("After", {"replace": {"After": "Successor"}})]
)
def test_what_is_trusted_is_checked_by_a_model_that_uses_it(prove, name, changes):
    result = prove(**changes, checked_by={name: "rising"})
    assert (result.outcome, [run.model.name for run in result.runs]) == ("holds", ["three-tickets", "rising"])
    assert (
        "no invariant or property of unrelated uses"
        in prove(**changes, checked_by={name: "unrelated"}).problems[0]
    )


@pytest.mark.live
def test_a_theorems_name_works_with_the_other_commands(eovkit, spec, tmp_path):
    run = eovkit("check", "--checker", "apalache", "--spec", spec, "tickets", "--json")
    assert (run.status, run.json["checker"].split()[0], "--checker smt" in run.err) == (0, "Z3", True)
    assert eovkit("traces", "tickets-twin", "--spec", spec, "--out", tmp_path).status == 0
    assert read_trace(tmp_path / "tickets-twin.itf.json").origin.violates == "NextIsUnsold"
    assert "sold" in view("tickets-twin", spec=spec).text()
    assert "Its witness, three-tickets," in eovkit("view", "tickets", "--spec", spec).err


def test_the_options_and_functions_go_with_their_checker(eovkit, theorem):
    assert "is for --checker tlc" in eovkit("check", "--checker", "smt", "pipeline").err
    assert "are for --checker smt" in eovkit("check", "pipeline", "--cvc5", 10).err
    with pytest.raises(InputError, match="check_theorems"):
        check_model(theorem())


@pytest.mark.parametrize("field", ["fails", "counterexample", "expected"])
def test_a_twin_needs_all_its_fields(tmp_path, field):
    (tmp_path / "models.toml").write_text(re.sub(rf"\n{field} = .*", "", MANIFEST, count=1))
    with pytest.raises(InputError, match="model tickets-twin: a wrong twin needs"):
        load_theorems(tmp_path)
