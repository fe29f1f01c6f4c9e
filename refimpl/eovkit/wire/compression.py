"""Opens a file that may be compressed with gzip, bzip2 or xz, and bounds what it may unpack to."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from functools import partial
from io import BufferedReader, RawIOBase
from typing import IO, TYPE_CHECKING, TypeAlias, cast

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_RATIO, SPARE_BYTES = 200, 64 * 2**20
"""Real ledgers shrink to between a third and a twentieth of their size."""

UNPACKING_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error)

Decompressor: TypeAlias = lzma.LZMADecompressor | bz2.BZ2Decompressor

_GZIP = b"\x1f\x8b\x08"
_DECOMPRESSORS: dict[bytes, Callable[[], Decompressor]] = {
    b"\xfd7zXZ\0": partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, memlimit=2**28),  # `xz -9` needs a quarter
    b"BZh": bz2.BZ2Decompressor,
}


def is_compressed(start: bytes) -> bool:
    return start.startswith((_GZIP, *_DECOMPRESSORS))


def most_unpacked(packed_size: int) -> int:
    return MAX_RATIO * packed_size + SPARE_BYTES


def unpacked(file: BufferedReader) -> IO[bytes]:
    """The file's content, by its first bytes and whatever its name."""
    start = file.peek(8)
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return BufferedReader(Streams(file, decompressor))
    return cast(IO[bytes], gzip.open(file)) if start.startswith(_GZIP) else file


class Streams(RawIOBase):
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
