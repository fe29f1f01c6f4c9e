"""What an explanation must admit that its blocks cannot show."""

from collections.abc import Iterator

from eovkit.forensics.explanation import Reason
from eovkit.forensics.hindsight import Hindsight, Moment
from eovkit.forensics.wording import key_text, one_line, range_text
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.ledger.verdict import Cause, Phantom, PolicyJustChanged, StaleRead

_READS_LISTED = 10


def unknowns_of(moment: Moment, cause: Cause | None, reason: Reason | None, past: Hindsight) -> Iterator[str]:
    if reason and reason.range and reason.key is None:
        yield "The range is recorded only as a hash, and these blocks do not show which key in it differs."
    elif reason and reason.change == "unwritten":
        yield "Its endorser may have had another ledger, or the read was made up."
    if moment.verdict:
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
    moment: Moment, cause: Cause | None, reason: Reason | None, past: Hindsight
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


def doubt_on(read: Read | RangeRead, past: Hindsight) -> str:
    if isinstance(read, Read) and (setter := past.doubtful.get(read.key)):
        return f". {setter.position} set its policy, which is a write only if it existed"
    return ". Private data may also expire" if isinstance(read, Read) and read.key.collection else ""


def read_text(read: Read | RangeRead) -> str:
    if isinstance(read, RangeRead):
        return f"{one_line(read.namespace)}, range {range_text(read)}"
    seen = f"at version {read.version}" if read.version else "as absent"
    return f"{one_line(read.namespace)}, key {key_text(read.key)}, read {seen}"
