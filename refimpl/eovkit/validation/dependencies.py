"""When a later transaction must wait for an earlier one. This is the twin of spec/pipeline/Dependencies.tla.

Two transactions may be judged in either order unless one writes something that the other looks at.
Each way for that to happen is a kind of edge, from the later transaction to the earlier:

    rw       the later reads a key that the earlier writes, so its read may be stale
    wr       the later writes a key that the earlier reads, which must not see that write
    ww       both write a key, and the later must win
    pr, pw   like rw and wr, where the read is a range and the key lies inside it
    ep-      like rw, wr and ww, where the key is a contract's definition, which holds its policy
    config   like those, where the key is the channel's configuration
    id       both have the same id in one block, so only one of them can be valid

An edge only orders. It ignores versions and values, and decides no verdict.
"""

from collections.abc import Collection, Iterable, Iterator, MutableMapping, Set
from itertools import islice
from typing import NamedTuple, TypeAlias, TypeVar

from msgspec import Struct
from sortedcontainers import SortedList

from eovkit.ledger.channel import Codec
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Key, KeyRange, Position
from eovkit.ledger.transaction import Read, Transaction
from eovkit.validation.indexes import KeyIndex, RangeIndex
from eovkit.validation.rules import checked_namespaces


class Footprint(Struct, frozen=True):
    """Every key that can matter to a transaction's verdict, or that it can change."""

    transaction: Transaction
    consulted: Collection[Key]
    """Its gets, the definitions that its policies come from, and the configuration."""
    written: Collection[Key]
    ranges: Collection[KeyRange]
    keys: Set[Key]
    """Those consulted or written."""


def footprint_of(transaction: Transaction, codec: Codec) -> Footprint:
    """Footprint: known from the transaction alone, before any state is read.

    Judging looks up more than the contract did: the definition of each contract whose policy applies,
    and the configuration. Since everyone consults that, nothing overtakes a config block.
    """
    consulted = {CONFIG_KEY}
    ranges = set()
    for read in transaction.reads:
        if isinstance(read, Read):
            consulted.add(read.key)
        else:
            ranges.add(read.keys)
            consulted.update([read.last] if read.last else ())
    for namespace in checked_namespaces(transaction):
        if namespace != LIFECYCLE:
            consulted.update(codec.definition_keys(namespace))
    return Footprint(transaction, consulted, transaction.written, ranges, consulted.union(transaction.written))


EDGE_KINDS = ("rw", "wr", "ww", "pr", "pw", "ep-rw", "ep-wr", "ep-ww", "id", "config")

Members: TypeAlias = dict[Position, None]
"""A set that keeps block order."""

Conflict: TypeAlias = tuple[str, tuple[Position, ...]]
"""A kind of edge, and the earlier transactions that it points to."""

Subject = TypeVar("Subject")


class Edge(NamedTuple):
    later: Position
    earlier: Position
    kind: str


class Node(Struct):
    """A waiting transaction, those it may still wait for, and those to wake when it leaves."""

    footprint: Footprint
    conflicts: list[Conflict]
    watchers: list[Position]


class DependencyGraph:
    """The transactions that are extracted and not yet decided, and which of them wait for nobody.

    Edges go to every conflicting transaction, so the order holds even if one leaves out of turn. A
    blocked node watches just one of those, the latest, and looks again when that one leaves. So a hot
    key costs one wake-up per transaction, and not one per edge.
    """

    def __init__(self) -> None:
        self.nodes: dict[Position, Node] = {}
        self.ready: SortedList[Position] = SortedList()
        """The nodes that wait for nobody and that no worker has taken."""
        self._readers: dict[Key, Members] = {}
        self._writers: KeyIndex[Members] = KeyIndex()
        self._scanners = RangeIndex()
        self._copies: dict[tuple[int, str], Members] = {}

    def add(self, position: Position, footprint: Footprint) -> None:
        """Add a transaction that is later than all in the graph."""
        self.nodes[position] = Node(footprint, list(self.conflicts(position, footprint)), [])
        self.index(position, footprint)
        self._watch(position)

    def conflicts(self, position: Position, footprint: Footprint) -> Iterator[Conflict]:
        """Conflicts: the waiting transactions that a new one must follow.

        The spec compares it with each of them. Here indexes by key give the same answer without the search.
        """
        for key in footprint.consulted:
            if key in self._writers:
                yield label("rw", key), tuple(self._writers[key])
        for key in footprint.written:
            if key in self._readers:
                yield label("wr", key), tuple(self._readers[key])
            if key in self._writers:
                yield label("ww", key), tuple(self._writers[key])
            if self._scanners and (scanners := self._scanners.covering(key)):
                yield "pw", tuple(scanners)
        for keys in footprint.ranges:
            if writers := {writer for _, members in self._writers.within(keys) for writer in members}:
                yield "pr", tuple(sorted(writers))
        if copies := self._copies.get((position.block, footprint.transaction.tx_id)):
            yield "id", tuple(copies)

    def index(self, position: Position, footprint: Footprint) -> None:
        """Enter a transaction in the indexes that `conflicts` asks."""
        for key in footprint.consulted:
            self._readers.setdefault(key, {})[position] = None
        for key in footprint.written:
            if key not in self._writers:
                self._writers[key] = {}
            self._writers[key][position] = None
        for keys in footprint.ranges:
            self._scanners.add(keys, position)
        self._copies.setdefault((position.block, footprint.transaction.tx_id), {})[position] = None

    def remove(self, position: Position) -> None:
        """Drop a node, and release those that waited for it alone."""
        node = self.nodes.pop(position)
        for key in node.footprint.consulted:
            leave(self._readers, key, position)
        for key in node.footprint.written:
            leave(self._writers, key, position)
        for keys in node.footprint.ranges:
            self._scanners.remove(keys, position)
        leave(self._copies, (position.block, node.footprint.transaction.tx_id), position)
        for watcher in node.watchers:
            if watcher in self.nodes:
                self._watch(watcher)

    def edges(self) -> set[Edge]:
        return {
            Edge(later, earlier, kind)
            for later, node in self.nodes.items()
            for kind, targets in node.conflicts
            for earlier in targets
            if earlier in self.nodes
        }

    def is_empty(self) -> bool:
        """Whether nothing is left, in the indexes either."""
        return not (self.nodes or self.ready or self._readers or self._writers or self._scanners or self._copies)

    def _watch(self, position: Position) -> None:
        conflicts = self.nodes[position].conflicts
        while conflicts:
            if blocker := next(filter(self.nodes.__contains__, reversed(conflicts[-1][1])), None):
                self.nodes[blocker].watchers.append(position)
                return
            conflicts.pop()
        self.ready.add(position)


def label(kind: str, key: Key) -> str:
    """Labels: an edge on a definition or on the configuration has a name of its own."""
    if key == CONFIG_KEY:
        return "config"
    return f"ep-{kind}" if key.namespace == LIFECYCLE else kind


def leave(index: MutableMapping[Subject, Members], subject: Subject, position: Position) -> None:
    members = index[subject]
    del members[position]
    if not members:
        del index[subject]


def waves(footprints: Iterable[tuple[Position, Footprint]], window: int) -> Iterator[list[Position]]:
    """Those that run together, step by step, if each takes one step and every ready one has a worker.

    The graph holds at most `window` transactions, as the pipeline's does.
    """
    graph, waiting = DependencyGraph(), iter(footprints)
    while True:
        for position, footprint in islice(waiting, window - len(graph.nodes)):
            graph.add(position, footprint)
        if not (ready := list(graph.ready)):
            return
        yield ready
        graph.ready.clear()
        for position in ready:
            graph.remove(position)
