"""A pipeline that logs each step once it is done.

`read_store` and `commit` run outside the driver's lock, so their lines may swap places. That hides
nothing: what a worker looks for in the store is the same before and after any commit.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from eovkit.ledger.codes import Code
from eovkit.ledger.state import Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import BlockOutcome, PolicyJustChanged, UndefinedContract, UnmetPolicy, Verdict
from eovkit.node.events import describing
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import EventLog
from eovkit.validation.pipeline import Job, Pipeline

Core = TypeVar("Core", bound=Pipeline)


def logged_pipeline(
    core: type[Core], log: EventLog, channel: str, blocks_on_file: Callable[[], int] | None = None
) -> type[Core]:
    """A subclass with the same constructor. To construct it is to start or restart.

    A store may restart behind its logged commits only if `blocks_on_file` counts those blocks.
    """
    settings = {"event_log": log, "event_channel": channel, "blocks_on_file": staticmethod(blocks_on_file or int)}
    return cast(type[Core], type(f"Logged{core.__name__}", (_Logged, core), settings))


class _Logged(Pipeline):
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
            _trusted(footprint.transaction, verdict),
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


def _trusted(transaction: Transaction, verdict: Verdict) -> events.Trusted:
    cause, unmet = verdict.cause, {}
    if cause is None:
        return events.ALL_WELL
    if isinstance(cause, UndefinedContract | UnmetPolicy | PolicyJustChanged):
        # A verdict names one failing namespace. Of the others, only those that set key policies matter.
        failed = {key.namespace for key in transaction.policies if key not in verdict.repolicied}
        unmet = dict.fromkeys(failed, Code.ENDORSEMENT_POLICY_FAILURE.name)
        if isinstance(cause, PolicyJustChanged):
            unmet.pop(cause.key.namespace, None)
        else:
            unmet[cause.contract] = verdict.code.name
    refused = describing.refusal(transaction, verdict.code, cause)
    return events.Trusted(refused, tuple(sorted(unmet.items())), describing.stale_summary(cause))
