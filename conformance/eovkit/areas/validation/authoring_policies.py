"""Vectors of `policies`, decided by Policies.tla or by real Fabric."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from random import Random
from typing import get_args

from msgspec.structs import asdict

from eovkit.areas.validation.authoring_envelopes import SOURCE, scenarios
from eovkit.areas.validation.profile_policies import (
    Endorsement,
    Evaluate,
    Implicit,
    Met,
    OutOf,
    Role,
    SignedBy,
    policy_text,
    random_case,
)
from eovkit.checking.values import Value
from eovkit.ledger import policy as core
from eovkit.ledger.channel import ChannelConfig, Stranger
from eovkit.ledger.state import ABSENT, CONFIG_KEY, Entry, Key
from eovkit.ledger.transaction import Signature, Transaction
from eovkit.suite.authoring import evaluate
from eovkit.suite.vectors import Vector
from eovkit.wire.codec import FabricCodec

_RANDOM = 80
_ANSWER = "QuorumIsMet(case.rule, case.policies, case.signatures)"

A, B, C = (SignedBy(f"Org{number}", "peer") for number in (1, 2, 3))
MEMBER = SignedBy("Org1", "member")
PEER1, PEER2, PEER3 = (Endorsement(f"peer0.Org{number}", f"Org{number}", "peer", True) for number in (1, 2, 3))
CLIENT, OTHER_PEER = (
    Endorsement("client0.Org1", "Org1", "client", True),
    Endorsement("peer1.Org1", "Org1", "peer", True),
)
FORGED, STRANGER = Endorsement("peer0.Org1", "Org1", "peer", False), Endorsement("stranger", "", "peer", True)

# Each is tried with its signatures in every order.
RULES: dict[str, tuple[str, SignedBy | OutOf | Implicit, list[Endorsement]]] = {
    "repeated-signer": ("One identity counts once, however often it signs.", OutOf(2, (A, A)), [PEER1, PEER1]),
    "two-of-one-org": (
        "Two certificates of one organisation are two identities.",
        OutOf(2, (A, A)),
        [PEER1, OTHER_PEER],
    ),
    "bad-then-good": ("A bad signature is dropped, and does not use up its signer.", A, [FORGED, PEER1]),
    "bad-alone": ("A bad signature counts for nothing.", A, [FORGED]),
    "stranger": ("An unknown signer is dropped, and is not fatal.", A, [STRANGER, PEER1]),
    "role": ("A client is a member, but no peer.", OutOf(1, (A,)), [CLIENT]),
    "first-that-fits": (
        "A leaf takes the first signer that fits, so the order matters.",
        OutOf(2, (MEMBER, A)),
        [PEER1, CLIENT],
    ),
    "no-early-exit": (
        "A gate tries all its rules, even once it has enough.",
        OutOf(2, (OutOf(1, (A, B)), B)),
        [PEER1, PEER2],
    ),
    "left-to-right": (
        "A gate tries its rules from left to right.",
        OutOf(2, (B, OutOf(1, (A, B)))),
        [PEER1, PEER2],
    ),
    "gives-back": (
        "A rule that fails gives back what it took.",
        OutOf(1, (OutOf(2, (A, B)), OutOf(2, (A, C)))),
        [PEER1, PEER3],
    ),
    "none-needed": ("A gate that needs nothing passes with no signature.", OutOf(0, (A,)), []),
    "half": ("Half is no majority.", Implicit("MAJORITY", (A, B)), [PEER1]),
    "majority": ("Two of three are a majority.", Implicit("MAJORITY", (A, B, C)), [PEER1, PEER3]),
    "shared-signer": (
        "Each policy under an implicit one sees all the signers.",
        Implicit("ALL", (A, MEMBER)),
        [PEER1],
    ),
    "all": ("ALL needs every policy.", Implicit("ALL", (A, B, C)), [PEER1, PEER2]),
    "any": ("ANY needs one policy.", Implicit("ANY", (A, B, C)), [PEER3]),
}


def policy_vectors() -> Iterator[Vector]:
    cases = [
        (f"rules/{name}{f'-{number + 1}' if number else ''}", rule, "Fabric's rules", Evaluate(policy, order))
        for name, (rule, policy, signatures) in RULES.items()
        for number, order in enumerate(permutations(signatures))
    ]
    for number in range(_RANDOM):
        given = random_case(Random(f"vector/policies/{number}"))
        cases.append(
            (
                f"random/{number:03}",
                f"Signers are matched greedily to {policy_text(given.policy)}.",
                "a random case",
                given,
            )
        )
    answers = spec_verdicts([given for *_, given in cases])
    yield from recorded_vectors()
    for (name, rule, source, given), met in zip(cases, answers, strict=True):
        yield Vector("policies", f"policies/{name}", rule, source, "spec", given, met)


def spec_verdicts(cases: Sequence[Evaluate]) -> list[Met]:
    return list(map(Met, evaluate("Policies", _ANSWER, list(map(in_spec_terms, cases)))))


def in_spec_terms(given: Evaluate) -> Value:
    def tokens(rule: SignedBy | OutOf) -> list[Value]:
        blank = {"kind": "close", "needed": 0, "msp": "", "role": ""}
        if isinstance(rule, SignedBy):
            return [blank | {"kind": "leaf", "msp": rule.msp, "role": rule.role}]
        return [
            blank | {"kind": "open", "needed": rule.needed},
            *(one for part in rule.rules for one in tokens(part)),
            blank,
        ]

    whole = given.policy if isinstance(given.policy, Implicit) else Implicit("ALL", (given.policy,))
    return {
        "rule": whole.rule,
        "policies": list(map(tokens, whole.policies)),
        "signatures": list(map(asdict, given.signatures)),
    }


def recorded_vectors() -> Iterator[Vector]:
    """The transactions of the scenarios on policies. Each writes one key, so one policy decides it."""
    codec = FabricCodec()
    for piece, _ in scenarios():
        if piece.name.startswith(("policy-", "endorsement-")):
            for before, step in zip([piece.before[-1], *piece.steps], piece.steps, strict=False):
                config = codec.config(before.state[CONFIG_KEY].value)
                for slot, (tx, code) in enumerate(zip(step.block.transactions, step.codes, strict=True)):
                    if len(tx.written) == 1 and (policy := rule_of(policy_for(tx, before.state, codec))):
                        given = Evaluate(policy, tuple(endorsement_of(one, config) for one in tx.endorsements))
                        name, met = (
                            f"{piece.name}-{step.block.number}-{slot}",
                            code != "ENDORSEMENT_POLICY_FAILURE",
                        )
                        yield Vector(
                            "policies", f"policies/scripted/{name}", piece.rule, SOURCE, "fabric", given, Met(met)
                        )


def policy_for(tx: Transaction, state: dict[Key, Entry], codec: FabricCodec) -> core.Policy | None:
    (key,) = tx.written
    if key in state and state[key].policy:
        return codec.key_policy(state[key].policy)
    definition = codec.definition(
        tuple(state.get(key, ABSENT).value for key in codec.definition_keys(tx.contract))
    )
    return definition.policy if definition else None


def rule_of(policy: core.Policy | None) -> SignedBy | OutOf | None:
    match policy:
        case core.SignedBy(core.Role(msp_id, role)):
            return SignedBy(msp_id, next(one for one in get_args(Role) if one == role))
        case core.OutOf(needed, rules):
            return OutOf(needed, tuple(filter(None, map(rule_of, rules))))
    return None


def endorsement_of(signed: Signature, config: ChannelConfig) -> Endorsement:
    signer = config.identify(signed.signer)
    if isinstance(signer, Stranger):
        return STRANGER
    roles = [
        (msp, role)
        for msp in config.organizations
        for role in get_args(Role)
        if signer.satisfies(core.Role(msp, role))
    ]
    return (
        Endorsement(signer.name, *roles[-1], signer.verifies(signed.message, signed.signature))
        if roles
        else STRANGER
    )
