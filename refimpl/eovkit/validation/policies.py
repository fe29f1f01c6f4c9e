"""Whether a list of signers meets a policy, by Fabric's greedy evaluation."""

from collections.abc import Sequence

from eovkit.ledger.channel import ChannelConfig, Identity
from eovkit.ledger.policy import DeepPolicy, Gate, OutOf, Policy, Principal, Quorum, Reference, SignedBy, Unusable


def is_met(policy: Policy, signers: Sequence[Identity], config: ChannelConfig, missing: list[Principal]) -> bool:
    """Evaluate a policy. Each principal that found no signer is added to `missing`."""
    if isinstance(policy, Reference):
        target = config.policies.get(policy.path)
        return target is not None and is_met(target, signers, config, missing)
    if isinstance(policy, Quorum):
        return sum(is_met(part, signers, config, missing) for part in policy.policies) >= policy.needed
    if isinstance(policy, Unusable):
        return False
    if isinstance(policy, DeepPolicy):
        return meets_deep_policy(policy, tuple(signers), missing)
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


def meets_deep_policy(policy: DeepPolicy, unused: tuple[Identity, ...], missing: list[Principal]) -> bool:
    """The same evaluation, with a stack of the open gates in place of recursion."""
    gate, outer = Gate(needed=1, size=1), []
    for step in policy.steps:
        if isinstance(step, Gate):
            outer.append((gate, unused))
            gate = step
        else:
            left = take_signers(step, unused, missing)
            gate, unused = Gate(gate.needed - (left is not None), gate.size - 1), unused if left is None else left
        # The open gate counts down what it still needs, and the rules still to come.
        while outer and not gate.size:
            met, (gate, found) = gate.needed <= 0, outer.pop()
            gate, unused = Gate(gate.needed - met, gate.size - 1), unused if met else found
    return gate.needed <= 0
