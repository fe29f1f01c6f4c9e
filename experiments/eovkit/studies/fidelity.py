"""How far the simulator can be trusted: against live networks here, and against the papers' baselines."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace

from eovkit.bench.eov import Eov, modules_of
from eovkit.bench.load import Load
from eovkit.network.plan import Plan
from eovkit.network.supervisor import processor_seconds, readings
from eovkit.simulation.costs import Costs
from eovkit.simulation.run import run
from eovkit.simulation.setup import Engine, Node, Setup
from eovkit.simulation.variants import require_engine
from eovkit.studies import benchmarking, smartfabric
from eovkit.studies.jobs import KEYS, Timed, kept_network, simulations
from eovkit.studies.servers import KEPT
from eovkit.studies.study import (
    LATENCY,
    THROUGHPUT,
    Claim,
    Figure,
    Job,
    Jobs,
    Metrics,
    Study,
    fitted,
    ratio,
    value,
)
from eovkit.workloads.mixes import MIXES
from eovkit.workloads.workload import workload_of

_WORKLOAD = workload_of(replace(MIXES["read-write-1"], keys=KEYS, contracts=2))
_TIMEOUT = 0.25


@dataclass(frozen=True)
class Loaded(Timed):
    engine: Engine
    block_size: int
    rate: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_engine(self.engine)


# A block size, a rate, and the clients. None of them is the run that gives the costs.
_RUNS: dict[str, tuple[int, float | None, int]] = {
    "50 a second, blocks of 50": (50, 50, Load.clients),
    "100 a second, blocks of 10": (10, 100, Load.clients),
    "250 a second, blocks of 10": (10, 250, Load.clients),
    "100 clients, blocks of 25": (25, None, 100),
}
_LIGHT, _MIDDLE, _HEAVY, _PEAK = _RUNS


def network_for(loaded: Loaded) -> Eov:
    """One orderer, and one peer, which then has about a core to itself. Two sparse peers do not."""
    filters = tuple((name,) for name in _WORKLOAD.contracts if loaded.engine == "sparse")
    plan = Plan(
        orderers=1,
        orgs=1,
        engines=(loaded.engine,),
        contracts=modules_of(_WORKLOAD),
        filters=filters,
        block_size=loaded.block_size,
        block_seconds=_TIMEOUT,
    )
    return kept_network(plan, _WORKLOAD)


def totals_of(system: Eov) -> Counter[str]:
    totals = Counter[str]()
    for name in system.commits.organisations:
        totals.update(readings(system.network.members[name].settings))
        totals.update({"busy": processor_seconds(system.network.processes[name].pid)})
    return totals


def costs_here(loaded: Loaded, scale: float, seed: int) -> Costs:
    """From the peers' own timings and processor time."""
    before = totals_of(system := network_for(loaded))
    result = system.measure(_WORKLOAD, loaded.load(scale, seed, loaded.rate))
    used = totals_of(system) - before

    def spent(*phases: str) -> float:
        return sum(used[f"eovkit_phase_seconds_sum {phase}"] for phase in phases)

    validating, transactions = spent("verify", "validate"), used["eovkit_phase_seconds_count endorse"]
    return Costs(
        endorse=max(used["busy"] - validating, 0) / transactions,
        transaction=validating / transactions,
        sync=spent("block_write", "state_write", "history_write") / used["eovkit_height"],
        ordering=result.latency["submit"]["mean"] / 1000,
        **dict.fromkeys(("signature", "identity", "versions", "store", "byte", "put", "endorser_io"), 0),
    )


def live(loaded: Loaded, scale: float, seed: int) -> Metrics:
    result = network_for(loaded).measure(_WORKLOAD, loaded.load(scale, seed, loaded.rate))
    return result.figures(
        {"throughput": result.throughput, "goodput": result.goodput, "latency": result.mean_latency()}
    )


def predicted(loaded: Loaded, scale: float, seed: int) -> Metrics:
    """Python runs one thread at a time, so a peer has one vCPU."""
    gauge = replace(loaded, block_size=20, rate=150, clients=Load.clients)
    setup = Setup(
        _WORKLOAD,
        engine=loaded.engine,
        nodes=(Node(1),) * (2 if loaded.engine == "sparse" else 1),
        costs=KEPT.get((gauge, seed), lambda: nullcontext(costs_here(gauge, scale, seed))),
        block_size=loaded.block_size,
        block_seconds=_TIMEOUT,
        rate=loaded.rate,
        clients=loaded.clients,
        transactions=1500,
        whole_blocks=True,
        seed=seed,
    )
    result = run(setup)
    return {"throughput": result.throughput, "goodput": result.goodput, "latency": 1000 * result.latency["total"]}


def comparison(name: str, engine: Engine, rounds: int) -> Study:
    jobs: Jobs = {
        (way.__name__, load): Job(way, Loaded(engine, block_size, rate, clients=clients))
        for way in (live, predicted)
        for load, (block_size, rate, clients) in _RUNS.items()
    }
    rows = [
        (_LIGHT, "latency"),
        (_MIDDLE, "latency"),
        (_HEAVY, "latency"),
        (_HEAVY, "goodput"),
        (_PEAK, "goodput"),
        (_PEAK, "latency"),
    ]
    return Study(
        name,
        "eovkit",
        f"The simulator, with costs measured here, against live {engine} peers",
        "measured",
        lambda: jobs,
        [
            Figure("Goodput", "goodput", "Valid transactions a second"),
            Figure("Latency", "latency", LATENCY, log=True),
        ],
        [
            Claim(f"Simulated over live {metric}: {load}", 1, ratio(("predicted", load), ("live", load), metric))
            for load, metric in rows
        ],
        rounds,
        on_request=engine != "serial",
    )


SERIAL = comparison("simulator", "serial", rounds=5)
PIPELINED = comparison("simulator-pipelined", "pipelined", rounds=6)
SPARSE = comparison("simulator-sparse", "sparse", rounds=6)

_BASELINES = {
    "SmartFabric's Fabric, 1 vCPU": (smartfabric.fabric(1, 1), 320),
    "16 vCPUs": (smartfabric.fabric(1), 1760),
    "4 peers": (smartfabric.fabric(4), 2560),
    "not endorsing": (smartfabric.NEWCOMER, 3300),
    "Fabric 1.0, LevelDB": (benchmarking.fabric(), 140),
    "CouchDB": (benchmarking.fabric(couchdb=True), 50),
}

BASELINES = Study(
    "baselines",
    "eovkit",
    "The baselines from which the costs come. To agree with them reproduces nothing",
    "simulated",
    simulations(lambda: {("simulated", name): setup for name, (setup, _) in _BASELINES.items()}),
    [
        Figure(
            "SmartFabric's Figure 2, and the benchmarking paper's 4 and 11",
            "throughput",
            THROUGHPUT,
            paper={("simulated", name): paper for name, (_, paper) in _BASELINES.items()},
            log=True,
        )
    ],
    fitted(
        *(Claim(f"Fitted: {name}", paper, value(("simulated", name))) for name, (_, paper) in _BASELINES.items())
    ),
)
