"""The `cutting` profile: which envelopes go into which block, and at which moment."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from random import Random
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import replace

from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.ordering.blocks import BatchSize, Cutter, Envelope, Settings
from eovkit.suite.adapter import Implementation, Nonconforming, Request, Value
from eovkit.suite.edges import SHORT, Stretch, abridged, numbers
from eovkit.suite.profile import Handlers, Profile, with_fewer

Count: TypeAlias = Annotated[int, Meta(ge=1)]

_LIMITS = numbers(2**21, 7)


class Event(Value, frozen=True):
    """An envelope of `size` bytes arrives, or the batch timer fires."""

    kind: Literal["envelope", "config", "timeout"]
    size: Annotated[int, Meta(ge=0)]


class Cut(Request, frozen=True, tag="cut"):
    max_count: Count
    preferred_bytes: Count
    events: tuple[Event, ...]


class Batch(Struct, frozen=True):
    """`after` is the event that cut it. Events and their envelopes go by their index."""

    after: int
    envelopes: tuple[int, ...] = ()


class Batches(Struct, frozen=True):
    batches: tuple[Batch, ...] = ()


def batches_of(given: Cut, kind: type[Cutter] = Cutter) -> Batches:
    cutter, batches = kind(), list[Batch]()
    limits = BatchSize(given.max_count, given.preferred_bytes, absolute_bytes=2**32)
    for index, event in enumerate(given.events):
        if event.kind == "timeout":
            cut = [cutter.cut()] if cutter.pending else []
        else:
            settings = Settings((), limits) if event.kind == "config" else None
            cut = cutter.add(Envelope(b"%d" % index, event.size, settings), limits)
        batches += [Batch(index, tuple(int(envelope.data) for envelope in batch)) for batch in cut]
    return Batches(tuple(batches))


def by_event(cut: Batches) -> dict[int, list[Batch]]:
    return {index: list(batches) for index, batches in groupby(cut.batches, lambda batch: batch.after)}


def batches_text(batches: Sequence[Batch]) -> str:
    listed = [f"[{', '.join(abridged(map(str, batch.envelopes)))}]" for batch in batches]
    return f"[{', '.join(listed)}]" if listed else "nothing"


def random_case(random: Random, limits: Sequence[int] = (6, 12, 60, 1200)) -> Cut:
    """Sizes are picked so that sums often land on the limit, or one to either side."""
    limit = random.choice(limits)
    sizes = [2, 2, limit // 3, limit // 2, limit - 2, limit, limit * 2]
    events = [
        Event(kind, 0 if kind == "timeout" else random.choice(sizes) + random.choice([0, 0, 0, 1, -1]))
        for kind in random.choices(("envelope", "config", "timeout"), (12, 1, 1), k=random.randint(1, 12))
    ]
    return Cut(random.randint(1, 5), limit, tuple(events))


class Cutting(Profile[Cut, Batches]):
    def run(self, adapter: Implementation, given: Cut, expected: Batches) -> None:
        found = adapter.ask(given, Batches)
        if any(one.after > following.after for one, following in pairwise(found.batches)):
            raise Nonconforming("order", "its batches are not in the order that they were cut")
        if found != expected:
            theirs, ours = by_event(found), by_event(expected)
            index = min(index for index in theirs | ours if theirs.get(index) != ours.get(index))
            cuts, should = (batches_text(side.get(index, [])) for side in (theirs, ours))
            raise Nonconforming("batch", f"event {index} cuts {cuts}, and should cut {should}")

    def expect(self, given: Cut) -> Batches:
        return batches_of(given)

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        return {Cut: lambda given: batches_of(given, variant.cutter)}

    def generate(self, random: Random) -> Cut:
        return random_case(random, _LIMITS) if random.random() < 0.25 else random_case(random)

    def stretches(self) -> Sequence[Stretch[Any]]:
        from eovkit.areas.ordering.stretches_cutting import STRETCHES  # which imports this module

        return STRETCHES

    def smaller(self, given: Cut) -> Iterator[Cut]:
        """A long batch may need its limits to fall with its length."""
        for events in with_fewer(given.events):
            yield replace(given, events=events)
            if len(given.events) > SHORT:
                less = len(given.events) - len(events)
                yield Cut(max(given.max_count - less, 1), max(given.preferred_bytes - less, 1), events)
        if given.max_count > SHORT:
            yield replace(given, max_count=given.max_count // 2)
        if given.preferred_bytes > SHORT:
            halved = tuple(replace(event, size=(event.size + 1) // 2) for event in given.events)
            yield Cut(given.max_count, given.preferred_bytes // 2, halved)

    def size(self, given: Cut) -> int:
        return len(given.events)

    def describe(self, given: Cut) -> list[str]:
        events = [f"{e.kind} of {e.size} bytes" if e.kind != "timeout" else e.kind for e in given.events]
        limits = f"at most {given.max_count} envelopes, and preferably {given.preferred_bytes} bytes"
        return [limits, *abridged(f"{index}: {event}" for index, event in enumerate(events))]


CUTTING = Cutting(
    "cutting", "Envelopes are cut into blocks by count, size and time.", Cut, Batches, {Cut: Batches}, "event"
)
