"""Adds and removes the consenters of a running network, as its admin would."""

import tomllib
from contextlib import closing

import tomli_w
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from fabric_protos.common import common_pb2, configtx_pb2
from fabric_protos.orderer import ab_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_pb2

from eovkit.network.layout import free_addresses, general_name
from eovkit.network.plan import LISTENERS
from eovkit.network.supervisor import Member
from eovkit.node import rpc
from eovkit.node.rpc.client import Client, load_connection
from eovkit.node.settings import OrdererSettings, load_settings
from eovkit.suite.pki import Authority
from eovkit.wire.config.updates import signed_update, update_between
from eovkit.wire.envelopes import CONFIG
from eovkit.wire.envelopes.requests import opened_envelope
from live import authority_of, eventually


def new_orderers(network, *names):
    """Members for orderers that have nothing but the genesis block. Call it before the network starts."""
    tls, founder = Authority("later TLS"), network.members["orderer1"].config
    with (network.folder / "tls-ca.pem").open("ab") as trusted:
        trusted.write(tls.pem)
    taken = {getattr(one.settings, listener) for one in network.members.values() for listener in LISTENERS}
    free = (one for one in free_addresses("127.0.0.1", len(taken) + 3 * len(names)) if one not in taken)
    members, host = {}, x509.SubjectAlternativeName([general_name("127.0.0.1")])
    for name in names:
        (home := network.folder / "Orderer" / name).mkdir()
        for stem, pair in (
            ("identity", authority_of(network, "Orderer").enrol("Orderer", "orderer", name=name)),
            ("tls", tls.enrol("Orderer", extensions=[host], name=name)),
        ):
            (home / f"{stem}.pem").write_bytes(pair.certificate.public_bytes(Encoding.PEM))
            key = pair.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            (home / f"{stem}.key").write_bytes(key)
        fields = tomllib.loads(founder.read_text()) | {listener: next(free) for listener in LISTENERS}
        path = home / "orderer.toml"
        path.write_text(tomli_w.dumps(fields | {"name": name, "consenter": fields["cluster_listen"]}))
        members[name] = Member(path, load_settings(path, OrdererSettings))
    return members


def newest_config(network, peer):
    with closing(network.client(peer)) as client:
        opened = [opened_envelope(block.envelopes[0]) for block in client.blocks()]
    return [one.data for one in opened if one.header.type == CONFIG][-1]


def set_consenters(network, names, peer):
    """Returns once that peer has the new config. The update goes through each running orderer in turn."""
    current = newest_config(network, peer)
    wanted = configtx_pb2.ConfigEnvelope.FromString(current).config
    raft = raft_pb2.ConfigMetadata()
    for settings in (network.members[name].settings for name in names):
        (host, port), pem = settings.consenter.split(":"), settings.tls.certificate.read_bytes()
        raft.consenters.add(host=host, port=int(port), client_tls_cert=pem, server_tls_cert=pem)
    consensus = orderer_pb2.ConsensusType(type="etcdraft", metadata=raft.SerializeToString())
    wanted.channel_group.groups["Orderer"].values["ConsensusType"].value = consensus.SerializeToString()
    update = update_between(current, wanted, "mychannel")

    def is_taken_by(name):
        endpoint = network.members[name].settings.listen
        with closing(Client(load_connection(network.folder / "Orderer/admin.json", endpoint=endpoint))) as admin:
            replies = admin.link.unary_stream(rpc.BROADCAST)(signed_update(update, "mychannel", [admin.identity]))
            return ab_pb2.BroadcastResponse.FromString(next(replies)).status == common_pb2.SUCCESS

    def is_in_force():
        if newest_config(network, peer) != current:
            return True
        any(is_taken_by(name) for name in names if name in network.processes)
        return False

    eventually(is_in_force)
