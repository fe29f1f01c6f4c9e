"""One channel on a live peer: what its services ask of a full and of a sparse ledger alike, and what feeds it."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

from google.protobuf.message import DecodeError

from eovkit.contracts.stub import ContractError
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Key, Position, StateReader
from eovkit.node.process import ChangeSignal, Node
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.deliver import blocks_from
from eovkit.node.settings import PeerSettings
from eovkit.sparse.filters import SHARED, Filter
from eovkit.storage.history import History
from eovkit.storage.tables import LevelDbTable
from eovkit.wire.blocks import RawBlock
from eovkit.wire.codec import FabricCodec, definition_field
from eovkit.wire.config import FabricConfig, decode_config
from eovkit.wire.envelopes import ENDORSER_TRANSACTION, Defective, decode_transaction, open_envelope
from eovkit.wire.envelopes.requests import events_in, opened_envelope
from eovkit.wire.ordering import settings_in
from eovkit.wire.protobuf import first_release_parsing

_SILENCE_SECONDS, _PAUSE_SECONDS = 1.0, 0.1

Arrival: TypeAlias = Callable[[], None]
"""Verifies the next block and queues it, waiting if the queue is full. A bad one raises InputError."""


class Ledger(ABC):
    store: StateReader
    is_adrift = False
    """A peer cannot tell an idle channel from one that it is cut off from."""

    def __init__(self, node: Node, settings: PeerSettings, name: str) -> None:
        self.node, self.settings, self.name = node, settings, name
        self.folder, self.genesis = node.folder(name), node.genesis_blocks[name]
        self.codec = FabricCodec(settings.tuning.identity_cache_size)
        self.history = History(LevelDbTable(self.folder / "history", sync=False))
        self.summaries = Summaries(self.block, settings.tuning.block_cache_size)
        self.hashes, self._defined = HashIndex(self), {LIFECYCLE}
        self.changes = ChangeSignal()
        self.height = 0
        """The blocks that clients may see: stored, wholly decided, and visible to queries."""
        self._config_value = opened_envelope(self.genesis.envelopes[0]).data
        self.config: FabricConfig = decode_config(self._config_value, settings.tuning.identity_cache_size)
        self._founders, self._joined = consenters_in(self._config_value), list[str]()

    @property
    def orderers(self) -> list[str]:
        """Those of its settings, and the consenters that have joined since genesis, which may outlast them all."""
        return list(dict.fromkeys([*self.settings.orderers, *self._joined]))

    def timing(self, phase: str) -> AbstractContextManager[object]:
        return self.node.metrics.timing(self.name, phase)

    def publish(self, height: int, codes: Iterable[int] = ()) -> None:
        """Call it from any thread."""
        if (value := self.store.get(CONFIG_KEY).value) and value != self._config_value:
            self._config_value, self.config = value, self.codec.config(value)
            self._joined = [name for name in consenters_in(value) if name not in self._founders]
        self.height = height
        self.node.metrics.height.labels(self.name).set(height)
        for code, count in Counter(codes).items():
            self.node.metrics.codes.labels(self.name, Code(code).name).inc(count)
        self.changes.notify_from_thread()

    def first_use(self, tx_id: str) -> Position | None:
        with self.node.storage():
            return self.store.first_use(tx_id)

    def defines(self, contract: str) -> bool:
        """No definition is ever taken back, so each is looked up until it is found."""
        if contract not in self._defined:
            with self.node.storage():
                if self.store.get(definition_field(contract, "Sequence")).value:
                    self._defined.add(contract)
        return contract in self._defined

    def modifications(self, key: Key, height: int) -> Iterator["PastWrite"]:
        if key.namespace not in SHARED and self.history.partial.covers(key.namespace):
            raise ContractError(
                f"{self.settings.name} took {key.namespace} from a snapshot, and lacks its history"
            )
        with self.node.storage():
            positions = list(self.history.writers(key, height))
        return (self._modification(key, position) for position in reversed(positions))

    def _modification(self, key: Key, position: Position) -> "PastWrite":
        with self.node.storage(), first_release_parsing(only=False):
            envelope = self.envelope(position)
            transaction, time = decode_transaction(envelope, self.name), opened_envelope(envelope).header.timestamp
            return PastWrite(transaction.tx_id, time.seconds, time.nanos, transaction.writes[key])

    @abstractmethod
    def wants(self) -> tuple[int, Filter | None] | None:
        """The next block to fetch, if any, and a sparse peer's filter."""

    @abstractmethod
    def arrivals(self, messages: AsyncGenerator[bytes, None]) -> AsyncGenerator[Arrival, None]:
        """One for each of an orderer's messages, in order. To close this is to close `messages`."""

    @abstractmethod
    def holds(self, contract: str) -> bool: ...

    @abstractmethod
    def read(self, reader: Callable[[StateReader], bytes], height: int | None = None) -> bytes:
        """Run a function on the state at one height. It may be run again, and must then start afresh."""

    @abstractmethod
    def envelope(self, position: Position) -> bytes: ...

    @abstractmethod
    async def block(self, number: int) -> RawBlock:
        """A block below the height, whole and with its codes."""

    @abstractmethod
    async def code(self, position: Position) -> int: ...

    @abstractmethod
    def own_hashes(self, start: int) -> Iterator[tuple[int, bytes]]:
        """The number and hash of each block that this peer stores, from `start` up to the height."""

    async def header(self, number: int) -> RawBlock:
        """A block below the height, which may lack its envelopes and metadata."""
        return await self.block(number)

    async def transaction(self, position: Position) -> tuple[bytes, int]:
        """Its envelope and its code."""
        raw = await self.block(position.block)
        return raw.envelopes[position.slot], raw.recorded_codes()[position.slot]

    async def number_of(self, block_hash: bytes) -> int | None:
        return await self.hashes.find(block_hash)


class HashIndex:
    """Finds a block by its hash. It is filled as it is asked, and reads each block once."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self._numbers, self._height = ledger, dict[bytes, int](), 0
        # The first question reads the whole chain. Later ones wait for it here, and not in the shared threads.
        self._thread = ThreadPoolExecutor(1)

    async def find(self, block_hash: bytes) -> int | None:
        if block_hash not in self._numbers:
            await self.ledger.node.loop.run_in_executor(self._thread, self._catch_up)
        return self._numbers.get(block_hash)

    def _catch_up(self) -> None:
        with self.ledger.node.storage():
            for number, block_hash in self.ledger.own_hashes(self._height):
                self._numbers[block_hash], self._height = number, number + 1


class PastWrite(NamedTuple):
    """A valid transaction's write of one key, with the time that its client gave."""

    tx_id: str
    seconds: int
    nanos: int
    value: bytes


def consenters_in(config: bytes) -> tuple[str, ...]:
    """None on a channel that Raft does not order."""
    try:
        return settings_in(config).consenters
    except (InputError, DecodeError):
        return ()


class Summary(NamedTuple):
    """What events and statuses say of a transaction."""

    tx_id: str
    kind: int
    code: int
    events: Sequence[Any]
    """Its ChaincodeEvents, whether or not it is valid."""


class Summaries:
    """A cache that spares parsing a block again."""

    def __init__(self, block: Callable[[int], Awaitable[RawBlock]], size: int) -> None:
        self.block, self.size = block, size
        self._kept: OrderedDict[int, list[Summary]] = OrderedDict()

    async def of(self, number: int) -> list[Summary]:
        summaries = self._kept.pop(number, None) or await asyncio.to_thread(summarize, await self.block(number))
        self._kept[number] = summaries
        while len(self._kept) > self.size:
            self._kept.popitem(last=False)
        return summaries


def summarize(raw: RawBlock) -> list[Summary]:
    with first_release_parsing(only=False):
        return list(map(summary_of, raw.envelopes, raw.recorded_codes()))


def summary_of(envelope: bytes, code: int) -> Summary:
    try:
        _, payload, header = open_envelope(envelope)
    except Defective:
        return Summary("", 0, code, ())
    events = events_in(payload.data) if header.type == ENDORSER_TRANSACTION else ()
    return Summary(header.tx_id, header.type, code, events)


class Fetcher:
    """Feeds a channel with blocks, from whichever orderer has them.

    An orderer that is cut off just falls silent, and so does an idle channel.
    So after each silence the peer also listens to one more orderer, and stays with the first to speak.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.node = ledger, ledger.node
        self._listening: dict[str, tuple[AsyncGenerator[Arrival, None], asyncio.Future[Arrival | None]]] = {}
        self._failing: set[str] = set()
        # It waits there for room, and must not keep votes from the threads that all channels share.
        self._thread = ThreadPoolExecutor(1)

    async def run(self) -> None:
        for address in self._orderers_in_turn():
            await self.ledger.changes.until(self.ledger.wants)
            if address not in self._listening:
                first, wanted = self.ledger.wants() or (0, None)
                messages = blocks_from(self.node, address, self.ledger.name, first, wanted)
                self._listen(address, self.ledger.arrivals(messages))
            while await self._take_next():
                pass

    def _orderers_in_turn(self) -> Iterator[str]:
        while True:
            yield from random.sample(orderers := self.ledger.orderers, len(orderers))

    def _listen(self, address: str, stream: AsyncGenerator[Arrival, None]) -> None:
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
            if accept := future.result():
                await self.node.loop.run_in_executor(self._thread, accept)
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
