"""Puts a batch of cases to one adapter process. A batch's results do not depend on where it runs."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Literal

from msgspec import Struct

from eovkit.suite.adapter import DEFAULT_TIMEOUT, Adapter
from eovkit.suite.known import Known
from eovkit.suite.profiles import profile_named
from eovkit.suite.protocol import Asked, Breakdown, Nonconforming
from eovkit.suite.vectors import Vector

MAX_BREAKDOWNS = 3


@dataclass(frozen=True)
class Subject:
    """The implementation under test."""

    command: Sequence[str]
    timeout: float = DEFAULT_TIMEOUT
    known: Known = field(default_factory=Known)

    def adapter(self) -> Adapter:
        return Adapter(self.command, self.timeout)


class Result(Struct):
    name: str
    profile: str
    status: Literal["passed", "failed", "known"]
    seconds: float
    kind: str = ""
    message: str = ""
    difference: str = ""
    """The name of the known difference that it shows."""
    case: Vector | None = None
    """Kept only where it failed."""


class Batch(Struct, frozen=True):
    """Some vectors of a profile, or some of its random cases."""

    profile: str
    vectors: Sequence[Vector] = ()
    numbers: range = range(0)
    seed: int = 0

    def __len__(self) -> int:
        return len(self.vectors) + len(self.numbers)

    def cases(self) -> Iterator[Vector]:
        """Each random case has a generator of its own, so it is the same in any batch."""
        yield from self.vectors
        profile = profile_named(self.profile)
        for number in self.numbers:
            name = f"{self.profile}/seed-{self.seed}/{number}"
            given = profile.generate(Random(name))
            yield Vector(
                self.profile, name, profile.about, "a random case", "reference", given, profile.expect(given)
            )


def run_batch(subject: Subject, batch: Batch) -> tuple[list[Result], bool]:
    """The results, and whether it stopped early."""
    results, breakdowns = [], 0
    with subject.adapter() as adapter:
        for case in batch.cases():
            started, failure = time.monotonic(), failure_of(case, adapter)
            result = judged(case, failure, adapter, subject.known, is_random=not batch.vectors)
            result.seconds = time.monotonic() - started
            results.append(result)
            if result.status == "failed":
                breakdowns += isinstance(failure, Breakdown)
                if breakdowns == MAX_BREAKDOWNS:
                    return results, True
    return results, False


def failure_of(case: Vector, adapter: Asked) -> Nonconforming | None:
    try:
        case.check(adapter)
    except Nonconforming as failure:
        return failure
    return None


def judged(case: Vector, failure: Nonconforming | None, adapter: Asked, known: Known, is_random: bool) -> Result:
    listed = "" if is_random else known.of_vector(case.name)
    result = partial(Result, case.name, case.profile, seconds=0)
    if not failure:
        stale = f"it passes, though the known difference {listed} lists it"
        return result("failed", kind="stale", message=stale) if listed else result("passed")
    profile, excusable = profile_named(case.profile), not isinstance(failure, Breakdown)
    for name, difference in known.differences.items() if excusable else ():
        without = profile.traits.get(difference.trait)
        if not without or (plain := without(case.given)) == case.given:
            continue
        case = case._replace(given=plain, expected=profile.expect(plain), decided_by="reference")
        if remaining := failure_of(case, adapter):
            listed, failure = "" if listed == name else listed, remaining
        elif is_random or listed:
            listed = listed or name
            break
        else:
            hint = (
                f"it fails only by the trait {difference.trait}, but the known difference {name} does not list it"
            )
            return result("failed", kind="unlisted", message=hint)
    if listed and excusable:
        return result("known", kind=failure.kind, message=failure.message, difference=listed)
    return result("failed", kind=failure.kind, message=failure.message, case=case)
