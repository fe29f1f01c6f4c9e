"""From drafts to a signed chain, which the reference judges as it grows."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from fabric_protos.common import common_pb2, configtx_pb2
from msgspec.structs import replace

from eovkit.campaign.transactions import AnyDraft, Draft, Get, Put, Reconfiguration, envelope_of
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, Entry, Key, KeyRange, Position
from eovkit.ledger.transaction import Block, Read, Transaction
from eovkit.ledger.verdict import BlockOutcome
from eovkit.storage.state import MemoryStore
from eovkit.suite.forge import seal
from eovkit.suite.scope import goes_last, is_transaction, slots_out_of_scope
from eovkit.validation.rules import check_signatures
from eovkit.validation.serial import SerialValidator
from eovkit.wire.blocks import RawBlock, commit_hash, flat_hash
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config.updates import config_after, read_update, signed_update, update_between
from eovkit.wire.envelopes import CONFIG, channel_of, decode_block, decode_transaction
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.ordering import metadata_slot
from eovkit.wire.protobuf import unmarshal

MAX_LAG = 3


class JudgedBlock(NamedTuple):
    """A block as an orderer sends it, and what the reference makes of it."""

    raw: RawBlock
    outcome: BlockOutcome
    commit_hash: bytes
    drafts: Sequence[AnyDraft] = ()
    traits: Sequence[frozenset[str]] = ()
    """Of each transaction, if it came from a draft."""

    @property
    def is_config(self) -> bool:
        return CONFIG_KEY in self.outcome.updates


def judged(raws: Sequence[RawBlock]) -> Iterator[JudgedBlock]:
    """A chain that was saved. What a peer recorded in it is dropped."""
    validator, digest, channel = SerialValidator(MemoryStore(), FabricCodec()), b"", channel_of(raws[0])
    for raw in raws:
        validator.deliver(decode_block(raw, channel))
        outcome = validator.commit()
        digest = commit_hash(outcome.codes, outcome.updates, digest) if raw.number else b""
        yield JudgedBlock(replace(raw, metadata=(raw.slot(0), raw.slot(1), b"", b"", b"")), outcome, digest)


class Entrant(NamedTuple):
    draft: AnyDraft
    envelope: bytes
    traits: frozenset[str]
    transaction: Transaction


class Chain:
    """Its first block must be a Reconfiguration. It leaves out what is not in scope."""

    def __init__(self, channel: str, orderer: SigningIdentity) -> None:
        self.channel, self.orderer = channel, orderer
        self.blocks: list[JudgedBlock] = []
        self.transactions = 0
        self._store = MemoryStore()
        self._validator = SerialValidator(self._store, FabricCodec())
        self._replaced: deque[dict[Key, Entry]] = deque(maxlen=MAX_LAG)
        """For each of the last blocks, the newest first, the entries that it replaced."""
        self._last_put: dict[Key, Position | None] = {}
        self._pending: dict[Key, Position] = {}
        self._last_config = 0

    def like(self, blocks: Iterable[Sequence[AnyDraft]]) -> "Chain":
        """Another chain of the same channel."""
        chain = Chain(self.channel, self.orderer)
        for drafts in blocks:
            chain.add(drafts)
        return chain

    def add(self, drafts: Sequence[AnyDraft]) -> None:
        number = len(self.blocks)
        entrants = sorted(self._entrants(drafts), key=lambda one: goes_last(one.envelope, one.transaction))
        value = self._store.get(CONFIG_KEY).value
        config = self._validator.codec.config(value) if value else None
        credentials = [check_signatures(one.transaction, config) for one in entrants]
        while True:
            block = Block(number, tuple(one.transaction for one in entrants))
            outcome = self._validator.validate_block(block, credentials)
            envelopes = [one.envelope for one in entrants]
            open_slots = set(slots_out_of_scope(envelopes, outcome, self._store.get, self._validator.codec))
            # A block's first transaction says which channel the block is of.
            open_slots |= {0} if entrants and not entrants[0].transaction.creator else set()
            if not open_slots:
                break
            entrants = [one for slot, one in enumerate(entrants) if slot not in open_slots]
            credentials = [one for slot, one in enumerate(credentials) if slot not in open_slots]
        if entrants:
            self._append(entrants, outcome)

    def _entrants(self, drafts: Sequence[AnyDraft]) -> Iterator[Entrant]:
        number, self._pending = len(self.blocks), {}
        for slot, draft in enumerate(drafts):
            if isinstance(draft, Draft):
                envelope, traits = envelope_of(draft, self.channel, self)
                self._pending |= {
                    step.key: Position(number, slot) for step in draft.steps if isinstance(step, Put)
                }
                if not is_transaction(envelope):
                    continue
            elif config := self._config_envelope(draft):
                header, tx_id = self.orderer.new_header()
                about = common_pb2.ChannelHeader(type=CONFIG, channel_id=self.channel, tx_id=tx_id)
                envelope = seal(
                    self.orderer, about.SerializeToString(), header, config.SerializeToString(deterministic=True)
                )
                traits = draft.traits
            else:
                continue
            yield Entrant(draft, envelope, traits, decode_transaction(envelope, self.channel, genesis=not number))

    def _config_envelope(self, wanted: Reconfiguration) -> Any:
        """None, if that is the configuration already."""
        if not (current := self._store.get(CONFIG_KEY).value):
            return configtx_pb2.ConfigEnvelope(config=wanted.config)
        try:
            update = update_between(current, wanted.config, self.channel)
        except InputError:
            return None
        signed = signed_update(update, self.channel, wanted.admins)
        return unmarshal(
            configtx_pb2.ConfigEnvelope, config_after(current, read_update(current, signed, self.channel))
        )

    def _append(self, entrants: Sequence[Entrant], outcome: BlockOutcome) -> None:
        number, envelopes = len(self.blocks), tuple(one.envelope for one in entrants)
        previous = self.blocks[-1].raw.header_hash() if number else b""
        self._last_config = number if CONFIG_KEY in outcome.updates else self._last_config
        last_config = common_pb2.LastConfig(index=self._last_config)
        raw = RawBlock(number, previous, flat_hash(envelopes), envelopes, ())
        signed = common_pb2.OrdererBlockMetadata(last_config=last_config).SerializeToString()
        slots = self.orderer.block_signature(raw, signed), metadata_slot(last_config.SerializeToString())
        digest = commit_hash(outcome.codes, outcome.updates, self.blocks[-1].commit_hash) if number else b""
        drafts, traits = [one.draft for one in entrants], [one.traits for one in entrants]
        self.blocks.append(
            JudgedBlock(replace(raw, metadata=(*slots, b"", b"", b"")), outcome, digest, drafts, traits)
        )
        self.transactions += len(entrants) if number else 0
        self._replaced.appendleft({key: self._store.get(key) for key in outcome.updates})
        self._last_put |= {key: entry.version for key, entry in outcome.updates.items() if entry.value}
        self._store.commit(outcome.updates, outcome.block.ids())

    # transactions.Past

    def version(self, get: Get) -> Position | None:
        entry = self._store.get(get.key)
        for replaced in islice(self._replaced, get.lag):
            entry = replaced.get(get.key, entry)
        seen = entry.live_version
        block, slot = seen or (0, 0)
        return {
            "absent": None,
            "last": self._last_put.get(get.key),
            "next-slot": Position(block, slot + 1),
            "next-block": Position(block + 1, slot),
            "zero": Position(0, 0),
            "own-block": self._pending.get(get.key, seen),
        }[get.skew] if get.skew else seen  # fmt: skip

    def scan(self, keys: KeyRange, lag: int) -> list[Read]:
        entries = dict(self._store.scan(keys))
        for replaced in islice(self._replaced, lag):
            entries |= {key: entry for key, entry in replaced.items() if keys.start <= key < keys.end}
        return [Read(key, entries[key].version) for key in sorted(entries) if entries[key].value]
