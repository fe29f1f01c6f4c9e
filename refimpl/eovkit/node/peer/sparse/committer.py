"""Runs a sparse peer's core on threads, under one lock.

A block's message is synced to its file before the core commits it. So after a crash the file can only
be ahead, by a block that was never acknowledged.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from threading import Condition

from eovkit.drivers.engines import LOOKAHEAD
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import Position
from eovkit.sparse.filters import Excerpt
from eovkit.sparse.peer import PeerDisk, SparsePeer
from eovkit.sparse.votes import Vote
from eovkit.storage.part_store import PartStore
from eovkit.validation.pipeline import Job


class SparseCommitter:
    def __init__(
        self,
        disk: PeerDisk,
        parts: PartStore,
        start: Callable[[PeerDisk], SparsePeer],
        send: Callable[[Vote, frozenset[str]], None],
        stored: Callable[[int], None],
        timing: Callable[[str], AbstractContextManager[object]],
    ) -> None:
        """`send` gets each vote with its audience, and `stored` how many are deferred after each write."""
        self.disk, self.parts, self._start = disk, parts, start
        self._send, self._stored, self._timing = send, stored, timing
        self.lock = Condition()
        self.core: SparsePeer | None = None
        self._messages: dict[int, bytes] = {}
        self._draining = False

    def restart(self) -> SparsePeer:
        with self.lock:
            self.parts.drop_from(self.disk.height)
            self._messages.clear()
            self.core = self._start(self.disk)
            self.lock.notify_all()
            return self.core

    def deliver(self, core: SparsePeer, excerpt: Excerpt, message: bytes) -> None:
        with self.lock:
            self.lock.wait_for(lambda: core is not self.core or core.expected - self.disk.height < LOOKAHEAD)
            if core is not self.core:
                raise InputError("the peer's filter has changed")
            core.deliver(excerpt)
            self._messages[excerpt.number] = message
            self.lock.notify_all()

    # Votes

    def hear(self, votes: Sequence[Vote]) -> None:
        with self.lock:
            for vote in votes:
                if self.core:
                    self.core.hear(vote)
            self.lock.notify()

    def questions(self) -> set[Position]:
        """Also those that it will need later, or each link in a chain of conflicts would cost a round."""
        with self.lock:
            if not (core := self.core):
                return set()
            lacking = {at: core.tallies[at.block].lacking(at.slot) for at in core.graph.nodes}
            return {at for at, names in lacking.items() if not all(map(core.filter.covers, names))} | {
                *core.questions()
            }

    def answers(self, positions: Sequence[Position]) -> list[Vote]:
        with self.lock:
            if self.core:
                return list(filter(None, map(self.core.answer, positions)))
            return [outcome.vote for outcome in map(self.disk.outcome, positions) if outcome]

    # The workers, which also take the extractor's and the committer's steps

    def work(self) -> None:
        while True:
            with self.lock:
                while not ((core := self.core) and (job := self._next_job(core))):
                    self.lock.wait()
            core.read_store(job)
            with self._timing("validate"):
                ballot = core.examine(job)
            with self.lock:
                if core is self.core:
                    self._send(ballot.vote, core.vote(job, ballot))

    def _next_job(self, core: SparsePeer) -> Job | None:
        while True:
            while core.decidable:
                core.decide(core.decidable[0])
            while len(core.graph.ready) < 2 and core.can_extract():
                core.extract()
            if core.can_commit() and not self._draining:
                with self._timing("block_write"):
                    self.parts.append(self._messages.pop(self.disk.height))
                self._write(core, core.commit)
            elif core.graph.ready:
                core.read_dirty(job := core.claim(core.graph.ready[0]))
                self.lock.notify_all()
                return job
            elif core.can_commit_late():
                self._write(core, core.commit_late)
            else:
                return None

    def _write(self, core: SparsePeer, commit: Callable[[], object]) -> None:
        with self._timing("state_write"):
            commit()
        self._stored(sum(len(slots) for number, slots in core.unstored.items() if number < self.disk.height))
        self.lock.notify_all()

    @contextmanager
    def standing_still(self, seconds: float) -> Iterator[None]:
        """Commit no further block, wait until nothing is deferred, and stop the core. The caller restarts it.

        It must stop, or it would vote from state that is being deleted.
        """
        with self.lock:
            self._draining = True
            drained = self.lock.wait_for(lambda: self.disk.standing.decided == self.disk.height, seconds)
            self._draining = False
            self.lock.notify_all()
            if not drained:
                raise StepError(f"block {self.disk.standing.decided} still waits for another peer's vote")
            self.core = None
        yield
