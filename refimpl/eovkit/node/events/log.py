"""A node's event log on disk, and what all its lines have in common.

docs/reference/event-logs.md describes the format.
"""

import os
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, BinaryIO, Self

from msgspec import DecodeError, Meta, Struct, json

from eovkit.ledger.errors import InputError

FORMAT = 1

LARGEST = 2**30 - 1
"""TLC's integers have 32 bits, and the specs add two of these."""

Count = Annotated[int, Meta(ge=0, le=LARGEST)]
Unbounded = Annotated[int, Meta(ge=0)]
"""A number that a client chose, and that no limit of ours may therefore refuse."""


_BYTES_PER_READ = 1 << 16


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An object within a line."""


class Header(Struct, frozen=True):
    """The first line of a file."""

    format: int
    node: str


class Event(Part, frozen=True, kw_only=True, tag_field="event"):
    channel: str
    note: Any = None
    """For the writer's own use, such as a time."""


class EventLog:
    """One file for all of a node's channels and threads.

    A line reaches the operating system before its step returns, so it outlives a killed process. It is
    not synced, so it may not outlive the machine.
    """

    def __init__(self, path: Path | str, node_name: str) -> None:
        self.path = Path(path)
        self._lock = Lock()
        self._writers: dict[tuple[str, str], object] = {}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        header = Header(FORMAT, node_name)
        with self.path.open("a+b") as file:
            is_new = not _resume(file, header, self.path)
        self._file = self.path.open("ab", buffering=0)
        if is_new:
            self._append(json.encode(header))

    def writer(self, area: str, channel: str) -> Callable[[Event], None]:
        """For one instance of a core. It silences the one before, whose threads may still be finishing."""
        token = object()
        with self._lock:
            self._writers[area, channel] = token

        def write(event: Event) -> None:
            line = json.encode(event)
            with self._lock:
                if self._writers[area, channel] is token:
                    self._append(line)

        return write

    def _append(self, line: bytes) -> None:
        rest = line + b"\n"
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            # Nothing may follow half a line, or a step that is missing.
            self._file.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _resume(file: BinaryIO, header: Header, path: Path) -> int:
    """Cut off a line that a kill has torn. Returns the size that is left."""
    file.seek(0)
    first = file.readline(_BYTES_PER_READ)
    if not json.encode(header).startswith(first) and not _is_header(first, header):
        raise InputError(f"{path}: is not an event log of format {FORMAT} for the node {header.node}")
    end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(end - _BYTES_PER_READ, 0))
        whole = file.read(end - start).rfind(b"\n") + 1
        end = start + whole
        if whole:
            break
    return file.truncate(end)


def _is_header(line: bytes, header: Header) -> bool:
    try:
        return json.decode(line, type=Header) == header
    except (DecodeError, UnicodeDecodeError):
        return False
