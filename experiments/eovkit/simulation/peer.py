"""What every simulated peer does on its machine: receive blocks, endorse, and pay for its commits."""

from bisect import bisect
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from heapq import heapify, heapreplace
from math import ceil, log, sqrt
from random import Random
from typing import Any, TypeAlias

from simpy import Environment, Event

from eovkit.ledger.state import Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import Verdict
from eovkit.simulation.execution import LoadedState, value_bytes
from eovkit.simulation.record import PeerRecord
from eovkit.simulation.setup import Node, Setup

Process: TypeAlias = Generator[Event, Any, None]
Verdicts: TypeAlias = Mapping[Position, Verdict]
_TURN = 0.0015


class Pace:
    """How a machine's speed changes, and when it pauses. Runs that share a seed have the same pauses."""

    def __init__(self, node: Node, seed: str) -> None:
        self.node, self.factor = node, node.slowdown
        self._speeds, self._gaps = Random(f"{seed} speeds"), Random(f"{seed} pauses")
        self._pauses_end = [0.0]

    def vary(self) -> None:
        """A log-normal factor, whose mean is 1."""
        if self.node.variation:
            variance = log(1 + self.node.variation**2)
            self.factor = self.node.slowdown * self._speeds.lognormvariate(-variance / 2, sqrt(variance))

    def end_of(self, start: float, seconds: float) -> float:
        end, length, ends = start + seconds * self.factor, self.node.pause_seconds, self._pauses_end
        if not self.node.paused:
            return end
        place = bisect(ends, start)
        while True:
            if place == len(ends):
                ends.append(ends[-1] + length + self._gaps.expovariate(1 / (length / self.node.paused - length)))
            if ends[place] - length >= end:
                return end
            end += min(max(ends[place] - start, 0), length)
            place += 1


class Servers:
    """Equal servers with one queue, first come first served. A job is one event, where a Resource needs three."""

    def __init__(self, clock: Environment, count: int = 1, pace: Pace | None = None) -> None:
        self.clock, self.pace = clock, pace
        self.free_at = [0.0] * count
        self.given = 0.0
        """Seconds of work so far, done or queued."""

    def use(self, seconds: float, for_real: bool = True) -> Event:
        """A job that is not for real takes as long, and holds nobody up: it runs on an equal machine."""
        now = self.clock.now
        start = max(now, self.free_at[0])
        end = self.pace.end_of(start, seconds) if self.pace else start + seconds
        if for_real:
            heapreplace(self.free_at, end)
            self.given += end - start
        return self.clock.timeout(end - now)

    def worked(self) -> float:
        return self.given - sum(max(end - self.clock.now, 0) for end in self.free_at)

    def grow(self, count: int) -> None:
        self.free_at += [0.0] * (count - len(self.free_at))
        heapify(self.free_at)


class Machine:
    """A node's CPUs, disk and link."""

    def __init__(self, clock: Environment, vcpus: int, pace: Pace | None = None) -> None:
        self.pace = pace
        self.cpus, self.disk, self.link = Servers(clock, vcpus, pace), Servers(clock, 1, pace), Servers(clock)

    @property
    def vcpus(self) -> int:
        return len(self.cpus.free_at)


def in_turns(servers: Servers, seconds: float) -> Process:
    """A long job goes to the back of the queue now and then, as under time sharing."""
    turns = ceil(seconds / _TURN)
    for _ in range(turns):
        yield servers.use(seconds / turns)


class Peer:
    def __init__(self, clock: Environment, setup: Setup, node: Node, machine: Machine, record: PeerRecord) -> None:
        self.clock, self.setup, self.node, self.machine, self.record = clock, setup, node, machine, record
        self.costs = costs = setup.costs
        self.visible = LoadedState(setup.loaded_workload.state)
        """What endorsers see. The core's own store is ahead of it while a commit is being paid for."""
        self.queue: deque[Block] = deque()
        self.on_commit: Callable[[Verdicts], None] = lambda verdicts: None
        self.writing: Event | None = None
        self.policy_seconds = (
            costs.transaction + setup.endorsements * costs.signature + setup.identities * costs.identity
        )

    @property
    def pool(self) -> int:
        return self.node.pool or self.machine.vcpus

    def holds(self, contract: str) -> bool:
        return True

    def advance(self) -> None:
        """Start whatever can start."""
        raise NotImplementedError

    def size_of(self, transactions: Iterable[Transaction]) -> int:
        envelope = self.costs.envelope_bytes + self.setup.endorsements * self.costs.endorsement_bytes
        return sum(envelope + value_bytes(transaction.writes) for transaction in transactions)

    def bytes_of(self, block: Block) -> int:
        return self.size_of(block.transactions)

    def receive(self, block: Block) -> Process:
        yield self.machine.link.use(self.bytes_of(block) / self.costs.bytes_a_second)
        yield self.clock.timeout(self.costs.hop)
        self.queue.append(block)
        if self.node.upgrade and len(self.queue) >= self.node.upgrade[0]:
            self.machine.cpus.grow(self.node.upgrade[1])
        self.advance()

    def endorse(self, for_real: bool) -> Process:
        while self.writing and self.setup.locking:
            yield self.writing
        if self.costs.endorser_io and self.node.persists:
            yield self.machine.disk.use(self.costs.endorser_io, for_real)
        yield self.machine.cpus.use(self.costs.endorse, for_real)

    def requests(self, keys: int) -> Event:
        """The wait for a database server."""
        return self.clock.timeout(self.costs.request * (min(keys, 1) if self.setup.bulk else keys))

    def compute(self, seconds: float) -> Process:
        return in_turns(self.machine.cpus, seconds)

    def write(self, block_bytes: int, verdicts: Verdicts) -> Process:
        """Pay for a commit, and then show it to endorsers and clients."""
        started, self.writing = self.clock.now, self.clock.event()
        updates = {key: entry for verdict in verdicts.values() for key, entry in verdict.updates.items()}
        preparing = self.clock.process(self.compute(len(verdicts) * self.costs.store))
        if self.node.persists:
            written = block_bytes + sum(len(entry.value) for entry in updates.values())
            seconds = self.costs.sync + written * self.costs.byte + len(updates) * self.costs.put
            yield from in_turns(self.machine.disk, seconds)
            # A document's revision is fetched before the document is written.
            yield self.requests(len(updates))
            yield self.requests(len(updates))
        yield preparing
        if self.machine.pace:
            self.machine.pace.vary()
        self.writing.succeed()
        self.writing = None
        self.record.note(
            self.clock.now, write=self.clock.now - started, queued=len(self.queue), stored=len(verdicts)
        )
        self.show(verdicts)

    def show(self, verdicts: Verdicts) -> None:
        for verdict in verdicts.values():
            self.visible.update(verdict.updates)
        self.on_commit(verdicts)
