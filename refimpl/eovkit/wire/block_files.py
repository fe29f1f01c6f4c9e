"""Finds a ledger's files on disk, and reads their blocks as a stream."""

import lzma
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from eovkit.ledger.errors import InputError
from eovkit.wire.blocks import RawBlock, block_from_message, block_from_record
from eovkit.wire.encoding import read_varint
from eovkit.wire.envelopes import channel_of

MAX_BLOCK_BYTES = 256 * 2**20
"""Fabric's nodes exchange messages of up to 100 MB."""

_BLOCK_FILE = re.compile(r"blockfile_(\d+)(\.xz)?", re.IGNORECASE)
_SEARCH_DEPTH = 6
_MESSAGE_START = b"\x0a"  # a record starts with its length, which is never as small as 10


class DamagedFile(InputError):
    """A file stops making sense. The blocks before that place were read."""


class CutOffFile(DamagedFile):
    """A file ends inside a block, and all of that block that is there makes sense."""


def find_ledger(path: Path, channel: str | None = None) -> list[Path]:
    """The files of one ledger, in order, given a file, their folder or a node's data directory."""
    try:
        if not path.is_dir():
            path.stat()
            return [path]
        if files := block_files_in(path) or fetched_blocks_in(path, channel):
            return files
        folders = sorted(
            {file.parent for file in nested(path, "blockfile_*", 1) if _BLOCK_FILE.fullmatch(file.name)}
        )
        if not folders:
            raise InputError(f"{path}: holds no blockfile_NNNNNN and no .block file")
        name = choose_channel(path, {folder.name for folder in folders}, channel)
        chosen = [folder for folder in folders if folder.name == name]
        if len(chosen) > 1:
            raise InputError(f"{path}: holds several nodes' ledgers. Name one of: {', '.join(map(str, chosen))}")
        return block_files_in(chosen[0])
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None


def nested(folder: Path, pattern: str, least_depth: int) -> Iterator[Path]:
    return (file for depth in range(least_depth, _SEARCH_DEPTH) for file in folder.glob("*/" * depth + pattern))


def block_files_in(folder: Path) -> list[Path]:
    """In order. Where a file stands beside its compressed copy, the plain one is taken."""
    matches = ((_BLOCK_FILE.fullmatch(file.name), file) for file in sorted(folder.iterdir(), reverse=True))
    by_number = {int(match[1]): file for match, file in matches if match}
    return [by_number[number] for number in sorted(by_number)]


def fetched_blocks_in(folder: Path, channel: str | None) -> list[Path]:
    """In the order of their blocks, whatever their names. Of two copies, a peer's beats an orderer's."""
    channels: dict[str, dict[tuple[int, bytes], Path]] = {}
    damaged = []
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() == ".block" and not file.name.startswith("."):
            try:
                block = next(read_blocks(file))
            except DamagedFile:
                damaged.append(file)
                continue
            files, place = channels.setdefault(channel_of(block), {}), (block.number, block.header_hash())
            if place not in files or block.recorded_codes():
                files[place] = file
    files = channels[choose_channel(folder, channels, channel)] if channels else {}
    places = sorted(files)
    # A damaged file does not say which block it held. The first one missing is the likeliest.
    gap = next((i for i in range(1, len(places)) if places[i][0] > places[i - 1][0] + 1), len(places))
    ordered = [files[place] for place in places]
    return [*ordered[:gap], *damaged, *ordered[gap:]]


def choose_channel(path: Path, held: Collection[str], wanted: str | None) -> str:
    names = ", ".join(sorted(held))
    if wanted is None and len(held) > 1:
        raise InputError(f"{path}: holds the channels {names}. Choose one with --channel.")
    if wanted is not None and wanted.lower() not in held:
        raise InputError(f"{path}: has no channel {wanted}, only {names}")
    return wanted.lower() if wanted else min(held)


def read_blocks(path: Path, advance: Callable[[int], None] = lambda size: None) -> Iterator[RawBlock]:
    """The blocks of a block file or a fetched block. `advance` hears of each stretch of the file read."""
    offset = read_so_far = 0
    try:
        with path.open("rb") as file, lzma.open(file) if path.suffix.lower() == ".xz" else file as stream:
            while first := stream.read(1):
                if offset == 0 and first == _MESSAGE_START:
                    block, size = block_from_message(first + stream.read(MAX_BLOCK_BYTES)), 0
                else:
                    block, size = read_record(first, stream)
                if file.seekable():
                    advance(file.tell() - read_so_far)
                    read_so_far = file.tell()
                yield block
                offset += size
        if not read_so_far and not offset and path.suffix.lower() == ".block":
            raise ValueError("the file is empty")
    except EOFError as error:
        raise CutOffFile(f"{path}: at byte {offset}: {error}") from None
    except (ValueError, lzma.LZMAError) as error:
        raise DamagedFile(f"{path}: at byte {offset}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_record(prefix: bytes, stream: IO[bytes]) -> tuple[RawBlock, int]:
    """The next block, given the first byte of its length, and the bytes that it took."""
    while prefix[-1] > 0x7F and len(prefix) < 10 and (more := stream.read(1)):
        prefix += more
    size, _ = read_varint(prefix, 0)
    if size > MAX_BLOCK_BYTES:
        raise ValueError(f"a block claims {size} bytes, and the limit is {MAX_BLOCK_BYTES // 2**20} MiB")
    record = stream.read(size)
    if len(record) < size:
        with suppress(EOFError):
            block_from_record(record)
            raise ValueError(f"a block claims {size} bytes, but is shorter")
        raise EOFError(f"the file is cut off, {len(record)} bytes into a block of {size}")
    try:
        return block_from_record(record), len(prefix) + size
    except EOFError as error:
        raise ValueError(str(error)) from None
