"""CometBFT, which carries Tendermint on: a validator for each node, and the calls between the two."""

import json
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from socketserver import StreamRequestHandler
from typing import Any, Protocol

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from eovkit.hybrids import engines
from eovkit.hybrids.layout import HOST, NODE_STAGE, Layout, Service
from eovkit.hybrids.rpc import JsonRpc, Refused, Server
from eovkit.hybrids.values import Signed
from eovkit.wire.protobuf import read_varint, varint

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


# ABCI's kinds of request. All field numbers here are from CometBFT 0.38's abci/types.proto.
ECHO, FLUSH, INFO, CHECK_TX, COMMIT, PREPARE_PROPOSAL, PROCESS_PROPOSAL, FINALIZE_BLOCK = (
    1,
    2,
    3,
    8,
    11,
    16,
    17,
    20,
)
_ACCEPT, _REJECT = 1, 2


def validators(layout: Layout) -> Iterator[Service]:
    program, design, nodes = engines.find("CometBFT"), layout.design, range(layout.design.nodes)
    making = ["testnet", "--v", str(design.nodes), "--o", layout.root, "--node-dir-prefix", "cometbft"]
    engines.run_once(program, *making, "--home", str(layout.folder("cometbft0")))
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


class Application(Protocol):
    """The node's side of ABCI 2.0, by which its validator calls it."""

    def last_block(self) -> tuple[int, bytes]:
        """The height and hash of what is stored. After a restart, CometBFT replays the blocks above it."""

    def check(self, transaction: bytes) -> None:
        """Raises Refused to keep it out of the mempool."""

    def propose(self, transactions: list[bytes]) -> list[bytes]: ...

    def votes_for(self, transactions: list[bytes]) -> bool: ...

    def finalize(self, height: int, transactions: list[bytes]) -> bytes:
        """The hash of the state after the block. Nothing may be stored yet."""

    def commit(self) -> None: ...


def fields_of(message: bytes) -> defaultdict[int, list[Any]]:
    fields = defaultdict(list)
    for one in UnknownFieldSet(Empty.FromString(message)):  # type: ignore[attr-defined]
        fields[one.field_number].append(one.data)
    return fields


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def respond(application: Application, kind: int, request: bytes) -> bytes:
    """To any other kind of request, the empty response is the right one."""
    fields = fields_of(request)
    if kind == INFO:
        height, digest = application.last_block()
        return field(4, height) + field(5, digest if height else b"")
    if kind == CHECK_TX:
        try:
            application.check(b"".join(fields[1]))
        except Refused as refusal:
            return field(1, 1) + field(3, refusal.code.encode())
    if kind == PREPARE_PROPOSAL:
        return b"".join(field(1, transaction) for transaction in application.propose(fields[2]))
    if kind == PROCESS_PROPOSAL:
        return field(1, _ACCEPT if application.votes_for(fields[1]) else _REJECT)
    if kind == FINALIZE_BLOCK:
        return field(2, b"") * len(fields[1]) + field(5, application.finalize(fields[5][0], fields[1]))
    if kind == COMMIT:
        application.commit()
    return request if kind == ECHO else b""


def abci_server(port: int, application: Application) -> Server:
    class Handler(StreamRequestHandler):
        disable_nagle_algorithm = True
        wbufsize = 2**16

        def handle(self) -> None:
            while prefix := self.rfile.read(1):
                while prefix[-1] > 0x7F and (more := self.rfile.read(1)):
                    prefix += more
                ((kind, (request,)),) = fields_of(self.rfile.read(read_varint(prefix, 0)[0])).items()
                # Among the responses, field 1 is taken by exceptions.
                response = field(kind + 1, respond(application, kind, request))
                self.wfile.write(varint(len(response)) + response)
                if kind == FLUSH:
                    self.wfile.flush()

    return Server((HOST, port), Handler)
