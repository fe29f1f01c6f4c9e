"""Fabric's ordering service. This is the twin of spec/ordering/Ordering.tla, in the same order.

The orderers elect a leader. It cuts clients' envelopes into blocks, and Raft replicates each block
as one log entry. Every orderer stores the blocks that commit, so all hold the same chain.

Each action of the spec is a method of `Orderer`. There is no clock or network here: a driver says
when a timeout fires, and carries the messages that the methods return. It may lose, repeat or
reorder them. An action whose guard is false raises StepError.
"""

from collections.abc import Callable

from eovkit.ledger.errors import StepError
from eovkit.ordering.blocks import (
    Batch,
    BlockHash,
    CutBlock,
    Cutter,
    Disk,
    Envelope,
    Kind,
    LogEntry,
    Message,
    StoredBlock,
    TransactionOf,
    TreeRoot,
    arranged,
)
from eovkit.ordering.raft_node import RaftNode

DEFAULT_MAX_UNSTORED = 5
DEFAULT_MAX_ENTRIES = 16


class Orderer(RaftNode):
    def __init__(
        self,
        name: str,
        disk: Disk,
        block_hash: BlockHash,
        max_unstored: int = DEFAULT_MAX_UNSTORED,
        max_entries: int = DEFAULT_MAX_ENTRIES,
        tree_root: TreeRoot | None = None,
    ) -> None:
        """`max_unstored` is Fabric's MaxInflightBlocks. A channel with sparse blocks needs `tree_root`."""
        self.block_hash, self.tree_root = block_hash, tree_root
        self.max_unstored, self.max_entries = max_unstored, max_entries
        self._new_cutter: Callable[[], Cutter] = Cutter
        self._transaction_of: TransactionOf | None = None
        self.on_drop: Callable[[Envelope], None] = lambda envelope: None
        """Hears of each envelope that a variant's cutter leaves out of its block."""
        super().__init__(name, disk)

    def use_cutter(self, new_cutter: Callable[[], Cutter], transaction_of: TransactionOf | None = None) -> None:
        """Cut blocks as a variant does, from the first step on. Envelopes that hold nothing are not arranged."""
        self._new_cutter, self._transaction_of = new_cutter, transaction_of
        self.cutter = new_cutter()

    def _follow(self, term: int, leader: str | None) -> None:
        """A deposed leader drops its pending batch. Those clients must submit again."""
        super()._follow(term, leader)
        self.cutter = self._new_cutter()
        self.tip: CutBlock | None = None
        """The parent of the next block, while it may cut."""

    # Elections

    def timeout(self) -> None:
        """Timeout: a consenter that hears from no leader asks whether it could win.

        This *pre-vote* changes no term, so a node that was cut off cannot unseat a working leader.
        """
        require(
            self.role != "leader" and self.name in self.members, "only a consenter that does not lead times out"
        )
        self.role, self.leader, self.votes = "precandidate", None, {self.name}

    def request_vote(self, peer: str) -> Message:
        """RequestVote: ask a peer for a pre-vote or a vote, and tell it where this node's log ends."""
        require(self.role in ("precandidate", "candidate"), "it does not stand for election")
        require(peer in self.members and peer not in self.votes, f"it needs no vote from {peer}")
        log, early = self.log, self.role == "precandidate"
        kind: Kind = "PreVote" if early else "Vote"
        return Message(kind, self.name, peer, log.term + early, log.last_index, log.term_at(log.last_index))

    def can_campaign(self) -> bool:
        return self.role == "precandidate" and self.is_quorum(self.votes)

    def campaign(self) -> None:
        """Campaign: with a majority of pre-votes, start a new term and vote for itself."""
        require(self.can_campaign(), "it has no majority of pre-votes")
        self.log.term, self.log.vote = self.log.term + 1, self.name
        self.role, self.votes = "candidate", {self.name}
        self.log.save()

    def can_lead(self) -> bool:
        return self.role == "candidate" and self.is_quorum(self.votes)

    def lead(self) -> None:
        """Lead: with a majority of votes, lead. No other node can have one in this term."""
        require(self.can_lead(), "it has no majority of votes")
        self.role, self.leader, self.votes = "leader", self.name, set()
        self.log.write(self.log.last_index, self.first_entries())
        self.log.save()

    def first_entries(self) -> list[LogEntry]:
        """FirstEntries: older entries commit only behind one of the leader's own term, so it adds an empty one."""
        return [LogEntry(self.log.term, None)]

    # Cutting blocks

    def can_start_cutting(self) -> bool:
        return self.role == "leader" and self.tip is None and self.may_cut()

    def may_cut(self) -> bool:
        """MayCut: every block in its log is stored."""
        return self.applied == self.log.last_index

    def start_cutting(self) -> None:
        """StartCutting: a leader waits until its whole log is stored, to know which block is last.

        It does so when elected, and again after each config block. Otherwise it could cut a second block
        with the number of one that its predecessor left in the log.
        """
        require(self.can_start_cutting(), "it is not a leader that waits with its whole log stored")
        self.tip = self.disk.block(self.disk.last_number).block

    def tip_after(self, block: CutBlock) -> CutBlock | None:
        """TipAfter: after a config block, a leader cuts no more until that has committed."""
        return None if block.settings else block

    def _propose(self, batch: Batch) -> None:
        """Proposing: each block names the hash of the one before, which need not be committed yet."""
        assert self.tip, "only a leader that may cut has a batch"
        if self._transaction_of:
            given, batch = batch, arranged(self.cutter, batch, self._transaction_of)
            for envelope in set(given).difference(batch) if len(batch) < len(given) else ():
                self.on_drop(envelope)
            if given and not batch:
                return
        # No block is cut while a config is in flight, so the committed settings are those in force.
        root = self.tree_root(batch) if self.tree_root and self.log.committed.settings.sparse_blocks else b""
        block = CutBlock(self.tip.number + 1, self.block_hash(self.tip), batch, root)
        self.log.write(self.log.last_index, [LogEntry(self.log.term, block)])
        self.tip = self.tip_after(block)

    def is_waiting_for_blocks(self) -> bool:
        return self.tip is None or self.tip.number - self.disk.last_number >= self.max_unstored

    def refusal(self, envelope: Envelope) -> str:
        """Takes: why it cannot take or forward an envelope now, or "" if it can."""
        limit = self.log.committed.settings.batch_size.absolute_bytes
        if envelope.size > limit:
            return f"the envelope has {envelope.size} bytes, and the limit is {limit}"
        if self.role != "leader":
            return "" if self.leader else "it knows no leader"
        if self.is_waiting_for_blocks():
            return "it waits for the blocks in flight"
        if envelope.settings and envelope.settings.sequence != self.log.committed.settings.sequence + 1:
            return "the config is not the next in sequence"
        if envelope.settings and len(set(envelope.settings.consenters) ^ set(self.members)) > 1:
            return "a config may add or remove only one consenter"
        sparse = self.log.committed.settings.sparse_blocks or (
            envelope.settings and envelope.settings.sparse_blocks
        )
        if sparse and not self.tree_root:
            return "sparse blocks need an orderer that was given a tree_root"
        return ""

    def submit(self, envelope: Envelope) -> Message | None:
        """Submit: take a client's envelope, or forward it to the leader. It may still be lost."""
        refusal = self.refusal(envelope)
        require(not refusal, refusal)
        if self.role != "leader":
            return Message("Forward", self.name, self.leader or "", 0, envelope=envelope)
        for batch in self.cutter.add(envelope, self.log.committed.settings.batch_size):
            self._propose(batch)
        self.log.save()
        return None

    def timer_runs(self) -> bool:
        """TimerRuns: the batch timer runs for as long as an envelope waits for its block."""
        return bool(self.cutter.pending)

    def cut_on_timeout(self) -> None:
        """CutOnTimeout: the timer fires, and the leader cuts a block that is not full."""
        require(self.timer_runs(), "nothing is pending")
        self._propose(self.cutter.cut())
        self.log.save()

    # Replication

    def replicate(self, peer: str) -> Message:
        """Replicate: a follower's next entries, if any, or the snapshot that replaced them."""
        require(self.role == "leader" and peer in self.members and peer != self.name, f"it does not lead {peer}")
        log = self.log
        after = max(self._progress_of(peer).next - 1, 0)
        if after < log.snapshot.index:
            return Message("Snapshot", self.name, peer, log.term, snapshot=log.snapshot)
        entries = tuple(log.between(after, after + self.max_entries))
        return Message("Append", self.name, peer, log.term, after, log.term_at(after), log.commit, entries)

    def may_commit(self, index: int) -> bool:
        """MayCommit: an older term's entry may still be overwritten, however many nodes hold it."""
        return self.log.term_at(index) == self.log.term

    def committable(self) -> int | None:
        """The last entry that the leader may commit now."""
        last = self.log.last_index
        ends = {last, *(min(progress.match, last) for progress in self.progress.values())}
        for index in sorted(ends, reverse=True) if self.role == "leader" else ():
            holders = [self.name, *(peer for peer, progress in self.progress.items() if progress.match >= index)]
            if index > self.log.commit and self.may_commit(index) and self.is_quorum(holders):
                return index
        return None

    def advance_commit(self) -> None:
        """AdvanceCommit: commit what a majority holds. If that removes the leader, it steps down."""
        index = self.committable()
        require(index, "no majority holds a new entry of this term")
        self.log.commit_to(index or 0)
        self.progress = {peer: known for peer, known in self.progress.items() if peer in self.members}
        if self.name not in self.members:
            self._follow(self.log.term, None)
        self.log.save()

    def receive(self, message: Message) -> Message | None:
        """Receive: Raft's own messages are answered in raft_node.py. A forwarded envelope is Fabric's."""
        if message.kind != "Forward":
            return super().receive(message)
        # A forwarded envelope that the node cannot take now is lost.
        if message.envelope and self.role == "leader" and not self.refusal(message.envelope):
            self.submit(message.envelope)
        return None

    # The block store

    def can_write_block(self) -> bool:
        return self.applied < self.log.commit

    def write_block(self) -> None:
        """WriteBlock: store the block of the next committed entry. Only now may a peer be given it."""
        require(self.can_write_block(), "no committed entry waits")
        if block := self.log.entry(self.applied + 1).block:
            self.store(StoredBlock(block, self.applied + 1))
        self.applied += 1

    def store(self, stored: StoredBlock) -> None:
        """Stored: a block may come twice, after a restart or from a peer, and is stored once."""
        if stored.block.number == self.disk.last_number + 1:
            self.disk.append_block(stored)

    def compact(self) -> None:
        """Compact: replace the entries whose blocks are stored by a snapshot."""
        require(self.applied > self.log.snapshot.index, "it has stored nothing since its snapshot")
        self.log.compact(self.applied)
        self.log.save()

    def is_caught_up(self) -> bool:
        return self.disk.last_number >= self.wanted

    def catch_up(self, fetched: StoredBlock) -> None:
        """CatchUp: behind the leader's snapshot, take a block from another orderer's block store."""
        require(not self.is_caught_up(), "it wants no block")
        last, block = self.disk.block(self.disk.last_number).block, fetched.block
        strays = block.number == last.number + 1 and block.previous_hash != self.block_hash(last)
        require(not strays, f"the fetched block {block.number} is of another chain")
        # The next block's link vouches for a root, but not for the envelopes that came with it.
        intact = not block.root or not self.tree_root or block.root == self.tree_root(block.envelopes)
        require(intact, f"the fetched block {block.number} does not match its data hash")
        self.store(fetched)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise StepError(otherwise)
