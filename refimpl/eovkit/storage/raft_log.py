"""Raft's write-ahead log, in one file.

Format 1: the line "eovkit raft log 1", then records. A record is three big-endian 32-bit numbers (the
size of its body, the CRC-32 of the body, and the CRC-32 of those eight bytes) and the body, which is
a Change in MessagePack. The size has a check of its own, so that damage cannot pass for a cut-off end.
"""

import struct
from pathlib import Path
from zlib import crc32

import msgspec

from eovkit.ledger.errors import InputError
from eovkit.ordering.values import Change
from eovkit.storage.files import DurableFiles

MAGIC = b"eovkit raft log 1\n"
_HEAD = struct.Struct(">III")


class RaftLogFile:
    def __init__(self, path: Path, files: DurableFiles) -> None:
        self.path, self.files = path, files

    def read(self) -> list[Change]:
        """Every whole record. A last one that a crash cut off was never acknowledged, and is dropped."""
        data = self.path.read_bytes() if self.path.exists() else b""
        if len(data) < len(MAGIC) and MAGIC.startswith(data):
            self.files.replace(self.path, MAGIC)
            return []
        if not data.startswith(MAGIC):
            raise InputError(f"{self.path}: at byte 0: not an eovkit Raft log of format 1")
        changes, offset = [], len(MAGIC)
        while record := self._record_at(data, offset):
            change, offset = record
            changes.append(change)
        self.files.truncate(self.path, offset)
        return changes

    def _record_at(self, data: bytes, offset: int) -> tuple[Change, int] | None:
        start = offset + _HEAD.size
        if start > len(data):
            return None
        size, body_check, head_check = _HEAD.unpack_from(data, offset)
        if head_check == crc32(data[offset : start - 4]):
            if start + size > len(data):
                return None
            if body_check == crc32(body := data[start : start + size]):
                return msgspec.msgpack.decode(body, type=Change), start + size
        elif not any(data[offset:]):
            return None  # after a power cut, a file may have grown without its data
        raise InputError(f"{self.path}: at byte {offset}: the record is damaged. The file was left as it is.")

    def write(self, change: Change) -> None:
        body = msgspec.msgpack.encode(change)
        sizes = struct.pack(">II", len(body), crc32(body))
        record = sizes + crc32(sizes).to_bytes(4) + body
        if change.snapshot:
            self.files.replace(self.path, MAGIC + record)
        else:
            self.files.append(self.path, record)
