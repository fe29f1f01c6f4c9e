"""What the pipelined peer and the sparse peer share: the graph, the dirty state, and how a worker reads."""

from collections.abc import Mapping
from typing import ClassVar

from msgspec import Struct, field

from eovkit.ledger.channel import Codec
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key, Position, StateReader
from eovkit.validation.graph import DependencyGraph
from eovkit.validation.job import Job
from eovkit.validation.key_index import KeyIndex
from eovkit.validation.view import View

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
