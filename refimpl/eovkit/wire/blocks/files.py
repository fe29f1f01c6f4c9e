"""Reads the blocks of one file as a stream: a node's block file or a fetched block.

The file may be compressed with gzip, bzip2 or xz. What it may unpack to is then bounded.
"""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BufferedReader, RawIOBase
from os import fstat
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias, cast

from eovkit.ledger.errors import InputError
from eovkit.wire.blocks import PastLimit, RawBlock, block_from_message, block_from_record
from eovkit.wire.protobuf import read_varint

MAX_BLOCK_BYTES = 256 * 2**20
"""Fabric's nodes exchange messages of up to 100 MB."""

MESSAGE_START = b"\x0a"
"""Of a fetched block. A block file starts with a length, which is never as small as 10."""


MAX_RATIO, SPARE_BYTES = 200, 64 * 2**20
"""Real ledgers shrink to between a third and a twentieth of their size."""
UNPACKING_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error)
Decompressor: TypeAlias = lzma.LZMADecompressor | bz2.BZ2Decompressor
_GZIP = b"\x1f\x8b\x08"
_DECOMPRESSORS: dict[bytes, Callable[[], Decompressor]] = {
    b"\xfd7zXZ\0": partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, memlimit=2**28),  # `xz -9` needs a quarter
    b"BZh": bz2.BZ2Decompressor,
}


class DamagedFile(InputError):
    """A file stops making sense. The blocks before that place were read."""


class CutOffFile(DamagedFile):
    """A file ends inside a block, and all of that block that is there makes sense."""


def read_blocks(
    path: Path, advance: Callable[[int], None] = lambda size: None, offset: int = 0
) -> Iterator[RawBlock]:
    """`advance` hears of each stretch of the file read. An `offset` is where a block starts, in a plain file."""
    read_so_far = 0
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with file, unpacked(file) as stream:
            file_size = fstat(file.fileno()).st_size
            room = None if stream is file else most_unpacked(file_size)
            if offset:
                file.seek(offset)
            while first := stream.read(1):
                if offset == 0 and first == MESSAGE_START:
                    require_block_size(file_size)
                    block, size = read_message(first, stream, room)
                else:
                    block, size = read_record(first, stream, None if room is None else room - offset)
                if file.seekable():
                    advance(file.tell() - read_so_far)
                    read_so_far = file.tell()
                yield block
                offset += size
    except PastLimit as error:
        raise InputError(f"{path}: at byte {offset}: {error}") from None
    except EOFError as error:
        raise CutOffFile(f"{path}: at byte {offset}: {error}") from None
    except (ValueError, *UNPACKING_ERRORS) as error:
        raise DamagedFile(f"{path}: at byte {offset}: {error}") from None


def require_room(size: int, room: int | None) -> None:
    if room is not None and size > room:
        raise PastLimit("it unpacks to more than the limit for a compressed file. Unpack it first")


def require_block_size(size: int) -> None:
    if size > MAX_BLOCK_BYTES:
        raise PastLimit(f"the block is larger than the limit of {MAX_BLOCK_BYTES // 2**20} MiB")


def read_message(start: bytes, stream: IO[bytes], room: int | None) -> tuple[RawBlock, int]:
    message = bytearray(start)
    while chunk := stream.read(2**20):
        message += chunk
        require_room(len(message), room)
        require_block_size(len(message))
    return block_from_message(bytes(message)), len(message)


def read_record(prefix: bytes, stream: IO[bytes], room: int | None = None) -> tuple[RawBlock, int]:
    """The next block, given the first byte of its length, and the bytes that it took."""
    while prefix[-1] > 0x7F and len(prefix) < 10 and (more := stream.read(1)):
        prefix += more
    size, _ = read_varint(prefix, 0)
    if size > MAX_BLOCK_BYTES:
        raise ValueError(f"a block claims {size} bytes, and the limit is {MAX_BLOCK_BYTES // 2**20} MiB")
    require_room(len(prefix) + size, room)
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


if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


def is_compressed(start: bytes) -> bool:
    return start.startswith((_GZIP, *_DECOMPRESSORS))


def most_unpacked(packed_size: int) -> int:
    return MAX_RATIO * packed_size + SPARE_BYTES


def unpacked(file: BufferedReader) -> IO[bytes]:
    """The file's content, by its first bytes and whatever its name."""
    start = file.peek(8)
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return BufferedReader(ConcatenatedStreams(file, decompressor))
    return cast(IO[bytes], gzip.open(file)) if start.startswith(_GZIP) else file


class ConcatenatedStreams(RawIOBase):
    """Compressed streams, one after the other.

    `lzma.open` and `bz2.open` end without a word at a later stream that is damaged, and so would hide its blocks.
    """

    def __init__(self, file: IO[bytes], new_decompressor: Callable[[], Decompressor]) -> None:
        self._file, self._new_decompressor = file, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        space, data = memoryview(buffer), b""
        while not data:
            packed = b""
            if self._decompressor.eof:
                packed = self._decompressor.unused_data
                while not (packed := packed.lstrip(b"\0")):  # padding
                    if not (packed := self._file.read(2**16)):
                        return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._file.read(2**16)):
                raise EOFError("the compressed file is cut off")
            data = self._decompressor.decompress(packed, len(space))
        space[: len(data)] = data
        return len(data)
