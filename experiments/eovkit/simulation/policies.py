"""How many identities Fabric 1.0 parses and validates for a policy: one for each that it tries on a principal."""

from itertools import combinations
from statistics import mean

from eovkit.ledger.policy import OutOf, Principal, Role, SignedBy
from eovkit.ledger.symbolic import NominalIdentity
from eovkit.validation.policies import take_signers

ORGANISATIONS = "abcd"


def out_of(needed: int, organisations: str = ORGANISATIONS) -> OutOf:
    return OutOf(needed, tuple(SignedBy(Role(name, "member")) for name in organisations))


def spelt_out(needed: int) -> OutOf:
    """The same policy, as an OR of ANDs."""
    return OutOf(1, tuple(out_of(needed, "".join(some)) for some in combinations(ORGANISATIONS, needed)))


def identity_checks(policy: OutOf, endorsements: int) -> float:
    """Counted on the real evaluator, and averaged over who endorses."""
    counts: list[int] = []

    class Counted(NominalIdentity, frozen=True):
        def satisfies(self, principal: Principal) -> bool:
            counts[-1] += 1
            return super().satisfies(principal)

    for signers in combinations(ORGANISATIONS, endorsements):
        counts.append(0)
        take_signers(policy, tuple(Counted(name, name) for name in signers), [])
    return mean(counts)
