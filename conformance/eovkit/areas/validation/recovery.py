"""The requests of `recovery` and `full-recovery`, the cases that are played with them, and the reference's peer.

That peer keeps its state as a live one does, in the same bytes, but in a table in memory: a run restarts it
thousands of times, and to open a LevelDB waits for the disk.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct, msgpack
from msgspec.structs import replace

from eovkit.areas.validation.chains import (
    Blocks,
    Judge,
    ReportedRow,
    Row,
    Tx,
    Validate,
    rows_of,
    to_entries,
    to_transaction,
)
from eovkit.drivers.engines import Engine, run, validator_for
from eovkit.drivers.variant import Variant
from eovkit.ledger.channel import Definition
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import CONFIG_KEY
from eovkit.ledger.symbolic import CONFIG, SymbolicCodec
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.storage.state import TableStore
from eovkit.storage.tables import MemoryTable
from eovkit.suite.adapter import Request, Value
from eovkit.suite.edges import MOST_EXACT
from eovkit.validation.pipeline import DEFAULT_WINDOW


class OpenLedger(Request, frozen=True, tag="open_ledger"):
    """Start again, with this state alone on the disk. Without `endorsement`, only reads can fail."""

    state: tuple[Row, ...]
    first_block: int
    endorsement: bool
    seed: int


class CommitBlocks(Request, frozen=True, tag="commit_blocks"):
    """Those below the peer's height are delivered again, and change nothing."""

    first_block: int
    blocks: Blocks


class CheckpointLedger(Request, frozen=True, tag="checkpoint_ledger"):
    """Make the state database durable."""


class RestartLedger(Request, frozen=True, tag="restart_ledger"):
    """A crash puts the state database back to when it was last durable. It loses no block."""

    crash: bool


class ReadLedger(Request, frozen=True, tag="read_ledger"):
    """Asks for the codes of every stored block, and for the state."""


class Standing(Struct, frozen=True, omit_defaults=True):
    """The height is the number of the next block. Codes and state come only where they are asked for."""

    height: int
    codes: tuple[tuple[str, ...], ...] = ()
    state: tuple[ReportedRow, ...] = ()


class Interruption(Value, frozen=True, omit_defaults=True):
    """It comes after that many of the chain's blocks.

    A `repeat` delivers again the block that is `count` below the height. A `rewind` has the next delivery start
    there. The others happen `count` times.
    """

    after: Annotated[int, Meta(ge=0)]
    do: Literal["checkpoint", "restart", "crash", "repeat", "rewind"]
    count: Annotated[int, Meta(ge=1, le=100_000)] = 1

    @property
    def delivers(self) -> bool:
        return self.do in ("repeat", "rewind")


class InterruptedChain(Value, frozen=True, omit_defaults=True):
    """The shift is added to every block's number, in versions too, and in the expected state."""

    chain: Validate | Judge
    interruptions: tuple[Interruption, ...]
    shift: Annotated[int, Meta(ge=0, le=MOST_EXACT)] = 0

    def __post_init__(self) -> None:
        places = [one.after for one in self.interruptions]
        if places != sorted(places) or max(places, default=0) > len(self.chain.blocks):
            raise ValueError(
                "the interruptions must be in order, and come after no more blocks than the chain has"
            )
        if any(one.delivers and one.count > one.after for one in self.interruptions):
            raise ValueError("an interruption delivers again a block from before the chain")


# The reference's peer

_ANYONE = "Org1"
_decode_block = msgpack.Decoder(Block).decode


class WithoutPolicies(SymbolicCodec):
    """Where only reads count, every contract is defined, and one organisation endorses everything."""

    def definition(self, values: tuple[bytes, ...]) -> Definition | None:
        return super().definition((_ANYONE.encode(),))


class UnsyncedTable(MemoryTable):
    """A crash takes back what was written since the last sync."""

    def __init__(self) -> None:
        super().__init__()
        self.replaced: dict[bytes, bytes | None] = {}

    def write(self, rows: Mapping[bytes, bytes | None]) -> None:
        for key in rows:
            self.replaced.setdefault(key, self.get(key))
        super().write(rows)

    def sync(self) -> None:
        self.replaced = {}

    def crash(self) -> None:
        super().write(self.replaced)
        self.sync()


class Disk(Struct):
    """All that outlives a restart."""

    first_block: int
    endorsement: bool
    seed: int
    state: UnsyncedTable
    blocks: list[bytes]
    codes: list[bytes]


class RecoveringPeer:
    """As a live full peer, it stores a block before its writes, and validates again those that its state lacks."""

    def __init__(self, disk: Disk, variant: Variant, engine: Engine) -> None:
        self.disk, self.store = disk, TableStore(disk.state)
        codec = SymbolicCodec() if disk.endorsement else WithoutPolicies()
        self.validator = validator_for(self.store, codec, engine, variant, DEFAULT_WINDOW)
        self.validator.journal = self.journal

    @property
    def height(self) -> int:
        return self.disk.first_block + len(self.disk.blocks)

    def recover(self) -> None:
        self.validate(map(self.stored_block, range(self.store.height, self.height)))

    def receive(self, blocks: Sequence[Block]) -> None:
        self.validate([block for block in blocks if block.number >= self.height])

    def validate(self, blocks: Iterable[Block]) -> None:
        for _ in run(self.validator, blocks, workers=None, seed=self.disk.seed):
            pass

    def journal(self, outcome: BlockOutcome) -> None:
        if outcome.block.number == self.height:
            self.disk.blocks.append(msgpack.encode(outcome.block))
            self.disk.codes.append(bytes(outcome.codes))
        elif self.stored_codes(outcome.block.number) != outcome.codes:
            raise StepError(f"block {outcome.block.number} no longer gives the codes that are stored with it")

    def stored_block(self, number: int) -> Block:
        return _decode_block(self.disk.blocks[number - self.disk.first_block])

    def stored_codes(self, number: int) -> list[Code]:
        return list(map(Code, self.disk.codes[number - self.disk.first_block]))


class Machine:
    """Answers the requests. It holds the disk, and whichever peer is running on that."""

    peer: RecoveringPeer

    def __init__(self, variant: Variant, engine: Engine) -> None:
        self.variant, self.engine = variant, engine

    def open(self, request: OpenLedger) -> Standing:
        self.disk = Disk(request.first_block, request.endorsement, request.seed, UnsyncedTable(), [], [])
        rows = request.state if request.endorsement else (Row(*CONFIG, _ANYONE, (0, 0)), *request.state)
        TableStore(self.disk.state).start_from(to_entries(rows).items(), (), request.first_block)
        self.disk.state.sync()
        return self.start()

    def start(self) -> Standing:
        self.peer = RecoveringPeer(self.disk, self.variant, self.engine)
        self.peer.recover()
        return Standing(self.peer.height)

    def commit(self, request: CommitBlocks) -> Standing:
        blocks = [self.block(*numbered) for numbered in enumerate(request.blocks, request.first_block)]
        self.peer.receive(blocks)
        return Standing(self.peer.height, self.codes(block.number for block in blocks))

    def checkpoint(self, request: CheckpointLedger) -> Standing:
        self.disk.state.sync()
        return Standing(self.peer.height)

    def restart(self, request: RestartLedger) -> Standing:
        if request.crash:
            self.disk.state.crash()
        else:
            self.disk.state.sync()
        return self.start()

    def read(self, request: ReadLedger) -> Standing:
        rows = rows_of(row for row in self.peer.store.entries() if self.disk.endorsement or row[0] != CONFIG_KEY)
        return Standing(self.peer.height, self.codes(range(self.disk.first_block, self.peer.height)), rows)

    def block(self, number: int, txs: Iterable[Tx]) -> Block:
        if not self.disk.endorsement:
            txs = (replace(tx, contract="cc", endorsers=(_ANYONE,)) for tx in txs)
        return Block(number, tuple(map(to_transaction, txs)))

    def codes(self, numbers: Iterable[int]) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple(code.name for code in self.peer.stored_codes(number)) for number in numbers)
