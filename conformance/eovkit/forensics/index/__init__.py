"""Keeps what an audit has worked out, so that a question or a later audit need not work it out again.

An index is a folder with one SQLite file. That holds each block with its verdicts (here), the state after the
last (`state`), and who wrote what (`explain/history.py`). They change together, in one SQLite transaction, so a
kill leaves the index as it was at some earlier block. `updating` brings it up to a ledger's end, and `chain`
opens a ledger for a question.
"""

import fcntl
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import MsgspecError, Struct, msgpack

from eovkit.drivers.variant_run import VariantRun
from eovkit.forensics.audit import FABRICS_RULES, JudgedBlock
from eovkit.forensics.audit.database import Database
from eovkit.forensics.audit.stretch import Stretch
from eovkit.forensics.explain.history import LedgerHistory, Misrecord, misrecorded_in, place_of, taken_in
from eovkit.forensics.index.state import IndexedState
from eovkit.forensics.reading import Record
from eovkit.forensics.state.snapshots import Snapshot
from eovkit.forensics.text import one_line
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import BEFORE_SNAPSHOT, Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import BlockOutcome, Verdict
from eovkit.validation.indexes import net_updates
from eovkit.wire.blocks import RawBlock, block_from_record, record_of
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import decode_block
from eovkit.wire.protobuf import read_varint

FILE, FORMAT = "index.sqlite", 1
_APPLICATION = int.from_bytes(b"eovx")
_TABLES = (
    "facts (name PRIMARY KEY, value)",
    # `start` is where the block would stand if all were in one file. `total` counts transactions, with its own.
    "blocks (place BLOB UNIQUE, digest, start, size, total, judgement)",
    "bodies (record)",
)
_WITH_VARIANT = " with a variant"
REMEDY = "Name a new folder for the index"


class Judgement(Struct, array_like=True):
    """What a `JudgedBlock` has beside the block."""

    problems: list[str]
    obstacle: str
    origin: str
    outline: list[tuple[str, str, bool]] | None
    """Each transaction's id, contract and `id_omitted`, if an audit needs no more of them to check the chain."""
    verdicts: tuple[Verdict, ...] | None
    unjudged: str
    codes: list[Code]
    commit_hash: bytes | None
    taken: dict[int, str]
    objections: dict[int, str]
    database: Database | None

    def of(self, record: Record) -> JudgedBlock:
        outcome = None
        if self.verdicts is not None:
            outcome = BlockOutcome(record.block, self.verdicts, net_updates(one.updates for one in self.verdicts))
        findings = self.taken, self.objections, self.database
        return JudgedBlock(record, outcome, self.unjudged, self.codes, self.commit_hash, *findings)


class Kept(NamedTuple):
    """A block in the index."""

    row: int
    """From 1, in order."""
    number: int
    digest: bytes
    start: int
    size: int
    total: int
    packed: bytes

    def judgement(self) -> Judgement:
        return _decode_judgement(zlib.decompress(self.packed))


_decode_judgement = msgpack.Decoder(Judgement).decode
_decode_stretch = msgpack.Decoder(tuple[str, int, bytes | None, Position]).decode
_UNSEEN = object()


class DamagedIndex(Exception):
    """`opened_index` adds which one, and what to do."""


@contextmanager
def opened_index(folder: Path | str, rules: VariantRun = FABRICS_RULES) -> Iterator["Index"]:
    """Make it if it is not there. One command has it at a time, and what that has not saved is undone."""
    folder = Path(folder)
    if rules.digest is None:
        raise InputError("an index must know its variant again, so give that as the text MODULE:NAME")
    with ExitStack() as stack:
        try:
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, lock := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            wait_for(lock, folder)
            if (names := [path.name for path in folder.iterdir()]) and FILE not in names:
                raise InputError(f"{folder}: is no index, and holds other files, such as {min(names)}. {REMEDY}")
        except OSError as error:
            raise InputError(f"{folder}: cannot hold an index: {error.strerror}") from None
        try:
            database = sqlite3.connect(folder / FILE, isolation_level=None, check_same_thread=False)
            yield Index(folder, stack.enter_context(closing(database)), rules)
        except sqlite3.OperationalError as error:
            raise InputError(f"{folder}: the index cannot be used: {error}") from None
        except (sqlite3.DatabaseError, DamagedIndex, zlib.error, MsgspecError) as error:
            raise InputError(f"{folder}: is no index, or a damaged one: {error}. {REMEDY}") from None


def wait_for(lock: int, folder: Path) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        logging.getLogger("eovkit").warning("Waiting for another command to finish with the index %s", folder)
        fcntl.flock(lock, fcntl.LOCK_EX)


class Index:
    def __init__(self, folder: Path, database: sqlite3.Connection, rules: VariantRun) -> None:
        self.folder, self.rules, self._ask = folder, rules, database.execute
        self._ask("PRAGMA page_size = 16384")
        self._ask("PRAGMA cache_size = -32000")
        self._ask("BEGIN")
        if not self._ask("SELECT 1 FROM sqlite_master").fetchone():
            self._ask(f"PRAGMA application_id = {_APPLICATION}")
            self._ask(f"PRAGMA user_version = {FORMAT}")
            for table in _TABLES:
                self._ask(f"CREATE TABLE {table}")
            # A release that knows no variants reads only the first of these, and must refuse the index too.
            self.note("eovkit", version("eovkit") + _WITH_VARIANT * bool(rules.name))
            self.note("variant", rules.name)
            self.note("variant_code", rules.digest)
        if self._ask("PRAGMA application_id").fetchone() != (_APPLICATION,):
            raise DamagedIndex(f"{FILE} is another program's")
        if (found := self._ask("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise InputError(f"{folder}: is an index of format {found}, and this eovkit reads {FORMAT}. {REMEDY}")
        self._require_rules()
        self.state, self.past = IndexedState(database, "state"), LedgerHistory(FabricCodec(), database=database)
        self._shown = IndexedState(database, "shown")
        self.stretch = Stretch(self._shown)
        """It stands in for the state, from where that is unknown."""
        if packed := self.fact("stretch"):
            one = self.stretch
            one.unjudged, one.first_block, one.hash_before, one.stamp = _decode_stretch(packed)
        self._config: object = _UNSEEN
        self.first = next(self._kept("ORDER BY rowid LIMIT 1"), None)
        self.last = next(self._kept("ORDER BY rowid DESC LIMIT 1"), None)
        self.is_in_order = True
        """Cleared by a block that stands twice, or after a later one. Nothing more is then added or saved."""

    def _require_rules(self) -> None:
        holds = f"{self.folder}: holds the verdicts of"
        if (maker := str(self.fact("eovkit")).removesuffix(_WITH_VARIANT)) != version("eovkit"):
            raise InputError(f"{holds} eovkit {maker}, whose rules may differ. {REMEDY}")
        if (own := self.fact("variant") or "") != self.rules.name:
            names = (
                f"the variant {one_line(name)}" if name else "Fabric's rules" for name in (own, self.rules.name)
            )
            raise InputError(f"{holds} {', not of '.join(names)}. {REMEDY}")
        if own and self.fact("variant_code") != self.rules.digest:
            raise InputError(f"{holds} the variant {own} from before its code was changed. {REMEDY}")

    def fact(self, name: str) -> Any:
        row = self._ask("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return row and row[0]

    def note(self, name: str, value: object) -> None:
        self._ask("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def start_state(self, snapshot: Snapshot | None) -> None:
        """Put the state back to where the index started."""
        if snapshot:
            ids = ((tx_id, BEFORE_SNAPSHOT) for tx_id in snapshot.ids())
            self.state.start_from(snapshot.entries(), ids, snapshot.height)
        else:
            self.state.start_from((), (), 0)
        self._shown.start_from((), (), 0)
        self.stretch = Stretch(self._shown)

    def save(self) -> None:
        one = self.stretch
        self.note("stretch", msgpack.encode((one.unjudged, one.first_block, one.hash_before, one.stamp)))
        self._ask("COMMIT")
        self._ask("BEGIN")

    def _kept(self, condition: str, *values: object) -> Iterator[Kept]:
        for row, place, *rest in self._ask(f"SELECT rowid, * FROM blocks {condition}", values):
            yield Kept(row, int.from_bytes(place[:8]), *rest)

    def all_kept(self) -> Iterator[Kept]:
        return self._kept("WHERE rowid <= ? ORDER BY rowid", self.last.row if self.last else 0)

    def kept(self, number: int) -> Kept | None:
        return next(self._kept("WHERE place = ?", place_of(number, 0)), None) if number < 2**64 else None

    def raw(self, kept: Kept) -> RawBlock:
        row = self._ask("SELECT record FROM bodies WHERE rowid = ?", [kept.row]).fetchone()
        if not row or sha256(record := row[0]).digest() != kept.digest:
            raise DamagedIndex(f"its copy of block {kept.number} has changed")
        return block_from_record(record[read_varint(record, 0)[1] :])

    def judged(self, kept: Kept) -> JudgedBlock:
        raw, judgement = self.raw(kept), kept.judgement()
        decoded = raw, decode_block(raw, self.fact("channel")), raw.recorded_codes(), raw.recorded_commit_hash()
        return judgement.of(Record(*decoded, judgement.problems, judgement.obstacle, None, judgement.origin))

    def add(self, block: JudgedBlock) -> None:
        record, last, transactions = block.record, self.last, block.record.block.transactions
        for _ in self.past.moments(block):
            pass
        is_plain = not record.problems and not any(one.is_config or one.defect for one in transactions)
        # A channel with sparse blocks has a data hash that takes the whole of each transaction to check.
        is_plain = is_plain and record.config is not None and not record.config.sparse_blocks
        outline = [(one.tx_id, one.contract, one.id_omitted) for one in transactions] if is_plain else None
        verdicts = block.outcome.verdicts if block.outcome else None
        judgement = Judgement(record.problems, record.obstacle, record.origin, outline, verdicts, *block[2:])
        row, start, total = (last.row + 1, last.start + last.size, last.total) if last else (1, 0, 0)
        body, packed = record_of(record.raw), zlib.compress(msgpack.encode(judgement), 1)
        self.last = Kept(
            row, record.raw.number, sha256(body).digest(), start, len(body), total + len(transactions), packed
        )
        self.first = self.first or self.last
        self._ask("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", (place_of(record.raw.number, 0), *self.last[2:]))
        self._ask("INSERT INTO bodies VALUES (?)", [body])
        if record.config is not self._config:
            self._config = record.config
            self.note("config", record.config.envelope if record.config else b"")
        if record.problems and not self.fact("flaw"):
            self.note("flaw", f"in block {record.raw.number}, {record.problems[0]}")
        if (wrong := misrecorded_in(block)) and not self.fact("misrecord"):
            self.note("misrecord", msgpack.encode(wrong))
        if (taken := taken_in(block)) and not self.fact("taken"):
            self.note("taken", taken)

    def misrecorded(self) -> Misrecord | None:
        return msgpack.decode(packed, type=Misrecord) if (packed := self.fact("misrecord")) else None


def digest_of(raw: RawBlock) -> bytes:
    """Over every byte: a block's own hashes leave out its codes, commit hash and signatures."""
    return sha256(record_of(raw)).digest()


def outlined(number: int, outline: list[tuple[str, str, bool]]) -> Block:
    return Block(number, tuple([Transaction(tx_id, name, id_omitted=omitted) for tx_id, name, omitted in outline]))
