"""Event logs as a walkthrough: checked, and then the events that led to the first rejection."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from eovkit.areas.table import LOG_RULES
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError
from eovkit.logs.check import Check, LogReport, check_logs
from eovkit.logs.reading import Line, NodeLine, Stream, in_turn, log_files, read_streams
from eovkit.logs.script import Rejection
from eovkit.viewer.display import Chip, Frame, Table, row, table
from eovkit.viewer.lanes import event_text
from eovkit.viewer.walkthrough import Verdict, Walkthrough

EVENTS_DRAWN = 120
_ITEMS_IN_A_FIELD, _OTHER_FACTS = 12, 5


def log_walkthrough(
    paths: Sequence[Path], channel: str | None, on_progress: Callable[[int, int], None]
) -> Walkthrough:
    streams = read_streams(log_files(paths), [])
    if outcomes := [stream.lines[0].path for stream in streams if stream.is_of_outcomes]:
        raise InputError(f"{outcomes[0]}: is a log of outcomes, which view does not draw. Use eovkit check-log.")
    channels = sorted({stream.channel for stream in streams})
    if channel is not None and channel not in channels:
        raise InputError(f"{paths[0]}: the logs have no channel {channel}, only {', '.join(channels)}")
    return report_walkthrough(streams, check_logs(paths, on_progress), channel)


def report_walkthrough(streams: Sequence[Stream], report: LogReport, channel: str | None) -> Walkthrough:
    """Draws the first check that was rejected, or else the longest."""
    checks = [check for check in report.checks if channel in (None, check.channel)]
    check = next((one for one in checks if one.rejection), max(checks, key=lambda one: one.events))
    rules = LOG_RULES[check.area]
    streams = [stream for stream in streams if (stream.prefix, stream.channel) == (rules.prefix, check.channel)]
    events = events_of(check, [stream for stream in streams if stream.node in check.nodes])
    first = max(len(events) - EVENTS_DRAWN, 0)
    last, rejected = len(events) - first - 1, check.rejection is not None
    panels = rules.panels(events, first, rejected, streams)
    frames = (
        Frame(f"{node}:{line.number} {event_text(line)}", (*drawn, fields_of(line)))
        for (node, line), drawn in zip(events[first:], panels, strict=True)
    )
    extent = f"the last {last + 1} of {len(events):,} events" if first else plural(len(events), "event")
    return Walkthrough(
        "rejected-log" if rejected else "log",
        subject_of(check),
        f"{check.area} log · {extent}{' up to the rejection' if rejected else ''}",
        verdict_on(check, report),
        frames,
        flags={last: "rejected"} if rejected else {},
        failing_step=last if rejected else None,
        opens_at=last,
    )


def events_of(check: Check, streams: Sequence[Stream]) -> list[NodeLine]:
    """In the order in which they were checked, as far as the rejected one."""
    logs = {stream.node: stream.lines for stream in streams}
    order = LOG_RULES[check.area].order(logs)
    if not (rejection := check.rejection):
        return order

    def is_rejected(event: NodeLine) -> bool:
        return (str(event[1].path), event[1].number) == (rejection.file, rejection.line)

    # An event that is rejected for its place may have none in the order.
    end = next((place for place, event in enumerate(order) if is_rejected(event)), len(order))
    return [*order[:end], *filter(is_rejected, in_turn(logs))]


def subject_of(check: Check) -> str:
    return f"{', '.join(check.nodes)} on {check.channel}"


def verdict_on(check: Check, report: LogReport) -> Verdict:
    others = [
        ("also", f"{subject_of(one)}: {one.rejection or 'accepted'}")
        for one in sorted(report.checks, key=lambda one: one.rejection is None)
        if one is not check
    ]
    others += [("note", note) for note in report.notes]
    if len(others) > _OTHER_FACTS:
        others[_OTHER_FACTS:] = [("also", f"{len(others) - _OTHER_FACTS:,} more, which check-log lists")]
    if not (rejection := check.rejection):
        return Verdict("good", f"The specs allow all {plural(check.events, 'event')}", others)
    headline = f"Rejected: {rejection.event} is no step of {rejection.action}"
    return Verdict(
        "bad", headline, [("where", f"{rejection.file}:{rejection.line}"), *reasons(rejection), *others]
    )


def reasons(rejection: Rejection) -> Iterator[tuple[str, str]]:
    if rejection.field:
        yield from [("field", rejection.field), ("spec", str(rejection.allowed)), ("log", str(rejection.logged))]
    else:
        yield "why", f"this does not hold: {rejection.condition}"


def fields_of(line: Line[Any]) -> Table:
    """The line as it was logged, for what the drawing leaves out."""

    def chips(value: Any) -> list[Chip]:
        if isinstance(value, dict):
            items = [f"{name} {compact(item)}" for name, item in value.items()]
        elif isinstance(value, list | tuple) and not all(isinstance(item, int) for item in value):
            items = list(map(compact, value))
        else:
            return [Chip(compact(value))]
        more = [Chip(f"{len(items) - _ITEMS_IN_A_FIELD:,} more", "faint")] * (len(items) > _ITEMS_IN_A_FIELD)
        return [Chip(item, "plain") for item in items[:_ITEMS_IN_A_FIELD]] + more

    fields = msgspec.to_builtins(line.event, order="deterministic")
    rows = (row(name, chips(value)) for name, value in fields.items() if name not in ("event", "channel"))
    return table(f"Line {line.number} of {line.path.name}", ["field", "logged"], rows, wide=True)


def compact(value: Any) -> str:
    """A digest is cut to its first digits."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return re.sub(r"\b([0-9a-f]{8})[0-9a-f]{8,}\b", r"\1…", text)
