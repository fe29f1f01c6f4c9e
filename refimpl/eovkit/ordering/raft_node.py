"""One orderer's Raft state, and how it answers each message. This is the twin of spec/ordering/RaftNode.tla.

Raft keeps one log the same on several nodes. Time is cut into numbered *terms*, each with at most one
leader. The leader appends entries and copies them to the others, and an entry is *committed* once a
majority has it. A node votes only for a candidate whose log is at least as new as its own, so every
later leader has every committed entry.

This file is what a node does when it is spoken to. What it does of its own accord is in orderer.py.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Literal, NamedTuple

from eovkit.ordering.blocks import Change, Disk, Kind, LogEntry, Message, Snapshot


class RaftLog:
    """What survives a restart: the term, the vote, the commit index, a snapshot and the entries after it.

    Indexes count from 1. Changes gather in memory, and `save` writes them as one, before any message
    tells of them.
    """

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
        """Holds: whether it has this entry. Two logs that agree on an entry's term agree on all before it."""
        return index <= self.last_index and self.term_at(index) == term

    def snapshot_at(self, index: int) -> Snapshot:
        """SnapshotAt: what the log up to an index comes to."""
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


class Progress(NamedTuple):
    """A leader's view of a follower: the next entry to send it, and the last that it is known to have."""

    next: int
    match: int


class RaftNode:
    def __init__(self, name: str, disk: Disk) -> None:
        self.name, self.disk = name, disk
        self.restart()

    def restart(self) -> None:
        """Restart: forget all that is not on disk."""
        self.log = RaftLog(self.disk)
        self.applied = self.log.snapshot.index
        self.wanted = 0
        """The height of a snapshot whose blocks it must fetch."""
        self._follow(self.log.term, None)

    def _follow(self, term: int, leader: str | None) -> None:
        """Following: become a follower. A node has one vote in each term, so a new term frees it."""
        if term != self.log.term:
            self.log.term, self.log.vote = term, None
        self.role: Literal["follower", "precandidate", "candidate", "leader"] = "follower"
        self.leader = leader
        self.votes: set[str] = set()
        self.progress: dict[str, Progress] = {}

    @property
    def members(self) -> tuple[str, ...]:
        """Members: the consenters, which are the orderers that vote. A change counts once it is committed.

        Only one is added or removed at a time, so an old majority and a new one always share a node.
        """
        return self.log.committed.settings.consenters

    def is_quorum(self, some: Iterable[str]) -> bool:
        return 2 * len(set(some).intersection(self.members)) > len(self.members)

    def _progress_of(self, peer: str) -> Progress:
        return self.progress.get(peer) or Progress(self.log.last_index, 0)

    # Answers to messages

    def receive(self, message: Message) -> Message | None:
        """Answer: take a message and reply, if at all. What it promises is on disk before the reply goes."""
        reply = self._answer(message)
        self.log.save()
        return reply

    def _answer(self, message: Message) -> Message | None:
        kind, log = message.kind, self.log
        # A pre-vote is about a term that has not begun, so it moves nobody to that term.
        if kind == "PreVote":
            if message.term <= log.term:
                return self._reply(message, "Outdated")
            return self._reply(message, "PreVoted") if self._is_up_to_date(message) else None
        if kind == "PreVoted":
            if self.role == "precandidate" and message.term == log.term + 1:
                self.votes.add(message.sender)
            return None
        if message.term < log.term:
            return self._reply(message, "Outdated") if kind in ("Vote", "Append", "Snapshot") else None
        if message.term > log.term:
            self._follow(message.term, None)

        if kind == "Vote" and log.vote in (None, message.sender) and self._is_up_to_date(message):
            log.vote = message.sender
            return self._reply(message, "Voted")
        if kind == "Voted" and self.role == "candidate":
            self.votes.add(message.sender)
        elif kind in ("Append", "Snapshot"):
            self._follow(message.term, message.sender)
            return self._on_append(message) if kind == "Append" else self._on_snapshot(message)
        elif kind in ("Accepted", "Rejected") and self.role == "leader" and message.sender in self.members:
            match = max(self._progress_of(message.sender).match, message.index if kind == "Accepted" else 0)
            self.progress[message.sender] = Progress(max(match, message.index) + 1, match)
        return None

    def _reply(self, to: Message, kind: Kind, index: int = 0) -> Message:
        return Message(kind, self.name, to.sender, self.log.term if kind == "Outdated" else to.term, index)

    def _is_up_to_date(self, request: Message) -> bool:
        """IsUpToDate: the candidate's log ends in a later term than ours, or in the same and is no shorter."""
        last = self.log.last_index
        return (request.log_term, request.index) >= (self.log.term_at(last), last)

    def connects(self, append: Message) -> bool:
        """Connects: it has the entry that the new ones follow, so its log equals the leader's up to there."""
        return self.log.holds(append.index, append.log_term)

    def _on_append(self, append: Message) -> Message:
        """OnAppend: take the leader's entries. Either reply names the entry after which it should go on."""
        log, last = self.log, append.index + len(append.entries)
        if append.index < log.commit:
            return self._reply(append, "Accepted", log.commit)
        if not self.connects(append):
            return self._reply(append, "Rejected", min(append.index - 1, log.last_index))
        # The log is cut only at a conflict, so that a late message cannot shorten it.
        if not all(log.holds(index, entry.term) for index, entry in enumerate(append.entries, append.index + 1)):
            log.write(append.index, append.entries)
        log.commit_to(min(append.commit, last))
        return self._reply(append, "Accepted", last)

    def may_install(self, snapshot: Snapshot) -> bool:
        """MayInstall: not before it has the blocks, or it would count for a majority without them."""
        return self.disk.last_number >= snapshot.height

    def _on_snapshot(self, message: Message) -> Message | None:
        """OnSnapshot: the leader has dropped the entries that this node lacks. It fetches their blocks first."""
        log, snapshot = self.log, message.snapshot
        if snapshot and snapshot.index > log.commit:
            if log.holds(snapshot.index, snapshot.term):
                log.commit_to(snapshot.index)
            elif self.may_install(snapshot):
                log.install(snapshot)
                self.applied = snapshot.index
            else:
                self.wanted = max(self.wanted, snapshot.height)
                return None
        return self._reply(message, "Accepted", log.commit)
