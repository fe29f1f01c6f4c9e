"""A node's connections to other nodes, over mutual TLS."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

import grpc
from msgspec import msgpack

from eovkit.node.rpc.access import sealed
from eovkit.node.rpc.refusal import Refusal
from eovkit.node.rpc.server import TlsFiles
from eovkit.wire.blocks.files import MAX_BLOCK_BYTES
from eovkit.wire.identity.signing import SigningIdentity

CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", MAX_BLOCK_BYTES),
    # By default gRPC waits up to two minutes before it tries a node again.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
)
_UNREACHABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


def refusal_from(error: Any, address: str) -> Refusal:
    if error.code() in _UNREACHABLE:
        return Refusal(error.code().name, f"{address}: {error.details()}")
    return Refusal(error.code().name, error.details() or "")


class Links:
    def __init__(self, tls: TlsFiles, identity: SigningIdentity, overrides: Mapping[str, str]) -> None:
        self.identity, self.overrides = identity, overrides
        self._credentials = grpc.ssl_channel_credentials(tls.trusted, tls.private_key, tls.certificate)
        self._channels: dict[str, Any] = {}

    def _to(self, address: str) -> Any:
        if address not in self._channels:
            target = f"dns:///{self.overrides.get(address, address)}"
            self._channels[address] = grpc.aio.secure_channel(target, self._credentials, CHANNEL_OPTIONS)
        return self._channels[address]

    async def call(self, address: str, method: str, request: bytes, seconds: float) -> bytes:
        try:
            reply: bytes = await self._to(address).unary_unary(method)(request, timeout=seconds)
        except grpc.aio.AioRpcError as error:
            raise refusal_from(error, address) from None
        return reply

    async def stream(
        self, address: str, method: str, request: bytes, seconds: float | None = None
    ) -> AsyncGenerator[bytes, None]:
        """One request, and its replies. On the wire, that is also a whole dialogue."""
        call = self._to(address).unary_stream(method)(request, timeout=seconds)
        try:
            while (reply := await call.read()) is not grpc.aio.EOF:
                yield reply
        except grpc.aio.AioRpcError as error:
            raise refusal_from(error, address) from None
        finally:
            call.cancel()

    async def ask(self, address: str, method: str, channel: str, body: object, kind: Any, seconds: float) -> Any:
        """Call one of our own methods, whose reply is of this kind."""
        reply = await self.call(address, method, sealed(self.identity, method, channel, body), seconds)
        try:
            return msgpack.decode(reply, type=kind)
        except ValueError as error:
            raise Refusal("INTERNAL", f"{address}: its reply does not parse: {error}") from None
