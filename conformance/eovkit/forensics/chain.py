"""Checks what needs no state: each block's hashes, its envelopes' form, and its orderers' signatures."""

from collections.abc import Iterator

from eovkit.ledger.state import CONFIG_KEY
from eovkit.ledger.transaction import Block
from eovkit.sparse.blocks import data_hash
from eovkit.sparse.filters import label_of
from eovkit.wire.block_checks import envelope_problems, signature_problem
from eovkit.wire.blocks import RawBlock
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config import FabricConfig


class ChainChecker:
    def __init__(self, codec: FabricCodec) -> None:
        self.codec = codec
        self.config: FabricConfig | None = None
        self.last_number: int | None = None
        self.last_hash = b""
        self.signed_blocks = 0
        self.unchecked_signatures = 0

    def follows(self, raw: RawBlock) -> bool:
        return self.last_number is not None and raw.number == self.last_number + 1

    def check(self, raw: RawBlock, block: Block) -> list[str]:
        """What is wrong with the next block. After a gap, it is checked on its own."""
        if not self.follows(raw):
            self.config = None
        problems = [*self._check_hashes(raw, block), *self._check_envelopes(raw, block)]
        problems += self._check_signatures(raw)
        self.last_number, self.last_hash = raw.number, raw.header_hash()
        for transaction in block.transactions:
            if transaction.is_config:
                self.config = self.codec.config(transaction.writes[CONFIG_KEY])
        return problems

    def _data_hash(self, raw: RawBlock, block: Block) -> bytes:
        """By the configuration in force. Where that is unknown, a block may have either kind of hash."""

        def root() -> bytes:
            return data_hash([label_of(transaction) for transaction in block.transactions], raw.envelopes)

        if self.config and self.config.policies:
            return root() if self.config.sparse_blocks else raw.computed_data_hash()
        flat = raw.computed_data_hash()
        return raw.data_hash if raw.number and flat != raw.data_hash and root() == raw.data_hash else flat

    def _check_hashes(self, raw: RawBlock, block: Block) -> Iterator[str]:
        if (computed := self._data_hash(raw, block)) != raw.data_hash:
            yield f"its data hash is {raw.data_hash.hex()}, but its transactions hash to {computed.hex()}"
        if self.follows(raw) and raw.previous_hash != self.last_hash:
            yield (
                f"its previous hash is {raw.previous_hash.hex()}, "
                f"but the header of block {self.last_number} hashes to {self.last_hash.hex()}"
            )

    def _check_envelopes(self, raw: RawBlock, block: Block) -> Iterator[str]:
        yield from envelope_problems(raw, block)
        if (codes := len(raw.recorded_codes())) and codes != len(raw.envelopes):
            yield f"it records {codes} codes for {len(raw.envelopes)} transactions"

    def _check_signatures(self, raw: RawBlock) -> Iterator[str]:
        if self.config is None or not self.config.policies:
            self.unchecked_signatures += raw.number > 0
            return
        if problem := signature_problem(raw, self.config):
            yield problem
        else:
            self.signed_blocks += 1


def record_problems(raw: RawBlock, before: RawBlock | None) -> Iterator[str]:
    """`before` is what the same node stored last. A peer that has begun to record codes or hashes never stops."""

    def recorded(block: RawBlock | None) -> set[str]:
        held = {"codes": block.recorded_codes(), "commit hash": block.recorded_commit_hash()} if block else {}
        return {name for name, value in held.items() if value and block and block.number}

    if lacking := sorted(recorded(before) - recorded(raw)):
        what = " and no ".join(lacking)
        yield f"it records no {what}, unlike the block before: that is erased, or this is an orderer's copy"
