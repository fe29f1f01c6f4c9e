"""Validates a real ledger again from genesis, and compares the result with what it records."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeAlias

from eovkit.forensics.causes import describe_cause
from eovkit.forensics.reading import LedgerReader, Record
from eovkit.forensics.report import AuditReport, BlockReport, Finding, TransactionReport
from eovkit.forensics.sources import JoinedBlocks, copy_blocks, sparse_folders
from eovkit.forensics.sparse_audit import DEFAULT_PEERS, SparseAudit
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import StateStore
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome, Unsupported
from eovkit.node.engines import Engine, validate
from eovkit.storage.leveldb import LevelDbStore
from eovkit.wire.block_files import find_ledger
from eovkit.wire.codec import FabricCodec
from eovkit.wire.commit_hash import commit_hash

AuditEngine: TypeAlias = Literal[Engine, "sparse"]

_CODE_NAMES = [next((code.name for code in Code if code == byte), str(byte)) for byte in range(256)]


def audit_ledger(
    ledger: Path | str,
    *,
    channel: str | None = None,
    engine: AuditEngine = "serial",
    seed: int | None = None,
    peers: int = DEFAULT_PEERS,
    store: StateStore | None = None,
    on_block: Callable[[BlockReport], None] = lambda block: None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> AuditReport:
    """Audit a block file, a folder of block files or fetched blocks, a node's data directory, or sparse peers'.

    State goes to `store`, which must be empty, or else to a LevelDB that is deleted afterwards.
    The sparse engine spreads the contracts over that many `peers`, and gives `store` the sum of their states.
    `on_progress` hears how many bytes have been read, out of how many.
    """
    if store is not None and store.height:
        raise InputError(f"the store holds {store.height} blocks already, and an audit starts from genesis")
    with TemporaryDirectory(prefix="eovkit-") as name:
        scratch, together = Path(name), JoinedBlocks(sparse_folders(Path(ledger), channel))
        files = (
            [copy_blocks(together, scratch / "joined")] if together.folders else find_ledger(Path(ledger), channel)
        )
        if together.folders and not files[0].stat().st_size:
            raise InputError(
                f"{ledger}: {together.problem or together.lacking or 'its sparse peers have no block'}"
            )
        reader = LedgerReader(files, FabricCodec(), progress_over(files, on_progress))
        report = audit_blocks(reader, channel, engine, seed, peers, store, on_block, scratch)
    if together.problem:
        report.note(Finding("chain", report.last_block + 1, together.problem))
    report.unjudged = report.unjudged or together.lacking or None
    return report


def progress_over(files: Sequence[Path], on_progress: Callable[[int, int], None]) -> Callable[[int], None]:
    done, total = 0, sum(file.stat().st_size for file in files if file.exists())

    def advance(size: int) -> None:
        nonlocal done
        done += size
        on_progress(done, total)

    return advance


def audit_blocks(
    reader: LedgerReader,
    channel: str | None,
    engine: AuditEngine,
    seed: int | None,
    peers: int,
    store: StateStore | None,
    on_block: Callable[[BlockReport], None],
    scratch: Path,
) -> AuditReport:
    files, codec, records = reader.files, reader.chain.codec, iter(reader)
    waiting = deque([next(records)])
    if channel is not None and reader.channel != channel.lower():
        raise InputError(f"{files[0]}: holds the channel {reader.channel}, not {channel}")
    auditor = Auditor(AuditReport(reader.channel, first_block=waiting[0].block.number), on_block)

    def judgeable_blocks() -> Iterator[Block]:
        """The engine looks ahead, so each record waits here for its outcome."""
        for record in chain([waiting.pop()], records):
            waiting.append(record)
            if record.obstacle:
                return
            yield record.block

    with ExitStack() as stack:
        if engine == "sparse":
            sparse = stack.enter_context(closing(SparseAudit(files, codec, peers, seed or 0, scratch)))
            outcomes = sparse.validate(judgeable_blocks(), store, auditor.report)
        else:
            store = stack.enter_context(LevelDbStore(scratch / "state")) if store is None else store
            outcomes = validate(judgeable_blocks(), store, codec, engine=engine, seed=seed)
        for outcome in stack.enter_context(closing(outcomes)):
            if reason := beyond_the_rules(waiting[0], outcome):
                auditor.report.unjudged = reason
                break
            auditor.compare(waiting.popleft(), outcome)
    for record in chain(waiting, records):
        auditor.report.unjudged = auditor.report.unjudged or record.obstacle
        auditor.emit(record, None, None)

    report = auditor.report
    report.signed_blocks = reader.chain.signed_blocks
    report.unchecked_signatures = reader.chain.unchecked_signatures
    if reader.damage:
        message = f"{reader.damage}. The last good block is {report.last_block}."
        report.note(Finding("damage", report.last_block + 1, message))
    return report


def beyond_the_rules(record: Record, outcome: BlockOutcome) -> str:
    """Why a block cannot be judged, if it cannot. The state after it is then unknown as well."""
    for slot, verdict in enumerate(outcome.verdicts):
        if isinstance(verdict.cause, Unsupported):
            return f"at transaction {record.block.number}:{slot}, {verdict.cause.reason}"
        if verdict.admitted and record.codes[slot : slot + 1] == bytes([Code.INVALID_WRITESET]):
            return f"transaction {record.block.number}:{slot} is INVALID_WRITESET, which only CouchDB gives"
    return ""


class Auditor:
    def __init__(self, report: AuditReport, on_block: Callable[[BlockReport], None]) -> None:
        self.report = report
        self.on_block = on_block
        self.commit_hash = b""
        self.diverged = False

    def compare(self, record: Record, outcome: BlockOutcome) -> None:
        report, number, codes = self.report, record.block.number, outcome.codes
        findings = []
        for slot, (verdict, recorded) in enumerate(zip(outcome.verdicts, record.codes, strict=False)):
            report.compared_codes += 1
            if recorded == verdict.alternative:
                codes[slot] = Code(recorded)
            elif recorded != verdict.code:
                why = f": {describe_cause(verdict.cause)}" if verdict.cause else ""
                message = (
                    f"transaction {number}:{slot} ({record.block.transactions[slot].tx_id}) is recorded as "
                    f"{_CODE_NAMES[recorded]}, but the rules give {verdict.code.name}{why}"
                )
                findings.append(Finding("code", number, message))
        if number:
            self.commit_hash = commit_hash(codes, outcome.updates, self.commit_hash)
        if record.commit_hash:
            report.compared_hashes += 1
            differs = record.commit_hash != self.commit_hash
            # Each hash covers the one before, so only the start of a run of differences is news.
            if differs and not self.diverged:
                message = (
                    f"its commit hash is recorded as {record.commit_hash.hex()}, but is {self.commit_hash.hex()}"
                )
                findings.append(Finding("commit-hash", number, message))
            self.diverged = differs
        report.judged_blocks += 1
        report.counts.update([_CODE_NAMES[code] for code in codes])
        self.emit(record, codes, self.commit_hash.hex(), findings)

    def emit(
        self, record: Record, codes: Sequence[Code] | None, digest: str | None, findings: Sequence[Finding] = ()
    ) -> None:
        report, block = self.report, record.block
        for finding in [*(Finding("chain", block.number, problem) for problem in record.problems), *findings]:
            report.note(finding)
        report.last_block = block.number
        report.block_count += 1
        report.transaction_count += len(block.transactions)
        txs = [
            TransactionReport(
                "" if transaction.id_omitted else transaction.tx_id,
                _CODE_NAMES[codes[slot]] if codes else None,
                _CODE_NAMES[record.codes[slot]] if slot < len(record.codes) else None,
            )
            for slot, transaction in enumerate(block.transactions)
        ]
        self.on_block(BlockReport(block.number, digest, txs))
