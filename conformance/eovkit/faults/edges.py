"""Pipelines whose graphs have the wrong edges (Published.tla and WrongPipeline.tla)."""

from collections.abc import Callable, Iterator

from eovkit.ledger.channel import Codec
from eovkit.ledger.state import Key, Position, StateStore
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.validation.dependencies import Conflict, DependencyGraph, Edge, Footprint
from eovkit.validation.pipeline import DEFAULT_WINDOW, Pipeline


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
