"""Wrong readings of how gets and ranges are checked."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

from msgspec.structs import replace

from eovkit.faults.overriding import Right, faults_in, overriding
from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Entry, Key, KeyRange
from eovkit.ledger.transaction import RangeRead, RangeSummary, Read, Transaction
from eovkit.ledger.verdict import Phantom, StaleRead
from eovkit.validation.rules import Failure, View, check_get, check_range, check_reads
from eovkit.wire.envelopes.rwsets import summarize

Reads = Right[Failure | None]
Get = Right[StaleRead | None]
Range = Right[Phantom | None]


def is_private(read: Read | RangeRead) -> bool:
    return isinstance(read, Read) and bool(read.key.collection)


def with_reads(transaction: Transaction, reads: Iterable[Read | RangeRead]) -> Transaction:
    return replace(transaction, reads=tuple(reads))


@overriding(check_reads, "ranges")
def ranges_before_gets(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """A namespace's ranges are checked before its gets."""
    return right(with_reads(tx, sorted(tx.reads, key=lambda read: (read.namespace, isinstance(read, Read)))), view)


@overriding(check_reads, "ranges")
def all_gets_first(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """The gets of every namespace are checked before any range."""
    return right(with_reads(tx, sorted(tx.reads, key=lambda read: isinstance(read, RangeRead))), view)


@overriding(check_reads, "envelopes")
def private_gets_first(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """Private gets are checked before ranges."""
    return right(with_reads(tx, sorted(tx.reads, key=is_private, reverse=True)), view)


@overriding(check_reads, "envelopes")
def private_gets_unchecked(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """Reads of private data are left to the peers that hold it."""
    return right(with_reads(tx, (read for read in tx.reads if not is_private(read))), view)


@overriding(check_reads, "endorsement")
def definition_reads_unchecked(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """A call's read of its contract's definition is not checked."""
    return right(with_reads(tx, (read for read in tx.reads if read.namespace != LIFECYCLE)), view)


@overriding(check_reads, "ranges")
def phantom_called_mvcc(right: Reads, tx: Transaction, view: View) -> Failure | None:
    """A range's results count as gets, so that an update of one is a read conflict."""
    scans = [read.results for read in tx.reads if isinstance(read, RangeRead) and isinstance(read.results, tuple)]
    failure = right(with_reads(tx, (result for results in scans for result in results)), view)
    return failure if failure and failure.code is Code.MVCC_READ_CONFLICT else right(tx, view)


@overriding(check_get, "mvcc")
def absent_gets_unchecked(right: Get, index: int, read: Read, view: View) -> StaleRead | None:
    """A get that found nothing has no version to check."""
    return right(index, read, view) if read.version else None


@overriding(check_get, "mvcc")
def block_boundaries_ignored(right: Get, index: int, read: Read, view: View) -> StaleRead | None:
    """A get passes if the versions agree, even after a write in its block."""
    return right(index, read, replace(view, written=()))


@overriding(check_get, "mvcc")
def versions_by_block_alone(right: Get, index: int, read: Read, view: View) -> StaleRead | None:
    """Only the block's number in a version is compared."""
    found = view.current(read.key).live_version
    same_block = found and read.version and found.block == read.version.block
    return right(index, replace(read, version=found) if same_block else read, view)


@overriding(check_get, "mvcc")
def deleted_keys_pass(right: Get, index: int, read: Read, view: View) -> StaleRead | None:
    """A get fails only if the key has a newer version, which a deleted key has not."""
    return right(index, read, view) if view.current(read.key).value else None


@overriding(check_range, "ranges")
def range_keys_alone(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A phantom is a key that came or went, and an update is none."""
    assert isinstance(scan.results, tuple)
    refreshed = [replace(read, version=view.current(read.key).version) for read in scan.results]
    return right(index, replace(scan, results=tuple(refreshed)), view)


@overriding(check_range, "ranges")
def any_write_in_range(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """Any write of the block inside a range fails it, even if the changes cancel."""
    touched = any(key in view.written for key, _ in view.scan(scan.keys))
    return Phantom(index, scan, None) if touched else right(index, scan, view)


@overriding(check_range, "ranges")
def end_always_included(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range includes its end, as in the paper's example."""
    return right(index, replace(scan, exhausted=False), view)


@overriding(check_range, "ranges")
def end_never_included(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range excludes its end, even where it stopped early."""
    return right(index, replace(scan, exhausted=True), view)


@overriding(check_range, "ranges")
def start_excluded(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range begins after its start."""
    assert isinstance(scan.results, tuple)
    later = tuple(read for read in scan.results if read.key.name != scan.start)
    return right(index, replace(scan, start=scan.start + b"\0", results=later), view)


@overriding(check_range, "ranges")
def open_ranges_unchecked(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """An empty end comes before every key, so that the range is empty."""
    return right(index, scan, view) if scan.end else None


@overriding(check_range, "ranges")
def page_checked_to_the_end(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range that stopped early is run again without a bound."""
    return right(index, scan if scan.exhausted else replace(scan, end=b""), view)


@overriding(check_range, "ranges")
def utf_16_order(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """Keys are in the order of UTF-16, as Java's and JavaScript's strings are."""

    def units(key: Key) -> tuple[str, str, bytes]:
        return key.namespace, key.collection, key.name.decode().encode("utf-16-be")

    def rescan(keys: KeyRange) -> list[tuple[Key, Entry]]:
        whole = view.scan(replace(scan, start=b"", end=b"").keys)
        inside = [row for row in whole if units(keys.start) <= units(row[0]) < units(keys.end)]
        return sorted(inside, key=lambda row: units(row[0]))

    return right(index, scan, replace(view, scan=rescan))


@overriding(check_range, "ranges", origin="history")
def missing_end_key_crashes(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """The check fails outright where the last key of a page no longer exists (FAB-2618)."""
    if not scan.exhausted and not view.current(Key(scan.namespace, "", scan.end)).value:
        raise LookupError("the end key is not there")
    return right(index, scan, view)


@overriding(check_range, "envelopes")
def summaries_trusted(right: Range, index: int, scan: RangeRead, view: View) -> Phantom | None:
    """A range that lists no results has none to check."""
    return None if isinstance(scan.results, RangeSummary) else right(index, scan, view)


@overriding(summarize, "envelopes")
def groups_of_the_degree(right: Right[RangeSummary | None], results: Sequence[Read], degree: int) -> object:
    """A summary hashes its results in groups of the degree, and not of one more."""
    summary = right(results, degree - 1)
    return summary and replace(summary, degree=degree)


@overriding(summarize, "envelopes")
def lone_hash_hashed(right: Right[RangeSummary | None], results: Sequence[Read], degree: int) -> object:
    """A last group of one hash is hashed again on its way up."""
    summary, size = right(results, degree), degree + 1
    if summary and summary.level == 2 and -(-len(results) // size) % size == 1:
        return replace(summary, hashes=(*summary.hashes[:-1], sha256(summary.hashes[-1]).digest()))
    return summary


FAULTS = faults_in(globals())
