"""A BigchainDB server. It validates what it is sent, and every node does so again in the block."""

from collections.abc import Iterator, Mapping

from eovkit.hybrids import cometbft
from eovkit.hybrids.abci import abci_server
from eovkit.hybrids.bigchaindb.client import BigchainDb, Evidence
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
