"""`eovkit check` on users' own specs, with the real TLC."""

from xml.etree import ElementTree

import pytest

from eovkit.checking.check import check_model
from eovkit.checking.models import HOLDS, load_models

MODULE = """---- MODULE Counter ----
EXTENDS Integers
CONSTANT Name
VARIABLE x
vars == <<x>>
Step == x' = (x + 1) % 3
MCSpec == x = 0 /\\ [][Step]_vars /\\ WF_vars(Step)
Lazy == x = 0 /\\ [][Step]_vars
Nothing == x \\in {} /\\ [][Step]_vars
Small == x < 3
NotTwo == x # 2
NotZero == x # 0
Broken == x + "one" = 2
Quoted == Name = "a INVARIANT NotZero"
Rises == [][x' > x]_vars
Settles == <>[](x = 2)
====
"""
MANIFEST = """version = 1
[models.counter]
area = "system"
module = "Counter"
constants = { Name = 'a INVARIANT NotZero' }
"""


@pytest.fixture
def spec(tmp_path):
    def write(settings, module=MODULE, **saved_as):
        (tmp_path / "Counter.tla").write_text(module, **saved_as)
        (tmp_path / "models.toml").write_text(MANIFEST + settings, **saved_as)
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("settings", "outcome", "values", "loop"),
    [
        ('invariants = ["Small", "NotTwo"]', "NotTwo", [0, 1, 2], None),
        ('invariants = ["NotZero"]', "NotZero", [0], None),
        ('properties = ["Rises"]', "Rises", [0, 1, 2, 0], None),
        ('liveness = "Settles"', "Settles", [0, 1, 2], 0),
        ('liveness = "Settles"\nspecification = "Lazy"', "Settles", [0], 0),
    ],
    ids=["invariant", "initial state", "action", "lasso", "stuttering"],
)
def test_each_shape_of_counterexample_is_read_and_named(spec, settings, outcome, values, loop):
    result = check_model(*load_models(spec(settings)))
    assert result.outcome == outcome
    assert ([state["x"] for state in result.counterexample.states], result.counterexample.loop) == (values, loop)


def test_a_spec_from_windows_is_checked_and_its_text_stays_text(eovkit, spec):
    folder = spec('invariants = ["Quoted"]\n\n', encoding="utf-8-sig", newline="\r\n")
    run = eovkit("check", "COUNTER", "--spec", folder, "--json")
    (model,) = run.json["models"]
    assert model.pop("seconds") > 0
    assert model.pop("method") == "search"
    assert (run.status, model) == (
        0,
        {"name": "counter", "area": "system", "expected": "holds", "outcome": "holds", "distinct_states": 3},
    )


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ('invariants = ["NotTwo"]', "breaks NotTwo, but should hold"),
        ('invariants = ["Small"]\nexpected = "Small"', "holds, but should break Small"),
        ('invariants = ["Small", "NotTwo"]\nexpected = "Small"', "breaks NotTwo, but should break Small"),
    ],
)
def test_any_other_outcome_than_the_expected_is_a_finding(eovkit, spec, settings, says):
    run = eovkit("check", "--spec", spec(settings))
    assert run.status == 1
    assert says in run.out


@pytest.mark.parametrize(
    ("settings", "module", "says"),
    [
        ('invariants = ["Small"]', MODULE.replace("x < 3", "x <"), "at line 10"),
        ('invariants = ["Small"]', MODULE.replace("x < 3", "y < 3"), "Unknown operator: `y'"),
        ('invariants = ["Broken"]', MODULE, "Line 13, column 11"),
        ('invariants = ["Absent"]', MODULE, "Absent"),
        ('invariants = ["Small"]\nspecification = "Nothing"', MODULE, "has no state"),
        ("", MODULE, "model counter: it checks no invariant"),
        ('invariant = ["Small"]', MODULE, "unknown field `invariant`"),
        ('invariants = ["Small\\nINIT Evil"]', MODULE, "$.invariants[0]"),
        ('invariants = ["Small"]\nexpected = "Other"', MODULE, "expects Other to fail, but checks only Small"),
        (
            'invariants = ["Small"]\n[models.other]\nlike = "counter"\nconstants.Name = \'"\'',
            MODULE,
            "$.constants",
        ),
        ('liveness = "Settles"\nwalks = 3', MODULE, "random walks cannot check liveness"),
        ('invariants = ["Small"]', MODULE.replace("Name", "Title"), "sets Name, which Counter does not have"),
        ('like = "counter"', MODULE, "goes in a circle"),
        ('like = "absent"', MODULE, "neither a template nor a model"),
        ("invariants = [", MODULE, "models.toml: "),
    ],
    ids=lambda value: "" if "MODULE" in value else value,
)
def test_an_unusable_spec_is_named_with_its_cause(eovkit, spec, settings, module, says):
    folder = spec(settings, module)
    run = eovkit("check", "--spec", folder)
    assert run.status == 2
    assert f"eovkit: {folder}" in run.err
    assert says in run.err


def test_junit_has_each_model_and_tells_a_surprise(eovkit, spec):
    settings = 'invariants = ["Small"]\n[models.wrong]\nlike = "counter"\ninvariants = ["NotTwo"]'
    folder = spec(settings)
    assert eovkit("check", "--spec", folder, "--junit", folder / "junit.xml").status == 1
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == ("system", "2", "1")
    assert suite.find("testcase[@name='wrong']/failure").get("message") == "expected holds, found NotTwo"


def test_a_mistyped_model_gets_a_hint(eovkit):
    run = eovkit("check", "h5b")
    assert (run.status, run.err) == (2, "eovkit: there is no model h5b. Did you mean h5b-no-tombstones?\n")


@pytest.mark.parametrize("content", [None, b"not a jar"])
def test_a_missing_or_broken_tlc_is_a_tool_error(eovkit, monkeypatch, tmp_path, content):
    if content:
        (tmp_path / "tlc.jar").write_bytes(content)
    monkeypatch.setenv("EOVKIT_TLA2TOOLS", str(tmp_path / "tlc.jar"))
    assert eovkit("check", "self-edge").status == 3
    run = eovkit("doctor", "--json")
    assert (run.status, [tool["name"] for tool in run.json["tools"] if tool["required"] > tool["found"]]) == (
        3,
        ["TLC"],
    )


def test_doctor_finds_everything_here(eovkit):
    run = eovkit("doctor")
    assert run.status == 0
    assert "TLC2 Version" in run.out


def test_copying_the_specs_never_overwrites(eovkit, tmp_path):
    assert eovkit("specs", tmp_path).status == 0
    assert eovkit("models", "--spec", tmp_path).out == eovkit("models").out
    assert eovkit("specs", tmp_path).status == 2


@pytest.mark.long
@pytest.mark.parametrize("model", [model for model in load_models() if model.deep], ids=lambda model: model.name)
def test_each_deep_model_has_its_expected_outcome(model):
    result = check_model(model)
    assert (result.outcome, result.distinct_states) == (model.expected, model.states)


def test_every_exhaustive_model_that_holds_records_its_size(models):
    assert [name for name, m in models.items() if m.expected == HOLDS and not m.walks and not m.states] == []
