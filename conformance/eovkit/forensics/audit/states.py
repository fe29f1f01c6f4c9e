"""An audit's check of states. Each is compared at its own height, as the blocks go by."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from eovkit.forensics.audit.report import AuditReport, Finding
from eovkit.forensics.reading import Record, Source
from eovkit.forensics.state.comparison import Comparison, Expected
from eovkit.forensics.state.copies import (
    Scratch,
    State,
    opened_scratch,
)
from eovkit.forensics.state.readers import Wanted, add_accesses
from eovkit.forensics.state.report import MAX_DIFFERENCES, StateReport
from eovkit.forensics.state.snapshots import Snapshot
from eovkit.forensics.state.sources import DataDirectories, read_named, read_snapshot
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.state import Entry, Key
from eovkit.ledger.verdict import BlockOutcome
from eovkit.wire.envelopes import decode_block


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
        # Nobody signs a snapshot, so only the blocks before it can vouch for the one that the audit starts from.
        if (
            base
            and base.folder.resolve() not in names
            and any(not file.first_block for file in source.found.files)
        ):
            beside.append(read_snapshot(base.folder, source.found.channel, scratch))
        yield StateCheck(source, base, directories, [*named, *beside], scratch)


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
                expected.height, raw.header_hash(), raw.previous_hash, commit_hash, record.commit_hash
            )
            if not (expected.first and self._base and self._base.height == expected.height):
                self._compare_due()

    def _compare_due(self) -> None:
        for comparison in self._comparisons:
            if comparison.height is None and comparison.state.height == self._expected.height:
                comparison.compare(self._expected)

    def _check_links(
        self, height: int, last_hash: bytes, previous_hash: bytes, *commit_hashes: bytes | None
    ) -> None:
        """If the recorded commit hash is not the computed one, that is a finding already, and either will do."""
        for state in (one.state for one in self._comparisons if one.state.height == height):
            if not (snapshot := state.snapshot):
                continue
            links = {
                "hash": (snapshot.last_hash, last_hash),
                "previous hash": (snapshot.previous_hash, previous_hash),
            }
            if (known := [one for one in commit_hashes if one]) and snapshot.commit_hash not in (b"", *known):
                links["commit hash"] = snapshot.commit_hash, known[0]
            state.problems += [
                f"{state.name}: gives block {height - 1} the {name} {one_line(own.hex())}, and not {due.hex()}"
                for name, (own, due) in links.items()
                if own != due
            ]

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
        left_out = self._directories.without_state()
        # A state that the user names may well be that of the one peer that has none.
        if len(left_out) > 1 or len(self._comparisons) == len(self._directories.states):
            state.peers_left_out = left_out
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
