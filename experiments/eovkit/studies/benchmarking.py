"""Thakkar, Nathan and Viswanathan's twelve observations on Fabric 1.0, and their three optimisations."""

from dataclasses import replace
from typing import Any

from eovkit.simulation.costs import BENCHMARKING, BENCHMARKING_COUCHDB, out_of, spelt_out
from eovkit.simulation.setup import Node, Setup
from eovkit.studies.jobs import Live, measured, simulated_study
from eovkit.studies.study import LATENCY, NOISE, THROUGHPUT, Claim, Figure, Study, mean_ratio, ratio, value
from eovkit.workloads.mixes import MIXES
from eovkit.workloads.workload import workload_of

PEERS = 8


def fabric(
    workload: str = "write-1",
    vcpus: int = 32,
    couchdb: bool = False,
    cache: bool = False,
    parallel: bool = False,
    block_size: int = 30,
    channels: int = 1,
    **options: Any,
) -> Setup:
    """The paper's Table I, unless told otherwise."""
    costs = BENCHMARKING_COUCHDB if couchdb else BENCHMARKING
    setup = Setup(
        workload_of(MIXES[workload]),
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


ARRIVALS = simulated_study(
    "arrivals",
    "benchmarking",
    "The arrival rate and the block size (observations 1 to 5)",
    {
        (f"blocks of {size}", rate): fabric(
            block_size=size, rate=rate, transactions=rate * (60 if rate > 140 else 20)
        )
        for size in (10, 30, 100, 200)
        for rate in (25, 50, 75, 125, 150, 175)
    },
    [
        Figure("throughput", THROUGHPUT, "Arrivals a second"),
        Figure("latency", LATENCY, "Arrivals a second", log=True),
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
            "In 60 s the queue is still short, and a large block's own validation outweighs it.",
        ),
        Claim(
            "4: latency with blocks of 100, 75 a second over 25",
            1250 / 900,
            ratio(("blocks of 100", 75), ("blocks of 100", 25), "latency"),
        ),
        Claim("5: CPU use at 175 a second, %", 6.7, value(("blocks of 30", 175), "cpu")),
    ],
)

_POLICIES = {"NOutOf": out_of, "AND/OR": spelt_out}
_IDENTITY = "We charge for each principal tried, and as much as for a signature. The paper gives neither figure."

POLICIES = simulated_study(
    "policies",
    "benchmarking",
    "Endorsement policies, with the identity cache and without (observation 6)",
    {
        (form + ", cached" * cache, needed): fabric(cache=cache, endorsements=needed, policy=policy(needed))
        for form, policy in _POLICIES.items()
        for cache in (False, True)
        for needed in (1, 2, 3, 4)
    },
    [
        Figure("throughput", THROUGHPUT, "Signatures"),
        Figure("block_policies", "A block's policies, ms", "Signatures"),
    ],
    [
        Claim(
            "6: policy time, 4 out of 4 over 1 out of 4",
            137 / 68,
            ratio(("NOutOf", 4), ("NOutOf", 1), "block_policies"),
            _IDENTITY,
        ),
        Claim(
            "6: throughput for 3 signatures, AND/OR over NOutOf",
            0.8,
            ratio(("AND/OR", 3), ("NOutOf", 3)),
            _IDENTITY,
        ),
        Claim(
            "The identity cache, mean of the AND/OR policies", 3, mean_ratio("AND/OR, cached", "AND/OR"), _IDENTITY
        ),
    ],
)

_WHOLE_CORES = "Our 32 vCPUs are whole cores, and gossip costs nothing."

CHANNELS = simulated_study(
    "channels",
    "benchmarking",
    "Channels, with one validating thread each and with many (observation 7)",
    {
        (name, channels): fabric(channels=channels, parallel=name == "parallel")
        for name in ("one thread", "parallel")
        for channels in (1, 4, 16)
    },
    [Figure("throughput", THROUGHPUT, "Channels"), Figure("cpu", "CPU, %", "Channels")],
    [
        Claim(
            "7: 16 channels over 1, overloaded", 9.5, ratio(("one thread", 16), ("one thread", 1)), _WHOLE_CORES
        ),
        Claim(
            "Parallel policy checks on 1 channel",
            950 / 140,
            ratio(("parallel", 1), ("one thread", 1)),
            _WHOLE_CORES,
        ),
        Claim(
            "Parallel policy checks on 16 channels", 1.5, ratio(("parallel", 16), ("one thread", 16)), _WHOLE_CORES
        ),
    ],
)


def starved(workload: str, vcpus: int, peers: int) -> Setup:
    """16 channels at 850 a second, where so many peers have so few vCPUs. Clients listen to the others, if any."""
    weak = Node(vcpus, peers, pool=1, watched=peers == PEERS)
    nodes = (weak,) if peers == PEERS else (Node(32, PEERS - peers, pool=1), weak)
    # Below 8 vCPUs the endorsements alone are too many, and nothing would commit. There we take the peak.
    rate = None if peers == PEERS and vcpus < 8 else 850
    return fabric(workload, channels=16, rate=rate, transactions=12_000, nodes=nodes)


_PATIENT = "Our clients never time out, and a run of seconds is too short for the queues to grow as far."

VCPUS = simulated_study(
    "vcpus",
    "benchmarking",
    "Too few vCPUs for 16 channels, on all peers and on two (observations 8 and 9)",
    {
        **{("all peers", n): starved("write-1", n, PEERS) for n in (2, 4, 8, 16, 32)},
        **{("2 of 8 peers", n): starved("read-write-1", n, 2) for n in (2, 32)},
    },
    [Figure("goodput", "Valid transactions a second", "vCPUs")],
    [
        Claim("8: 2 vCPUs over 16", 32 / 848, ratio(("all peers", 2), ("all peers", 16)), _PATIENT),
        Claim("8: 32 vCPUs over 16", 1, ratio(("all peers", 32), ("all peers", 16))),
        Claim(
            "9: goodput of read-writes with no weak peer over with two",
            2.7,
            ratio(("2 of 8 peers", 32), ("2 of 8 peers", 2), "goodput"),
            _PATIENT,
        ),
    ],
)

_STORES = {"LevelDB": {}, "CouchDB": {"couchdb": True}, "CouchDB in bulk": {"couchdb": True, "bulk": True}}
_FREE_BULK = "A bulk request costs us one round trip, and its documents no more than in LevelDB."

DATABASES = simulated_study(
    "databases",
    "benchmarking",
    "LevelDB against CouchDB, one request at a time and in bulk (observations 10 to 12)",
    {
        (f"{store}, {kind}", keys): fabric(f"{kind}-{keys}", transactions=540, **options)
        for store, options in _STORES.items()
        for kind in ("write", "read-write")
        for keys in (1, 3, 5)
    },
    [Figure("throughput", THROUGHPUT, "Keys"), Figure("endorse_latency", "Endorsement, ms", "Keys", log=True)],
    [
        Claim("10: CouchDB, 1 write over 5", 50 / 18, ratio(("CouchDB, write", 1), ("CouchDB, write", 5))),
        Claim("10: LevelDB, 1 write over 5", 1, ratio(("LevelDB, write", 1), ("LevelDB, write", 5))),
        Claim(
            "11: endorsement latency on CouchDB, 3 writes over 1",
            800 / 40,
            ratio(("CouchDB, write", 3), ("CouchDB, write", 1), "endorse_latency"),
            "Our endorsers wait for one commit's lock at most. We take the peak, and so never overload them.",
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
                _FREE_BULK,
            )
            for keys, paper in ((1, 2.3), (3, 3.8), (5, 5))
        ),
    ],
)

REAL_COUCHDB = Study(
    "real-couchdb",
    "benchmarking",
    "Our peer on LevelDB and on a real CouchDB (observation 10)",
    "measured",
    {
        (store, keys): measured(Live(f"write-{keys}", clients=60, block_size=30, couchdb=store == "CouchDB"))
        for store in ("LevelDB", "CouchDB")
        for keys in (1, 5)
    },
    [Figure("throughput", THROUGHPUT, "Keys written"), Figure("commit_latency", "Commit, ms", "Keys written")],
    [
        Claim(
            "10: LevelDB over CouchDB, 1 write",
            3,
            ratio(("LevelDB", 1), ("CouchDB", 1)),
            "Our peer has bulk I/O already, and spends most of its time endorsing in Python.",
        ),
        Claim("10: CouchDB, from 1 write to 5", "falls", ratio(("CouchDB", 5), ("CouchDB", 1)), NOISE),
    ],
)

_CHANGES: dict[str, dict[str, Any]] = {
    "none": {},
    "identity cache": {"cache": True},
    "parallel": {"parallel": True},
    "bulk I/O": {"bulk": True},
    "all three": {"cache": True, "parallel": True, "bulk": True, "block_size": 300},
}

OPTIMISATIONS = simulated_study(
    "optimisations",
    "benchmarking",
    "The identity cache, parallel policy checks and bulk I/O, alone and together",
    {
        (store, name): fabric(couchdb=store == "CouchDB", **change)
        for store in ("LevelDB", "CouchDB")
        for name, change in _CHANGES.items()
    },
    [Figure("throughput", THROUGHPUT, "", log=True)],
    [
        Claim(
            "All three, on LevelDB",
            16,
            ratio(("LevelDB", "all three"), ("LevelDB", "none")),
            "What remains is the commit, for which the baseline leaves only 11 ms of a block's 214.",
        ),
        Claim("All three, on CouchDB", 14, ratio(("CouchDB", "all three"), ("CouchDB", "none")), _FREE_BULK),
    ],
)
