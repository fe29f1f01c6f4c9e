"""Seeded faults in reading Fabric's bytes: an envelope's form, its signatures, range summaries and hashes."""

from collections.abc import Mapping, Sequence
from copy import copy
from hashlib import sha256
from typing import Any

from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from fabric_protos.common.common_pb2 import SignatureHeader
from fabric_protos.peer.proposal_pb2 import ChaincodeAction, ChaincodeHeaderExtension
from fabric_protos.peer.proposal_response_pb2 import ProposalResponsePayload
from fabric_protos.peer.transaction_pb2 import ChaincodeActionPayload, Transaction
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from eovkit.ledger.channel import ChannelConfig
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Entry, Key
from eovkit.ledger.transaction import Layer, RangeSummary, Read, Signature
from eovkit.ledger.verdict import Malformed
from eovkit.suite.profile import Right, faults_in, overriding
from eovkit.validation.rules import (
    check_creator,
)
from eovkit.wire.blocks import RawBlock, commit_hash
from eovkit.wire.envelopes import (
    ENDORSER_TRANSACTION,
    Defective,
    check_header,
    open_action,
    open_envelope,
    open_response,
    parse,
)
from eovkit.wire.envelopes.rwsets import ReadWriteSet, add_public, decode_rwset, summarize
from eovkit.wire.identity.algorithms import low_s_signature
from eovkit.wire.identity.membership import Member
from eovkit.wire.protobuf import unmarshal, varint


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
    signer = unmarshal(SignatureHeader, payload.header.signature_header)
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
    action = unmarshal(ChaincodeActionPayload, unmarshal(Transaction, payload.data).actions[0].payload).action
    return action, unmarshal(ProposalResponsePayload, action.proposal_response_payload)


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
    unmarshal(Transaction, payload.data)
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


@overriding(low_s_signature, "envelopes")
def high_s_accepted(right: Right[bytes], signature: bytes, half_order: int) -> bytes:
    """Any sound ECDSA signature will do, whatever its S."""
    r, s = decode_dss_signature(signature)
    return right(encode_dss_signature(r, min(s, 2 * half_order + 1 - s)), half_order)


@overriding(Member._find_problem, "envelopes")
def revocation_ignored(right: Right[str], member: Member, chain: object) -> str:
    """Revocation lists are not consulted at commit."""
    return "" if "revoked" in (problem := right(member, chain)) else problem


@overriding(summarize, "envelopes")
def groups_of_the_degree(right: Right[RangeSummary | None], results: Sequence[Read], degree: int) -> object:
    """A summary hashes its results in groups of the degree, and not of one more."""
    summary = right(results, degree - 1)
    return summary and replace(summary, degree=degree)


@overriding(summarize, "envelopes")
def lone_hash_hashed(right: Right[RangeSummary | None], results: Sequence[Read], degree: int) -> object:
    """A last group of one hash is hashed again on its way up."""
    summary, size = right(results, degree), degree + 1
    if summary and summary.level == 2 and -(-len(results) // size) % size == 1:
        return replace(summary, hashes=(*summary.hashes[:-1], sha256(summary.hashes[-1]).digest()))
    return summary


@overriding(add_public, "envelopes", origin="history")
def empty_value_kept(right: Right[None], rwset: ReadWriteSet, namespace: str, public: Any) -> None:
    """An empty value without the delete flag is not taken for a delete (after FAB-18386)."""
    for write in public.writes:
        write.value = write.value or b"\0"
    right(rwset, namespace, public)


@overriding(commit_hash, "envelopes")
def deletes_not_hashed(
    right: Right[bytes], codes: Sequence[Code], updates: Mapping[Key, Entry], last: bytes
) -> bytes:
    """The commit hash covers only the keys that remain."""
    return right(codes, {key: entry for key, entry in updates.items() if entry.value}, last)


@overriding(commit_hash, "envelopes")
def validity_hashed(
    right: Right[bytes], codes: Sequence[Code], updates: Mapping[Key, Entry], last: bytes
) -> bytes:
    """The commit hash covers whether each transaction is valid, and not its code."""
    return right([Code(code is not Code.VALID) for code in codes], updates, last)


@overriding(RawBlock.computed_data_hash, "envelopes")
def lengths_hashed(right: Right[bytes], block: RawBlock) -> bytes:
    """The data hash covers each envelope's length too."""
    return sha256(b"".join(varint(len(envelope)) + envelope for envelope in block.envelopes)).digest()


@overriding(RawBlock.header, "envelopes")
def header_in_file_order(right: Right[bytes], block: RawBlock) -> bytes:
    """A header's two hashes are taken in the order that a block file has them."""
    return right(replace(block, previous_hash=block.data_hash, data_hash=block.previous_hash))


FAULTS = faults_in(globals())
