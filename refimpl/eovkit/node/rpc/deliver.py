"""Fabric's Deliver service, which streams a channel's blocks: how nodes serve it, and how they read from it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from eovkit.ledger.channel import Identity
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import MAX_BLOCK
from eovkit.ledger.transaction import Signature
from eovkit.node import rpc
from eovkit.node.process import ChangeSignal, Node
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import require_recent, require_unexpired, signed_request, started_channel
from eovkit.node.rpc.server import HangUp, StreamQuota
from eovkit.sparse.filters import Filter
from eovkit.wire.blocks import RawBlock, message_of
from eovkit.wire.config import FabricConfig
from eovkit.wire.envelopes import CONFIG, Defective, open_envelope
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

    @property
    def is_adrift(self) -> bool:
        """Whether it knows that it may be cut off from new blocks."""


Channel = TypeVar("Channel", bound=ServedChannel)
Door: TypeAlias = Callable[[Signature, FabricConfig], Identity]
"""Lets a reader in, or raises Refusal."""


def status_of(error: Exception) -> int:
    """Broadcast and Deliver answer with a status of their own, and not with gRPC's."""
    if isinstance(error, Refusal):
        return int(_STATUS_OF.get(error.status, common_pb2.SERVICE_UNAVAILABLE))
    return int(common_pb2.BAD_REQUEST)


class Readers:
    def __init__(self, door: Door, quota: StreamQuota) -> None:
        self.door, self.quota = door, quota

    async def follow(
        self, channel: ServedChannel, signed: Signature, first: int, last: int = MAX_BLOCK, strict: bool = False
    ) -> AsyncGenerator[int, None]:
        """The numbers of the blocks, each once it is there. A new config or expiry may shut the reader out.

        A `strict` reader would rather try another node than stay with one that is adrift.
        """
        reader = self.door(signed, config := channel.config)
        with self.quota.held_by(reader.fingerprint):
            for number in range(first, last + 1):
                await channel.changes.until(lambda: channel.height > number or (strict and channel.is_adrift))  # noqa: B023
                if strict and channel.is_adrift:
                    raise Refusal("UNAVAILABLE", "the node knows no leader")
                if channel.config is not config:
                    self.door(signed, config := channel.config)
                require_unexpired(signed, reader)
                yield number


def sought_range(info: Any, height: int) -> tuple[int, int]:
    """The first and last block of a SeekInfo, as Fabric reads it."""
    if not info.HasField("start") or not info.HasField("stop"):
        raise InputError("the request names no range of blocks")
    # Only the very next block is waited for.
    if (first := number_at(info.start, height)) is None or first > height:
        raise Refusal("NOT_FOUND", "there is no such block")
    kind = info.stop.WhichOneof("Type")
    last = {"oldest": first, "newest": height - 1, "specified": info.stop.specified.number}.get(kind, 0)
    if last < first and kind == "specified":
        raise InputError("the request stops before it starts")
    return first, last if last >= first else MAX_BLOCK


def as_sought(raw: RawBlock, info: Any) -> bytes:
    """The Block message. A reader of headers and signatures still gets each config, to check the signatures by."""
    if info.content_type != info.HEADER_WITH_SIG:
        return message_of(raw)
    with suppress(Defective):
        if raw.envelopes and open_envelope(raw.envelopes[0])[2].type == CONFIG:
            return message_of(raw)
    block = common_pb2.Block.FromString(message_of(replace(raw, envelopes=())))
    block.ClearField("data")
    return bytes(block.SerializeToString())


class Deliver(Generic[Channel]):
    def __init__(
        self,
        channels: Mapping[str, Channel],
        readers: Readers,
        reply: Callable[[Channel, int, Any], Awaitable[bytes]],
    ) -> None:
        """`reply` makes the DeliverResponse for a block, given the SeekInfo."""
        self.channels, self.readers, self.reply = channels, readers, reply

    async def __call__(self, request: bytes) -> AsyncGenerator[bytes, None]:
        status = common_pb2.SUCCESS
        try:
            signed, header, data = opened_envelope(request)
            require_recent(header.timestamp.seconds)
            channel, info = started_channel(self.channels, header.channel_id), unmarshal(ab_pb2.SeekInfo, data)
            # A stranger must not learn from the status how long the chain is.
            self.readers.door(signed, channel.config)
            first, last = sought_range(info, channel.height)
            numbers = self.readers.follow(channel, signed, first, last, info.error_response != info.BEST_EFFORT)
            async with aclosing(numbers):
                for number in range(first, last + 1):
                    if info.behavior == info.FAIL_IF_NOT_READY and number >= channel.height:
                        raise Refusal("NOT_FOUND", f"there is no block {number} yet")
                    yield await self.reply(channel, await anext(numbers), info)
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
                # Python 3.11's wait_for loses a cancellation that comes together with the reply.
                async with asyncio.timeout(patience):
                    reply = await anext(replies)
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
