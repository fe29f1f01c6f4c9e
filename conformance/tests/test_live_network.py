"""Full peers and orderers as real processes: contracts, the gateway, and what they leave on disk."""

import json
import re

import pytest
from fabric_protos.gateway import gateway_pb2
from fabric_protos.peer import proposal_response_pb2

from eovkit.api import Code, audit_ledger
from eovkit.ledger.transaction import RangeRead, RangeSummary
from eovkit.node import rpc
from eovkit.node.rpc import Refusal
from eovkit.wire.envelopes import decode_transaction, open_action, open_envelope
from eovkit.wire.envelopes.requests import action_in, signed_proposal
from live import commit, eventually, gauge, metrics_of, running

ONE, TWO, COMMITTER = "peer1.org1", "peer1.org2", "peer2.org1"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with running(
        tmp_path_factory.mktemp("network"),
        orderers=1,
        committers=1,
        channels=("mychannel", "second.one"),
        engines=("pipelined", "serial"),
        contracts={"probe": "probe_contract", "lone": "probe_contract"},
        policies={"lone": "OR('Org1.peer', 'Org2.peer')"},
        tuning={"contract_seconds": 4, "block_cache_size": 0, "identity_cache_size": 0},
    ) as network:
        yield network


@pytest.fixture
def client(network):
    return network.client(ONE)


def decoded(endorsed):
    return decode_transaction(endorsed.envelope.SerializeToString(), "mychannel")


def endorsers(endorsed):
    return sorted(re.search(rb"Org\d", one.signer)[0].decode() for one in decoded(endorsed).endorsements)


def test_a_write_is_read_back_on_its_channel_alone(network, client):
    commit(client, "kv", "put", "greeting", b"\xff hello")
    assert client.evaluate("kv", "get", "greeting") == b"\xff hello"
    assert network.client(ONE, channel="second.one").evaluate("kv", "get", "greeting") == b""
    assert eventually(lambda: network.client(TWO).evaluate("kv", "get", "greeting")) == b"\xff hello"


def test_of_two_updates_endorsed_at_once_the_second_conflicts(client):
    both = [client.endorse("kv", "add", "counter", "1") for _ in range(2)]
    assert [client.commit(one).code for one in both] == [Code.VALID, Code.MVCC_READ_CONFLICT]
    assert client.commit(both[0]).code is Code.VALID, "a status is that of the first use of an id"
    assert client.evaluate("kv", "get", "counter") == b"1"


def test_ranges_are_recorded_as_fabric_records_them(client):
    commit(client, "probe", "fill", "250")

    def recorded(*call):
        (scan,) = [read for read in decoded(client.endorse("probe", *call)).reads if isinstance(read, RangeRead)]
        return scan.end, scan.exhausted, isinstance(scan.results, RangeSummary)

    assert recorded("first", "n000", "n010") == (b"n010", True, False)
    assert recorded("first", "n000", "n100") == (b"n100", True, True)
    assert recorded("first", "n000", "o") == (b"n100", False, True)
    assert recorded("count", "n000", "o") == (b"o", True, True)

    early, whole = client.endorse("probe", "first", "n000", "o"), client.endorse("probe", "count", "n000", "o")
    commit(client, "probe", "put", "n200x", "new")
    assert whole.result == b"250"
    assert [client.commit(one).code for one in (early, whole)] == [Code.VALID, Code.PHANTOM_READ_CONFLICT]


def test_composite_keys_history_and_calls_between_contracts(client):
    for owner, thing in (("ann", "car"), ("anne", "boat"), ("ann", "bike")):
        commit(client, "probe", "own", owner, thing)
    assert json.loads(client.evaluate("probe", "owned", "ann")) == ["bike", "car"]

    ids = [commit(client, "probe", "put", "diary", value).tx_id for value in ("one", "", "two")]
    assert json.loads(client.evaluate("probe", "past", "diary")) == [
        [ids[2], "two"],
        [ids[1], None],
        [ids[0], "one"],
    ]

    assert commit(client, "probe", "relay", "kv", "add", "called", "7").result == b"7"
    assert client.evaluate("kv", "get", "called") == b"7"


def test_the_gateway_asks_no_more_organisations_than_the_policies_need(client):
    assert endorsers(client.endorse("kv", "put", "a", "1")) == ["Org1", "Org2"]
    assert endorsers(client.endorse("lone", "put", "a", "1")) == ["Org1"]
    assert endorsers(client.endorse("lone", "relay", "kv", "put", "a", "1")) == ["Org1", "Org2"]

    assert client.evaluate("lone", "is_guarded", "vault") == b"False"
    commit(client, "lone", "guard", "vault", "AND('Org2.peer')")
    assert client.evaluate("lone", "is_guarded", "vault") == b"True"
    assert endorsers(commit(client, "lone", "put", "vault", "1")) == ["Org2"]
    too_few = client.endorse("lone", "put", "vault", "2", organisations=["Org1"])
    assert client.commit(too_few).code is Code.ENDORSEMENT_POLICY_FAILURE


def test_a_key_without_a_policy_needs_the_contracts_beside_a_key_that_has_one(client):
    commit(client, "probe", "guard", "safe", "AND('Org2.peer')")
    assert endorsers(commit(client, "probe", "put", "safe", "1")) == ["Org2"]
    assert endorsers(commit(client, "probe", "put_each", "safe", "unguarded")) == ["Org1", "Org2"]


def test_the_event_of_a_called_contract_is_dropped(client):
    def event_of(*call):
        action, _ = open_action(open_envelope(client.endorse(*call).envelope.SerializeToString())[1])
        return action_in(action.proposal_response_payload).events

    assert b"put" in event_of("kv", "put", "a", "1")
    assert event_of("lone", "relay", "kv", "put", "a", "1") == b""


@pytest.mark.parametrize(("contract", "needed"), [("lone", ["Org1"]), ("probe", ["Org1", "Org2"])])
def test_transient_data_goes_to_the_endorsers_and_stays_out_of_the_transaction(client, contract, needed):
    endorsed = commit(client, contract, "whoami", transient={"secret": b"hush"})
    assert (endorsed.result, endorsers(endorsed)) == (b"Org1 mychannel hush", needed)
    assert b"secret" not in endorsed.envelope.payload


def test_endorsers_that_disagree_show_how(network, client):
    with pytest.raises(Refusal) as refusal:
        client.endorse("probe", "dice")
    pids = [network.processes[name].pid for name in (ONE, TWO)]
    assert refusal.value.status == "ABORTED"
    assert f"write probe/dice: '{pids[0]}' on Org1, '{pids[1]}' on Org2" in str(refusal.value)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (["nosuch", "f"], "the contract 'nosuch' is not defined on mychannel"),
        (["kv", "Put"], "there is no function 'Put', only add, delete"),
        (["kv", "put", "a"], r"put\(key, value\): missing a required argument: 'value'"),
        (["kv", "add", "a", "many"], r"add\(key, amount\): invalid literal"),
        (["kv", "get", b"\xff"], "can't decode byte 0xff"),
        (["kv", "put", "", "x"], "a key is a string, and not an empty one"),
        (["probe", "broken"], "probe raised ZeroDivisionError"),
        (["probe", "guard", "k", "AND(Org1)"], "needs a gate, or a principal in quotes, at column 5"),
        (["probe", "relay", "_lifecycle", "define", "x"], "no contract may call _lifecycle"),
        (["probe", *["relay", "probe"] * 8, "whoami"], "more than 8 deep"),
        (["_lifecycle", "define", "x"], "client.org1 is not in /Channel/Application/Org1/Admins"),
    ],
)
def test_a_call_that_fails_says_why(client, call, says):
    with pytest.raises(Refusal, match=says):
        client.endorse(*call)


def test_a_contract_that_hangs_is_given_up_on_and_holds_up_no_commit(client):
    request = gateway_pb2.EndorseRequest(
        **client._proposal("probe", ["sleep", "6"], {}), endorsing_organizations=["Org1"]
    )
    hanging = client.link.unary_unary(rpc.ENDORSE).future(request.SerializeToString())
    commit(client, "kv", "put", "meanwhile", "1")
    assert "took more than 4 s" in hanging.exception().details()


def test_a_contract_that_is_overtaken_runs_again_even_if_it_swallows_the_exception(network, client, tmp_path):
    commit(client, "lone", "put", "source", "old")
    proposal = client._proposal("lone", ["copy_when_told", "source", str(tmp_path)], {})
    call = client.link.unary_unary(rpc.EVALUATE).future(
        gateway_pb2.EvaluateRequest(**proposal).SerializeToString()
    )
    eventually((tmp_path / "begun").exists)
    commit(client, "lone", "put", "source", "new")
    (tmp_path / "go").touch()
    assert gateway_pb2.EvaluateResponse.FromString(call.result()).result.payload == b"new"


def test_what_a_contract_prints_goes_to_the_log(network, client):
    client.evaluate("lone", "shout", "100000")
    assert "!" * 100_000 in network.members[ONE].log.read_text()


def test_a_call_endorsed_before_an_upgrade_is_stale(network, client):
    before = client.endorse("smallbank", "create_account", "late", "1", "1")
    commit(network.client(ONE, "admin"), "_lifecycle", "define", "smallbank")
    assert client.commit(before).code is Code.MVCC_READ_CONFLICT


def test_each_smallbank_operation_moves_the_right_amounts(client):
    def balances():
        return [int(client.evaluate("smallbank", "balance", name)) for name in ("ann", "bob")]

    for call in (["create_account", "ann", "100", "50"], ["create_account", "bob", "10", "0"]):
        commit(client, "smallbank", *call)
    for call, expected in (
        (["deposit_checking", "bob", "5"], [150, 15]),
        (["transact_savings", "ann", "-20"], [130, 15]),
        (["send_payment", "ann", "bob", "30"], [100, 45]),
        (["write_check", "bob", "50"], [100, -6]),
        (["amalgamate", "ann", "bob"], [0, 94]),
    ):
        commit(client, "smallbank", *call)
        assert balances() == expected
    with pytest.raises(Refusal, match="ann has too little in checking"):
        client.endorse("smallbank", "send_payment", "ann", "bob", "1")


def test_a_committer_does_not_endorse_but_its_gateway_finds_those_that_do(network):
    client = network.client(COMMITTER)
    proposal, _ = signed_proposal(client.identity, "mychannel", "kv", [b"get", b"a"], {})
    reply = proposal_response_pb2.ProposalResponse.FromString(client.call(rpc.PROCESS_PROPOSAL, proposal))
    assert (reply.response.status, reply.payload, reply.HasField("endorsement")) == (500, b"", False)
    assert "does not endorse" in reply.response.message
    commit(client, "kv", "put", "through", "a committer")
    reply = network.client(ONE).call(rpc.PROCESS_PROPOSAL, proposal)
    assert proposal_response_pb2.ProposalResponse.FromString(reply).response.status == 200


def test_metrics_time_each_phase(network, client):
    commit(client, "kv", "put", "timed", "1")

    def phases(name):
        return set(
            re.findall(r'seconds_count{channel="mychannel",phase="(\w+)"} [1-9]', metrics_of(network, name))
        )

    assert phases("orderer1") == {"broadcast", "block_write"}
    committing = {"verify", "validate", "block_write", "state_write", "history_write"}
    assert phases(ONE) == {"endorse", "collect", "submit", "commit_status", *committing}


def test_the_peers_agree_and_audit_accepts_them_on_disk_and_through_deliver(network, client, eovkit):
    height = client.status(commit(client, "kv", "put", "last", "1").tx_id).block + 1
    hashes = []
    for name in (ONE, TWO, COMMITTER):
        eventually(lambda name=name: gauge(network, name, "height") == height)
        report = audit_ledger(network.members[name].config.parent, channel="mychannel", on_block=hashes.append)
        assert (report.agrees, report.compared_hashes, report.signed_blocks) == (True, height - 1, height - 1)
    assert hashes == hashes[:height] * 3
    run = eovkit("audit", "--peer", network.members[TWO].settings.listen, "--connection", network.folder, "--json")
    assert (run.status, run.json["compared_hashes"]) == (0, height - 1)


def test_the_call_command_commits_queries_and_names_an_unknown_channel(network, eovkit):
    assert eovkit("call", network.folder, "kv", "add", "--json", "--", "by hand", "-3").json["code"] == "VALID"
    assert eovkit("call", network.folder, "--query", "kv", "get", "by hand").out == "-3\n"
    run = eovkit("call", network.folder, "--channel", "nosuch", "kv", "get", "a")
    assert (run.status, run.err) == (2, "eovkit: this node has no channel 'nosuch'\n")
