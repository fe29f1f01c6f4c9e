"""Runs the suite: the vectors of each profile that an implementation claims, then random and edge cases.

`conform` tests a user's implementation. `score_faults` tests the suite itself: each seeded fault runs as an
adapter, and must be caught through the protocol alone.
"""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, field

from eovkit.areas.table import PROFILES, SEEDED_FAULTS, profile_named
from eovkit.forensics.text import printable
from eovkit.ledger.errors import InputError
from eovkit.suite.adapter import DEFAULT_TIMEOUT, Adapter, Greeting, Nonconforming, clipped
from eovkit.suite.cases import (
    DEFAULT_CASES,
    MAX_BREAKDOWNS,
    MAX_WIDTH,
    Batch,
    Known,
    Result,
    Shrinker,
    Subject,
    edge_at,
    edge_numbers,
    edges_listed,
    edges_of,
    failure_of,
    load_known,
    run_batch,
    without_traits,
)
from eovkit.suite.executors import Workers, workers_for
from eovkit.suite.vectors import Vector, encode_vectors, load_vectors, vectors_of

Item = TypeVar("Item")

BATCH_SIZE = 600
"""Each batch starts an adapter, which takes as long as hundreds of cases do."""
SHRUNK_PER_PROFILE, SHRUNK_STRETCHES = 3, 6
MAX_LINES = 40
MAX_TRANSACTIONS = 5
"""The case that catches a seeded fault must shrink to this size, unless only an edge case shows the fault."""


class Smallest(Struct, frozen=True):
    """A failure, shrunk. `size` counts what `unit` says."""

    message: str
    size: int
    unit: str
    lines: list[str]
    file: str | None
    repeat: str | None
    cut_short: bool = False
    """Whether shrinking ran out of work before it ran out of things to try."""


class Failure(Struct):
    name: str
    profile: str
    kind: str
    message: str
    rule: str
    smallest: Smallest | None = None
    stretch: str | None = None
    edge: str | None = None


class FailedStretch(Struct):
    """Probably one bug. It leaves out the cases whose vector fails unstretched, since those show nothing new."""

    profile: str
    name: str
    cases: int
    failed: int
    edge: str
    first: str
    message: str
    """These three are of the first case that failed."""


class ProfileReport(Struct):
    name: str
    claimed: bool
    vectors: int = 0
    random: int = 0
    edges: int = 0
    """These three count the cases that were run."""
    failed: int = 0
    known: int = 0
    skipped: int = 0


class ConformReport(Struct):
    """What a run of the suite found. These fields are also those of `eovkit conform --json`."""

    implementation: str
    profiles: list[ProfileReport] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    stopped: str | None = None
    """Why some cases of a claimed profile were not run."""
    vectors_given: bool = False
    """Whether the vectors were the user's own choice."""
    unreached: int = 0
    """The edges of the claimed profiles that the options left out."""

    @property
    def cases(self) -> int:
        return len(self.results)

    @property
    def skipped(self) -> int:
        return sum(profile.skipped for profile in self.profiles)

    @property
    def known(self) -> dict[str, int]:
        """For each known difference, how many cases showed it."""
        return dict(Counter(result.difference for result in self.results if result.difference))

    @property
    def stretches(self) -> list[FailedStretch]:
        failing = {result.name for result in self.results if result.again}
        sizes = Counter((result.profile, result.stretch) for result in self.results)
        found: dict[tuple[str, str], FailedStretch] = {}
        for one in self.results:
            if one.stretch and one.again and one.source not in failing:
                key = one.profile, one.stretch
                found.setdefault(
                    key, FailedStretch(*key, sizes[key], 0, one.edge, one.name, one.message)
                ).failed += 1
        return list(found.values())

    @property
    def unchecked(self) -> list[str]:
        """The claimed profiles of which no case passed or failed, and those whose vectors were given in vain."""
        judged = {result.profile for result in self.results if result.status != "known"}
        return [
            one.name for one in self.profiles if one.name not in judged and (one.claimed or self.vectors_given)
        ]

    @property
    def conforms(self) -> bool:
        return bool(self.results) and not self.failed and not self.unchecked


def conform(
    adapter: str | Sequence[str],
    *,
    profiles: Sequence[str] = (),
    vectors: Sequence[Path | str] = (),
    stretches: Sequence[str] = (),
    cases: int | None = None,
    seed: int = 0,
    known: Path | str | None = None,
    out: Path | str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    jobs: int = 1,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> ConformReport:
    """Run the suite on the adapter that this command starts.

    `vectors` are files to run in place of the shipped ones. `cases` is the number of random cases for each
    profile, and is none by default with such files. It scales the edge cases too. Given `stretches`, only their
    edge cases run. Shrunk failures are saved in `out`, if it is given.
    """
    subject = Subject(Adapter(adapter).command, timeout, load_known(Path(known)) if known else Known())
    wanted = [name for name in PROFILES if not profiles or name in [profile_named(one).name for one in profiles]]
    loaded = load_vectors(*vectors, profiles=wanted)
    if vectors and not profiles:
        wanted = [name for name in wanted if any(vector.profile == name for vector in loaded)]
    if stretches and vectors:
        raise InputError("a stretch is made from the shipped vectors, so give stretches or vectors, and not both")
    if known and not vectors:
        require_listed_vectors(Path(known), subject.known, loaded, wanted)
    require_folder(Path(out) if out else None)
    count = cases if cases is not None else 0 if vectors else DEFAULT_CASES

    with workers_for(jobs, scheduler) as workers:
        (greeting,) = workers.map(greet, [subject])
        claimed = claimed_among(wanted, greeting, insisted=bool(profiles))
        batches = list(batches_for(claimed, loaded, count, seed, stretches, subject.known.unexplained()))
        if not batches:
            raise InputError("there is no vector and no random case to run, so nothing would be checked")
        if stretches and not profiles:
            wanted = [
                name for name in wanted if name not in claimed or any(one.profile == name for one in batches)
            ]
        report = ConformReport(greeting.name, [ProfileReport(name, name in claimed) for name in wanted])
        report.vectors_given = bool(vectors)
        for profile in report.profiles:
            own = [batch for batch in batches if batch.profile == profile.name]
            if profile.claimed:
                profile.skipped = sum(map(len, own))
                report.unreached += max(0, len(edges_of(profile.name)) - sum(len(batch.edges) for batch in own))
            else:
                profile.skipped = sum(vector.profile == profile.name for vector in loaded)
        run_batches(workers, subject, batches, report, on_progress)
        fail_stale_edges(report, subject.known)
        note_failures(report)
        shrink_failures(workers, subject, report, Path(out) if out else None)
    return report


def require_folder(out: Path | None) -> None:
    if out and (taken := next((one for one in (out, *out.parents) if one.is_file()), None)):
        raise InputError(f"{taken}: is a file, so failures cannot be saved in {out}")


def file_stem(case: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", case.removesuffix("/shrunk")).strip("-")[:150]


def greet(subject: Subject) -> Greeting:
    with subject.adapter() as adapter:
        return adapter.start()


def claimed_among(wanted: Sequence[str], greeting: Greeting, insisted: bool) -> list[str]:
    """A misspelt claim would otherwise pass for one not made."""
    try:
        claims = [profile_named(name).name for name in greeting.profiles]
    except InputError as error:
        raise InputError(f"in the adapter's claims, {error}") from None
    lacking = [name for name in wanted if name not in claims]
    if lacking and (insisted or lacking == wanted):
        raise InputError(f"the adapter claims {', '.join(claims) or 'no profile'}, and not {', '.join(lacking)}")
    return [name for name in wanted if name in claims]


def require_listed_vectors(path: Path, known: Known, loaded: Sequence[Vector], wanted: Sequence[str]) -> None:
    names, elsewhere = {vector.name for vector in loaded}, PROFILES.keys() - wanted
    for name, difference in known.differences.items():
        for listed in difference.vectors:
            if listed.lower() not in names and listed.lower().partition("/")[0] not in elsewhere:
                raise InputError(f"{path}: {name}: there is no vector {listed}")


def batches_for(
    profiles: Sequence[str],
    vectors: Sequence[Vector],
    count: int,
    seed: int,
    stretches: Sequence[str] = (),
    avoided: frozenset[str] = frozenset(),
) -> Iterator[Batch]:
    names = dict.fromkeys(stretch.name for profile in profiles for stretch, _ in edges_of(profile))
    if unknown := sorted((chosen := set(map(str.lower, stretches))) - names.keys()):
        raise InputError(
            f"the claimed profiles have no stretch {unknown[0]}. There are {', '.join(names) or 'none'}"
        )
    for name in () if chosen else profiles:
        for part in divided([*(vector for vector in vectors if vector.profile == name), *range(count)]):
            own = [one for one in part if isinstance(one, Vector)]
            yield Batch(name, own, [one for one in part if isinstance(one, int)], seed)
    for name in profiles:
        edges = [
            one for one in edge_numbers(name, count, seed) if not chosen or edge_at(name, one)[0].name in chosen
        ]
        yield from (Batch(name, edges=part, seed=seed, avoided=avoided) for part in divided(edges))


def divided(items: Sequence[Item]) -> list[Sequence[Item]]:
    """Into as few batches as may be, of about one size."""
    count = -(-len(items) // BATCH_SIZE)
    return [items[len(items) * part // count : len(items) * (part + 1) // count] for part in range(count)]


def run_batches(
    workers: Workers,
    subject: Subject,
    batches: Sequence[Batch],
    report: ConformReport,
    on_progress: Callable[[int, int], None],
) -> None:
    profiles, total = {profile.name: profile for profile in report.profiles}, sum(map(len, batches))
    for batch, (results, stopped) in zip(batches, workers.map(partial(run_batch, subject), batches), strict=True):
        profile = profiles[batch.profile]
        profile.vectors += min(len(results), len(batch.vectors))
        profile.random += len(results[len(batch.vectors) :]) if batch.numbers else 0
        profile.edges += len(results) if batch.edges else 0
        profile.skipped -= len(results)
        profile.known += sum(result.status == "known" for result in results)
        report.results += results
        on_progress(len(report.results), total)
        if stopped:
            report.stopped = f"the adapter broke down {MAX_BREAKDOWNS} times in one batch of {batch.profile}"
            return


def fail_stale_edges(report: ConformReport, known: Known) -> None:
    """Which edges of a listing fail may depend on the seed, so it is stale only if they all pass."""
    for name, difference in known.differences.items():
        for listing in difference.edges:
            edges = set(edges_listed(listing))
            ran = [
                (edge, one)
                for one in report.results
                if (edge := f"{one.profile}/{one.stretch}/{one.edge}") in edges
            ]
            if {edge for edge, _ in ran} == edges and all(one.status == "passed" for _, one in ran):
                first = ran[0][1]
                first.status, first.kind = "failed", "stale"
                first.message = f"{listing} passes, though the known difference {name} lists it"


def note_failures(report: ConformReport) -> None:
    report.failed = [
        Failure(
            one.name, one.profile, one.kind, one.message, one.rule, None, one.stretch or None, one.edge or None
        )
        for one in report.results
        if one.status == "failed"
    ]
    for profile in report.profiles:
        profile.failed = sum(failure.profile == profile.name for failure in report.failed)


def shrink_failures(workers: Workers, subject: Subject, report: ConformReport, out: Path | None) -> None:
    """The first small failure of each kind in each profile, and the first of each stretch in any profile.

    The others are most often the same fault. So are a profile's edge cases, for as long as small ones fail.
    """
    failed = [result for result in report.results if result.status == "failed"]
    pairs = [(failure, result) for failure, result in zip(report.failed, failed, strict=True) if result.again]
    firsts = {stretch.first for stretch in report.stretches}
    groups: dict[str, dict[str, tuple[Failure, Result]]] = {}
    stretches: dict[str, tuple[Failure, Result]] = {}
    for failure, result in pairs:
        if not result.stretch and len(kinds := groups.setdefault(result.profile, {})) < SHRUNK_PER_PROFILE:
            kinds.setdefault(result.kind, (failure, result))
        elif result.name in firsts and result.profile not in groups and len(stretches) < SHRUNK_STRETCHES:
            stretches.setdefault(result.stretch, (failure, result))
    chosen = [pair for group in (*groups.values(), stretches) for pair in group.values()]
    shrunk = workers.map(partial(shrink_result, subject), [result for _, result in chosen])
    for (failure, _), smallest in zip(chosen, shrunk, strict=True):
        failure.smallest = smallest_of(*smallest, subject, out)


def shrink_result(subject: Subject, result: Result) -> tuple[Vector, str, bool]:
    """It starts without the known traits, so as not to shrink towards a known difference."""
    assert result.again
    (case,) = result.again.cases()
    with subject.adapter() as adapter:
        failure = Nonconforming(result.kind, result.message)
        for _, plain in without_traits(case, subject.known):
            if remaining := failure_of(plain, adapter):
                case, failure = plain, remaining
        shrinker = Shrinker(adapter, case, failure, bool(result.stretch))
        case, failure = shrinker.shrink()
    return case, failure.message, shrinker.tries_left <= 0


def smallest_of(case: Vector, message: str, cut_short: bool, subject: Subject, out: Path | None) -> Smallest:
    profile, file, repeat = profile_named(case.profile), None, None
    if out:
        file = str(out / f"{file_stem(case.name)}.json")
        shrunk = case._replace(
            name=f"{case.name.removesuffix('/shrunk')}/shrunk", source=f"shrunk from {case.name}"
        )
        out.mkdir(parents=True, exist_ok=True)
        Path(file).write_bytes(encode_vectors([shrunk]))
        patience = ["--timeout", f"{subject.timeout:g}"] if subject.timeout != DEFAULT_TIMEOUT else []
        repeat = shlex.join(["eovkit", "conform", "--adapter", shlex.join(subject.command), *patience, file])
    lines = briefly(profile.describe(case.given))
    return Smallest(message, profile.size(case.given), profile.unit, lines, file, repeat, cut_short)


def briefly(lines: Sequence[str]) -> list[str]:
    if len(lines) > MAX_LINES:
        head, tail = lines[: MAX_LINES // 2], lines[1 - MAX_LINES // 2 :]
        lines = [*head, f"... {len(lines) - len(head) - len(tail):,} more lines ...", *tail]
    return [clipped(printable(line).replace("\n", "\\n"), MAX_WIDTH) for line in lines]


class Score(Struct, frozen=True):
    name: str
    origin: str
    about: str
    caught_by: str | None = None
    """The first case that it fails."""
    message: str | None = None
    size: int | None = None
    unit: str | None = None
    stretch: str | None = None
    """If no vector and no random case shows it."""

    @property
    def as_expected(self) -> bool:
        return self.size is not None and (
            self.unit != "transaction" or self.size <= MAX_TRANSACTIONS or bool(self.stretch)
        )


def score_faults(workers: Workers, names: Sequence[str], cases: int, seed: int) -> Iterator[Score]:
    return workers.map(partial(score_fault, cases, seed), names)


def score_fault(cases: int, seed: int, name: str) -> Score:
    fault = SEEDED_FAULTS[name]
    vectors = [vector for profile in fault.profiles for vector in vectors_of(profile)]
    with Adapter([sys.executable, "-m", "eovkit.cli", "adapter", "--fault", name]) as adapter:
        for single in (
            one for batch in batches_for(fault.profiles, vectors, cases, seed) for one in batch.singly()
        ):
            (case,) = single.cases()
            if failure := failure_of(case, adapter):
                small, failure = Shrinker(adapter, case, failure, bool(single.edges)).shrink()
                profile = profile_named(case.profile)
                stretch = edge_at(case.profile, *single.edges)[0].name if single.edges else None
                size, message = profile.size(small.given), failure.message
                return Score(name, fault.origin, fault.about, case.name, message, size, profile.unit, stretch)
    return Score(name, fault.origin, fault.about)
