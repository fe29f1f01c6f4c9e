"""How the vectors of `policies` grow.

A reply is one bit, so most edges have a case that is met and one that is not. A met policy is joined by AND to
others that are just met, and an unmet one by OR to others that just fail. Each has its own organisations and
signers. So the verdict stays the vector's, and a mistake in any part turns it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from random import Random
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from eovkit.areas.validation.profile_policies import Endorsement, Evaluate, Implicit, Met, OutOf, Role, SignedBy
from eovkit.suite.edges import Edge, Halves, Pair, Place, Stretch, name_pairs, numbers, places, sizes
from eovkit.suite.vectors import vectors_of

MOST_NEEDED = 2**31 - 1
DEEPEST = 31
"""In gates. The request is then 64 levels of JSON, which is as deep as .NET reads by default."""

Rule: TypeAlias = SignedBy | OutOf
Part: TypeAlias = tuple[Rule, Sequence[Endorsement]]
"""A policy, and signatures that no other part can use."""

_UNSIGNED = SignedBy("Absent", "member")
_FREE = OutOf(0, (_UNSIGNED,))


def signed(signer: str, msp: str, role: Role = "peer") -> Endorsement:
    return Endorsement(signer, msp, role, True)


def joined(met: bool, parts: Sequence[Part]) -> Part:
    """Each of the parts has the verdict `met`, and so has the whole."""
    gate = OutOf(len(parts) if met else 1, tuple(rule for rule, _ in parts))
    return gate, [one for _, signatures in parts for one in signatures]


def apart_from_others(part: Part, mark: str) -> Part:
    def marked(rule: Rule) -> Rule:
        if isinstance(rule, SignedBy):
            return replace(rule, msp=rule.msp + mark)
        return replace(rule, rules=tuple(map(marked, rule.rules)))

    rule, signatures = part
    return marked(rule), [
        replace(one, signer=one.signer + mark, msp=one.msp and one.msp + mark) for one in signatures
    ]


def with_each_rule(part: Part, met: bool) -> list[Part]:
    """And the vectors of rules.json that have its verdict, so that every rule is tested at the edge."""
    others = [
        (vector.given.policy, vector.given.signatures)
        for vector in vectors_of("policies")
        if vector.name.startswith("policies/rules/")
        if vector.expected.met == met and not isinstance(vector.given.policy, Implicit)
    ]
    return [part, *(apart_from_others(other, f"-{number}") for number, other in enumerate(others))]


def counted_exactly(met: bool, count: int, organisations: int) -> Part:
    """A gate that needs each of so many signers, and one more if it is to fail."""
    signatures = [signed(f"peer{number}.Filler", f"Filler{number % organisations}") for number in range(count)]
    leaves = [SignedBy(one.msp, "peer") for one in (*signatures, *signatures[-1:] * (not met))]
    return OutOf(len(leaves), tuple(leaves)), signatures


def after_many_signers(part: Part, met: bool, count: int) -> Part:
    return joined(met, [counted_exactly(met, count, count if met else 1), *with_each_rule(part, met)])


def far_apart(part: Part, met: bool, count: int) -> Part:
    filler, parts = counted_exactly(met, count, 1 if met else count), with_each_rule(part, met)
    firsts, rest = (
        [one for _, signatures in parts for one in signatures[cut]] for cut in (slice(1), slice(1, None))
    )
    return joined(met, [filler, *parts])[0], [*firsts, *filler[1], *rest]


def after_many_dropped(part: Part, met: bool, count: int) -> Part:
    """A third each are forged, of no organisation, and repeats."""
    rule, (one,) = counted_exactly(met, 1, 1)
    kinds = [replace(one, verifies=False), signed("stranger.Filler", ""), one]
    return joined(met, [(rule, [kinds[3 * number // count] for number in range(count)]), part])


def among_many_rules(part: Part, met: bool, place: Place) -> Part:
    """It has the casting vote: the others all fail if it is met, and all pass if it fails."""
    (rule, signatures), other = part, _UNSIGNED if met else _FREE
    rules = (*[other] * place.before, rule, *[other] * place.after)
    return OutOf(1 if met else len(rules), rules), signatures


def with_many_to_spare(part: Part, met: bool, count: int) -> Part:
    """The last rule of each gate takes its signer, though the gate had enough long before."""
    leaf, signature = SignedBy("Filler", "peer"), signed("peer.Filler", "Filler")
    gate = OutOf(1, (*[_FREE] * (count - met), leaf))
    return joined(met, [(gate if met else OutOf(2, (gate, leaf)), [signature]), part])


def needing_more(part: Part, met: bool, needed: int) -> Part:
    """Nine rules pass, which is enough if `needed` is cut to a few bits or compared as text."""
    return joined(met, [(OutOf(needed, (_UNSIGNED, *[_FREE] * min(needed - 1, 9))), []), part])


def nested(part: Part, met: bool, depth: int) -> Part | None:
    def depth_of(rule: Rule) -> int:
        return 1 + max(map(depth_of, rule.rules), default=0) if isinstance(rule, OutOf) else 0

    rule, signatures = joined(met, with_each_rule(part, met))
    for level in range(depth_of(rule), depth):
        rule = OutOf(2, (rule, _FREE)) if level % 2 else OutOf(1, (_UNSIGNED, rule))
    return (rule, signatures) if depth_of(rule) == depth else None


def each_needed(signatures: Sequence[Endorsement]) -> Part:
    return joined(True, [(SignedBy(one.msp, one.role), [one]) for one in signatures])


def twin_signers(part: Part, met: bool, pair: Pair) -> Part:
    return joined(met, [each_needed([signed(name, "Twins") for name in (pair.first, pair.second)]), part])


def twin_organisations(part: Part, met: bool, pair: Pair) -> Part:
    """Where it fails, each has signed in the role that is wanted of the other."""
    signatures = [signed("one.Twin", pair.first, "peer"), signed("other.Twin", pair.second, "admin")]
    crossed = OutOf(1, (SignedBy(pair.first, "admin"), SignedBy(pair.second, "peer")))
    return joined(met, [each_needed(signatures) if met else (crossed, signatures), part])


_SEPARATORS = {"nothing": "", "dot": ".", "colon": ":", "slash": "/", "bar": "|", "dash": "-", "nul": "\0"}


def equal_once_joined(part: Part, met: bool, separator: str) -> Part:
    """An MSP id and then a signer may be joined with nothing between: Fabric does, as its signers are hashes."""
    between = _SEPARATORS[separator]
    signatures = [
        signed("p", f"q{between}r"),
        signed(f"p{between}q", "r"),
        signed("role.Twin", f"Twin{between}peer"),
    ]
    if between:
        signatures += [signed("z", f"x{between}y"), signed(f"y{between}z", "x")]
    return joined(met, [each_needed(signatures) if met else (SignedBy("Twin", "peer"), signatures), part])


def among_many_policies(
    rule: Literal["ANY", "ALL", "MAJORITY"], met: bool, given: Evaluate, expected: Met, count: int, _: Random
) -> Halves | None:
    """It is the last of so many, and has the casting vote. Those that pass share one signer."""
    if expected.met != met or isinstance(given.policy, Implicit):
        return None
    passing = {"ANY": 0, "ALL": count - 1, "MAJORITY": count // 2}[rule]
    others = (*[_UNSIGNED] * (count - 1 - passing), *[SignedBy("Filler", "peer")] * passing)
    signatures = (signed("peer.Filler", "Filler"), *given.signatures)
    return Evaluate(Implicit(rule, (*others, given.policy)), signatures), expected


def verdict_name(name: str, met: bool) -> str:
    return f"{name}-{'met' if met else 'unmet'}"


def stretches_of(
    grow: Callable[[Part, bool, Edge], Part | None],
    name: str,
    about: str,
    edges: Sequence[Edge],
    verdicts: Iterable[bool] = (True, False),
) -> list[Stretch[Any]]:
    def apply(met: bool, given: Evaluate, expected: Met, edge: Edge, _: Random) -> Halves | None:
        if expected.met != met or isinstance(given.policy, Implicit):
            return None
        grown = grow((given.policy, given.signatures), met, edge)
        return grown and (Evaluate(grown[0], tuple(grown[1])), expected)

    return [Stretch(verdict_name(name, met), about, edges, partial(apply, met)) for met in verdicts]


_PAST_SIZES = [size + 1 for size in sizes()]
STRETCHES: list[Stretch[Any]] = [
    *stretches_of(after_many_signers, "signers", "Each signer counts once, however many there are.", sizes()),
    *stretches_of(far_apart, "far-apart", "Signatures count alike however far apart they stand.", sizes()),
    *stretches_of(after_many_dropped, "dropped", "Any number of signatures may be dropped.", _PAST_SIZES, [True]),
    *stretches_of(among_many_rules, "rules", "Each rule of a gate counts, wherever it stands.", places()),
    *stretches_of(with_many_to_spare, "surplus", "A gate tries all its rules, however many have passed.", sizes()),
    *stretches_of(needing_more, "needed", "`needed` is a 32-bit integer.", numbers(MOST_NEEDED, 1), [False]),
    *stretches_of(nested, "depth", "The rules hold at any depth.", range(4, DEEPEST + 1)),
    *stretches_of(twin_signers, "signer-names", "Signers that differ at all are two.", name_pairs(), [True]),
    *stretches_of(twin_organisations, "msp-ids", "MSP ids that differ at all are two.", name_pairs()),
    *stretches_of(equal_once_joined, "joined-names", "A signer, its MSP and its role are three.", [*_SEPARATORS]),
    *(
        Stretch(
            verdict_name(rule.lower(), met),
            "Each policy under an implicit one counts, however many there are.",
            sorted({*sizes(), *_PAST_SIZES}) if rule == "MAJORITY" else _PAST_SIZES,
            partial(among_many_policies, rule, met),
        )
        for rule in ("ANY", "ALL", "MAJORITY")
        for met in (True, False)
    ),
]
