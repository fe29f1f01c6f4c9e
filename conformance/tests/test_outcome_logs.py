"""Logs of outcomes: correct nodes of any design pass, and each wrong outcome is named.

The runs of a group are channels of the same logs, so that TLC starts once for them all.
"""

import json
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from msgspec import to_builtins

from eovkit.areas.ordering.replay import OrderingDriver, symbolic_hash, to_envelope
from eovkit.areas.table import SEEDED_FAULTS
from eovkit.areas.validation.chains import ledger_of
from eovkit.areas.validation.variants import VARIANTS
from eovkit.checking.files import SPEC, TRACES
from eovkit.checking.itf import read_trace
from eovkit.logs.check import check_logs
from eovkit.logs.outcomes.peers import MOST_KEYS_IN_A_TRANSACTION
from eovkit.replay.player import variant_named_in
from eovkit.suite.vectors import load_vectors
from multiversion import NAMESPACES, Validator, name_of, workload

SAMPLES = TRACES / "outcomes"
PAGE = (SPEC.parent / "docs" / "reference" / "outcome-logs.md").read_text()
SCHEMA = Draft202012Validator(json.loads((TRACES / "vectors" / "outcomes.schema.json").read_text()))
VALID, STALE, PHANTOM = "VALID", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT"


def write_logs(folder, runs):
    files = defaultdict(list)
    for channel, nodes in runs.items():
        for node, lines in nodes.items():
            files[node] += [line | {"channel": channel} for line in lines]
    for node, lines in files.items():
        text = "".join(json.dumps(line) + "\n" for line in [{"format": 1, "node": node}, *lines])
        (folder / f"{node}.jsonl").write_text(text)
    return folder


def judge(folder, runs, **options):
    """For each channel, its breaches by node, and what was not checked."""
    report = check_logs([write_logs(folder, runs)], **options)
    breaches, unchecked = {channel: {} for channel in runs}, {channel: [] for channel in runs}
    for check in report.checks:
        if check.rejection:
            breaches[check.channel][check.nodes[0]] = check.rejection
    for one in report.unchecked:
        unchecked[one.channel].append(f"{one.what}: {one.count}")
    return breaches, unchecked


# Small stories. The line that breaks a promise has a note: the promise, the key, and some words of the reason.


def event(name, *names):
    return lambda *values, **fields: {"event": name, **dict(zip(names, values, strict=False)), **fields}


start, got = event("peer.start", "height", "state"), event("peer.block", "block", "transactions")
commit, query = event("peer.commit", "block", "codes", "writes"), event("peer.query", "reads")
begin, store = event("orderer.start", "height"), event("orderer.store", "block", "envelopes", "hash", "previous")
submit, lead = event("orderer.submit", "id"), event("orderer.lead", "term", "leader")
sync = event("peer.sync", "height")


def wrong(line, promise, key=None, words=""):
    return line | {"note": [promise, key, words]}


def row(key, value=None, *version, **fields):
    return {"key": key, "value": value, "version": version or None, **fields}


def get(key, *version, **fields):
    return {"key": key, "version": version or None, **fields}


def put(name, key, value, reads=(), namespace="", **fields):
    return {"id": name, "reads": reads, "writes": [{"namespace": namespace, "key": key, "value": value}], **fields}


A0, A1, B2 = row("a", "0", 0, 0), row("a", "1", 1, 0), row("b", "2", 2, 0)
T1, T2, LATE = put("t1", "a", "1", [get("a", 0, 0)]), put("t2", "b", "2"), put("t3", "c", "3", [get("a", 0, 0)])
SCAN = {"id": "t4", "ranges": [{"start": "a", "end": "c", "results": [get("a", 1, 0)]}]}
GOT = [start(1, [A0]), got(1, [T1])]
ONE = [*GOT, commit(1, [VALID], [A1])]
TWO = [*ONE, got(2, [T2]), commit(2, [VALID], [B2])]
LOOSE = [*GOT, commit(1, [VALID], [A1], synced=False)]
BOTH = SCAN | {"reads": [get("b")]}
ORDERED = [begin(1), submit("t1"), submit("t2"), store(1, ["t1"], "h1", "h0")]
CHAIN = [*ORDERED, store(2, ["t2"], "h2", "h1")]
BIG = 2**64 - 2

X0, X1 = (row("k", str(n), n, 0, namespace="x") for n in range(2))
CROSS = [put("t1", "k", "1", namespace="x"), put("t2", "k", "2", [get("k", 0, 0, namespace="x")], "y")]
FRESH = [CROSS[0], put("t2", "k", "2", [get("j", namespace="x")], "y")]


def sparse(namespace, transactions, codes, writes=(), note=None):
    first = start(1, [X0] * (namespace == "x"), namespaces=[namespace])
    return [first, got(1, transactions), commit(1, codes, writes, note=note)]


def peer(*lines):
    return {"p": lines}


STORIES = {
    "stale read": peer(
        *ONE, got(2, [LATE]), wrong(commit(2, [VALID], [row("c", "3", 2, 0)]), "Serializable", "a")
    ),
    "phantom": peer(*TWO, got(3, [SCAN]), wrong(commit(3, [VALID]), "Serializable", "b", "read b as absent")),
    "needless refusal": peer(*GOT, wrong(commit(1, [STALE]), "Justified", "a")),
    "wrong code": peer(*TWO, got(3, [SCAN]), wrong(commit(3, [STALE]), "Justified", "b", "another reason")),
    "made-up code": peer(*GOT, wrong(commit(1, ['") /\\ TRUE']), "Justified")),
    "misspelt code": peer(*ONE, got(2, [LATE]), wrong(commit(2, ["CONFLICT"]), "Justified", None, STALE)),
    "no policy to fail": peer(*GOT, wrong(commit(1, ["ENDORSEMENT_POLICY_FAILURE"]), "Justified")),
    "flaw": peer(
        *ONE, got(2, [T2 | {"flaw": "ENDORSEMENT_POLICY_FAILURE"}]), commit(2, ["ENDORSEMENT_POLICY_FAILURE"])
    ),
    "flaw overlooked": peer(
        *ONE, got(2, [T2 | {"flaw": "BAD_RWSET"}]), wrong(commit(2, [VALID], [B2]), "Authorised")
    ),
    "valid twice": peer(*TWO, got(3, [T2]), wrong(commit(3, [VALID], [row("b", "2", 3, 0)]), "ValidOnce")),
    "id from before the log": peer(start(2, used_ids=["t2"]), got(2, [T2]), commit(2, ["DUPLICATE_TXID"])),
    "lost write": peer(*GOT, wrong(commit(1, [VALID]), "Serializable", "a", "does not write")),
    "extra write": peer(*GOT, wrong(commit(1, [VALID], [A1, row("z", "1", 1, 0)]), "Serializable", "z")),
    "extra delete": peer(*GOT, wrong(commit(1, [VALID], [A1, row("z")]), "Serializable", "z")),
    "empty value deletes": peer(*ONE, got(2, [put("t2", "a", "")]), commit(2, [VALID], [row("a", None, 2, 0)])),
    "empty value kept": peer(
        *ONE, got(2, [put("t2", "a", "")]), wrong(commit(2, [VALID], [row("a", "", 2, 0)]), "Serializable", "a")
    ),
    "empty value recovered": peer(*ONE, wrong(start(2, [A1, row("z", "", 1, 0)]), "Serializable", "z", "empty")),
    "a transaction's range in any order": peer(
        *TWO,
        got(3, [{"id": "t4", "ranges": [{"results": [get("b", 2, 0), get("a", 1, 0)]}]}]),
        commit(3, [VALID]),
    ),
    "extra version": peer(*GOT, wrong(commit(1, [VALID], [A1, row("a", "9", 0, 5)]), "Serializable", "a")),
    "wrong value": peer(*GOT, wrong(commit(1, [VALID], [row("a", "2", 1, 0)]), "Serializable", "a")),
    "wrong version": peer(*GOT, wrong(commit(1, [VALID], [row("a", "1", 2**32 + 1, 0)]), "Serializable", "a")),
    "large numbers": {
        "o": [begin(BIG), lead(BIG), submit("t2"), store(BIG, ["t2"])],
        "n": [begin(BIG), lead(BIG - 2**32)],
        "p": [start(BIG), got(BIG, [T2]), commit(BIG, [VALID], [row("b", "2", BIG, 0)]), start(BIG + 1)],
    },
    "null lists": peer(
        start(0, None),
        got(0, None),
        commit(0, None),
        got(1, [{"id": "t", "reads": None}]),
        commit(1, [VALID], None),
    ),
    "blocks early and twice": peer(
        start(1, [A0]), got(2, [T2]), got(1, [T1]), got(2, [T2]), commit(1, [[VALID], [VALID]], [B2, A1])
    ),
    "skipped block": peer(*GOT, got(2, [T2]), wrong(commit(2, [VALID], [B2]), "Grows")),
    "committed twice": peer(*ONE, wrong(ONE[-1], "Grows")),
    "block never got": peer(*ONE, wrong(TWO[-1], "Grows")),
    "too many codes": peer(*GOT, wrong(commit(1, [VALID, VALID], [A1]), "Grows")),
    "no code": peer(*ONE, got(2, [T2]), wrong(commit(2, [None]), "Grows")),
    "old query": peer(
        *TWO, query([A0, get("b")]), query([A1, get("b")], height=2), query([{"key": "b", "value": "2"}])
    ),
    "query too old": peer(*TWO, wrong(query([A0], min_height=2), "OneState", "a")),
    "query at another height": peer(*TWO, wrong(query([B2], height=2), "OneState", "b")),
    "torn query": peer(*TWO, wrong(query([A0, B2]), "OneState", "a", "no one height from 1 to 3")),
    "future query": peer(*ONE, got(2, [T2]), wrong(query([B2]), "OneState", "b"), TWO[-1]),
    "future height": peer(*ONE, wrong(query([A1], height=3), "OneState")),
    "old query, one wrong key": peer(*TWO, wrong(query([A0, get("b"), row("z", "1", 0, 0)]), "OneState", "z")),
    "query's value": peer(*ONE, wrong(query([row("a", "0", 1, 0)]), "OneState", "a")),
    "query misses a key": peer(*TWO, wrong(query(ranges=[{"results": [B2]}]), "OneState", "a")),
    "query stops early": peer(*TWO, query(ranges=[{"end": "a", "exhausted": False, "results": [A1]}], height=3)),
    "query past its end": peer(*TWO, wrong(query(ranges=[{"end": "b", "results": [A1, B2]}]), "OneState", "b")),
    "query out of order": peer(*TWO, wrong(query(ranges=[{"results": [B2, A1]}]), "OneState", "a", "order")),
    "query gives a tombstone": peer(*ONE, wrong(query(ranges=[{"results": [A1, row("b")]}]), "OneState", "b")),
    "query of another's namespace": peer(
        *sparse("x", CROSS, [VALID, STALE], [X1]), wrong(query([get("k", namespace="y")]), "OneState", "k")
    ),
    "query of a lost commit": peer(*LOOSE, start(1), wrong(query([A1]), "OneState", "a")),
    "unsynced tail": peer(*LOOSE, start(1, [A0]), *ONE[1:], start(2, [A1])),
    "lost block": peer(*ONE, wrong(start(1), "Grows", None, "lost block 1")),
    "lost after a sync": peer(*LOOSE, sync(), wrong(start(1), "Grows")),
    "changed block": peer(*LOOSE, start(1), wrong(got(1, [put("t1", "a", "5", T1["reads"])]), "SameChain", "a")),
    "changed code": peer(*LOOSE, start(1), wrong(commit(1, [STALE]), "Deterministic")),
    "changed write": peer(*LOOSE, start(1), wrong(commit(1, [VALID]), "Serializable", "a")),
    "lost row": peer(*TWO, wrong(start(3, [A1]), "Serializable", "b")),
    "restart past a block": peer(*ONE, wrong(start(3), "Grows", None, "never got block 2")),
    "snapshot": {"p": TWO, "q": [*ONE, start(3, [A1, B2]), got(3, [SCAN]), commit(3, [PHANTOM])]},
    "late joiner": {"p": TWO, "q": [start(3), got(3, [T2]), commit(3, ["DUPLICATE_TXID"])]},
    "wrong snapshot": {"p": TWO, "q": [wrong(start(2, [A0]), "Serializable", "a"), *TWO[3:]]},
    "other genesis": {"p": ONE, "q": [wrong(start(1, [A0, row("z", "0", 0, 0)]), "Serializable", "z"), *ONE[1:]]},
    "either reason": peer(*TWO, got(3, [BOTH]), commit(3, [PHANTOM])),
    "different reasons": {
        "p": [*TWO, got(3, [BOTH]), wrong(commit(3, [PHANTOM]), "Deterministic")],
        **dict.fromkeys("qr", (*TWO, got(3, [BOTH]), commit(3, [STALE]))),
    },
    "the wrong peer is no witness": {"p": [*GOT, wrong(commit(1, [STALE]), "Justified", "a")], "q": ONE},
    "different blocks": {"p": TWO, "q": [*ONE, wrong(got(2, [LATE]), "SameChain", None, "index 0 is t3 here")]},
    "sparse": {
        "p": sparse("x", CROSS, [VALID, STALE], [X1]),
        "q": sparse("y", [{"id": "t1"}, CROSS[1]], [None, STALE]),
    },
    "sparse, needless refusal": {
        "p": sparse("x", FRESH, [VALID, STALE], [X1], note=["Justified", "j", ""]),
        "q": sparse("y", FRESH, [None, STALE], note=["Justified", None, ""]),
    },
    "sparse, left out": {
        "p": sparse("y", CROSS, [VALID, STALE]),
        "q": sparse("x", [{"id": "t1"}, CROSS[1]], [None, STALE], note=["Grows", None, "concerns this peer"]),
    },
    "cluster": {
        "n": [begin(1), lead(1, "o"), submit("t1"), *CHAIN[3:]],
        "o": [*CHAIN, lead(1), lead(1)],
        "p": TWO,
    },
    "no terms or hashes": {"o": [*ORDERED[:3], store(1, ["t1", "t1"]), store(2, ["t1"])]},
    "genesis": {"o": CHAIN, "p": [start(0), got(0, [T2]), commit(0, [VALID], [row("b", "2", 0, 0)])]},
    "only some orderers": {"o": [begin(1, nodes=["n", "o"]), *CHAIN[1:]]},
    "two leaders": {"n": [*ORDERED, lead(7)], "o": [begin(1), wrong(lead(7), "OneLeader", None, "term 7")]},
    "fork": {"m": [begin(1), wrong(store(1, ["t2"]), "SameChain")], "n": ORDERED, "o": ORDERED},
    "other hash": {"n": ORDERED, "o": [begin(1), wrong(store(1, ["t1"], "h9", "h0"), "SameChain")]},
    "gap": {"o": [*ORDERED, wrong(store(2**32 + 2, ["t2"], "h2", "h1"), "Linked")]},
    "invented": {"o": [*ORDERED, wrong(store(2, ["t2", "t9"], "h2", "h1"), "OnlySubmitted", None, "t9")]},
    "stored before it came": {"o": [*ORDERED, wrong(store(2, ["t9"], "h2", "h1"), "OnlySubmitted"), submit("t9")]},
    "constant hash": {"o": [*ORDERED, wrong(store(2, ["t2"], "h1", "h1"), "Linked", None, "same hash")]},
    "empty block": {"o": [*ORDERED, wrong(store(2, [], "h2", "h1"), "OnlySubmitted")]},
    "broken link": {"o": [*ORDERED, wrong(store(2, ["t2"], "h2", "h0"), "Linked")]},
    "missing link": {"o": [*ORDERED, wrong(store(2, ["t2"], "h2"), "Linked")]},
    "link across nodes": {"n": [begin(2), wrong(store(2, ["t2"], "h2", "h0"), "Linked")], "o": ORDERED},
    "orderer loses a block": {"o": [*CHAIN, wrong(begin(2), "Grows")]},
    "orderer's tail": {"o": [*ORDERED, CHAIN[-1] | {"synced": False}, begin(2, last_hash="h1"), CHAIN[-1]]},
    "orderer's other tail": {
        "o": [*ORDERED, CHAIN[-1] | {"synced": False}, begin(2), wrong(store(2, ["t1"], "h2", "h1"), "SameChain")]
    },
    "orderer finds another block": {"o": [*CHAIN, wrong(begin(3, last_hash="h9"), "SameChain")]},
    "orderer catches up": {"n": [*ORDERED, begin(3, last_hash="h2")], "o": CHAIN},
    "not the orderers' block": {"o": CHAIN, **dict.fromkeys("pq", (*ONE, wrong(got(2, [LATE]), "SameChain")))},
    "block that nobody ordered": {"o": ORDERED, "p": [*ONE, wrong(got(2, [T2]), "SameChain", None, "no orderer")]},
}

UNCHECKED = {
    "there is no log of n: 1": {"o": [begin(1, nodes=["n", "o"]), submit("t1"), store(1, ["t1", "t9"])]},
    "no log has a submission: 2": {"o": [begin(1), store(1, ["t1", "t2"])]},
    "in no orderer's log: 1": {"o": [*ORDERED, lead(2, "n")], "p": TWO},
    "the orderer did not log: 1": {"o": [*ORDERED, begin(3)]},
    "hash is in no log: 1": {"o": [*ORDERED[:3], store(1, ["t1"]), store(2, ["t2"], previous="h1")]},
    "the peer did not log: 1": {"p": TWO, "q": [*ONE, got(2, [T2]), start(3), query([B2])]},
    "after a commit that is in no log: 1": peer(*ONE, got(2, [T2]), start(3), query([B2])),
    "follow from no log's blocks and codes: 1": peer(
        *ONE, start(3, [A1, B2]), got(3, [SCAN]), commit(3, [PHANTOM])
    ),
    "namespace of no peer's log: 1": {"q": sparse("y", CROSS, [None, STALE])},
    "no commit of a transaction: 1": {"p": ONE, "q": GOT},
    "for its `flaw`: 1": peer(start(2), got(2, [T2 | {"flaw": "OK"}]), commit(2, ["OK"])),
    "show nothing: 1": {"n": [begin(1)], "o": ORDERED},
}

BUGS = {
    "last-to-land-wins": {"Serializable", "Justified", "OneState"},
    "hasty-reads": {"Serializable", "Justified"},
    "hasty-ranges": {"Serializable", "Justified"},
    "sees-later-writes": {"Serializable", "Justified"},
    "invalid-writes": {"Serializable", "Justified"},
    "forgotten-ids": {"ValidOnce"},
    "one-code": {"Justified"},
    "no-index": {"Serializable"},
    "lost-deletes": {"Serializable"},
    "false-sync": {"Grows"},
    "undoes-nothing": {"Serializable"},
    "dirty-queries": {"OneState"},
    "old-queries": {"OneState"},
    "torn-queries": {"OneState"},
}


def multiversion_run(seed, bug=None, nodes="p"):
    first = (1, 2**31 - 5, 2**53 - 20)[seed % 3]
    state, blocks = workload(seed, first)
    return {node: Validator(state, first, f"{seed}{node}", bug).run(blocks) for node in nodes}


def share_of(log, namespace):
    """The log of a peer that holds one namespace, and knows the other transactions by their ids."""

    def own(rows):
        return [one for one in rows if one["namespace"] == namespace]

    def shown(tx):
        return tx if own([*tx["reads"], *tx["ranges"], *tx["writes"]]) else {"id": tx["id"]}

    for line in log:
        line = line | {part: own(line[part]) for part in ("state", "writes", "reads", "ranges") if part in line}
        if line["event"] == "peer.block":
            line["transactions"] = list(map(shown, line["transactions"]))
        yield line | ({"namespaces": [namespace]} if line["event"] == "peer.start" else {})


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcomes")
    runs = STORIES | UNCHECKED | {"multi-version": multiversion_run(0, nodes="pq")}
    return *judge(folder, runs), folder


@pytest.mark.parametrize("name", STORIES)
def test_a_story_is_rejected_at_its_wrong_line_alone(name, judged):
    breaches, unchecked, _ = judged
    notes = {node: line["note"] for node, lines in STORIES[name].items() for line in lines if line.get("note")}
    assert breaches[name].keys() == notes.keys(), list(map(str, breaches[name].values()))
    for node, (promise, key, words) in notes.items():
        breach = breaches[name][node]
        line = json.loads(Path(breach.file).read_text().splitlines()[breach.line - 1])
        assert (line["channel"], line.get("note")) == (name, [breach.promise, breach.key, words]), str(breach)
        assert re.search(f"breaks {promise}: .*{key or ''}", str(breach))
        assert words in str(breach)
    assert notes or unchecked[name] == []


@pytest.mark.parametrize("name", UNCHECKED)
def test_what_cannot_be_checked_is_counted_and_named(name, judged):
    breaches, unchecked, _ = judged
    assert breaches[name] == {}
    assert any(one.endswith(name) for one in unchecked[name]), unchecked[name]


def test_a_multi_version_validator_passes(judged):
    breaches, unchecked, _ = judged
    assert (breaches["multi-version"], unchecked["multi-version"]) == ({}, [])


def test_the_schema_takes_what_the_checker_reads():
    stories = [line for name in ("null lists", "sparse", "cluster", "old query") for line in STORIES[name]["p"]]
    samples = [json.loads(line) for path in SAMPLES.iterdir() for line in path.read_text().splitlines()]
    for line in [*samples, *json.loads(json.dumps(stories))]:
        SCHEMA.validate(line)
    for line in [{"format": 2, "node": "p"}, start(-1), start(1, stat=[]), got(1, [{"id": "t", "flaw": STALE}])]:
        assert not SCHEMA.is_valid(line)


def test_the_page_shows_the_samples_and_names_every_field():
    assert [path.name for path in SAMPLES.iterdir() if path.read_text() not in PAGE] == []
    fields = {field for part in SCHEMA.schema["$defs"].values() for field in part["properties"]}
    assert [field for field in fields if f"`{field}`" not in PAGE] == []


def test_the_judge_can_name_no_operator_of_a_protocol():
    module = (SPEC / "logs" / "TraceOutcomes.tla").read_text()
    assert re.findall(r"^EXTENDS (.*)", module, re.MULTILINE) == ["EventLog, Values"]
    assert set(re.findall(r"INSTANCE (\w+)", module)) == {"Promise", "OneChain"}


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ([start(1), start(1)], ": the logs have no events but starts"),
        (ONE[1:], ":2: a channel's events must begin with peer.start"),
        ([*GOT, commit(1, [VALID], [row("a", "1")])], r":4: .*needs a `version`.*writes\[0\]"),
        ([*GOT, commit(1, [VALID, [VALID]])], ":4: .*not a mix"),
        ([start(1, [A0, A0])], ":2: .*has a key twice"),
        ([start(1), got(1, [T1 | {"flaw": STALE}])], ":3: .*is no flaw"),
        ([start(1), got(1, [T1 | {"flaw": "valid"}])], ":3: .*is no flaw"),
        ([*ONE, {"format": 1, "node": "p"}], ":5: only the first line has the `format`"),
        ([start(1), got(1, [T1 | {"write": []}])], ":3: .*unknown field `write`"),
        ([*ONE, start(2, namespaces=["x"])], ":5: a peer keeps its `namespaces`"),
        (
            [
                start(1),
                got(1, [{"id": "t", "reads": [get(str(n)) for n in range(MOST_KEYS_IN_A_TRANSACTION + 1)]}]),
                commit(1, [VALID]),
            ],
            ":4: there are .* keys in one transaction",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_input_is_refused_with_its_place_and_cause(lines, complaint, tmp_path, eovkit):
    run = eovkit("check-log", write_logs(tmp_path, {"ch": {"p": lines}}), "--json")
    assert run.status == 2
    assert re.match(re.escape(str(tmp_path / "p.jsonl")) + complaint, run.json["error"])


def test_view_says_that_it_draws_no_outcomes(eovkit, tmp_path):
    run = eovkit("view", SAMPLES, "-o", tmp_path / "page.html")
    assert run.status == 2
    assert "is a log of outcomes, which view does not draw" in run.err


@pytest.mark.live
def test_the_command_gives_each_status(eovkit, tmp_path, monkeypatch):
    assert eovkit("check-log", SAMPLES).status == 0

    monkeypatch.chdir(tmp_path)
    sample = (SAMPLES / "peer.jsonl").read_text()
    Path("peer.jsonl").write_text(sample.replace(STALE, VALID))
    run = eovkit("check-log", "peer.jsonl")
    assert run.status == 1
    assert re.search(r"^peer.jsonl:5: .*\n", run.out, re.MULTILINE)[0] in PAGE

    Path("peer.jsonl").write_text("".join(sample.splitlines(keepends=True)[:4]))
    run = eovkit("check-log", "peer.jsonl", SAMPLES / "orderer.jsonl", "--json")
    assert (run.status, run.json["unchecked"][0]["count"]) == (2, 1)
    run = eovkit("check-log", "peer.jsonl")
    assert run.status == 2
    assert "the logs show no transaction" in run.err


@pytest.mark.live
def test_peers_and_orderers_with_no_channel_in_common_are_not_taken_to_agree(tmp_path):
    _, unchecked = judge(tmp_path, {"default": {"p": TWO}, "trade": {"o": CHAIN}})
    assert unchecked == {"default": ["channels of peers that no orderer's log names: 1"], "trade": []}


@pytest.mark.live
def test_multi_version_validators_pass_whole_or_in_shares_and_their_wrong_twins_do_not(tmp_path):
    right = {f"right {seed}": multiversion_run(seed, nodes="pq") for seed in range(12)}
    for seed in range(3):
        logs = zip(NAMESPACES, right[f"right {seed}"].values(), strict=True)
        right[f"shares {seed}"] = {namespace: list(share_of(log, namespace)) for namespace, log in logs}
    twins = {f"{bug} {seed}": multiversion_run(seed, bug) for bug in BUGS for seed in range(6)}
    breaches, unchecked = judge(tmp_path, right | twins, segment_bytes=300_000)
    assert [(name, breaches[name], unchecked[name]) for name in right if breaches[name] or unchecked[name]] == []
    for bug, promises in BUGS.items():
        broken = {breach.promise for seed in range(6) for breach in breaches[f"{bug} {seed}"].values()}
        assert broken, bug
        assert broken <= promises, bug


# Wrong variants that break a promise with no other peer beside them.
ALONE = {
    "any-endorser": "Authorised",
    "fabric-1.4": "Justified",
    "forgotten-ids": "ValidOnce",
    "lost-update": "Serializable",
    "queued-ids": "Justified",
    "refuses-everything": "Justified",
    "unseen-block": "Serializable",
    "unseen-inserts": "Serializable",
}


def log_of(chain, ledger):
    """A chain of the adapter protocol with its reply, as one batch."""
    given, reply = to_builtins(chain), to_builtins(ledger)
    before, after = ({name_of(row): row for row in part.get("state", ())} for part in (given, reply))
    writes = [row for name, row in after.items() if row != before.get(name)]
    writes += [{"namespace": namespace, "key": key} for namespace, key in before.keys() - after.keys()]
    blocks = [got(number, block) for number, block in enumerate(given["blocks"], chain.first_block)]
    return [start(chain.first_block, given["state"]), *blocks, commit(chain.first_block, reply["codes"], writes)]


@pytest.mark.live
def test_what_the_spec_and_fabric_decided_passes_and_the_wrong_variants_do_not(tmp_path):
    vectors = load_vectors(profiles=["mvcc", "ranges", "endorsement"])
    right = {vector.name: {"p": log_of(vector.given, vector.expected)} for vector in vectors}

    def differences(variant, profiles=("endorsement", "ranges", "mvcc")):
        for vector in sorted(vectors, key=lambda vector: "/rules/" not in vector.name):
            if vector.profile in profiles:
                try:
                    ledger = ledger_of(vector.given, variant)
                except LookupError:  # a fault that crashes has no outcome
                    continue
                if (ledger.codes, set(ledger.state)) != (vector.expected.codes, set(vector.expected.state)):
                    yield {"p": right[vector.name]["p"], "q": log_of(vector.given, ledger)}

    # A fault may keep the promises by itself, yet it must not pass beside a peer that does as Fabric does.
    beside = {
        f"beside {fault.name}": run
        for fault in SEEDED_FAULTS.values()
        if fault.engine == "serial" and (run := next(differences(fault.variant, profiles=fault.profiles), None))
    }
    alone = {
        f"{name} {number}": {"q": run["q"]}
        for name in ALONE
        for number, run in zip(range(5), differences(VARIANTS[name]), strict=False)
    }
    breaches, unchecked = judge(tmp_path, right | beside | alone)
    assert [(name, breaches[name], unchecked[name]) for name in right if breaches[name] or unchecked[name]] == [
        ("endorsement/findings/queued-ids", {}, ["peers that refuse every transaction for its `flaw`: 1"])
    ]
    assert len(beside) > 30
    assert [name for name in beside if breaches[name].keys() != {"q"}] == []
    for name, promise in ALONE.items():
        assert promise in {one.promise for run in alone if run.startswith(name) for one in breaches[run].values()}


def orderers_of(name):
    """Plays a shipped trace, on the wrong variant that it names if any, and logs what the orderers show."""
    trace = read_trace(TRACES / "itf" / f"{name}.itf.json")
    driver = OrderingDriver(trace.states[0], trace.origin.constants, variant_named_in(trace))
    logs, heights = {node: [begin(1)] for node in driver.nodes}, dict.fromkeys(driver.nodes, 1)
    ids = partial(map, lambda envelope: envelope.data.decode())
    for action in (state["action"] for state in trace.states[1:]):
        driver.perform(action)
        node = driver.nodes[action["node"]]
        log, height = logs[node.name], node.disk.last_number + 1
        if action["name"] == "Restart":
            log.append(begin(height))
        elif action["name"] == "Lead":
            log.append(lead(node.log.term))
        elif action["name"] == "Submit":
            log += map(submit, ids(to_envelope(one, driver.limits) for one in action["envelope"]))
        for block in (node.disk.block(number).block for number in range(heights[node.name], height)):
            hashes = symbolic_hash(block).hex(), block.previous_hash.hex()
            log.append(store(block.number, list(ids(block.envelopes)), *hashes))
        heights[node.name] = height
    return logs


@pytest.mark.live
def test_the_reference_orderers_pass_and_their_wrong_variants_do_not(tmp_path):
    expected = {
        "ordering-scenarios-0000": set(),
        "ordering-walks-0000": set(),
        "forgotten-vote": {"OneLeader"},
        "old-disk-shortens": {"Grows"},
        "block-stored-twice": {"Linked"},
        "early-cut": {"Linked"},
    }
    breaches, _ = judge(tmp_path, {name: orderers_of(name) for name in expected})
    assert {name: {one.promise for one in found.values()} for name, found in breaches.items()} == expected
