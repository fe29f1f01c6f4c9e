"""How Fabric spells keys, versions and key policies. Snapshots, LevelDB and CouchDB share these.

Each function raises ValueError for bytes that Fabric would not have written.
"""

from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.state import Entry, Position
from eovkit.wire.envelopes.rwsets import policy_in
from eovkit.wire.protobuf import fields_in, unmarshal


def byte_fields(message: bytes, count: int) -> list[bytes]:
    """The first fields of one of Fabric's internal messages, which hold only bytes."""
    fields = [b""] * count
    try:
        for number, value in fields_in(message):
            if number <= count and not isinstance(value, int):
                fields[number - 1] = bytes(value)
    except DecodeError:
        raise ValueError("a record does not parse") from None
    return fields


def version_in(data: bytes) -> Position:
    """Two big-endian numbers, each after a byte that gives its length."""
    middle = 1 + data[0] if data else 0
    if not 0 < middle < len(data) or max(data[0], data[middle]) > 8 or len(data) <= middle + data[middle]:
        raise ValueError("a version does not parse")
    return Position(int.from_bytes(data[1:middle]), int.from_bytes(data[middle + 1 : middle + 1 + data[middle]]))


def entry_of(version: bytes, value: bytes, metadata: bytes) -> Entry:
    try:
        policy = metadata and policy_in(unmarshal(kv_rwset_pb2.KVMetadataWrite, metadata).entries)
    except DecodeError:
        raise ValueError("a key's metadata does not parse") from None
    return Entry(version_in(version), value, policy or b"")
