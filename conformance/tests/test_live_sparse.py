"""Sparse peers as real processes: calls across peers, splits and merges."""

import pytest

from eovkit.api import Code, audit_ledger
from eovkit.node.rpc import Refusal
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
