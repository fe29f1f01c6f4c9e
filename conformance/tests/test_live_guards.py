"""Whom a node refuses, and when it stops."""

import re
import resource
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from threading import Event

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from fabric_protos.common import common_pb2, configtx_pb2
from fabric_protos.gateway import gateway_pb2
from fabric_protos.msp import msp_config_pb2
from fabric_protos.orderer import ab_pb2
from fabric_protos.peer.proposal_response_pb2 import ProposalResponse

from eovkit.api import Code, audit_ledger
from eovkit.node import rpc
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import signed_request
from eovkit.node.rpc.client import CHANNEL_OPTIONS, Client, load_connection
from eovkit.node.settings import load_identity
from eovkit.ordering.blocks import Message
from eovkit.sparse.filters import EVERYTHING
from eovkit.suite.pki import Authority, Org
from eovkit.wire.config.updates import signed_update, update_between
from eovkit.wire.envelopes import CONFIG
from eovkit.wire.envelopes.requests import opened_envelope, seek, signed_envelope, signed_proposal
from eovkit.wire.identity.signing import SigningIdentity
from live import authority_of, commit, edit_config, eventually, gauge, running

SPARSE, FULL, ORDERER = "peer1.org1", "peer1.org2", "orderer1"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    def prepare(network):
        edit_config(network, FULL, limits={"message_bytes": 2**20, "streams_per_client": 3})

    options = {"orderers": 1, "peers": 1, "engines": ("sparse", "pipelined"), "full_blocks": True}
    with running(tmp_path_factory.mktemp("network"), prepare, **options) as network:
        yield network


def identity_of(network, name):
    own = network.members[name].settings.identity
    return load_identity(own.msp_id, own.certificate, own.private_key)


def orderer_client(network):
    return Client(load_connection(network.folder, endpoint=network.members[ORDERER].settings.listen))


def broadcast(network, envelope):
    with closing(orderer_client(network)) as client:
        return ab_pb2.BroadcastResponse.FromString(next(client.link.unary_stream(rpc.BROADCAST)(envelope)))


def as_node(network, name, target, method, request, pair=None):
    """Call another node's cluster port, with this node's TLS certificate."""
    tls = network.members[name].settings.tls
    pair = pair or (tls.private_key.read_bytes(), tls.certificate.read_bytes())
    credentials = grpc.ssl_channel_credentials(tls.trusted.read_bytes(), *pair)
    with grpc.secure_channel(
        network.members[target].settings.cluster_listen, credentials, CHANNEL_OPTIONS
    ) as link:
        try:
            return next(link.unary_stream(method)(request, timeout=30)) and "OK"
        except grpc.RpcError as error:
            return error.code().name


def assert_shut_out(network, identity, at_broadcast=common_pb2.FORBIDDEN):
    member, client = network.client(FULL), network.client(FULL)
    endorsed, client.identity = member.endorse("kv", "put", "a", "1"), identity
    envelope = signed_envelope(identity, 3, "mychannel", b"data")
    events = gateway_pb2.ChaincodeEventsRequest(
        channel_id="mychannel", identity=identity.serialized
    ).SerializeToString()
    for attempt in (
        lambda: client.evaluate("kv", "get", "a"),
        lambda: client.endorse("kv", "put", "a", "1"),
        lambda: client.submit(endorsed._replace(envelope=common_pb2.Envelope.FromString(envelope))),
        lambda: client.status(endorsed.tx_id),
        lambda: client.call(
            rpc.CHAINCODE_EVENTS,
            gateway_pb2.SignedChaincodeEventsRequest(request=events, signature=identity.sign(events)),
        ),
        lambda: list(client.blocks()),
    ):
        with pytest.raises(Refusal, match=r"access denied|FORBIDDEN"):
            attempt()
    assert broadcast(network, envelope).status == at_broadcast
    with pytest.raises(Refusal, match="access denied"):
        orderer_client(network).call(
            rpc.SPARSE_DELIVER, signed_request(identity, rpc.SPARSE_DELIVER, "mychannel", (0, EVERYTHING))
        )
    assert member.commit(endorsed).code is Code.VALID


def test_a_strangers_certificate_is_refused_everywhere(network):
    assert_shut_out(network, Org("Org1").enrol("client"))


def test_an_expired_certificate_is_refused_everywhere(network):
    expired = authority_of(network, "Org2").enrol("Org2", "client", days=1)
    assert_shut_out(network, expired, at_broadcast=common_pb2.BAD_REQUEST)
    admin = network.client(SPARSE, "admin")
    admin.identity = authority_of(network, "Org1").enrol("Org1", "admin", days=1)
    proposal = admin._proposal("kv", ["get", "a"], {})["proposed_transaction"]
    for attempt in (
        lambda: admin.ask(rpc.FILTERS, None, object),
        lambda: admin.call(rpc.PROCESS_PROPOSAL, proposal),
    ):
        with pytest.raises(Refusal, match="expired at 2020-01-02"):
            attempt()
    request = seek(expired, "mychannel", 0, 0)
    for client, method in (
        (orderer_client(network), rpc.ORDERER_DELIVER),
        (admin, rpc.DELIVER_FILTERED),
        (admin, rpc.DELIVER_WITH_PRIVATE_DATA),
    ):
        reply = next(client.link.unary_stream(method)(request))
        assert ab_pb2.DeliverResponse.FromString(reply).status == common_pb2.FORBIDDEN


def test_expiry_ends_an_open_stream_and_commit_ignores_it(network):
    authority, client, member = authority_of(network, "Org2"), network.client(FULL), network.client(FULL)
    key, old = (lasting := authority.enrol("Org2", "client")).key, lasting.certificate
    end = datetime.now(UTC) + timedelta(seconds=4)
    builder = x509.CertificateBuilder(old.issuer, old.subject, key.public_key(), 7, old.not_valid_before_utc, end)
    client.identity = SigningIdentity("Org2", builder.sign(authority.key, SHA256()), key)
    endorsed = client.endorse("kv", "put", "last words", "1")
    # This peer validates the transaction only once its creator has expired.
    network.kill(SPARSE)
    following = client.blocks(client.commit(endorsed).block, 2**63)
    next(following)
    eventually(lambda: datetime.now(UTC) > end)
    network.start(SPARSE)
    assert network.client(SPARSE).status(endorsed.tx_id).code is Code.VALID
    member.commit(eventually(lambda: tried(member.endorse, "kv", "put", "afterwards", "1")))
    with pytest.raises(Refusal, match="FORBIDDEN"):
        next(following)


def test_a_members_name_over_anothers_signature_is_refused(network):
    impostor = network.client(FULL).identity
    impostor.key = Org("Org2").enrol("client").key
    assert_shut_out(network, impostor)


def test_votes_and_snapshots_pass_only_within_an_organisation_and_between_nodes(network):
    def ask(signer, method, body, tls_of=FULL, pair=None):
        return as_node(network, tls_of, SPARSE, method, signed_request(signer, method, "mychannel", body), pair)

    own, other, client = identity_of(network, SPARSE), identity_of(network, FULL), network.client(SPARSE)
    snapshot = {"contracts": EVERYTHING, "height": 1}
    for method, body in ((rpc.TELL_VOTES, []), (rpc.SNAPSHOT_ENTRIES, snapshot), (rpc.PART, 0)):
        assert [ask(signer, method, body) for signer in (own, other, client.identity)] == [
            "OK",
            *["PERMISSION_DENIED"] * 2,
        ]
        with pytest.raises(Refusal, match="Method not found"):
            client.call(method, signed_request(own, method, "mychannel", body))
    stranger = Authority("another").enrol("Org1")
    key = stranger.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    assert (
        ask(own, rpc.TELL_VOTES, [], pair=(key, stranger.certificate.public_bytes(Encoding.PEM))) == "UNAVAILABLE"
    )
    assert (
        as_node(network, FULL, SPARSE, rpc.TELL_VOTES, signed_request(own, rpc.ASK_VOTES, "mychannel", []))
        == "INVALID_ARGUMENT"
    )


def test_only_a_consenter_speaks_raft(network):
    name = network.members[ORDERER].settings.cluster_listen

    def step(signer, tls_of):
        request = signed_request(
            identity_of(network, signer), rpc.RAFT_STEP, "mychannel", Message("Outdated", name, name, 0)
        )
        return as_node(network, tls_of, ORDERER, rpc.RAFT_STEP, request)

    assert [step(ORDERER, ORDERER), step(FULL, ORDERER), step(ORDERER, FULL)] == ["OK", *["PERMISSION_DENIED"] * 2]


def test_admin_calls_need_an_admin_of_that_organisation(network, eovkit):
    assert (
        eovkit("admin", "filters", network.folder / "Org1", "--json").json["peers"][0]["filter"] == "all contracts"
    )
    assert (
        "is not in /Channel/Application/Org1/Admins"
        in eovkit("admin", "filters", network.folder / "Org1/connection.json").err
    )
    foreign = Client(
        load_connection(network.folder / "Org2/admin.json", endpoint=network.members[SPARSE].settings.listen)
    )
    with pytest.raises(Refusal, match="access denied"):
        foreign.ask(rpc.FILTERS, None, object)


@pytest.mark.parametrize("request_bytes", [b"", b"\xff" * 9, b"\x0a\x02\x0a\x00"])
def test_rubbish_gets_an_answer_from_every_method(network, request_bytes):
    paths = [path for name, path in vars(rpc).items() if name[0].isupper() and isinstance(path, str)]
    assert {rpc.BROADCAST, rpc.MOVE} <= set(paths)
    for target in (SPARSE, FULL, ORDERER):
        answers = {as_node(network, FULL, target, path, request_bytes) for path in paths}
        assert answers <= {"OK", "UNIMPLEMENTED", "INVALID_ARGUMENT", "NOT_FOUND", "PERMISSION_DENIED"}
    assert all(process.poll() is None for process in network.processes.values())


@pytest.mark.parametrize(
    ("node", "path", "advice"),
    [
        (FULL, "/discovery.Discovery/Discover", "Use a peer's Gateway service"),
        (FULL, "/protos.Snapshot/Generate", "no ledger snapshots"),
        (SPARSE, "/gossip.Gossip/GossipStream", "no gossip"),
        (SPARSE, "/protos.ChaincodeSupport/Register", "--chaincode NAME=HOST:PORT"),
        (FULL, rpc.BROADCAST, "Ask an orderer"),
        (FULL, rpc.FILTERS, "Ask a sparse peer"),
        (FULL, "/gateway.Gateway/Guess", "it has Evaluate, Endorse, Submit"),
        (ORDERER, rpc.PROCESS_PROPOSAL, "Ask a peer"),
        (ORDERER, "/any.Service/Method", "It has eovkit.v1.SparseBlocks, orderer.AtomicBroadcast"),
    ],
)
def test_a_method_that_is_not_served_is_named_with_what_to_do_instead(network, node, path, advice):
    client = orderer_client(network) if node == ORDERER else network.client(node)
    with pytest.raises(Refusal, match=f"{path} is not served .*{advice}") as refusal:
        client.call(path, b"")
    assert refusal.value.status == "UNIMPLEMENTED"


@pytest.mark.parametrize("peer", [SPARSE, FULL])
@pytest.mark.parametrize(
    ("channel", "contract", "function", "advice"),
    [
        ("", "cscc", "JoinChain", "genesis_blocks"),
        ("", "cscc", "JoinChainBySnapshot", "it serves GetChannels"),
        ("", "_lifecycle", "InstallChaincode", "--chaincode"),
        ("", "_lifecycle", "QueryInstalledChaincodes", "--chaincode"),
        ("mychannel", "_lifecycle", "ApproveChaincodeDefinitionForMyOrg", "--chaincode"),
        ("mychannel", "_lifecycle", "CommitChaincodeDefinition", "define NAME POLICY"),
        ("mychannel", "lscc", "getchaincodes", "querycommitted"),
        ("mychannel", "qscc", "GetBlock", "it serves GetChainInfo"),
    ],
)
def test_a_system_function_that_is_not_served_is_named_and_not_endorsed(
    network, peer, channel, contract, function, advice
):
    client = network.client(peer)
    proposal, _ = signed_proposal(client.identity, channel, contract, [function.encode(), b""], {})
    reply = ProposalResponse.FromString(client.call(rpc.PROCESS_PROPOSAL, proposal))
    assert (reply.response.status, reply.HasField("endorsement")) == (500, False)
    assert re.match(f"{contract} {function} is not served .*{advice}", reply.response.message)


@pytest.mark.parametrize(
    "function", ["GetBlockByNumber", "GetBlockByHash", "GetBlockByTxID", "GetTransactionByID"]
)
@pytest.mark.parametrize("key", [b"\xff", b"9" * 100_000], ids=["not text", "long"])
def test_a_ledger_query_for_a_senseless_key_fails_in_few_words(network, function, key):
    with pytest.raises(Refusal, match="chaincode response 500, Failed to"):
        network.client(FULL).evaluate("qscc", function, "mychannel", key)


def test_an_oversized_message_is_refused(network):
    with pytest.raises(Refusal, match="larger than max") as refusal:
        network.client(FULL).endorse("kv", "put", "big", b"x" * 2**20)
    assert refusal.value.status == "RESOURCE_EXHAUSTED"
    too_big = broadcast(network, signed_envelope(network.client(FULL).identity, 3, "mychannel", b"x" * 11 * 2**20))
    assert (too_big.status, "the limit is 10485760" in too_big.info) == (common_pb2.BAD_REQUEST, True)
    commit(network.client(FULL), "kv", "put", "small", "x")


def test_a_reader_that_never_reads_takes_only_its_own_share(network):
    slow, other = network.client(FULL, "admin"), network.client(FULL)
    request = seek(slow.identity, "mychannel", 0, 2**63)
    streams = [slow.link.unary_stream(rpc.DELIVER)(request) for _ in range(3)]
    for stream in streams:
        next(stream)
    with pytest.raises(Refusal, match="SERVICE_UNAVAILABLE"):
        list(slow.blocks())
    # Far more than the connection's buffers hold.
    for number in range(12):
        commit(other, "kv", "put", f"bulk{number}", b"x" * 400_000)
    assert list(other.blocks())[-1].number == gauge(network, FULL, "height") - 1
    assert [ab_pb2.DeliverResponse.FromString(next(streams[0])).block.header.number for _ in range(2)] == [1, 2]
    slow.close()


def run_alone(network, name):
    config = network.members[name].config
    return subprocess.run(
        [sys.executable, "-m", "eovkit.cli", config.stem, config], capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("name", [ORDERER, FULL, SPARSE])
def test_a_second_process_on_a_data_directory_is_refused(network, name):
    run = run_alone(network, name)
    assert (run.returncode, run.stderr) == (
        2,
        f"eovkit: {network.members[name].settings.data}: is in use by another process\n",
    )


def test_a_directory_of_another_format_is_refused(network):
    network.kill(FULL)
    marker = network.members[FULL].settings.data / "FORMAT"
    assert marker.read_text() == "eovkit peer data 1\n"
    marker.write_text("eovkit peer data 2\n")
    run = run_alone(network, FULL)
    marker.write_text("eovkit peer data 1\n")
    network.start(FULL)
    assert (run.returncode, "says 'eovkit peer data 2'" in run.stderr) == (2, True)


@pytest.mark.parametrize(("name", "file"), [(FULL, "blockfile_000000"), (SPARSE, "parts")])
def test_a_full_disk_halts_the_peer_and_gives_no_verdict(network, name, file):
    """A limit on the size of its files stands for the disk."""
    gateway = network.client(SPARSE if name == FULL else FULL)
    eventually(lambda: gauge(network, name, "height") == gauge(network, ORDERER, "height"))
    endorsed = eventually(lambda: tried(gateway.endorse, "kv", "put", "after", name))
    size = (network.members[name].settings.data / "mychannel" / file).stat().st_size + 100
    resource.prlimit(network.processes[name].pid, resource.RLIMIT_FSIZE, (size, size))
    assert gateway.commit(endorsed).code is Code.VALID
    assert network.processes[name].wait(60) == 3
    assert "halted" in network.last_words(name) and "File too large" in network.last_words(name)
    assert "Traceback" not in network.members[name].log.read_text()

    network.kill(name)
    network.start(name)
    assert network.client(name).status(endorsed.tx_id).code is Code.VALID
    assert audit_ledger(network.members[name].config.parent).agrees


@pytest.mark.parametrize(
    ("name", "file"), [(FULL, "blockfile_000000"), (SPARSE, "parts"), (ORDERER, "blockfile_000000")]
)
def test_a_read_that_fails_halts_the_node(network, name, file):
    path = network.members[name].settings.data / "mychannel" / file
    client, method = (
        (orderer_client(network), rpc.ORDERER_DELIVER) if name == ORDERER else (network.client(name), rpc.DELIVER)
    )
    aside = path.rename(path.with_name("aside"))
    with pytest.raises(grpc.RpcError):
        next(client.link.unary_stream(method)(seek(client.identity, "mychannel", 1, 1)))
    assert (network.processes[name].wait(60), "FileNotFoundError" in network.last_words(name)) == (3, True)
    aside.rename(path)
    network.kill(name)
    network.start(name)


def test_a_dialogue_ends_at_its_first_refusal(network):
    done = Event()

    def requests():
        yield b"junk"
        done.wait()

    for client, method in ((network.client(FULL), rpc.DELIVER), (orderer_client(network), rpc.BROADCAST)):
        assert len(list(client.link.stream_stream(method)(requests(), timeout=60))) == 1
    done.set()


def tried(call, *arguments):
    try:
        return call(*arguments)
    except Refusal:
        return None


def test_a_revoked_certificate_is_shut_out_although_it_is_in_the_identity_cache(network):
    authority, client = authority_of(network, "Org2"), network.client(FULL)
    client.identity = doomed = authority.enrol("Org2", "client")
    endorsed = eventually(lambda: tried(client.endorse, "kv", "put", "mine", "1"))
    following = client.blocks(client.commit(endorsed).block + 1, 2**63)

    current = opened_envelope(next(client.blocks(0, 0)).envelopes[0]).data
    wanted = configtx_pb2.ConfigEnvelope.FromString(current).config
    value = wanted.channel_group.groups["Application"].groups["Org2"].values["MSP"]
    msp = msp_config_pb2.FabricMSPConfig.FromString(msp_config_pb2.MSPConfig.FromString(value.value).config)
    msp.revocation_list.append(authority.revoke(doomed))
    value.value = msp_config_pb2.MSPConfig(config=msp.SerializeToString()).SerializeToString()
    update, admins = (
        update_between(current, wanted, "mychannel"),
        [network.client(one, "admin").identity for one in (SPARSE, FULL)],
    )

    assert (
        broadcast(network, signed_envelope(admins[1], CONFIG, "mychannel", current)).status
        == common_pb2.BAD_REQUEST
    )
    refused = broadcast(network, signed_update(update, "mychannel", admins[:1]))
    assert (refused.status, "do not meet" in refused.info) == (common_pb2.BAD_REQUEST, True)
    assert broadcast(network, signed_update(update, "mychannel", admins[1:])).status == common_pb2.SUCCESS
    with pytest.raises(Refusal, match="FORBIDDEN"):
        next(following)
    assert_shut_out(network, doomed)
