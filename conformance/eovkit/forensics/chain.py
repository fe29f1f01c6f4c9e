"""Checks what needs no state: each block's hashes, its envelopes' form, and its orderers' signatures."""

from collections.abc import Iterator

from eovkit.ledger.policy import Reference
from eovkit.ledger.state import CONFIG_KEY
from eovkit.ledger.transaction import Block
from eovkit.validation.policies import is_met
from eovkit.validation.signatures import accept_signers
from eovkit.wire.blocks import RawBlock, envelope_problem
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config import FabricConfig

BLOCK_POLICY = Reference("/Channel/Orderer/BlockValidation")


class ChainChecker:
    def __init__(self, codec: FabricCodec) -> None:
        self.codec = codec
        self.config: FabricConfig | None = None
        self.last_number: int | None = None
        self.last_hash = b""
        self.recorded: set[str] = set()
        self.signed_blocks = 0
        self.unchecked_signatures = 0

    def follows(self, raw: RawBlock) -> bool:
        return self.last_number is not None and raw.number == self.last_number + 1

    def check(self, raw: RawBlock, block: Block) -> list[str]:
        """What is wrong with the next block. After a gap, it is checked on its own."""
        if not self.follows(raw):
            self.config = None
        problems = [*self._check_hashes(raw), *self._check_envelopes(raw, block), *self._check_signatures(raw)]
        problems += self._check_records(raw)
        self.last_number, self.last_hash = raw.number, raw.header_hash()
        for transaction in block.transactions:
            if transaction.is_config:
                self.config = self.codec.config(transaction.writes[CONFIG_KEY])
        return problems

    def _check_hashes(self, raw: RawBlock) -> Iterator[str]:
        if (computed := raw.computed_data_hash()) != raw.data_hash:
            yield f"its data hash is {raw.data_hash.hex()}, but its transactions hash to {computed.hex()}"
        if self.follows(raw) and raw.previous_hash != self.last_hash:
            yield (
                f"its previous hash is {raw.previous_hash.hex()}, "
                f"but the header of block {self.last_number} hashes to {self.last_hash.hex()}"
            )

    def _check_envelopes(self, raw: RawBlock, block: Block) -> Iterator[str]:
        if not raw.envelopes:
            yield "it holds no transaction"
        for slot, envelope in enumerate(raw.envelopes):
            problem = envelope_problem(envelope)
            # Nobody signs the genesis block's envelope.
            if problem and not (problem == "has no signature" and block.transactions[slot].is_config):
                yield f"transaction {raw.number}:{slot} {problem}"
        if (codes := len(raw.recorded_codes())) and codes != len(raw.envelopes):
            yield f"it records {codes} codes for {len(raw.envelopes)} transactions"

    def _check_records(self, raw: RawBlock) -> Iterator[str]:
        """A peer that has begun to record codes or commit hashes never stops. No hash covers them."""
        held = {"codes": raw.recorded_codes(), "commit hash": raw.recorded_commit_hash()}
        recorded = {name for name, value in held.items() if value and raw.number}
        if lacking := sorted(self.recorded - recorded):
            what = " and no ".join(lacking)
            yield f"it records no {what}, unlike the block before: that is erased, or this is an orderer's copy"
        self.recorded = recorded

    def _check_signatures(self, raw: RawBlock) -> Iterator[str]:
        if self.config is None or not self.config.policies:
            self.unchecked_signatures += raw.number > 0
            return
        signers = accept_signers(raw.signatures(self.config.consenters), self.config)
        if is_met(BLOCK_POLICY, signers.endorsers, self.config, []):
            self.signed_blocks += 1
        else:
            reasons = "".join(dict.fromkeys(f"; {dropped.reason}" for dropped in signers.dropped))
            yield f"its orderers' signatures do not meet {BLOCK_POLICY.path}{reasons}"
