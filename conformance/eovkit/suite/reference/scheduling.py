"""The pipeline's extractor and graph, behind the protocol."""

from eovkit.drivers.variant import Variant
from eovkit.ledger.state import Position
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Block
from eovkit.suite.chain.engine import store_at, to_transaction
from eovkit.suite.profiles.scheduling import Add, Finish, Released, Schedule, Wait
from eovkit.suite.reference.server import Handlers, Setup


class Scheduler:
    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.start(Schedule())

    def start(self, request: Schedule) -> Released:
        self.pipeline = self.variant.pipeline(store_at(1, {}), SymbolicCodec())
        return Released()

    def add(self, request: Add) -> Released:
        self.pipeline.deliver(Block(request.block, tuple(map(to_transaction, request.transactions))))
        return self.release()

    def finish(self, request: Finish) -> Released:
        self.pipeline.graph.remove(Position(*request.position))
        return self.release()

    def release(self) -> Released:
        while self.pipeline.can_extract():
            self.pipeline.extract()
        return Released(tuple(self.pipeline.claim(ready).position for ready in list(self.pipeline.graph.ready)))


def handlers(setup: Setup) -> Handlers:
    scheduler = Scheduler(setup.variant)
    return {
        Schedule: scheduler.start,
        Add: scheduler.add,
        Finish: scheduler.finish,
        Wait: lambda _: scheduler.release(),
    }
