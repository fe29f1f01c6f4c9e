"""The hash that chains each block's codes and net writes, by which peers can compare their state."""

from collections.abc import Mapping, Sequence
from hashlib import sha256

from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, Entry, Key
from eovkit.wire.encoding import big_endian, bytes_field, varint

_IS_DELETE = b"\x20\x01"  # field 4, true


def commit_hash(codes: Sequence[Code], updates: Mapping[Key, Entry], previous: bytes) -> bytes:
    """It starts at block 1, from an empty previous hash. Key policies and the config are not under it."""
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
        version = b"".join([bytes((len(part),)) + part for part in map(big_endian, entry.version or ())])
        fields += bytes_field(3, key.name) + (bytes_field(5, entry.value) or _IS_DELETE) + bytes_field(6, version)
        digest.update(bytes_field(1, fields))
    digest.update(previous)
    return digest.digest()
