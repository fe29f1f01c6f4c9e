"""A channel of two organisations and two contracts, with no certificates, for tests of the core alone."""

import re
from contextlib import contextmanager

import pytest
from fabric_protos.ledger.rwset import rwset_pb2
from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2

from eovkit.ledger.channel import ChannelConfig, Collection, Definition, Stranger
from eovkit.ledger.errors import StepError
from eovkit.ledger.policy import Reference, Role, SignedBy
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, MAX_BLOCK, Entry, Key, Position
from eovkit.ledger.symbolic import GOOD, NominalIdentity, SymbolicCodec
from eovkit.ledger.transaction import RangeRead, Read, Signature, Transaction
from eovkit.storage.state import MemoryStore

START = Position(0, 0)
A, B, C, D = (Key("cc", "", name) for name in (b"a", b"b", b"c", b"d"))
X, Y = Key("dd", "", b"x"), Key("dd", "", b"y")
ORG1, ORG2 = SignedBy(Role("Org1", "member")), SignedBy(Role("Org2", "member"))

SIGNERS = {
    b"ann": NominalIdentity("ann", "Org1"),
    b"bob": NominalIdentity("bob", "Org2"),
    b"rex": NominalIdentity("rex", "Org1", problem="is revoked"),
    b"eve": Stranger("is of no organisation"),
    b"ida": Stranger("uses Idemix", unsupported=True),
}
COLLECTIONS = {"own": Collection(ORG2), "brief": Collection(None, 2), "long": Collection(None, MAX_BLOCK)}
DEFINITIONS = {
    b"cc": Definition(ORG1, COLLECTIONS),
    b"dd": Definition(ORG1),
    b"dangling": Definition(Reference("/Channel/Gone")),
    b"plugged": Definition(ORG1, unsupported="has a plugin"),
}


class Codec(SymbolicCodec):
    def config(self, value):
        unsupported = "it has Fabric 1.x's rules" if value == b"old" else ""
        return ChannelConfig(SIGNERS.__getitem__, {}, {"Org1": "Org1", "Org2": "Org2"}, unsupported)

    def definition(self, values):
        return DEFINITIONS.get(values[0])


def genesis(config=b"new"):
    """Block 0 defines the contracts and writes B and D. D has the policy Org2."""
    store = MemoryStore()
    entries = {Key(LIFECYCLE, "", name): Entry(START, name) for name in DEFINITIONS}
    entries |= {CONFIG_KEY: Entry(START, config), B: Entry(START, b"b0"), D: Entry(START, b"d0", b"Org2")}
    store.commit(entries, {"genesis": START})
    return store


def signed(name, signature=GOOD):
    return Signature(name.encode(), b"", signature)


def tx(tx_id, *written, value=b"v", reads=(), by=("ann",), **fields):
    """It invokes the contract of the first key that it writes, or else cc."""
    endorsements = tuple(signed(one) if isinstance(one, str) else one for one in by)
    fields = {"contract": written[0].namespace if written else "cc", "creator": signed("ann")} | fields
    writes = dict.fromkeys(written, value)
    return Transaction(tx_id, endorsements=endorsements, reads=tuple(reads), writes=writes, **fields)


def scan(start, end, *found):
    return RangeRead(start.namespace, start.name, end.name, True, tuple(Read(key, START) for key in found))


@contextmanager
def refused(message):
    with pytest.raises(StepError, match=f"^{re.escape(message)}$"):
        yield


def written_twice(namespace):
    """A read-write set in Fabric's bytes, which puts one key twice."""
    twice = kv_rwset_pb2.KVRWSet(writes=[{"key": "k", "value": b"1"}, {"key": "k", "value": b"2"}])
    part = {"namespace": namespace, "rwset": twice.SerializeToString()}
    return rwset_pb2.TxReadWriteSet(ns_rwset=[part]).SerializeToString()
