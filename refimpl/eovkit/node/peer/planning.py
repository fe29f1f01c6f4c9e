"""Which organisations must endorse a transaction."""

from collections.abc import Sequence
from typing import Any

from eovkit.ledger.channel import LIFECYCLE_POLICY, ChannelConfig
from eovkit.ledger.policy import Policy, Reference, Unusable
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import NominalIdentity
from eovkit.node.peer.ledger import Ledger
from eovkit.validation.policies import is_met
from eovkit.wire.identity.policies import decode_signature_policy


def policies_in(interest: Any, ledger: Ledger) -> list[Policy]:
    """Those that the first endorser found: each written key's own, or else its contract's."""
    policies: list[Policy] = []
    for call in interest.chaincodes:
        policies += [decode_signature_policy(one.SerializeToString()) for one in call.key_policies]
        if not call.disregard_namespace_policy:
            policies.append(policy_of(call.name, ledger))
    return policies


def policy_of(contract: str, ledger: Ledger) -> Policy:
    if contract == LIFECYCLE:
        return Reference(LIFECYCLE_POLICY)
    with ledger.node.storage():
        values = tuple(ledger.store.get(key).value for key in ledger.codec.definition_keys(contract))
    definition = ledger.codec.definition(values)
    return definition.policy if definition else Unusable(f"{contract} is not defined")


def fewest(policies: Sequence[Policy], preferred: Sequence[str], config: ChannelConfig) -> list[str] | None:
    """Organisations that meet the policies, none of them needlessly. The last preferred are the first left out."""

    def suffice(organisations: Sequence[str]) -> bool:
        peers = [NominalIdentity(msp_id, msp_id, "peer") for msp_id in organisations]
        return all(is_met(policy, peers, config, []) for policy in policies)

    chosen = list(preferred)
    if not suffice(chosen):
        return None
    for candidate in reversed(preferred):
        if (others := [one for one in chosen if one != candidate]) and suffice(others):
            chosen = others
    return chosen
