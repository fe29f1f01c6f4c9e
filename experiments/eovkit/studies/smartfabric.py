"""Thakkar and Natarajan's experiments, on the paper's network of 4 organisations, simulated."""

from dataclasses import replace
from functools import cache
from math import exp
from typing import Any

from eovkit.schedulers.designs import DESIGNS
from eovkit.schedulers.scheduler import score
from eovkit.simulation.run import run
from eovkit.simulation.setup import Node, Setup
from eovkit.studies.jobs import simulated_study
from eovkit.studies.study import (
    THROUGHPUT,
    Claim,
    Data,
    Figure,
    Job,
    Metrics,
    Study,
    mean_ratio,
    quotient,
    ratio,
    value,
)
from eovkit.workloads.mixes import Mix
from eovkit.workloads.workload import workload_of

ORGANISATIONS, CONTRACTS = 4, 8

SMALLBANK = Mix("bank", keys=100_000 // CONTRACTS, contracts=CONTRACTS)
YCSB = replace(SMALLBANK, operation="update", touched=2, value_bytes=1000, distribution="zipf", skew=0.5)


def network(nodes: list[Node], workload: Mix = SMALLBANK, **options: Any) -> Setup:
    """Every organisation endorses each transaction."""
    return Setup(workload_of(workload), nodes=tuple(nodes), endorsements=ORGANISATIONS, block_seconds=1, **options)


def fabric(peers: int = 4, vcpus: int = 16, **options: Any) -> Setup:
    return network([Node(vcpus, ORGANISATIONS * peers)], **options)


def pipelined(peers: int = 4, vcpus: int = 16, variant: str | None = None, **options: Any) -> Setup:
    return network([Node(vcpus, ORGANISATIONS * peers, "pipelined", variant=variant)], **options)


def sparse(peers: int = 4, vcpus: int = 16, **options: Any) -> Setup:
    return network([Node(vcpus, ORGANISATIONS, "sparse")] * peers, **options)


def fastfabric(peers: int = 4, vcpus: int = 16) -> Setup:
    """One peer validates and one stores. The rest endorse from memory, or with two peers the storing one does."""
    validator = Node(vcpus, ORGANISATIONS, endorses=False, persists=False)
    storage = Node(vcpus, ORGANISATIONS, endorses=peers == 2, validates=False)
    if peers == 2:
        return network([validator, storage])
    return network([validator, storage, Node(vcpus, ORGANISATIONS * (peers - 2), validates=False, persists=False)])


# Sections 2.2, 2.3 and 5


VCPUS = (1, 2, 4, 8, 16)
_SHARED_DISK = "Our endorsers and committer share one disk, at a cost taken from the serial baseline."
_STORING = "Our storing peer pays only for the baseline's commit."
_EVEN = "Our peers are alike and never pause, so a vote is seldom late."
_FREE_PIPELINE = "The model charges for the graph, but not for locks, the collector or the scheduler."

VERTICAL = simulated_study(
    "vertical",
    "smartfabric",
    "More vCPUs, with one peer in each organisation and with four",
    {
        **{("Fabric, 1 peer", n): fabric(1, n) for n in VCPUS},
        **{("SmartFabric, 1 peer", n): pipelined(1, n) for n in VCPUS},
        **{("Fabric, 4 peers", n): fabric(4, n) for n in VCPUS},
        **{("FastFabric, 4 peers", n): fastfabric(4, n) for n in VCPUS},
        **{("SmartFabric, 4 peers", n): sparse(4, n) for n in VCPUS},
    },
    [Figure("throughput", THROUGHPUT, "vCPUs"), Figure("cpu", "Busiest peer's CPU, %", "vCPUs")],
    [
        Claim(
            "One peer: SmartFabric over Fabric, mean of 1 to 16 vCPUs",
            1.4,
            mean_ratio("SmartFabric, 1 peer", "Fabric, 1 peer"),
            _SHARED_DISK,
        ),
        Claim(
            "One peer: SmartFabric with 16 vCPUs over 1",
            7,
            ratio(("SmartFabric, 1 peer", 16), ("SmartFabric, 1 peer", 1)),
            _SHARED_DISK,
        ),
        Claim(
            "One peer: SmartFabric with 8 vCPUs against Fabric with 16",
            "rises",
            ratio(("SmartFabric, 1 peer", 8), ("Fabric, 1 peer", 16)),
            _SHARED_DISK,
        ),
        Claim(
            "Four peers: SmartFabric over Fabric, mean of 1 to 16 vCPUs",
            2.7,
            mean_ratio("SmartFabric, 4 peers", "Fabric, 4 peers"),
            _SHARED_DISK,
        ),
        Claim(
            "Four peers: SmartFabric over FastFabric, likewise",
            1.7,
            mean_ratio("SmartFabric, 4 peers", "FastFabric, 4 peers"),
            "Our FastFabric has only its three roles, and none of its other changes.",
        ),
    ],
)

HORIZONTAL = simulated_study(
    "horizontal",
    "smartfabric",
    "More peers in each organisation. With 6, two sparse peers hold twice as much as the rest",
    {
        **{("Fabric", n): fabric(n) for n in (1, 2, 4, 6, 8)},
        **{("FastFabric", n): fastfabric(n) for n in (2, 3, 4, 6, 8)},
        ("SmartFabric", 1): pipelined(1),
        **{("SmartFabric", n): sparse(n) for n in (2, 4, 6, 8)},
    },
    [Figure("throughput", THROUGHPUT, "Peers in an organisation")],
    [
        Claim(
            "SmartFabric over Fabric, mean of 1 to 6 peers",
            2.5,
            mean_ratio("SmartFabric", "Fabric", up_to=6),
            _SHARED_DISK,
        ),
        Claim(
            "SmartFabric over FastFabric, mean of 2 to 6 peers",
            1.6,
            mean_ratio("SmartFabric", "FastFabric", up_to=6),
            _STORING,
        ),
        Claim("FastFabric over Fabric, 4 peers", 4480 / 2560, ratio(("FastFabric", 4), ("Fabric", 4)), _STORING),
        Claim("FastFabric with 6 peers over 4", 1, ratio(("FastFabric", 6), ("FastFabric", 4))),
        Claim("Even load: 8 sparse peers over 4", None, ratio(("SmartFabric", 8), ("SmartFabric", 4))),
        Claim("Uneven load: 6 sparse peers over 4", 1, ratio(("SmartFabric", 6), ("SmartFabric", 4))),
        Claim(
            "SmartFabric with 1 peer against Fabric with 4",
            "rises",
            ratio(("SmartFabric", 1), ("Fabric", 4)),
            _SHARED_DISK,
        ),
    ],
)

_DESIGNS = {
    "Fabric": fabric(),
    "pipelined": pipelined(),
    "sparse, full blocks": sparse(overlapping=False, sparse_blocks=False),
    "sparse": sparse(overlapping=False),
    "both, full blocks": sparse(sparse_blocks=False),
    "both": sparse(),
}

ABLATION = simulated_study(
    "ablation",
    "smartfabric",
    "Pipelining, sparse peers and sparse blocks, alone and together",
    {
        (name, design): replace(setup, workload=workload_of(workload))
        for name, workload in (("Smallbank", SMALLBANK), ("YCSB", YCSB))
        for design, setup in _DESIGNS.items()
    },
    [Figure("throughput", THROUGHPUT, "")],
    [
        Claim(
            "Pipelining over Fabric",
            1.4,
            ratio(("Smallbank", "pipelined"), ("Smallbank", "Fabric")),
            _FREE_PIPELINE,
        ),
        Claim("Sparse peers over Fabric", 2.4, ratio(("Smallbank", "sparse"), ("Smallbank", "Fabric"))),
        Claim("The same, on YCSB", 2.4, ratio(("YCSB", "sparse"), ("YCSB", "Fabric"))),
        Claim("Both over Fabric", 3, ratio(("Smallbank", "both"), ("Smallbank", "Fabric")), _FREE_PIPELINE),
        Claim(
            "Sparse blocks against full blocks",
            "rises",
            ratio(("Smallbank", "sparse"), ("Smallbank", "sparse, full blocks")),
        ),
        Claim(
            "CPU use with pipelining over without",
            60 / 40,
            ratio(("Smallbank", "pipelined"), ("Smallbank", "Fabric"), "cpu"),
            _FREE_PIPELINE,
        ),
    ],
)

SKEWS = (0, 0.5, 1, 1.5)


def gain(skew: float, data: Data) -> float:
    return ratio(("pipelined", skew), ("Fabric", skew))(data)


SKEW = simulated_study(
    "skew",
    "smartfabric",
    "YCSB on ever hotter keys",
    {
        (name, skew): replace(setup, workload=workload_of(replace(YCSB, skew=skew)))
        for name, setup in (("Fabric", fabric()), ("pipelined", pipelined()))
        for skew in SKEWS
    },
    [Figure("throughput", THROUGHPUT, "Zipf's s"), Figure("goodput", "Valid transactions a second", "Zipf's s")],
    [
        Claim("Goodput from s = 0 to 1.5", "falls", ratio(("pipelined", 1.5), ("pipelined", 0), "goodput")),
        Claim("Fabric's throughput from s = 0 to 1.5", "rises", ratio(("Fabric", 1.5), ("Fabric", 0))),
        Claim(
            "The gain from pipelining, from s = 0 to 1.5",
            "falls",
            lambda data: quotient(gain(1.5, data), gain(0, data)),
            "Invalid transactions write nothing, and the disk is our pipeline's bottleneck.",
        ),
    ],
)

REPAIRS = simulated_study(
    "repairs",
    "smartfabric",
    "What our repairs cost. The paper's fate aborts readers unjudged, which spares their signatures",
    {
        (f"{rules}, {vcpus} vCPUs", skew): pipelined(
            vcpus=vcpus, variant=variant, workload=replace(YCSB, skew=skew)
        )
        for rules, variant in (("ours", "reference"), ("published", "published"))
        for vcpus in (2, 16)
        for skew in (0.5, 1)
    },
    [Figure("throughput", THROUGHPUT, "Zipf's s"), Figure("goodput", "Valid transactions a second", "Zipf's s")],
    [
        Claim(
            f"Throughput with our rules over the published ones, {vcpus} vCPUs, s = {skew}",
            None,
            ratio((f"ours, {vcpus} vCPUs", skew), (f"published, {vcpus} vCPUs", skew)),
        )
        for vcpus, skew in ((16, 0.5), (16, 1), (2, 0.5), (2, 1))
    ],
)


def crossing(share: int, crossed: int) -> Mix:
    return replace(SMALLBANK, crossing=share / 100, crossed=crossed if share else 2)


CROSSING = simulated_study(
    "crossing",
    "smartfabric",
    "Transactions that call two or three contracts, with deferral and without",
    {
        (f"{name}, {crossed} contracts", share): replace(setup, workload=workload_of(crossing(share, crossed)))
        for name, setup in (
            ("Fabric", fabric()),
            ("SmartFabric", sparse()),
            ("no deferral", sparse(deferring=False)),
        )
        for crossed in (2, 3)
        for share in (0, 50, 100)
    },
    [Figure("throughput", THROUGHPUT, "Crossing, %"), Figure("deferred", "Deferred, %", "Crossing, %")],
    [
        Claim(
            "Throughput from no crossing to all",
            "falls",
            ratio(("SmartFabric, 2 contracts", 100), ("SmartFabric, 2 contracts", 0)),
        ),
        *(
            claim
            for n in (2, 3)
            for claim in (
                Claim(
                    f"SmartFabric over Fabric, all calling {n} contracts",
                    2,
                    ratio((f"SmartFabric, {n} contracts", 100), (f"Fabric, {n} contracts", 100)),
                ),
                Claim(
                    f"Deferred then, %, {n} contracts",
                    (5, 10),
                    value((f"SmartFabric, {n} contracts", 100), "deferred"),
                    _EVEN,
                ),
            )
        ),
        Claim(
            "The wait of a deferred transaction, ms",
            (30, 50),
            value(("SmartFabric, 2 contracts", 100), "deferral"),
            "It is one commit, and ours are shorter than the paper's.",
        ),
        Claim(
            "Throughput with deferral over without",
            2,
            ratio(("SmartFabric, 2 contracts", 100), ("no deferral, 2 contracts", 100)),
            _EVEN,
        ),
    ],
)


def lagging(variant: str, workload: Mix) -> Setup:
    """A peer of 1 vCPU falls behind the endorsers, and nobody waits for it."""
    slow = Node(1, engine="pipelined", endorses=False, watched=False, variant=variant)
    return network([Node(16, 4 * ORGANISATIONS), slow], workload, rate=2300, transactions=6000)


LAG = simulated_study(
    "lag",
    "smartfabric",
    "A peer falls behind the endorsers. How often does its verdict differ from Fabric's?",
    {
        (name, variant): lagging(variant, workload)
        for name, workload in (("Smallbank", SMALLBANK), ("YCSB", YCSB))
        for variant in ("reference", "published", "fate-by-key")
    },
    [Figure("disagreeing", "Wrong verdicts, %", "")],
    [
        Claim(f"Wrong verdicts, %, {name}: {rules}", None, value((name, variant), "disagreeing"))
        for variant, rules in (
            ("fate-by-key", "fate as the paper detects it, by key"),
            ("published", "fate as it defines it, by version"),
            ("reference", "our rules"),
        )
        for name in ("Smallbank", "YCSB")
    ],
)


def after_and_at_peak(metric: str, data: Data) -> float:
    """The mean over the run's last tenth, against that over the tenth in which the queue is longest."""
    queue, curve = ([y for _, y in data["Fabric", "4 to 16 vCPUs"][name]] for name in ("queue", metric))
    tenth, peak = max(len(curve) // 10, 1), queue.index(max(queue))
    return quotient(sum(curve[-tenth:]), sum(curve[peak : peak + tenth]))


OVERLOAD = simulated_study(
    "overload",
    "smartfabric",
    "Peers of 4 vCPUs get more than they can commit, and 16 vCPUs once 25 blocks are queued",
    {
        ("Fabric", "4 to 16 vCPUs"): network(
            [Node(4, ORGANISATIONS, upgrade=(25, 16))], rate=1500, transactions=24_000
        )
    },
    [Figure("queue", "Blocks queued", "Seconds"), Figure("invalid", "Invalid in a block, %", "Seconds")],
    [
        Claim("The queue after scaling up", "falls", lambda data: after_and_at_peak("queue", data)),
        Claim(
            "The share of invalid transactions, with it", "falls", lambda data: after_and_at_peak("invalid", data)
        ),
    ],
)


# How long a new peer takes to catch up: by every block, or from a snapshot (sections 2.3.2 and 5.3).
# Ten minutes of blocks are too many to simulate. So short runs give the rates, and the times follow from them.


MINUTES = (2, 5, 10)
NEWCOMER = network([Node(endorses=False), Node(copies=64, watched=False)])
"""A peer that only commits, beside enough others to endorse for it."""

_ID_BYTES = 64
_PICKS = 8 / 6  # two of Smallbank's six operations touch two accounts


@cache
def rates(length: int, seed: int) -> tuple[float, float]:
    """The network's, with one peer in each organisation, and that of a peer which does not endorse."""
    growing, replaying = (run(replace(one, transactions=length, seed=seed)) for one in (fabric(1), NEWCOMER))
    return growing.throughput, replaying.throughput


def seconds_to_sync(argument: tuple[str, int], scale: float, seed: int) -> Metrics:
    (way, minutes), costs = argument, fabric().costs
    growing, replaying = rates(round(3000 * scale), seed)
    behind, copying = 60 * minutes * growing, 0.0
    if way != "every block":
        keys = SMALLBANK.keys * CONTRACTS
        written = keys * (1 - exp(-behind * _PICKS / keys))
        # Our snapshot also has every id, without which the new peer would accept a duplicate.
        ids = behind if way == "snapshot with ids" else 0
        size = written * len(SMALLBANK.value) + ids * _ID_BYTES
        copying = (written + ids) * costs.put + size * (costs.byte + 1 / costs.bytes_a_second)
        behind = copying * growing
    return {"seconds": copying + behind / (replaying - growing)}


_CAUSE = "The state stops growing at 100,000 accounts, and the paper does not say what else its copy costs."

SCALE_UP = Study(
    "scale-up",
    "smartfabric",
    "A new peer joins after some minutes of load",
    "simulated",
    {
        (way, minutes): Job(seconds_to_sync, (way, minutes))
        for way in ("every block", "snapshot", "snapshot with ids")
        for minutes in MINUTES
    },
    [Figure("seconds", "Seconds to catch up", "Minutes of load", log=True)],
    [
        *(
            Claim(
                f"Catching up by every block over by snapshot, after {minutes} minutes",
                (12, 26),
                ratio(("every block", minutes), ("snapshot", minutes), "seconds"),
                _CAUSE,
            )
            for minutes in (2, 10)
        ),
        Claim(
            "What our repairs cost: the same after 10 minutes, with every id in the snapshot",
            None,
            ratio(("every block", 10), ("snapshot with ids", 10), "seconds"),
        ),
    ],
)


# Table 7 gives no figures. Here its five designs meet the paper's own workloads.


_WORKLOADS = {
    "Smallbank": SMALLBANK,
    "YCSB": YCSB,
    "Smallbank, s = 1": replace(SMALLBANK, distribution="zipf", skew=1),
    "YCSB, s = 1": replace(YCSB, skew=1),
}
_HOT = "Smallbank, s = 1"


def scored(argument: tuple[str, str], scale: float, seed: int) -> Metrics:
    design, workload = argument
    result = score(
        DESIGNS[design], workload_of(_WORKLOADS[workload]), blocks=round(20 * scale), size=100, lag=1, seed=seed
    )
    return result._asdict() | {"aborted": 100 * result.aborted, "executed_again": 100 * result.executed_again}


SCHEDULERS = Study(
    "schedulers",
    "smartfabric",
    "The designs of Table 7, on blocks of 100 whose endorsers are one block behind",
    "simulated",
    {(design, workload): Job(scored, (design, workload)) for design in DESIGNS for workload in _WORKLOADS},
    [Figure("aborted", "Aborted, %", ""), Figure("parallelism", "Transactions a step", "", log=True)],
    [
        Claim(
            "Aborts on hot accounts, from ours to Fabric++",
            "falls",
            ratio(("Fabric++", _HOT), ("ours", _HOT), "aborted"),
        ),
        Claim(
            "From Fabric++ to FabricSharp", "falls", ratio(("FabricSharp", _HOT), ("Fabric++", _HOT), "aborted")
        ),
        Claim("From ours to XOX", "falls", ratio(("XOX", _HOT), ("ours", _HOT), "aborted")),
        Claim("What XOX executes again there, %", None, value(("XOX", _HOT), "executed_again")),
        Claim(
            "Parallelism on Smallbank: ours, across blocks, over ParBlockchain's",
            None,
            ratio(("ours", "Smallbank"), ("ParBlockchain", "Smallbank"), "parallelism"),
        ),
        Claim(
            "Reads that are not serializable, in all the histories",
            None,
            lambda data: sum(metrics["anomalies"] for metrics in data.values()),
        ),
    ],
)
