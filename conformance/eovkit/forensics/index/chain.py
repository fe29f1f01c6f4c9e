"""How every question opens its ledger: files or a peer, from genesis or a snapshot, with an index or without."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Protocol

from eovkit.forensics.audit import JudgedBlock, judged_in_order
from eovkit.forensics.audit.snapshots import start_of
from eovkit.forensics.explain.history import LedgerHistory
from eovkit.forensics.reading import Account, LedgerReader, Progress, Source, no_progress, opened_ledger
from eovkit.forensics.reading.peers import Ledger, on_disk
from eovkit.forensics.state.snapshots import Snapshot
from eovkit.ledger.errors import InputError


class Chain(Protocol):
    channel: str
    past: LedgerHistory

    def holds_more_than(self, transactions: int) -> bool:
        """Without validating any."""

    def blocks(self) -> Iterator[JudgedBlock]:
        """All of them, once, in order. Give each to `past.moments`."""

    def finish(self) -> Account: ...


@contextmanager
def opened_chain(
    ledger: Ledger,
    *,
    channel: str | None = None,
    snapshot: Path | str | None = None,
    index: Path | str | None = None,
    on_progress: Progress = no_progress,
) -> Iterator[Chain]:
    if index is not None:
        raise InputError("this command cannot start from an index")
    base = None if snapshot is None else Snapshot(snapshot)
    with (
        on_disk(ledger, channel) as path,
        opened_ledger(path, channel) as source,
        judged_in_order(reader := source.reader(on_progress, start_of(base, source.found)), base) as blocks,
    ):
        opened = StreamedChain(source, reader, blocks)
        opened.past.start_from(base.entries() if base else ())
        yield opened


class StreamedChain:
    def __init__(self, source: Source, reader: LedgerReader, blocks: Iterator[JudgedBlock]) -> None:
        self.channel, self.past = reader.channel, LedgerHistory(reader.codec)
        self._source, self._reader, self._blocks = source, reader, blocks

    def holds_more_than(self, transactions: int) -> bool:
        return any(size > transactions for size in accumulate(len(raw.envelopes) for raw in self._source.blocks()))

    def blocks(self) -> Iterator[JudgedBlock]:
        return self._blocks

    def finish(self) -> Account:
        return self._reader.finish()
