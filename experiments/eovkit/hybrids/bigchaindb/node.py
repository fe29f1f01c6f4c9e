"""A BigchainDB server. It validates what it is sent, and every node does so again in the block."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from hashlib import sha256

from msgspec import json

from eovkit.hybrids import cometbft
from eovkit.hybrids.bigchaindb.client import BigchainDb, Evidence
from eovkit.hybrids.bigchaindb.database import Database, databases
from eovkit.hybrids.bigchaindb.rules import Entry, Operation, Recent, judge, judge_block
from eovkit.hybrids.cometbft import abci_server
from eovkit.hybrids.layout import Blueprint, Layout, Service
from eovkit.hybrids.rpc import Refused, server_of
from eovkit.hybrids.values import VALID, Row, Signed, Status, Waiters, decoded

VALIDATORS = 4


def status_of(entry: Entry) -> Status:
    return Status(entry.signed.id, entry.code, (entry.height, entry.slot))


class Pipeline:
    """BigchainDB's application, with blockchain pipelining."""

    def __init__(self, database: Database, block_size: int, parallel: bool) -> None:
        self.database, self.block_size, self.waiters = database, block_size, Waiters(self._status)
        self._each = ThreadPoolExecutor(VALIDATORS).map if parallel else map
        self._writer = ThreadPoolExecutor(1)
        self._settling: Future[None] | None = None
        self._height, self._digest = database.last_block()
        self.history = Recent(database, database.block(self._height))
        """The parent block, in front of the database."""

    def _status(self, tx_id: str) -> Status | None:
        return status_of(entry) if (entry := self.database.entry(tx_id)) else None

    def last_block(self) -> tuple[int, bytes]:
        return self._height, self._digest

    def check(self, transaction: bytes) -> None:
        """Not against the state: a node that is behind would drop what the others wait for."""
        decoded(transaction, Signed).checked(Operation)

    def _may_follow_parent(self, transaction: bytes) -> bool:
        try:
            return decoded(transaction, Signed).unchecked(Operation).spends not in self.history.entries
        except Refused:
            return False

    def propose(self, transactions: list[bytes]) -> list[bytes]:
        """The others stay in the mempool, for the block after."""
        return list(filter(self._may_follow_parent, transactions))[: self.block_size]

    def votes_for(self, transactions: list[bytes]) -> bool:
        return all(map(self._may_follow_parent, transactions))

    def finalize(self, height: int, transactions: list[bytes]) -> bytes:
        entries = judge_block(height, [decoded(one, Signed) for one in transactions], self.history, self._each)
        # A hash that changed with every empty block would make CometBFT propose them for ever.
        digest = (
            sha256(self._digest + json.encode([*map(status_of, entries)])).digest() if entries else self._digest
        )
        self._decided = height, digest, entries
        return digest

    def commit(self) -> None:
        if self._settling:
            self._settling.result()
        self._height, self._digest, entries = self._decided
        self.history = Recent(self.database, entries)
        self._settling = self._writer.submit(self._settle, *self._decided)

    def _settle(self, height: int, digest: bytes, entries: list[Entry]) -> None:
        self.database.store(height, digest, entries)
        self.waiters.announce(map(status_of, entries))


def run_node(layout: Layout, index: int) -> None:
    database, validator = Database(layout.ports[f"mongo{index}"]), cometbft.Validator(layout, index)
    pipeline = Pipeline(database, layout.design.block_size, parallel=layout.design.system == "bigchaindb-pv")

    def submit(signed: Signed) -> str:
        if (code := judge(signed, pipeline.history)) != VALID:
            raise Refused(code)
        return validator.broadcast(signed)

    def get(asset: str) -> Row:
        return Row(entry.operation.data, entry.signed.id) if (entry := database.latest(asset)) else Row()

    def evidence(asset: str) -> Evidence:
        height, entry = database.last_block()[0], database.latest(asset)
        return Evidence(max(height, entry.height), entry.signed) if entry else Evidence(height, None)

    def bears_out(asset: str, served: Evidence) -> str:
        if database.last_block()[0] < served.height:
            return "behind"
        entry = database.latest(asset, served.height)
        return "yes" if (entry.signed if entry else None) == served.latest else "no"

    def transaction(tx_id: str) -> Entry:
        if not (entry := database.entry(tx_id)):
            raise Refused("NOT_FOUND")
        return entry

    methods = (
        submit,
        get,
        evidence,
        bears_out,
        transaction,
        pipeline.waiters.query,
        validator.ready,
        database.digest,
    )
    abci_server(layout.ports[f"abci{index}"], pipeline).start()
    server_of(layout.ports[f"node{index}"], *methods).serve_forever()


def services(layout: Layout, rows: Mapping[str, str]) -> Iterator[Service]:
    yield from databases(layout)
    yield from cometbft.validators(layout)


BLUEPRINT = Blueprint((), ("mongo", *cometbft.PORTS), services, run_node, BigchainDb)
