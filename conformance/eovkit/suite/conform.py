"""Runs the suite: the vectors of each profile that an implementation claims, then random cases.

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

from msgspec import Struct, field

from eovkit.areas.table import PROFILES, SEEDED_FAULTS, profile_named
from eovkit.ledger.errors import InputError
from eovkit.suite.adapter import DEFAULT_TIMEOUT, Adapter, Greeting, Nonconforming
from eovkit.suite.cases import (
    DEFAULT_CASES,
    MAX_BREAKDOWNS,
    Batch,
    Known,
    Result,
    Shrinker,
    Subject,
    edge_numbers,
    failure_of,
    load_known,
    run_batch,
)
from eovkit.suite.executors import Workers, workers_for
from eovkit.suite.vectors import Vector, encode_vectors, load_vectors, vectors_of

BATCH_SIZE, EDGE_BATCH_SIZE = 200, 100
SHRUNK_PER_PROFILE = 3
MAX_TRANSACTIONS = 5
"""The case that catches a seeded fault must shrink to this size."""


class Smallest(Struct, frozen=True):
    """A failure, shrunk. `size` counts what `unit` says."""

    message: str
    size: int
    unit: str
    lines: list[str]
    file: str | None
    repeat: str | None


class Failure(Struct):
    name: str
    profile: str
    kind: str
    message: str
    rule: str
    smallest: Smallest | None = None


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
    profile, and is none by default with such files. Shrunk failures are saved in `out`, if it is given.
    """
    subject = Subject(Adapter(adapter).command, timeout, load_known(Path(known)) if known else Known())
    wanted = [name for name in PROFILES if not profiles or name in [profile_named(one).name for one in profiles]]
    loaded = load_vectors(*vectors, profiles=wanted)
    if vectors and not profiles:
        wanted = [name for name in wanted if any(vector.profile == name for vector in loaded)]
    if known and not vectors:
        require_listed_vectors(Path(known), subject.known, loaded, wanted)
    require_folder(Path(out) if out else None)
    count = cases if cases is not None else 0 if vectors else DEFAULT_CASES

    with workers_for(jobs, scheduler) as workers:
        (greeting,) = workers.map(greet, [subject])
        claimed = claimed_among(wanted, greeting, insisted=bool(profiles))
        batches = list(batches_for(claimed, loaded, count, seed))
        if not batches:
            raise InputError("there is no vector and no random case to run, so nothing would be checked")
        report = ConformReport(greeting.name, [ProfileReport(name, name in claimed) for name in wanted])
        report.vectors_given = bool(vectors)
        for profile in report.profiles:
            generated = sum(len(one) for one in batches if one.profile == profile.name and not one.vectors)
            profile.skipped = sum(vector.profile == profile.name for vector in loaded) + generated
        run_batches(workers, subject, batches, report, on_progress)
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


def batches_for(profiles: Sequence[str], vectors: Sequence[Vector], count: int, seed: int) -> Iterator[Batch]:
    for name in profiles:
        own = [vector for vector in vectors if vector.profile == name]
        yield from (Batch(name, own[start : start + BATCH_SIZE]) for start in range(0, len(own), BATCH_SIZE))
    for name in profiles:
        for start in range(0, count, BATCH_SIZE):
            yield Batch(name, numbers=range(count)[start : start + BATCH_SIZE], seed=seed)
    for name in profiles:
        edges = edge_numbers(name, count, seed)
        for start in range(0, len(edges), EDGE_BATCH_SIZE):
            yield Batch(name, edges=edges[start : start + EDGE_BATCH_SIZE], seed=seed)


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
        profile.vectors += len(results) if batch.vectors else 0
        profile.random += len(results) if batch.numbers else 0
        profile.edges += len(results) if batch.edges else 0
        profile.skipped -= len(results)
        profile.known += sum(result.status == "known" for result in results)
        failed = [result for result in results if result.status == "failed"]
        profile.failed += len(failed)
        report.failed += [
            Failure(one.name, one.profile, one.kind, one.message, one.case.rule if one.case else "")
            for one in failed
        ]
        report.results += results
        on_progress(len(report.results), total)
        if stopped:
            report.stopped = f"the adapter broke down {MAX_BREAKDOWNS} times in one batch of {batch.profile}"
            return


def shrink_failures(workers: Workers, subject: Subject, report: ConformReport, out: Path | None) -> None:
    """The first failure of each kind in each profile. The others are most often the same fault."""
    chosen: dict[str, dict[str, tuple[Failure, Result]]] = {}
    failed = [result for result in report.results if result.status == "failed"]
    for failure, result in zip(report.failed, failed, strict=True):
        if result.case and len(kinds := chosen.setdefault(result.profile, {})) < SHRUNK_PER_PROFILE:
            kinds.setdefault(result.kind, (failure, result))
    pairs = [pair for kinds in chosen.values() for pair in kinds.values()]
    shrunk = workers.map(partial(shrink_result, subject), [result for _, result in pairs])
    for (failure, _), (case, message) in zip(pairs, shrunk, strict=True):
        failure.smallest = smallest_of(case, message, subject, out)


def shrink_result(subject: Subject, result: Result) -> tuple[Vector, str]:
    assert result.case
    with subject.adapter() as adapter:
        case, failure = Shrinker(adapter, result.case, Nonconforming(result.kind, result.message)).shrink()
    return case, failure.message


def smallest_of(case: Vector, message: str, subject: Subject, out: Path | None) -> Smallest:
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
    return Smallest(message, profile.size(case.given), profile.unit, profile.describe(case.given), file, repeat)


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
