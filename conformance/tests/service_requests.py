"""Requests to a peer and an orderer, in Fabric's protocol alone. service-answers.json has what v3.1.5 answered.

The channel has one organisation, Org1, and the chaincodes `cc` and `callee`, which `stand_in` plays.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256
from pathlib import Path

import grpc
from fabric_protos.common import common_pb2, configtx_pb2, ledger_pb2
from fabric_protos.gateway import gateway_pb2
from fabric_protos.orderer import ab_pb2
from fabric_protos.peer import (
    chaincode_pb2,
    chaincode_shim_pb2,
    events_pb2,
    proposal_pb2,
    proposal_response_pb2,
    query_pb2,
    transaction_pb2,
)
from fabric_protos.peer.configuration_pb2 import ACLs, APIResource
from fabric_protos.peer.lifecycle import lifecycle_pb2

from eovkit.ledger.codes import Code
from eovkit.node import rpc
from eovkit.node.settings import load_identity
from eovkit.suite.pki import Org
from eovkit.wire.blocks import block_from_message
from eovkit.wire.config.updates import signed_update, update_between
from eovkit.wire.envelopes.requests import action_in, opened_envelope
from live import authority_of, commit, eventually

ANSWERS = Path(__file__).with_name("service-answers.json")
CHANNEL = "mychannel"
Message = chaincode_shim_pb2.ChaincodeMessage


def stand_in(transaction, messages):
    """Its functions are `answer STATUS`, `put KEY` with an event, `get`, and `call`, which has `callee` get."""

    def message(kind, body, **fields):
        return Message(
            type=kind, txid=transaction.txid, channel_id=CHANNEL, payload=body.SerializeToString(), **fields
        )

    function, *arguments = chaincode_pb2.ChaincodeInput.FromString(transaction.payload).args or [b"none"]
    response, event = proposal_response_pb2.Response(status=200, message="said", payload=b"result"), None
    if function == b"answer":
        response.status = int(arguments[0])
    elif function == b"put":
        yield message("PUT_STATE", chaincode_shim_pb2.PutState(key=arguments[0].decode(), value=b"1"))
        next(messages)
        event = {"event_name": arguments[0].decode(), "payload": b"private"}
    elif function == b"get":
        yield message("GET_STATE", chaincode_shim_pb2.GetState(key="a"))
        next(messages)
    elif function == b"call":
        callee = chaincode_pb2.ChaincodeSpec(chaincode_id={"name": "callee"}, input={"args": [b"get"]})
        yield message("INVOKE_CHAINCODE", callee)
        response.status = 500 if next(messages).type == Message.ERROR else 200
    yield message("COMPLETED", response, chaincode_event=event)


class Stage:
    """A peer and an orderer, on whose channel a few transactions are committed."""

    def __init__(self, network, peer, orderer):
        self.peer, self.orderer, folder = peer, orderer, network.folder
        self.people = {
            "client": peer.identity,
            "admin": load_identity("Org1", folder / "Org1/admin.pem", folder / "Org1/admin.key"),
            "reader": authority_of(network, "Org1").enrol("Org1", "peer"),
            "outsider": authority_of(network, "Orderer").enrol("Orderer", "client"),
            "stranger": Org("Org1").enrol("client"),
            "expired": authority_of(network, "Org1").enrol("Org1", "client", days=1),
        }
        self.first, self.silent = commit(peer, "cc", "put", "first"), commit(peer, "cc", "answer", "200")
        self.start = peer.status(self.first.tx_id).block
        self.used = self.proposal("cc", "put", "second")
        prepared = self.call(rpc.ENDORSE, gateway_pb2.EndorseRequest(proposed_transaction=self.used))
        envelope = gateway_pb2.EndorseResponse.FromString(prepared).prepared_transaction
        envelope.signature = peer.identity.sign(envelope.payload)
        peer.commit(
            self.first._replace(envelope=envelope, tx_id=opened_envelope(envelope.SerializeToString())[1].tx_id)
        )
        peer.submit(self.first)
        eventually(lambda: self.newest().header.number == self.start + 3)
        commit(peer, "cc", "put", "last")

    # Making requests

    def header(self, kind, by="client", channel=CHANNEL, age=0, nonce=None, **fields):
        creator, nonce = self.people[by].serialized, str(time.time_ns()).encode() if nonce is None else nonce
        fields = {
            "tx_id": sha256(nonce + creator).hexdigest(),
            "timestamp": {"seconds": int(time.time()) - age},
        } | fields
        return {
            "channel_header": common_pb2.ChannelHeader(
                type=kind, channel_id=channel, **fields
            ).SerializeToString(),
            "signature_header": common_pb2.SignatureHeader(creator=creator, nonce=nonce).SerializeToString(),
        }

    def proposal(self, contract, *arguments, by="client", signer=None, kind=3, spec=None, **fields):
        extension = proposal_pb2.ChaincodeHeaderExtension(chaincode_id={"name": contract}).SerializeToString()
        given = [one if isinstance(one, bytes) else str(one).encode() for one in arguments]
        spec = {"chaincode_id": {"name": contract}, "input": {"args": given}} | (spec or {})
        call = chaincode_pb2.ChaincodeInvocationSpec(chaincode_spec=spec).SerializeToString()
        data = proposal_pb2.Proposal(
            header=common_pb2.Header(**self.header(kind, by, extension=extension, **fields)).SerializeToString(),
            payload=proposal_pb2.ChaincodeProposalPayload(input=call).SerializeToString(),
        ).SerializeToString()
        return proposal_pb2.SignedProposal(proposal_bytes=data, signature=self.people[signer or by].sign(data))

    def envelope(self, kind=3, data=b"", by="client", signer=None, **fields):
        payload = common_pb2.Payload(header=self.header(kind, by, **fields), data=data).SerializeToString()
        return common_pb2.Envelope(payload=payload, signature=self.people[signer or by].sign(payload))

    def signed(self, kind, wrapper, by="client", **fields):
        request = kind(
            **{"channel_id": CHANNEL, "identity": self.people[by].serialized} | fields
        ).SerializeToString()
        return wrapper(request=request, signature=self.people[by].sign(request))

    def seek(self, start, stop, by="client", behavior=None, content_type=None, **fields):
        """A position is a number, the name of a kind, "" for one of no kind, or None."""
        start, stop = (
            {"specified": {"number": at}}
            if isinstance(at, int)
            else (at and {at: {}}) or (None if at is None else {})
            for at in (start, stop)
        )
        info = ab_pb2.SeekInfo(start=start, stop=stop, behavior=behavior, content_type=content_type)
        return self.envelope(5, info.SerializeToString(), by, **fields)

    def acl_update(self, acls, by="admin"):
        current = opened_envelope(self.config_block().data.data[0]).data
        wanted = configtx_pb2.ConfigEnvelope.FromString(current).config
        value = wanted.channel_group.groups["Application"].values["ACLs"]
        value.value = ACLs(
            acls={name: APIResource(policy_ref=path) for name, path in acls.items()}
        ).SerializeToString()
        value.mod_policy = "Admins"
        return signed_update(update_between(current, wanted, CHANNEL), CHANNEL, [self.people[by]])

    def set_acls(self, acls):
        before = self.config_block().header.number
        assert self.broadcast(self.acl_update(acls)) == "SUCCESS"
        eventually(lambda: before < self.config_block().header.number <= self.newest().header.number)

    # Sending them

    def replies(self, method, request, count=1000):
        client = self.orderer if method.startswith("/orderer") else self.peer
        data = request if isinstance(request, bytes) else request.SerializeToString()
        call = client.link.unary_stream(method)(data, timeout=60)
        try:
            return [reply for _, reply in zip(range(count), call, strict=False)]
        finally:
            call.cancel()

    def call(self, method, request):
        return self.replies(method, request)[0]

    def newest(self, method=rpc.DELIVER):
        return ab_pb2.DeliverResponse.FromString(self.call(method, self.seek("newest", "newest", "admin"))).block

    def propose(self, proposal):
        return proposal_response_pb2.ProposalResponse.FromString(self.call(rpc.PROCESS_PROPOSAL, proposal))

    def query(self, kind, *call, **fields):
        return kind.FromString(self.propose(self.proposal(*call, **fields)).response.payload)

    def config_block(self):
        return self.query(common_pb2.Block, "cscc", "GetConfigBlock", CHANNEL, by="admin")

    def broadcast(self, envelope):
        return common_pb2.Status.Name(
            ab_pb2.BroadcastResponse.FromString(self.call(rpc.BROADCAST, envelope)).status
        )

    # What is compared of each answer

    def endorser(self, proposal):
        reply = self.propose(proposal)
        marks = {"results": reply.payload, "endorsed": reply.endorsement.signature}
        return " ".join([str(reply.response.status), *(mark for mark in marks if marks[mark])])

    def evaluate(self, proposal, organisations=()):
        request = gateway_pb2.EvaluateRequest(proposed_transaction=proposal, target_organizations=organisations)
        result = gateway_pb2.EvaluateResponse.FromString(self.call(rpc.EVALUATE, request)).result
        return (
            f"{result.status} {result.message} {result.payload.decode()}" if result.message else str(result.status)
        )

    def endorse(self, proposal, organisations=()):
        request = gateway_pb2.EndorseRequest(proposed_transaction=proposal, endorsing_organizations=organisations)
        return "OK" * bool(self.call(rpc.ENDORSE, request))

    def submit(self, envelope, channel=CHANNEL):
        self.call(rpc.SUBMIT, gateway_pb2.SubmitRequest(channel_id=channel, prepared_transaction=envelope))
        return "OK"

    def status(self, **fields):
        kinds = gateway_pb2.CommitStatusRequest, gateway_pb2.SignedCommitStatusRequest
        request = self.signed(*kinds, **{"transaction_id": self.first.tx_id} | fields)
        status = gateway_pb2.CommitStatusResponse.FromString(self.call(rpc.COMMIT_STATUS, request))
        return f"{Code(status.result).name} {status.block_number - self.start}"

    def events(self, count=1, **fields):
        kinds = gateway_pb2.ChaincodeEventsRequest, gateway_pb2.SignedChaincodeEventsRequest
        fields = {"chaincode_id": "cc", "start_position": {"specified": {"number": 0}}} | fields
        replies = self.replies(rpc.CHAINCODE_EVENTS, self.signed(*kinds, **fields), count)
        blocks = map(gateway_pb2.ChaincodeEventsResponse.FromString, replies)
        return " ".join(
            f"{one.event_name}@{block.block_number - self.start}" for block in blocks for one in block.events
        )

    def deliver(self, method, request, base=0):
        """Each block's number less `base`, marked if it lacks its data, and then the status."""

        def shown(reply):
            if reply.WhichOneof("Type") == "status":
                return common_pb2.Status.Name(reply.status)
            block = reply.block if reply.HasField("block") else reply.block_and_private_data.block
            return f"{block.header.number - base}{'' if block.HasField('data') else '-bare'}"

        return " ".join(shown(events_pb2.DeliverResponse.FromString(one)) for one in self.replies(method, request))

    def filtered(self, number, by="client"):
        reply = events_pb2.DeliverResponse.FromString(
            self.call(rpc.DELIVER_FILTERED, self.seek(number, number, by))
        )
        if not reply.HasField("filtered_block"):
            return common_pb2.Status.Name(reply.status)
        (one,) = reply.filtered_block.filtered_transactions
        events = [action.chaincode_event for action in one.transaction_actions.chaincode_actions]
        listed = [
            (event.chaincode_id, event.event_name, event.tx_id == one.txid, len(event.payload)) for event in events
        ]
        return one.type, Code(one.tx_validation_code).name, listed if one.HasField("transaction_actions") else None


def outcome(ask, stage):
    """For an error, its status, and whether it has the details that Fabric's clients read."""
    try:
        return ask(stage)
    except grpc.RpcError as error:
        details = dict(error.trailing_metadata()).get("grpc-status-details-bin", b"")
        return error.code().name + " with details" * (b"gateway.ErrorDetail" in details and b"Org1" in details)


PUT = ("cc", "put", "a")
PEOPLE = ("client", "reader", "outsider", "stranger", "expired")
PROPOSALS = {
    **{f"by {by}": lambda s, by=by: s.proposal(*PUT, by=by) for by in PEOPLE},
    **{f"status {n}": lambda s, n=n: s.proposal("cc", "answer", n) for n in (199, 201, 399, 400, 499, 500, 503)},
    **{f"{n} minutes old": lambda s, n=n: s.proposal(*PUT, age=n * 60) for n in (14, 16, -16)},
    "no arguments": lambda s: s.proposal("cc"),
    "no input": lambda s: s.proposal("cc", spec={"input": None}),
    "no name in the header": lambda s: s.proposal("", "f", spec={"chaincode_id": {"name": "cc"}}),
    "no name in the payload": lambda s: s.proposal(*PUT, spec={"chaincode_id": None}),
    "nothing": lambda s: proposal_pb2.SignedProposal(),
    "rubbish": lambda s: proposal_pb2.SignedProposal(proposal_bytes=b"\xff"),
    "an undefined chaincode": lambda s: s.proposal("nosuch", "f"),
    "an unknown channel": lambda s: s.proposal(*PUT, channel="nosuch"),
    "no channel": lambda s: s.proposal(*PUT, channel=""),
    "the type of a config": lambda s: s.proposal(*PUT, kind=1),
    "the type of a config update": lambda s: s.proposal(*PUT, kind=2),
    "epoch 1": lambda s: s.proposal(*PUT, epoch=1),
    "no nonce": lambda s: s.proposal(*PUT, nonce=b""),
    "a wrong id": lambda s: s.proposal(*PUT, tx_id="ab"),
    "a used id": lambda s: s.used,
    "another's signature": lambda s: s.proposal(*PUT, signer="admin"),
    "qscc": lambda s: s.proposal("qscc", "GetChainInfo", CHANNEL),
    "qscc with a wrong channel": lambda s: s.proposal("qscc", "GetChainInfo", "nosuch"),
}


def definition(name):
    return lifecycle_pb2.QueryChaincodeDefinitionArgs(name=name).SerializeToString()


SYSTEM_CALLS = [
    ("cscc",),
    ("cscc", "GetChannels"),
    ("cscc", "GetConfigBlock"),
    *(("cscc", name, on) for name in ("GetConfigBlock", "GetChannelConfig") for on in (CHANNEL, "nosuch", "")),
    ("cscc", "Nothing", CHANNEL),
    ("qscc", "GetChainInfo"),
    ("qscc", "GetChainInfo", CHANNEL, "more"),
    ("qscc", "GetBlockByNumber", CHANNEL),
    *(("qscc", "GetBlockByNumber", CHANNEL, n) for n in ("0", "001", "", "-1", "+1", " 1", 999, 2**64 - 1, 2**64)),
    *(
        ("qscc", name, CHANNEL, key)
        for name in ("GetBlockByHash", "GetBlockByTxID", "GetTransactionByID")
        for key in ("", "nosuch")
    ),
    ("qscc", "Nothing", CHANNEL, "1"),
    ("_lifecycle", "QueryChaincodeDefinitions"),
    ("_lifecycle", "QueryChaincodeDefinitions", ""),
    *(
        ("_lifecycle", "QueryChaincodeDefinition", one)
        for one in (definition("cc"), definition("nosuch"), b"\xff")
    ),
]

RANGES = {
    "1 to oldest": lambda s, top: (s.seek(1, "oldest"), 0),
    "oldest to oldest": lambda s, top: (s.seek("oldest", "oldest"), 0),
    "oldest to 1": lambda s, top: (s.seek("oldest", 1), 0),
    "oldest to next_commit": lambda s, top: (s.seek("oldest", "next_commit"), 0),
    "1 to 0": lambda s, top: (s.seek(1, 0), 0),
    "newest to newest": lambda s, top: (s.seek("newest", "newest"), top),
    "newest to oldest": lambda s, top: (s.seek("newest", "oldest"), top),
    "the last two": lambda s, top: (s.seek(top - 1, "newest"), top),
    "past the end, with no waiting": lambda s, top: (s.seek(top, top + 5, behavior="FAIL_IF_NOT_READY"), top),
    "the next, with no waiting": lambda s, top: (
        s.seek("next_commit", "newest", behavior="FAIL_IF_NOT_READY"),
        top,
    ),
    "the one after the next": lambda s, top: (s.seek(top + 2, top + 2), top),
    "backwards, from past the end": lambda s, top: (s.seek(top + 9, 1), top),
    "no start": lambda s, top: (s.seek(None, 1), 0),
    "no stop": lambda s, top: (s.seek(1, None), 0),
    "a start of no kind": lambda s, top: (s.seek("", 1), 0),
    "headers": lambda s, top: (s.seek(0, 1, content_type="HEADER_WITH_SIG"), 0),
    "an unknown channel": lambda s, top: (s.seek(0, 0, channel="nosuch"), 0),
    "16 minutes old": lambda s, top: (s.seek(0, 0, age=16 * 60), 0),
    "16 minutes old, on an unknown channel": lambda s, top: (s.seek(0, 0, age=16 * 60, channel="nosuch"), 0),
    "no time": lambda s, top: (s.seek(0, 0, timestamp=None), 0),
    "rubbish": lambda s, top: (s.envelope(5, b"\xff"), 0),
    "nothing": lambda s, top: (b"", 0),
    "a stranger's, backwards": lambda s, top: (s.seek(1, 0, "stranger"), 0),
    "a stranger's, past the end": lambda s, top: (s.seek(top + 9, top + 9, "stranger"), 0),
    **{f"by {by}": lambda s, top, by=by: (s.seek(0, 0, by), 0) for by in PEOPLE},
}

ENVELOPES = {
    **{f"by {by}": lambda s, by=by: s.envelope(by=by) for by in PEOPLE},
    **{f"type {kind}": lambda s, kind=kind: s.envelope(kind) for kind in (0, 1, 2, 4)},
    "a stranger's config": lambda s: s.envelope(1, by="stranger"),
    "an unknown channel": lambda s: s.envelope(channel="nosuch"),
    "another's signature": lambda s: s.envelope(signer="admin"),
    "no signature": lambda s: common_pb2.Envelope(payload=s.envelope().payload),
    "rubbish": lambda s: common_pb2.Envelope(payload=b"\xff", signature=b"1"),
    "nothing": lambda s: common_pb2.Envelope(),
    "an unauthorised config update": lambda s: common_pb2.Envelope.FromString(s.acl_update({"a": "b"}, "client")),
}

GUARDED = {
    "Endorser": lambda s, by: s.endorser(s.proposal(*PUT, by=by)),
    "Evaluate": lambda s, by: s.evaluate(s.proposal(*PUT, by=by)),
    "Endorse": lambda s, by: s.endorse(s.proposal(*PUT, by=by)),
    "a call between chaincodes": lambda s, by: s.endorser(s.proposal("cc", "call", by=by)),
    "CommitStatus": lambda s, by: s.status(by=by),
    "ChaincodeEvents": lambda s, by: s.events(by=by),
    "Deliver": lambda s, by: s.deliver(rpc.DELIVER, s.seek(0, 0, by)),
    "DeliverWithPrivateData": lambda s, by: s.deliver(rpc.DELIVER_WITH_PRIVATE_DATA, s.seek(0, 0, by)),
    "DeliverFiltered": lambda s, by: s.filtered(s.start, by),
    "an orderer's Deliver": lambda s, by: s.deliver(rpc.ORDERER_DELIVER, s.seek(0, 0, by)),
}
SYSTEM_RESOURCES = {
    "cscc/GetChannels": lambda s: (),
    "cscc/GetConfigBlock": lambda s: (CHANNEL,),
    "cscc/GetChannelConfig": lambda s: (CHANNEL,),
    "qscc/GetChainInfo": lambda s: (CHANNEL,),
    "qscc/GetBlockByNumber": lambda s: (CHANNEL, 0),
    "qscc/GetBlockByHash": lambda s: (CHANNEL, s.newest().header.previous_hash),
    "qscc/GetBlockByTxID": lambda s: (CHANNEL, s.first.tx_id),
    "qscc/GetTransactionByID": lambda s: (CHANNEL, s.first.tx_id),
    "_lifecycle/QueryChaincodeDefinition": lambda s: (definition("cc"),),
    "_lifecycle/QueryChaincodeDefinitions": lambda s: ("",),
}
GUARDED |= {
    name: lambda s, by, name=name: s.endorser(s.proposal(*name.split("/"), *SYSTEM_RESOURCES[name](s), by=by))
    for name in SYSTEM_RESOURCES
}
RESOURCES = ["peer/Propose", "peer/ChaincodeToChaincode", "event/Block", "event/FilteredBlock"]
RESOURCES += ["gateway/CommitStatus", "gateway/ChaincodeEvents", *SYSTEM_RESOURCES]


def denied(stage, by):
    """Of all that an admin may do, what this person is told instead."""
    told = {name: [outcome(partial(ask, by=one), stage) for one in (by, "admin")] for name, ask in GUARDED.items()}
    return {name: own for name, (own, admins) in told.items() if own != admins}


def under(acls, ask):
    def run(stage):
        stage.set_acls(acls)
        return ask(stage)

    return run


def with_next_block(stage, ask):
    """Commits transactions until `ask`, which runs beside them, has its answer."""
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(ask)
        while not answer.done():
            commit(stage.peer, "cc", "put", "next")
        return answer.result()


def after_a_later_transaction(stage):
    """The checkpoint names a transaction that this peer has yet to commit."""
    later = stage.peer.endorse("cc", "put", "later")
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(stage.events, after_transaction_id=later.tx_id)
        commit(stage.peer, "cc", "put", "earlier")
        stage.peer.commit(later)
        commit(stage.peer, "cc", "put", "next")
        return answer.result().partition("@")[0]


def ledger_queries(stage):
    """Whether each query gives what Deliver does."""
    block = ab_pb2.DeliverResponse.FromString(stage.call(rpc.DELIVER, stage.seek(stage.start, stage.start))).block
    newest, genesis = stage.newest(), stage.query(common_pb2.Block, "qscc", "GetBlockByNumber", CHANNEL, 0)
    digest, last_digest = (block_from_message(one.SerializeToString()).header_hash() for one in (block, newest))
    keys = {"GetBlockByNumber": stage.start, "GetBlockByHash": digest, "GetBlockByTxID": stage.first.tx_id}
    same = {name: stage.query(common_pb2.Block, "qscc", name, CHANNEL, key) == block for name, key in keys.items()}
    info = stage.query(ledger_pb2.BlockchainInfo, "qscc", "GetChainInfo", CHANNEL, channel="")
    found = stage.query(
        transaction_pb2.ProcessedTransaction, "qscc", "GetTransactionByID", CHANNEL, stage.first.tx_id
    )
    last_by = {"GetBlockByNumber": 2**64 - 1, "GetBlockByHash": last_digest}
    config = configtx_pb2.ConfigEnvelope.FromString(opened_envelope(genesis.data.data[0]).data).config
    return same | {
        "newest": all(
            stage.query(common_pb2.Block, "qscc", name, CHANNEL, key) == newest for name, key in last_by.items()
        ),
        "GetChainInfo": (info.height, info.currentBlockHash, info.previousBlockHash)
        == (newest.header.number + 1, last_digest, newest.header.previous_hash),
        "GetTransactionByID": (found.transactionEnvelope, found.validationCode)
        == (stage.first.envelope, Code.VALID),
        "GetConfigBlock": stage.config_block() == genesis,
        "GetChannelConfig": stage.query(configtx_pb2.Config, "cscc", "GetChannelConfig", CHANNEL) == config,
    }


def invalid_transaction(stage):
    envelope = stage.envelope(data=b"")
    tx_id = opened_envelope(envelope.SerializeToString()).header.tx_id
    stage.peer.commit(stage.first._replace(envelope=envelope, tx_id=tx_id))
    found = stage.query(transaction_pb2.ProcessedTransaction, "qscc", "GetTransactionByID", CHANNEL, tx_id)
    return found.transactionEnvelope == envelope, Code(found.validationCode).name


def definitions(stage):
    call = "_lifecycle", "QueryChaincodeDefinition", definition("cc")
    one = stage.query(lifecycle_pb2.QueryChaincodeDefinitionResult, *call)
    every = stage.query(
        lifecycle_pb2.QueryChaincodeDefinitionsResult, "_lifecycle", "QueryChaincodeDefinitions", ""
    )
    fields = (
        one.sequence,
        one.version,
        one.endorsement_plugin,
        one.validation_plugin,
        one.validation_parameter.hex(),
    )
    return fields, sorted({each.name for each in every.chaincode_definitions} - {"kv", "smallbank"})


def interest(stage, *call):
    return sorted(one.name for one in stage.propose(stage.proposal(*call)).interest.chaincodes)


def delivered(method, make):
    def ask(stage):
        return stage.deliver(method, *make(stage, stage.newest(method).header.number))

    return ask


NAMED = ("status 201", "status 500", "an undefined chaincode", "an unknown channel", "by reader")
READS = {
    **{f"Endorser: {name}": lambda s, make=make: s.endorser(make(s)) for name, make in PROPOSALS.items()},
    **{f"Evaluate: {name}": lambda s, make=make: s.evaluate(make(s)) for name, make in PROPOSALS.items()},
    **{f"Endorse: {name}": lambda s, make=make: s.endorse(make(s)) for name, make in PROPOSALS.items()},
    **{f"Endorse by Org1: {name}": lambda s, name=name: s.endorse(PROPOSALS[name](s), ["Org1"]) for name in NAMED},
    "Evaluate: by an unknown organisation": lambda s: s.evaluate(s.proposal(*PUT), ["Org9"]),
    "Evaluate: by a known or an unknown one": lambda s: s.evaluate(s.proposal(*PUT), ["Org9", "Org1"]),
    "Endorse: by a known and an unknown one": lambda s: s.endorse(s.proposal(*PUT), ["Org9", "Org1"]),
    "Interest: a write": lambda s: interest(s, *PUT),
    "Interest: a read in a callee": lambda s: interest(s, "cc", "call"),
    "Endorser: the version of qscc": lambda s: (
        action_in(s.propose(PROPOSALS["qscc"](s)).payload).chaincode_id.version
    ),
    **{f"Endorser: {call}": lambda s, call=call: s.endorser(s.proposal(*call)) for call in SYSTEM_CALLS},
    **{
        f"Endorser with no channel: {function} by {by}": lambda s, by=by, call=(contract, function, CHANNEL): (
            s.endorser(s.proposal(*call, by=by, channel=""))
        )
        for contract, function in (("cscc", "GetChannels"), ("qscc", "GetChainInfo"))
        for by in PEOPLE
    },
    "Endorser with no channel: too old": lambda s: s.endorser(
        s.proposal("cscc", "GetChannels", channel="", age=999)
    ),
    "Endorser with no channel: another's signature": lambda s: s.endorser(
        s.proposal("cscc", "GetChannels", channel="", signer="admin")
    ),
    "cscc: the channels": lambda s: [
        one.channel_id
        for one in s.query(query_pb2.ChannelQueryResponse, "cscc", "GetChannels", channel="").channels
    ],
    "qscc and cscc: the same as Deliver": ledger_queries,
    "_lifecycle: the definitions": definitions,
    **{f"Deliver: {name}": delivered(rpc.DELIVER, make) for name, make in RANGES.items()},
    **{f"An orderer's Deliver: {name}": delivered(rpc.ORDERER_DELIVER, make) for name, make in RANGES.items()},
    "DeliverWithPrivateData: headers": lambda s: s.deliver(
        rpc.DELIVER_WITH_PRIVATE_DATA, *RANGES["headers"](s, 0)
    ),
    "DeliverFiltered: a config": lambda s: s.filtered(0),
    "DeliverFiltered: an event": lambda s: s.filtered(s.start),
    "DeliverFiltered: no event": lambda s: s.filtered(s.start + 1),
    "DeliverFiltered: an invalid transaction's event": lambda s: s.filtered(s.start + 3),
    "CommitStatus: an id that was used twice": lambda s: s.status(),
    "CommitStatus: nothing": lambda s: s.call(rpc.COMMIT_STATUS, b""),
    **{
        f"CommitStatus: no {name}": lambda s, name=name: s.status(**{name: None})
        for name in ("identity", "channel_id", "transaction_id")
    },
    "CommitStatus: an unknown channel": lambda s: s.status(channel_id="nosuch"),
    **{f"CommitStatus: by {by}": lambda s, by=by: s.status(by=by) for by in PEOPLE},
    "ChaincodeEvents: from block 0": lambda s: s.events(3),
    "ChaincodeEvents: nothing": lambda s: s.call(rpc.CHAINCODE_EVENTS, b""),
    **{
        f"ChaincodeEvents: from {at}": lambda s, at=at: s.events(start_position={at: {}})
        for at in ("oldest", "newest")
    },
    "ChaincodeEvents: after a transaction": lambda s: s.events(
        2, after_transaction_id=s.first.tx_id, start_position={"oldest": {}}
    ),
    "ChaincodeEvents: an unknown channel": lambda s: s.events(channel_id="nosuch"),
    **{f"ChaincodeEvents: by {by}": lambda s, by=by: s.events(by=by) for by in PEOPLE},
    **{f"Default ACLs: {by}": lambda s, by=by: denied(s, by) for by in ("client", "reader", "outsider")},
}
WRITES = {
    "ChaincodeEvents: from no position": lambda s: with_next_block(
        s, lambda: s.events(start_position=None)
    ).partition("@")[0],
    "ChaincodeEvents: after a transaction to come": after_a_later_transaction,
    "Deliver: the next block is waited for": lambda s: with_next_block(
        s, lambda: s.deliver(rpc.DELIVER, s.seek("next_commit", "oldest"))
    ).split()[1:],
    "qscc: an invalid transaction": invalid_transaction,
    **{f"Broadcast: {name}": lambda s, make=make: s.broadcast(make(s)) for name, make in ENVELOPES.items()},
    "Broadcast: too large": lambda s: s.broadcast(s.envelope(data=bytes(10 * 2**20))),
    **{f"Submit: {name}": lambda s, make=make: s.submit(make(s)) for name, make in ENVELOPES.items()},
    "Submit: no envelope": lambda s: s.submit(None),
    **{
        f"Submit: to the channel {name!r}": lambda s, name=name: s.submit(s.envelope(), name)
        for name in ("", "nosuch")
    },
    **{
        f"ACL {name} for admins": under({name: "Org1/Admins"}, lambda s: denied(s, "client")) for name in RESOURCES
    },
    "ACLs for all readers, by a full path": under(
        dict.fromkeys(RESOURCES, "/Channel/Readers"), lambda s: denied(s, "outsider")
    ),
    "ACLs that name nothing": under(dict.fromkeys(RESOURCES, ""), lambda s: denied(s, "reader")),
    "An ACL that names no policy": under(
        {"peer/Propose": "Nobody"}, lambda s: s.endorser(s.proposal(*PUT, by="admin"))
    ),
}
REQUESTS = READS | WRITES
"""In the order in which they are made."""


def answers(stage):
    """In JSON's terms."""
    return json.loads(json.dumps({name: outcome(ask, stage) for name, ask in REQUESTS.items()}))
