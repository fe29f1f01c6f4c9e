"""Checks some logs. Of steps: a channel's orderers together, each peer on its own, and then that they agree."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Lock

from eovkit.areas.table import LOG_RULES
from eovkit.checking.tlc import tlc_jar
from eovkit.ledger.errors import InputError
from eovkit.logs.agreement import disagreements
from eovkit.logs.following import SEGMENT_BYTES, follow, spec_modules
from eovkit.logs.outcomes.check import Unchecked, check_outcomes
from eovkit.logs.reading import Stream, grouped, log_files, read_streams
from eovkit.logs.script import Rejection, Script

_MOST_RUNS_AT_ONCE = 4


@dataclass(frozen=True)
class Check:
    area: str
    channel: str
    nodes: tuple[str, ...]
    events: int
    rejection: Rejection | None


@dataclass(frozen=True)
class LogReport:
    checks: list[Check]
    notes: list[str]
    """What was left out, or taken on trust for want of a log, and what TLC warned of."""
    unchecked: list[Unchecked] = field(default_factory=list)
    """What logs of outcomes claim, and give no means to check."""

    @property
    def events(self) -> int:
        return sum(check.events for check in self.checks)

    @property
    def rejections(self) -> list[Rejection]:
        return [check.rejection for check in self.checks if check.rejection]

    @property
    def accepted(self) -> bool:
        return not self.rejections


def check_logs(
    paths: Iterable[Path | str],
    progress: Callable[[int, int], None] = lambda done, total: None,
    segment_bytes: int = SEGMENT_BYTES,
) -> LogReport:
    """Check log files, and the logs anywhere under folders."""
    notes: list[str] = []
    streams = read_streams(log_files(map(Path, paths)), notes)
    if all(line.name.endswith(".start") for stream in streams for line in stream.lines):
        raise InputError(f"{streams[0].lines[0].path}: the logs have no events but starts")
    outcomes = [stream for stream in streams if stream.is_of_outcomes]
    steps = [stream for stream in streams if not stream.is_of_outcomes]
    checks = check_steps(steps, progress, segment_bytes, notes) if steps else []
    verdicts, unchecked = check_outcomes(outcomes, progress, segment_bytes, notes) if outcomes else ([], [])
    checks += [Check(one.prefix, one.channel, (one.node,), len(one.lines), found) for one, found in verdicts]
    return LogReport(checks, list(dict.fromkeys(notes)), unchecked)


def check_steps(
    streams: Sequence[Stream], progress: Callable[[int, int], None], segment_bytes: int, notes: list[str]
) -> list[Check]:
    scripts = list(scripts_for(streams))
    rejections = follow_all(scripts, progress, segment_bytes, notes)
    notes += [note for script in scripts for note in script.notes()]
    idle = (stream for stream in streams if all(line.name.endswith(".start") for line in stream.lines))
    notes += [f"{stream.node} on {stream.channel}: its log has no events but starts" for stream in idle]
    return list(checks_of(scripts, rejections, streams))


def checks_of(
    scripts: Sequence[Script], rejections: Sequence[Rejection | None], streams: Sequence[Stream]
) -> Iterator[Check]:
    """A log that its spec rejects is no witness against another."""
    rejected = {
        (stream.channel, stream.node)
        for script, rejection in zip(scripts, rejections, strict=True)
        if rejection
        for stream in script.streams
    }
    witnesses = (stream for stream in streams if (stream.channel, stream.node) not in rejected)
    found = {group[0].channel: disagreements(group) for group in grouped(witnesses, lambda one: one.channel)}
    for script, rejection in zip(scripts, rejections, strict=True):
        channel, nodes = script.streams[0].channel, tuple(stream.node for stream in script.streams)
        own = (found.get(channel, {}).get((stream.node, stream.prefix)) for stream in script.streams)
        first = rejection or next(filter(None, own), None)
        yield Check(script.area, channel, nodes, script.events, first)


def scripts_for(streams: Sequence[Stream]) -> Iterator[Script]:
    for channel in grouped(streams, lambda stream: stream.channel):
        for rules in sorted(LOG_RULES.values(), key=lambda rules: rules.prefix):
            if own := [stream for stream in channel if stream.prefix == rules.prefix]:
                yield from rules.scripts(own, channel)


def follow_all(
    scripts: Sequence[Script], progress: Callable[[int, int], None], segment_bytes: int, notes: list[str]
) -> list[Rejection | None]:
    tlc_jar()  # fetched once, and not by each thread
    modules = spec_modules()
    done, total, lock, stop = 0, sum(script.events for script in scripts), Lock(), Event()

    def advance(events: int) -> None:
        nonlocal done
        with lock:
            done = min(done + events, total)
            progress(done, total)

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_RUNS_AT_ONCE))
    try:
        longest_first = sorted(range(len(scripts)), key=lambda index: -scripts[index].events)
        runs = {
            i: pool.submit(follow, scripts[i], modules, advance, stop, segment_bytes, notes) for i in longest_first
        }
        for run in wait(runs.values(), return_when=FIRST_EXCEPTION).done:
            run.result()
        return [runs[index].result() for index in range(len(scripts))]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
