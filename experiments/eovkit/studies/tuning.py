"""Chung et al.'s tuning of an application on Fabric 1.4. A gain within our tolerance is taken as a direction.

They give no baseline from which costs would follow, so the simulated studies take SmartFabric's, which are of the
same Fabric. Their application servers, which were their bottleneck, are not modelled.
"""

import time
from collections.abc import Sequence
from random import Random
from tempfile import TemporaryDirectory
from typing import get_args

from eovkit.bench.load import Wait
from eovkit.ledger.state import Entry, Key, Position
from eovkit.network.layout import couchdb_table
from eovkit.simulation.setup import Node, Setup
from eovkit.storage.couchdb import CouchDbStore
from eovkit.studies.jobs import Live, live_metrics, simulations
from eovkit.studies.servers import password_of, scratch_prefix
from eovkit.studies.study import LATENCY, Claim, Figure, Job, Jobs, Metrics, Point, Study, ratio
from eovkit.workloads.mixes import MIXES
from eovkit.workloads.workload import workload_of


def network(pool: int = 16, endorsers: int = 2, block_size: int = 100, clients: int | None = None) -> Setup:
    """One endorsement, and their batch timeouts."""
    return Setup(
        workload_of(MIXES["documents"]),
        nodes=(Node(16, endorsers, pool=pool),),
        block_size=block_size,
        block_seconds=2 + 2 * (block_size > 500),
        clients=clients,
        transactions=max(3000, 12 * block_size),
    )


@simulations
def validator_pools(pools: Sequence[int] = (1, 4, 16, 100)) -> dict[Point, Setup]:
    return {("Fabric", pool): network(pool=pool) for pool in pools}


POOL = Study(
    "pool",
    "tuning",
    "The validator pool",
    "simulated",
    validator_pools,
    [
        Figure(
            "Section 6.1",
            "throughput",
            "Throughput over that with 16",
            "Validating threads",
            {("Fabric", 100): 1.1},
            over=lambda at: ("Fabric", 16),
        )
    ],
    [
        Claim("A pool of 100 against 16 (10% more)", "rises", ratio(("Fabric", 100), ("Fabric", 16))),
        Claim("A pool of 16 over 1", None, ratio(("Fabric", 16), ("Fabric", 1))),
    ],
)


@simulations
def endorsing_peers(endorsers: Sequence[int] = (1, 2, 3, 4)) -> dict[Point, Setup]:
    return {("Fabric", count): network(endorsers=count) for count in endorsers}


ENDORSERS = Study(
    "endorsers",
    "tuning",
    "Endorsing peers that share the proposals",
    "simulated",
    endorsing_peers,
    [
        Figure(
            "Figure 7 and Table 4",
            "throughput",
            "Throughput over that with one",
            "Endorsers",
            {("Fabric", 2): 890 / 692, ("Fabric", 3): 892 / 639, ("Fabric", 4): 889 / 651},
            over=lambda at: ("Fabric", 1),
        )
    ],
    [
        Claim("2 endorsers over 1", 890 / 692, ratio(("Fabric", 2), ("Fabric", 1))),
        Claim("3 endorsers over 1", 1.4, ratio(("Fabric", 3), ("Fabric", 1))),
    ],
)

_BUSY, _FEW = "3,600 clients", "800 clients"


@simulations
def blocks(
    block_sizes: Sequence[int] = (250, 500, 1000), clients: Sequence[int] = (3600, 800)
) -> dict[Point, Setup]:
    return {
        (f"{count:,} clients", size): network(block_size=size, clients=count)
        for count in clients
        for size in block_sizes
    }


BLOCK_SIZE = Study(
    "block-size",
    "tuning",
    "The block size, and how full blocks get, for clients that wait for their commit",
    "simulated",
    blocks,
    [
        Figure(
            "Table 11: throughput",
            "throughput",
            "Throughput over that with 250",
            "Block size",
            {(_BUSY, 500): 511 / 478, (_BUSY, 1000): 506 / 478},
            over=lambda at: (at[0], 250),
        ),
        Figure(
            "Table 11: fill",
            "fill",
            "Fill, %",
            "Block size",
            {(_BUSY, 250): 99, (_BUSY, 500): 97, (_BUSY, 1000): 96},
        ),
    ],
    [
        Claim("Blocks of 500 against 250 (7% more)", "rises", ratio((_BUSY, 500), (_BUSY, 250))),
        Claim("Blocks of 1,000 over 500", 506 / 511, ratio((_BUSY, 1000), (_BUSY, 500))),
        Claim("The same, once the clients cannot fill a block", None, ratio((_FEW, 1000), (_FEW, 500))),
    ],
)

_DOCUMENTS = 250  # in a block


def write_documents(argument: tuple[str, int], scale: float, seed: int) -> Metrics:
    """Blocks of new documents, straight into the store. The first half only fills the B-tree."""
    (order, bulk_size), random, value = argument, Random(seed), MIXES["documents"].value.encode()
    blocks, times = 2 * max(round(4 * scale), 1), []
    with scratch_prefix() as (url, database), TemporaryDirectory() as folder:
        server = couchdb_table(url)
        user, password = server["user"], password_of(server)
        with CouchDbStore(
            server["url"], database, folder, user=user, password=password, bulk_size=bulk_size
        ) as store:
            for block in range(blocks):
                updates = {}
                for slot in range(_DOCUMENTS):
                    number = random.getrandbits(64) if order == "random" else block * _DOCUMENTS + slot
                    updates[Key("documents", "", b"%020d" % number)] = Entry(Position(block, slot), value)
                started = time.perf_counter()
                store.commit(updates, {})
                times.append(time.perf_counter() - started)
    return {"block_write": 1000 * sum(times[blocks // 2 :]) / (blocks // 2)}


def documents(request_sizes: Sequence[int] = (10, 50, 250)) -> Jobs:
    return {
        (order, size): Job(write_documents, (order, size))
        for order in ("random", "monotonic")
        for size in request_sizes
    }


DOCUMENTS = Study(
    "documents",
    "tuning",
    f"Writing blocks of {_DOCUMENTS} new documents to a real CouchDB",
    "measured",
    documents,
    [
        Figure(
            "Section 9.2",
            "block_write",
            "A write's time over that with random ids",
            "Documents in a request",
            {("monotonic", 250): 0.54},
            ("monotonic",),
            over=lambda at: ("random", at[1]),
        ),
        Figure("Here", "block_write", "A block's write, ms", "Documents in a request"),
    ],
    [
        Claim(
            "The write's time, monotonic ids over random",
            0.54,
            ratio(("monotonic", 250), ("random", 250), "block_write"),
        ),
        Claim(
            "The write's time, requests of 250 over 10",
            None,
            ratio(("random", 250), ("random", 10), "block_write"),
        ),
    ],
    rounds=8,
)

LEADER = Study(
    "leader",
    "tuning",
    "Sending transactions to the Raft leader, or to a follower",
    "measured",
    lambda: {
        ("ours", route): Job(live_metrics, Live(orderers=3, route=route)) for route in ("follower", "leader")
    },
    [
        Figure(
            "Section 6.3",
            "throughput",
            "Throughput over that with a follower",
            paper={("ours", "leader"): 1.07},
            over=lambda at: ("ours", "follower"),
        ),
        Figure("Here", "submit_latency", "Submit, ms"),
    ],
    [
        Claim(
            "To the leader against a follower (7% more)", "rises", ratio(("ours", "leader"), ("ours", "follower"))
        )
    ],
    rounds=10,
)

WAITS = Study(
    "waits",
    "tuning",
    "The five ways of waiting for a commit",
    "measured",
    lambda: {
        ("ours", wait): Job(live_metrics, Live(orgs=2, peers=2, clients=12, wait=wait)) for wait in get_args(Wait)
    },
    [
        Figure(
            "Figure 8 and Table 6",
            "throughput",
            "Calls over those with network-any",
            paper={("ours", "none"): 1039 / 600},
            over=lambda at: ("ours", "network-any"),
        ),
        Figure("Here", "latency", LATENCY),
    ],
    [
        Claim("Not waiting over waiting for any peer", 1.73, ratio(("ours", "none"), ("ours", "network-any"))),
        Claim(
            "Any peer of its organisation against all of them",
            "rises",
            ratio(("ours", "org-any"), ("ours", "org-all")),
        ),
        Claim("Any peer against all peers", "rises", ratio(("ours", "network-any"), ("ours", "network-all"))),
    ],
    rounds=6,
)
