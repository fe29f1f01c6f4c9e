"""The scheduling profiles. A scheduler conforms if it releases each transaction once, and none too early.

How much it releases at a time is its own affair: one that releases a single transaction at a time conforms.
"""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from random import Random
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from eovkit.areas.pipeline.stretches import scheduling_stretches
from eovkit.areas.pipeline.workloads import Dependencies, Dependency, Workload
from eovkit.areas.validation.chains import (
    Blocks,
    Tx,
    placed,
    position_text,
    store_at,
    to_transaction,
    transaction_lines,
)
from eovkit.areas.validation.profile_chains import (
    ChainGenerator,
    fewer,
    near_names,
    plainer_names,
    shorter_sequences,
    simpler_sequences,
)
from eovkit.areas.validation.stretching import Renaming
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import Position
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Block
from eovkit.suite.adapter import Implementation, Nonconforming, Request, Version
from eovkit.suite.edges import SHORT, Stretch, abridged
from eovkit.suite.profile import Handlers, Profile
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


class SchedulerRun:
    """One pass of a workload through a scheduler."""

    def __init__(
        self,
        adapter: Implementation,
        given: Workload,
        awaited: Mapping[Version, list[Dependency]],
        held: Iterable[Version],
    ) -> None:
        self.adapter, self.awaited, self.held = adapter, awaited, set(held)
        self.blocks = deque(enumerate(given.blocks, 1))
        self.waiting: set[Version] = set()
        self.unfinished: set[Version] = set()
        self.running: list[Version] = []
        """In order, and without those that are held."""
        self.holding: list[Version] = []

    def play(self, choices: Iterator[int]) -> None:
        self.take(Schedule())
        while self.blocks or self.unfinished:
            running = self.running if self.blocks or self.running else self.holding
            if not (options := bool(self.blocks) + len(running)):
                if not self.take(Wait()):
                    raise Nonconforming(
                        "stuck", f"nothing runs, and it never releases {position_text(min(self.waiting))}"
                    )
            elif (index := (choice := next(choices, 0)) % options - bool(self.blocks)) >= 0:
                self.unfinished.remove(position := running.pop(index))
                self.take(Finish(position, valid=choice >= 0))
            else:
                number, block = self.blocks.popleft()
                positions = {(number, slot) for slot in range(len(block))}
                self.waiting |= positions
                self.unfinished |= positions
                self.take(Add(number, block))

    def take(self, request: Request) -> bool:
        released = self.adapter.ask(request, Released).released
        for position in released:
            if position not in self.waiting:
                raise Nonconforming("unknown", f"it releases {position_text(position)}, which is not waiting")
            for one in self.awaited.get(position, ()):
                if one.earlier in self.unfinished:
                    order = (
                        f"it releases {position_text(position)} before {position_text(one.earlier)} has finished"
                    )
                    raise Nonconforming("early", f"{order}, though it {REASONS.get(one.kind, one.kind)}")
            self.waiting.remove(position)
            insort(self.holding if position in self.held else self.running, position)
        return bool(released)


class Scheduling(Profile[Workload, Dependencies]):
    def run(self, adapter: Implementation, given: Workload, expected: Dependencies) -> None:
        """A missing edge shows when its target finishes as late as it can, so each gets a run of its own."""
        awaited = defaultdict[Version, list[Dependency]](list)
        for one in expected.dependencies:
            awaited[one.later].append(one)
        SchedulerRun(adapter, given, awaited, given.held or ()).play(iter(given.choices))
        for held in sorted({one.earlier for one in expected.dependencies}) if given.held is None else ():
            SchedulerRun(adapter, given, awaited, [held]).play(iter(()))

    def expect(self, given: Workload) -> Dependencies:
        graph = DependencyGraph()
        for position, tx in placed(given.blocks):
            graph.add(Position(*position), footprint_of(to_transaction(tx), SymbolicCodec()))
        return Dependencies(tuple(Dependency(*edge) for edge in sorted(graph.edges())))

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        own = ReferenceScheduler(variant)
        return {Schedule: own.start, Add: own.add, Finish: own.finish, Wait: lambda _: own.release()}

    def plain(self, random: Random) -> Workload:
        full = self.name == "full-scheduling"
        blocks = ChainGenerator(random, ranges=full, endorsed=full).chain().blocks
        return with_choices(blocks, random)

    def generate(self, random: Random) -> Workload:
        given = self.plain(random)
        return given if random.random() < 0.7 else renamed(given, near_names(given.blocks, (), random))

    def stretches(self) -> Sequence[Stretch[Any]]:
        return scheduling_stretches(self.name)

    def smaller(self, given: Workload) -> Iterator[Workload]:
        txs = list(placed(given.blocks))
        if given.held is not None and len(txs) <= SHORT:
            yield replace(given, held=None)
        if len(given.choices) > SHORT:
            yield replace(given, choices=())
        yield from (rebuilt(given, kept) for kept in shorter_sequences(txs))
        yield from (rebuilt(given, simpler) for simpler in simpler_sequences(txs))
        yield from (replace(given, choices=kept) for kept in fewer(given.choices))
        for renaming in plainer_names(given.blocks, ()):
            with suppress(ValueError):  # it is not well formed
                yield from {renamed(given, renaming)} - {given}

    def size(self, given: Workload) -> int:
        return sum(map(len, given.blocks))

    def require_fit(self, given: Workload, expected: Dependencies) -> None:
        positions = {position for position, _ in placed(given.blocks)}
        for one in expected.dependencies:
            if one.earlier >= one.later or not {one.earlier, one.later} <= positions:
                later, earlier = position_text(one.later), position_text(one.earlier)
                raise ValueError(f"{later} cannot wait for {earlier}: that is no earlier transaction")
        if unknown := set(given.held or ()) - positions:
            raise ValueError(f"{position_text(min(unknown))} cannot be held: that is no transaction")

    def describe(self, given: Workload) -> list[str]:
        held = ", ".join(abridged(map(position_text, given.held or ())))
        return transaction_lines(placed(given.blocks)) + [f"finished last: {held}"] * bool(held)


def renamed(given: Workload, renaming: Renaming) -> Workload:
    return replace(given, blocks=tuple(tuple(map(renaming.tx, block)) for block in given.blocks))


def rebuilt(given: Workload, kept: Sequence[tuple[Version, Tx]]) -> Workload:
    """With only these transactions. Those that are held stay so, at their new positions."""
    blocks = tuple(tuple(tx for _, tx in group) for _, group in groupby(kept, lambda one: one[0][0]))
    moved = {old: new for (old, _), (new, _) in zip(kept, placed(blocks), strict=True)}
    return Workload(blocks, given.choices, given.held and tuple(moved[old] for old in given.held if old in moved))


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
