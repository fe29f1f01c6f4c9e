"""The methods that sparse peers call on each other, and that their admins call."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, msgpack
from msgspec.structs import replace

from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.policy import Role
from eovkit.ledger.state import Entry, Key, Position
from eovkit.node import rpc
from eovkit.node.peer.endorser import Endorser
from eovkit.node.peer.execution import Call, Effects
from eovkit.node.peer.sparse import PATIENCE_SECONDS, SparseLedger
from eovkit.node.peer.sparse.colleagues import MAX_VOTES, RETRY_SECONDS, Listing
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import (
    APPLICATION_READERS,
    authorize,
    authorize_admin,
    channel_named,
    open_request,
    signed_request,
)
from eovkit.node.rpc.server import Method, Stream, Unary
from eovkit.sparse.blocks import Tip
from eovkit.sparse.filters import NOTHING, Filter, union
from eovkit.sparse.snapshots import Snapshot
from eovkit.sparse.votes import Vote
from eovkit.wire.codec import definition_keys

_PAGE_ROWS, _PAGE_BYTES = 1000, 2**20
TRANSFER_SECONDS = 3600.0


class Move(Struct, frozen=True):
    """Peers go by name. With no contracts given, all of the donor's move."""

    donor: str
    heir: str
    contracts: tuple[str, ...] = ()


class Moved(Struct, frozen=True):
    contracts: Filter
    height: int


class Directory(Struct, frozen=True):
    listings: list[Listing]
    silent: list[str]
    """The addresses of the peers that did not answer."""


class SparseServices:
    def __init__(self, ledgers: Mapping[str, SparseLedger], endorser: Endorser) -> None:
        self.ledgers, self.endorser, self.node = ledgers, endorser, endorser.node
        self.own = endorser.settings.identity.msp_id
        self.transfers = {name: ContractTransfer(ledger) for name, ledger in ledgers.items()}
        among_peers: list[tuple[str, Any, Callable[[SparseLedger, Any], Awaitable[object]]]] = [
            (rpc.HELLO, Listing, self.hello),
            (rpc.TELL_VOTES, Annotated[list[Vote], Meta(max_length=MAX_VOTES)], self.hear),
            (rpc.ASK_VOTES, Annotated[list[Position], Meta(max_length=MAX_VOTES)], self.answer),
            (rpc.PART, int, SparseLedger.own_part),
            (rpc.CODE, Position, SparseLedger.own_code),
            (rpc.BLOCK_NUMBER, bytes, SparseLedger.own_number),
            (rpc.ENDORSE_HERE, tuple[bytes, int], self.endorse),
            (rpc.CALL_CONTRACT, Call, self.call),
            (rpc.SNAPSHOT_TIP, SnapshotRequest, lambda ledger, wanted: self.transfers[ledger.name].tip(wanted)),
            (rpc.ADOPT, tuple[str, Filter], lambda ledger, body: self.transfers[ledger.name].adopt(*body)),
            (rpc.RELEASE, Filter, lambda ledger, contracts: self.transfers[ledger.name].release(contracts)),
        ]
        self.internal: dict[str, Method] = {
            path: self.unary(path, kind, handle, admin=False) for path, kind, handle in among_peers
        }
        self.internal[rpc.SNAPSHOT_ENTRIES] = self.pages(rpc.SNAPSHOT_ENTRIES, self.node.variant.snapshot.entries)
        self.internal[rpc.SNAPSHOT_IDS] = self.pages(rpc.SNAPSHOT_IDS, self.node.variant.snapshot.ids)
        self.public: dict[str, Method] = {
            rpc.FILTERS: self.unary(rpc.FILTERS, None, self.directory, admin=True),
            rpc.MOVE: self.unary(rpc.MOVE, Move, self.move, admin=True),
        }

    def admit(self, data: bytes, path: str, kind: Any, admin: bool) -> tuple[SparseLedger, Any]:
        """Only this organisation's peers, or its admins, get in."""
        signed, channel, body = open_request(data, path, kind)
        ledger = channel_named(self.ledgers, channel)
        if admin:
            authorize_admin(signed, ledger.config, self.own)
        elif not (signer := authorize(signed, ledger.config, APPLICATION_READERS)).satisfies(
            Role(self.own, "peer")
        ):
            raise Refusal("PERMISSION_DENIED", f"access denied: {signer.name} is not a peer of {self.own}")
        return ledger, body

    def unary(
        self, path: str, kind: Any, handle: Callable[[SparseLedger, Any], Awaitable[object]], admin: bool
    ) -> Unary:
        async def handler(data: bytes, context: object) -> bytes:
            return msgpack.encode(await handle(*self.admit(data, path, kind, admin)))

        return Unary(handler)

    def pages(self, path: str, rows: Callable[[Snapshot], Iterable[object]]) -> Stream:
        async def handler(data: bytes) -> AsyncGenerator[bytes, None]:
            ledger, wanted = self.admit(data, path, SnapshotRequest, admin=False)
            async with aclosing(self.transfers[ledger.name].pages(wanted, rows)) as pages:
                async for page in pages:
                    yield page

        return Stream(handler)

    async def hello(self, ledger: SparseLedger, listing: Listing) -> Listing:
        ledger.colleagues.note(listing)
        return ledger.colleagues.own_listing()

    async def hear(self, ledger: SparseLedger, votes: list[Vote]) -> None:
        with self.node.users_code():
            await asyncio.to_thread(ledger.committer.hear, votes)

    async def answer(self, ledger: SparseLedger, positions: list[Position]) -> list[Vote]:
        with self.node.storage():
            return await asyncio.to_thread(ledger.committer.answers, [one for one in positions if min(one) >= 0])

    async def endorse(self, ledger: SparseLedger, body: tuple[bytes, int]) -> bytes:
        """It first catches up with the asking peer, so that a client reads what it was told is committed."""
        await ledger.reach(body[1])
        return await self.endorser.respond_here(*self.endorser.admit(body[0]))

    async def call(self, ledger: SparseLedger, call: Call) -> Effects:
        await ledger.reach(call.height)
        return await self.endorser.call_here(call)

    # Admins

    async def directory(self, ledger: SparseLedger, _: None) -> Directory:
        colleagues = ledger.colleagues
        listings = sorted([colleagues.own_listing(), *await colleagues.survey()], key=lambda listing: listing.name)
        return Directory(listings, sorted(colleagues.addresses - {listing.address for listing in listings}))

    async def move(self, ledger: SparseLedger, move: Move) -> Moved:
        """If it is cut short, both peers hold the contracts, which is safe. The same request then finishes it."""
        for pause in RETRY_SECONDS:
            await asyncio.sleep(pause)
            listed = {listing.name.lower(): listing for listing in (await self.directory(ledger, None)).listings}
            if not (unknown := [name for name in (move.donor, move.heir) if name.lower() not in listed]):
                break
        else:
            raise InputError(
                f"no peer {unknown[0]} answers, only {', '.join(one.name for one in listed.values())}"
            )
        donor, heir = listed[move.donor.lower()], listed[move.heir.lower()]
        contracts = Filter.of(*move.contracts) if move.contracts else donor.standing.filter
        if donor is heir or contracts == NOTHING or not contracts <= donor.standing.filter:
            raise StepError(
                f"{donor.name} holds {donor.standing.filter}, and cannot give {contracts} to {heir.name}"
            )
        if donor.endorses > heir.endorses:
            raise StepError(f"{heir.name} does not endorse, so it cannot take the place of {donor.name}")
        with self.node.storage():
            undefined = [name for name in move.contracts if not ledger.store.get(definition_keys(name)[0]).value]
        if undefined and ledger.height:
            raise InputError(f"the contract {undefined[0]} is not defined on {ledger.name}")
        ask, height = self.node.links.ask, heir.standing.height
        if not contracts <= heir.standing.filter:
            height = await ask(
                heir.address, rpc.ADOPT, ledger.name, (donor.address, contracts), int, TRANSFER_SECONDS
            )
        await ask(donor.address, rpc.RELEASE, ledger.name, contracts, None, TRANSFER_SECONDS)
        return Moved(contracts, height)


class SnapshotRequest(Struct, frozen=True):
    """Which snapshot. A new peer gives no height, and takes the donor's."""

    contracts: Filter
    height: int | None


class ContractTransfer:
    """Hands contracts from one live sparse peer to another: snapshots, adopting and releasing."""

    def __init__(self, ledger: SparseLedger) -> None:
        self.ledger, self.node, self.disk = ledger, ledger.node, ledger.store
        self._one_at_a_time = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1)

    # The donor

    async def snapshot(self, wanted: SnapshotRequest) -> Snapshot:
        await self.ledger.reach(wanted.height or 1)
        return self.node.variant.snapshot(self.disk, wanted.contracts, wanted.height or self.ledger.height)

    async def tip(self, wanted: SnapshotRequest) -> Tip:
        height = (await self.snapshot(wanted)).height
        with self.node.storage():
            return self.ledger.parts.tip_at(height)

    async def pages(
        self, wanted: SnapshotRequest, rows: Callable[[Snapshot], Iterable[object]]
    ) -> AsyncGenerator[bytes, None]:
        snapshot = await self.snapshot(wanted)

        def read() -> Iterator[bytes]:
            with self.node.storage():
                yield from in_pages(rows(snapshot))

        pages = read()
        while page := await asyncio.to_thread(next, pages, None):
            yield page

    async def release(self, contracts: Filter) -> None:
        """The peer says that it is releasing before it looks for heirs, so two cannot count on each other."""
        colleagues = self.ledger.colleagues
        async with self._one_at_a_time:
            colleagues.releasing = contracts
            try:
                await self.node.loop.run_in_executor(self._thread, self._release, contracts)
            finally:
                colleagues.releasing = NOTHING

    def _release(self, contracts: Filter) -> None:
        others = self.node.wait_for(self.ledger.colleagues.survey())
        able = [one for one in others if one.standing.height and one.endorses >= self.ledger.settings.endorses]
        staying = [replace(one.standing, filter=one.standing.filter - one.releasing) for one in able]
        heirs = [other for other in staying if other.filter - contracts != other.filter]
        if (orphans := contracts - union(heir.filter for heir in heirs)) != NOTHING:
            raise StepError(f"no other peer that is up holds {orphans}")
        self.node.wait_for(self.ledger.reach(max((heir.base for heir in heirs), default=0)))
        with self.ledger.refiltering(), self.node.storage():
            self.disk.set_filter(self.disk.standing.filter - contracts)

    # The heir

    async def adopt(self, donor: str, contracts: Filter) -> int:
        """Returns the height of the snapshot."""
        async with self._one_at_a_time:
            return await self.node.loop.run_in_executor(self._thread, self._adopt, donor, contracts)

    def _adopt(self, donor: str, contracts: Filter) -> int:
        if not self.ledger.from_snapshot:
            self.node.wait_for(self.ledger.reach(1))
        with self.ledger.refiltering():
            asked = SnapshotRequest(contracts, self.disk.height or None)
            asking = self.node.links.ask(
                donor, rpc.SNAPSHOT_TIP, self.ledger.name, asked, Tip, 2 * PATIENCE_SECONDS
            )
            tip: Tip = self.node.wait_for(asking)
            wanted = SnapshotRequest(contracts, tip.height)
            entries = self._rows(donor, rpc.SNAPSHOT_ENTRIES, wanted, tuple[Key, Entry])
            ids = self._rows(donor, rpc.SNAPSHOT_IDS, wanted, tuple[str, Position])
            with self.node.storage():
                if not self.disk.height:
                    self.ledger.parts.begin_at(tip)
                self.ledger.history.mark_partial(contracts)
                self.disk.adopt(self.disk.standing.filter | contracts, tip.height, entries, ids)
            return tip.height

    def _rows(self, donor: str, method: str, wanted: SnapshotRequest, kind: Any) -> Iterator[Any]:
        request = signed_request(self.node.identity, method, self.ledger.name, wanted)
        for page in self.node.pull(self.node.links.stream(donor, method, request, TRANSFER_SECONDS)):
            yield from msgpack.decode(page, type=list[kind])


def in_pages(rows: Iterable[object]) -> Iterator[bytes]:
    encoded = (Raw(msgpack.encode(row)) for row in rows)
    while True:
        page, size = [], 0
        for row in islice(encoded, _PAGE_ROWS):
            page.append(row)
            if (size := size + len(row)) > _PAGE_BYTES:
                break
        if not page:
            return
        yield msgpack.encode(page)
