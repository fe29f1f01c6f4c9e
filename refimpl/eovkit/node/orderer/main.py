"""Starts an orderer."""

from eovkit.node.orderer.catch_up import keep_caught_up
from eovkit.node.orderer.chain import Chain
from eovkit.node.orderer.services import OrdererServices
from eovkit.node.process import Node
from eovkit.node.settings import OrdererSettings


async def start_orderer(settings: OrdererSettings) -> Node:
    node = Node(settings, "orderer")
    chains = {name: Chain(node, settings, name) for name in node.genesis_blocks}
    for chain in chains.values():
        node.spawn(keep_caught_up(chain))
    services = OrdererServices(node, chains)
    await node.listen(services.public, services.internal)
    return node
