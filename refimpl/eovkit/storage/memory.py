"""State and used ids, in memory."""

from collections.abc import Iterator, Mapping
from threading import Lock

from eovkit.ledger.state import ABSENT, Entry, Key, KeyRange, Position
from eovkit.validation.indexes import KeyIndex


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
