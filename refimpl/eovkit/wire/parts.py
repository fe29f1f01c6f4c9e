"""A block as one peer has it, and how an organisation's parts make the whole block again."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.sparse.blocks import Header
from eovkit.wire.blocks import SIGNATURES_SLOT, RawBlock, block_from_message
from eovkit.wire.sparse_blocks import MAGIC, decode_sparse_block, header_of


class Part(Struct, frozen=True):
    header: Header
    signatures: bytes
    envelopes: Mapping[int, bytes]
    codes: bytes
    """One for each slot: NOT_VALIDATED where the transaction is another peer's."""
    judged: frozenset[int]


class Incomplete(InputError):
    """No part has some transaction's code."""


def is_sparse(message: bytes) -> bool:
    """A peer is sent either a sparse block or Fabric's Block message."""
    return message.startswith(MAGIC)


def opened(message: bytes) -> tuple[Header, bytes, Mapping[int, bytes]]:
    """The header, the orderers' signatures and the envelopes."""
    if is_sparse(message):
        block = decode_sparse_block(message)
        return block.header, block.signatures, block.bodies
    raw = block_from_message(message)
    return header_of(raw), raw.slot(SIGNATURES_SLOT), dict(enumerate(raw.envelopes))


def part_of(message: bytes, codes: Mapping[int, int], size: int) -> Part:
    header, signatures, envelopes = opened(message)
    listed = bytes(codes.get(slot, Code.NOT_VALIDATED) for slot in range(size))
    return Part(header, signatures, {slot: envelopes[slot] for slot in codes}, listed, frozenset(codes))


def joined(parts: Iterable[Part]) -> RawBlock:
    """The block as a full peer stores it, but for the commit hash."""
    first, *others = parts
    header, envelopes, codes = (
        first.header,
        dict(first.envelopes),
        {slot: first.codes[slot] for slot in first.judged},
    )
    for part in others:
        if (part.header, len(part.codes)) != (header, len(first.codes)):
            raise InputError(f"the peers have different blocks {header.number}")
        for slot in sorted(part.judged):
            mine = part.codes[slot], part.envelopes[slot]
            if (codes.setdefault(slot, mine[0]), envelopes.setdefault(slot, mine[1])) != mine:
                raise InputError(f"the peers disagree on transaction {header.number}:{slot}")
    slots = range(len(first.codes))
    if lacking := [slot for slot in slots if slot not in codes]:
        raise Incomplete(f"none of the peers has judged transaction {header.number}:{lacking[0]}")
    metadata = (first.signatures, b"", bytes(codes[slot] for slot in slots), b"", b"")
    return RawBlock(
        header.number, header.previous_hash, header.data_hash, tuple(envelopes[s] for s in slots), metadata
    )
