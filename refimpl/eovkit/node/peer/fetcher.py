"""Feeds a channel with blocks, from whichever orderer has them."""

import asyncio
import random
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import ThreadPoolExecutor

from eovkit.ledger.errors import InputError
from eovkit.node.fetching import blocks_from
from eovkit.node.peer.ledger import Ledger
from eovkit.node.rpc.refusal import Refusal

_SILENCE_SECONDS, _PAUSE_SECONDS = 1.0, 0.1


class Fetcher:
    """An orderer that is cut off just falls silent, and so does an idle channel.

    So after each silence the peer also listens to one more orderer, and stays with the first to speak.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.node = ledger, ledger.node
        self._listening: dict[str, tuple[AsyncGenerator[bytes, None], asyncio.Future[bytes | None]]] = {}
        self._failing: set[str] = set()
        # It waits there for room, and must not keep votes from the threads that all channels share.
        self._thread = ThreadPoolExecutor(1)

    async def run(self) -> None:
        for address in self._orderers_in_turn():
            await self.ledger.changes.until(self.ledger.wants)
            if address not in self._listening:
                first, wanted = self.ledger.wants() or (0, None)
                self._listen(address, blocks_from(self.node, address, self.ledger.name, first, wanted))
            while await self._take_next():
                pass

    def _orderers_in_turn(self) -> Iterator[str]:
        while True:
            yield from random.sample(orderers := self.ledger.orderers, len(orderers))

    def _listen(self, address: str, stream: AsyncGenerator[bytes, None]) -> None:
        self._listening[address] = stream, asyncio.ensure_future(anext(stream, None))

    async def _take_next(self) -> bool:
        """Whether a good block came."""
        waiting = {future: address for address, (_, future) in self._listening.items()}
        done, _ = await asyncio.wait(waiting, timeout=_SILENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not done:
            return False
        address = waiting[future := done.pop()]
        stream, _ = self._listening.pop(address)
        try:
            if message := future.result():
                await self.node.loop.run_in_executor(self._thread, self.ledger.accept, message)
                await self._hang_up_on_the_rest()
                self._failing.discard(address)
                self._listen(address, stream)
                return True
        except (Refusal, InputError, ValueError) as error:
            if address not in self._failing:
                self.node.log.warning("no blocks of %s from %s: %s", self.ledger.name, address, error)
            self._failing.add(address)
        await stream.aclose()
        await asyncio.sleep(_PAUSE_SECONDS)
        return False

    async def _hang_up_on_the_rest(self) -> None:
        while self._listening:
            _, (stream, future) = self._listening.popitem()
            future.cancel()
            await asyncio.gather(future, return_exceptions=True)
            await stream.aclose()
