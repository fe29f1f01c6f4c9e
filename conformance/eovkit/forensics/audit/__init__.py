"""Validates a real ledger again from genesis, and compares the result with what it records.

Each block takes one path, as a stream:

1. It is read and decoded, and its hashes and orderers' signatures are checked (`reading`). That makes a `Record`.
2. The engine validates it (`judged`). That makes a `JudgedBlock`.
3. Its codes and commit hash are compared with the recorded ones (`Auditor`). That makes its `BlockReport`.

A damaged ledger raises no error. What is wrong with a block travels with it, and what is wrong with a file is
in the reader's `Account` at the end. `explain`, `diff` and `advise` share the first two steps.
"""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import asdict, replace

from eovkit.drivers.engines import LOOKAHEAD, Engine, validate
from eovkit.drivers.sparse import SparsePeers
from eovkit.forensics.audit.report import AuditReport, BlockReport, Finding, TransactionReport
from eovkit.forensics.audit.sparse_peers import DEFAULT_PEERS, sparse_peers, with_shares
from eovkit.forensics.reading import Account, LedgerReader, Progress, Record, no_progress, opened_ledger
from eovkit.forensics.text import CODE_NAMES, describe_cause
from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Key, StateStore
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome, Unsupported
from eovkit.storage.state import LevelDbStore
from eovkit.wire.blocks import commit_hash

AuditEngine: TypeAlias = Literal[Engine, "sparse"]


def audit_ledger(
    ledger: Path | str,
    *,
    channel: str | None = None,
    engine: AuditEngine = "serial",
    seed: int | None = None,
    peers: int = DEFAULT_PEERS,
    store: StateStore | None = None,
    on_block: Callable[[BlockReport], None] = lambda block: None,
    on_progress: Progress = no_progress,
) -> AuditReport:
    """Audit every copy of a channel's blocks that a file, a folder or an archive holds.

    State goes to `store`, which must be empty, or else to a LevelDB that is deleted afterwards.
    The sparse engine spreads the contracts over that many `peers`, and gives `store` the sum of their states.
    `on_progress` hears how many bytes have been read, out of how many.
    """
    if store is not None and store.height:
        raise InputError(f"the store holds {store.height} blocks already, and an audit starts from genesis")
    with (
        opened_ledger(ledger, channel) as source,
        sparse_peers(source, peers) if engine == "sparse" else nullcontext(engine) as running,
    ):
        reader, auditor = source.reader(on_progress), Auditor(source.found.channel)
        with closing(judged(reader, reader.codec, running, store, seed)) as blocks:
            for block in blocks:
                on_block(auditor.add(block))
        report = auditor.finish(reader.finish())
        return with_shares(report, running) if isinstance(running, SparsePeers) else report


class JudgedBlock(NamedTuple):
    record: Record
    outcome: BlockOutcome | None
    unjudged: str = ""
    """Why there is no outcome, from some block on."""


def judged(
    records: Iterable[Record],
    codec: Codec,
    engine: Engine | SparsePeers = "serial",
    store: StateStore | None = None,
    seed: int | None = None,
) -> Generator[JudgedBlock, None, None]:
    """Every block in order, with its outcome for as long as the rules can give one."""
    with ExitStack() as stack:
        if store is None and not isinstance(engine, SparsePeers):  # which have their own disks
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="eovkit-")))
            store = stack.enter_context(LevelDbStore(scratch / "state"))
        rest, in_engine = iter(records), deque[Record]()

        def blocks() -> Iterator[Block]:
            for record in rest:
                in_engine.append(record)
                if record.obstacle:
                    return
                yield record.block

        # The serial engine takes one block at a time. The others work on several at once, which is their point.
        lookahead, unjudged, hash_before = 1 if engine == "serial" else LOOKAHEAD, "", b""
        with closing(validate(blocks(), store, codec, engine, seed=seed, lookahead=lookahead)) as outcomes:
            for outcome in outcomes:
                if unjudged := beyond_the_rules(in_engine[0], outcome, hash_before):
                    break
                hash_before = in_engine[0].commit_hash if outcome.block.number else b""
                yield JudgedBlock(in_engine.popleft(), outcome)
        for record in chain(in_engine, rest):
            yield JudgedBlock(record, None, unjudged := unjudged or record.obstacle)


def judged_in_order(reader: LedgerReader) -> AbstractContextManager[Iterator[JudgedBlock]]:
    """For the commands that need one chain. A block that stands after a later one, or twice, is left out."""

    def ascending() -> Iterator[Record]:
        last = -1
        for record in reader:
            if record.block.number > last:
                last = record.block.number
                yield record

    return closing(judged(ascending(), reader.codec))


def beyond_the_rules(record: Record, outcome: BlockOutcome, hash_before: bytes) -> str:
    """Why a block cannot be judged, if it cannot. The state after it is then unknown as well."""
    for slot, verdict in enumerate(outcome.verdicts):
        if isinstance(verdict.cause, Unsupported):
            return f"at transaction {record.block.number}:{slot}, {verdict.cause.reason}"
        recorded, transaction = record.codes[slot : slot + 1], record.block.transactions[slot]
        if transaction.odd_writes and recorded == bytes([Code.NOT_VALIDATED]):
            return (
                f"transaction {record.block.number}:{slot} has odd writes, which an earlier eovkit left unjudged"
            )
        # Only CouchDB gives this code. Where it cannot have, the code is simply wrong.
        if (
            verdict.admitted
            and recorded == bytes([Code.INVALID_WRITESET])
            and any(couchdb_may_refuse(*write) for write in transaction.writes.items())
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


class Auditor:
    """Compares each block with what it records, and adds up the report."""

    def __init__(self, channel: str) -> None:
        self.report = AuditReport(channel)
        self.commit_hash = b""
        self.diverged = False

    def add(self, judged_block: JudgedBlock) -> BlockReport:
        (record, outcome, unjudged), report = judged_block, self.report
        block, codes = record.block, None
        for problem in record.problems:
            report.note(Finding("chain", block.number, problem))
        if outcome:
            codes = self.compare_codes(record, outcome)
            self.compare_commit_hash(record, outcome, codes)
            report.judged_blocks += 1
            report.counts.update([CODE_NAMES[code] for code in codes])
        else:
            report.unjudged = unjudged
        report.last_block, report.last_hash = block.number, record.raw.header_hash().hex()
        if not report.block_count:
            report.first_block, report.first_hash = report.last_block, report.last_hash
        report.block_count += 1
        report.transaction_count += len(block.transactions)
        txs = [
            TransactionReport(
                "" if transaction.id_omitted else transaction.tx_id,
                CODE_NAMES[codes[slot]] if codes else None,
                CODE_NAMES[record.codes[slot]] if slot < len(record.codes) else None,
            )
            for slot, transaction in enumerate(block.transactions)
        ]
        return BlockReport(block.number, self.commit_hash.hex() if outcome else None, txs)

    def compare_codes(self, record: Record, outcome: BlockOutcome) -> list[Code]:
        """Returns the computed codes. Where Fabric may give either of two, the recorded one stands."""
        number, codes = record.block.number, outcome.codes
        for slot, (verdict, recorded) in enumerate(zip(outcome.verdicts, record.codes, strict=False)):
            self.report.compared_codes += 1
            if recorded == verdict.alternative:
                codes[slot] = Code(recorded)
            elif recorded != verdict.code:
                why = f": {describe_cause(verdict.cause)}" if verdict.cause else ""
                message = (
                    f"transaction {number}:{slot} ({record.block.transactions[slot].tx_id}) is recorded as "
                    f"{CODE_NAMES[recorded]}, but the rules give {verdict.code.name}{why}"
                )
                self.report.note(Finding("code", number, message + record.origin))
        return codes

    def compare_commit_hash(self, record: Record, outcome: BlockOutcome, codes: Sequence[Code]) -> None:
        if number := record.block.number:
            self.commit_hash = commit_hash(codes, outcome.updates, self.commit_hash)
        if record.commit_hash:
            self.report.compared_hashes += 1
            differs = record.commit_hash != self.commit_hash
            # Each hash covers the one before, so only the start of a run of differences is news.
            if differs and not self.diverged:
                message = (
                    f"its commit hash is recorded as {record.commit_hash.hex()}, but is {self.commit_hash.hex()}"
                )
                self.report.note(Finding("commit-hash", number, message + record.origin))
            self.diverged = differs

    def finish(self, account: Account) -> AuditReport:
        for message, last_good in account.damage:
            self.report.note(Finding("damage", last_good + 1, f"{message}. The last good block is {last_good}."))
        return replace(self.report, copies=account.copies, unread=account.unread, **asdict(account.checked))
