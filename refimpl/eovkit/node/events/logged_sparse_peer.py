"""A sparse peer that logs each step of Deferral.tla once it is done.

A worker's steps before its vote have no events. The vote says what the worker read.
"""

from typing import Any, TypeVar, cast

from eovkit.ledger.state import Position
from eovkit.ledger.transaction import Transaction
from eovkit.ledger.verdict import PolicyJustChanged
from eovkit.node.events import describing
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import EventLog
from eovkit.sparse.disk import Batch
from eovkit.sparse.filters import Excerpt
from eovkit.sparse.peer import SparsePeer
from eovkit.sparse.votes import Ballot, Vote, place_of
from eovkit.validation.pipeline import Job

Core = TypeVar("Core", bound=SparsePeer)


def logged_sparse_peer(core: type[Core], log: EventLog, channel: str, organisation: str) -> type[Core]:
    """A subclass with the same constructor. To construct it is to start, perhaps with a new filter."""
    settings = {"event_log": log, "event_channel": channel, "event_organisation": organisation}
    return cast(type[Core], type(f"Logged{core.__name__}", (_Logged, core), settings))


class _Logged(SparsePeer):
    event_log: EventLog
    event_channel: str
    event_organisation: str
    _hears_itself = True
    """The core passes its own votes through `hear`, when it starts and when it votes."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._hears_itself = False
        self._write = self.event_log.writer("sparse", self.event_channel)
        standing = self.store.standing
        event = events.SparseStart(
            self.event_organisation,
            self.filter.names,
            self.filter.inverted,
            standing.base,
            standing.height,
            frozenset((number, slot) for number, slots in self.unstored.items() for slot in slots),
            channel=self.event_channel,
        )
        self._write(event)

    def deliver(self, excerpt: Excerpt) -> None:
        super().deliver(excerpt)
        event = events.DeliverExcerpt(
            excerpt.number,
            tuple([events.Label(label.tx_id, label.contracts) for label in excerpt.labels]),
            tuple([(slot, describing.transaction(one)) for slot, one in excerpt.transactions.items()]),
            describing.definitions(excerpt.transactions.values(), self.codec),
            channel=self.event_channel,
        )
        self._write(event)

    def hear(self, vote: Vote) -> None:
        kept = self.keeps(vote)
        super().hear(vote)
        # To the spec, a vote that the peer drops is one that the network lost.
        if kept and not self._hears_itself:
            self._write(events.Hear(_described(vote), channel=self.event_channel))

    def answer(self, position: Position) -> Vote | None:
        vote = super().answer(position)
        self._write(events.Answer(position, _described(vote) if vote else None, channel=self.event_channel))
        return vote

    def vote(self, job: Job, ballot: Ballot) -> frozenset[str]:
        self._hears_itself = True
        try:
            audience = super().vote(job, ballot)
        finally:
            self._hears_itself = False
        view, footprint = self.view_of(job), job.footprint
        event = events.Cast(
            _described(ballot.vote),
            describing.live_entries([*footprint.consulted, *footprint.written], view.settled),
            describing.live_entries([*job.stored, *job.dirty], view.current),
            _trusted(footprint.transaction, ballot.vote),
            channel=self.event_channel,
        )
        self._write(event)
        return audience

    def decide(self, position: Position) -> None:
        super().decide(position)
        verdict = self.results[position].verdict
        updates, expires = describing.entries(verdict.updates), describing.expiries(verdict.updates)
        self._write(events.Decide(position, verdict.code.name, updates, expires, channel=self.event_channel))

    def commit(self) -> Batch:
        batch = super().commit()
        assert batch.block
        number = batch.block.number
        deferred = frozenset((number, slot) for slot in batch.block.transactions)
        self._write(events.CommitPartly(number, frozenset(batch.outcomes), deferred, channel=self.event_channel))
        return batch

    def commit_late(self) -> Batch:
        batch = super().commit_late()
        self._write(events.CommitLate(frozenset(batch.outcomes), channel=self.event_channel))
        return batch


def _described(vote: Vote) -> events.Vote:
    return events.Vote(
        vote.position,
        vote.contracts,
        vote.form.code.name if vote.form else "VALID",
        frozenset((namespace, failure.code.name) for namespace, failure in vote.policies.items()),
        place_of(vote.read) + 1 if vote.read else 0,
    )


def _trusted(transaction: Transaction, vote: Vote) -> events.Trusted:
    # The spec can tell for itself that a key's policy was set earlier in the block.
    unmet = {
        namespace: failure.code.name
        for namespace, failure in vote.policies.items()
        if not isinstance(failure.cause, PolicyJustChanged)
    }
    return events.Trusted(
        describing.refusal(transaction, *vote.form) if vote.form else None,
        tuple(sorted(unmet.items())),
        describing.stale_summary(vote.read.cause) if vote.read else 0,
    )
