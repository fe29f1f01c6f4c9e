"""`check-log` accepts what the reference does through faults, and names where anything else goes wrong."""

import json
import re
import shutil
from contextlib import closing
from itertools import islice
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from eovkit.checking.files import LEDGER
from eovkit.drivers.seeded import run_scheduled
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Key
from eovkit.ledger.symbolic import CONFIG, GOOD, SymbolicCodec
from eovkit.ledger.transaction import Block, Signature, Transaction
from eovkit.logs.check import check_logs
from eovkit.node.events import logged_pipeline, logged_sparse_peer
from eovkit.sparse.filters import EVERYTHING, contracts_of
from eovkit.sparse.peer import SparsePeer
from eovkit.sparse.snapshots import Snapshot
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import MemoryStore
from eovkit.storage.tables import MemoryTable
from eovkit.validation.pipeline import Pipeline
from eovkit.wire.codec import FabricCodec, definition_field, definition_listing
from ledger_files import records_in
from logged_runs import (
    Logs,
    block_zero,
    logged_cluster,
    replay_logged,
    run_organisation,
    run_pipeline,
    shake,
    transfers,
    work_alone,
)

LISTED = {"p1": ["cc"], "p2": ["dd"]}
MOMENTS = ("before", "during", "after")


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def events_in(*files):
    return [json.loads(line) for file in files for line in file.read_text().splitlines()[1:]]


def only_rejection(*paths):
    (rejection,) = check_logs(paths).rejections
    return rejection


@pytest.fixture(scope="module")
def blocks():
    return transfers(blocks=12, size=5, accounts=6)


# Runs of the reference


@pytest.mark.parametrize("seed", [1, *map(long, range(2, 8))])
def test_orderers_are_accepted_through_kills_partitions_and_configs(seed, tmp_path):
    with Logs(tmp_path / "logs", seed, kills=0.01) as logs:
        shake(logged_cluster(logs, tmp_path / "disks"), Random(seed), rounds=300)
    assert check_logs([logs.folder], segment_bytes=400_000).rejections == []
    if seed == 1:
        assert {moment for _, moment in logs.killed_at} == set(MOMENTS)
        assert len({event["event"] for event in events_in(*logs.folder.iterdir())}) == 14, "every kind of event"


@pytest.mark.parametrize("seed", [None, 0, *map(long, range(1, 5))], ids=lambda seed: f"schedule {seed}")
def test_a_pipeline_is_accepted_through_kills(seed, blocks, tmp_path):
    with Logs(tmp_path, 2, kills=0.02) as logs:
        run_pipeline(logs, blocks, FabricCodec(), seed)
    assert check_logs([tmp_path], segment_bytes=80_000 if seed == 0 else 10**6).rejections == []
    if seed == 0:
        assert {("pipeline.commit", moment) for moment in MOMENTS} <= logs.killed_at


@pytest.mark.parametrize("seed", [1, *map(long, range(2, 8))])
def test_sparse_peers_are_accepted_through_kills_splits_and_merges(seed, blocks, tmp_path):
    with Logs(tmp_path, seed, kills=0.02) as logs:
        happened = run_organisation(logs, blocks, FabricCodec(), LISTED, seed).happened
    report = check_logs([tmp_path], segment_bytes=100_000)
    assert (report.rejections, report.notes) == ([], [])
    if seed == 1:
        assert all(happened[mishap] for mishap in ("crash with deferred", "split", "merge", "release", "lose"))
        unlogged = {event for event, moment in logs.killed_at if moment != "after"}
        assert {"sparse.commit", "sparse.commit_late"} <= unlogged


def real_blocks(path):
    return [record.block for record in records_in(path)]


REAL = [LEDGER, *sorted(Path(__file__).with_name("ledgers").glob("*.xz"))]
EXPIRING = "block-to-live"
IRREGULAR = ("odd-names", "odd-writes", "semantics")
BEYOND_THE_SPECS = (EXPIRING, "campaign", "odd-definitions", *IRREGULAR)


def test_a_pipeline_is_accepted_on_the_start_of_the_shipped_ledger(tmp_path):
    with Logs(tmp_path) as logs:
        run_pipeline(logs, real_blocks(LEDGER)[:60], FabricCodec())
    assert check_logs([tmp_path]).rejections == []


@pytest.mark.long
@pytest.mark.parametrize(
    "path", [path for path in REAL if path.stem not in BEYOND_THE_SPECS], ids=lambda path: path.stem
)
def test_both_kinds_of_peer_are_accepted_on_ledgers_that_fabric_wrote(path, tmp_path):
    chain = real_blocks(path)
    contracts = sorted({name for block in chain for tx in block.transactions for name in contracts_of(tx)})
    with Logs(tmp_path, kills=0.001) as logs:
        run_pipeline(logs, chain, FabricCodec(), seed=0)
        run_organisation(
            logs, chain, FabricCodec(), {"p1": contracts[-1::-2], "p2": contracts[-2::-2]}, 0, odds=0.002
        )
    assert check_logs([tmp_path]).rejections == []


@pytest.mark.parametrize("name", IRREGULAR)
def test_odd_names_and_repeated_writes_are_refused_and_not_misjudged(name, tmp_path):
    with Logs(tmp_path) as logs:
        run_pipeline(logs, real_blocks(next(path for path in REAL if path.stem == name)), FabricCodec(), seed=0)
    with pytest.raises(InputError, match=r"peer.jsonl:\d+: a transaction has odd names or repeated writes"):
        check_logs([tmp_path])


@pytest.mark.live
def test_a_log_that_the_first_release_began_is_accepted_when_it_goes_on(tmp_path):
    """That release looked at two keys of a definition."""
    chain, store, old, new = real_blocks(LEDGER)[:40], MemoryStore(), FabricCodec(), FabricCodec()
    old.definition_keys = lambda name: tuple(
        definition_field(name, one) for one in ("ValidationInfo", "Collections")
    )
    old.definition = lambda values: new.definition((definition_listing("")[1], b"", b"", *values, b"", b""))
    for codec, blocks in ((old, chain[:30]), (new, chain[30:])):
        with Logs(tmp_path) as logs:
            pipeline = logged_pipeline(Pipeline, logs.open("peer"), "ch")(store, codec)
            list(run_scheduled(pipeline, blocks, 4, 4, 0))
    assert check_logs([tmp_path]).rejections == []


def test_expired_private_data_is_refused_and_not_misjudged(tmp_path):
    with Logs(tmp_path) as logs:
        run_pipeline(
            logs, real_blocks(next(path for path in REAL if path.stem == EXPIRING)), FabricCodec(), seed=0
        )
    with pytest.raises(InputError, match=r"peer.jsonl:\d+: the transaction touches expired private data"):
        check_logs([tmp_path])


@pytest.mark.long
@pytest.mark.parametrize("area", ["ordering", "pipeline", "commit"])
def test_the_logs_of_the_models_random_walks_are_accepted(area, tmp_path):
    assert check_logs([replay_logged(f"{area}-walks-0000", tmp_path)]).rejections == []


# Wrong variants, on the models' counterexamples

WRONG = [
    long("commit-by-counting", "ordering.advance_commit", "AdvanceCommit", "the entry is of its own term"),
    ("forgotten-vote", "ordering.start", "Restart", "state.vote"),
    ("without-rw", "pipeline.claim", "Claim", 'waits for nobody (see {"kind": "rw"'),
    long("h7c-first-copy-wins", "pipeline.apply", "Apply", "code is DUPLICATE_TXID in the log, and VALID"),
    ("h8d-first-invalid-wins", "sparse.decide", "Decide", "it has all the votes"),
    long("h8g-late-commits-reordered", "sparse.commit_late", "CommitLate", "stored"),
    long("early-cut", "ordering.start_cutting", "StartCutting", "its whole log is stored"),
    long("block-stored-twice", "ordering.catch_up", "CatchUp", "state.last_block"),
    long("old-disk-forks", "ordering.start", "Restart", "entries"),
    long("snapshot-before-blocks", "ordering.receive", "Receive", "state."),
    long("unchecked-previous-term", "ordering.receive", "Receive", "state."),
    long("unstopped-timer", "ordering.cut_on_timeout", "CutOnTimeout", "an envelope is pending"),
    long("no-first-entry", "ordering.lead", "Lead", "state.last_"),
    *(
        long(f"without-{kind}", "pipeline.claim", "Claim", f'"{kind}"')
        for kind in ("pr", "pw", "id", "config", "ep-rw")
    ),
    long("h1a-fate-kills-fresh-get", "pipeline.commit", "Commit", "every transaction of the block is decided"),
    long("h2e-policy-from-dirty-state", "pipeline.apply", "Apply", "settled"),
    long("h5a-clean-up-by-key", "pipeline.clean_up", "CleanUp", "dirty"),
    long("h5c-store-before-dirty", "pipeline.read_store", "ReadStore", "next step"),
    long("x2-versions-alone", "pipeline.apply", "Apply", "code"),
    long("h8a-decided-out-of-turn", "sparse.vote", "Vote", "waits for nobody"),
    long("h8d-votes-without-places", "sparse.decide", "Decide", "code"),
    long("h8h-partial-commit-forgets-policy", "sparse.vote", "Vote", "settled"),
    long("h8h-partial-commit-forgets-write", "sparse.vote", "Vote", "vote.read"),
    long("h8k-foreign-copy-takes-id", "sparse.decide", "Decide", "code"),
    long("own-id-already-stored", "sparse.vote", "Vote", "vote.form"),
]


@pytest.mark.parametrize(("trace", "event", "action", "reason"), WRONG)
def test_a_wrong_variant_is_rejected_where_it_goes_wrong(trace, event, action, reason, tmp_path):
    rejection = only_rejection(replay_logged(trace, tmp_path))
    assert (rejection.event, rejection.action) == (event, action)
    assert reason in str(rejection)
    assert json.loads(Path(rejection.file).read_text().splitlines()[rejection.line - 1])["event"] == event


# One edited field


@pytest.fixture(scope="module")
def calm(blocks, tmp_path_factory):
    """Short runs without faults, in a folder for each area. Each ends in a restart."""
    folder = tmp_path_factory.mktemp("calm")
    with Logs(folder / "ordering") as logs:
        cluster = logged_cluster(logs, folder / "disks")
        cluster.step(cluster.names[0], "timeout")
        cluster.run(5)
        for _ in range(4):
            cluster.submit(cluster.names[0])
        cluster.run(5)
        cluster.start(cluster.names[1])
    with Logs(folder / "pipeline") as logs:
        store = run_pipeline(logs, blocks[:5], FabricCodec(), seed=0)
        logged_pipeline(Pipeline, logs.open("peer"), "ch")(store, FabricCodec())
    with Logs(folder / "sparse") as logs:
        run = run_organisation(logs, blocks[:5], FabricCodec(), LISTED, seed=0, odds=0)
        run.organisation.restart("p1")
    return folder


def edit(file, kind, path, change):
    """Change a field in the last event of a kind that has it. Returns that line's number."""
    lines = list(map(json.loads, file.read_text().splitlines()))
    for number, line in reversed(list(enumerate(lines, 1))):
        try:
            part = {kind: line}[line["event"]]
            for selector in path[:-1]:
                part = part[selector]
            part[path[-1]] = change(part[path[-1]]) if callable(change) else change
        except LookupError:
            continue
        file.write_text("".join(json.dumps(one) + "\n" for one in lines))
        return number
    raise AssertionError(f"no {kind} has {path}")


EDITS = [
    ("n0", "ordering.submit", ["cut", 0, "envelopes"], lambda ids: ids[::-1], "cut.envelopes[0]"),
    long("n1", "ordering.receive", ["message", "term"], 7, "the message was sent"),
    long("peer", "pipeline.read_store", ["entries", 0, 1], [0, 9], ".version is 0:9 in the log"),
    ("peer", "pipeline.start", ["blocks"], 4, "it still has every block that it committed"),
    ("p1", "sparse.hear", ["vote", "form"], "BAD_RWSET", "a peer has cast this vote"),
    long("n0", "ordering.submit", ["cut", 0, "previous"], "00", "cut.previous"),
    long("n0", "ordering.submit", ["envelope", "size"], 200_000, "within the absolute size"),
    long("n0", "ordering.replicate", ["sent", "commit"], 0, "sent.commit is 0 in the log"),
    long("n1", "ordering.write_block", ["stored"], "00", "stored is 00 in the log"),
    long("n1", "ordering.start", ["state", "vote"], None, "state.vote"),
    long("n1", "ordering.start", ["state", "commit"], 1, "state.commit"),
    long("n1", "ordering.start", ["entries"], lambda entries: entries[:-1], "entries[2]"),
    long("peer", "pipeline.apply", ["updates", 0, 2], "00", ".value is 00 in the log"),
    long("peer", "pipeline.apply", ["code"], "BAD_RWSET", "code is BAD_RWSET in the log"),
    long("peer", "pipeline.commit", ["codes", 0], "BAD_RWSET", "codes[0]"),
    long("peer", "pipeline.claim", ["at"], [99, 0], "the transaction is delivered"),
    long("peer", "pipeline.deliver", ["block"], 9, "it is the next block"),
    long("peer", "pipeline.start", ["height"], 7, "no block that it has not committed"),
    long("p1", "sparse.decide", ["code"], "BAD_RWSET", "code is BAD_RWSET in the log"),
    long("p1", "sparse.vote", ["current", 0, 1], [0, 9], "current["),
    long("p1", "sparse.commit", ["deferred"], [[4, 9]], "deferred"),
    long("p1", "sparse.start", ["height"], 4, "height is 4 in the log, and 5"),
    long("p1", "sparse.deliver", ["transactions"], lambda some: some[1:], "the slots of its transactions"),
    long("p2", "sparse.deliver", ["labels", 0, 0], "other", "block 4 is the same each time"),
]


@pytest.mark.parametrize(("node", "event", "path", "change", "reason"), EDITS)
def test_one_edited_field_is_rejected_at_its_line(node, event, path, change, reason, calm, tmp_path):
    shutil.copytree(calm / event.partition(".")[0], tmp_path, dirs_exist_ok=True)
    number = edit(file := tmp_path / f"{node}.jsonl", event, path, change)
    rejection = only_rejection(tmp_path)
    assert (rejection.file, rejection.line, rejection.event) == (str(file), number, event)
    assert reason in str(rejection)


# Peers that fork


@pytest.mark.parametrize("other", ["pipeline", "sparse"])
def test_peers_that_give_one_transaction_different_codes_are_rejected(other, blocks, tmp_path, eovkit):
    """One peer finds a signature bad. No log shows signatures, so each log is within its spec."""
    first, *rest = blocks[2].transactions
    first = replace(first, creator=replace(first.creator, signature=b"bad"))
    altered = [*blocks[:2], replace(blocks[2], transactions=(first, *rest))]
    with Logs(tmp_path) as logs:
        run_pipeline(logs, blocks[:3], FabricCodec(), seed=0, name="a")
        if other == "pipeline":
            run_pipeline(logs, altered, FabricCodec(), seed=0, name="p1")
        else:
            run_organisation(logs, altered, FabricCodec(), LISTED, seed=0, odds=0)
    assert check_logs(tmp_path.glob("p*")).rejections == []
    run = eovkit("check-log", tmp_path, "--json")
    assert (run.status, run.json["accepted"]) == (1, False)
    condition = run.json["rejections"][0]["condition"]
    assert re.search(r"the code of transaction 2:0 \(BAD_CREATOR_SIGNATURE on p\d, and VALID on a at", condition)


# Restarts, snapshots and missing logs


@pytest.mark.long
def test_a_store_may_restart_behind_its_block_file(blocks, tmp_path):
    codec = FabricCodec()
    with Logs(tmp_path / "elsewhere") as logs:
        behind = run_pipeline(logs, blocks[:3], codec, seed=0)
    with Logs(tmp_path / "logs") as logs:
        run_pipeline(logs, blocks[:6], codec, seed=0)
        behind.log = logs.open("peer")
        peer = logged_pipeline(Pipeline, behind.log, "ch", blocks_on_file=lambda: 6)(behind, codec)
        with closing(run_scheduled(peer, blocks[3:], 4, 4, seed=1)) as outcomes:
            assert len(list(islice(outcomes, 5))) == 5
    assert check_logs([logs.folder]).rejections == []


@pytest.mark.long
def test_a_peer_that_started_empty_may_take_in_a_snapshot_but_needs_its_donor(blocks, tmp_path):
    codec, donor, heir = FabricCodec(), SparseStore(MemoryTable()), SparseStore(MemoryTable())
    donor.set_filter(EVERYTHING)
    with Logs(tmp_path) as logs:
        start = {name: logged_sparse_peer(SparsePeer, logs.open(name), "ch", "Org1") for name in ("donor", "heir")}
        work_alone(start["donor"](donor, codec), blocks[:4])
        start["heir"](heir, codec)
        snapshot = Snapshot(donor, EVERYTHING, 4)
        heir.adopt(EVERYTHING, 4, snapshot.entries(), snapshot.ids())
        work_alone(start["heir"](heir, codec), blocks[4:7])
    assert check_logs([tmp_path]).rejections == []
    with pytest.raises(InputError, match=r"heir.jsonl:3: the peer starts from a snapshot.*donor's log"):
        check_logs([tmp_path / "heir.jsonl"])


def test_one_sparse_peer_alone_is_checked_and_the_report_says_what_it_trusted(calm, eovkit):
    run = eovkit("check-log", calm / "sparse" / "p1.jsonl", "--json")
    assert (run.status, run.json["accepted"]) == (0, True)
    assert run.json["events"] == len(events_in(calm / "sparse" / "p1.jsonl"))
    assert "votes from peers whose logs are not given were taken on trust" in run.json["notes"][0]


def test_one_orderer_alone_is_refused(calm, eovkit):
    run = eovkit("check-log", calm / "ordering" / "n1.jsonl")
    assert run.status == 2
    assert "n1.jsonl:3: this message is from n0:7050, whose log is not given" in run.err


def test_names_stay_text_and_come_back_in_the_rejection(tmp_path, eovkit):
    odd = '"] \\* ==== (* #1 R__x é\n'
    signed, key = Signature(b"Org1", b"", GOOD), Key(odd, "", odd.encode("latin-1"))
    values = {CONFIG: "Org1", ("_lifecycle", odd): "Org1"}
    genesis = block_zero({name: {"value": value, "policy": ""} for name, value in values.items()})
    chain = [genesis, Block(1, (Transaction(odd, odd, signed, (signed,), writes={key: b"v"}),))]
    with Logs(tmp_path) as logs:
        run_pipeline(logs, chain, SymbolicCodec(), seed=0, channel=odd)
    number = edit(tmp_path / "peer.jsonl", "pipeline.apply", ["updates", 0, 2], odd)
    run = eovkit("check-log", tmp_path, "--json")
    (rejection,) = run.json["rejections"]
    assert (run.status, run.json["accepted"], rejection["line"]) == (1, False, number)
    assert (rejection["field"], rejection["logged"]) == (f"updates[{odd}/{odd}].value", odd)
