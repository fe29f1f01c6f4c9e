"""`view` draws what a trace holds, says what matters in it, and refuses what it cannot use."""

import json
import os
import re
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest

from eovkit.areas.sparse_block.replay import to_sparse_block
from eovkit.checking.check import CheckResult
from eovkit.checking.files import SPEC
from eovkit.checking.itf import read_trace
from eovkit.cli import view as cli
from eovkit.cli.output import exiting
from eovkit.viewer.graph import MOST_NODES, Graph, graph_figures
from eovkit.viewer.inputs import view
from eovkit.viewer.traces import summarise
from viewed import FOREIGN, FORK, HOSTILE, SHIPPED, drawn, edited, hostile_trace, shipped

MISHAPS = {"Omit", "Mislabel", "LoseVote"}


@pytest.fixture
def command(capsys):
    def command(*inputs, as_json=False, out=None, variant=None, spec=None, channel=None, step=None):
        with pytest.raises(SystemExit) as stop:
            exiting(cli.view)(list(map(str, inputs)), out, step, variant, spec, channel, json=as_json)
        return stop.value.code, *capsys.readouterr()

    return command


def sayings(shapes, pattern):
    present = (shape for shape in shapes if shape.mark != "gone")
    return {found.groups() for shape in present if (found := re.fullmatch(pattern, shape.says.strip()))}


def name_of(at):
    return "{}:{}".format(*at)


# What is drawn


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name.removesuffix(".itf.json"))
def test_every_shipped_trace_is_drawn_as_it_is(path):
    trace = read_trace(path)
    page, last = view(trace), len(trace.states) - 1
    expected = ("counterexample", last, last) if trace.origin.violates else ("trace", last, 0)
    assert (page.kind, page.steps, page.step) == expected
    assert trace.origin.violates in page.text()
    assert len(page.html()) < 20_000 + 2 * path.stat().st_size
    for step, state in enumerate(trace.states):
        for variable, check in CHECKS.items():
            if variable in state:
                check(state, drawn(page, step))
    if trace.origin.violates:
        assert alarms(drawn(page, last))
    else:
        assert not any(alarms(drawn(page, step)) for step in range(last + 1))
    for step, (before, state) in enumerate(pairwise(trace.states), start=1):
        if any(before[name] != state[name] for name in state.keys() - {"action", "cue", "budget"}):
            assert any(part.mark for parts in drawn(page, step).values() for part in parts), step


def alarms(panels):
    parts = [part for parts in panels.values() for part in parts if part.mark != "gone"]
    chips = [chip for part in parts for cell in getattr(part, "cells", ()) for chip in cell]
    return [part for part in parts + chips if getattr(part, "tone", "") == "alarm"]


def check_graph(state, panels):
    shapes = panels["Dependency graph"]
    arrows = sayings(shapes, r"(\S+) waits for (\S+): (.*)")
    assert {(later, earlier, kind) for later, earlier, kinds in arrows for kind in kinds.split()} == {
        (name_of(edge["later"]), name_of(edge["earlier"]), edge["kind"]) for edge in state["edges"]
    }
    assert sayings(shapes, r"(\S+) \w+") == {(name_of(at),) for at in state["waiting"]}
    workers = {row.cells[1][0].text for row in panels["Workers"]}
    assert workers - {"idle"} == set(map(name_of, state["jobs"]))
    dirty = [row for row in panels["State"] if row.mark != "gone" and row.cells[1][0].text != "none"]
    assert len(dirty) == len(state["dirty"])


def check_raft(state, panels):
    shapes = panels["Raft logs and messages in flight"]
    assert sayings(shapes, r"(\w+)\[(\d+)\] t(\d+) .*") == {
        (name, str(index), str(entry["term"]))
        for name, node in state["nodes"].items()
        for index, entry in enumerate(node["log"], start=node["snapshot"]["index"] + 1)
    }
    assert sayings(shapes, r"(\w+) commit (\d+)") == {
        (n, str(node["commit"])) for n, node in state["nodes"].items()
    }
    assert sayings(shapes, r"(\w+) -> (\w+): (\w+).*") == {
        (message["sender"], message["receiver"], message["kind"]) for message in state["network"]
    }


def check_votes(state, panels):
    arrows = sayings(panels["Peers and votes in flight"], r"(\w+) -> (\w+): (\S+) .*: (.*)")
    assert {(to, at, verdict == "passes") for _, to, at, verdict in arrows} == {
        (to, name_of(vote["at"]), vote["form"] == "VALID" and not vote["unmet"] and not vote["read"])
        for to, vote in ((message["to"], message["vote"]) for message in state["network"])
    }


def check_proof(state, panels):
    for sent in state["inFlight"]:
        block, shapes = to_sparse_block(sent["message"]), panels["Merkle trees"]
        for place, digest in sayings(shapes, r"bodies \S+: proof (\d+) ([0-9a-f]+)"):
            assert block.proof[int(place) - 1].hex().startswith(digest)
        assert sayings(shapes, r"bodies (\d+): tx .*") == {
            (str(s),) for s in block.bodies if s < len(block.labels)
        }
        message = sent["message"]
        covered = tuple(leaf["item"] for leaf in message["header"]["data"]["labels"])
        if state["action"]["name"] == "Offer" and covered == message["labels"]:
            assert sayings(shapes, r"data hash (\w+), as in the header") == {(block.header.data_hash.hex()[:6],)}


CHECKS = {"edges": check_graph, "nodes": check_raft, "peers": check_votes, "inFlight": check_proof}


def test_a_vote_comes_from_the_peer_that_cast_it():
    trace = read_trace(shipped("commit-walks-0000"))
    page, casts = view(trace), 0
    for step, (before, state) in enumerate(pairwise(trace.states), start=1):
        if state["action"]["name"] == "Vote" and state["network"] - before["network"]:
            new = [shape for shape in drawn(page, step)["Peers and votes in flight"] if shape.mark == "new"]
            assert sayings(new, r"(\w+) -> .*") == {(state["action"]["peer"],)}
            casts += 1
    assert casts > 3


def test_an_edge_is_lacking_only_where_the_rules_are_wrong():
    assert "1:1 should wait for 1:0, but lacks pw" in view(FORK, step=2).text()
    assert "lacks" not in view(shipped("pipeline-walks-0000")).html().partition("</script>")[0]


def test_the_graph_stays_in_place():
    page = view(shipped("pipeline-walks-0000"))
    shapes = (shape for step in range(page.steps) for shape in drawn(page, step)["Dependency graph"])
    places = {(shape.key, shape.x, shape.y) for shape in shapes}
    assert len(places) == len({key for key, _, _ in places}) > 10


def test_a_long_and_wide_graph_is_laid_out_in_parts():
    def chain_from(first):
        nodes = [(1, slot) for slot in range(first, first + 30)]
        return Graph(dict.fromkeys(nodes, ("ready", "plain")), [(b, a, "ww") for a, b in pairwise(nodes)])

    figures = list(graph_figures([chain_from(first) for first in range(200)]))
    assert len(figures) == 200
    assert max(len(figure.parts) for figure in figures) < 3 * MOST_NODES
    assert f"{30 - MOST_NODES} more are waiting" in figures[-1].note


def test_only_what_a_step_changed_is_marked():
    marked = [line for line in view(FORK, step=7).text().splitlines() if line[:1] in ("+", "~", "-")]
    assert [line.split()[:3] for line in marked] == [["+", "a", "v"], ["~", "2", "1:1"]]


def test_a_long_trace_grows_the_page_in_proportion():
    trace = read_trace(shipped("ordering-walks-0000"))
    bare, short, long = (len(view(replace(trace, states=trace.states[:count])).html()) for count in (1, 60, 240))
    assert long - bare < 6 * (short - bare)


# What it says


def test_a_counterexample_says_what_it_breaks_and_how(models):
    result = CheckResult(models["h3b-insert-overtakes-range"], "SameValidity", 1, 0, "TLC", read_trace(FORK))
    text = repr(view(result))
    assert "Breaks SameValidity" in text
    assert "transaction 1:0 is PHANTOM_READ_CONFLICT, but VALID on a serial peer" in text
    assert re.search(r"1:0 .* ✗ PHANTOM_READ_CONFLICT +VALID", text)


@pytest.mark.parametrize(
    ("name", "patterns"),
    [
        (
            "h3b-insert-overtakes-range",
            [
                "1:1 should wait for 1:0, but lacks pw",
                "pw: the later one writes in a range that the earlier scans",
                "saw a = v @1:1, not none",
                "departs first at step 2, Extract 1:1",
            ],
        ),
        ("h1a-fate-kills-fresh-get", ["not judged: it got this code at step 7, when 1:0 left the graph"]),
        ("h2b-upgrade-rejects-earlier-call", ["Fabric 1.4 gives", "1:0 .* ✗ VALID CHAINCODE_VERSION_CONFLICT"]),
        ("h2c-stale-upgrade-rejects-call", ["Fabric 1.4 gives", "2:1 .* ✗ VALID CHAINCODE_VERSION_CONFLICT"]),
        ("h5a-clean-up-by-key", ["saw a = v @1:0, not v @2:0", "16 CleanUp <- departs"]),
        ("leaked-tombstones", ["✗ deleted @1:0, left by the clean-up"]),
        ("window-holds-results", ["1:1 .* ✗ stuck outside the window of 1"]),
        ("lost-update", ["a ✗ v @0:0, should be v @1:0"]),
        ("early-cut", [r"n2\[5\] t2 block 2: e3, parent 1: e2", r"✗ n2\[4\] a second block 1"]),
        ("block-stored-twice", ["✗ n3 store #2 a second block 1"]),
        ("commit-by-counting", [r"✗ n3\[1\] n1 has committed another entry here"]),
        ("forgotten-vote", ["✗ n2 it has forgotten that it voted for n1 in term 1"]),
        ("h6a-hidden-match", ["bodies 0: hidden, though it matches the filter ✗", "✗ slot 0: hidden"]),
        ("h6b-unbound-ids", [r"✗ 1\(b\), should be 2\(b\)"]),
        ("h6b-false-id-forks", ["the sender gives 1:0 a false id", "✗ the peer takes the block"]),
        ("h8b-early-vote-dropped", ["✗ the vote comes before its block, and is dropped"]),
        ("h8d-first-invalid-wins", ["✗ dd: no vote, yet decided"]),
        ("h8e-uncovered-contract", ["✗ ee: no vote, and no peer holds it"]),
        ("h9b-deferred-skipped", ["a ✗ none, should be v @1:0"]),
    ],
)
def test_a_counterexample_opens_with_its_cause_in_sight(name, patterns):
    text = re.sub(" +", " ", view(shipped(name)).text())
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == []


def test_a_summary_holds_codes_against_the_fabric_that_the_model_names():
    lines = summarise(read_trace(shipped("h2b-upgrade-rejects-earlier-call")))
    assert "VALID, where Fabric 1.4 gives CHAINCODE_VERSION_CONFLICT" in lines[0]


def test_a_lie_or_a_loss_is_marked_even_where_it_changes_no_peer():
    seen = set()
    for trace in map(read_trace, map(shipped, ["system-0000", "system-workers-0000", "commit-walks-0000"])):
        steps = {state["action"]["name"]: step for step, state in enumerate(trace.states)}
        page = view(replace(trace, states=trace.states[: max(steps.get(name, 1) for name in MISHAPS) + 1]))
        for name in MISHAPS & steps.keys():
            (new,) = (row for row in drawn(page, steps[name])["Mishaps so far"] if row.mark == "new")
            assert name in new.cells[1][0].text
            seen.add(name)
    assert seen == MISHAPS


def test_a_failed_replay_opens_at_its_mismatch():
    page = view(FORK, variant="reference")
    assert (page.kind, page.step) == ("mismatch", 2)
    assert re.search(r'field +edges\n +spec +\{\}\n +Python +.*"pw"', page.text())


def test_a_lasso_is_marked():
    trace = read_trace(shipped("h8b-early-vote-dropped"))
    text = view(trace).text()
    assert "for ever" in text
    assert re.search(rf"\b{trace.loop}  .*<- .*loop", text)


def test_a_variant_that_only_its_owner_has_is_not_loaded():
    trace = edited(FORK, '"ranges-without-gaps"', '"mine:RULES"')
    assert "give the variant mine:RULES with --variant" in view(trace).text()


def test_a_foreign_trace_shows_its_variables(tmp_path):
    (path := tmp_path / "boat.itf.json").write_text(json.dumps(FOREIGN))
    text = view(path, step=1).text()
    assert re.search(r'^~ bank\["E"\] +\{\}\n~ bank\["W"\] +\{"goat"\}$', text, re.MULTILINE)
    assert re.search(r"^  size +1", text, re.MULTILINE)


def test_hostile_text_in_a_trace_stays_text():
    page = view(hostile_trace())
    assert HOSTILE.replace("\x1b", "\\x1b").replace("\n", "\\n") in page.text()
    assert "\x1b" not in page.text() + page.html()
    assert "<img" not in page.html() + page._repr_html_()


# The command


def test_view_prints_text_or_writes_a_page(command, tmp_path):
    status, out, _ = command(FORK, step=8)
    assert (status, out) == (0, view(FORK, step=8).text() + "\n")
    page = tmp_path / "fork.html"
    assert command(FORK, out=page) == (0, f"Wrote {page}. It opens at step 13 of 13.\n", "")
    assert page.read_text() == view(FORK).html()
    _, out, _ = command(FORK, out=page, as_json=True)
    assert json.loads(out) == {
        "file": str(page),
        "kind": "counterexample",
        "steps": 13,
        "step": 13,
        "left_out": [],
    }


def test_a_model_shows_its_counterexample():
    assert "Breaks SameValidity" in view("h3b-insert-overtakes-range").text()


@pytest.mark.long
def test_a_model_that_holds_shows_a_walk():
    assert "matches the spec at every step" in view("validation-walks").text()


@pytest.mark.long
def test_an_edited_spec_shows_the_counterexample_that_it_now_has(tmp_path):
    spec = shutil.copytree(SPEC, tmp_path / "spec")
    module = spec / "pipeline" / "Dependencies.tla"
    module.write_text(re.sub(r'.*\{"pw" : .*\n', "", module.read_text()))
    assert "should wait for" in view("pipeline-cases", spec=spec).html()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"jobs",', "", r"state 0 .*it has no 'jobs'"),
        ('"due":"Apply"', '"due":7', r"state 6, variable jobs, is not as in eovkit's specs"),
        ('"waiting":{"#set":[]}', '"waiting":3', r"state 0"),
        ('"vars"', '"loop":99,"vars"', "loops to state 99"),
        ('"states":[', '"states":[],"others":[', "has no state"),
        ('"states":[', '"states":', "not an ITF trace"),
    ],
)
def test_a_damaged_trace_is_refused(command, tmp_path, old, new, message):
    (path := tmp_path / "damaged.itf.json").write_text(FORK.read_text().replace(old, new))
    status, out, err = command(path)
    assert (status, out) == (2, "")
    assert re.search(rf"{re.escape(str(path))}: .*{message}", err)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (["nowhere/x.itf.json"], {}, "no such file"),
        (["h3b"], {}, "Did you mean h3b-insert-overtakes-range?"),
        ([FORK], {"step": 14}, "Its steps are 0 to 13"),
        ([FORK], {"channel": "ch"}, "--channel does not apply to a trace"),
        ([], {}, "give either an INPUT or --peer ADDRESS"),
        ([FORK], {"variant": "nobody's"}, "there is no variant"),
        ([FORK, FORK], {}, "only logs can be drawn together"),
        ([FORK.parent], {}, "is a folder of traces"),
    ],
)
def test_view_refuses_unusable_arguments(command, inputs, options, message):
    status, _, err = command(*inputs, **options)
    assert status == 2
    assert message in err


def test_no_input_is_overwritten(command, tmp_path):
    trace = shutil.copy(FORK, tmp_path / "fork.itf.json")
    (tmp_path / "soft.html").symlink_to(trace)
    os.link(trace, tmp_path / "hard.html")
    for source in (trace, tmp_path):
        for out in (trace, tmp_path / "soft.html", tmp_path / "hard.html"):
            status, _, err = command(source, out=out)
            assert status == 2
            assert "would be overwritten" in err
    assert trace.read_bytes() == FORK.read_bytes()
