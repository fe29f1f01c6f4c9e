"""Seeded faults: the wrong pipelines that the models have too, and the bugs of real schedulers."""

from msgspec.structs import replace

from eovkit.areas.pipeline.variants import VARIANTS
from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Position
from eovkit.ledger.transaction import Transaction
from eovkit.ledger.verdict import Verdict
from eovkit.suite.profile import Fault, Origin, Right, faults_in, overriding
from eovkit.validation.dependencies import EDGE_KINDS, DependencyGraph, Footprint, Node, footprint_of
from eovkit.validation.pipeline import Job, Pipeline

_CHAINS, _SCHEDULES = ("mvcc", "ranges", "endorsement"), ("scheduling", "full-scheduling")

_PIPELINES: dict[str, tuple[Origin, str]] = {
    "published": ("published", "The paper's edges and fate together."),
    "fate-by-key": ("published", "A valid writer aborts every waiting reader of its keys."),
    "fate-by-version": ("published", "A valid writer aborts the waiting readers of a previous version."),
    "fate-where-certain": (
        "published",
        "Fate aborts only those that must fail, but skips what decides their code.",
    ),
    "edges-by-version": ("published", "Only a reader of a previous version waits for the writer."),
    "pr-by-create-or-delete": ("published", "A range waits only for those who create or delete a key in it."),
    "ranges-without-gaps": ("published", "A range holds back only the writers of keys that it returned."),
    "results-by-id": ("published", "Results are kept by transaction id, so that copies overwrite each other."),
    "no-pending-ids": ("published", "An id is looked for in the stored ledger alone."),
    "first-copy-wins": ("published", "A block's first copy of an id takes it, whatever its policy outcome."),
    "versions-alone": ("published", "A get is checked by its version alone."),
    "dirty-policies": ("published", "Policies are read from the dirty state."),
    "last-writer-only": ("slip", "A reader waits for the last writer alone, which fate may remove early."),
    "clean-up-by-key": ("slip", "Clean-up drops a later block's write of the same key."),
    "no-tombstones": ("slip", "A delete leaves no mark in the dirty state."),
    "store-first": ("slip", "A worker reads the store before the dirty state."),
    "window-holds-results": ("slip", "Results fill the window, so a large block never commits."),
}


@overriding(Pipeline.record, *_CHAINS, origin="history", engine="pipelined")
def rejected_not_counted(right: Right[None], pipeline: Pipeline, position: Position, verdict: Verdict) -> None:
    """A malformed transaction is missing from the count that completes its block (after Fabric-X, 82fa4095)."""
    if verdict.code is not Code.BAD_RWSET:
        right(pipeline, position, verdict)


@overriding(Pipeline.remove, *_CHAINS, origin="history", engine="pipelined")
def rejected_keys_stay(right: Right[None], pipeline: Pipeline, job: Job) -> None:
    """A rejected transaction leaves its keys in the graph, and later ones wait for ever (after Fabric-X)."""
    right(pipeline, job)
    if pipeline.decide(job).code is not Code.VALID:
        pipeline.graph.nodes[job.position] = Node(job.footprint, [], [])
        pipeline.graph.index(job.position, job.footprint)


@overriding(footprint_of, *_CHAINS, origin="history", engine="pipelined")
def field_dropped(right: Right[Footprint], transaction: Transaction, codec: Codec) -> Footprint:
    """A field, here the policy writes, is dropped between two stages (after Fabric-X, 26effd89)."""
    return right(replace(transaction, policies={}), codec)


@overriding(DependencyGraph.remove, *_SCHEDULES, origin="history")
def policy_waiter_never_woken(right: Right[None], graph: DependencyGraph, position: Position) -> None:
    """One that waits for a key's policy update keeps it from signalling (after FAB-11902)."""
    if (node := graph.nodes[position]).footprint.transaction.policies:
        node.watchers.clear()
    right(graph, position)


@overriding(DependencyGraph.remove, *_SCHEDULES, origin="slip")
def released_at_first_edge(right: Right[None], graph: DependencyGraph, position: Position) -> None:
    """A transaction is released once any one of those that it waits for has finished."""
    for watcher in graph.nodes[position].watchers:
        graph.nodes[watcher].conflicts.clear()
    right(graph, position)


FAULTS = [
    *(
        Fault(name, about, origin, _CHAINS, VARIANTS[name], "pipelined")
        for name, (origin, about) in _PIPELINES.items()
    ),
    *(
        Fault(
            f"without-{kind}", f"The graph has no {kind} edges.", "slip", _SCHEDULES, VARIANTS[f"without-{kind}"]
        )
        for kind in EDGE_KINDS
    ),
    Fault(
        "self-edge",
        "One that reads and writes a key waits for itself.",
        "history",
        _SCHEDULES,
        VARIANTS["self-edge"],
    ),
    *faults_in(globals()),
]
