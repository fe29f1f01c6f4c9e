"""Lets simulations read a full peer's state at one height, while blocks commit.

A store that has snapshots gives each reader one. Otherwise a reader is told which keys each commit changes. If it
then reads one, it starts again on the newer state: what it was about to endorse would have failed validation.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from threading import Lock
from typing import NoReturn, TypeAlias, TypeVar

from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key, KeyRange, Position, StateReader, StateStore

_ATTEMPTS = 20

Guard: TypeAlias = Callable[[], AbstractContextManager[object]]
Found = TypeVar("Found")


class Overtaken(BaseException):
    """Not an Exception, so that a contract's `except Exception` lets it through."""


class StableReader:
    def __init__(self, store: StateReader, storage: Guard) -> None:
        self.store, self.storage, self.height = store, storage, store.height
        self.changed: set[Key] = set()
        self.spoilt = ""
        """Why its reads cannot be used, if they cannot."""

    def run(self, function: Callable[[StateReader], bytes]) -> bytes | None:
        """None if it was overtaken, even if a contract swallowed the exception."""
        with suppress(Overtaken):
            result = function(self)
        return None if self.spoilt else result

    def _give_up(self, reason: str) -> NoReturn:
        self.spoilt = reason
        raise Overtaken

    def _read(self, read: Callable[[], Found]) -> Found:
        try:
            with self.storage():
                return read()
        except StepError as refusal:
            self._give_up(str(refusal))

    def get(self, key: Key) -> Entry:
        entry = self._read(lambda: self.store.get(key))
        if key in self.changed:
            self._give_up(f"a block changed {key}")
        return entry

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        rows, checked = self._read(lambda: self.store.scan(keys)), 0
        while True:
            row = self._read(lambda: next(rows, None))
            if len(self.changed) > checked:
                checked = len(changed := [*self.changed])
                if any(keys.start <= key < keys.end for key in changed):
                    self._give_up(f"a block changed the range from {keys.start}")
            if row is None:
                return
            yield row

    def first_use(self, tx_id: str) -> Position | None:
        return self._read(lambda: self.store.first_use(tx_id))


class IsolatedStore:
    """A StateStore that tells its readers of each commit."""

    def __init__(self, store: StateStore, storage: Guard, timing: Guard) -> None:
        self._store, self._storage, self._timing = store, storage, timing
        self.get, self.scan, self.first_use = store.get, store.scan, store.first_use
        self._readers: set[StableReader] = set()
        self._lock = Lock()
        """Held for a whole commit, but by a reader only while it signs in or out."""

    @property
    def height(self) -> int:
        return self._store.height

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        with self._lock, self._timing():
            for reader in self._readers:
                reader.changed.update(updates)
            self._store.commit(updates, ids)

    def read(self, function: Callable[[StateReader], bytes]) -> bytes:
        if snapshot := getattr(self._store, "snapshot", None):
            return self._read_snapshot(snapshot(), function)
        for _ in range(_ATTEMPTS):
            with self._lock:
                self._readers.add(reader := StableReader(self._store, self._storage))
            try:
                if (result := reader.run(function)) is not None:
                    return result
            finally:
                with self._lock:
                    self._readers.remove(reader)
        raise StepError(f"the contract was overtaken {_ATTEMPTS} times. The last time, {reader.spoilt}")

    def _read_snapshot(
        self, snapshot: AbstractContextManager[StateReader], function: Callable[[StateReader], bytes]
    ) -> bytes:
        held = ExitStack()
        try:
            with self._storage():
                reader = StableReader(held.enter_context(snapshot), self._storage)
            if (result := reader.run(function)) is None:
                raise StepError(reader.spoilt)
            return result
        finally:
            with self._storage():
                held.close()
