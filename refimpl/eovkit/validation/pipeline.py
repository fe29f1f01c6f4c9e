"""The pipelined validator, as a step machine. Each method is an action of Pipeline.tla.

A driver may interleave the steps in any way that their guards allow, and gets Fabric's codes:

    extractor   extract
    worker      claim, read_dirty, read_store*, decide*, apply, remove
    committer   commit*, clean_up

Threads take one lock around each step, except those marked *, which change only the worker's own
job or the store. There is one committer.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

from eovkit.ledger.channel import Codec
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import ABSENT, Key, Position, StateStore
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome, Verdict
from eovkit.validation.footprint import footprint_of
from eovkit.validation.inbox import Inbox
from eovkit.validation.job import Job
from eovkit.validation.overlay import net_updates
from eovkit.validation.rules import judge
from eovkit.validation.signatures import check_signatures
from eovkit.validation.workbench import DEFAULT_WINDOW, Notes, Workbench


class Pipeline(Workbench):
    AFTER: ClassVar[Mapping[str, str]] = {**Workbench.AFTER, "read_store": "apply", "apply": "remove"}
    store: StateStore

    def __init__(self, store: StateStore, codec: Codec, window: int = DEFAULT_WINDOW) -> None:
        super().__init__(store, codec, window)
        self.inbox = Inbox(store.height)
        self.journal: Callable[[BlockOutcome], None] = lambda outcome: None
        """Hears of each block just before the store does, so that a peer can write its block file first."""
        self.cursor = Position(store.height, 0)
        self.results: dict[int, dict[int, Verdict]] = {}
        """Verdicts by block and slot, since ids can repeat."""

    def deliver(self, block: Block) -> None:
        """Receive the block that the orderer cut next."""
        self.inbox.add(block)

    # The extractor

    def can_extract(self) -> bool:
        return self.cursor.block in self.inbox and self.has_room()

    def extract(self) -> None:
        """Add the next transaction to the graph, and note its id."""
        if not self.can_extract():
            raise StepError("there is no transaction to extract, or no room for it")
        number, slot = position = self.cursor
        transactions = self.inbox[number].transactions
        self.graph.add(position, footprint_of(transactions[slot], self.codec))
        if slot == 0:
            self.notes[number], self.results[number] = Notes(), {}
        self.notes[number].ids.setdefault(transactions[slot].tx_id, position)
        self.cursor = Position(number, slot + 1) if slot + 1 < len(transactions) else Position(number + 1, 0)

    # The workers

    def decide(self, job: Job) -> Verdict:
        """Check the signatures and judge, by the same rules as a serial peer.

        This is the slow part. It reads only the job, so the spec needs no action for it.
        """
        if job.verdict is None:
            if job.due != "apply":
                raise StepError(f"transaction {job.position} must {job.due} before it is decided")
            transaction, view = job.footprint.transaction, self.view_of(job)
            job.verdict = judge(transaction, job.position, check_signatures(transaction, view.config()), view)
        return job.verdict

    def apply(self, job: Job) -> None:
        """Publish the transaction's writes and the outcome of its policy stage."""
        verdict = self.decide(job)
        self._take_step(job, "apply")
        notes = self.notes[job.position.block]
        for key, entry in verdict.updates.items():
            notes.before.setdefault(key, job.found(key))
            self.write_dirty(key, entry)
        for key in verdict.repolicied:
            notes.repolicied.setdefault(key, job.position)
        if verdict.admitted:
            notes.admitted.setdefault(job.footprint.transaction.tx_id, job.position)

    def remove(self, job: Job) -> None:
        """Record the result, and release those that waited for it."""
        self._take_step(job, "remove")
        self.record(job.position, self.decide(job))
        self.graph.remove(job.position)
        del self.jobs[job.position]

    def record(self, position: Position, verdict: Verdict) -> None:
        self.results[position.block][position.slot] = verdict

    # The committer

    def can_commit(self) -> bool:
        number = self.store.height
        return (
            number in self.results
            and len(self.results[number]) == len(self.inbox[number].transactions)
            and not self.can_clean_up()
        )

    def commit(self) -> BlockOutcome:
        """Store the next block, once all of it is decided."""
        if not self.can_commit():
            raise StepError(f"block {self.store.height} is not ready to commit")
        block = self.inbox[self.store.height]
        results = self.results[block.number]
        verdicts = tuple([results[slot] for slot in range(len(results))])
        outcome = BlockOutcome(block, verdicts, net_updates(verdict.updates for verdict in verdicts))
        self.journal(outcome)
        self.store.commit(outcome.updates, self.notes[block.number].ids)
        return outcome

    def can_clean_up(self) -> bool:
        return self.store.height - 1 in self.notes

    def clean_up(self) -> None:
        """Drop what the store now answers for."""
        if not self.can_clean_up():
            raise StepError("no committed block waits to be cleaned up")
        number = self.store.height - 1
        for key in self.flushed(number):
            del self.dirty[key]
        del self.inbox[number], self.notes[number], self.results[number]

    def flushed(self, number: int) -> Iterable[Key]:
        """The dirty keys that a block wrote last. One that a later block has written must stay."""
        versions = ((key, self.dirty.get(key, ABSENT).version) for key in self.notes[number].before)
        return [key for key, version in versions if version and version.block == number]

    def is_idle(self) -> bool:
        """Whether every delivered block is committed and cleaned up."""
        return not self.inbox
