"""Walks two ledgers of one channel side by side, to where they part."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from eovkit.forensics.forks import SIDES, Fork, Side, adjudged, fork_between
from eovkit.forensics.reading import LedgerReader, Record
from eovkit.forensics.report import Unread
from eovkit.forensics.sources import Progress, no_progress, opened_ledger
from eovkit.ledger.errors import InputError

Relation: TypeAlias = Literal["same", "behind", "forked"]


class Extent(Struct):
    first_block: int
    last_block: int
    damage: str | None = None
    unread: list[Unread] = field(default_factory=list)


class Comparison(Struct, frozen=True):
    channel: str
    result: Relation
    behind: Side | None
    compared_blocks: int
    compared_codes: bool
    """Whether both sides record codes. An orderer's does not."""
    a: Extent
    b: Extent
    fork: Fork | None


def diff(
    a: Path | str, b: Path | str, *, channel: str | None = None, on_progress: Progress = no_progress
) -> Comparison:
    """Only the blocks that both hold are compared. They are validated only if they differ."""
    with opened_ledger(a, channel) as first, opened_ledger(b, channel) as second:
        readers = first.reader(on_progress), second.reader()
        extents, fork, count, with_codes = (Extent(-1, -1), Extent(-1, -1)), None, 0, False
        if readers[0].channel != readers[1].channel:
            raise InputError(f"{a} holds the channel {readers[0].channel}, and {b} holds {readers[1].channel}")
        agreed = -1
        for ours, theirs in side_by_side(*map(measured, readers, extents)):
            if ours and theirs and not fork:
                count += 1
                with_codes |= bool(ours.block.number and ours.codes and theirs.codes)
                if fork := fork_between(ours, theirs):
                    fork = replace(fork, may_be_earlier=fork.block != agreed + 1)
                    fork = adjudged(fork, (ours, theirs), (first, second))
                agreed = ours.block.number
        for extent, reader in zip(extents, readers, strict=True):
            extent.damage, extent.unread = reader.damage, reader.copies.unread
    if not count:
        held = [
            f"{path} has blocks {one.first_block} to {one.last_block}"
            for path, one in zip((a, b), extents, strict=True)
        ]
        raise InputError(f"{held[0]}, and {held[1]}, so they have no block in common")
    lead = extents[0].last_block - extents[1].last_block
    behind = SIDES[lead > 0] if lead else None
    result: Relation = "forked" if fork else "behind" if behind else "same"
    return Comparison(readers[0].channel, result, None if fork else behind, count, with_codes, *extents, fork)


def measured(reader: LedgerReader, extent: Extent) -> Iterator[Record]:
    for record in reader:
        extent.first_block = record.block.number if extent.first_block < 0 else extent.first_block
        extent.last_block = record.block.number
        yield record


def side_by_side(
    first: Iterator[Record], second: Iterator[Record]
) -> Iterator[tuple[Record | None, Record | None]]:
    ours, theirs = next(first, None), next(second, None)
    while numbers := [record.block.number for record in (ours, theirs) if record]:
        due = [record if record and record.block.number == min(numbers) else None for record in (ours, theirs)]
        yield due[0], due[1]
        ours, theirs = next(first, None) if due[0] else ours, next(second, None) if due[1] else theirs
