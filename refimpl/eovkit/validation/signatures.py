"""From signatures to identities. This needs no state, so drivers run it in parallel."""

from collections.abc import Sequence

from msgspec import Struct

from eovkit.ledger.channel import ChannelConfig, Identity, Stranger
from eovkit.ledger.transaction import Signature, Transaction
from eovkit.ledger.verdict import DroppedEndorsement, Malformed, Unsupported


class Credentials(Struct, frozen=True):
    """Who stands behind a transaction, or why nobody does."""

    objection: Malformed | Unsupported | None = None
    endorsers: tuple[Identity, ...] = ()
    dropped: tuple[DroppedEndorsement, ...] = ()


def check_signatures(transaction: Transaction, config: ChannelConfig | None) -> Credentials:
    if config is None:
        # The genesis block is trusted: nothing comes before it that could vouch for it.
        return Credentials(None if transaction.is_config else Unsupported("no configuration comes before it"))
    objection = check_creator(transaction.creator, config)
    if objection or transaction.defect:
        return Credentials(objection)
    return accept_signers(transaction.endorsements, config)


def check_creator(signed: Signature | None, config: ChannelConfig) -> Malformed | Unsupported | None:
    if signed is None:
        return Malformed("it has no creator in this channel")
    creator = config.identify(signed.signer)
    if isinstance(creator, Stranger):
        reason = f"its creator {creator.reason}"
        return Unsupported(reason) if creator.unsupported else Malformed(reason)
    if creator.problem:
        return Malformed(f"its creator {creator.name} {creator.problem}")
    if not creator.verifies(signed.message, signed.signature):
        return Malformed(f"the signature of its creator {creator.name} does not verify")
    return None


def accept_signers(signatures: Sequence[Signature], config: ChannelConfig) -> Credentials:
    """Keep each signer once, in order. A bad signature is dropped, and is never fatal."""
    accepted: dict[object, Identity] = {}
    dropped = []
    for index, signed in enumerate(signatures):
        signer = config.identify(signed.signer)
        if isinstance(signer, Stranger):
            if signer.unsupported:
                return Credentials(Unsupported(f"an endorser {signer.reason}"))
            dropped.append(DroppedEndorsement(index, f"the signer {signer.reason}"))
        elif signer.fingerprint in accepted:
            dropped.append(DroppedEndorsement(index, f"{signer.name} has signed already"))
        elif not signer.verifies(signed.message, signed.signature):
            dropped.append(DroppedEndorsement(index, f"the signature of {signer.name} does not verify"))
        else:
            accepted[signer.fingerprint] = signer
    return Credentials(None, tuple(accepted.values()), tuple(dropped))
