"""The simulator against arithmetic and queueing theory, and its engines against each other."""

from dataclasses import replace
from statistics import fmean, stdev

import pytest

from eovkit import api
from eovkit.areas.table import VARIANTS
from eovkit.drivers.variant import Variant
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.verdict import Verdict
from eovkit.simulation.costs import Costs, identity_checks, out_of, spelt_out
from eovkit.simulation.hybrids import Deployment, simulate_hybrid
from eovkit.simulation.peer import Pace
from eovkit.simulation.run import Run
from eovkit.simulation.run import run as simulate
from eovkit.simulation.setup import Node, Setup
from eovkit.workloads.mixes import Mix
from eovkit.workloads.workload import workload_of

FREE = Costs(*[0] * 10, ordering=0, hop=0, bytes_a_second=1e15)
WRITES = Mix("write")
HOT = Mix("bank", keys=30, contracts=2, crossing=0.3)
SOME = replace(FREE, endorse=2e-4, transaction=1e-3, versions=1e-4, sync=4e-3, ordering=1e-3, hop=1e-3)


def setup_of(costs, mix, nodes, block_seconds=1, **options):
    return Setup(workload_of(mix), nodes=nodes, costs=costs, block_seconds=block_seconds, **options)


def peak(node, **costs):
    return simulate(setup_of(replace(FREE, **costs), WRITES, (node,), block_size=20, transactions=1200))


def test_a_serial_peer_takes_the_sum_of_its_phases_and_a_pipeline_the_longest():
    costs = {"transaction": 0.002, "sync": 0.03}
    assert peak(Node(4), **costs).throughput == pytest.approx(20 / (0.01 + 0.03), rel=0.02)
    assert peak(Node(4, engine="pipelined"), **costs).throughput == pytest.approx(20 / 0.03, rel=0.02)


def test_the_pool_bounds_the_vcpus_that_validate():
    result = peak(Node(8, pool=2), transaction=0.002)
    assert (result.throughput, result.cpu) == (pytest.approx(1000, rel=0.02), [pytest.approx(0.25, rel=0.02)])


def test_copies_share_the_endorsements():
    assert peak(Node(1, copies=4), endorse=0.003, transaction=0.001).throughput == pytest.approx(
        1 / (0.003 / 4 + 0.001), rel=0.1
    )


def test_an_endorser_is_an_m_d_1_queue():
    """Pollaczek and Khinchine: at half load, the wait is half the service time. The block's work is elsewhere."""
    nodes = (Node(1), Node(1, endorses=False))
    result = simulate(setup_of(replace(FREE, endorse=0.005), WRITES, nodes, rate=100, transactions=6000))
    assert result.latency["endorse"] == pytest.approx(0.005 * 1.5, rel=0.05)
    assert result.throughput == pytest.approx(100, rel=0.05)


def test_a_block_that_does_not_fill_is_cut_by_the_timer():
    result = simulate(setup_of(FREE, WRITES, (Node(),), block_seconds=0.2, rate=100, transactions=1500))
    assert result.blocks["stored"] == pytest.approx(21, rel=0.1)


def test_a_database_server_costs_two_requests_a_write_or_two_a_block():
    setup = setup_of(replace(FREE, request=0.001), WRITES, (Node(),), block_size=20, transactions=600)
    assert simulate(setup).blocks["write"] == pytest.approx(0.04, rel=0.01)
    assert simulate(replace(setup, bulk=True)).blocks["write"] == pytest.approx(0.002)


@pytest.mark.parametrize("options", [{}, {"overlapping": False}, {"deferring": False}], ids=str)
def test_every_engine_gives_the_serial_codes_whatever_the_timing(options):
    halves = [Node(n, engine="sparse", contracts=(f"contract{n}",), endorses=False) for n in (1, 2)]
    nodes = (Node(4), Node(2, engine="pipelined", endorses=False), *halves)
    result = (run := Run(setup_of(SOME, HOT, nodes, block_size=10, transactions=600, **options))).measure()
    serial, *others = (record.codes for record in run.records)
    assert {*serial.values()} == {Code.VALID, Code.MVCC_READ_CONFLICT}
    for codes in others:
        assert len(both := codes.keys() & serial.keys()) > 250
        assert {place: codes[place] for place in both} == {place: serial[place] for place in both}
    assert (result.deferred > 0) == options.get("deferring", True)


def test_fate_by_key_forks_a_peer_that_lags():
    nodes = (
        Node(8),
        *(Node(1, engine="pipelined", endorses=False, watched=False, variant=v) for v in ("", "fate-by-key")),
    )
    setup = setup_of(SOME, replace(HOT, keys=200), nodes, block_size=10, rate=1500, transactions=900)
    _, ours, wrong = simulate(setup).disagreeing
    assert ours == 0 < wrong


@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_a_variants_functions_are_in_force(engine, monkeypatch):
    refuse_all = {"eovkit.validation.rules.judge": lambda *_: Verdict(Code.MVCC_READ_CONFLICT)}
    monkeypatch.setitem(VARIANTS, "mine", Variant(functions=refuse_all))
    assert peak(Node(2, engine=engine), transaction=0.001).goodput > 0
    assert peak(Node(2, engine=engine, variant="mine"), transaction=0.001).goodput == 0
    with pytest.raises(InputError, match="Give it to every node"):
        simulate(setup_of(SOME, HOT, (Node(1), Node(1, engine=engine, variant="mine"))))


def test_a_variant_that_no_node_would_run_is_refused():
    with pytest.raises(InputError, match="changes the pipeline, which none of its nodes runs"):
        peak(Node(1, engine="serial", variant="fate-by-key"))


def test_a_seed_decides_a_run():
    setup = setup_of(SOME, HOT, (Node(2, engine="pipelined"),), block_size=10, transactions=300)
    assert simulate(setup) == simulate(setup) != simulate(replace(setup, seed=1))


def test_identities_are_tried_leaf_by_leaf():
    """With one signer, each leaf up to its own tries it. With all four, each finds its own first."""
    assert identity_checks(out_of(1), 1) == (1 + 2 + 3 + 4) / 4
    assert identity_checks(out_of(4), 4) == identity_checks(spelt_out(4), 4) == 4


@pytest.mark.parametrize(
    ("system", "paper"),
    [("veritas-kafka", 27_335), ("veritas-tendermint", 1742), ("bigchaindb", 175), ("blockchaindb", 30)],
)
def test_a_hybrids_costs_give_back_its_baseline(system, paper):
    assert simulate_hybrid(Deployment(system), blocks=6, seed=0).throughput == pytest.approx(paper, rel=0.05)


def test_a_slow_peer_and_a_pausing_one_lose_their_share_of_the_time():
    def throughput(**pace):
        return api.simulate("write-1", nodes=[Node(1, **pace)], transactions=1500, block_size=20)["throughput"]

    steady = throughput()
    assert throughput(slowdown=2) == pytest.approx(steady / 2, rel=0.05)
    assert throughput(paused=0.5, pause_seconds=0.005) == pytest.approx(steady / 2, rel=0.1)


def test_a_varying_peer_has_the_mean_and_the_deviation_that_it_was_given():
    pace, factors = Pace(Node(slowdown=2, variation=0.5), "seed"), []
    for _ in range(20_000):
        pace.vary()
        factors.append(pace.end_of(0, 1))
    assert (fmean(factors), stdev(factors)) == pytest.approx((2, 1), rel=0.04)


def test_deferral_spares_a_fast_peer_the_wait_but_not_the_clients_of_whole_blocks():
    def run_with(**options):
        workload = api.Workload.named("smallbank", contracts=2, crossing=0.2)
        nodes = [Node(4), Node(4, slowdown=5)]
        return api.simulate(workload, engine="sparse", nodes=nodes, rate=300, transactions=900, **options)

    blocking, deferring, whole = run_with(deferring=False), run_with(), run_with(whole_blocks=True)
    assert blocking["deferred"] == 0 < deferring["deferred"]
    assert max(deferring["store_latency"], whole["store_latency"]) < 0.8 * blocking["store_latency"]
    assert deferring["latency"] < min(blocking["latency"], whole["latency"])
