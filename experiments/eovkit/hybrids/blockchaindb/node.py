"""A BlockchainDB node: the database layer, with a shard manager and a connector to each shard's chain."""

from threading import Thread

from eovkit.hybrids.blockchaindb import contract, geth
from eovkit.hybrids.blockchaindb.client import BlockchainDb
from eovkit.hybrids.blockchaindb.connector import Connector
from eovkit.hybrids.blueprints import Blueprint
from eovkit.hybrids.layout import Layout
from eovkit.hybrids.rpc import server_of
from eovkit.hybrids.values import Row, Status
from eovkit.hybrids.waiters import Waiters


class Node:
    def __init__(self, layout: Layout, index: int) -> None:
        """It uses its own geth for its own shard, and one of the members' for each other."""
        design, self.waiters = layout.design, Waiters(self._status)
        ports = [[layout.ports[f"geth{one}"] for one in design.members(shard)] for shard in range(design.shards)]
        self.connectors = [
            Connector(its[index // design.shards % len(its)], its[0], self.waiters) for its in ports
        ]
        self.own = self.connectors[index % design.shards]

    def _connector(self, key: str) -> Connector:
        return self.connectors[contract.shard_of(key, len(self.connectors))]

    def get(self, key: str) -> Row:
        return self._connector(key).get(key)

    def set(self, key: str, value: str) -> str:
        return self._connector(key).set(key, value)

    def _status(self, tx_id: str) -> Status | None:
        return next(filter(None, (connector.status(tx_id) for connector in self.connectors)), None)

    def ready(self) -> bool:
        """A geth that is behind would use a nonce again."""
        return 0 < int(self.own.signer.call("eth_blockNumber"), 16) <= self.own.height()

    def digest(self) -> str:
        return str(self.own.rpc.call("eth_getBlockByNumber", ["latest", False])["stateRoot"])


def run_node(layout: Layout, index: int) -> None:
    node = Node(layout, index)
    for connector in node.connectors:
        Thread(target=connector.follow, daemon=True).start()
    Thread(target=node.own.resend, daemon=True).start()
    methods = node.get, node.set, node.waiters.query, node.ready, node.digest
    server_of(layout.ports[f"node{index}"], *methods).serve_forever()


BLUEPRINT = Blueprint((), geth.PORTS, geth.chains, run_node, BlockchainDb)
