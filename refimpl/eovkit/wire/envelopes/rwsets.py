"""Fabric's read-write set: what a transaction read, wrote and changed of key policies, to and from its bytes.

Private keys are decoded, by their hashes. Only public keys are encoded.
A repeated field is looped over as a slice, which is quicker: protobuf ends its own loops with an exception.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from fabric_protos.ledger.rwset import rwset_pb2
from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2
from msgspec import Struct, field
from msgspec.structs import replace

from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read, RefusedWrite, Signature, Transaction
from eovkit.wire.envelopes.couchdb import refusal_of
from eovkit.wire.envelopes.names import aliased_range, aliased_read, is_plain
from eovkit.wire.protobuf import bytes_field, unmarshal, varint

_HASH_OF_NOTHING = sha256().digest()

SUMMARY_DEGREE = 50

_PUT, _SET_METADATA, _CLEAR_METADATA, _DELETE = 1, 2, 4, 8
"""Fabric's flags for what a transaction does to a key."""


class NetWrites(NamedTuple):
    """The fields of a Transaction that have these names."""

    writes: dict[Key, bytes]
    policies: dict[Key, bytes]
    named_policies: tuple[Key, ...] | None
    odd_writes: bool


class ReadWriteSet(Struct):
    namespaces: list[str] = field(default_factory=list)
    reads: list[Read | RangeRead] = field(default_factory=list)
    values: list[tuple[Key, bytes]] = field(default_factory=list)
    """As listed. An empty one is a delete."""
    metadata: list[tuple[Key, bytes | None]] = field(default_factory=list)
    """The policy in each metadata write, or None for one without entries."""
    has_unnamed_collection: bool = False
    refused_write: RefusedWrite | None = None

    def in_call(
        self, tx_id: str, contract: str, creator: Signature | None, response: bytes, endorsements: Sequence[Any]
    ) -> Transaction:
        """The sound transaction that has this read-write set in its `response`."""
        signed = [Signature(signer := one.endorser, response + signer, one.signature) for one in endorsements[:]]
        writes, policies, named_policies, odd_writes = self.net_writes()
        return Transaction(
            tx_id,
            contract,
            creator,
            tuple(signed),
            tuple(self.reads),
            writes,
            policies,
            odd_writes=odd_writes,
            named_policies=named_policies,
            refused_write=self.refused_write,
        )

    def net_writes(self) -> NetWrites:
        writes, policies = dict(self.values), {key: policy or b"" for key, policy in self.metadata}
        if len(writes) == len(self.values) and len(policies) == len(self.metadata):
            return NetWrites(writes, policies, None, self.has_unnamed_collection)
        writes, changed = self._summed()
        return NetWrites(writes, changed, None if changed.keys() == policies.keys() else tuple(policies), True)

    def _summed(self) -> tuple[dict[Key, bytes], dict[Key, bytes]]:
        """Fabric adds up a key's flags in one byte (tx_ops.go), so that a repeated one carries into the next."""
        sums = Counter[Key]()
        for key, value in self.values:
            sums[key] += _PUT if value else _DELETE
        for key, policy in self.metadata:
            sums[key] += _CLEAR_METADATA if policy is None else _SET_METADATA
        last_value = {key: value for key, value in self.values if value}
        last_policy = {key: policy for key, policy in self.metadata if policy is not None}

        writes, policies = {}, {}
        for key, total in sums.items():
            flags = total % 256
            if flags & _DELETE:
                writes[key] = b""
            elif flags <= _PUT:
                writes[key] = last_value.get(key, b"")
            else:
                policies[key] = last_policy.get(key, b"")
                if flags & _PUT and flags & (_SET_METADATA | _CLEAR_METADATA):
                    writes[key] = last_value[key]
        return writes, policies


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
    reads, plain = public_reads(namespace, public.reads[:]), is_plain(namespace)
    rwset.reads += reads if plain else map(aliased_read, reads)
    for scan in public.range_queries_info[:]:
        results: tuple[Read, ...] | RangeSummary
        if scan.HasField("reads_merkle_hashes"):
            summary = scan.reads_merkle_hashes
            results = RangeSummary(summary.max_degree, summary.max_level, tuple(summary.max_level_hashes))
        else:
            results = tuple(public_reads(namespace, scan.raw_reads.kv_reads))
        start, end = scan.start_key.encode(), scan.end_key.encode()
        listed = RangeRead(namespace, start, end, scan.itr_exhausted, results)
        rwset.reads += ranges_of(listed) if plain else [aliased_range(listed)]
    for write in public.writes[:]:
        key, value = Key(namespace, "", write.key.encode()), write.value
        rwset.values.append((key, b"" if write.is_delete else value))
        rwset.refused_write = rwset.refused_write or refusal_of(key, value)
    for write in public.metadata_writes[:]:
        rwset.metadata.append((Key(namespace, "", write.key.encode()), policy_in(write.entries)))


def ranges_of(scan: RangeRead) -> list[RangeRead]:
    """After an unexhausted range Fabric fetches its end key, even the empty one that means "no end"."""
    if scan.exhausted or scan.end:
        return [scan]
    if isinstance(scan.results, RangeSummary):
        return [replace(scan, last=Key(scan.namespace, "", b""))]
    fetched = tuple(read for read in scan.results[-1:] if not read.key.name)
    before = scan.results[: len(scan.results) - len(fetched)]
    return [replace(scan, results=before), RangeRead(scan.namespace, b"", b"\0", True, fetched)]


def add_private(rwset: ReadWriteSet, namespace: str, collection: str, hashed: Any) -> None:
    """Fabric takes a write to a collection without a name as a public one, but not a read."""
    rwset.has_unnamed_collection |= not collection
    plain = bool(collection) and is_plain(namespace) and "\0" not in collection
    for listed in hashed.hashed_reads:
        read = Read(Key(namespace, collection, listed.key_hash), version_of(listed))
        rwset.reads.append(read if plain else aliased_read(read, hashed=True))
    for write in hashed.hashed_writes:
        deletes = write.is_delete or write.value_hash == _HASH_OF_NOTHING
        rwset.values.append((Key(namespace, collection, write.key_hash), b"" if deletes else write.value_hash))
    for write in hashed.metadata_writes:
        rwset.metadata.append((Key(namespace, collection, write.key_hash), policy_in(write.entries)))


def purges_in(data: bytes) -> set[Key]:
    return {
        Key(part.namespace, private.collection_name, write.key_hash)
        for part in unmarshal(rwset_pb2.TxReadWriteSet, data).ns_rwset
        for private in part.collection_hashed_rwset
        for write in unmarshal(kv_rwset_pb2.HashedRWSet, private.hashed_rwset).hashed_writes
        if write.is_purge
    }


def public_reads(namespace: str, reads: Iterable[Any]) -> list[Read]:
    return [Read(Key(namespace, "", read.key.encode()), version_of(read)) for read in reads]


def version_of(read: Any) -> Position | None:
    if not read.HasField("version"):
        return None
    version = read.version
    return Position(version.block_num, version.tx_num)


def policy_in(entries: Sequence[Any]) -> bytes | None:
    """A metadata write replaces all of a key's metadata, of which only the policy matters here."""
    if not entries:
        return None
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
    return fields | {"raw_reads": {"kv_reads": list(map(read_fields, results))} if results else None}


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
    """Of a QueryReads message. It is put together here, since protobuf takes only text for a key."""
    digest = sha256()
    for read in reads:
        block, slot = read.version or (0, 0)
        version = (b"\x08" + varint(block) if block else b"") + (b"\x10" + varint(slot) if slot else b"")
        digest.update(bytes_field(1, bytes_field(1, read.key.name) + b"\x12" + varint(len(version)) + version))
    return digest.digest()
