"""What a study is: points to measure under each seed, figures of them, and claims to judge."""

import inspect
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from math import inf, nan
from numbers import Integral, Real
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeAlias

from eovkit.ledger.errors import InputError, ToolError

THROUGHPUT, LATENCY = "Transactions a second", "Latency, ms"

Source: TypeAlias = Literal["measured", "simulated"]
Paper: TypeAlias = Literal["smartfabric", "benchmarking", "tuning", "hybrids", "proposals", "eovkit"]
Stated: TypeAlias = float | tuple[float, float] | Literal["rises", "falls"]
"""What a paper says: a figure, a range, or a direction."""
Point: TypeAlias = tuple[str, float | str]
"""A series, and a place on its axis."""
Metrics: TypeAlias = Mapping[str, Any]
Data: TypeAlias = Mapping[Point, Metrics]
"""Every point of a study, under one seed."""


class Unavailable(ToolError):
    """A job raises this if it needs what the machine lacks. Its study is then reported as skipped."""


class Job(NamedTuple):
    """It may be sent to another process. Equal jobs run once."""

    function: Callable[[Any, float, int], Metrics]
    """Takes the argument, the scale and the seed."""
    argument: Hashable
    site: Hashable = None
    """Servers are kept from job to job, until one has another site."""


Jobs: TypeAlias = Mapping[Point, Job]


class Suspect(NamedTuple):
    """A possible cause of a refutation. It is tested by a *control*: the same study, with the cause taken away."""

    cause: str
    control: Mapping[str, Any]
    """The study's parameters that take it away."""


@dataclass(frozen=True)
class Claim:
    text: str
    paper: Stated | None
    """None, for what the paper could not know."""
    ours: Callable[[Data], float]
    """For a direction, the ratio of after to before."""
    suspects: Sequence[Suspect] = ()
    basis: Literal["predicted", "fitted", "other hardware"] = "predicted"


class Figure(NamedTuple):
    """A metric for each series. A metric that is a list of (x, y) pairs is drawn as a curve for each point."""

    title: str
    metric: str
    y_label: str
    x_label: str = ""
    paper: Mapping[Point, float] = {}
    """The values that the paper's text or tables give."""
    series: tuple[str, ...] = ()
    """By default, all that have the metric."""
    log: bool = False
    over: Callable[[Point], Point] | None = None
    """Each point is drawn as its ratio to this other one, under the same seed."""


@dataclass(frozen=True)
class Study:
    name: str
    paper: Paper
    about: str
    source: Source
    """Measured jobs run here, one at a time. Simulated ones may run anywhere, side by side."""
    set_up: Callable[..., Jobs]
    """Its keywords are the study's own parameters."""
    figures: Sequence[Figure]
    claims: Sequence[Claim]
    rounds: int = 3
    """The seeds of a default run."""
    site_by_site: bool = False
    """No claim compares two sites, so each is started once, for all its rounds."""
    on_request: bool = False
    """It is too long for a run of everything."""

    @cached_property
    def jobs(self) -> Jobs:
        return self.set_up()

    def jobs_with(self, parameters: Mapping[str, Any]) -> Jobs:
        """A parameter is the study's own, or else a setting that all its runs share."""
        own = inspect.signature(self.set_up).parameters
        chosen = {name: like(own[name].default, name, parameters[name]) for name in own.keys() & parameters.keys()}
        for name, given in chosen.items():
            counts = given if isinstance(given, tuple) else [given]
            if own[name].annotation in (int, Sequence[int]) and not all(isinstance(n, int) and n for n in counts):
                raise InputError(f"`{name}` takes whole numbers of at least 1, and not {parameters[name]!r:.100}")
        jobs = self.set_up(**chosen)
        for name in sorted(parameters.keys() - own.keys()):
            held = [settings_of(job.argument) for job in jobs.values()]
            values = {value for settings in held for value in settings.get(name, ())}
            if len(values) != 1:
                known = [*own, *sorted({one for settings in held for one in settings} - {name, *own})]
                why = f"itself varies `{name}`" if values else f"has no parameter `{name}`"
                raise InputError(f"the study {self.name} {why}. It has {', '.join(known)}")
            new = like(values.pop(), name, parameters[name])
            jobs = {at: job._replace(argument=with_setting(job.argument, name, new)) for at, job in jobs.items()}
        return jobs


def like(default: object, name: str, given: Any) -> Any:
    """The given value, if it is of the default's kind."""
    if isinstance(default, tuple):
        if isinstance(given, str) or not isinstance(given, Collection) or not len(given):
            raise InputError(f"`{name}` is a list, such as {list(default)}, and not {given!r:.100}")
        return tuple(like(default[0], name, one) for one in given)
    is_number = isinstance(default, int | float) and not isinstance(default, bool)
    if is_number and not (isinstance(given, Real) and 0 <= float(given) < inf):
        raise InputError(f"`{name}` takes numbers of at least 0, and not {given!r:.100}")
    if is_number:  # it may be NumPy's
        return int(given) if isinstance(given, Integral) else float(given)
    if isinstance(default, bool | str) and not isinstance(given, type(default)):
        raise InputError(f"`{name}` takes a value such as {default!r}, and not {given!r:.100}")
    return given


_NOT_SETTINGS = {
    "workload",
    "nodes",
    "costs",
    "design",
    "seed",
    "upgrade",
    "contracts",
    "variant",
    "system",
    "database",
}


def settings_of(argument: Any) -> dict[str, list[Any]]:
    """The fields of a job's argument, of its costs, and of its nodes. The outermost of a name counts."""
    found: dict[str, list[Any]] = {}
    for parts in (getattr(argument, "nodes", ()), [getattr(argument, "costs", None)], [argument]):
        if isinstance(parts, Sequence) and parts and is_dataclass(parts[0]):
            names = {one.name for one in fields(parts[0])} - _NOT_SETTINGS
            found |= {name: [getattr(part, name) for part in parts] for name in names}
    return found


def with_setting(argument: Any, name: str, value: Any) -> Any:
    if name not in settings_of(argument):
        return argument
    if hasattr(argument, name):
        return replace(argument, **{name: value})
    if hasattr(argument.costs, name):
        return replace(argument, costs=replace(argument.costs, **{name: value}))
    return replace(argument, nodes=tuple(replace(node, **{name: value}) for node in argument.nodes))


def fitted(*claims: Claim) -> list[Claim]:
    return [replace(claim, basis="fitted") for claim in claims]


def ratio(after: Point, before: Point, metric: str = "throughput") -> Callable[[Data], float]:
    return lambda data: quotient(data[after][metric], data[before][metric])


def mean_ratio(after: str, before: str, places: Sequence[float]) -> Callable[[Data], float]:
    return lambda data: fmean(ratio((after, x), (before, x))(data) for x in places)


def value(point: Point, metric: str = "throughput") -> Callable[[Data], float]:
    return lambda data: float(data[point][metric])


def quotient(above: float, below: float) -> float:
    """A run too short to see anything gives no figure, and so agrees with nothing."""
    return above / below if below else nan
