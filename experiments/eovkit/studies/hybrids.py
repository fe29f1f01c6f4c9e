"""Ge et al.'s comparisons (section 4), measured with nodes, engines and clients on this one machine.

Those that need more machines than one (sections 4.3 and 4.9) are simulated.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from msgspec import structs

from eovkit.bench.eov import bench_eov
from eovkit.bench.load import Measurement
from eovkit.hybrids.cluster import Cluster, running
from eovkit.hybrids.engines import MissingEngine
from eovkit.hybrids.isolation import probe
from eovkit.hybrids.layout import Design
from eovkit.hybrids.system import measure_cluster, rows_of
from eovkit.network.plan import Plan
from eovkit.simulation.hybrids import Deployment, simulate_hybrid
from eovkit.studies.jobs import load_of
from eovkit.studies.study import (
    LATENCY,
    NOISE,
    Claim,
    Data,
    Figure,
    Job,
    Metrics,
    Point,
    Study,
    Unavailable,
    ratio,
    value,
)
from eovkit.workloads.mixes import MIXES, Mix
from eovkit.workloads.workload import workload_of

YCSB_A = replace(MIXES["ycsb-a"], keys=1000, distribution="uniform")
CLIENTS = 128


class LastCluster:
    """A cluster takes longer to start than to measure, so the last one is kept for the next job."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._kept: Cluster | None = None

    def cluster(self, design: Design) -> Cluster:
        if not self._kept or self._kept.layout.design != design:
            self.close()
            try:
                self._kept = self._resources.enter_context(running(design, rows_of(YCSB_A)))
            except MissingEngine as error:
                raise Unavailable(str(error)) from None
        return self._kept

    def close(self) -> None:
        self._kept = None
        self._resources.close()


LAST_CLUSTER = LastCluster()


@dataclass(frozen=True)
class Trial:
    design: Design
    workload: Mix = YCSB_A
    clients: int = CLIENTS
    processing: float = 0


def successes_in(result: Measurement) -> Metrics:
    """The paper counts only the calls that succeed."""
    writes = result.codes.get("VALID", 0) / result.seconds
    return result.figures({"throughput": result.goodput, "writes": writes, "latency": result.mean_latency()})


def measure_trial(trial: Trial, scale: float, seed: int) -> Metrics:
    cluster, load = LAST_CLUSTER.cluster(trial.design), load_of(trial.clients, scale, seed)
    return successes_in(measure_cluster(cluster, trial.workload, load, processing=trial.processing))


def measure_eov(orgs: int, scale: float, seed: int) -> Metrics:
    LAST_CLUSTER.close()
    return successes_in(bench_eov(Plan(orgs=orgs), workload_of(YCSB_A), load_of(CLIENTS, scale, seed)))


def measure_kafka_traffic(design: Design, scale: float, seed: int) -> Metrics:
    """What the nodes read from Kafka and wrote to it, since they started."""
    metrics = measure_trial(Trial(design), scale, seed)
    counts = [Counter(node.call(dict[str, int], "traffic")) for node in LAST_CLUSTER.cluster(design).store.nodes]
    total = sum(counts, Counter[str]())
    return {**metrics, **{f"kafka_{name}": total[name] / counts[0]["blocks"] for name in ("reads", "writes")}}


def probe_isolation(design: Design, scale: float, seed: int) -> Metrics:
    found = probe(LAST_CLUSTER.cluster(design).store, max(round(4 * scale), 1), seed)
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

_CORES = "The paper's nodes had 256 cores, and its Veritas was in Go. Ours share two, in Python."
_WAITING = "Our clients wait for their commit, so a few cannot fill a block."
_BLOCKS = "Ours has a block every second. The paper gives no period."


def hybrid_study(
    name: str, about: str, jobs: dict[Point, Job], figures: list[Figure], claims: list[Claim]
) -> Study:
    return Study(
        name, "hybrids", about, "measured", jobs, figures, claims, release=LAST_CLUSTER.close, on_request=True
    )


def across(
    combine: Callable[[list[float]], float], after: float | str, before: float | str, metric: str = "throughput"
) -> Callable[[Data], float]:
    """Of the four designs' ratios between two places."""
    return lambda data: combine([ratio((name, after), (name, before), metric)(data) for name in FOUR])


_PAPER = {KAFKA: 27_335, TENDERMINT: 1742, BIGCHAIN: 175, ETHEREUM: 30}
_STEPS = [ratio(("YCSB A", above), ("YCSB A", below)) for above, below in pairwise(FOUR)]

RANKING = hybrid_study(
    "ranking",
    "The five hybrids and our EOV network, on 4 nodes",
    {
        **{("YCSB A", name): Job(measure_trial, Trial(design)) for name, design in DESIGNS.items()},
        ("YCSB A", "EOV"): Job(measure_eov, 4),
    },
    [Figure("throughput", CALLS, "", log=True), Figure("latency", LATENCY, "")],
    [
        Claim(
            "The order holds: the least step from one design to the next",
            "rises",
            lambda data: min(step(data) for step in _STEPS),
        ),
        *(
            Claim(
                f"{name}, calls a second", paper, value(("YCSB A", name)), _BLOCKS if name == ETHEREUM else _CORES
            )
            for name, paper in _PAPER.items()
        ),
        Claim("EOV, calls a second", None, value(("YCSB A", "EOV"))),
        Claim(
            "BigchainDB with parallel validation over without",
            174 / 175,
            ratio(("YCSB A", PARALLEL), ("YCSB A", BIGCHAIN)),
            "Our threads have no spare core, and runs differ by a fifth.",
        ),
    ],
)

_WORKLOADS = {
    "A": YCSB_A,
    "B": replace(YCSB_A, read_share=0.95),
    "C": replace(YCSB_A, read_share=1),
    "A, Zipf": replace(YCSB_A, distribution="zipf", skew=0.5),
    "A, latest": replace(YCSB_A, distribution="latest"),
}
_FEW_KEYS = "We have 1,000 keys where the paper has 100,000, so writes conflict."

YCSB = hybrid_study(
    "ycsb",
    "YCSB's workloads and distributions",
    {(name, x): Job(measure_trial, Trial(DESIGNS[name], one)) for name in FOUR for x, one in _WORKLOADS.items()},
    [Figure("throughput", CALLS, "", log=True)],
    [
        Claim("From A to C, in the design that gains least", "rises", across(min, "C", "A")),
        Claim(
            "On C, from Veritas (Kafka) to Veritas (TM)", "rises", ratio((TENDERMINT, "C"), (KAFKA, "C")), NOISE
        ),
        Claim(
            "BigchainDB, C over A",
            257 / 175,
            ratio((BIGCHAIN, "C"), (BIGCHAIN, "A")),
            "Our get is one indexed look-up, and the paper's a complex query for assets.",
        ),
        Claim("BlockchainDB, C over A", 13_124 / 30, ratio((ETHEREUM, "C"), (ETHEREUM, "A")), _CORES),
        Claim("Zipf over uniform, mean of the designs", 1, across(fmean, "A, Zipf", "A"), _FEW_KEYS),
        Claim("Latest over uniform, likewise", 1, across(fmean, "A, latest", "A"), _FEW_KEYS),
    ],
)

CLIENT_COUNTS = hybrid_study(
    "clients",
    "More clients",
    {(name, n): Job(measure_trial, Trial(DESIGNS[name], clients=n)) for name in FOUR for n in (4, 32, CLIENTS)},
    [Figure("throughput", CALLS, "Clients", log=True), Figure("latency", LATENCY, "Clients", log=True)],
    [
        Claim("Veritas (Kafka), from 32 clients to 128", "rises", ratio((KAFKA, CLIENTS), (KAFKA, 32))),
        Claim("BigchainDB, 128 clients over 4", 1, ratio((BIGCHAIN, CLIENTS), (BIGCHAIN, 4)), _WAITING),
        Claim("Its latency, from 4 clients to 128", "rises", ratio((BIGCHAIN, CLIENTS), (BIGCHAIN, 4), "latency")),
    ],
)

_SIZED = (KAFKA, TENDERMINT, ETHEREUM)

BLOCKS = hybrid_study(
    "hybrid-blocks",
    "The block size",
    {
        # A Clique block of 10 takes one write a second, so more clients would wait for minutes.
        (name, size): Job(
            measure_trial,
            Trial(
                structs.replace(DESIGNS[name], block_size=size),
                clients=8 if (name, size) == (ETHEREUM, 10) else CLIENTS,
            ),
        )
        for name in _SIZED
        for size in (10, 100)
    },
    [Figure("throughput", CALLS, "Block size", log=True)],
    [
        Claim(f"{name}, from blocks of 10 to 100", "rises", ratio((name, 100), (name, 10)), _WAITING)
        for name in _SIZED
    ],
)


def records(name: str, kilobytes: int) -> Job:
    """A Clique block has room for one write of 8 kB, so there are few clients."""
    clients = 4 if name == ETHEREUM and kilobytes > 1 else CLIENTS
    return Job(measure_trial, Trial(DESIGNS[name], replace(YCSB_A, value_bytes=1000 * kilobytes), clients))


RECORDS = hybrid_study(
    "record-size",
    "Larger records",
    {(name, kilobytes): records(name, kilobytes) for name in FOUR for kilobytes in (1, 8, 32)},
    [Figure("writes", WRITES, "A record, kB")],
    [
        Claim("From 1 kB to 32, in the design that loses least", "falls", across(max, 32, 1, "writes")),
        Claim("BlockchainDB's writes a second at 32 kB, for lack of gas", 0, value((ETHEREUM, 32), "writes")),
    ],
)

PROCESSING = hybrid_study(
    "processing",
    "Transactions that take longer to process",
    {
        (name, seconds): Job(measure_trial, Trial(DESIGNS[name], processing=seconds))
        for name in FOUR
        for seconds in (0, 1)
    },
    [Figure("throughput", CALLS, "Added seconds", log=True)],
    [
        Claim("Veritas (Kafka), from none to 1 s", "falls", ratio((KAFKA, 1), (KAFKA, 0))),
        Claim(
            "Veritas (TM), 1 s over none",
            1250 / 1700,
            ratio((TENDERMINT, 1), (TENDERMINT, 0)),
            "The paper's consensus takes over a second, which hides the delay. Ours takes a third of that.",
        ),
    ],
)

_STORAGE = {"Redis": DESIGNS[KAFKA], "SQL": Design("veritas-kafka", storage="sql")}
_IN_PROCESS = "Our SQLite is in the node's own process, and the paper's RediSQL was in Redis."

STORAGE = hybrid_study(
    "storage",
    "Veritas (Kafka) on Redis and on SQL",
    {
        (name, x): Job(measure_trial, Trial(design, _WORKLOADS[x]))
        for name, design in _STORAGE.items()
        for x in "ABC"
    },
    [Figure("throughput", CALLS, "YCSB")],
    [
        Claim(
            "On A, from Redis to SQL",
            "rises",
            ratio(("SQL", "A"), ("Redis", "A")),
            NOISE,
        ),
        Claim("On C, from Redis to SQL", "falls", ratio(("SQL", "C"), ("Redis", "C")), _IN_PROCESS),
    ],
)

MESSAGES = hybrid_study(
    "messages",
    "Kafka's messages for each block, as the nodes count them",
    {(KAFKA, nodes): Job(measure_kafka_traffic, Design("veritas-kafka", nodes)) for nodes in (2, 4, 8)},
    [
        Figure("kafka_writes", "Writes", "Nodes"),
        Figure("kafka_reads", "Reads", "Nodes"),
        Figure("throughput", CALLS, "Nodes"),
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
    {("4 nodes", name): Job(probe_isolation, design) for name, design in DESIGNS.items()},
    [Figure(metric, label.capitalize(), "") for metric, label in _ANOMALIES.items()],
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


NODES = Study(
    "nodes",
    "hybrids",
    "From 4 nodes to 64",
    "simulated",
    {
        (name, nodes): Job(simulated_hybrid, Deployment(DESIGNS[name].system, nodes))
        for name in FOUR
        for nodes in (4, 8, 16, 32, 64)
    },
    [Figure("throughput", CALLS, "Nodes", log=True), Figure("messages", "Messages a block", "Nodes", log=True)],
    [
        Claim("Veritas (Kafka), 32 nodes over 4", 41_262 / 25_009, ratio((KAFKA, 32), (KAFKA, 4))),
        Claim(
            "Veritas (Kafka), 64 nodes over 32",
            38_283 / 41_262,
            ratio((KAFKA, 64), (KAFKA, 32)),
            "Our broker pays as much for a read as for a write. Kafka serves reads in batches.",
        ),
        Claim("Veritas (TM), 32 nodes over 4", 292 / 1722, ratio((TENDERMINT, 32), (TENDERMINT, 4))),
        Claim("BigchainDB, 32 nodes over 4", 1, ratio((BIGCHAIN, 32), (BIGCHAIN, 4))),
    ],
)

_LINKS = {"10 Gbps": 10e9, "1 Gbps": 1e9, "100 Mbps": 100e6}


def linked(name: str, link: str = "10 Gbps") -> str:
    return f"{name}, {link}"


NETWORKING = Study(
    "networking",
    "hybrids",
    "Round-trip time and bandwidth, on 4 nodes",
    "simulated",
    {
        (linked(name, link), ms): Job(
            simulated_hybrid, Deployment(DESIGNS[name].system, 4, max(ms, 0.2) / 1000, bits)
        )
        for name in (KAFKA, TENDERMINT, BIGCHAIN)
        for link, bits in _LINKS.items()
        for ms in (0, 5, 20, 60)
    },
    [Figure("throughput", CALLS, "Round trip, ms", log=True)],
    [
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
    ],
)
