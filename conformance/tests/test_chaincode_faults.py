"""Chaincodes that misbehave, or ask for what is not there. A stand-in in Python speaks the shim's side."""

import itertools
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event, Semaphore

import grpc
import pytest
from fabric_protos.peer import chaincode_shim_pb2 as shim
from fabric_protos.peer.chaincode_pb2 import ChaincodeInput, ChaincodeInvocationSpec, ChaincodeSpec
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage
from fabric_protos.peer.proposal_pb2 import ChaincodeProposalPayload, Proposal
from fabric_protos.peer.proposal_response_pb2 import Response

from chaincode_servers import chaincode, free_address, propose, register, serving
from eovkit.api import Code
from eovkit.node import rpc
from eovkit.node.interrupts import RUNNING
from eovkit.node.rpc import Refusal
from eovkit.wire.envelopes.requests import signed_proposal
from live import commit, edit_config, eventually, running

BEGUN, ENDED, GO_ON = Semaphore(0), Semaphore(0), Event()
RUNS = []
PRIVATE = {"collection": "secrets", "key": "k"}
UNSUPPORTED = {
    "get": ("GET_STATE", shim.GetState(**PRIVATE), "private data \\(the collection 'secrets'\\)"),
    "put": ("PUT_STATE", shim.PutState(**PRIVATE, value=b"v"), "private data"),
    "delete": ("DEL_STATE", shim.DelState(**PRIVATE), "private data"),
    "hash": ("GET_PRIVATE_DATA_HASH", shim.GetState(**PRIVATE), "private data"),
    "purge": ("PURGE_PRIVATE_DATA", shim.PurgePrivateState(**PRIVATE), "private data"),
    "range": ("GET_STATE_BY_RANGE", shim.GetStateByRange(collection="secrets"), "private data"),
    "query": ("GET_QUERY_RESULT", shim.GetQueryResult(collection="secrets"), "private data"),
    "policy": ("GET_STATE_METADATA", shim.GetStateMetadata(**PRIVATE), "private data"),
    "metadata": ("PUT_STATE_METADATA", shim.PutStateMetadata(key="k", metadata={"metakey": "x"}), "metadata"),
    "channel": ("INVOKE_CHAINCODE", ChaincodeSpec(chaincode_id={"name": "kv/other"}), "another channel"),
    "system": ("INVOKE_CHAINCODE", ChaincodeSpec(chaincode_id={"name": "qscc"}), "system chaincode qscc"),
}


def misbehave(transaction, messages):
    """Whatever it is told, it ends by claiming success."""

    def message(kind, fields=b"", **ids):
        payload = fields if isinstance(fields, bytes) else fields.SerializeToString()
        ids = {"txid": transaction.txid, "channel_id": transaction.channel_id} | ids
        return ChaincodeMessage(type=kind, payload=payload, **ids)

    def ask(kind, fields, **ids):
        yield message(kind, fields, **ids)
        return next(messages)

    how, *rest = (argument.decode() for argument in ChaincodeInput.FromString(transaction.payload).args)
    RUNS.append(how)
    result = b"done"
    if how in UNSUPPORTED:
        yield from ask(*UNSUPPORTED[how][:2])
    elif how == "write":
        for key in rest[1:]:
            yield from ask("PUT_STATE", shim.PutState(key=key, value=rest[0].encode()))
    elif how == "garble policy":
        metadata = {"metakey": "VALIDATION_PARAMETER", "value": b"\xff"}
        yield from ask("PUT_STATE", shim.PutState(key="garbled", value=b"v"))
        yield from ask("PUT_STATE_METADATA", shim.PutStateMetadata(key="garbled", metadata=metadata))
    elif how == "call":
        spec = ChaincodeSpec(chaincode_id={"name": rest[0]}, input={"args": [one.encode() for one in rest[1:]]})
        reply = yield from ask("INVOKE_CHAINCODE", spec)
        if reply.type == ChaincodeMessage.RESPONSE:
            answer = Response.FromString(ChaincodeMessage.FromString(reply.payload).payload)
            result = b"%d %s%s" % (answer.status, answer.message.encode(), answer.payload)
    elif how == "read late":
        BEGUN.release()
        GO_ON.wait()
        value = (yield from ask("GET_STATE", shim.GetState(key="late1"))).payload
        found = yield from ask("GET_STATE_BY_RANGE", shim.GetStateByRange(startKey="late", endKey="latf"))
        result = b"%s %d" % (value, len(shim.QueryResponse.FromString(found.payload).results))
    elif how == "stray":
        yield message("KEEPALIVE")
        yield message("COMPLETED", Response(status=200, payload=b"another's"), txid="other")
        result = (yield from ask("PUT_STATE", shim.PutState(key="stray", value=b"v"), channel_id="other")).payload
        result += (yield from ask("GET_STATE", b"\xff")).payload
        result += (yield from ask("QUERY_STATE_NEXT", shim.QueryStateNext(id="none"))).payload
    elif how == "hang":
        next(messages, None)
        ENDED.release()
    elif how == "call and hang":
        yield from ask(
            "INVOKE_CHAINCODE", ChaincodeSpec(chaincode_id={"name": "other"}, input={"args": [b"write"]})
        )
        next(messages, None)
        ENDED.release()
    elif how == "history":
        result = (yield from ask("GET_HISTORY_FOR_KEY", shim.GetHistoryForKey(key=rest[0]))).payload
    elif how == "large":
        yield from ask("PUT_STATE", shim.PutState(key=rest[0], value=bytes(2**22)))
    elif how == "chatter":
        yield from itertools.repeat(message("KEEPALIVE"))
    elif how == "never listen":
        yield from itertools.repeat(message("GET_STATE_BY_RANGE", shim.GetStateByRange(endKey="a")))
    elif how == "outlive":
        yield from ask("PUT_STATE", shim.PutState(key="first half", value=b"v"))
        BEGUN.release()
        GO_ON.wait()
        result = (yield from ask("PUT_STATE", shim.PutState(key="second half", value=b"v"))).payload
        RUNS.append(result)
    elif how == "flood":
        for number in itertools.count():
            yield from ask("PUT_STATE", shim.PutState(key=str(number), value=bytes(2**24)))
    elif how == "open queries":
        while True:
            yield from ask("GET_STATE_BY_RANGE", shim.GetStateByRange(startKey="n", endKey="o"))
    elif how == "close queries":
        for _ in range(150):
            opened = yield from ask("GET_STATE_BY_RANGE", shim.GetStateByRange(startKey="n", endKey="o"))
            yield from ask(
                "QUERY_STATE_CLOSE", shim.QueryStateClose(id=shim.QueryResponse.FromString(opened.payload).id)
            )
    elif how == "die":
        yield from ask("PUT_STATE", shim.PutState(key="half", value=b"done"))
        raise RuntimeError("the stand-in dies")
    else:
        yield from {
            "garbage": [b"\xff"],
            "no request": [message("READY")],
            "bad response": [message("COMPLETED", b"\xff")],
            "error": [message("ERROR", b"no stub")],
        }.get(how, ())
    yield message("COMPLETED", Response(status=200, payload=result))


@pytest.fixture(scope="module", params=["full", "sparse"])
def network(request, tmp_path_factory):
    """`odd` and `other` are the stand-in. Nothing listens at the address of `away`."""
    with serving(chaincode(misbehave)) as address:
        options = {
            "chaincodes": {"odd": address, "other": address, "away": free_address()},
            "contracts": {"probe": "probe_contract"},
            "filters": (("odd",), ()) if request.param == "sparse" else (),
        }
        with running(tmp_path_factory.mktemp("net"), orderers=1, orgs=1, **options) as network:
            yield network


@pytest.fixture
def client(network):
    with closing(network.client("peer1.org1")) as client:
        yield client


@pytest.mark.parametrize("how", UNSUPPORTED)
def test_what_is_not_supported_fails_the_call_even_if_the_chaincode_ignores_the_error(client, how):
    with pytest.raises(Refusal, match=f"the chaincode odd .*{UNSUPPORTED[how][2]}.*do not support"):
        client.endorse("odd", how)


@pytest.mark.parametrize(
    ("how", "says"),
    [
        ("die", "has stopped"),
        ("garbage", "sent a message that does not parse"),
        ("no request", "type READY, which is no request"),
        ("bad response", "sent a response that does not parse"),
        ("error", "transaction returned with failure: no stub"),
        ("never listen", "sent requests without waiting for answers"),
        ("flood", "read and wrote more than 128 MiB"),
    ],
)
def test_a_chaincode_that_breaks_down_is_not_endorsed_and_its_next_call_works(client, how, says):
    with pytest.raises(Refusal, match=says):
        client.endorse("odd", how)
    assert commit(client, "odd", "write", "v", how).result == b"done"


def test_a_chaincode_may_not_leave_any_number_of_queries_open_or_of_results_waiting(client):
    commit(client, "odd", "write", "v", *(f"n{number}" for number in range(101)))
    with pytest.raises(Refusal, match="more than 100 queries open"):
        client.endorse("odd", "open queries")
    assert client.evaluate("odd", "close queries") == b"done"
    commit(client, "odd", "large", "n99")
    with pytest.raises(Refusal, match="more than 99 MiB of query results"):
        client.endorse("odd", "open queries")


@pytest.mark.parametrize("caller", [("odd", "call"), ("probe", "ignore_failure")], ids=["chaincode", "module"])
@pytest.mark.parametrize(
    ("callee", "says"),
    [
        (("other", "die"), "has stopped"),
        (("other", "get"), "private data"),
        (("away", "f"), "cannot be reached"),
    ],
    ids=["dies", "unsupported", "away"],
)
def test_a_caller_cannot_hide_the_failure_of_a_chaincode(client, caller, callee, says):
    with pytest.raises(Refusal, match=says):
        client.endorse(*caller, *callee)


def test_chaincodes_and_modules_call_each_other(client):
    assert commit(client, "odd", "call", "kv", "add", "sum", "2").result == b"200 2"
    assert commit(client, "odd", "call", "smallbank", "balance", "eve").result == b"500 there is no customer eve"
    assert commit(client, "probe", "relay", "odd", "call", "kv", "get", "sum").result == b"200 2"


def test_a_chaincode_is_used_as_soon_as_it_is_there_and_again_when_it_returns(network, client):
    address = network.plan.chaincodes["away"]
    for _ in range(2):
        with pytest.raises(Refusal, match=f"the chaincode away at {address} cannot be reached"):
            client.evaluate("away", "write")
        with serving(chaincode(misbehave), address):
            assert client.evaluate("away", "write") == b"done"
        with serving(chaincode(misbehave), address):
            assert client.evaluate("away", "write") == b"done"


def test_a_server_that_is_no_chaincode_is_named_as_such(network, client):
    address = network.plan.chaincodes["away"]
    stranger = serving(lambda messages: iter([ChaincodeMessage(type="READY")]), address)
    with stranger, pytest.raises(Refusal, match="began with a message of type READY"):
        client.evaluate("away", "f")
    (server := grpc.server(ThreadPoolExecutor(1))).add_insecure_port(address)
    server.start()
    with pytest.raises(Refusal, match="is a gRPC server, but not a chaincode's"):
        client.evaluate("away", "f")
    server.stop(0).wait()


def test_messages_of_other_calls_and_bad_requests_change_nothing(client):
    errors = commit(client, "odd", "stray").result.decode()
    assert all(part in errors for part in ("no ledger context", "GET_STATE failed", "query iterator not found"))
    assert client.evaluate("odd", "call", "kv", "get", "stray") == b"200 "


def test_a_chaincode_runs_once_and_at_one_height_while_blocks_commit(client):
    commit(client, "odd", "write", "old", "late1", "late2")
    GO_ON.clear(), RUNS.clear()
    with ThreadPoolExecutor(1) as thread:
        endorsing = thread.submit(client.endorse, "odd", "read late")
        BEGUN.acquire()
        commit(client, "odd", "write", "", "late1")
        commit(client, "odd", "write", "new", "late3", "late4")
        GO_ON.set()
    assert (endorsing.result().result, RUNS.count("read late")) == (b"old 2", 1)
    assert client.commit(endorsing.result()).code is Code.MVCC_READ_CONFLICT


@pytest.mark.parametrize("caller", [(), ("probe", "relay")], ids=["directly", "through a module"])
def test_a_chaincode_whose_calls_all_wait_holds_up_no_other_contract(client, caller):
    GO_ON.clear()
    with ThreadPoolExecutor(RUNNING) as threads:
        waiting = [threads.submit(client.evaluate, *caller, "odd", "read late") for _ in range(RUNNING)]
        for _ in range(RUNNING):
            BEGUN.acquire()
        try:
            assert (client.evaluate("kv", "get", "k"), client.evaluate("other", "write")) == (b"", b"done")
        finally:
            GO_ON.set()
    assert [call.exception() for call in waiting] == [None] * RUNNING


def test_a_key_whose_policy_does_not_parse_is_not_written_again(client):
    commit(client, "odd", "garble policy")
    with pytest.raises(Refusal, match="has a policy that does not parse"):
        client.endorse("odd", "write", "v", "garbled")


def test_a_call_as_init_is_refused_and_not_run_as_a_transaction(client):
    signed, _ = signed_proposal(client.identity, "mychannel", "odd", [b"as init"], {})
    body = Proposal.FromString(signed.proposal_bytes)
    call = ChaincodeInvocationSpec.FromString(ChaincodeProposalPayload.FromString(body.payload).input)
    call.chaincode_spec.input.is_init = True
    body.payload = ChaincodeProposalPayload(input=call.SerializeToString()).SerializeToString()
    signed.proposal_bytes = body.SerializeToString()
    signed.signature = client.identity.sign(signed.proposal_bytes)
    answer = propose(client, signed)
    assert (answer.response.status, answer.HasField("endorsement"), "as init" in RUNS) == (500, False, False)
    assert "was called as init" in answer.response.message


@pytest.mark.live
def test_a_server_that_says_nothing_is_given_up_before_the_contracts_time_is_over(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        options = {
            "chaincodes": {"mute": f"127.0.0.1:{mute.getsockname()[1]}"},
            "tuning": {"contract_seconds": 60},
        }
        with (
            running(tmp_path, orderers=1, orgs=1, **options) as network,
            closing(network.client("peer1.org1", seconds=90)) as client,
            pytest.raises(Refusal, match="did not register within 10 s"),
        ):
            client.evaluate("mute", "f")


def test_a_module_reads_pages_as_a_chaincode_does(client):
    for thing in ("car", "hat", "pen"):
        commit(client, "probe", "own", "ann", thing)
    commit(client, "probe", "fill", "4")
    assert json.loads(client.evaluate("probe", "pages", "2", "owns")) == [["car", "hat"], ["pen"]]
    assert json.loads(client.evaluate("probe", "pages", "3"))[0] == ["n000", "n001", "n002"]
    for call, says in ((("page_and_put",), "writes are not allowed"), (("pages", "0"), "at least one pair")):
        with pytest.raises(Refusal, match=says):
            client.endorse("probe", *call)


def test_calls_that_never_end_are_cut_off(tmp_path):
    with (
        serving(chaincode(misbehave)) as address,
        socket.create_server(("127.0.0.1", 0)) as mute,
        running(
            tmp_path,
            orderers=1,
            orgs=1,
            chaincodes={"odd": address, "other": address, "mute": f"127.0.0.1:{mute.getsockname()[1]}"},
            tuning={"contract_seconds": 4},
        ) as network,
        closing(network.client("peer1.org1")) as client,
        ThreadPoolExecutor(64) as threads,
    ):
        calls = [
            *[("odd", "hang"), ("odd", "call and hang")] * (RUNNING // 2),
            ("other", "chatter"),
            ("mute", "f"),
        ]
        stuck = [threads.submit(client.endorse, *call) for call in calls]
        assert all("took more than 4 s" in str(call.exception()) for call in stuck)
        assert commit(client, "odd", "write", "v", "after").result == b"done"
        assert all(ENDED.acquire(timeout=60) for _ in range(RUNNING)), "the peer has not hung up"


def test_a_chaincode_may_not_do_without_a_history_that_its_peer_lacks(tmp_path, eovkit):
    with (
        serving(chaincode(misbehave)) as address,
        running(tmp_path, orderers=1, orgs=1, chaincodes={"odd": address}, filters=(("odd",), ())) as network,
        closing(network.client("peer2.org1")) as client,
    ):
        written = commit(client, "odd", "write", "v", "k")
        assert written.tx_id.encode() in client.evaluate("odd", "history", "k")
        split = eovkit("admin", "split", tmp_path / "Org1", "--from", "peer1.org1", "--to", "peer2.org1", "odd")
        assert split.status == 0
        with pytest.raises(Refusal, match="lacks its history"):
            client.endorse("odd", "history", "k")


def test_a_call_that_was_given_up_spoils_no_other_and_is_not_mixed_with_its_repeat(tmp_path):
    GO_ON.clear(), RUNS.clear()
    options = {"orderers": 1, "orgs": 1, "tuning": {"contract_seconds": 3}}
    with (
        serving(chaincode(misbehave)) as address,
        running(tmp_path, chaincodes={"odd": address}, **options) as network,
        closing(network.client("peer1.org1")) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        proposal, _ = signed_proposal(client.identity, "mychannel", "odd", [b"outlive"], {})

        def cause():
            try:
                return propose(client, proposal).response.message
            except Refusal as refusal:
                return str(refusal)

        first = thread.submit(cause)
        BEGUN.acquire()
        while not first.done():
            assert client.evaluate("odd", "write") == b"done"
        assert "took more than 3 s" in first.result()
        assert "is still running transaction" in cause()
        GO_ON.set()
        eventually(lambda: isinstance(RUNS[-1], bytes))
    assert b"no ledger context" in RUNS[-1]


def test_a_peer_opens_one_stream_before_any_call_and_keeps_to_it(tmp_path):
    """The Java shim loses messages whenever another stream opens."""
    streams = []
    with (
        serving(lambda messages: streams.append(1) or chaincode(misbehave)(messages)) as address,
        running(tmp_path, orderers=1, orgs=1, chaincodes={"odd": address}) as network,
        closing(network.client("peer1.org1")) as client,
        ThreadPoolExecutor(16) as threads,
    ):
        eventually(lambda: streams)
        assert set(threads.map(lambda key: client.evaluate("odd", "write", "v", key), "abcd" * 16)) == {b"done"}
        for how in ("error", "get"):
            with pytest.raises(Refusal):
                client.evaluate("odd", how)
        with closing(network.client("peer1.org1")) as hasty:
            proposal, _ = signed_proposal(client.identity, "mychannel", "odd", [b"outlive"], {})
            GO_ON.clear(), RUNS.clear()
            waiting = hasty.link.unary_unary(rpc.PROCESS_PROPOSAL).future(proposal.SerializeToString())
            BEGUN.acquire()
            waiting.cancel()
        assert ({client.evaluate("odd", "write") for _ in range(20)}, streams) == ({b"done"}, [1])
        GO_ON.set()
        eventually(lambda: isinstance(RUNS[-1], bytes))


def test_the_gateway_goes_to_another_peer_if_its_own_chaincode_is_down(tmp_path):
    def take_away(network):
        edit_config(network, "peer1.org1", chaincodes={"odd": {"address": free_address()}})

    with (
        serving(chaincode(misbehave)) as address,
        running(tmp_path, take_away, orderers=1, orgs=1, peers=2, chaincodes={"odd": address}) as network,
        closing(network.client("peer1.org1")) as client,
    ):
        assert commit(client, "odd", "write", "v", "k").result == client.evaluate("odd", "write") == b"done"
        assert "cannot be reached" in network.members["peer1.org1"].log.read_text()


def test_a_stream_that_floods_between_calls_is_replaced(tmp_path):
    flood = itertools.chain(
        [register()], itertools.repeat(ChaincodeMessage(type="KEEPALIVE", payload=bytes(2**20)))
    )
    streams = itertools.chain([lambda messages: flood], itertools.repeat(chaincode(misbehave)))
    with (
        serving(lambda messages: next(streams)(messages)) as address,
        running(tmp_path, orderers=1, orgs=1, chaincodes={"odd": address}) as network,
        closing(network.client("peer1.org1")) as client,
    ):
        eventually(lambda: "flooded, and gets a new stream" in network.members["peer1.org1"].log.read_text(), 60)
        assert client.evaluate("odd", "write") == b"done"


def test_a_chaincode_may_demand_mutual_tls(tmp_path):
    address, home = free_address(), tmp_path / "Org1/peer1.org1"
    own = {"tls_ca": "../../tls-ca.pem", "tls_certificate": "tls.pem", "tls_private_key": "tls.key"}
    servers = {
        "mutual": {"address": address, **own},
        "anonymous": {"address": address, "tls_ca": own["tls_ca"]},
        "misnamed": {"address": address, "server_name": "other.invalid", **own},
        "plain": {"address": address},
    }
    with running(
        tmp_path,
        lambda network: edit_config(network, "peer1.org1", chaincodes=servers),
        orderers=1,
        orgs=1,
        chaincodes=dict.fromkeys(servers, address),
    ) as network:
        pair = (home / "tls.key").read_bytes(), (home / "tls.pem").read_bytes()
        credentials = grpc.ssl_server_credentials([pair], (tmp_path / "tls-ca.pem").read_bytes(), True)
        with serving(chaincode(misbehave), address, credentials), closing(network.client("peer1.org1")) as client:
            assert client.evaluate("mutual", "write") == b"done"
            for name in servers.keys() - {"mutual"}:
                with pytest.raises(Refusal, match="do both agree on TLS"):
                    client.evaluate(name, "write")
