"""One sparse peer: a pipeline that holds only some contracts. This is the twin of spec/commit/SparsePeer.tla.

A transaction may touch contracts that other peers hold, so no peer can judge it alone. Each judges
its own share and sends the others a *vote*. A peer decides a transaction once it has votes for all
its contracts. It does not hold up a block for a slow peer: it commits what is decided, and *defers*
the rest. Later transactions that conflict with a deferred one wait for it in the graph.

The methods of `SparsePeer` are one peer's actions in Deferral.tla and System.tla. A driver may
interleave them in any way that their guards allow, and gets Fabric's codes:

    network     deliver, hear
    extractor   extract
    worker      claim, read_dirty, read_store*, examine*, vote
    committer   decide, commit, commit_late

Threads take one lock around each step, except those marked *. To restart is to build a new peer on
the same disk.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, Protocol, TypeAlias

from msgspec import Struct
from msgspec.structs import replace
from sortedcontainers import SortedDict, SortedSet

from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import ABSENT, Entry, Key, KeyRange, Position, StateReader
from eovkit.ledger.transaction import Transaction
from eovkit.ledger.verdict import Verdict
from eovkit.sparse.filters import NOTHING, SHARED, Excerpt, Filter, share_of
from eovkit.sparse.votes import Ballot, Tally, Vote, verdict_from, vote_on
from eovkit.validation.pipeline import DEFAULT_WINDOW, Job, Notes, PipelineFront
from eovkit.validation.rules import View, check_signatures, updates_of


class Outcome(Struct, frozen=True):
    """A decided transaction. The verdict's updates are those of this peer's contracts alone."""

    verdict: Verdict
    vote: Vote
    """The peer's own, which it could not cast again once the state has moved on."""
    found: Mapping[Key, Entry]
    """The entries that the updates replaced."""


class Batch(Struct, frozen=True):
    """One atomic write."""

    outcomes: Mapping[Position, Outcome]
    """In block order."""
    block: Excerpt | None
    """The next block, if this write commits one, with only the transactions that it defers."""
    closed: tuple[int, ...]
    """The blocks in which it leaves nothing undecided."""
    decided: int
    """The first block in which it does, or else the new height."""


class Standing(Struct, frozen=True):
    """What a peer holds, and for which heights. A height counts blocks, the genesis included."""

    filter: Filter
    base: int
    """The height of the last snapshot that it took in. It cannot tell what held before."""
    decided: int
    """The length of the prefix in which nothing is deferred."""
    height: int
    releases: int = 0
    """How often its filter has been set. A long read compares this, since state may have gone and come back."""

    def can_tell(self, contracts: Filter, height: int) -> bool:
        return contracts <= self.filter and self.base <= height <= self.decided


class PeerDisk(StateReader, Protocol):
    """What a sparse peer keeps across a restart.

    `get` and `scan` give the newest entries, expired or not: a deferred transaction reads as of its own
    block. Any thread may read while another writes. No read needs to be a snapshot.
    """

    @property
    def standing(self) -> Standing: ...

    def commit(self, batch: Batch) -> None: ...

    def outcome(self, position: Position) -> Outcome | None: ...

    def open_blocks(self) -> list[Excerpt]:
        """The committed blocks in which something is deferred, with those transactions."""

    def block_size(self, number: int) -> int | None:
        """How many transactions a block has, if this peer committed it."""

    def namespaces(self) -> list[str]:
        """Those of which it has state, or had."""

    def entries_of(self, namespace: str) -> Iterator[tuple[Key, Entry]]: ...

    def replaced(self, namespace: str, height: int) -> Iterator[tuple[Key, Entry]]:
        """From the (contract, block, transaction) index: what valid writes have replaced since that height."""

    def ids(self) -> Iterator[tuple[str, Position]]: ...

    def adopt(
        self,
        wanted: Filter,
        height: int,
        entries: Iterable[tuple[Key, Entry]],
        ids: Iterable[tuple[str, Position]],
    ) -> None:
        """Take in a snapshot, and the wider filter that it allows: all of that or, after a failure, none."""

    def set_filter(self, wanted: Filter) -> None:
        """Change the filter, and delete the state that it does not hold."""


VOTE_HORIZON = 1024
"""A vote on a block further ahead than this is dropped. The peer asks for it again when it gets there."""


class SparsePeer(PipelineFront):
    """It extracts, claims and reads as the pipeline does. Where that would apply a verdict, it votes."""

    AFTER: ClassVar[Mapping[str, str]] = {**PipelineFront.AFTER, "read_store": "vote"}
    store: PeerDisk

    def __init__(self, disk: PeerDisk, codec: Codec, window: int = DEFAULT_WINDOW) -> None:
        super().__init__(disk, codec, window)
        self.filter = disk.standing.filter
        self.expected = disk.height
        """The number of the next block to deliver."""
        self.blocks: dict[int, Excerpt] = {}
        """The open blocks: received, and not yet stored with every outcome."""
        self.unstored: dict[int, set[int]] = {}
        """For each open block, the peer's own slots whose outcome is not on disk."""
        self.tombstones: dict[int, dict[Key, Entry]] = {}
        """For each open block, its deletes. The disk keeps no trace of them, and a cause names who won."""
        self.tallies: dict[int, Tally] = {}
        self.ballots: dict[Position, Ballot] = {}
        self.decidable: SortedSet[Position] = SortedSet()
        self.results: SortedDict[Position, Outcome] = SortedDict()
        for excerpt in disk.open_blocks():
            self.reopen(excerpt)

    def reopen(self, excerpt: Excerpt) -> None:
        """Restarted: deferred transactions are voted on afresh. All that would change their keys has waited."""
        self.open(excerpt)
        for slot in range(len(excerpt.labels)):
            if outcome := self.store.outcome(position := Position(excerpt.number, slot)):
                self.note(position, outcome)
                self.hear(outcome.vote)

    # The network

    def deliver(self, excerpt: Excerpt) -> None:
        """Deliver: receive this peer's excerpt of the block that the orderer cut next."""
        if excerpt.number != self.expected:
            raise StepError(f"block {excerpt.number} was delivered where block {self.expected} was due")
        matching = {slot for slot, label in enumerate(excerpt.labels) if self.filter.matches(label.contracts)}
        if excerpt.transactions.keys() != matching:
            raise StepError(f"block {excerpt.number} was filtered for another peer than one with {self.filter}")
        self.expected += 1
        self.open(excerpt)

    def open(self, excerpt: Excerpt) -> None:
        number = excerpt.number
        self.blocks[number], self.unstored[number] = excerpt, set(excerpt.transactions)
        self.notes[number], self.tombstones[number] = Notes(ids=excerpt.ids()), {}
        self.tallies.setdefault(number, Tally()).open(excerpt.labels)
        self.queue.extend(Position(number, slot) for slot in sorted(excerpt.transactions))

    def hear(self, vote: Vote) -> None:
        """Hear: take a vote, be it early, repeated or too late to matter."""
        number = vote.position.block
        if self.keeps(vote):
            completed = self.tallies.setdefault(number, Tally()).add(vote)
            self.decidable.update(filter(self.may_decide, (Position(number, slot) for slot in completed)))

    def keeps(self, vote: Vote) -> bool:
        """Keeps: a vote may come before its block, or after the peer is done with that."""
        return vote.position.block in self.blocks or 0 <= vote.position.block - self.expected < VOTE_HORIZON

    def questions(self) -> dict[Position, frozenset[str]]:
        """The votes that it waits for, and should ask for if they are long in coming."""
        return {
            Position(number, copy): self.tallies[number].lacking(copy)
            for number, slot in self.ballots
            for copy in self.tallies[number].holding_up(slot)
        }

    def answer(self, position: Position) -> Vote | None:
        """Its own vote again, if it has cast one."""
        known = self.ballots.get(position) or self.results.get(position) or self.store.outcome(position)
        return known.vote if known else None

    # The extractor

    def transaction_at(self, position: Position) -> Transaction:
        """ShareAt: a transaction enters the graph by the keys that this peer holds, and no others."""
        return share_of(self.blocks[position.block].transactions[position.slot], self.filter)

    # The workers

    def examine(self, job: Job) -> Ballot:
        """Check the signatures, and judge this peer's share. This is the slow part, and changes nothing."""
        if job.due != "vote":
            raise StepError(f"transaction {job.position} must {job.due} before it is examined")
        position, share, view = job.position, job.footprint.transaction, self.view_of(job)
        block = self.blocks[position.block]
        blank = Vote(position, frozenset(filter(self.filter.covers, block.labels[position.slot].contracts)))
        credentials = check_signatures(share, view.config())
        vote = vote_on(block.transactions[position.slot], blank, self.filter, credentials, view)
        updates = updates_of(share, position, view) if vote.admits and not vote.read else {}
        repolicied = [key for key in share.repolicied if not vote.form and key.namespace not in vote.policies]
        return Ballot(vote, updates, {key: job.found(key) for key in updates}, tuple(repolicied))

    def view_of(self, job: Job) -> View:
        """ViewAt: the pipeline's view, with the deletes that a partial commit has taken out of the dirty state."""
        view, tombstones = super().view_of(job), self.tombstones[job.position.block]

        def current(key: Key) -> Entry:
            return entry if (entry := view.current(key)).value else tombstones.get(key, entry)

        return replace(view, current=current)

    def vote(self, job: Job, ballot: Ballot) -> frozenset[str]:
        """Vote: cast the vote. Returns the contracts whose peers need to hear it.

        The transaction stays in the graph, and the worker is free for another.
        """
        self._take_step(job, "vote")
        position = job.position
        del self.jobs[position]
        self.ballots[position] = ballot
        self.hear(ballot.vote)
        if self.may_decide(position):
            self.decidable.add(position)
        return self.audience(position)

    def audience(self, position: Position) -> frozenset[str]:
        return self.tallies[position.block].audience(position.slot)

    # The committer

    def may_decide(self, position: Position) -> bool:
        """Decidable: it needs its own vote even if others cover all. That shows that its edges have cleared."""
        return position in self.ballots and position.slot in self.tallies[position.block].complete

    def decide(self, position: Position) -> None:
        """Decide: add up the votes, publish the writes, and release the transactions that waited."""
        if position not in self.decidable:
            raise StepError(f"transaction {position} lacks a vote")
        self.decidable.remove(position)
        ballot = self.ballots.pop(position)
        verdict = self.verdict_of(position, ballot)
        self.record(position, Outcome(verdict, ballot.vote, ballot.found if verdict.updates else {}))

    def verdict_of(self, position: Position, ballot: Ballot) -> Verdict:
        number, slot = position
        tally = self.tallies[number]
        first = tally.admitted.get(tally.labels[slot].tx_id, slot)
        return verdict_from(tally.votes[slot].values(), ballot, Position(number, first) if first < slot else None)

    def record(self, position: Position, outcome: Outcome) -> None:
        for key, entry in outcome.verdict.updates.items():
            self.write_dirty(key, entry)
        self.note(position, outcome)
        self.results[position] = outcome
        self.graph.remove(position)

    def note(self, position: Position, outcome: Outcome) -> None:
        """Before: keep what an outcome found, for as long as a transaction of its block is undecided."""
        notes = self.notes[position.block]
        for key, entry in outcome.found.items():
            notes.before.setdefault(key, entry)
        self.tombstones[position.block] |= {key: e for key, e in outcome.verdict.updates.items() if not e.value}
        for key in outcome.verdict.repolicied:
            notes.repolicied.setdefault(key, position)

    def can_commit(self) -> bool:
        return self.store.height in self.blocks and self.may_commit(self.store.height)

    def may_commit(self, number: int) -> bool:
        """MayCommit: all that is undecided up to this block waits for another peer, or for one that does."""
        firsts = [line[0] for line in (self.queue, self.graph.ready, self.decidable) if line]
        return all(position.block > number for position in (*firsts, *self.jobs))

    def commit(self) -> Batch:
        """CommitPartly: store the next block with what is decided so far, and the rest of it as deferred."""
        if not self.can_commit():
            raise StepError(f"block {self.store.height} is not ready to commit")
        block = self.blocks[self.store.height]
        deferred = {
            slot: tx for slot, tx in block.transactions.items() if (block.number, slot) not in self.results
        }
        return self.flush(block.number + 1, replace(block, transactions=deferred))

    def can_commit_late(self) -> bool:
        return bool(self.results) and self.results.peekitem(0)[0].block < self.store.height

    def commit_late(self) -> Batch:
        """CommitLate: store the deferred transactions that have been decided since."""
        if not self.can_commit_late():
            raise StepError("no deferred transaction is decided")
        return self.flush(self.store.height, None)

    def flush(self, height: int, block: Excerpt | None) -> Batch:
        """Storing: one atomic write. Nothing in memory changes until it has succeeded."""
        outcomes = {position: self.results[position] for position in self.flushed(height)}
        stored = Counter(position.block for position in outcomes)
        left = {number: len(slots) - stored[number] for number, slots in self.unstored.items() if number < height}
        closed = tuple([number for number, count in left.items() if not count])
        batch = Batch(outcomes, block, closed, min(left.keys() - closed, default=height))
        self.store.commit(batch)
        self.clean_up(batch)
        return batch

    def flushed(self, height: int) -> list[Position]:
        """Flushed: every result below the height. So none reaches the disk before one that it waited for."""
        return list(self.results.irange(maximum=Position(height, -1)))

    def cleaned(self, batch: Batch) -> Iterable[Key]:
        """Cleaned: the dirty keys whose newest write is stored. One that has been written since must stay."""
        updates = (update for outcome in batch.outcomes.values() for update in outcome.verdict.updates.items())
        return [key for key, entry in updates if self.dirty.get(key) is entry]

    def clean_up(self, batch: Batch) -> None:
        """Drop what the disk now answers for. A block's notes and votes stay until all of it is stored."""
        for key in self.cleaned(batch):
            del self.dirty[key]
        for position in batch.outcomes:
            del self.results[position]
            self.unstored[position.block].remove(position.slot)
        for number in batch.closed:
            for table in (self.blocks, self.unstored, self.tombstones, self.notes, self.tallies):
                del table[number]

    def codes(self, number: int) -> list[Code | None]:
        """A committed block's codes: NOT_VALIDATED for other peers' transactions, and None while deferred."""
        if (size := self.store.block_size(number)) is None:
            raise StepError(f"this peer has not committed block {number}")
        outcomes = [self.store.outcome(Position(number, slot)) for slot in range(size)]
        deferred = self.unstored.get(number, ())
        return [
            outcome.verdict.code if outcome else None if slot in deferred else Code.NOT_VALIDATED
            for slot, outcome in enumerate(outcomes)
        ]


# The state as of a height

Entries: TypeAlias = Iterable[tuple[Key, Entry]]


def written_below(height: int, entries: Entries) -> Iterator[tuple[Key, Entry]]:
    """WrittenBy: the entries that were written before a height, and are neither deleted nor expired there."""
    for key, entry in entries:
        if entry.version and entry.version.block < height and entry.seen_from(height).value:
            yield key, entry


def require_held(disk: PeerDisk, contracts: Filter, height: int) -> None:
    """Asked after a read too, since the peer may have given the contracts up in the middle of it."""
    standing = disk.standing
    if not standing.can_tell(contracts, height):
        raise StepError(
            f"the peer cannot tell the state of {contracts} at height {height}: it holds {standing.filter}, "
            f"wholly decided from height {standing.base} to {standing.decided}"
        )


def filter_for(namespace: str) -> Filter:
    return NOTHING if namespace in SHARED else Filter.of(namespace)


class PeerState:
    """StateAsOf: one peer's state at a wholly decided height, by default its last. Commits go on meanwhile.

    Endorsers and queries read this. The newest state would not do: past a deferred transaction it shows
    later writes without the earlier ones, which no Fabric peer ever does.
    """

    def __init__(self, disk: PeerDisk, height: int | None = None) -> None:
        self.disk = disk
        self.height = disk.standing.decided if height is None else height

    def get(self, key: Key) -> Entry:
        found = dict(written_below(self.height, [(key, self.disk.get(key))])) or self.replaced(key.namespace)
        require_held(self.disk, filter_for(key.namespace), self.height)
        return found.get(key, ABSENT)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        namespace = keys.start.namespace
        found = dict(written_below(self.height, self.disk.scan(keys)))
        found |= {key: entry for key, entry in self.replaced(namespace).items() if keys.start <= key < keys.end}
        require_held(self.disk, filter_for(namespace), self.height)
        return ((key, found[key]) for key in sorted(found))

    def replaced(self, namespace: str) -> dict[Key, Entry]:
        return dict(written_below(self.height, self.disk.replaced(namespace, self.height)))

    def first_use(self, tx_id: str) -> Position | None:
        position = self.disk.first_use(tx_id)
        return position if position and position.block < self.height else None
