"""Fabric's Endorser service: checks a proposal, runs its contracts and signs the result."""

import asyncio
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from fabric_protos.common import policies_pb2
from fabric_protos.peer import chaincode_event_pb2, proposal_response_pb2
from msgspec import Struct, msgpack

from eovkit.contracts import lifecycle
from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import MAX_CALL_DEPTH, ContractError, Modification, Stub
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import LIFECYCLE, Key, StateReader
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.node import rpc
from eovkit.node.interrupts import ContractThreads, Overdue, interruptible
from eovkit.node.peer.isolation import Overtaken
from eovkit.node.peer.ledger import Ledger
from eovkit.node.peer.sparse import SparseLedger
from eovkit.node.peer.system_chaincodes import SystemChaincodes, is_system_call
from eovkit.node.process import Node
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import (
    authenticate,
    authorize_admin,
    authorize_resource,
    require_recent,
    started_channel,
)
from eovkit.node.settings import PeerSettings
from eovkit.validation.submission import Simulation
from eovkit.wire.codec import definition_field
from eovkit.wire.envelopes.requests import Proposal, endorsed_response, failed_response, open_proposal
from eovkit.wire.envelopes.rwsets import encode_rwset
from eovkit.wire.protobuf import unmarshal

_MARGIN_SECONDS = 2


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


class Endorser:
    def __init__(self, node: Node, settings: PeerSettings, ledgers: Mapping[str, Ledger]) -> None:
        self.node, self.settings, self.ledgers = node, settings, ledgers
        self.system = SystemChaincodes(node.identity, ledgers)
        modules = settings.contracts | {LIFECYCLE: lifecycle.__name__}
        self.contracts = {name: Contract(module) for name, module in modules.items()}
        # With one pool, two peers could fill each other's threads with callers that wait for a callee.
        self._pools = [ContractThreads() for _ in range(MAX_CALL_DEPTH)]
        self.patience = settings.tuning.contract_seconds + _MARGIN_SECONDS
        """For another peer, which must have the time to say that a contract is overdue."""

    def admit(self, message: bytes) -> tuple[Ledger, Proposal]:
        return self.ledger_for(proposal := open_proposal(message)), proposal

    def ledger_for(self, proposal: Proposal) -> Ledger:
        """Once its creator is let in. A system chaincode has an ACL for each of its functions."""
        require_recent(proposal.nanoseconds / 10**9)
        ledger, signed = started_channel(self.ledgers, proposal.channel), proposal.signed
        if is_system_call(proposal):
            authenticate(signed, ledger.config)
        elif proposal.contract == LIFECYCLE:
            function = "Commit" if proposal.arguments[0] == b"define" else "Query"
            authorize_resource(signed, ledger.config, f"{LIFECYCLE}/{function}ChaincodeDefinition")
            authorize_admin(signed, ledger.config)
        else:
            authorize_resource(signed, ledger.config, "peer/Propose")
        return ledger

    async def process(self, message: bytes, context: object = None) -> bytes:
        proposal = open_proposal(message)
        if proposal.channel or not is_system_call(proposal):
            return await self.respond(self.ledger_for(proposal), proposal)
        require_recent(proposal.nanoseconds / 10**9)
        self.system.require_colleague(proposal.signed)
        return await self.system.respond(proposal)

    async def respond(self, ledger: Ledger, proposal: Proposal) -> bytes:
        """A sparse peer passes a proposal for a contract that it lacks to the peer that holds it."""
        if is_system_call(proposal):
            return await self.system.respond(proposal)
        if isinstance(ledger, SparseLedger) and not (ledger.holds(proposal.contract) and self.settings.endorses):
            body, seconds = (proposal.message, ledger.height), self.patience
            return bytes(
                await ledger.colleagues.ask_holder(proposal.contract, rpc.ENDORSE_HERE, body, bytes, seconds)
            )
        return await self.respond_here(ledger, proposal)

    async def respond_here(self, ledger: Ledger, proposal: Proposal) -> bytes:
        self._require_able(ledger, proposal.contract)
        with ledger.timing("endorse"):
            return await self._in_time(0, partial(ledger.read, partial(self._endorse, ledger, proposal)))

    async def call_here(self, call: Call) -> Effects:
        ledger, proposal = self.admit(call.proposal)
        self._require_able(ledger, call.contract)

        def run(state: StateReader) -> bytes:
            return msgpack.encode(
                self._execution(ledger, proposal, state, call.depth).effects_of(call.contract, call.arguments)
            )

        depth = min(max(call.depth, 0), MAX_CALL_DEPTH - 1)
        return msgpack.decode(await self._in_time(depth, partial(ledger.read, run, call.height)), type=Effects)

    def _require_able(self, ledger: Ledger, contract: str) -> None:
        if not self.settings.endorses or not ledger.holds(contract):
            raise Refusal("FAILED_PRECONDITION", f"{self.settings.name} does not endorse for {contract}")

    async def _in_time(self, depth: int, work: Callable[[], bytes]) -> bytes:
        seconds = self.settings.tuning.contract_seconds
        try:
            async with asyncio.timeout(seconds):
                return await self._pools[depth].run(work)
        except TimeoutError:
            # This status is final: each further endorser would take as long.
            raise Refusal("ABORTED", f"the contract took more than {seconds:g} s") from None

    def _execution(self, ledger: Ledger, proposal: Proposal, state: StateReader, depth: int) -> "Execution":
        def call_elsewhere(call: Call) -> Effects:
            assert isinstance(ledger, SparseLedger), "a full peer holds every contract"
            asking = ledger.colleagues.ask_holder(call.contract, rpc.CALL_CONTRACT, call, Effects, self.patience)
            effects: Effects = self.node.wait_for(asking)
            return effects

        return Execution(ledger, self.contracts, proposal, state, call_elsewhere, depth)

    def _endorse(self, ledger: Ledger, proposal: Proposal, state: StateReader) -> bytes:
        if (used := state.first_use(proposal.tx_id)) is not None:
            return bytes(failed_response(f"transaction {used} has this id already").SerializeToString())
        execution = self._execution(ledger, proposal, state, 0)
        effects = execution.effects_of(proposal.contract, proposal.arguments)
        if effects.error is not None:
            return bytes(failed_response(effects.error).SerializeToString())
        event = b""
        if execution.event:
            name, payload = execution.event
            event = chaincode_event_pb2.ChaincodeEvent(
                chaincode_id=proposal.contract, tx_id=proposal.tx_id, event_name=name, payload=payload
            ).SerializeToString()
        rwset = encode_rwset(effects.reads, effects.writes, effects.policies)
        response = endorsed_response(proposal, effects.result, rwset, event, self.node.identity)
        response.interest.CopyFrom(interest_of(proposal.contract, effects))
        return bytes(response.SerializeToString())


def interest_of(contract: str, effects: Effects) -> Any:
    """Tells the gateway which policies the transaction must meet."""
    guards: dict[str, set[bytes]] = {contract: set()}
    for key, policy in effects.guards.items():
        guards.setdefault(key.namespace, set()).add(policy)
    interest = proposal_response_pb2.ChaincodeInterest()
    for name, policies in guards.items():
        call = interest.chaincodes.add(
            name=name, disregard_namespace_policy=bool(policies) and b"" not in policies
        )
        for policy in sorted(policies - {b""}):
            call.key_policies.add().CopyFrom(unmarshal(policies_pb2.SignaturePolicyEnvelope, policy))
    return interest


class Execution:
    """Runs the contracts of one proposal on one state, here or on the peer that holds them.

    It implements contracts.stub.Host.
    """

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
