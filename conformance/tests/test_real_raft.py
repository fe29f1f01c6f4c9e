"""`check-log` accepts what etcd's Raft does, and rejects what goes further than is safe."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import pytest

from eovkit.ledger.errors import InputError
from eovkit.logs.check import check_logs
from eovkit.node.events.ordering_events import OrderingEvent
from eovkit.ordering.blocks import Kind

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "reference" / "event-logs.md").read_text()


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def write(file, lines):
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


# A log that is written from the docs


@pytest.fixture
def example():
    (text,) = re.findall(r"^```jsonl\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    return [json.loads(line) for line in text.splitlines()]


def test_the_orderers_log_in_the_docs_is_accepted_and_drawn(example, tmp_path, eovkit):
    write(tmp_path / "n1.jsonl", example)
    run = eovkit("view", tmp_path / "n1.jsonl")
    assert run.status == 0
    assert f"The specs allow all {len(example) - 1} events" in run.out


@pytest.mark.parametrize(
    "ending",
    [
        lambda start, quiet, full: [quiet],
        lambda start, quiet, full: [quiet, start, full],
        lambda start, quiet, full: [*[quiet] * 4, full],
    ],
    ids=["the end", "a restart", "four steps"],
)
def test_a_step_may_not_leave_its_state_unreported_until(ending, example, tmp_path):
    header, start, quiet, full, *_ = example
    write(tmp_path / "n1.jsonl", [header, start, *ending(start, quiet, full)])
    with pytest.raises(InputError, match=r"n1.jsonl:3: this step has no `state`, so one of the next 3 steps"):
        check_logs([tmp_path])


@pytest.mark.parametrize("later", [{"term": 2}, {"vote": "n1"}, {"commit": 0}, {"last_block": 1}], ids=str)
def test_a_used_disk_does_not_pass_for_a_preamble(later, example, tmp_path):
    example[1]["state"] |= later
    write(tmp_path / "n1.jsonl", example)
    with pytest.raises(InputError, match=r"n1.jsonl:2: the log must begin when the orderer's disk is new"):
        check_logs([tmp_path])


# Logs of the library


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Runs the library with some options, and returns the folder of its logs."""
    if not shutil.which("go"):
        pytest.skip("it needs Go")
    program = tmp_path_factory.mktemp("go") / "logged"
    source = ROOT / "conformance" / "adapters" / "etcd-raft" / "logged"
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program], cwd=source, check=True)

    def run(**options):
        folder = tmp_path_factory.mktemp("logs")
        subprocess.run(
            [program, f"-out={folder}", *(f"-{name}={one}" for name, one in options.items())], check=True
        )
        return folder

    return run


def habits_in(lines):
    """What a node did that the reference never does."""
    sent_up_to, before = {}, {}
    for line in lines:
        sent, got, state = line.get("sent", {}), line.get("message", {}), line.get("state", before)
        if got.get("kind") in ("Accepted", "Rejected") or state["role"] != "leader":
            sent_up_to.pop(got.get("sender"), None)
        if sent.get("kind") == "Append" and sent["entries"]:
            if sent_up_to.get(sent["receiver"]) == sent["index"]:
                yield "sends ahead"
            sent_up_to[sent["receiver"]] = sent["index"] + len(sent["entries"])
        if sent.get("kind") == "Snapshot" and sent["snapshot"]["index"] > state["snapshot_index"]:
            yield "keeps entries behind its snapshot"
        if got.get("kind") == "Vote" and got["term"] > state["term"]:
            yield "ignores a later term"
        if (
            got.get("kind") in ("PreVote", "Vote")
            and sent.get("kind") == "Outdated"
            and got["term"] >= sent["term"]
        ):
            yield "refuses a vote"
        if got.get("kind") == "Heartbeat" and state["commit"] > before["commit"]:
            yield "commits on a heartbeat"
        if line["event"] == "ordering.campaign" and before["role"] == "follower":
            yield "stands without pre-votes"
        if line["event"] == "ordering.step_down" and before["role"] == "leader":
            yield "gives up leading"
        if "config" in line.get("envelope", {}):
            yield "changes the consenters"
        before = state


@pytest.mark.live
def test_the_logs_of_etcds_raft_are_accepted_through_faults(logged):
    folder = logged(seed=1, runs=4, turns=3000)
    report = check_logs([folder])
    assert (report.rejections, len(report.checks)) == ([], 4)
    logs = [lines_of(file)[1:] for file in folder.iterdir()]
    events = [line for lines in logs for line in lines]
    # Its blocks hold one envelope each, and clients go to the leader.
    unused = {kind.__struct_config__.tag for kind in get_args(OrderingEvent)} - {line["event"] for line in events}
    assert unused == {"ordering.cut_on_timeout"}
    kinds = {line["message"]["kind"] for line in events if "message" in line}
    assert kinds == {*get_args(Kind), "Heartbeat"} - {"Forward"}
    assert {habit for lines in logs for habit in habits_in(lines)} == {
        "sends ahead",
        "keeps entries behind its snapshot",
        "ignores a later term",
        "refuses a vote",
        "commits on a heartbeat",
        "stands without pre-votes",
        "gives up leading",
        "changes the consenters",
    }


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5, 105, 20))
def test_a_hundred_more_runs_of_etcds_raft_are_accepted(seed, logged):
    report = check_logs([logged(seed=seed, runs=20, turns=3000)])
    assert (report.rejections, len(report.checks)) == ([], 20)


@pytest.mark.live
@pytest.mark.parametrize("seed", [1, *map(long, range(3, 13, 2))])
@pytest.mark.parametrize(
    ("wrong", "event", "field"),
    [
        ("loses-vote", "ordering.start", "state.vote"),
        ("loses-log", "ordering.start", "entries"),
        ("installs-first", "ordering.receive", "state."),
    ],
)
def test_an_orderer_that_misuses_etcds_raft_is_rejected(wrong, event, field, seed, logged):
    right, folder = logged(seed=seed, turns=3000), logged(seed=seed, turns=3000, wrong=wrong)
    # In some runs the fault gets no chance, as when no snapshot is sent.
    shows = any(file.read_bytes() != (right / file.name).read_bytes() for file in folder.iterdir())
    assert shows or seed != 1
    found = [(one.event, one.field[: len(field)]) for one in check_logs([folder]).rejections]
    assert found == [(event, field)] * shows


def sends(kind):
    return lambda line: line.get("sent", {}).get("kind") == kind


def holds_back_commit(line):
    return sends("Heartbeat")(line) and line["sent"]["commit"] < line["state"]["commit"]


def refuses_vote(line):
    return sends("Outdated")(line) and line.get("message", {}).get("kind") == "Vote"


# The first event that suits gets these fields in what it sent, given its state.
LIES = {
    "heartbeat": (holds_back_commit, lambda state: {"commit": state["commit"]}, "what the peer has acknowledged"),
    "commit": (sends("Append"), lambda state: {"commit": state["commit"] - 1}, "sent.commit"),
    "stretch": (sends("Append"), lambda state: {"index": state["last_index"] + 1}, "the entries are in its log"),
    "entry": (sends("Append"), lambda state: {"entries": [[99, None]]}, "sent.entries[0].term"),
    "ack": (sends("Rejected"), lambda state: {"kind": "Accepted", "index": state["commit"] + 1}, "sent."),
    "hint": (sends("Rejected"), lambda state: {"index": 10_000}, "sent.index"),
    "vote": (refuses_vote, lambda state: {"kind": "Voted"}, "sent"),
    "term": (sends("Outdated"), lambda state: {"term": state["term"] + 1}, "sent"),
}


@pytest.mark.live
@pytest.mark.parametrize("lie", ["heartbeat", "ack", *map(long, sorted(LIES.keys() - {"heartbeat", "ack"}))])
def test_one_false_message_in_a_log_of_etcds_raft_is_rejected_at_its_line(lie, logged):
    suits, fields, reason = LIES[lie]
    seed = 9 if lie == "vote" else 1  # few runs refuse a vote
    logs = {file: lines_of(file) for file in sorted(logged(seed=seed, turns=3000).iterdir())}
    file, number, line = next(
        (file, number, line) for file in logs for number, line in enumerate(logs[file], 1) if suits(line)
    )
    line["sent"] |= fields(line["state"])
    write(file, logs[file])
    (rejection,) = check_logs([file.parent]).rejections
    assert (rejection.file, rejection.line) == (str(file), number)
    assert reason in str(rejection)
