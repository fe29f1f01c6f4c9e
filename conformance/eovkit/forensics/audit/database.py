"""Infers which state database a peer has. No block says so, but CouchDB refuses some writes that LevelDB takes."""

from collections.abc import Container
from typing import Literal

from msgspec import Struct

from eovkit.forensics.reading import Record
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Entry, Position
from eovkit.wire.blocks import commit_hash

READ_CODES = frozenset({Code.VALID, Code.MVCC_READ_CONFLICT, Code.PHANTOM_READ_CONFLICT})
"""Of a transaction that got as far as the check of its reads."""


class Database(Struct, frozen=True):
    kind: Literal["CouchDB", "LevelDB"]
    shown_by: Position
    """The first transaction whose code depends on the kind. Up to it, either kind gives the same codes."""

    def __str__(self) -> str:
        return f"the peer has {self.kind}, as transaction {self.shown_by} shows"


class DatabaseInference:
    """The first transaction that tells the two apart decides, for the whole ledger."""

    def __init__(self, known: Database | None, hash_before: bytes) -> None:
        self._known, self._hash_before = known, hash_before

    def shown_by(self, number: int) -> Database | None:
        """What the blocks up to this one show. An engine may have read further."""
        return self._known if self._known and self._known.shown_by.block <= number else None

    def is_couchdb(self, number: int) -> bool:
        return (database := self.shown_by(number)) is not None and database.kind == "CouchDB"

    def learn(self, record: Record) -> None:
        hash_before, self._hash_before = self._hash_before, record.commit_hash
        if self._known or len(record.codes) != len(record.block.transactions):
            return
        telling = [
            slot
            for slot, (transaction, code) in enumerate(zip(record.block.transactions, record.codes, strict=True))
            if transaction.refused_write and (code in READ_CODES or code == Code.INVALID_WRITESET)
        ]
        if telling:
            refused = record.codes[telling[0]] == Code.INVALID_WRITESET
            # If that very code was altered, then trusting it would put the blame on all the honest ones.
            if any(hash_fits_opposite(record, slots, hash_before) for slots in ({telling[0]}, set(telling))):
                refused = not refused
            self._known = Database("CouchDB" if refused else "LevelDB", Position(record.block.number, telling[0]))


def hash_fits_opposite(record: Record, slots: Container[int], hash_before: bytes) -> bool:
    """Whether the block's commit hash is the one that it would have with the other database's codes there."""
    opposite = {Code.INVALID_WRITESET.value: Code.VALID}
    codes = [
        opposite.get(code, Code.INVALID_WRITESET) if slot in slots else code
        for slot, code in enumerate(record.codes)
    ]
    updates = {
        key: Entry(Position(record.block.number, slot), value)
        for slot, transaction in enumerate(record.block.transactions)
        if codes[slot] == Code.VALID
        for key, value in transaction.writes.items()
    }
    return commit_hash(codes, updates, hash_before) == record.commit_hash
