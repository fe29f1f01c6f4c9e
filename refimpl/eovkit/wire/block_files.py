"""Reads the blocks of one file as a stream: a node's block file or a fetched block, plain or compressed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from os import fstat
from pathlib import Path
from typing import IO

from eovkit.ledger.errors import InputError
from eovkit.wire.blocks import PastLimit, RawBlock, block_from_message, block_from_record
from eovkit.wire.compression import UNPACKING_ERRORS, most_unpacked, unpacked
from eovkit.wire.encoding import read_varint

MAX_BLOCK_BYTES = 256 * 2**20
"""Fabric's nodes exchange messages of up to 100 MB."""

MESSAGE_START = b"\x0a"
"""Of a fetched block. A block file starts with a length, which is never as small as 10."""


class DamagedFile(InputError):
    """A file stops making sense. The blocks before that place were read."""


class CutOffFile(DamagedFile):
    """A file ends inside a block, and all of that block that is there makes sense."""


def read_blocks(path: Path, advance: Callable[[int], None] = lambda size: None) -> Iterator[RawBlock]:
    """`advance` hears of each stretch of the file read."""
    offset = read_so_far = 0
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with file, unpacked(file) as stream:
            room = None if stream is file else most_unpacked(fstat(file.fileno()).st_size)
            while first := stream.read(1):
                if offset == 0 and first == MESSAGE_START:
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


def read_message(start: bytes, stream: IO[bytes], room: int | None) -> tuple[RawBlock, int]:
    message = bytearray(start)
    while chunk := stream.read(2**20):
        message += chunk
        require_room(len(message), room)
        if len(message) > MAX_BLOCK_BYTES:
            raise PastLimit(f"the block is larger than the limit of {MAX_BLOCK_BYTES // 2**20} MiB")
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
