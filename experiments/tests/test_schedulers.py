"""The designs of Table 7, on the cases that tell them apart and on hot random workloads."""

import pytest

from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Read, Transaction
from eovkit.schedulers.designs import DESIGNS
from eovkit.schedulers.scheduler import Request, Scheduler, score, waves
from eovkit.simulation.execution import execute
from eovkit.workloads.calls import Call
from eovkit.workloads.mixes import Mix
from eovkit.workloads.workload import workload_of

HOT = [
    workload_of(Mix("bank", keys=40)),
    workload_of(Mix("update", keys=60, touched=2)),
    workload_of(Mix("write", keys=9, read_share=0.5)),
]
WRITE, READ, UPDATE = ("write", "v", "a"), ("read", "a"), ("update", "v", "a")


def committed(design, *blocks):
    """How many, if all were endorsed before the first block."""
    scheduler = DESIGNS[design](HOT[1])
    calls = [[Call("contract1", *arguments) for arguments in block] for block in blocks]
    endorsed = [
        [Request(call, execute(scheduler.code, call, str(id(call)), scheduler.state)) for call in block]
        for block in calls
    ]
    for requests in endorsed:
        scheduler.schedule(requests)
        scheduler.state.height += 1
    return len(scheduler.committed)


@pytest.mark.parametrize(
    ("blocks", "save_both"),
    [
        ([[READ, WRITE]], {*DESIGNS}),
        ([[WRITE, READ]], {*DESIGNS} - {"ours"}),
        ([[WRITE], [READ]], {"FabricSharp", "ParBlockchain", "XOX"}),
        ([[UPDATE, UPDATE]], {"ParBlockchain", "XOX"}),
    ],
    ids=["in order", "to reorder", "stale across blocks", "a cycle"],
)
def test_only_the_expected_designs_save_both_conflicting_transactions(blocks, save_both):
    assert {name: committed(name, *blocks) for name in DESIGNS} == {
        name: 1 + (name in save_both) for name in DESIGNS
    }


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("lag", [0, 2])
def test_every_history_is_serializable(design, lag):
    for seed, workload in enumerate(HOT):
        result = score(DESIGNS[design], workload, blocks=8, size=20, lag=lag, seed=seed)
        assert result.anomalies == 0
        assert result.aborted < 1


def test_a_design_that_checks_nothing_is_found_out():
    class Trusting(Scheduler):
        def schedule(self, requests):
            for slot, request in enumerate(requests):
                self.commit(slot, request.transaction)
            return [request.transaction for request in requests]

    assert all(score(Trusting, workload, blocks=8, size=20, lag=0, seed=0).anomalies for workload in HOT)


def test_no_more_run_together_than_can_be_under_way():
    blind = workload_of(Mix("write", keys=10**6))
    assert score(DESIGNS["ours"], blind, blocks=8, size=10, lag=1, seed=0).parallelism == 20


def test_a_wave_holds_what_waits_for_nobody():
    a, b = Key("c", "", b"a"), Key("c", "", b"b")
    reads = (Read(a, Position(0, 0)),)
    made = [
        {"writes": {a: b"1"}},
        {"reads": reads},
        {"reads": reads},
        {"writes": {b: b"1"}},
        {"writes": {a: b"2"}},
    ]
    assert list(waves([Transaction(str(n), "c", **fields) for n, fields in enumerate(made)])) == [
        [0, 3],
        [1, 2],
        [4],
    ]
