"""Checks models with TLC, and compares each outcome with the expected one."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from eovkit.checking.itf import Trace
from eovkit.checking.models import HOLDS, Model
from eovkit.checking.searches import Search, plan_for
from eovkit.checking.states import StateReader
from eovkit.checking.tlc import (
    ONE_CORE,
    QUICK_START,
    TOP_SPEED,
    Output,
    run_tlc,
    share_classes,
    tlc_jar,
    workspace,
)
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
    warnings: tuple[str, ...] = ()
    """All that the checker warned of."""

    @property
    def as_expected(self) -> bool:
        return self.outcome == self.model.expected


def check_model(model: Model) -> CheckResult:
    if type(model) is not Model:
        raise InputError(f"{model.name} is no model for TLC. A theorem is for `check_theorems`.")
    started, plan = time.monotonic(), plan_for(model)
    outputs, trace = [], None
    for search in plan.searches:
        outputs.append(output := explore(model, search))
        if trace := counterexample_in(output, model, search):
            break
        require_full_search(model, output)
    if not trace and plan.any_behaviour and explore(model, plan.any_behaviour).violated is None:
        raise InputError(
            f"{model.place}: no behaviour of model {model.name} meets the fairness in {model.specification}, "
            "so its liveness would hold of nothing"
        )
    outcome = trace.origin.violates if trace and trace.origin else HOLDS
    warnings = tuple(dict.fromkeys(warning for output in outputs for warning in output.warnings))
    first, seconds = outputs[0], time.monotonic() - started
    return CheckResult(model, outcome, first.distinct_states, seconds, first.version, trace, warnings)


def explore(model: Model, search: Search, workers: int = 0, seconds: int = 0) -> Output:
    """Given `seconds`, TLC stops after so long, and may leave states unexplored."""
    workers = workers or (cores() if wants_all_cores(model) and not search.model.liveness else 1)
    tuning = [
        *(QUICK_START if is_small(model) else TOP_SPEED if workers > 1 else ONE_CORE),
        *[f"-Dtlc2.TLC.stopAfter={seconds}"] * (seconds > 0),
    ]
    with workspace(model) as folder:
        if model.walks:
            return run_search(search, folder, *walk_options(model), exhaustive=False, tuning=tuning)
        # By default TLC also looks for cycles now and then, and what it finds first depends on the clock.
        return run_search(search, folder, "-workers", str(workers), "-lncheck", "final", tuning=tuning)


def walk_options(model: Model) -> tuple[str, ...]:
    return ("-simulate", f"num={model.walks}", "-depth", str(model.depth), "-seed", "0")


def run_search(
    search: Search, folder: Path, *options: str, exhaustive: bool = True, tuning: Sequence[str] = TOP_SPEED
) -> Output:
    if search.wrapper:
        (folder / f"{search.model.module}.tla").write_text(search.wrapper, encoding="utf-8")
    return run_tlc(search.model, folder, search.model.configuration(exhaustive), *options, tuning=tuning)


def require_full_search(model: Model, output: Output) -> None:
    """TLC reports success after each of these."""
    if output.left_unchecked:
        cause = "is not checked in full"
    elif not output.initial_states:
        cause = "has no state, so it checks nothing"
    elif (output.generated_states or 0) <= output.initial_states:
        cause = "takes no step, so it checks nothing past its first states"
    elif output.unexplored_states:
        cause = f"stopped TLC with {output.unexplored_states:,} of its states still to explore"
    else:
        return
    warnings = "".join(f"\n  TLC warns: {warning}" for warning in output.warnings)
    raise InputError(f"{model.place}: model {model.name} {cause}{warnings}")


def check_models(models: Sequence[Model]) -> Iterator[CheckResult]:
    """Small models run side by side, and then the large ones in turn."""
    yield from side_by_side(check_model, [model for model in models if not wants_all_cores(model)])
    yield from map(check_model, filter(wants_all_cores, models))


def side_by_side(run: Callable[[Model], Result], models: Sequence[Model]) -> Iterator[Result]:
    tlc_jar()  # fetch it once, before the threads want it
    if len(models) > 15:
        share_classes()
    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(run, models)
    finally:
        pool.shutdown(cancel_futures=True)


def counterexample_in(output: Output, model: Model, search: Search) -> Trace | None:
    if output.violated is None:
        return None
    reader = StateReader(model, output.warnings)
    states = [reader.read(text) for text in output.states]
    return reader.trace(model.name, states, search.violated(output.violated), output.loop)


def cores() -> int:
    return os.cpu_count() or 1


def is_small(model: Model) -> bool:
    """Too small for Java's optimising compiler to earn back its time."""
    return not model.deep and (
        model.expected != HOLDS or 0 < model.walks <= 100 or 0 < (model.states or 0) < 25_000
    )


def wants_all_cores(model: Model) -> bool:
    """One worker finds the same counterexample every time, and TLC's liveness check is safest on one."""
    searches_all = model.expected == HOLDS and not model.liveness and not model.walks
    return searches_all and (model.states is None or model.states > 100_000)
