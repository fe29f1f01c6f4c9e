"""Pieces of the ledgers that real Fabric recorded.

A ledger holds codes and commit hashes, but no states. Those come from running it, and are used only if that
run gives every recorded code and hash.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from eovkit.checking.locations import LEDGER
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Entry, Key
from eovkit.ledger.transaction import Block
from eovkit.storage.state import MemoryStore
from eovkit.validation.dependencies import footprint_of
from eovkit.validation.serial import SerialValidator
from eovkit.wire.blocks import RawBlock, commit_hash
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import channel_of, decode_block


class Step(NamedTuple):
    raw: RawBlock
    block: Block
    state: dict[Key, Entry]
    """After the block."""

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(Code(code).name for code in self.raw.recorded_codes())


class Piece(NamedTuple):
    """Some blocks in a row, and the keys that can matter to them."""

    name: str
    rule: str
    before: list[Step]
    steps: list[Step]

    def entries(self, step: Step) -> list[tuple[Key, Entry]]:
        codec = FabricCodec()
        footprints = [footprint_of(tx, codec) for one in self.steps for tx in one.block.transactions]
        keys = {key for one in footprints for key in (*one.consulted, *one.written)}
        ranges = {span for one in footprints for span in one.ranges}
        return [row for row in step.state.items() if row[0] in keys or any(a <= row[0] < b for a, b in ranges)]


@cache
def steps_of(ledger: Path) -> list[Step]:
    raws, store, digest, steps = list(read_blocks(ledger)), MemoryStore(), b"", list[Step]()
    validator = SerialValidator(store, FabricCodec())
    for raw in raws:
        validator.deliver(decode_block(raw, channel_of(raws[0])))
        outcome = validator.commit()
        digest = commit_hash(outcome.codes, outcome.updates, digest) if raw.number else b""
        linked = not steps or raw.previous_hash == steps[-1].raw.header_hash()
        if not linked or (bytes(outcome.codes), digest) != (raw.recorded_codes(), raw.recorded_commit_hash()):
            raise InputError(f"{ledger}: the reference disagrees with block {raw.number}")
        steps.append(Step(raw, outcome.block, dict(store.entries())))
    return steps


def piece_of(ledger: Path, name: str, rule: str, first: int, last: int) -> Piece:
    steps = steps_of(ledger)
    return Piece(name, rule, steps[:first], steps[first : last + 1])


def scenarios() -> Iterator[tuple[Piece, Any]]:
    """Each named scenario of the shipped ledger, with its entry in scenarios.json."""
    for scenario in msgspec.json.decode(LEDGER.with_name("scenarios.json").read_bytes()):
        numbers, about = [tx["block"] for tx in scenario["txs"]], scenario["about"]
        name = scenario["name"].replace("/", "-")
        if scenario["name"].startswith("malformed/"):
            about = (
                f"an envelope gets the code of its first defect, here {name.partition('-')[2].replace('-', ' ')}"
            )
        yield piece_of(LEDGER, name, f"{about[0].upper()}{about[1:]}.", min(numbers), max(numbers)), scenario
