"""Runs a call on the real contract, and makes a transaction of what it read and wrote."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import Stub, as_bytes
from eovkit.ledger.state import LIFECYCLE, Entry, Key, KeyRange, Position, StateReader
from eovkit.ledger.symbolic import GOOD
from eovkit.ledger.transaction import Signature, Transaction
from eovkit.simulation.state import ENDORSER
from eovkit.validation.submission import Simulation
from eovkit.workloads.calls import MODULE, Call

_CONTRACT = Contract(MODULE)
_SIGNED = Signature(ENDORSER, b"", GOOD)


class BareStub(Stub):
    """It has no proposal behind it, so it cannot say who calls."""

    def __init__(self, simulation: Simulation, contract: str) -> None:
        self._simulation, self._contract = simulation, contract
        simulation.get(Key(LIFECYCLE, "", contract.encode()))

    def call(self, contract: str, function: str, *arguments: bytes | str) -> bytes:
        return _CONTRACT.run(BareStub(self._simulation, contract), [*map(as_bytes, (function, *arguments))])


class Scattered(NamedTuple):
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
