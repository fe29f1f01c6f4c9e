"""What endorsers do with secrets and with contracts that misbehave, on sparse peers (Org1) and full ones."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fabric_protos.peer.proposal_response_pb2 import ProposalResponse

from eovkit.network.layout import free_addresses
from eovkit.node import rpc
from eovkit.node.interrupts import RUNNING
from eovkit.node.rpc import Refusal
from eovkit.wire.envelopes import decode_transaction, signer_name
from eovkit.wire.envelopes.requests import signed_proposal
from live import commit, edit_config, eventually, running

HOLDER, SPARSE, FULL, THIRD = "peer1.org1", "peer2.org1", "peer1.org2", "peer1.org3"
SECRET = {"secret": b"hush hush"}
GATEWAYS = pytest.mark.parametrize("gateway", [SPARSE, FULL])


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with running(
        tmp_path_factory.mktemp("network"),
        lambda network: edit_config(network, THIRD, contracts={"probe": "probe_contract"}),
        chaincodes={"absent": next(free_addresses("127.0.0.1", 1))},
        orderers=1,
        orgs=3,
        engines=("sparse", "serial"),
        filters=(("probe",), ("caller",)),
        contracts={"probe": "probe_contract", "caller": "probe_contract"},
        tuning={"contract_seconds": 1.5},
    ) as network:
        yield network


def callers(network, folder):
    return {name for name, process in network.processes.items() if (folder / str(process.pid)).exists()}


def test_transient_data_reaches_no_more_organisations_than_a_majority_even_if_they_disagree(network, tmp_path):
    with pytest.raises(Refusal, match="do not match"):
        network.client(FULL).endorse("probe", "disagree", str(tmp_path), transient=SECRET)
    assert callers(network, tmp_path) in ({FULL, HOLDER}, {FULL, THIRD})


@pytest.mark.parametrize("how", ["fail", "differ"])
def test_another_organisation_takes_the_place_of_one_that_dissents_unless_it_was_named(network, how):
    client = network.client(FULL)
    for dissenter, other in ((THIRD, "Org1"), (HOLDER, "Org3")):
        call = "probe", "dissent", str(network.processes[dissenter].pid), how
        endorsed = client.endorse(*call)
        endorsements = decode_transaction(endorsed.envelope.SerializeToString(), "mychannel").endorsements
        assert sorted(signer_name(one.signer)[:4] for one in endorsements) == sorted(["Org2", other])
    with pytest.raises(Refusal, match=r"failed to collect enough transaction endorsements. Org1") as refusal:
        client.endorse(*call, organisations=["Org1", "Org2", "Org3"])
    assert refusal.value.status == "ABORTED"


def test_a_gateway_that_lacks_a_contracts_code_asks_a_peer_that_has_it(network):
    assert network.client(THIRD).evaluate("caller", "whoami") == b"Org3 mychannel "
    with pytest.raises(Refusal, match=r"Org3: peer1.org3 does not have the code of caller"):
        network.client(THIRD).evaluate("caller", "whoami", organisations=["Org3"])


@GATEWAYS
def test_a_chaincode_that_is_down_fails_as_in_fabric(network, gateway):
    client = network.client(gateway)
    for attempt in (client.evaluate, client.endorse):
        for transient in ({}, SECRET):
            with pytest.raises(Refusal, match="chaincode absent") as refusal:
                attempt("absent", "f", transient=transient)
            assert refusal.value.status == "ABORTED"
    proposal, _ = signed_proposal(client.identity, "mychannel", "absent", [b"f"], {})
    reply = ProposalResponse.FromString(client.call(rpc.PROCESS_PROPOSAL, proposal))
    assert (reply.response.status, reply.payload, reply.HasField("endorsement")) == (500, b"", False)
    assert "chaincode absent" in reply.response.message


@GATEWAYS
def test_transient_data_reaches_no_log_and_no_ledger(network, gateway):
    client = network.client(gateway)
    commit(client, "probe", "put", "a", "1", transient=SECRET)
    for call in (["probe", "parse_secret"], ["caller", "relay", "probe", "parse_secret"]):
        with pytest.raises(Refusal, match=r"ValueError.*hush hush"):
            client.endorse(*call, transient=SECRET)
    assert "in parse_secret" in network.members[HOLDER if gateway == SPARSE else FULL].log.read_text()
    files = [path for path in network.folder.rglob("*") if path.is_file()]
    assert [path for path in files if b"hush hush" in path.read_bytes()] == []


@GATEWAYS
@pytest.mark.parametrize(
    "kind", ["BaseException", "KeyboardInterrupt", "SystemExit", "GeneratorExit", "CancelledError", "Speechless"]
)
def test_whatever_a_contract_raises_refuses_only_that_call(network, gateway, kind):
    for call in (["probe", "throw", kind], ["caller", "relay", "probe", "throw", kind]):
        with pytest.raises(Refusal, match=f"probe raised {kind}"):
            network.client(gateway).evaluate(*call)
    network.require_running()


@pytest.mark.parametrize(
    ("gateway", "call"),
    [(SPARSE, ["caller", "relay", "probe", "spin", "reading"]), (FULL, ["probe", "spin", "idle"])],
)
def test_a_contract_that_loops_is_refused_and_stopped_and_tried_nowhere_else(network, tmp_path, gateway, call):
    with pytest.raises(Refusal, match=r"\Athe contract took more than 1.5 s"):
        network.client(gateway).endorse(*call, str(tmp_path))
    eventually(lambda: any(tmp_path.glob("ended *")))
    assert len(list(tmp_path.glob("began *"))) == 1
    commit(network.client(gateway), "probe", "put", "after", "1")


def test_overdue_contracts_that_cannot_be_stopped_leave_threads_for_other_calls(network):
    client = network.client(FULL)
    with ThreadPoolExecutor(RUNNING) as threads:
        calls = [threads.submit(client.evaluate, "probe", "sleep", "600") for _ in range(RUNNING)]
    assert {str(call.exception()) for call in calls} == {"the contract took more than 1.5 s"}
    assert client.evaluate("probe", "whoami") == b"Org2 mychannel "


def test_transient_data_stays_in_its_organisation_while_the_endorser_there_is_down(network, tmp_path):
    client, call = network.client(SPARSE), ["probe", "note_caller", str(tmp_path)]
    network.kill(HOLDER)
    for attempt in (client.evaluate, client.endorse):
        with pytest.raises(Refusal, match="no endorser of Org1 answers") as refusal:
            attempt(*call, transient=SECRET)
        assert refusal.value.status == "FAILED_PRECONDITION"
    assert callers(network, tmp_path) == set()
    client.evaluate(*call, transient=SECRET, organisations=["Org3"])
    assert callers(network, tmp_path) == {THIRD}
