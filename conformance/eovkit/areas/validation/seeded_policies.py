"""Seeded faults in how signatures become signers, and in how signers meet a policy."""

from collections.abc import Sequence
from itertools import permutations

from fabric_protos.common.policies_pb2 import ImplicitMetaPolicy
from msgspec.structs import replace

from eovkit.ledger.channel import ChannelConfig, Identity
from eovkit.ledger.policy import OutOf, Policy, Quorum, Role, SignedBy
from eovkit.ledger.symbolic import NominalIdentity
from eovkit.ledger.transaction import Signature
from eovkit.suite.profile import Right, faults_in, overriding
from eovkit.validation import policies
from eovkit.validation.policies import Evaluation, is_met, take_signers
from eovkit.validation.rules import Credentials, accept_signers
from eovkit.wire.config import quorum_of

Accept = Right[Credentials]
Signers = tuple[Identity, ...]
Take = Right[Signers | None]
Rule = SignedBy | OutOf


@overriding(accept_signers, "policies", origin="history")
def repeated_signer_counts(right: Accept, signatures: Sequence[Signature], config: ChannelConfig) -> Credentials:
    """One identity's repeated signatures count more than once (FAB-5753)."""
    return Credentials(None, tuple(signer for one in signatures for signer in right([one], config).endorsers))


@overriding(accept_signers, "policies")
def bad_signature_fatal(right: Accept, signatures: Sequence[Signature], config: ChannelConfig) -> Credentials:
    """One bad signature voids them all."""
    return right(signatures if all(right([one], config).endorsers for one in signatures) else [], config)


@overriding(accept_signers, "policies")
def bad_signature_uses_signer(
    right: Accept, signatures: Sequence[Signature], config: ChannelConfig
) -> Credentials:
    """Only a signer's first signature is looked at, good or bad."""
    signers = [one.signer for one in signatures]
    return right([one for index, one in enumerate(signatures) if one.signer not in signers[:index]], config)


@overriding(accept_signers, "policies")
def organisations_count_once(right: Accept, signatures: Sequence[Signature], config: ChannelConfig) -> Credentials:
    """A policy counts organisations, not identities."""
    signers = [one for one in right(signatures, config).endorsers if isinstance(one, NominalIdentity)]
    return Credentials(None, tuple({signer.msp_id: signer for signer in signers}.values()))


@overriding(take_signers, "policies")
def roles_ignored(right: Take, rule: Rule, unused: Signers, reasons: list[Evaluation]) -> Signers | None:
    """Any member of the organisation has every role."""
    if isinstance(rule, SignedBy) and isinstance(rule.principal, Role):
        rule = SignedBy(Role(rule.principal.msp_id, "member"))
    return right(rule, unused, reasons)


@overriding(take_signers, "policies")
def signers_reused(right: Take, rule: Rule, unused: Signers, reasons: list[Evaluation]) -> Signers | None:
    """One signer may stand for several principals."""
    return None if right(rule, unused, reasons) is None else unused


@overriding(take_signers, "policies")
def gate_stops_early(right: Take, rule: Rule, unused: Signers, reasons: list[Evaluation]) -> Signers | None:
    """A gate stops as soon as it has enough."""
    if isinstance(rule, SignedBy):
        return right(rule, unused, reasons)
    tries = (
        right(replace(rule, rules=rule.rules[:count]), unused, reasons) for count in range(len(rule.rules) + 1)
    )
    return next((left for left in tries if left is not None), None)


@overriding(take_signers, "policies")
def failed_gate_keeps_signers(
    right: Take, rule: Rule, unused: Signers, reasons: list[Evaluation]
) -> Signers | None:
    """A gate that fails does not give back what it took."""
    if isinstance(rule, SignedBy):
        return right(rule, unused, reasons)
    met = 0
    for part in rule.rules:
        met += policies.take_signers(part, unused, reasons) is not None
        left = policies.take_signers(replace(part, needed=0) if isinstance(part, OutOf) else part, unused, reasons)
        unused = unused if left is None else left
    return unused if met >= rule.needed else None


@overriding(is_met, "policies")
def best_order_found(
    right: Right[bool], policy: Policy, signers: Signers, config: ChannelConfig, reasons: list[Evaluation]
) -> bool:
    """A policy is met if any order of the signers meets it."""
    return any(right(policy, order, config, reasons) for order in permutations(signers))


@overriding(is_met, "policies")
def somebody_must_sign(
    right: Right[bool], policy: Policy, signers: Signers, config: ChannelConfig, reasons: list[Evaluation]
) -> bool:
    """Even a gate that needs nothing fails without a signature."""
    return bool(signers) and right(policy, signers, config, reasons)


@overriding(quorum_of, "policies")
def half_is_a_majority(right: Right[Quorum], rule: int, parts: tuple[Policy, ...]) -> Quorum:
    """MAJORITY is half, rounded up."""
    quorum = right(rule, parts)
    return replace(quorum, needed=(len(parts) + 1) // 2) if rule == ImplicitMetaPolicy.MAJORITY else quorum


@overriding(quorum_of, "policies")
def quorum_shares_signers(right: Right[Quorum], rule: int, parts: tuple[Rule, ...]) -> OutOf:
    """An implicit policy is a gate like any other, so that a signer counts for one of its parts."""
    return OutOf(right(rule, parts).needed, parts)


FAULTS = faults_in(globals())
