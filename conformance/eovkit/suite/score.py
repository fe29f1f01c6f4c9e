"""The suite's own score: each seeded fault runs as an adapter, and must be caught through the protocol alone."""

import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial

from msgspec import Struct

from eovkit.areas.table import SEEDED_FAULTS, profile_named
from eovkit.suite.adapter import Adapter
from eovkit.suite.cases import Shrinker, failure_of
from eovkit.suite.conform import batches_for
from eovkit.suite.executors import Workers
from eovkit.suite.vectors import Vector, load_vectors

MAX_TRANSACTIONS = 5


class Score(Struct, frozen=True):
    name: str
    origin: str
    about: str
    caught_by: str | None = None
    """The first case that it fails."""
    message: str | None = None
    size: int | None = None
    unit: str | None = None

    @property
    def as_expected(self) -> bool:
        return self.size is not None and (self.unit != "transaction" or self.size <= MAX_TRANSACTIONS)


def score_faults(workers: Workers, names: Sequence[str], cases: int, seed: int) -> Iterator[Score]:
    return workers.map(partial(score_fault, cases, seed), names)


def score_fault(cases: int, seed: int, name: str) -> Score:
    fault = SEEDED_FAULTS[name]
    vectors = [vector for profile in fault.profiles for vector in vectors_of(profile)]
    with Adapter([sys.executable, "-m", "eovkit.cli", "adapter", "--fault", name]) as adapter:
        for case in (
            case for batch in batches_for(fault.profiles, vectors, cases, seed) for case in batch.cases()
        ):
            if failure := failure_of(case, adapter):
                small, failure = Shrinker(adapter, case, failure).shrink()
                profile = profile_named(case.profile)
                size = profile.size(small.given)
                return Score(name, fault.origin, fault.about, case.name, failure.message, size, profile.unit)
    return Score(name, fault.origin, fault.about)


@cache
def vectors_of(profile: str) -> list[Vector]:
    return load_vectors(profiles=[profile])
