"""What every command shares: results on standard output, progress on standard error, and the exit status."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, NoReturn, ParamSpec

import msgspec
from typer import Option

from eovkit.forensics.text import printable
from eovkit.ledger.errors import EovkitError, ToolError

AS_EXPECTED, FINDING, UNUSABLE_INPUT, TOOL_FAILED = range(4)
PIPE_CLOSED = 141  # as for a program that SIGPIPE ends

_BAR_DELAY, _LOG_INTERVAL = 0.5, 10.0

Flags = ParamSpec("Flags")
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]


def exiting(command: Callable[Flags, int]) -> Callable[Flags, NoReturn]:
    """Exit with the command's status. An error that the user can act on is printed without a traceback."""

    @wraps(command)
    def run(*arguments: Flags.args, **flags: Flags.kwargs) -> NoReturn:
        try:
            try:
                status = command(*arguments, **flags)
            except BrokenPipeError:
                raise
            except (EovkitError, OSError, ImportError) as error:
                note(f"eovkit: {error}")
                if flags.get("json") and not JsonStream.abandon(printable(str(error))):
                    print_json({"error": printable(str(error))})
                status = TOOL_FAILED if isinstance(error, ToolError | ImportError) else UNUSABLE_INPUT
            sys.stdout.flush()
        except OSError as error:
            # Standard output is closed or full. Python would try it once more on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            status = PIPE_CLOSED if isinstance(error, BrokenPipeError) else UNUSABLE_INPUT
            if status != PIPE_CLOSED:
                note(f"eovkit: cannot write the result: {error.strerror}")
        sys.exit(status)

    return run


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


class JsonStream:
    """One JSON object whose first field is a list too long to hold in memory."""

    _open: "JsonStream | None" = None

    def __init__(self, field: str) -> None:
        self._before_item = b"{" + msgspec.json.encode(field) + b":["

    def add(self, item: object) -> None:
        JsonStream._open = self
        sys.stdout.buffer.write(self._before_item + msgspec.json.encode(item))
        self._before_item = b","

    def close(self, other_fields: dict[str, object]) -> None:
        opening = b"" if JsonStream._open is self else self._before_item
        sys.stdout.buffer.write(opening + b"]," + msgspec.json.encode(other_fields)[1:] + b"\n")
        JsonStream._open = None

    @classmethod
    def abandon(cls, error: str) -> bool:
        """End a half-written object with the error, if there is one."""
        if stream := cls._open:
            stream.close({"error": error})
        return stream is not None


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line now and then in a log. Short work shows neither."""
    on_terminal, bar = sys.stderr.isatty(), None
    due = time.monotonic() + (_BAR_DELAY if on_terminal else _LOG_INTERVAL)

    def update(done: int, total: int) -> None:
        nonlocal bar, due
        if time.monotonic() < due or not total:
            return
        if not on_terminal:
            note(f"{label}: {done / total:.0%}")
            due = time.monotonic() + _LOG_INTERVAL
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(label, total=total)
            bar.start()
        bar.update(bar.task_ids[0], completed=done)

    try:
        yield update
    finally:
        if bar:
            bar.stop()
