"""The suite's own score: each seeded fault runs as an adapter, and must be caught through the protocol alone."""

import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial

from msgspec import Struct

from eovkit.faults.seeded import Fault, seeded_faults
from eovkit.suite.cases import Subject, run_batch
from eovkit.suite.conform import batches_for, shrink_result
from eovkit.suite.executors import Workers
from eovkit.suite.profiles import profile_named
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
    fault: Fault = seeded_faults()[name]
    subject = Subject([sys.executable, "-m", "eovkit.cli", "adapter", "--fault", name])
    vectors = [vector for profile in fault.profiles for vector in vectors_of(profile)]
    for batch in batches_for(fault.profiles, vectors, cases, seed):
        results, stopped = run_batch(subject, batch, until_failure=True)
        if stopped:
            case, message = shrink_result(subject, results[-1])
            profile = profile_named(case.profile)
            return Score(
                name, fault.origin, fault.about, results[-1].name, message, profile.size(case.given), profile.unit
            )
    return Score(name, fault.origin, fault.about)


@cache
def vectors_of(profile: str) -> list[Vector]:
    return load_vectors(profiles=[profile])
