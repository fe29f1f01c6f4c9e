"""Traces against the reference: enough of them, able to expose every wrong variant, and clear when they fail."""

import dataclasses
import gzip
import json
import re
from typing import get_args

import pytest

from eovkit.areas.table import AREAS, VARIANTS, area_of
from eovkit.checking.files import SPEC, TRACES
from eovkit.checking.itf import decode_trace, encode_trace, read_trace
from eovkit.checking.models import HOLDS, AreaName, load_models
from eovkit.checking.tlc import run_tlc, workspace
from eovkit.checking.traces import generate_traces
from eovkit.checking.values import Map, Record
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ordering.blocks import Kind
from eovkit.replay.player import replay_paths, replay_traces
from eovkit.validation.dependencies import EDGE_KINDS
from eovkit.validation.pipeline import Pipeline

SHIPPED = TRACES / "itf"
WORKER_ACTIONS = {"Claim", "ReadDirty", "ReadStore", "Apply", "Remove"}
ACTIONS = {"Endorse", "Cut", "Extract", *WORKER_ACTIONS, "Commit", "CleanUp"}


@pytest.fixture(scope="module")
def passing(models):
    return {
        name: list(generate_traces(models[name]))
        for name in ("pipeline-cases", "pipeline-walks", "validation-walks", "pipeline-private")
    }


@pytest.mark.live
def test_a_hundred_thousand_transitions_reach_every_action_and_edge(models):
    walks = generate_traces(models["pipeline-walks"], seed=1, count=1800)
    report = replay_traces(decode_trace(trace.name, encode_trace(trace)) for trace in walks)
    print(f"{report.distinct_transitions:,} distinct transitions in {report.steps:,} steps")
    assert report.mismatches == []
    assert report.distinct_transitions >= 100_000
    assert (set(report.actions), report.edge_kinds) == (ACTIONS, set(EDGE_KINDS))


def test_the_tour_takes_every_transition_of_its_model(models, passing):
    report = replay_traces(passing["pipeline-cases"])
    assert report.mismatches == []
    assert report.edge_kinds == set(EDGE_KINDS)
    # TLC counts each initial state and each transition once, as "states generated".
    model = models["pipeline-cases"]
    with workspace(model) as folder:
        generated = run_tlc(model, folder, model.configuration(exhaustive=False) + "VIEW vars\n").generated_states
    starts = {repr(trace.states[0]) for trace in passing["pipeline-cases"]}
    assert report.distinct_transitions + len(starts) == generated


def test_the_ordering_traces_reach_every_action_and_kind_of_message(models):
    traces = [*generate_traces(models["ordering-scenarios"]), *generate_traces(models["ordering-walks"], seed=1)]
    report = replay_traces(traces)
    assert report.mismatches == []
    assert set(report.actions) == set(
        re.findall(r'step.name = "(\w+)"', models["ordering"].modules()["MCOrdering"])
    )
    kinds = {
        message["kind"] for trace in traces for state in trace.states for message in state["action"]["message"]
    }
    assert kinds == set(get_args(Kind))


FULL_PEER_VARIANTS = {m.variant for m in load_models() if m.area in ("validation", "pipeline") and m.variant}


@pytest.mark.parametrize("name", sorted(FULL_PEER_VARIANTS))
def test_the_passing_models_traces_alone_expose_each_wrong_validator(name, passing):
    traces = [trace for group in passing.values() for trace in group]
    assert any(replay_traces([trace], VARIANTS[name]).mismatches for trace in traces)


def test_each_counterexample_goes_wrong_on_its_variant_and_not_on_the_reference(models):
    failing = [model for model in models.values() if model.expected != HOLDS and not model.deep]
    files = [SHIPPED / f"{model.name}.itf.json" for model in failing]
    report = replay_paths(files)
    assert report.mismatches == []
    assert [fork.violates for fork in report.forks] == [model.expected for model in failing]
    assert len(replay_paths(files, REFERENCE).mismatches) == len(failing)


def test_every_variant_has_a_model(models):
    assert {model.variant for model in models.values()} - {""} == set(VARIANTS)


@pytest.mark.parametrize("name", ["published-table-1", "published-without-lag", "ep-ww-redundant"])
def test_a_passing_model_of_a_changed_rule_replays_on_its_variant(models, name):
    assert replay_traces(generate_traces(models[name])).mismatches == []


def edited(tmp_path, change):
    """A tour of one transaction's steps: Extract, Claim, ReadDirty and so on."""
    document = json.loads((SHIPPED / "pipeline-cases-0000.itf.json").read_bytes())
    change(document)
    (path := tmp_path / "edited.itf.json").write_text(json.dumps(document))
    return path


def test_a_mismatch_names_the_trace_step_action_field_and_both_values(eovkit, tmp_path):
    path = edited(tmp_path, lambda trace: trace["states"][2]["jobs"]["#map"][0][1].update(due="Apply"))
    run = eovkit("replay", path, "--json")
    assert (run.status, run.json["traces"], run.json["steps"]) == (1, 1, 2)
    assert run.json["mismatches"] == [
        {
            "trace": str(path),
            "step": 2,
            "action": "Claim 1:0",
            "field": "jobs[<<1, 0>>].due",
            "expected": '"Apply"',
            "actual": '"ReadDirty"',
        }
    ]


@pytest.mark.parametrize("model", ["pipeline-walks", "ordering-scenarios", "snapshot-cases", "system"])
def test_every_variable_is_compared(model):
    trace = read_trace(SHIPPED / f"{model}-0000.itf.json")
    for name in trace.states[0].keys() - {"action", "cue", "budget", "serial", "extracted"}:
        states = [*trace.states[:-1], trace.states[-1] | {name: other_than(trace.states[-1][name])}]
        (mismatch,) = replay_traces([dataclasses.replace(trace, states=states)]).mismatches
        assert (mismatch.step, mismatch.field[: len(name)]) == (len(states) - 1, name)


def other_than(value):
    if isinstance(value, frozenset):
        return value | {Record({"later": (9, 9)})}
    return Map({**value, (9, 9): next(iter(value.values()), 9)}) if isinstance(value, dict) else (*value, 9)


def test_a_step_that_is_not_enabled_is_refused(eovkit, tmp_path):
    run = eovkit("replay", edited(tmp_path, lambda trace: trace["states"][3]["action"].update(name="Apply")))
    assert run.status == 1
    assert "step 3, Apply 1:0" in run.out
    assert "refused: transaction 1:0 must read_dirty" in run.out


def test_a_counterexample_that_shows_no_fork_is_a_mismatch(tmp_path):
    path = edited(tmp_path, lambda trace: trace["#meta"]["eovkit"].update(violates="SameValidity"))
    (mismatch,) = replay_paths([path], Variant()).mismatches
    assert (mismatch.field, mismatch.actual) == ("SameValidity", "no fork, stall or leak")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda trace: trace.update(states=[]), "has no step to replay"),
        (lambda trace: trace.pop("vars"), "missing required field `vars`"),
        (lambda trace: trace["states"][1].pop("dirty"), "state 1 does not set the variable dirty"),
        (lambda trace: trace["vars"].remove("dirty"), "it has no 'dirty'"),
        (lambda trace: trace["states"][1].update(cursor=None), "state 1, variable cursor"),
        (lambda trace: trace["states"][1].update(action=7), "state 1 is not one of eovkit's specs"),
        (lambda trace: trace["#meta"]["eovkit"].update(version=2), "has trace format 2"),
        (lambda trace: trace["#meta"]["eovkit"].update(variant="os:system"), "Give that one with --variant"),
    ],
)
def test_an_unusable_trace_is_named_with_its_cause(eovkit, tmp_path, change, cause):
    run = eovkit("replay", path := edited(tmp_path, change))
    assert run.status == 2
    assert run.err.startswith(f"eovkit: {path}: ")
    assert cause in run.err


def test_replaying_no_trace_is_no_success(eovkit, tmp_path):
    assert eovkit("replay", tmp_path).status == 2
    assert eovkit("replay", tmp_path / "absent.itf.json").status == 2
    (tmp_path / "deep.itf.json").write_text('{"vars": ["x"], "states": [{"x": ' + "[" * 100_000 + "}]}")
    assert eovkit("replay", tmp_path).status == 2


def test_a_trace_in_a_folder_is_known_by_its_content_and_a_packed_one_is_refused(eovkit, tmp_path):
    trace = (SHIPPED / "h4c-idle-delete.itf.json").read_bytes()
    for name in ("one.itf.json", "two.json", "three"):
        (tmp_path / name).write_bytes(trace)
    (tmp_path / "settings.json").write_text('{"depth": 3}')
    assert eovkit("replay", tmp_path, "--json").json["traces"] == 3
    (tmp_path / "four.gz").write_bytes(gzip.compress(trace))
    run = eovkit("replay", tmp_path)
    assert run.status == 2
    assert "four.gz: is packed" in run.err


@pytest.mark.parametrize("command", ["replay", "view", "audit"])
def test_a_trace_as_tlc_prints_it_is_named_with_the_way_to_get_itf(eovkit, tmp_path, command):
    printed = "Error: The behavior up to this point is:\nState 1: <Initial predicate>\n/\\ x = 0\n"
    (path := tmp_path / "MC.out").write_text(f"Error: Invariant Small is violated.\n{printed}")
    run = eovkit(command, path)
    assert run.status == 2
    assert "a trace as TLC prints it" in run.err
    assert "eovkit traces" in run.err


@pytest.mark.parametrize("name", ["accepted", "nodes", "peers"])
def test_a_trace_is_of_the_area_that_it_names_whatever_its_variables(eovkit, tmp_path, name):
    def add_variable(trace):
        trace["vars"].append(name)
        trace["states"] = [state | {name: 0} for state in trace["states"]]

    run = eovkit("replay", path := edited(tmp_path, add_variable), "--json")
    assert (run.status, run.json["not_compared"]) == (0, [name])
    assert eovkit("view", path).out == eovkit("view", SHIPPED / "pipeline-cases-0000.itf.json").out.replace(
        "pipeline-cases-0000", "edited"
    )


def test_a_trace_that_names_no_area_is_known_by_its_variables():
    traces = list(map(read_trace, SHIPPED.glob("*.itf.json")))
    assert {trace.origin.area for trace in traces} == set(AREAS)
    for trace in traces:
        assert area_of(dataclasses.replace(trace, origin=None)).name == trace.origin.area


def test_the_table_has_every_area_of_the_specs_and_no_two_variants_share_a_name():
    folders = {path.name for path in SPEC.iterdir() if path.is_dir()} - {"lib", "logs", "proofs"}
    assert set(AREAS) == set(get_args(AreaName)) == folders
    assert len(VARIANTS) == sum(len(area.variants) for area in AREAS.values())


def test_a_fork_in_the_state_alone_names_the_key(eovkit, tmp_path):
    eovkit("specs", spec := tmp_path / "spec")
    (spec / "Mine.tla").write_text(
        "---- MODULE Mine ----\nEXTENDS WrongPipeline\nDeleteThenGuard ==\n"
        '  Case({A}, << <<Writes(Delete(A)), At(0, Setting(A, "Org2", Invoke(<<>>, Empty)))>> >>)\n====\n'
    )
    with (spec / "models.toml").open("a") as file:
        file.write('[models.mine]\nlike = "without-ww"\nmodule = "Mine"\nexpected = "RefinesValidation"\n')
        file.write('replace = { Starts = "DeleteThenGuard" }\n')
    assert "the key cc/a is" in eovkit("check", "mine", "--spec", spec).out
    assert eovkit("traces", "mine", "--spec", spec, "--out", tmp_path / "out").status == 0
    run = eovkit("replay", tmp_path / "out", "--json")
    assert (run.status, run.json["mismatches"]) == (0, [])
    assert "the key cc/a is" in run.json["forks"][0]["symptom"]


def test_a_trace_saved_by_an_editor_on_windows_replays(eovkit, tmp_path):
    text = json.dumps(json.loads((SHIPPED / "h4c-idle-delete.itf.json").read_bytes()), indent=2)
    (tmp_path / "COPY.ITF.JSON").write_text(text, encoding="utf-8-sig", newline="\r\n")
    run = eovkit("replay", tmp_path, "--json")
    assert (run.status, len(run.json["forks"])) == (0, 1)


def test_a_bug_in_a_variant_is_not_blamed_on_the_trace():
    class Typo(Pipeline):
        def flushed(self, number):
            return self.dirtty

    (mismatch,) = replay_paths([SHIPPED / "pipeline-walks-0000.itf.json"], Variant(Typo)).mismatches
    assert (mismatch.action, mismatch.actual.partition(":")[0]) == ("CleanUp", f"AttributeError at {__file__}")
