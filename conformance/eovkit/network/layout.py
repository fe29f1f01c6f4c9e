"""Writes a network's folder: certificates, genesis blocks and each node's config file."""

import errno
import json
import random
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import tomli_w
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID
from fabric_protos.common import configtx_pb2

from eovkit.contracts.lifecycle import SYSTEM_NAMES
from eovkit.contracts.loading import Contract
from eovkit.drivers.user_code import load_store
from eovkit.drivers.variant_run import VariantRun
from eovkit.ledger.errors import InputError
from eovkit.network.plan import LISTENERS, ORDERER_ORG, Plan
from eovkit.node.settings import FORMAT, PASSWORD_VARIABLE, CouchDb, OrdererSettings, PeerSettings, convert_fields
from eovkit.ordering.blocks import BatchSize
from eovkit.storage.couchdb.client import server_at
from eovkit.storage.text import read_text
from eovkit.suite.configs import application_group, channel_config, orderer_group
from eovkit.suite.pki import Authority, Org
from eovkit.wire.blocks import RawBlock, message_of
from eovkit.wire.blocks.integrity import data_hash_of
from eovkit.wire.envelopes import CONFIG
from eovkit.wire.envelopes.requests import signed_envelope
from eovkit.wire.identity.signing import SigningIdentity

PLAN_FILE = "network.json"
PREFERRED_BYTES, ABSOLUTE_BYTES = 2 * 2**20, 10 * 2**20


def load_plan(folder: Path) -> Plan:
    try:
        return msgspec.json.decode(read_text(folder / PLAN_FILE), type=Plan)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{folder / PLAN_FILE}: {error}") from None


class Layout:
    """Nothing is written until all of it is known to be sound."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder = plan, folder.resolve()
        self.files: dict[str, bytes] = {}
        self.tls = Authority("eovkit TLS")
        self.orgs = {
            org: Org(plan.msp_id_of(org), Authority(f"{org} CA"), tls_roots=[self.tls.pem])
            for org in (ORDERER_ORG, *plan.org_names)
        }
        self.orderers = list(plan.aliases_in(ORDERER_ORG))
        self.peers = {name: org for name, org in plan.nodes.items() if org != ORDERER_ORG}
        self.addresses = addresses_for(plan)

    def write(self) -> None:
        plan = self.plan
        for name in {*plan.contract_names} & {*SYSTEM_NAMES}:
            raise InputError(f"{name} is the name of one of Fabric's system chaincodes")
        for module in plan.modules.values():
            Contract(module)
        if plan.store:
            load_store(plan.store)
        with VariantRun(plan.variant).in_force() as run:
            run.require_effect(set(map(plan.engine_of, plan.org_names)))
            self.add_all()
        write_private({self.folder / name: content for name, content in self.files.items()})

    def add_all(self) -> None:
        plan = self.plan
        consenters = {self.addresses[name]["cluster_listen"]: self.add_orderer(name) for name in self.orderers}
        for name, org in self.peers.items():
            self.add_peer(name, org, list(consenters))
        endpoints = [self.addresses[name]["listen"] for name in self.orderers]
        members = [self.orgs[org] for org in plan.org_names]
        for channel in plan.channels:
            self.files[f"{channel}.block"] = message_of(
                genesis_block(plan, channel, members, self.orgs[ORDERER_ORG], consenters, endpoints)
            )
        for org in self.orgs:
            self.add_users(org)
        self.files["connection.json"] = self.files[f"{plan.org_names[0]}/connection.json"]
        # The plan comes last: it marks the folder as complete.
        self.files |= {
            "tls-ca.pem": self.tls.pem,
            PLAN_FILE: msgspec.json.format(msgspec.json.encode(plan)) + b"\n",
        }

    def add_pair(self, stem: str, identity: SigningIdentity) -> bytes:
        certificate, key = pem_pair(identity)
        self.files |= {f"{stem}.key": key, f"{stem}.pem": certificate}
        return certificate

    def add_node(self, name: str, org: str, role: str, own: dict[str, Any]) -> bytes:
        """Returns its TLS certificate."""
        home, msp_id = f"{org}/{name}", self.plan.msp_id_of(org)
        self.add_pair(f"{home}/identity", self.orgs[org].root.enrol(msp_id, role, name=name))
        uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        hosts = (self.plan.host, "localhost", "127.0.0.1", self.plan.aliases_in(org)[name])
        names = x509.SubjectAlternativeName(map(general_name, dict.fromkeys(hosts)))
        certificate = self.add_pair(f"{home}/tls", self.tls.enrol(msp_id, extensions=[uses, names], name=name))
        fields = {"version": FORMAT, "name": name, **self.addresses[name], "data": "data"}
        fields["genesis_blocks"] = [f"../../{channel}.block" for channel in self.plan.channels]
        fields |= {"event_log": "events.jsonl"} if self.plan.event_logs else {}
        fields |= {"variant": self.plan.variant} if self.plan.variant else {}
        fields |= msgspec.to_builtins(own)
        fields["identity"] = {"msp_id": msp_id, "certificate": "identity.pem", "private_key": "identity.key"}
        fields["tls"] = {"certificate": "tls.pem", "private_key": "tls.key", "trusted": "../../tls-ca.pem"}
        try:
            convert_fields(self.folder, fields, OrdererSettings if role == "orderer" else PeerSettings)
        except ValueError as error:
            raise InputError(f"the options do not make a usable {role}: {error}") from None
        self.files[f"{home}/{role}.toml"] = tomli_w.dumps(fields).encode()
        return certificate

    def add_orderer(self, name: str) -> bytes:
        return self.add_node(name, ORDERER_ORG, "orderer", {"consenter": self.addresses[name]["cluster_listen"]})

    def add_peer(self, name: str, org: str, orderers: list[str]) -> None:
        plan = self.plan
        others = [
            {"msp_id": plan.msp_id_of(owner), "address": self.addresses[peer]["cluster_listen"]}
            for peer, owner in self.peers.items()
            if peer != name
        ]
        own = {
            "advertise": self.addresses[name]["cluster_listen"],
            "orderers": orderers,
            "engine": plan.engine_of(org),
        }
        own |= {"store": plan.store} if plan.store else {}
        tables = {"peers": others, "contracts": plan.modules, "tuning": plan.tuning, **plan.peers_of(org)[name]}
        if plan.chaincodes:
            tables["chaincodes"] = {name: {"address": address} for name, address in plan.chaincodes.items()}
        if plan.couchdb:
            tables["couchdb"] = couchdb_table(plan.couchdb, plan.couchdb_password_file)
        self.add_node(name, org, "peer", own | tables)

    def add_users(self, org: str) -> None:
        msp_id = self.plan.msp_id_of(org)
        first_peer = next((name for name, owner in self.peers.items() if owner == org), next(iter(self.peers)))
        for role, file in (("client", "connection.json"), ("admin", "admin.json")):
            self.add_pair(f"{org}/{role}", self.orgs[org].root.enrol(msp_id, role, name=f"{role}.{org.lower()}"))
            paths = {
                "tls_ca": "tls-ca.pem",
                "certificate": f"{org}/{role}.pem",
                "private_key": f"{org}/{role}.key",
            }
            fields = {
                "channel": self.plan.channels[0],
                "msp_id": msp_id,
                "endpoint": self.addresses[first_peer]["listen"],
            }
            fields |= {field: str(self.folder / path) for field, path in paths.items()}
            self.files[f"{org}/{file}"] = json.dumps(fields, indent=2).encode() + b"\n"
        root = self.orgs[org].root
        self.add_pair(f"{org}/ca", SigningIdentity(msp_id, root.certificate, root.key))


def write_private(files: Mapping[Path, bytes]) -> None:
    """In order, and only those that differ."""
    for path, content in files.items():
        if path.is_file() and path.read_bytes() == content:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        # A new file, since in a copied folder the old one may be a link to the original's.
        (new := path.with_suffix(".new")).touch(mode=0o600)
        new.write_bytes(content)
        new.replace(path)


def pem_pair(identity: SigningIdentity) -> tuple[bytes, bytes]:
    key = identity.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return identity.certificate.public_bytes(Encoding.PEM), key


def general_name(host: str) -> x509.GeneralName:
    return x509.IPAddress(ip_address(host)) if host.replace(".", "").isdigit() else x509.DNSName(host)


def couchdb_table(url: str, password_file: str | None = None) -> dict[str, str]:
    """No error repeats the URL, which may hold a password. One from a file or the environment is not stored."""
    scheme, slashes, rest = url.partition("//")
    credentials, _, server = rest.rpartition("@")
    user, _, password = map(unquote, credentials.partition(":"))
    table = {"url": server_at(scheme + slashes + server), "user": user, "password": password}
    if password_file and (password or not user):
        raise InputError("with a password file, CouchDB's URL must have the form http://USER@HOST:PORT")
    found = CouchDb(table["url"], user, password, Path(password_file) if password_file else None).find_password()
    if user and not found:
        raise InputError(f"CouchDB's user has no password. Set {PASSWORD_VARIABLE}, or give a file that holds it")
    if found and not user:
        raise InputError("CouchDB's password needs a user, as in http://USER@HOST:PORT")
    return table | ({"password_file": password_file} if password_file else {})


def addresses_for(plan: Plan) -> dict[str, dict[str, str]]:
    """By node and listener."""
    fixed = {place: f"{plan.host}:{port}" for place, port in plan.fixed_ports.items()}
    spare = free_addresses(plan.host, len(LISTENERS) * len(plan.nodes))
    free = (address for address in spare if address not in fixed.values())
    for (name, _), address in fixed.items():
        require_free(name, address)
    return {name: {one: fixed.get((name, one)) or next(free) for one in LISTENERS} for name in plan.nodes}


def require_free(node: str, address: str) -> None:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), int(port)), family=family).close()
    except (OSError, OverflowError) as error:
        cause = "another program has that port" if getattr(error, "errno", 0) == errno.EADDRINUSE else error
        raise InputError(f"{node} cannot listen on {address}: {cause}") from None


def free_addresses(host: str, count: int) -> Iterator[str]:
    """Below the ports of outgoing connections, one of which could take a node's while it is down."""
    found = []
    with ExitStack() as stack:
        for port in random.sample(range(10_000, 32_000), 2_000):
            try:
                stack.enter_context(socket.create_server((host, port)))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise InputError(f"cannot listen on {host}: {error.strerror}") from None
                continue
            found.append(f"{host}:{port}")
            if len(found) == count:
                return iter(found)
    raise InputError(f"cannot find {count} free ports on {host}")


def genesis_block(
    plan: Plan,
    channel: str,
    orgs: Sequence[Org],
    orderers: Org,
    consenters: Mapping[str, bytes],
    endpoints: Sequence[str],
) -> RawBlock:
    """With the policies that Fabric's samples have.

    `consenters` gives each orderer's cluster address and TLS certificate, and `endpoints` those for clients.
    """
    size = BatchSize(plan.block_size, PREFERRED_BYTES, ABSOLUTE_BYTES)
    ordering = orderer_group(orderers, consenters, endpoints, size, plan.block_seconds)
    config = channel_config(application_group(orgs), ordering, plan.has_sparse_peers and not plan.full_blocks)
    envelope = configtx_pb2.ConfigEnvelope(config=config)
    envelopes = (signed_envelope(orderers.enrol("admin"), CONFIG, channel, envelope.SerializeToString()),)
    return RawBlock(0, b"", data_hash_of(envelopes, sparse_blocks=False), envelopes, (b"",) * 5)
