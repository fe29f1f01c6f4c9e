"""The wrong rules of PublishedCommit.tla."""

from collections.abc import Collection

from msgspec.structs import replace

from eovkit.drivers.variant import Variant
from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Entry, Key, Position
from eovkit.ledger.transaction import Read, Transaction
from eovkit.ledger.verdict import StaleRead, Verdict
from eovkit.sparse.filters import UNREADABLE, Excerpt
from eovkit.sparse.peer import Batch, Outcome, PeerState, SparsePeer
from eovkit.sparse.votes import Ballot, Vote, verdict_from
from eovkit.validation.pipeline import Job, Notes
from eovkit.validation.rules import Failure


class Blocking(SparsePeer):
    """The paper's strawman. It is safe, and slow."""

    def may_commit(self, number: int) -> bool:
        return all(position.block > number for position in (*self.queue, *self.graph.nodes))


class OutOfTurn(SparsePeer):
    def claim(self, position: Position) -> Job:
        if position not in self.graph.ready and position.slot in self.tallies[position.block].complete:
            self.graph.ready.add(position)
        return super().claim(position)


class VotesSentOnce(SparsePeer):
    def answer(self, position: Position) -> Vote | None:
        return None


class EarlyVotesDropped(VotesSentOnce):
    def keeps(self, vote: Vote) -> bool:
        return vote.position.block in self.blocks


class LateVotesKept(SparsePeer):
    def keeps(self, vote: Vote) -> bool:
        return True


class VotesNotStored(SparsePeer):
    def answer(self, position: Position) -> Vote | None:
        known = self.ballots.get(position) or self.results.get(position)
        return known.vote if known else None


class FirstInvalidWins(SparsePeer):
    def may_decide(self, position: Position) -> bool:
        votes = self.tallies[position.block].votes.get(position.slot, {}).values()
        against = any(vote.read or not vote.admits for vote in votes)
        return super().may_decide(position) or (position in self.ballots and against)

    def hear(self, vote: Vote) -> None:
        super().hear(vote)
        if vote.position in self.ballots and self.may_decide(vote.position):
            self.decidable.add(vote.position)


class VotesWithoutPlaces(SparsePeer):
    def verdict_of(self, position: Position, ballot: Ballot) -> Verdict:
        verdict = super().verdict_of(position, ballot)
        stale = verdict.code in (Code.MVCC_READ_CONFLICT, Code.PHANTOM_READ_CONFLICT)
        return verdict_from([ballot.vote], ballot, None) if stale and ballot.vote.read else verdict


class ForeignCopyWins(SparsePeer):
    def verdict_of(self, position: Position, ballot: Ballot) -> Verdict:
        tally = self.tallies[position.block]
        first = self.notes[position.block].ids[tally.labels[position.slot].tx_id]
        return verdict_from(tally.votes[position.slot].values(), ballot, first if first < position else None)


class LateCommitsReordered(SparsePeer):
    def flushed(self, height: int) -> list[Position]:
        due = super().flushed(height)
        return due if height > self.store.height else due[-1:]


class StoredOutcomesForgotten(SparsePeer):
    def reopen(self, excerpt: Excerpt) -> None:
        super().reopen(excerpt)
        self.forget(excerpt.number)

    def clean_up(self, batch: Batch) -> None:
        super().clean_up(batch)
        for number in self.notes.keys() & {position.block for position in batch.outcomes}:
            self.forget(number)

    def forget(self, number: int) -> None:
        self.notes[number] = Notes(ids=self.notes[number].ids)


class OwnIdStored(SparsePeer):
    def read_store(self, job: Job) -> None:
        super().read_store(job)
        if first_use := self.store.first_use(tx_id := job.footprint.transaction.tx_id):
            job.used[tx_id] = first_use


class CleanUpByKey(SparsePeer):
    def cleaned(self, batch: Batch) -> Collection[Key]:
        return {key for outcome in batch.outcomes.values() for key in outcome.verdict.updates} & self.dirty.keys()


class WithFate(SparsePeer):
    def record(self, position: Position, outcome: Outcome) -> None:
        victims = {edge.later for edge in self.graph.edges() if (edge.earlier, edge.kind) == (position, "rw")}
        super().record(position, outcome)
        for victim in sorted(victims) if outcome.verdict.code is Code.VALID else []:
            self.graph.ready.discard(victim)
            self.abort(victim, position)

    def abort(self, victim: Position, winner: Position) -> None:
        block = self.blocks[victim.block]
        read = block.transactions[victim.slot].reads[0]
        key, version = (read.key, read.version) if isinstance(read, Read) else (read.keys.start, None)
        failure = Failure(Code.MVCC_READ_CONFLICT, StaleRead(0, key, version, winner, winner))
        blank = Vote(victim, frozenset(filter(self.filter.covers, block.labels[victim.slot].contracts)))
        self.ballots[victim] = Ballot(replace(blank, read=failure), {}, {}, ())
        self.hear(self.ballots[victim].vote)


def invoked_only(transaction: Transaction) -> Collection[str]:
    return frozenset({UNREADABLE if transaction.contract == LIFECYCLE else transaction.contract})


def newest_entry(reader: PeerState, key: Key) -> Entry:
    return reader.disk.get(key)


VARIANTS = {
    "blocking": Variant(sparse_peer=Blocking),
    "out-of-turn": Variant(sparse_peer=OutOfTurn),
    "votes-sent-once": Variant(sparse_peer=VotesSentOnce),
    "early-votes-dropped": Variant(sparse_peer=EarlyVotesDropped),
    "late-votes-kept": Variant(sparse_peer=LateVotesKept),
    "votes-not-stored": Variant(sparse_peer=VotesNotStored),
    "first-invalid-wins": Variant(sparse_peer=FirstInvalidWins),
    "votes-without-places": Variant(sparse_peer=VotesWithoutPlaces),
    "foreign-copy-wins": Variant(sparse_peer=ForeignCopyWins),
    "late-commits-reordered": Variant(sparse_peer=LateCommitsReordered),
    "stored-outcomes-forgotten": Variant(sparse_peer=StoredOutcomesForgotten),
    "own-id-stored": Variant(sparse_peer=OwnIdStored),
    "sparse-clean-up-by-key": Variant(sparse_peer=CleanUpByKey),
    "sparse-fate": Variant(sparse_peer=WithFate),
    "no-catch-all": Variant(functions={"eovkit.sparse.deferral.Organisation.require_cover": lambda self: None}),
    "upgrades-unseen": Variant(functions={"eovkit.sparse.filters.contracts_of": invoked_only}),
    "newest-state": Variant(functions={"eovkit.sparse.peer.PeerState.get": newest_entry}),
}
