"""Runs an organisation's sparse peers on one thread, at speeds and in an order of steps that a seed picks."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial
from random import Random
from typing import TypeAlias

from msgspec import Struct, field

from eovkit.ledger.errors import StepError
from eovkit.ledger.state import StateStore
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import Excerpt, excerpt_of
from eovkit.sparse.peer import PeerDisk, SparsePeer
from eovkit.sparse.votes import Vote
from eovkit.validation.pipeline import Job

Step: TypeAlias = tuple[str, Callable[[], object]]

_STEPS_PER_CHANGE_OF_ODDS = 200
_SLOWEST = 0.1
"""A peer's speed, where the fastest possible has 1."""


class Workload(Struct):
    """What one peer has done."""

    transactions: int = 0
    deferred: int = 0


class SparsePeers(Struct):
    """An engine: the disks of an organisation's peers, by name. Each has its filter set."""

    disks: Mapping[str, PeerDisk]
    workloads: dict[str, Workload] = field(default_factory=dict)
    """Empty until the last block is through."""
    deferred: int = 0
    """The transactions that at least one peer deferred."""


def run_sparse(
    peers: SparsePeers,
    start: Callable[[PeerDisk], SparsePeer],
    blocks: Iterable[Block],
    total: StateStore | None,
    workers: int,
    lookahead: int,
    seed: int,
) -> Generator[BlockOutcome, None, None]:
    scheduler = SparseScheduler(Organisation(peers.disks, start), seed, lookahead, workers)
    for outcome in scheduler.run(blocks):
        if total is not None:
            total.commit(outcome.updates, outcome.block.ids())
        yield outcome
    peers.workloads = {name: scheduler.workloads[name] for name in peers.disks}
    peers.deferred = scheduler.deferred


class SparseScheduler:
    def __init__(self, organisation: Organisation, seed: int, lookahead: int, workers: int = 4) -> None:
        """A peer may be up to `lookahead` blocks ahead of the wholly decided prefix."""
        self.organisation, self.lookahead, self.workers = organisation, lookahead, workers
        self.random = Random(seed)
        self.height = organisation.decided
        self.blocks: dict[int, Block] = {}
        self.mail: dict[str, list[Vote]] = defaultdict(list)
        self.speeds: dict[str, float] = defaultdict(lambda: self.random.uniform(_SLOWEST, 1))
        self.odds: dict[tuple[str, str], float] = defaultdict(lambda: 0.01 + self.random.random() ** 3)
        self.workloads: dict[str, Workload] = defaultdict(Workload)
        self.deferred = 0
        """The transactions that at least one peer deferred."""
        self._deferred_slots: dict[int, set[int]] = defaultdict(set)

    def run(self, blocks: Iterable[Block]) -> Generator[BlockOutcome, None, None]:
        """Yield each block's outcome, once it is wholly decided."""
        source = iter(blocks)
        while self.fetch(source):
            while self.organisation.decided <= self.height:
                self.step()
            yield self.organisation.assemble(self.blocks.pop(self.height))
            self.deferred += len(self._deferred_slots.pop(self.height, ()))
            self.height += 1

    def fetch(self, source: Iterator[Block]) -> bool:
        while len(self.blocks) < self.lookahead and (block := next(source, None)):
            self.blocks[block.number] = block
        return bool(self.blocks)

    def step(self) -> None:
        """The peers race for the turn. Races need one actor to fall behind, so the odds change now and then."""
        if self.random.randrange(_STEPS_PER_CHANGE_OF_ODDS) == 0:
            self.odds.clear()
        for name in sorted(self.organisation.peers, key=lambda name: self.random.expovariate(self.speeds[name])):
            if steps := list(self.enabled_steps(name)):
                self.random.choices(steps, [self.odds[name, kind] for kind, _ in steps])[0][1]()
                return
        if not self.ask_again():
            raise StepError(f"the peers are stuck before block {self.height}")

    def enabled_steps(self, name: str) -> Iterator[Step]:
        peer, pick = self.organisation.peers[name], self.random.choice
        for job in peer.jobs.values():
            yield (
                job.due,
                partial(self.vote, name, job) if job.due == "vote" else partial(getattr(peer, job.due), job),
            )
        if block := self.blocks.get(peer.expected):
            yield "deliver", lambda: peer.deliver(self.excerpt_for(name, block))
        if mail := self.mail[name]:
            yield "hear", lambda: peer.hear(mail.pop(self.random.randrange(len(mail))))
        if peer.can_extract():
            yield "extract", peer.extract
        if peer.graph.ready and len(peer.jobs) < self.workers:
            yield "claim", lambda: peer.claim(pick(peer.graph.ready))
        if peer.decidable:
            yield "decide", lambda: peer.decide(pick(peer.decidable))
        if peer.can_commit():
            yield "commit", partial(self.commit, name)
        if peer.can_commit_late():
            yield "commit_late", peer.commit_late

    def excerpt_for(self, name: str, block: Block) -> Excerpt:
        return excerpt_of(block, self.organisation.peers[name].filter)

    def vote(self, name: str, job: Job) -> None:
        peer = self.organisation.peers[name]
        ballot = peer.examine(job)
        for recipient in self.organisation.recipients(name, peer.vote(job, ballot)):
            self.mail[recipient].append(ballot.vote)
        self.workloads[name].transactions += 1

    def commit(self, name: str) -> None:
        if block := self.organisation.peers[name].commit().block:
            self.workloads[name].deferred += len(block.transactions)
            self._deferred_slots[block.number].update(block.transactions)

    def ask_again(self) -> bool:
        """Each peer asks the others for the votes that it lacks. Returns whether any came."""
        names = list(self.organisation.peers)
        voters = [*names, *self.organisation.retired]
        answers = [
            (asker, vote)
            for asker in names
            for voter in voters
            for vote in self.organisation.answers(asker, voter)
        ]
        for asker, vote in answers:
            self.mail[asker].append(vote)
        return bool(answers)
