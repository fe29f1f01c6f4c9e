"""Reads a ledger's files as one stream of decoded blocks, each with what is wrong in the chain there."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from eovkit.forensics.chain import ChainChecker
from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Block
from eovkit.wire.block_files import DamagedFile, read_blocks
from eovkit.wire.blocks import RawBlock
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config import FabricConfig
from eovkit.wire.envelopes import channel_of, decode_block


class Record(NamedTuple):
    raw: RawBlock
    block: Block
    codes: bytes
    commit_hash: bytes
    problems: list[str]
    obstacle: str
    """Why no validator can go on to this block from those before it, if none can."""
    config: FabricConfig | None
    """What its orderers' signatures were checked by, if they were."""


class LedgerReader:
    def __init__(
        self, files: Sequence[Path], codec: FabricCodec, advance: Callable[[int], None], wanted: str | None = None
    ) -> None:
        """Given a `wanted` channel, it refuses any other."""
        self.wanted = wanted
        self.files = files
        self.advance = advance
        self.chain = ChainChecker(codec)
        self.channel = ""
        self.damage = ""
        """Where reading stopped, if it stopped early."""
        self.first_problem = ""

    def __iter__(self) -> Iterator[Record]:
        try:
            for file in self.files:
                for index, raw in enumerate(read_blocks(file, self.advance)):
                    yield self._record(raw, starts_file=index == 0)
        except DamagedFile as error:
            self.damage = str(error)
        if self.chain.last_number is None:
            reason = self.damage or f"{self.files[0]}: the file is empty"
            raise InputError(f"{reason}. There is no good block: is this a Fabric block file?")

    def _record(self, raw: RawBlock, starts_file: bool) -> Record:
        self.channel = self.channel or channel_of(raw)
        if self.wanted is not None and self.channel != self.wanted.lower():
            raise InputError(f"{self.files[0]}: holds the channel {self.channel}, not {self.wanted}")
        block, last = decode_block(raw, self.channel), self.chain.last_number
        problems, obstacle = [], ""
        if last is None and raw.number:
            obstacle = f"the ledger starts at block {raw.number}, after genesis, so the state before it is unknown"
        elif last is not None and starts_file and raw.number > last + 1:
            obstacle = f"no file holds block {last + 1}"
        elif last is not None and not self.chain.follows(raw):
            problems.append(f"it stands after block {last}")
            obstacle = "the blocks are out of order"
        elif not raw.envelopes:
            obstacle = "a block is empty"
        config = self.chain.config if self.chain.follows(raw) else None
        problems += self.chain.check(raw, block)
        if problems and not self.first_problem:
            self.first_problem = f"in block {raw.number}, {problems[0]}"
        return Record(raw, block, raw.recorded_codes(), raw.recorded_commit_hash(), problems, obstacle, config)
