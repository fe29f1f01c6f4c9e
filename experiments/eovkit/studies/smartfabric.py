"""Thakkar and Natarajan's experiments, on the paper's network of 4 organisations, simulated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import exp
from typing import Any

from eovkit.schedulers.designs import DESIGNS
from eovkit.schedulers.scheduler import score
from eovkit.simulation.run import run
from eovkit.simulation.setup import Node, Setup
from eovkit.studies.jobs import simulations
from eovkit.studies.study import (
    THROUGHPUT,
    Claim,
    Data,
    Figure,
    Job,
    Jobs,
    Metrics,
    Point,
    Study,
    Suspect,
    mean_ratio,
    quotient,
    ratio,
    value,
)
from eovkit.workloads.mixes import Mix
from eovkit.workloads.numbers import require_numbers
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


VCPUS, GOODPUT = (1, 2, 4, 8, 16), "Valid transactions a second"
_SHARED_DISK = Suspect("Our endorsers slow the committer, since they share its disk.", {"endorser_io": 0})


@simulations
def vertical(vcpus: Sequence[int] = VCPUS) -> dict[Point, Setup]:
    return {
        **{("Fabric, 1 peer", n): fabric(1, n) for n in vcpus},
        **{("SmartFabric, 1 peer", n): pipelined(1, n) for n in vcpus},
        **{("Fabric, 4 peers", n): fabric(4, n) for n in vcpus},
        **{("FastFabric, 4 peers", n): fastfabric(4, n) for n in vcpus},
        **{("SmartFabric, 4 peers", n): sparse(4, n) for n in vcpus},
    }


_ONE, _SMART_ONE = _ALONE = "Fabric, 1 peer", "SmartFabric, 1 peer"
_FOUR: dict[Point, float] = {
    ("Fabric, 4 peers", 16): 2560,
    ("FastFabric, 4 peers", 16): 4480,
    ("SmartFabric, 4 peers", 16): 7680,
}

VERTICAL = Study(
    "vertical",
    "smartfabric",
    "More vCPUs, with one peer in each organisation and with four",
    "simulated",
    vertical,
    [
        Figure(
            "Figure 10(a): one peer", "throughput", THROUGHPUT, "vCPUs", {(_ONE, 1): 320, (_ONE, 16): 1760}, _ALONE
        ),
        Figure(
            "Figure 10(a): its CPU",
            "cpu",
            "CPU, %",
            "vCPUs",
            {(_ONE, 1): 95, (_ONE, 16): 36, (_SMART_ONE, 16): 76},
            _ALONE,
        ),
        Figure(
            "Figure 10(b): four peers",
            "throughput",
            THROUGHPUT,
            "vCPUs",
            _FOUR,
            tuple(name for name, _ in _FOUR),
        ),
    ],
    [
        Claim(
            "One peer: SmartFabric over Fabric, mean of 1 to 16 vCPUs",
            1.4,
            mean_ratio(_SMART_ONE, _ONE, VCPUS),
            [_SHARED_DISK],
        ),
        Claim("One peer: SmartFabric with 16 vCPUs over 1", 7, ratio((_SMART_ONE, 16), (_SMART_ONE, 1))),
        Claim(
            "One peer: SmartFabric with 8 vCPUs against Fabric with 16",
            "rises",
            ratio((_SMART_ONE, 8), (_ONE, 16)),
        ),
        Claim(
            "Four peers: SmartFabric over Fabric, mean of 1 to 16 vCPUs",
            2.7,
            mean_ratio("SmartFabric, 4 peers", "Fabric, 4 peers", VCPUS),
        ),
        Claim(
            "Four peers: SmartFabric over FastFabric, likewise",
            1.7,
            mean_ratio("SmartFabric, 4 peers", "FastFabric, 4 peers", VCPUS),
        ),
    ],
)


@simulations
def horizontal(peers: Sequence[int] = (1, 2, 4, 6, 8)) -> dict[Point, Setup]:
    return {
        **{("Fabric", n): fabric(n) for n in peers},
        **{("FastFabric", n): fastfabric(n) for n in peers if n > 1},
        **{("SmartFabric", n): sparse(n) if n > 1 else pipelined(n) for n in peers},
    }


HORIZONTAL = Study(
    "horizontal",
    "smartfabric",
    "More peers in each organisation. With 6, two sparse peers hold twice as much as the rest",
    "simulated",
    horizontal,
    [
        Figure(
            "Figures 11 and 12",
            "throughput",
            THROUGHPUT,
            "Peers in an organisation",
            {("Fabric", 1): 1760, ("Fabric", 4): 2560, ("FastFabric", 4): 4480, ("SmartFabric", 4): 7680},
        )
    ],
    [
        Claim(
            "SmartFabric over Fabric, mean of 1 to 6 peers",
            2.5,
            mean_ratio("SmartFabric", "Fabric", (1, 2, 4, 6)),
            [_SHARED_DISK],
        ),
        Claim(
            "SmartFabric over FastFabric, mean of 2 to 6 peers",
            1.6,
            mean_ratio("SmartFabric", "FastFabric", (2, 4, 6)),
        ),
        Claim("FastFabric over Fabric, 4 peers", 4480 / 2560, ratio(("FastFabric", 4), ("Fabric", 4))),
        Claim("FastFabric with 6 peers over 4", 1, ratio(("FastFabric", 6), ("FastFabric", 4))),
        Claim("Even load: 8 sparse peers over 4", None, ratio(("SmartFabric", 8), ("SmartFabric", 4))),
        Claim("Uneven load: 6 sparse peers over 4", 1, ratio(("SmartFabric", 6), ("SmartFabric", 4))),
        Claim(
            "SmartFabric with 1 peer against Fabric with 4",
            "rises",
            ratio(("SmartFabric", 1), ("Fabric", 4)),
            [_SHARED_DISK],
        ),
    ],
)


@simulations
def ablation(peers: int = 4) -> dict[Point, Setup]:
    designs = {
        "Fabric": fabric(peers),
        "pipelined": pipelined(peers),
        "sparse, full blocks": sparse(peers, overlapping=False, sparse_blocks=False),
        "sparse": sparse(peers, overlapping=False),
        "both, full blocks": sparse(peers, sparse_blocks=False),
        "both": sparse(peers),
    }
    return {
        (name, design): replace(setup, workload=workload_of(workload))
        for name, workload in (("Smallbank", SMALLBANK), ("YCSB", YCSB))
        for design, setup in designs.items()
    }


ABLATION = Study(
    "ablation",
    "smartfabric",
    "Pipelining, sparse peers and sparse blocks, alone and together",
    "simulated",
    ablation,
    [
        Figure(
            "Figures 14 and 15",
            "throughput",
            THROUGHPUT,
            paper={("Smallbank", "Fabric"): 2560, ("Smallbank", "pipelined"): 3600, ("Smallbank", "both"): 7680},
        )
    ],
    [
        Claim("Pipelining over Fabric", 1.4, ratio(("Smallbank", "pipelined"), ("Smallbank", "Fabric"))),
        Claim("Sparse peers over Fabric", 2.4, ratio(("Smallbank", "sparse"), ("Smallbank", "Fabric"))),
        Claim("The same, on YCSB", 2.4, ratio(("YCSB", "sparse"), ("YCSB", "Fabric"))),
        Claim("Both over Fabric", 3, ratio(("Smallbank", "both"), ("Smallbank", "Fabric"))),
        Claim(
            "Sparse blocks against full blocks",
            "rises",
            ratio(("Smallbank", "sparse"), ("Smallbank", "sparse, full blocks")),
        ),
        Claim(
            "CPU use with pipelining over without",
            60 / 40,
            ratio(("Smallbank", "pipelined"), ("Smallbank", "Fabric"), "cpu"),
        ),
    ],
)


@simulations
def skewed(skews: Sequence[float] = (0, 0.5, 1, 1.5), keys: int = YCSB.keys) -> dict[Point, Setup]:
    return {
        (name, skew): design(workload=replace(YCSB, skew=skew, keys=keys))
        for name, design in (("Fabric", fabric), ("pipelined", pipelined))
        for skew in skews
    }


def gain(skew: float, data: Data) -> float:
    return ratio(("pipelined", skew), ("Fabric", skew))(data)


SKEW = Study(
    "skew",
    "smartfabric",
    "YCSB on ever hotter keys",
    "simulated",
    skewed,
    [
        Figure("Figure 14: throughput", "throughput", THROUGHPUT, "Zipf's s"),
        Figure("Figure 14: goodput", "goodput", GOODPUT, "Zipf's s"),
    ],
    [
        Claim("Goodput from s = 0 to 1.5", "falls", ratio(("pipelined", 1.5), ("pipelined", 0), "goodput")),
        Claim("Fabric's throughput from s = 0 to 1.5", "rises", ratio(("Fabric", 1.5), ("Fabric", 0))),
        Claim(
            "The gain from pipelining, from s = 0 to 1.5",
            "falls",
            lambda data: quotient(gain(1.5, data), gain(0, data)),
            [Suspect("The disk limits our pipeline, and invalid transactions write less.", {"byte": 0, "put": 0})],
        ),
    ],
)


@simulations
def repairs(skews: Sequence[float] = (0.5, 1), vcpus: Sequence[int] = (2, 16)) -> dict[Point, Setup]:
    return {
        (f"{rules}, {n} vCPUs", skew): pipelined(vcpus=n, variant=variant, workload=replace(YCSB, skew=skew))
        for rules, variant in (("ours", "reference"), ("published", "published"))
        for n in vcpus
        for skew in skews
    }


REPAIRS = Study(
    "repairs",
    "smartfabric",
    "What our repairs cost. The paper's fate aborts readers unjudged, which spares their signatures",
    "simulated",
    repairs,
    [
        Figure("Not in the paper: throughput", "throughput", THROUGHPUT, "Zipf's s"),
        Figure("Not in the paper: goodput", "goodput", GOODPUT, "Zipf's s"),
    ],
    [
        Claim(
            f"Throughput with our rules over the published ones, {vcpus} vCPUs, s = {skew}",
            None,
            ratio((f"ours, {vcpus} vCPUs", skew), (f"published, {vcpus} vCPUs", skew)),
        )
        for vcpus, skew in ((16, 0.5), (16, 1), (2, 0.5), (2, 1))
    ],
)


@simulations
def lagging(slow_vcpus: int = 1) -> dict[Point, Setup]:
    """A slow peer falls behind the endorsers, and nobody waits for it."""
    slow = Node(slow_vcpus, engine="pipelined", endorses=False, watched=False)
    return {
        (name, variant): network(
            [Node(16, 4 * ORGANISATIONS), replace(slow, variant=variant)], workload, rate=2300, transactions=6000
        )
        for name, workload in (("Smallbank", SMALLBANK), ("YCSB", YCSB))
        for variant in ("reference", "published", "fate-by-key")
    }


LAG = Study(
    "lag",
    "smartfabric",
    "A peer falls behind the endorsers. How often does its verdict differ from Fabric's?",
    "simulated",
    lagging,
    [Figure("Not in the paper", "disagreeing", "Wrong verdicts, %")],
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


@simulations
def overload(before: int = 4, after: int = 16, queued: int = 25) -> dict[Point, Setup]:
    node = Node(before, ORGANISATIONS, upgrade=(queued, after))
    return {("Fabric", f"{before} to {after} vCPUs"): network([node], rate=1500, transactions=24_000)}


OVERLOAD = Study(
    "overload",
    "smartfabric",
    "Peers get more than they can commit, and more vCPUs once blocks have queued up",
    "simulated",
    overload,
    [
        Figure("Figure 4(a)", "queue", "Blocks queued", "Seconds"),
        Figure("Figure 5", "invalid", "Invalid in a block, %", "Seconds"),
    ],
    [
        Claim("The queue after scaling up", "falls", lambda data: after_and_at_peak("queue", data)),
        Claim(
            "The share of invalid transactions, with it", "falls", lambda data: after_and_at_peak("invalid", data)
        ),
    ],
)


# How long a new peer takes to catch up: by every block, or from a snapshot (sections 2.3.2 and 5.3).
# Ten minutes of blocks are too many to simulate. So short runs give the rates, and the times follow from them.


NEWCOMER = network([Node(endorses=False), Node(copies=64, watched=False)])
"""A peer that only commits, beside enough others to endorse for it."""

_ID_BYTES = 64
_PICKS = 8 / 6  # two of Smallbank's six operations touch two accounts


@cache
def rates(length: int, seed: int) -> tuple[float, float]:
    """The network's, with one peer in each organisation, and that of a peer which does not endorse."""
    growing, replaying = (run(replace(one, transactions=length, seed=seed)) for one in (fabric(1), NEWCOMER))
    return growing.throughput, replaying.throughput


def seconds_to_sync(argument: tuple[str, float, int], scale: float, seed: int) -> Metrics:
    (way, minutes, keys), costs = argument, fabric().costs
    growing, replaying = rates(round(3000 * scale), seed)
    behind, copying = 60 * minutes * growing, 0.0
    if way != "every block":
        written = keys * (1 - exp(-behind * _PICKS / keys))
        # Our snapshot also has every id, without which the new peer would accept a duplicate.
        ids = behind if way == "snapshot with ids" else 0
        size = written * len(SMALLBANK.value) + ids * _ID_BYTES
        copying = (written + ids) * costs.put + size * (costs.byte + 1 / costs.bytes_a_second)
        behind = copying * growing
    return {"seconds": copying + behind / (replaying - growing)}


def scale_up(minutes: Sequence[float] = (2, 5, 10), accounts: int = SMALLBANK.keys * CONTRACTS) -> Jobs:
    return {
        (way, length): Job(seconds_to_sync, (way, length, accounts))
        for way in ("every block", "snapshot", "snapshot with ids")
        for length in minutes
    }


SCALE_UP = Study(
    "scale-up",
    "smartfabric",
    "A new peer joins after some minutes of load",
    "simulated",
    scale_up,
    [Figure("Figure 17", "seconds", "Seconds to catch up", "Minutes of load", log=True)],
    [
        *(
            Claim(
                f"Catching up by every block over by snapshot, after {minutes} minutes",
                (12, 26),
                ratio(("every block", minutes), ("snapshot", minutes), "seconds"),
                [Suspect("Our snapshot stops growing at 100,000 accounts.", {"accounts": 10**9})],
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


@dataclass(frozen=True)
class Contest:
    design: str
    workload: str
    block_size: int = 100
    lag: int = 1
    """The blocks by which endorsers are behind."""

    def __post_init__(self) -> None:
        require_numbers(self, block_size=1, lag=0)


def scored(contest: Contest, scale: float, seed: int) -> Metrics:
    design, workload = DESIGNS[contest.design], workload_of(_WORKLOADS[contest.workload])
    result = score(design, workload, blocks=round(20 * scale), size=contest.block_size, lag=contest.lag, seed=seed)
    return result._asdict() | {"aborted": 100 * result.aborted, "executed_again": 100 * result.executed_again}


SCHEDULERS = Study(
    "schedulers",
    "smartfabric",
    "The designs of Table 7, with endorsers that are behind",
    "simulated",
    lambda: {
        (design, workload): Job(scored, Contest(design, workload)) for design in DESIGNS for workload in _WORKLOADS
    },
    [
        Figure("Table 7: aborts", "aborted", "Aborted, %"),
        Figure("Table 7: parallelism", "parallelism", "Transactions a step", log=True),
    ],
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
