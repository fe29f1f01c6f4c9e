"""From what a simulation read and wrote to Fabric's read-write set. Only public keys are encoded."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from fabric_protos.ledger.rwset import rwset_pb2
from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2

from eovkit.ledger.state import Key
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read
from eovkit.wire.codec import summarize

SUMMARY_DEGREE = 50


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
