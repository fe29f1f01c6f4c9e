"""The other sparse peers of the organisation: the filter directory, and the votes that pass between them."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from msgspec import Struct

from eovkit.ledger.state import Position
from eovkit.node import rpc
from eovkit.node.peer.sparse.committer import SparseCommitter
from eovkit.node.process import Node
from eovkit.node.rpc import Refusal
from eovkit.node.settings import Address, PeerSettings
from eovkit.sparse.filters import NOTHING, Filter
from eovkit.sparse.peer import Standing
from eovkit.sparse.votes import Vote

MAX_VOTES = 1000
"""In one message, or waiting for one peer. Those beyond are dropped, and asked for later."""
MAX_COLLEAGUES = 256
RETRY_SECONDS = (0, 0.01, 0.3, 0.5)
"""Pauses between tries, which outlast gRPC's own pause before it connects again."""
_ROUND_SECONDS, _CALL_SECONDS, _STALE_SECONDS = 0.5, 2.0, 3.0


class Listing(Struct, frozen=True):
    """A peer's line in the directory."""

    name: str
    address: Address
    endorses: bool
    standing: Standing
    releasing: Filter
    """The contracts that it is about to give up. It still needs their votes, but no other peer may count on it."""


class Colleagues:
    def __init__(self, node: Node, settings: PeerSettings, channel: str, standing: Callable[[], Standing]) -> None:
        self.node, self.settings, self.channel, self._standing = node, settings, channel, standing
        self.addresses = {other.address for other in settings.peers if other.msp_id == settings.identity.msp_id}
        self.addresses.discard(settings.advertise)
        self.listings: dict[str, Listing] = {}
        self.releasing = NOTHING
        self._seen: dict[str, float] = {}
        self._outboxes: dict[str, list[Vote]] = {}

    # The directory

    def own_listing(self) -> Listing:
        settings = self.settings
        return Listing(settings.name, settings.advertise, settings.endorses, self._standing(), self.releasing)

    def note(self, listing: Listing) -> None:
        """A new peer makes itself known by saying hello."""
        if (
            listing.address != self.settings.advertise
            and len(self.addresses | {listing.address}) <= MAX_COLLEAGUES
        ):
            self.addresses.add(listing.address)
            self.listings[listing.address], self._seen[listing.address] = listing, time.monotonic()

    async def survey(self) -> list[Listing]:
        """Those that answer now."""
        async with self.asking_all(rpc.HELLO, self.own_listing(), Listing, _CALL_SECONDS) as replies:
            answered = []
            async for listing in replies:
                self.note(listing)
                answered.append(listing)
        return answered

    def holders(self, contract: str) -> list[str]:
        """The endorsers whose filter has the contract: those heard from lately, and the furthest on, first."""
        since, wanted = time.monotonic() - _STALE_SECONDS, Filter.of(contract)
        able = [
            one
            for one in self.listings.values()
            if one.endorses and one.standing.height and wanted <= one.standing.filter
        ]
        able.sort(key=lambda one: (self._seen[one.address] > since, one.standing.decided), reverse=True)
        return [one.address for one in able]

    async def ask_holder(self, contract: str, method: str, body: object, kind: Any, seconds: float) -> Any:
        """The directory may be out of date, or a peer only just back, so this does not give up at once."""
        refusal = Refusal("UNAVAILABLE", f"no peer of {self.settings.identity.msp_id} that is up holds {contract}")
        for pause in RETRY_SECONDS:
            if pause:
                await asyncio.sleep(pause)
                await self.survey()
            for address in self.holders(contract):
                try:
                    return await self.node.links.ask(address, method, self.channel, body, kind, seconds)
                except Refusal as error:
                    if error.status not in ("UNAVAILABLE", "FAILED_PRECONDITION", rpc.BROKEN):
                        raise
                    if refusal.status != rpc.BROKEN:
                        refusal = error if error.status == rpc.BROKEN else Refusal("UNAVAILABLE", str(error))
            if refusal.status == rpc.BROKEN:
                break
        raise refusal

    @asynccontextmanager
    async def asking_all(
        self, method: str, body: object, kind: Any, seconds: float
    ) -> AsyncIterator[AsyncIterator[Any]]:
        """The replies other than None, as they come. A peer that fails to answer is left out."""

        async def ask(address: str) -> Any:
            with suppress(Refusal):
                return await self.node.links.ask(address, method, self.channel, body, kind, seconds)

        async def replies() -> AsyncGenerator[Any, None]:
            for call in asyncio.as_completed(calls):
                if (reply := await call) is not None:
                    yield reply

        calls = [asyncio.create_task(ask(address)) for address in self.addresses]
        try:
            async with aclosing(replies()) as stream:
                yield stream
        finally:
            for call in calls:
                call.cancel()

    # Votes

    def send(self, vote: Vote, audience: frozenset[str]) -> None:
        """Call it from any thread."""
        for listing in [*self.listings.values()]:
            if listing.standing.filter.matches(audience):
                self.node.loop.call_soon_threadsafe(self._post, listing.address, vote)

    def _post(self, address: str, vote: Vote) -> None:
        if address not in self._outboxes:
            self._outboxes[address] = []
            self.node.spawn(self._empty_outbox(address))
        if len(outbox := self._outboxes[address]) < MAX_VOTES:
            outbox.append(vote)

    async def _empty_outbox(self, address: str) -> None:
        while votes := self._outboxes[address]:
            self._outboxes[address] = []
            with suppress(Refusal):
                await self.node.links.ask(address, rpc.TELL_VOTES, self.channel, votes, None, _CALL_SECONDS)
        del self._outboxes[address]

    async def keep_in_touch(self, committer: SparseCommitter) -> None:
        await asyncio.gather(self._keep_listing(), self._keep_asking(committer))

    async def _keep_listing(self) -> None:
        while True:
            await self.survey()
            await asyncio.sleep(_ROUND_SECONDS)

    async def _keep_asking(self, committer: SparseCommitter) -> None:
        """A vote that was missing a round ago too is taken for lost."""
        earlier: set[Position] = set()
        while True:
            await asyncio.sleep(_ROUND_SECONDS / 2)
            missing = await asyncio.to_thread(committer.questions)
            if overdue := sorted(missing & earlier)[:MAX_VOTES]:
                async with self.asking_all(rpc.ASK_VOTES, overdue, list[Vote], _CALL_SECONDS) as replies:
                    async for votes in replies:
                        await asyncio.to_thread(committer.hear, votes)
            earlier = missing
