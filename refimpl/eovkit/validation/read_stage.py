"""The second stage: does everything that a transaction read still hold?"""

from eovkit.ledger.codes import Code
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read, Transaction
from eovkit.ledger.verdict import Phantom, StaleRead
from eovkit.validation.policy_stage import Failure
from eovkit.validation.view import View


def check_reads(transaction: Transaction, view: View) -> Failure | None:
    """The first read that fails gives the code."""
    for index, read in enumerate(transaction.reads):
        if isinstance(read, Read):
            if stale := check_get(index, read, view):
                return Failure(Code.MVCC_READ_CONFLICT, stale)
        elif phantom := check_range(index, read, view):
            return Failure(Code.PHANTOM_READ_CONFLICT, phantom)
    return None


def check_get(index: int, read: Read, view: View) -> StaleRead | None:
    """A get fails after any write in its block, even one that leaves the key absent as it was read."""
    if read.key in view.written or view.current(read.key).live_version != read.version:
        return describe(index, read, view)
    return None


def check_range(index: int, scan: RangeRead, view: View) -> Phantom | None:
    """Run the range again. It must find the same keys and versions, so changes that cancel pass."""
    found = (Read(key, entry.version) for key, entry in view.scan(scan.keys) if entry.value)
    if isinstance(scan.results, RangeSummary):
        same = view.codec.summarize(list(found), scan.results.degree) == scan.results
        return None if same else Phantom(index, scan, None)
    for recorded in scan.results:
        now = next(found, None)
        if now != recorded:
            inserted = now is not None and now.key < recorded.key
            first = Read(now.key, None) if now and inserted else recorded
            return Phantom(index, scan, describe(index, first, view))
    if extra := next(found, None):
        return Phantom(index, scan, describe(index, Read(extra.key, None), view))
    return None


def describe(index: int, read: Read, view: View) -> StaleRead:
    entry = view.current(read.key)
    # Whether an earlier block's tombstone is still around depends on timing, so it names no winner.
    winner = entry.version if entry.version and entry.version.block == view.block else entry.live_version
    return StaleRead(index, read.key, read.version, entry.live_version, winner)
