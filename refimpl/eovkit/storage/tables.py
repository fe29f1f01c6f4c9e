"""Ordered tables of bytes with atomic writes, in memory or in LevelDB."""

import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

from sortedcontainers import SortedDict

from eovkit.ledger.errors import InputError

if sys.version_info >= (3, 13):
    import plyvel_next as plyvel
else:
    import plyvel

LEVELDB_VERSION: str = plyvel.__leveldb_version__
LEVELDB_ERROR: type[Exception] = plyvel.Error

# LevelDB maps each open table into memory. These are the least that it allows: 64 tables of 1 MiB.
_SMALL_CACHE = {"max_open_files": 74, "max_file_size": 2**20}
_PAGE = 64


def open_leveldb(directory: Path | str, **options: object) -> Any:
    """Open the database in a directory, or make one there."""
    try:
        return plyvel.DB(str(directory), create_if_missing=True, bloom_filter_bits=10, **_SMALL_CACHE, **options)
    except plyvel.Error as error:
        raise InputError(f"{directory}: cannot open the state database: {error}") from None


class Table(Protocol):
    name: str

    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The rows from `start` up to `stop`. Those written meanwhile may or may not show."""

    def write(self, rows: Mapping[bytes, bytes | None]) -> None:
        """Put and, for None, delete: all or nothing."""


class MemoryTable:
    name = "memory"

    def __init__(self) -> None:
        self.rows: SortedDict[bytes, bytes] = SortedDict()
        self._lock = Lock()

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            return self.rows.get(key)

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        while True:
            with self._lock:
                keys = islice(self.rows.irange(start, stop, inclusive=(True, False)), _PAGE)
                page = [(key, self.rows[key]) for key in keys]
            yield from page
            if len(page) < _PAGE:
                return
            start = page[-1][0] + b"\0"

    def write(self, rows: Mapping[bytes, bytes | None]) -> None:
        with self._lock:
            for key, value in rows.items():
                if value is None:
                    self.rows.pop(key, None)
                else:
                    self.rows[key] = value


class LevelDbTable:
    def __init__(self, directory: Path | str, sync: bool = True, **options: object) -> None:
        """Without `sync`, a write outlives the process but perhaps not the machine."""
        self.name, self._sync = str(directory), sync
        self._db = open_leveldb(directory, **options)

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._db.get(key)
        return value

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        with self._db.iterator(start=start, stop=stop) as rows:
            yield from rows

    def write(self, rows: Mapping[bytes, bytes | None]) -> None:
        with self._db.write_batch(transaction=True, sync=self._sync) as batch:
            for key, value in rows.items():
                if value is None:
                    batch.delete(key)
                else:
                    batch.put(key, value)

    def close(self) -> None:
        self._db.close()
