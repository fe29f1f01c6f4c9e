"""Vectors of block cutting, decided by Batched in Blocks.tla."""

from collections.abc import Iterator
from itertools import product
from random import Random

from eovkit.authoring.oracle import evaluate
from eovkit.suite.profiles import profile_named
from eovkit.suite.profiles.cutting import Batch, Batches, Cut, Event
from eovkit.suite.vectors import Vector

_CUT = """
    LET Step(sofar, event) ==
            LET next == IF event.kind = "timeout"
                        THEN [batches |-> IF sofar.pending = <<>> THEN <<>> ELSE <<sofar.pending>>,
                              pending |-> <<>>]
                        ELSE Batched(sofar.pending, event, case.count, case.size)
            IN [cuts |-> Append(sofar.cuts, next.batches), pending |-> next.pending]
    IN ApaFoldSeqLeft(Step, [cuts |-> <<>>, pending |-> <<>>], case.events).cuts"""

TIMEOUT, CONFIG = Event("timeout", 0), Event("config", 2)

RULES: dict[str, tuple[str, list[int | Event]]] = {
    "count": ("Reaching the count cuts at once.", [2, 2, 2, 2]),
    "fits-exactly": ("A batch may reach the preferred size, and that alone does not cut it.", [4, 6, TIMEOUT]),
    "overflow": ("An envelope that would take the batch above the size starts the next one.", [4, 7, 3, TIMEOUT]),
    "large-goes-alone": ("An envelope above the preferred size flushes the batch, and goes alone.", [2, 11, 2]),
    "large-first": ("An envelope above the preferred size is cut at once, with no empty batch before it.", [11]),
    "preferred-size-waits": ("An envelope of just the preferred size is not above it.", [10, TIMEOUT]),
    "config-goes-alone": ("A config flushes the batch, and goes alone.", [2, CONFIG, 2, TIMEOUT]),
    "idle-timeout": ("With nothing pending, a timeout cuts no block.", [TIMEOUT, 2, TIMEOUT, TIMEOUT]),
    "size-starts-again": ("After a cut, the size is counted from zero.", [9, TIMEOUT, 5, 5, TIMEOUT]),
}


def limited(events: list[int | Event]) -> Cut:
    return Cut(3, 10, tuple(Event("envelope", one) if isinstance(one, int) else one for one in events))


def vectors() -> Iterator[Vector]:
    cases = [(f"rules/{name}", rule, "Fabric's rules", limited(events)) for name, (rule, events) in RULES.items()]
    rule = "A batch is cut by its count, before it would pass the preferred size, at a config, or by the timer."
    menu: list[int | Event] = [5, 6, 11, CONFIG]
    for number, events in enumerate(product(menu, repeat=3)):
        cases.append((f"triples/{number:03}", rule, "every three of four envelopes", limited([*events, TIMEOUT])))
    for number in range(40):
        given = profile_named("cutting").generate(Random(f"vector/cutting/{number}"))
        cases.append((f"random/{number:03}", rule, "a random case", given))

    answers = evaluate("Blocks", _CUT, [in_spec_terms(given) for *_, given in cases])
    for (name, rule, source, given), cuts in zip(cases, answers, strict=True):
        batches = [
            Batch(after, tuple(one["id"] for one in batch)) for after, cut in enumerate(cuts) for batch in cut
        ]
        yield Vector("cutting", f"cutting/{name}", rule, source, "spec", given, Batches(tuple(batches)))


def in_spec_terms(given: Cut) -> dict[str, object]:
    events = [
        {
            "id": index,
            "kind": event.kind,
            "size": event.size,
            "members": {"n1"} if event.kind == "config" else set(),
        }
        for index, event in enumerate(given.events)
    ]
    return {"count": given.max_count, "size": given.preferred_bytes, "events": events}
