"""Runs the contracts of one proposal on one state, here or on the peer that holds them."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import ContractError, Modification, Stub
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import LIFECYCLE, Key, StateReader
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.node.interrupts import Overdue, interruptible
from eovkit.node.peer.isolation import Overtaken
from eovkit.node.peer.ledger import Ledger
from eovkit.node.rpc.refusal import Refusal
from eovkit.validation.submission import Simulation
from eovkit.wire.codec import definition_field
from eovkit.wire.envelopes.requests import Proposal

MAX_CALL_DEPTH = 8


class Call(Struct, frozen=True):
    """A call of a contract on another peer, which reads at the caller's height."""

    proposal: bytes
    contract: str
    arguments: tuple[bytes, ...]
    height: int
    depth: int


class Effects(Struct, frozen=True):
    """What a call has done. A contract's refusal is a result too."""

    result: bytes
    error: str | None
    reads: tuple[Read | RangeRead, ...]
    writes: Mapping[Key, bytes]
    policies: Mapping[Key, bytes]
    guards: Mapping[Key, bytes]
    """For each key that it writes, the key's own policy now: empty if it has none."""


class Execution:
    """Implements contracts.stub.Host."""

    def __init__(
        self,
        ledger: Ledger,
        contracts: Mapping[str, Contract],
        proposal: Proposal,
        state: StateReader,
        call_elsewhere: Callable[[Call], Effects],
        depth: int = 0,
    ) -> None:
        self.ledger, self.contracts, self.proposal = ledger, contracts, proposal
        self.simulation, self._call_elsewhere, self._depth = Simulation(state), call_elsewhere, depth
        self.event: tuple[str, bytes] | None = None
        self._guards: dict[Key, bytes] = {}
        self._fault: Exception | None = None

    def effects_of(self, contract: str, arguments: Sequence[bytes]) -> Effects:
        result, error, simulation = b"", None, self.simulation
        try:
            result = self.call(contract, arguments)
        except ContractError as refusal:
            error = text_of(refusal).encode(errors="replace").decode()
        # Whatever the contract made of a peer that it could not reach, its reads are incomplete.
        if self._fault:
            raise self._fault
        local = {*simulation.writes, *simulation.policies} - self._guards.keys()
        guards = self._guards | {key: simulation.state.get(key).policy for key in local}
        return Effects(result, error, simulation.reads, simulation.writes, simulation.policies, guards)

    def call(self, contract: str, arguments: Sequence[bytes]) -> bytes:
        if self._depth >= MAX_CALL_DEPTH:
            raise ContractError(f"contracts call each other more than {MAX_CALL_DEPTH} deep")
        if contract == LIFECYCLE and self._depth:
            raise ContractError(f"no contract may call {LIFECYCLE}")
        # As in Fabric, this read makes a call stale if the contract is defined again before it commits.
        if contract != LIFECYCLE and not self.simulation.get(definition_field(contract, "Sequence")):
            raise ContractError(f"the contract {contract[:100]!r} is not defined on {self.ledger.name}")
        self._depth += 1
        try:
            with interruptible(False):
                return (self._call_here if self.ledger.holds(contract) else self._call_there)(contract, arguments)
        except (Refusal, StepError) as fault:
            self._fault = fault
            raise
        finally:
            self._depth -= 1

    def _call_here(self, contract: str, arguments: Sequence[bytes]) -> bytes:
        if contract not in self.contracts:
            raise ContractError(f"{self.ledger.settings.name} does not have the code of {contract}")
        stub = Stub(self, contract)
        try:
            with interruptible(True):
                result = self.contracts[contract].run(stub, arguments)
        except (ContractError, Refusal, StepError, Overtaken, Overdue):
            raise
        except InputError as error:
            raise ContractError(str(error)) from None
        except BaseException as error:  # the user's code may raise anything
            self._log_failure(contract, error)
            raise ContractError(f"{contract} raised {type(error).__name__}: {text_of(error)}") from None
        self.event = stub.event
        return result

    def _log_failure(self, contract: str, error: BaseException) -> None:
        """An exception's text may quote transient data, so then only the client gets it."""
        log = self.ledger.node.log
        if self.proposal.transient:
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.warning("the contract %s failed\n%s%s", contract, frames, type(error).__name__)
        else:
            log.warning("the contract %s failed", contract, exc_info=error)

    def _call_there(self, contract: str, arguments: Sequence[bytes]) -> bytes:
        height = self.simulation.state.height
        effects = self._call_elsewhere(
            Call(self.proposal.message, contract, tuple(arguments), height, self._depth - 1)
        )
        self.simulation.absorb(effects.reads)
        self.simulation.writes |= effects.writes
        self.simulation.policies |= effects.policies
        self._guards |= effects.guards
        if effects.error is not None:
            raise ContractError(effects.error)
        return effects.result

    def history(self, key: Key) -> Iterator[Modification]:
        return self.ledger.modifications(key, self.simulation.state.height)


def text_of(error: BaseException) -> str:
    """An exception's own __str__ is the user's code too."""
    try:
        with interruptible(True):
            return str(error)
    except BaseException:
        return "(it has no text)"
