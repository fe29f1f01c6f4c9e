"""Lets simulations read a full peer's state at one height, while blocks commit.

A store that has snapshots gives each reader one. Otherwise a reader is told which keys each commit changes. If it
then reads one, it starts again on the newer state: what it was about to endorse would have failed validation.
A chaincode cannot be broken off like that, so its peer keeps the replaced entries for each reader.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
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


class PastState:
    """The state as it was, made of the store and of the entries that commits have replaced since."""

    def __init__(self, store: StateReader) -> None:
        self.store, self.height = store, store.height
        self.replaced: Mapping[Key, Entry] = {}
        """A commit puts a larger one here before it changes the store. So a read looks here last."""

    def get(self, key: Key) -> Entry:
        entry = self.store.get(key)
        return self.replaced.get(key, entry)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        rows, start, known, ahead = self.store.scan(keys), keys.start, None, list[Key]()
        while True:
            row = next(rows, None)
            if known is not self.replaced:
                known = self.replaced
                ahead = sorted(
                    (key for key in known if start <= key < keys.end and known[key].value), reverse=True
                )
            while ahead and (row is None or ahead[-1] <= row[0]):
                yield (key := ahead.pop()), known[key]
            if row is None:
                return
            if row[0] not in known:
                yield row
            start = row[0]._replace(name=row[0].name + b"\0")

    def first_use(self, tx_id: str) -> Position | None:
        position = self.store.first_use(tx_id)
        return position if position and position.block < self.height else None


class IsolatedStore:
    """A StateStore that tells its readers of each commit."""

    def __init__(self, store: StateStore, storage: Guard, timing: Guard, may_restart: bool = True) -> None:
        self._store, self._storage, self._timing = store, storage, timing
        self.get, self.scan, self.first_use = store.get, store.scan, store.first_use
        self._readers: set[StableReader] = set()
        self._pasts: set[PastState] = set()
        self._snapshot = getattr(store, "snapshot", None if may_restart else self._past)
        self._lock = Lock()
        """Held for a whole commit, but by a reader only while it signs in or out."""

    @property
    def height(self) -> int:
        return self._store.height

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        with self._lock, self._timing():
            for reader in self._readers:
                reader.changed.update(updates)
            replaced = {key: self._store.get(key) for key in updates} if self._pasts else {}
            for past in self._pasts:
                past.replaced = {**replaced, **past.replaced}
            self._store.commit(updates, ids)

    @contextmanager
    def _past(self) -> Iterator[StateReader]:
        with self._lock:
            self._pasts.add(past := PastState(self._store))
        try:
            yield past
        finally:
            with self._lock:
                self._pasts.remove(past)

    def read(self, function: Callable[[StateReader], bytes]) -> bytes:
        if self._snapshot:
            return self._read_snapshot(self._snapshot(), function)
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
        # An overdue reader does not get past the guard, so the stack must also close by itself.
        with ExitStack() as held:
            try:
                with self._storage():
                    reader = StableReader(held.enter_context(snapshot), self._storage)
                if (result := reader.run(function)) is None:
                    raise StepError(reader.spoilt)
                return result
            finally:
                with self._storage():
                    held.close()
