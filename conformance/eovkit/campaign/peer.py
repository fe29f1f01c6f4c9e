"""Runs a program that behaves as Fabric's `peer` on one chain, and reads back what it committed.

It is used as an operator would use it: `peer node start` with a core.yaml and an MSP folder, then
`peer channel join`. It fetches the blocks from an ordering service here, and gives them back, with its
codes and commit hashes, through its own Deliver service. Everything listens on loopback.
"""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, Queue
from random import Random
from tempfile import TemporaryDirectory
from threading import Condition, Event, Thread
from typing import Any, NamedTuple

import grpc
from cryptography import x509
from fabric_protos.orderer import ab_pb2

from eovkit.network.layout import free_addresses, general_name, pem_pair
from eovkit.network.supervisor import Supervisor, tethered
from eovkit.node import rpc
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.deliver import block_in
from eovkit.suite.adapter import DEFAULT_TIMEOUT, Breakdown
from eovkit.suite.pki import Authority, Org
from eovkit.wire.blocks import RawBlock, block_from_message, message_of
from eovkit.wire.blocks.files import MAX_BLOCK_BYTES
from eovkit.wire.envelopes import channel_of
from eovkit.wire.envelopes.requests import number_at, opened_envelope, seek
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.protobuf import bytes_field

ORDERER_ADDRESS = "orderer.invalid:7050"
"""What a chain's configuration says. It can never resolve, and the peer is told where to go instead."""
BLOCKS_AHEAD = 16
"""Served beyond the last that was read back, so that a peer can overlap blocks."""

_LOOPBACK = "127.0.0.1"
_START_PATIENCE = 3
_LOG_BYTES, _LINES_SHOWN, _LINE_LENGTH = 2**20, 3, 300
_MAX_LOG_BYTES = 64 * 2**20
_PANIC = re.compile("panic|fatal", re.IGNORECASE)
_BLOCK = 2
"""The field of a DeliverResponse."""
_CLIENT_OPTIONS = {
    "grpc.enable_http_proxy": 0,
    "grpc.max_receive_message_length": MAX_BLOCK_BYTES,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 100,
}


def home_org() -> Org:
    """The peer's organisation. Its keys are the same for every chain, so that a saved one can be run again."""
    return Org("Org1", Authority("root", random=Random("the peer's organisation")))


class Program(NamedTuple):
    binary: str
    timeout: float = DEFAULT_TIMEOUT
    """Seconds for one block. Starting may take three times as long."""
    scratch: Path | None = None

    def version(self) -> str:
        """Empty if it tells none."""
        with Peer(self) as peer, suppress(Breakdown):
            told = re.search(r"^ *Version: *(\S{1,100})", peer.command("version"), re.MULTILINE)
            return told[1] if told else ""
        return ""


class Peer(ExitStack):
    """One process with an empty ledger. Leaving it kills the process, and removes its files."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        scratch = TemporaryDirectory(prefix="eovkit-peer-", dir=program.scratch, ignore_cleanup_errors=True)
        self.folder = Path(self.enter_context(scratch))
        self.children = self.enter_context(closing(Supervisor()))
        self.callback((closed := Event()).set)
        Thread(target=self._bound_logs, args=(closed,), daemon=True).start()

    def commit(self, blocks: Sequence[RawBlock]) -> Iterator[RawBlock]:
        """Each block as the peer stored it, from the genesis block on. Raises Breakdown."""
        tls = Authority("TLS")
        names = x509.SubjectAlternativeName(map(general_name, (_LOOPBACK, ORDERER_ADDRESS.partition(":")[0])))
        server = tls.enrol("", extensions=[names])
        orderer = self.enter_context(OrderingService(blocks).serving(server))
        address, chaincode_address = free_addresses(_LOOPBACK, 2)
        files = files_of(tls, server) | {"genesis.block": message_of(blocks[0])}
        files["core.yaml"] = json.dumps(core(self.folder, address, chaincode_address, orderer.address)).encode()
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)

        self._start(address)
        try:
            self.command("channel", "join", "--blockpath", "genesis.block")
        except Breakdown:
            self._require_running(1, "as it joins")
            raise
        request = seek(home_org().enrol("client"), channel_of(blocks[0]), 0, len(blocks) - 1)
        replies = self._follow(address, tls, request, len(blocks))
        for number in range(len(blocks)):
            yield self._next_block(replies, number)
            orderer.allow(number + BLOCKS_AHEAD)

    def command(self, *arguments: str) -> str:
        """What one of the program's commands prints, when run as the peer's admin."""
        name = " ".join(arguments[:2])
        self._spawn(name, arguments, CORE_PEER_MSPCONFIGPATH=str(self.folder / "admin"))
        try:
            status = self.children.processes[name].wait(self.program.timeout * _START_PATIENCE)
        except subprocess.TimeoutExpired:
            raise self._breakdown("start", f"`peer {name}` does not end", name) from None
        if status:
            raise self._breakdown("join", f"`peer {name}` ends with status {status}", name)
        return self.log(name)

    def log(self, name: str = "node") -> str:
        """The end of what it has printed."""
        with (self.folder / f"{name}.log").open("rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _LOG_BYTES, 0))
            return file.read(_LOG_BYTES).decode(errors="replace")

    def _spawn(self, name: str, arguments: Sequence[str], **settings: str) -> None:
        # The user's own settings would win over core.yaml, and could name a real ledger.
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("CORE_", "FABRIC_"))}
        environment |= {"FABRIC_CFG_PATH": str(self.folder), "FABRIC_LOGGING_SPEC": "warning", "NO_PROXY": "*"}
        environment |= {"FABRIC_LOGGING_FORMAT": "%{level} [%{module}] %{message}", **settings}
        command, log = tethered([self.program.binary, *arguments]), self.folder / f"{name}.log"
        self.children.spawn(name, command, log, self.folder, environment=environment)

    def _start(self, address: str) -> None:
        self._spawn("node", ("node", "start"))
        patience = self.program.timeout * _START_PATIENCE
        deadline, (host, _, port) = time.monotonic() + patience, address.partition(":")
        while (status := self.children.processes["node"].poll()) is None:
            with suppress(OSError), socket.create_connection((host, int(port)), patience):
                return
            if time.monotonic() > deadline:
                raise self._breakdown("start", f"the peer does not listen within {patience:g} s")
            time.sleep(0.02)
        raise self._breakdown("start", f"`peer node start` ends with status {status}")

    def _follow(self, address: str, tls: Authority, request: bytes, count: int) -> Queue[bytes | str]:
        """The replies of its Deliver service, and at last why there are no more."""
        connection = grpc.secure_channel(address, grpc.ssl_channel_credentials(tls.pem), _CLIENT_OPTIONS.items())
        call = self.enter_context(connection).stream_stream(rpc.DELIVER)(iter([request]), wait_for_ready=True)
        replies = Queue[bytes | str]()

        def read() -> None:
            try:
                for reply in islice(call, count):
                    replies.put(reply)
                replies.put("its Deliver service hangs up")
            except grpc.RpcError:
                replies.put(f"its Deliver service ends with {call.code().name}")

        Thread(target=read, daemon=True).start()
        return replies

    def _next_block(self, replies: Queue[bytes | str], number: int) -> RawBlock:
        patience, problem = self.program.timeout * (1 if number else _START_PATIENCE), ""
        try:
            if isinstance(reply := replies.get(timeout=patience), str):
                problem = reply
            elif message := block_in(reply):
                return block_from_message(message)
            else:
                problem = "its Deliver service says that there are no more blocks"
        except Empty:
            pass
        except (Refusal, ValueError) as error:
            problem = str(error)
        self._require_running(1 if problem else 0, f"before it gives block {number}")
        if problem:
            raise self._breakdown("rubbish", f"the peer does not give block {number}: {problem}")
        raise self._breakdown("hang", f"the peer does not commit block {number} within {patience:g} s")

    def _require_running(self, grace: float, when: str) -> None:
        with suppress(subprocess.TimeoutExpired):
            status = self.children.processes["node"].wait(grace)
            raise self._breakdown("crash", f"the peer ends with status {status} {when}")

    def _bound_logs(self, closed: Event) -> None:
        """A peer that prints without end must not fill the disk."""
        while not closed.wait(0.1):
            with suppress(OSError):
                for log in self.folder.glob("*.log"):
                    if log.stat().st_size > _MAX_LOG_BYTES:
                        os.truncate(log, 0)

    def _breakdown(self, kind: str, what: str, name: str = "node") -> Breakdown:
        """A Go program that panics says why before its stack traces."""
        lines = [line.strip() for line in self.log(name).splitlines() if line.strip()]
        panic = next((index for index, line in enumerate(lines) if _PANIC.match(line)), None)
        shown = lines[-_LINES_SHOWN:] if panic is None else lines[panic : panic + _LINES_SHOWN]
        return Breakdown(kind, "\n  ".join([what, *(line[:_LINE_LENGTH] for line in shown)]))


class OrderingService:
    """Serves one chain to whoever asks, as far as it is allowed to."""

    def __init__(self, blocks: Sequence[RawBlock]) -> None:
        self.blocks, self.address = blocks, ""
        self._last, self._closed, self._changed = 0, False, Condition()

    def allow(self, number: int) -> None:
        with self._changed:
            self._last = min(number, len(self.blocks) - 1)
            self._changed.notify_all()

    @contextmanager
    def serving(self, tls: SigningIdentity) -> Iterator["OrderingService"]:
        _, service, method = rpc.ORDERER_DELIVER.split("/")
        handlers = {method: grpc.stream_stream_rpc_method_handler(self._deliver)}
        server = grpc.server(ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler(service, handlers)])
        certificate, key = pem_pair(tls)
        port = server.add_secure_port(f"{_LOOPBACK}:0", grpc.ssl_server_credentials([(key, certificate)]))
        self.address = f"{_LOOPBACK}:{port}"
        server.start()
        try:
            yield self
        finally:
            with self._changed:
                self._closed = True
                self._changed.notify_all()
            server.stop(0).wait()

    def _deliver(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        start = ab_pb2.SeekInfo.FromString(opened_envelope(next(requests)).data).start
        number = number_at(start, self._last + 1) or 0
        while context.is_active() and not self._closed:
            with self._changed:
                if number > self._last:
                    self._changed.wait(1)
                    continue
            yield bytes_field(_BLOCK, message_of(self.blocks[number]))
            number += 1


def files_of(tls: Authority, server: SigningIdentity) -> dict[str, bytes]:
    """Anyone can work out the organisation's keys. So the peer's one admin is listed, and has a fresh key."""
    root = (org := home_org()).root
    root.random = None
    admin, files = root.enrol(org.msp_id, "admin"), {"tls/ca.pem": tls.pem}
    files["tls/server.pem"], files["tls/server.key"] = pem_pair(server)
    for folder, identity in (("msp", root.enrol(org.msp_id, "peer")), ("admin", admin)):
        files[f"{folder}/signcerts/cert.pem"], files[f"{folder}/keystore/priv_sk"] = pem_pair(identity)
        files[f"{folder}/cacerts/ca.pem"], files[f"{folder}/admincerts/admin.pem"] = root.pem, pem_pair(admin)[0]
    return files


def core(folder: Path, address: str, chaincode_address: str, orderer: str) -> dict[str, Any]:
    """A core.yaml, written as JSON. It has no other peers, no Docker and no chaincode to run."""
    override = {"from": ORDERER_ADDRESS, "to": orderer, "caCertsFile": str(folder / "tls/ca.pem")}
    tls = {"cert": "tls/server.pem", "key": "tls/server.key", "rootcert": "tls/ca.pem"}
    # Nobody has the private data, so the peer must commit its hashes without waiting for it.
    private_data = {"pullRetryThreshold": "0s", "reconciliationEnabled": False}
    peer = {
        "id": "peer",
        "networkId": "eovkit",
        "address": address,
        "listenAddress": address,
        "chaincodeAddress": chaincode_address,
        "chaincodeListenAddress": chaincode_address,
        "fileSystemPath": str(folder / "data"),
        "mspConfigPath": "msp",
        "localMspId": home_org().msp_id,
        "localMspType": "bccsp",
        "BCCSP": {"Default": "SW", "SW": {"Hash": "SHA2", "Security": 256}},
        "tls": {"enabled": True, **{name: {"file": file} for name, file in tls.items()}},
        "authentication": {"timewindow": "15m"},
        "client": {"connTimeout": "1h"},
        "gossip": {"useLeaderElection": False, "orgLeader": True, "pvtData": private_data},
        "deliveryclient": {"blockGossipEnabled": False, "addressOverrides": [override]},
        "handlers": {
            "authFilters": [{"name": "DefaultAuth"}],
            "endorsers": {"escc": {"name": "DefaultEndorsement"}},
            "validators": {"vscc": {"name": "DefaultValidation"}},
        },
    }
    chaincode = {
        "mode": "net",
        "system": dict.fromkeys(("_lifecycle", "cscc", "lscc", "qscc"), "enable"),
        "externalBuilders": [{"name": "none", "path": str(folder / "no-builder")}],
        "logging": {"level": "warning", "shim": "warning"},
    }
    ledger = {
        "state": {"stateDatabase": "goleveldb"},
        "history": {"enableHistoryDatabase": True},
        "snapshots": {"rootDir": str(folder / "data/snapshots")},
    }
    operations, metrics = {"listenAddress": f"{_LOOPBACK}:0"}, {"provider": "disabled"}
    return {"peer": peer, "chaincode": chaincode, "ledger": ledger, "operations": operations, "metrics": metrics}
