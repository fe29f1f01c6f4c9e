"""Runs the contracts of one proposal on one state: Python modules, chaincode servers, and those on other peers."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import MAX_CALL_DEPTH, ContractError, Modification, Stub, time_of
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import LIFECYCLE, OLD_LIFECYCLE, Key, StateReader
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.node.interrupts import Overdue, interruptible
from eovkit.node.peer.chaincode import Chaincode
from eovkit.node.peer.isolation import Overtaken
from eovkit.node.peer.ledger import Ledger, PastWrite
from eovkit.node.peer.shim import ShimCall
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import authorize_resource
from eovkit.validation.submission import Simulation
from eovkit.wire.codec import definition_field
from eovkit.wire.envelopes.requests import FAILED, REFUSED, Proposal, Response


class Call(Struct, frozen=True):
    """A call of a contract on another peer, which reads at the caller's height."""

    proposal: bytes
    contract: str
    arguments: tuple[bytes, ...]
    height: int
    callers: tuple[str, ...]
    has_written: bool
    has_paged: bool


class Effects(Struct, frozen=True):
    """What a call has done. A contract's refusal is a response too."""

    response: Response
    has_run: bool
    """False if the contract could not be called, and the response only says why."""
    reads: tuple[Read | RangeRead, ...]
    writes: Mapping[Key, bytes]
    policies: Mapping[Key, bytes]
    guards: Mapping[Key, bytes]
    """For each key that it writes, the key's own policy now: empty if it has none."""
    has_paged: bool


class Execution:
    """It is the host of a Python contract's stub, and of a chaincode's shim."""

    def __init__(
        self,
        ledger: Ledger,
        contracts: Mapping[str, Contract | Chaincode],
        proposal: Proposal,
        state: StateReader,
        call_elsewhere: Callable[[Call], Effects],
    ) -> None:
        self.ledger, self.contracts, self.proposal = ledger, contracts, proposal
        self.simulation, self._call_elsewhere = Simulation(state), call_elsewhere
        self.event: tuple[str, bytes] | None = None
        self._callers: list[str] = []
        self._guards: dict[Key, bytes] = {}
        self._fault: Exception | None = None

    def serve(self, call: Call) -> Effects:
        """Go on with a transaction that another peer has begun."""
        self._callers = list(call.callers)
        self.simulation.has_written, self.simulation.has_paged = call.has_written, call.has_paged
        return self.effects_of(call.contract, call.arguments)

    def effects_of(self, contract: str, arguments: Sequence[bytes]) -> Effects:
        try:
            response, has_run = self.invoke(contract, arguments), True
        except ContractError as refusal:
            response, has_run = failure(refusal), False
        # Whatever a contract made of a peer or a chaincode that failed it, its reads are incomplete.
        if self._fault:
            raise self._fault
        simulation = self.simulation
        writes, policies = simulation.writes, simulation.policies
        local = {*writes, *policies} - self._guards.keys()
        guards = self._guards | {key: simulation.state.get(key).policy for key in local}
        return Effects(response, has_run, simulation.reads, writes, policies, guards, simulation.has_paged)

    def call(self, contract: str, arguments: Sequence[bytes]) -> bytes:
        response = self.invoke(contract, arguments)
        if response.status >= REFUSED:
            raise ContractError(response.message)
        return response.payload

    def invoke(self, contract: str, arguments: Sequence[bytes]) -> Response:
        """Raises ContractError if the contract cannot be called."""
        if len(self._callers) >= MAX_CALL_DEPTH:
            raise ContractError(f"contracts call each other more than {MAX_CALL_DEPTH} deep")
        if self._callers:
            self._admit_callee(contract)
        # As in Fabric, this read makes a call stale if the contract is defined again before it commits.
        if contract != LIFECYCLE and not self.simulation.get(definition_field(contract, "Sequence")):
            # Fabric then looks among 1.x's definitions, of which there are none here. A caller may go on.
            self.simulation.absorb([Read(Key(OLD_LIFECYCLE, "", contract.encode()), None)])
            raise ContractError(f"the contract {contract[:100]!r} is not defined on {self.ledger.name}")
        self._callers.append(contract)
        try:
            with interruptible(False):
                return (self._run_here if self.ledger.holds(contract) else self._run_there)(contract, arguments)
        except (Refusal, StepError) as fault:
            self._fault = fault
            raise
        finally:
            self._callers.pop()

    def _admit_callee(self, contract: str) -> None:
        if contract == LIFECYCLE:
            raise ContractError(f"no contract may call {contract}")
        try:
            with interruptible(False):
                authorize_resource(self.proposal.signed, self.ledger.config, "peer/ChaincodeToChaincode")
        except Refusal as denial:
            raise ContractError(str(denial)) from None

    def _run_here(self, contract: str, arguments: Sequence[bytes]) -> Response:
        if (code := self.contracts.get(contract)) is None:
            raise ContractError(f"{self.ledger.settings.name} does not have the code of {contract}")
        if isinstance(code, Contract):
            return self._run_module(code, contract, arguments)
        if contract in self._callers[:-1]:
            raise ContractError(f"{contract} is running in this transaction already, so Fabric would not call it")
        response, self.event = code.run(ShimCall(self, contract, arguments))
        return response

    def _run_module(self, code: Contract, contract: str, arguments: Sequence[bytes]) -> Response:
        stub = Stub(self, contract)
        try:
            with interruptible(True):
                result = code.run(stub, arguments)
        except (Refusal, StepError, Overtaken, Overdue):
            raise
        except (ContractError, InputError) as error:
            return failure(error)
        except BaseException as error:  # the user's code may raise anything
            self._log_failure(contract, error)
            return failure(ContractError(f"{contract} raised {type(error).__name__}: {text_of(error)}"))
        self.event = stub.event
        return Response(payload=result)

    def _log_failure(self, contract: str, error: BaseException) -> None:
        """An exception's text may quote transient data, so then only the client gets it."""
        log = self.ledger.node.log
        if self.proposal.transient:
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.warning("the contract %s failed\n%s%s", contract, frames, type(error).__name__)
        else:
            log.warning("the contract %s failed", contract, exc_info=error)

    def _run_there(self, contract: str, arguments: Sequence[bytes]) -> Response:
        simulation, callers = self.simulation, tuple(self._callers[:-1])
        so_far = simulation.state.height, callers, simulation.has_written, simulation.has_paged
        effects = self._call_elsewhere(Call(self.proposal.message, contract, tuple(arguments), *so_far))
        simulation.absorb(effects.reads)
        for key, value in effects.writes.items():
            simulation.put(key, value)
        for key, policy in effects.policies.items():
            simulation.set_policy(key, policy)
        simulation.has_paged = effects.has_paged
        self._guards |= effects.guards
        if not effects.has_run:
            raise ContractError(effects.response.message)
        return effects.response

    def past_writes(self, key: Key) -> Iterator[PastWrite]:
        return self.ledger.modifications(key, self.simulation.state.height)

    def history(self, key: Key) -> Iterator[Modification]:
        return (
            Modification(tx_id, time_of(seconds * 10**9 + nanos), value or None)
            for tx_id, seconds, nanos, value in self.past_writes(key)
        )


def failure(error: Exception) -> Response:
    return Response(FAILED, text_of(error).encode(errors="replace").decode())


def text_of(error: BaseException) -> str:
    """An exception's own __str__ is the user's code too."""
    try:
        with interruptible(True):
            return str(error)
    except BaseException:
        return "(it has no text)"
