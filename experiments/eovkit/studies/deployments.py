"""The SmartFabric paper's network of 4 organisations, its workloads, and the designs that it compares."""

from dataclasses import replace
from typing import Any

from eovkit.simulation.costs import SMARTFABRIC
from eovkit.simulation.setup import Node, Setup
from eovkit.workloads.calls import Workload

ORGANISATIONS, CONTRACTS = 4, 8

SMALLBANK = Workload("bank", keys=100_000 // CONTRACTS, contracts=CONTRACTS)
YCSB = replace(SMALLBANK, operation="update", touched=2, value_bytes=1000, distribution="zipf", skew=0.5)


def network(nodes: list[Node], workload: Workload = SMALLBANK, **options: Any) -> Setup:
    """Every organisation endorses each transaction."""
    return Setup(SMARTFABRIC, workload, tuple(nodes), endorsements=ORGANISATIONS, **options)


def fabric(peers: int = 4, vcpus: int = 16, **options: Any) -> Setup:
    return network([Node(vcpus, ORGANISATIONS * peers)], **options)


def pipelined(peers: int = 4, vcpus: int = 16, variant: str = "", **options: Any) -> Setup:
    return network([Node(vcpus, ORGANISATIONS * peers, "pipelined", variant=variant)], **options)


def sparse(peers: int = 4, vcpus: int = 16, **options: Any) -> Setup:
    """The contracts are dealt out in turn."""
    filters = [tuple(SMALLBANK.contract_names[first::peers]) for first in range(peers)]
    return network([Node(vcpus, ORGANISATIONS, "sparse", contracts=names) for names in filters], **options)


def fastfabric(peers: int = 4, vcpus: int = 16) -> Setup:
    """One peer validates and one stores. The rest endorse from memory, or with two peers the storing one does."""
    validator = Node(vcpus, ORGANISATIONS, endorses=False, persists=False)
    storage = Node(vcpus, ORGANISATIONS, endorses=peers == 2, validates=False)
    endorsers = Node(vcpus, ORGANISATIONS * (peers - 2), validates=False, persists=False)
    return network([validator, storage, endorsers] if peers > 2 else [validator, storage])
