"""A worker's private copy of what one transaction needs, so that it can judge without a lock."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

from msgspec import Struct, field

from eovkit.ledger.channel import Codec
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import ABSENT, Entry, Key, KeyRange, Position, StateReader, StateStore
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome, Verdict
from eovkit.validation.dependencies import DependencyGraph, Footprint, footprint_of
from eovkit.validation.indexes import KeyIndex, net_updates
from eovkit.validation.rules import View, check_signatures, judge
from eovkit.validation.submission import Inbox


class Job(Struct):
    position: Position
    footprint: Footprint
    due: str
    """The name of its next step."""
    dirty: dict[Key, Entry] = field(default_factory=dict)
    stored: dict[Key, Entry] = field(default_factory=dict)
    before: dict[Key, Entry] = field(default_factory=dict)
    repolicied: dict[Key, Position] = field(default_factory=dict)
    admitted: dict[str, Position] = field(default_factory=dict)
    used: dict[str, Position] = field(default_factory=dict)
    verdict: Verdict | None = None

    def found(self, key: Key) -> Entry:
        """The entry that a write to this key replaces."""
        entry = self.dirty.get(key) or self.stored.get(key, ABSENT)
        return entry if entry.value else ABSENT

    def view(self, codec: Codec) -> View:
        current, block = self.stored | self.dirty, self.position.block
        settled = current | self.before if self.before else current
        ordered = sorted(current) if self.footprint.ranges else []

        def scan(keys: KeyRange) -> list[tuple[Key, Entry]]:
            inside = ordered[bisect_left(ordered, keys.start) : bisect_left(ordered, keys.end)]
            return [(key, current[key]) for key in inside]

        return View(
            codec,
            block,
            settled=lambda key: settled.get(key, ABSENT).seen_from(block),
            current=lambda key: current.get(key, ABSENT).seen_from(block),
            scan=scan,
            written=self.before,
            repolicied=self.repolicied,
            admitted=self.admitted,
            used=self.used.get,
        )


DEFAULT_WINDOW = 512


class Notes(Struct):
    """What the dirty state cannot say about one block."""

    before: dict[Key, Entry] = field(default_factory=dict)
    """For each key that the block has changed, the entry that it found."""
    repolicied: dict[Key, Position] = field(default_factory=dict)
    admitted: dict[str, Position] = field(default_factory=dict)
    ids: dict[str, Position] = field(default_factory=dict)


class Workbench:
    # The dirty state is read first. The other way round, a block could move from it to the store
    # between the two reads, and be missed by both.
    AFTER: ClassVar[Mapping[str, str]] = {"claim": "read_dirty", "read_dirty": "read_store"}

    def __init__(self, store: StateReader, codec: Codec, window: int) -> None:
        """`window` is the most transactions in the graph, which bounds the edges on a hot key."""
        self.store = store
        self.codec = codec
        self.window = window
        self.graph = DependencyGraph()
        self.jobs: dict[Position, Job] = {}
        self.dirty: KeyIndex[Entry] = KeyIndex()
        self.notes: dict[int, Notes] = {}

    def has_room(self) -> bool:
        return len(self.graph.nodes) < self.window

    def claim(self, position: Position) -> Job:
        """Take a transaction that waits for nobody: one of `graph.ready`."""
        try:
            self.graph.ready.remove(position)
        except ValueError:
            raise StepError(f"transaction {position} is not ready") from None
        job = self.jobs[position] = Job(position, self.graph.nodes[position].footprint, self.AFTER["claim"])
        return job

    def read_dirty(self, job: Job) -> None:
        """Copy what concerns the transaction from the dirty state and the notes."""
        self._take_step(job, "read_dirty")
        footprint, notes, tx_id = job.footprint, self.notes[job.position.block], job.footprint.transaction.tx_id
        job.dirty = {key: self.dirty[key] for key in self.dirty.keys() & footprint.keys}
        job.before = {key: notes.before[key] for key in notes.before.keys() & footprint.keys}
        for keys in footprint.ranges:
            job.dirty.update(self.dirty.within(keys))
        if notes.repolicied:
            job.repolicied = {key: notes.repolicied[key] for key in footprint.written if key in notes.repolicied}
        if tx_id in notes.admitted:
            job.admitted[tx_id] = notes.admitted[tx_id]
        if first_use := self.pending_use(tx_id, job.position.block):
            job.used.setdefault(tx_id, first_use)

    def pending_use(self, tx_id: str, number: int) -> Position | None:
        """The first use of an id in an earlier block that the store may not hold yet."""
        for earlier, notes in self.notes.items():
            if earlier < number and tx_id in notes.ids:
                return notes.ids[tx_id]
        return None

    def read_store(self, job: Job) -> None:
        """Look in the store for the rest.

        The look-ups need no snapshot. Earlier writers of these keys are stored already, or the dirty
        copy would have them, and later ones wait for this transaction.
        """
        self._take_step(job, "read_store")
        footprint, tx_id = job.footprint, job.footprint.transaction.tx_id
        for key in footprint.keys:
            if key not in job.dirty and (entry := self.store.get(key)).value:
                job.stored[key] = entry
        for keys in footprint.ranges:
            job.stored.update((key, entry) for key, entry in self.store.scan(keys) if key not in job.dirty)
        # A sparse peer stores a block's ids, and later ones, while a transaction of it is still deferred.
        if (first_use := self.store.first_use(tx_id)) and first_use.block < job.position.block:
            job.used[tx_id] = first_use

    def view_of(self, job: Job) -> View:
        return job.view(self.codec)

    def write_dirty(self, key: Key, entry: Entry) -> None:
        self.dirty[key] = entry

    def _take_step(self, job: Job, step: str) -> None:
        if job.due != step:
            raise StepError(f"transaction {job.position} cannot {step}: its next step is {job.due}")
        job.due = self.AFTER.get(step, "none")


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
