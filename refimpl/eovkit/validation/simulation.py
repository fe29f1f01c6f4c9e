"""Execution: what an endorser records while a contract runs (Simulate, in Submission.tla)."""

from itertools import islice

from msgspec.structs import replace

from eovkit.ledger.state import Key, StateReader
from eovkit.ledger.transaction import RangeRead, Read


class Simulation:
    """Reads see committed state only: a transaction does not see its own writes."""

    def __init__(self, state: StateReader) -> None:
        self.state = state
        self.writes: dict[Key, bytes] = {}
        self.policies: dict[Key, bytes] = {}
        self._gets: dict[Key, Read] = {}
        self._ranges: list[RangeRead] = []

    def get(self, key: Key) -> bytes:
        """The key's value, empty if it is absent."""
        entry = self.state.get(key)
        self._gets.setdefault(key, Read(key, entry.version))
        return entry.value

    def scan(self, namespace: str, start: bytes, end: bytes, limit: int | None = None) -> dict[bytes, bytes]:
        """The values from `start` up to `end`. A scan that fills its limit is not exhausted."""
        scan = RangeRead(namespace, start, end, exhausted=True, results=())
        found = list(islice(self.state.scan(scan.keys), limit))
        if found and len(found) == limit:
            scan = replace(scan, end=found[-1][0].name, exhausted=False)
        self._ranges.append(replace(scan, results=tuple(Read(key, entry.version) for key, entry in found)))
        return {key.name: entry.value for key, entry in found}

    def put(self, key: Key, value: bytes) -> None:
        """An empty value deletes the key."""
        self.writes[key] = value

    def set_policy(self, key: Key, policy: bytes) -> None:
        self.policies[key] = policy

    @property
    def reads(self) -> tuple[Read | RangeRead, ...]:
        """What was read, in the order that validators will check it."""

        def place(read: Read | RangeRead) -> tuple[str, int]:
            if isinstance(read, RangeRead):
                return read.namespace, 1
            return read.key.namespace, 2 if read.key.collection else 0

        gets = [self._gets[key] for key in sorted(self._gets)]
        return tuple(sorted([*gets, *self._ranges], key=place))
