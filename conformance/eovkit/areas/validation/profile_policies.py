"""The `policies` profile: whether a list of signatures meets a policy."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Annotated, Any, Literal, TypeAlias

from fabric_protos.common import policies_pb2
from msgspec import Meta, Struct
from msgspec.structs import replace

from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.ledger import policy as core
from eovkit.ledger.channel import ChannelConfig, Identity, Stranger
from eovkit.ledger.symbolic import BAD, GOOD, NominalIdentity
from eovkit.ledger.transaction import Signature
from eovkit.suite.adapter import Implementation, Nonconforming, Request, Value
from eovkit.suite.edges import SHORT, Stretch, abridged, name_pairs, name_text
from eovkit.suite.profile import Handlers, Profile, replaced, with_fewer
from eovkit.validation import policies
from eovkit.validation.rules import accept_signers
from eovkit.wire import config

Role: TypeAlias = Literal["member", "peer", "client", "admin"]

_TWINS = name_pairs(longest=64)


class SignedBy(Value, frozen=True, tag="signed_by"):
    """Any identity of the organisation is a member."""

    msp: str
    role: Role


class OutOf(Value, frozen=True, tag="out_of"):
    needed: Annotated[int, Meta(ge=0)]
    rules: tuple["SignedBy | OutOf", ...]


class Implicit(Value, frozen=True, tag="implicit"):
    """A channel's policy over one policy of each organisation."""

    rule: Literal["ANY", "ALL", "MAJORITY"]
    policies: tuple[SignedBy | OutOf, ...]


class Endorsement(Value, frozen=True):
    """Equal signers are one identity. With an empty `msp`, no organisation vouches for it."""

    signer: str
    msp: str
    role: Role
    verifies: bool


class Evaluate(Request, frozen=True, tag="evaluate"):
    policy: SignedBy | OutOf | Implicit
    signatures: tuple[Endorsement, ...]


class Met(Struct, frozen=True):
    met: bool


def to_rule(rule: SignedBy | OutOf) -> core.SignedBy | core.OutOf:
    if isinstance(rule, SignedBy):
        return core.SignedBy(core.Role(rule.msp, rule.role))
    return core.OutOf(rule.needed, tuple(map(to_rule, rule.rules)))


def evaluate(given: Evaluate) -> Met:
    firsts = {one.signer: one for one in reversed(given.signatures)}

    def identify(signer: bytes) -> Identity | Stranger:
        one = firsts[signer.decode()]
        return NominalIdentity(one.signer, one.msp, one.role) if one.msp else Stranger("is of no organisation")

    policy: core.Policy
    if isinstance(given.policy, Implicit):
        rule = policies_pb2.ImplicitMetaPolicy.Rule.Value(given.policy.rule)
        policy = config.quorum_of(rule, tuple(map(to_rule, given.policy.policies)))
    else:
        policy = to_rule(given.policy)
    channel = ChannelConfig(identify, {})
    signed = [Signature(one.signer.encode(), b"", GOOD if one.verifies else BAD) for one in given.signatures]
    return Met(policies.is_met(policy, accept_signers(signed, channel).endorsers, channel, []))


def policy_text(policy: SignedBy | OutOf | Implicit) -> str:
    if isinstance(policy, SignedBy):
        return f"{name_text(policy.msp)}.{policy.role}"
    if isinstance(policy, Implicit):
        return f"{policy.rule}({', '.join(abridged(map(policy_text, policy.policies)))})"
    return f"OutOf({', '.join([str(policy.needed), *abridged(map(policy_text, policy.rules))])})"


def signature_text(one: Endorsement) -> str:
    """Its organisation and role are left out where its name tells them."""
    is_plain = one.msp and one.signer.startswith(one.role) and one.signer.endswith(f".{one.msp}")
    remarks = [] if is_plain else [f"{name_text(one.msp)}.{one.role}" if one.msp else "of no organisation"]
    remarks += [] if one.verifies else ["bad signature"]
    return name_text(one.signer) + (f" ({', '.join(remarks)})" if remarks else "")


def organisations_in(policy: SignedBy | OutOf | Implicit) -> set[str]:
    if isinstance(policy, SignedBy):
        return {policy.msp}
    return set().union(*map(organisations_in, policy.rules if isinstance(policy, OutOf) else policy.policies))


def smaller_rules(rule: SignedBy | OutOf) -> Iterator[SignedBy | OutOf]:
    if isinstance(rule, OutOf):
        yield from (rule.rules[index] for index in worth_trying(rule.rules))
        for rules in filter(None, smaller_lists(rule.rules)):
            less = max(rule.needed - (len(rule.rules) - len(rules) or 1), 0)
            yield from (OutOf(needed, rules) for needed in sorted({rule.needed, less}))
        if rule.needed > SHORT:
            yield OutOf(rule.needed // 2, rule.rules)


def worth_trying(rules: Sequence[SignedBy | OutOf]) -> list[int]:
    """Of a long list, only the two ends."""
    return [index for index in range(len(rules)) if min(index, len(rules) - 1 - index) < SHORT // 2]


def smaller_lists(rules: tuple[SignedBy | OutOf, ...]) -> Iterator[tuple[SignedBy | OutOf, ...]]:
    yield from with_fewer(rules)
    for index in worth_trying(rules):
        yield from (replaced(rules, index, smaller) for smaller in smaller_rules(rules[index]))


def random_case(random: Random, names: Sequence[str] = ("Org1", "Org2", "Org3")) -> Evaluate:
    orgs = names[: random.choice([1, 2, 2, 3])]
    roles: list[Role] = ["peer", "peer", "peer", "client", "admin"]

    def rule(depth: int) -> SignedBy | OutOf:
        if random.random() >= (0.95, 0.4, 0.2, 0)[depth]:
            return SignedBy(random.choice(orgs), random.choice(["member", "member", "peer", random.choice(roles)]))
        rules = tuple(rule(depth + 1) for _ in range(random.choice([1, 2, 2, 2, 3])))
        return OutOf(random.choice([1, len(rules), len(rules), random.randint(0, len(rules) + 1)]), rules)

    def signature() -> Endorsement:
        msp, role = random.choice(orgs) if random.random() < 0.95 else "", random.choice(roles)
        return Endorsement(f"{role}{random.randint(0, 1)}.{msp or 'stranger'}", msp, role, random.random() < 0.85)

    parts = tuple(rule(1) for _ in range(random.randint(1, 4)))
    policy = Implicit(random.choice(("ANY", "ALL", "MAJORITY")), parts) if random.random() < 0.2 else rule(0)
    return Evaluate(policy, tuple(signature() for _ in range(random.randint(1, 5))))


class Policies(Profile[Evaluate, Met]):
    def run(self, adapter: Implementation, given: Evaluate, expected: Met) -> None:
        if adapter.ask(given, Met) != expected:
            found, right = ("not met", "met") if expected.met else ("met", "not met")
            raise Nonconforming(found, f"it finds the policy {found}, and it is {right}")

    def expect(self, given: Evaluate) -> Met:
        return evaluate(given)

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        return {Evaluate: evaluate}

    def generate(self, random: Random) -> Evaluate:
        _, *twins = random.choice(_TWINS)
        return random_case(random, [*twins, "Org3"]) if random.random() < 0.25 else random_case(random)

    def stretches(self) -> Sequence[Stretch[Any]]:
        from eovkit.areas.validation.stretches_policies import STRETCHES  # which imports this module

        return STRETCHES

    def smaller(self, given: Evaluate) -> Iterator[Evaluate]:
        policy = given.policy
        if len(given.signatures) > SHORT:
            wanted = organisations_in(policy)
            usable = tuple(one for one in given.signatures if one.msp in wanted)
            yield from [replace(given, signatures=usable)] if usable != given.signatures else ()
        if isinstance(policy, Implicit):
            yield from (replace(given, policy=policy.policies[index]) for index in worth_trying(policy.policies))
            yield from (
                replace(given, policy=Implicit(policy.rule, parts)) for parts in smaller_lists(policy.policies)
            )
        else:
            yield from (replace(given, policy=smaller) for smaller in smaller_rules(policy))
        yield from (replace(given, signatures=fewer) for fewer in with_fewer(given.signatures))

    def size(self, given: Evaluate) -> int:
        return len(given.signatures)

    def describe(self, given: Evaluate) -> list[str]:
        signers = abridged(map(signature_text, given.signatures))
        return [policy_text(given.policy), f"signed by {', '.join(signers) or 'nobody'}"]


POLICIES = Policies(
    "policies", "Signatures are matched to a policy, greedily.", Evaluate, Met, {Evaluate: Met}, "signature"
)
