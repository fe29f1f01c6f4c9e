"""Chung et al.'s tuning of an application on Fabric 1.4. A gain within our tolerance is taken as a direction.

They give no baseline from which costs would follow, so the simulated studies take SmartFabric's, which are of the
same Fabric. Their application servers, which were their bottleneck, are not modelled.
"""

from dataclasses import replace
from typing import get_args

from eovkit.bench.load import Wait
from eovkit.simulation.setup import Node, Setup
from eovkit.studies.jobs import Live, measured, simulated, write_documents
from eovkit.studies.study import LATENCY, NOISE, THROUGHPUT, Claim, Figure, Job, Study, ratio
from eovkit.workloads.mixes import MIXES
from eovkit.workloads.workload import workload_of


def network(pool: int = 16, endorsers: int = 2, block_size: int = 100, clients: int | None = None) -> Job:
    """One endorsement, and their batch timeouts."""
    nodes, length = (Node(16, endorsers, pool=pool),), max(3000, 12 * block_size)
    setup = Setup(
        workload_of(MIXES["documents"]),
        nodes=nodes,
        block_size=block_size,
        block_seconds=2 + 2 * (block_size > 500),
    )
    return simulated(replace(setup, clients=clients, transactions=length))


POOL = Study(
    "pool",
    "tuning",
    "The validator pool, on 16 vCPUs",
    "simulated",
    {("Fabric", pool): network(pool=pool) for pool in (1, 4, 16, 100)},
    [Figure("throughput", THROUGHPUT, "Validating threads")],
    [
        Claim(
            "A pool of 100 against 16 (10% more)",
            "rises",
            ratio(("Fabric", 100), ("Fabric", 16)),
            "Our threads never block, so 16 keep 16 vCPUs busy.",
        ),
        Claim("A pool of 16 over 1", None, ratio(("Fabric", 16), ("Fabric", 1))),
    ],
)

ENDORSERS = Study(
    "endorsers",
    "tuning",
    "Endorsing peers that share the proposals",
    "simulated",
    {("Fabric", count): network(endorsers=count) for count in (1, 2, 3, 4)},
    [Figure("throughput", THROUGHPUT, "Endorsers")],
    [
        Claim("2 endorsers over 1", 890 / 692, ratio(("Fabric", 2), ("Fabric", 1))),
        Claim("3 endorsers over 1", 1.4, ratio(("Fabric", 3), ("Fabric", 1))),
    ],
)

_BUSY, _FEW = "3,600 clients", "800 clients"

BLOCK_SIZE = Study(
    "block-size",
    "tuning",
    "The block size, and how full blocks get, for clients that wait for their commit",
    "simulated",
    {
        (name, size): network(block_size=size, clients=clients)
        for name, clients in ((_BUSY, 3600), (_FEW, 800))
        for size in (250, 500, 1000)
    },
    [Figure("throughput", THROUGHPUT, "Block size"), Figure("fill", "Fill, %", "Block size")],
    [
        Claim("Blocks of 500 against 250 (7% more)", "rises", ratio((_BUSY, 500), (_BUSY, 250))),
        Claim("Blocks of 1,000 over 500", 506 / 511, ratio((_BUSY, 1000), (_BUSY, 500))),
        Claim("The same, once the clients cannot fill a block", None, ratio((_FEW, 1000), (_FEW, 500))),
    ],
)

DOCUMENTS = Study(
    "documents",
    "tuning",
    "Writing blocks of 250 new documents to a real CouchDB",
    "measured",
    {
        (order, bulk_size): Job(write_documents, (order, bulk_size))
        for order in ("random", "monotonic")
        for bulk_size in (10, 50, 250)
    },
    [Figure("block_write", "A block's write, ms", "Documents in a request")],
    [
        Claim(
            "The write's time, monotonic ids over random",
            0.54,
            ratio(("monotonic", 250), ("random", 250), "block_write"),
            "Our B-tree has 2,000 documents and theirs 432,000, and nothing else runs beside our writes.",
        ),
        Claim(
            "The write's time, requests of 250 over 10",
            None,
            ratio(("random", 250), ("random", 10), "block_write"),
        ),
    ],
)

LEADER = Study(
    "leader",
    "tuning",
    "Sending transactions to the Raft leader, or to a follower",
    "measured",
    {("3 orderers", route): measured(Live(orderers=3, route=route)) for route in ("follower", "leader")},
    [Figure("throughput", THROUGHPUT, ""), Figure("submit_latency", "Submit, ms", "")],
    [
        Claim(
            "To the leader against a follower (7% more)",
            "rises",
            ratio(("3 orderers", "leader"), ("3 orderers", "follower")),
            NOISE,
        ),
    ],
)

_FOUR = "2 organisations of 2 peers"

WAITS = Study(
    "waits",
    "tuning",
    "The five ways of waiting for a commit, with 12 clients",
    "measured",
    {(_FOUR, wait): measured(Live(orgs=2, peers=2, clients=12, wait=wait)) for wait in get_args(Wait)},
    [Figure("throughput", "Calls a second", ""), Figure("latency", LATENCY, "")],
    [
        Claim(
            "Not waiting over waiting for any peer",
            1.73,
            ratio((_FOUR, "none"), (_FOUR, "network-any")),
            "Clients and nodes share two cores, so a client that does not wait takes time from the peers.",
        ),
        Claim(
            "Any peer of its organisation against all of them",
            "rises",
            ratio((_FOUR, "org-any"), (_FOUR, "org-all")),
            NOISE,
        ),
        Claim("Any peer against all peers", "rises", ratio((_FOUR, "network-any"), (_FOUR, "network-all")), NOISE),
    ],
)
