"""What each step costs, and how many a policy takes.

docs/reference/simulator.md derives the papers' profiles, each from its baseline alone.
"""

from dataclasses import dataclass, fields, replace
from itertools import combinations
from statistics import mean
from typing import cast

from eovkit.ledger.errors import InputError
from eovkit.ledger.policy import OutOf, Principal
from eovkit.ledger.symbolic import NominalIdentity
from eovkit.simulation.execution import organisations_in, policy_bytes, policy_in
from eovkit.validation.policies import take_signers
from eovkit.workloads.numbers import require_numbers

_MAX_ORGANISATIONS = 12


@dataclass(frozen=True)
class Costs:
    """Seconds, unless a name says otherwise. The defaults are those of the SmartFabric paper's Fabric."""

    # On a CPU
    endorse: float = 2.06e-3
    transaction: float = 0.143e-3
    """Parsing a transaction and checking its creator. It and the next two run in the validator's pool."""
    signature: float = 0.143e-3
    identity: float = 0
    """Parsing and validating a certificate. With a cache it is 0."""
    versions: float = 0.145e-3
    """A transaction's version checks. Putting it in the graph, or sending a vote on it, costs the same."""
    store: float = 0.05e-3
    """Preparing a transaction's writes."""

    # On the disk
    sync: float = 4e-3
    """Once for each commit."""
    byte: float = 1.16e-8
    """In the block file, and in a value."""
    put: float = 0.051e-3
    endorser_io: float = 0.316e-3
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

    # In an orderer whose cutter has its own `arrange`, one batch at a time
    arrange: float = 0
    """For each transaction of the batch."""
    arrange_pair: float = 0
    """For each pair of them."""

    def __post_init__(self) -> None:
        least = {one.name: 0 if one.type is int else 0.0 for one in fields(self)}
        require_numbers(self, **least | {"bytes_a_second": 1.0})

    @staticmethod
    def named(name: str) -> "Costs":
        """A paper's. `dataclasses.replace` changes some."""
        known = {
            "smartfabric": SMARTFABRIC,
            "benchmarking": BENCHMARKING,
            "benchmarking-couchdb": BENCHMARKING_COUCHDB,
        }
        if name.lower() not in known:
            raise InputError(f"there are no costs {name}, only {', '.join(known)}")
        return known[name.lower()]


SMARTFABRIC = Costs()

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
    endorser_io=0,
    bytes_a_second=375e6,
)

BENCHMARKING_COUCHDB = replace(BENCHMARKING, request=4e-3)

_MEMBERS = tuple(f"'Org{number}.member'" for number in range(1, 5))


def out_of(needed: int) -> str:
    return f"OutOf({needed}, {', '.join(_MEMBERS)})"


def spelt_out(needed: int) -> str:
    """The same policy, as an OR of ANDs."""
    gates = (f"AND({', '.join(some)})" for some in combinations(_MEMBERS, needed))
    return f"OR({', '.join(gates)})"


def identity_checks(text: str, endorsements: int) -> float:
    """How many identities Fabric 1.0 parses and validates for a policy: one for each that it tries on a principal.

    They are counted on the real evaluator, and averaged over who endorses.
    """
    policy, counts = cast(OutOf, policy_in(policy_bytes(text))), list[int]()
    organisations = sorted(organisations_in(policy))
    if not endorsements <= len(organisations) <= _MAX_ORGANISATIONS:
        raise InputError(
            f"with these `endorsements`, a `policy` names {endorsements} to {_MAX_ORGANISATIONS} organisations"
        )

    class Counted(NominalIdentity, frozen=True):
        def satisfies(self, principal: Principal) -> bool:
            counts[-1] += 1
            return super().satisfies(principal)

    for signers in combinations(organisations, endorsements):
        counts.append(0)
        take_signers(policy, tuple(Counted(name, name, "peer") for name in signers), [])
    return mean(counts)
