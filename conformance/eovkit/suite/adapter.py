"""The adapter protocol, and the client that speaks it to a child process.

An adapter wraps the implementation under test. It reads one JSON request from each line of its input, and
writes one reply to each. docs/reference/adapters.md describes the protocol; each profile adds requests of its own.
"""

import os
import re
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Protocol, Self, TypeAlias, TypeVar, cast
from weakref import WeakSet

import msgspec
from msgspec import Struct

from eovkit.ledger.errors import InputError, ToolError

PROTOCOL = 1
MAX_MESSAGE = 2000
DEFAULT_TIMEOUT = 10.0
MAX_REPLY_BYTES = 16 * 2**20
_STDERR_KEPT, _QUOTED, _GRACE = 1500, 200, 1.0
_START_UP_FACTOR = 3
_RUN = re.compile(r"(\w)\1{39,}")

Version: TypeAlias = tuple[int, int]
"""A block's number, and an index in it."""

Reply = TypeVar("Reply", bound=Struct)


class Value(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a request or of a vector."""


class Request(Value, frozen=True, tag_field="op"):
    """Each subclass names its `op` as its tag."""


class Hello(Request, frozen=True, tag="hello"):
    protocol: int = PROTOCOL


class Greeting(Struct):
    protocol: int
    name: str
    profiles: list[str]


class Implementation(Protocol):
    """An implementation, as a profile sees it."""

    def ask(self, request: Request, reply: type[Reply]) -> Reply: ...


def clipped(text: str, width: int) -> str:
    """Long names often differ only at the end, so runs of a letter go first, and then the middle."""
    text = _RUN.sub(lambda run: f"({run[1]} {len(run[0]):,} times)", text)
    tail = min(width // 3, 295)
    return text if len(text) <= width else f"{text[: width - tail - 5]} ... {text[-tail:]}"


class Nonconforming(AssertionError):
    """An implementation broke a rule. Shrinking keeps to failures of the same `kind`."""

    def __init__(self, kind: str, message: str) -> None:
        message = clipped(message, MAX_MESSAGE)
        super().__init__(kind, message)
        self.kind, self.message = kind, message

    def __str__(self) -> str:
        return self.message


class Breakdown(Nonconforming):
    """The adapter gave no usable reply: its kind is "crash", "hang", "flood" or "rubbish"."""


RUNNING: "WeakSet[Adapter]" = WeakSet()
"""An adapter has a session of its own, so a signal that stops this process does not reach it."""


class Adapter:
    """An adapter as a child process. Whatever it does, a request ends within bounded time and memory.

    It starts on first use, and again after a breakdown. A string is split into words as a shell would.
    """

    def __init__(self, command: str | Sequence[str], timeout: float = DEFAULT_TIMEOUT) -> None:
        try:
            self.command = shlex.split(command) if isinstance(command, str) else list(map(str, command))
        except ValueError as error:
            raise InputError(f"the adapter's command {command!r} cannot be split: {error}") from None
        if not self.command:
            raise InputError("the adapter's command is empty")
        self.timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._stderr = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Greeting:
        """Run it afresh, and learn what it claims."""
        self.close()
        pipe, self._stderr = subprocess.PIPE, b""
        try:
            self._process = subprocess.Popen(self.command, 0, None, pipe, pipe, pipe, start_new_session=True)
        except OSError as error:
            raise ToolError(f"cannot start the adapter {self.command[0]}: {error.strerror}") from None
        RUNNING.add(self)
        os.set_blocking(cast(IO[bytes], self._process.stdin).fileno(), False)
        try:
            greeting = self._exchange(Hello(), Greeting, self.timeout * _START_UP_FACTOR)
        except Nonconforming as failure:
            self.close()
            raise ToolError(f"{shlex.join(self.command)} does not answer hello: {failure}") from None
        if greeting.protocol != PROTOCOL:
            self.close()
            raise ToolError(f"the adapter speaks protocol {greeting.protocol}, and this eovkit speaks {PROTOCOL}")
        return greeting

    def ask(self, request: Request, reply: type[Reply]) -> Reply:
        if not self._process:
            self.start()
        return self._exchange(request, reply, self.timeout)

    def close(self, grace: float = _GRACE) -> None:
        """Close its input, which tells it to end. Then end it, with all that it started."""
        process, self._process = self._process, None
        if process:
            with process:
                cast(IO[bytes], process.stdin).close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(grace)
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _exchange(self, request: Request, reply: type[Reply], timeout: float) -> Reply:
        try:
            return decode_reply(self._line_after(msgspec.json.encode(request) + b"\n", timeout), reply)
        except Breakdown as breakdown:
            self.close(grace=0)
            said = self._stderr.decode(errors="replace").strip()
            ending = f"\nIts standard error ends:\n{said}" if said else ""
            raise Breakdown(breakdown.kind, breakdown.message + ending) from None

    def _line_after(self, request: bytes, timeout: float) -> bytes:
        """All three pipes are served together, since the adapter may block on any of them."""
        process, unsent, received = self._process, memoryview(request), bytearray()
        assert process and process.stdin and process.stdout and process.stderr
        deadline, size = time.monotonic() + timeout, 0
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdin, selectors.EVENT_WRITE)
            selector.register(process.stdout, selectors.EVENT_READ)
            selector.register(process.stderr, selectors.EVENT_READ)
            while (left := deadline - time.monotonic()) > 0:
                for key, _ in selector.select(left):
                    if key.fileobj is process.stdin:
                        if not (unsent := send(key.fd, unsent)):
                            selector.unregister(key.fileobj)
                    elif not (data := os.read(key.fd, 2**16)):
                        selector.unregister(key.fileobj)
                        # Its last words may still be on their way.
                        if key.fileobj is process.stdout:
                            deadline = min(deadline, time.monotonic() + _GRACE)
                        if not selector.get_map():
                            deadline = 0
                    elif key.fileobj is process.stderr:
                        self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
                    else:
                        size += len(data)
                        received += data if received else data.lstrip()
                        if size > MAX_REPLY_BYTES:
                            raise Breakdown(
                                "flood", f"it wrote more than {MAX_REPLY_BYTES >> 20} MiB for one reply"
                            )
                        if received and b"\n" in data and b"\n" in received:
                            return bytes(received)
            raise self._silence(timeout, closed=process.stdout.fileno() not in selector.get_map())

    def _silence(self, timeout: float, closed: bool) -> Breakdown:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(_GRACE if closed else 0)
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            return Breakdown("crash", f"it {how} before it replied")
        if closed:
            return Breakdown("crash", "it closed its standard output before it replied")
        return Breakdown(
            "hang", f"no whole line came in {timeout:g} s. Does it end each reply with a newline, and flush?"
        )


def send(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent) :]
    except BrokenPipeError:
        return unsent[:0]


def without_nulls(value: object) -> object:
    """A null field counts as left out, since some languages write an empty list that way."""
    if isinstance(value, dict):
        return {name: without_nulls(part) for name, part in value.items() if part is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def decode_reply(output: bytes, reply: type[Reply]) -> Reply:
    line, _, more = output.decode("utf-8-sig", errors="replace").partition("\n")
    # Most replies are in order, and long ones are read several times faster in one pass.
    if '"error"' not in line and "\\u" not in line and not more.strip():
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(line, type=reply)
    quoted = repr(line.strip()[:_QUOTED])
    try:
        fields = msgspec.json.decode(line, type=dict)
    except (ValueError, RecursionError):
        raise Breakdown(
            "rubbish", f"it wrote {quoted}, which is no JSON object. Logs go to standard error"
        ) from None
    if more.strip():
        raise Breakdown("rubbish", f"after its reply it wrote {more.strip()[:_QUOTED]!r}")
    if error := fields.get("error"):
        raise Nonconforming("error", f"it replied with an error: {str(error)[:_STDERR_KEPT]}")
    try:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(fields, reply)
        return msgspec.convert(without_nulls(fields), reply)
    except (ValueError, RecursionError) as problem:
        raise Nonconforming("shape", f"its reply has the wrong shape: {problem}. It was {quoted}") from None
