"""Whether a list of signers meets a policy, by Fabric's greedy evaluation."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from eovkit.ledger.channel import ChannelConfig, Identity
from eovkit.ledger.policy import DeepPolicy, Gate, OutOf, Policy, Principal, Quorum, Reference, SignedBy, Unusable


class Evaluation(Struct, gc=False):
    """How a policy, or a part of one, fared. An explanation shows this tree, and evaluates nothing itself."""

    policy: Policy
    met: bool
    parts: Sequence["Evaluation"] = ()
    """Of a gate's rules, a quorum's policies or a reference's target. Of a deep policy, only its leaves."""
    signer: Identity | None = None
    """The one that a leaf took."""


def is_met(policy: Policy, signers: Sequence[Identity], config: ChannelConfig, reasons: list[Evaluation]) -> bool:
    """Evaluate a policy, and add its evaluation to `reasons`. A quorum's parts each get all the signers."""
    if isinstance(policy, SignedBy | OutOf):
        return take_signers(policy, tuple(signers), reasons) is not None
    parts: list[Evaluation] = []
    if isinstance(policy, Reference):
        target = config.policies.get(policy.path)
        met = target is not None and is_met(target, signers, config, parts)
    elif isinstance(policy, Quorum):
        met = sum(is_met(part, signers, config, parts) for part in policy.policies) >= policy.needed
    else:
        met = not isinstance(policy, Unusable) and meets_deep_policy(policy, tuple(signers), parts)
    reasons.append(Evaluation(policy, met, parts))
    return met


def take_signers(
    rule: SignedBy | OutOf, unused: tuple[Identity, ...], reasons: list[Evaluation]
) -> tuple[Identity, ...] | None:
    """The signers left over once a rule has taken its own, or None if it fails.

    There is no backtracking and no early exit: a leaf takes the first signer that fits, and a gate
    tries all its rules even once it has enough. So AND(OR(A, B), B) fails with A and B signing.
    """
    if isinstance(rule, SignedBy):
        for index, signer in enumerate(unused):
            if signer.satisfies(rule.principal):
                reasons.append(Evaluation(rule, True, (), signer))
                return unused[:index] + unused[index + 1 :]
        reasons.append(Evaluation(rule, False))
        return None
    met = 0
    parts: list[Evaluation] = []
    for part in rule.rules:
        left = take_signers(part, unused, parts)
        if left is not None:
            met += 1
            unused = left
    reasons.append(Evaluation(rule, met >= rule.needed, parts))
    return unused if met >= rule.needed else None


def meets_deep_policy(policy: DeepPolicy, unused: tuple[Identity, ...], reasons: list[Evaluation]) -> bool:
    """The same evaluation, with a stack of the open gates in place of recursion."""
    gate, outer = Gate(needed=1, size=1), []
    for step in policy.steps:
        if isinstance(step, Gate):
            outer.append((gate, unused))
            gate = step
        else:
            left = take_signers(step, unused, reasons)
            gate, unused = Gate(gate.needed - (left is not None), gate.size - 1), unused if left is None else left
        # The open gate counts down what it still needs, and the rules still to come.
        while outer and not gate.size:
            met, (gate, found) = gate.needed <= 0, outer.pop()
            gate, unused = Gate(gate.needed - met, gate.size - 1), unused if met else found
    return gate.needed <= 0


def missing_principals(reasons: Sequence[Evaluation]) -> Iterator[Principal]:
    """Each that found no signer, in the order in which they were tried."""
    for reason in reasons:
        if isinstance(reason.policy, SignedBy) and not reason.met:
            yield reason.policy.principal
        yield from missing_principals(reason.parts)
