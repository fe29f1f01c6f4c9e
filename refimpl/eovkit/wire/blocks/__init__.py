"""A block as Fabric stores and sends it: its header, envelopes and metadata.

The header chains the blocks, and its data hash covers the envelopes. The metadata is under neither hash. It holds
the orderers' signatures, and what each peer adds: its codes and its commit hash.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import chain, islice

from fabric_protos.common import common_pb2
from google.protobuf.message import DecodeError
from msgspec import Struct

from eovkit.ledger.state import CONFIG_KEY, Entry, Key
from eovkit.ledger.transaction import Signature
from eovkit.wire.der import OCTET_STRING, SEQUENCE, big_endian, der, der_integer
from eovkit.wire.protobuf import (
    BYTES,
    Field,
    bytes_field,
    fields_of,
    if_plain,
    read_varint,
    tag,
    unmarshal,
    varint,
)

SIGNATURES_SLOT, CODES_SLOT, COMMIT_HASH_SLOT = 0, 2, 4

MAX_TRANSACTIONS = 100_000
"""In one block. Fabric's largest message holds a third as many."""

_IS_DELETE = b"\x20\x01"  # field 4, true


class PastLimit(ValueError):
    """Input that may be sound, and is too large to take on."""

    @staticmethod
    def of_transactions() -> "PastLimit":
        return PastLimit(f"a block has more than the limit of {MAX_TRANSACTIONS:,} transactions")


class RawBlock(Struct, frozen=True):
    number: int
    previous_hash: bytes
    data_hash: bytes
    envelopes: tuple[bytes, ...]
    metadata: tuple[bytes, ...]
    """Under neither hash, since each peer adds its own codes."""

    def header(self) -> bytes:
        hashes = der(OCTET_STRING, self.previous_hash) + der(OCTET_STRING, self.data_hash)
        return der(SEQUENCE, der_integer(self.number) + hashes)

    def header_hash(self) -> bytes:
        return sha256(self.header()).digest()

    def computed_data_hash(self) -> bytes:
        return flat_hash(self.envelopes)

    def slot(self, index: int) -> bytes:
        return self.metadata[index] if index < len(self.metadata) else b""

    def recorded_codes(self) -> bytes:
        """One byte for each transaction. An orderer records none."""
        return self.slot(CODES_SLOT)

    def recorded_commit_hash(self) -> bytes:
        """Empty if there is none. A slot that does not parse comes back whole, and so matches no hash."""
        try:
            return bytes(unmarshal(common_pb2.Metadata, self.slot(COMMIT_HASH_SLOT)).value)
        except DecodeError:
            return self.slot(COMMIT_HASH_SLOT)

    def signatures(self, consenters: Mapping[int, bytes]) -> list[Signature]:
        """The orderers' signatures, or none if they do not parse. BFT orderers sign by number."""
        try:
            metadata = unmarshal(common_pb2.Metadata, self.slot(SIGNATURES_SLOT))
            signatures = []
            for entry in metadata.signatures:
                if header := entry.signature_header:
                    signer = unmarshal(common_pb2.SignatureHeader, header).creator
                else:
                    header = entry.identifier_header
                    signer = consenters.get(unmarshal(common_pb2.IdentifierHeader, header).identifier, b"")
                signatures.append(Signature(signer, metadata.value + header + self.header(), entry.signature))
        except DecodeError:
            return []
        return signatures


def flat_hash(envelopes: Sequence[bytes]) -> bytes:
    """Fabric's data hash. A channel with sparse blocks has another: see integrity.py."""
    return sha256(b"".join(envelopes)).digest()


def block_from_message(data: bytes) -> RawBlock:
    """Read a Block message, as `peer channel fetch` writes it."""
    try:
        if len(data) > 2 * MAX_TRANSACTIONS and has_too_many_fields(data):
            raise PastLimit.of_transactions()
        block = unmarshal(common_pb2.Block, data)
    except DecodeError:
        raise ValueError("it does not parse as a block") from None
    if not (block.HasField("header") and block.HasField("data") and block.HasField("metadata")):
        raise ValueError("the block lacks its header, data or metadata")
    header = block.header
    envelopes, metadata = tuple(block.data.data), tuple(block.metadata.metadata)
    return RawBlock(header.number, header.previous_hash, header.data_hash, envelopes, metadata)


def has_too_many_fields(data: bytes) -> bool:
    """Counts before protobuf parses, since that spends many bytes of memory on each empty envelope."""

    def inner_fields(part: Field) -> Iterable[Field]:
        number, wire_type, value, _ = part
        return fields_of(value) if number <= 3 and wire_type == BYTES else ()

    every_field = (field for part in fields_of(data) for field in chain([part], inner_fields(part)))
    return any(islice(every_field, MAX_TRANSACTIONS + 20, None))  # the header and the metadata have some too


def message_of(block: RawBlock) -> bytes:
    """The Block message."""
    header = {"number": block.number, "previous_hash": block.previous_hash, "data_hash": block.data_hash}
    message = common_pb2.Block(
        header=header, data={"data": block.envelopes}, metadata={"metadata": block.metadata}
    )
    return bytes(message.SerializeToString())


def block_from_record(record: bytes) -> RawBlock:
    """Read one record of a block file. It is not a Block message, and its data hash comes first."""
    offset = 0

    def number() -> int:
        nonlocal offset
        value, offset = read_varint(record, offset)
        return value

    def chunk() -> bytes:
        nonlocal offset
        size = number()
        offset += size
        if offset > len(record):
            raise EOFError("a field runs past the end of its block")
        return record[offset - size : offset]

    def chunks() -> tuple[bytes, ...]:
        count = number()
        listed = tuple([chunk() for _ in range(min(count, MAX_TRANSACTIONS + 1))])
        if count > MAX_TRANSACTIONS:
            raise PastLimit.of_transactions()
        return listed

    block_number, data_hash, previous_hash = number(), chunk(), chunk()
    if len(data_hash) != sha256().digest_size:
        raise ValueError("what stands there is no block header")
    envelopes, metadata = chunks(), chunks()
    if offset != len(record):
        raise ValueError(f"{len(record) - offset} stray bytes follow the block's metadata")
    return RawBlock(block_number, previous_hash, data_hash, envelopes, metadata)


def record_of(block: RawBlock) -> bytes:
    """The block as it stands in a block file, with its length before it."""

    def chunk(data: bytes) -> bytes:
        return varint(len(data)) + data

    parts = [varint(block.number), chunk(block.data_hash), chunk(block.previous_hash)]
    for listed in (block.envelopes, block.metadata):
        parts += [varint(len(listed)), *map(chunk, listed)]
    return chunk(b"".join(parts))


def envelope_problem(data: bytes) -> str:
    """Why Fabric would refuse a block that holds these bytes as a transaction, if it would.

    The data hash covers the envelopes without their lengths. So unless each is exactly one envelope,
    bytes could move from one to the next and leave the hash as it was.
    """
    if (envelope := if_plain(common_pb2.Envelope, data)) is not None and envelope.signature and envelope.payload:
        return ""
    try:
        payload, signature, unknown = envelope_parts(data)
    except DecodeError:
        return "does not parse as an envelope: it is damaged, or has trailing bytes"
    if not payload or not signature:
        return "has no payload" if not payload else "has no signature"
    plain = envelope_of(payload, signature, unknown)
    if len(plain) < len(data):
        return f"has {len(data) - len(plain)} trailing bytes"
    return "" if plain == data else "is not encoded as Fabric encodes it"


def envelope_parts(data: bytes) -> tuple[bytes, bytes, bytes]:
    """Its payload, its signature, and its unknown fields, of which Go keeps all but the spelling of the tags."""
    known, unknown = {1: b"", 2: b""}, bytearray()
    for number, wire_type, value, spelling in fields_of(data):
        if number in known and wire_type == BYTES:
            known[number] = value
        else:
            unknown += tag(number, wire_type) + spelling
    return bytes(known[1]), bytes(known[2]), bytes(unknown)


def envelope_of(payload: bytes, signature: bytes, unknown: bytes) -> bytes:
    return bytes_field(1, payload) + bytes_field(2, signature) + unknown


def commit_hash(codes: Sequence[int], updates: Mapping[Key, Entry], previous: bytes) -> bytes:
    """The hash that chains each block's codes and net writes, by which peers can compare their state.

    It starts at block 1, from an empty previous hash. Key policies and the config are not under it.
    """
    digest = sha256(varint(len(codes)) + bytes(codes))
    namespace = collection = ""
    for key in sorted(updates.keys() - {CONFIG_KEY}):
        entry = updates[key]
        # A namespace or collection is named only on its first entry.
        fields = b""
        if key.namespace != namespace:
            namespace, collection = key.namespace, ""
            fields += bytes_field(1, namespace.encode())
        if key.collection != collection:
            collection = key.collection
            fields += bytes_field(2, collection.encode())
        version = b"".join(map(_sized, entry.version or ()))
        fields += bytes_field(3, key.name) + (bytes_field(5, entry.value) or _IS_DELETE) + bytes_field(6, version)
        digest.update(bytes_field(1, fields))
    digest.update(previous)
    return digest.digest()


@lru_cache(maxsize=1024)
def _sized(number: int) -> bytes:
    """As Fabric writes each half of a version: a byte of length, and then the number."""
    return bytes((len(digits := big_endian(number)),)) + digits
