"""Checks consecutive blocks that have no state before them, by what they themselves show.

The recorded codes are followed, so the valid transactions show keys: each that they write, and the version of
each that they read. A code is wrong if no state before the stretch could give it. Policies are not checked,
since any key may have one of its own from before.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import msgpack

from eovkit.forensics.audit.database import READ_CODES, Database
from eovkit.forensics.reading import Record
from eovkit.forensics.text import describe_cause
from eovkit.ledger.channel import ChannelConfig
from eovkit.ledger.codes import Code, recorded_code
from eovkit.ledger.state import Entry, Key, Position, StateStore
from eovkit.ledger.transaction import Layer, RangeRead, RangeSummary, Read, Transaction
from eovkit.ledger.verdict import Duplicate, Malformed
from eovkit.validation.indexes import KeyIndex, overlaid
from eovkit.validation.rules import OLD_POLICY_CODES, POLICY_CODES, check_creator
from eovkit.wire.blocks import commit_hash


class Shown(NamedTuple):
    """What the stretch shows of a key."""

    by: Position
    versions: tuple[Position | None, ...]
    """It has one of these. None is for absent."""
    value: bytes | None
    """If it exists. None where no block shows it."""


class Check(NamedTuple):
    """One of Fabric's checks of a transaction, which does not surely pass."""

    codes: frozenset[Code]
    """Those that it gives if it fails."""
    failure: str = ""
    """Why it surely fails, if it does."""


_decode_shown = msgpack.Decoder(Shown).decode


class Stretch:
    def __init__(self, store: StateStore) -> None:
        """The empty `store` keeps what is shown of each key, so that memory does not grow with the stretch."""
        self.store, self.first_block, self.number = store, 0, 0
        self.unjudged = ""
        """Why the state is unknown. Empty until it has begun."""
        self.hash_before: bytes | None = None
        self.stamp = Position(0, 0)
        """The version of the store's entries that still hold."""
        self.shown: KeyIndex[Entry] = KeyIndex()
        """This field and the next two are of the current block."""
        self.updates: dict[Key, Entry | None] = {}
        """None where it is unknown what a write leaves."""
        self.admitted: dict[str, Position] = {}

    def begin_at(self, number: int) -> None:
        """Forget the keys, since blocks that are missing may have written anything. Ids stay used."""
        self.first_block, self.stamp = number, Position(self.stamp.block + 1, 0)
        self.hash_before = b"" if number == 1 else None

    def check(self, record: Record, database: Database | None) -> tuple[list[Code], bytes | None, dict[int, str]]:
        """The next block's codes, its commit hash, and by slot why a code is wrong. See `JudgedBlock`."""
        block, objections = record.block, {}
        if record.obstacle or not self.stamp.block:
            self.begin_at(block.number)
        self.number, self.shown, self.updates, self.admitted = block.number, KeyIndex(), {}, {}
        if len(record.codes) != len(block.transactions):
            # Nothing says which of its writes count, so the stretch starts again after it.
            self.begin_at(block.number + 1)
            return [], None, {}
        for slot, (transaction, code) in enumerate(zip(block.transactions, record.codes, strict=True)):
            position = Position(block.number, slot)
            if objection := objection_to(code, self.checks_of(transaction, record.config, database)):
                is_of_database = database and code == Code.INVALID_WRITESET
                objections[slot] = f"{objection}; {database}" if is_of_database else objection
            if code in READ_CODES or code == Code.INVALID_WRITESET:
                self.admitted.setdefault(transaction.tx_id, position)
            if code == Code.VALID:
                self.apply(transaction, position, trusts_reads=not objection)
        self.store.commit(self.shown, block.ids())

        updates, digest = {key: entry for key, entry in self.updates.items() if entry}, None
        if self.hash_before is not None and len(updates) == len(self.updates):
            digest = commit_hash(record.codes, updates, self.hash_before)
        self.hash_before = (record.commit_hash or None) if block.number else b""
        codes = [Code.NOT_VALIDATED if code is None else code for code in map(recorded_code, record.codes)]
        return codes, digest, objections

    def checks_of(
        self, transaction: Transaction, config: ChannelConfig | None, database: Database | None
    ) -> Iterator[Check]:
        """In the order of `rules.judge`."""
        defect = transaction.defect
        if defect and defect.layer is Layer.HEADER:
            yield one_code(defect.code, defect.reason)
        if not config or (objection := check_creator(transaction.creator, config)):
            yield one_code(
                Code.BAD_CREATOR_SIGNATURE, objection.reason if config and isinstance(objection, Malformed) else ""
            )
        if defect and defect.layer is Layer.PROPOSAL:
            yield one_code(defect.code, defect.reason)
        if transaction.is_config:
            return
        used = self.store.first_use(transaction.tx_id)
        yield one_code(Code.DUPLICATE_TXID, why_duplicate(used if used and used.block < self.number else None))
        may_be_old = not config or config.unsupported
        policy_codes = OLD_POLICY_CODES if may_be_old else frozenset() if defect else POLICY_CODES
        yield Check(policy_codes | {Code.NOT_VALIDATED})
        if defect:
            yield one_code(defect.code, defect.reason)
        if not (config and config.allows_repeats):
            yield one_code(Code.DUPLICATE_TXID, why_duplicate(self.admitted.get(transaction.tx_id)))
        if transaction.refused_write and database and database.kind == "CouchDB":
            yield one_code(Code.INVALID_WRITESET, f"{describe_cause(transaction.refused_write)}; {database}")
        for read in transaction.reads:
            if isinstance(read, RangeRead):
                yield one_code(Code.PHANTOM_READ_CONFLICT, "" if read.is_aliased else self.why_phantom(read))
            elif read.is_aliased:
                yield one_code(Code.MVCC_READ_CONFLICT)
            elif entry := self.updates.get(read.key):
                why = f"it read {read.key}, which transaction {entry.version} wrote earlier in the block"
                yield one_code(Code.MVCC_READ_CONFLICT, why)
            elif not (shown := self.of(read.key)) or shown.versions != (read.version,):
                yield one_code(Code.MVCC_READ_CONFLICT, self.why_stale(read, shown))

    def of(self, key: Key) -> Shown | None:
        return self.decoded(key, self.shown.get(key) or self.store.get(key))

    def decoded(self, key: Key, entry: Entry) -> Shown | None:
        if entry.version != self.stamp:
            return None
        shown = _decode_shown(entry.value)
        # Private data expires with no trace in any block.
        may_have_expired = key.collection and shown.by.block < self.number and None not in shown.versions
        return shown._replace(versions=(*shown.versions, None)) if may_have_expired else shown

    def why_stale(self, read: Read, shown: Shown | None) -> str:
        """Empty if the read may hold."""
        seen = f"it saw {read.key} {state_at(read.version)}"
        if shown and read.version in shown.versions:
            return ""
        if read.version and read.version.block >= self.first_block and (not shown or read.version > shown.by):
            return f"{seen}, and no valid transaction wrote it there"
        return f"{seen}, which is {state_at(shown.versions[0])} after transaction {shown.by}" if shown else ""

    def why_phantom(self, scan: RangeRead) -> str:
        """Empty if the range may hold. A summary does not say which keys it covers."""
        if isinstance(scan.results, RangeSummary):
            return ""
        for read in scan.results:
            if why := self.why_stale(read, self.of(read.key)):
                return f"in a range, {why}"
        listed = {read.key for read in scan.results}
        for key, entry in overlaid(self.shown.within(scan.keys), self.store.scan(scan.keys)):
            if key not in listed and (why := self.why_stale(Read(key, None), self.decoded(key, entry))):
                return f"in a range, {why}"
        return ""

    def apply(self, transaction: Transaction, position: Position, trusts_reads: bool) -> None:
        """As `rules.updates_of`. A write of a policy alone keeps the value, which may be an unknown one."""
        for read in transaction.reads if trusts_reads else ():
            if isinstance(read, Read) and not read.is_aliased:
                old = self.of(read.key)
                if not old or old.versions != (read.version,):
                    self.show(read.key, Shown(position, (read.version,), old.value if old else None))
        for key in transaction.written:
            if (value := transaction.writes.get(key)) is not None:
                self.show(key, Shown(position, (position if value else None,), value))
                self.updates[key] = Entry(position, value)
            elif not (old := self.of(key)) or old.versions != (None,):
                exists, value = old is not None and None not in old.versions, old.value if old else None
                self.show(key, Shown(position, (position,) if exists else (position, None), value))
                self.updates[key] = Entry(position, value) if exists and value else None

    def show(self, key: Key, shown: Shown) -> None:
        self.shown[key] = Entry(self.stamp, msgpack.encode(shown))


def objection_to(code: int, checks: Iterator[Check]) -> str:
    """Why a transaction cannot have a code: it surely fails before the check that gives it, or passes that one."""
    for check in checks:
        if code in check.codes:
            return ""
        if check.failure:
            return check.failure
    return "" if code == Code.VALID else "it passes every check that gives that code"


def one_code(code: Code, failure: str = "") -> Check:
    return Check(frozenset({code}), failure)


def why_duplicate(first_use: Position | None) -> str:
    return describe_cause(Duplicate(first_use)) if first_use else ""


def state_at(version: Position | None) -> str:
    return f"at version {version}" if version else "absent"
