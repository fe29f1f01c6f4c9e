"""A full peer's state and used transaction ids, in memory or in LevelDB."""

from binascii import hexlify, unhexlify
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Self

from msgspec import msgpack
from msgspec.structs import astuple

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import ABSENT, CONFIG_KEY, LIFECYCLE, OLD_LIFECYCLE, Entry, Key, KeyRange, Position
from eovkit.storage.tables import open_leveldb
from eovkit.validation.indexes import KeyIndex

FORMAT = 1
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


class LevelDbStore:
    """On disk, so that memory does not grow with the ledger.

    Format 1. Values are MessagePack, and a section is the hex of [namespace, collection] in it.

        "format"                                 1
        "height"                                 the number of blocks committed
        "i" + id                                 [block, slot] of its first use
        "s" + section + "/" + name               [[block, slot], value, policy, last block or nil]

    An expired private key is hidden, and keeps its place on disk until it is written again.
    """

    def __init__(self, directory: Path | str, sync: bool = False) -> None:
        """Open the store in a directory, or make one there. With `sync`, a commit outlives the machine."""
        # Only a store that is meant to last is worth the time to compress.
        self._db, self._sync = open_leveldb(directory, compression="snappy" if sync else None), sync
        if next(self._db.iterator(), None) is None:
            self._db.put(b"format", msgpack.encode(FORMAT))
        if self._db.get(b"format") != msgpack.encode(FORMAT):
            self.close()
            raise InputError(f"{directory}: not an eovkit state database of format {FORMAT}")
        self.height: int = msgpack.decode(self._db.get(b"height", msgpack.encode(0)))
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

    def _load(self, key: Key) -> Entry:
        raw = self._db.get(_prefix(key.namespace, key.collection) + key.name)
        return ABSENT if raw is None else Entry(*_decode_entry(raw)).seen_from(self.height)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        namespace, collection, start = keys.start
        prefix = _prefix(namespace, collection)
        stop = prefix + keys.end.name if keys.end.collection == collection else None
        with self._db.iterator(start=prefix + start, stop=stop) as rows:
            for stored_key, raw in rows:
                if not stored_key.startswith(prefix):
                    return
                yield Key(namespace, collection, stored_key[len(prefix) :]), Entry(*_decode_entry(raw))

    def first_use(self, tx_id: str) -> Position | None:
        raw = self._db.get(b"i" + tx_id.encode())
        return None if raw is None else _decode_position(raw)

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        with self._db.write_batch(transaction=True, sync=self._sync) as batch:
            for key, entry in updates.items():
                stored_key = _prefix(key.namespace, key.collection) + key.name
                if entry.value:
                    batch.put(stored_key, msgpack.encode(astuple(entry)))
                else:
                    batch.delete(stored_key)
            for tx_id, position in ids.items():
                if self.first_use(tx_id) is None:
                    batch.put(b"i" + tx_id.encode(), msgpack.encode(position))
            batch.put(b"height", msgpack.encode(self.height + 1))
        self._config = updates.get(CONFIG_KEY, self._config)
        self.height += 1
        self._definitions = {}

    def start_from(
        self, entries: Iterable[tuple[Key, Entry]], ids: Iterable[tuple[str, Position]], height: int
    ) -> None:
        """Fill an empty store with the state at some height, a row at a time."""
        for key, entry in entries:
            self._db.put(_prefix(key.namespace, key.collection) + key.name, msgpack.encode(astuple(entry)))
        for tx_id, position in ids:
            self._db.put(b"i" + tx_id.encode(), msgpack.encode(position))
        self._db.put(b"height", msgpack.encode(height), sync=self._sync)
        self.height = height
        self._config = self._load(CONFIG_KEY)

    def entries(self) -> Iterator[tuple[Key, Entry]]:
        """Every key that exists."""
        for stored_key, raw in self._db.iterator(prefix=b"s"):
            section, _, name = stored_key[1:].partition(b"/")
            namespace, collection = msgpack.decode(unhexlify(section))
            if (entry := Entry(*_decode_entry(raw)).seen_from(self.height)).value:
                yield Key(namespace, collection, name), entry

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
