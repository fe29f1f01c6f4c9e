"""The pipelined validator. This is the twin of spec/pipeline/Pipeline.tla, in the same order.

A serial peer judges one transaction at a time, and stores a block before it looks at the next. The
pipeline gives the same codes, but judges transactions that cannot affect each other at the same
time, even across blocks. Three kinds of actor take the spec's eight actions:

    the extractor   extract                      puts transactions in the dependency graph, in order
    the workers     claim, read_dirty,           each judge one transaction that waits for nobody
                    read_store, apply, remove
    the committer   commit, clean_up             stores each block once all of it is decided

A transaction may be judged before the blocks ahead of it are stored. It finds their writes in the
*dirty state*, which holds the newest valid write to each key until the store does.

There are no threads here. The caller, or *driver*, takes the actions in any order that their guards
allow, and one taken out of turn raises StepError. With threads, it holds one lock around each action
except the slow ones: `read_store`, `decide` and `commit`.

Three things differ from the spec. A store's `height` counts the genesis block, so it is the spec's
`Len(codes) + 1`, and `commit` returns a block's codes where the spec keeps them. A footprint's `keys`
are the spec's `Consulted` and `Written`, with its ranges apart. And there are signatures to check.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

from msgspec import Struct, field

from eovkit.ledger.channel import Codec
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import ABSENT, Entry, Key, KeyRange, Position, StateReader, StateStore
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import BlockOutcome, Verdict
from eovkit.validation.dependencies import DependencyGraph, Footprint, footprint_of
from eovkit.validation.indexes import KeyIndex, net_updates
from eovkit.validation.rules import View, check_signatures, judge
from eovkit.validation.submission import Inbox

DEFAULT_WINDOW = 512


class Notes(Struct):
    """What the rules must know about one block, and the dirty state cannot tell.

    The dirty state has only the newest entry of each key. But a policy check must see the state from
    before the block, and a get must know whether the block has written its key.
    """

    before: KeyIndex[Entry] = field(default_factory=KeyIndex)
    """For each key that the block has changed so far, the entry from before the block."""
    repolicied: dict[Key, Position] = field(default_factory=dict)
    """The keys whose own policy the block has set, and who set it first."""
    admitted: dict[str, Position] = field(default_factory=dict)
    """The ids that have passed the policy stage in this block."""
    ids: dict[str, Position] = field(default_factory=dict)
    """The ids of its extracted transactions, which later blocks may not use again."""


class Job(Struct):
    """A worker's private copy of all that one transaction needs, so that it can judge without a lock."""

    position: Position
    footprint: Footprint
    due: str
    """The name of its next action."""
    dirty: dict[Key, Entry] = field(default_factory=dict)
    """Its keys that were in the dirty state."""
    stored: dict[Key, Entry] = field(default_factory=dict)
    """Its other keys, from the store."""
    before: dict[Key, Entry] = field(default_factory=dict)
    """This field and the next two are its part of its block's notes."""
    repolicied: dict[Key, Position] = field(default_factory=dict)
    admitted: dict[str, Position] = field(default_factory=dict)
    used: dict[str, Position] = field(default_factory=dict)
    """Its id, if an earlier block has used it."""
    verdict: Verdict | None = None

    def found(self, key: Key) -> Entry:
        """The entry that a write to this key replaces."""
        entry = self.dirty.get(key) or self.stored.get(key, ABSENT)
        return entry if entry.value else ABSENT


class PipelineFront:
    """The first four actions, which find a transaction that may be judged and read what it needs.

    They stand apart only because a sparse peer begins the same way. `Pipeline` has the other four.
    """

    AFTER: ClassVar[Mapping[str, str]] = {"claim": "read_dirty", "read_dirty": "read_store"}
    """Which action of a worker follows which."""

    def __init__(self, store: StateReader, codec: Codec, window: int) -> None:
        self.store = store
        """The spec's `state` and `ids`."""
        self.codec = codec
        self.window = window
        """The most transactions in the graph."""
        self.queue: deque[Position] = deque()
        """The transactions that are delivered and not yet extracted. The first is the spec's `cursor`."""
        self.graph = DependencyGraph()
        """The spec's `waiting` and `edges`."""
        self.jobs: dict[Position, Job] = {}
        self.dirty: KeyIndex[Entry] = KeyIndex()
        """The newest valid write to each key, until its block is stored. A delete is an entry with no value."""
        self.notes: dict[int, Notes] = {}

    def transaction_at(self, position: Position) -> Transaction:
        """Tx: the transaction that was delivered for a position."""
        raise NotImplementedError

    # The extractor

    def has_room(self) -> bool:
        """HasRoom. If n transactions all write one key, they have about n * n / 2 edges, so n needs a bound."""
        return len(self.graph.nodes) < self.window

    def can_extract(self) -> bool:
        return bool(self.queue) and self.has_room()

    def extract(self) -> None:
        """Extract: add the next transaction to the graph, and note its id.

        It gets an edge to each transaction in the graph that it conflicts with. Those are all earlier
        in the chain, so the graph has no cycle, and the oldest transaction never waits.
        """
        if not self.can_extract():
            raise StepError("there is no transaction to extract, or no room for it")
        transaction = self.transaction_at(position := self.queue.popleft())
        self.graph.add(position, footprint_of(transaction, self.codec))
        if position.block not in self.notes:
            self.notes[position.block] = Notes()
        self.notes[position.block].ids.setdefault(transaction.tx_id, position)

    # The workers

    def claim(self, position: Position) -> Job:
        """Claim: take a transaction that waits for nobody, which is any of `graph.ready`.

        All earlier transactions that could affect it are decided, and no later one that could is
        judged until it leaves the graph. So its keys hold still. The spec's bound on `Workers` is
        the driver's to keep.
        """
        try:
            self.graph.ready.remove(position)
        except ValueError:
            raise StepError(f"transaction {position} is not ready") from None
        job = self.jobs[position] = Job(position, self.graph.nodes[position].footprint, self.AFTER["claim"])
        return job

    def pending_use(self, tx_id: str, number: int) -> Position | None:
        """PendingIds: the first use of an id in a block before `number` that the store may not hold yet."""
        for earlier, notes in self.notes.items():
            if earlier < number and tx_id in notes.ids:
                return notes.ids[tx_id]
        return None

    def read_dirty(self, job: Job) -> None:
        """ReadDirty: copy what concerns the transaction from the dirty state and the notes.

        This must come before `read_store`. The other way round, a worker could miss a write in the
        store, the committer could then store it and clean up, and the worker would miss it here too.
        """
        self._take_step(job, "read_dirty")
        footprint, notes, tx_id = job.footprint, self.notes[job.position.block], job.footprint.transaction.tx_id
        job.dirty = {key: self.dirty[key] for key in self.dirty.keys() & footprint.keys}
        job.before = {key: notes.before[key] for key in notes.before.keys() & footprint.keys}
        for keys in footprint.ranges:
            job.dirty.update(self.dirty.within(keys))
        if footprint.ranges and any(read.is_aliased for read in footprint.transaction.reads):
            # Such a range sees the state from before the block.
            for keys in footprint.ranges:
                job.before.update(notes.before.within(keys))
        if notes.repolicied:
            job.repolicied = {key: notes.repolicied[key] for key in footprint.written if key in notes.repolicied}
        if tx_id in notes.admitted:
            job.admitted[tx_id] = notes.admitted[tx_id]
        if first_use := self.pending_use(tx_id, job.position.block):
            job.used.setdefault(tx_id, first_use)

    def read_store(self, job: Job) -> None:
        """ReadStore: look in the store for the keys that were not dirty.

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
        # Only on a sparse peer can the store hold ids of this block or a later one.
        if (first_use := self.store.first_use(tx_id)) and first_use.block < job.position.block:
            job.used[tx_id] = first_use

    def view_of(self, job: Job) -> View:
        """ViewOf: from the job alone, the view that a serial peer would have of this transaction's keys.

        A dirty entry hides a stored one, and that is the current state. With the block's own writes
        taken back, it is the settled state.
        """
        current, block = job.stored | job.dirty, job.position.block
        settled = current | job.before if job.before else current
        ordered = sorted(settled) if job.footprint.ranges else []

        def scan(keys: KeyRange) -> list[tuple[Key, Entry]]:
            inside = ordered[bisect_left(ordered, keys.start) : bisect_left(ordered, keys.end)]
            return [(key, current.get(key, ABSENT)) for key in inside]

        # `seen_from` is the spec's Unexpired. It hides private data that has expired by this block.
        return View(
            self.codec,
            block,
            settled=lambda key: settled.get(key, ABSENT).seen_from(block),
            current=lambda key: current.get(key, ABSENT).seen_from(block),
            scan=scan,
            written=job.before,
            repolicied=job.repolicied,
            admitted=job.admitted,
            used=job.used.get,
        )

    def write_dirty(self, key: Key, entry: Entry) -> None:
        """Dirtied: a write hides the one before it. A delete stays as an entry, to hide the stored value."""
        self.dirty[key] = entry

    def _take_step(self, job: Job, step: str) -> None:
        """Due: the guard of each of a worker's actions."""
        if job.due != step:
            raise StepError(f"transaction {job.position} cannot {step}: its next step is {job.due}")
        job.due = self.AFTER.get(step, "none")


class Pipeline(PipelineFront):
    """The last four actions: a worker publishes its verdict, and the committer stores whole blocks."""

    AFTER: ClassVar[Mapping[str, str]] = {**PipelineFront.AFTER, "read_store": "apply", "apply": "remove"}
    store: StateStore

    def __init__(self, store: StateStore, codec: Codec, window: int = DEFAULT_WINDOW) -> None:
        super().__init__(store, codec, window)
        self.inbox = Inbox(store.height)
        """The part of the spec's `chain` that is not yet cleaned up."""
        self.results: dict[int, dict[int, Verdict]] = {}
        self.journal: Callable[[BlockOutcome], None] = lambda outcome: None
        """Hears of each block just before the store does, so that a peer can write its block file first."""

    def deliver(self, block: Block) -> None:
        """Cut, in Submission.tla: receive the block that the orderer cut next."""
        self.inbox.add(block)
        self.queue.extend(Position(block.number, slot) for slot in range(len(block.transactions)))
        self.results[block.number] = {}

    @property
    def cursor(self) -> Position:
        """The next transaction to extract, whether or not its block has come."""
        return self.queue[0] if self.queue else Position(self.inbox.expected, 0)

    def transaction_at(self, position: Position) -> Transaction:
        return self.inbox[position.block].transactions[position.slot]

    # The workers, once they have read

    def decide(self, job: Job) -> Verdict:
        """VerdictOf: check the signatures and judge, by the same rules as a serial peer.

        This is the slow part, which workers do side by side. It reads only the job, so the spec needs
        no action for it. The job keeps the verdict, and `apply` calls this if the driver has not.
        """
        if job.verdict is None:
            if job.due != "apply":
                raise StepError(f"transaction {job.position} must {job.due} before it is decided")
            transaction, view = job.footprint.transaction, self.view_of(job)
            job.verdict = judge(transaction, job.position, check_signatures(transaction, view.config()), view)
        return job.verdict

    def apply(self, job: Job) -> None:
        """Apply: put a valid transaction's writes in the dirty state, and bring its block's notes up to date.

        An invalid transaction has no writes, but it may still have passed the policy stage, and that
        counts against later transactions of its block.
        """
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

    def record(self, position: Position, verdict: Verdict) -> None:
        """ResultsOf: keep a verdict by its position, since two transactions may have one id."""
        self.results[position.block][position.slot] = verdict

    def remove(self, job: Job) -> None:
        """Remove: record the result, and release the transactions that waited for this one.

        This must come after `apply`, or they could read before the writes are there.
        """
        self._take_step(job, "remove")
        self.record(job.position, self.decide(job))
        self.graph.remove(job.position)
        del self.jobs[job.position]

    # The committer

    def can_clean_up(self) -> bool:
        """NeedsCleanUp: the last stored block still has notes."""
        return self.store.height - 1 in self.notes

    def can_commit(self) -> bool:
        number = self.store.height
        return (
            number in self.results
            and len(self.results[number]) == len(self.inbox[number].transactions)
            and not self.can_clean_up()
        )

    def commit(self) -> BlockOutcome:
        """Commit: store the next block, once all of it is decided.

        The writes come from the block's results. The dirty state would not do, since it may already
        hold the writes of later blocks.
        """
        if not self.can_commit():
            raise StepError(f"block {self.store.height} is not ready to commit")
        block = self.inbox[self.store.height]
        results = self.results[block.number]
        verdicts = tuple([results[slot] for slot in range(len(results))])
        outcome = BlockOutcome(block, verdicts, net_updates(verdict.updates for verdict in verdicts))
        self.journal(outcome)
        self.store.commit(outcome.updates, self.notes[block.number].ids)
        return outcome

    def flushed(self, number: int) -> Iterable[Key]:
        """Flushed: the dirty keys that a block wrote last. One that a later block has written must stay.

        The notes list every key that the block wrote, so no other needs a look. A delete has a version too.
        """
        versions = ((key, self.dirty.get(key, ABSENT).version) for key in self.notes[number].before)
        return [key for key, version in versions if version and version.block == number]

    def clean_up(self) -> None:
        """CleanUp: drop what the store now answers for.

        Between `commit` and this, the store has the write and the dirty state may too. It is never in neither.
        """
        if not self.can_clean_up():
            raise StepError("no committed block waits to be cleaned up")
        number = self.store.height - 1
        for key in self.flushed(number):
            del self.dirty[key]
        del self.inbox[number], self.notes[number], self.results[number]

    def is_idle(self) -> bool:
        """Idle: every delivered block is committed and cleaned up."""
        return not self.inbox
