"""Sparse peers against a serial peer: on random chains and real ones, whatever happens to them."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eovkit.areas.table import VARIANTS
from eovkit.areas.validation.replay import code_names, from_entries, to_key, to_store
from eovkit.checking.files import LEDGER
from eovkit.drivers.variant import REFERENCE
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import StepError
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.sparse.filters import contracts_of, directory_of
from eovkit.storage.state import MemoryStore
from eovkit.suite.history import Chain
from eovkit.wire.codec import FabricCodec
from histories import histories
from ledger_files import records_in
from turbulence import MISHAPS, Turbulence, organisation_of, serial_run

CONTRACTS = ["cc", "dd", "ee"]
LISTS = [
    {"p1": ["cc"], "p2": ["dd"]},
    {"p1": ["cc"], "p2": ["dd"], "p3": ["ee"]},
    {"p1": ["cc", "dd"], "p2": ["cc"], "p3": []},
    {"p2": []},
]
spread = histories(contracts=st.sampled_from(CONTRACTS), longest=24)


def check(blocks, codec, genesis, listed, contracts, seed, variant=REFERENCE, window=512, odds=0.15):
    """The same verdicts, causes and all, and in the end each peer's share of the same state."""
    organisation = organisation_of(directory_of(listed, "p2"), codec, genesis, variant.sparse_peer, window)
    outcomes, states = serial_run(blocks, genesis or MemoryStore(), codec)
    run = Turbulence(organisation, seed, contracts, states, odds, variant.snapshot)
    assert list(run.run(blocks)) == outcomes
    whole = states[max(states)]
    for name, held in run.held().items():
        peer = organisation.peers[name]
        assert held == {key: entry for key, entry in whole.items() if peer.filter.holds(key.namespace)}
        assert peer.graph.is_empty()
        assert not (peer.blocks or peer.tallies or peer.ballots or peer.results or peer.dirty or peer.notes)
    assert {key: organisation.state().get(key) for key in whole} == whole
    return run.happened, outcomes


def check_history(history, listed, seed, variant=REFERENCE, window=512):
    return check(
        history.blocks, SymbolicCodec(), to_store(history.genesis), listed, CONTRACTS, seed, variant, window
    )


@given(spread, st.sampled_from(LISTS), st.integers(0, 2**32), st.sampled_from([1, 3, 512]))
def test_any_schedule_with_crashes_splits_and_merges_ends_equal_to_the_serial_peer(history, listed, seed, window):
    check_history(history, listed, seed, window=window)


@given(histories(rich=True), st.integers(0, 2**32))
def test_sparse_peers_keep_the_promise_with_private_data_and_gates(history, seed):
    store = to_store(history.genesis)
    organisation = organisation_of(
        directory_of(LISTS[0], "p2"), SymbolicCodec(), store, REFERENCE.sparse_peer, 512
    )
    _, states = serial_run(history.blocks, store, SymbolicCodec())
    codes = list(map(code_names, Turbulence(organisation, seed, CONTRACTS, states, 0.15).run(history.blocks)))
    keys = {*history.genesis, *(key for block in history.chain for tx in block for key in tx["writes"])}
    entries = {key: organisation.state().get(key) for key in map(to_key, keys)}
    state = from_entries({key: entry for key, entry in entries.items() if entry.value})
    assert len(codes) == len(history.chain)
    assert list(Chain(history.genesis, history.chain, codes).breaches(state)) == []


@pytest.fixture(scope="module")
def batch():
    drawn = []
    settings(max_examples=150)(given(spread)(lambda one: drawn.append(one)))()
    return drawn


def test_the_random_runs_hold_every_mishap_and_copies_of_an_id_in_different_contracts(batch):
    happened, second_copies = Counter(), set()
    for seed, history in enumerate(batch):
        mishaps, outcomes = check_history(history, LISTS[seed % 3], seed)
        happened += mishaps
        for outcome in outcomes:
            first = {}
            for transaction, code in zip(outcome.block.transactions, outcome.codes, strict=True):
                earlier = first.setdefault(transaction.tx_id, transaction)
                if not contracts_of(earlier) & contracts_of(transaction):
                    second_copies.add(code)
    assert happened.keys() == {*MISHAPS, "crash with deferred", "commit during a copy", "query past deferred"}
    assert {Code.VALID, Code.DUPLICATE_TXID} <= second_copies


@pytest.mark.parametrize(
    "name",
    [
        "votes-sent-once",
        "votes-not-stored",
        "first-invalid-wins",
        "foreign-copy-wins",
        "late-commits-reordered",
        "stored-outcomes-forgotten",
        "own-id-stored",
        "no-old-ids",
        "index-first",
    ],
)
def test_the_random_runs_expose_a_wrong_sparse_peer(name, batch):
    with pytest.raises((AssertionError, StepError)):
        for seed, history in enumerate(batch * 10):
            check_history(history, LISTS[seed % 3], seed, VARIANTS[name])


REAL = [
    LEDGER,
    *(path for path in sorted(Path(__file__).with_name("ledgers").glob("*.xz")) if path.stem != "v142"),
]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 6))])
@pytest.mark.parametrize("path", REAL, ids=lambda path: path.stem)
def test_sparse_peers_equal_the_serial_peer_on_ledgers_that_fabric_wrote(path, seed):
    codec = FabricCodec()
    blocks = [record.block for record in records_in(path)]
    contracts = sorted({name for block in blocks for tx in block.transactions for name in contracts_of(tx)})
    listed = {"p1": contracts[-1::-2], "p2": contracts[-2::-2]}
    check(blocks, codec, None, listed, contracts, seed, odds=0.04)
