"""Sparse peers as real processes: calls across peers, splits and merges."""

import pytest
from fabric_protos.common.common_pb2 import ChannelHeader, Header
from fabric_protos.common.configtx_pb2 import Config
from fabric_protos.common.configuration_pb2 import BlockDataHashingStructure
from fabric_protos.common.ledger_pb2 import BlockchainInfo
from fabric_protos.peer.proposal_pb2 import Proposal
from fabric_protos.peer.proposal_response_pb2 import ProposalResponse
from fabric_protos.peer.transaction_pb2 import ProcessedTransaction

from eovkit.api import Code, audit_ledger
from eovkit.node import rpc
from eovkit.node.peer.ledger import summarize
from eovkit.node.rpc import Refusal
from eovkit.wire.blocks import block_from_message
from eovkit.wire.envelopes import CONFIG, ENDORSER_TRANSACTION
from eovkit.wire.envelopes.requests import signed_proposal
from live import commit, eventually, gauge, running

FIRST, SECOND, SPARE = "peer1.org1", "peer2.org1", "peer3.org1"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    options = {
        "orgs": 1,
        "orderers": 1,
        "spares": 1,
        "contracts": {"bank2": "smallbank", "probe": "probe_contract"},
    }
    with running(tmp_path_factory.mktemp("network"), filters=(("smallbank",), ("bank2",)), **options) as network:
        for bank, customer in (("smallbank", "ann"), ("bank2", "bob")):
            commit(network.client(FIRST), bank, "create_account", customer, "100", "0")
        yield network


def balances(client):
    return [int(client.evaluate(bank, "balance", name)) for bank, name in (("smallbank", "ann"), ("bank2", "bob"))]


def payment(client, amount):
    return client.endorse("smallbank", "send_payment", "ann", "bob", str(amount), "bank2")


def filters(eovkit, network):
    return {
        peer["name"]: peer["filter"]
        for peer in eovkit("admin", "filters", network.folder / "Org1", "--json").json["peers"]
    }


def test_a_payment_across_peers_through_either_ones_gateway(network):
    for gateway, expected in ((FIRST, [90, 110]), (SECOND, [80, 120])):
        client = network.client(gateway)
        both = [payment(client, 10), payment(client, 1)]
        assert [client.commit(one).code for one in both] == [Code.VALID, Code.MVCC_READ_CONFLICT]
        assert balances(client) == expected
    with pytest.raises(Refusal, match="there is no customer eve"):
        client.endorse("smallbank", "send_payment", "ann", "eve", "1", "bank2")


def test_a_transaction_stays_deferred_while_its_other_peer_is_down_and_through_a_crash(network, eovkit):
    client = network.client(FIRST)
    before, endorsed = balances(client), payment(client, 5)
    network.kill(SECOND)
    client.submit(endorsed)
    eventually(lambda: gauge(network, FIRST, "deferred") == 1)
    network.kill(FIRST)
    network.start(FIRST)
    client = network.client(FIRST)
    assert gauge(network, FIRST, "deferred") == 1
    assert int(client.evaluate("smallbank", "balance", "ann")) == before[0]
    with pytest.raises(Refusal, match="too few organisations can endorse"):
        client.evaluate("bank2", "balance", "bob")
    listed = eovkit("admin", "filters", network.folder / "Org1", "--json")
    assert listed.status == 3 and network.members[SECOND].settings.advertise in listed.json["silent"]
    network.start(SECOND)
    assert client.status(endorsed.tx_id).code is Code.VALID
    assert balances(client) == [before[0] - 5, before[1] + 5]


def test_contracts_keep_their_state_through_a_split_and_a_merge(network, eovkit):
    client, org = network.client(FIRST), network.folder / "Org1"
    before, early = balances(client), payment(client, 1)
    replayed = commit(client, "kv", "put", "once", "1")
    with pytest.raises(Refusal, match="A spare waits for a split"):
        network.client(SPARE).evaluate("kv", "get", "once")
    assert eovkit("admin", "split", org, "--from", SECOND, "--to", SPARE, "bank2", "kv").status == 0
    assert filters(eovkit, network) == {
        FIRST: "smallbank",
        SECOND: "all but bank2, kv, smallbank",
        SPARE: "bank2, kv",
    }
    client.submit(replayed)
    assert client.commit(early).code is Code.VALID
    assert balances(network.client(SPARE)) == [before[0] - 1, before[1] + 1]

    network.kill(SPARE)
    network.start(SPARE)
    assert eovkit("admin", "merge", org, "--from", SPARE, "--to", FIRST.upper()).status == 0
    assert filters(eovkit, network)[FIRST] == "bank2, kv, smallbank"
    assert client.commit(payment(client, 1)).code is Code.VALID
    assert balances(client) == [before[0] - 2, before[1] + 2]


def test_a_peer_that_began_from_a_snapshot_finds_every_block_and_transaction(network):
    client, blocks = network.client(SPARE), list(network.client(FIRST).blocks())
    client.status(summarize(blocks[-1])[-1].tx_id)
    seen = set()
    for raw in blocks:
        for function, key in (("GetBlockByNumber", str(raw.number)), ("GetBlockByHash", raw.header_hash())):
            assert block_from_message(client.evaluate("qscc", function, "mychannel", key)) == raw
        for envelope, (tx_id, _, code, _) in zip(raw.envelopes, summarize(raw), strict=True):
            if tx_id not in seen:
                found = ProcessedTransaction.FromString(
                    client.evaluate("qscc", "GetTransactionByID", "mychannel", tx_id)
                )
                assert (found.transactionEnvelope.SerializeToString(), found.validationCode) == (envelope, code)
            seen.add(tx_id)
    with pytest.raises(Refusal, match="no such block hash"):
        client.evaluate("qscc", "GetBlockByHash", "mychannel", bytes(32))


def test_a_peer_alone_tells_of_its_chain_and_does_not_deny_what_another_has(network):
    client = network.client(FIRST)
    endorsed = commit(client, "smallbank", "deposit_checking", "ann", "0")
    others = commit(client, "probe", "put", "a", "1")
    spare, genesis = network.client(SPARE), next(client.blocks(0, 0))
    height = spare.status(others.tx_id).block + 1
    network.kill(SECOND)
    assert BlockchainInfo.FromString(client.evaluate("qscc", "GetChainInfo", "mychannel")).height == height
    assert endorsed.envelope.payload in client.evaluate("qscc", "GetTransactionByID", "mychannel", endorsed.tx_id)
    network.kill(FIRST)
    for function, key in (("GetTransactionByID", others.tx_id), ("GetBlockByHash", genesis.header_hash())):
        with pytest.raises(Refusal, match=r"does not answer|no peer that has the blocks") as refusal:
            spare.evaluate("qscc", function, "mychannel", key)
        assert refusal.value.status == "UNAVAILABLE"
    network.start(FIRST, SECOND)


@pytest.mark.parametrize(("kind", "width"), [(CONFIG, 2**32 - 1), (ENDORSER_TRANSACTION, 2)])
def test_only_the_peer_command_gets_a_configuration_without_sparse_blocks(network, kind, width):
    client = network.client(FIRST)
    signed, _ = signed_proposal(client.identity, "", "cscc", [b"GetChannelConfig", b"mychannel"], {})
    proposal = Proposal.FromString(signed.proposal_bytes)
    header = Header.FromString(proposal.header)
    header.channel_header += ChannelHeader(type=kind).SerializeToString()
    proposal.header = header.SerializeToString()
    signed.proposal_bytes = proposal.SerializeToString()
    signed.signature = client.identity.sign(signed.proposal_bytes)
    config = Config.FromString(
        ProposalResponse.FromString(client.call(rpc.PROCESS_PROPOSAL, signed)).response.payload
    )
    value = config.channel_group.values["BlockDataHashingStructure"].value
    assert BlockDataHashingStructure.FromString(value).width == width


def test_a_keys_history_is_refused_once_its_contract_has_moved(network, eovkit):
    client = network.client(FIRST)
    assert commit(client, "probe", "put", "diary", "one").tx_id.encode() in client.evaluate(
        "probe", "past", "diary"
    )
    assert eovkit("admin", "split", network.folder / "Org1", "--from", SECOND, "--to", FIRST, "probe").status == 0
    with pytest.raises(Refusal, match="took probe from a snapshot, and lacks its history"):
        client.evaluate("probe", "past", "diary")


@pytest.mark.parametrize(
    ("donor", "heir", "says"),
    [
        (FIRST, "nosuch", "no peer nosuch answers, only peer1.org1"),
        (FIRST, SECOND, "cannot give other"),
        (SECOND, FIRST, "the contract other is not defined"),
        (FIRST, FIRST, "cannot give"),
    ],
)
def test_an_impossible_split_is_refused_with_its_reason(network, eovkit, donor, heir, says):
    run = eovkit("admin", "split", network.folder / "Org1", "--from", donor, "--to", heir, "other")
    assert (run.status, says in run.err) == (2, True)


def test_audit_takes_the_peers_together_and_says_what_one_alone_lacks(network, eovkit):
    height = gauge(network, "orderer1", "height")
    eventually(lambda: all(gauge(network, name, "height") == height for name in (FIRST, SECOND, SPARE)))
    report = audit_ledger(network.folder / "Org1")
    assert (report.agrees, report.block_count, report.compared_codes) == (True, height, report.transaction_count)
    assert report.counts["DUPLICATE_TXID"] == 1
    live = eovkit(
        "audit", "--peer", network.members[SPARE].settings.listen, "--connection", network.folder, "--json"
    )
    assert (live.status, live.json["counts"]) == (0, report.counts)
    alone = eovkit("audit", network.members[FIRST].config.parent)
    assert (alone.status, "none of the peers has judged transaction" in alone.out) == (2, True)
