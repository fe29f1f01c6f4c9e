"""Ge et al.'s comparisons that need more machines than one (sections 4.3 and 4.9), simulated."""

from eovkit.simulation.hybrids import Deployment, simulate_hybrid
from eovkit.studies.hybrids import BIGCHAIN, CALLS, DESIGNS, FOUR, KAFKA, TENDERMINT
from eovkit.studies.study import Claim, Figure, Job, Metrics, Study, ratio


def metrics_of(deployment: Deployment, scale: float, seed: int) -> Metrics:
    return simulate_hybrid(deployment, round(15 * scale), seed)._asdict()


NODES = Study(
    "nodes",
    "hybrids",
    "From 4 nodes to 64",
    "simulated",
    {
        (name, nodes): Job(metrics_of, Deployment(DESIGNS[name].system, nodes))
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
        (linked(name, link), ms): Job(metrics_of, Deployment(DESIGNS[name].system, 4, max(ms, 0.2) / 1000, bits))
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
