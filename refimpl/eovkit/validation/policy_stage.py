"""The first stage: is a transaction well formed, new and endorsed?

It sees the ledger as the previous block left it, with one exception: a key whose policy was set
earlier in the block may not be written at all.
"""

from collections.abc import Sequence
from typing import NamedTuple

from eovkit.ledger.channel import ChannelConfig, Definition
from eovkit.ledger.codes import Code
from eovkit.ledger.policy import OutOf, Policy, Principal, Reference, Role, SignedBy, Unusable
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.ledger.transaction import Defect, Layer, Transaction
from eovkit.ledger.verdict import (
    Cause,
    Duplicate,
    Malformed,
    PolicyJustChanged,
    UndefinedContract,
    UnmetPolicy,
    Unsupported,
)
from eovkit.validation.policies import is_met
from eovkit.validation.signatures import Credentials
from eovkit.validation.view import View

LIFECYCLE_POLICY = "/Channel/Application/LifecycleEndorsement"
IMPLICIT_COLLECTION = "_implicit_org_"


class Failure(NamedTuple):
    code: Code
    cause: Cause


def check_form(
    transaction: Transaction, credentials: Credentials, config: ChannelConfig | None, view: View
) -> Failure | None:
    """The checks that come before any policy, in Fabric's order."""
    defect = transaction.defect
    if config and config.unsupported and not transaction.is_config:
        return Failure(Code.NOT_VALIDATED, Unsupported(config.unsupported))
    if defect and defect.layer is Layer.HEADER:
        return failure_of(defect)
    if isinstance(credentials.objection, Unsupported):
        return Failure(Code.NOT_VALIDATED, credentials.objection)
    if credentials.objection:
        return Failure(Code.BAD_CREATOR_SIGNATURE, credentials.objection)
    if defect and defect.layer is Layer.PROPOSAL:
        return failure_of(defect)
    if transaction.is_config:
        return None
    if first_use := view.used(transaction.tx_id):
        return Failure(Code.DUPLICATE_TXID, Duplicate(first_use))
    return failure_of(defect) if defect else None


def failure_of(defect: Defect) -> Failure:
    cause = Unsupported if defect.code is Code.NOT_VALIDATED else Malformed
    return Failure(defect.code, cause(defect.reason))


def checked_namespaces(transaction: Transaction) -> dict[str, list[Key]]:
    """The contract invoked and any other that is written to, each with its written keys."""
    if transaction.is_config:
        return {}
    namespaces: dict[str, list[Key]] = {transaction.contract: []}
    for key in transaction.written:
        namespaces.setdefault(key.namespace, []).append(key)
    return namespaces


def check_namespace(
    namespace: str, written: list[Key], credentials: Credentials, config: ChannelConfig, view: View
) -> Failure | None:
    """Each written key must meet its policy. With none written, the contract's policy applies."""
    definition = definition_of(namespace, config, view)
    if definition is None:
        return Failure(Code.INVALID_CHAINCODE, UndefinedContract(namespace))
    if definition.unsupported:
        return Failure(Code.NOT_VALIDATED, Unsupported(f"contract {namespace} {definition.unsupported}"))

    subjects: Sequence[Key | None] = [*written] or [None]
    last_met = None
    for key in subjects:
        if key is not None and key in view.repolicied:
            return Failure(Code.ENDORSEMENT_POLICY_FAILURE, PolicyJustChanged(key, view.repolicied[key]))
        source, policy = policy_for(key, definition, config, view)
        if policy is last_met:
            continue
        if isinstance(policy, Reference) and policy.path not in config.policies:
            policy = Unusable(f"the channel has no policy {policy.path}")
        missing: list[Principal] = []
        if not is_met(policy, credentials.endorsers, config, missing):
            endorsers = tuple(endorser.name for endorser in credentials.endorsers)
            cause = UnmetPolicy(namespace, key, source, policy, tuple(missing), endorsers, credentials.dropped)
            return Failure(Code.ENDORSEMENT_POLICY_FAILURE, cause)
        last_met = policy
    return None


def definition_of(namespace: str, config: ChannelConfig, view: View) -> Definition | None:
    if namespace != LIFECYCLE:
        return view.definition(namespace)
    if LIFECYCLE_POLICY in config.policies:
        return Definition(Reference(LIFECYCLE_POLICY))
    members = tuple(SignedBy(Role(msp_id, "member")) for msp_id in sorted(config.organizations))
    return Definition(OutOf(len(members) // 2 + 1, members))


def policy_for(key: Key | None, definition: Definition, config: ChannelConfig, view: View) -> tuple[str, Policy]:
    """The first that exists of the key's policy, its collection's and its contract's."""
    if key is not None:
        shared = collection_policy(key.collection, definition, config) if key.collection else None
        # A key's policy does not outlive its collection, which goes when its organisation leaves.
        if (own := view.settled(key).policy) and not isinstance(shared, Unusable):
            return "key", view.codec.key_policy(own)
        if shared:
            return "collection", shared
    return "contract", definition.policy


def collection_policy(collection: str, definition: Definition, config: ChannelConfig) -> Policy | None:
    if not collection.startswith(IMPLICIT_COLLECTION):
        known = definition.collections.get(collection)
        return known.policy if known else Unusable(f"there is no collection {collection}")
    msp_id = collection.removeprefix(IMPLICIT_COLLECTION)
    if msp_id not in config.organizations:
        return Unusable(f"the channel has no organisation {msp_id}")
    path = f"/Channel/Application/{config.organizations[msp_id]}/Endorsement"
    return Reference(path) if path in config.policies else SignedBy(Role(msp_id, "member"))
