"""Ge et al.'s comparisons (section 4), measured with nodes, engines and clients on this one machine.

Those that need more machines than one (sections 4.3 and 4.9) are simulated.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from msgspec import structs, to_builtins

from eovkit.bench.load import Measurement
from eovkit.hybrids.cluster import Cluster, running
from eovkit.hybrids.engines import MissingEngine
from eovkit.hybrids.isolation import probe
from eovkit.hybrids.layout import Design
from eovkit.hybrids.system import measure_cluster, rows_of
from eovkit.network.plan import Plan
from eovkit.simulation.hybrids import Deployment, simulate_hybrid
from eovkit.studies.jobs import Timed, kept_network
from eovkit.studies.runs import converted
from eovkit.studies.servers import KEPT
from eovkit.studies.study import (
    LATENCY,
    Claim,
    Data,
    Figure,
    Job,
    Jobs,
    Metrics,
    Point,
    Study,
    Suspect,
    Unavailable,
    fitted,
    ratio,
    value,
)
from eovkit.workloads.mixes import MIXES, Mix
from eovkit.workloads.workload import workload_of

YCSB_A = replace(MIXES["ycsb-a"], keys=1000, distribution="uniform")
CLIENTS = 128


def cluster_of(design: Design) -> Cluster:
    try:
        return KEPT.get(design, lambda: running(design, rows_of(YCSB_A)))
    except MissingEngine as error:
        raise Unavailable(str(error)) from None


@dataclass(frozen=True)
class Trial(Timed):
    design: Design
    workload: Mix = YCSB_A
    processing: float = 0


def trial(design: Design, workload: Mix = YCSB_A, clients: int = CLIENTS, processing: float = 0) -> Job:
    design = converted(to_builtins(design), Design)
    return Job(measure_trial, Trial(design, workload, processing, seconds=3, clients=clients), design)


def successes_in(result: Measurement) -> Metrics:
    """The paper counts only the calls that succeed."""
    writes = result.codes.get("VALID", 0) / result.seconds
    return result.figures({"throughput": result.goodput, "writes": writes, "latency": result.mean_latency()})


def measure_trial(trial: Trial, scale: float, seed: int) -> Metrics:
    cluster, load = cluster_of(trial.design), trial.load(scale, seed)
    return successes_in(measure_cluster(cluster, trial.workload, load, processing=trial.processing))


def measure_eov(timed: Timed, scale: float, seed: int) -> Metrics:
    workload = workload_of(YCSB_A)
    return successes_in(kept_network(Plan(orgs=4), workload).measure(workload, timed.load(scale, seed)))


def measure_kafka_traffic(trial: Trial, scale: float, seed: int) -> Metrics:
    """What the nodes read from Kafka and wrote to it, since they started."""
    metrics = measure_trial(trial, scale, seed)
    counts = [Counter(node.call(dict[str, int], "traffic")) for node in cluster_of(trial.design).store.nodes]
    total = sum(counts, Counter[str]())
    return {**metrics, **{f"kafka_{name}": total[name] / counts[0]["blocks"] for name in ("reads", "writes")}}


def probe_isolation(design: Design, scale: float, seed: int) -> Metrics:
    found = probe(cluster_of(design).store, max(round(4 * scale), 1), seed)
    return found._asdict() | {"level": found.level}


# Measured


KAFKA, TENDERMINT, BIGCHAIN, PARALLEL, ETHEREUM = NAMES = (
    "Veritas (Kafka)",
    "Veritas (TM)",
    "BigchainDB",
    "BigchainDB (PV)",
    "BlockchainDB",
)
DESIGNS = {
    KAFKA: Design("veritas-kafka"),
    TENDERMINT: Design("veritas-tendermint"),
    BIGCHAIN: Design("bigchaindb"),
    PARALLEL: Design("bigchaindb-pv"),
    ETHEREUM: Design("blockchaindb"),
}
FOUR = (KAFKA, TENDERMINT, BIGCHAIN, ETHEREUM)
CALLS, WRITES = "Calls that succeed, a second", "Writes a second"


def hybrid_study(
    name: str,
    about: str,
    set_up: Callable[..., Jobs],
    figures: list[Figure],
    claims: list[Claim],
    rounds: int = 3,
    site_by_site: bool = True,
) -> Study:
    return Study(
        name, "hybrids", about, "measured", set_up, figures, claims, rounds, site_by_site, on_request=True
    )


def across(
    combine: Callable[[list[float]], float], after: float | str, before: float | str, metric: str = "throughput"
) -> Callable[[Data], float]:
    """Of the four designs' ratios between two places."""
    return lambda data: combine([ratio((name, after), (name, before), metric)(data) for name in FOUR])


_PAPER = {KAFKA: 27_335, TENDERMINT: 1742, BIGCHAIN: 175, ETHEREUM: 30}
_STEPS = [ratio(("YCSB A", above), ("YCSB A", below)) for above, below in pairwise(FOUR)]


def ranking() -> Jobs:
    return {
        **{("YCSB A", name): trial(design) for name, design in DESIGNS.items()},
        ("YCSB A", "EOV"): Job(measure_eov, Timed(seconds=3, clients=CLIENTS), "EOV"),
        **{("YCSB C", name): trial(DESIGNS[name], replace(YCSB_A, read_share=1)) for name in (KAFKA, TENDERMINT)},
    }


RANKING = hybrid_study(
    "ranking",
    "The five hybrids and our EOV network, on 4 nodes",
    ranking,
    [
        Figure(
            "Figure 5(a)",
            "throughput",
            CALLS,
            paper={("YCSB A", name): rate for name, rate in (_PAPER | {PARALLEL: 174}).items()},
            series=("YCSB A",),
            log=True,
        ),
        Figure(
            "Figure 5(b)",
            "latency",
            LATENCY,
            paper={("YCSB A", KAFKA): 74, ("YCSB A", TENDERMINT): 1139, ("YCSB A", ETHEREUM): 400},
            series=("YCSB A",),
        ),
    ],
    [
        Claim(
            "The order holds: the least step from one design to the next",
            "rises",
            lambda data: min(step(data) for step in _STEPS),
        ),
        *(
            Claim(f"{name}, calls a second", paper, value(("YCSB A", name)), basis="other hardware")
            for name, paper in _PAPER.items()
        ),
        Claim("EOV, calls a second", None, value(("YCSB A", "EOV"))),
        Claim(
            "BigchainDB with parallel validation over without",
            174 / 175,
            ratio(("YCSB A", PARALLEL), ("YCSB A", BIGCHAIN)),
        ),
        Claim(
            "On YCSB C, from Veritas (Kafka) to Veritas (TM)",
            "rises",
            ratio(("YCSB C", TENDERMINT), ("YCSB C", KAFKA)),
        ),
    ],
    rounds=4,
    site_by_site=False,
)

_WORKLOADS = {
    "A": YCSB_A,
    "B": replace(YCSB_A, read_share=0.95),
    "C": replace(YCSB_A, read_share=1),
    "A, Zipf": replace(YCSB_A, distribution="zipf", skew=0.5),
    "A, latest": replace(YCSB_A, distribution="latest"),
}

YCSB = hybrid_study(
    "ycsb",
    "YCSB's workloads and distributions",
    lambda: {(name, x): trial(DESIGNS[name], one) for name in FOUR for x, one in _WORKLOADS.items()},
    [
        Figure(
            "Figures 9 and 10",
            "throughput",
            CALLS,
            paper={(name, "A"): rate for name, rate in _PAPER.items()}
            | {(BIGCHAIN, "C"): 257, (ETHEREUM, "C"): 13_124},
            log=True,
        )
    ],
    [
        Claim("From A to C, in the design that gains least", "rises", across(min, "C", "A")),
        Claim("BigchainDB, C over A", 257 / 175, ratio((BIGCHAIN, "C"), (BIGCHAIN, "A"))),
        Claim("BlockchainDB, C over A", 13_124 / 30, ratio((ETHEREUM, "C"), (ETHEREUM, "A"))),
        Claim("Zipf over uniform, mean of the designs", 1, across(fmean, "A, Zipf", "A")),
        Claim("Latest over uniform, likewise", 1, across(fmean, "A, latest", "A")),
    ],
)


def client_counts(clients: Sequence[int] = (4, 32, CLIENTS)) -> Jobs:
    return {(name, count): trial(DESIGNS[name], clients=count) for name in FOUR for count in clients}


CLIENT_COUNTS = hybrid_study(
    "clients",
    "More clients",
    client_counts,
    [
        Figure("Figure 5(a)", "throughput", CALLS, "Clients", {(BIGCHAIN, 4): 175}, log=True),
        Figure("Figure 5(b)", "latency", LATENCY, "Clients", {(BIGCHAIN, 4): 23}, log=True),
    ],
    [
        Claim("Veritas (Kafka), from 32 clients to 128", "rises", ratio((KAFKA, CLIENTS), (KAFKA, 32))),
        Claim("BigchainDB, 128 clients over 4", 1, ratio((BIGCHAIN, CLIENTS), (BIGCHAIN, 4))),
        Claim("Its latency, from 4 clients to 128", "rises", ratio((BIGCHAIN, CLIENTS), (BIGCHAIN, 4), "latency")),
    ],
)

_SIZED = (KAFKA, TENDERMINT, ETHEREUM)


def blocks(block_sizes: Sequence[int] = (10, 100), clients: int = CLIENTS) -> Jobs:
    """A Clique block of 10 takes one write a second, so BlockchainDB has few clients at every size."""
    return {
        (name, size): trial(
            structs.replace(DESIGNS[name], block_size=size),
            clients=8 if name == ETHEREUM else clients,
        )
        for name in _SIZED
        for size in block_sizes
    }


_WAITING = Suspect(
    "Our clients wait for their commit, and are too few to fill four nodes' blocks.", {"clients": 512}
)

BLOCKS = hybrid_study(
    "hybrid-blocks",
    "The block size",
    blocks,
    [
        Figure(
            "Figure 12", "throughput", CALLS, "Block size", {(KAFKA, 10): 20_000, (KAFKA, 100): 27_335}, log=True
        )
    ],
    [
        Claim(f"{name}, from blocks of 10 to 100", "rises", ratio((name, 100), (name, 10)), [_WAITING])
        for name in _SIZED
    ],
    site_by_site=False,
)


def records(kilobytes: Sequence[int] = (1, 8, 32)) -> Jobs:
    """A Clique block has room for one write of 8 kB, so it gets few clients."""
    return {
        (name, size): trial(
            DESIGNS[name],
            replace(YCSB_A, value_bytes=1000 * size),
            4 if name == ETHEREUM and size > 1 else CLIENTS,
        )
        for name in FOUR
        for size in kilobytes
    }


RECORDS = hybrid_study(
    "record-size",
    "Larger records",
    records,
    [Figure("Figure 13", "writes", WRITES, "A record, kB", {(ETHEREUM, 32): 0})],
    [
        Claim("From 1 kB to 32, in the design that loses least", "falls", across(max, 32, 1, "writes")),
        Claim("BlockchainDB's writes a second at 32 kB, for lack of gas", 0, value((ETHEREUM, 32), "writes")),
    ],
)


def processing(added_seconds: Sequence[float] = (0, 1)) -> Jobs:
    return {(name, added): trial(DESIGNS[name], processing=added) for name in FOUR for added in added_seconds}


PROCESSING = hybrid_study(
    "processing",
    "Transactions that take longer to process",
    processing,
    [
        Figure(
            "Figure 14",
            "throughput",
            "Calls over those with nothing added",
            "Added seconds",
            {(TENDERMINT, 1): 1250 / 1700},
            over=lambda at: (at[0], 0),
        )
    ],
    [
        Claim("Veritas (Kafka), from none to 1 s", "falls", ratio((KAFKA, 1), (KAFKA, 0))),
        Claim("Veritas (TM), 1 s over none", 1250 / 1700, ratio((TENDERMINT, 1), (TENDERMINT, 0))),
    ],
)

_STORAGE = {"Redis": DESIGNS[KAFKA], "SQL": Design("veritas-kafka", storage="sql")}

STORAGE = hybrid_study(
    "storage",
    "Veritas (Kafka) on Redis and on SQL",
    # The two clusters idle side by side, so that neither needs a start in each round.
    lambda: {
        (name, x): trial(design, _WORKLOADS[x])._replace(site=None)
        for name, design in _STORAGE.items()
        for x in "ABC"
    },
    [Figure("Figure 11", "throughput", CALLS, "YCSB")],
    [
        Claim("On A, from Redis to SQL", "rises", ratio(("SQL", "A"), ("Redis", "A"))),
        Claim("On C, from Redis to SQL", "falls", ratio(("SQL", "C"), ("Redis", "C"))),
    ],
    rounds=5,
)


def messages(nodes: Sequence[int] = (2, 4, 8)) -> Jobs:
    """These are counts, which the machine's speed does not change."""
    return {(KAFKA, n): trial(Design("veritas-kafka", n))._replace(function=measure_kafka_traffic) for n in nodes}


MESSAGES = hybrid_study(
    "messages",
    "Kafka's messages for each block, as the nodes count them",
    messages,
    [
        Figure("Figure 8: writes", "kafka_writes", "Writes", "Nodes"),
        Figure("Figure 8: reads", "kafka_reads", "Reads", "Nodes"),
    ],
    [
        Claim("Writes grow linearly: 8 nodes over 4", 2, ratio((KAFKA, 8), (KAFKA, 4), "kafka_writes")),
        Claim("Reads grow quadratically: 8 nodes over 4", 4, ratio((KAFKA, 8), (KAFKA, 4), "kafka_reads")),
    ],
)

_ANOMALIES = {"lost_updates": "lost updates", "stale_reads": "other stale reads"}

ISOLATION = hybrid_study(
    "isolation",
    "What the history checker finds, in transactions that read two keys and write one",
    lambda: {("4 nodes", name): Job(probe_isolation, design, design) for name, design in DESIGNS.items()},
    [Figure(f"Not in the paper: {label}", metric, "Transactions") for metric, label in _ANOMALIES.items()],
    [
        *(
            Claim(f"{name}: {label}", None, value(("4 nodes", name), metric))
            for name in NAMES
            for metric, label in _ANOMALIES.items()
        ),
        Claim("Dirty reads, in all", None, lambda data: sum(one["dirty_reads"] for one in data.values())),
    ],
)


# Simulated


def simulated_hybrid(deployment: Deployment, scale: float, seed: int) -> Metrics:
    return simulate_hybrid(deployment, round(15 * scale), seed)._asdict()


def more_nodes(nodes: Sequence[int] = (4, 8, 16, 32, 64)) -> Jobs:
    return {(name, n): Job(simulated_hybrid, Deployment(DESIGNS[name].system, n)) for name in FOUR for n in nodes}


NODES = Study(
    "nodes",
    "hybrids",
    "More nodes, in a model that was written with the paper's results in view",
    "simulated",
    more_nodes,
    [
        Figure(
            "Figure 7(a)",
            "throughput",
            CALLS,
            "Nodes",
            {
                (KAFKA, 4): 25_009,
                (KAFKA, 32): 41_262,
                (KAFKA, 64): 38_283,
                (TENDERMINT, 4): 1722,
                (TENDERMINT, 32): 292,
            },
            log=True,
        ),
        Figure("The model's messages", "messages", "Messages a block", "Nodes", log=True),
    ],
    fitted(
        Claim("Veritas (Kafka), 32 nodes over 4", 41_262 / 25_009, ratio((KAFKA, 32), (KAFKA, 4))),
        Claim("Veritas (Kafka), 64 nodes over 32", 38_283 / 41_262, ratio((KAFKA, 64), (KAFKA, 32))),
        Claim("Veritas (TM), 32 nodes over 4", 292 / 1722, ratio((TENDERMINT, 32), (TENDERMINT, 4))),
        Claim("BigchainDB, 32 nodes over 4", 1, ratio((BIGCHAIN, 32), (BIGCHAIN, 4))),
    ),
)

_LINKS = {"10 Gbps": 10e9, "1 Gbps": 1e9, "100 Mbps": 100e6}


def linked(name: str, link: str = "10 Gbps") -> str:
    return f"{name}, {link}"


def networking(round_trips: Sequence[float] = (0, 5, 20, 60)) -> Jobs:
    """In milliseconds."""
    return {
        (linked(name, link), ms): Job(
            simulated_hybrid, Deployment(DESIGNS[name].system, 4, max(ms, 0.2) / 1000, bits)
        )
        for name in (KAFKA, TENDERMINT, BIGCHAIN)
        for link, bits in _LINKS.items()
        for ms in round_trips
    }


_ROUND_TRIPS: dict[Point, float] = {
    (linked(TENDERMINT), 0): 1742,
    (linked(TENDERMINT), 60): 1550,
    (linked(BIGCHAIN), 0): 150,
    (linked(BIGCHAIN), 60): 50,
}

NETWORKING = Study(
    "networking",
    "hybrids",
    "Round-trip time and bandwidth, in the same model",
    "simulated",
    networking,
    [
        Figure(
            f"Figure 15: {name}",
            "throughput",
            CALLS,
            "Round trip, ms",
            _ROUND_TRIPS,
            tuple(linked(name, link) for link in _LINKS),
        )
        for name in (KAFKA, TENDERMINT, BIGCHAIN)
    ],
    fitted(
        *(
            Claim(
                f"{name}, a round trip of 60 ms against none", paper, ratio((linked(name), 60), (linked(name), 0))
            )
            for name, paper in ((TENDERMINT, 1550 / 1742), (BIGCHAIN, 50 / 150))
        ),
        Claim("Veritas (Kafka), likewise", "falls", ratio((linked(KAFKA), 60), (linked(KAFKA), 0))),
        *(
            Claim(
                f"{name}, from 10 Gbps to 100 Mbps",
                "falls",
                ratio((linked(name, "100 Mbps"), 5), (linked(name), 5)),
            )
            for name in (KAFKA, TENDERMINT)
        ),
    ),
)
