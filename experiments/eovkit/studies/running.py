"""Runs studies' jobs under each seed, and judges their claims."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from eovkit.studies.study import Claim, Data, Job, Metrics, Size, Source, Study, Trend, Unavailable
from eovkit.suite.executors import Workers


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
