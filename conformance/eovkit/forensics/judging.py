"""A ledger's blocks in order, each with its outcome for as long as the rules can give one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

from eovkit.forensics.reading import LedgerReader, Record
from eovkit.ledger.codes import Code
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome, Unsupported
from eovkit.node.engines import validate
from eovkit.storage.leveldb import LevelDbStore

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

    with closing(engine(judgeable_blocks())) as outcomes:
        for outcome in outcomes:
            if reason := beyond_the_rules(waiting[0], outcome):
                break
            yield Chapter(waiting.popleft(), outcome)
    for record in chain(waiting, records):
        yield Chapter(record, None, reason := reason or record.obstacle)


@contextmanager
def judged_serially(reader: LedgerReader) -> Iterator[Iterator[Chapter]]:
    """On a LevelDB that is deleted afterwards."""
    with (
        TemporaryDirectory(prefix="eovkit-") as scratch,
        LevelDbStore(Path(scratch) / "state") as store,
        closing(judged(reader, lambda blocks: validate(blocks, store, reader.chain.codec))) as chapters,
    ):
        yield chapters


def beyond_the_rules(record: Record, outcome: BlockOutcome) -> str:
    """Why a block cannot be judged, if it cannot. The state after it is then unknown as well."""
    for slot, verdict in enumerate(outcome.verdicts):
        if isinstance(verdict.cause, Unsupported):
            return f"at transaction {record.block.number}:{slot}, {verdict.cause.reason}"
        if verdict.admitted and record.codes[slot : slot + 1] == bytes([Code.INVALID_WRITESET]):
            return f"transaction {record.block.number}:{slot} is INVALID_WRITESET, which only CouchDB gives"
    return ""
