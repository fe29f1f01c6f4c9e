"""The models' values as the reference's, and back. Replay swaps Fabric's bytes for symbols, and nothing else."""

from collections.abc import Mapping
from functools import cache

from eovkit.checking.values import Value
from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, Entry, Key, Position
from eovkit.ledger.symbolic import BAD, CONFIG, GOOD
from eovkit.ledger.transaction import Defect, Layer, RangeRead, Read, Signature, Transaction
from eovkit.storage.state import MemoryStore

NO_VERSION = (-1, -1)


def to_key(key: Value) -> Key:
    namespace, name = key
    return CONFIG_KEY if key == CONFIG else Key(namespace, "", name.encode())


def to_version(version: Value) -> Position | None:
    return None if version == NO_VERSION else Position(*version)


def to_store(genesis: Value) -> MemoryStore:
    """A store that holds block 0."""
    store = MemoryStore()
    entries = {
        to_key(key): Entry(to_version(entry["version"]), entry["value"].encode(), entry["policy"].encode())
        for key, entry in genesis.items()
    }
    store.commit(entries, {})
    return store


def bounds_of(keys: Value) -> tuple[str, bytes, bytes]:
    """A range's namespace, its first key, and the name that comes right after its last: "c" after "b"."""
    first, last = to_key(min(keys)), to_key(max(keys)).name
    return first.namespace, first.name, last[:-1] + bytes([last[-1] + 1])


def to_read(read: Value) -> Read | RangeRead:
    seen = [Read(to_key(key), to_version(version)) for key, version in sorted(read["seen"].items())]
    if read["kind"] == "get":
        (only,) = seen
        return only
    namespace, start, end = bounds_of(read["seen"])
    results = tuple(result for result in seen if result.version)
    # A scan that found its last key could have stopped there. Saying so exercises both kinds of end.
    if seen[-1].version:
        return RangeRead(namespace, start, seen[-1].key.name, False, results)
    return RangeRead(namespace, start, end, True, results)


def to_transaction(tx: Value) -> Transaction:
    forged = tx["flaw"] == Code.BAD_CREATOR_SIGNATURE.name
    return Transaction(
        tx_id=str(tx["id"]),
        contract=tx["contract"],
        creator=Signature(b"client", b"", BAD if forged else GOOD),
        endorsements=tuple(Signature(name.encode(), b"", GOOD) for name in sorted(tx["endorsers"])),
        reads=tuple(map(to_read, tx["reads"])),
        writes={to_key(key): value.encode() for key, value in tx["writes"].items()},
        policies={to_key(key): policy.encode() for key, policy in tx["policies"].items()},
        defect=Defect(Layer.RESPONSE, Code[tx["flaw"]], "it is malformed") if tx["flaw"] and not forged else None,
    )


@cache
def from_key(key: Key) -> Value:
    return CONFIG if key == CONFIG_KEY else (key.namespace, key.name.decode())


def from_entries(entries: Mapping[Key, Entry]) -> Value:
    return {
        from_key(key): {"version": e.version or NO_VERSION, "value": e.value.decode(), "policy": e.policy.decode()}
        for key, e in entries.items()
    }
