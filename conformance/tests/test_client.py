"""`audit --peer`, against a Deliver service that answers as Fabric's does (common/deliver/deliver.go)."""

import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding
from fabric_protos.orderer import ab_pb2

from eovkit.network.layout import general_name, pem_pair
from eovkit.node import rpc
from eovkit.node.rpc.client import Client, load_connection
from eovkit.suite.pki import Authority
from eovkit.wire.blocks import message_of
from eovkit.wire.envelopes.requests import number_at, opened_envelope
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.protobuf import bytes_field
from ledger_files import founded, save

pytestmark = pytest.mark.live

FORGE, BLOCKS = founded("cc")
BLOCKS += [FORGE.block(FORGE.invoke("cc")) for _ in range(5)]
TLS = Authority("TLS")
LOOPBACK = [x509.SubjectAlternativeName([general_name("127.0.0.1")])]


def ed25519_identity(extensions=()):
    key, name = ed25519.Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=reader")
    return SigningIdentity("Org1", TLS.certify(name, key, extensions, 36500), key)


READER = ed25519_identity()


def status(name):
    return ab_pb2.DeliverResponse(status=name).SerializeToString()


@pytest.fixture
def peer(tmp_path):
    """Starts one that holds the blocks from `first` on, and returns a connection file."""
    server = grpc.server(ThreadPoolExecutor(4))

    def start(first=0, mutual=False, own=None):
        def deliver(request, context):
            signed, header, data = opened_envelope(request)
            READER.key.public_key().verify(signed.signature, signed.message)
            for pem in context.auth_context().get("x509_pem_cert", ()):
                if (
                    sha256(x509.load_pem_x509_certificate(pem).public_bytes(Encoding.DER)).digest()
                    != header.tls_cert_hash
                ):
                    return iter([status("BAD_REQUEST")])
            info = ab_pb2.SeekInfo.FromString(data)
            low, high = (number_at(at, len(BLOCKS)) for at in (info.start, info.stop))
            if low < first:
                return iter([status("NOT_FOUND")])
            return iter([*(bytes_field(2, message_of(one)) for one in BLOCKS[low : high + 1]), status("SUCCESS")])

        _, service, method = rpc.DELIVER.split("/")
        server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler(
                    service, {method: grpc.unary_stream_rpc_method_handler(deliver)}
                )
            ]
        )
        pair = pem_pair(TLS.enrol("", extensions=LOOPBACK))[::-1]
        credentials = grpc.ssl_server_credentials([pair], TLS.pem if mutual else None, mutual)
        fields = {"channel": "forged", "msp_id": "Org1"}
        fields["endpoint"] = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
        server.start()
        files = {"tls_ca": TLS.pem} | dict(zip(("certificate", "private_key"), pem_pair(READER), strict=True))
        files |= zip(("tls_certificate", "tls_private_key"), pem_pair(own), strict=True) if own else {}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        (tmp_path / "connection.json").write_text(json.dumps(fields | {name: name for name in files}))
        return "--peer", fields["endpoint"], "--connection", tmp_path

    yield start
    server.stop(0).wait()


def test_an_ed25519_reader_audits_a_peer_under_mutual_tls(eovkit, peer):
    run = eovkit("audit", *peer(mutual=True, own=TLS.enrol("")), "--json")
    assert [block["number"] for block in run.json["blocks"]] == list(range(len(BLOCKS)))


@pytest.mark.parametrize(
    ("own", "says"), [(None, "add `tls_certificate`"), (Authority("other").enrol(""), "may not trust")]
)
def test_a_peer_that_turns_the_tls_certificate_down_gets_a_hint(eovkit, peer, own, says):
    run = eovkit("audit", *peer(mutual=True, own=own))
    assert (run.status, says in run.err) == (2, True)


@pytest.mark.parametrize("first", [1, 4, 6])
def test_a_peer_that_joined_from_a_snapshot_is_read_from_its_first_block(eovkit, peer, first):
    run = eovkit("audit", *peer(first), "--json")
    assert (run.status, [block["number"] for block in run.json["blocks"]]) == (2, list(range(first, len(BLOCKS))))


def test_a_peers_ledger_is_drawn(eovkit, peer):
    run = eovkit("view", *peer())
    assert (run.status, f"Blocks 0 to {len(BLOCKS) - 1}," in run.out) == (0, True)


def test_a_peer_with_no_block_after_its_snapshot_says_so(eovkit, peer):
    run = eovkit("audit", *peer(len(BLOCKS)))
    assert (run.status, "joined from a snapshot" in run.err) == (2, True)


def test_the_tunnel_for_ed25519_certificates_carries_blocks_and_checks_the_peers_name(peer, tmp_path):
    peer(mutual=True, own=TLS.enrol(""))
    right, wrong = (Client(load_connection(tmp_path, server_name=name)) for name in (None, "other"))
    for client in (right, wrong):
        client._use_tunnel()
    assert [block.number for block in right.blocks()] == list(range(len(BLOCKS)))
    with pytest.raises(rpc.Refusal, match="not valid for 'other'"):
        list(wrong.blocks())
    for client in (right, wrong):
        client.close()


def test_a_question_with_an_index_fetches_only_from_its_last_block_on(eovkit, peer, tmp_path, monkeypatch):
    flags, index, ledger = peer(), ("--index", tmp_path / "index"), tmp_path / "blocks"
    eovkit("audit", save(ledger, BLOCKS[:4]), *index)
    save(ledger, BLOCKS)
    fetched, blocks = [], Client.blocks
    monkeypatch.setattr(Client, "blocks", lambda *how: (fetched.append(raw.number) or raw for raw in blocks(*how)))
    for name, *more in (["explain", "5:0"], ["history", "cc", "a"], ["advise"], ["view"]):
        assert eovkit(name, *flags, *more, *index) == eovkit(name, ledger, *more)
    assert fetched == [3, 4, 5, 6, 6, 6, 6]
    assert eovkit("explain", *flags, "5:0") == eovkit("explain", ledger, "5:0")
    monkeypatch.setitem(globals(), "BLOCKS", BLOCKS[:5])
    assert "saw blocks up to 6" in eovkit("explain", *flags, "2:0", *index).err
