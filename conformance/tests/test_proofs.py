"""`eovkit check --checker apalache`. The tests that run it are skipped where it is not installed."""

import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from eovkit.api import InputError, ToolError, read_trace, replay_paths, view
from eovkit.checking.apalache import VARIABLE, program
from eovkit.checking.check import check_model
from eovkit.checking.files import SPEC
from eovkit.checking.models import HOLDS
from eovkit.checking.proofs import check_proof, load_proofs

COUNTEREXAMPLE = Path(__file__).with_name("bound-unseen-inserts.itf.json")
PROOFS = load_proofs()

MODULE = """---- MODULE Counter ----
EXTENDS Integers, Apalache
VARIABLE
    \\* @type: Int;
    x
Stride(n) == n + 2
Odd(n) == n + 1
ProofInit == x = 0
StartOdd == x = 1
ProofNext == x' = Stride(x)
Stuck == x < 0 /\\ x' = x
AnyState == x \\in Int
Interesting == x > 1000000
Negative == x < 0
NotNegative == x >= 0 /\\ x # -7
Even == x % 2 = 0
NotSeven == x # 7
NotSix == x # 6
Rises == x' > x + 2
====
"""
INDUCTION = 'conjuncts = ["NotNegative", "Even"]\ninvariants = ["NotSeven"]\n'


@pytest.fixture
def apalache():
    try:
        program()
    except ToolError:
        pytest.skip(f"Apalache is not on PATH, and {VARIABLE} names none")


@pytest.fixture
def spec(tmp_path):
    def write(settings, module=MODULE):
        (tmp_path / "Counter.tla").write_text(module)
        entry = f'version = 1\n[models]\n[proofs.counter]\narea = "system"\nmodule = "Counter"\n{settings}'
        (tmp_path / "models.toml").write_text(entry)
        return tmp_path

    return write


@pytest.mark.usefixtures("apalache")
@pytest.mark.parametrize(
    ("settings", "outcome", "steps"),
    [
        (INDUCTION, HOLDS, None),
        (INDUCTION + 'replace = { Stride = "Odd" }', "Even", 1),
        (INDUCTION + 'init = "StartOdd"', "Even", 0),
        (INDUCTION.replace("NotSeven", "NotSix"), "NotSix", 0),
        ('length = 2\ninvariants = ["NotSix"]', HOLDS, None),
        ('length = 3\ninvariants = ["NotNegative", "NotSix"]', "NotSix", 3),
        ('length = 3\ninvariants = ["Even"]\nproperties = ["Rises"]', "Rises", 1),
        ("", HOLDS, None),
    ],
    ids=["proved", "step", "start", "promise", "within the bound", "at the bound", "action", "types"],
)
def test_each_obligation_can_fail(spec, settings, outcome, steps):
    result = check_proof(*load_proofs(spec(settings)))
    assert (result.outcome, result.counterexample and len(result.counterexample.states) - 1) == (outcome, steps)


@pytest.mark.usefixtures("apalache")
@pytest.mark.parametrize(
    ("settings", "module", "says"),
    [
        (INDUCTION + 'witness = "Negative"', MODULE, "is vacuous"),
        (INDUCTION + 'next = "Stuck"', MODULE, "checks nothing"),
        (INDUCTION + 'next = "Misspelt"', MODULE, "Misspelt"),
        ("", MODULE.replace("x # 6", 'x # "six"'), r"Counter\.tla:\d+"),
        ("", MODULE.replace("x # 6", "x # ("), "cannot check"),
    ],
    ids=["vacuous", "stuck", "misspelt", "ill-typed", "unparsable"],
)
def test_a_proof_of_nothing_is_no_proof(spec, settings, module, says):
    with pytest.raises(InputError, match=says):
        check_proof(*load_proofs(spec(settings, module)))


@pytest.mark.usefixtures("apalache")
def test_apalaches_report_has_the_form_of_tlcs(eovkit, spec):
    folder = spec(INDUCTION + 'replace = { Stride = "Odd" }')
    run = eovkit("check", "--checker", "Apalache", "--spec", folder, "--json")
    assert (run.status, run.json["checker"].split()[0]) == (1, "Apalache")
    assert [(one["outcome"], one["method"]) for one in run.json["models"]] == [("Even", "induction")]
    assert "x" in view("counter", spec=folder).text()


@pytest.mark.long
@pytest.mark.usefixtures("apalache")
@pytest.mark.parametrize("proof", PROOFS, ids=lambda proof: proof.name)
def test_each_shipped_proof_has_its_expected_outcome(proof):
    assert check_proof(proof).outcome == proof.expected


def test_without_apalache_check_says_how_to_get_it(eovkit, monkeypatch, tmp_path):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "none"))
    run = eovkit("check", "--checker", "apalache")
    assert run.status == 3
    assert "official release" in run.err
    monkeypatch.setenv(VARIABLE, shutil.which("true"))
    assert "does not give Apalache's version" in eovkit("check", "--checker", "apalache").err


def test_a_name_goes_with_its_checker(eovkit):
    assert "is for --checker apalache" in eovkit("check", "bound-validation").err
    assert "is for --checker tlc" in eovkit("check", "pipeline", "--checker", "apalache").err


@pytest.mark.parametrize("settings", ['conjuncts = ["Even"]', 'invariants = ["Even"]', INDUCTION + "length = 2"])
def test_an_entry_must_say_what_it_checks(spec, settings):
    with pytest.raises(InputError, match=r"models\.toml:3: model counter"):
        load_proofs(spec(settings))


def test_apalaches_counterexample_replays_and_is_drawn():
    report = replay_paths([COUNTEREXAMPLE])
    assert (report.mismatches, [fork.violates for fork in report.forks]) == ([], ["Serializable"])
    assert "PHANTOM_READ_CONFLICT" in view(read_trace(COUNTEREXAMPLE)).text()


def test_each_induction_has_a_wrong_twin_and_is_guarded_by_tlc(models):
    (named,) = re.findall(r"^lemmas:.*\n.*eovkit check (.*)", (SPEC.parent / "Makefile").read_text(), re.MULTILINE)
    guarded = {name for model in named.split() for name in models[model].invariants}
    for proof in (proof for proof in PROOFS if proof.conjuncts and proof.expected == HOLDS):
        assert any({*twin.conjuncts} >= {*proof.conjuncts} and twin.expected != HOLDS for twin in PROOFS)
        assert {*proof.conjuncts} <= guarded


@pytest.mark.long
def test_a_sparse_peer_that_forgets_its_stored_outcomes_breaks_the_invariant_that_is_proved(models):
    right = models["deferring-cases"]
    wrong = right.replace | {"Starts": "DeferredAfterDelete", "DoneIn": "DoneInMemory"}
    assert check_model(replace(right, replace=wrong)).outcome == "HeldVotesAreRight"


def test_the_table_of_claims_has_every_check():
    page = (SPEC.parent / "docs" / "reference" / "proofs.md").read_text()
    assert [proof.name for proof in PROOFS if f"`{proof.name}`" not in page and proof.kind != "types"] == []


def test_every_protocol_module_is_type_checked():
    """The rest give TLC its bounds, workloads and wrong rules, or read logs."""
    for_tlc = r"MC|Wrong|Published|Trace|Logged|EventLog|Apalache|"
    for_tlc += r"Bounds|Workloads|Chains|.*Cases|Scenarios|Observed|Organis"
    checked = "\n".join(text for proof in PROOFS for text in proof.sources())
    reached = set(re.findall(r"(?:MODULE|INSTANCE) (\w+)", checked))
    assert [
        path.stem for path in SPEC.rglob("*.tla") if path.stem not in reached and not re.match(for_tlc, path.stem)
    ] == []
