"""A trace in a few lines, or as a walkthrough: its states drawn by its area, and what its replay says of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from eovkit.areas.table import VARIANTS, area_of, load_variant
from eovkit.checking.itf import Trace
from eovkit.checking.values import Record, State, Value, format_value
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError, StepError
from eovkit.replay.player import ReplayReport, play, require_in_force, variant_named_in
from eovkit.viewer.display import Chip, Frame, Row, Table, row, table
from eovkit.viewer.walkthrough import Verdict, Walkthrough

_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError, StepError)
_DEEPEST, _SHORT, _LONGEST_QUOTED = 3, 60, 160
_ACTION_VARIABLES = ("mbt::actionTaken", "action_taken", "action")


class UnknownShape(InputError):
    """The trace's variables are not those of eovkit's specs."""


def summarise(trace: Trace) -> list[str]:
    try:
        return area_of(trace).summarise(trace)
    except (LookupError, TypeError, ValueError, AttributeError, StepError):
        # An edited spec may have other variables.
        return [f"{name} = {format_value(value)}" for name, value in trace.states[-1].items()]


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
        generic_frames(trace) if generic else protocol_frames(trace, REFERENCE),
        loop=trace.loop,
    )
    if origin and origin.violates:
        verdict = Verdict(
            "bad", f"Breaks {origin.violates}", [("replay", "none, as the spec is not one of eovkit's")]
        )
        run = replace(run, kind="counterexample", verdict=verdict, failing_step=last, flags={last: "broken"})
    return with_lasso(run if generic else with_replay(run, trace, variant), last)


def with_replay(run: Walkthrough, trace: Trace, variant: str | None) -> Walkthrough:
    assert trace.origin
    name, report = variant or trace.origin.variant or "reference", ReplayReport()
    player = "the reference" if name.lower() == "reference" else f"the variant {name}"
    if not variant and name not in ("reference", *VARIANTS):
        fact = ("replay", f"none: give {player} with --variant")
        headline = run.verdict.headline if trace.origin.violates else "Not replayed"
        run = replace(run, verdict=Verdict(run.verdict.tone, headline, [fact]))
        return with_departure(run, trace) if trace.origin.violates else run
    chosen = load_variant(variant) if variant else variant_named_in(trace)
    run = replace(run, frames=protocol_frames(trace, chosen))
    report.not_in_force = chosen.hooks if variant else set()
    try:
        mismatch = play(trace, chosen, report)
    except InputError as error:
        raise UnknownShape(str(error)) from None
    if mismatch:
        headline = f"Replay on {player} parts from the spec at step {mismatch.step}, {mismatch.action}"
        facts = [("field", mismatch.field), ("spec", mismatch.expected), ("Python", mismatch.actual)]
        facts += [("trace", f"breaks {trace.origin.violates} in the spec")] if trace.origin.violates else []
        verdict, flags = Verdict("bad", headline, facts), run.flags | {mismatch.step: "mismatch"}
        return replace(run, kind="mismatch", verdict=verdict, failing_step=mismatch.step, flags=flags)
    require_in_force(report)
    if report.forks:
        facts = [("how", report.forks[0].symptom), ("replay", f"{player} goes wrong in the same way")]
        return with_departure(replace(run, verdict=Verdict("bad", run.verdict.headline, facts)), trace)
    return replace(run, verdict=Verdict("good", f"Replay on {player} matches the spec at every step"))


def with_departure(run: Walkthrough, trace: Trace) -> Walkthrough:
    """Adds the first step at which the wrong rule shows, which may be long before the harm that it does."""
    assert trace.origin
    try:
        parting = play(trace, REFERENCE, ReplayReport())
    except InputError as error:
        raise UnknownShape(str(error)) from None
    if not parting or parting.field == trace.origin.violates:
        return run
    if parting.field == "action":
        how = f"the reference would have {parting.actual}"
    elif len(parting.expected) + len(parting.actual) <= _LONGEST_QUOTED:
        how = f"{parting.field} is {parting.expected}, where the reference has {parting.actual}"
    else:
        how = f"{parting.field} is not what the reference has"
    facts = [*run.verdict.facts]
    facts.insert(-1, ("departs", f"first at step {parting.step}, {parting.action}: {how}"))
    verdict, flags = Verdict("bad", run.verdict.headline, facts), {parting.step: "departs"} | run.flags
    return replace(run, verdict=verdict, flags=flags, departure=parting.step)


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


def protocol_frames(trace: Trace, variant: Variant) -> Iterator[Frame]:
    try:
        yield from frames_of(trace, variant)
    except _MISSHAPEN as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise UnknownShape(
            f"{trace.name}: {misshapen_part(trace)} is not as in eovkit's specs: {cause}"
        ) from error


def frames_of(trace: Trace, variant: Variant) -> Iterator[Frame]:
    area = area_of(trace)
    drawing = area.panels(trace, variant)
    for step, state in enumerate(trace.states):
        yield Frame(area.describe_action(state["action"]), tuple(drawing.panels(step, state)))


def misshapen_part(trace: Trace) -> str:
    """The first state that cannot be drawn, and the variable whose earlier value would mend that."""

    def can_draw(state: State) -> bool:
        try:
            return bool(list(frames_of(replace(trace, states=[state]), REFERENCE)))
        except _MISSHAPEN:
            return False

    for step, state in enumerate(trace.states):
        if not can_draw(state):
            neighbour = trace.states[step - 1]
            mended = (name for name in state if can_draw(state | {name: neighbour.get(name)}))
            return next((f"state {step}, variable {name}," for name in mended), f"state {step}")
    return "the trace"


# A trace of any other spec: its variables, taken apart as far as helps to see what changed


def variables_table(state: State) -> Table:
    rows = (one for name, value in state.items() for one in rows_of(name, value, 0))
    return table("Variables", ["name", "value"], rows, wide=True)


def rows_of(path: str, value: Value, depth: int) -> Iterator[Row]:
    text = format_value(value)
    if isinstance(value, frozenset) and value:
        members = (Chip(member, "plain") for member in sorted(map(format_value, value)))
        yield row(path, [Chip("{", "faint"), *members, Chip("}", "faint")])
    elif isinstance(value, dict) and value and depth < (_DEEPEST if len(text) > _SHORT else 1):
        for key in sorted(value, key=lambda key: (0, key) if isinstance(key, int) else (1, format_value(key))):
            selector = f".{key}" if isinstance(value, Record) else f"[{format_value(key)}]"
            yield from rows_of(path + selector, value[key], depth + 1)
    elif isinstance(value, tuple) and depth < _DEEPEST and len(text) > _SHORT:
        for index, item in enumerate(value, start=1):
            yield from rows_of(f"{path}[{index}]", item, depth + 1)
    else:
        yield row(path, text)


def generic_title(states: Sequence[State], step: int) -> str:
    """The action, where a tool has recorded one, or else the variables that changed."""
    state = states[step]
    if not step:
        return "Init"
    for name in _ACTION_VARIABLES:
        if isinstance(state.get(name), str):
            return str(state[name])
    return ", ".join(name for name in state if state[name] != states[step - 1].get(name)) or "no change"
