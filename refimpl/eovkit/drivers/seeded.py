"""Runs the pipeline on one thread, in an order of steps that a seed picks."""

from collections.abc import Callable, Generator, Iterable
from functools import partial
from random import Random

from eovkit.ledger.errors import StepError
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.validation.pipeline import Pipeline

_STEPS_PER_CHANGE_OF_ODDS = 40


def run_scheduled(
    pipeline: Pipeline, blocks: Iterable[Block], workers: int, lookahead: int, seed: int
) -> Generator[BlockOutcome, None, None]:
    """Races need one actor to fall far behind, so the odds of each kind of step change now and then."""
    random, source = Random(seed), iter(blocks)
    upcoming = next(source, None)
    odds: dict[str, float] = {}

    def deliver() -> None:
        nonlocal upcoming
        if upcoming:
            pipeline.deliver(upcoming)
        upcoming = next(source, None)

    while upcoming or not pipeline.is_idle():
        steps = enabled_steps(pipeline, workers, random)
        if upcoming and len(pipeline.inbox) < lookahead:
            steps.append(("deliver", deliver))
        if not steps:
            raise StepError(f"the pipeline is stuck before block {pipeline.store.height}")
        if random.randrange(_STEPS_PER_CHANGE_OF_ODDS) == 0:
            odds.clear()
        weights = [odds.get(name) or odds.setdefault(name, 0.01 + random.random() ** 3) for name, _ in steps]
        outcome = random.choices(steps, weights)[0][1]()
        if isinstance(outcome, BlockOutcome):
            yield outcome


def enabled_steps(pipeline: Pipeline, workers: int, random: Random) -> list[tuple[str, Callable[[], object]]]:
    """Each step that may come next. Of the ready transactions, one stands for all."""
    steps: list[tuple[str, Callable[[], object]]] = [
        (job.due, partial(getattr(pipeline, job.due), job)) for job in pipeline.jobs.values()
    ]
    if pipeline.graph.ready and len(pipeline.jobs) < workers:
        steps.append(("claim", lambda: pipeline.claim(random.choice(pipeline.graph.ready))))
    if pipeline.can_extract():
        steps.append(("extract", pipeline.extract))
    if pipeline.can_commit():
        steps.append(("commit", pipeline.commit))
    if pipeline.can_clean_up():
        steps.append(("clean_up", pipeline.clean_up))
    return steps
