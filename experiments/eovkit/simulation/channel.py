"""One channel: a transaction's way from its endorsers, through the block cutter, to its commit."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from math import comb
from random import Random
from typing import Any, cast

from simpy import Environment, Event

from eovkit.contracts.stub import ContractError, Modification
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ordering.blocks import Cutter
from eovkit.simulation.cutting import Batcher, Cut
from eovkit.simulation.engines import Serial, Sparse
from eovkit.simulation.execution import ScatteredState, execute, time_at
from eovkit.simulation.peer import Peer, Process, Servers, Verdicts
from eovkit.simulation.record import Fate, Unordered
from eovkit.simulation.setup import Setup, variant_of
from eovkit.sparse.filters import contracts_of
from eovkit.workloads.calls import Call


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
        on_end: Callable[[Fate | Unordered], None],
    ) -> None:
        """`on_end` hears how each call ends."""
        self.clock, self.setup, self.number, self.peers, self.on_end = clock, setup, number, peers, on_end
        self.random = Random(f"{setup.seed} channel {number}")
        cutter = variant_of(setup.peers[0]).cutter
        self.batcher, self.arranges = (
            Batcher[Ticket](cutter(), setup.block_size),
            cutter.arrange is not Cutter.arrange,
        )
        self.orderer = Servers(clock)
        self.timer: Event | None = None
        self.height = 1
        self.writers = defaultdict[Key, list[Position]](list)
        self.ordered: dict[Position, Ticket] = {}
        self.endorsers = {
            contract: [
                (peer, copy == 0)
                for peer in peers
                if peer.node.endorses and peer.holds(contract)
                for copy in range(peer.node.copies)
            ]
            for contract in setup.loaded_workload.contracts
        }
        for peer in peers:
            peer.on_commit = partial(self.committed, peer)
            if isinstance(peer, Sparse):
                peer.colleagues = [other for other in peers if isinstance(other, Sparse) and other is not peer]
        if isinstance(peers[0], Serial):
            peers[0].followers = [peer for peer in peers if not peer.node.validates]

    def transact(self, call: Call, tx_id: str) -> Process:
        arrived = self.clock.now
        chosen = self.random.sample(self.endorsers[call.contract], 1 if call.query else self.setup.endorsements)
        # Copies of one node answer alike, so one of them is asked: the simulated one, if it was chosen.
        asked = dict(sorted(chosen, key=lambda choice: choice[1]))
        answers = [self.clock.process(self.endorse(peer, real, call, tx_id)) for peer, real in asked.items()]
        yield self.clock.all_of(answers)
        answer = cast(Transaction | str, answers[0].value)
        if any(other.value != answer for other in answers[1:]):
            answer = "the endorsers' results differ"
        if isinstance(answer, str):
            self.on_end(Unordered(arrived, self.clock.now, "REFUSED", answer))
        elif call.query:
            self.on_end(Unordered(arrived, self.clock.now, "ANSWERED"))
        else:
            contracts = contracts_of(answer)
            awaited = sum(peer.node.watched and any(map(peer.holds, contracts)) for peer in self.peers)
            ticket = Ticket(answer, arrived, self.clock.now, awaited)
            self.cut(self.batcher.add(answer, ticket, self.peers[0].size_of([answer])))

    def endorse(self, peer: Peer, real: bool, call: Call, tx_id: str) -> Generator[Event, Any, Transaction | str]:
        """The transaction, or why the contract refuses."""
        proposed = self.clock.now
        yield from peer.endorse(real)

        def holder(contract: str) -> Peer:
            return peer if peer.holds(contract) else self.endorsers[contract][0][0]

        def history(key: Key) -> Iterator[Modification]:
            for position in reversed(self.writers.get(key, ())):
                if holder(key.namespace).record.codes.get((self.number, position)) is Code.VALID:
                    ticket = self.ordered[position]
                    value = ticket.transaction.writes[key] or None
                    yield Modification(ticket.transaction.tx_id, time_at(ticket.arrived), value)

        state = ScatteredState(lambda contract: holder(contract).visible)
        try:
            transaction = execute(self.setup.loaded_workload.code, call, tx_id, state, proposed, history)
        except ContractError as refusal:
            return str(refusal)
        for contract in sorted(contracts_of(transaction) - {call.contract}):
            yield self.clock.timeout(2 * self.setup.costs.hop * (holder(contract) is not peer))
            yield from holder(contract).endorse(real)
        return transaction

    def cut(self, cuts: list[Cut[Ticket]]) -> None:
        """As in the live orderer, the timer runs while something is pending, and starts again at each cut."""
        for cut in cuts:
            self.clock.process(self.deliver(self.height, cut))
            self.height += bool(cut.kept)
            if cut.kept or not self.batcher.waiting:
                self.timer = None
        if self.batcher.waiting and not self.timer:
            self.timer = self.clock.process(self.time_out())

    def time_out(self) -> Process:
        yield self.clock.timeout(self.setup.block_seconds)
        if self.timer is self.clock.active_process:
            self.timer = None
            if cuts := self.batcher.time_out():
                self.cut(cuts)

    def deliver(self, number: int, cut: Cut[Ticket]) -> Process:
        costs, count = self.setup.costs, len(cut.kept) + len(cut.dropped)
        if self.arranges:
            yield self.orderer.use(count * costs.arrange + comb(count, 2) * costs.arrange_pair)
        yield self.clock.timeout(costs.ordering)
        for ticket in cut.dropped:
            self.on_end(Unordered(ticket.arrived, self.clock.now, "DROPPED"))
        for slot, ticket in enumerate(cut.kept):
            ticket.ordered, self.ordered[Position(number, slot)] = self.clock.now, ticket
            for key in ticket.transaction.writes:
                self.writers[key].append(Position(number, slot))
        block = Block(number, tuple(ticket.transaction for ticket in cut.kept))
        for peer in self.peers:
            if peer.node.validates and cut.kept:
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
                    self.on_end(
                        Fate(ticket.arrived, ticket.endorsed, ticket.ordered, self.clock.now, verdict.code)
                    )
