"""What clients sign and send: a proposal, the transaction made of its responses, and a request for blocks."""

import time
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2
from fabric_protos.peer import (
    chaincode_event_pb2,
    chaincode_pb2,
    proposal_pb2,
    proposal_response_pb2,
    transaction_pb2,
)
from google.protobuf.message import DecodeError
from msgspec import Struct
from msgspec.structs import asdict

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import MAX_BLOCK
from eovkit.ledger.transaction import Signature
from eovkit.wire.envelopes import CONFIG, ENDORSER_TRANSACTION, Defective, open_envelope
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.protobuf import unmarshal

OK, REFUSED, FAILED = 200, 400, 500
"""A response with a status below REFUSED is endorsed."""


DELIVER_SEEK_INFO = 5


class Proposal(Struct, frozen=True):
    message: bytes
    """The SignedProposal, as it came."""
    signed: Signature
    channel: str
    tx_id: str
    nanoseconds: int
    contract: str
    arguments: tuple[bytes, ...]
    transient: Mapping[str, bytes]
    header: Any
    payload: bytes
    """As it goes into the transaction: without the transient data."""
    is_init: bool


class Response(Struct, frozen=True):
    """A contract's answer."""

    status: int = OK
    message: str = ""
    payload: bytes = b""


class UnfitProposal(InputError):
    """It parses, and no endorser would run it."""


def new_header(signer: SigningIdentity, kind: int, channel: str, **fields: bytes) -> tuple[Any, str]:
    """A Header with a fresh nonce, the time now and any further fields, and its transaction id."""
    signature_header, tx_id = signer.new_header()
    header = common_pb2.ChannelHeader(type=kind, channel_id=channel, tx_id=tx_id, **fields)
    header.timestamp.FromNanoseconds(time.time_ns())
    return common_pb2.Header(channel_header=header.SerializeToString(), signature_header=signature_header), tx_id


def signed_proposal(
    signer: SigningIdentity,
    channel: str,
    contract: str,
    arguments: Sequence[bytes],
    transient: Mapping[str, bytes],
) -> tuple[Any, str]:
    extension = proposal_pb2.ChaincodeHeaderExtension(chaincode_id={"name": contract})
    header, tx_id = new_header(signer, ENDORSER_TRANSACTION, channel, extension=extension.SerializeToString())
    call = chaincode_pb2.ChaincodeInvocationSpec(
        chaincode_spec={"chaincode_id": {"name": contract}, "input": {"args": arguments}}
    )
    payload = proposal_pb2.ChaincodeProposalPayload(input=call.SerializeToString(), TransientMap=transient)
    body = proposal_pb2.Proposal(header=header.SerializeToString(), payload=payload.SerializeToString())
    data = body.SerializeToString()
    return proposal_pb2.SignedProposal(proposal_bytes=data, signature=signer.sign(data)), tx_id


def open_proposal(message: bytes) -> Proposal:
    """Read a SignedProposal. Its signature is not checked here."""
    try:
        signed = unmarshal(proposal_pb2.SignedProposal, message)
        proposal = unmarshal(proposal_pb2.Proposal, signed.proposal_bytes)
        header = unmarshal(common_pb2.Header, proposal.header)
        about = unmarshal(common_pb2.ChannelHeader, header.channel_header)
        signer = unmarshal(common_pb2.SignatureHeader, header.signature_header)
        contract = unmarshal(proposal_pb2.ChaincodeHeaderExtension, about.extension).chaincode_id.name
        payload = unmarshal(proposal_pb2.ChaincodeProposalPayload, proposal.payload)
        call = unmarshal(chaincode_pb2.ChaincodeInvocationSpec, payload.input).chaincode_spec
    except DecodeError:
        raise InputError("the proposal does not parse") from None
    # Fabric's tools give some of their calls of cscc the type of a config.
    if (
        about.type not in (ENDORSER_TRANSACTION, CONFIG)
        or about.epoch
        or not contract
        or not call.HasField("input")
    ):
        raise UnfitProposal("the proposal is not a call of a contract, in epoch 0")
    if not signer.nonce or about.tx_id != sha256(signer.nonce + signer.creator).hexdigest():
        raise UnfitProposal("the proposal's id is not the hash of its nonce and creator")
    return Proposal(
        message,
        Signature(signer.creator, signed.proposal_bytes, signed.signature),
        about.channel_id,
        about.tx_id,
        about.timestamp.seconds * 10**9 + about.timestamp.nanos,
        contract,
        tuple(call.input.args),
        dict(payload.TransientMap),
        header,
        proposal_pb2.ChaincodeProposalPayload(input=payload.input).SerializeToString(),
        call.input.is_init,
    )


def contract_in_payload(proposal: Proposal) -> str:
    """A proposal names its contract twice. An endorser goes by the header, and Fabric's gateway by this."""
    call = unmarshal(proposal_pb2.ChaincodeProposalPayload, proposal.payload).input
    return str(unmarshal(chaincode_pb2.ChaincodeInvocationSpec, call).chaincode_spec.chaincode_id.name)


def endorsed_response(
    proposal: Proposal, answer: Response, rwset: bytes, event: bytes, signer: SigningIdentity, version: str = "1"
) -> Any:
    """As in Fabric, only a success on a channel is signed.

    A contract's FAILED comes with its results, by which a gateway tells it from a failure of the peer.
    """
    header, response = proposal.header, asdict(answer)
    action = proposal_pb2.ChaincodeAction(
        results=rwset,
        events=event,
        response=response,
        chaincode_id={"name": proposal.contract, "version": version},
    )
    payload = proposal_response_pb2.ProposalResponsePayload(
        proposal_hash=sha256(header.channel_header + header.signature_header + proposal.payload).digest(),
        extension=action.SerializeToString(),
    ).SerializeToString()
    if answer.status >= REFUSED or not proposal.channel:
        results = payload if answer.status >= FAILED else b""
        return proposal_response_pb2.ProposalResponse(response=response, payload=results)
    endorsement = {"endorser": signer.serialized, "signature": signer.sign(payload + signer.serialized)}
    return proposal_response_pb2.ProposalResponse(
        version=1, response=response, payload=payload, endorsement=endorsement
    )


def failed_response(message: str) -> Any:
    return proposal_response_pb2.ProposalResponse(response={"status": FAILED, "message": message})


def action_in(payload: bytes) -> Any:
    """The ChaincodeAction that a response's payload endorses."""
    extension = unmarshal(proposal_response_pb2.ProposalResponsePayload, payload).extension
    return unmarshal(proposal_pb2.ChaincodeAction, extension)


def events_in(data: bytes) -> list[Any]:
    """The ChaincodeEvents of a Transaction's actions. One that does not parse, as in an invalid one, has none."""
    try:
        actions = unmarshal(transaction_pb2.Transaction, data).actions
        bodies = [unmarshal(transaction_pb2.ChaincodeActionPayload, action.payload) for action in actions]
        events = [action_in(body.action.proposal_response_payload).events for body in bodies]
        parsed = [unmarshal(chaincode_event_pb2.ChaincodeEvent, event) for event in events if event]
    except DecodeError:
        return []
    return [event for event in parsed if event.chaincode_id]


def prepared_transaction(proposal: Proposal, responses: Sequence[Any]) -> Any:
    """The envelope for the client to sign. The responses must have the same payload."""
    body = transaction_pb2.ChaincodeActionPayload(chaincode_proposal_payload=proposal.payload)
    body.action.proposal_response_payload = responses[0].payload
    body.action.endorsements.extend(response.endorsement for response in responses)
    transaction = transaction_pb2.Transaction()
    transaction.actions.add(header=proposal.header.signature_header, payload=body.SerializeToString())
    payload = common_pb2.Payload(header=proposal.header, data=transaction.SerializeToString())
    return common_pb2.Envelope(payload=payload.SerializeToString())


class OpenedEnvelope(NamedTuple):
    signed: Signature
    header: Any
    data: bytes


def opened_envelope(message: bytes) -> OpenedEnvelope:
    try:
        envelope, payload, header = open_envelope(message)
        creator = unmarshal(common_pb2.SignatureHeader, payload.header.signature_header).creator
    except Defective as found:
        raise InputError(f"the envelope is malformed: {found.defect.reason}") from None
    except DecodeError:
        raise InputError("the envelope's signature header does not parse") from None
    return OpenedEnvelope(Signature(creator, envelope.payload, envelope.signature), header, payload.data)


def signed_envelope(signer: SigningIdentity, kind: int, channel: str, data: bytes, **fields: bytes) -> bytes:
    header, _ = new_header(signer, kind, channel, **fields)
    payload = common_pb2.Payload(header=header, data=data).SerializeToString()
    return bytes(common_pb2.Envelope(payload=payload, signature=signer.sign(payload)).SerializeToString())


def seek(
    signer: SigningIdentity, channel: str, first: int | None, last: int | None = MAX_BLOCK, tls_hash: bytes = b""
) -> bytes:
    """None is the newest block at the time, and a request that ends there waits for none.

    Under mutual TLS, Fabric demands the hash of the caller's TLS certificate, so that nobody can replay it.
    """
    newest: dict[str, Any] = {"newest": {}}
    start, stop = (newest if at is None else {"specified": {"number": at}} for at in (first, last))
    behavior = "FAIL_IF_NOT_READY" if last is None else None
    # An orderer that has no leader still has blocks to give.
    info = ab_pb2.SeekInfo(start=start, stop=stop, behavior=behavior, error_response="BEST_EFFORT")
    return signed_envelope(signer, DELIVER_SEEK_INFO, channel, info.SerializeToString(), tls_cert_hash=tls_hash)


def status_name(status: int) -> str:
    return enum_name(common_pb2.Status, status)


def enum_name(kind: Any, value: int) -> str:
    """A sender may use a number that has no name."""
    return next((name for name, number in kind.items() if number == value), str(value))


def number_at(position: Any, height: int) -> int | None:
    """The block that a SeekPosition names, if it names one."""
    numbers = {"oldest": 0, "newest": height - 1, "next_commit": height, "specified": position.specified.number}
    return numbers.get(position.WhichOneof("Type"))
