"""Our peers against what a real Fabric peer said to real chaincodes, and signed. beside_fabric.py records that."""

import os
from collections import deque
from contextlib import closing
from random import Random
from types import SimpleNamespace

import pytest
from fabric_protos.ledger.queryresult.kv_query_result_pb2 import KeyModification
from fabric_protos.peer import chaincode_shim_pb2 as shim
from fabric_protos.peer.chaincode_event_pb2 import ChaincodeEvent
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage
from fabric_protos.peer.proposal_pb2 import ChaincodeAction
from fabric_protos.peer.proposal_response_pb2 import Response

from beside_fabric import Pair
from chaincode_calls import POLICY, SCRIPTED_CALLS, TRANSIENT, recorded_steps, sample_calls
from chaincode_servers import (
    chaincode,
    chaincode_commands,  # noqa: F401
    commit_endorsed,
    free_address,
    propose,
    script,
    serving,
    started,
)
from eovkit.ledger.state import Entry, Key, Position
from eovkit.node.peer.shim import ShimCall
from eovkit.storage.state import MemoryStore
from eovkit.validation.submission import Simulation
from eovkit.wire.envelopes.requests import action_in, open_proposal, signed_proposal
from live import commit, running

STEPS = recorded_steps()
CALLS = [step for step in STEPS if "contract" in step]
QUERIES = ("GET_STATE_BY_RANGE", "GET_HISTORY_FOR_KEY", "QUERY_STATE_NEXT", "QUERY_STATE_CLOSE")


class Playback:
    """Says what the chaincodes said, and notes each answer of ours beside Fabric's."""

    def __init__(self):
        self.due, self.ours, self.fabrics = deque(), [], []
        self.calls = {call["tx_id"]: (call["block"], call["nanoseconds"]) for call in CALLS}
        self.query_ids = {}

    def run(self, transaction, messages):
        self.note("", transaction)
        while True:
            _, kind, payload, event = self.due.popleft()
            if kind in ("QUERY_STATE_NEXT", "QUERY_STATE_CLOSE"):
                name = shim.QueryStateNext.FromString(payload).id
                payload = shim.QueryStateNext(id=self.query_ids[name]).SerializeToString()
            ids = {"txid": transaction.txid, "channel_id": transaction.channel_id}
            event = ChaincodeEvent.FromString(event) if event else None
            yield ChaincodeMessage(type=kind, payload=payload, chaincode_event=event, **ids)
            if kind == "COMPLETED":
                return
            self.note(kind, next(messages))

    def note(self, request, reply):
        _, kind, payload, _ = self.due.popleft()
        self.fabrics.append(self.meaning(request, kind, payload))
        self.ours.append(self.meaning(request, ChaincodeMessage.Type.Name(reply.type), reply.payload))
        if request in QUERIES and kind == "RESPONSE":
            theirs, ours = map(shim.QueryResponse.FromString, (payload, reply.payload))
            self.query_ids[theirs.id] = ours.id

    def meaning(self, request, kind, payload):
        """Without the wording of errors, and the ids and times that each run makes anew."""
        if kind == "ERROR":
            return request, kind
        if request == "INVOKE_CHAINCODE":
            inner = ChaincodeMessage.FromString(payload)
            return request, inner.type, Response.FromString(inner.payload)
        if request == "GET_STATE_METADATA":
            return request, [
                entry for entry in shim.StateMetadataResult.FromString(payload).entries if entry.value
            ]
        if request not in QUERIES:
            return request, kind, payload
        batch = shim.QueryResponse.FromString(payload)
        results = [result.resultBytes for result in batch.results]
        if request == "GET_HISTORY_FOR_KEY":
            results = [self.write(KeyModification.FromString(result)) for result in results]
        return request, results, batch.has_more, batch.metadata

    def write(self, past):
        block, nanoseconds = self.calls[past.tx_id]
        return block, past.timestamp.ToNanoseconds() - nanoseconds, past.value, past.is_delete


def replay(call, client, playback):
    playback.due, playback.ours, playback.fabrics = deque(call["messages"]), [], []
    signed, tx_id = signed_proposal(client.identity, "mychannel", call["contract"], call["arguments"], TRANSIENT)
    answer, proposal = propose(client, signed), open_proposal(signed.SerializeToString())
    assert (playback.ours, list(playback.due)) == (playback.fabrics, []), call["arguments"]
    assert answer.response == Response.FromString(call["response"])
    assert answer.HasField("endorsement") == bool(call["action"])
    if call["action"]:
        fabrics = ChaincodeAction.FromString(call["action"].replace(call["tx_id"].encode(), tx_id.encode()))
        assert action_in(answer.payload) == fabrics, call["arguments"]
        assert commit_endorsed(client, client.identity, proposal, answer) == call["block"]
        playback.calls[tx_id] = call["block"], proposal.nanoseconds


@pytest.mark.parametrize("filters", [(), (("one", "basic"), ("two",))], ids=["full", "sparse"])
def test_chaincodes_hear_what_fabric_told_them_and_get_fabrics_read_write_sets(tmp_path, filters):
    playback = Playback()
    shape = {"orderers": 1, "orgs": 1, "block_size": 1, "test_network": True, "ports": {"": 0}, "filters": filters}
    with serving(chaincode(playback.run)) as address:
        chaincodes = {step["defines"]: address for step in STEPS if "defines" in step}
        with (
            running(tmp_path, chaincodes=chaincodes, **shape) as network,
            closing(network.client("peer1.org1", "admin")) as client,
        ):
            for step in STEPS:
                if "contract" in step:
                    replay(step, client, playback)
                    continue
                # A version is a place in the chain, so each definition must stand where it stood.
                while client.commit(client.endorse("kv", "put", "filler", "1")).block < step["block"] - 1:
                    pass
                assert (
                    client.status(commit(client, "_lifecycle", "define", step["defines"]).tx_id).block
                    == step["block"]
                )


def test_the_recording_has_every_listed_call_and_every_request_that_is_served():
    listed = [(contract, *arguments) for contract, *arguments in SCRIPTED_CALLS]
    sample_calls(lambda *call, user=None: listed.append(call) or Response())
    assert [(call["contract"], *call["arguments"][:1]) for call in CALLS] == [
        (contract, *(one.encode() for one in arguments[:1])) for contract, *arguments in listed
    ]
    assert {kind for call in CALLS for _, kind, _, _ in call["messages"]} == {
        *("TRANSACTION", "RESPONSE", "ERROR", "COMPLETED", "INVOKE_CHAINCODE", "GET_QUERY_RESULT", *QUERIES),
        *("GET_STATE", "PUT_STATE", "DEL_STATE", "GET_STATE_METADATA", "PUT_STATE_METADATA"),
    }


def test_a_range_ends_at_fabrics_total_query_limit():
    """A real peer with the limit of its sample configuration, 100,000, gave that many, as a range left early."""
    (store := MemoryStore()).commit(
        {Key("cc", "", b"%06d" % n): Entry(Position(0, 0), b"v") for n in range(100_001)}, {}
    )
    proposal = SimpleNamespace(tx_id="id", channel="channel", message=b"")
    simulation, batches = Simulation(store), []

    def exchange(heard):
        if heard.type == ChaincodeMessage.TRANSACTION:
            return ChaincodeMessage(type="GET_STATE_BY_RANGE")
        batches.append(batch := shim.QueryResponse.FromString(heard.payload))
        following = shim.QueryStateNext(id=batch.id).SerializeToString()
        return ChaincodeMessage(type="QUERY_STATE_NEXT" if batch.has_more else "COMPLETED", payload=following)

    ShimCall(SimpleNamespace(proposal=proposal, simulation=simulation), "cc", ()).converse(exchange)
    (read,) = simulation.reads
    assert (sum(len(batch.results) for batch in batches), read.end, read.exhausted) == (100_000, b"099999", False)


def random_script(random, depth=0):
    def key():
        return random.choice(["a", "b", "é", "\U0001f600", "\uffff", f"n{random.randrange(260):03}"])

    def bound():
        return random.choice(["", "n", "o", key(), key()])

    def parts():
        return random.choices(["ann", "bob", ""], k=random.randrange(3))

    counts = [-1, 0, 1, 2, 50, 51, 99, 100, 101, 200]
    kinds = [
        *[lambda: ["get", key()], lambda: ["put", key(), random.choice(["", "1", "{}"])]] * 3,
        *[lambda: ["range", bound(), bound(), random.choice(counts)]] * 3,
        lambda: ["delete", key()],
        lambda: ["fill", "n", random.choice([3, 60, 260])],
        lambda: ["putComposite", "owns", *parts()],
        lambda: ["partial", "owns", *parts()],
        lambda: ["page", random.choice(counts[2:]), bound(), bound(), bound()],
        lambda: ["partialPage", random.choice(counts[2:]), "", "owns", *parts()],
        lambda: ["getPolicy", key()],
        lambda: ["setPolicy", key(), random.choice(["", POLICY])],
        lambda: ["history", key()],
        lambda: ["event", key(), key()],
        lambda: ["respond", random.choice([200, 201, 399, 400, 500]), "so"],
        *[lambda: ["call", random.choice(["one", "two", "three", "nosuch"]), random_script(random, depth + 1)]]
        * 2
        * (depth < 2),
    ]
    return script(*(random.choice(kinds)() for _ in range(random.randrange(1, 7))))


@pytest.mark.long
@pytest.mark.skipif("EOVKIT_TEST_FABRIC_PEER" not in os.environ, reason="EOVKIT_TEST_FABRIC_PEER names no binary")
@pytest.mark.parametrize("language", ["go", "node"])
def test_a_real_peer_signs_the_same_bytes_for_random_scripts(chaincode_commands, language, tmp_path):  # noqa: F811
    address, random, names = free_address(), Random(language), ["one", "two", "three"]
    with (
        started(chaincode_commands[language], address),
        Pair(os.environ["EOVKIT_TEST_FABRIC_PEER"], tmp_path, dict.fromkeys(names, address)) as pair,
    ):
        statuses = [pair.call(random.choice(names), random_script(random)).status for _ in range(1000)]
    assert sum(status < 400 for status in statuses) > 800
