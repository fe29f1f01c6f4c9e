"""Thakkar, Nathan and Viswanathan's twelve observations on Fabric 1.0, and their three optimisations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eovkit.simulation.costs import BENCHMARKING, BENCHMARKING_COUCHDB, out_of, spelt_out
from eovkit.simulation.setup import Node, Setup
from eovkit.studies.jobs import Live, live_metrics, simulations
from eovkit.studies.study import (
    LATENCY,
    THROUGHPUT,
    Claim,
    Figure,
    Job,
    Jobs,
    Point,
    Study,
    Suspect,
    mean_ratio,
    ratio,
    value,
)
from eovkit.workloads.mixes import MIXES
from eovkit.workloads.workload import workload_of

PEERS = 8


def fabric(
    workload: str = "write",
    keys: int = 1,
    vcpus: int = 32,
    couchdb: bool = False,
    cache: bool = False,
    parallel: bool = False,
    block_size: int = 30,
    channels: int = 1,
    document_seconds: float = BENCHMARKING.put,
    **options: Any,
) -> Setup:
    """The paper's Table I, unless told otherwise."""
    costs = replace(BENCHMARKING_COUCHDB, put=document_seconds) if couchdb else BENCHMARKING
    setup = Setup(
        workload_of(replace(MIXES[f"{workload}-1"], touched=keys)),
        nodes=(Node(vcpus, PEERS, pool=block_size if parallel else 1),),
        costs=replace(costs, identity=0) if cache else costs,
        endorsements=3,
        policy=spelt_out(3),
        block_size=block_size,
        block_seconds=1,
        channels=channels,
        transactions=30 * block_size * channels,
        locking=True,
    )
    return replace(setup, **options)


@simulations
def arrivals(
    block_sizes: Sequence[int] = (10, 30, 100, 200), rates: Sequence[int] = (25, 50, 75, 125, 150, 175)
) -> dict[Point, Setup]:
    return {
        (f"blocks of {size}", rate): fabric(
            block_size=size, rate=rate, transactions=round(rate * (60 if rate > 140 else 20))
        )
        for size in block_sizes
        for rate in rates
    }


_LATENCIES = {
    (10, 50): 242,
    (100, 25): 900,
    (100, 50): 1250,
    (100, 75): 1250,
    (10, 150): 14_000,
    (200, 150): 10_000,
}

ARRIVALS = Study(
    "arrivals",
    "benchmarking",
    "The arrival rate and the block size (observations 1 to 5)",
    "simulated",
    arrivals,
    [
        Figure(
            "Figure 4: throughput", "throughput", THROUGHPUT, "Arrivals a second", {("blocks of 30", 175): 140}
        ),
        Figure(
            "Figure 4: latency",
            "latency",
            LATENCY,
            "Arrivals a second",
            {(f"blocks of {size}", rate): ms for (size, rate), ms in _LATENCIES.items()},
            log=True,
        ),
    ],
    [
        Claim(
            "1: commit latency past saturation, from 125 to 175 a second",
            "rises",
            ratio(("blocks of 30", 175), ("blocks of 30", 125), "commit_latency"),
        ),
        Claim(
            "1: endorsement latency there, 175 over 125",
            1,
            ratio(("blocks of 30", 175), ("blocks of 30", 125), "endorse_latency"),
        ),
        Claim(
            "2: latency at 50 a second, blocks of 100 over 10",
            1250 / 242,
            ratio(("blocks of 100", 50), ("blocks of 10", 50), "latency"),
        ),
        Claim(
            "3: latency at 150 a second, blocks of 200 over 10",
            10 / 14,
            ratio(("blocks of 200", 150), ("blocks of 10", 150), "latency"),
        ),
        Claim(
            "4: latency with blocks of 100, 75 a second over 25",
            1250 / 900,
            ratio(("blocks of 100", 75), ("blocks of 100", 25), "latency"),
        ),
        Claim("5: CPU use at 175 a second, %", 6.7, value(("blocks of 30", 175), "cpu")),
    ],
)

_SIGNATURES, _IDENTITIES = 4, 11.5  # of a transaction in the baseline


@simulations
def policies(signatures: Sequence[int] = (1, 2, 3, 4), identity_cost: float = 1) -> dict[Point, Setup]:
    """An identity's check costs so many signatures'. The baseline's 203 ms a block stay as they are."""
    each = BENCHMARKING.signature * ((_SIGNATURES + _IDENTITIES) / (_SIGNATURES + _IDENTITIES * identity_cost))
    costs = replace(BENCHMARKING, transaction=each, signature=each, identity=each * identity_cost)
    return {
        (form + ", cached" * cache, needed): fabric(
            endorsements=needed, policy=policy(needed), costs=replace(costs, identity=0) if cache else costs
        )
        for form, policy in (("NOutOf", out_of), ("AND/OR", spelt_out))
        for cache in (False, True)
        for needed in signatures
    }


_IDENTITY = Suspect("We charge as much for an identity as for a signature.", {"identity_cost": 0.25})

POLICIES = Study(
    "policies",
    "benchmarking",
    "Endorsement policies, with the identity cache and without (observation 6)",
    "simulated",
    policies,
    [
        Figure(
            "Figures 6 and 13",
            "throughput",
            THROUGHPUT,
            "Signatures",
            {("AND/OR", 2): 160, ("AND/OR", 3): 140, ("AND/OR, cached", 2): 540},
        ),
        Figure(
            "Figure 7",
            "block_policies",
            "A block's policies, ms",
            "Signatures",
            {("NOutOf", 1): 68, ("NOutOf", 4): 137, ("AND/OR", 2): 172, ("AND/OR", 3): 203},
        ),
    ],
    [
        Claim(
            "6: policy time, 4 out of 4 over 1 out of 4",
            137 / 68,
            ratio(("NOutOf", 4), ("NOutOf", 1), "block_policies"),
        ),
        Claim(
            "6: throughput for 3 signatures, AND/OR over NOutOf",
            0.8,
            ratio(("AND/OR", 3), ("NOutOf", 3)),
            [_IDENTITY],
        ),
        Claim(
            "The identity cache, mean of the AND/OR policies",
            3,
            mean_ratio("AND/OR, cached", "AND/OR", (1, 2, 3, 4)),
        ),
    ],
)


@simulations
def many_channels(channels: Sequence[int] = (1, 4, 16)) -> dict[Point, Setup]:
    return {
        (name, count): fabric(channels=count, parallel=name == "parallel")
        for name in ("one thread", "parallel")
        for count in channels
    }


_WHOLE_CORES = Suspect("Our 32 vCPUs are whole cores, and not two threads on each of 16.", {"vcpus": 16})

CHANNELS = Study(
    "channels",
    "benchmarking",
    "Channels, with one validating thread each and with many (observation 7)",
    "simulated",
    many_channels,
    [
        Figure(
            "Figures 8 and 16",
            "throughput",
            THROUGHPUT,
            "Channels",
            {("one thread", 1): 140, ("one thread", 16): 1320, ("parallel", 1): 950},
        ),
        Figure("Figures 8 and 16: CPU", "cpu", "CPU, %", "Channels", {("one thread", 1): 6.7}),
    ],
    [
        Claim(
            "7: 16 channels over 1, overloaded", 9.5, ratio(("one thread", 16), ("one thread", 1)), [_WHOLE_CORES]
        ),
        Claim(
            "Parallel policy checks on 1 channel",
            950 / 140,
            ratio(("parallel", 1), ("one thread", 1)),
            [_WHOLE_CORES],
        ),
        Claim("Parallel policy checks on 16 channels", 1.5, ratio(("parallel", 16), ("one thread", 16))),
    ],
)


def starved(workload: str, vcpus: int, peers: int) -> Setup:
    """16 channels at 850 a second, where so many peers have so few vCPUs. Clients listen to the others, if any."""
    weak = Node(vcpus, peers, pool=1, watched=peers == PEERS)
    nodes = (weak,) if peers == PEERS else (Node(32, PEERS - peers, pool=1), weak)
    # Below 8 vCPUs the endorsements alone are too many, and nothing would commit. There we take the peak.
    rate = None if peers == PEERS and vcpus < 8 else 850
    return fabric(workload, channels=16, rate=rate, transactions=12_000, nodes=nodes)


@simulations
def few_vcpus(vcpus: Sequence[int] = (2, 4, 8, 16, 32)) -> dict[Point, Setup]:
    return {
        **{("all peers", n): starved("write", n, PEERS) for n in vcpus},
        **{("2 of 8 peers", n): starved("read-write", n, 2) for n in (min(vcpus), max(vcpus))},
    }


VCPUS = Study(
    "vcpus",
    "benchmarking",
    "Too few vCPUs for 16 channels, on all peers and on two (observations 8 and 9)",
    "simulated",
    few_vcpus,
    [
        Figure(
            "Figure 9(b) and (d)",
            "goodput",
            "Valid transactions a second",
            "vCPUs",
            {("all peers", 2): 32, ("all peers", 16): 848, ("2 of 8 peers", 2): 307, ("2 of 8 peers", 32): 848},
        )
    ],
    [
        Claim("8: 2 vCPUs over 16", 32 / 848, ratio(("all peers", 2), ("all peers", 16))),
        Claim("8: 32 vCPUs over 16", 1, ratio(("all peers", 32), ("all peers", 16))),
        Claim(
            "9: goodput of read-writes with no weak peer over with two",
            2.7,
            ratio(("2 of 8 peers", 32), ("2 of 8 peers", 2), "goodput"),
        ),
    ],
)

_STORES = {"LevelDB": {}, "CouchDB": {"couchdb": True}, "CouchDB in bulk": {"couchdb": True, "bulk": True}}
_STEADY = "CouchDB, at 30 a second"

# In the tuning paper's Table 5, CouchDB takes 473 ms for a block of 600 documents.
_CHEAP_DOCUMENTS = Suspect(
    "We charge no more for a document in CouchDB than for a key in LevelDB.", {"document_seconds": 0.00079}
)


@simulations
def databases(keys: Sequence[int] = (1, 3, 5), document_seconds: float = BENCHMARKING.put) -> dict[Point, Setup]:
    shared: dict[str, Any] = {"transactions": 540, "document_seconds": document_seconds}
    return {
        **{
            (f"{store}, {kind}", count): fabric(kind, count, **shared | options)
            for store, options in _STORES.items()
            for kind in ("write", "read-write")
            for count in keys
        },
        **{(_STEADY, count): fabric("write", count, couchdb=True, rate=30, **shared) for count in keys},
    }


_WRITES = {"LevelDB": (140, 140, 140), "CouchDB": (50, 26, 18), "CouchDB in bulk": (115, 100, 90)}

DATABASES = Study(
    "databases",
    "benchmarking",
    "LevelDB against CouchDB, one request at a time and in bulk (observations 10 to 12)",
    "simulated",
    databases,
    [
        Figure(
            "Figures 11 and 17: writes",
            "throughput",
            THROUGHPUT,
            "Keys",
            {
                (f"{store}, write", keys): rate
                for store, rates in _WRITES.items()
                for keys, rate in zip((1, 3, 5), rates, strict=True)
            },
            tuple(f"{store}, write" for store in _STORES),
        ),
        Figure(
            "Figure 12(b)",
            "endorse_latency",
            "Endorsement, ms",
            "Keys",
            {(_STEADY, 1): 40, (_STEADY, 3): 800},
            (_STEADY,),
        ),
        Figure(
            "Figure 12(c)",
            "block_versions",
            "A block's version checks, ms",
            "Keys",
            series=tuple(f"{store}, read-write" for store in _STORES),
        ),
    ],
    [
        Claim("10: CouchDB, 1 write over 5", 50 / 18, ratio(("CouchDB, write", 1), ("CouchDB, write", 5))),
        Claim("10: LevelDB, 1 write over 5", 1, ratio(("LevelDB, write", 1), ("LevelDB, write", 5))),
        Claim(
            "11: endorsement latency on CouchDB, 3 writes over 1",
            800 / 40,
            ratio((_STEADY, 3), (_STEADY, 1), "endorse_latency"),
        ),
        Claim(
            "12: version checks on CouchDB, from 1 read to 5",
            "rises",
            ratio(("CouchDB, read-write", 5), ("CouchDB, read-write", 1), "block_versions"),
        ),
        *(
            Claim(
                f"Bulk I/O, on writes of {keys}",
                paper,
                ratio(("CouchDB in bulk, write", keys), ("CouchDB, write", keys)),
                [_CHEAP_DOCUMENTS],
            )
            for keys, paper in ((1, 2.3), (3, 3.8), (5, 5))
        ),
    ],
)


def real_couchdb(keys: Sequence[int] = (1, 5)) -> Jobs:
    return {
        (store, count): Job(
            live_metrics, Live(f"write-{count}", clients=60, block_size=30, couchdb=store == "CouchDB")
        )
        for store in ("LevelDB", "CouchDB")
        for count in keys
    }


REAL_COUCHDB = Study(
    "real-couchdb",
    "benchmarking",
    "Our peer on LevelDB and on a real CouchDB (observation 10)",
    "measured",
    real_couchdb,
    [
        Figure(
            "Figure 11",
            "throughput",
            "Throughput over LevelDB's",
            "Keys written",
            {("CouchDB", 1): 50 / 140, ("CouchDB", 5): 18 / 140},
            ("CouchDB",),
            over=lambda at: ("LevelDB", at[1]),
        ),
        Figure("Here", "throughput", THROUGHPUT, "Keys written"),
    ],
    [
        Claim("10: LevelDB over CouchDB, 1 write", 3, ratio(("LevelDB", 1), ("CouchDB", 1))),
        Claim("10: CouchDB, from 1 write to 5", "falls", ratio(("CouchDB", 5), ("CouchDB", 1))),
    ],
    rounds=6,
)

_CHANGES: dict[str, dict[str, Any]] = {
    "none": {},
    "identity cache": {"cache": True},
    "parallel": {"parallel": True},
    "bulk I/O": {"bulk": True},
    "all three": {"cache": True, "parallel": True, "bulk": True, "block_size": 300},
}


@simulations
def optimisations(document_seconds: float = BENCHMARKING.put) -> dict[Point, Setup]:
    return {
        (store, name): fabric(couchdb=store == "CouchDB", document_seconds=document_seconds, **change)
        for store in ("LevelDB", "CouchDB")
        for name, change in _CHANGES.items()
    }


OPTIMISATIONS = Study(
    "optimisations",
    "benchmarking",
    "The identity cache, parallel policy checks and bulk I/O, alone and together",
    "simulated",
    optimisations,
    [
        Figure(
            "Figures 16 to 18",
            "throughput",
            THROUGHPUT,
            paper={
                ("LevelDB", "none"): 140,
                ("LevelDB", "parallel"): 950,
                ("LevelDB", "all three"): 2250,
                ("CouchDB", "none"): 50,
                ("CouchDB", "bulk I/O"): 115,
                ("CouchDB", "all three"): 700,
            },
            log=True,
        )
    ],
    [
        Claim("All three, on LevelDB", 16, ratio(("LevelDB", "all three"), ("LevelDB", "none")), [_WHOLE_CORES]),
        Claim(
            "All three, on CouchDB", 14, ratio(("CouchDB", "all three"), ("CouchDB", "none")), [_CHEAP_DOCUMENTS]
        ),
    ],
)
