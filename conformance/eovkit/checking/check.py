"""Checks models with TLC, and compares each outcome with the expected one."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from eovkit.checking.itf import Trace
from eovkit.checking.models import HOLDS, Model
from eovkit.checking.states import StateReader
from eovkit.checking.tlc import run_tlc, workspace
from eovkit.checking.tlc_output import Output
from eovkit.checking.tools import tlc_jar
from eovkit.ledger.errors import InputError

Result = TypeVar("Result")


@dataclass(frozen=True)
class CheckResult:
    model: Model
    outcome: str
    """Either "holds" or the name of the violated property."""
    distinct_states: int | None
    """None for random walks, which do not count them."""
    seconds: float
    tool: str
    counterexample: Trace | None

    @property
    def as_expected(self) -> bool:
        return self.outcome == self.model.expected


def check_model(model: Model) -> CheckResult:
    started = time.monotonic()
    with workspace(model) as folder:
        if model.walks:
            options = ("-simulate", f"num={model.walks}", "-depth", str(model.depth), "-seed", "0")
            output = run_tlc(model, folder, model.configuration(exhaustive=False), *options)
        else:
            workers = str(cores() if wants_all_cores(model) else 1)
            # By default TLC also looks for cycles now and then, and what it finds first depends on the clock.
            search = ("-workers", workers, "-lncheck", "final")
            output = run_tlc(model, folder, model.configuration(), *search, brief=is_small(model))
            if output.violated is None and not output.distinct_states:
                raise InputError(f"{model.folder}: model {model.name} has no state, so it checks nothing")
    trace = counterexample_in(output, model)
    outcome = trace.origin.violates if trace and trace.origin else HOLDS
    return CheckResult(model, outcome, output.distinct_states, time.monotonic() - started, output.version, trace)


def check_models(models: Sequence[Model]) -> Iterator[CheckResult]:
    """Small models run side by side, and then the large ones in turn."""
    yield from side_by_side(check_model, [model for model in models if not wants_all_cores(model)])
    yield from map(check_model, filter(wants_all_cores, models))


def side_by_side(run: Callable[[Model], Result], models: Sequence[Model]) -> Iterator[Result]:
    tlc_jar()  # fetch it once, before the threads want it
    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(run, models)
    finally:
        pool.shutdown(cancel_futures=True)


def counterexample_in(output: Output, model: Model) -> Trace | None:
    if output.violated is None:
        return None
    reader = StateReader(model)
    violates = output.violated or model.liveness or "a temporal property"
    return reader.trace(model.name, [reader.read(text) for text in output.states], violates, output.loop)


def cores() -> int:
    return os.cpu_count() or 1


def is_small(model: Model) -> bool:
    return not model.deep and (model.expected != HOLDS or (model.states is not None and model.states < 5_000))


def wants_all_cores(model: Model) -> bool:
    """One worker finds the same counterexample every time, and TLC's liveness check is safest on one."""
    searches_all = model.expected == HOLDS and not model.liveness and not model.walks
    return searches_all and (model.states is None or model.states > 100_000)
