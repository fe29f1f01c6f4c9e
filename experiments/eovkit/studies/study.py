"""What a study is, and how it runs: points to measure under each seed, figures of them, and claims to judge."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec import Struct

from eovkit.ledger.errors import InputError, ToolError
from eovkit.suite.executors import Workers

TOLERANCE, LEAST_CHANGE = 0.2, 0.01
THROUGHPUT, LATENCY = "Transactions a second", "Latency, ms"

NOISE = "On two shared cores, runs differ by more than the effect."

Source: TypeAlias = Literal["measured", "simulated"]
Paper: TypeAlias = Literal["smartfabric", "benchmarking", "tuning", "hybrids", "eovkit"]
Trend: TypeAlias = Literal["rises", "falls"]
Point: TypeAlias = tuple[str, float | str]
"""A series, and a place on its axis."""
Metrics: TypeAlias = Mapping[str, Any]
Data: TypeAlias = Mapping[Point, Metrics]
"""Every point of a study, under one seed."""


class Size(NamedTuple):
    seeds: int
    scale: float
    """Of each run's length."""


SIZES = {"tiny": Size(1, 0.25), "default": Size(3, 1), "large": Size(10, 5)}


def size_named(name: str) -> Size:
    if name.lower() not in SIZES:
        raise InputError(f"there is no size {name}, only {', '.join(SIZES)}")
    return SIZES[name.lower()]


class Unavailable(ToolError):
    """A job raises this if it needs what the machine lacks. Its study is then reported as skipped."""


class Job(NamedTuple):
    """It may be sent to another process. Equal jobs run once."""

    function: Callable[[Any, float, int], Metrics]
    """Takes the argument, the scale and the seed."""
    argument: Hashable


@dataclass(frozen=True)
class Claim:
    text: str
    paper: float | tuple[float, float] | Trend | None
    """A figure, a range, or a direction. None, for what the paper could not know."""
    ours: Callable[[Data], float]
    """For a direction, the ratio of after to before."""
    cause: str = ""
    """Why it would not reproduce. Shown only if it does not."""

    def agrees(self, values: Sequence[float]) -> bool | None:
        """A figure is compared with the mean over the seeds. A direction must hold under every seed."""
        if self.paper is None:
            return None
        if isinstance(self.paper, str):
            return all((value - 1 if self.paper == "rises" else 1 - value) > LEAST_CHANGE for value in values)
        low, high = self.paper if isinstance(self.paper, tuple) else (self.paper, self.paper)
        return low * (1 - TOLERANCE) <= sum(values) / len(values) <= high * (1 + TOLERANCE)


class Figure(NamedTuple):
    """A metric for each series. A metric that is a list of (x, y) pairs is drawn as a curve for each point."""

    metric: str
    y_label: str
    x_label: str
    series: tuple[str, ...] = ()
    """By default, all that have the metric."""
    log: bool = False


@dataclass(frozen=True)
class Study:
    name: str
    paper: Paper
    about: str
    source: Source
    """Measured jobs run here, one at a time. Simulated ones may run anywhere, side by side."""
    jobs: Mapping[Point, Job]
    figures: Sequence[Figure]
    claims: Sequence[Claim]
    release: Callable[[], None] | None = None
    """Frees what its jobs hand on to each other. Each job then runs under all the seeds, before the next."""
    on_request: bool = False
    """It is too long for a run of everything."""


def ratio(after: Point, before: Point, metric: str = "throughput") -> Callable[[Data], float]:
    return lambda data: quotient(data[after][metric], data[before][metric])


def mean_ratio(after: str, before: str, up_to: float = inf) -> Callable[[Data], float]:
    """Of two series, over the places that both have."""

    def over_places(data: Data) -> float:
        places = [x for series, x in data if series == after and (before, x) in data and float(x) <= up_to]
        return sum(ratio((after, x), (before, x))(data) for x in places) / len(places)

    return over_places


def value(point: Point, metric: str = "throughput") -> Callable[[Data], float]:
    return lambda data: float(data[point][metric])


def quotient(above: float, below: float) -> float:
    """A run too short to see anything gives no figure, and so agrees with nothing."""
    return above / below if below else float("nan")


class Finding(Struct, frozen=True):
    """A row of the table of claims."""

    study: str
    claim: str
    paper: float | tuple[float, float] | Trend | None
    ours: float
    spread: tuple[float, float]
    source: Source
    agrees: bool | None
    cause: str


class Outcome(NamedTuple):
    study: Study
    data: list[Data]
    """By seed."""
    skipped: str = ""

    @property
    def findings(self) -> list[Finding]:
        return [] if self.skipped else [self._judge(claim) for claim in self.study.claims]

    def _judge(self, claim: Claim) -> Finding:
        values = [claim.ours(data) for data in self.data]
        agrees, study = claim.agrees(values), self.study
        cause = claim.cause if agrees is False else ""
        spread = min(values), max(values)
        return Finding(study.name, claim.text, claim.paper, fmean(values), spread, study.source, agrees, cause)


def run_job(run: tuple[Job, float, int]) -> Metrics:
    job, scale, seed = run
    return job.function(job.argument, scale, seed)


def run_studies(
    studies: Sequence[Study],
    size: Size,
    workers: Workers,
    first_seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Iterator[Outcome]:
    """One study after another, so that nothing runs beside a measurement."""
    seeds, known = range(first_seed, first_seed + size.seeds), dict[tuple[Job, float, int], Metrics]()
    total = len({job for study in studies for job in study.jobs.values()}) * size.seeds
    for study in studies:
        jobs = list(dict.fromkeys(study.jobs.values()))
        runs = [(job, size.scale, seed) for seed in seeds for job in jobs]
        if study.release:
            runs.sort(key=lambda run: jobs.index(run[0]))
        new = [run for run in runs if run not in known]
        try:
            results = (workers if study.source == "simulated" else Workers(1)).map(run_job, new)
            for run, metrics in zip(new, results, strict=True):
                known[run] = metrics
                progress(len(known), total)
        except Unavailable as reason:
            yield Outcome(study, [], str(reason))
            continue
        finally:
            if study.release:
                study.release()
        yield Outcome(
            study, [{at: known[job, size.scale, seed] for at, job in study.jobs.items()} for seed in seeds]
        )
