"""Checks some event logs: a channel's orderers together, each peer on its own, and then that they agree."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Lock

from eovkit.checking.locations import SPEC
from eovkit.checking.logs.agreement import disagreements
from eovkit.checking.logs.deferral import deferral_script
from eovkit.checking.logs.following import follow
from eovkit.checking.logs.ordering import ordering_script
from eovkit.checking.logs.organisation import Testimony
from eovkit.checking.logs.pipeline import pipeline_script
from eovkit.checking.logs.reading import Stream, log_files, read_streams
from eovkit.checking.logs.script import Rejection, Script
from eovkit.checking.logs.segments import SEGMENT_BYTES
from eovkit.checking.logs.settled import Chain
from eovkit.checking.tools import tlc_jar
from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_text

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
    scripts, testimonies = scripts_for(streams)
    rejections = follow_all(scripts, progress, segment_bytes, notes)
    for name, testimony in testimonies.items():
        if count := len(testimony.unmatched):
            notes.append(f"{name}: votes from peers whose logs are not given were taken on trust: {count:,}")
    idle = (stream for stream in streams if all(line.name.endswith(".start") for line in stream.lines))
    notes += [f"{stream.node} on {stream.channel}: its log has no events but starts" for stream in idle]
    return LogReport(list(checks_of(scripts, rejections, streams)), list(dict.fromkeys(notes)))


def checks_of(
    scripts: Sequence[Script], rejections: Sequence[Rejection | None], streams: Sequence[Stream]
) -> Iterator[Check]:
    """A log that its spec rejects is no witness against another."""
    rejected = {
        (one.channel, node) for one, no in zip(scripts, rejections, strict=True) if no for node in one.nodes
    }
    witnesses = (stream for stream in streams if (stream.channel, stream.node) not in rejected)
    found = {group[0].channel: disagreements(group) for group in grouped(witnesses, lambda one: one.channel)}
    for script, rejection in zip(scripts, rejections, strict=True):
        area = "sparse" if script.area == "commit" else script.area
        own = (found.get(script.channel, {}).get((node, area)) for node in script.nodes)
        first = rejection or next(filter(None, own), None)
        yield Check(script.area, script.channel, script.nodes, script.events, first)


def scripts_for(streams: Sequence[Stream]) -> tuple[list[Script], dict[str, Testimony]]:
    scripts, testimonies = [], {}
    for channel in grouped(streams, lambda stream: stream.channel):
        chain = Chain(channel)
        if orderers := [stream for stream in channel if stream.area == "ordering"]:
            scripts.append(ordering_script(orderers))
        scripts += [pipeline_script(stream, chain) for stream in channel if stream.area == "pipeline"]
        sparse = [stream for stream in channel if stream.area == "sparse"]
        for peers in grouped(sparse, lambda stream: stream.lines[0].event.organisation):
            start = peers[0].lines[0].event
            testimony = testimonies[f"{start.organisation} on {start.channel}"] = Testimony(peers)
            scripts += [deferral_script(stream, chain, testimony) for stream in peers]
    return scripts, testimonies


def grouped(streams: Iterable[Stream], by: Callable[[Stream], Hashable]) -> list[list[Stream]]:
    groups: dict[Hashable, list[Stream]] = {}
    for stream in streams:
        groups.setdefault(by(stream), []).append(stream)
    return list(groups.values())


def follow_all(
    scripts: Sequence[Script], progress: Callable[[int, int], None], segment_bytes: int, notes: list[str]
) -> list[Rejection | None]:
    tlc_jar()  # fetched once, and not by each thread
    modules = {path.stem: read_text(path) for path in SPEC.rglob("*.tla")}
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
