"""Envelopes, blocks, and how the first are cut into the second. This is the twin of spec/ordering/Blocks.tla.

An orderer does not judge transactions. To it each is an *envelope*: bytes with a size. Only an
envelope that changes the channel's configuration means more, since it can change the orderers.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct

from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Transaction


class BatchSize(Struct, frozen=True):
    """A block holds at most `max_count` envelopes and `preferred_bytes`. One alone may have `absolute_bytes`."""

    max_count: int
    preferred_bytes: int
    absolute_bytes: int


class Settings(Struct, frozen=True):
    """The part of a channel's configuration that governs ordering."""

    consenters: tuple[str, ...]
    batch_size: BatchSize
    sequence: int = 0
    """How many configs came before this one."""
    sparse_blocks: bool = False


class Envelope(Struct, frozen=True):
    data: bytes
    size: int
    settings: Settings | None = None
    """What a config envelope puts in force."""


class CutBlock(Struct, frozen=True):
    """A block names the hash of the one before it, so the last hash vouches for the whole chain."""

    number: int
    previous_hash: bytes
    envelopes: tuple[Envelope, ...]
    root: bytes = b""
    """On a channel with sparse blocks, the data hash, as the leader built it."""

    @property
    def settings(self) -> Settings | None:
        return self.envelopes[0].settings if self.envelopes else None


BlockHash: TypeAlias = Callable[[CutBlock], bytes]
TreeRoot: TypeAlias = Callable[[tuple[Envelope, ...]], bytes]


class LogEntry(Struct, frozen=True):
    """One place in Raft's log. Raft replicates whole blocks, not single envelopes."""

    term: int
    block: CutBlock | None
    """None in a new leader's first entry."""


class Snapshot(Struct, frozen=True):
    """Stands for the log up to `index`. It holds no blocks, only the number of the last."""

    index: int
    term: int
    height: int
    settings: Settings

    def including(self, entry: LogEntry) -> "Snapshot":
        block = entry.block
        height = max(self.height, block.number) if block else self.height
        return Snapshot(self.index + 1, entry.term, height, (block and block.settings) or self.settings)


Kind: TypeAlias = Literal[
    "PreVote", "PreVoted", "Vote", "Voted", "Append", "Snapshot", "Accepted", "Rejected", "Outdated", "Forward"
]


class Message(Struct, frozen=True):
    """Each kind fills in the fields that it needs."""

    kind: Kind
    sender: str
    receiver: str
    term: int
    index: int = 0
    log_term: int = 0
    commit: int = 0
    entries: tuple[LogEntry, ...] = ()
    snapshot: Snapshot | None = None
    envelope: Envelope | None = None


class Change(Struct, frozen=True):
    """One atomic write to a node's log: its entries replace all from `first_index` on.

    With a snapshot, it replaces the whole log.
    """

    term: int
    vote: str | None
    commit: int
    first_index: int
    entries: tuple[LogEntry, ...]
    snapshot: Snapshot | None = None


class StoredBlock(Struct, frozen=True):
    block: CutBlock
    raft_index: int
    """The entry that carried it. Fabric keeps this in the block's metadata."""


class Disk(Protocol):
    """What survives a restart. A write returns only once it is durable."""

    def changes(self) -> list[Change]:
        """Every change saved since the last that had a snapshot, that one included."""

    def save(self, change: Change) -> None: ...

    @property
    def last_number(self) -> int:
        """The last stored block. A disk starts with the genesis block."""

    def block(self, number: int) -> StoredBlock: ...

    def append_block(self, stored: StoredBlock) -> None: ...


Batch = tuple[Envelope, ...]
TransactionOf: TypeAlias = Callable[[Envelope], Transaction]
"""How a driver decodes an envelope. One that does not parse gives a transaction with a `defect`."""


class Cutter:
    """A driver runs the batch timer for as long as something is pending, and calls `cut` when it fires."""

    def __init__(self) -> None:
        self.pending: list[Envelope] = []
        self._pending_bytes = 0

    def add(self, envelope: Envelope, limits: BatchSize) -> list[Batch]:
        """Batched: the batches that one more envelope completes.

        A config, or an envelope above the preferred size, flushes the batch and goes alone.
        """
        alone = envelope.settings is not None or envelope.size > limits.preferred_bytes
        overflows = self._pending_bytes + envelope.size > limits.preferred_bytes
        batches = [self.cut()] if self.pending and (alone or overflows) else []
        self.pending.append(envelope)
        self._pending_bytes += envelope.size
        if alone or len(self.pending) >= limits.max_count:
            batches.append(self.cut())
        return batches

    def cut(self) -> Batch:
        batch, self.pending, self._pending_bytes = tuple(self.pending), [], 0
        return batch

    def arrange(self, transactions: Sequence[Transaction]) -> Iterable[Transaction]:
        """Arranged, in Submission.tla: a batch's transactions in the block's order. Those left out are dropped."""
        return transactions


def arranged(cutter: Cutter, batch: Batch, transaction_of: TransactionOf) -> Batch:
    """The block that a batch becomes. If it is empty, none is cut. A config is never moved or dropped."""
    if type(cutter).arrange is Cutter.arrange or not batch or any(envelope.settings for envelope in batch):
        return batch  # Fabric's orderer decodes nothing
    transactions = [*map(transaction_of, batch)]
    unplaced: dict[int, list[Envelope]] = {}
    for transaction, envelope in zip(transactions, batch, strict=True):
        unplaced.setdefault(id(transaction), []).append(envelope)

    hook = f"the variant's {type(cutter).__module__}.{type(cutter).__qualname__}.arrange"
    order: object = cutter.arrange([*transactions])
    if not isinstance(order, Iterable):
        raise InputError(f"{hook} must return transactions, and returned {order!r}")
    block = []
    for transaction in order:
        if id(transaction) not in unplaced:
            raise InputError(f"{hook} returned a {type(transaction).__name__} that it was not given")
        if not unplaced[id(transaction)]:
            raise InputError(f"{hook} returned transaction {transaction.tx_id} twice")
        block.append(unplaced[id(transaction)].pop(0))
    return tuple(block)
