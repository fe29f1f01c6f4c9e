"""Compares one state with what a ledger's blocks give.

The blocks' writes build the expected state in the scratch database. It keeps the version of a delete, which a
peer does not, so that every difference has its last writer.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import msgpack
from msgspec.structs import replace

from eovkit.forensics.state.copies import (
    Scratch,
    State,
    decode_entry,
    encode_entry,
    key_of,
    row_of,
    side_by_side,
)
from eovkit.forensics.state.readers import Wanted
from eovkit.forensics.state.report import MAX_DIFFERENCES, Access, Compared, Kind
from eovkit.forensics.state.snapshots import DamagedSnapshot, Snapshot
from eovkit.forensics.state.values import difference_of, kind_of
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.codes import Code
from eovkit.ledger.state import ABSENT, Entry, Key, Position
from eovkit.ledger.transaction import Block
from eovkit.sparse.filters import EVERYTHING

_UNKNOWN = ABSENT
"""In a stretch of blocks, a key whose value they do not show."""

_decode_suspect = msgpack.Decoder(tuple[Kind, Entry | None, Entry | None]).decode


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
