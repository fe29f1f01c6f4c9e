"""The core's parts under pytest-benchmark. `make bench` times them, and `make test` runs each once."""

from collections import Counter
from dataclasses import replace
from itertools import count, islice
from random import Random

import pytest

from eovkit.api import Code, Entry, LevelDbStore, MemoryStore, Position, read_trace, replay_traces
from eovkit.checking.files import TRACES
from eovkit.drivers.engines import validate
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Block
from eovkit.schedulers.scheduler import waves
from eovkit.simulation.execution import LoadedState, execute
from eovkit.sparse import merkle
from eovkit.workloads.calls import WORKLOADS

SIZE = 1000
WORKLOAD = WORKLOADS["read-write-1"]


def endorsed(keys):
    """All on the same state, so of those that share a key only the first is valid."""
    calls = islice(replace(WORKLOAD, keys=keys).calls(Random(0)), SIZE)
    return [execute(call, str(number), LoadedState(WORKLOAD.value)) for number, call in enumerate(calls)]


def writers(transactions):
    return Counter(key for transaction in transactions for key in transaction.writes)


@pytest.mark.benchmark(group="graph")
@pytest.mark.parametrize("keys", [100_000, 2])
def test_the_graph(benchmark, keys):
    transactions = endorsed(keys)
    steps = benchmark(lambda: list(waves(transactions)))
    assert sum(map(len, steps)) == SIZE
    assert len(steps) >= max(writers(transactions).values())


@pytest.mark.benchmark(group="validators")
@pytest.mark.parametrize("keys", [100_000, 2])
@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_a_validator(benchmark, engine, keys):
    transactions = endorsed(keys)
    blocks = [Block(1 + first // 100, tuple(transactions[first : first + 100])) for first in range(0, SIZE, 100)]
    outcomes = benchmark(lambda: list(validate(blocks, LoadedState("v"), SymbolicCodec(), engine=engine)))
    assert sum(outcome.codes.count(Code.VALID) for outcome in outcomes) == len(writers(transactions))


@pytest.mark.benchmark(group="storage")
@pytest.mark.parametrize("kind", ["memory", "leveldb"])
def test_a_store(benchmark, kind, tmp_path):
    keys, numbers = list(writers(endorsed(100_000))), count()

    def commit_and_read(store):
        version = Position(next(numbers), 0)
        store.commit(dict.fromkeys(keys, Entry(version, b"x" * 100)), {str(version): version})
        return {store.get(key).version for key in keys} == {version}

    with LevelDbStore(tmp_path) as leveldb:
        assert benchmark(commit_and_read, leveldb if kind == "leveldb" else MemoryStore())


@pytest.mark.benchmark(group="merkle")
def test_making_and_checking_a_proof_of_every_fourth_leaf(benchmark):
    items = [b"%d" % number * 1000 for number in range(SIZE)]
    shown = {slot: items[slot] for slot in range(0, SIZE, 4)}
    root = benchmark(lambda: merkle.proven_root(SIZE, shown, merkle.proof_for(items, shown)))
    assert root == merkle.root_of(items)


@pytest.mark.benchmark(group="replay")
@pytest.mark.parametrize("name", ["pipeline-walks", "ordering-walks", "commit-cases"])
def test_replay(benchmark, name):
    trace = read_trace(TRACES / "itf" / f"{name}-0000.itf.json")
    report = benchmark(replay_traces, [trace])
    assert (report.traces, report.mismatches) == (1, [])
