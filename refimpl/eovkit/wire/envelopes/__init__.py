"""From an envelope's bytes to a Transaction. Whatever the bytes, the result can be given a code.

The checks run in Fabric's order (msgvalidation.go, then the v20 dispatcher). The first to fail
becomes the transaction's defect.
"""

from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import Any

from fabric_protos.common import common_pb2, configtx_pb2
from fabric_protos.msp import identities_pb2
from fabric_protos.peer import (
    chaincode_event_pb2,
    chaincode_pb2,
    proposal_pb2,
    proposal_response_pb2,
    transaction_pb2,
)
from google.protobuf.message import DecodeError
from msgspec import Struct
from msgspec.structs import replace

from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, Key
from eovkit.ledger.transaction import Block, Defect, Layer, Signature, Transaction
from eovkit.wire.blocks import RawBlock
from eovkit.wire.envelopes.plain import decode_plain_call
from eovkit.wire.envelopes.rwsets import ReadWriteSet, decode_rwset, purges_in
from eovkit.wire.identity.certificates import Certificate
from eovkit.wire.protobuf import first_release_parsing, unmarshal

CONFIG, CONFIG_UPDATE, ENDORSER_TRANSACTION = 1, 2, 3


class Defective(Exception):
    def __init__(self, layer: Layer, code: Code, reason: str) -> None:
        self.defect = Defect(layer, code, reason)


def decode_block(raw: RawBlock, channel: str) -> Block:
    genesis = raw.number == 0
    return Block(raw.number, tuple([decode_transaction(data, channel, genesis) for data in raw.envelopes]))


def decode_stored_block(raw: RawBlock, channel: str) -> Block:
    """For a peer that commits its own blocks again, and must come to the codes that it has given out.

    An earlier release may have given them, by other rules. So what was refused stays refused, and what was valid
    still parses. The first release also took an aliased read for one of a key that nobody writes.
    The commit hash still checks the codes, and what the valid transactions wrote.
    """
    transactions = list(decode_block(raw, channel).transactions)
    for slot, (one, code) in enumerate(zip(transactions, raw.recorded_codes(), strict=False)):
        if code in _REFUSALS:
            defect = Defect(Layer.HEADER, Code(code), "the peer recorded it so")
            transactions[slot] = Transaction(one.tx_id, defect=defect)
        else:
            valid = decode_valid_transaction(raw.envelopes[slot], channel) if one.defect else one
            transactions[slot] = replace(valid, reads=tuple([read for read in valid.reads if not read.is_aliased]))
    return Block(raw.number, tuple(transactions))


def decode_valid_transaction(data: bytes, channel: str) -> Transaction:
    """One that this peer has committed as valid, under whichever release."""
    with first_release_parsing(only=False):
        return decode_transaction(data, channel)


def channel_of(raw: RawBlock) -> str:
    """The channel that a block's first readable envelope names."""
    for envelope in raw.envelopes:
        try:
            return str(open_envelope(envelope)[2].channel_id)
        except Defective:
            continue
    return ""


def decode_transaction(data: bytes, channel: str, genesis: bool = False) -> Transaction:
    return decode_plain_call(data, channel) or decode_by_layers(data, channel, genesis)


def decode_by_layers(data: bytes, channel: str, genesis: bool = False) -> Transaction:
    tx_id, omitted, creator = "", False, None
    try:
        envelope, payload, header = open_envelope(data)
        tx_id = header.tx_id
        signer = parse(common_pb2.SignatureHeader, payload.header.signature_header, _BAD_HEADER)
        computed_id = sha256(signer.nonce + signer.creator).hexdigest()
        tx_id, omitted = tx_id or computed_id, not tx_id
        if not genesis:  # which has no creator
            check_header(header, signer)
        # A peer looks the creator up in the channel that the header names, and no other knows it.
        if header.channel_id == channel:
            creator = Signature(signer.creator, envelope.payload, envelope.signature)

        if header.type == CONFIG:
            if not payload.data:
                raise Defective(*_BAD_CONFIG, _NO_DATA)
            if not parse(configtx_pb2.ConfigEnvelope, payload.data, _BAD_CONFIG).HasField("config"):
                raise Defective(*_BAD_CONFIG, "it holds no configuration")
            return Transaction(tx_id, creator=creator, writes={CONFIG_KEY: payload.data}, id_omitted=omitted)
        if header.type == CONFIG_UPDATE:
            raise Defective(Layer.PROPOSAL, Code.UNSUPPORTED_TX_PAYLOAD, "it is a config update, not a config")
        if omitted or tx_id != computed_id:
            raise Defective(Layer.PROPOSAL, Code.BAD_PROPOSAL_TXID, "its id is not the hash of nonce and creator")
        action, response = open_action(payload)
        contract, rwset = open_response(header, response)
    except Defective as found:
        return Transaction(tx_id, creator=creator, defect=found.defect, id_omitted=omitted)

    return rwset.in_call(tx_id, contract, creator, action.proposal_response_payload, action.endorsements)


def is_broken_config(transaction: Transaction) -> bool:
    """Whether Fabric's peer would try to apply it, and halt. It only skips one that is wholly empty."""
    defect = transaction.defect
    return bool(defect and defect.code is Code.INVALID_CONFIG_TRANSACTION and defect.reason != _NO_DATA)


_REFUSALS = frozenset(Code) - {Code.VALID}
_NO_DATA = "its payload has no data"
_BAD_HEADER = (Layer.HEADER, Code.BAD_COMMON_HEADER)
_BAD_CONFIG = (Layer.PROPOSAL, Code.INVALID_CONFIG_TRANSACTION)
_BAD_ACTION = (Layer.PROPOSAL, Code.INVALID_ENDORSER_TRANSACTION)
_BAD_RESPONSE = (Layer.RESPONSE, Code.BAD_RESPONSE_PAYLOAD)
_BAD_CONTRACT = (Layer.RESPONSE, Code.INVALID_CHAINCODE)
_BAD_OTHERWISE = (Layer.RESPONSE, Code.INVALID_OTHER_REASON)


def parse(message: Any, data: bytes, otherwise: tuple[Layer, Code]) -> Any:
    try:
        return unmarshal(message, data)
    except DecodeError:
        raise Defective(*otherwise, f"its {message.DESCRIPTOR.name} does not parse") from None


def open_envelope(data: bytes) -> tuple[Any, Any, Any]:
    envelope = parse(common_pb2.Envelope, data, (Layer.HEADER, Code.INVALID_OTHER_REASON))
    payload = parse(common_pb2.Payload, envelope.payload, (Layer.HEADER, Code.BAD_PAYLOAD))
    if not payload.HasField("header"):
        raise Defective(*_BAD_HEADER, "it has no header")
    return envelope, payload, parse(common_pb2.ChannelHeader, payload.header.channel_header, _BAD_HEADER)


def check_header(header: Any, signer: Any) -> None:
    if header.type not in (CONFIG, CONFIG_UPDATE, ENDORSER_TRANSACTION):
        raise Defective(*_BAD_HEADER, f"its header has type {header.type}")
    if header.epoch:
        raise Defective(*_BAD_HEADER, f"its epoch is {header.epoch}, not 0")
    if not signer.nonce or not signer.creator:
        raise Defective(*_BAD_HEADER, "its nonce or creator is empty")


def open_action(payload: Any) -> tuple[Any, Any]:
    """The endorsed action and its response, once they are known to answer this very proposal."""
    actions = parse(transaction_pb2.Transaction, payload.data, _BAD_ACTION).actions
    if len(actions) != 1:
        raise Defective(*_BAD_ACTION, f"it has {len(actions)} actions, not one")
    action_header = actions[0].header
    signer = parse(common_pb2.SignatureHeader, action_header, _BAD_ACTION)
    if not signer.nonce or not signer.creator:
        raise Defective(*_BAD_ACTION, "its action's nonce or creator is empty")
    body = parse(transaction_pb2.ChaincodeActionPayload, actions[0].payload, _BAD_ACTION)
    action, proposal = body.action, body.chaincode_proposal_payload
    response = parse(proposal_response_pb2.ProposalResponsePayload, action.proposal_response_payload, _BAD_ACTION)
    proposal_hash = sha256(payload.header.channel_header + action_header + proposal).digest()
    if not proposal or response.proposal_hash != proposal_hash:
        raise Defective(*_BAD_ACTION, "its response answers another proposal")
    return action, response


def open_response(header: Any, response: Any) -> tuple[str, ReadWriteSet]:
    """The contract invoked, and what it read and wrote."""
    invoked = parse(
        proposal_pb2.ChaincodeHeaderExtension, header.extension, (Layer.RESPONSE, Code.BAD_HEADER_EXTENSION)
    )
    if not (extension := response.extension):
        raise Defective(*_BAD_RESPONSE, "its response is empty")
    result = parse(proposal_pb2.ChaincodeAction, extension, _BAD_RESPONSE)
    try:
        rwset = decode_rwset(result.results)
    except DecodeError:
        raise Defective(Layer.RESPONSE, Code.BAD_RWSET, "its read-write set does not parse") from None

    if not invoked.HasField("chaincode_id") or not result.HasField("chaincode_id"):
        raise Defective(*_BAD_OTHERWISE, "its header or its response names no contract")
    contract, answered = invoked.chaincode_id.name, result.chaincode_id
    if not contract or contract != answered.name:
        raise Defective(*_BAD_CONTRACT, f"it invokes {contract!r} and is answered by {answered.name!r}")
    if not answered.version:
        raise Defective(*_BAD_CONTRACT, "its contract's version is empty")
    if result.events:
        event = parse(chaincode_event_pb2.ChaincodeEvent, result.events, _BAD_OTHERWISE)
        if event.chaincode_id != contract:
            raise Defective(*_BAD_OTHERWISE, f"its event comes from {event.chaincode_id!r}")
    if len(set(rwset.namespaces)) < len(rwset.namespaces):
        raise Defective(Layer.RESPONSE, Code.ILLEGAL_WRITESET, "its read-write set lists a namespace twice")
    return contract, rwset


class Call(Struct, gc=False):
    """What an envelope says of itself that no rule looks at: the function called, by whom, and when.

    Each is empty where the envelope does not say. The time is the client's own claim, in seconds.
    """

    contract: str = ""
    function: bytes = b""
    creator: str = ""
    time: int = 0


def call_in(envelope: bytes) -> Call:
    call = Call()
    with suppress(Defective, DecodeError, IndexError):
        _, payload, header = open_envelope(envelope)
        call.time = header.timestamp.seconds
        call.creator = signer_name(unmarshal(common_pb2.SignatureHeader, payload.header.signature_header).creator)
        if header.type == ENDORSER_TRANSACTION:
            call.contract = unmarshal(proposal_pb2.ChaincodeHeaderExtension, header.extension).chaincode_id.name
            action = unmarshal(transaction_pb2.Transaction, payload.data).actions[0].payload
            proposal = unmarshal(transaction_pb2.ChaincodeActionPayload, action).chaincode_proposal_payload
            invocation = unmarshal(proposal_pb2.ChaincodeProposalPayload, proposal).input
            spec = unmarshal(chaincode_pb2.ChaincodeInvocationSpec, invocation).chaincode_spec
            call.function = spec.input.args[0]
    return call


def purged_keys(envelope: bytes) -> set[Key]:
    """The private keys that a sound envelope purges. To the rules, each is only deleted."""
    _, response = open_action(open_envelope(envelope)[1])
    return purges_in(unmarshal(proposal_pb2.ChaincodeAction, response.extension).results)


@lru_cache(maxsize=4096)
def signer_name(serialized: bytes) -> str:
    """Who an identity claims to be. Nothing here checks that."""
    name = ""
    with suppress(DecodeError, ValueError):
        identity = unmarshal(identities_pb2.SerializedIdentity, serialized)
        name = identity.mspid
        certificate = Certificate.from_pem(identity.id_bytes)
        name += f":{certificate.common_name or f'{certificate.serial:x}'}"
    return name
