"""What earlier transactions did. A cause needs deletes and callers, of which state keeps no trace.

It is kept in SQLite: in an index, or else in a scratch file. So memory does not grow with the ledger, and a
question gets the same answer either way. An index also holds what came later, which no question here shows.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from struct import Struct as Layout
from typing import Any, NamedTuple
from weakref import finalize

from msgspec import Struct

from eovkit.forensics.audit import JudgedBlock
from eovkit.forensics.text import CODE_NAMES
from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Entry, Key, KeyRange, Position
from eovkit.ledger.transaction import Read, Transaction
from eovkit.ledger.verdict import Verdict
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config import FabricConfig
from eovkit.wire.envelopes import Call, call_in, purged_keys

# The codes that Fabric gives only to a transaction that has passed the policy stage.
ENDORSED = {"VALID", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT", None}

_TABLES = (
    "transactions (place BLOB PRIMARY KEY, tx_id, code, contract, function, creator, time) WITHOUT ROWID",
    # `present` is NULL for a policy update of a key that may not have existed, and so may not have been written.
    "writes (namespace, collection, name, place, present, value, policy, purges,"
    " PRIMARY KEY (namespace, collection, name, place)) WITHOUT ROWID",
    "ids (folded, place, PRIMARY KEY (folded, place)) WITHOUT ROWID",
    "stretches (start BLOB PRIMARY KEY) WITHOUT ROWID",
)
_ACTOR = "place, tx_id, code, contract, function, creator, time"
_WRITES = f"""SELECT present, value, policy, purges, {_ACTOR} FROM writes LEFT JOIN transactions USING (place)
    WHERE namespace = ? AND collection = ? AND name = ? AND place < ?"""
_PLACE = Layout(">QQ")
"""A position as bytes that sort as it does. SQLite's integers are too short for a block's number."""
_END = b"\xff" * (_PLACE.size + 1)


class Actor(Struct, frozen=True, gc=False):
    """All that is remembered of a transaction. Its code is None if it is neither computed nor recorded."""

    position: Position
    tx_id: str
    code: str | None
    call: Call


class Change(NamedTuple):
    by: Actor
    exists: bool
    value: bytes
    """A private key's is a hash. Empty after a delete, and where only a policy was set on an unknown value."""
    policy: bytes | None
    """The key's new policy, if it sets one. Empty if it clears it."""
    purges: bool
    """A delete of a private key, which also erases its earlier values from the peers."""

    @property
    def version(self) -> Position | None:
        return self.by.position if self.exists else None


class Moment(NamedTuple):
    """A transaction, at the point where it is judged."""

    actor: Actor
    transaction: Transaction
    verdict: Verdict | None
    recorded: str | None
    unjudged: str


class Misrecord(NamedTuple):
    """Something that a peer has recorded against the rules: a code, or with no `slot` a commit hash."""

    block: int
    slot: int | None
    message: str


class LedgerHistory:
    """Each question is about the past of the transaction that `moments` gave last, and after the last, of all."""

    def __init__(
        self,
        codec: FabricCodec,
        matters: Callable[[Key | str], bool] = lambda subject: True,
        database: sqlite3.Connection | None = None,
    ) -> None:
        """It remembers only the keys and ids that matter, so that one question takes little time."""
        self.codec, self.matters = codec, matters
        if database is None:
            finalize(self, (database := scratch_database()).close)
        self._ask = database.execute
        for table in _TABLES:
            self._ask(f"CREATE TABLE IF NOT EXISTS {table}")
        self.barred: dict[Key, Actor] = {}
        """The keys whose policy the current block has set."""
        self._now = self._block_start = self._block_end = _END
        self._settled: dict[Key, bytes] = {}
        (last,) = self._ask("SELECT max(place) FROM transactions").fetchone()
        self._height = position_at(last).block + 1 if last else 0

    @property
    def first_block(self) -> int | None:
        (start,) = self._ask("SELECT min(start) FROM stretches").fetchone()
        return position_at(start).block if start else None

    @property
    def has_gaps(self) -> bool:
        starts = self._ask("SELECT start FROM stretches WHERE start <= ? LIMIT 2", [self._now]).fetchall()
        return len(starts) > 1

    @property
    def config(self) -> FabricConfig | None:
        return self.codec.config(value) if (value := self.settled(CONFIG_KEY)) else None

    def settled(self, key: Key) -> bytes:
        """The configuration or a definition's field, as far as the blocks before the current one have shown it."""
        if key not in self._settled:
            last = next(self._changes(key, self._block_start), None)
            self._settled[key] = last.value if last else b""
        return self._settled[key]

    def changes(self, key: Key, before_block: int | None = None) -> Iterator[Change]:
        """The newest first. Each is fetched when it is asked for, since a hot key has very many."""
        return self._changes(key, self._now if before_block is None else place_of(before_block, 0))

    def last_change(self, key: Key, before_block: int | None = None) -> Change | None:
        return next(self.changes(key, before_block), None)

    def changes_after(self, key: Key, position: Position | None = None) -> Iterator[Change]:
        """The oldest first. With no position, from the start."""
        after = place_of(*position) if position else b""
        query = f"{_WRITES} AND place > ? AND present NOTNULL ORDER BY place"
        return map(change_in, self._ask(query, (*key, self._now, after)))

    def last_policy_change(self, key: Key, before_block: int) -> Change | None:
        query = f"{_WRITES} AND policy NOTNULL AND present NOTNULL ORDER BY place DESC LIMIT 1"
        return next(map(change_in, self._ask(query, (*key, place_of(before_block, 0)))), None)

    def last_changes_within(self, keys: KeyRange) -> Iterator[tuple[Key, Change]]:
        """For each key in a range that was ever written, in key order."""
        columns, start = "namespace, collection, name", keys.start
        query = f"SELECT {columns} FROM writes WHERE ({columns}) >= (?, ?, ?) ORDER BY {columns} LIMIT 1"
        while (row := self._ask(query, start).fetchone()) and (key := Key(*row)) < keys.end:
            if last := self.last_change(key):
                yield key, last
            start = key._replace(name=key.name + b"\0")

    def doubtful(self, key: Key) -> Actor | None:
        """Who last set the key's policy, if the blocks do not show that it existed, and so was written."""
        row = self._ask(f"{_WRITES} ORDER BY place DESC LIMIT 1", (*key, self._now)).fetchone()
        return actor_in(*row[4:]) if row and row[0] is None else None

    def actor_at(self, position: Position) -> Actor | None:
        row = self._ask(f"SELECT {_ACTOR} FROM transactions WHERE place = ?", [place_of(*position)]).fetchone()
        return actor_in(*row) if row else None

    def uses(self, tx_id: str) -> list[Actor]:
        """Up to the end of the current block. No copy in a later one can be valid."""
        query = f"SELECT {_ACTOR} FROM ids JOIN transactions USING (place) WHERE folded = ? AND tx_id = ?"
        rows = self._ask(f"{query} AND place < ? ORDER BY place", (tx_id.lower(), tx_id, self._block_end))
        return [actor_in(*row) for row in rows]

    def ids_starting(self, prefix: str) -> Iterator[Position]:
        """In either case, and in the whole ledger."""
        for tx_id, place in self._ask("SELECT * FROM ids WHERE folded >= ? ORDER BY 1, 2", [prefix.lower()]):
            if not tx_id.startswith(prefix.lower()):
                return
            yield position_at(place)

    def _changes(self, key: Key, before: bytes) -> Iterator[Change]:
        return map(change_in, self._ask(f"{_WRITES} AND present NOTNULL ORDER BY place DESC", (*key, before)))

    def start_from(self, entries: Iterable[tuple[Key, Entry]]) -> None:
        """Take in a snapshot's state. It shows where each key was last written, and not by whom."""
        for key, entry in entries:
            if entry.version and (is_shared(key) or self.matters(key)):
                self._add_write(key, place_of(*entry.version), True, entry.value, entry.policy or None)

    def moments(self, block: JudgedBlock) -> Iterator[Moment]:
        """Each transaction of the next block, or of one that it has been given before."""
        record, number = block.record, block.record.block.number
        self._now = self._block_start = place_of(number, 0)
        self._block_end = place_of(number, len(record.block.transactions))
        self.barred, self._settled, moments = {}, {}, []
        for slot, transaction in enumerate(record.block.transactions):
            recorded = CODE_NAMES[record.codes[slot]] if slot < len(record.codes) else None
            verdict = block.outcome.verdicts[slot] if block.outcome else None
            call = call_in(record.raw.envelopes[slot])
            actor = Actor(Position(number, slot), transaction.tx_id, code_of(verdict, recorded), call)
            moments.append(Moment(actor, transaction, verdict, recorded, block.unjudged))
        if number >= self._height:
            if number > self._height or not number:
                self._ask("REPLACE INTO stretches VALUES (?)", [self._block_start])
            self._height = number + 1
            for moment, envelope in zip(moments, record.raw.envelopes, strict=True):
                self._remember(moment, envelope)
        for moment in moments:
            self._now = place_of(*moment.actor.position)
            yield moment
            if moment.verdict.repolicied if moment.verdict else moment.actor.code in ENDORSED:
                for key in moment.verdict.repolicied if moment.verdict else moment.transaction.repolicied:
                    self.barred.setdefault(key, moment.actor)
        self._now = self._block_end

    def _remember(self, moment: Moment, envelope: bytes) -> None:
        """With neither a verdict nor a recorded code, a transaction is taken to be valid."""
        actor, transaction, verdict = moment.actor, moment.transaction, moment.verdict
        self._now = place = place_of(*actor.position)
        if is_kept := self.matters(actor.tx_id):
            self._ask("INSERT INTO ids VALUES (?, ?)", (actor.tx_id.lower(), place))
        written = verdict.updates if verdict else transaction.written
        deletes_private = any(key.collection and not value for key, value in transaction.writes.items())
        purged = purged_keys(envelope) if deletes_private else ()
        for key in written if actor.code in (Code.VALID.name, None) else ():
            if is_shared(key) or self.matters(key):
                value = verdict.updates[key].value if verdict else transaction.writes.get(key, b"")
                exists = bool(value) if verdict else self._leaves(transaction, key)
                if exists is not False or key in transaction.writes:
                    self._add_write(key, place, exists, value, transaction.policies.get(key), key in purged)
                    is_kept = True
        if is_kept:
            call = actor.call
            row = place, actor.tx_id, actor.code, call.contract, call.function, call.creator, call.time
            self._ask("INSERT INTO transactions VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def _add_write(
        self, key: Key, place: bytes, exists: bool | None, value: bytes, policy: bytes | None, purges: bool = False
    ) -> None:
        self._ask(
            "REPLACE INTO writes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*key, place, exists, value, policy, purges)
        )

    def _leaves(self, transaction: Transaction, key: Key) -> bool | None:
        """Whether a key that a valid transaction writes exists after it, if the blocks show that."""
        if key in transaction.writes:
            return bool(transaction.writes[key])
        if own := next((read for read in transaction.reads if isinstance(read, Read) and read.key == key), None):
            return own.version is not None
        return last.exists if (last := self.last_change(key)) else None


def scratch_database() -> sqlite3.Connection:
    """It spills to a file that has no name, and so is gone with the process. Nothing in it is ever committed."""
    database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN")
    return database


def place_of(block: int, slot: int) -> bytes:
    return _PLACE.pack(block, slot)


def position_at(place: bytes) -> Position:
    return Position(*_PLACE.unpack(place))


def actor_in(place: bytes, tx_id: str | None, code: str | None, *call: Any) -> Actor:
    """A writer from before a snapshot is known by its position alone."""
    if tx_id is None:
        return Actor(position_at(place), "", Code.VALID.name, Call())
    return Actor(position_at(place), tx_id, code, Call(*call))


def change_in(row: tuple[Any, ...]) -> Change:
    exists, value, policy, purges, *actor = row
    return Change(actor_in(*actor), bool(exists), value, policy, bool(purges))


def is_shared(key: Key) -> bool:
    return key == CONFIG_KEY or (key.namespace == LIFECYCLE and not key.collection)


def code_of(verdict: Verdict | None, recorded: str | None) -> str | None:
    """The rules' own, unless Fabric may give either of two and has recorded the other."""
    if verdict is None or (verdict.alternative and verdict.alternative.name == recorded):
        return recorded
    return verdict.code.name


def misrecorded_in(block: JudgedBlock) -> Misrecord | None:
    """Its first wrong code, or else its wrong commit hash."""
    for slot in block.objections:
        return wrong_code_at(block, slot)
    number, recorded, due = block.record.block.number, block.record.commit_hash, block.commit_hash
    if recorded and due is not None and recorded != due:
        message = f"in block {number}, its commit hash is recorded as {recorded.hex()}, but is {due.hex()}"
        return Misrecord(number, None, message)
    return None


def wrong_code_at(block: JudgedBlock, slot: int) -> Misrecord | None:
    if not (objection := block.objections.get(slot)):
        return None
    number, recorded = block.record.block.number, CODE_NAMES[block.record.codes[slot]]
    return Misrecord(number, slot, f"transaction {number}:{slot} is recorded as {recorded}, but {objection}")


def taken_in(block: JudgedBlock) -> str | None:
    """Why the rules did not make every check of its transactions, if they did not."""
    return block.unjudged or min(block.taken.values(), default=None)
