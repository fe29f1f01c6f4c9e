"""Reads a channel's blocks from an orderer."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fabric_protos.orderer import ab_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.state import MAX_BLOCK
from eovkit.node.process import Node
from eovkit.node.rpc import methods
from eovkit.node.rpc.access import sealed
from eovkit.node.rpc.refusal import Refusal
from eovkit.sparse.filters import Filter
from eovkit.wire.envelopes.requests import seek, status_name

PATIENCE_SECONDS = 60.0
"""A connection can die without a word, so one that is silent for this long is given up."""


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
        replies = node.links.stream(address, methods.ORDERER_DELIVER, seek(node.identity, channel, first, last))
    else:
        request = sealed(node.identity, methods.SPARSE_DELIVER, channel, (first, wanted))
        replies = node.links.stream(address, methods.SPARSE_DELIVER, request)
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
        response = ab_pb2.DeliverResponse.FromString(reply)
    except DecodeError:
        raise Refusal("INTERNAL", "its reply does not parse") from None
    if status_name(response.status) == "SUCCESS":
        return None
    if not response.HasField("block"):
        raise Refusal("UNAVAILABLE", f"it answers {status_name(response.status)}")
    return bytes(response.block.SerializeToString())
