"""Finds every file that holds a channel's blocks, at any depth, under any name, and inside archives.

A file that holds such blocks, or may, is never passed over: it is either read or named.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from msgspec import Struct

from eovkit.forensics.reading import formats
from eovkit.forensics.reading.formats import (
    ARCHIVE_ERRORS,
    HEAD_BYTES,
    Content,
    Member,
    content_of,
    tar_members,
    zip_members,
)
from eovkit.ledger.errors import InputError
from eovkit.storage.part_store import read_parts
from eovkit.storage.text import TLC_TRACE_ADVICE, is_tlc_trace
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.files import (
    MAX_RATIO,
    MESSAGE_START,
    SPARE_BYTES,
    DamagedFile,
    most_unpacked,
    read_blocks,
    unpacked,
)
from eovkit.wire.envelopes import channel_of

MAX_FILES, MAX_NESTING, MAX_PIPED_BYTES = 2_000_000, 4, 64 * 2**30
SPARE_SKIPPED_BYTES = 2 * 2**30
"""For the members of an archive that hold no blocks. An orderer's Raft log starts as 128 MB of zeros."""

_JSON_SEARCHED_BYTES = 2**24


class LedgerFile(NamedTuple):
    name: PurePosixPath
    """As the user knows it. A member of an archive is named under the archive."""
    path: Path
    channel: str
    """Of its first block, like the next three."""
    first_block: int
    previous_hash: bytes
    header_hash: bytes
    fetched: bool = False
    codes: Path | None = None
    """A sparse peer's codes. `path` then has its parts of blocks."""
    offset: int = 0
    """Where to start reading a plain file. In any file, the blocks that come before `first_block` are skipped."""

    def renamed(self, error: Exception) -> str:
        """The message, with the names that the user knows."""
        message = str(error).replace(str(self.path), str(self.name))
        return message.replace(str(self.codes), str(self.name.with_name("codes"))) if self.codes else message


class Unread(Struct, frozen=True):
    """A file that holds blocks of the channel, or may, and was not read in whole."""

    file: str
    reason: str


class Found(NamedTuple):
    channel: str
    files: list[LedgerFile]
    strangers: list[LedgerFile]
    """Those whose first block names another channel."""
    damaged: list[str]
    """What is wrong with each file that should hold blocks, and has no good one."""
    unread: list[Unread]
    links: dict[PurePosixPath, bytes]
    """Each bootstrappingSnapshot.info, which a peer that joined from a snapshot keeps beside its blocks."""
    stores: dict[PurePosixPath, Path | dict[str, Path]]
    """The LevelDBs that nodes keep beside their blocks: each one's folder, or its unpacked files by name."""


def find_ledger(path: Path, channel: str | None, scratch: Path) -> Found:
    """What has to be unpacked goes to `scratch`."""
    search, name = Search(scratch), PurePosixPath(path)
    try:
        if path.is_dir():
            search.walk(path)
        elif path.is_file():
            search.examine(path, name, Allowance(name, path.stat().st_size))
        else:
            with path.open("rb") as pipe:
                search.take(pipe, name, Allowance(name, MAX_PIPED_BYTES // MAX_RATIO))
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    search.finish()
    if not search.files:
        raise InputError(why_no_block(path, search))

    held = {file.channel for file in search.files if file.channel} or {""}
    if (chosen := choose_channel(path, held | search.empty_channels, channel)) not in held:
        raise InputError(f"{path}: the block file of the channel {chosen} is empty")
    # A first block that names no channel is taken for this one's. One that names another may have been altered.
    genesis = {file.header_hash for file in search.files if file.channel == chosen and not file.first_block}
    files, strangers = list[LedgerFile](), list[LedgerFile]()
    for file in search.files:
        is_own = file.channel in (chosen, "") or file.header_hash in genesis - {b""}
        (files if is_own else strangers).append(file)
    own_folders, other_folders = ({file.name.parent for file in some} for some in (files, strangers))

    def is_left_out(name: PurePosixPath) -> bool:
        """For a file that names no channel."""
        elsewhere = channel_by_folder(name) not in (chosen, "")
        return bool(channel) and name.parent not in own_folders and (elsewhere or name.parent in other_folders)

    damaged = [f"{name}: {why}" for name, why in search.damaged if not is_left_out(name)]
    unread = [
        one for one, its in search.unread if (its == chosen if its else not is_left_out(PurePosixPath(one.file)))
    ]
    return Found(chosen, files, strangers, damaged, unread, search.links, search.stores | search.unpacked_stores)


def choose_channel(path: Path, held: Collection[str], wanted: str | None) -> str:
    names = ", ".join(sorted(held))
    if wanted is None and len(held) > 1:
        raise InputError(f"{path}: holds the channels {names}. Choose one with --channel.")
    if wanted is not None and wanted.lower() not in held:
        lacks = f"has no channel {wanted}, only {names}" if len(held) > 1 else ""
        raise InputError(f"{path}: {lacks or f'holds the channel {names}, not {wanted}'}")
    return wanted.lower() if wanted else min(held)


def channel_by_folder(name: PurePosixPath) -> str:
    """Fabric keeps a channel's block files in chains/CHANNEL."""
    return name.parent.name if name.parent.parent.name == "chains" else ""


def why_no_block(path: Path, search: "Search") -> str:
    reasons = [f"{one.file}: {one.reason}" for one, _ in search.unread]
    if reasons := reasons or [f"{name}: {why}. There is no good block" for name, why in search.damaged]:
        return f"{reasons[0]}." + (f" {len(reasons) - 1:,} more cannot be read either." if reasons[1:] else "")
    if path.is_dir() or search.file_count > 1:
        return f"{path}: holds no blockfile and no fetched block, in any folder or archive"
    return f"{path}: {search.last_seen}"


class Allowance:
    """What one file may unpack to, with all the archives inside it."""

    def __init__(self, name: PurePosixPath, size: int) -> None:
        self.name, self.nesting = name, 0
        self.to_keep = most_unpacked(size)
        self.to_pass = self.to_keep + SPARE_SKIPPED_BYTES

    def spend(self, *, kept: int = 0, passed: int = 0) -> None:
        self.to_keep, self.to_pass = self.to_keep - kept, self.to_pass - passed
        if min(self.to_keep, self.to_pass) < 0:
            limit = f"{MAX_RATIO} times its size and {SPARE_BYTES // 2**20} MiB"
            raise InputError(f"{self.name}: it unpacks to more than the limit of {limit}. Unpack it first")


class Search:
    """Sorts the files under a path by what they hold, of whatever channel."""

    def __init__(self, scratch: Path) -> None:
        self.files: list[LedgerFile] = []
        self.damaged: list[tuple[PurePosixPath, str]] = []
        self.unread: list[tuple[Unread, str]] = []
        """Each with its channel, where that shows."""
        self.links: dict[PurePosixPath, bytes] = {}
        self.stores: dict[PurePosixPath, Path] = {}
        self.unpacked_stores: dict[PurePosixPath, dict[str, Path]] = {}
        self.file_count, self.last_seen = 0, ""
        self._scratch, self._spool_names = scratch, count()
        self._sparse: defaultdict[PurePosixPath, dict[Content, tuple[PurePosixPath, Path]]] = defaultdict(dict)
        self._doubtful: list[tuple[PurePosixPath, bool, str]] = []
        """Files that count as damaged if they stand among blocks, and whether that alone is enough."""
        self._empty: list[PurePosixPath] = []
        self.empty_channels: set[str] = set()

    def walk(self, top: Path) -> None:
        """Links are followed, and each folder is visited once."""
        waiting, seen = [top], {identity_of(self._scratch)}
        while waiting:
            folder = waiting.pop()
            try:
                if (identity := identity_of(folder)) in seen:
                    continue
                seen.add(identity)
                paths = sorted(folder.iterdir())
            except OSError as error:
                self.leave_unread(PurePosixPath(folder), str(error.strerror))
                continue
            waiting += reversed([path for path in paths if self.visit(path, top)])

    def visit(self, path: Path, top: Path) -> bool:
        """Whether it is a folder. Devices, pipes and sockets are never opened."""
        self.count_file(top)
        name = PurePosixPath(path)
        try:
            if path.is_dir():
                return True
            if formats.is_in_store(name):
                self.stores[name.parent] = path.parent
            if path.is_file():
                self.examine(path, name, Allowance(name, path.stat().st_size))
            else:
                self.pass_over(name, None, "it is not a file, or is a link that leads nowhere")
        except OSError as error:
            self.leave_unread(name, str(error.strerror))
        return False

    def count_file(self, top: object) -> None:
        self.file_count += 1
        if self.file_count > MAX_FILES:
            raise InputError(f"{top}: holds more than the limit of {MAX_FILES:,} files. Name a folder inside it")

    def examine(self, path: Path, name: PurePosixPath, allowance: Allowance) -> None:
        try:
            with path.open("rb") as file, unpacked(file) as stream:
                head, is_plain = stream.read(HEAD_BYTES), stream is file
            content = content_of(head)
            if content is Content.BLOCKS:
                self.add_blocks(path, name, head)
            elif content is Content.ZIP and is_plain:
                self.take_members(zip_members(path), name, allowance)
            elif content in (Content.SPARSE_PARTS, Content.SPARSE_CODES) and is_plain:
                self.add_sparse(path, name, content)
            elif content:
                with path.open("rb") as file, unpacked(file) as stream:
                    if content is Content.TAR:
                        self.take_members(tar_members(stream), name, allowance)
                    else:
                        self.take(stream, name, allowance)
            elif is_plain and formats.has_packed_name(name.name) and not formats.has_fabrics_name(name.name):
                self.leave_unread(name, "it is named as an archive, and does not start as one")
            else:
                self.pass_over(name, head)
        except ARCHIVE_ERRORS as error:
            self.leave_unread(name, getattr(error, "strerror", None) or f"it cannot be unpacked whole: {error}")

    def take_members(self, members: Iterator[Member], archive: PurePosixPath, allowance: Allowance) -> None:
        for member in members:
            self.count_file(archive)
            allowance.spend(passed=member.size)
            name = archive / member.name.lstrip("/")
            if not isinstance(member.content, str):
                self.take(member.content, name, allowance, member.size)
            elif member.content:
                self.leave_unread(name, member.content)

    def take(self, stream: IO[bytes], name: PurePosixPath, allowance: Allowance, size: int = 0) -> None:
        """Copy a stream to a scratch file and examine that, unless it starts as something else."""
        content = content_of(head := stream.read(HEAD_BYTES))
        if content is Content.JSON_BLOCK:
            channel = re.search(rb'"channel_?[iI]d": *"([^"]*)"', head + stream.read(_JSON_SEARCHED_BYTES))
            self.leave_unread(name, formats.JSON_ADVICE, channel[1].decode(errors="replace") if channel else "")
        elif not (content or (head and formats.has_packed_name(name.name)) or formats.is_in_store(name)):
            self.pass_over(name, head)
        elif allowance.nesting == MAX_NESTING:
            raise InputError(f"{name}: lies more than the limit of {MAX_NESTING} archives deep. Unpack it first")
        else:
            allowance.spend(kept=size)
            path = self._scratch / f"unpacked-{next(self._spool_names):07}"
            with path.open("wb") as spool:
                while head:
                    spool.write(head)
                    allowance.spend(kept=0 if size else len(head))
                    head = stream.read(2**20)
            if formats.is_in_store(name):
                self.unpacked_stores.setdefault(name.parent, {})[name.name] = path
            allowance.nesting += 1
            self.examine(path, name, allowance)
            allowance.nesting -= 1

    def add_blocks(self, path: Path, name: PurePosixPath, head: bytes) -> None:
        try:
            first = next(read_blocks(path))
        except DamagedFile as error:
            why = str(error).removeprefix(f"{path}: ")
            if formats.has_first_envelope(head):
                self.damaged.append((name, why))
            else:
                self.pass_over(name, head, why)
        except InputError as error:
            raise InputError(str(error).replace(str(path), str(name))) from None
        else:
            hashes, fetched = (first.previous_hash, first.header_hash()), head.startswith(MESSAGE_START)
            self.files.append(LedgerFile(name, path, channel_of(first), first.number, *hashes, fetched))

    def add_sparse(self, path: Path, name: PurePosixPath, content: Content) -> None:
        if self._sparse[name.parent].setdefault(content, (name, path)) != (name, path):
            self.leave_unread(name, "its folder has another such file of a sparse peer. Give each its own folder")

    def pass_over(self, name: PurePosixPath, head: bytes | None, why: str = "") -> None:
        """For a file that starts with no block. It may be one of a ledger's all the same, and damaged."""
        if name.name == "bootstrappingSnapshot.info":
            self.links[name] = head or b""
        if head and (reason := formats.why_unreadable(head)):
            self.leave_unread(name, reason)
            return
        kind = "it is text" if head and formats.is_text(head) else "no block starts there"
        why = why or f"at byte 0: {kind if head else 'the file is empty'}"
        self.last_seen = TLC_TRACE_ADVICE if is_tlc_trace(head or b"") else f"{why}: is this a Fabric block file?"
        if head == b"" and name.name.lower().startswith("blockfile_"):
            self._empty.append(name)
        elif formats.has_fabrics_name(name.name):
            self.damaged.append((name, why))
        else:
            self._doubtful.append((name, formats.has_first_envelope(head or b""), why))

    def leave_unread(self, name: PurePosixPath, reason: str, channel: str = "") -> None:
        self.unread.append((Unread(str(name), reason), channel))

    def finish(self) -> None:
        """Settle what depends on a file's neighbours."""
        for pair in self._sparse.values():
            if len(pair) == 2:
                self.add_sparse_peer(*pair[Content.SPARSE_PARTS], pair[Content.SPARSE_CODES][1])
            else:
                self.leave_unread(min(pair.values())[0], "a sparse peer's parts and codes must stand together")
        series = {(file.name.parent, formats.series_of(file.name.name)) for file in self.files}
        folders = {folder for folder, _ in series}
        for name, has_envelope, why in self._doubtful:
            in_series = (name.parent, formats.series_of(name.name)) in series
            if in_series or (has_envelope and name.parent in folders):
                self.damaged.append((name, why))
        # A node makes its next file before it has a block for it, so only an empty file on its own is amiss.
        for name in (name for name in self._empty if name.parent not in folders):
            self.leave_unread(name, "the file is empty")
            self.empty_channels.update(filter(None, [channel_by_folder(name)]))

    def add_sparse_peer(self, name: PurePosixPath, parts: Path, codes: Path) -> None:
        file = LedgerFile(name, parts, "", 0, b"", b"", codes=codes)
        try:
            for index, part in enumerate(filter(None, read_parts(parts, codes))):
                raw = RawBlock(part.header.number, b"", b"", tuple(part.envelopes.values()), ())
                file = file._replace(channel=channel_of(raw), first_block=raw.number - index)
                if file.channel:
                    break
        except (InputError, ValueError) as error:
            self.damaged.append((name, file.renamed(error).removeprefix(f"{name}: ")))
            return
        self.files.append(file._replace(channel=file.channel or Path(name).absolute().parent.name))


def identity_of(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino
