"""A node's MongoDB."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from math import inf
from typing import Any

import msgspec
from pymongo import MongoClient

from eovkit.hybrids import engines
from eovkit.hybrids.bigchaindb.rules import Entry
from eovkit.hybrids.layout import HOST, Layout, Service
from eovkit.hybrids.values import VALID


class Database:
    def __init__(self, port: int) -> None:
        database = MongoClient[Any](HOST, port, maxPoolSize=8).bigchain
        self.transactions, self.blocks = database.transactions, database.blocks
        for index in (["claim"], ["height"], ["asset", "height", "slot"]):
            self.transactions.create_index(index)
        # A block's own record is written last. What a crash left beyond it, CometBFT sends again.
        self.transactions.delete_many({"height": {"$gt": self.last_block()[0]}})

    def last_block(self) -> tuple[int, bytes]:
        block = self.blocks.find_one(sort=[("_id", -1)])
        return (block["_id"], block["digest"]) if block else (0, b"")

    def entry(self, tx_id: str) -> Entry | None:
        return _entry(self.transactions.find_one({"_id": tx_id}))

    def is_claimed(self, claim: str) -> bool:
        return self.transactions.find_one({"claim": claim}, ["_id"]) is not None

    def latest(self, asset: str, height: float = inf) -> Entry | None:
        wanted = {"asset": asset, "height": {"$lte": height}}
        return _entry(self.transactions.find_one(wanted, sort=[("height", -1), ("slot", -1)]))

    def block(self, height: int) -> list[Entry]:
        return msgspec.convert(list(self.transactions.find({"height": height})), list[Entry])

    def store(self, height: int, digest: bytes, entries: Sequence[Entry]) -> None:
        if entries:
            self.transactions.insert_many(map(_document, entries))
        self.blocks.insert_one({"_id": height, "digest": digest})

    def digest(self) -> str:
        return sha256(msgspec.json.encode(list(self.transactions.find(sort=[("_id", 1)])))).hexdigest()


def _entry(document: Any) -> Entry | None:
    return msgspec.convert(document, Entry) if document else None


def _document(entry: Entry) -> dict[str, Any]:
    indexed = {"asset": entry.operation.asset, "claim": entry.operation.claim} if entry.code == VALID else {}
    return {"_id": entry.signed.id, **msgspec.to_builtins(entry), **indexed}


def databases(layout: Layout) -> Iterator[Service]:
    for index in range(layout.design.nodes):
        where = [
            "--dbpath",
            ".",
            "--bind_ip",
            HOST,
            "--port",
            str(layout.ports[f"mongo{index}"]),
            "--nounixsocket",
        ]
        small = ["--wiredTigerCacheSizeGB", "0.25", "--setParameter", "diagnosticDataCollectionEnabled=false"]
        yield Service(f"mongo{index}", [engines.find("MongoDB"), *where, *small, "--quiet"], index)
