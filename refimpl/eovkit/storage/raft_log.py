"""Raft's write-ahead log. Format 1 is a file of records (see records.py), each a Change in MessagePack."""

from pathlib import Path

import msgspec

from eovkit.ordering.blocks import Change
from eovkit.storage.files import DurableFiles
from eovkit.storage.records import RecordFile

MAGIC = b"eovkit raft log 1\n"


class RaftLogFile:
    def __init__(self, path: Path, files: DurableFiles) -> None:
        self.path, self.files = path, files

    def read(self) -> list[Change]:
        """Open the file, which must come before any write."""
        self._records = records = RecordFile(self.path, MAGIC, "an eovkit Raft log of format 1", self.files)
        return [msgspec.msgpack.decode(records[index], type=Change) for index in range(len(records))]

    def write(self, change: Change) -> None:
        body = msgspec.msgpack.encode(change)
        if change.snapshot:
            self._records.start_over(body)
        else:
            self._records.append(body)
