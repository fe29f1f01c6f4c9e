"""Causes that the rules do not give: in blocks without the state before them, and behind a range's summary."""

from collections.abc import Iterator

from eovkit.forensics.hindsight import ENDORSED, Change, Hindsight, Moment
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read
from eovkit.ledger.verdict import Cause, Duplicate, Malformed, Phantom, PolicyJustChanged, StaleRead
from eovkit.validation.rules import check_creator

MAX_HEIGHTS_TRIED = 100


def inferred_cause(moment: Moment, past: Hindsight) -> Cause | None:
    """The first, in Fabric's order, that these blocks show and that gives the recorded code."""
    return next((cause for code, cause in suspicions(moment, past) if moment.recorded in (code, None)), None)


def suspicions(moment: Moment, past: Hindsight) -> Iterator[tuple[str, Cause]]:
    transaction, block = moment.transaction, moment.actor.position.block
    if transaction.defect:
        yield transaction.defect.code.name, Malformed(transaction.defect.reason)
    if past.config and (objection := check_creator(transaction.creator, past.config)):
        yield "BAD_CREATOR_SIGNATURE", objection
    if first_use := first_use_of(moment, past):
        yield "DUPLICATE_TXID", Duplicate(first_use)
    for key in filter(past.barred.__contains__, transaction.written):
        yield "ENDORSEMENT_POLICY_FAILURE", PolicyJustChanged(key, past.barred[key].position)
    for index, read in enumerate(transaction.reads):
        if isinstance(read, Read):
            last = past.last_change(read.key)
            if last and (last.by.position.block == block or outdates(last, read.version)):
                yield (
                    "MVCC_READ_CONFLICT",
                    StaleRead(index, read.key, read.version, last.version, last.by.position),
                )
        elif isinstance(read.results, tuple):
            seen = {result.key: result.version for result in read.results}
            if change := first_difference(index, read, seen, past):
                yield "PHANTOM_READ_CONFLICT", Phantom(index, read, change)
        elif moment.recorded and any(past.changes.within(read.keys)):
            yield "PHANTOM_READ_CONFLICT", Phantom(index, read, None)


def first_use_of(moment: Moment, past: Hindsight) -> Position | None:
    """In its own block, a copy counts only if it got as far as its reads."""
    here = moment.actor.position
    earlier = (use for use in past.uses.get(moment.actor.tx_id, ()) if use.position < here)
    return next((use.position for use in earlier if use.position.block < here.block or use.code in ENDORSED), None)


def outdates(change: Change, seen: Position | None) -> bool:
    return change.by.position > seen if seen else change.exists


def first_difference(
    index: int, scan: RangeRead, seen: dict[Key, Position | None], past: Hindsight
) -> StaleRead | None:
    for key, changes in past.changes.within(scan.keys):
        if outdates(last := changes[-1], seen.get(key)):
            return StaleRead(index, key, seen.get(key), last.version, last.by.position)
    return None


def change_behind_summary(index: int, scan: RangeRead, past: Hindsight) -> StaleRead | None:
    """Go back block by block to the state that has this summary, which is the one that the endorser saw."""
    assert isinstance(scan.results, RangeSummary)
    keys = [key for key, _ in past.changes.within(scan.keys)]
    heights = sorted(
        {change.by.position.block for key in keys for change in past.changes[key][-MAX_HEIGHTS_TRIED:]}
    )
    for height in reversed(heights[-MAX_HEIGHTS_TRIED:]):
        seen = {key: then.version for key in keys if (then := past.last_change(key, height)) and then.exists}
        if past.codec.summarize([Read(*pair) for pair in seen.items()], scan.results.degree) == scan.results:
            return first_difference(index, scan, seen, past)
    return None
