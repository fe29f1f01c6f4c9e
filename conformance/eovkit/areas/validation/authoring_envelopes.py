"""Vectors of `envelopes`: pieces of the ledgers that real Fabric recorded.

A ledger holds codes and commit hashes, but no states. Those come from running it, and are used only if that
run gives every recorded code and hash.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from eovkit.areas.validation.profile_envelopes import Commit, Committed, Hashes, contract_defined_by, stored_keys
from eovkit.checking.files import LEDGER, TRACES
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, Entry, Key
from eovkit.ledger.transaction import Block
from eovkit.storage.state import MemoryStore
from eovkit.suite.vectors import Vector
from eovkit.validation.dependencies import footprint_of
from eovkit.validation.serial import SerialValidator
from eovkit.wire.blocks import RawBlock, commit_hash
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.codec import FabricCodec, definition_keys
from eovkit.wire.envelopes import channel_of, decode_block

SOURCE = "a ledger recorded from Fabric v3.1.5"
_MORE_LEDGERS = TRACES.parent / "conformance" / "tests" / "ledgers"

# The ledger, its first and last block, and the vector's name and rule.
_MORE_PIECES = [
    ("block-to-live", 3, 10, "expiry", "Private data written in block n is last seen by block n + BTL + 1."),
    ("block-to-live", 6, 7, "expiry-of-stored-keys", "Private data that was stored earlier expires too."),
    ("fallbacks", 1, 4, "lifecycle", "With no LifecycleEndorsement policy, most organisations must endorse."),
    ("fallbacks", 5, 7, "implicit", "With no Endorsement policy, any member signs for its implicit collection."),
    ("removed-org", 3, 5, "former-member", "An organisation that has left can neither endorse nor submit."),
    ("empty-key", 4, 4, "empty-key", "The empty key can be read, and is the first of its namespace."),
    ("ranges", 4, 4, "summaries", "A range may record the top of a Merkle tree in place of its results."),
    ("ranges", 6, 7, "odd-ranges", "A write is a phantom only to the ranges and summaries that cover it."),
    ("policies", 3, 3, "references", "A policy or implicit collection that the config lacks is never met."),
    ("policies", 4, 7, "keys", "Private keys and key policies are endorsed and versioned as others are."),
    ("policies", 13, 13, "collection-gone", "A key's policy does not outlive its implicit collection."),
]


class RecordedBlock(NamedTuple):
    raw: RawBlock
    block: Block
    state: dict[Key, Entry]
    """After the block."""

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(Code(code).name for code in self.raw.recorded_codes())


class LedgerPiece(NamedTuple):
    """Some blocks in a row, and the keys that can matter to them."""

    name: str
    rule: str
    before: list[RecordedBlock]
    steps: list[RecordedBlock]

    def entries(self, step: RecordedBlock) -> list[tuple[Key, Entry]]:
        codec = FabricCodec()
        footprints = [footprint_of(tx, codec) for one in self.steps for tx in one.block.transactions]
        keys = {key for one in footprints for key in (*one.consulted, *one.written)}
        # A peer reads a definition whole, also when a block changes a part of it.
        keys.update(*[definition_keys(contract) for contract in set(map(contract_defined_by, keys)) if contract])
        ranges = {span for one in footprints for span in one.ranges}
        return [row for row in step.state.items() if row[0] in keys or any(a <= row[0] < b for a, b in ranges)]


def envelope_vectors() -> Iterator[Vector]:
    rule = "An organisation approves a definition in its implicit collection, and a majority commits it."
    yield vector_of("scripted", piece_of(LEDGER, "first-definition", rule, 1, 2))
    for piece, _ in scenarios():
        yield vector_of("scripted", piece)
    for ledger, first, last, name, rule in _MORE_PIECES:
        yield vector_of(ledger, piece_of(_MORE_LEDGERS / f"{ledger}.xz", name, rule, first, last))
    for trait, number in msgspec.json.decode((_MORE_LEDGERS / "campaign.json").read_bytes()).items():
        rule = f"Odd bytes are read as Go and Fabric read them. These have the campaign's trait {trait}."
        yield vector_of("campaign", piece_of(_MORE_LEDGERS / "campaign.xz", trait, rule, number, number))


def hashes_of(step: RecordedBlock) -> Hashes:
    return Hashes(step.raw.header_hash().hex(), step.raw.recorded_commit_hash().hex())


def vector_of(ledger: str, piece: LedgerPiece) -> Vector:
    """Those that start from one config share a file."""
    start, ids = piece.before[-1], {tx_id for step in piece.steps for tx_id in step.block.ids()}
    config = start.state[CONFIG_KEY]
    given = Commit(
        channel=channel_of(piece.before[0].raw),
        config=config.value,
        state=stored_keys(piece.entries(start)),
        used_ids=tuple(sorted(ids & {tx_id for step in piece.before for tx_id in step.block.ids()})),
        previous=hashes_of(start),
        first_block=len(piece.before),
        blocks=tuple(tuple(step.raw.envelopes) for step in piece.steps),
        seed=0,
    )
    expected = Committed(
        tuple(step.codes for step in piece.steps),
        tuple(map(hashes_of, piece.steps)),
        stored_keys(piece.entries(piece.steps[-1])),
    )
    assert config.version
    file = f"{ledger}-{config.version.block}" if config.version.block else ledger
    return Vector("envelopes", f"envelopes/{file}/{piece.name}", piece.rule, SOURCE, "fabric", given, expected)


@cache
def steps_of(ledger: Path) -> list[RecordedBlock]:
    raws, store, digest, steps = list(read_blocks(ledger)), MemoryStore(), b"", list[RecordedBlock]()
    validator = SerialValidator(store, FabricCodec())
    for raw in raws:
        validator.deliver(decode_block(raw, channel_of(raws[0])))
        outcome = validator.commit()
        digest = commit_hash(outcome.codes, outcome.updates, digest) if raw.number else b""
        linked = not steps or raw.previous_hash == steps[-1].raw.header_hash()
        if not linked or (bytes(outcome.codes), digest) != (raw.recorded_codes(), raw.recorded_commit_hash()):
            raise InputError(f"{ledger}: the reference disagrees with block {raw.number}")
        steps.append(RecordedBlock(raw, outcome.block, dict(store.entries())))
    return steps


def piece_of(ledger: Path, name: str, rule: str, first: int, last: int) -> LedgerPiece:
    steps = steps_of(ledger)
    return LedgerPiece(name, rule, steps[:first], steps[first : last + 1])


def scenarios() -> Iterator[tuple[LedgerPiece, Any]]:
    """Each named scenario of the shipped ledger, with its entry in scenarios.json."""
    for scenario in msgspec.json.decode(LEDGER.with_name("scenarios.json").read_bytes()):
        numbers, about = [tx["block"] for tx in scenario["txs"]], scenario["about"]
        name = scenario["name"].replace("/", "-")
        if scenario["name"].startswith("malformed/"):
            about = (
                f"an envelope gets the code of its first defect, here {name.partition('-')[2].replace('-', ' ')}"
            )
        yield piece_of(LEDGER, name, f"{about[0].upper()}{about[1:]}.", min(numbers), max(numbers)), scenario
