"""The scheduling profiles. A scheduler conforms if it releases each transaction once, and none too early.

How much it releases at a time is its own affair: one that releases a single transaction at a time conforms.
"""

from collections.abc import Callable, Iterator, Sequence
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from eovkit.areas.validation.chains import (
    Blocks,
    Tx,
    placed,
    position_text,
    store_at,
    to_transaction,
    transaction_lines,
)
from eovkit.areas.validation.profile_chains import ChainGenerator, simpler_transactions
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import Position
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Block
from eovkit.suite.adapter import Implementation, Nonconforming, Request, Value, Version
from eovkit.suite.profile import Handlers, Profile, replaced, shortened
from eovkit.validation.dependencies import DependencyGraph, footprint_of

REASONS = {
    "rw": "reads a key that the other writes",
    "wr": "writes a key that the other reads",
    "ww": "writes a key that the other writes",
    "pr": "scans a range in which the other writes",
    "pw": "writes in a range that the other scans",
    "ep-rw": "needs a definition that the other writes",
    "ep-wr": "writes a definition that the other needs",
    "ep-ww": "writes a definition that the other writes",
    "id": "has the other's id, in one block",
    "config": "is a config or follows one",
}


class Schedule(Request, frozen=True, tag="schedule"):
    """Start again, with no transactions."""


class Add(Request, frozen=True, tag="add"):
    block: int
    transactions: tuple[Tx, ...]


class Finish(Request, frozen=True, tag="finish"):
    """A released transaction has been validated, and its writes, if valid, can be seen."""

    position: Version
    valid: bool


class Wait(Request, frozen=True, tag="wait"):
    """Nothing runs, and something is left. A scheduler on other threads may take its time over this."""


class Released(Struct, frozen=True):
    """Those that may start, and that no reply has named before."""

    released: tuple[Version, ...] = ()


class Workload(Value, frozen=True):
    """The blocks are numbered from 1.

    Each choice is an index, modulo their number, into the steps that are possible: adding the next block, and
    then finishing each running transaction. A transaction is invalid if the choice that finishes it is negative.
    """

    blocks: Blocks
    choices: tuple[int, ...]


class Dependency(Value, frozen=True):
    later: Version
    earlier: Version
    kind: str


class Dependencies(Value, frozen=True):
    dependencies: tuple[Dependency, ...]


class SchedulerRun:
    """One pass of a workload through a scheduler."""

    def __init__(self, adapter: Implementation, given: Workload, expected: Dependencies) -> None:
        self.adapter, self.expected = adapter, expected
        self.blocks = list(enumerate(given.blocks, 1))
        self.waiting: set[Version] = set()
        self.running: set[Version] = set()

    def play(self, choose: Callable[[Sequence[Version | None]], int]) -> None:
        """`None` among the options stands for adding a block."""
        self.take(Schedule())
        while self.blocks or self.waiting or self.running:
            if not (options := [*[None][: len(self.blocks)], *sorted(self.running)]):
                if not self.take(Wait()):
                    raise Nonconforming(
                        "stuck", f"nothing runs, and it never releases {position_text(min(self.waiting))}"
                    )
            elif position := options[(choice := choose(options)) % len(options)]:
                self.running.remove(position)
                self.take(Finish(position, valid=choice >= 0))
            else:
                number, block = self.blocks.pop(0)
                self.waiting |= {(number, slot) for slot in range(len(block))}
                self.take(Add(number, block))

    def take(self, request: Request) -> bool:
        released = self.adapter.ask(request, Released).released
        for position in released:
            if position not in self.waiting:
                raise Nonconforming("unknown", f"it releases {position_text(position)}, which is not waiting")
            for one in self.expected.dependencies:
                if one.later == position and (one.earlier in self.waiting or one.earlier in self.running):
                    order = (
                        f"it releases {position_text(position)} before {position_text(one.earlier)} has finished"
                    )
                    raise Nonconforming("early", f"{order}, though it {REASONS.get(one.kind, one.kind)}")
            self.waiting.remove(position)
            self.running.add(position)
        return bool(released)


def holding_back(held: Version) -> Callable[[Sequence[Version | None]], int]:
    return lambda options: next((index for index, option in enumerate(options) if option != held), 0)


class Scheduling(Profile[Workload, Dependencies]):
    def run(self, adapter: Implementation, given: Workload, expected: Dependencies) -> None:
        """A missing edge shows when its target finishes as late as it can, so each gets a run of its own."""
        choices = iter(given.choices)
        SchedulerRun(adapter, given, expected).play(lambda options: next(choices, 0))
        for held in sorted({one.earlier for one in expected.dependencies}):
            SchedulerRun(adapter, given, expected).play(holding_back(held))

    def expect(self, given: Workload) -> Dependencies:
        graph = DependencyGraph()
        for position, tx in placed(given.blocks):
            graph.add(Position(*position), footprint_of(to_transaction(tx), SymbolicCodec()))
        return Dependencies(tuple(Dependency(*edge) for edge in sorted(graph.edges())))

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        own = ReferenceScheduler(variant)
        return {Schedule: own.start, Add: own.add, Finish: own.finish, Wait: lambda _: own.release()}

    def generate(self, random: Random) -> Workload:
        full = self.name == "full-scheduling"
        blocks = ChainGenerator(random, ranges=full, endorsed=full).chain().blocks
        return with_choices(blocks, random)

    def smaller(self, given: Workload) -> Iterator[Workload]:
        blocks = given.blocks
        yield from (replace(given, blocks=fewer) for fewer in shortened(blocks) if fewer)
        for number, block in enumerate(blocks):
            simpler = [
                replaced(block, slot, one) for slot, tx in enumerate(block) for one in simpler_transactions(tx)
            ]
            for txs in filter(None, [*shortened(block), *simpler]):
                yield replace(given, blocks=replaced(blocks, number, txs))
        yield from (replace(given, choices=fewer) for fewer in shortened(given.choices))

    def size(self, given: Workload) -> int:
        return sum(map(len, given.blocks))

    def require_fit(self, given: Workload, expected: Dependencies) -> None:
        positions = {position for position, _ in placed(given.blocks)}
        for one in expected.dependencies:
            if one.earlier >= one.later or not {one.earlier, one.later} <= positions:
                later, earlier = position_text(one.later), position_text(one.earlier)
                raise ValueError(f"{later} cannot wait for {earlier}: that is no earlier transaction")

    def describe(self, given: Workload) -> list[str]:
        return transaction_lines(placed(given.blocks))


def with_choices(blocks: Blocks, random: Random) -> Workload:
    """A malformed transaction has no keys to schedule by, so here none is."""
    sound = tuple(tuple(replace(tx, flaw="") for tx in block) for block in blocks)
    return Workload(sound, tuple(random.randint(-3, 5) for _ in range(len(blocks) + sum(map(len, blocks)))))


SCHEDULING, FULL_SCHEDULING = (
    Scheduling(name, about, Workload, Dependencies, dict.fromkeys((Schedule, Add, Finish, Wait), Released))
    for name, about in [
        ("scheduling", "Transactions that share a key, which one of them writes, run in order."),
        ("full-scheduling", "As scheduling, with ranges, definitions, repeated ids and configs."),
    ]
)


class ReferenceScheduler:
    """The pipeline's extractor and graph, without its workers."""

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
