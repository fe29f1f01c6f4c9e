"""What each step costs, and how many a policy takes.

docs/reference/simulator.md derives the papers' profiles, each from its baseline alone.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from statistics import mean

from eovkit.ledger.policy import OutOf, Principal, Role, SignedBy
from eovkit.ledger.symbolic import NominalIdentity
from eovkit.validation.policies import take_signers

ORGANISATIONS = "abcd"


@dataclass(frozen=True)
class Costs:
    """Seconds, unless a name says otherwise."""

    # On a CPU
    endorse: float
    transaction: float
    """Parsing a transaction and checking its creator. It and the next two run in the validator's pool."""
    signature: float
    identity: float
    """Parsing and validating a certificate. With a cache it is 0."""
    versions: float
    """A transaction's version checks. Putting it in the graph, or sending a vote on it, costs the same."""
    store: float
    """Preparing a transaction's writes."""

    # On the disk
    sync: float
    """Once for each commit."""
    byte: float
    """In the block file, and in a value."""
    put: float
    endorser_io: float = 0
    request: float = 0
    """A round trip to a database server, if there is one."""

    # Between nodes
    ordering: float = 0.009
    hop: float = 0.0005
    bytes_a_second: float = 125e6
    envelope_bytes: int = 1500
    """Without its values and endorsements."""
    endorsement_bytes: int = 900
    label_bytes: int = 80


SMARTFABRIC = Costs(
    endorse=2.06e-3,
    transaction=0.143e-3,
    signature=0.143e-3,
    identity=0,
    versions=0.145e-3,
    store=0.05e-3,
    sync=4e-3,
    byte=1.16e-8,
    put=0.051e-3,
    endorser_io=0.316e-3,
)

BENCHMARKING = Costs(
    endorse=12e-3,
    transaction=0.437e-3,
    signature=0.437e-3,
    identity=0.437e-3,
    versions=0.05e-3,
    store=0.05e-3,
    sync=4e-3,
    byte=1.6e-8,
    put=0.07e-3,
    bytes_a_second=375e6,
)

BENCHMARKING_COUCHDB = replace(BENCHMARKING, request=4e-3)


def out_of(needed: int, organisations: str = ORGANISATIONS) -> OutOf:
    return OutOf(needed, tuple(SignedBy(Role(name, "member")) for name in organisations))


def spelt_out(needed: int) -> OutOf:
    """The same policy, as an OR of ANDs."""
    return OutOf(1, tuple(out_of(needed, "".join(some)) for some in combinations(ORGANISATIONS, needed)))


def identity_checks(policy: OutOf, endorsements: int) -> float:
    """How many identities Fabric 1.0 parses and validates for a policy: one for each that it tries on a principal.

    They are counted on the real evaluator, and averaged over who endorses.
    """
    counts: list[int] = []

    class Counted(NominalIdentity, frozen=True):
        def satisfies(self, principal: Principal) -> bool:
            counts[-1] += 1
            return super().satisfies(principal)

    for signers in combinations(ORGANISATIONS, endorsements):
        counts.append(0)
        take_signers(policy, tuple(Counted(name, name) for name in signers), [])
    return mean(counts)
