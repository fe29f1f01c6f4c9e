"""A peer's connections to a chaincode that runs as a service.

Fabric sends all calls down one stream. Here each call under way has a connection of its own, which to the
chaincode is one more peer. So to stop a call that hangs or floods is just to hang up, and no other call notices.
"""

import asyncio
from functools import partial
from typing import Any

import grpc
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage
from google.protobuf.message import DecodeError

from eovkit.node.interrupts import woken_by
from eovkit.node.peer.shim import Breach, ShimCall, name_of
from eovkit.node.process import Node
from eovkit.node.rpc import Refusal
from eovkit.node.settings import ChaincodeServer, load_identity, read_certificates, read_pem
from eovkit.wire.envelopes.requests import Response
from eovkit.wire.protobuf import unmarshal

CONNECT = "/protos.Chaincode/Connect"
MAX_MESSAGE_BYTES = 100 * 2**20
"""As in Fabric."""
_REGISTER_SECONDS = 10


class Lost(Exception):
    """The stream has ended, or could not begin."""


class Chaincode:
    def __init__(self, node: Node, name: str, server: ChaincodeServer) -> None:
        self.node, self.server, self._title = node, server, f"the chaincode {name} at {server.address}"
        self._credentials = credentials_for(server)
        self._idle: list[Stream] = []

    def run(self, call: ShimCall) -> tuple[Response, tuple[str, bytes] | None]:
        """Call it in a contract's thread. A failure of the chaincode is a Refusal, and never a response."""
        stream, last = self.node.wait_for(self._take()), None
        try:
            last = call.converse(partial(self._exchange, stream))
            return call.outcome(last)
        except Lost as cause:
            raise self._failure("UNAVAILABLE", cause) from None
        except Breach as cause:
            raise self._failure("ABORTED", cause) from None
        finally:
            self.node.wait_for(self._give_back(stream, is_sound=last is not None))

    def _exchange(self, stream: "Stream", outgoing: Any) -> Any:
        with woken_by(stream.call.cancel):
            return self.node.wait_for(stream.exchange(outgoing))

    def _failure(self, status: str, cause: Exception) -> Refusal:
        self.node.log.warning("%s %s", self._title, cause)
        return Refusal(status, f"{self._title} {cause}")

    async def _take(self) -> "Stream":
        while self._idle:
            if not (stream := self._idle.pop()).call.done():
                return stream
            await stream.channel.close()
        return Stream(self.server, self._credentials)

    async def _give_back(self, stream: "Stream", is_sound: bool) -> None:
        """After a failure, the idle streams may be dead too without having said so."""
        self._idle.append(stream)
        if not is_sound:
            doubtful, self._idle = self._idle, []
            for one in doubtful:
                await one.channel.close()


class Stream:
    """One connection. It is used on the event loop alone."""

    def __init__(self, server: ChaincodeServer, credentials: Any) -> None:
        options: list[tuple[str, object]] = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            # A shared connection would remember an earlier failure, and wait before it tried again.
            ("grpc.use_local_subchannel_pool", 1),
            *([("grpc.ssl_target_name_override", server.server_name)] if server.server_name else []),
        ]
        target = f"dns:///{server.address}"
        self.channel = (
            grpc.aio.secure_channel(target, credentials, options)
            if credentials
            else grpc.aio.insecure_channel(target, options)
        )
        self.call = self.channel.stream_stream(CONNECT)()
        self._is_registered = False

    async def exchange(self, outgoing: Any) -> Any:
        """Send a message, unless it is None, and read the next."""
        try:
            if not self._is_registered:
                await self._register()
            if outgoing is not None:
                await self.call.write(outgoing.SerializeToString())
            return await self._read()
        except (grpc.aio.AioRpcError, asyncio.InvalidStateError, asyncio.CancelledError):
            raise await self._why_it_ended() from None

    async def _read(self) -> Any:
        if (data := await self.call.read()) is grpc.aio.EOF:
            raise await self._why_it_ended()
        try:
            return unmarshal(ChaincodeMessage, data)
        except DecodeError:
            raise Breach("sent a message that does not parse") from None

    async def _register(self) -> None:
        """Any id is welcome, since these peers install no packages."""
        try:
            async with asyncio.timeout(_REGISTER_SECONDS):
                greeting = await self._read()
        except TimeoutError:
            raise Lost(f"did not register within {_REGISTER_SECONDS} s") from None
        if greeting.type != ChaincodeMessage.REGISTER:
            raise Breach(f"began with a message of type {name_of(greeting.type)}, and not REGISTER")
        for kind in ("REGISTERED", "READY"):
            await self.call.write(ChaincodeMessage(type=kind).SerializeToString())
        self._is_registered = True

    async def _why_it_ended(self) -> Exception:
        code, details = await self.call.code(), await self.call.details()
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return Breach(f"exceeded a limit: {details}")
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return Lost("is a gRPC server, but not a chaincode's")
        if self._is_registered:
            return Lost(f"stopped during the call: {details or 'it ended the stream'}")
        return Lost(f"cannot be reached. Is its server running, and do both agree on TLS? {details}")


def credentials_for(server: ChaincodeServer) -> Any:
    if not server.tls_ca:
        return None
    own = []
    if (certificate := server.tls_certificate) and (key := server.tls_private_key):
        load_identity("", certificate, key)
        own = [read_pem(key), read_certificates(certificate)]
    return grpc.ssl_channel_credentials(read_certificates(server.tls_ca), *own)
