"""Reads a ledger's files side by side, so that all the copies of one block come together."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from eovkit.forensics.reading.search import Found, LedgerFile, Unread
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError
from eovkit.storage.part_store import read_parts
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.files import DamagedFile, read_blocks
from eovkit.wire.sparse_blocks import Incomplete, Part, join_parts

MAX_COPIES = 250


class Copy(NamedTuple):
    file: PurePosixPath
    raw: RawBlock
    before: RawBlock | None
    """What the same node stored before it: in this file, or in the one that this continues."""
    starts_file: bool


class Damage(NamedTuple):
    message: str
    last_good_block: int


class CopyReport(Struct):
    """One stretch of the chain that was read: a file, or the files of a folder that continue each other."""

    path: str
    files: int
    first_block: int
    last_block: int


@dataclass
class Cursor:
    """A file that is being read."""

    file: LedgerFile
    rest: Iterator[RawBlock | Part]
    current: RawBlock | Part
    extent: CopyReport | None = None
    before: RawBlock | None = None
    starts_file: bool = True

    @property
    def number(self) -> int:
        return self.current.number if isinstance(self.current, RawBlock) else self.current.header.number


class Copies:
    """For each block in turn, every copy of it. Those that record the most come first."""

    def __init__(self, found: Found, advance: Callable[[int], None]) -> None:
        self.found, self.advance = found, advance
        self.damage: list[Damage] = []
        self.unread = list(found.unread)
        self.extents: list[CopyReport] = []
        self._last_in_folder: dict[PurePosixPath, int] = {}
        self._unjoined: Unread | None = None

    def __iter__(self) -> Iterator[list[Copy]]:
        waiting = sorted(self.found.files, key=lambda file: (file.first_block, file.name), reverse=True)
        strangers = defaultdict[bytes, list[LedgerFile]](list)
        for file in self.found.strangers:
            strangers[file.previous_hash].append(file)
        reading, ended, last, before_gap = list[Cursor](), list[Cursor](), -1, None
        while waiting or reading:
            number = min([cursor.number for cursor in reading] + [file.first_block for file in waiting[-1:]])
            while waiting and waiting[-1].first_block <= number:
                reading += self._open(waiting.pop(), last)
                if len(reading) > MAX_COPIES:
                    raise InputError(f"there are more than the limit of {MAX_COPIES} copies of block {number}")
            due = [cursor for cursor in reading if cursor.number == number]
            self._continue(due, ended)
            if copies := self._copies_at(due):
                if before_gap is None and 0 <= last < number - 1:
                    before_gap = last
                last = number
                yield copies
                # A file whose first block hashes into this chain is of this channel, whatever it claims.
                for copy in copies if strangers else ():
                    waiting += strangers.pop(copy.raw.header_hash(), ())
            ended = [cursor for cursor in due if not self._step(cursor)]
            reading = [cursor for cursor in reading if not any(cursor is other for other in ended)]
        # A file with no good block does not say which it held. The first one missing is the likeliest.
        self.damage += [Damage(why, last if before_gap is None else before_gap) for why in self.found.damaged]

    def _open(self, file: LedgerFile, last: int) -> list[Cursor]:
        folder, blocks = file.name.parent, self._blocks_in(file)
        lacking = self._last_in_folder.get(folder, last) + 1
        if not file.fetched and lacking < file.first_block and lacking <= last:
            self.unread.append(Unread(str(folder), f"no file there holds block {lacking}"))
        return [Cursor(file, blocks, first) for first in [next(blocks, None)] if first]

    def _blocks_in(self, file: LedgerFile) -> Iterator[RawBlock | Part]:
        last, undecided, is_reached = file.first_block - 1, 0, False
        try:
            for block in (
                read_parts(file.path, file.codes)
                if file.codes
                else read_blocks(file.path, self.advance, file.offset)
            ):
                if block is None:
                    undecided += 1
                else:
                    last = block.number if isinstance(block, RawBlock) else block.header.number
                    if is_reached := is_reached or last >= file.first_block:
                        yield block
        except (InputError, ValueError) as error:
            if not file.codes and not isinstance(error, DamagedFile):
                raise InputError(file.renamed(error)) from None
            self.damage.append(Damage(file.renamed(error), last))
        if undecided:
            reason = f"the peer has not yet decided its last {plural(undecided, 'block')}"
            self.unread.append(Unread(str(file.name), reason))

    def _step(self, cursor: Cursor) -> bool:
        """Move on to the file's next block, if it has one."""
        if following := next(cursor.rest, None):
            cursor.current, cursor.starts_file = following, False
        return following is not None

    def _continue(self, due: list[Cursor], ended: list[Cursor]) -> None:
        """A file that starts where another in its folder has just ended is taken for the same node's."""
        for like_with_like in (True, False):
            for cursor in (cursor for cursor in due if not cursor.extent):
                fitting = (one for one in ended if follows(cursor, one, like_with_like))
                if (earlier := next(fitting, None)) and earlier.extent:
                    cursor.before, cursor.extent, earlier.extent = earlier.before, earlier.extent, None
                    cursor.extent.path = str(cursor.file.name.parent)
                    cursor.extent.files += 1
        for cursor in due:
            if not cursor.extent:
                cursor.extent = CopyReport(str(cursor.file.name), 1, cursor.number, cursor.number)
                self.extents.append(cursor.extent)
            cursor.extent.last_block = cursor.number
            if not cursor.file.fetched:
                self._last_in_folder[cursor.file.name.parent] = cursor.number

    def _copies_at(self, due: list[Cursor]) -> list[Copy]:
        whole = self._joined([cursor for cursor in due if isinstance(cursor.current, Part)])
        copies = []
        for cursor in due:
            if isinstance(raw := cursor.current, Part):
                if not whole:
                    continue
                raw = replace(whole, metadata=(raw.signatures, *whole.metadata[1:]))
            copies.append(Copy(cursor.file.name, raw, cursor.before, cursor.starts_file or not cursor.before))
            cursor.before = raw
        return sorted(copies, key=lambda copy: records_of(copy.raw), reverse=True)

    def _joined(self, peers: list[Cursor]) -> RawBlock | None:
        """The block that sparse peers hold between them. From the first that they do not, none is joined."""
        if not peers or self._unjoined:
            return None
        try:
            return join_parts(cursor.current for cursor in peers if isinstance(cursor.current, Part))
        except Incomplete as error:
            advice = "A peer is behind, or is not here: name a folder with all of an organisation's peers"
            self._unjoined = Unread(str(peers[0].file.name), f"from block {peers[0].number} on: {error}. {advice}")
        except InputError as error:
            names = " and ".join(str(cursor.file.name.parent) for cursor in peers)
            self.damage.append(Damage(f"{names}: {error}", peers[0].number - 1))
            self._unjoined = Unread(str(peers[0].file.name), f"the peers part in block {peers[0].number}")
        self.unread.append(self._unjoined)
        return None


def records_of(raw: RawBlock) -> tuple[bool, bool]:
    return bool(raw.recorded_codes()), bool(raw.recorded_commit_hash())


def follows(cursor: Cursor, earlier: Cursor, like_with_like: bool) -> bool:
    """A folder may hold a peer's files beside an orderer's, and only the peer's record codes."""
    if not (earlier.extent and earlier.before and isinstance(cursor.current, RawBlock)):
        return False
    same_place = (earlier.file.name.parent, earlier.file.fetched) == (cursor.file.name.parent, cursor.file.fetched)
    alike = not like_with_like or records_of(earlier.before) == records_of(cursor.current)
    return same_place and earlier.number + 1 == cursor.number and alike
