"""What each of Fabric's validation codes means, and whether a retry can help."""

import difflib
from typing import NamedTuple

from eovkit.forensics.explain.explanation import Retry
from eovkit.forensics.text import CODE_NAMES
from eovkit.ledger.errors import InputError


class Meaning(NamedTuple):
    text: str
    retry: Retry
    example: str = ""
    """A vector that shows it. A code has none if no recorded ledger or model has it."""


_AGAIN = Retry(True, "Run it again as a new transaction, so that it reads the state as it is now.")
_MEND_CLIENT = Retry(False, "The program that builds the envelope must be mended.")
_MEND_ENDORSER = Retry(False, "No ordinary endorser gives this response, so find what made or changed it.")
_MALFORMED = "envelopes/scripted/malformed-"
_SHADOWED = "In Fabric 2 and 3, an earlier check finds that first and gives another code."

GLOSSARY = {
    "VALID": Meaning(
        "It passed every check, and its writes are in the state.",
        Retry(False, "The call has taken effect."),
        "mvcc/rules/blind-writes-in-one-block",
    ),
    "MVCC_READ_CONFLICT": Meaning(
        "A key that it read was written by a valid transaction, between its simulation and its own place in "
        "the chain. Versions are compared, not values. Two writes alone never conflict.",
        _AGAIN,
        "mvcc/rules/stale-get-in-one-block",
    ),
    "PHANTOM_READ_CONFLICT": Meaning(
        "A range query that it ran would now give other keys or versions: a key came, went or changed. A key "
        "that it got by name gives MVCC_READ_CONFLICT instead.",
        _AGAIN,
        "ranges/rules/insert-in-one-block",
    ),
    "ENDORSEMENT_POLICY_FAILURE": Meaning(
        "Its endorsements do not meet the policy of its contract, or of a key or collection that it writes. "
        "Or it writes a key whose policy was set earlier in the same block.",
        Retry(False, "It needs other endorsements: good signatures that meet the policy."),
        "endorsement/rules/read-only",
    ),
    "DUPLICATE_TXID": Meaning(
        "An earlier block holds its id, with whatever code, or an earlier copy in its own block passed the "
        "policy check.",
        Retry(False, "Look at the first use: if that is valid, the call has taken effect. If not, make a new id."),
        "endorsement/rules/duplicate",
    ),
    "INVALID_CHAINCODE": Meaning(
        "A contract that it invokes or writes to had no definition when its block began. Or the header and "
        "the response name different contracts, or no version.",
        Retry(False, "Not until the contract is defined on the channel, or the envelope is mended."),
        f"{_MALFORMED}undefined-chaincode",
    ),
    "BAD_CREATOR_SIGNATURE": Meaning(
        "Its creator is no valid member of the channel, or the envelope's signature does not verify. A "
        "signature with a high S does not.",
        Retry(False, "Not with this identity, or this way of signing."),
        f"{_MALFORMED}creator-signature-wrong",
    ),
    "BAD_COMMON_HEADER": Meaning(
        "Its header is missing, or has a wrong type, an epoch other than 0, or no nonce or creator.",
        _MEND_CLIENT,
        f"{_MALFORMED}epoch-nonzero",
    ),
    "BAD_PROPOSAL_TXID": Meaning(
        "Its id is not the SHA-256 of its nonce and creator, in lower-case hex.",
        _MEND_CLIENT,
        f"{_MALFORMED}txid-not-hash-of-nonce-and-creator",
    ),
    "INVALID_ENDORSER_TRANSACTION": Meaning(
        "Its body does not parse, or has not exactly one action, or the endorsed response answers another "
        "proposal.",
        _MEND_CLIENT,
        f"{_MALFORMED}proposal-hash-mismatch",
    ),
    "BAD_HEADER_EXTENSION": Meaning(
        "The part of its header that names the contract does not parse.",
        _MEND_CLIENT,
        f"{_MALFORMED}header-extension-unparsable",
    ),
    "BAD_RESPONSE_PAYLOAD": Meaning(
        "The endorsed response does not parse.", _MEND_ENDORSER, f"{_MALFORMED}chaincode-action-unparsable"
    ),
    "BAD_RWSET": Meaning("Its read-write set does not parse.", _MEND_ENDORSER, f"{_MALFORMED}rwset-unparsable"),
    "ILLEGAL_WRITESET": Meaning(
        "Its read-write set lists a namespace twice. Under Fabric 1.x's rules, also a write to a system contract.",
        _MEND_ENDORSER,
        f"{_MALFORMED}namespace-listed-twice",
    ),
    "INVALID_OTHER_REASON": Meaning(
        "The envelope does not parse, or names no contract, or its event names another contract.",
        _MEND_CLIENT,
        f"{_MALFORMED}event-names-other-chaincode",
    ),
    "BAD_PAYLOAD": Meaning("The envelope's payload does not parse.", _MEND_CLIENT),
    "NIL_ENVELOPE": Meaning("The block has no envelope in this place.", _MEND_CLIENT),
    "INVALID_CONFIG_TRANSACTION": Meaning("It is of the type CONFIG, and holds no configuration.", _MEND_CLIENT),
    "UNSUPPORTED_TX_PAYLOAD": Meaning(
        "It is a config update, which an orderer should have turned into a config.",
        Retry(False, "The orderer that put it in a block must be mended."),
    ),
    "INVALID_WRITESET": Meaning(
        "CouchDB cannot store a key or a value that it writes.",
        Retry(False, "The contract must write other keys or values."),
    ),
    "UNKNOWN_TX_TYPE": Meaning(f"Its header has a type that the peer does not know. {_SHADOWED}", _MEND_CLIENT),
    "TARGET_CHAIN_NOT_FOUND": Meaning("Its header names another channel than the block's.", _MEND_CLIENT),
    "BAD_CHANNEL_HEADER": Meaning(f"Its channel header does not parse. {_SHADOWED}", _MEND_CLIENT),
    "NIL_TXACTION": Meaning(f"It has no action that can be read. {_SHADOWED}", _MEND_CLIENT),
    "MARSHAL_TX_ERROR": Meaning("The peer could not encode the envelope again after reading it.", _MEND_CLIENT),
    "EXPIRED_CHAINCODE": Meaning(
        "Under Fabric 1.x's rules, it was endorsed by a version of the contract that has been replaced.", _AGAIN
    ),
    "CHAINCODE_VERSION_CONFLICT": Meaning(
        "Under Fabric 1.x's rules, its contract is upgraded in the same block.", _AGAIN
    ),
    "NOT_VALIDATED": Meaning(
        "No peer has judged it. A sparse peer records this for the transactions of other peers.",
        Retry(False, "Ask a peer that holds its contract for the code."),
    ),
}


def code_named(text: str) -> str:
    """By its name in any letter case, or its number."""
    name = text.strip().upper().replace("-", "_").replace(" ", "_").removeprefix("TXVALIDATIONCODE_")
    name = {str(byte): known for byte, known in enumerate(CODE_NAMES)}.get(name, name)
    if name not in GLOSSARY:
        close = [known for known in GLOSSARY if name and name in known] or difflib.get_close_matches(
            name, GLOSSARY
        )
        hint = (
            f"Did you mean {' or '.join(close[:3])}?" if close else "To explain a transaction, give LEDGER and TX."
        )
        raise InputError(f"there is no code {text}. {hint}")
    return name
