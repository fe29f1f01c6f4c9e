"""The wrong rules of PublishedSnapshots.tla."""

from collections.abc import Callable, Iterable, Mapping
from weakref import WeakKeyDictionary

from eovkit.drivers.variant import Variant
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key, Position
from eovkit.sparse.filters import SHARED, Excerpt
from eovkit.sparse.peer import Entries, PeerDisk, SparsePeer
from eovkit.sparse.snapshots import Snapshot

_WRITE_SETS: WeakKeyDictionary[PeerDisk, dict[Position, Mapping[Key, bytes]]] = WeakKeyDictionary()
"""Stands for each peer's block store, which the right snapshot has no need of."""


class KeepsWriteSets(SparsePeer):
    def deliver(self, excerpt: Excerpt) -> None:
        super().deliver(excerpt)
        kept = _WRITE_SETS.setdefault(self.store, {})
        kept |= {Position(excerpt.number, slot): tx.writes for slot, tx in excerpt.transactions.items()}


class FromWriteSets(Snapshot):
    """The paper's copy, with its range mended."""

    def in_range(self, position: Position) -> bool:
        return position.block < self.height

    def is_indexed(self, code: Code | None) -> bool:
        """A deferred transaction has no code."""
        return code is Code.VALID

    def copy_state(self) -> Entries:
        last: dict[Key, Entry] = {}
        for position, writes in _WRITE_SETS.get(self.donor, {}).items():
            outcome = self.donor.outcome(position)
            if self.in_range(position) and self.is_indexed(outcome.verdict.code if outcome else None):
                last |= {key: Entry(position, value) for key, value in writes.items()}
        for key, written in last.items():
            stored = self.donor.get(key)
            entry = stored if stored.version and self.in_range(stored.version) else written
            if entry.value and self.contracts.holds(key.namespace):
                yield key, entry
        for namespace in SHARED:
            yield from self.donor.entries_of(namespace)

    def copy_index(self) -> Entries:
        return ()


class PrintedRange(FromWriteSets):
    def in_range(self, position: Position) -> bool:
        """The snapshot's block B is the last below its height."""
        return position <= Position(self.height - 2, 0)


class DeferredSkipped(FromWriteSets):
    def check(self) -> None:
        if self.height > self.donor.height:
            raise StepError(f"the donor has not committed block {self.height - 1}")


class DeferredIncluded(DeferredSkipped):
    def is_indexed(self, code: Code | None) -> bool:
        return code in (Code.VALID, None)


class InvalidIndexed(FromWriteSets):
    def is_indexed(self, code: Code | None) -> bool:
        return True


class NoOldIds(Snapshot):
    def ids(self) -> Iterable[tuple[str, Position]]:
        return ()


class IndexFirst(Snapshot):
    def sources(self) -> list[Callable[[], Entries]]:
        return super().sources()[::-1]


VARIANTS = {
    "write-sets": Variant(sparse_peer=KeepsWriteSets, snapshot=FromWriteSets),
    "printed-range": Variant(sparse_peer=KeepsWriteSets, snapshot=PrintedRange),
    "deferred-skipped": Variant(sparse_peer=KeepsWriteSets, snapshot=DeferredSkipped),
    "deferred-included": Variant(sparse_peer=KeepsWriteSets, snapshot=DeferredIncluded),
    "invalid-indexed": Variant(sparse_peer=KeepsWriteSets, snapshot=InvalidIndexed),
    "no-old-ids": Variant(snapshot=NoOldIds),
    "index-first": Variant(snapshot=IndexFirst),
}
