"""Pipelines that mishandle the dirty state, the notes or the results."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from msgspec.structs import replace

from eovkit.ledger.state import Entry, Key, Position
from eovkit.ledger.verdict import Verdict
from eovkit.validation.pipeline import Job, Pipeline
from eovkit.validation.rules import View


class CleanUpByKey(Pipeline):
    """Clean-up drops every key that the committed block wrote."""

    def flushed(self, number: int) -> Iterable[Key]:
        return self.notes[number].before.keys() & self.dirty.keys()


class LeakedTombstones(Pipeline):
    """Clean-up overlooks tombstones."""

    def flushed(self, number: int) -> Iterable[Key]:
        return [key for key in super().flushed(number) if self.dirty[key].value]


class NoTombstones(Pipeline):
    """A delete removes the key from the dirty state, and leaves no mark."""

    def write_dirty(self, key: Key, entry: Entry) -> None:
        if entry.value:
            self.dirty[key] = entry
        elif key in self.dirty:
            del self.dirty[key]


class StoreFirst(Pipeline):
    """A worker reads the store, then the dirty state."""

    AFTER: ClassVar[Mapping[str, str]] = {
        "claim": "read_store",
        "read_store": "read_dirty",
        "read_dirty": "apply",
        "apply": "remove",
    }


class VersionsAlone(Pipeline):
    """A get is checked by its version alone."""

    def view_of(self, job: Job) -> View:
        return replace(super().view_of(job), written=())


class DirtyPolicies(Pipeline):
    """Policies too are read from the dirty state as it stands."""

    def view_of(self, job: Job) -> View:
        view = super().view_of(job)
        return replace(view, settled=view.current)


class NoPendingIds(Pipeline):
    """An id is looked for in the stored ledger alone."""

    def pending_use(self, tx_id: str, number: int) -> Position | None:
        return None


class FirstCopyWins(Pipeline):
    """The first copy in a block takes the id, whatever its policy outcome."""

    def view_of(self, job: Job) -> View:
        ids = self.inbox[job.position.block].ids()
        earlier = {tx_id: first for tx_id, first in ids.items() if first < job.position}
        return replace(super().view_of(job), admitted=earlier)


class ResultsById(Pipeline):
    """Results go by id, here named by the position of its first copy."""

    def record(self, position: Position, verdict: Verdict) -> None:
        block = self.inbox[position.block]
        super().record(block.ids()[block.transactions[position.slot].tx_id], verdict)


class WindowHoldsResults(Pipeline):
    """Decided transactions keep their place in the window until they commit."""

    def has_room(self) -> bool:
        return len(self.graph.nodes) + sum(map(len, self.results.values())) < self.window
