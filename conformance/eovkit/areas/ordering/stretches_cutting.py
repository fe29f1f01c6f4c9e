"""How the vectors of `cutting` grow. Each batch is still cut by the same event, for the same cause.

Fabric adds sizes in 32 bits and the spec does not, so no sum goes past 2^32 - 1. An adapter may make each envelope
for real, so a case is hardly larger in all than its limit.
"""

from functools import partial
from random import Random
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from eovkit.areas.ordering.profile_cutting import Batch, Batches, Cut, Event
from eovkit.suite.edges import Halves, Stretch, numbers, sizes

MOST = 2**32 - 1
_LARGEST_MESSAGE = 2**27 + 1
"""Just past what Fabric's gRPC takes by default. Above it, sizes go only to the ends of 32-bit integers."""

Cause: TypeAlias = Literal["count", "overflow", "oversize", "config", "timeout"]
_BY_SIZE = {"overflow", "oversize"}


def cause_of(batch: Batch, given: Cut) -> Cause:
    event = given.events[batch.after]
    if event.kind != "envelope":
        return event.kind
    if event.size > given.preferred_bytes:
        return "oversize"
    return "count" if batch.after in batch.envelopes else "overflow"


def causes_of(given: Cut, expected: Batches) -> list[Cause]:
    return [cause_of(batch, given) for batch in expected.batches]


def longest(expected: Batches) -> int:
    return max((len(batch.envelopes) for batch in expected.batches), default=0)


def with_sizes(given: Cut, limit: int, large: dict[int, int]) -> Cut:
    """All other envelopes have one byte."""
    events = (replace(one, size=large.get(index, min(one.size, 1))) for index, one in enumerate(given.events))
    return Cut(given.max_count, limit, tuple(events))


def higher_count(given: Cut, expected: Batches, count: int, _: Random) -> Halves | None:
    if count < given.max_count or "count" in causes_of(given, expected) or longest(expected) < 2:
        return None
    return replace(given, max_count=count), expected


def higher_limit(given: Cut, expected: Batches, limit: int, _: Random) -> Halves | None:
    if limit < given.preferred_bytes or _BY_SIZE.intersection(causes_of(given, expected)) or longest(expected) < 2:
        return None
    return replace(given, preferred_bytes=limit), expected


def filled_to_the_byte(given: Cut, expected: Batches, limit: int, _: Random) -> Halves | None:
    """The one batch that overflows fills the limit in equal shares, and one more byte cuts it."""
    by_size = [batch for batch in expected.batches if cause_of(batch, given) in _BY_SIZE]
    if len(by_size) != 1 or cause_of(by_size[0], given) != "overflow" or limit < given.max_count:
        return None
    first, *others = by_size[0].envelopes
    share = limit // (1 + len(others))
    large = dict.fromkeys(others, share) | {first: limit - share * len(others)}
    return (with_sizes(given, limit, large), expected) if others else None


def one_byte_over(given: Cut, expected: Batches, size: int, _: Random) -> Halves | None:
    """The one envelope that is too large cuts what is pending, and goes alone."""
    by_size = [batch for batch in expected.batches if cause_of(batch, given) in _BY_SIZE]
    if len(by_size) != 2 or by_size[0].after != by_size[1].after or size <= given.max_count:
        return None
    if cause_of(by_size[0], given) != "oversize":
        return None
    return with_sizes(given, size - 1, {by_size[0].after: size}), expected


def long_batches(cause: Cause, given: Cut, expected: Batches, length: int, _: Random) -> Halves | None:
    """Envelopes of one byte follow the first of the only shared batch, and both limits rise by as much."""
    causes, limit = causes_of(given, expected), given.preferred_bytes
    alone = {index for index, event in enumerate(given.events) if event.kind == "config" or event.size > limit}
    shared = [batch for batch in expected.batches if batch.envelopes[0] not in alone]
    if len(shared) != 1 or shared[0] != expected.batches[0] or causes[0] != cause or given.max_count < 2:
        return None
    if (extra := length - len(shared[0].envelopes)) < 0:
        return None
    start = shared[0].envelopes[0] + 1
    events = [
        replace(event, size=event.size + extra * (index in alone)) for index, event in enumerate(given.events)
    ]
    events[start:start] = [Event("envelope", 1)] * extra
    first, *later = (shifted(batch, extra) for batch in expected.batches)
    first = replace(first, envelopes=tuple(range(start - 1, start - 1 + length)))
    return Cut(given.max_count + extra, given.preferred_bytes + extra, tuple(events)), Batches((first, *later))


def shifted(batch: Batch, by: int) -> Batch:
    return Batch(batch.after + by, tuple(index + by for index in batch.envelopes))


def played_again(given: Cut, expected: Batches, batches: int, _: Random) -> Halves | None:
    """A vector that leaves nothing pending, until it has cut more than so many batches."""
    envelopes = sum(event.kind != "timeout" for event in given.events)
    if envelopes != sum(len(batch.envelopes) for batch in expected.batches):
        return None
    if not {"count", "overflow", "timeout"} <= set(causes_of(given, expected)):
        return None
    times = batches // len(expected.batches) + 1
    starts = range(0, times * len(given.events), len(given.events))
    again = tuple(shifted(batch, start) for start in starts for batch in expected.batches)
    return replace(given, events=given.events * times), Batches(again)


def after_idling(given: Cut, expected: Batches, timeouts: int, _: Random) -> Halves | None:
    if "timeout" not in causes_of(given, expected):
        return None
    events = (Event("timeout", 0),) * timeouts + given.events
    return replace(given, events=events), Batches(tuple(shifted(batch, timeouts) for batch in expected.batches))


_LONG = "A batch is cut by the same rules, however long it is."
_AROUND_SIZES = sorted({size + step for size in sizes() for step in (-1, 0, 1)} - {1, 2})
_OTHER_CAUSES: list[Cause] = ["overflow", "oversize", "config", "timeout"]
STRETCHES: list[Stretch[Any]] = [
    Stretch("max-count", "`max_count` is an unsigned 32-bit integer.", numbers(MOST, 3), higher_count),
    Stretch("preferred-bytes", "`preferred_bytes` is an unsigned 32-bit integer.", numbers(MOST, 7), higher_limit),
    Stretch(
        "sum",
        "A batch may have the preferred size, and no byte more.",
        [*numbers(_LARGEST_MESSAGE, 3), 2**31 - 1, MOST - 1],
        filled_to_the_byte,
    ),
    Stretch(
        "size",
        "An envelope one byte above the preferred size goes alone.",
        [*numbers(_LARGEST_MESSAGE, 4), 2**31, MOST],
        one_byte_over,
    ),
    Stretch("batch-to-count", _LONG, _AROUND_SIZES, partial(long_batches, "count")),
    *(Stretch(f"batch-to-{cause}", _LONG, _AROUND_SIZES, partial(long_batches, cause)) for cause in _OTHER_CAUSES),
    Stretch("batches", "The rules hold after any number of batches.", sizes(), played_again),
    Stretch("idle-timeouts", "The rules hold after any number of idle timeouts.", sizes(), after_idling),
]
