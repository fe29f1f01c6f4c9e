"""Counts, for each key and range, who uses it and who loses on it."""

from sqlite3 import Connection
from typing import TypeAlias

from msgspec import Struct

from eovkit.forensics.explain.explanation import Party, Reason
from eovkit.forensics.text import exact_name, function_text, key_text, range_text
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Read, Transaction

_PAIRS_SHOWN = 3
_SUBJECT = "namespace, collection, name"
_NO_WINNER = 0
"""Not NULL, which SQLite takes to differ from itself."""

Subject: TypeAlias = tuple[str, str, bytes | str]
"""A key, or a contract, no collection and the text of a range."""


class Collision(Struct, frozen=True):
    """Each is CONTRACT.FUNCTION. The winner is None where there is none, or the blocks do not show it."""

    loser: str
    winner: str | None
    count: int


class HotSpot(Struct, frozen=True):
    """A range has no `key`, and its `writes` are not counted."""

    contract: str
    key: str | None
    text: str
    conflicts: int
    reads: int
    writes: int | None
    collisions: list[Collision]


class Contention:
    """The counts are in SQLite, since a ledger may have more keys than memory has room for."""

    def __init__(self, scratch: Connection) -> None:
        self._scratch, self._ask = scratch, scratch.execute
        self._ask(
            f"CREATE TABLE uses ({_SUBJECT}, conflicts, reads, writes, PRIMARY KEY ({_SUBJECT})) WITHOUT ROWID"
        )
        self._ask(
            f"CREATE TABLE collisions ({_SUBJECT}, loser, winner, count, UNIQUE ({_SUBJECT}, loser, winner))"
        )

    def add(self, transaction: Transaction, caller: Party, reason: Reason | None) -> None:
        reads = {r.key if isinstance(r, Read) else (r.namespace, "", range_text(r)) for r in transaction.reads}
        written, lost = transaction.written, subject_of(reason) if reason else None
        self._scratch.executemany(
            f"""INSERT INTO uses VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT ({_SUBJECT})
            DO UPDATE SET conflicts = conflicts + ?4, reads = reads + ?5, writes = writes + ?6""",
            [(*one, one == lost, one in reads, one in written) for one in {*reads, *written, lost} if one],
        )
        if reason and lost:
            self._ask(
                f"""INSERT INTO collisions VALUES (?, ?, ?, ?, ?, 1) ON CONFLICT ({_SUBJECT}, loser, winner)
                DO UPDATE SET count = count + 1""",
                (*lost, function_of(caller), function_of(reason.winning) if reason.winning else _NO_WINNER),
            )

    def hottest(self, count: int, ranges: bool) -> list[HotSpot]:
        """By conflicts, and then by use. A key that is only read, or used once, cannot be hot."""
        query = f"""SELECT * FROM uses WHERE typeof(name) = ? AND (conflicts OR writes > 1 OR writes AND reads > 1)
            ORDER BY conflicts DESC, writes DESC, reads DESC, {_SUBJECT} LIMIT ?"""
        return [self._spot(row[:3], *row[3:]) for row in self._ask(query, ("text" if ranges else "blob", count))]

    def _spot(self, subject: Subject, conflicts: int, reads: int, writes: int) -> HotSpot:
        query = f"SELECT loser, winner, count FROM collisions WHERE ({_SUBJECT}) = (?, ?, ?)"
        pairs = self._ask(f"{query} ORDER BY count DESC, rowid LIMIT {_PAIRS_SHOWN}", subject)
        collisions = [Collision(loser, None if won == _NO_WINNER else won, count) for loser, won, count in pairs]
        contract, collection, name = subject
        if isinstance(name, str):
            return HotSpot(contract, None, name, conflicts, reads, None, collisions)
        key = Key(contract, collection, name)
        return HotSpot(contract, exact_name(key), key_text(key), conflicts, reads, writes, collisions)


def subject_of(reason: Reason) -> Subject | None:
    if reason.range:
        return reason.contract or "", "", reason.range.text
    if reason.key is None or reason.kind not in ("stale-read", "policy-just-changed"):
        return None
    name = bytes.fromhex(reason.key) if reason.collection else reason.key.encode()
    return Key(reason.contract or "", reason.collection or "", name)


def function_of(party: Party) -> str:
    return function_text(party.contract, party.function, with_argument=False)
