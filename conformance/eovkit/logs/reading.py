"""Reads event logs into streams: one node's events, for one area of one channel."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from msgspec import DecodeError, Raw, ValidationError, json

from eovkit.checking.files import TOO_DEEP, files_under, require_shallow
from eovkit.ledger.errors import InputError
from eovkit.logs.outcomes.events import OrdererOutcome, Outcome, PeerOutcome
from eovkit.node.events import peer_events
from eovkit.node.events.log import FORMAT, Event, Header
from eovkit.node.events.ordering_events import OrderingEvent
from eovkit.node.events.peer_events import PipelineEvent, SparseEvent
from eovkit.sparse.filters import Filter
from eovkit.storage.text import as_ascii

# The most that a check takes on. Past these, it would run out of memory or seem to hang.
MOST_BYTES = 2**30
MOST_LINE_BYTES = 2**26
MOST_CONTRACTS = 1_000
MOST_KEYS_IN_A_RANGE = 5_000
MOST_OPEN_TRANSACTIONS = 5_000
MOST_ENTRIES_SINCE_SNAPSHOT = 5_000
MOST_BLOCKS = 100_000


Kind = TypeVar("Kind", bound=Event, covariant=True)

_decode = json.Decoder(OrderingEvent | PipelineEvent | SparseEvent | PeerOutcome | OrdererOutcome).decode
_HEADER = re.compile(rb'\{(?=[^{}]*"format"\s*:)[^{}]*"node"\s*:')
_LOG = re.compile(_HEADER.pattern + rb'|\{[^{}]*"event"\s*:\s*"(ordering|pipeline|sparse|peer|orderer)\.')


class Line(NamedTuple, Generic[Kind]):
    event: Kind
    path: Path
    number: int

    @property
    def name(self) -> str:
        return str(self.event.__struct_config__.tag)

    def __str__(self) -> str:
        return f"{self.path}:{self.number}"


NodeLine: TypeAlias = tuple[str, Line[Any]]
"""A node's name, and a line of its log."""


@dataclass
class Stream:
    node: str
    prefix: str
    """What the names of its events begin with: ordering, pipeline or sparse, or for outcomes peer or orderer."""
    channel: str
    lines: list[Line[Any]] = field(default_factory=list)

    @property
    def is_of_outcomes(self) -> bool:
        return isinstance(self.lines[0].event, Outcome)


def is_log(head: bytes) -> bool:
    return bool(_LOG.match(as_ascii(head)))


def log_files(paths: Iterable[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        found = [path]
        if path.is_dir():
            found = files_under(path, ".jsonl", is_log)
        elif not path.exists():
            raise InputError(f"{path}: there is no such file or folder")
        if not found:
            raise InputError(f"{path}: holds no *.jsonl log")
        for file in found:
            files.setdefault(file.resolve(), file)
    if not files:
        raise InputError("there is no log to check")
    size = sum(file.stat().st_size for file in files)
    require_at_most(MOST_BYTES, size, "bytes in the logs", next(iter(files.values())))
    return list(files.values())


def read_streams(files: Iterable[Path], notes: list[str]) -> list[Stream]:
    streams: dict[tuple[str, str, str], Stream] = {}
    for path in files:
        texts = _texts(path, notes)
        node, before = _node_of(path, next(texts, None)), len(streams)
        for number, text in texts:
            line = Line(_event(text, f"{path}:{number}"), path, number)
            prefix = line.name.partition(".")[0]
            if (name := (node, prefix, line.event.channel)) not in streams:
                if line.name != f"{prefix}.start":
                    raise InputError(f"{line}: a channel's events must begin with {prefix}.start, not {line.name}")
                streams[name] = Stream(*name)
            elif (other := streams[name].lines[0].path) != path:
                raise InputError(
                    f"{path}: the node {node} has a log in {other} too. Give one run's logs at a time."
                )
            streams[name].lines.append(line)
        if len(streams) == before:
            raise InputError(f"{path}: the log has no events")
    return list(streams.values())


def _texts(path: Path, notes: list[str]) -> Iterator[tuple[int, bytes]]:
    size = 0
    with path.open("rb") as file:
        for number, raw in enumerate(iter(partial(file.readline, MOST_LINE_BYTES + 1), b""), start=1):
            if len(raw) > MOST_LINE_BYTES:
                raise InputError(f"{path}:{number}: check-log takes lines of at most {MOST_LINE_BYTES:,} bytes")
            size += len(raw)  # a pipe has no size to check beforehand
            require_at_most(MOST_BYTES, size, "bytes in the log", path)
            if number == 1 and raw.startswith((b"\xff\xfe", b"\xfe\xff")):
                raise InputError(f"{path}:1: the log is in UTF-16. Save it as UTF-8.")
            text = raw.removeprefix(BOM_UTF8).strip()
            if number > 1 and not raw.endswith(b"\n") and _is_torn(text):
                notes.append(f"{path}:{number}: the last line is cut off, as by a kill, and was left out")
            elif text:
                yield number, text


def _is_torn(text: bytes) -> bool:
    try:
        json.decode(text.rstrip(b"\0"), type=Raw)
    except (DecodeError, RecursionError) as error:
        return text.startswith(b"{") and "truncated" in str(error)
    return False


def _node_of(path: Path, first: tuple[int, bytes] | None) -> str:
    if first is None:
        raise InputError(f"{path}: the log is empty")
    number, text = first
    try:
        header = json.decode(text, type=Header)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        example = json.encode(Header(FORMAT, "NAME")).decode()
        raise InputError(f"{path}:{number}: an event log begins with {example}. Here: {error}") from None
    if header.format != FORMAT:
        raise InputError(f"{path}:{number}: the log has format {header.format}, and this eovkit reads {FORMAT}")
    return header.node


def _event(text: bytes, where: str) -> Event:
    try:
        event: Event = _decode(text.decode())
        if event.note:
            require_shallow(event.note)
    except ValidationError as error:
        if _HEADER.match(text) and "`event`" in str(error):
            raise InputError(f"{where}: only the first line has the `format`. Append without it") from None
        raise InputError(f"{where}: not an event of format {FORMAT}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{where}: not UTF-8 text") from None
    except RecursionError:
        raise InputError(f"{where}: {TOO_DEEP}") from None
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    return event


def require_at_most(limit: int, count: int, what: str, where: object) -> None:
    if count > limit:
        raise InputError(f"{where}: there are {count:,} {what}, and check-log takes at most {limit:,}")


def grouped(streams: Iterable[Stream], by: Callable[[Stream], Hashable]) -> list[list[Stream]]:
    groups: dict[Hashable, list[Stream]] = {}
    for stream in streams:
        groups.setdefault(by(stream), []).append(stream)
    return list(groups.values())


def in_turn(logs: Mapping[str, Sequence[Line[Any]]]) -> list[NodeLine]:
    return [(node, line) for node, lines in logs.items() for line in lines]


def transactions_in(event: object) -> Iterator[tuple[int, peer_events.Transaction]]:
    if isinstance(event, peer_events.Deliver):
        yield from enumerate(event.transactions)
    elif isinstance(event, peer_events.DeliverExcerpt):
        yield from event.transactions


def filter_of(start: peer_events.SparseStart) -> Filter:
    return Filter(start.contracts, start.inverted)
