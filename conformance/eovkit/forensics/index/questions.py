"""A chain whose blocks and past come from an index."""

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from eovkit.forensics.audit import JudgedBlock
from eovkit.forensics.index import REMEDY, Index
from eovkit.forensics.index.chain import with_start
from eovkit.forensics.index.updating import Update, earlier_damage, extend, require_channel, require_snapshot
from eovkit.forensics.reading import Account, Progress, opened_ledger
from eovkit.forensics.reading.chain import Checked
from eovkit.forensics.reading.peers import Ledger, Peer, on_disk
from eovkit.forensics.state.snapshots import Snapshot
from eovkit.ledger.errors import EovkitError, InputError
from eovkit.ledger.state import Position
from eovkit.wire.blocks import RawBlock


class IndexedChain:
    def __init__(self, index: Index, account: Account) -> None:
        assert index.first and index.last
        self.channel: str = index.fact("channel")
        self.misrecorded = index.misrecorded()
        self.taken: str | None = index.fact("taken")
        self.past, self._index, self._first, self._last = index.past, index, index.first, index.last
        damage = list(dict.fromkeys([*earlier_damage(index), *account.damage]))
        flaw = index.fact("flaw") or next((one.message for one in damage), None)
        has_rivals = account.has_rivals or bool(index.fact("has_rivals"))
        self._account = account._replace(flaw=flaw, damage=damage, has_rivals=has_rivals)

    def ends(self) -> tuple[int, int]:
        return self._first.number, self._last.number

    def holds_more_than(self, transactions: int) -> bool:
        return self._last.total > transactions

    def raw(self, number: int) -> RawBlock | None:
        return self._index.raw(kept) if (kept := self._index.kept(number)) else None

    def ids_starting(self, prefix: str) -> Iterator[tuple[Position, bytes]]:
        for position in self.past.ids_starting(prefix):
            if raw := self.raw(position.block):
                yield position, raw.envelopes[position.slot]

    def blocks(self, wanted: Collection[int] | None = None) -> Iterator[JudgedBlock]:
        index = self._index
        every = index.all_kept() if wanted is None else map(index.kept, sorted(wanted))
        return (index.judged(kept) for kept in every if kept)

    def finish(self) -> Account:
        return self._account


def caught_up(
    index: Index, ledger: Ledger, channel: str | None, snapshot: Snapshot | None, on_progress: Progress
) -> IndexedChain | None:
    """None for a ledger whose blocks are out of order, which an index cannot hold."""
    if index.last and snapshot:
        require_snapshot(index, snapshot)
    stamp = stamp_of(ledger)
    if index.last and stamp and stamp == index.fact("stamp"):
        require_channel(index, channel.lower() if channel else index.fact("channel"))
        return IndexedChain(index, Account(None, [], [], [], False, Checked()))
    if not (account := from_last_block(index, ledger, channel, snapshot, on_progress)):
        with on_disk(ledger, channel) as path, opened_ledger(path, channel) as source:
            update = Update(index, source, snapshot, on_progress)
            with closing(update.blocks()) as blocks:
                for _ in blocks:
                    if update.change or not index.is_in_order:
                        break
            if update.change:
                why = f"in block {update.change.block}, {update.change.message}"
                raise InputError(f"{ledger}: is another chain, or has changed: {why}. {REMEDY}, or run `audit`")
            account = with_start(update.finish(), source, snapshot)
    if not index.is_in_order:
        return None
    index.note("stamp", None if account.damage or account.unread else stamp)
    index.save()
    return IndexedChain(index, account)


def from_last_block(
    index: Index, ledger: Ledger, channel: str | None, snapshot: Snapshot | None, on_progress: Progress
) -> Account | None:
    if not (last := index.last):
        return None
    try:
        with on_disk(ledger, channel, last.number) as path:
            if isinstance(ledger, Peer) and not path.stat().st_size:
                return None
            with opened_ledger(path, channel) as source:
                account = extend(index, last, source, on_progress)
                return account and with_start(account, source, snapshot)
    except EovkitError as error:
        # So a peer says that it lacks that block. The blocks that it has will show why.
        if getattr(error, "status", None) in ("BAD_REQUEST", "NOT_FOUND"):
            return None
        raise


def stamp_of(ledger: Ledger) -> str | None:
    """What any write to a ledger of one file would change. A packed one would take long to read to its end."""
    if isinstance(ledger, Peer) or not Path(ledger).is_file():
        return None
    facts = Path(ledger).stat()
    return f"{facts.st_dev} {facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
