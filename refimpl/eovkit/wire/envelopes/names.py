"""Which keys Fabric's LevelDB finds under a read's names.

It stores a key as its namespace, a NUL and its name, and a private key's hash in the namespace
CONTRACT$$hCOLLECTION. So one key has several spellings:
`b` in the namespace `cc<NUL>a` is `a<NUL>b` of `cc`. A read that uses another than the plain one is *aliased*.

CONTRACT$$pCOLLECTION holds private data itself. eovkit has none, like a peer outside the collection.
"""

from msgspec.structs import replace

from eovkit.ledger.state import HASHES, Key, KeyRange, owner_of
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read

_NOWHERE = "\0"
"""Stands for the collection without a name, which holds nothing. No key that eovkit writes is in it."""


def is_plain(namespace: str) -> bool:
    return owner_of(namespace) == namespace


def stored_key(namespace: str, name: bytes) -> Key:
    """The plain spelling of a name in one of the database's namespaces."""
    namespace, nul, prefix = namespace.partition("\0")
    contract, hashes, collection = namespace.partition(HASHES)
    return Key(contract, (collection or _NOWHERE) if hashes else "", (prefix + nul).encode() + name)


def aliased_read(read: Read, hashed: bool = False) -> Read:
    namespace, collection, name = read.key
    return Read(
        stored_key(namespace + HASHES + collection if hashed else namespace, name), read.version, namespace
    )


def aliased_range(scan: RangeRead) -> RangeRead:
    """The database gives each result its plain name. Only the end, if fetched after them, keeps the read's."""
    start, last = stored_key(scan.namespace, scan.start), stored_key(scan.namespace, scan.end)
    if scan.end:
        end = last
    elif last.name:
        end = last._replace(name=last.name[:-1] + b"\x01")
    else:
        end = last._replace(collection=last.collection + "\0")
    results = scan.results
    if not isinstance(results, RangeSummary):
        results = tuple([Read(start._replace(name=one.key.name), one.version) for one in results])
    return replace(
        scan, results=results, stored_as=KeyRange(start, max(start, end)), last=None if scan.exhausted else last
    )
