"""A trace as a walkthrough: its states drawn by area, and what its replay says of it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from eovkit.checking.itf import Trace
from eovkit.checking.values import State
from eovkit.faults.catalog import VARIANTS, load_variant
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError, StepError
from eovkit.replay.areas import area_of, as_told
from eovkit.replay.player import ReplayReport, play, require_in_force, variant_named_in
from eovkit.replay.story import describe_action
from eovkit.viewer.areas.chain import ValidationArea
from eovkit.viewer.areas.generic import generic_title, variables_table
from eovkit.viewer.areas.ordering import OrderingArea
from eovkit.viewer.areas.pipeline import PipelineArea
from eovkit.viewer.areas.relay import RelayArea
from eovkit.viewer.areas.sparse import SparseArea
from eovkit.viewer.display import Frame, Panel
from eovkit.viewer.walkthrough import Verdict, Walkthrough


class Area(Protocol):
    """It is asked for each step in turn."""

    def panels(self, step: int, state: State) -> Iterator[Panel]: ...


_AREAS: dict[str, Callable[[Trace], Area]] = {
    "ordering": OrderingArea,
    "sparse-block": RelayArea,
    **dict.fromkeys(("commit", "snapshot", "system"), SparseArea),
    "pipeline": PipelineArea,
    "validation": ValidationArea,
}
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError, StepError)


class UnknownShape(InputError):
    """The trace's variables are not those of eovkit's specs."""


def trace_walkthrough(trace: Trace, variant: str | None, about: str = "", generic: bool = False) -> Walkthrough:
    if not trace.states:
        raise InputError(f"{trace.name}: has no state")
    last, origin = len(trace.states) - 1, trace.origin
    if trace.loop is not None and not 0 <= trace.loop <= last:
        raise InputError(f"{trace.name}: loops to state {trace.loop}, and has only states 0 to {last}")
    generic = generic or origin is None
    if generic and variant:
        raise InputError(f"{trace.name}: is no trace of eovkit's specs, so no variant can replay it")

    source = [about, f"{origin.area} trace" if origin else "ITF trace", plural(last, "step")]
    run = Walkthrough(
        "trace",
        Path(trace.name).name.removesuffix(".itf.json"),
        " · ".join(filter(None, source)),
        Verdict("plain", "Not replayed: it is no trace of eovkit's specs"),
        generic_frames(trace) if generic else protocol_frames(trace),
        loop=trace.loop,
    )
    if origin and origin.violates:
        verdict = Verdict(
            "bad", f"Breaks {origin.violates}", [("replay", "none, as the spec is not one of eovkit's")]
        )
        run = replace(run, kind="counterexample", verdict=verdict, telling_step=last, flags={last: "broken"})
    return with_lasso(run if generic else replayed(run, trace, variant), last)


def replayed(run: Walkthrough, trace: Trace, variant: str | None) -> Walkthrough:
    assert trace.origin
    name, report = variant or trace.origin.variant or "reference", ReplayReport()
    player = "the reference" if name.lower() == "reference" else f"the variant {name}"
    if not variant and name not in ("reference", *VARIANTS):
        fact = ("replay", f"none: give {player} with --variant")
        headline = run.verdict.headline if trace.origin.violates else "Not replayed"
        return replace(run, verdict=Verdict(run.verdict.tone, headline, [fact]))
    chosen = load_variant(variant) if variant else variant_named_in(trace)
    report.not_in_force = chosen.parts if variant else set()
    try:
        mismatch = play(trace, chosen, report)
    except InputError as error:
        raise UnknownShape(str(error)) from None
    if mismatch:
        headline = f"Replay on {player} parts from the spec at step {mismatch.step}, {mismatch.action}"
        facts = [("field", mismatch.field), ("spec", mismatch.expected), ("Python", mismatch.actual)]
        facts += [("trace", f"breaks {trace.origin.violates} in the spec")] if trace.origin.violates else []
        verdict, flags = Verdict("bad", headline, facts), run.flags | {mismatch.step: "mismatch"}
        return replace(run, kind="mismatch", verdict=verdict, telling_step=mismatch.step, flags=flags)
    require_in_force(report)
    if report.forks:
        facts = [("how", report.forks[0].symptom), ("replay", f"{player} goes wrong in the same way")]
        return replace(run, verdict=Verdict("bad", run.verdict.headline, facts))
    return replace(run, verdict=Verdict("good", f"Replay on {player} matches the spec at every step"))


def with_lasso(run: Walkthrough, last: int) -> Walkthrough:
    if run.loop is None:
        return run
    fate = (
        f"it stays at step {last}" if run.loop == last else f"after step {last} it goes back to step {run.loop},"
    )
    verdict = Verdict(run.verdict.tone, run.verdict.headline, [*run.verdict.facts, ("lasso", f"{fate} for ever")])
    flag = ", ".join(filter(None, [run.flags.get(run.loop), "loop"]))
    return replace(run, verdict=verdict, flags=run.flags | {run.loop: flag})


def generic_frames(trace: Trace) -> Iterator[Frame]:
    for step, state in enumerate(trace.states):
        try:
            yield Frame(generic_title(trace.states, step), (variables_table(state),))
        except (RecursionError, ValueError):
            raise InputError(f"{trace.name}: state {step} has a value too large or deep to print") from None


def protocol_frames(trace: Trace) -> Iterator[Frame]:
    try:
        yield from frames_of(trace)
    except _MISSHAPEN as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise UnknownShape(f"{trace.name}: {fault_in(trace)} is not as in eovkit's specs: {cause}") from error


def frames_of(trace: Trace) -> Iterator[Frame]:
    area = _AREAS[name := area_of(trace)](trace)
    for step, state in enumerate(trace.states):
        yield Frame(describe_action(state["action"]), tuple(area.panels(step, as_told(name, state))))


def fault_in(trace: Trace) -> str:
    """The first state that cannot be drawn, and the variable whose earlier value would mend that."""

    def can_draw(state: State) -> bool:
        try:
            return bool(list(frames_of(replace(trace, states=[state]))))
        except _MISSHAPEN:
            return False

    for step, state in enumerate(trace.states):
        if not can_draw(state):
            neighbour = trace.states[step - 1]
            mended = (name for name in state if can_draw(state | {name: neighbour.get(name)}))
            return next((f"state {step}, variable {name}," for name in mended), f"state {step}")
    return "the trace"
