"""The state after an index's last block. It is in the same file, so that the two are saved as one."""

from collections.abc import Iterable, Iterator, Mapping
from sqlite3 import Connection
from threading import RLock

from msgspec import msgpack

from eovkit.ledger.state import ABSENT, CONFIG_KEY, Entry, Key, KeyRange, Position

_KEY = "namespace, collection, name"
_TABLES = (
    f"entries ({_KEY}, entry, PRIMARY KEY ({_KEY})) WITHOUT ROWID",
    "first_uses (tx_id PRIMARY KEY, position) WITHOUT ROWID",
    "height (blocks)",
)
_PAGE = 64
_decode_entry = msgpack.Decoder(tuple[Position, bytes, bytes, int | None]).decode
_decode_position = msgpack.Decoder(Position).decode


class IndexedState:
    """A `StateStore`. An expired private key is hidden, as in `LevelDbStore`."""

    def __init__(self, database: Connection, name: str) -> None:
        """Its tables start with the `name`."""
        self._entries, self._uses, self._height = (f"{name}_{table.split()[0]}" for table in _TABLES)
        self._database, self._ask, self._lock = database, database.execute, RLock()
        for table in _TABLES:
            self._ask(f"CREATE TABLE IF NOT EXISTS {name}_{table}")
        self.height: int = self._ask(f"SELECT coalesce(max(blocks), 0) FROM {self._height}").fetchone()[0]
        # Every transaction reads the configuration, which is tens of kilobytes.
        self._config = self._load(CONFIG_KEY)

    def get(self, key: Key) -> Entry:
        return self._config if key == CONFIG_KEY else self._load(key)

    def _load(self, key: Key) -> Entry:
        with self._lock:
            row = self._ask(f"SELECT entry FROM {self._entries} WHERE ({_KEY}) = (?, ?, ?)", key).fetchone()
            return Entry(*_decode_entry(row[0])).seen_from(self.height) if row else ABSENT

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        """A page at a time, since a commit on another thread would upset an open cursor."""
        query = (
            f"SELECT * FROM {self._entries} WHERE ({_KEY}) >= (?, ?, ?) AND ({_KEY}) < (?, ?, ?) ORDER BY {_KEY}"
        )
        start = keys.start
        while True:
            with self._lock:
                rows = self._ask(f"{query} LIMIT {_PAGE}", (*start, *keys.end)).fetchall()
            yield from ((Key(*row[:3]), Entry(*_decode_entry(row[3]))) for row in rows)
            if len(rows) < _PAGE:
                return
            start = Key(rows[-1][0], rows[-1][1], rows[-1][2] + b"\0")

    def first_use(self, tx_id: str) -> Position | None:
        with self._lock:
            row = self._ask(f"SELECT position FROM {self._uses} WHERE tx_id = ?", [tx_id]).fetchone()
        return _decode_position(row[0]) if row else None

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        with self._lock:
            deleted = (key for key, entry in updates.items() if not entry.value)
            self._database.executemany(f"DELETE FROM {self._entries} WHERE ({_KEY}) = (?, ?, ?)", deleted)
            self._put(updates.items(), ids.items(), self.height + 1)
            self._config = updates.get(CONFIG_KEY, self._config)

    def start_from(
        self, entries: Iterable[tuple[Key, Entry]], ids: Iterable[tuple[str, Position]], height: int
    ) -> None:
        """Forget everything, and hold this."""
        self._ask(f"DELETE FROM {self._entries}")
        self._ask(f"DELETE FROM {self._uses}")
        self._put(entries, ids, height)
        self._config = self._load(CONFIG_KEY)

    def _put(self, entries: Iterable[tuple[Key, Entry]], ids: Iterable[tuple[str, Position]], height: int) -> None:
        rows = (
            (*key, msgpack.encode((entry.version, entry.value, entry.policy, entry.last_block)))
            for key, entry in entries
            if entry.value
        )
        self._database.executemany(f"REPLACE INTO {self._entries} VALUES (?, ?, ?, ?)", rows)
        uses = ((tx_id, msgpack.encode(position)) for tx_id, position in ids)
        self._database.executemany(f"INSERT OR IGNORE INTO {self._uses} VALUES (?, ?)", uses)
        self._ask(f"REPLACE INTO {self._height} (rowid, blocks) VALUES (1, ?)", [height])
        self.height = height
