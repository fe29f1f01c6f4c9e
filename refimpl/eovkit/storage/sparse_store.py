"""A sparse peer's disk, on any table. Implements sparse.peer.PeerDisk.

Format 1. Values are MessagePack. In a key, a name is in hex and ends in "/", and a number is 8 bytes.

    "format"                                 "sparse 1"
    "peer"                                   the filter, and the base, decided and committed heights
    "b" + block                              how many transactions it has
    "l" + block                              its labels, while something in it is deferred
    "d" + block + slot                       a deferred transaction
    "o" + block + slot                       a verdict, and the peer's own vote
    "i" + id                                 the position of its first use
    "s" + namespace + collection + key       an entry
    "x" + namespace + block + slot           the index: the entries that a valid transaction replaced
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice

from msgspec import msgpack
from msgspec.structs import replace

from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.state import ABSENT, Entry, Key, KeyRange, Position
from eovkit.ledger.transaction import Transaction
from eovkit.ledger.verdict import Verdict
from eovkit.sparse.filters import NOTHING, Excerpt, Filter, Label
from eovkit.sparse.peer import Batch, Outcome, Standing
from eovkit.sparse.votes import Vote
from eovkit.storage.tables import Table

FORMAT = "sparse 1"
_ROWS_PER_WRITE = 10_000

_encode = msgpack.Encoder(enc_hook=bytes).encode
"""A signature that a worker has marked as good is stored as its plain bytes."""
_entry = msgpack.Decoder(Entry).decode
_position = msgpack.Decoder(Position).decode
_found = msgpack.Decoder(dict[Key, Entry]).decode
_outcome = msgpack.Decoder(tuple[Verdict, Vote]).decode


@lru_cache(maxsize=1024)
def _name(text: str) -> bytes:
    return text.encode().hex().encode() + b"/"


def _numbers(*numbers: int) -> bytes:
    return b"".join([number.to_bytes(8) for number in numbers])


def _state_key(key: Key) -> bytes:
    return b"s" + _name(key.namespace) + _name(key.collection) + key.name


def _text(name: bytes) -> str:
    return bytes.fromhex(name.decode()).decode()


def _past(prefix: bytes) -> bytes:
    """The first key that follows all those with a prefix."""
    kept = prefix.rstrip(b"\xff")
    return kept[:-1] + bytes([kept[-1] + 1])


class SparseStore:
    def __init__(self, table: Table) -> None:
        """Open a peer's table, or start one that holds no contract."""
        self.table = table
        if next(table.scan(b"", b"\xff"), None) is None:
            table.write({b"format": _encode(FORMAT), b"peer": _encode(Standing(NOTHING, 0, 0, 0))})
        if table.get(b"format") != _encode(FORMAT):
            raise InputError(f"{table.name}: not an eovkit database of the format {FORMAT!r}")
        self.standing = msgpack.decode(table.get(b"peer") or b"", type=Standing)
        self._sweep()

    @property
    def height(self) -> int:
        return self.standing.height

    def _under(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        return self.table.scan(prefix, _past(prefix))

    # State and ids

    def get(self, key: Key) -> Entry:
        raw = self.table.get(_state_key(key))
        return ABSENT if raw is None else _entry(raw)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        return self._entries(self.table.scan(_state_key(keys.start), _state_key(keys.end)))

    def entries_of(self, namespace: str) -> Iterator[tuple[Key, Entry]]:
        return self._entries(self._under(b"s" + _name(namespace)))

    def _entries(self, rows: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[Key, Entry]]:
        for row, raw in rows:
            namespace, collection, name = row[1:].split(b"/", 2)
            yield Key(_text(namespace), _text(collection), name), _entry(raw)

    def entries(self) -> Iterator[tuple[Key, Entry]]:
        """Every key that exists."""
        return ((key, e) for key, e in self._entries(self._under(b"s")) if e.seen_from(self.height).value)

    def namespaces(self) -> list[str]:
        found = set()
        for kind in (b"s", b"x"):
            start = kind
            while row := next(self.table.scan(start, _past(kind)), None):
                found.add(namespace := _text(row[0][1:].partition(b"/")[0]))
                start = _past(kind + _name(namespace))
        return sorted(found)

    def replaced(self, namespace: str, height: int) -> Iterator[tuple[Key, Entry]]:
        prefix = b"x" + _name(namespace)
        for _, raw in self.table.scan(prefix + _numbers(height), _past(prefix)):
            yield from _found(raw).items()

    def first_use(self, tx_id: str) -> Position | None:
        raw = self.table.get(b"i" + tx_id.encode())
        return None if raw is None else _position(raw)

    def ids(self) -> Iterator[tuple[str, Position]]:
        return ((row[1:].decode(), _position(raw)) for row, raw in self._under(b"i"))

    # Blocks and outcomes

    def block_size(self, number: int) -> int | None:
        raw = self.table.get(b"b" + _numbers(number))
        return None if raw is None else msgpack.decode(raw, type=int)

    def outcome(self, position: Position) -> Outcome | None:
        if (raw := self.table.get(b"o" + _numbers(*position))) is None:
            return None
        verdict, vote = _outcome(raw)
        namespaces = {key.namespace for key in verdict.updates}
        rows = (self.table.get(b"x" + _name(namespace) + _numbers(*position)) for namespace in namespaces)
        return Outcome(verdict, vote, {key: entry for row in rows if row for key, entry in _found(row).items()})

    def open_blocks(self) -> list[Excerpt]:
        blocks = []
        for row, labels in self._under(b"l"):
            rows = self._under(b"d" + row[1:])
            deferred = {int.from_bytes(key[-8:]): msgpack.decode(raw, type=Transaction) for key, raw in rows}
            blocks.append(
                Excerpt(int.from_bytes(row[1:]), msgpack.decode(labels, type=tuple[Label, ...]), deferred)
            )
        return blocks

    def commit(self, batch: Batch) -> None:
        rows = dict(self._outcome_rows(batch.outcomes))
        rows |= {b"l" + _numbers(number): None for number in batch.closed if number < self.height}
        if batch.block:
            rows.update(self._block_rows(batch.block))
        self._write(rows, replace(self.standing, decided=batch.decided, height=self.height + bool(batch.block)))

    def _block_rows(self, block: Excerpt) -> Iterator[tuple[bytes, bytes | None]]:
        yield b"b" + _numbers(block.number), _encode(len(block.labels))
        if block.transactions:
            yield b"l" + _numbers(block.number), _encode(block.labels)
        for slot, transaction in block.transactions.items():
            yield b"d" + _numbers(block.number, slot), _encode(transaction)
        for tx_id, position in block.ids().items():
            if self.first_use(tx_id) is None:
                yield b"i" + tx_id.encode(), _encode(position)

    def _outcome_rows(self, outcomes: Mapping[Position, Outcome]) -> Iterator[tuple[bytes, bytes | None]]:
        for position, outcome in outcomes.items():
            if position.block < self.height:
                yield b"d" + _numbers(*position), None
            yield b"o" + _numbers(*position), _encode((outcome.verdict, outcome.vote))
            for key, entry in outcome.verdict.updates.items():
                yield _state_key(key), _encode(entry) if entry.value else None
            for namespace in {key.namespace for key in outcome.found}:
                found = {key: entry for key, entry in outcome.found.items() if key.namespace == namespace}
                yield b"x" + _name(namespace) + _numbers(*position), _encode(found)

    def _write(self, rows: dict[bytes, bytes | None], standing: Standing) -> None:
        self.table.write(rows | {b"peer": _encode(standing)})
        self.standing = standing

    # Changing the filter

    def adopt(
        self,
        wanted: Filter,
        height: int,
        entries: Iterable[tuple[Key, Entry]],
        ids: Iterable[tuple[str, Position]],
    ) -> None:
        """The rows count only from the last write, which sets the filter. Until then, a sweep removes them."""
        state = ((_state_key(key), _encode(entry)) for key, entry in entries)
        used = ((b"i" + tx_id.encode(), _encode(position)) for tx_id, position in (() if self.height else ids))
        try:
            self._write_all(chain(state, used))
            self._write({}, Standing(wanted, height, height, height, self.standing.releases))
        finally:
            self._sweep()

    def set_filter(self, wanted: Filter) -> None:
        standing = self.standing
        if standing.height and not wanted <= standing.filter:
            raise StepError(f"a peer that has blocks needs a snapshot to take on {wanted - standing.filter}")
        if standing.decided < standing.height:
            raise StepError(f"the filter cannot change while something in block {standing.decided} is deferred")
        self._write({}, replace(standing, filter=wanted, releases=standing.releases + 1))
        self._sweep()

    def _sweep(self) -> None:
        """Delete all that the standing does not account for."""
        foreign = [_name(name) for name in self.namespaces() if not self.standing.filter.holds(name)]
        prefixes = [kind + name for name in foreign for kind in (b"s", b"x")] if self.height else [b"s", b"i"]
        self._write_all((row, None) for prefix in prefixes for row, _ in self._under(prefix))

    def _write_all(self, rows: Iterator[tuple[bytes, bytes | None]]) -> None:
        while some := dict(islice(rows, _ROWS_PER_WRITE)):
            self.table.write(some)
