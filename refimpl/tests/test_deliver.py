"""A node's request for another's blocks."""

import asyncio
from types import SimpleNamespace

import pytest

from eovkit.node.rpc.deliver import blocks_from
from eovkit.sparse.filters import EVERYTHING
from eovkit.suite.pki import Org


@pytest.mark.parametrize("steps", range(4))
def test_a_reader_stops_even_if_it_is_cancelled_just_as_a_block_comes(steps):
    """A peer that listens to several orderers gets a block from all at once, and waits for the others to stop."""

    async def scenario():
        written = asyncio.Event()

        async def stream(*_):
            await written.wait()
            yield b"block"
            await asyncio.Event().wait()

        async def read():
            node = SimpleNamespace(identity=Org("Org1").enrol("peer"), links=SimpleNamespace(stream=stream))
            return [block async for block in blocks_from(node, "", "channel", 1, EVERYTHING)]

        reading = asyncio.create_task(read())
        await asyncio.sleep(0.01)
        written.set()
        for _ in range(steps):
            await asyncio.sleep(0)
        reading.cancel()
        await asyncio.wait([reading])
        return reading.cancelled()

    assert asyncio.run(scenario())
