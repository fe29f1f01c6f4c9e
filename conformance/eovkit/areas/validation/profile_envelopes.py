"""The `envelopes` profile: a peer's whole job, on the bytes that a real orderer delivered.

Nobody has the recorded channels' keys, so its random cases put recorded envelopes in other orders and blocks.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from random import Random
from typing import Annotated, Any, TypeAlias

from msgspec import Meta, Struct, convert
from msgspec.structs import asdict, replace

from eovkit.areas.validation.chains import (
    code_names,
    commit_all,
    compare_codes,
    compare_state,
    is_open,
    require_code_for_each,
    store_at,
)
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.state import ABSENT, CONFIG_KEY, LIFECYCLE, Entry, Key, Position
from eovkit.ledger.transaction import Block, Read
from eovkit.ledger.verdict import BlockOutcome
from eovkit.suite.adapter import Implementation, Nonconforming, Request, Version
from eovkit.suite.edges import SHORT, Stretch, abridged, name_text
from eovkit.suite.profile import VECTORS, Handlers, Profile, replaced, with_fewer
from eovkit.suite.scope import slots_out_of_scope
from eovkit.validation.indexes import KeyIndex
from eovkit.wire import envelopes
from eovkit.wire.blocks import RawBlock, commit_hash
from eovkit.wire.codec import FabricCodec, definition_listing

Hex: TypeAlias = Annotated[str, Meta(pattern="^([0-9a-f]{2})*$")]

_MOST_ROWS_RECOMBINED = 200
_DEFINITION_FIELD = re.compile(
    rb"namespaces/fields/(.+)/(?:Sequence|EndorsementInfo|ValidationInfo|Collections)", re.S
)


class StoredKey(Struct, frozen=True, omit_defaults=True):
    """In a collection, the key is its hash in hex, and the value is its hash."""

    namespace: str
    key: str
    value: bytes
    version: Version
    collection: str = ""
    policy: bytes = b""
    last_block: int | None = None

    def __post_init__(self) -> None:
        self.as_entry()

    def as_entry(self) -> tuple[Key, Entry]:
        key = Key(
            self.namespace, self.collection, bytes.fromhex(self.key) if self.collection else self.key.encode()
        )
        return key, Entry(Position(*self.version), self.value, self.policy, self.last_block)


class Hashes(Struct, frozen=True):
    """Of one block: its header's, and the commit hash."""

    header: Hex
    commit: Hex


class Commit(Request, frozen=True, tag="commit"):
    """`config` is a ConfigEnvelope. The state and the used ids are only those that can matter to these blocks."""

    channel: str
    config: bytes
    state: tuple[StoredKey, ...]
    used_ids: tuple[str, ...]
    previous: Hashes
    first_block: Annotated[int, Meta(ge=1, le=2**32)]
    blocks: Annotated[tuple[Annotated[tuple[bytes, ...], Meta(min_length=1)], ...], Meta(min_length=1)]
    seed: int

    def decoded(self) -> list[Block]:
        return [
            Block(number, tuple(envelopes.decode_transaction(data, self.channel) for data in block))
            for number, block in enumerate(self.blocks, self.first_block)
        ]


class Committed(Struct, frozen=True):
    codes: tuple[tuple[str, ...], ...] = ()
    hashes: tuple[Hashes, ...] = ()
    state: tuple[StoredKey, ...] = ()


def stored_keys(entries: Iterable[tuple[Key, Entry]]) -> tuple[StoredKey, ...]:
    return tuple(
        StoredKey(
            key.namespace,
            name,
            entry.value,
            entry.version or (0, 0),
            key.collection,
            entry.policy,
            entry.last_block,
        )
        for key, entry in sorted(entries)
        if key != CONFIG_KEY
        for name in [key.name.hex() if key.collection else key.name.decode()]
    )


@cache
def shared_codec(variant_id: int) -> FabricCodec:
    """Reading a config is slow, so one is kept. A variant may read it in its own way."""
    return FabricCodec()


def commit(
    given: Commit, variant: Variant = REFERENCE, engine: Engine = "serial"
) -> tuple[Committed, list[BlockOutcome]]:
    entries = dict(row.as_entry() for row in given.state) | {CONFIG_KEY: Entry(Position(0, 0), given.config)}
    store, hashes = store_at(given.first_block, entries, given.used_ids), [given.previous]
    outcomes = commit_all(given.decoded(), store, shared_codec(id(variant)), variant, engine, given.seed)
    for outcome, data in zip(outcomes, given.blocks, strict=True):
        raw = RawBlock(outcome.block.number, bytes.fromhex(hashes[-1].header), b"", data, ())
        header = replace(raw, data_hash=raw.computed_data_hash()).header_hash()
        digest = commit_hash(outcome.codes, outcome.updates, bytes.fromhex(hashes[-1].commit))
        hashes.append(Hashes(header.hex(), digest.hex()))
    return Committed(code_names(outcomes), tuple(hashes[1:]), stored_keys(store.entries())), outcomes


def out_of_scope(given: Commit) -> set[bytes]:
    """The envelopes that no generator may put where they are."""
    state, found = defaultdict(lambda: ABSENT, (row.as_entry() for row in given.state)), set[bytes]()
    for data, outcome in zip(given.blocks, commit(given)[1], strict=True):
        slots = slots_out_of_scope(data, outcome, state.__getitem__, shared_codec(id(REFERENCE)))
        found.update(data if is_open([outcome]) else (data[slot] for slot in slots))
        state.update(outcome.updates)
    return found


def after_first_block(given: Commit) -> Commit:
    first, (outcome,) = commit(replace(given, blocks=given.blocks[:1]))
    config = outcome.updates[CONFIG_KEY].value if CONFIG_KEY in outcome.updates else given.config
    used = (*given.used_ids, *outcome.block.ids())
    rest = given.first_block + 1, given.blocks[1:], given.seed
    return Commit(given.channel, config, first.state, used, first.hashes[0], *rest)


def with_less(given: Commit) -> Iterator[Commit]:
    """Definitions stay whole, since Fabric never has half of one."""
    yield from (replace(given, blocks=fewer) for fewer in with_fewer(given.blocks) if fewer)
    if 1 < len(given.blocks) <= SHORT:
        yield after_first_block(given)
    for index, block in enumerate(given.blocks):
        yield from (
            replace(given, blocks=replaced(given.blocks, index, rest)) for rest in with_fewer(block) if rest
        )
    if len(given.used_ids) > SHORT:
        yield from (replace(given, used_ids=fewer) for fewer in with_fewer(given.used_ids))
    if len(rows := [row for row in given.state if row.namespace != LIFECYCLE]) > SHORT:
        definitions = [row for row in given.state if row.namespace == LIFECYCLE]
        yield from (replace(given, state=(*definitions, *fewer)) for fewer in with_fewer(rows))


@cache
def recombinable() -> list[Commit]:
    """A config must stay alone in its block, and follow the one before."""
    files = (json.loads(path.read_bytes()) for path in sorted((VECTORS / "envelopes").glob("*.json")))
    cases = [convert(file["shared"] | vector["given"], Commit) for file in files for vector in file["vectors"]]
    return [
        given
        for given in cases
        if len(given.state) < _MOST_ROWS_RECOMBINED and sum(map(len, given.blocks)) > 1
        if all(
            not tx.is_config and len(tx.writes) < _MOST_ROWS_RECOMBINED
            for block in given.decoded()
            for tx in block.transactions
        )
    ]


def contract_defined_by(key: Key) -> str | None:
    match = key.namespace == LIFECYCLE and not key.collection and _DEFINITION_FIELD.fullmatch(key.name)
    return match[1].decode(errors="replace") if match else None


def missing_listings(given: Commit) -> tuple[StoredKey, ...]:
    """The metadata rows that format 1 left out, as it kept only the keys that the reference then looked at.

    One that a transaction reads or writes was kept, so if that is missing it did not exist.
    """
    transactions = [tx for block in given.decoded() for tx in block.transactions]
    reads = [read for tx in transactions for read in tx.reads]
    stored = dict(row.as_entry() for row in given.state)
    versions = {key: Position(0, 0) for tx in transactions for key in tx.written}
    versions |= {key: entry.version for key, entry in stored.items() if entry.version}
    kept = versions.keys() | {read.key for read in reads if isinstance(read, Read)}
    defined = {contract: version for key, version in versions.items() if (contract := contract_defined_by(key))}
    rows = KeyIndex[Entry]()
    for contract, version in defined.items():
        key, value = definition_listing(contract)
        if key not in kept:
            rows[key] = Entry(version, value)
    for keys in {read.keys for read in reads if not isinstance(read, Read)}:
        for key, _ in list(rows.within(keys)):
            del rows[key]
    return stored_keys(rows.items())


class Envelopes(Profile[Commit, Committed]):
    FORMAT = 2

    def migrated(self, given: Commit, expected: Committed) -> tuple[Commit, Committed]:
        added = missing_listings(given)
        before, after = (
            tuple(sorted((*rows, *added), key=lambda row: row.as_entry()[0]))
            for rows in (given.state, expected.state)
        )
        return replace(given, state=before), replace(expected, state=after)

    def run(self, adapter: Implementation, given: Commit, expected: Committed) -> None:
        found = adapter.ask(given, Committed)
        compare_codes(given.first_block, found.codes, expected.codes)
        compare_state(found.state, expected.state, lambda row: str(row.as_entry()[0]))
        if len(found.hashes) != len(expected.hashes):
            raise Nonconforming("shape", f"it gives {len(found.hashes)} hashes for {len(expected.hashes)} blocks")
        for number, (theirs, ours) in enumerate(
            zip(found.hashes, expected.hashes, strict=True), given.first_block
        ):
            for kind, right in asdict(ours).items():
                if (digest := getattr(theirs, kind)) != right:
                    raise Nonconforming(
                        f"{kind}-hash", f"block {number} has the {kind} hash {digest[:64]}, not {right}"
                    )

    def expect(self, given: Commit) -> Committed:
        return commit(given)[0]

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        return {Commit: lambda given: commit(given, variant, engine)[0]}

    def generate(self, random: Random) -> Commit:
        while True:
            source = random.choice(recombinable())
            kept = random.randrange(len(source.blocks))
            pool = [data for block in source.blocks[kept:] for data in block]
            drawn = random.choices(pool, k=random.randint(2, 6))
            cuts = [0, *(place for place in range(1, len(drawn)) if random.random() < 0.3), len(drawn)]
            blocks = (*source.blocks[:kept], *(tuple(drawn[start:end]) for start, end in pairwise(cuts)))
            given = replace(source, blocks=blocks, seed=random.randrange(2**16))
            if not out_of_scope(given):
                return given

    def stretches(self) -> Sequence[Stretch[Any]]:
        from eovkit.areas.validation.stretches_envelopes import STRETCHES  # which imports this module

        return STRETCHES

    def smaller(self, given: Commit) -> Iterator[Commit]:
        # Real Fabric answered a recorded case, even where a generator would not make it.
        recorded = out_of_scope(given)
        return (candidate for candidate in with_less(given) if out_of_scope(candidate) <= recorded)

    def size(self, given: Commit) -> int:
        return sum(map(len, given.blocks))

    def describe(self, given: Commit) -> list[str]:
        """Ids are left out of a long case, so that its filler reads alike."""
        is_long, counts = self.size(given) > SHORT, (len(given.state), len(given.used_ids))
        start = ["after {:,} rows of state and {:,} used ids".format(*counts)] if max(counts) > SHORT else []
        return start + abridged(
            f"{block.number}:{slot} "
            + ("" if is_long else f"{tx.tx_id[:8]} ")
            + (
                tx.defect.reason
                if tx.defect
                else "is a config"
                if tx.is_config
                else f"calls {name_text(tx.contract)}"
            )
            + f", with {len(tx.reads)} reads, {len(tx.written)} writes and {len(tx.endorsements)} endorsements"
            * bool(tx.contract)
            for block in given.decoded()
            for slot, tx in enumerate(block.transactions)
        )

    def require_fit(self, given: Commit, expected: Committed) -> None:
        require_code_for_each(given.blocks, expected.codes)

    def reseeded(self, given: Commit, seed: int) -> Commit:
        return replace(given, seed=seed)


_ABOUT = "Real envelopes get Fabric's codes, state and commit hashes: signatures, private data and all."
ENVELOPES = Envelopes("envelopes", _ABOUT, Commit, Committed, {Commit: Committed})
