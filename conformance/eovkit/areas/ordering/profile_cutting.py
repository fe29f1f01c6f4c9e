"""The `cutting` profile: which envelopes go into which block, and at which moment."""

from collections.abc import Iterator
from itertools import pairwise
from random import Random
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import replace

from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.ordering.blocks import BatchSize, Cutter, Envelope, Settings
from eovkit.suite.adapter import Implementation, Nonconforming, Request, Value
from eovkit.suite.profile import Handlers, Profile, shortened

Count: TypeAlias = Annotated[int, Meta(ge=1)]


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


def batches_of(given: Cut) -> Batches:
    cutter, batches = Cutter(), list[Batch]()
    limits = BatchSize(given.max_count, given.preferred_bytes, absolute_bytes=2**32)
    for index, event in enumerate(given.events):
        if event.kind == "timeout":
            cut = [cutter.cut()] if cutter.pending else []
        else:
            settings = Settings((), limits) if event.kind == "config" else None
            cut = cutter.add(Envelope(b"%d" % index, event.size, settings), limits)
        batches += [Batch(index, tuple(int(envelope.data) for envelope in batch)) for batch in cut]
    return Batches(tuple(batches))


class Cutting(Profile[Cut, Batches]):
    def run(self, adapter: Implementation, given: Cut, expected: Batches) -> None:
        found = adapter.ask(given, Batches)
        if any(one.after > following.after for one, following in pairwise(found.batches)):
            raise Nonconforming("order", "its batches are not in the order that they were cut")
        for index in sorted({batch.after for batch in (*found.batches, *expected.batches)}):
            ours, theirs = (
                [list(b.envelopes) for b in side.batches if b.after == index] for side in (expected, found)
            )
            if ours != theirs:
                raise Nonconforming(
                    "batch", f"event {index} cuts {theirs or 'nothing'}, and should cut {ours or 'nothing'}"
                )

    def expect(self, given: Cut) -> Batches:
        return batches_of(given)

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        return {Cut: batches_of}

    def generate(self, random: Random) -> Cut:
        """Sizes are picked so that sums often land on the limit, or one to either side."""
        limit = random.choice([6, 12, 60, 1200])
        sizes = [2, 2, limit // 3, limit // 2, limit - 2, limit, limit * 2]
        events = [
            Event(kind, 0 if kind == "timeout" else random.choice(sizes) + random.choice([0, 0, 0, 1, -1]))
            for kind in random.choices(("envelope", "config", "timeout"), (12, 1, 1), k=random.randint(1, 12))
        ]
        return Cut(random.randint(1, 5), limit, tuple(events))

    def smaller(self, given: Cut) -> Iterator[Cut]:
        return (replace(given, events=events) for events in shortened(given.events))

    def size(self, given: Cut) -> int:
        return len(given.events)

    def describe(self, given: Cut) -> list[str]:
        events = [f"{e.kind} of {e.size} bytes" if e.kind != "timeout" else e.kind for e in given.events]
        limits = f"at most {given.max_count} envelopes, and preferably {given.preferred_bytes} bytes"
        return [limits, *(f"{index}: {event}" for index, event in enumerate(events))]


CUTTING = Cutting(
    "cutting", "Envelopes are cut into blocks by count, size and time.", Cut, Batches, {Cut: Batches}, "event"
)
