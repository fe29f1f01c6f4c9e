"""Fabric's read-write set: what a transaction read, wrote and changed of key policies, to and from its bytes.

Private keys are decoded, by their hashes. Only public keys are encoded.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

from fabric_protos.ledger.rwset import rwset_pb2
from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2
from msgspec import Struct, field
from msgspec.structs import replace

from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read
from eovkit.wire.protobuf import unmarshal

_HASH_OF_NOTHING = sha256().digest()
_UNNAMED = "$"
"""Fabric takes a write to a collection without a name as a public one, but looks for a read where none can be."""


SUMMARY_DEGREE = 50


class ReadWriteSet(Struct):
    namespaces: list[str] = field(default_factory=list)
    reads: list[Read | RangeRead] = field(default_factory=list)
    writes: dict[Key, bytes] = field(default_factory=dict)
    policies: dict[Key, bytes] = field(default_factory=dict)
    oddity: str = ""
    """Something forged, for which Fabric's result is an accident of its code."""

    def put(self, table: dict[Key, bytes], key: Key, value: bytes) -> None:
        if key in table:
            self.oddity = f"it writes the key {key} twice"
        table[key] = value


def decode_rwset(data: bytes) -> ReadWriteSet:
    """Raises protobuf's DecodeError if any part does not parse."""
    rwset = ReadWriteSet()
    for part in unmarshal(rwset_pb2.TxReadWriteSet, data).ns_rwset:
        rwset.namespaces.append(part.namespace)
        add_public(rwset, part.namespace, unmarshal(kv_rwset_pb2.KVRWSet, part.rwset))
        for private in part.collection_hashed_rwset:
            hashed = unmarshal(kv_rwset_pb2.HashedRWSet, private.hashed_rwset)
            add_private(rwset, part.namespace, private.collection_name, hashed)
    return rwset


def add_public(rwset: ReadWriteSet, namespace: str, public: Any) -> None:
    rwset.reads += public_reads(namespace, public.reads)
    for scan in public.range_queries_info:
        results: tuple[Read, ...] | RangeSummary
        if scan.HasField("reads_merkle_hashes"):
            summary = scan.reads_merkle_hashes
            results = RangeSummary(summary.max_degree, summary.max_level, tuple(summary.max_level_hashes))
        else:
            results = tuple(public_reads(namespace, scan.raw_reads.kv_reads))
        start, end = scan.start_key.encode(), scan.end_key.encode()
        rwset.reads += ranges_of(RangeRead(namespace, start, end, scan.itr_exhausted, results))
    for write in public.writes:
        rwset.put(rwset.writes, Key(namespace, "", write.key.encode()), b"" if write.is_delete else write.value)
    for write in public.metadata_writes:
        rwset.put(rwset.policies, Key(namespace, "", write.key.encode()), policy_in(write.entries))


def ranges_of(scan: RangeRead) -> list[RangeRead]:
    """After an unexhausted range Fabric fetches its end key, even the empty one that means "no end"."""
    if scan.exhausted or scan.end or isinstance(scan.results, RangeSummary):
        return [scan]
    fetched = tuple(read for read in scan.results[-1:] if not read.key.name)
    before = scan.results[: len(scan.results) - len(fetched)]
    return [replace(scan, results=before), RangeRead(scan.namespace, b"", b"\0", True, fetched)]


def add_private(rwset: ReadWriteSet, namespace: str, collection: str, hashed: Any) -> None:
    if not collection:
        rwset.oddity = "it uses a collection without a name"
    for read in hashed.hashed_reads:
        rwset.reads.append(Read(Key(namespace, collection or _UNNAMED, read.key_hash), version_of(read)))
    for write in hashed.hashed_writes:
        deletes = write.is_delete or write.value_hash == _HASH_OF_NOTHING
        rwset.put(rwset.writes, Key(namespace, collection, write.key_hash), b"" if deletes else write.value_hash)
    for write in hashed.metadata_writes:
        rwset.put(rwset.policies, Key(namespace, collection, write.key_hash), policy_in(write.entries))


def public_reads(namespace: str, reads: Iterable[Any]) -> list[Read]:
    return [Read(Key(namespace, "", read.key.encode()), version_of(read)) for read in reads]


def version_of(read: Any) -> Position | None:
    if not read.HasField("version"):
        return None
    version = read.version
    return Position(version.block_num, version.tx_num)


def policy_in(entries: Iterable[Any]) -> bytes:
    """A metadata write replaces all of a key's metadata, of which only the policy matters here."""
    return bytes({entry.name: entry.value for entry in entries}.get("VALIDATION_PARAMETER", b""))


def encode_rwset(
    reads: Iterable[Read | RangeRead], writes: Mapping[Key, bytes], policies: Mapping[Key, bytes]
) -> bytes:
    """Writes go in key order, so that endorsers that agree give the same bytes."""
    parts: dict[str, Any] = defaultdict(kv_rwset_pb2.KVRWSet)
    for read in reads:
        if isinstance(read, Read):
            parts[read.namespace].reads.add(**read_fields(read))
        else:
            parts[read.namespace].range_queries_info.add(**range_fields(read))
    for key, value in sorted(writes.items()):
        parts[key.namespace].writes.add(key=key.name, value=value, is_delete=not value)
    for key, policy in sorted(policies.items()):
        entries = parts[key.namespace].metadata_writes.add(key=key.name).entries
        entries.add(name="VALIDATION_PARAMETER", value=policy)
    rwset = rwset_pb2.TxReadWriteSet()
    for namespace in sorted(parts):
        rwset.ns_rwset.add(namespace=namespace, rwset=parts[namespace].SerializeToString())
    return bytes(rwset.SerializeToString())


def read_fields(read: Read) -> dict[str, Any]:
    version = read.version and {"block_num": read.version.block, "tx_num": read.version.slot}
    return {"key": read.key.name, "version": version}


def range_fields(scan: RangeRead) -> dict[str, Any]:
    fields = {"start_key": scan.start, "end_key": scan.end, "itr_exhausted": scan.exhausted}
    results = scan.results
    if not isinstance(results, RangeSummary):
        results = summarize(results, SUMMARY_DEGREE) or results
    if isinstance(results, RangeSummary):
        summary = {"max_degree": results.degree, "max_level": results.level, "max_level_hashes": results.hashes}
        return fields | {"reads_merkle_hashes": summary}
    return fields | {"raw_reads": {"kv_reads": list(map(read_fields, results))}}


def summarize(results: Sequence[Read], degree: int) -> RangeSummary | None:
    """Hash the results in groups of degree + 1, and those hashes likewise, until few enough are left."""
    if len(results) <= degree or degree < 2:
        return None
    size, level = degree + 1, 1
    hashes = [hash_of_reads(results[start : start + size]) for start in range(0, len(results), size)]
    while len(hashes) > degree:
        groups = [hashes[start : start + size] for start in range(0, len(hashes), size)]
        hashes = [group[0] if len(group) == 1 else sha256(b"".join(group)).digest() for group in groups]
        level += 1
    return RangeSummary(degree, level, tuple(hashes))


def hash_of_reads(reads: Sequence[Read]) -> bytes:
    message = kv_rwset_pb2.QueryReads()
    for read in reads:
        block, slot = read.version or (0, 0)
        message.kv_reads.add(key=read.key.name, version=kv_rwset_pb2.Version(block_num=block, tx_num=slot))
    return sha256(message.SerializeToString()).digest()
