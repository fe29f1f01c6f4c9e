"""How large a ledger's blocks are, and how fast they came. A block has no time of its own but its clients'."""

from itertools import pairwise
from sqlite3 import Connection

from msgspec import Struct

from eovkit.forensics.text import time_text

PERIODS = 10


class Tally(Struct, frozen=True):
    """One block. `time` is the middle one of the times that its clients claim."""

    number: int
    time: int
    size: int
    transactions: int
    valid: int
    unknown: int
    is_config: bool


class Period(Struct, frozen=True):
    """`time` is that of its first block."""

    first_block: int
    last_block: int
    time: str | None
    transactions: int
    valid: int
    goodput: float | None
    transactions_per_second: float | None


class Spread(Struct, frozen=True):
    least: int
    median: int
    mean: float
    most: int


class BlockSizes(Struct, frozen=True):
    """Config blocks are left out, since each is cut alone. `bytes` counts the envelopes."""

    blocks: int
    transactions: Spread
    bytes: Spread


class Rates(Struct, frozen=True):
    """Of the blocks after the first that has a time, over the time from that one to the last."""

    seconds: int
    blocks_per_second: float
    transactions_per_second: float
    valid_per_second: float | None
    bytes_per_second: float


class Traffic:
    def __init__(self, scratch: Connection) -> None:
        self._ask, self._count = scratch.execute, 0
        self._ask("CREATE TABLE tallies (number, time, size, transactions, valid, unknown, is_config)")

    def add(self, tally: Tally) -> None:
        time = tally.time if time_text(tally.time) else None
        row = str(tally.number), time, tally.size, tally.transactions, tally.valid, tally.unknown, tally.is_config
        self._ask("INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        self._count += 1

    def whole(self) -> Period:
        return self._period(1, self._count)

    def periods(self) -> list[Period]:
        cuts = sorted({self._count * part // PERIODS for part in range(PERIODS + 1)})
        return [self._period(start + 1, end) for start, end in pairwise(cuts)]

    def _period(self, first: int, last: int) -> Period:
        """From and to these rows, which count from 1."""
        sums = "SELECT sum(transactions), sum(valid), sum(unknown) FROM tallies WHERE rowid BETWEEN ? AND ?"
        total, valid, unknown = self._ask(sums, (first, last)).fetchone()
        ends = self._ask("SELECT number, time FROM tallies WHERE rowid IN (?, ?)", (first, last)).fetchall()
        goodput, rates = valid / (total - unknown) if total > unknown else None, self._rates(first - 1, last)
        blocks = int(ends[0][0]), int(ends[-1][0]), time_text(ends[0][1] or 0)
        return Period(*blocks, total, valid, goodput, rates.transactions_per_second if rates else None)

    def rates(self) -> Rates | None:
        """None if the times do not span a second."""
        return self._rates(1, self._count)

    def _rates(self, first: int, last: int) -> Rates | None:
        """The time of a config does not count: a genesis block may be made long before it is used."""
        timed = "SELECT rowid, time FROM tallies WHERE rowid BETWEEN ? AND ? AND time AND NOT is_config"
        start, end = (
            self._ask(f"{timed} ORDER BY rowid {way} LIMIT 1", (first, last)).fetchone() for way in ("ASC", "DESC")
        )
        if not start or (seconds := end[1] - start[1]) <= 0:
            return None
        sums = "count(*), sum(transactions), sum(valid), sum(size), sum(unknown)"
        query = f"SELECT {sums} FROM tallies WHERE rowid > ? AND rowid <= ?"
        blocks, total, valid, size, unknown = self._ask(query, (start[0], end[0])).fetchone()
        valid_rate = None if unknown else valid / seconds
        return Rates(seconds, blocks / seconds, total / seconds, valid_rate, size / seconds)

    def sizes(self) -> BlockSizes | None:
        """None if there are only config blocks."""
        rows = "FROM tallies WHERE NOT is_config"
        (blocks,) = self._ask(f"SELECT count(*) {rows}").fetchone()

        def spread(column: str) -> Spread:
            least, mean, most = self._ask(f"SELECT min({column}), avg({column}), max({column}) {rows}").fetchone()
            middle = self._ask(f"SELECT {column} {rows} ORDER BY 1 LIMIT 1 OFFSET ?", [(blocks - 1) // 2])
            return Spread(least, middle.fetchone()[0], mean, most)

        return BlockSizes(blocks, spread("transactions"), spread("size")) if blocks else None
