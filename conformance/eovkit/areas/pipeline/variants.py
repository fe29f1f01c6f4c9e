"""Pipelines with one wrong rule, as in Published.tla and WrongPipeline.tla."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import ClassVar

from msgspec.structs import replace

from eovkit.drivers.variant import Variant
from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Entry, Key, Position, StateStore
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.ledger.verdict import Verdict
from eovkit.validation.dependencies import EDGE_KINDS, Conflict, DependencyGraph, Edge, Footprint
from eovkit.validation.pipeline import DEFAULT_WINDOW, Job, Pipeline
from eovkit.validation.rules import View

# Graphs with the wrong edges


class RewiredGraph(DependencyGraph):
    def __init__(self, rewire: Callable[[set[Edge]], set[Edge]]) -> None:
        super().__init__()
        self.rewire = rewire

    def conflicts(self, position: Position, footprint: Footprint) -> Iterator[Conflict]:
        right = super().conflicts(position, footprint)
        edges = {Edge(position, earlier, kind) for kind, targets in right for earlier in targets}
        return ((edge.kind, (edge.earlier,)) for edge in sorted(self.rewire(edges)))


class Rewired(Pipeline):
    """A pipeline that passes each new transaction's edges through `rewire`."""

    def __init__(self, store: StateStore, codec: Codec, window: int = DEFAULT_WINDOW) -> None:
        super().__init__(store, codec, window)
        self.graph = RewiredGraph(self.rewire)

    def rewire(self, edges: set[Edge]) -> set[Edge]:
        return edges

    def older_versions(self, edge: Edge, *kinds: type) -> list[Position | None]:
        """The versions from before the earlier transaction's writes that the later one saw."""
        seen = [
            version
            for read in self.transaction_at(edge.later).reads
            if isinstance(read, kinds)
            for key in self.transaction_at(edge.earlier).written
            for version in versions_seen(read, key)
        ]
        return [version for version in seen if version is None or version < edge.earlier]


def versions_seen(read: Read | RangeRead, key: Key) -> list[Position | None]:
    """One version if the read covers the key, and none otherwise."""
    if isinstance(read, Read):
        return [read.version] if read.key == key else []
    if not read.keys.start <= key < read.keys.end:
        return []
    results = read.results if isinstance(read.results, tuple) else ()
    return [result.version for result in results if result.key == key] or [None]


def without_edges(kind: str) -> type[Pipeline]:
    class WithoutEdges(Rewired):
        def rewire(self, edges: set[Edge]) -> set[Edge]:
            return {edge for edge in edges if edge.kind != kind}

    return WithoutEdges


class EdgesByVersion(Rewired):
    """An rw edge only for a reader of a previous version."""

    def rewire(self, edges: set[Edge]) -> set[Edge]:
        return {edge for edge in edges if edge.kind != "rw" or self.older_versions(edge, Read)}


class PrByCreateOrDelete(Rewired):
    """A pr edge only to a writer that creates a key or deletes one, as things stand at extraction."""

    def rewire(self, edges: set[Edge]) -> set[Edge]:
        return {edge for edge in edges if edge.kind != "pr" or self.creates_or_deletes(edge)}

    def creates_or_deletes(self, edge: Edge) -> bool:
        scans = [read for read in self.transaction_at(edge.later).reads if isinstance(read, RangeRead)]
        return any(
            bool(value) != bool((self.dirty.get(key) or self.store.get(key)).value)
            for key, value in self.transaction_at(edge.earlier).writes.items()
            if any(versions_seen(scan, key) for scan in scans)
        )


class RangesWithoutGaps(Rewired):
    """A range holds back only the writers of keys that it returned, by a wr edge."""

    def rewire(self, edges: set[Edge]) -> set[Edge]:
        returned = {edge._replace(kind="wr") for edge in edges if edge.kind == "pw" and self.was_returned(edge)}
        return {edge for edge in edges if edge.kind != "pw"} | returned

    def was_returned(self, edge: Edge) -> bool:
        scans = [read for read in self.transaction_at(edge.earlier).reads if isinstance(read, RangeRead)]
        return any(
            any(versions_seen(scan, key)) for scan in scans for key in self.transaction_at(edge.later).written
        )


class LastWriterOnly(Rewired):
    """A reader waits for the last writer alone."""

    def rewire(self, edges: set[Edge]) -> set[Edge]:
        reads = sorted(edge for edge in edges if edge.kind == "rw")
        return edges - set(reads[:-1])


class SelfEdge(Pipeline):
    """A transaction's keys are indexed before they are looked up."""

    class Graph(DependencyGraph):
        def conflicts(self, position: Position, footprint: Footprint) -> Iterator[Conflict]:
            super().index(position, footprint)
            return super().conflicts(position, footprint)

        def index(self, position: Position, footprint: Footprint) -> None:
            """Done already."""

    def __init__(self, store: StateStore, codec: Codec, window: int = DEFAULT_WINDOW) -> None:
        super().__init__(store, codec, window)
        self.graph = self.Graph()


# Fate: a valid writer aborts its readers unjudged (RemoveWithFate, in Published.tla)


class FateByKey(Rewired):
    """As the paper detects edges: by key alone."""

    def is_fate(self, edge: Edge) -> bool:
        return edge.kind in ("rw", "pr", "ep-rw")

    def remove(self, job: Job) -> None:
        if job.due == "remove" and self.decide(job).code is Code.VALID:
            fatal = [edge for edge in self.graph.edges() if edge.earlier == job.position and self.is_fate(edge)]
            for victim in sorted({edge.later for edge in fatal}):
                # The paper has no codes, so a victim gets that of its edge.
                by_get = any(edge.later == victim and edge.kind != "pr" for edge in fatal)
                self.record(victim, Verdict(Code.MVCC_READ_CONFLICT if by_get else Code.PHANTOM_READ_CONFLICT))
                self.graph.remove(victim)
        super().remove(job)


class FateByVersion(FateByKey):
    """As the paper defines edges: the reader saw a previous version."""

    def is_fate(self, edge: Edge) -> bool:
        return super().is_fate(edge) and bool(self.older_versions(edge, Read, RangeRead))


class FateWhereCertain(FateByKey):
    """Only where the reader is certain to be invalid."""

    def is_fate(self, edge: Edge) -> bool:
        get_in_block = edge.earlier.block == edge.later.block and bool(self.older_versions(edge, Read))
        return super().is_fate(edge) and (get_in_block or any(self.older_versions(edge, Read, RangeRead)))


class Published(FateByVersion, RangesWithoutGaps):
    """The paper's edges and fate together, as in its worked example."""


class LastWriterWithFate(FateWhereCertain, LastWriterOnly):
    """Fate removes the last writer early, and its readers no longer wait for the one before."""


# The dirty state, the notes or the results mishandled


class CleanUpByKey(Pipeline):
    """Clean-up drops every key that the committed block wrote."""

    def flushed(self, number: int) -> Iterable[Key]:
        return self.notes[number].before.keys() & self.dirty.keys()


class LeakedTombstones(Pipeline):
    """Clean-up overlooks tombstones."""

    def flushed(self, number: int) -> Iterable[Key]:
        return [key for key in super().flushed(number) if self.dirty[key].value]


class NoTombstones(Pipeline):
    """A delete removes the key from the dirty state, and leaves no mark."""

    def write_dirty(self, key: Key, entry: Entry) -> None:
        if entry.value:
            self.dirty[key] = entry
        elif key in self.dirty:
            del self.dirty[key]


class StoreFirst(Pipeline):
    """A worker reads the store, then the dirty state."""

    AFTER: ClassVar[Mapping[str, str]] = {
        "claim": "read_store",
        "read_store": "read_dirty",
        "read_dirty": "apply",
        "apply": "remove",
    }


class VersionsAlone(Pipeline):
    """A get is checked by its version alone."""

    def view_of(self, job: Job) -> View:
        return replace(super().view_of(job), written=())


class DirtyPolicies(Pipeline):
    """Policies too are read from the dirty state as it stands."""

    def view_of(self, job: Job) -> View:
        view = super().view_of(job)
        return replace(view, settled=view.current)


class NoPendingIds(Pipeline):
    """An id is looked for in the stored ledger alone."""

    def pending_use(self, tx_id: str, number: int) -> Position | None:
        return None


class FirstCopyWins(Pipeline):
    """The first copy in a block takes the id, whatever its policy outcome."""

    def view_of(self, job: Job) -> View:
        ids = self.inbox[job.position.block].ids()
        earlier = {tx_id: first for tx_id, first in ids.items() if first < job.position}
        return replace(super().view_of(job), admitted=earlier)


class ResultsById(Pipeline):
    """Results go by id, here named by the position of its first copy."""

    def record(self, position: Position, verdict: Verdict) -> None:
        block = self.inbox[position.block]
        super().record(block.ids()[block.transactions[position.slot].tx_id], verdict)


class WindowHoldsResults(Pipeline):
    """Decided transactions keep their place in the window until they commit."""

    def has_room(self) -> bool:
        return len(self.graph.nodes) + sum(map(len, self.results.values())) < self.window


VARIANTS = {
    "published": Variant(Published),
    "fate-by-key": Variant(FateByKey),
    "fate-by-version": Variant(FateByVersion),
    "fate-where-certain": Variant(FateWhereCertain),
    "last-writer-only": Variant(LastWriterWithFate),
    "edges-by-version": Variant(EdgesByVersion),
    "pr-by-create-or-delete": Variant(PrByCreateOrDelete),
    "ranges-without-gaps": Variant(RangesWithoutGaps),
    "self-edge": Variant(SelfEdge),
    **{f"without-{kind}": Variant(without_edges(kind)) for kind in EDGE_KINDS},
    "clean-up-by-key": Variant(CleanUpByKey),
    "leaked-tombstones": Variant(LeakedTombstones),
    "no-tombstones": Variant(NoTombstones),
    "store-first": Variant(StoreFirst),
    "versions-alone": Variant(VersionsAlone),
    "dirty-policies": Variant(DirtyPolicies),
    "no-pending-ids": Variant(NoPendingIds),
    "first-copy-wins": Variant(FirstCopyWins),
    "results-by-id": Variant(ResultsById),
    "window-holds-results": Variant(WindowHoldsResults),
}
