"""The critical path: the fewest steps for a ledger, if each transaction takes one and many run at once."""

from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple

from msgspec import Struct

from eovkit.forensics.explain.history import place_of, position_at
from eovkit.ledger.state import Key, KeyRange, Position
from eovkit.validation.dependencies import Footprint

CACHED_KEYS = 20_000
_KEY = "namespace, collection, name"
_TABLES = (
    f"links (place BLOB PRIMARY KEY, length, before, {_KEY}) WITHOUT ROWID",
    f"ends ({_KEY}, length, place, read_length, read_place, PRIMARY KEY ({_KEY})) WITHOUT ROWID",
    # From each of these keys up to the next, the longest chain that ends in a scan there.
    f"scans ({_KEY}, length, place, PRIMARY KEY ({_KEY})) WITHOUT ROWID",
)
_PATH = """WITH RECURSIVE path AS (
    SELECT * FROM links WHERE place = ? UNION ALL SELECT links.* FROM links JOIN path ON links.place = path.before
)"""


class Link(NamedTuple):
    """The end of a chain of transactions, each of which must wait for the one before."""

    length: int
    place: bytes


NO_LINK = Link(0, b"")


class Ends(Struct, gc=False):
    """The longest chains that end in a write of one key, and in a read of it."""

    writer: Link = NO_LINK
    reader: Link = NO_LINK


def length_of(link: Link) -> int:
    return link.length


class CriticalPath:
    """The longest chain of edges in the whole graph. It keeps the longest at each key, and never the edges."""

    def __init__(self, scratch: Connection) -> None:
        self.longest = NO_LINK
        self._scratch, self._ask = scratch, scratch.execute
        for table in _TABLES:
            self._ask(f"CREATE TABLE {table}")
        self._cached, self._unsaved = dict[Key, Ends](), set[Key]()
        self._copies: dict[str, Link] = {}
        self._has_scans = False

    def add(self, position: Position, footprint: Footprint) -> None:
        if position.slot == 0:
            self._copies.clear()
        if len(self._cached) > CACHED_KEYS:
            self._save()
            self._cached.clear()
        tx_id, ends = footprint.transaction.tx_id, {key: self._ends_at(key) for key in sorted(footprint.keys)}
        waits: list[tuple[Key | None, Link]] = [(None, self._copies.get(tx_id, NO_LINK))]
        waits += [(key, end.writer) for key, end in ends.items()]
        waits += [(key, link) for key in footprint.written for link in (ends[key].reader, self._scanner_of(key))]
        waits += map(self._writer_in, sorted(footprint.ranges))
        through, before = max(waits, key=lambda wait: wait[1].length)
        link = self._copies[tx_id] = Link(before.length + 1, place_of(*position))
        row = link.place, link.length, before.place, *(through or [None] * 3)
        self._ask("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?)", row)
        self.longest = max(self.longest, link, key=length_of)
        for key in footprint.written:
            ends[key].writer = link
        for key in footprint.consulted:
            if link.length > ends[key].reader.length:
                ends[key].reader = link
        self._unsaved.update(ends)
        for keys in footprint.ranges:
            self._scan(keys, link)

    def _ends_at(self, key: Key) -> Ends:
        if key not in self._cached:
            row = self._ask(f"SELECT * FROM ends WHERE ({_KEY}) = (?, ?, ?)", key).fetchone()
            self._cached[key] = Ends(Link(*row[3:5]), Link(*row[5:])) if row else Ends()
        return self._cached[key]

    def _save(self) -> None:
        rows = ((*key, *self._cached[key].writer, *self._cached[key].reader) for key in sorted(self._unsaved))
        self._scratch.executemany("REPLACE INTO ends VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        self._unsaved.clear()

    def _writer_in(self, keys: KeyRange) -> tuple[Key | None, Link]:
        """Two searches race, since a range may span any number of keys that were deleted long ago."""
        self._save()
        self._ask("CREATE INDEX IF NOT EXISTS by_length ON ends (length)")
        writers = f"SELECT {_KEY}, length, place FROM ends"
        within = f"{writers} WHERE ({_KEY}) >= (?, ?, ?) AND ({_KEY}) < (?, ?, ?) ORDER BY {_KEY}"
        longest = f"{writers} ORDER BY length DESC, namespace DESC, collection DESC, name DESC"
        best: tuple[Key | None, Link] = None, NO_LINK
        for inside, top in zip(self._ask(within, (*keys.start, *keys.end)), self._ask(longest), strict=False):
            if keys.start <= top[:3] < keys.end:
                return Key(*top[:3]), Link(*top[3:])
            if inside[3] > best[1].length:
                best = Key(*inside[:3]), Link(*inside[3:])
        return best

    def _scanner_of(self, key: Key) -> Link:
        query = f"SELECT length, place FROM scans WHERE ({_KEY}) <= (?, ?, ?)"
        order = "ORDER BY namespace DESC, collection DESC, name DESC LIMIT 1"
        row = self._has_scans and self._ask(f"{query} {order}", key).fetchone()
        return Link(*row) if row else NO_LINK

    def _scan(self, keys: KeyRange, link: Link) -> None:
        self._has_scans, put, length = True, "REPLACE INTO scans VALUES (?, ?, ?, ?, ?)", -1
        self._scratch.executemany(put, [(*end, *self._scanner_of(end)) for end in keys])
        within = f"SELECT * FROM scans WHERE ({_KEY}) >= (?, ?, ?) AND ({_KEY}) < (?, ?, ?) ORDER BY {_KEY}"
        for row in self._ask(within, (*keys.start, *keys.end)).fetchall():
            start, longer = row[:3], max(Link(*row[3:]), link, key=length_of)
            if longer.length == length:  # the stretch before it now stands for both
                self._ask(f"DELETE FROM scans WHERE ({_KEY}) = (?, ?, ?)", start)
            else:
                self._ask(put, (*start, *longer))
                length = longer.length

    def positions(self) -> Iterator[Position]:
        """Of the path's transactions, from the last to the first."""
        rows = self._ask(f"{_PATH} SELECT place FROM path", [self.longest.place])
        return (position_at(place) for (place,) in rows)

    def busiest_keys(self, count: int) -> dict[Key, int]:
        """Those on which most of the path's edges lie."""
        query = f"{_PATH} SELECT {_KEY}, count(*) FROM path WHERE name NOTNULL GROUP BY {_KEY}"
        rows = self._ask(f"{query} ORDER BY count(*) DESC, min(length) LIMIT ?", (self.longest.place, count))
        return {Key(*row[:3]): row[3] for row in rows}
