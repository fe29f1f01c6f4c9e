"""Compares states with what a ledger's blocks give, each at its own height, as the blocks go by.

The blocks' writes build the expected state in the scratch database. It keeps the version of a delete, which a
peer does not, so that every difference has its last writer.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import msgpack
from msgspec.structs import replace

from eovkit.forensics.audit.report import AuditReport, Finding
from eovkit.forensics.reading import Record, Source
from eovkit.forensics.state.copies import (
    Scratch,
    State,
    decode_entry,
    encode_entry,
    key_of,
    opened_scratch,
    row_of,
    side_by_side,
)
from eovkit.forensics.state.readers import Wanted, add_accesses
from eovkit.forensics.state.report import MAX_DIFFERENCES, Access, Compared, Kind, StateReport
from eovkit.forensics.state.snapshots import DamagedSnapshot, Snapshot
from eovkit.forensics.state.sources import DataDirectories, read_named
from eovkit.forensics.state.values import difference_of, kind_of
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.codes import Code
from eovkit.ledger.state import ABSENT, Entry, Key, Position
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.sparse.filters import EVERYTHING
from eovkit.wire.envelopes import decode_block

_UNKNOWN = ABSENT
"""In a stretch of blocks, a key whose value they do not show."""

_decode_suspect = msgpack.Decoder(tuple[Kind, Entry | None, Entry | None]).decode


@contextmanager
def state_check(
    source: Source, base: Snapshot | None, state: Path | str | None, password_file: Path | None
) -> Iterator["StateCheck"]:
    """Of the state that is named, and of every node's data directory that the ledger was found in."""
    with opened_scratch() as scratch:
        named = [] if state is None else [read_named(state, source.found.channel, password_file, scratch)]
        (directories := DataDirectories(source.found)).read(scratch)
        names = {Path(one.name).resolve() for one in named}
        beside = [one for one in directories.states if Path(one.name).resolve() not in names]
        yield StateCheck(source, base, directories, [*named, *beside], scratch)


class Expected:
    """What the blocks from `first` up to `height` give. It is the whole state only if `first` is 0."""

    def __init__(self, scratch: Scratch, with_ids: bool) -> None:
        self.entries, self.ids = scratch.rows(), scratch.rows() if with_ids else None
        self.first = self.height = 0
        self.as_json = False

    def add(self, entries: Iterable[tuple[Key, Entry]], ids: Iterable[str]) -> None:
        for key, entry in entries:
            self.entries.put(row_of(key), encode_entry(entry))
        if self.ids:
            for tx_id in ids:
                self.ids.put(tx_id.encode(), b"")

    def shown_by(self, block: Block, codes: Sequence[int]) -> Iterator[tuple[Key, Entry]]:
        """Without the state before them, blocks show values and versions, but not policies and expiry."""
        for slot, (transaction, code) in enumerate(zip(block.transactions, codes, strict=False)):
            for key in transaction.written if code == Code.VALID else ():
                is_shown = key in transaction.writes
                yield key, Entry(Position(block.number, slot), transaction.writes[key]) if is_shown else _UNKNOWN


class Comparison:
    """Of one state. What differs at its height is a suspect, until no later block can account for it."""

    def __init__(self, state: State, scratch: Scratch) -> None:
        self.state, self.suspects = state, scratch.rows()
        self._ids = scratch.rows()
        self.result = Compared(state.name, state.database, bool(state.snapshot), state.height, state.keys)
        self.result.private_documents = state.private_documents
        self.height: int | None = None
        """At which it was compared, once it has been."""

    def compare(self, expected: Expected) -> None:
        state, self.height = self.state, expected.height
        for row, held, due in side_by_side(state.entries, expected.entries):
            if held == due or (not held and state.holds != EVERYTHING and not state.holds.holds(key_of(row)[0])):
                continue
            found, written = decode_entry(held) if held else None, decode_entry(due) if due else None
            if expected.first and not is_shown(row, found, written, expected.first):
                self.result.unchecked_keys += 1
                continue
            if expected.first and found:
                found = replace(found, policy=b"")
            if kind := kind_of(found, live(written, expected.height), state.as_json or expected.as_json):
                self.suspects.put(row, msgpack.encode((kind, found, written)))
        # A peer may lack a private value, or keep an older one. With the hash's version it must have that hash.
        for row, held in state.private:
            found, written = decode_entry(held), decode_entry(expected.entries.get(row) or encode_entry(ABSENT))
            if written.value and found.version == written.version:
                self.result.private_values += 1
                if found.value != written.value and not self.suspects.get(row):
                    self.suspects.put(row, msgpack.encode(("private-value", found, written)))
        if state.snapshot and state.height == expected.height:
            self._compare_ids(state.snapshot, expected)

    def _compare_ids(self, snapshot: Snapshot, expected: Expected) -> None:
        """A peer that joins from a snapshot without some id would take its transaction a second time."""
        ids, wrong = self._ids, {"lacks": (0, b""), "has": (0, b"")}
        try:
            for tx_id in snapshot.ids():
                ids.put(tx_id.encode(), b"")
        except DamagedSnapshot as error:
            self.state.problems.append(str(error))
            return
        for row, held, due in side_by_side(ids, expected.ids or ()):
            if row and held != due and not (expected.first and due is None):
                how = "lacks" if held is None else "has"
                wrong[how] = wrong[how][0] + 1, row
        for how, (count, example) in wrong.items():
            if count:
                user = "the blocks use" if how == "lacks" else "no block uses"
                what = f"{plural(count, 'transaction id')} that {user}"
                self.state.problems.append(
                    f"{self.state.name}: {how} {what}, such as {one_line(example.decode())}"
                )

    def excuse(self, number: int, updates: Mapping[Key, Entry]) -> None:
        """CouchDB takes a block's documents one by one, and its savepoint last."""
        state = self.state
        if state.database == "CouchDB" and not state.snapshot and number < max(state.reach, state.height + 1):
            for key, entry in updates.items():
                if suspect := self.suspects.get(row := row_of(key)):
                    found = _decode_suspect(suspect)[1]
                    if not kind_of(found, entry if entry.value else None, as_json=True):
                        self.suspects.put(row, None)

    def differences(self, height: int) -> Iterator[Wanted]:
        """`height` is as far as the blocks went."""
        state, compared_at = self.state, self.height or 0
        applied = min(
            height, max(state.reach, state.height + (state.database == "CouchDB" and not state.snapshot))
        )
        for row, suspect in self.suspects:
            kind, found, written = _decode_suspect(suspect)
            if found is None and not live(written, applied):
                continue  # it expired in a block that was being applied
            if kind != "private-value" and state.may_have_moved(found, height):
                self.result.unchecked_keys += 1
                continue
            self.result.difference_count += 1
            if self.result.difference_count > MAX_DIFFERENCES:
                continue
            due = live(written, compared_at)
            difference = difference_of(key := key_of(row), kind, found, due, state.name)
            if written and written.version:
                difference.last_writer = Access(
                    str(written.version), None, "VALID", "wrote" if written.value else "deleted"
                )
                difference.expired = bool(written.value and not due)
            yield Wanted(key, written.version if written else None, difference)


def live(entry: Entry | None, height: int) -> Entry | None:
    return entry if entry and entry.seen_from(height).value else None


def is_shown(row: bytes, found: Entry | None, written: Entry | None, first: int) -> bool:
    """Whether a stretch of blocks from `first` on can tell what a key should hold."""
    if written is None:
        return not (found and found.version and found.version.block < first)
    return written != _UNKNOWN and bool(found or not written.value or not key_of(row).collection)


class StateCheck:
    """Give it each block in turn, and then let it `finish` the report."""

    def __init__(
        self,
        source: Source,
        base: Snapshot | None,
        directories: DataDirectories,
        states: list[State],
        scratch: Scratch,
    ) -> None:
        self._source, self._directories, self._scratch = source, directories, scratch
        self._base = base
        """It stands for the blocks before it, unless they are all given too."""
        self._comparisons = [Comparison(state, scratch) for state in states]
        self._expected = Expected(scratch, with_ids=any(state.snapshot for state in states))
        self._has_couchdb = any(state.database == "CouchDB" for state in states)
        self._has_begun, self._stop = False, ""
        self._last_needed = max((max(state.reach, state.height + 1) for state in states), default=0)

    def _take_base(self) -> None:
        snapshot, self._base, before = self._base, None, self._expected
        if snapshot and snapshot.height <= self._last_needed and (before.first or before.height < snapshot.height):
            self._expected = Expected(self._scratch, with_ids=bool(before.ids))
            self._expected.add(snapshot.entries(), snapshot.ids())
            self._expected.height, self._expected.as_json = snapshot.height, snapshot.is_couchdb
            self._has_begun = True
            self._check_links(snapshot.height, snapshot.last_hash, snapshot.previous_hash, snapshot.commit_hash)
            self._compare_due()

    def add(
        self, record: Record, codes: Sequence[int], outcome: BlockOutcome | None, commit_hash: bytes | None
    ) -> None:
        """`codes` is empty for a block that was not judged. `outcome` is None where the state is unknown."""
        if self._base and record.block.number >= self._base.height:
            self._take_base()
        expected, block = self._expected, record.block
        if not self._has_begun:
            expected.first = expected.height = block.number
            self._has_begun = True
            self._compare_due()
        if block.number != expected.height or block.number >= self._last_needed or not codes:
            return
        if self._has_couchdb and not record.codes and any(one.refused_write for one in block.transactions):
            self._stop = (
                f"block {block.number} has a write that CouchDB refuses, so it takes a peer's codes to go on"
            )
            return
        if expected.first:
            # An index may have given only the block's outline.
            block = decode_block(record.raw, self._source.found.channel)
            updates: Mapping[Key, Entry] = dict(expected.shown_by(block, codes))
        elif outcome:
            updates = outcome.updates
        else:
            return
        for comparison in self._comparisons:
            if comparison.height is not None:
                comparison.excuse(block.number, updates)
        expected.add(updates.items(), (transaction.tx_id for transaction in block.transactions))
        expected.height += 1
        if any(one.state.height == expected.height for one in self._comparisons):
            raw = record.raw
            self._check_links(
                expected.height, raw.header_hash(), raw.previous_hash, record.commit_hash or commit_hash or b""
            )
            if not (expected.first and self._base and self._base.height == expected.height):
                self._compare_due()

    def _compare_due(self) -> None:
        for comparison in self._comparisons:
            if comparison.height is None and comparison.state.height == self._expected.height:
                comparison.compare(self._expected)

    def _check_links(self, height: int, *hashes: bytes) -> None:
        for state in (one.state for one in self._comparisons if one.state.height == height):
            if snapshot := state.snapshot:
                stated = snapshot.last_hash, snapshot.previous_hash, snapshot.commit_hash
                for name, own, due in zip(("hash", "previous hash", "commit hash"), stated, hashes, strict=True):
                    if own != due and (name != "commit hash" or (own and due)):
                        state.problems.append(
                            f"{state.name}: gives block {height - 1} the {name} {one_line(own.hex())}, "
                            f"and the ledger has {due.hex()}"
                        )

    def finish(self, report: AuditReport) -> None:
        report.stores = self._directories.heights(report.copies)
        report.unread = [*report.unread, *self._directories.unread]
        for problem in self._directories.problems:
            report.note(Finding("store", report.last_block, problem))
        if not self._comparisons:
            return
        self._take_base()
        first, wanted = self._comparisons[0].state, list[Wanted]()
        state = report.state = StateReport(first.height, first.keys, [one.result for one in self._comparisons])
        for comparison in self._comparisons:
            wanted = [*wanted, *self._conclude(comparison, state)][:MAX_DIFFERENCES]
            result, block = comparison.result, max(comparison.state.height - 1, 0)
            for problem in comparison.state.problems:
                report.note(Finding("store", block, problem))
            if count := result.difference_count:
                report.note(
                    Finding("state", block, f"{result.source} differs from the blocks in {plural(count, 'key')}")
                )
                state.difference_count += count
        if wanted:
            add_accesses(wanted, self._source.blocks(), self._source.found.channel)
        state.differences = [one.difference for one in wanted]

    def _conclude(self, comparison: Comparison, report: StateReport) -> list[Wanted]:
        state, expected, result = comparison.state, self._expected, comparison.result
        report.unchecked += state.unchecked
        if comparison.height is None and state.height < expected.height:
            result.unchecked_keys = state.keys
            report.unchecked.append(
                f"{state.name} stands at height {state.height:,}, before the first block judged"
            )
            return []
        if comparison.height is None:
            comparison.compare(expected)
        wanted = list(comparison.differences(expected.height))
        keys = f"{plural(result.unchecked_keys, 'key')} of {state.name}"
        if state.height > expected.height or (result.unchecked_keys and state.reach > expected.height):
            report.unchecked.append(
                f"{keys}, and whatever later blocks wrote: it has reached height {state.reach:,}, "
                f"and {self._stop or f'the judged blocks end at height {expected.height:,}'}"
            )
        elif expected.first:
            report.unchecked.append(
                f"{keys}, and all key policies, for want of the state before block {expected.first:,}. "
                "Give the snapshot that the peer joined from with --snapshot"
            )
        return wanted
