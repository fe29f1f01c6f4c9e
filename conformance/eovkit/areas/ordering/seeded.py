"""Seeded faults: wrong ways to cut blocks, the orderers of WrongOrdering.tla, and the classic mistakes in Raft."""

from collections.abc import Iterable

from msgspec.structs import replace

from eovkit.areas.ordering import variants
from eovkit.drivers.variant import Variant
from eovkit.ordering.blocks import Batch, BatchSize, Cutter, Envelope, Message
from eovkit.ordering.orderer import Orderer
from eovkit.suite.profile import Fault, Origin, Right, faults_in, overriding

Add = Right[list[Batch]]


@overriding(Cutter.add, "cutting", origin="history")
def large_message_shares_block(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """An envelope above the preferred size is not put in a block of its own (FAB-1733)."""
    large = envelope.size > limits.preferred_bytes
    return right(cutter, replace(envelope, size=0) if large else envelope, limits)


@overriding(Cutter.add, "cutting")
def cut_after_overflow(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """The envelope that passes the preferred size is the last of its batch, not the first of the next."""
    batches = right(cutter, envelope, replace(limits, preferred_bytes=limits.absolute_bytes))
    return (
        [*batches, cutter.cut()] if sum(one.size for one in cutter.pending) > limits.preferred_bytes else batches
    )


@overriding(Cutter.add, "cutting")
def preferred_size_excluded(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """A batch must stay below the preferred size."""
    return right(cutter, envelope, replace(limits, preferred_bytes=limits.preferred_bytes - 1))


@overriding(Cutter.add, "cutting")
def full_batch_waits(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """A batch that has reached its count is cut only when the next envelope comes."""
    full = [cutter.cut()] if len(cutter.pending) == limits.max_count else []
    return [*full, *right(cutter, envelope, replace(limits, max_count=limits.max_count + 1))]


@overriding(Cutter.add, "cutting")
def config_shares_block(right: Add, cutter: Cutter, envelope: Envelope, limits: BatchSize) -> list[Batch]:
    """A config is an envelope like any other."""
    return right(cutter, replace(envelope, settings=None), limits)


@overriding(Cutter.cut, "cutting", origin="slip")
def size_never_reset(right: Right[Batch], cutter: Cutter) -> Batch:
    """A cut empties the batch, but keeps its size."""
    batch, cutter.pending = tuple(cutter.pending), []
    return batch


class VoteForAnyLog(Orderer):
    """A vote is granted without a look at the candidate's log."""

    def _is_up_to_date(self, request: Message) -> bool:
        return True


class LongerLogWins(Orderer):
    """A voter compares the lengths of the logs, but not their last terms."""

    def _is_up_to_date(self, request: Message) -> bool:
        return request.index >= self.log.last_index


class LastTermWins(Orderer):
    """A voter compares the last terms of the logs, but not their lengths."""

    def _is_up_to_date(self, request: Message) -> bool:
        return request.log_term >= self.log.term_at(self.log.last_index)


class AppendClearsVote(Orderer):
    """A node forgets its vote when it hears from a leader, even in the same term."""

    def _follow(self, term: int, leader: str | None) -> None:
        super()._follow(term, leader)
        if leader:
            self.log.vote = None


class VoteCountedTwice(Orderer):
    """Votes are counted, and not voters, so one that arrives again counts again."""

    def receive(self, message: Message) -> Message | None:
        if message.kind == "Voted" and message.sender in self.votes:
            message = replace(message, sender=min(set(self.members) - self.votes, default=message.sender))
        return super().receive(message)


class OldVoteCounted(Orderer):
    """A vote from an earlier term counts in this one."""

    def receive(self, message: Message) -> Message | None:
        return super().receive(replace(message, term=self.log.term) if message.kind == "Voted" else message)


class DeposedLeaderObeyed(Orderer):
    """A follower takes entries from the leader of an earlier term."""

    def receive(self, message: Message) -> Message | None:
        if message.kind != "Append" or self.role != "follower":
            return super().receive(message)
        reply = super().receive(replace(message, term=max(message.term, self.log.term)))
        return reply and replace(reply, term=message.term)


class LateAppendTruncates(Orderer):
    """A follower cuts its log after every append, even a late one that conflicts with nothing."""

    def _on_append(self, append: Message) -> Message:
        if append.index >= self.log.commit and self.connects(append):
            self.log.write(append.index, append.entries)
        return super()._on_append(append)


class CommitPastMatch(Orderer):
    """A follower commits up to the end of its own log, and not only what it has matched with the leader's."""

    def _on_append(self, append: Message) -> Message:
        reply = super()._on_append(append)
        self.log.commit_to(min(append.commit, self.log.last_index))
        return reply


class HalfIsQuorum(Orderer):
    """Half of the members are a quorum."""

    def is_quorum(self, some: Iterable[str]) -> bool:
        return 2 * len(set(some).intersection(self.members)) >= len(self.members)


class QuorumOfGenesis(Orderer):
    """A quorum is one of the first members, whatever has changed since."""

    def is_quorum(self, some: Iterable[str]) -> bool:
        genesis = self.disk.block(0).block.settings
        assert genesis
        return 2 * len(set(some).intersection(genesis.consenters)) > len(genesis.consenters)


class ForgottenTerm(Orderer):
    """The term is not on disk, so a node restarts in that of its last entry."""

    def restart(self) -> None:
        super().restart()
        self._follow(self.log.term_at(self.log.last_index), None)


class ForgottenEntries(Orderer):
    """Entries are acknowledged at once, but reach the disk only when they commit."""

    def restart(self) -> None:
        super().restart()
        self.log.write(self.log.commit, [])


class SnapshotWithoutMembers(Orderer):
    """A node that installs a snapshot keeps the members that it knew."""

    def _on_snapshot(self, message: Message) -> Message | None:
        stale = message.snapshot and replace(message.snapshot, settings=self.log.committed.settings)
        return super()._on_snapshot(replace(message, snapshot=stale))


_ORDERERS: dict[str, tuple[type[Orderer], Origin]] = {
    "early-cut": (variants.EarlyCut, "history"),
    "old-disk": (variants.OldDisk, "history"),
    "block-stored-twice": (variants.BlockStoredTwice, "history"),
    "commit-by-counting": (variants.CommitByCounting, "misreading"),
    "unchecked-previous-term": (variants.UncheckedPreviousTerm, "misreading"),
    "no-first-entry": (variants.NoFirstEntry, "misreading"),
    "snapshot-before-blocks": (variants.SnapshotBeforeBlocks, "misreading"),
    "forgotten-vote": (variants.ForgottenVote, "slip"),
    "unstopped-timer": (variants.UnstoppedTimer, "slip"),
    "vote-for-any-log": (VoteForAnyLog, "misreading"),
    "longer-log-wins": (LongerLogWins, "misreading"),
    "last-term-wins": (LastTermWins, "misreading"),
    "late-append-truncates": (LateAppendTruncates, "misreading"),
    "commit-past-match": (CommitPastMatch, "misreading"),
    "append-clears-vote": (AppendClearsVote, "slip"),
    "vote-counted-twice": (VoteCountedTwice, "slip"),
    "old-vote-counted": (OldVoteCounted, "slip"),
    "deposed-leader-obeyed": (DeposedLeaderObeyed, "slip"),
    "half-is-quorum": (HalfIsQuorum, "slip"),
    "quorum-of-genesis": (QuorumOfGenesis, "slip"),
    "forgotten-term": (ForgottenTerm, "slip"),
    "forgotten-entries": (ForgottenEntries, "slip"),
    "snapshot-without-members": (SnapshotWithoutMembers, "slip"),
}

FAULTS = faults_in(globals()) + [
    Fault(name, orderer.__doc__ or "", origin, ("raft",), Variant(orderer=orderer))
    for name, (orderer, origin) in _ORDERERS.items()
]
