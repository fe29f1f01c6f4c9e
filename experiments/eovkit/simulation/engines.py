"""The three validators, each driven as its threads would drive it."""

from collections.abc import Iterator
from typing import Any, cast

from eovkit.ledger.state import LIFECYCLE, Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import BlockOutcome, Verdict
from eovkit.simulation.execution import LoadedDisk, LoadedState, NominalCodec
from eovkit.simulation.peer import Peer, Process, Verdicts
from eovkit.simulation.setup import variant_of
from eovkit.sparse.filters import Filter, contracts_of, excerpt_of
from eovkit.sparse.peer import PeerDisk, SparsePeer
from eovkit.sparse.votes import Vote
from eovkit.validation.pipeline import Job, Pipeline

LOOKAHEAD = 6
"""The blocks that a pipeline holds at once, as in the live peer."""

_EXTRACTED_AT_ONCE = 6  # about as long a turn on the CPU as a worker's


def by_position(outcome: BlockOutcome) -> Verdicts:
    return {Position(outcome.block.number, slot): verdict for slot, verdict in enumerate(outcome.verdicts)}


class Serial(Peer):
    """Fabric's: policies in a pool, then versions in one thread, then the commit, and only then the next block."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.core = variant_of(self.node).serial(LoadedState(self.setup.loaded_workload.state), NominalCodec())
        self.followers: list[Peer] = []
        self.busy = False

    def advance(self) -> None:
        if self.queue and not self.busy:
            self.busy = True
            self.clock.process(self.commit(self.queue.popleft()))

    def commit(self, block: Block) -> Process:
        if self.node.validates:
            yield from self.validate(block)
        for follower in self.followers:
            self.clock.process(follower.receive(block))
        self.core.deliver(block)
        yield from self.write(self.bytes_of(block), by_position(self.core.commit()))
        self.busy = False
        self.advance()

    def validate(self, block: Block) -> Process:
        started, waiting, count = self.clock.now, iter(block.transactions), len(block.transactions)
        yield self.clock.all_of([self.clock.process(self.check(waiting)) for _ in range(min(self.pool, count))])
        checked = self.clock.now
        yield self.requests(sum(read.namespace != LIFECYCLE for tx in block.transactions for read in tx.reads))
        yield from self.compute(count * self.costs.versions)
        self.record.note(self.clock.now, policies=checked - started, versions=self.clock.now - checked)

    def check(self, waiting: Iterator[Transaction]) -> Process:
        for _ in waiting:
            if self.costs.request and not self.setup.bulk:
                yield self.requests(1)  # for the contract's definition
            yield self.machine.cpus.use(self.policy_seconds)


class Overlapping(Peer):
    """An extractor, a pool of workers and a committer, side by side."""

    core: Pipeline | SparsePeer
    extracting = committing = False

    def advance(self) -> None:
        core = self.core
        while self.queue and self.has_room():
            self.deliver(self.queue.popleft())
        while core.graph.ready and len(core.jobs) < self.pool:
            self.clock.process(self.work(core.claim(core.graph.ready[0])))
        if not self.extracting and core.can_extract():
            self.extracting = True
            self.clock.process(self.extract())
        if not self.committing and self.can_commit():
            self.committing = True
            self.clock.process(self.commit())

    def extract(self) -> Process:
        while self.core.can_extract():
            taken = 0
            while taken < _EXTRACTED_AT_ONCE and self.core.can_extract():
                self.core.extract()
                taken += 1
            yield self.machine.cpus.use(taken * self.graph_seconds())
            self.advance()
        self.extracting = False

    def graph_seconds(self) -> float:
        return self.costs.versions

    def work(self, job: Job) -> Process:
        self.record.judged += 1
        self.record.waited += bool(self.core.graph.nodes[job.position].conflicts)
        self.core.read_dirty(job)
        self.core.read_store(job)
        yield self.machine.cpus.use(self.policy_seconds + self.graph_seconds())
        self.finish(job)
        self.advance()

    def has_room(self) -> bool:
        raise NotImplementedError

    def deliver(self, block: Block) -> None:
        raise NotImplementedError

    def finish(self, job: Job) -> None:
        raise NotImplementedError

    def can_commit(self) -> bool:
        raise NotImplementedError

    def commit(self) -> Process:
        raise NotImplementedError


class Pipelined(Overlapping):
    core: Pipeline

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        pipeline = variant_of(self.node).pipeline
        self.core = pipeline(LoadedState(self.setup.loaded_workload.state), NominalCodec(), self.setup.window)

    def has_room(self) -> bool:
        return len(self.core.inbox) < LOOKAHEAD

    def deliver(self, block: Block) -> None:
        self.core.deliver(block)

    def finish(self, job: Job) -> None:
        self.core.apply(job)
        self.core.remove(job)

    def can_commit(self) -> bool:
        return self.core.can_commit()

    def commit(self) -> Process:
        outcome = self.core.commit()
        yield from self.write(self.bytes_of(outcome.block), by_position(outcome))
        self.core.clean_up()
        self.committing = False
        self.advance()


class Sparse(Overlapping):
    core: SparsePeer

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.filter = Filter.of(*self.node.contracts)
        disk = cast(PeerDisk, LoadedDisk(self.setup.loaded_workload.state, self.filter))
        self.core = variant_of(self.node).sparse_peer(disk, NominalCodec(), self.setup.window)
        self.colleagues: list[Sparse] = []
        self.sizes: dict[int, int] = {}
        self.delivered_at: dict[int, float] = {}
        self.deferred_at: dict[Position, float] = {}
        self.unshown: dict[Position, Verdict] = {}

    def holds(self, contract: str) -> bool:
        return self.filter.holds(contract)

    def bytes_of(self, block: Block) -> int:
        if not self.setup.sparse_blocks:
            return super().bytes_of(block)
        own = (tx for tx in block.transactions if self.filter.matches(contracts_of(tx)))
        return self.size_of(own) + len(block.transactions) * self.costs.label_bytes

    def graph_seconds(self) -> float:
        """Without overlap there is no graph to pay for, and the committer checks the versions."""
        return self.costs.versions * self.setup.overlapping

    def has_room(self) -> bool:
        ahead = self.core.expected - self.core.store.height + self.committing
        return ahead < (LOOKAHEAD if self.setup.overlapping else 1)

    def deliver(self, block: Block) -> None:
        self.sizes[block.number], self.delivered_at[block.number] = self.bytes_of(block), self.clock.now
        self.core.deliver(excerpt_of(block, self.filter))

    def finish(self, job: Job) -> None:
        ballot = self.core.examine(job)
        audience = self.core.vote(job, ballot)
        for colleague in self.colleagues:
            if colleague.filter.matches(audience):
                self.clock.process(colleague.hear(ballot.vote))

    def hear(self, vote: Vote) -> Process:
        yield self.clock.timeout(self.costs.hop)
        yield self.machine.cpus.use(self.costs.versions)
        self.core.hear(vote)
        self.advance()

    def advance(self) -> None:
        while self.core.decidable:
            self.core.decide(self.core.decidable[0])
        super().advance()

    def can_commit(self) -> bool:
        core = self.core
        if self.setup.deferring:
            # Late outcomes ride with the next block, if there is one to wait for.
            return core.can_commit() or (core.can_commit_late() and core.store.height not in core.blocks)
        return core.can_commit() and all(position.block > core.store.height for position in core.graph.nodes)

    def commit(self) -> Process:
        batch = self.core.commit() if self.core.can_commit() else self.core.commit_late()
        if not self.setup.overlapping:
            yield from self.compute(len(batch.outcomes) * self.costs.versions)
        verdicts = {position: outcome.verdict for position, outcome in batch.outcomes.items()}
        yield from self.write(self.sizes.pop(batch.block.number) if batch.block else 0, verdicts)
        for position in verdicts:
            self.record.note(self.clock.now, storing=self.clock.now - self.delivered_at[position.block])
            if position in self.deferred_at:
                self.record.note(self.clock.now, deferral=self.clock.now - self.deferred_at.pop(position))
        if batch.block:
            self.deferred_at |= {
                Position(batch.block.number, slot): self.clock.now for slot in batch.block.transactions
            }
        self.committing = False
        self.advance()

    def show(self, verdicts: Verdicts) -> None:
        if self.setup.whole_blocks:
            self.unshown |= verdicts
            decided = self.core.store.standing.decided
            verdicts = {at: self.unshown.pop(at) for at in sorted(self.unshown) if at.block < decided}
        super().show(verdicts)


ENGINES: dict[str | None, type[Peer]] = {"serial": Serial, "pipelined": Pipelined, "sparse": Sparse}
