"""A BigchainDB server. It validates what it is sent, and every node does so again in the block."""

from collections.abc import Iterator, Mapping

from eovkit.hybrids import cometbft
from eovkit.hybrids.abci import abci_server
from eovkit.hybrids.bigchaindb.client import BigchainDb
from eovkit.hybrids.bigchaindb.database import Database, databases
from eovkit.hybrids.bigchaindb.pipeline import Pipeline
from eovkit.hybrids.bigchaindb.rules import Entry, judge
from eovkit.hybrids.blueprints import Blueprint
from eovkit.hybrids.layout import Layout, Service
from eovkit.hybrids.rpc import Refused, server_of
from eovkit.hybrids.values import VALID, Row, Signed


def run_node(layout: Layout, index: int) -> None:
    database, validator = Database(layout.ports[f"mongo{index}"]), cometbft.Validator(layout, index)
    pipeline = Pipeline(database, layout.design.block_size, parallel=layout.design.system == "bigchaindb-pv")

    def submit(signed: Signed) -> str:
        if (code := judge(signed, pipeline.history)) != VALID:
            raise Refused(code)
        return validator.broadcast(signed)

    def get(asset: str) -> Row:
        return Row(entry.operation.data, entry.signed.id) if (entry := database.latest(asset)) else Row()

    def latest(asset: str) -> list[Entry]:
        return [entry] if (entry := database.latest(asset)) else []

    def transaction(tx_id: str) -> Entry:
        if not (entry := database.entry(tx_id)):
            raise Refused("NOT_FOUND")
        return entry

    def height() -> int:
        return database.last_block()[0]

    methods = submit, get, latest, transaction, height, pipeline.waiters.query, validator.ready, database.digest
    abci_server(layout.ports[f"abci{index}"], pipeline).start()
    server_of(layout.ports[f"node{index}"], *methods).serve_forever()


def services(layout: Layout, rows: Mapping[str, str]) -> Iterator[Service]:
    yield from databases(layout)
    yield from cometbft.validators(layout)


BLUEPRINT = Blueprint((), ("mongo", *cometbft.PORTS), services, run_node, BigchainDb)
