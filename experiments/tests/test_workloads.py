"""The workloads make the calls that their papers describe, and the contract accepts them."""

from collections import Counter
from dataclasses import replace
from itertools import islice
from random import Random

import pytest

from eovkit.ledger.errors import InputError
from eovkit.simulation.execution import LoadedState, execute
from eovkit.sparse.filters import contracts_of
from eovkit.workloads.mixes import MIXES, Mix, mix_named, pick
from eovkit.workloads.workload import workload_of


def calls(workload, count=2000):
    return list(islice(workload(Random(1)), count))


def transactions(workload, count=200):
    whole = workload_of(workload)
    return [execute(whole.code, call, "id", LoadedState(whole.state)) for call in calls(workload, count)]


@pytest.mark.parametrize(("name", "share"), [("ycsb-a", 0.5), ("ycsb-b", 0.95), ("ycsb-c", 1), ("smallbank", 0)])
def test_the_share_of_queries_is_ycsbs(name, share):
    assert sum(call.query for call in calls(MIXES[name])) / 2000 == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("count", [1, 3, 5])
def test_writes_and_read_writes_touch_so_many_keys(count):
    """Every transaction also reads its contract's definition."""
    for name, reads in ((f"write-{count}", 1), (f"read-write-{count}", 1 + count)):
        made = transactions(replace(MIXES[name], keys=6))
        assert {(len(one.reads), len(one.writes)) for one in made} == {(reads, count)}
        assert {len(value) for one in made for value in one.writes.values()} == {20}


def test_smallbank_has_six_operations_of_which_one_only_reads():
    workload = MIXES["smallbank"]
    made = zip(calls(workload, 200), transactions(workload), strict=True)
    assert {(call.arguments[1], len(one.writes)) for call, one in made} == {
        ("balance", 0),
        ("deposit_checking", 1),
        ("transact_savings", 1),
        ("write_check", 1),
        ("send_payment", 2),
        ("amalgamate", 2),
    }


def test_a_document_keeps_the_size_of_the_tuning_papers():
    (value,) = transactions(MIXES["documents"], 1)[0].writes.values()
    assert len(value) == pytest.approx(2730, rel=0.02)
    assert value != MIXES["documents"].value.encode()


@pytest.mark.parametrize("crossed", [2, 3])
def test_the_chosen_share_crosses_contracts(crossed):
    made = transactions(Mix("bank", contracts=8, crossing=0.3, crossed=crossed), 2000)
    named = Counter(len(contracts_of(one)) for one in made)
    assert named.keys() == {1, crossed}
    assert named[crossed] / 2000 == pytest.approx(0.3, abs=0.03)


def test_keys_are_as_popular_as_zipfs_law_says():
    random, harmonic = Random(1), sum(1 / rank for rank in range(1, 11))
    expected = [pytest.approx(20_000 / rank / harmonic, rel=0.12) for rank in range(1, 11)]
    latest, zipf = (Counter(pick(random, 10, kind, 1) for _ in range(20_000)) for kind in ("latest", "zipf"))
    assert [latest[key] for key in reversed(range(10))] == expected
    assert sorted(zipf.values(), reverse=True) == expected


def test_a_workload_that_cannot_be_run_is_refused():
    assert mix_named("YCSB-A") is MIXES["ycsb-a"]
    with pytest.raises(InputError, match="no workload tpc-c, only smallbank"):
        mix_named("tpc-c")
    with pytest.raises(InputError, match="at least 5 keys"):
        replace(MIXES["write-5"], keys=4)
    with pytest.raises(InputError, match="at least 2 contracts"):
        Mix("bank", crossing=0.1)
