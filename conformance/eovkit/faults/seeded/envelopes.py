"""Wrong readings of the checks on an envelope's form, one or more for each."""

from copy import copy
from hashlib import sha256
from typing import Any

from fabric_protos.common.common_pb2 import SignatureHeader
from fabric_protos.peer.proposal_pb2 import ChaincodeAction, ChaincodeHeaderExtension
from fabric_protos.peer.proposal_response_pb2 import ProposalResponsePayload
from fabric_protos.peer.transaction_pb2 import ChaincodeActionPayload, Transaction
from google.protobuf.message import DecodeError

from eovkit.faults.overriding import Right, faults_in, overriding
from eovkit.ledger.channel import ChannelConfig
from eovkit.ledger.codes import Code
from eovkit.ledger.transaction import Layer, Signature
from eovkit.ledger.verdict import Malformed
from eovkit.validation.rules import check_creator
from eovkit.wire.envelopes import (
    ENDORSER_TRANSACTION,
    Defective,
    check_header,
    open_action,
    open_envelope,
    open_response,
    parse,
)
from eovkit.wire.envelopes.rwsets import ReadWriteSet, decode_rwset


def result_in(response: Any) -> Any:
    return parse(ChaincodeAction, response.extension, (Layer.RESPONSE, Code.BAD_RESPONSE_PAYLOAD))


@overriding(check_header, "envelopes")
def epoch_unchecked(right: Right[None], header: Any, signer: Any) -> None:
    """The epoch may be anything."""
    header.epoch = 0
    right(header, signer)


@overriding(check_header, "envelopes")
def header_type_unchecked(right: Right[None], header: Any, signer: Any) -> None:
    """An envelope of an unknown type is taken for a transaction."""
    known = copy(header)
    known.type = ENDORSER_TRANSACTION
    right(known, signer)


@overriding(check_creator, "envelopes")
def creator_signature_unchecked(right: Right[object], signed: Signature, config: ChannelConfig) -> object:
    """The orderer has checked the creator's signature, so the peer need not."""
    objection = right(signed, config)
    return None if isinstance(objection, Malformed) and "does not verify" in objection.reason else objection


@overriding(open_envelope, "envelopes")
def id_computed_not_checked(right: Right[tuple[Any, Any, Any]], data: bytes) -> tuple[Any, Any, Any]:
    """The id is computed from the nonce and the creator, and the header's is not looked at."""
    envelope, payload, header = right(data)
    signer = SignatureHeader.FromString(payload.header.signature_header)
    header.tx_id = sha256(signer.nonce + signer.creator).hexdigest()
    return envelope, payload, header


@overriding(open_action, "envelopes")
def proposal_hash_unchecked(right: Right[object], payload: Any) -> object:
    """The response need not answer this proposal."""
    try:
        return right(payload)
    except Defective as found:
        if "another proposal" not in found.defect.reason:
            raise
    action = ChaincodeActionPayload.FromString(Transaction.FromString(payload.data).actions[0].payload).action
    return action, ProposalResponsePayload.FromString(action.proposal_response_payload)


@overriding(open_action, "envelopes")
def later_actions_ignored(right: Right[object], payload: Any) -> object:
    """Only a transaction's first action is looked at."""
    body = parse(Transaction, payload.data, (Layer.PROPOSAL, Code.INVALID_ENDORSER_TRANSACTION))
    del body.actions[1:]
    payload.data = body.SerializeToString()
    return right(payload)


@overriding(open_action, "envelopes")
def garbage_stops_the_peer(right: Right[object], payload: Any) -> object:
    """A transaction that does not parse is an error of the peer's, and gets no code."""
    Transaction.FromString(payload.data)
    return right(payload)


@overriding(decode_rwset, "envelopes")
def bad_rwset_is_empty(right: Right[ReadWriteSet], data: bytes) -> ReadWriteSet:
    """A read-write set that does not parse reads and writes nothing."""
    try:
        return right(data)
    except DecodeError:
        return ReadWriteSet()


@overriding(decode_rwset, "envelopes")
def namespaces_merged(right: Right[ReadWriteSet], data: bytes) -> ReadWriteSet:
    """A namespace may be listed twice."""
    rwset = right(data)
    rwset.namespaces = list(set(rwset.namespaces))
    return rwset


@overriding(open_response, "envelopes")
def missing_contract_is_invalid_chaincode(right: Right[object], header: Any, response: Any) -> object:
    """A header that names no contract gives INVALID_CHAINCODE."""
    invoked = parse(ChaincodeHeaderExtension, header.extension, (Layer.RESPONSE, Code.BAD_HEADER_EXTENSION))
    invoked.chaincode_id.SetInParent()
    header.extension = invoked.SerializeToString()
    return right(header, response)


@overriding(open_response, "envelopes")
def empty_version_accepted(right: Right[object], header: Any, response: Any) -> object:
    """A contract's version is not checked at all."""
    result = result_in(response)
    result.chaincode_id.version = "1"
    response.extension = result.SerializeToString()
    return right(header, response)


@overriding(open_response, "envelopes")
def event_unchecked(right: Right[object], header: Any, response: Any) -> object:
    """An event may name any contract."""
    result = result_in(response)
    result.events = b""
    response.extension = result.SerializeToString()
    return right(header, response)


@overriding(open_response, "envelopes")
def status_checked(right: Right[object], header: Any, response: Any) -> object:
    """A response with an error status is invalid."""
    if result_in(response).response.status >= 400:
        raise Defective(Layer.RESPONSE, Code.BAD_RESPONSE_PAYLOAD, "the contract failed")
    return right(header, response)


FAULTS = faults_in(globals())
