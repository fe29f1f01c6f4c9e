"""What is Fabric's own in an orderer: cutting blocks on top of Raft, and storing those that commit."""

from eovkit.ordering.blocks import (
    Batch,
    BlockHash,
    CutBlock,
    Cutter,
    Disk,
    Envelope,
    LogEntry,
    Message,
    StoredBlock,
    TreeRoot,
)
from eovkit.ordering.raft_node import DEFAULT_MAX_ENTRIES, RaftNode, require

DEFAULT_MAX_UNSTORED = 5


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
        self.block_hash, self.max_unstored, self.tree_root = block_hash, max_unstored, tree_root
        super().__init__(name, disk, max_entries)

    def _follow(self, term: int, leader: str | None) -> None:
        """A deposed leader drops its pending batch. Those clients must submit again."""
        super()._follow(term, leader)
        self.cutter = Cutter()
        self.tip: CutBlock | None = None
        """The parent of the next block, while it may cut."""

    # Cutting blocks

    def can_start_cutting(self) -> bool:
        return self.role == "leader" and self.tip is None and self.may_cut()

    def may_cut(self) -> bool:
        return self.applied == self.log.last_index

    def start_cutting(self) -> None:
        """A leader waits until its whole log is stored, to know which block is last.

        It does so when elected, and again after each config block.
        """
        require(self.can_start_cutting(), "it is not a leader that waits with its whole log stored")
        self.tip = self.disk.block(self.disk.last_number).block

    def is_waiting_for_blocks(self) -> bool:
        return self.tip is None or self.tip.number - self.disk.last_number >= self.max_unstored

    def refusal(self, envelope: Envelope) -> str:
        """Why it cannot take or forward an envelope now, if it cannot."""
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
        """Take a client's envelope, or forward it to the leader. That is no promise that it will be ordered."""
        refusal = self.refusal(envelope)
        require(not refusal, refusal)
        if self.role != "leader":
            return Message("Forward", self.name, self.leader or "", 0, envelope=envelope)
        for batch in self.cutter.add(envelope, self.log.committed.settings.batch_size):
            self._propose(batch)
        self.log.save()
        return None

    def receive(self, message: Message) -> Message | None:
        if message.kind != "Forward":
            return super().receive(message)
        # A forwarded envelope that the node cannot take now is lost.
        if message.envelope and self.role == "leader" and not self.refusal(message.envelope):
            self.submit(message.envelope)
        return None

    def timer_runs(self) -> bool:
        return bool(self.cutter.pending)

    def cut_on_timeout(self) -> None:
        require(self.timer_runs(), "nothing is pending")
        self._propose(self.cutter.cut())
        self.log.save()

    def _propose(self, batch: Batch) -> None:
        """Each block names the hash of the one before, which need not be committed yet."""
        assert self.tip, "only a leader that may cut has a batch"
        # No block is cut while a config is in flight, so the committed settings are those in force.
        root = self.tree_root(batch) if self.tree_root and self.log.committed.settings.sparse_blocks else b""
        block = CutBlock(self.tip.number + 1, self.block_hash(self.tip), batch, root)
        self.log.write(self.log.last_index, [LogEntry(self.log.term, block)])
        self.tip = None if block.settings else block

    # The block store

    def is_caught_up(self) -> bool:
        return self.disk.last_number >= self.wanted

    def can_write_block(self) -> bool:
        return self.applied < self.log.commit

    def write_block(self) -> None:
        """Store the block of the next committed entry."""
        require(self.can_write_block(), "no committed entry waits")
        if block := self.log.entry(self.applied + 1).block:
            self.store(StoredBlock(block, self.applied + 1))
        self.applied += 1

    def store(self, stored: StoredBlock) -> None:
        """A block may come twice, after a restart or from a peer, and is stored once."""
        if stored.block.number == self.disk.last_number + 1:
            self.disk.append_block(stored)

    def compact(self) -> None:
        """Replace the entries whose blocks are stored by a snapshot."""
        require(self.applied > self.log.snapshot.index, "it has stored nothing since its snapshot")
        self.log.compact(self.applied)
        self.log.save()

    def catch_up(self, fetched: StoredBlock) -> None:
        """Behind the leader's snapshot, take a block from a peer's block store."""
        require(not self.is_caught_up(), "it wants no block")
        last, block = self.disk.block(self.disk.last_number).block, fetched.block
        strays = block.number == last.number + 1 and block.previous_hash != self.block_hash(last)
        require(not strays, f"the fetched block {block.number} is of another chain")
        # The next block's link vouches for a root, but not for the envelopes that came with it.
        intact = not block.root or not self.tree_root or block.root == self.tree_root(block.envelopes)
        require(intact, f"the fetched block {block.number} does not match its data hash")
        self.store(fetched)
