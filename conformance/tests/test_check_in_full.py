"""A user's model is checked in full or refused with the cause, and no warning of the checker is lost."""

import re
import sys
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from eovkit.api import InputError, check_model, load_models
from eovkit.checking.apalache import VARIABLE
from eovkit.checking.files import SPEC
from eovkit.checking.proofs import check_proof, load_proofs, require_levels
from eovkit.checking.searches import derive_plan, plan_for

MODULE = r"""---- MODULE Toy ----
EXTENDS Integers, TLC
VARIABLES x, action, steps
vars == <<x>>
all == <<x, action, steps>>
Init == x = 0 /\ action = "Init" /\ steps = 0
Up == x < 3 /\ x' = x + 1 /\ action' = "Up"
Down == x > 0 /\ x' = x - 1 /\ action' = "Down"
Next == (Up \/ Down) /\ UNCHANGED steps
MCSpec == Init /\ [][Next]_all /\ WF_vars(Next)
Counting == Init /\ [][(Up \/ Down) /\ steps' = steps + 1]_all
Bouncing == Init /\ [][Next \/ (action = "Down" /\ x' = 9 /\ UNCHANGED <<action, steps>>)]_all
Copying == Init /\ [][(Up \/ Down) /\ steps' = IF action = "Down" THEN 1 ELSE 0]_all
Testing == Init /\ [][(Up \/ Down) /\ steps' = steps + 1 /\ steps' \in 1..5]_all
Empty == Init /\ x = 9 /\ [][Next]_all
Stuck == x \in 0..2 /\ action = "Init" /\ steps = 0 /\ [][FALSE /\ Next]_all
Unfair == MCSpec /\ <>(x = 7)
Typo == Init /\ [][Next \/ (x' = 9 /\ UNCHANGED all)]_all
Quitting == Init /\ [][Next /\ TLCSet("exit", x = 1)]_all
Loose == Init /\ [][Next /\ [[a |-> 1] EXCEPT !.b = 2].a = 1]_all
Parity == x % 2
NeverDown == action # "Down"
NoSteps == steps = 0
Small == x < 1
Fine == x < 9
CanStep == ENABLED ((Up \/ Down) /\ steps' = steps + 1)
Rises == x' > x
AlwaysRises == [][Rises]_x
NeverTurns == [][action = "Down" => action' = "Down"]_all
AlwaysSmall == []Small
AlwaysFine == []Fine
Refines == Init /\ AlwaysRises
Reaches9 == <>(x = 9)
Reaches1 == <>(x = 1)
holds == x < 1
====
"""


@pytest.fixture
def spec(tmp_path):
    def write(settings, table="models"):
        (tmp_path / "Toy.tla").write_text(MODULE)
        entry = f'[{table}.toy]\narea = "validation"\nmodule = "Toy"\n' + settings.replace("; ", "\n")
        (tmp_path / "models.toml").write_text(f"version = 1\n[models]\n{entry}\n")
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("settings", "outcome"),
    [
        ('invariants = ["NeverDown"]', "NeverDown"),
        ('invariants = ["Fine"]; specification = "Bouncing"', "Fine"),
        ('properties = ["Reaches9"]; liveness = "Reaches1"', "Reaches9"),
        ('properties = ["Reaches1"]; liveness = "Reaches9"', "Reaches9"),
        ('properties = ["AlwaysFine", "Refines"]', "Refines"),
        ('properties = ["AlwaysSmall"]; walks = 5', "AlwaysSmall"),
        ('invariants = ["Fine", "CanStep"]; specification = "Counting"', "holds"),
    ],
)
def test_the_outcome_is_the_true_one_and_has_the_listed_name(spec, settings, outcome):
    assert check_model(*load_models(spec(settings))).outcome == outcome


@pytest.mark.parametrize(
    ("settings", "added"),
    [
        ('properties = ["NeverTurns"]', ["action", "steps"]),
        ('invariants = ["NoSteps"]; specification = "Copying"', ["action", "steps"]),
        ('invariants = ["Fine"]; specification = "Testing"', ["steps"]),
        ('invariants = ["Fine"]; replace = { Fine = "NeverDown" }', ["action"]),
        ('invariants = ["Fine"]; specification = "Copying"', []),
    ],
)
def test_the_view_gains_each_variable_that_bears_on_the_outcome(spec, settings, added):
    (search,) = plan_for(*load_models(spec(settings))).searches
    assert re.findall(r", (\w+)", search.wrapper) == added


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (
            'properties = ["Small"]',
            "Small is a state predicate, so as a property it would be checked in the first",
        ),
        ('liveness = "Small"', "Small is a state predicate"),
        ('properties = ["Rises"]', "Rises is an action, and no property"),
        ('invariants = ["Rises"]', "Rises is an action, and `invariants` takes state predicates"),
        ('invariants = ["Reaches9"]', "Reaches9 is a temporal formula"),
        ('invariants = ["holds"]', "no property may be named holds"),
        ('invariants = ["Small"]; constants = { Small = true }', "would put a value in the place of Small"),
        ('invariants = ["Fine"]; replace = { Nxet = "Up" }', "sets Nxet, which Toy does not have"),
        ('invariants = ["Fine"]; view = "Parity"', "keeps only something worked out from x"),
        ('properties = ["Reaches9"]; walks = 5; depth = 3', "random walks cannot check Reaches9"),
        ('properties = ["Refines"]; walks = 5', "random walks cannot check Refines"),
        ('invariants = ["Fine"]; specification = "Empty"; walks = 5', "no state"),
        ('invariants = ["Fine"]; specification = "Stuck"', "takes no step"),
        ('invariants = ["Fine"]; specification = "Stuck"; walks = 5', "takes no step"),
        ('invariants = ["Fine"]; specification = "Quitting"', "still to explore"),
        ('invariants = ["Fine"]; specification = "Typo"', "x was changed while it is specified as UNCHANGED"),
        ('liveness = "Reaches9"; specification = "Unfair"', "its liveness would hold of nothing"),
    ],
)
def test_a_model_that_cannot_be_checked_in_full_is_refused(eovkit, spec, settings, says):
    run = eovkit("check", "--spec", spec(settings), "--json")
    assert run.status == 2
    assert says in run.err
    assert says in run.json["error"]


def test_a_warning_of_tlc_is_in_every_kind_of_output(eovkit, spec):
    folder, said = spec('invariants = ["Fine"]; specification = "Loose"'), "EXCEPT was applied to non-existing"
    run = eovkit("check", "--spec", folder, "--json", "--junit", folder / "junit.xml")
    assert run.status == 0
    assert said in run.err
    assert said in run.json["models"][0]["warnings"][0]
    assert said in ElementTree.parse(folder / "junit.xml").findtext(".//system-err")
    run = eovkit("traces", "toy", "--spec", folder, "--out", folder / "out", "--count", 1, "--json")
    assert said in run.json["warnings"]["toy"][0]


def test_a_warning_of_the_parser_is_kept(spec):
    folder = spec('invariants = ["Fine"]')
    (folder / "Toy.tla").write_text(MODULE.replace("Integers, TLC", "Integers, TLC, One, Other"))
    for name in ("One", "Other"):
        (folder / f"{name}.tla").write_text(f'---- MODULE {name} ----\nTwice == "{name}"\n====\n')
    (warning,) = check_model(*load_models(folder)).warnings
    assert "Twice" in warning


@pytest.mark.parametrize(
    ("settings", "status", "says"),
    [
        ('invariants = ["Small"]', 1, "expected holds, found Small"),
        ('invariants = ["Fine"]; expected = "Fine"; walks = 2; depth = 5', 1, "expected Fine, found holds"),
        ('invariants = ["Fine"]; specification = "Stuck"; tour = true', 2, "takes no step"),
    ],
)
def test_traces_of_nothing_or_of_a_surprise_are_no_success(eovkit, spec, settings, status, says):
    folder = spec(settings)
    run = eovkit("traces", "toy", "--spec", folder, "--out", folder / "out")
    assert run.status == status
    assert says in run.out + run.err


@pytest.fixture
def agreeable_apalache(tmp_path, monkeypatch):
    """It stands in for Apalache, and passes everything with a warning."""
    said = "0.62.1\\nAn assumption is ignored W@12:00:00.000\\nThe outcome is: NoError"
    (program := tmp_path / "apalache-mc").write_text(f"#!{sys.executable}\nprint('{said}')\n")
    program.chmod(0o755)
    monkeypatch.setenv(VARIABLE, str(program))


@pytest.mark.usefixtures("agreeable_apalache")
@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ('length = 2; invariants = ["Fine"]; liveness = "Reaches9"', "Apalache checks no liveness"),
        ('length = 0; properties = ["Rises"]', "has no step on which to check"),
        ('length = 0; invariants = ["Rises"]', "Rises is an action"),
        ('conjuncts = ["Fine"]; invariants = ["Rises"]', "Rises is an action"),
        ('length = 2; invariants = ["Fine"]; replace = { Nxet = "Up" }', "sets Nxet"),
    ],
)
def test_a_proof_that_apalache_would_pass_unchecked_is_refused(spec, settings, says):
    with pytest.raises(InputError, match=says):
        check_proof(*load_proofs(spec(settings, "proofs")))


@pytest.mark.usefixtures("agreeable_apalache")
def test_a_warning_of_apalache_is_kept(spec):
    result = check_proof(*load_proofs(spec('length = 2; invariants = ["Fine"]', "proofs")))
    assert result.warnings == ("An assumption is ignored",)


def test_a_copy_of_a_shipped_model_has_the_same_states(models):
    copy = replace(models["strawman"], name="copy")
    result = check_model(copy)
    assert (result.outcome, result.distinct_states, result.warnings) == ("holds", copy.states, ())


@pytest.mark.long
def test_a_shipped_model_needs_one_search_and_hides_only_what_follows_from_its_view():
    for model in sorted(load_models(), key=lambda model: model.module):
        (search,), (assumed,) = derive_plan(model).searches, plan_for(model).searches
        assert search.suspect in ("", assumed.suspect)
        assert (search.model.liveness, search.model.properties) == (model.liveness, model.properties)
        assert set(re.findall(r", (\w+)", search.wrapper)) <= {"serial", "judged", "tasks", "flat"}, model.name
    for proof in load_proofs(SPEC):
        require_levels(proof)
