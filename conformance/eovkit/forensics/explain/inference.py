"""What blocks show of a cause where the rules give none, and what an explanation must admit that they do not.

The rules give none for blocks without the state before them, and name no key behind a range's summary.
"""

from collections.abc import Iterator
from itertools import islice

from eovkit.forensics.explain.explanation import Reason
from eovkit.forensics.explain.history import ENDORSED, Change, LedgerHistory, Moment
from eovkit.forensics.text import key_text, one_line, range_text
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read
from eovkit.ledger.verdict import Cause, Duplicate, Malformed, Phantom, PolicyJustChanged, StaleRead, Unsupported
from eovkit.validation.rules import check_creator

_READS_LISTED = 10
MAX_HEIGHTS_TRIED = 100


def inferred_cause(moment: Moment, past: LedgerHistory) -> Cause | None:
    """The first, in Fabric's order, that these blocks show and that gives the recorded code."""
    return next((cause for code, cause in suspicions(moment, past) if moment.recorded in (code, None)), None)


def suspicions(moment: Moment, past: LedgerHistory) -> Iterator[tuple[str, Cause]]:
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
            last = past.last_change(read.key, block if read.is_aliased else None)
            if last and (last.by.position.block == block or outdates(last, read.version)):
                yield (
                    "MVCC_READ_CONFLICT",
                    StaleRead(index, read.key, read.version, last.version, last.by.position),
                )
        elif isinstance(read.results, tuple):
            seen = {result.key: result.version for result in read.results}
            if change := first_difference(index, read, seen, past):
                yield "PHANTOM_READ_CONFLICT", Phantom(index, read, change)
        elif moment.recorded and any(past.last_changes_within(read.keys)):
            yield "PHANTOM_READ_CONFLICT", Phantom(index, read, None)


def first_use_of(moment: Moment, past: LedgerHistory) -> Position | None:
    """In its own block, a copy counts only if it got as far as its reads."""
    here = moment.actor.position
    earlier = (use for use in past.uses(moment.actor.tx_id) if use.position < here)
    return next((use.position for use in earlier if use.position.block < here.block or use.code in ENDORSED), None)


def outdates(change: Change, seen: Position | None) -> bool:
    return change.by.position > seen if seen else change.exists


def first_difference(
    index: int, scan: RangeRead, seen: dict[Key, Position | None], past: LedgerHistory
) -> StaleRead | None:
    for key, last in past.last_changes_within(scan.keys):
        if outdates(last, seen.get(key)):
            return StaleRead(index, key, seen.get(key), last.version, last.by.position)
    return None


def change_behind_summary(index: int, scan: RangeRead, past: LedgerHistory) -> StaleRead | None:
    """Go back block by block to the state that has this summary, which is the one that the endorser saw."""
    assert isinstance(scan.results, RangeSummary)
    keys = [key for key, _ in past.last_changes_within(scan.keys)]
    heights = sorted(
        {change.by.position.block for key in keys for change in islice(past.changes(key), MAX_HEIGHTS_TRIED)}
    )
    for height in reversed(heights[-MAX_HEIGHTS_TRIED:]):
        seen = {key: then.version for key in keys if (then := past.last_change(key, height)) and then.exists}
        if past.codec.summarize([Read(*pair) for pair in seen.items()], scan.results.degree) == scan.results:
            return first_difference(index, scan, seen, past)
    return None


def unknowns_of(moment: Moment, cause: Cause | None, reason: Reason | None, past: LedgerHistory) -> Iterator[str]:
    if reason and reason.range and reason.key is None:
        yield "The range is recorded only as a hash, and these blocks do not show which key in it differs."
    elif reason and reason.change == "unwritten" and not reason.impossible:
        yield "Its endorser may have had another ledger, or the read was made up."
    if moment.verdict:
        if moment.recorded != moment.actor.code and {moment.recorded, moment.actor.code} <= ENDORSED - {None}:
            yield "The peer may have checked its reads against a wrong state, which `eovkit audit --state` finds."
        if moment.verdict.taken and not isinstance(cause, Unsupported):
            yield f"One of its checks is taken as recorded, because {one_line(moment.verdict.taken)}."
        if moment.verdict.alternative:
            pair = f"{moment.verdict.code.name} or {moment.verdict.alternative.name}"
            yield f"Two of its contracts fail, and Fabric may report either: {pair}."
        return

    yield f"The rules were not run, because {one_line(moment.unjudged)}."
    if not moment.recorded:
        yield "The block records no codes, as an orderer's does not. Fetch it from a peer to learn the code."
        if reason and reason.winner:
            yield f"This cause holds only if {reason.winner} is valid, and nothing else fails first."
    elif moment.recorded != "VALID":
        yield from unknowns_of_failure(moment, cause, reason, past)
    if past.has_gaps and reason:
        yield "Some blocks before it are missing. They may hold later writes, definitions or configs."


def unknowns_of_failure(
    moment: Moment, cause: Cause | None, reason: Reason | None, past: LedgerHistory
) -> Iterator[str]:
    code, reads = moment.recorded, moment.transaction.reads
    kind = {"MVCC_READ_CONFLICT": Read, "PHANTOM_READ_CONFLICT": RangeRead}.get(code or "")
    if kind and isinstance(cause, StaleRead | Phantom):
        if kind is RangeRead or any(isinstance(read, kind) for read in reads[: cause.index]):
            yield "A key before this one may have failed too, on a write that these blocks do not show."
    elif kind:
        suspects = [read for read in reads if isinstance(read, kind)]
        yield "These blocks do not show a write that it lost to. It failed on one of these:"
        yield from (f"  {read_text(read)}{doubt_on(read, past)}" for read in suspects[:_READS_LISTED])
        if len(suspects) > _READS_LISTED:
            yield f"  ... and {len(suspects) - _READS_LISTED:,} more"
    elif isinstance(cause, PolicyJustChanged):
        yield "Its endorsements may also miss a policy, in which case a retry would not help."
    elif code == "DUPLICATE_TXID" and not cause:
        yield "The first use of its id is in a block that is not here."
    elif code in ("ENDORSEMENT_POLICY_FAILURE", "BAD_CREATOR_SIGNATURE") and not cause:
        if not past.config:
            yield "No config block comes before it, so no signature or certificate was checked."
        if reason and reason.policy:
            yield "A key, a collection or another contract may have a policy that failed first."
        elif reason and reason.kind == "unmet-policy":
            yield "The policy that failed is in the state, and these blocks do not show it."


def doubt_on(read: Read | RangeRead, past: LedgerHistory) -> str:
    if isinstance(read, Read) and (setter := past.doubtful(read.key)):
        return f". {setter.position} set its policy, which is a write only if it existed"
    return ". Private data may also expire" if isinstance(read, Read) and read.key.collection else ""


def read_text(read: Read | RangeRead) -> str:
    if isinstance(read, RangeRead):
        return f"{one_line(read.namespace)}, range {range_text(read)}"
    seen = f"at version {read.version}" if read.version else "as absent"
    return f"{one_line(read.namespace)}, key {key_text(read.key)}, read {seen}"
