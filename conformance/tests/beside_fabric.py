"""A real Fabric peer that joins one of our networks, so that both endorse the same proposal on the same state.

As a program, it writes the recording that test_chaincode_recording.py replays. Its arguments are Fabric's `peer`
binary and the addresses of four running chaincodes: the scripted one in Go, and fabric-samples' basic, sbe and
erc-20.
"""

import io
import json
import lzma
import sys
import tarfile
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
from fabric_protos.common.ledger_pb2 import BlockchainInfo
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage
from msgspec import msgpack
from msgspec.structs import replace

from chaincode_calls import RECORDING, SCRIPTED_CALLS, TRANSIENT, sample_calls
from chaincode_servers import commit_endorsed, free_address, propose, register, serving
from eovkit.campaign.peer import Peer, Program, core
from eovkit.node.peer.chaincode import CONNECT
from eovkit.node.rpc.client import Client, load_connection
from eovkit.wire.envelopes.requests import action_in, open_proposal, signed_proposal
from live import eventually, running

BUILDER = {
    "detect": "exit 0",
    "build": 'cp "$1/connection.json" "$3"',
    "release": 'mkdir -p "$2/chaincode/server" && cp "$1/connection.json" "$2/chaincode/server"',
}
"""All that Fabric needs to take a package for the address of a server."""


def archive(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def join(peer, folder, address, adjust=lambda settings: None):
    """Starts Fabric's peer with the keys of the network's first. `adjust` may change its own settings."""
    home, org = peer.folder, folder / "Org1"
    settings = core(home, address, free_address(), "")
    settings["peer"] |= {
        "localMspId": load_connection(folder).msp_id,
        "deliveryclient": {"blockGossipEnabled": False},
    }
    settings["ledger"]["state"]["totalQueryLimit"] = 100_000
    settings["chaincode"] |= {
        "externalBuilders": [{"name": "address", "path": str(home / "builder")}],
        **dict.fromkeys(("executetimeout", "installTimeout", "startuptimeout"), "300s"),
    }
    adjust(settings["peer"])
    copies = {"tls/ca.pem": folder / "tls-ca.pem"}
    copies |= {f"tls/server.{kind}": org / f"peer1.org1/tls.{kind}" for kind in ("pem", "key")}
    ous = folder / "organizations/peerOrganizations/org1.example.com/msp/config.yaml"
    for msp, stem in (("msp", "peer1.org1/identity"), ("admin", "admin")):
        copies |= {f"{msp}/signcerts/cert.pem": org / f"{stem}.pem", f"{msp}/config.yaml": ous}
        copies |= {f"{msp}/keystore/priv_sk": org / f"{stem}.key", f"{msp}/cacerts/ca.pem": org / "ca.pem"}
    files = {name: path.read_text() for name, path in copies.items()} | {"core.yaml": json.dumps(settings)}
    for name, text in (files | {f"builder/bin/{k}": f"#!/bin/sh\n{v}\n" for k, v in BUILDER.items()}).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch(0o700)
        (home / name).write_text(text)
    peer._start(address)
    peer.command("channel", "join", "--blockpath", str(folder / "mychannel.block"))


def install(peer, name, address):
    """A package that stands for the server at that address. Gives its id."""
    connection = json.dumps({"address": address, "dial_timeout": "10s"}).encode()
    about = json.dumps({"type": "address", "label": name}).encode()
    package = archive({"metadata.json": about, "code.tar.gz": archive({"connection.json": connection})})
    (peer.folder / "package.tgz").write_bytes(package)
    peer.command("lifecycle", "chaincode", "install", "package.tgz")
    return f"{name}:{sha256(package).hexdigest()}"


def define(peer, name, package_id, sequence, orderer):
    definition = ["-C", "mychannel", "-n", name, "-v", "1", "--sequence", str(sequence)]
    definition += ["-o", orderer, "--tls", "--cafile", "tls/ca.pem"]
    peer.command("lifecycle", "chaincode", "approveformyorg", *definition, "--package-id", package_id)
    peer.command("lifecycle", "chaincode", "commit", *definition)


class Pair(ExitStack):
    """One peer of ours and one of Fabric's, of one organisation. Each block has one transaction."""

    def __init__(self, binary, folder, chaincodes):
        super().__init__()
        self.binary, self.folder, self.chaincodes = binary, folder, chaincodes
        self.heard, self.recording = [], []

    def __enter__(self):
        shape = {"orderers": 1, "orgs": 1, "block_size": 1, "test_network": True, "ports": {"": 0}}
        self.network = self.enter_context(running(self.folder, chaincodes=self.chaincodes, **shape))
        self.ours = self.enter_context(closing(self.network.client("peer1.org1")))
        self.peer, address = self.enter_context(Peer(Program(self.binary, 20))), free_address()
        join(self.peer, self.folder, address)
        self.fabric = self.enter_context(closing(Client(replace(load_connection(self.folder), endpoint=address))))
        for name, server in self.chaincodes.items():
            self.deploy(name, server)
        return self

    def deploy(self, name, server):
        """By Fabric's own lifecycle, as the next definition after ours."""
        package_id = install(self.peer, name, relay := free_address())
        self.enter_context(self.relaying(relay, server, name, package_id))
        self.level()
        define(self.peer, name, package_id, 2, self.network.members["orderer1"].settings.listen)
        self.recording.append({"defines": name, "block": self.level() - 1})

    @contextmanager
    def relaying(self, address, server, name, package_id):
        """Notes all that Fabric's peer and the chaincode say to each other within a call."""

        def noted(messages):
            for message in messages:
                if message.txid:
                    event = message.chaincode_event.SerializeToString()
                    self.heard.append((name, ChaincodeMessage.Type.Name(message.type), message.payload, event))
                yield register(package_id) if message.type == ChaincodeMessage.REGISTER else message

        with grpc.insecure_channel(server, [("grpc.enable_http_proxy", 0)]) as channel:
            connect = channel.stream_stream(
                CONNECT, ChaincodeMessage.SerializeToString, ChaincodeMessage.FromString
            )
            with serving(lambda messages: noted(connect(noted(messages))), address):
                yield

    def level(self):
        """Waits until both peers have one height, and gives it."""

        def height_of(client):
            proposal, _ = signed_proposal(
                client.identity, "mychannel", "qscc", [b"GetChainInfo", b"mychannel"], {}
            )
            return BlockchainInfo.FromString(propose(client, proposal).response.payload).height

        return eventually(lambda: (height := height_of(self.ours)) == height_of(self.fabric) and height)

    def call(self, contract, *arguments, user="connection"):
        """Fabric's answer, which ours must equal byte for byte. What is endorsed is committed on both."""
        with closing(self.network.client("peer1.org1", user)) as client:
            signer, given = client.identity, [argument.encode() for argument in arguments]
        proposal, tx_id = signed_proposal(signer, "mychannel", contract, given, TRANSIENT)
        theirs, heard, self.heard = propose(self.fabric, proposal), self.heard, []
        ours = propose(self.ours, proposal)
        assert ours.response == theirs.response, (contract, arguments, ours.response, theirs.response)
        opened, block = open_proposal(proposal.SerializeToString()), None
        assert ours.HasField("endorsement") == theirs.HasField("endorsement")
        if endorsed := theirs.HasField("endorsement"):
            assert ours.payload == theirs.payload, (arguments, action_in(ours.payload), action_in(theirs.payload))
            block = commit_endorsed(self.ours, signer, opened, theirs)
            self.level()
        action = action_in(theirs.payload).SerializeToString() if endorsed else None
        call = {"contract": contract, "arguments": given, "tx_id": tx_id, "nanoseconds": opened.nanoseconds}
        answer = {"response": theirs.response.SerializeToString(), "action": action, "block": block}
        self.recording.append(call | answer | {"messages": heard})
        return theirs.response


def record(binary, scripted, basic, sbe, token):
    chaincodes = {"one": scripted, "two": scripted, "basic": basic, "sbe": sbe, "token": token}
    with TemporaryDirectory() as folder, Pair(binary, Path(folder), chaincodes) as pair:
        for call in SCRIPTED_CALLS:
            pair.call(*call)
        sample_calls(pair.call)
        recording = {"version": 1, "fabric": Program(binary).version(), "steps": pair.recording}
    RECORDING.write_bytes(lzma.compress(msgpack.encode(recording)))


if __name__ == "__main__":
    record(*sys.argv[1:])
