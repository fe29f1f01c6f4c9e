"""How far the simulator can be trusted: against a live network here, and against the papers' baselines."""

from contextlib import closing
from dataclasses import replace
from functools import cache

from eovkit.bench.eov import Eov, bench_eov, running
from eovkit.bench.load import Load, measure
from eovkit.network.plan import Plan
from eovkit.network.supervisor import processor_seconds, readings
from eovkit.simulation.costs import Costs
from eovkit.simulation.run import run
from eovkit.simulation.setup import Node, Setup
from eovkit.studies import benchmarking, smartfabric
from eovkit.studies.jobs import KEYS, load_of, simulated
from eovkit.studies.smartfabric import NEWCOMER
from eovkit.studies.study import LATENCY, THROUGHPUT, Claim, Figure, Job, Metrics, Study, ratio, value
from eovkit.workloads.mixes import MIXES
from eovkit.workloads.workload import calls_of, workload_of

_WORKLOAD = workload_of(replace(MIXES["read-write-1"], keys=KEYS))
_PEER, _TIMEOUT = "peer1.org1", 0.25

# A block size, and a rate or else a number of clients. None of them is the run that gives the costs.
_RUNS: dict[str, tuple[int, float | None, int]] = {
    "50 a second, blocks of 50": (50, 50, 512),
    "250 a second, blocks of 10": (10, 250, 512),
    "100 clients, blocks of 25": (25, None, 100),
}
_LIGHT, _HEAVY, _PEAK = _RUNS


def plan_of(block_size: int) -> Plan:
    """One orderer and one peer, so that the peer has about a core to itself."""
    return Plan(orderers=1, orgs=1, block_size=block_size, block_seconds=_TIMEOUT)


@cache
def costs_here(scale: float, seed: int) -> Costs:
    """From the peer's own timings and processor time, at 150 transactions a second in blocks of 20."""
    with running(plan_of(20), _WORKLOAD) as network, closing(Eov(network)) as system:
        system.load(_WORKLOAD)
        settings, pid = network.members[_PEER].settings, network.processes[_PEER].pid
        before, busy = readings(settings), -processor_seconds(pid)
        result = measure(system, calls_of(_WORKLOAD, seed), load_of(Load.clients, scale, seed, rate=150))
        busy, after = busy + processor_seconds(pid), readings(settings)
    transactions, blocks = (after[name] - before[name] for name in ("eovkit_transactions_total", "eovkit_height"))

    def spent(*phases: str) -> float:
        return sum(after[name] - before[name] for name in map("eovkit_phase_seconds_sum {}".format, phases))

    validating = spent("verify", "validate")
    return Costs(
        endorse=(busy - validating) / transactions,
        transaction=validating / transactions,
        sync=spent("block_write", "state_write", "history_write") / blocks,
        ordering=result.latency["submit"]["mean"] / 1000,
        signature=0,
        identity=0,
        versions=0,
        store=0,
        byte=0,
        put=0,
        endorser_io=0,
    )


def live(name: str, scale: float, seed: int) -> Metrics:
    block_size, rate, clients = _RUNS[name]
    result = bench_eov(plan_of(block_size), _WORKLOAD, load_of(clients, scale, seed, rate))
    return {"throughput": result.throughput, "goodput": result.goodput, "latency": result.mean_latency()}


def predicted(name: str, scale: float, seed: int) -> Metrics:
    """Python runs one thread at a time, so the peer has one vCPU."""
    (block_size, rate, clients), costs = _RUNS[name], costs_here(scale, seed)
    setup = Setup(
        _WORKLOAD, nodes=(Node(1),), costs=costs, block_size=block_size, block_seconds=_TIMEOUT, seed=seed
    )
    result = run(replace(setup, rate=rate, clients=clients))
    return {"throughput": result.throughput, "goodput": result.goodput, "latency": 1000 * result.latency["total"]}


_SHARING = (
    "The live peer shares two cores with the orderer and the clients. Near its peak, a small error in the costs "
    "is a large one in the queue."
)

SIMULATOR = Study(
    "simulator",
    "eovkit",
    "The simulator, with costs measured here, against the live network",
    "measured",
    {(way.__name__, name): Job(way, name) for way in (live, predicted) for name in _RUNS},
    [Figure("goodput", "Valid transactions a second", ""), Figure("latency", LATENCY, "")],
    [
        Claim(
            f"Simulated over live {metric}: {name}",
            1,
            ratio(("predicted", name), ("live", name), metric),
            _SHARING,
        )
        for name, metric in (
            (_LIGHT, "latency"),
            (_HEAVY, "latency"),
            (_HEAVY, "goodput"),
            (_PEAK, "goodput"),
            (_PEAK, "latency"),
        )
    ],
)

_BASELINES = {
    "SmartFabric's Fabric, 1 vCPU": (smartfabric.fabric(1, 1), 320),
    "16 vCPUs": (smartfabric.fabric(1), 1760),
    "4 peers": (smartfabric.fabric(4), 2560),
    "not endorsing": (NEWCOMER, 3300),
    "Fabric 1.0, LevelDB": (benchmarking.fabric(), 140),
    "CouchDB": (benchmarking.fabric(couchdb=True), 50),
}

BASELINES = Study(
    "baselines",
    "eovkit",
    "The baselines from which the costs come. To agree with them reproduces nothing",
    "simulated",
    {("simulated", name): simulated(setup) for name, (setup, _) in _BASELINES.items()},
    [Figure("throughput", THROUGHPUT, "", log=True)],
    [Claim(f"Fitted: {name}", paper, value(("simulated", name))) for name, (_, paper) in _BASELINES.items()],
)
