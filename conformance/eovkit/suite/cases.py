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

from msgspec import Struct, convert, field, json
from msgspec.structs import replace

from eovkit.areas.table import PROFILES, profile_named
from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_toml
from eovkit.suite.adapter import Adapter, Breakdown, Implementation, Nonconforming, Reply, Request, Value, clipped
from eovkit.suite.edges import Stretch
from eovkit.suite.vectors import Vector, vectors_of

FORMAT = 1
DEFAULT_CASES = 200
MAX_WIDTH = 400
"""Of a line that describes a case, and of the message of an edge case, of which thousands may fail."""


class Difference(Value, frozen=True):
    why: str
    vectors: tuple[str, ...] = ()
    """Those that must fail. One that passes is a finding, so the list stays true."""
    trait: str = ""
    """A case with the trait is put down to this only if it passes without it. A random case needs no listing."""
    edges: tuple[str, ...] = ()
    """Each is PROFILE/STRETCH/EDGE, and with `..` after it stands for the stretch's later edges too."""
    says: str = ""
    """What the failure of such an edge must say, so that another fault cannot hide there."""


class Known(Value, frozen=True):
    """Differences that an implementation is known to have, each by name. None of them loosens a check."""

    version: int = FORMAT
    differences: dict[str, Difference] = field(default_factory=dict)

    def of_vector(self, name: str) -> str:
        return next(
            (key for key, one in self.differences.items() if name.lower() in map(str.lower, one.vectors)), ""
        )

    def of_edge(self, edge: str, message: str) -> str:
        listings = (
            (key, edges) for key, one in self.differences.items() if one.says in message for edges in one.edges
        )
        return next((key for key, listing in listings if edge in edges_listed(listing)), "")

    def unexplained(self) -> frozenset[str]:
        """The vectors that differ by no trait. An edge case made from one could hide any other fault."""
        return frozenset(
            name.lower() for one in self.differences.values() if not one.trait for name in one.vectors
        )


@cache
def edges_listed(listing: str) -> list[str]:
    first = listing.removesuffix("..").lower()
    profile = profile_named(first.partition("/")[0]).name
    edges = [edge_name(profile, number) for number in range(len(edges_of(profile)))]
    if first not in (spellings := [edge.lower() for edge in edges]):
        raise InputError(
            f"there is no edge {listing}. Give PROFILE/STRETCH/EDGE, as in a case's name less its seed"
        )
    start = spellings.index(first)
    stretch = edges_of(profile)[start][0]
    later = [edges[number] for number in range(start, len(edges)) if edges_of(profile)[number][0] is stretch]
    return later if listing.endswith("..") else later[:1]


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
    rule: str = ""
    stretch: str = ""
    edge: str = ""
    source: str = ""
    """These three are for an edge case. Its source is the vector that was stretched."""
    again: "Batch | None" = None
    """Makes the case again, if it failed. The cases themselves are too large to keep."""


class Batch(Struct, frozen=True):
    """Some of a profile's vectors and random cases, or of its edge cases."""

    profile: str
    vectors: Sequence[Vector] = ()
    numbers: Sequence[int] = ()
    seed: int = 0
    edges: Sequence[int] = ()
    avoided: frozenset[str] = frozenset()
    """Vectors that are stretched only if no other suits."""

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
        yield from (edge_case(self.profile, self.seed, number, self.avoided) for number in self.edges)

    def singly(self) -> Iterator["Batch"]:
        """A batch for each of its cases."""
        empty = Batch(self.profile, seed=self.seed, avoided=self.avoided)
        yield from (replace(empty, vectors=[vector]) for vector in self.vectors)
        yield from (replace(empty, numbers=[number]) for number in self.numbers)
        yield from (replace(empty, edges=[number]) for number in self.edges)


@cache
def edges_of(profile: str) -> list[tuple[Stretch[Any], Any]]:
    return [(stretch, edge) for stretch in profile_named(profile).stretches() for edge in stretch.edges]


def edge_at(profile: str, number: int) -> tuple[Stretch[Any], Any]:
    return edges_of(profile)[number]


def edge_name(profile: str, number: int) -> str:
    """The same under any seed."""
    stretch, edge = edge_at(profile, number)
    return f"{profile}/{stretch.name}/{edge}"


def edge_numbers(profile: str, cases: int, seed: int) -> list[int]:
    """The default number of cases reaches every edge, and fewer take a sample."""
    count = len(edges_of(profile))
    wanted = count * min(cases, DEFAULT_CASES) // DEFAULT_CASES
    return sorted(Random(f"{profile}/seed-{seed}").sample(range(count), wanted))


def edge_case(profile: str, seed: int, number: int, avoided: Collection[str] = ()) -> Vector:
    """The seed picks the vector that is stretched."""
    (stretch, edge), vectors = edge_at(profile, number), vectors_of(profile)
    name = f"{profile}/seed-{seed}/{stretch.name}/{edge}"
    random = Random(name)
    drawn = random.sample(vectors, len(vectors))
    for vector in sorted(drawn, key=lambda vector: vector.name in avoided) if avoided else drawn:
        if halves := stretch.apply(vector.given, vector.expected, edge, random):
            return Vector(profile, name, stretch.about, vector.name, vector.decided_by, *halves)
    raise AssertionError(f"no vector suits {name}")


def run_batch(subject: Subject, batch: Batch) -> tuple[list[Result], bool]:
    """The results, and whether the run should stop.

    An adapter may break down on some large cases alone. That ends the stretch, and only hangs end the run.
    """
    results, breakdowns, ended = [], 0, set[str]()
    with subject.adapter() as adapter:
        for single in batch.singly():
            stretch, edge = edge_at(batch.profile, *single.edges) if single.edges else (None, None)
            if stretch and stretch.name in ended:
                continue
            (case,), started = single.cases(), time.monotonic()
            failure = failure_of(case, adapter)
            result = result_of(single, case, failure, adapter, subject.known)
            result.seconds = time.monotonic() - started
            results.append(result)
            if stretch:
                result.stretch, result.edge, result.source = stretch.name, str(edge), case.source
            if not isinstance(failure, Breakdown):
                result.message = clipped(result.message, MAX_WIDTH) if stretch else result.message
                continue
            ended.add(result.stretch)
            breakdowns += not stretch or failure.kind == "hang"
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
    single: Batch, case: Vector, failure: Nonconforming | None, adapter: Implementation, known: Known
) -> Result:
    listed = known.of_vector(case.name) if single.vectors else ""
    result = partial(Result, case.name, case.profile, seconds=0)
    if not failure:
        stale = f"it passes, though the known difference {listed} lists it"
        return result("failed", kind="stale", message=stale) if listed else result("passed")
    for name, plain in () if isinstance(failure, Breakdown) else without_traits(case, known):
        if remaining := failure_of(plain, adapter):
            listed, failure = "" if listed == name else listed, remaining
        elif not single.vectors:
            return result("known", kind=failure.kind, message=failure.message, difference=name)
        elif listed:
            break
        else:
            trait = known.differences[name].trait
            hint = f"it fails only by the trait {trait}, but the known difference {name} does not list it"
            return result("failed", kind="unlisted", message=hint)
    if single.edges:
        listed = known.of_edge(edge_name(case.profile, *single.edges), failure.message)
    if listed and not isinstance(failure, Breakdown):
        return result("known", kind=failure.kind, message=failure.message, difference=listed)
    return result("failed", kind=failure.kind, message=failure.message, rule=case.rule, again=single)


def without_traits(case: Vector, known: Known) -> Iterator[tuple[str, Vector]]:
    """Each known difference whose trait the case has, and the case without that trait and those before."""
    profile = profile_named(case.profile)
    for name, difference in known.differences.items():
        if (without := profile.traits.get(difference.trait)) and (plain := without(case.given)) != case.given:
            case = case._replace(given=plain, expected=profile.expect(plain), decided_by="reference")
            yield name, case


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
        if not difference.vectors and not difference.trait and not difference.edges:
            raise InputError(f"{path}: {name}: names no vector, no trait and no edge")
        try:
            for listing in difference.edges:
                edges_listed(listing)
        except InputError as error:
            raise InputError(f"{path}: {name}: {error}") from None
        if bool(difference.edges) != bool(difference.says):
            raise InputError(f"{path}: {name}: `edges` go with `says`, a part of the message with which they fail")
    return known


MAX_TRIES = 20_000
_BYTES_PER_TRY = 1500
"""A case counts as one try for so many bytes of it, and of the requests and replies that it takes."""
_SEEDS = range(40)
# What a breakdown costs, in tries: a hang takes the whole timeout, and any of them a restart.
_COSTS = {"hang": MAX_TRIES // 3, "flood": MAX_TRIES // 10, "crash": MAX_TRIES // 30, "rubbish": MAX_TRIES // 30}


class Shrinker:
    """From a failing case to one that fails in the same way, and from which nothing more can be taken.

    It gives up after a fixed amount of work, and never by the clock, so that it ends alike on any machine.
    """

    def __init__(
        self, adapter: Implementation, case: Vector, failure: Nonconforming, is_edge: bool = False
    ) -> None:
        """An edge case gets less work: its last tries would take out filler that a reader does not see."""
        self.adapter, self.case, self.failure = adapter, case, failure
        self.profile = profile_named(case.profile)
        self.tries_left: float = MAX_TRIES / 3 if is_edge else MAX_TRIES
        self.bytes_handled = 0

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
        self.bytes_handled = len(json.encode(given))
        failure = failure_of(case, self)
        least = _COSTS[failure.kind] if isinstance(failure, Breakdown) else 1
        self.tries_left -= max(least, self.bytes_handled / _BYTES_PER_TRY)
        return case, failure

    def ask(self, request: Request, reply: type[Reply]) -> Reply:
        """It stands between the profile and the adapter, since a short script may take many requests."""
        answer = self.adapter.ask(request, reply)
        self.bytes_handled += len(json.encode((request, answer)))
        return answer
