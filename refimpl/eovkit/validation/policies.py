"""Whether a list of signers meets a policy, by Fabric's greedy evaluation."""

from collections.abc import Sequence

from eovkit.ledger.channel import ChannelConfig, Identity
from eovkit.ledger.policy import OutOf, Policy, Principal, Quorum, Reference, SignedBy, Unusable


def is_met(policy: Policy, signers: Sequence[Identity], config: ChannelConfig, missing: list[Principal]) -> bool:
    """Evaluate a policy. Each principal that found no signer is added to `missing`."""
    if isinstance(policy, Reference):
        target = config.policies.get(policy.path)
        return target is not None and is_met(target, signers, config, missing)
    if isinstance(policy, Quorum):
        return sum(is_met(part, signers, config, missing) for part in policy.policies) >= policy.needed
    if isinstance(policy, Unusable):
        return False
    return take_signers(policy, tuple(signers), missing) is not None


def take_signers(
    rule: SignedBy | OutOf, unused: tuple[Identity, ...], missing: list[Principal]
) -> tuple[Identity, ...] | None:
    """The signers left over once a rule has taken its own, or None if it fails.

    There is no backtracking and no early exit: a leaf takes the first signer that fits, and a gate
    tries all its rules even once it has enough. So AND(OR(A, B), B) fails with A and B signing.
    """
    if isinstance(rule, SignedBy):
        for index, signer in enumerate(unused):
            if signer.satisfies(rule.principal):
                return unused[:index] + unused[index + 1 :]
        missing.append(rule.principal)
        return None
    met = 0
    for part in rule.rules:
        left = take_signers(part, unused, missing)
        if left is not None:
            met += 1
            unused = left
    return unused if met >= rule.needed else None
