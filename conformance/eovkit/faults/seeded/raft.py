"""Wrong orderers: those of WrongOrdering.tla, and the classic mistakes in Raft."""

from collections.abc import Iterable

from msgspec.structs import replace

from eovkit.areas.ordering import variants as orderers
from eovkit.drivers.variant import Variant
from eovkit.faults.seeded import Fault, Origin
from eovkit.ordering.blocks import Message
from eovkit.ordering.orderer import Orderer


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
    "early-cut": (orderers.EarlyCut, "history"),
    "old-disk": (orderers.OldDisk, "history"),
    "block-stored-twice": (orderers.BlockStoredTwice, "history"),
    "commit-by-counting": (orderers.CommitByCounting, "misreading"),
    "unchecked-previous-term": (orderers.UncheckedPreviousTerm, "misreading"),
    "no-first-entry": (orderers.NoFirstEntry, "misreading"),
    "snapshot-before-blocks": (orderers.SnapshotBeforeBlocks, "misreading"),
    "forgotten-vote": (orderers.ForgottenVote, "slip"),
    "unstopped-timer": (orderers.UnstoppedTimer, "slip"),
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

FAULTS = [
    Fault(name, orderer.__doc__ or "", origin, ("raft",), Variant(orderer=orderer))
    for name, (orderer, origin) in _ORDERERS.items()
]
