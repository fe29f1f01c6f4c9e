"""Raft's durable state: the term, the vote, the commit index and the entries after a snapshot."""

from collections.abc import Sequence
from functools import reduce

from eovkit.ordering.values import Change, Disk, LogEntry, Snapshot


class RaftLog:
    """Changes gather in memory, and `save` writes them as one, before any message tells of them."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        settings = disk.block(0).block.settings
        if settings is None:
            raise ValueError("the genesis block holds no configuration")
        self.term, self.snapshot, self.entries = 0, Snapshot(0, 0, 0, settings), list[LogEntry]()
        self.vote: str | None = None
        commit = 0
        for change in disk.changes():
            self.term, self.vote, commit = change.term, change.vote, change.commit
            self.snapshot = change.snapshot or self.snapshot
            self.entries[change.first_index - self.snapshot.index - 1 :] = change.entries
        self.committed = self.snapshot_at(commit)
        """The log up to the commit index, which says who the consenters are."""
        self._saved = (self.term, self.vote, commit, self.snapshot)
        self._first_unsaved = self.last_index + 1

    @property
    def commit(self) -> int:
        return self.committed.index

    @property
    def last_index(self) -> int:
        return self.snapshot.index + len(self.entries)

    def entry(self, index: int) -> LogEntry:
        return self.entries[index - self.snapshot.index - 1]

    def between(self, after: int, last: int) -> list[LogEntry]:
        return self.entries[after - self.snapshot.index : last - self.snapshot.index]

    def term_at(self, index: int) -> int:
        return self.snapshot.term if index == self.snapshot.index else self.entry(index).term

    def holds(self, index: int, term: int) -> bool:
        return index <= self.last_index and self.term_at(index) == term

    def snapshot_at(self, index: int) -> Snapshot:
        return reduce(Snapshot.including, self.between(self.snapshot.index, index), self.snapshot)

    def write(self, after: int, entries: Sequence[LogEntry]) -> None:
        """Replace all that follows an index."""
        self.entries[after - self.snapshot.index :] = entries
        self._first_unsaved = min(self._first_unsaved, after + 1)

    def commit_to(self, index: int) -> None:
        if index > self.commit:
            self.committed = reduce(Snapshot.including, self.between(self.commit, index), self.committed)

    def compact(self, index: int) -> None:
        self.snapshot, self.entries = self.snapshot_at(index), self.between(index, self.last_index)

    def install(self, snapshot: Snapshot) -> None:
        """Take the leader's snapshot in place of the whole log."""
        self.snapshot, self.committed, self.entries = snapshot, snapshot, []

    def save(self) -> None:
        now = (self.term, self.vote, self.commit, self.snapshot)
        snapshot = None if self.snapshot is self._saved[-1] else self.snapshot
        first = snapshot.index + 1 if snapshot else self._first_unsaved
        if now != self._saved or first <= self.last_index:
            entries = tuple(self.between(first - 1, self.last_index))
            self.disk.save(Change(self.term, self.vote, self.commit, first, entries, snapshot))
        self._saved, self._first_unsaved = now, self.last_index + 1
