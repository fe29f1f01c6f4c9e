"""A sparse peer's channel. What it lacks of a block, it gets from the other peers of its organisation."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial

from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import CONFIG_KEY, MAX_BLOCK, Position, StateReader
from eovkit.node import rpc
from eovkit.node.events.peers import logged_sparse_peer
from eovkit.node.peer.isolation import StableReader
from eovkit.node.peer.ledger import Arrival, Ledger
from eovkit.node.peer.sparse.colleagues import Colleagues
from eovkit.node.peer.sparse.committer import SparseCommitter
from eovkit.node.process import Node
from eovkit.node.rpc import Refusal
from eovkit.node.settings import PeerSettings, Sparse
from eovkit.sparse.blocks import Tip
from eovkit.sparse.filters import Filter, excerpt_of
from eovkit.sparse.peer import PeerState, SparsePeer
from eovkit.storage.part_store import PartStore
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import LevelDbTable
from eovkit.wire.blocks import RawBlock, block_from_message, message_of
from eovkit.wire.envelopes import decode_block, decode_valid_transaction
from eovkit.wire.envelopes.requests import opened_envelope
from eovkit.wire.sparse_blocks import Incomplete, Part, is_sparse, join_parts
from eovkit.wire.verifier import BlockVerifier, bare_block

PATIENCE_SECONDS = 20.0
"""How long a request waits for another peer, or for deferred transactions."""


class SparseLedger(Ledger):
    store: SparseStore

    def __init__(self, node: Node, settings: PeerSettings, name: str, wanted: Sparse) -> None:
        super().__init__(node, settings, name)
        self.store, self.parts = SparseStore(LevelDbTable(self.folder / "state")), PartStore(self.folder)
        if not self.store.height:
            self.parts.begin_at(Tip(0, b""))
            if not wanted.from_snapshot:
                self.store.set_filter(Filter(Filter.of(*wanted.contracts).names, wanted.all_but))
        elif self.parts.height < self.store.height:
            raise InputError(
                f"{self.folder}: the state is ahead of the blocks, which end before {self.parts.height}"
            )
        elif not self.parts.start.height and self.parts.tip_at(1).last_hash != self.genesis.header_hash():
            raise InputError(f"{self.folder}: holds a chain with another genesis block")
        self.from_snapshot = wanted.from_snapshot
        self.colleagues = Colleagues(node, settings, name, lambda: self.store.standing)
        kind = node.variant.sparse_peer
        kind = logged_sparse_peer(kind, node.events, name, node.identity.msp_id) if node.events else kind
        start = partial(kind, codec=self.codec, window=settings.tuning.window)
        self.committer = SparseCommitter(
            self.store, self.parts, start, self.colleagues.send, self._settle, self.timing
        )
        self._intake: tuple[SparsePeer, BlockVerifier] | None = None
        self._resume()
        node.spawn(self.colleagues.keep_in_touch(self.committer))
        for _ in range(settings.tuning.validator_pool_size):
            node.spawn_thread(self.committer.work)

    def _resume(self) -> None:
        if not self.store.height and self.from_snapshot:
            return
        with self.committer.lock:
            core = self.committer.restart()
            if height := self.store.height:
                tip, config = self.parts.tip_at(height), self.store.get(CONFIG_KEY).value
                # A stored block's configuration may still be deferred, and the next block follows from it.
                deferred = (tx for block in self.store.open_blocks() for tx in block.transactions.values())
                config = [config, *(tx.writes[CONFIG_KEY] for tx in deferred if tx.is_config)][-1]
            else:
                genesis = excerpt_of(decode_block(self.genesis, self.name), core.filter)
                self.committer.deliver(core, genesis, message_of(self.genesis))
                tip, config = Tip(1, self.genesis.header_hash()), opened_envelope(self.genesis.envelopes[0]).data
            self._intake = core, BlockVerifier(self.name, tip, config, core.filter)
            self._settle(sum(map(len, core.unstored.values())))

    @contextmanager
    def refiltering(self) -> Iterator[None]:
        with self.committer.standing_still(PATIENCE_SECONDS):
            try:
                yield
            finally:
                with self.node.storage():
                    if not self.store.height:
                        self.parts.begin_at(Tip(0, b""))
                    self._resume()

    def wants(self) -> tuple[int, Filter] | None:
        return self._intake and (self._intake[1].tip.height, self._intake[1].wanted)

    async def arrivals(self, messages: AsyncGenerator[bytes, None]) -> AsyncGenerator[Arrival, None]:
        async with aclosing(messages):
            async for message in messages:
                yield partial(self.accept, message)

    def accept(self, message: bytes) -> None:
        assert self._intake
        core, verifier = self._intake
        with self.timing("verify"):
            sparse = is_sparse(message)
            excerpt = (
                verifier.accept_sparse(message) if sparse else verifier.accept_full(block_from_message(message))
            )
        with self.node.users_code():
            self.committer.deliver(core, excerpt, message)

    def _settle(self, deferred: int) -> None:
        """Record the codes and history of each block that is now wholly decided."""
        decided, counted = self.store.standing.decided, list[int]()
        for number in range(self.parts.settled, decided):
            counted += self._record_codes(number)
        for number in range(max(self.history.height, self.parts.start.height), decided):
            with self.timing("history_write"):
                self._record_history(number)
        self.node.metrics.deferred.labels(self.name).set(deferred)
        self.publish(decided, counted)

    def _record_codes(self, number: int) -> list[int]:
        """Returns the codes of the transactions that this peer judged."""
        size = self.store.block_size(number) or 0
        outcomes = {slot: self.store.outcome(Position(number, slot)) for slot in range(size)}
        codes = {slot: int(outcome.verdict.code) for slot, outcome in outcomes.items() if outcome}
        self.parts.settle(codes, size)
        return list(codes.values())

    def _record_history(self, number: int) -> None:
        part = self.parts[number]
        valid = (slot for slot in part.judged if part.codes[slot] == Code.VALID)
        self.history.add(
            number, {slot: decode_valid_transaction(part.envelopes[slot], self.name) for slot in valid}
        )

    # Reading

    def holds(self, contract: str) -> bool:
        return bool(self.height) and self.store.standing.filter.covers(contract)

    def read(self, reader: Callable[[StateReader], bytes], height: int | None = None) -> bytes:
        state = StableReader(PeerState(self.store, self.height if height is None else height), self.node.storage)
        if (result := state.run(reader)) is None:
            raise StepError(state.spoilt)
        return result

    def envelope(self, position: Position) -> bytes:
        return self._part(position.block).envelopes[position.slot]

    def _part(self, number: int) -> Part:
        with self.node.storage():
            return self.parts[number]

    async def reach(self, height: int) -> None:
        if not await self.changes.until(lambda: self.height >= height, PATIENCE_SECONDS):
            raise StepError(f"{self.settings.name} has wholly decided {self.height} blocks, and not {height}")

    async def own_part(self, number: int) -> Part | None:
        if number < self.parts.start.height or not self.height:
            return None
        await self.reach(number + 1)
        return await asyncio.to_thread(self._part, number)

    async def own_code(self, position: Position) -> int | None:
        await self.reach(position.block + 1)
        with self.node.storage():
            outcome = self.store.outcome(position) if min(position) >= 0 else None
        return int(outcome.verdict.code) if outcome else None

    async def block(self, number: int) -> RawBlock:
        parts = list(filter(None, [await self.own_part(number)]))
        if parts and len(parts[0].judged) == len(parts[0].codes):
            return join_parts(parts)
        async with self.colleagues.asking_all(rpc.PART, number, Part | None, PATIENCE_SECONDS) as replies:
            async for part in replies:
                try:
                    return join_parts(parts := [*parts, part])
                except Incomplete:
                    continue
        raise Refusal("UNAVAILABLE", f"a peer that has part of block {number} does not answer")

    async def _part_with(self, number: int, wanted: Callable[[Part], bool]) -> Part:
        if (own := await self.own_part(number)) and wanted(own):
            return own
        async with self.colleagues.asking_all(rpc.PART, number, Part | None, PATIENCE_SECONDS) as replies:
            async for part in replies:
                if wanted(part):
                    found: Part = part
                    return found
        raise Refusal("UNAVAILABLE", f"a peer that has part of block {number} does not answer")

    async def header(self, number: int) -> RawBlock:
        return bare_block((await self._part_with(number, lambda part: True)).header, b"")

    async def transaction(self, position: Position) -> tuple[bytes, int]:
        part = await self._part_with(position.block, lambda part: position.slot in part.judged)
        return part.envelopes[position.slot], part.codes[position.slot]

    def own_hashes(self, start: int) -> Iterator[tuple[int, bytes]]:
        numbers = range(max(start, self.parts.start.height), self.height)
        return ((number, self.parts.tip_at(number + 1).last_hash) for number in numbers)

    async def own_number(self, block_hash: bytes) -> tuple[int | None, int]:
        """That block's number, if this peer has the block, and the number of the first that it has."""
        return await self.hashes.find(block_hash), self.parts.start.height if self.height else MAX_BLOCK

    async def number_of(self, block_hash: bytes) -> int | None:
        """A peer that began from a snapshot asks the others for the blocks before it."""
        number, first = await self.own_number(block_hash)
        if number is not None or not first:
            return number
        kind = tuple[int | None, int]
        async with self.colleagues.asking_all(rpc.BLOCK_NUMBER, block_hash, kind, PATIENCE_SECONDS) as replies:
            async for number, first in replies:
                if number is not None or not first:
                    return number if number is not None and number < self.height else None
        raise Refusal("UNAVAILABLE", f"no peer that has the blocks before {self.parts.start.height} answers")

    async def code(self, position: Position) -> int:
        if (own := await self.own_code(position)) is not None:
            return own
        async with self.colleagues.asking_all(rpc.CODE, position, int | None, PATIENCE_SECONDS) as replies:
            async for code in replies:
                return int(code)
        raise Refusal("UNAVAILABLE", f"the peer that judged transaction {position} does not answer")
