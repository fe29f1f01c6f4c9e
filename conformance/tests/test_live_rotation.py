"""A channel outlives the consenters that founded it."""

import pytest

from live import commit, edit_config, eventually, gauge, running
from rotation import new_orderers, set_consenters

PEER = "peer1.org1"


def test_an_orderer_joins_after_the_last_founder_has_left_and_peers_follow(tmp_path):
    later = {}

    def prepare(network):
        edit_config(network, "orderer1", election_seconds=0.5)
        later.update(new_orderers(network, "orderer2", "orderer3", "orderer4"))

    def change_to(*numbers):
        names = [f"orderer{number}" for number in numbers]
        set_consenters(network, names, PEER)
        return names[-1]

    def assert_in_step(name):
        height = client.status(commit(client, "kv", "add", "rounds", "1").tx_id).block + 1
        eventually(lambda: gauge(network, name, "height") == height)

    with running(tmp_path, prepare, orderers=1, orgs=1) as network:
        client = network.client(PEER)
        network.members |= later
        network.start(change_to(1, 2))
        assert_in_step("orderer2")
        change_to(2)
        network.kill("orderer1")

        network.start(change_to(2, 3))
        assert_in_step("orderer3")
        assert "is no consenter of mychannel as of block 0" in later["orderer3"].log.read_text()

        network.start(change_to(2, 3, 4))
        assert_in_step("orderer4")
        network.kill(PEER)
        network.start(PEER)
        client = network.client(PEER)
        change_to(3, 4)
        # A removed orderer that still runs must not make the gateway give up.
        for _ in range(3):
            assert_in_step("orderer4")
        assert client.evaluate("kv", "get", "rounds") == b"6"


@pytest.mark.live
def test_a_founder_that_was_down_returns_to_a_consenter_that_it_has_never_heard_of(tmp_path):
    later = {}
    with running(tmp_path, lambda network: later.update(new_orderers(network, "orderer4")), orgs=1) as network:
        network.members |= later
        network.kill("orderer3")
        network.start("orderer4")
        set_consenters(network, ["orderer1", "orderer2", "orderer3", "orderer4"], PEER)
        set_consenters(network, ["orderer2", "orderer3", "orderer4"], PEER)
        eventually(lambda: gauge(network, "orderer4", "height") == gauge(network, PEER, "height"))
        network.kill("orderer1")
        network.kill("orderer2")
        network.start("orderer3")
        eventually(lambda: gauge(network, "orderer3", "height") == gauge(network, PEER, "height"))
        commit(network.client(PEER), "kv", "put", "back", "yes")
