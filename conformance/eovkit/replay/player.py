"""Plays traces on the reference, and compares the whole projected state after every step."""

import re
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from eovkit.areas.table import VARIANTS, area_of
from eovkit.checking.files import files_under
from eovkit.checking.itf import Trace, is_trace, read_trace
from eovkit.checking.models import load_models
from eovkit.checking.values import Map, State, Value, format_value
from eovkit.drivers.variant import REFERENCE, Replayed, Variant
from eovkit.ledger.errors import InputError, StepError

_MISSING = object()
# These only steer a model, or are compared by way of what follows from them.
_NEVER_COMPARED = {"action", "cue", "budget", "serial", "extracted"}
_READS_TRACES = re.compile(r"eovkit\.(replay\.player|areas\.\w+\.(replay|panels))")


@dataclass(frozen=True)
class Mismatch:
    """`expected` is the spec's value and `actual` the reference's, both in TLA+ notation."""

    trace: str
    step: int
    action: str
    field: str
    expected: str
    actual: str


@dataclass(frozen=True)
class Fork:
    """A counterexample that played to its end, and how the Python went wrong there."""

    trace: str
    violates: str
    symptom: str


@dataclass
class ReplayReport:
    traces: int = 0
    steps: int = 0
    mismatches: list[Mismatch] = field(default_factory=list)
    forks: list[Fork] = field(default_factory=list)
    actions: Counter[str] = field(default_factory=Counter)
    edge_kinds: set[str] = field(default_factory=set)
    not_compared: set[str] = field(default_factory=set)
    """The variables that an edited spec adds, and the variant does not give."""
    not_in_force: set[str] = field(default_factory=set)
    """The parts of the variant given that no step ran. Of those, the replay says nothing."""
    _transitions: set[int] = field(default_factory=set, repr=False)

    @property
    def distinct_transitions(self) -> int:
        """Counted by hash, so if anything too few."""
        return len(self._transitions)


def replay_paths(paths: Iterable[Path | str], variant: Variant | None = None) -> ReplayReport:
    """Replay trace files, and the traces anywhere under folders.

    Without a `variant`, each plays on the wrong variant that it names, or else on the reference.
    """
    return replay_traces(map(read_trace, trace_files(map(Path, paths))), variant)


def trace_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif files := files_under(path, ".itf.json", is_trace):
            yield from files
        else:
            raise InputError(f"{path}: holds no *.itf.json trace")


def replay_traces(traces: Iterable[Trace], variant: Variant | None = None) -> ReplayReport:
    report = ReplayReport(not_in_force=variant.hooks if variant else set())
    for trace in traces:
        if len(trace.states) < 2:
            raise InputError(f"{trace.name}: has no step to replay")
        report.traces += 1
        if mismatch := play(trace, variant or variant_named_in(trace), report):
            report.mismatches.append(mismatch)
    if not report.traces:
        raise InputError("there is no trace to replay")
    if report.mismatches:
        report.not_in_force.clear()  # a trace that is cut short does not show what it would have run
    return report


def variant_named_in(trace: Trace) -> Variant:
    if not trace.origin or not trace.origin.variant:
        return REFERENCE
    if trace.origin.variant not in VARIANTS:
        raise InputError(f"{trace.name}: is for the variant {trace.origin.variant}. Give that one with --variant.")
    return VARIANTS[trace.origin.variant]


def play(trace: Trace, variant: Variant, report: ReplayReport) -> Mismatch | None:
    step, action, area = 0, "Init", area_of(trace)
    added = [name for name in variant.variables if name in trace.states[0]]
    try:
        with variant.in_force() as in_force:
            driver = area.driver(trace.states[0], trace.origin.constants if trace.origin else {}, variant)
            for step, state in enumerate(trace.states):
                if step:
                    action = area.describe_action(state["action"])
                    driver.perform(state["action"])
                    report.steps += 1
                expected, projected = state | driver.derive(state), driver.project()
                for name, actual in projected.items():
                    if actual != expected[name]:
                        return Mismatch(trace.name, step, action, *first_difference(name, expected[name], actual))
                for name in added:
                    actual = value_of(name, variant, driver.objects(projected))
                    if format_value(actual) != format_value(state[name]):
                        return Mismatch(trace.name, step, action, *first_difference(name, state[name], actual))
        report.not_compared |= trace.states[0].keys() - projected.keys() - _NEVER_COMPARED - {*added}
        count_coverage(trace.states, "edges" in projected, report)
    except StepError as refusal:
        return Mismatch(trace.name, step, action, "action", "enabled", f"refused: {refusal}")
    except UnusableVariable:
        raise
    except Exception as error:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        if not _READS_TRACES.fullmatch(frame.f_globals.get("__name__", "")):
            # It is the code under test that failed, and not the reading of the trace.
            raised = f"{type(error).__name__} at {frame.f_code.co_filename}:{line}: {error}"
            return Mismatch(trace.name, step, action, "action", "enabled", raised)
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{trace.name}: state {step} is not one of eovkit's specs: {cause}") from error

    if violates := trace.origin and trace.origin.violates:
        if violates not in shipped_properties():
            with variant.in_force():
                symptom = driver.describe_failure(violates) or "its state is the spec's after every step"
        elif not (symptom := driver.describe_failure(violates)):
            return Mismatch(trace.name, step, action, violates, "violated", "no fork, stall or leak")
        elif variant is REFERENCE:
            return Mismatch(trace.name, step, action, violates, "kept by the reference", symptom)
        report.forks.append(Fork(trace.name, violates, symptom))
    report.not_in_force -= {*driver.parts, *in_force.called, *(f"variables.{name}" for name in added)}
    return None


@cache
def shipped_properties() -> set[str | None]:
    """Python can tell whether it breaks these. A user's own is broken by any run with the same states."""
    return {name for one in load_models() for name in (*one.invariants, *one.properties, one.liveness)}


class UnusableVariable(InputError):
    """The variant is at fault, and not the trace."""


def value_of(name: str, variant: Variant, objects: Replayed) -> Value:
    def in_spec_terms(value: object) -> Value:
        if isinstance(value, int | str):
            return value
        if isinstance(value, Mapping):
            return Map({in_spec_terms(key): in_spec_terms(part) for key, part in value.items()})
        if isinstance(value, Set | list | tuple):
            return (frozenset if isinstance(value, Set) else tuple)(map(in_spec_terms, value))
        kinds = "a bool, int, str, set, list, tuple or dict"
        raise UnusableVariable(f"the variant's variable {name} holds {value!r:.100}, and TLA+ needs {kinds}")

    return in_spec_terms(variant.variables[name](objects))


def require_in_force(report: ReplayReport) -> None:
    if report.not_in_force:
        raise InputError(
            f"no step of what was replayed runs the variant's {' or '.join(sorted(report.not_in_force))}, so that "
            "is not checked. Replay traces that reach it."
        )


def first_difference(path: str, expected: Value, actual: Value) -> tuple[str, str, str]:
    """The innermost field in which two values differ, and the two values there."""
    parts: list[tuple[str, Value, Value]] = []
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in sorted(expected.keys() | actual.keys(), key=format_value):
            selector = f".{key}" if isinstance(key, str) else f"[{format_value(key)}]"
            parts.append((selector, expected.get(key, _MISSING), actual.get(key, _MISSING)))
    elif type(expected) is tuple and type(actual) is tuple and len(expected) == len(actual):
        parts = [(f"[{index}]", *pair) for index, pair in enumerate(zip(expected, actual, strict=True), start=1)]
    for selector, left, right in parts:
        if left != right:
            return first_difference(path + selector, left, right)
    left, right = ("nothing" if value is _MISSING else format_value(value) for value in (expected, actual))
    return path, left, right


def count_coverage(states: list[State], has_edges: bool, report: ReplayReport) -> None:
    hashes: dict[str, int] = {}
    for index, state in enumerate(states):
        if index:
            report.actions[state["action"]["name"]] += 1
            report._transitions.add(hash((*hashes.values(), state["action"])))
        report.edge_kinds.update(edge["kind"] for edge in (state["edges"] if has_edges else ()))
        for name in sorted(state.keys() - {"action"}):
            if not index or state[name] is not states[index - 1][name]:
                hashes[name] = hash(state[name])
