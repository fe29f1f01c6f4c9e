"""CometBFT, which carries Tendermint on: a validator for each node, and a node's calls to its own."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from eovkit.hybrids import engines
from eovkit.hybrids.json_rpc import JsonRpc
from eovkit.hybrids.layout import HOST, NODE_STAGE, Layout, Service
from eovkit.hybrids.processes import run_once
from eovkit.hybrids.rpc import Refused
from eovkit.hybrids.values import Signed

PORTS = ("cometbft", "p2p", "abci")

# The pauses are a tenth of the defaults, which are meant for a wide network.
_CONFIG = """\
proxy_app = "tcp://{host}:{abci}"
log_level = "error"
[rpc]
laddr = "tcp://{host}:{cometbft}"
[p2p]
laddr = "tcp://{host}:{p2p}"
persistent_peers = "{peers}"
pex = false
addr_book_strict = false
allow_duplicate_ip = true
flush_throttle_timeout = "10ms"
[mempool]
recheck = false
[consensus]
timeout_commit = "{milliseconds}ms"
create_empty_blocks = false
peer_gossip_sleep_duration = "10ms"
[tx_index]
indexer = "null"
[instrumentation]
prometheus = false
"""


def validators(layout: Layout) -> Iterator[Service]:
    program, design, nodes = engines.find("CometBFT"), layout.design, range(layout.design.nodes)
    making = ["testnet", "--v", str(design.nodes), "--o", layout.root, "--node-dir-prefix", "cometbft"]
    run_once(program, *making, "--home", str(layout.folder("cometbft0")))
    homes = [layout.folder(f"cometbft{index}") for index in nodes]
    addresses = [f"{node_id(homes[index])}@{HOST}:{layout.ports[f'p2p{index}']}" for index in nodes]
    for index, home in enumerate(homes):
        ports = {name: layout.ports[f"{name}{index}"] for name in PORTS}
        peers, milliseconds = ",".join(addresses[:index] + addresses[index + 1 :]), 1000 * design.block_seconds
        config = _CONFIG.format(host=HOST, peers=peers, milliseconds=round(milliseconds), **ports)
        (home / "config" / "config.toml").write_text(config)
        yield Service(f"cometbft{index}", [program, "start", "--home", str(home)], index, NODE_STAGE + 1)


def node_id(home: Path) -> str:
    pair = b64decode(json.loads((home / "config" / "node_key.json").read_text())["priv_key"]["value"])
    return sha256(pair[32:]).hexdigest()[:40]


class Validator:
    def __init__(self, layout: Layout, index: int) -> None:
        self._rpc, self._others = JsonRpc(layout.ports[f"cometbft{index}"]), layout.design.nodes - 1

    def ready(self) -> bool:
        syncing, peers = (
            self._rpc.call("status")["sync_info"]["catching_up"],
            self._rpc.call("net_info")["n_peers"],
        )
        return not syncing and int(peers) == self._others

    def broadcast(self, signed: Signed) -> str:
        """Returns once it is in the mempool."""
        try:
            reply = self._rpc.call("broadcast_tx_sync", {"tx": b64encode(signed.encoded).decode()})
        except Refused as refusal:
            if "already exists" in refusal.reason:
                raise Refused("DUPLICATE") from None
            raise
        if reply["code"]:
            raise Refused(reply["log"])
        return signed.id
