"""Puts cases to one adapter process, excuses its known differences, and shrinks a case that fails.

Cases go in batches, and a batch's results do not depend on where it runs.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any, Literal

from msgspec import Struct, convert, field

from eovkit.areas.table import PROFILES, profile_named
from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_toml
from eovkit.suite.adapter import Adapter, Breakdown, Implementation, Nonconforming, Value
from eovkit.suite.edges import Stretch
from eovkit.suite.vectors import Vector, vectors_of

FORMAT = 1
DEFAULT_CASES = 200


class Difference(Value, frozen=True):
    why: str
    vectors: tuple[str, ...] = ()
    """Those that must fail. One that passes is a finding, so the list stays true."""
    trait: str = ""
    """A case with the trait is put down to this only if it passes without it. A random case needs no listing."""


class Known(Value, frozen=True):
    """Differences that an implementation is known to have, each by name. None of them loosens a check."""

    version: int = FORMAT
    differences: dict[str, Difference] = field(default_factory=dict)

    def of_vector(self, name: str) -> str:
        return next(
            (key for key, one in self.differences.items() if name.lower() in map(str.lower, one.vectors)), ""
        )


MAX_BREAKDOWNS = 3


@dataclass(frozen=True)
class Subject:
    """The implementation under test."""

    command: Sequence[str]
    timeout: float
    known: Known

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
    """Some of a profile's vectors, random cases or edge cases."""

    profile: str
    vectors: Sequence[Vector] = ()
    numbers: range = range(0)
    seed: int = 0
    edges: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.vectors) + len(self.numbers) + len(self.edges)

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
        yield from (edge_case(self.profile, self.seed, number) for number in self.edges)


@cache
def edges_of(profile: str) -> list[tuple[Stretch[Any], Any]]:
    return [(stretch, edge) for stretch in profile_named(profile).stretches() for edge in stretch.edges]


def edge_numbers(profile: str, cases: int, seed: int) -> list[int]:
    """The default number of cases reaches every edge once. More go round again, and fewer take a sample."""
    count = len(edges_of(profile))
    rounds, rest = divmod(count * cases // DEFAULT_CASES, count or 1)
    sample = Random(f"{profile}/seed-{seed}").sample(range(rounds * count, (rounds + 1) * count), rest)
    return [*range(rounds * count), *sorted(sample)]


def edge_case(profile: str, seed: int, number: int) -> Vector:
    """The seed and the round pick the vector that is stretched."""
    round_, index = divmod(number, len(edges_of(profile)))
    (stretch, edge), vectors = edges_of(profile)[index], vectors_of(profile)
    name = f"{profile}/seed-{seed}/{stretch.name}/{edge}" + f"/{round_ + 1}" * bool(round_)
    random = Random(name)
    for vector in random.sample(vectors, len(vectors)):
        if halves := stretch.apply(vector.given, vector.expected, edge, random):
            return Vector(profile, name, stretch.about, vector.name, vector.decided_by, *halves)
    raise AssertionError(f"no vector suits {name}")


def run_batch(subject: Subject, batch: Batch) -> tuple[list[Result], bool]:
    """The results, and whether it stopped early."""
    results, breakdowns = [], 0
    with subject.adapter() as adapter:
        for case in batch.cases():
            started, failure = time.monotonic(), failure_of(case, adapter)
            result = result_of(case, failure, adapter, subject.known, is_random=not batch.vectors)
            result.seconds = time.monotonic() - started
            results.append(result)
            if result.status == "failed":
                breakdowns += isinstance(failure, Breakdown)
                if breakdowns == MAX_BREAKDOWNS:
                    return results, True
    return results, False


def failure_of(case: Vector, adapter: Implementation) -> Nonconforming | None:
    try:
        case.check(adapter)
    except Nonconforming as failure:
        return failure
    return None


def result_of(
    case: Vector, failure: Nonconforming | None, adapter: Implementation, known: Known, is_random: bool
) -> Result:
    # An edge case may differ as the vector that it was stretched from does, but need not.
    listed = known.of_vector(case.source if is_random else case.name)
    result = partial(Result, case.name, case.profile, seconds=0)
    if not failure:
        stale = f"it passes, though the known difference {listed} lists it"
        return result("failed", kind="stale", message=stale) if listed and not is_random else result("passed")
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


def load_known(path: Path, traits: Collection[str] = ()) -> Known:
    """`traits` are those that it may name, if not the profiles'."""
    traits = traits or {trait for profile in PROFILES.values() for trait in profile.traits}
    try:
        known = convert(read_toml(path), Known)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if known.version != FORMAT:
        raise InputError(f"{path}: has format {known.version}, and this eovkit reads {FORMAT}")
    for name, difference in known.differences.items():
        if difference.trait and difference.trait not in traits:
            listed = ", ".join(sorted(traits))
            raise InputError(f"{path}: {name}: no profile has the trait {difference.trait!r}. There are {listed}")
        if not difference.vectors and not difference.trait:
            raise InputError(f"{path}: {name}: names no vector and no trait")
    return known


MAX_TRIES = 20_000
_SEEDS = range(40)
# What a breakdown costs, in tries: a hang takes the whole timeout, and any of them a restart.
_COSTS = {"hang": MAX_TRIES // 3, "flood": MAX_TRIES // 10, "crash": MAX_TRIES // 30, "rubbish": MAX_TRIES // 30}


class Shrinker:
    """From a failing case to one that fails in the same way, and from which nothing more can be taken."""

    def __init__(self, adapter: Implementation, case: Vector, failure: Nonconforming) -> None:
        self.adapter, self.case, self.failure = adapter, case, failure
        self.profile = profile_named(case.profile)
        self.tries_left = MAX_TRIES

    def shrink(self) -> tuple[Vector, Nonconforming]:
        """A race may show in a smaller case under another schedule, so at the end those are tried too."""
        while self.take_first(self.profile.smaller(self.case.given)):
            pass
        if self.depends_on_seed():
            while self.take_first(self.reseeded(self.profile.smaller(self.case.given))):
                pass
        return self.case, self.failure

    def reseeded(self, candidates: Iterable[Any]) -> Iterator[Any]:
        return (self.profile.reseeded(given, seed) for given in candidates for seed in _SEEDS)

    def depends_on_seed(self) -> bool:
        others = (given for given in self.reseeded([self.case.given]) if given != self.case.given)
        return any(not self.attempt(given)[1] for given in others if self.tries_left > 0)

    def take_first(self, candidates: Iterable[Any]) -> bool:
        for given in candidates:
            if self.tries_left <= 0:
                break
            case, failure = self.attempt(given)
            if failure and failure.kind == self.failure.kind:
                self.case, self.failure = case, failure
                return True
        return False

    def attempt(self, given: Any) -> tuple[Vector, Nonconforming | None]:
        case = self.case._replace(given=given, expected=self.profile.expect(given), decided_by="reference")
        failure = failure_of(case, self.adapter)
        self.tries_left -= _COSTS[failure.kind] if isinstance(failure, Breakdown) else 1
        return case, failure
