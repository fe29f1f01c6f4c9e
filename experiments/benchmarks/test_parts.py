"""The core's parts under pytest-benchmark. `make bench` times them, and `make test` runs each once."""

from collections import Counter
from itertools import count, islice
from random import Random

import pytest

from eovkit.api import Code, Entry, LevelDbStore, MemoryStore, Position, Workload, read_trace, replay_traces
from eovkit.checking.files import TRACES
from eovkit.drivers.engines import validate
from eovkit.ledger.transaction import Block
from eovkit.schedulers.scheduler import waves
from eovkit.simulation.execution import LoadedState, NominalCodec, execute
from eovkit.sparse import merkle

SIZE = 1000


def endorsed(keys):
    """All on the same state, so of those that share a key only the first is valid."""
    workload = Workload.named("read-write-1", keys=keys)
    calls, state = islice(workload.calls(Random(0)), SIZE), LoadedState(workload.state)
    return [execute(workload.code, call, str(number), state) for number, call in enumerate(calls)]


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
    first = Workload.named("read-write-1", keys=keys).state
    outcomes = benchmark(lambda: list(validate(blocks, LoadedState(first), NominalCodec(), engine=engine)))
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
