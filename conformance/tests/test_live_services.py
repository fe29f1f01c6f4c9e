"""Full and sparse peers, and the orderer, answer as Fabric's did. service_requests.py has the requests."""

import json
from contextlib import closing

import pytest
from fabric_protos.common.configtx_pb2 import ConfigEnvelope
from fabric_protos.orderer.ab_pb2 import BroadcastResponse, DeliverResponse, SeekInfo

from chaincode_servers import chaincode, serving
from eovkit.node import rpc
from eovkit.node.rpc.client import Client, load_connection
from eovkit.wire.config.updates import signed_update, update_between
from eovkit.wire.envelopes.requests import opened_envelope, signed_envelope, status_name
from live import gauge, running
from service_requests import ANSWERS, REQUESTS, Stage, answers, stand_in

FABRIC = json.loads(ANSWERS.read_text())
DELIBERATE = {
    "CommitStatus: by expired": "PERMISSION_DENIED",
    "ChaincodeEvents: by expired": "PERMISSION_DENIED",
    # Validation asks for the policy of the contract that was invoked, even if that has touched no key.
    "Interest: a read in a callee": ["callee", "cc"],
}
"""Each is under "How it differs from Fabric" in docs/reference/network.md."""

SHAPES = {"full": {"engines": ("pipelined",)}, "sparse": {"filters": (("callee",), ("cc",))}}


@pytest.mark.parametrize("shape", ["full", pytest.param("sparse", marks=pytest.mark.live)])
def test_each_request_gets_the_answer_that_fabric_gave(tmp_path, shape):
    with (
        serving(chaincode(stand_in)) as server,
        running(
            tmp_path,
            orderers=1,
            orgs=1,
            block_size=1,
            chaincodes=dict.fromkeys(("cc", "callee"), server),
            **SHAPES[shape],
        ) as network,
        closing(network.client("peer1.org1")) as peer,
        closing(
            Client(load_connection(tmp_path, endpoint=network.members["orderer1"].settings.listen))
        ) as orderer,
    ):
        ours = answers(Stage(network, peer, orderer))
        assert [path for path in tmp_path.rglob("output.log") if "Traceback" in path.read_text()] == []
    assert list(FABRIC) == list(REQUESTS)
    assert {name: answer for name, answer in ours.items() if answer != FABRIC[name]} == DELIBERATE


@pytest.mark.live
def test_an_orderer_heeds_a_config_in_flight_and_turns_strict_readers_away_once_it_has_no_leader(tmp_path):
    with running(tmp_path, orgs=1) as network:
        orderers = sorted(
            ("orderer1", "orderer2", "orderer3"), key=lambda name: -gauge(network, name, "is_leader")
        )
        leader, follower = (
            Client(load_connection(tmp_path, endpoint=network.members[name].settings.listen))
            for name in orderers[:2]
        )
        peer, admin = network.client("peer1.org1"), network.client("peer1.org1", "admin").identity
        genesis = opened_envelope(next(peer.blocks(0, 0)).envelopes[0]).data

        def update(change):
            wanted = ConfigEnvelope.FromString(genesis).config
            change(wanted.channel_group.groups["Application"].groups["Org1"].policies)
            return signed_update(update_between(genesis, wanted, "mychannel"), "mychannel", [admin])

        requests = [
            update(lambda policies: policies["Endorsement"].policy.CopyFrom(policies["Admins"].policy)),
            update(lambda policies: policies["Writers"].policy.CopyFrom(policies["Admins"].policy)),
            signed_envelope(peer.identity, 3, "mychannel", b"data"),
        ]
        replies = leader.link.stream_stream(rpc.BROADCAST)(iter(requests), timeout=60)
        assert [status_name(BroadcastResponse.FromString(one).status) for one in replies] == [
            "SUCCESS",
            "SUCCESS",
            "FORBIDDEN",
        ]

        def following(**fields):
            info = SeekInfo(start={"oldest": {}}, stop={"specified": {"number": 2**63}}, **fields)
            request = signed_envelope(admin, 5, "mychannel", info.SerializeToString())
            return map(
                DeliverResponse.FromString, follower.link.unary_stream(rpc.ORDERER_DELIVER)(request, timeout=60)
            )

        assert next(strict := following()).HasField("block")
        network.kill(orderers[0])
        network.kill(orderers[2])
        assert status_name(list(strict)[-1].status) == "SERVICE_UNAVAILABLE"
        assert [status_name(reply.status) for reply in following()] == ["SERVICE_UNAVAILABLE"]
        assert next(following(error_response="BEST_EFFORT")).HasField("block")
        too_large = signed_envelope(admin, 3, "mychannel", bytes(10 * 2**20))
        reply = next(follower.link.unary_stream(rpc.BROADCAST)(too_large))
        assert status_name(BroadcastResponse.FromString(reply).status) == "BAD_REQUEST"
