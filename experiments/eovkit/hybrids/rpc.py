"""Calls on loopback: between clients and nodes, as a line of JSON each way, and to the engines."""

import select
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import Any, TypeVar, get_type_hints

import msgspec
import urllib3

from eovkit.hybrids.layout import HOST
from eovkit.ledger.errors import ToolError

T = TypeVar("T")

MAX_LINE_BYTES = 2**22
_SECONDS = 90


class Refused(ToolError):
    def __init__(self, code: str, reason: str = "") -> None:
        super().__init__(f"{code}: {reason}" if reason else code)
        self.code, self.reason = code, reason


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def start(self) -> None:
        Thread(target=self.serve_forever, daemon=True).start()


def server_of(port: int, *functions: Callable[..., object]) -> Server:
    """A call is [name, arguments], and its answer [result, null] or [null, [code, reason]]."""
    methods = {function.__name__: function for function in functions}

    def answer(line: bytes) -> tuple[object, tuple[str, str] | None]:
        try:
            name, arguments = msgspec.json.decode(line, type=tuple[str, list[Any]])
            if name not in methods:
                raise Refused("BAD_CALL", f"there is no method {name}")
            return methods[name](*msgspec.convert(arguments, parameters_of(methods[name]))), None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return None, ("BAD_CALL", str(error))
        except Refused as refusal:
            return None, (refusal.code, refusal.reason)

    class Handler(StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):
                while (line := self.rfile.readline(MAX_LINE_BYTES)).endswith(b"\n"):
                    self.wfile.write(msgspec.json.encode(answer(line)) + b"\n")

    return Server((HOST, port), Handler)


@cache
def parameters_of(function: Callable[..., object]) -> Any:
    hints = tuple(hint for name, hint in get_type_hints(function).items() if name != "return")
    return tuple.__class_getitem__(hints)


class Remote:
    """Any number of threads may call at once. A call is sent at most once."""

    def __init__(self, port: int) -> None:
        self.port, self._idle = port, list[socket.socket]()

    def call(self, result: type[T], name: str, *arguments: object) -> T:
        if len(request := msgspec.json.encode((name, arguments)) + b"\n") > MAX_LINE_BYTES:
            raise Refused("TOO_LARGE", f"a call has at most {MAX_LINE_BYTES:,} bytes")
        try:
            connection = self._connection()
        except OSError as error:
            raise Refused("UNAVAILABLE", f"port {self.port}: {error}") from None
        try:
            connection.sendall(request)
            with connection.makefile("rb") as stream:
                if not (reply := stream.readline()).endswith(b"\n"):
                    raise ConnectionError("the node hung up")
        except OSError as error:
            connection.close()
            raise Refused("UNAVAILABLE", f"port {self.port}: {error}. The call may have taken effect") from None
        self._idle.append(connection)
        value, refusal = msgspec.json.decode(reply)
        if refusal:
            raise Refused(*refusal)
        return msgspec.convert(value, result)

    def _connection(self) -> socket.socket:
        """An idle one that has something to read was closed by the node, as in a restart."""
        with suppress(IndexError):
            while True:
                (poll := select.poll()).register(connection := self._idle.pop(), select.POLLIN)
                if not poll.poll(0):
                    return connection
                connection.close()
        connection = socket.create_connection((HOST, self.port), _SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class JsonRpc:
    """JSON-RPC over HTTP, which CometBFT and geth speak."""

    def __init__(self, port: int) -> None:
        self._pool = urllib3.HTTPConnectionPool(HOST, port, timeout=60, maxsize=16, block=True, retries=False)

    def call(self, method: str, parameters: object = ()) -> Any:
        return _result(self._post(_request(0, method, parameters)))

    def batch(self, calls: Sequence[tuple[str, object]]) -> list[Any]:
        replies = self._post([_request(number, *call) for number, call in enumerate(calls)])
        return [_result(reply) for reply in sorted(replies, key=lambda reply: reply["id"])]

    def _post(self, body: object) -> Any:
        try:
            return self._pool.request("POST", "/", json=body).json()
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise Refused("UNAVAILABLE", str(error)) from None


def _request(number: int, method: str, parameters: object) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}


def _result(reply: Any) -> Any:
    if error := reply.get("error"):
        raise Refused("BY_ENGINE", error.get("data") or error["message"])
    return reply["result"]
