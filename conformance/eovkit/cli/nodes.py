"""`peer` and `orderer`."""

from pathlib import Path

from eovkit.node.process import run_node
from eovkit.node.settings import OrdererSettings, PeerSettings, load_settings


def peer(as_json: bool, config: Path, until_eof: bool) -> int:
    from eovkit.node.peer.main import start_peer

    settings = load_settings(config, PeerSettings)
    run_node(lambda: start_peer(settings), until_eof)


def orderer(as_json: bool, config: Path, until_eof: bool) -> int:
    from eovkit.node.orderer.main import start_orderer

    settings = load_settings(config, OrdererSettings)
    run_node(lambda: start_orderer(settings), until_eof)
