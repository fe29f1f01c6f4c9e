"""On random chains: the two engines agree, their history is serializable, and the spec says the same."""

import shutil
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from eovkit.areas.table import VARIANTS
from eovkit.areas.validation.replay import code_names, from_entries, to_store
from eovkit.checking.check import check_model
from eovkit.checking.files import SPEC
from eovkit.checking.values import format_value
from eovkit.drivers.engines import validate
from eovkit.drivers.seeded import run_scheduled
from eovkit.ledger.codes import Code
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.storage.state import LevelDbStore
from eovkit.suite.history import Chain, Committed, Scan, find_anomalies
from eovkit.validation.pipeline import Pipeline
from histories import SECRET, histories

seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def batch():
    drawn = []
    settings(max_examples=min(2 * settings().max_examples, 1000))(
        given(histories() | histories(rich=True))(lambda one: drawn.append(one))
    )()
    return drawn


def run(history, store=None, **options):
    store = store or to_store(history.genesis)
    return list(validate(history.blocks, store, SymbolicCodec(), **options)), dict(store.entries())


@given(histories(), seeds, st.integers(1, 4), st.integers(1, 8))
def test_the_pipeline_equals_the_serial_validator_causes_and_all(history, seed, workers, window):
    store = to_store(history.genesis)
    pipeline = Pipeline(store, SymbolicCodec(), window)
    outcomes = list(run_scheduled(pipeline, history.blocks, workers, 6, seed))
    assert (outcomes, dict(store.entries())) == run(history)
    assert pipeline.graph.is_empty()
    assert not (pipeline.jobs or pipeline.dirty or pipeline.notes or pipeline.results)


@given(histories())
def test_the_pipeline_equals_the_serial_validator_on_threads_and_leveldb(history):
    with TemporaryDirectory() as folder, LevelDbStore(folder) as store:
        store.commit(dict(to_store(history.genesis).entries()), {})
        assert run(history, store, engine="pipelined", workers=4) == run(history)


@pytest.mark.parametrize("name", ["without-wr", "without-pw", "store-first", "clean-up-by-key", "no-pending-ids"])
def test_the_random_chains_and_schedules_bring_out_races(name, batch):
    def codes(kind, history, seed):
        pipeline = kind(to_store(history.genesis), SymbolicCodec())
        return [outcome.codes for outcome in run_scheduled(pipeline, history.blocks, 3, 6, seed)]

    runs = ((history, seed) for seed, history in enumerate(batch * 20))
    assert any(codes(VARIANTS[name].pipeline, *one) != codes(Pipeline, *one) for one in runs)


def anomalies_in(history, **options):
    def name(key):
        return key.namespace, key.name

    def scan(read):
        found = {result.key.name: result.version for result in read.results}
        return Scan(read.namespace, read.start, read.end or None, not read.exhausted, found)

    committed = [Committed((0, 0), writes={name(key): "put" for key, _ in to_store(history.genesis).entries()})]
    for outcome in run(history, **options)[0]:
        for slot, (tx, code) in enumerate(zip(outcome.block.transactions, outcome.codes, strict=True)):
            if code is Code.VALID:
                gets = {name(read.key): read.version for read in tx.reads if isinstance(read, Read)}
                scans = [scan(read) for read in tx.reads if isinstance(read, RangeRead)]
                writes = {name(key): "touch" for key in tx.policies}
                writes |= {name(key): "put" if value else "delete" for key, value in tx.writes.items()}
                committed.append(Committed((outcome.block.number, slot), gets, scans, writes))
    return {anomaly.kind for anomaly in find_anomalies(committed)}


@given(histories(), seeds)
def test_the_valid_transactions_are_serializable(history, seed):
    assert not anomalies_in(history, engine="pipelined", seed=seed)


def breaches_in(history, **options):
    outcomes, state = run(history, **options)
    return list(
        Chain(history.genesis, history.chain, list(map(code_names, outcomes))).breaches(from_entries(state))
    )


@given(histories(rich=True), seeds)
def test_the_serial_peer_and_the_pipeline_keep_the_promise_and_agree(history, seed):
    assert breaches_in(history) == breaches_in(history, engine="pipelined", seed=seed) == []
    assert run(history, engine="pipelined", seed=seed) == run(history)


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("lost-update", "Serializable"),
        ("unseen-inserts", "Serializable"),
        ("never-expires", "Serializable"),
        ("any-endorser", "Authorised"),
        ("forgotten-ids", "ValidOnce"),
        ("refuses-everything", "Justified"),
        ("queued-ids", "Justified"),
    ],
)
def test_the_history_checker_names_the_claim_that_a_wrong_validator_breaks(name, claim, batch):
    def claims_broken(history):
        store = to_store(history.genesis)
        peer = VARIANTS[name].serial(store, SymbolicCodec())
        for block in history.blocks:
            peer.deliver(block)
        codes = [code_names(peer.commit()) for _ in history.blocks]
        breaches = Chain(history.genesis, history.chain, codes).breaches(from_entries(dict(store.entries())))
        return {breach.claim for breach in breaches}

    with VARIANTS[name].in_force():
        assert any(claim in claims_broken(history) for history in batch)


@pytest.mark.parametrize(("name", "anomaly"), [("unseen-inserts", "phantom"), ("unseen-block", "stale read")])
def test_the_history_checker_catches_a_wrong_validator(name, anomaly, batch):
    with VARIANTS[name].in_force():
        assert any(anomaly in anomalies_in(history) for history in batch if SECRET not in history.genesis)


BATCH = """---- MODULE Batch ----
EXTENDS MCValidation
Recorded == {{{recorded}}}
RecordedStarts == {{[genesis |-> run.genesis, chain |-> run.chain] : run \\in Recorded}}
Agrees ==
    Len(codes) = Len(chain) =>
        [genesis |-> genesis, chain |-> chain, codes |-> codes, state |-> state] \\in Recorded
====
"""


def test_tlc_reaches_the_same_verdicts_from_the_spec(models, tmp_path, batch):
    recorded = []
    for history in batch:
        outcomes, state = run(history, engine="pipelined", seed=0)
        codes = tuple(map(code_names, outcomes))
        recorded.append(
            {"genesis": history.genesis, "chain": history.chain, "codes": codes, "state": from_entries(state)}
        )

    def check():
        (tmp_path / "Batch.tla").write_text(BATCH.format(recorded=",\n".join(map(format_value, recorded))))
        return check_model(model)

    shutil.copytree(SPEC, tmp_path, dirs_exist_ok=True)
    base = models["validation"]
    model = replace(
        base,
        folder=tmp_path,
        module="Batch",
        invariants=("Agrees", "TypeOK"),
        constants=base.constants | {"MaxTransactions": 0},
        replace=base.replace | {"Starts": "RecordedStarts"},
    )
    assert len({code for one in recorded for block in one["codes"] for code in block}) == 8, "every modelled code"
    result = check()
    assert result.outcome == "holds"
    assert result.distinct_states > 2 * len(recorded)

    del recorded[:-1]
    *earlier, last = recorded[-1]["codes"]
    recorded[-1]["codes"] = (*earlier, ("BAD_PAYLOAD", *last[1:]))
    assert check().outcome == "Agrees"
