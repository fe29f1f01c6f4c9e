"""Serves gRPC methods whose messages are plain bytes."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Hashable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import Any, NamedTuple, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from eovkit.ledger.errors import InputError, StepError
from eovkit.node.rpc import Refusal, not_served
from eovkit.node.settings import Limits
from eovkit.wire.blocks.files import MAX_BLOCK_BYTES

_FIRST_REQUEST_SECONDS = 120
"""`peer chaincode invoke` opens its Broadcast first, and sends nothing until its contract has run."""


class TlsFiles(NamedTuple):
    private_key: bytes
    certificate: bytes
    trusted: bytes


class Unary(NamedTuple):
    handle: Callable[[bytes, Any], Awaitable[bytes]]
    """Given the request and the call's context."""


class Stream(NamedTuple):
    handle: Callable[[bytes], AsyncGenerator[bytes, None]]


class Dialogue(NamedTuple):
    """A stream of requests, each of which gets a stream of replies before the next is read."""

    handle: Callable[[bytes], AsyncGenerator[bytes, None]]


class HangUp(Exception):
    """Ends a dialogue after a refusal, as Fabric does. Otherwise a stranger could keep it open."""


Method: TypeAlias = Unary | Stream | Dialogue


async def serve(address: str, methods: Mapping[str, Method], tls: TlsFiles, limits: Limits, mutual: bool) -> Any:
    """Nodes send each other whole blocks, so only clients are held to the limit on a message."""
    options = {
        "grpc.so_reuseport": 0,
        "grpc.max_allowed_incoming_connections": limits.connections,
        "grpc.max_receive_message_length": MAX_BLOCK_BYTES if mutual else limits.message_bytes,
        # Fabric's clients ping an idle connection, and by default gRPC hangs up on them for it.
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.min_ping_interval_without_data_ms": 5_000,
    }
    server = grpc.aio.server(
        handlers=[Router(methods)], options=options.items(), maximum_concurrent_rpcs=limits.requests
    )
    pair = (tls.private_key, tls.certificate)
    try:
        server.add_secure_port(
            address, grpc.ssl_server_credentials([pair], tls.trusted if mutual else None, mutual)
        )
    except RuntimeError:
        raise InputError(f"cannot listen on {address}: it is in use, or not an address of this machine") from None
    await server.start()
    return server


class Router(grpc.GenericRpcHandler):  # type: ignore[misc]
    def __init__(self, methods: Mapping[str, Method]) -> None:
        self._handlers = {path: handler_of(method) for path, method in methods.items()}

    def service(self, handler_call_details: Any) -> Any:
        async def refuse(_: object, context: Any) -> None:
            """A Go client that is refused before it has sent its request reports only EOF."""
            async with answering(context):
                with suppress(TimeoutError):
                    await first_request(context)
                raise not_served(path, self._handlers)

        path = handler_call_details.method
        return self._handlers.get(path) or grpc.stream_stream_rpc_method_handler(refuse)


async def first_request(context: Any) -> Any:
    async with asyncio.timeout(_FIRST_REQUEST_SECONDS):
        return await context.read()


def handler_of(method: Method) -> Any:
    async def unary(request: bytes, context: Any) -> bytes:
        assert isinstance(method, Unary)
        async with answering(context):
            return await method.handle(request, context)

    async def stream(request: bytes, context: Any) -> None:
        """Each write waits for the reader, so a slow one holds a single reply in memory and delays nobody else."""
        assert not isinstance(method, Unary)
        async with answering(context), aclosing(method.handle(request)) as replies:
            async for reply in replies:
                await context.write(reply)

    async def dialogue(_: object, context: Any) -> None:
        try:
            request = await first_request(context)
        except TimeoutError:
            await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "no request came")
        with suppress(HangUp):
            while request is not grpc.aio.EOF:
                await stream(request, context)
                request = await context.read()

    if isinstance(method, Unary):
        return grpc.unary_unary_rpc_method_handler(unary)
    if isinstance(method, Stream):
        return grpc.unary_stream_rpc_method_handler(stream)
    return grpc.stream_stream_rpc_method_handler(dialogue)


@asynccontextmanager
async def answering(context: Any) -> AsyncIterator[None]:
    try:
        yield
    except grpc.aio.InternalError:
        pass  # the reader has gone
    except Refusal as refusal:
        await context.abort(grpc.StatusCode[refusal.status], refusal.text, tuple(refusal.trailers()))
    except (InputError, DecodeError, StepError) as error:
        status = (
            grpc.StatusCode.FAILED_PRECONDITION
            if isinstance(error, StepError)
            else grpc.StatusCode.INVALID_ARGUMENT
        )
        await context.abort(status, Refusal(status.name, str(error)).text)


class StreamQuota:
    """Keeps one client from taking up all of a node's streams."""

    def __init__(self, limit: int) -> None:
        self.limit, self._open = limit, Counter[Hashable]()

    @contextmanager
    def held_by(self, client: Hashable) -> Iterator[None]:
        if self._open[client] >= self.limit:
            raise Refusal("RESOURCE_EXHAUSTED", f"this identity has {self.limit} such calls open already")
        self._open[client] += 1
        try:
            yield
        finally:
            self._open -= Counter([client])
