"""A peer's connection to a chaincode that runs as a service.

As in Fabric, all calls share one stream, and a message names its call by channel and transaction id. A stream for
each call would be simpler, but the Java shim drops the messages of all its streams while a new one registers. For
that reason too, a peer connects as soon as it can, and not at its first call.
"""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from copy import copy
from typing import Any, TypeAlias

import grpc
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage
from google.protobuf.message import DecodeError

from eovkit.node.interrupts import woken_by
from eovkit.node.peer.shim import LAST, MAX_MESSAGE_BYTES, REQUESTS, Breach, ShimCall, error_for, name_of
from eovkit.node.process import Node
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.client import client_tls
from eovkit.node.settings import ChaincodeServer, PeerSettings
from eovkit.wire.envelopes.requests import Response
from eovkit.wire.protobuf import unmarshal

CONNECT = "/protos.Chaincode/Connect"
_REGISTER_SECONDS, _RETRY_SECONDS = 10, 0.5
_MAX_UNANSWERED, _MAX_WASTE = 4, 10_000

CallId: TypeAlias = tuple[str, str]


class Lost(Exception):
    """The stream has ended, or could not begin."""


class Chaincode:
    def __init__(self, node: Node, name: str, settings: PeerSettings) -> None:
        self.node, self.server = node, settings.chaincodes[name]
        self._title, self._logged = f"the chaincode {name} at {self.server.address}", ""
        self._credentials, self._patience = credentials_for(self.server), settings.tuning.contract_seconds / 2
        self._stream: Stream | None = None
        node.spawn(self._keep_connected())

    async def _keep_connected(self) -> None:
        while True:
            self._current()
            await asyncio.sleep(_RETRY_SECONDS)

    def _current(self) -> "Stream":
        if not self._stream or self._stream.is_retired:
            self._stream = Stream(self.server, self._credentials, self._patience)
            self.node.spawn(self._serve(self._stream))
        return self._stream

    async def _serve(self, stream: "Stream") -> None:
        self._log(await stream.serve())

    def _log(self, cause: str) -> None:
        """A chaincode that stays away fails the same way twice a second."""
        if cause != self._logged:
            self.node.log.warning("%s %s", self._title, cause)
        self._logged = cause

    def run(self, call: ShimCall) -> tuple[Response, tuple[str, bytes] | None]:
        """Call it in a contract's thread. A failure of the chaincode is a Refusal, and never a response."""
        line, breach = Line(call.id), False

        def wait_for(work: Coroutine[Any, Any, Any]) -> Any:
            return self.node.wait_for(line.interruptibly(work))

        try:
            with woken_by(line.interrupt):
                wait_for(self._open(line))
                last = call.converse(lambda outgoing: wait_for(line.exchange(outgoing)))
            return call.outcome(last)
        except (Lost, Breach) as cause:
            breach = isinstance(cause, Breach)
            self._log(str(cause))
            raise Refusal("ABORTED" if breach else "UNAVAILABLE", f"{self._title} {cause}") from None
        finally:
            self.node.wait_for(line.close(breach))

    async def _open(self, line: "Line") -> None:
        """An attempt to connect that began before this call may have failed for a cause that has passed."""
        earlier = self._stream
        try:
            await self._current().add(line)
        except Lost:
            if self._stream is not earlier:
                raise
            await self._current().add(line)


class Line:
    """One call's share of a stream. Its methods run on the event loop."""

    def __init__(self, call: CallId) -> None:
        self.call, self.inbox = call, asyncio.Queue[Any]()
        """Messages, and at last perhaps why there are no more."""
        self.stream: Stream | None = None
        self._waiting: asyncio.Task[Any] | None = None

    async def interruptibly(self, work: Coroutine[Any, Any, Any]) -> Any:
        self._waiting = asyncio.current_task()
        return await work

    def interrupt(self) -> None:
        if self._waiting:
            self._waiting.cancel()

    async def exchange(self, outgoing: Any) -> Any:
        assert self.stream
        # To cancel a write would be to cancel the stream.
        await asyncio.shield(self.stream.send(outgoing))
        if isinstance(message := await self.inbox.get(), Exception):
            raise message
        return message

    async def close(self, breach: bool) -> None:
        if self.stream:
            self.stream.remove(self, breach)


class Stream:
    """Once it is retired it takes no more calls, and ends with the last of those that it has."""

    def __init__(self, server: ChaincodeServer, credentials: Any, patience: float) -> None:
        options: list[tuple[str, object]] = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            # A shared connection would remember an earlier failure, and wait before it tried again.
            ("grpc.use_local_subchannel_pool", 1),
            *([("grpc.ssl_target_name_override", server.server_name)] if server.server_name else []),
        ]
        target = f"dns:///{server.address}"
        self._channel = (
            grpc.aio.secure_channel(target, credentials, options)
            if credentials
            else grpc.aio.insecure_channel(target, options)
        )
        self._call, self._writing = self._channel.stream_stream(CONNECT)(), asyncio.Lock()
        self.is_retired = self._is_registered = False
        self._settled = asyncio.Event()
        self._failure: Exception | None = None
        self._lines: dict[CallId, Line] = {}
        self._running: set[CallId] = set()
        """The chaincode's calls, including those that the peer has given up."""
        self._patience, self._busy_since = patience, 0.0
        """Since then the chaincode has had calls, and has ended none."""
        self._waste = 0
        """Counts the calls given up, and by their size the messages that were for no call."""

    async def add(self, line: Line) -> None:
        await self._settled.wait()
        if self._failure:
            raise copy(self._failure)
        # The messages of two runs could not be told apart, and would make one result of parts of both.
        if line.call in self._running or line.call in self._lines:
            raise Refusal("ABORTED", f"the chaincode is still running transaction {line.call[1]}")
        self._lines[line.call], line.stream = line, self
        if not self._running:
            self._busy_since = time.monotonic()
        self._running.add(line.call)

    def remove(self, line: Line, breach: bool) -> None:
        """A stream on which no call has ended for long may be dead without having said so."""
        del self._lines[line.call]
        given_up = line.call in self._running
        self._note_waste(given_up, breach or (given_up and time.monotonic() - self._busy_since > self._patience))

    def _note_waste(self, amount: int, retire: bool = False) -> None:
        self._waste += amount
        self.is_retired |= retire or self._waste > _MAX_WASTE
        if self.is_retired and not self._lines:
            self._call.cancel()

    async def send(self, message: Any) -> None:
        """If it fails, `serve` finds out why."""
        async with self._writing:
            with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError, asyncio.CancelledError):
                await self._call.write(message.SerializeToString())

    async def serve(self) -> str:
        """Returns why it has ended."""
        try:
            await self._register()
            while True:
                await self._route(await self._read())
        except (Lost, Breach) as failure:
            # Its traceback would hold on to the connection.
            self._failure, self.is_retired = copy(failure), True
        self._settled.set()
        for line in self._lines.values():
            line.inbox.put_nowait(copy(self._failure))
        await self._channel.close()
        return str(self._failure)

    async def _register(self) -> None:
        """Any id is welcome, since these peers install no packages."""
        limit = asyncio.get_running_loop().call_later(_REGISTER_SECONDS, self._call.cancel)
        try:
            if (kind := (await self._read()).type) != ChaincodeMessage.REGISTER:
                raise Breach(f"began with a message of type {name_of(kind)}, and not REGISTER")
            await self.send(ChaincodeMessage(type="REGISTERED"))
            await self.send(ChaincodeMessage(type="READY"))
        finally:
            limit.cancel()
        self._is_registered = True
        self._settled.set()

    async def _route(self, message: Any) -> None:
        call, is_request = (message.channel_id, message.txid), message.type not in (*LAST, message.KEEPALIVE)
        if is_request and message.type not in REQUESTS:
            raise Breach(f"sent a message of type {name_of(message.type)}, which is no request")
        line = self._lines.get(call) if call in self._running and message.type != message.KEEPALIVE else None
        if message.type in LAST and call in self._running:
            self._running.remove(call)
            self._busy_since = time.monotonic()
        if line and line.inbox.qsize() <= _MAX_UNANSWERED:
            is_full = line.inbox.qsize() == _MAX_UNANSWERED
            line.inbox.put_nowait(Breach("sent requests without waiting for answers") if is_full else message)
            return
        self._note_waste(1 + message.ByteSize() // 2**14)
        if is_request and not line:
            await self.send(error_for(message, "no ledger context: that call has ended"))

    async def _read(self) -> Any:
        with suppress(grpc.aio.AioRpcError, asyncio.CancelledError):
            if (data := await self._call.read()) is not grpc.aio.EOF:
                try:
                    return unmarshal(ChaincodeMessage, data)
                except DecodeError:
                    raise Breach("sent a message that does not parse") from None
        code, details = await self._call.code(), await self._call.details()
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            raise Breach(f"exceeded a limit: {details}")
        if self.is_retired and code == grpc.StatusCode.CANCELLED:
            raise Lost("has hung or flooded, and gets a new stream")
        if self._is_registered:
            raise Lost(f"has stopped: {details or 'it ended the stream'}")
        if code == grpc.StatusCode.CANCELLED:
            raise Lost(f"did not register within {_REGISTER_SECONDS} s")
        if code == grpc.StatusCode.UNIMPLEMENTED:
            raise Lost("is a gRPC server, but not a chaincode's")
        raise Lost(f"cannot be reached. Is its server running, and do both agree on TLS? {details}")


def credentials_for(server: ChaincodeServer) -> Any:
    return server.tls_ca and client_tls(server.tls_ca, server.tls_certificate, server.tls_private_key)[0]
