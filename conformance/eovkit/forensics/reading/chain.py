"""Checks what needs no state: each block's hashes, envelopes, orderers' signatures and configuration."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from fabric_protos.common import configtx_pb2
from google.protobuf.message import DecodeError
from msgspec import Struct, field

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import Malformed
from eovkit.validation.rules import check_creator
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.integrity import (
    data_hash_problem,
    envelope_problems,
    needs_no_signature,
    signature_problem,
)
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config import FabricConfig, capabilities_of
from eovkit.wire.config.updates import Uncheckable, check_replay, ordering_faults, peer_faults
from eovkit.wire.envelopes import channel_of, is_broken_config
from eovkit.wire.protobuf import unmarshal

MAX_FAULTS = 5
"""Of one configuration, which may have thousands."""


class Checked(Struct):
    """How much of a chain could be checked. `AuditReport` has the same fields, and says what they count."""

    signed_blocks: int = 0
    unchecked_signatures: int = 0
    checked_updates: int = 0
    unchecked_updates: list[str] = field(default_factory=list)


class Start(NamedTuple):
    """What goes with a state that stands at some height, as a snapshot's does."""

    height: int
    """The number of the first block after it."""
    block_hash: bytes
    commit_hash: bytes | None
    """These two are of its last block. The commit hash is None if it is unknown."""
    config: bytes
    """The ConfigEnvelope in force."""


class ChainChecker:
    def __init__(self, codec: FabricCodec, start: Start | None = None) -> None:
        self.codec, self.start = codec, start
        self.config: FabricConfig | None = None
        self.last_number: int | None = None
        self.last_hash = b""
        self.checked = Checked()
        self._calls_seen = self._hashes_due = False

    def arrive(self, raw: RawBlock) -> None:
        """Hear which block is next. The first after the start is checked by that, where no block can do it."""
        if not (start := self.start) or raw.number != start.height:
            return
        if self.last_number is None or self.last_number < start.height - 1:
            self.last_number, self.last_hash, self.config = start.height - 1, start.block_hash, None
            self._hashes_due = bool(start.commit_hash)
        self.config = self.config or self.codec.config(start.config)

    def follows(self, raw: RawBlock) -> bool:
        return self.last_number is not None and raw.number == self.last_number + 1

    def check(self, raw: RawBlock, block: Block) -> list[str]:
        """What is wrong with the next block. After a gap, it is checked on its own."""
        if not self.follows(raw):
            self.config = None
        problems = [*self._check_hashes(raw, block), *envelope_problems(raw)]
        problems += [*self._check_signatures(raw), *self._follow_configs(raw, block)]
        self.last_number, self.last_hash = raw.number, raw.header_hash()
        if not raw.number:
            self._hashes_due = any(needs_commit_hashes(one) for one in block.transactions if one.is_config)
        self._calls_seen = self._calls_seen or any(
            one.contract != LIFECYCLE and not one.is_config for one in block.transactions
        )
        return problems

    def try_out(self, raw: RawBlock, block: Block) -> list[str]:
        """What `check` would find, without moving on to the block."""
        trial = copy(self)
        trial.checked = Checked()
        return trial.check(raw, block)

    def record_problems(self, raw: RawBlock, before: RawBlock | None) -> Iterator[str]:
        """No hash covers a peer's codes and commit hashes. But a peer records each in every block, or in none.

        `raw` is a copy of the block to check next, and `before` is what the same node stored last.
        """
        if (codes := len(raw.recorded_codes())) and codes != len(raw.envelopes):
            yield f"it records {codes} codes for {len(raw.envelopes)} transactions"
        # The genesis block may be anyone's copy.
        recorded, earlier = records_of(raw), records_of(before) if before and before.number else None
        if not raw.number or recorded == earlier:
            return
        lacking = " and no ".join(sorted((earlier or set()) - recorded))
        gained = "" if earlier is None else " and no ".join(sorted(recorded - earlier))
        if lacking:
            yield f"it records no {lacking}, unlike the block before: that is erased, or this is an orderer's copy"
        elif recorded == {"commit hash"}:
            yield "it records a commit hash and no codes, as no node does: the codes are erased"
        # A forged ledger gives codes only from its first call of a contract.
        elif gained and (self._calls_seen or recorded != {"codes"}):
            yield f"the block before records no {gained}, unlike this: that is erased, or it is an orderer's copy"
        elif recorded == {"codes"} and self._hashes_due:
            yield (
                "it records codes and no commit hash, as no Fabric peer on this channel does: "
                "the hash is erased, or this is a sparse peer's copy"
            )

    def _check_hashes(self, raw: RawBlock, block: Block) -> Iterator[str]:
        sparse_blocks = self.config.sparse_blocks if self.config and not self.config.unreadable else None
        if problem := data_hash_problem(raw, sparse_blocks, block.transactions):
            yield problem
        if (start := self.start) and raw.number == start.height - 1:
            if (digest := raw.header_hash()) != start.block_hash:
                yield f"its header hashes to {digest.hex()}, but the snapshot has {start.block_hash.hex()}"
            if (recorded := raw.recorded_commit_hash()) and start.commit_hash and recorded != start.commit_hash:
                yield f"its commit hash is {recorded.hex()}, but the snapshot has {start.commit_hash.hex()}"
        if self.follows(raw) and raw.previous_hash != self.last_hash:
            yield (
                f"its previous hash is {raw.previous_hash.hex()}, "
                f"but the header of block {self.last_number} hashes to {self.last_hash.hex()}"
            )

    def _check_signatures(self, raw: RawBlock) -> Iterator[str]:
        if self.config is None or self.config.unreadable:
            self.checked.unchecked_signatures += raw.number > 0
        elif problem := signature_problem(raw, self.config):
            yield problem
        elif needs_no_signature(self.config):
            self.checked.unchecked_signatures += 1
        else:
            self.checked.signed_blocks += 1

    def _follow_configs(self, raw: RawBlock, block: Block) -> Iterator[str]:
        """A configuration with a finding is still followed, so that the blocks after it can be checked."""
        in_force = self.config
        if not raw.number and [one.is_config for one in block.transactions] != [True]:
            yield "it is the genesis block, and holds something other than one configuration"
        for transaction in (one for one in block.transactions if one.is_config or is_broken_config(one)):
            objection = in_force and check_creator(transaction.creator, in_force)
            if isinstance(objection, Malformed):
                # A peer gives it a code for that, and goes on. An orderer's copy has no code to show it.
                if not raw.recorded_codes():
                    yield f"peers would not apply its configuration: {objection.reason}"
            elif transaction.defect:
                yield f"Fabric halts on its config transaction: {transaction.defect.reason}"
            else:
                before, self.config = self.config, self.codec.config(transaction.writes[CONFIG_KEY])
                if raw.number:
                    yield from self._check_update(raw, before, self.config)
                faults = peer_faults(before.envelope if before else None, self.config.envelope, channel_of(raw))
                yield from (f"Fabric halts on its configuration: {fault}" for fault in faults[:MAX_FAULTS])
                faults = ordering_faults(before, self.config)
                yield from (f"its configuration is unsound: {fault}" for fault in faults[:MAX_FAULTS])

    def _check_update(self, raw: RawBlock, before: FabricConfig | None, after: FabricConfig) -> Iterator[str]:
        try:
            if before is None:
                raise Uncheckable("the configuration before it is unknown")
            check_replay(before, after.envelope, channel_of(raw))
            self.checked.checked_updates += 1
        except Uncheckable as reason:
            self.checked.unchecked_updates.append(
                f"the config update in block {raw.number} cannot be checked: {reason}"
            )
        except InputError as refusal:
            yield f"Fabric halts on its configuration: {refusal}"


def records_of(raw: RawBlock) -> set[str]:
    held = {"codes": raw.recorded_codes(), "commit hash": raw.recorded_commit_hash()}
    return {name for name, value in held.items() if value}


def needs_commit_hashes(genesis: Transaction) -> bool:
    """Whether Fabric's tools founded the channel, for peers since 1.4.2, which all record commit hashes.

    Those tools leave the transaction unsigned, or make it from an update. On our own networks it is neither,
    and a peer may be a sparse one, which records none.
    """
    envelope = unmarshal(configtx_pb2.ConfigEnvelope, genesis.writes[CONFIG_KEY])
    if genesis.creator and genesis.creator.signature and not envelope.HasField("last_update"):
        return False
    try:
        capabilities = capabilities_of(envelope.config.channel_group.groups["Application"])
    except DecodeError:
        return False
    return not {"V1_4_2", "V2_0", "V2_5"}.isdisjoint(capabilities)
