"""One channel on a live peer: what its services ask of a full and of a sparse ledger alike."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

from google.protobuf.message import DecodeError

from eovkit.contracts.stub import ContractError, Modification, time_of
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, Key, Position, StateReader
from eovkit.node.peer.summaries import Summaries
from eovkit.node.process import Node
from eovkit.node.settings import PeerSettings
from eovkit.node.watch import Watch
from eovkit.sparse.filters import SHARED, Filter
from eovkit.storage.history import History
from eovkit.storage.tables import LevelDbTable
from eovkit.wire.blocks import RawBlock
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config import FabricConfig, decode_config
from eovkit.wire.envelopes import decode_transaction
from eovkit.wire.envelopes.requests import opened_envelope
from eovkit.wire.ordering import settings_in


class Ledger(ABC):
    store: StateReader

    def __init__(self, node: Node, settings: PeerSettings, name: str) -> None:
        self.node, self.settings, self.name = node, settings, name
        self.folder, self.genesis = node.folder(name), node.genesis_blocks[name]
        self.codec = FabricCodec(settings.tuning.identity_cache_size)
        self.history = History(LevelDbTable(self.folder / "history", sync=False))
        self.summaries = Summaries(self.block, settings.tuning.block_cache_size)
        self.changes = Watch()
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

    def modifications(self, key: Key, height: int) -> Iterator[Modification]:
        if key.namespace not in SHARED and self.history.partial.covers(key.namespace):
            raise ContractError(
                f"{self.settings.name} took {key.namespace} from a snapshot, and lacks its history"
            )
        with self.node.storage():
            positions = list(self.history.writers(key, height))
        return (self._modification(key, position) for position in reversed(positions))

    def _modification(self, key: Key, position: Position) -> Modification:
        with self.node.storage():
            envelope = self.envelope(position)
            transaction, time = decode_transaction(envelope, self.name), opened_envelope(envelope).header.timestamp
            return Modification(
                transaction.tx_id, time_of(time.seconds * 10**9 + time.nanos), transaction.writes[key] or None
            )

    @abstractmethod
    def wants(self) -> tuple[int, Filter | None] | None:
        """The next block to fetch, if any, and a sparse peer's filter."""

    @abstractmethod
    def accept(self, message: bytes) -> None:
        """Verify the next block and queue it, waiting if the queue is full. A bad one raises InputError."""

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


def consenters_in(config: bytes) -> tuple[str, ...]:
    """None on a channel that Raft does not order."""
    try:
        return settings_in(config).consenters
    except (InputError, DecodeError):
        return ()
