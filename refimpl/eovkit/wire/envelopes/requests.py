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
    if about.type not in (ENDORSER_TRANSACTION, CONFIG) or about.epoch or not contract:
        raise InputError("the proposal is not a call of a contract's function, in epoch 0")
    if not signer.nonce or about.tx_id != sha256(signer.nonce + signer.creator).hexdigest():
        raise InputError("the proposal's id is not the hash of its nonce and creator")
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


def endorsed_response(
    proposal: Proposal, answer: Response, rwset: bytes, event: bytes, signer: SigningIdentity
) -> Any:
    header, response = proposal.header, asdict(answer)
    action = proposal_pb2.ChaincodeAction(
        results=rwset, events=event, response=response, chaincode_id={"name": proposal.contract, "version": "1"}
    )
    payload = proposal_response_pb2.ProposalResponsePayload(
        proposal_hash=sha256(header.channel_header + header.signature_header + proposal.payload).digest(),
        extension=action.SerializeToString(),
    ).SerializeToString()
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


def event_in(response: Any) -> Any:
    """The ChaincodeEvent in a ProposalResponsePayload, or None."""
    events = unmarshal(proposal_pb2.ChaincodeAction, response.extension).events
    return unmarshal(chaincode_event_pb2.ChaincodeEvent, events) if events else None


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
    info = ab_pb2.SeekInfo(start=start, stop=stop, behavior="FAIL_IF_NOT_READY" if last is None else None)
    return signed_envelope(signer, DELIVER_SEEK_INFO, channel, info.SerializeToString(), tls_cert_hash=tls_hash)


def status_name(status: int) -> str:
    return next((name for name, number in common_pb2.Status.items() if number == status), str(status))


def number_at(position: Any, height: int) -> int | None:
    """The block that a SeekPosition names, if it names one."""
    numbers = {"oldest": 0, "newest": height - 1, "next_commit": height, "specified": position.specified.number}
    return numbers.get(position.WhichOneof("Type"))
