"""A full peer's channel: Fabric's block files, the state, and the thread that validates and commits.

A block is synced to its file, with its codes, before the state changes. So after a crash the state
can only be behind, and the blocks that it lacks are validated again.
"""

import asyncio
import dataclasses
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing
from functools import partial
from queue import Queue

from msgspec.structs import replace

from eovkit.drivers.engines import LOOKAHEAD, run, validator_for
from eovkit.drivers.user_code import OpenStore
from eovkit.drivers.workers import WINDOW, Decoding, Workers
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, Position, StateReader, StateStore, require_store
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.node.events.peers import logged_pipeline
from eovkit.node.peer.isolation import IsolatedStore
from eovkit.node.peer.ledger import Arrival, Ledger
from eovkit.node.process import ChangeSignal, Node
from eovkit.node.settings import PeerSettings
from eovkit.sparse.blocks import Tip
from eovkit.sparse.filters import EVERYTHING
from eovkit.storage.block_store import BlockStore
from eovkit.storage.couchdb import CouchDbStore
from eovkit.storage.files import DurableFiles
from eovkit.storage.state import LevelDbStore
from eovkit.validation.dependencies import footprint_of
from eovkit.wire.blocks import RawBlock, block_from_message, commit_hash
from eovkit.wire.envelopes import decode_stored_block
from eovkit.wire.ordering import metadata_slot
from eovkit.wire.verifier import BlockVerifier


class FullLedger(Ledger):
    store: IsolatedStore

    def __init__(
        self, node: Node, settings: PeerSettings, name: str, workers: Workers, open_store: OpenStore | None
    ) -> None:
        super().__init__(node, settings, name)
        self.workers = workers
        self.blocks = BlockStore(self.folder, DurableFiles(), lambda block: None)
        self._state = self._open_own(open_store) if open_store else self._open_state()
        self.store = IsolatedStore(
            self._state, node.storage, partial(self.timing, "state_write"), may_restart=not settings.chaincodes
        )
        if self.blocks and self.blocks[0].header_hash() != self.genesis.header_hash():
            raise InputError(f"{self.folder}: holds a chain with another genesis block")
        if max(self.store.height, self.history.height) > len(self.blocks):
            raise InputError(
                f"{self.folder}: the state is ahead of the {len(self.blocks)} blocks in the block files"
            )

        assert settings.engine != "sparse"
        variant = node.variant
        if node.events:
            logged = logged_pipeline(variant.pipeline, node.events, name, self.blocks.__len__)
            variant = dataclasses.replace(variant, pipeline=logged)
        self.engine = validator_for(self.store, self.codec, settings.engine, variant, settings.tuning.window)
        self.engine.journal = self._journal
        self._queue: Queue[tuple[RawBlock, Block]] = Queue(LOOKAHEAD)
        self._validating: dict[int, tuple[RawBlock, float]] = {}
        self._recover()
        tip = Tip(len(self.blocks), self.blocks[len(self.blocks) - 1].header_hash())
        config = self.store.get(CONFIG_KEY).value
        self.verifier = BlockVerifier(name, tip, config, EVERYTHING)
        node.spawn_thread(self._commit_for_ever)

    def _open_own(self, open_store: OpenStore) -> StateStore:
        # An audit would take a folder named `state` for one of our LevelDBs.
        (folder := self.folder.resolve() / "store").mkdir(exist_ok=True)
        require_store(store := open_store(folder))
        return store

    def _open_state(self) -> StateStore:
        if not (couch := self.settings.couchdb):
            return LevelDbStore(self.folder / "state", sync=True)
        # The genesis hash keeps apart two networks that use one server.
        database = f"{self.name}${self.settings.name}${self.genesis.header_hash().hex()[:12]}".lower().replace(
            ".", "+"
        )
        bulk_size = self.settings.tuning.bulk_size
        return CouchDbStore(
            couch.url,
            f"{database}${couch.suffix}" if couch.suffix else database,
            self.folder / "state",
            user=couch.user,
            password=couch.find_password(),
            bulk_size=bulk_size,
        )

    def _recover(self) -> None:
        stored = self.store.height
        for raw in map(self.blocks.__getitem__, range(self.history.height, stored)):
            self._index(decode_stored_block(raw, self.name), raw.recorded_codes())
        self._commit_hash = self.blocks[stored - 1].recorded_commit_hash() if stored else b""
        lacking = map(self.blocks.__getitem__, range(stored, len(self.blocks))) if self.blocks else [self.genesis]
        self._commit((raw, decode_stored_block(raw, self.name)) for raw in lacking)
        self.publish(self.store.height)

    # Validating and committing

    def wants(self) -> tuple[int, None]:
        return self.verifier.tip.height, None

    async def arrivals(self, messages: AsyncGenerator[bytes, None]) -> AsyncGenerator[Arrival, None]:
        """It reads a `WINDOW` ahead, so that the workers have the next blocks while this one is committed."""
        waiting, changes = deque[Decoding](), ChangeSignal()

        async def read_ahead() -> None:
            async with aclosing(messages):
                async for message in messages:
                    raw = await asyncio.to_thread(block_from_message, message)
                    waiting.append(self.workers.submit(raw, self.name))
                    changes.notify()
                    await changes.until(lambda: sum(one.weight for one in waiting) < WINDOW)

        reading = asyncio.create_task(read_ahead())
        reading.add_done_callback(lambda _: changes.notify())
        try:
            while await changes.until(lambda: waiting or reading.done()) and waiting:
                changes.notify()
                yield partial(self._accept, waiting.popleft())
            reading.result()
        finally:
            reading.cancel()
            for decoding in waiting:
                decoding.abandon()
            await asyncio.gather(reading, return_exceptions=True)

    def _accept(self, decoding: Decoding) -> None:
        with self.timing("verify"):
            block = self.verifier.accept_whole(decoding.raw, decoding.block)
        self._queue.put((decoding.raw, block))

    def _commit_for_ever(self) -> None:
        def burst() -> Iterator[tuple[RawBlock, Block]]:
            """An engine holds blocks back to look ahead, so it is told when no more are waiting."""
            yield first
            while not self._queue.empty():
                yield self._queue.get()

        while first := self._queue.get():
            self._commit(burst())

    def _commit(self, received: Iterable[tuple[RawBlock, Block]]) -> None:
        blocks = (self._begin(*pair) for pair in received)
        for outcome in run(self.engine, blocks, self.settings.tuning.validator_pool_size):
            self._index(outcome.block, codes := bytes(outcome.codes))
            self.publish(outcome.block.number + 1, codes)

    def _begin(self, raw: RawBlock, block: Block) -> Block:
        self._validating[block.number] = raw, time.perf_counter()
        if isinstance(self._state, CouchDbStore):
            footprints = [footprint_of(transaction, self.codec) for transaction in block.transactions]
            with self.timing("bulk_read"):
                self._state.prefetch(
                    {key for one in footprints for key in (*one.consulted, *one.written)}, block.ids()
                )
        return block

    def _journal(self, outcome: BlockOutcome) -> None:
        raw, began = self._validating.pop(outcome.block.number)
        self.node.metrics.phases.labels(self.name, "validate").observe(time.perf_counter() - began)
        if raw.number:
            self._commit_hash = commit_hash(outcome.codes, outcome.updates, self._commit_hash)
        if raw.number < len(self.blocks):
            if raw.recorded_commit_hash() != self._commit_hash:
                raise InputError(
                    f"{self.folder}: block {raw.number} no longer gives the commit hash that it records"
                )
            return
        metadata = (raw.slot(0), raw.slot(1), bytes(outcome.codes), raw.slot(3), metadata_slot(self._commit_hash))
        with self.timing("block_write"):
            self.blocks.append(replace(raw, metadata=metadata))

    def _index(self, block: Block, codes: bytes) -> None:
        with self.timing("history_write"):
            self.history.add(
                block.number, {slot: tx for slot, tx in enumerate(block.transactions) if codes[slot] == Code.VALID}
            )

    # Reading

    def holds(self, contract: str) -> bool:
        return True

    def read(self, reader: Callable[[StateReader], bytes], height: int | None = None) -> bytes:
        return self.store.read(reader)

    def envelope(self, position: Position) -> bytes:
        return self._stored(position.block).envelopes[position.slot]

    def _stored(self, number: int) -> RawBlock:
        with self.node.storage():
            return self.blocks[number]

    def own_hashes(self, start: int) -> Iterator[tuple[int, bytes]]:
        return ((number, self.blocks[number].header_hash()) for number in range(start, self.height))

    async def block(self, number: int) -> RawBlock:
        return await asyncio.to_thread(self._stored, number)

    async def code(self, position: Position) -> int:
        return (await self.summaries.of(position.block))[position.slot].code
