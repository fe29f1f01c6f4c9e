"""How transactions reach a validator. This is the twin of spec/validation/Submission.tla.

An endorser runs a contract on its own state, and changes nothing. It records the version of each
key that was read, and the value of each that was written. That *read-write set* is the transaction.
The endorser may be behind or ahead of other peers, which is why validation checks the reads again.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key, StateReader
from eovkit.ledger.transaction import Block, RangeRead, Read

_PAGE = 100


class Simulation:
    """Simulate: one run of a contract, and the read-write set that it leaves.

    Reads see committed state only: a transaction does not see its own writes.
    """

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

    def iterate(self, namespace: str, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        """A scan that the contract may leave at any point. All that was fetched counts as read.

        Like Fabric's, it fetches a hundred results and one more, and then a hundred at a time.
        """
        whole = RangeRead(namespace, start, end, exhausted=True, results=())
        source, place, fetched = self.state.scan(whole.keys), len(self._ranges), list[tuple[Key, Entry]]()
        reads: list[Read] = []
        self._ranges.append(whole)

        def fetch(count: int) -> None:
            fetched.extend(more := list(islice(source, count)))
            reads.extend(Read(key, entry.version) for key, entry in more)
            scan = replace(whole, results=tuple(reads))
            self._ranges[place] = (
                scan if len(more) < count else replace(scan, end=more[-1][0].name, exhausted=False)
            )

        def results() -> Iterator[tuple[bytes, bytes]]:
            for index, (key, entry) in enumerate(fetched):
                if index and index % _PAGE == 0 and not self._ranges[place].exhausted:
                    fetch(_PAGE)
                yield key.name, entry.value

        fetch(_PAGE + 1)
        return results()

    def absorb(self, reads: Iterable[Read | RangeRead]) -> None:
        """Add what a contract on another peer has read."""
        for read in reads:
            if isinstance(read, Read):
                self._gets.setdefault(read.key, read)
            else:
                self._ranges.append(read)

    def put(self, key: Key, value: bytes) -> None:
        """An empty value deletes the key."""
        self.writes[key] = value

    def set_policy(self, key: Key, policy: bytes) -> None:
        """Give a key an endorsement policy of its own, in place of its contract's. An empty one clears it."""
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
