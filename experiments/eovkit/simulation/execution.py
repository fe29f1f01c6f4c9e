"""Runs a call on the real contract, in a state where a workload's keys exist without being loaded."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import Stub, as_bytes
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Entry, Key, KeyRange, Position, StateReader
from eovkit.ledger.symbolic import GOOD
from eovkit.ledger.transaction import Signature, Transaction
from eovkit.sparse.filters import Excerpt, Filter
from eovkit.sparse.peer import Batch, Standing
from eovkit.validation.submission import Simulation
from eovkit.workloads.calls import MODULE, Call

ENDORSER = b"Org1"
"""Every policy names it. A transaction's real signatures are only paid for."""

_GENESIS = Position(0, 0)


_CONTRACT = Contract(MODULE)
_SIGNED = Signature(ENDORSER, b"", GOOD)


class LoadedState:
    """After the genesis block. No workload deletes or scans."""

    def __init__(self, value: str) -> None:
        self.height = 1
        self.entries: dict[Key, Entry] = {}
        self.ids: dict[str, Position] = {}
        self._loaded, self._policy = Entry(_GENESIS, value.encode()), Entry(_GENESIS, ENDORSER)

    def get(self, key: Key) -> Entry:
        if entry := self.entries.get(key):
            return entry
        return self._policy if key.namespace in (LIFECYCLE, CONFIG_KEY.namespace) else self._loaded

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        raise NotImplementedError("a simulated workload cannot scan")

    def first_use(self, tx_id: str) -> Position | None:
        return self.ids.get(tx_id)

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        self.entries.update(updates)
        self.ids.update(ids)
        self.height += 1


class LoadedDisk:
    """As much of a sparse peer's disk as a peer needs that never restarts, and is never asked again."""

    def __init__(self, value: str, wanted: Filter) -> None:
        self.state = LoadedState(value)
        self.get, self.scan, self.first_use = self.state.get, self.state.scan, self.state.first_use
        self.standing = Standing(wanted, base=0, decided=1, height=1)

    @property
    def height(self) -> int:
        return self.state.height

    def open_blocks(self) -> list[Excerpt]:
        return []

    def commit(self, batch: Batch) -> None:
        for outcome in batch.outcomes.values():
            self.state.entries.update(outcome.verdict.updates)
        if batch.block:
            self.state.commit({}, batch.block.ids())
        self.standing = replace(self.standing, decided=batch.decided, height=self.height)


class BareStub(Stub):
    """It has no proposal behind it, so it cannot say who calls."""

    def __init__(self, simulation: Simulation, contract: str) -> None:
        self._simulation, self._contract = simulation, contract
        simulation.get(Key(LIFECYCLE, "", contract.encode()))

    def call(self, contract: str, function: str, *arguments: bytes | str) -> bytes:
        return _CONTRACT.run(BareStub(self._simulation, contract), [*map(as_bytes, (function, *arguments))])


class ScatteredState(NamedTuple):
    """The state of several peers, each of which holds some contracts."""

    holder: Callable[[str], StateReader]
    height: int = 0

    def get(self, key: Key) -> Entry:
        return self.holder(key.namespace).get(key)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        return self.holder(keys.start.namespace).scan(keys)

    def first_use(self, tx_id: str) -> Position | None:
        return None


def execute(call: Call, tx_id: str, state: StateReader) -> Transaction:
    """Raises ContractError if the contract refuses."""
    simulation = Simulation(state)
    _CONTRACT.run(BareStub(simulation, call.contract), [part.encode() for part in call.arguments])
    return Transaction(tx_id, call.contract, _SIGNED, (_SIGNED,), simulation.reads, simulation.writes)


def value_bytes(writes: Mapping[Key, bytes]) -> int:
    return sum(map(len, writes.values()))
