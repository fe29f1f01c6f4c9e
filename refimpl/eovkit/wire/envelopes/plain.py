"""A short cut through decoding, for the usual envelope: a sound call of a contract, plainly spelt in every layer.

It parses all the layers at once, in half the time, and gives up on anything else. So it never finds a defect.
What an envelope means is defined by `decode_by_layers`, and this must give the same.
"""

from functools import cache
from hashlib import sha256
from typing import Any

from fabric_protos.common import common_pb2
from fabric_protos.ledger.rwset import rwset_pb2
from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2
from fabric_protos.peer import chaincode_event_pb2, proposal_pb2, proposal_response_pb2, transaction_pb2

from eovkit.ledger.transaction import Signature, Transaction
from eovkit.wire.envelopes.rwsets import ReadWriteSet, add_private, add_public
from eovkit.wire.protobuf import if_plain, nested

_LAYERS = {
    "common.Envelope.payload": common_pb2.Payload,
    "common.Header.channel_header": common_pb2.ChannelHeader,
    "common.ChannelHeader.extension": proposal_pb2.ChaincodeHeaderExtension,
    "common.Header.signature_header": common_pb2.SignatureHeader,
    "common.Payload.data": transaction_pb2.Transaction,
    "protos.TransactionAction.header": common_pb2.SignatureHeader,
    "protos.TransactionAction.payload": transaction_pb2.ChaincodeActionPayload,
    "protos.ChaincodeEndorsedAction.proposal_response_payload": proposal_response_pb2.ProposalResponsePayload,
    "protos.ProposalResponsePayload.extension": proposal_pb2.ChaincodeAction,
    "protos.ChaincodeAction.events": chaincode_event_pb2.ChaincodeEvent,
    "protos.ChaincodeAction.results": rwset_pb2.TxReadWriteSet,
    "rwset.NsReadWriteSet.rwset": kv_rwset_pb2.KVRWSet,
    "rwset.CollectionHashedReadWriteSet.hashed_rwset": kv_rwset_pb2.HashedRWSet,
}
_CALL = common_pb2.ENDORSER_TRANSACTION


@cache
def _whole_envelope() -> Any:
    return nested(common_pb2.Envelope, _LAYERS)


def decode_plain_call(data: bytes, channel: str) -> Transaction | None:
    """A plain layer is written out as it came, so that gives the bytes that were hashed and signed."""
    if (envelope := if_plain(_whole_envelope(), data)) is None:
        return None
    payload = envelope.payload
    headers, actions = payload.header, payload.data.actions
    header, signer = headers.channel_header, headers.signature_header
    tx_id, nonce, creator = header.tx_id, signer.nonce, signer.creator
    if header.type != _CALL or header.epoch or len(actions) != 1:
        return None
    if not nonce or not creator or tx_id != sha256(nonce + creator).hexdigest():
        return None

    only = actions[0]
    action_header, body = only.header, only.payload
    action, proposal = body.action, body.chaincode_proposal_payload
    response = action.proposal_response_payload
    proposed = header.SerializeToString() + action_header.SerializeToString() + proposal
    if action_header.nonce != nonce or action_header.creator != creator:
        return None
    if not proposal or response.proposal_hash != sha256(proposed).digest():
        return None

    result, contract = response.extension, header.extension.chaincode_id.name
    answered = result.chaincode_id
    if not contract or contract != answered.name or not answered.version:
        return None
    if result.HasField("events") and result.events.chaincode_id != contract:
        return None

    rwset = ReadWriteSet()
    for part in result.results.ns_rwset[:]:
        rwset.namespaces.append(namespace := part.namespace)
        add_public(rwset, namespace, part.rwset)
        for private in part.collection_hashed_rwset[:]:
            add_private(rwset, namespace, private.collection_name, private.hashed_rwset)
    if len(set(rwset.namespaces)) < len(rwset.namespaces):
        return None
    is_ours = header.channel_id == channel
    signed = Signature(creator, payload.SerializeToString(), envelope.signature) if is_ours else None
    return rwset.in_call(tx_id, contract, signed, response.SerializeToString(), action.endorsements)
