"""Reads a channel's blocks from an orderer."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fabric_protos.orderer import ab_pb2
from google.protobuf.message import DecodeError

from eovkit.node.process import Node
from eovkit.node.rpc import methods
from eovkit.node.rpc.access import sealed
from eovkit.node.rpc.refusal import Refusal
from eovkit.sparse.filters import Filter
from eovkit.wire.seek import seek, status_name

PATIENCE_SECONDS = 60.0
"""A connection can die without a word, so one that is silent for this long is given up."""


async def blocks_from(
    node: Node,
    address: str,
    channel: str,
    first: int,
    wanted: Filter | None = None,
    patience: float = PATIENCE_SECONDS,
) -> AsyncGenerator[bytes, None]:
    """Block messages or, given a filter, sparse blocks where the channel has them. It ends when none comes."""
    if wanted is None:
        replies = node.links.stream(address, methods.ORDERER_DELIVER, seek(node.identity, channel, first))
    else:
        request = sealed(node.identity, methods.SPARSE_DELIVER, channel, (first, wanted))
        replies = node.links.stream(address, methods.SPARSE_DELIVER, request)
    async with aclosing(replies):
        while True:
            try:
                reply = await asyncio.wait_for(anext(replies), patience)
            except (TimeoutError, StopAsyncIteration):
                return
            yield block_in(reply) if wanted is None else reply


def block_in(reply: bytes) -> bytes:
    """The Block message in a DeliverResponse."""
    try:
        response = ab_pb2.DeliverResponse.FromString(reply)
    except DecodeError:
        raise Refusal("INTERNAL", "its reply does not parse") from None
    if not response.HasField("block"):
        raise Refusal("UNAVAILABLE", f"it answers {status_name(response.status)}")
    return bytes(response.block.SerializeToString())
