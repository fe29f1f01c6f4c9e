"""The five designs. Each says where it is simpler than its paper's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.schedulers.scheduler import Request, Scheduler, versions_read, waves
from eovkit.simulation.execution import NominalCodec
from eovkit.validation.serial import SerialValidator
from eovkit.workloads.workload import Workload


class Ours(Scheduler):
    """The pipeline, which gives Fabric's codes in Fabric's order."""

    ACROSS_BLOCKS = True

    def schedule(self, requests: Sequence[Request]) -> list[Transaction]:
        block = Block(self.state.height, tuple(request.transaction for request in requests))
        outcome = SerialValidator(self.state, NominalCodec()).validate_block(block, None)
        for slot, verdict in enumerate(outcome.verdicts):
            if verdict.code is Code.VALID:
                self.commit(slot, block.transactions[slot])
        return list(block.transactions)


class ParBlockchain(Scheduler):
    """Amiri et al.: order first, and then execute a block side by side, as its graph allows.

    The keys that a transaction declares are here those that a trial run touched.
    """

    def schedule(self, requests: Sequence[Request]) -> list[Transaction]:
        declared = [request.transaction for request in requests]
        for wave in waves(declared):
            executed = [self.attempt(requests[slot].call, declared[slot].tx_id, self.state) for slot in wave]
            for slot, transaction in zip(wave, executed, strict=True):
                if transaction:
                    self.commit(slot, transaction)
        return declared


class FabricPlusPlus(Ours):
    """Sharma et al.: the orderer puts a block's readers before its writers, and drops what lies on cycles.

    It breaks one cycle at a time, at its best-connected member, where the paper lists all cycles first.
    Early abort is ideal: every transaction that is stale already is dropped before that.
    """

    ACROSS_BLOCKS = False

    def schedule(self, requests: Sequence[Request]) -> list[Transaction]:
        fresh = [request for request in requests if self.is_fresh(request.transaction)]
        readers = defaultdict[Key, set[int]](set)
        for place, request in enumerate(fresh):
            for key in versions_read(request.transaction):
                readers[key].add(place)
        after = {
            place: {reader for key in request.transaction.writes for reader in readers[key]} - {place}
            for place, request in enumerate(fresh)
        }
        while True:
            try:
                return super().schedule([fresh[place] for place in TopologicalSorter(after).static_order()])
            except CycleError as error:
                dropped = max(error.args[1], key=lambda place: len(after[place]))
                after = {place: before - {dropped} for place, before in after.items() if place != dropped}


class FabricSharp(Scheduler):
    """Ruan et al.: the orderer admits whatever closes no cycle in the graph of all transactions so far.

    So a stale reader can commit, and counts as earlier than the writer that it missed. Writes to a key keep
    their order of arrival, where the paper may turn pending ones round. Reachability is exact, with no Bloom
    filter and no limit on a snapshot's age.
    """

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.followers: dict[Position, set[Position]] = {}
        self.readers = defaultdict[tuple[Key, Position | None], set[Position]](set)
        self.replaced_by: dict[tuple[Key, Position | None], Position] = {}

    def schedule(self, requests: Sequence[Request]) -> list[Transaction]:
        block: list[Transaction] = []
        for _, transaction in requests:
            position, read = Position(self.state.height, len(block)), versions_read(transaction).items()
            replaced = [(key, self.state.get(key).version) for key in transaction.writes]
            earlier = {version for _, version in (*read, *replaced) if version and version in self.followers}
            earlier.update(*(self.readers[version] for version in replaced))
            later = {self.replaced_by[version] for version in read if version in self.replaced_by}
            if self.reaches(later, earlier):
                continue
            self.followers[position] = later
            for other in earlier:
                self.followers[other].add(position)
            for version in read:
                self.readers[version].add(position)
            self.replaced_by |= dict.fromkeys(replaced, position)
            self.commit(position.slot, transaction)
            block.append(transaction)
        return block

    def reaches(self, starts: Iterable[Position], ends: set[Position]) -> bool:
        seen, frontier = set[Position](), set(starts)
        while frontier and frontier.isdisjoint(ends):
            seen |= frontier
            frontier = {follower for position in frontier for follower in self.followers[position]} - seen
        return bool(frontier)

    def serial_order(self) -> Sequence[Position]:
        return list(TopologicalSorter(self.followers).static_order())[::-1]


class Xox(Scheduler):
    """Gorenflo et al.: a peer executes a stale transaction again, on the same keys.

    The patch-up code is here the contract itself, and needs no oracle.
    """

    ACROSS_BLOCKS = True

    def schedule(self, requests: Sequence[Request]) -> list[Transaction]:
        for slot, (call, endorsed) in enumerate(requests):
            stale = not self.is_fresh(endorsed)
            self.executed_again += stale
            if transaction := self.attempt(call, endorsed.tx_id, self.state) if stale else endorsed:
                self.commit(slot, transaction)
        return [request.transaction for request in requests]


DESIGNS: dict[str, type[Scheduler]] = {
    "ours": Ours,
    "ParBlockchain": ParBlockchain,
    "Fabric++": FabricPlusPlus,
    "FabricSharp": FabricSharp,
    "XOX": Xox,
}
