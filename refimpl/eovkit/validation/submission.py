"""How transactions reach a validator. This is the twin of spec/validation/Submission.tla.

An endorser runs a contract on its own state, and changes nothing. It records the version of each
key that was read, and the value of each that was written. That *read-write set* is the transaction.
The endorser may be behind or ahead of other peers, which is why validation checks the reads again.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import Key, StateReader
from eovkit.ledger.transaction import Block, RangeRead, Read

_BATCH = 100
_BYTES_PER_KEY = 128

Result = TypeVar("Result")


class Simulation:
    """Simulate: one run of a contract, and the read-write set that it leaves.

    Reads see committed state only: a transaction does not see its own writes.
    """

    def __init__(self, state: StateReader) -> None:
        self.state = state
        self.writes: dict[Key, bytes] = {}
        self.policies: dict[Key, bytes] = {}
        self.has_written = self.has_paged = False
        """A transaction may do only one of these, since Fabric allows pages in queries alone."""
        self.size = 0
        """Roughly the bytes of all that it has read and written, repeats included."""
        self._gets: dict[Key, Read] = {}
        self._ranges: list[_OpenRange | RangeRead] = []

    def _count(self, key: Key, value: bytes = b"") -> None:
        self.size += _BYTES_PER_KEY + len(key.name) + len(value)

    def get(self, key: Key) -> bytes:
        """The key's value, empty if it is absent."""
        entry = self.state.get(key)
        self._gets.setdefault(key, Read(key, entry.version))
        self._count(key)
        return entry.value

    def get_policy(self, key: Key) -> bytes:
        """The key's own endorsement policy, empty if it has none. This counts as a read of the key."""
        self.get(key)
        return self.state.get(key).policy

    def cursor(self, namespace: str, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The names and values from `start` up to `end`, which is none if empty. Every range is read through this.

        It counts as read as far as it has gone, and as exhausted once it has found no more.
        """
        self._ranges.append(opened := _OpenRange(RangeRead(namespace, start, end, exhausted=True, results=()), []))
        rows = self.state.scan(opened.whole.keys)

        def results() -> Iterator[tuple[bytes, bytes]]:
            for key, entry in rows:
                opened.fetched.append(Read(key, entry.version))
                self._count(key)
                yield key.name, entry.value
            opened.exhausted = True

        return results()

    def scan(self, namespace: str, start: bytes, end: bytes) -> dict[bytes, bytes]:
        return dict(self.cursor(namespace, start, end))

    def page(self, namespace: str, start: bytes, end: bytes, size: int) -> tuple[dict[bytes, bytes], bytes]:
        """The first so many results, and the name of the next, if there is one. That does not count as read."""
        if self.has_written:
            raise InputError("paginated queries are supported only in a read-only transaction")
        self.has_paged = True
        found = dict(islice(self.cursor(namespace, start, end), size))
        if len(found) < size:
            return found, b""
        rest = RangeRead(namespace, max(found) + b"\0", end, exhausted=True, results=())
        return found, next((key.name for key, _ in self.state.scan(rest.keys)), b"")

    def put(self, key: Key, value: bytes) -> None:
        """An empty value deletes the key."""
        self._write(self.writes, key, value)

    def set_policy(self, key: Key, policy: bytes) -> None:
        """Give a key an endorsement policy of its own, in place of its contract's. An empty one clears it."""
        self._write(self.policies, key, policy)

    def _write(self, written: dict[Key, bytes], key: Key, value: bytes) -> None:
        if self.has_paged:
            raise InputError("the transaction has made a paginated query, so writes are not allowed")
        self.has_written, written[key] = True, value
        self._count(key, value)

    def absorb(self, reads: Iterable[Read | RangeRead]) -> None:
        """Add what a contract on another peer has read."""
        for read in reads:
            if isinstance(read, Read):
                self._gets.setdefault(read.key, read)
                self._count(read.key)
            else:
                self._ranges.append(read)
                for result in read.results if isinstance(read.results, tuple) else ():
                    self._count(result.key)

    @property
    def reads(self) -> tuple[Read | RangeRead, ...]:
        """What was read, in the order that validators will check it. A repeated read stands once."""

        def place(read: Read | RangeRead) -> tuple[str, int]:
            if isinstance(read, RangeRead):
                return read.namespace, 1
            return read.key.namespace, 2 if read.key.collection else 0

        gets = [self._gets[key] for key in sorted(self._gets)]
        ranges = dict.fromkeys(one.read if isinstance(one, _OpenRange) else one for one in self._ranges)
        return tuple(sorted([*gets, *ranges], key=place))


class _OpenRange(Struct):
    whole: RangeRead
    fetched: list[Read]
    exhausted: bool = False

    @property
    def read(self) -> RangeRead:
        scan = replace(self.whole, results=tuple(self.fetched))
        if self.exhausted or not self.fetched:
            return scan
        return replace(scan, end=self.fetched[-1].key.name, exhausted=False)


class Batches(Generic[Result]):
    """Results as Fabric hands them to a contract: a hundred at a time, with one more fetched ahead."""

    def __init__(self, results: Iterator[Result]) -> None:
        self._results, self.ahead = results, list[Result]()

    def take(self) -> list[Result]:
        fetched = [*self.ahead, *islice(self._results, _BATCH + 1 - len(self.ahead))]
        self.ahead = fetched[_BATCH:]
        return fetched[:_BATCH]

    def __iter__(self) -> Iterator[Result]:
        """The first batch is fetched at once."""
        return chain(self.take(), chain.from_iterable(iter(self.take, [])))


class Inbox(dict[int, Block]):
    """The part of the spec's `chain` that a peer still needs, by number. Blocks must arrive in order."""

    def __init__(self, height: int) -> None:
        self.expected = height

    def add(self, block: Block) -> None:
        if block.number != self.expected:
            raise StepError(f"block {block.number} was delivered where block {self.expected} was due")
        if not block.transactions:
            raise StepError(f"block {block.number} is empty")
        self[block.number] = block
        self.expected += 1
