"""Brings an index up to the end of its ledger.

An audit reads every block, and checks the chain as ever. For a block whose bytes are those that the index saw,
it takes the verdicts from there. A question reads only from the index's last block on.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, islice

from msgspec import msgpack

from eovkit.drivers.engines import Engine
from eovkit.drivers.workers import Decoding, Workers
from eovkit.forensics.audit import JudgedBlock, judged
from eovkit.forensics.audit.report import Finding
from eovkit.forensics.audit.snapshots import start_of
from eovkit.forensics.index import REMEDY, Index, Kept, digest_of, outlined
from eovkit.forensics.reading import Account, Progress, Record, Source
from eovkit.forensics.reading.chain import Start
from eovkit.forensics.reading.copies import Damage
from eovkit.forensics.reading.search import LedgerFile
from eovkit.forensics.state.snapshots import Snapshot
from eovkit.forensics.text import one_line
from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Block
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.files import is_compressed, read_blocks

SAVE_SECONDS = 2.0
"""About the most work that a kill can undo."""

_PARTS: dict[str, Callable[[RawBlock], object]] = {
    "its header": RawBlock.header,
    "its transactions": lambda raw: raw.envelopes,
    "its codes": RawBlock.recorded_codes,
    "its commit hash": RawBlock.recorded_commit_hash,
    "its metadata, such as the orderers' signatures": lambda raw: raw.metadata,
}


class Update:
    """One read of a whole ledger beside its index. Loop over `blocks`, and then call `finish`."""

    def __init__(self, index: Index, source: Source, snapshot: Snapshot | None, on_progress: Progress) -> None:
        self.index, self.source, self.snapshot, self.on_progress = index, source, snapshot, on_progress
        self.change: Finding | None = None
        """The first block that is not as the index saw it. The index then stays as it is."""
        self._start = start_of(snapshot, source.found)
        if index.last:
            require_channel(index, source.found.channel)
            require_snapshot(index, snapshot)
        else:
            index.note("channel", source.found.channel)
            index.note("snapshot", snapshot and snapshot.hash)
            index.note("snapshot_commit_hash", snapshot and snapshot.commit_hash)
            index.note("snapshot_height", snapshot.height if snapshot else 0)
            index.start_state(snapshot)
            index.past.start_from(snapshot.entries() if snapshot else ())

    def blocks(self, engine: Engine = "serial", seed: int | None = None) -> Generator[JudgedBlock, None, None]:
        index, old = self.index, 0
        with closing(Recalling(index)) as workers:
            self._reader = self.source._replace(workers=workers).reader(self.on_progress, self._start)
            records = iter(self._reader)
            for kept in index.all_kept():
                record, judgement = next(records, None), kept.judgement()
                if not record or digest_of(record.raw) != kept.digest or record.obstacle != judgement.obstacle:
                    self.change = Finding("changed", kept.number, self._what_changed(kept, record))
                    break
                yield judgement.of(record)
                old += 1
            else:
                if not (following := next(records, None)):
                    return
                if not index.last or (resumption(index) and not following.obstacle):
                    yield from self._judged(
                        judged_into(
                            index, chain([following], records), resumption(index) or self._start, engine, seed
                        ),
                        0,
                        engine,
                    )
                    return
        # The index has no state to go on from, so that is worked out again.
        index.start_state(self.snapshot)
        self._reader = self.source.reader(self.on_progress, self._start)
        yield from self._judged(judged_into(index, iter(self._reader), self._start, engine, seed), old, engine)

    def _judged(
        self, blocks: Generator[JudgedBlock, None, None], old: int, engine: Engine
    ) -> Iterator[JudgedBlock]:
        with closing(blocks):
            rest = islice(blocks, old, None)
            if not self.change:
                yield from added(self.index, rest, may_save=engine == "serial")
            yield from rest

    def _what_changed(self, kept: Kept, record: Record | None) -> str:
        index = self.index
        if kept.row == 1 and not any(is_known(index, raw) for raw in islice(self.source.blocks(), 3)):
            raise InputError(f"{index.folder}: is the index of another chain, or of other blocks of it. {REMEDY}")
        saw = f"the index {index.folder} saw"
        if not record:
            return f"the ledger has ended, though {saw} blocks up to {index.last and index.last.number}"
        old = index.raw(kept)
        part = next((name for name, of in _PARTS.items() if of(old) != of(record.raw)), "its place in its file")
        if record.raw.number != kept.number:
            return f"block {record.raw.number} stands where {saw} this one"
        return f"something has changed since {saw} it: {part}{record.origin}"

    def finish(self, on_change: Callable[[Finding], None] = lambda change: None) -> Account:
        account = self._reader.finish()
        if self.change:
            on_change(self.change)
        elif self.index.is_in_order and (last := self.index.last):
            lasting = [damage for damage in account.damage if damage.last_good_block < last.number]
            self.index.note("damage", msgpack.encode(lasting))
            self.index.note("has_rivals", account.has_rivals)
            self.index.save()
        return account


def added(index: Index, blocks: Iterator[JudgedBlock], may_save: bool) -> Iterator[JudgedBlock]:
    """Up to the first that is out of order. Only the serial engine keeps the state in step with its blocks."""
    due = time.monotonic() + SAVE_SECONDS
    for block in blocks:
        if index.last and block.record.raw.number <= index.last.number:
            index.is_in_order = False
            yield block
            return
        index.add(block)
        if may_save and time.monotonic() > due:
            index.save()
            due = time.monotonic() + SAVE_SECONDS
        yield block


class Recalled(Decoding):
    def __init__(self, raw: RawBlock, channel: str, outline: Block) -> None:
        super().__init__(raw, channel)
        self._outline = outline

    def block(self) -> Block:
        return self._outline


class Recalling(Workers):
    """Spares the decoding of old blocks. An outline is never judged, and a changed block is read again."""

    def __init__(self, index: Index) -> None:
        super().__init__()
        self._index, self._end = index, index.last.number if index.last else -1

    def submit(self, raw: RawBlock, channel: str) -> Decoding:
        if raw.number > self._end or not (kept := self._index.kept(raw.number)):
            return super().submit(raw, channel)
        if raw.number == self._end:
            self._end = -1
        outline = kept.judgement().outline
        if outline and len(outline) == len(raw.envelopes):
            return Recalled(raw, channel, outlined(raw.number, outline))
        return Decoding(raw, channel)


def is_known(index: Index, raw: RawBlock) -> bool:
    return (kept := index.kept(raw.number)) is not None and index.raw(kept).header() == raw.header()


def require_channel(index: Index, channel: str) -> None:
    if channel != (own := index.fact("channel")):
        names = f"{one_line(own)}, not {one_line(channel)}"
        raise InputError(f"{index.folder}: is the index of another chain: of the channel {names}. {REMEDY}")


def require_snapshot(index: Index, snapshot: Snapshot | None) -> None:
    if (own := index.fact("snapshot")) != (snapshot and snapshot.hash):
        how = f"from the snapshot with the hash {own}. Give that" if own else "with no snapshot. Give none"
        raise InputError(f"{index.folder}: this index was started {how} as --snapshot, or name a new folder")
    # The snapshot's own hash does not cover this one.
    if snapshot and index.fact("snapshot_commit_hash") != snapshot.commit_hash:
        raise InputError(
            f"{index.folder}: this index was started from a snapshot with another commit hash than that of "
            f"{snapshot.folder}. One of the two was altered. Name a new folder to learn which"
        )


def resumption(index: Index) -> Start | None:
    """How to go on after the index's last block. None if that is not after the snapshot."""
    if not (last := index.last) or last.number < index.fact("snapshot_height"):
        return None
    raw, digest = index.raw(last), last.judgement().commit_hash
    digest = (raw.recorded_commit_hash() or None) if digest is None else digest
    return Start(last.number + 1, raw.header_hash(), digest, index.fact("config"))


def judged_into(
    index: Index,
    records: Iterator[Record],
    start: Start | None,
    engine: Engine = "serial",
    seed: int | None = None,
) -> Generator[JudgedBlock, None, None]:
    """From the index's state, which stands at the `start`."""
    last = index.last if index.last and start and start.height > index.fact("snapshot_height") else None
    database = last.judgement().database if last else None
    return judged(
        records, index.past.codec, engine, index.state, seed, start, database, index.stretch, index.rules
    )


def extend(index: Index, last: Kept, source: Source, on_progress: Progress) -> Account | None:
    """Add the blocks after the index's last, and read none before it. None if that takes a whole `Update`."""
    require_channel(index, source.found.channel)
    files = [rest for file in source.found.files if (rest := tail_of(file, source.found.files, index, last))]
    tail, old = source._replace(found=source.found._replace(files=files)), index.raw(last)
    if not (same := next(tail.blocks(), None)) or what_counts(same) != what_counts(old):
        return None
    start = resumption(index)
    # The config is the one before the last block. If that block sets another, the reader sees it do so.
    records = iter(reader := tail.reader(on_progress, start if start and start.config else None))
    same, following = next(records).raw, next(records, None)
    if following:
        if not start or following.obstacle or same != old:
            return None
        with closing(judged_into(index, chain([following], records), start)) as blocks:
            deque(added(index, blocks, may_save=True), maxlen=0)
    return reader.finish()


def what_counts(raw: RawBlock) -> tuple[bytes, ...]:
    """Two peers of one chain may have a block from different orderers, with different signatures."""
    return raw.header(), raw.recorded_codes(), raw.recorded_commit_hash()


def tail_of(file: LedgerFile, files: list[LedgerFile], index: Index, last: Kept) -> LedgerFile | None:
    """The file from the index's last block on, unless it ends before. A plain one is not read up to there."""
    if file.first_block >= last.number or file.fetched:
        return file if file.first_block >= last.number else None
    rest, first = file._replace(first_block=last.number), index.kept(file.first_block)
    with file.path.open("rb") as stream:
        is_plain = not file.codes and not is_compressed(stream.read(8))
    if not is_plain or not first:
        later = (one for one in files if one.name.parent == file.name.parent and not one.fetched)
        return None if any(file.first_block < one.first_block <= last.number for one in later) else rest
    if (offset := last.start - first.start) >= file.path.stat().st_size:
        return None
    with suppress(InputError):
        if next(read_blocks(file.path, offset=offset)).number == last.number:
            return rest._replace(offset=offset)
    return rest


def earlier_damage(index: Index) -> list[Damage]:
    """To files that a question does not read again."""
    return msgpack.decode(index.fact("damage") or msgpack.encode([]), type=list[Damage])
