"""A full peer's state and used transaction ids, in memory or in LevelDB."""

from binascii import hexlify, unhexlify
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from threading import Lock
from typing import Self

from msgspec import msgpack
from msgspec.structs import astuple

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import ABSENT, CONFIG_KEY, LIFECYCLE, OLD_LIFECYCLE, Entry, Key, KeyRange, Position
from eovkit.storage.tables import LevelDbTable, Table
from eovkit.validation.indexes import KeyIndex

FORMAT = 1
_ROWS_PER_WRITE = 100
_decode_entry = msgpack.Decoder(tuple[Position, bytes, bytes, int | None]).decode
_decode_position = msgpack.Decoder(Position).decode


class MemoryStore:
    def __init__(self) -> None:
        self.height = 0
        self.ids: dict[str, Position] = {}
        self._entries: KeyIndex[Entry] = KeyIndex()
        self._lock = Lock()

    def get(self, key: Key) -> Entry:
        return self._entries.get(key, ABSENT).seen_from(self.height)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        # A commit to keys outside the range would still upset an open iterator.
        with self._lock:
            return iter(list(self._entries.within(keys)))

    def first_use(self, tx_id: str) -> Position | None:
        return self.ids.get(tx_id)

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        with self._lock:
            for key, entry in updates.items():
                if entry.value:
                    self._entries[key] = entry
                elif key in self._entries:
                    del self._entries[key]
            for tx_id, position in ids.items():
                self.ids.setdefault(tx_id, position)
            self.height += 1

    def entries(self) -> Iterator[tuple[Key, Entry]]:
        """Every key that exists."""
        with self._lock:
            return iter([(key, entry) for key, entry in self._entries.items() if self.get(key).value])


@lru_cache(maxsize=1024)
def _prefix(namespace: str, collection: str) -> bytes:
    return b"s" + hexlify(msgpack.encode((namespace, collection))) + b"/"


def _stored_key(key: Key) -> bytes:
    return _prefix(key.namespace, key.collection) + key.name


class TableReader:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.height: int = msgpack.decode(table.get(b"height") or msgpack.encode(0))

    def _load(self, key: Key) -> Entry:
        raw = self._table.get(_prefix(key.namespace, key.collection) + key.name)
        return ABSENT if raw is None else Entry(*_decode_entry(raw)).seen_from(self.height)

    get = _load

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        namespace, collection, start = keys.start
        prefix = _prefix(namespace, collection)
        # The slash that ends a prefix sorts just before the digit 0.
        stop = prefix + keys.end.name if keys.end.collection == collection else prefix[:-1] + b"0"
        for stored_key, raw in self._table.scan(prefix + start, stop):
            yield Key(namespace, collection, stored_key[len(prefix) :]), Entry(*_decode_entry(raw))

    def first_use(self, tx_id: str) -> Position | None:
        raw = self._table.get(b"i" + tx_id.encode())
        return None if raw is None else _decode_position(raw)


class TableStore(TableReader):
    """In a table of bytes, which may be on disk, so that memory does not grow with the ledger.

    Format 1. Values are MessagePack, and a section is the hex of [namespace, collection] in it.

        "format"                                 1
        "height"                                 the number of blocks committed
        "i" + id                                 [block, slot] of its first use
        "s" + section + "/" + name               [[block, slot], value, policy, last block or nil]

    An expired private key is hidden, and keeps its place on disk until it is written again.
    """

    def __init__(self, table: Table) -> None:
        """Open the store in a table, or make one if that is empty."""
        if table.get(b"format") is None and next(table.scan(b"", b"\xff" * 256), None) is None:
            table.write({b"format": msgpack.encode(FORMAT)})
        if table.get(b"format") != msgpack.encode(FORMAT):
            raise InputError(f"{table.name}: not an eovkit state database of format {FORMAT}")
        super().__init__(table)
        # Every transaction reads the configuration, which is tens of kilobytes.
        self._config = self._load(CONFIG_KEY)
        self._definitions: dict[Key, Entry] = {}

    def get(self, key: Key) -> Entry:
        if key.namespace not in (LIFECYCLE, OLD_LIFECYCLE):
            return self._config if key == CONFIG_KEY else self._load(key)
        # It reads its definitions too. A commit replaces this cache, so a read that raced with it spoils nothing.
        known = self._definitions
        if key not in known:
            known[key] = self._load(key)
        return known[key]

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        rows = {
            _stored_key(key): msgpack.encode(astuple(entry)) if entry.value else None
            for key, entry in updates.items()
        }
        for tx_id, position in ids.items():
            if self.first_use(tx_id) is None:
                rows[b"i" + tx_id.encode()] = msgpack.encode(position)
        rows[b"height"] = msgpack.encode(self.height + 1)
        self._table.write(rows)
        self._config = updates.get(CONFIG_KEY, self._config)
        self.height += 1
        self._definitions = {}

    def start_from(
        self, entries: Iterable[tuple[Key, Entry]], ids: Iterable[tuple[str, Position]], height: int
    ) -> None:
        """Fill an empty store with the state at some height, a page at a time."""
        rows = chain(
            ((_stored_key(key), msgpack.encode(astuple(entry))) for key, entry in entries),
            ((b"i" + tx_id.encode(), msgpack.encode(position)) for tx_id, position in ids),
            [(b"height", msgpack.encode(height))],
        )
        while page := dict(islice(rows, _ROWS_PER_WRITE)):
            self._table.write(page)
        self.height = height
        self._config = self._load(CONFIG_KEY)

    def entries(self) -> Iterator[tuple[Key, Entry]]:
        """Every key that exists."""
        for stored_key, raw in self._table.scan(b"s", b"t"):
            section, _, name = stored_key[1:].partition(b"/")
            namespace, collection = msgpack.decode(unhexlify(section))
            if (entry := Entry(*_decode_entry(raw)).seen_from(self.height)).value:
                yield Key(namespace, collection, name), entry


class LevelDbStore(TableStore):
    def __init__(self, directory: Path | str, sync: bool = False) -> None:
        """Open the store in a directory, or make one there. With `sync`, a commit outlives the machine."""
        # Only a store that is meant to last is worth the time to compress.
        self._database = LevelDbTable(directory, sync, compression="snappy" if sync else None)
        try:
            super().__init__(self._database)
        except InputError:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
