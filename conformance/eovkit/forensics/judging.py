"""A ledger's blocks in order, each with its outcome for as long as the rules can give one."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

from eovkit.drivers.engines import validate
from eovkit.forensics.reading import LedgerReader, Record
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome, Unsupported
from eovkit.storage.state import LevelDbStore
from eovkit.wire.blocks import commit_hash

Validate: TypeAlias = Callable[[Iterable[Block]], Generator[BlockOutcome, None, None]]


class Chapter(NamedTuple):
    record: Record
    outcome: BlockOutcome | None
    unjudged: str = ""
    """Why there is no outcome, from some block on."""


def judged(reader: Iterable[Record], engine: Validate) -> Generator[Chapter, None, None]:
    records, waiting, reason = iter(reader), deque[Record](), ""

    def judgeable_blocks() -> Iterator[Block]:
        """The engine looks ahead, so each record waits here for its outcome."""
        for record in records:
            waiting.append(record)
            if record.obstacle:
                return
            yield record.block

    hash_before = b""
    with closing(engine(judgeable_blocks())) as outcomes:
        for outcome in outcomes:
            if reason := beyond_the_rules(waiting[0], outcome, hash_before):
                break
            hash_before = waiting[0].commit_hash if outcome.block.number else b""
            yield Chapter(waiting.popleft(), outcome)
    for record in chain(waiting, records):
        yield Chapter(record, None, reason := reason or record.obstacle)


@contextmanager
def judged_serially(reader: LedgerReader) -> Iterator[Iterator[Chapter]]:
    """On a LevelDB that is deleted afterwards. A block that stands after a later one, or twice, is left out."""
    with (
        TemporaryDirectory(prefix="eovkit-") as scratch,
        LevelDbStore(Path(scratch) / "state") as store,
        closing(judged(ascending(reader), lambda blocks: validate(blocks, store, reader.chain.codec))) as chapters,
    ):
        yield chapters


def ascending(records: Iterable[Record]) -> Iterator[Record]:
    last = -1
    for record in records:
        if record.block.number > last:
            last = record.block.number
            yield record


def beyond_the_rules(record: Record, outcome: BlockOutcome, hash_before: bytes) -> str:
    """Why a block cannot be judged, if it cannot. The state after it is then unknown as well."""
    for slot, verdict in enumerate(outcome.verdicts):
        if isinstance(verdict.cause, Unsupported):
            return f"at transaction {record.block.number}:{slot}, {verdict.cause.reason}"
        # Only CouchDB gives this code. Where it cannot have, the code is simply wrong.
        if (
            verdict.admitted
            and record.codes[slot : slot + 1] == bytes([Code.INVALID_WRITESET])
            and any(couchdb_may_refuse(*write) for write in record.block.transactions[slot].writes.items())
            and record.commit_hash != commit_hash(outcome.codes, outcome.updates, hash_before)
        ):
            return f"transaction {record.block.number}:{slot} is INVALID_WRITESET, which only CouchDB gives"
    return ""


def couchdb_may_refuse(key: Key, value: bytes) -> bool:
    """It keeps names that start with an underscore for itself, as Fabric does the JSON field ~version.

    A field's name may be spelt with escapes, so any object that has one is given the benefit of the doubt.
    """
    has_reserved_field = value.lstrip().startswith(b"{") and re.search(rb'"_|"~version"|\\u00', value)
    return not key.collection and bool(key.name[:1] in (b"", b"_") or has_reserved_field)
