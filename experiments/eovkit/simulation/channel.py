"""One channel: a transaction's way from its endorsers, through the block cutter, to its commit."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from simpy import Environment, Event

from eovkit.contracts.stub import ContractError
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ordering.blocks import Batch, BatchSize, Cutter, Envelope
from eovkit.simulation.engines import Serial, Sparse
from eovkit.simulation.execution import ScatteredState, execute
from eovkit.simulation.peer import Peer, Process, Verdicts
from eovkit.simulation.record import Fate
from eovkit.simulation.setup import Setup
from eovkit.sparse.filters import contracts_of
from eovkit.workloads.calls import Call

_NO_BYTE_LIMIT = 2**62


@dataclass
class Ticket:
    transaction: Transaction
    arrived: float
    endorsed: float
    awaited: int
    """The peers whose commit the client still waits for."""
    ordered: float = 0


class Channel:
    def __init__(
        self,
        clock: Environment,
        setup: Setup,
        number: int,
        peers: list[Peer],
        on_end: Callable[[Fate | None], None],
    ) -> None:
        """`on_end` hears of each transaction, or that it never reached the orderer."""
        self.clock, self.setup, self.number, self.peers, self.on_end = clock, setup, number, peers, on_end
        self.random = Random(f"{setup.seed} channel {number}")
        self.cutter, self.limits = Cutter(), BatchSize(setup.block_size, _NO_BYTE_LIMIT, _NO_BYTE_LIMIT)
        self.height = 1
        self.pending: dict[bytes, Ticket] = {}
        self.ordered: dict[Position, Ticket] = {}
        self.endorsers = {
            contract: [
                (peer, copy == 0)
                for peer in peers
                if peer.node.endorses and peer.holds(contract)
                for copy in range(peer.node.copies)
            ]
            for contract in setup.workload.contract_names
        }
        for peer in peers:
            peer.on_commit = partial(self.committed, peer)
            if isinstance(peer, Sparse):
                peer.colleagues = [other for other in peers if isinstance(other, Sparse) and other is not peer]
        if isinstance(peers[0], Serial):
            peers[0].followers = [peer for peer in peers if not peer.node.validates]

    def transact(self, call: Call, tx_id: str) -> Process:
        arrived = self.clock.now
        chosen = self.random.sample(self.endorsers[call.contract], self.setup.endorsements)
        # Copies of one node answer alike, so one of them is asked: the simulated one, if it was chosen.
        asked = dict(sorted(chosen, key=lambda choice: choice[1]))
        answers = [self.clock.process(self.endorse(peer, real, call, tx_id)) for peer, real in asked.items()]
        yield self.clock.all_of(answers)
        transaction = answers[0].value
        if not transaction or any(answer.value != transaction for answer in answers[1:]):
            self.on_end(None)
            return
        contracts = contracts_of(transaction)
        awaited = sum(peer.node.watched and any(map(peer.holds, contracts)) for peer in self.peers)
        self.order(Ticket(transaction, arrived, self.clock.now, awaited))

    def endorse(self, peer: Peer, real: bool, call: Call, tx_id: str) -> Generator[Event, Any, Transaction | None]:
        yield from peer.endorse(real)

        def holder(contract: str) -> Peer:
            return peer if peer.holds(contract) else self.endorsers[contract][0][0]

        try:
            transaction = execute(call, tx_id, ScatteredState(lambda contract: holder(contract).visible))
        except ContractError:
            return None
        for contract in sorted(contracts_of(transaction) - {call.contract}):
            yield self.clock.timeout(2 * self.setup.costs.hop * (holder(contract) is not peer))
            yield from holder(contract).endorse(real)
        return transaction

    def order(self, ticket: Ticket) -> None:
        envelope = Envelope(ticket.transaction.tx_id.encode(), size=0)
        self.pending[envelope.data] = ticket
        for batch in self.cutter.add(envelope, self.limits):
            self.cut(batch)
        if len(self.cutter.pending) == 1:
            self.clock.process(self.time_out(self.height))

    def time_out(self, number: int) -> Process:
        yield self.clock.timeout(self.setup.block_seconds)
        if self.height == number:
            self.cut(self.cutter.cut())

    def cut(self, batch: Batch) -> None:
        self.clock.process(self.deliver(self.height, [self.pending.pop(envelope.data) for envelope in batch]))
        self.height += 1

    def deliver(self, number: int, tickets: list[Ticket]) -> Process:
        yield self.clock.timeout(self.setup.costs.ordering)
        for slot, ticket in enumerate(tickets):
            ticket.ordered, self.ordered[Position(number, slot)] = self.clock.now, ticket
        block = Block(number, tuple(ticket.transaction for ticket in tickets))
        for peer in self.peers:
            if peer.node.validates:
                self.clock.process(peer.receive(block))

    def committed(self, peer: Peer, verdicts: Verdicts) -> None:
        invalid = sum(verdict.code is not Code.VALID for verdict in verdicts.values())
        peer.record.note(self.clock.now, invalid=invalid / max(len(verdicts), 1))
        for position, verdict in verdicts.items():
            peer.record.codes[self.number, position] = verdict.code
            if peer.node.watched:
                ticket = self.ordered[position]
                ticket.awaited -= 1
                if not ticket.awaited:
                    del self.ordered[position]
                    self.on_end(
                        Fate(ticket.arrived, ticket.endorsed, ticket.ordered, self.clock.now, verdict.code)
                    )
