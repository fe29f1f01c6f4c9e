"""Fabric's Endorser: checks a proposal, runs it and signs the result."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fabric_protos.peer import chaincode_event_pb2, proposal_response_pb2
from msgspec import msgpack

from eovkit.contracts import lifecycle
from eovkit.contracts.loading import Contract
from eovkit.ledger.state import LIFECYCLE, StateReader
from eovkit.node.interrupts import ContractThreads
from eovkit.node.peer.execution import MAX_CALL_DEPTH, Call, Effects, Execution
from eovkit.node.peer.ledger import Ledger
from eovkit.node.peer.sparse_ledger import SparseLedger
from eovkit.node.process import Node
from eovkit.node.rpc import methods
from eovkit.node.rpc.access import APPLICATION_WRITERS, authorize, authorize_admin, started_channel
from eovkit.node.rpc.refusal import Refusal
from eovkit.node.settings import PeerSettings
from eovkit.wire.envelopes.requests import Proposal, endorsed_response, failed_response, open_proposal
from eovkit.wire.envelopes.rwsets import encode_rwset

_MARGIN_SECONDS = 2


class Endorser:
    def __init__(self, node: Node, settings: PeerSettings, ledgers: Mapping[str, Ledger]) -> None:
        self.node, self.settings, self.ledgers = node, settings, ledgers
        modules = settings.contracts | {LIFECYCLE: lifecycle.__name__}
        self.contracts = {name: Contract(module) for name, module in modules.items()}
        # With one pool, two peers could fill each other's threads with callers that wait for a callee.
        self._pools = [ContractThreads() for _ in range(MAX_CALL_DEPTH)]
        self.patience = settings.tuning.contract_seconds + _MARGIN_SECONDS
        """For another peer, which must have the time to say that a contract is overdue."""

    def admit(self, message: bytes) -> tuple[Ledger, Proposal]:
        proposal = open_proposal(message)
        ledger = started_channel(self.ledgers, proposal.channel)
        authorize(proposal.signed, ledger.config, APPLICATION_WRITERS)
        if proposal.contract == LIFECYCLE:
            authorize_admin(proposal.signed, ledger.config)
        return ledger, proposal

    async def process(self, message: bytes, context: object = None) -> bytes:
        """A sparse peer passes a proposal for a contract that it lacks to the peer that holds it."""
        return await self.respond(*self.admit(message))

    async def respond(self, ledger: Ledger, proposal: Proposal) -> bytes:
        if isinstance(ledger, SparseLedger) and not (ledger.holds(proposal.contract) and self.settings.endorses):
            body, seconds = (proposal.message, ledger.height), self.patience
            return bytes(
                await ledger.colleagues.ask_holder(proposal.contract, methods.ENDORSE_HERE, body, bytes, seconds)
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

    def _execution(self, ledger: Ledger, proposal: Proposal, state: StateReader, depth: int) -> Execution:
        def call_elsewhere(call: Call) -> Effects:
            assert isinstance(ledger, SparseLedger), "a full peer holds every contract"
            asking = ledger.colleagues.ask_holder(
                call.contract, methods.CALL_CONTRACT, call, Effects, self.patience
            )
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
            call.key_policies.add().ParseFromString(policy)
    return interest
