"""An append-only file of checked records.

After a first line that names the format, each record is three big-endian 32-bit numbers (the size of
its body, the CRC-32 of the body, and the CRC-32 of those eight bytes) and the body. The size has a
check of its own, so that damage cannot pass for a cut-off end.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

from eovkit.ledger.errors import InputError
from eovkit.storage.files import DurableFiles

_HEAD = struct.Struct(">III")


def head_of(body: bytes) -> bytes:
    sizes = struct.pack(">II", len(body), crc32(body))
    return sizes + crc32(sizes).to_bytes(4)


def read_records(path: Path, magic: bytes, what: str) -> Iterator[bytes]:
    """Every whole record. A last one that a crash cut off was never acknowledged, and is left out."""
    with path.open("rb") as file:
        if (start := file.read(len(magic))) != magic and not magic.startswith(start):
            raise InputError(f"{path}: at byte 0: not {what}")
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            offset, (size, body_check, head_check) = file.tell() - _HEAD.size, _HEAD.unpack(head)
            if head_check == crc32(head[:-4]):
                if len(body := file.read(size)) < size:
                    return
                if body_check == crc32(body):
                    yield body
                    continue
            elif not any(head + file.read()):
                return  # after a power cut, a file may have grown without its data
            raise InputError(f"{path}: at byte {offset}: the record is damaged. The file was left as it is.")


class RecordFile:
    def __init__(self, path: Path, magic: bytes, what: str, files: DurableFiles) -> None:
        """Open or make the file, and drop a record that is cut off."""
        self.path, self.magic, self.files = path, magic, files
        self._ends = [len(magic)]
        for body in read_records(path, magic, what) if path.exists() else ():
            self._ends.append(self._ends[-1] + _HEAD.size + len(body))
        if len(self):
            files.truncate(path, self._ends[-1])
        else:
            files.replace(path, magic)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> bytes:
        start, end = self._ends[index], self._ends[index + 1]
        with self.path.open("rb") as file:
            file.seek(start)
            head, body = file.read(_HEAD.size), file.read(end - start - _HEAD.size)
        if head != head_of(body):
            raise InputError(f"{self.path}: at byte {start}: the record is damaged")
        return body

    def append(self, body: bytes) -> None:
        self.files.append(self.path, record := head_of(body) + body)
        self._ends.append(self._ends[-1] + len(record))

    def keep(self, count: int) -> None:
        """Drop all but the first records."""
        del self._ends[count + 1 :]
        self.files.truncate(self.path, self._ends[-1])

    def start_over(self, body: bytes) -> None:
        """Replace all the records by one."""
        self.files.replace(self.path, self.magic + (record := head_of(body) + body))
        self._ends = [len(self.magic), len(self.magic) + len(record)]
