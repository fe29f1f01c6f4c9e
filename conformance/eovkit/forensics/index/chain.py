"""How every question opens its ledger: files or a peer, from genesis or a snapshot, with an index or without."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from sqlite3 import OperationalError
from typing import Protocol

from eovkit.drivers.variant import Variant
from eovkit.drivers.variant_run import VariantRun
from eovkit.forensics.audit import JudgedBlock, judged_in_order, judging_by
from eovkit.forensics.audit.report import AuditReport
from eovkit.forensics.audit.snapshots import check_start, start_of
from eovkit.forensics.explain.history import LedgerHistory, Misrecord, misrecorded_in, taken_in
from eovkit.forensics.reading import Account, Progress, Source, no_progress, opened_ledger
from eovkit.forensics.reading.copies import Damage
from eovkit.forensics.reading.peers import Ledger, on_disk
from eovkit.forensics.state.snapshots import Snapshot
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Position
from eovkit.wire.blocks import RawBlock
from eovkit.wire.envelopes import decode_transaction


class Chain(Protocol):
    channel: str
    past: LedgerHistory
    misrecorded: Misrecord | None
    """The first code or commit hash that the rules do not give, among the blocks judged so far."""
    taken: str | None
    """Likewise, the first reason for taking a check as recorded."""

    def ends(self) -> tuple[int, int]:
        """The numbers of its first and last block. This and the next three validate nothing."""

    def holds_more_than(self, transactions: int) -> bool: ...

    def raw(self, number: int) -> RawBlock | None: ...

    def ids_starting(self, prefix: str) -> Iterator[tuple[Position, bytes]]:
        """Each such transaction's place and envelope."""

    def blocks(self, wanted: Collection[int] | None = None) -> Iterator[JudgedBlock]:
        """Once, in order. Give each to `past.moments`. Those that are not `wanted` come only if it needs them."""

    def finish(self) -> Account: ...


@contextmanager
def opened_chain(
    ledger: Ledger,
    *,
    channel: str | None = None,
    snapshot: Path | str | None = None,
    index: Path | str | None = None,
    variant: Variant | str | None = None,
    on_progress: Progress = no_progress,
) -> Iterator[Chain]:
    start = None if snapshot is None else Snapshot(snapshot)
    with judging_by(variant) as rules:
        if index is not None:
            from eovkit.forensics.index import opened_index  # these import the package that imports this file
            from eovkit.forensics.index.questions import caught_up

            with opened_index(index, rules) as opened:
                if chain := caught_up(opened, ledger, channel, start, on_progress):
                    yield chain
                    return
        with on_disk(ledger, channel) as path, opened_ledger(path, channel) as source, ExitStack() as stack:
            try:
                yield StreamedChain(source, start, rules, on_progress, stack)
            except OperationalError as error:
                raise InputError(f"cannot use a scratch file: {error}. Set TMPDIR to a folder with room") from None


class StreamedChain:
    """It judges the blocks as they are asked for, and keeps nothing."""

    def __init__(
        self, source: Source, snapshot: Snapshot | None, rules: VariantRun, on_progress: Progress, stack: ExitStack
    ) -> None:
        self._source, self._snapshot = source, snapshot
        self._reader = source.reader(on_progress, start_of(snapshot, source.found))
        self._blocks = stack.enter_context(judged_in_order(self._reader, snapshot, rules))
        self.channel, self.past = self._reader.channel, LedgerHistory(self._reader.codec)
        self.misrecorded: Misrecord | None = None
        self.taken: str | None = None

    def ends(self) -> tuple[int, int]:
        copies = self.finish().copies
        return min(one.first_block for one in copies), max(one.last_block for one in copies)

    def holds_more_than(self, transactions: int) -> bool:
        return any(size > transactions for size in accumulate(len(raw.envelopes) for raw in self._source.blocks()))

    def raw(self, number: int) -> RawBlock | None:
        return next((raw for raw in self._source.blocks() if raw.number == number), None)

    def ids_starting(self, prefix: str) -> Iterator[tuple[Position, bytes]]:
        for raw in self._source.blocks():
            for slot, envelope in enumerate(raw.envelopes):
                if decode_transaction(envelope, "").tx_id.lower().startswith(prefix.lower()):
                    yield Position(raw.number, slot), envelope

    def blocks(self, wanted: Collection[int] | None = None) -> Iterator[JudgedBlock]:
        self.past.start_from(self._snapshot.entries() if self._snapshot else ())
        for block in self._blocks:
            self.misrecorded = self.misrecorded or misrecorded_in(block)
            self.taken = self.taken or taken_in(block)
            yield block

    def finish(self) -> Account:
        return with_start(self._reader.finish(), self._source, self._snapshot)


def with_start(account: Account, source: Source, snapshot: Snapshot | None) -> Account:
    """With what an audit finds of how the chain is linked to a snapshot."""
    report = AuditReport(last_block=max(one.last_block for one in account.copies))
    check_start(report, source.found, snapshot)
    damage = [Damage(f"in block {one.block}, {one.message}", one.block - 1) for one in report.findings]
    return account._replace(
        flaw=account.flaw or next((one.message for one in damage), None),
        damage=[*account.damage, *damage],
        unread=[*account.unread, *report.unread],
    )
