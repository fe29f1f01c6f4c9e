"""Writes service-answers.json: what Fabric's own peer and orderer answer to the requests of service_requests.py.

Its arguments are the two binaries. They run on loopback, with the keys, ports and genesis block of our network.
"""

import json
import os
import shutil
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import urllib3

from beside_fabric import define, install, join
from chaincode_servers import chaincode, free_address, register, serving
from eovkit.campaign.peer import Peer, Program
from eovkit.network.plan import Plan
from eovkit.network.supervisor import Network, tethered
from eovkit.node.rpc.client import Client, load_connection
from live import eventually
from service_requests import ANSWERS, Stage, answers, stand_in


def start_peer(peer, network):
    address = network.members["peer1.org1"].settings.listen

    def as_a_gateway(settings):
        settings |= {"gateway": {"enabled": True}, "discovery": {"enabled": True}}
        settings["gossip"]["externalEndpoint"] = address
        settings["handlers"]["authFilters"] += [{"name": "ExpirationCheck"}, {"name": "TimeWindowCheck"}]

    join(peer, network.folder, address, as_a_gateway)


def start_orderer(binary, peer, network):
    """Among the peer's children, and in its folder."""
    ours, home, admin = network.members["orderer1"].settings, peer.folder, free_address()
    msp = shutil.copytree(network.folder / "organizations/ordererOrganizations/example.com/msp", home / "orderer")
    for folder, file in (("signcerts", ours.identity.certificate), ("keystore", ours.identity.private_key)):
        (msp / folder).mkdir()
        shutil.copy(file, msp / folder)
    pair = {"Certificate": str(ours.tls.certificate), "PrivateKey": str(ours.tls.private_key)}
    public, cluster = (
        {"ListenAddress": "127.0.0.1", "ListenPort": int(address.partition(":")[2])}
        for address in (ours.listen, ours.cluster_listen)
    )
    general = public | {
        "TLS": {"Enabled": True, **pair},
        "Cluster": cluster | {side + name: path for side in ("Client", "Server") for name, path in pair.items()},
        "LocalMSPDir": str(msp),
        "LocalMSPID": "Orderer",
    }
    settings = {
        "General": general,
        "FileLedger": {"Location": str(home / "blocks")},
        "Consensus": {"WALDir": str(home / "log"), "SnapDir": str(home / "snapshots")},
        "Admin": {"ListenAddress": admin},
        "ChannelParticipation": {"Enabled": True, "MaxRequestBodySize": "1 MB"},
        "Operations": {"ListenAddress": "127.0.0.1:0"},
        "Metrics": {"Provider": "disabled"},
    }
    (home / "orderer.yaml").write_text(json.dumps(settings))
    environment = {"FABRIC_CFG_PATH": str(home), "PATH": os.environ["PATH"]}
    peer.children.spawn("orderer", tethered([binary]), home / "orderer.log", home, environment=environment)

    def joins():
        peer.children.require_running()
        block = {"config-block": ("genesis", (network.folder / "mychannel.block").read_bytes())}
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("POST", f"http://{admin}/participation/v1/channels", fields=block).status == 201

    eventually(joins)
    eventually(lambda: "Start accepting requests" in peer.log("orderer"))


@contextmanager
def deployed(name, peer, orderer):
    package_id = install(peer, name, address := free_address())

    def converse(messages):
        next(replies := chaincode(stand_in)(messages))
        yield register(package_id)
        yield from replies

    with serving(converse, address):
        define(peer, name, package_id, 1, orderer)
        yield


def record(peer_binary, orderer_binary):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        network = stack.enter_context(closing(Network(folder, Plan(orderers=1, orgs=1, block_size=1))))
        network.write_fabric_files()
        peer, orderer = (
            stack.enter_context(Peer(Program(peer_binary, 20))),
            network.members["orderer1"].settings.listen,
        )
        start_orderer(orderer_binary, peer, network)
        start_peer(peer, network)
        for name in ("cc", "callee"):
            stack.enter_context(deployed(name, peer, orderer))
        told = answers(
            Stage(network, network.client("peer1.org1"), Client(load_connection(folder, endpoint=orderer)))
        )
    lines = [f" {json.dumps(request)}: {json.dumps(answer)}" for request, answer in told.items()]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(*sys.argv[1:])
