"""Edits that change what a transaction says: one for each check of its form, and some that no check minds."""

from collections.abc import Callable
from random import Random
from typing import Any

from eovkit.campaign.transactions import Edit
from eovkit.wire.envelopes import CONFIG_UPDATE

RUBBISH = b"\xff\xff"
"""It parses as no message."""
LAYERS = (
    *("Payload", "ChannelHeader", "SignatureHeader", "ChaincodeHeaderExtension", "Transaction", "ActionHeader"),
    *("ChaincodeActionPayload", "ChaincodeProposalPayload", "ProposalResponsePayload", "ChaincodeAction"),
    *("ChaincodeEvent", "TxReadWriteSet", "KVRWSet", "HashedRWSet"),
)
"""Inside the envelope. Each is serialised apart, and held as bytes by the one around it."""


def changing(trait: str, layer: str, change: Callable[[Any, Random], object]) -> Edit:
    def spell(message: Any, random: Random) -> bytes:
        change(message, random)
        return bytes(message.SerializeToString())

    return Edit(trait, layer, spell)


def setting(trait: str, layer: str, path: str, *values: object) -> Edit:
    """A value of None clears the field, and a function gives the new value from the old."""

    def change(message: Any, random: Random) -> None:
        *parents, name = path.split(".")
        for parent in parents:
            message = getattr(message, parent)
        if (value := random.choice(values)) is None:
            message.ClearField(name)
        else:
            setattr(message, name, value(getattr(message, name)) if callable(value) else value)

    return changing(trait, layer, change)


def last_bit_flipped(data: bytes) -> bytes:
    return data[:-1] + bytes([data[-1] ^ 1]) if data else b"\1"


def repeat_namespace(rwset: Any, random: Random) -> None:
    parts = rwset.ns_rwset
    namespace = random.choice(parts).namespace if parts else parts.add(namespace="kv").namespace
    parts.add(namespace=namespace)


def spoil_endorsement(body: Any, random: Random) -> None:
    if endorsements := body.action.endorsements:
        one, other = random.choice(endorsements), random.choice(endorsements)
        spoilt = random.choice([b"", RUBBISH, last_bit_flipped(one.signature), other.signature])
        if random.random() < 0.5:
            # A bad copy ahead of a good one must not use up its signer.
            endorsements.insert(0, type(one)(endorser=one.endorser, signature=spoilt))
        elif random.random() < 0.8:
            one.signature = spoilt
        else:
            one.endorser = random.choice([b"", RUBBISH])


FLAWS = (
    *(Edit("unparsable-layers", layer, lambda message, random: RUBBISH) for layer in LAYERS),
    setting("headers", "ChannelHeader", "type", 0, CONFIG_UPDATE, CONFIG_UPDATE, 4, 5, 6, 8, -1, 259),
    setting("headers", "ChannelHeader", "epoch", 1, 2**32, 2**64 - 1),
    setting("headers", "ChannelHeader", "channel_id", "other", str.upper, lambda name: name + "0"),
    setting("headers", "SignatureHeader", "nonce", None),
    setting("headers", "SignatureHeader", "creator", None, RUBBISH),
    setting("creator-signatures", "Envelope", "signature", RUBBISH, last_bit_flipped),
    setting("creator-signatures", "Envelope", "signature", last_bit_flipped),
    setting("ids", "ChannelHeader", "tx_id", str.upper, lambda tx_id: tx_id[:-1], lambda tx_id: tx_id + " "),
    *[setting("ids", "ChannelHeader", "tx_id", None)] * 2,
    setting("ids", "SignatureHeader", "nonce", last_bit_flipped),
    changing("actions", "Transaction", lambda transaction, _: transaction.actions.append(transaction.actions[0])),
    setting("actions", "Transaction", "actions", None),
    setting("actions", "ActionHeader", "nonce", None),
    setting("actions", "ActionHeader", "creator", None),
    setting("actions", "ChaincodeActionPayload", "chaincode_proposal_payload", None, last_bit_flipped),
    setting("actions", "ChaincodeProposalPayload", "input", None),
    setting("actions", "ProposalResponsePayload", "proposal_hash", None, last_bit_flipped, lambda hash: hash[:-1]),
    setting("responses", "ProposalResponsePayload", "extension", None),
    setting("responses", "ChaincodeHeaderExtension", "chaincode_id", None),
    setting("responses", "ChaincodeHeaderExtension", "chaincode_id.name", None, "kv2", str.upper),
    setting("responses", "ChaincodeAction", "chaincode_id", None),
    setting("responses", "ChaincodeAction", "chaincode_id.name", None, "kv2", str.upper),
    setting("responses", "ChaincodeAction", "chaincode_id.version", None),
    setting("responses", "ChaincodeEvent", "chaincode_id", None, "kv2", str.upper),
    changing("responses", "TxReadWriteSet", repeat_namespace),
    *[changing("endorsement-signatures", "ChaincodeActionPayload", spoil_endorsement)] * 8,
    setting("unchecked-fields", "ChannelHeader", "version", 1, -1),
    setting("unchecked-fields", "ChannelHeader", "timestamp", None),
    setting("unchecked-fields", "ChannelHeader", "tls_cert_hash", b"any"),
    setting("unchecked-fields", "ActionHeader", "nonce", last_bit_flipped),
    setting("unchecked-fields", "ActionHeader", "creator", RUBBISH),
    setting("unchecked-fields", "ChaincodeAction", "response.status", 500, 0),
    setting("unchecked-fields", "ChaincodeAction", "chaincode_id.version", "2"),
    setting("unchecked-fields", "ChaincodeAction", "results", None),
    setting("unchecked-fields", "ChaincodeEvent", "tx_id", None),
    setting("unchecked-fields", "TxReadWriteSet", "data_model", 1),
)
