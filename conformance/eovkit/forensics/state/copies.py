"""A state as it is compared: copied to a scratch database, in one order and one form whatever it came from.

So two states of any size are compared in one pass, and a running peer's is read at once and not at leisure.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from msgspec import msgpack
from msgspec.structs import replace

from eovkit.forensics.state.snapshots import Snapshot
from eovkit.ledger.state import HASHES, PRIVATE_DATA, Entry, Key
from eovkit.sparse.filters import EVERYTHING, Filter
from eovkit.storage.tables import LevelDbTable, Table
from eovkit.wire.envelopes.names import stored_key

_BATCH_BYTES, _ROW_BYTES = 2**21, 150

encode_entry, decode_entry = msgpack.Encoder().encode, msgpack.Decoder(Entry).decode


def row_of(key: Key) -> bytes:
    """Fabric's own spelling, in which a key that has several has one."""
    namespace = key.namespace + HASHES + key.collection if key.collection else key.namespace
    return namespace.encode() + b"\0" + key.name


def key_of(row: bytes) -> Key:
    namespace, _, name = row.partition(b"\0")
    return stored_key(namespace.decode(errors="backslashreplace"), name)


class Rows:
    """A sorted part of the scratch database, which is written in batches."""

    def __init__(self, table: Table, number: int) -> None:
        self._table, self._prefix, self._end = table, number.to_bytes(4), (number + 1).to_bytes(4)
        self._batch: dict[bytes, bytes | None] = {}
        self._size = 0

    def put(self, row: bytes, value: bytes | None) -> None:
        self._batch[self._prefix + row] = value
        self._size += len(row) + len(value or b"") + _ROW_BYTES
        if self._size > _BATCH_BYTES:
            self.flush()

    def get(self, row: bytes) -> bytes | None:
        row = self._prefix + row
        return self._batch[row] if row in self._batch else self._table.get(row)

    def flush(self) -> None:
        self._table.write(self._batch)
        self._batch, self._size = {}, 0

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        self.flush()
        start = len(self._prefix)
        return ((row[start:], value) for row, value in self._table.scan(self._prefix, self._end))


def side_by_side(
    first: Iterable[tuple[bytes, bytes]], second: Iterable[tuple[bytes, bytes]]
) -> Iterator[tuple[bytes, bytes | None, bytes | None]]:
    """Each row that either has, with its value in both."""
    others = iter(second)
    other = next(others, None)
    for row, value in first:
        while other and other[0] < row:
            yield other[0], None, other[1]
            other = next(others, None)
        if other and other[0] == row:
            yield row, value, other[1]
            other = next(others, None)
        else:
            yield row, value, None
    while other:
        yield other[0], None, other[1]
        other = next(others, None)


class Scratch:
    def __init__(self, folder: Path, table: Table) -> None:
        self.folder, self._table, self._numbers = folder, table, count()

    def rows(self) -> Rows:
        return Rows(self._table, next(self._numbers))

    def state(self, name: str, database: Literal["LevelDB", "CouchDB"], height: int) -> "State":
        return State(name, database, height, height, self.rows(), self.rows(), as_json=database == "CouchDB")


@contextmanager
def opened_scratch() -> Iterator[Scratch]:
    with (
        TemporaryDirectory(prefix="eovkit-") as folder,
        closing(LevelDbTable(Path(folder, "copies"), sync=False)) as table,
    ):
        yield Scratch(Path(folder), table)


@dataclass
class State:
    name: str
    database: Literal["LevelDB", "CouchDB"]
    height: int
    reach: int
    """Above `height` if blocks were committed while it was read. A key may then be as of any height between."""
    entries: Rows
    private: Rows
    """The hash of each private value that the peer has, under the hash of its key."""
    as_json: bool
    """Whether CouchDB has written its JSON values anew."""
    channel: str | None = None
    """None for one of our own peers, whose state does not say."""
    holds: Filter = EVERYTHING
    snapshot: Snapshot | None = None
    keys: int = 0
    private_documents: int = 0
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def add(self, key: Key, entry: Entry) -> None:
        contract, is_private, collection = key.namespace.partition(PRIVATE_DATA)
        if not is_private or self.snapshot:
            self.entries.put(row_of(key), encode_entry(replace(entry, last_block=None)))
            self.keys += 1
        elif self.database == "CouchDB" and entry.value.startswith(b"{"):
            self.private_documents += 1
        else:
            hashed = Key(contract, collection, sha256(key.name).digest())
            self.private.put(row_of(hashed), encode_entry(Entry(entry.version, sha256(entry.value).digest())))

    def add_all(self, entries: Iterable[tuple[Key, Entry]]) -> None:
        for key, entry in entries:
            self.add(key, entry)
        self.entries.flush()
        self.private.flush()

    def may_have_moved(self, entry: Entry | None, height: int) -> bool:
        """Whether a block from `height` on can have left a key like this."""
        if entry is None:
            return height < self.reach
        return entry.version is not None and height <= entry.version.block < self.reach
