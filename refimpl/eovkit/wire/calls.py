"""What an envelope says of itself that no rule looks at: the function called, by whom, and when."""

from contextlib import suppress
from functools import lru_cache

from fabric_protos.common import common_pb2
from fabric_protos.msp import identities_pb2
from fabric_protos.peer import chaincode_pb2, proposal_pb2, transaction_pb2
from google.protobuf.message import DecodeError
from msgspec import Struct

from eovkit.wire.certificates import UNREADABLE, Certificate
from eovkit.wire.envelopes import ENDORSER_TRANSACTION, Defective, open_envelope


class Call(Struct, gc=False):
    """Each is empty where the envelope does not say. The time is the client's own claim, in seconds."""

    contract: str = ""
    function: bytes = b""
    creator: str = ""
    time: int = 0


def call_in(envelope: bytes) -> Call:
    call = Call()
    with suppress(Defective, DecodeError, IndexError):
        _, payload, header = open_envelope(envelope)
        call.time = header.timestamp.seconds
        call.creator = signer_name(common_pb2.SignatureHeader.FromString(payload.header.signature_header).creator)
        if header.type == ENDORSER_TRANSACTION:
            call.contract = proposal_pb2.ChaincodeHeaderExtension.FromString(header.extension).chaincode_id.name
            action = transaction_pb2.Transaction.FromString(payload.data).actions[0].payload
            proposal = transaction_pb2.ChaincodeActionPayload.FromString(action).chaincode_proposal_payload
            invocation = proposal_pb2.ChaincodeProposalPayload.FromString(proposal).input
            call.function = chaincode_pb2.ChaincodeInvocationSpec.FromString(invocation).chaincode_spec.input.args[
                0
            ]
    return call


@lru_cache(maxsize=4096)
def signer_name(serialized: bytes) -> str:
    """Who an identity claims to be. Nothing here checks that."""
    name = ""
    with suppress(DecodeError, *UNREADABLE):
        identity = identities_pb2.SerializedIdentity.FromString(serialized)
        name = identity.mspid
        certificate = Certificate(identity.id_bytes)
        name += f":{certificate.common_name or f'{certificate.serial:x}'}"
    return name
