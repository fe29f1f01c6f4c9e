"""Chaincode servers for tests, on loopback: the scripted ones in chaincodes/, and stand-ins written in Python."""

import json
import os
import shutil
import socket
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Full, Queue
from threading import Event, Thread

import grpc
import pytest
from fabric_protos.peer.chaincode_pb2 import ChaincodeID
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage
from fabric_protos.peer.proposal_response_pb2 import ProposalResponse

from eovkit.ledger.codes import Code
from eovkit.network.layout import free_addresses
from eovkit.network.supervisor import tethered
from eovkit.node import rpc
from eovkit.node.rpc.client import Endorsed
from eovkit.wire.envelopes.requests import prepared_transaction
from live import eventually

SOURCES = Path(__file__).with_name("chaincodes")


def script(*steps):
    """Each step is a list, or its words in one string."""
    return json.dumps([step.split() if isinstance(step, str) else [*map(str, step)] for step in steps])


def free_address():
    return next(free_addresses("127.0.0.1", 1))


def propose(client, proposal):
    return ProposalResponse.FromString(client.call(rpc.PROCESS_PROPOSAL, proposal))


def commit_endorsed(client, signer, proposal, response):
    """Gives its block."""
    envelope = prepared_transaction(proposal, [response])
    envelope.signature = signer.sign(envelope.payload)
    code, block = client.commit(Endorsed(proposal.tx_id, b"", envelope))
    assert code is Code.VALID
    return block


@pytest.fixture(scope="session")
def chaincode_commands(tmp_path_factory):
    """What starts the scripted chaincode, by language."""
    if not (shutil.which("go") and shutil.which("npm")):
        pytest.skip("the chaincodes need Go, and Node.js with npm")
    folder = shutil.copytree(SOURCES, tmp_path_factory.mktemp("built") / "chaincodes")
    subprocess.run(["go", "build", "-o", "chaincode", "."], cwd=folder / "go", check=True)
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=folder / "node", check=True)
    return {"go": [str(folder / "go/chaincode")], "node": ["node", str(folder / "node/chaincode.js")]}


@contextmanager
def started(command, address):
    """Gives the process once it listens."""

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(address.partition(":")[2]))) == 0

    environment = os.environ | {"CHAINCODE_ID": "scripted", "CHAINCODE_SERVER_ADDRESS": address}
    with subprocess.Popen(
        tethered(command), env=environment, stdin=subprocess.PIPE, start_new_session=True
    ) as process:
        eventually(listens)
        yield process


@contextmanager
def serving(converse, address=None, credentials=None):
    """A gRPC server whose streams `converse` answers: it takes the peer's messages, and yields its own."""

    def encode(message):
        return message if isinstance(message, bytes) else message.SerializeToString()

    handler = grpc.stream_stream_rpc_method_handler(
        lambda messages, context: converse(messages), ChaincodeMessage.FromString, encode
    )
    service = grpc.method_handlers_generic_handler("protos.Chaincode", {"Connect": handler})
    server = grpc.server(ThreadPoolExecutor(256), [service], options=[("grpc.max_receive_message_length", -1)])
    address = address or free_address()
    server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    server.start()
    try:
        yield address
    finally:
        server.stop(0).wait()


def register(name="stand-in"):
    return ChaincodeMessage(type="REGISTER", payload=ChaincodeID(name=name).SerializeToString())


def chaincode(run):
    """Makes a `converse` of a generator, which gets a thread, a TRANSACTION and the further messages of its id.

    A generator that raises ends the stream.
    """

    def converse(messages):
        outbox, inboxes, has_ended = Queue(1), defaultdict(Queue), Event()

        def send(message):
            while not has_ended.is_set():
                with suppress(Full):
                    return outbox.put(message, timeout=0.1)
            raise EOFError

        def perform(transaction):
            with suppress(EOFError):
                try:
                    for message in run(transaction, iter(inboxes[transaction.txid].get, None)):
                        send(message)
                except RuntimeError:
                    send(None)

        def listen():
            with suppress(grpc.RpcError):
                for message in messages:
                    if message.type == ChaincodeMessage.TRANSACTION:
                        Thread(target=perform, args=(message,), daemon=True).start()
                    elif message.txid:
                        inboxes[message.txid].put(message)
            for inbox in list(inboxes.values()):
                inbox.put(None)
            with suppress(EOFError):
                send(None)

        Thread(target=listen, daemon=True).start()
        try:
            yield register()
            yield from iter(outbox.get, None)
        finally:
            has_ended.set()

    return converse
