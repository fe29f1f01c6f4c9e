"""Fabric's Endorser service: checks a proposal, runs its contracts and signs the result."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fabric_protos.common import policies_pb2
from fabric_protos.peer import chaincode_event_pb2, proposal_response_pb2
from google.protobuf.message import DecodeError
from msgspec import msgpack

from eovkit.contracts import lifecycle
from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import MAX_CALL_DEPTH
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import LIFECYCLE, Position, StateReader
from eovkit.node import rpc
from eovkit.node.interrupts import ContractThreads
from eovkit.node.peer.chaincode import Chaincode
from eovkit.node.peer.execution import Call, Effects, Execution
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
from eovkit.wire.envelopes.requests import REFUSED, Proposal, endorsed_response, failed_response, open_proposal
from eovkit.wire.envelopes.rwsets import encode_rwset
from eovkit.wire.protobuf import unmarshal

_MARGIN_SECONDS = 2
_TURNED_AWAY = ("PERMISSION_DENIED", "ALREADY_EXISTS")


class Endorser:
    def __init__(self, node: Node, settings: PeerSettings, ledgers: Mapping[str, Ledger]) -> None:
        self.node, self.settings, self.ledgers = node, settings, ledgers
        self.system = SystemChaincodes(node.identity, ledgers)
        modules = settings.contracts | {LIFECYCLE: lifecycle.__name__}
        self.contracts: dict[str, Contract | Chaincode] = {
            name: Contract(module) for name, module in modules.items()
        }
        self.contracts |= {name: Chaincode(node, name, settings) for name in settings.chaincodes}
        self._pools = defaultdict[tuple[str, int], ContractThreads](ContractThreads)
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
            function = "Commit" if proposal.arguments[:1] == (b"define",) else "Query"
            authorize_resource(signed, ledger.config, f"{LIFECYCLE}/{function}ChaincodeDefinition")
            authorize_admin(signed, ledger.config)
        else:
            authorize_resource(signed, ledger.config, "peer/Propose")
        return ledger

    async def process(self, message: bytes, context: object) -> bytes:
        """For a client, as Fabric does: a proposal that is turned away is an error, and all else a response."""
        try:
            return await self.process_for_gateway(message, context)
        except (InputError, Refusal, StepError) as error:
            if isinstance(error, InputError) or (isinstance(error, Refusal) and error.status in _TURNED_AWAY):
                raise Refusal("UNKNOWN", str(error)) from None
            return declined(str(error))

    async def process_for_gateway(self, message: bytes, context: object) -> bytes:
        """Each failure keeps its own status, which tells the gateway whether to try another peer."""
        proposal = open_proposal(message)
        if proposal.channel or not is_system_call(proposal):
            return await self.respond(self.ledger_for(proposal), proposal)
        require_recent(proposal.nanoseconds / 10**9)
        self.system.require_colleague(proposal.signed)
        return await self.system.respond(proposal)

    async def respond(self, ledger: Ledger, proposal: Proposal) -> bytes:
        """A sparse peer passes a proposal for a contract that it lacks to the peer that holds it."""
        if is_system_call(proposal):
            require_unused(proposal, await asyncio.to_thread(ledger.first_use, proposal.tx_id))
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
            work = partial(ledger.read, partial(self._endorse, ledger, proposal))
            return await self._in_time(proposal.contract, 0, work)

    async def call_here(self, call: Call) -> Effects:
        ledger, proposal = self.admit(call.proposal)
        self._require_able(ledger, call.contract)

        def run(state: StateReader) -> bytes:
            return msgpack.encode(self._execution(ledger, proposal, state).serve(call))

        depth, work = min(len(call.callers), MAX_CALL_DEPTH), partial(ledger.read, run, call.height)
        return msgpack.decode(await self._in_time(call.contract, depth, work), type=Effects)

    def _require_able(self, ledger: Ledger, contract: str) -> None:
        if not self.settings.endorses or not ledger.holds(contract):
            raise Refusal("FAILED_PRECONDITION", f"{self.settings.name} does not endorse for {contract}")

    async def _in_time(self, contract: str, depth: int, work: Callable[[], bytes]) -> bytes:
        """Each depth has its own threads, or two peers could fill each other's with callers that wait.

        On a peer with chaincodes so has each contract, so that one which hangs holds up only its callers.
        """
        pool = self._pools[contract if self.settings.chaincodes and contract in self.contracts else "", depth]
        seconds = self.settings.tuning.contract_seconds
        try:
            async with asyncio.timeout(seconds):
                return await pool.run(work)
        except TimeoutError:
            # This status is final: each further endorser would take as long.
            raise Refusal("ABORTED", f"the contract took more than {seconds:g} s") from None
        except Refusal as refusal:
            raise Refusal(rpc.BROKEN, str(refusal)) if refusal.status == "UNAVAILABLE" else refusal from None

    def _execution(self, ledger: Ledger, proposal: Proposal, state: StateReader) -> Execution:
        def call_elsewhere(call: Call) -> Effects:
            assert isinstance(ledger, SparseLedger), "a full peer holds every contract"
            asking = ledger.colleagues.ask_holder(call.contract, rpc.CALL_CONTRACT, call, Effects, self.patience)
            effects: Effects = self.node.wait_for(asking)
            return effects

        return Execution(ledger, self.contracts, proposal, state, call_elsewhere)

    def _endorse(self, ledger: Ledger, proposal: Proposal, state: StateReader) -> bytes:
        require_unused(proposal, state.first_use(proposal.tx_id))
        if proposal.is_init:
            return declined(
                f"{proposal.contract} was called as init, which these peers never require and do not run"
            )
        execution = self._execution(ledger, proposal, state)
        effects = execution.effects_of(proposal.contract, proposal.arguments)
        if not effects.has_run:
            return declined(effects.response.message)
        try:
            interest = interest_of(proposal.contract, effects)
        except DecodeError:
            return declined("a key that it writes has a policy that does not parse")
        event = b""
        if execution.event and effects.response.status < REFUSED:
            name, payload = execution.event
            event = chaincode_event_pb2.ChaincodeEvent(
                chaincode_id=proposal.contract, tx_id=proposal.tx_id, event_name=name, payload=payload
            ).SerializeToString()
        rwset = encode_rwset(effects.reads, effects.writes, effects.policies)
        response = endorsed_response(proposal, effects.response, rwset, event, self.node.identity)
        if response.payload:
            response.interest.CopyFrom(interest)
        return bytes(response.SerializeToString())


def declined(cause: str) -> bytes:
    return bytes(failed_response(cause).SerializeToString())


def require_unused(proposal: Proposal, first_use: Position | None) -> None:
    if first_use is not None:
        raise Refusal("ALREADY_EXISTS", f"duplicate transaction found [{proposal.tx_id}], at {first_use}")


def interest_of(contract: str, effects: Effects) -> Any:
    """Tells the gateway which policies to meet. As in Fabric, a contract that is only read from is among them."""
    read = {one.namespace for one in effects.reads}
    guards: dict[str, set[bytes]] = {
        name: set() for name in (contract, *sorted(read - {LIFECYCLE, *lifecycle.SYSTEM_NAMES}))
    }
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
