"""The methods that sparse peers call on each other, and that their admins call."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Annotated, Any

from msgspec import Meta, Struct, msgpack

from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.policy import Role
from eovkit.ledger.state import Position
from eovkit.node.peer.colleagues import MAX_VOTES, RETRY_SECONDS, Listing
from eovkit.node.peer.endorser import Endorser
from eovkit.node.peer.execution import Call, Effects
from eovkit.node.peer.scaling import TRANSFER_SECONDS, Scaling, Wanted
from eovkit.node.peer.sparse_ledger import SparseLedger
from eovkit.node.rpc import methods
from eovkit.node.rpc.access import APPLICATION_READERS, authorize, authorize_admin, channel_named, unsealed
from eovkit.node.rpc.refusal import Refusal
from eovkit.node.rpc.server import Method, Stream, Unary
from eovkit.sparse.filters import NOTHING, Filter
from eovkit.sparse.snapshots import Snapshot
from eovkit.sparse.votes import Vote
from eovkit.wire.codec import definition_keys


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
        self.scaling = {name: Scaling(ledger) for name, ledger in ledgers.items()}
        among_peers: list[tuple[str, Any, Callable[[SparseLedger, Any], Awaitable[object]]]] = [
            (methods.HELLO, Listing, self.hello),
            (methods.TELL_VOTES, Annotated[list[Vote], Meta(max_length=MAX_VOTES)], self.hear),
            (methods.ASK_VOTES, Annotated[list[Position], Meta(max_length=MAX_VOTES)], self.answer),
            (methods.PART, int, SparseLedger.own_part),
            (methods.CODE, Position, SparseLedger.own_code),
            (methods.ENDORSE_HERE, tuple[bytes, int], self.endorse),
            (methods.CALL_CONTRACT, Call, self.call),
            (methods.SNAPSHOT_TIP, Wanted, lambda ledger, wanted: self.scaling[ledger.name].tip(wanted)),
            (methods.ADOPT, tuple[str, Filter], lambda ledger, body: self.scaling[ledger.name].adopt(*body)),
            (methods.RELEASE, Filter, lambda ledger, contracts: self.scaling[ledger.name].release(contracts)),
        ]
        self.internal: dict[str, Method] = {
            path: self.unary(path, kind, handle, admin=False) for path, kind, handle in among_peers
        }
        self.internal[methods.SNAPSHOT_ENTRIES] = self.pages(methods.SNAPSHOT_ENTRIES, Snapshot.entries)
        self.internal[methods.SNAPSHOT_IDS] = self.pages(methods.SNAPSHOT_IDS, Snapshot.ids)
        self.public: dict[str, Method] = {
            methods.FILTERS: self.unary(methods.FILTERS, None, self.directory, admin=True),
            methods.MOVE: self.unary(methods.MOVE, Move, self.move, admin=True),
        }

    def admit(self, data: bytes, path: str, kind: Any, admin: bool) -> tuple[SparseLedger, Any]:
        """Only this organisation's peers, or its admins, get in."""
        signed, channel, body = unsealed(data, path, kind)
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
            ledger, wanted = self.admit(data, path, Wanted, admin=False)
            async with aclosing(self.scaling[ledger.name].pages(wanted, rows)) as pages:
                async for page in pages:
                    yield page

        return Stream(handler)

    async def hello(self, ledger: SparseLedger, listing: Listing) -> Listing:
        ledger.colleagues.note(listing)
        return ledger.colleagues.own_listing()

    async def hear(self, ledger: SparseLedger, votes: list[Vote]) -> None:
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
                heir.address, methods.ADOPT, ledger.name, (donor.address, contracts), int, TRANSFER_SECONDS
            )
        await ask(donor.address, methods.RELEASE, ledger.name, contracts, None, TRANSFER_SECONDS)
        return Moved(contracts, height)
