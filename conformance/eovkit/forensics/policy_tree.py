"""A policy as a tree, with the signer that Fabric's evaluation gives to each leaf."""

from collections.abc import Iterator, Sequence

from eovkit.forensics.explanation import PolicyNode, Signer
from eovkit.forensics.wording import one_line
from eovkit.ledger.channel import ChannelConfig, Identity, Stranger
from eovkit.ledger.policy import (
    Anyone,
    Combined,
    DeepPolicy,
    Individual,
    OutOf,
    Policy,
    Principal,
    Quorum,
    Reference,
    Role,
    SignedBy,
    Unit,
    Unusable,
)
from eovkit.ledger.transaction import Signature
from eovkit.validation.policies import is_met, take_signers
from eovkit.validation.rules import accept_signers
from eovkit.wire.calls import signer_name

MAX_NODES = 200


class PolicyTree:
    def __init__(self, config: ChannelConfig | None, endorsements: Sequence[Signature]) -> None:
        """Without a configuration no signer can be checked, and so nothing is marked."""
        self.config, self.endorsements, self.nodes_left = config, endorsements, MAX_NODES
        self.credentials = accept_signers(endorsements, config) if config else None
        self.endorsers = self.credentials.endorsers if self.credentials else ()

    def signers(self) -> tuple[Signer, ...]:
        dropped = {one.index: one.reason for one in self.credentials.dropped} if self.credentials else {}
        signers = []
        for index, signed in enumerate(self.endorsements[:MAX_NODES]):
            identity = self.config.identify(signed.signer) if self.config else Stranger("")
            # Fabric keeps such a signer in the list, where it then fits no principal.
            void = (
                not isinstance(identity, Stranger) and identity.problem and f"{identity.name} {identity.problem}"
            )
            why = dropped.get(index) or void
            signers.append(
                Signer(one_line(signer_name(signed.signer)) or "nobody", one_line(why) if why else None)
            )
        return tuple(signers)

    def node_of(self, policy: Policy, unused: tuple[Identity, ...] | None = None) -> PolicyNode:
        unused, self.nodes_left = self.endorsers if unused is None else unused, self.nodes_left - 1
        met = is_met(policy, unused, self.config, []) if self.config else None
        match policy:
            case SignedBy(principal):
                return PolicyNode(principal_text(principal), met, self.note_on(principal, unused))
            case Unusable(reason):
                return PolicyNode(one_line(reason), False)
            case DeepPolicy(steps):
                return PolicyNode(f"a policy of {len(steps):,} rules, nested too deep to show", met)
            case Reference(path):
                target = self.config and self.config.policies.get(path)
                return PolicyNode(one_line(path), met, parts=(self.node_of(target),) if target else ())
            case OutOf(1, (only,)) | Quorum(1, (only,)):
                return self.node_of(only, unused)
        parts, rules = list[PolicyNode](), policy.rules if isinstance(policy, OutOf) else policy.policies
        for rule in rules:
            if self.nodes_left <= 0:
                parts.append(PolicyNode(f"and {len(rules) - len(parts):,} more", None))
                break
            parts.append(self.node_of(rule, unused))
            if isinstance(policy, OutOf) and isinstance(rule, SignedBy | OutOf):
                unused = left if (left := take_signers(rule, unused, [])) is not None else unused
        needed = "all" if policy.needed == len(rules) > 0 else "any" if policy.needed == 1 else policy.needed
        return PolicyNode(f"{needed} of", met, parts=tuple(parts), needed=policy.needed)

    def note_on(self, principal: Principal, unused: Sequence[Identity]) -> str:
        if signer := next((one for one in unused if one.satisfies(principal)), None):
            return one_line(signer.name)
        taken = next((one for one in self.endorsers if one.satisfies(principal)), None)
        return f"{one_line(taken.name)} fits, but an earlier part has taken it" if taken else ""


def missing_in(node: PolicyNode) -> Iterator[str]:
    """The unmet leaves that matter: none under a gate that is met without it."""
    if node.met is False:
        yield from [text for part in node.parts for text in missing_in(part)] if node.parts else [node.text]


def principal_text(principal: Principal) -> str:
    match principal:
        case Role(msp_id, role):
            return one_line(f"{msp_id}.{role}")
        case Unit(msp_id, unit):
            return one_line(f"a member of the unit {unit} of {msp_id}")
        case Individual(identity):
            return one_line(f"the identity {signer_name(identity)}")
        case Combined(principals):
            return one_line(f"one who is {' and '.join(map(principal_text, principals[:10]))}")
    return "anyone" if isinstance(principal, Anyone) else "a principal that no certificate can be"
