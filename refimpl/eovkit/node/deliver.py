"""Fabric's Deliver service, which orderers and peers both have."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Generic, Protocol, TypeVar

from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Signature
from eovkit.node.rpc.access import authorize, require_recent, require_unexpired, started_channel
from eovkit.node.rpc.refusal import Refusal
from eovkit.node.rpc.server import HangUp, StreamQuota
from eovkit.node.watch import Watch
from eovkit.wire.config import FabricConfig
from eovkit.wire.envelopes.requests import number_at, opened_envelope

_STATUS_OF = {"PERMISSION_DENIED": common_pb2.FORBIDDEN, "NOT_FOUND": common_pb2.NOT_FOUND}


class Served(Protocol):
    """A channel, as those who read its blocks see it."""

    changes: Watch

    @property
    def config(self) -> FabricConfig: ...

    @property
    def height(self) -> int: ...


Channel = TypeVar("Channel", bound=Served)


def status_of(error: Exception) -> int:
    """Broadcast and Deliver answer with a status of their own, and not with gRPC's."""
    if isinstance(error, Refusal):
        return int(_STATUS_OF.get(error.status, common_pb2.SERVICE_UNAVAILABLE))
    return int(common_pb2.BAD_REQUEST)


class Readers:
    def __init__(self, policy: str, quota: StreamQuota) -> None:
        self.policy, self.quota = policy, quota

    async def follow(
        self, channel: Served, signed: Signature, first: int, last: int, wait: bool = True
    ) -> AsyncGenerator[int, None]:
        """The numbers of the blocks, each once it is there. A new config or expiry may shut the reader out."""
        config = channel.config
        reader = authorize(signed, config, self.policy)
        with self.quota.held_by(reader.fingerprint):
            for number in range(first, last + 1):
                if not await channel.changes.until(lambda: channel.height > number, None if wait else 0):  # noqa: B023
                    raise Refusal("NOT_FOUND", f"there is no block {number} yet")
                if channel.config is not config:
                    authorize(signed, config := channel.config, self.policy)
                require_unexpired(signed, reader)
                yield number


class Deliver(Generic[Channel]):
    def __init__(
        self, channels: Mapping[str, Channel], readers: Readers, reply: Callable[[Channel, int], Awaitable[bytes]]
    ) -> None:
        """`reply` makes the DeliverResponse for a block."""
        self.channels, self.readers, self.reply = channels, readers, reply

    async def __call__(self, request: bytes) -> AsyncGenerator[bytes, None]:
        status = common_pb2.SUCCESS
        try:
            signed, header, data = opened_envelope(request)
            channel, info = started_channel(self.channels, header.channel_id), ab_pb2.SeekInfo.FromString(data)
            require_recent(header.timestamp.seconds)
            first, last = (number_at(position, channel.height) for position in (info.start, info.stop))
            if first is None or last is None or last < first:
                raise InputError("the request names no range of blocks")
            numbers = self.readers.follow(channel, signed, first, last, info.behavior == info.BLOCK_UNTIL_READY)
            async with aclosing(numbers):
                async for number in numbers:
                    yield await self.reply(channel, number)
        except (Refusal, InputError, DecodeError) as error:
            status = status_of(error)
        # An orderer's DeliverResponse and a peer's have the status and the block in the same fields.
        yield ab_pb2.DeliverResponse(status=status).SerializeToString()
        if status != common_pb2.SUCCESS:
            raise HangUp
