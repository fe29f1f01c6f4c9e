"""Runs studies: their rounds in order, and then a control for each suspected cause of a refutation."""

import platform
import subprocess
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from importlib.metadata import version
from math import isfinite
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, TypeAlias

from eovkit.checking.check import cores
from eovkit.ledger.errors import InputError
from eovkit.studies.outcomes import estimate, judge
from eovkit.studies.records import flat
from eovkit.studies.results import Control, Finding, StudyResult, rounded
from eovkit.studies.servers import KEPT
from eovkit.studies.study import Claim, Data, Job, Jobs, Metrics, Point, Study, Suspect, Unavailable
from eovkit.suite.executors import Workers

Run: TypeAlias = tuple[Job, float, int]
"""With its scale and its seed."""

SCALES = {"tiny": 0.25, "default": 1, "large": 5}
"""Of each run's length."""


def size_named(name: str) -> str:
    if not isinstance(name, str) or name.lower() not in SCALES:
        raise InputError(f"there is no size {name}, only {', '.join(SCALES)}")
    return name.lower()


def seeds_of(study: Study, size: str, first: int) -> range:
    return range(first, first + {"tiny": 1, "default": study.rounds, "large": max(study.rounds, 10)}[size])


def in_order(jobs: Iterable[Job], seeds: Sequence[int], site_by_site: bool) -> Iterator[tuple[Job, int]]:
    """A round runs each job once, in an order of its own. So a drift in the machine's speed favours none."""
    sites: dict[Hashable, list[Job]] = {}
    for job in dict.fromkeys(jobs):
        sites.setdefault(job.site, []).append(job)
    for together in [[one] for one in sites.values()] if site_by_site else [list(sites.values())]:
        for seed in seeds:
            random = Random(f"{seed} order")
            for site in random.sample(together, len(together)):
                yield from ((job, seed) for job in random.sample(site, len(site)))


def run_job(run: Run) -> Metrics:
    job, scale, seed = run
    KEPT.move_to(job.site)
    metrics: Metrics = rounded(job.function(job.argument, scale, seed))
    return metrics


class Watched(dict[Point, Metrics]):
    """It notes the points that a claim reads."""

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self.read: set[Point] = set()

    def __getitem__(self, point: Point) -> Metrics:
        self.read.add(point)
        return super().__getitem__(point)


class Runner(NamedTuple):
    size: str
    workers: Workers
    first_seed: int
    known: dict[Run, Metrics]
    """Simulations that have run, since studies share some."""
    progress: Callable[[], None] = lambda: None

    def run(self, study: Study, parameters: Mapping[str, Any] = {}) -> StudyResult:
        jobs, seeds = study.jobs_with(parameters), seeds_of(study, self.size, self.first_seed)
        changed = {} if jobs == study.jobs else {name: flat(value) for name, value in parameters.items()}
        unfit = "The set-up is not the study's own." if changed else "The run is tiny." * (self.size == "tiny")
        data, findings, skipped = list[Data](), list[Finding](), ""
        try:
            data = self.data_of(study, jobs)
            for claim in study.claims:
                if not changed or can_answer(claim, data[0]):
                    findings.append(self.finding(study, claim, data, unfit))
        except Unavailable as reason:
            skipped = str(reason)
        return StudyResult(
            version=1,
            study=study.name,
            source=study.source,
            size=self.size,
            seeds=list(seeds),
            commit=this_commit(),
            machine=this_machine(),
            parameters=changed,
            skipped=skipped,
            claims=findings,
            points=[
                {"series": series, "x": x, "seed": seed, **metrics}
                for seed, points in zip(seeds, data, strict=False)
                for (series, x), metrics in points.items()
            ],
        )

    def data_of(self, study: Study, jobs: Jobs) -> list[Data]:
        """Nothing runs beside a measurement, and none is paired with one from another time."""
        seeds, scale = seeds_of(study, self.size, self.first_seed), SCALES[self.size]
        known, workers = (self.known, self.workers) if study.source == "simulated" else ({}, Workers(1))
        runs = [(job, scale, seed) for job, seed in in_order(jobs.values(), seeds, study.site_by_site)]
        new = [run for run in runs if run not in known]
        with closing(KEPT):
            for run, metrics in zip(new, workers.map(run_job, new), strict=True):
                known[run] = metrics
                self.progress()
        return [{at: known[job, scale, seed] for at, job in jobs.items()} for seed in seeds]

    def finding(self, study: Study, claim: Claim, data: Sequence[Data], unfit: str) -> Finding:
        values = [claim.ours(points) for points in data]
        found = estimate(values)
        outcome, undecided = judge(claim, found, unfit)
        refuted = outcome == "refuted"
        controls = [self.control(study, claim, suspect, data[0]) for suspect in claim.suspects if refuted]
        return Finding(
            study=study.name,
            claim=claim.text,
            paper=claim.paper,
            ours=if_finite(found.mean),
            spread=(min(values), max(values)) if isfinite(found.mean) else (None, None),
            source=study.source,
            agrees=outcome == "reproduced" if outcome in ("reproduced", "refuted") else None,
            cause=" ".join(one.cause for one in controls if one.supported) or "The cause is unknown." * refuted,
            outcome=outcome,
            interval=found.interval,
            undecided=undecided,
            controls=controls,
        )

    def control(self, study: Study, claim: Claim, suspect: Suspect, sample: Data) -> Control:
        """It supports the cause only if the claim is reproduced without it."""
        claim.ours(watched := Watched(sample))
        jobs = {at: job for at, job in study.jobs_with(suspect.control).items() if at in watched.read}
        found = estimate([claim.ours(points) for points in self.data_of(study, jobs)])
        parameters = {name: flat(value) for name, value in suspect.control.items()}
        supported = judge(claim, found)[0] == "reproduced"
        return Control(suspect.cause, parameters, if_finite(found.mean), found.interval, supported)


def can_answer(claim: Claim, data: Data) -> bool:
    """A changed set-up may lack the points that a claim is about."""
    try:
        claim.ours(data)
    except KeyError:
        return False
    return True


def if_finite(number: float) -> float | None:
    return number if isfinite(number) else None


@cache
def this_commit() -> str:
    """An installed copy may lie inside somebody else's repository, which does not track this file."""

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(Path(__file__).parent), *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    with suppress(OSError, subprocess.CalledProcessError):
        git("ls-files", "--error-unmatch", Path(__file__).name)
        return git("rev-parse", "--short=12", "HEAD") + " with changes" * bool(git("status", "-s", ":/*.py"))
    return f"unknown, in eovkit {version('eovkit')}"


def this_machine() -> str:
    return f"{platform.system()} on {platform.machine()}, {cores()} cores, Python {platform.python_version()}"
