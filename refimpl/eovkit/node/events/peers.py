"""A pipelined peer and a sparse peer that log each of their steps once it is done."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from eovkit.ledger.codes import Code
from eovkit.ledger.state import Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import BlockOutcome, PolicyJustChanged, UndefinedContract, UnmetPolicy, Verdict
from eovkit.node.events import describing
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import EventLog
from eovkit.sparse.filters import Excerpt
from eovkit.sparse.peer import Batch, SparsePeer
from eovkit.sparse.votes import Ballot, Vote, place_of
from eovkit.validation.pipeline import Job, Pipeline

PipelineCore = TypeVar("PipelineCore", bound=Pipeline)


SparseCore = TypeVar("SparseCore", bound=SparsePeer)


def logged_pipeline(
    core: type[PipelineCore], log: EventLog, channel: str, blocks_on_file: Callable[[], int] | None = None
) -> type[PipelineCore]:
    """A subclass with the same constructor. To construct it is to start or restart.

    A store may restart behind its logged commits only if `blocks_on_file` counts those blocks.
    """
    settings = {"event_log": log, "event_channel": channel, "blocks_on_file": staticmethod(blocks_on_file or int)}
    return cast(type[PipelineCore], type(f"Logged{core.__name__}", (_LoggedPipeline, core), settings))


class _LoggedPipeline(Pipeline):
    """The steps of Pipeline.tla.

    `read_store` and `commit` run outside the driver's lock, so their lines may swap places. That hides
    nothing: what a worker looks for in the store is the same before and after any commit.
    """

    event_log: EventLog
    event_channel: str
    blocks_on_file: Callable[[], int]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._write = self.event_log.writer("pipeline", self.event_channel)
        height = self.store.height
        self._write(events.PipelineStart(height, max(height, self.blocks_on_file()), channel=self.event_channel))

    def deliver(self, block: Block) -> None:
        super().deliver(block)
        transactions = tuple(map(describing.transaction, block.transactions))
        definitions = describing.definitions(block.transactions, self.codec)
        self._write(events.Deliver(block.number, transactions, definitions, channel=self.event_channel))

    def extract(self) -> None:
        position = self.cursor
        super().extract()
        self._write(events.Extract(position, channel=self.event_channel))

    def claim(self, position: Position) -> Job:
        job = super().claim(position)
        self._write(events.Claim(position, channel=self.event_channel))
        return job

    def read_dirty(self, job: Job) -> None:
        super().read_dirty(job)
        self._write(events.ReadDirty(job.position, describing.entries(job.dirty), channel=self.event_channel))

    def read_store(self, job: Job) -> None:
        super().read_store(job)
        self._write(events.ReadStore(job.position, describing.entries(job.stored), channel=self.event_channel))

    def apply(self, job: Job) -> None:
        super().apply(job)
        verdict, footprint = self.decide(job), job.footprint
        event = events.Apply(
            job.position,
            verdict.code.name,
            describing.live_entries([*footprint.consulted, *footprint.written], self.view_of(job).settled),
            _trusted_in_verdict(footprint.transaction, verdict),
            describing.entries(verdict.updates),
            describing.expiries(verdict.updates),
            channel=self.event_channel,
        )
        self._write(event)

    def remove(self, job: Job) -> None:
        super().remove(job)
        self._write(events.Remove(job.position, channel=self.event_channel))

    def commit(self) -> BlockOutcome:
        outcome = super().commit()
        codes = tuple([code.name for code in outcome.codes])
        self._write(events.Commit(outcome.block.number, codes, channel=self.event_channel))
        return outcome

    def clean_up(self) -> None:
        super().clean_up()
        self._write(events.CleanUp(self.store.height - 1, len(self.dirty), channel=self.event_channel))


def _trusted_in_verdict(transaction: Transaction, verdict: Verdict) -> events.Trusted:
    cause, unmet = verdict.cause, {}
    if cause is None:
        return events.ALL_WELL
    if isinstance(cause, UndefinedContract | UnmetPolicy | PolicyJustChanged):
        # A verdict names one failing namespace. Of the others, only those that set key policies matter.
        failed = {key.namespace for key in transaction.repolicied if key not in verdict.repolicied}
        unmet = dict.fromkeys(failed, Code.ENDORSEMENT_POLICY_FAILURE.name)
        if isinstance(cause, PolicyJustChanged):
            unmet.pop(cause.key.namespace, None)
        else:
            unmet[cause.contract] = verdict.code.name
    refused = describing.refusal(transaction, verdict.code, cause)
    return events.Trusted(refused, tuple(sorted(unmet.items())), describing.stale_summary(cause))


def logged_sparse_peer(core: type[SparseCore], log: EventLog, channel: str, organisation: str) -> type[SparseCore]:
    """A subclass with the same constructor. To construct it is to start, perhaps with a new filter."""
    settings = {"event_log": log, "event_channel": channel, "event_organisation": organisation}
    return cast(type[SparseCore], type(f"Logged{core.__name__}", (_LoggedSparsePeer, core), settings))


class _LoggedSparsePeer(SparsePeer):
    """The steps of Deferral.tla.

    A worker's steps before its vote have no events. The vote says what the worker read.
    """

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
            _trusted_in_vote(footprint.transaction, ballot.vote),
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


def _trusted_in_vote(transaction: Transaction, vote: Vote) -> events.Trusted:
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
