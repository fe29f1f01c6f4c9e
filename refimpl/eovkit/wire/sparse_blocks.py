"""A sparse block in bytes, how an orderer makes one, and how peers' parts make the whole block again.

docs/reference/sparse-blocks.md gives format 1. Each sparse block has exactly one encoding, so no byte
can change without changing what a peer checks.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from fabric_protos.common import common_pb2
from google.protobuf.message import DecodeError
from msgspec import Struct

from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.sparse.blocks import Header, SparseBlock, encode_label, sized, sparse_block_for
from eovkit.sparse.filters import Filter, Label, label_of
from eovkit.wire.blocks import SIGNATURES_SLOT, RawBlock, block_from_message
from eovkit.wire.blocks.files import MAX_BLOCK_BYTES
from eovkit.wire.blocks.integrity import as_labelled
from eovkit.wire.protobuf import unmarshal

MAGIC = b"eovkit sparse block "
FORMAT = 1
MAX_SLOTS = 2**16
MAX_NAMES = 2**20
"""Contract names, in the filter and all the labels together."""
MAX_SIGNATURE_BYTES = 2**20

_HASH_BYTES = 32
_ED25519_BYTES = 64


def filter_block(raw: RawBlock, wanted: Filter) -> bytes:
    """What any orderer sends, of a block that it stores, to a peer with this filter."""
    root, transactions = as_labelled(raw)
    labels = [*map(label_of, transactions)]
    if root != raw.data_hash:
        raise InputError(f"block {raw.number} cannot be filtered: its data hash is not the root of its trees")
    block = sparse_block_for(header_of(raw), raw.slot(SIGNATURES_SLOT), labels, raw.envelopes, wanted)
    message = encode_sparse_block(block)
    names = len(wanted.names) + sum(len(label.contracts) for label in labels)
    if len(message) > MAX_BLOCK_BYTES or len(labels) > MAX_SLOTS or names > MAX_NAMES:
        raise InputError(f"block {raw.number} is beyond the limits of a sparse block, and must be sent whole")
    return message


def header_of(raw: RawBlock) -> Header:
    return Header(raw.number, raw.previous_hash, raw.data_hash)


def encode_sparse_block(block: SparseBlock) -> bytes:
    def listed(items: Iterable[bytes]) -> bytes:
        parts = list(items)
        return len(parts).to_bytes(4) + b"".join(parts)

    header, applied = block.header, block.applied
    return b"".join(
        [
            MAGIC + bytes([FORMAT]),
            header.number.to_bytes(8) + header.previous_hash + header.data_hash,
            sized(block.signatures),
            bytes([applied.inverted]) + listed(map(sized, sorted(name.encode() for name in applied.names))),
            listed(map(encode_label, block.labels)),
            listed(slot.to_bytes(4) + sized(body) for slot, body in sorted(block.bodies.items())),
            listed(block.proof),
        ]
    )


def decode_sparse_block(message: bytes) -> SparseBlock:
    """Read a message, or raise InputError. Nothing in the result is verified yet."""
    if len(message) > MAX_BLOCK_BYTES:
        raise InputError(f"sparse block: has {len(message)} bytes, and the limit is {MAX_BLOCK_BYTES}")
    if not message.startswith(MAGIC):
        raise InputError("sparse block: at byte 0: not an eovkit sparse block")
    cursor = _Cursor(message, len(MAGIC))
    if (version := cursor.number(1, "the format")) != FORMAT:
        raise cursor.error(f"it has format {version}, and this eovkit reads {FORMAT}")
    header = Header(cursor.number(8, "the number"), cursor.hash(), cursor.hash())
    signatures = cursor.take(cursor.count("bytes of signatures", MAX_SIGNATURE_BYTES), "the signatures")
    if not are_canonical(signatures):
        raise cursor.error("the signatures are not encoded as an orderer encodes them")
    if (inverted := cursor.number(1, "the filter")) > 1:
        raise cursor.error(f"the filter is of the unknown kind {inverted}")
    applied = Filter(cursor.names(), bool(inverted))
    labels = tuple([Label(cursor.text("an id"), cursor.names()) for _ in range(cursor.count("labels", MAX_SLOTS))])
    if not labels:
        raise cursor.error("it has no label")
    bodies, slot = {}, -1
    for _ in range(cursor.count("bodies", len(labels))):
        before, slot = slot, cursor.number(4, "a slot")
        if not before < slot < len(labels):
            raise cursor.error(f"the slot {slot} is out of order, or has no label")
        bodies[slot] = cursor.chunk("a body")
    proof = tuple([cursor.hash() for _ in range(cursor.count("hashes", len(labels)))])
    if stray := len(cursor.take(len(message) - cursor.offset, "the rest")):
        raise cursor.error(f"{stray} stray bytes follow the proof")
    return SparseBlock(header, signatures, applied, labels, bodies, proof)


def are_canonical(signatures: bytes) -> bool:
    """Protobuf and Go's DER reader overlook extra bytes, and a signature does not say where its parts meet."""

    def plain(kind: Any, data: bytes) -> Any:
        message = unmarshal(kind, data)
        message.DiscardUnknownFields()
        if message.SerializeToString() != data:
            raise ValueError
        return message

    try:
        for entry in plain(common_pb2.Metadata, signatures).signatures:
            plain(common_pb2.SignatureHeader, entry.signature_header)
            plain(common_pb2.IdentifierHeader, entry.identifier_header)
            if entry.signature_header and entry.identifier_header:
                return False
            if len(entry.signature) != _ED25519_BYTES:
                decode_dss_signature(entry.signature)
    except (DecodeError, ValueError):
        return False
    return True


class _Cursor:
    def __init__(self, message: bytes, offset: int) -> None:
        self.message = message
        self.start = self.offset = offset
        self.names_left = MAX_NAMES

    def error(self, cause: str) -> InputError:
        """Its place is the field last read."""
        return InputError(f"sparse block: at byte {self.start}: {cause}")

    def take(self, size: int, what: str) -> bytes:
        self.start, self.offset = self.offset, self.offset + size
        if self.offset > len(self.message):
            raise self.error(f"the message ends within {what}")
        return self.message[self.start : self.offset]

    def number(self, size: int, what: str) -> int:
        return int.from_bytes(self.take(size, what))

    def count(self, what: str, limit: int) -> int:
        if (count := self.number(4, f"the count of {what}")) > limit:
            raise self.error(f"it claims {count} {what}, and the limit is {limit}")
        return count

    def hash(self) -> bytes:
        return self.take(_HASH_BYTES, "a hash")

    def chunk(self, what: str) -> bytes:
        return self.take(self.number(4, what), what)

    def text(self, what: str) -> str:
        try:
            return self.chunk(what).decode()
        except UnicodeDecodeError:
            raise self.error(f"{what} is not UTF-8") from None

    def names(self) -> frozenset[str]:
        count = self.count("more contract names", self.names_left)
        self.names_left -= count
        names = [self.text("a contract's name") for _ in range(count)]
        # Code points sort as their UTF-8 bytes do.
        if any(one >= other for one, other in pairwise(names)):
            raise self.error("contract names are repeated or out of order")
        return frozenset(names)


class Part(Struct, frozen=True):
    """A block as one peer has it."""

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


def open_block_message(message: bytes) -> tuple[Header, bytes, Mapping[int, bytes]]:
    """The header, the orderers' signatures and the envelopes."""
    if is_sparse(message):
        block = decode_sparse_block(message)
        return block.header, block.signatures, block.bodies
    raw = block_from_message(message)
    return header_of(raw), raw.slot(SIGNATURES_SLOT), dict(enumerate(raw.envelopes))


def part_of(message: bytes, codes: Mapping[int, int], size: int) -> Part:
    header, signatures, envelopes = open_block_message(message)
    listed = bytes(codes.get(slot, Code.NOT_VALIDATED) for slot in range(size))
    return Part(header, signatures, {slot: envelopes[slot] for slot in codes}, listed, frozenset(codes))


def join_parts(parts: Iterable[Part]) -> RawBlock:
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
