"""Fabric's Deliver service, which streams a channel's blocks: how nodes serve it, and how they read from it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Generic, Protocol, TypeVar

from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import MAX_BLOCK
from eovkit.ledger.transaction import Signature
from eovkit.node import rpc
from eovkit.node.process import ChangeSignal, Node
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import authorize, require_recent, require_unexpired, signed_request, started_channel
from eovkit.node.rpc.server import HangUp, StreamQuota
from eovkit.sparse.filters import Filter
from eovkit.wire.config import FabricConfig
from eovkit.wire.envelopes.requests import number_at, opened_envelope, seek, status_name
from eovkit.wire.protobuf import unmarshal

_STATUS_OF = {"PERMISSION_DENIED": common_pb2.FORBIDDEN, "NOT_FOUND": common_pb2.NOT_FOUND}


PATIENCE_SECONDS = 60.0
"""A connection can die without a word, so one that is silent for this long is given up."""


class ServedChannel(Protocol):
    """A channel, as those who read its blocks see it."""

    changes: ChangeSignal

    @property
    def config(self) -> FabricConfig: ...

    @property
    def height(self) -> int: ...


Channel = TypeVar("Channel", bound=ServedChannel)


def status_of(error: Exception) -> int:
    """Broadcast and Deliver answer with a status of their own, and not with gRPC's."""
    if isinstance(error, Refusal):
        return int(_STATUS_OF.get(error.status, common_pb2.SERVICE_UNAVAILABLE))
    return int(common_pb2.BAD_REQUEST)


class Readers:
    def __init__(self, policy: str, quota: StreamQuota) -> None:
        self.policy, self.quota = policy, quota

    async def follow(
        self, channel: ServedChannel, signed: Signature, first: int, last: int, wait: bool = True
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
            channel, info = started_channel(self.channels, header.channel_id), unmarshal(ab_pb2.SeekInfo, data)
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


async def blocks_from(
    node: Node,
    address: str,
    channel: str,
    first: int,
    wanted: Filter | None = None,
    patience: float = PATIENCE_SECONDS,
    last: int | None = MAX_BLOCK,
) -> AsyncGenerator[bytes, None]:
    """Block messages or, given a filter, sparse blocks where the channel has them. It ends when none comes.

    Whole blocks also end at `last`, where None is the newest now.
    """
    if wanted is None:
        replies = node.links.stream(address, rpc.ORDERER_DELIVER, seek(node.identity, channel, first, last))
    else:
        request = signed_request(node.identity, rpc.SPARSE_DELIVER, channel, (first, wanted))
        replies = node.links.stream(address, rpc.SPARSE_DELIVER, request)
    async with aclosing(replies):
        while True:
            try:
                reply = await asyncio.wait_for(anext(replies), patience)
            except (TimeoutError, StopAsyncIteration):
                return
            if (message := block_in(reply) if wanted is None else reply) is None:
                return
            yield message


def block_in(reply: bytes) -> bytes | None:
    """The Block message in a DeliverResponse, or None after the last that was asked for."""
    try:
        response = unmarshal(ab_pb2.DeliverResponse, reply)
    except DecodeError:
        raise Refusal("INTERNAL", "its reply does not parse") from None
    if status_name(response.status) == "SUCCESS":
        return None
    if not response.HasField("block"):
        raise Refusal("UNAVAILABLE", f"it answers {status_name(response.status)}")
    return bytes(response.block.SerializeToString())
