"""Validates a real ledger again from genesis, and compares the result with what it records."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeAlias

from eovkit.drivers.engines import Engine, validate
from eovkit.forensics.audit.report import AuditReport, BlockReport, Finding, TransactionReport
from eovkit.forensics.audit.signatures import prechecked
from eovkit.forensics.audit.sparse_peers import DEFAULT_PEERS, SparseAudit
from eovkit.forensics.judging import Validate, judged
from eovkit.forensics.reading import Progress, Record, no_progress, opened_ledger
from eovkit.forensics.text import CODE_NAMES, describe_cause
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import StateStore
from eovkit.ledger.verdict import BlockOutcome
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
    auditor = Auditor(report := AuditReport(), on_block)
    with ExitStack() as stack:
        source = stack.enter_context(opened_ledger(ledger, channel))
        scratch, reader = (
            Path(stack.enter_context(TemporaryDirectory(prefix="eovkit-"))),
            source.reader(on_progress),
        )
        run: Validate
        records: Iterable[Record] = reader
        if engine == "sparse":
            sparse = SparseAudit(source, reader.chain.codec, peers, seed or 0, scratch)
            run = partial(stack.enter_context(closing(sparse)).validate, total=store, report=report)
        else:
            store = stack.enter_context(LevelDbStore(scratch / "state")) if store is None else store
            run = partial(validate, store=store, codec=reader.chain.codec, engine=engine, seed=seed)
            # Not for sparse peers, which store what they defer, and each check their own share.
            records = stack.enter_context(closing(prechecked(reader)))
        for record, outcome, unjudged in stack.enter_context(closing(judged(records, run))):
            if outcome:
                auditor.compare(record, outcome)
            else:
                report.unjudged = unjudged
                auditor.emit(record, None, None)

    report.channel, report.copies, report.unread = reader.channel, reader.copies.extents, reader.copies.unread
    report.signed_blocks = reader.chain.signed_blocks
    report.unchecked_signatures = reader.chain.unchecked_signatures
    report.checked_updates = reader.chain.checked_updates
    report.unchecked_updates = list(reader.chain.unchecked_updates)
    for message, last_good in reader.copies.damage:
        report.note(Finding("damage", last_good + 1, f"{message}. The last good block is {last_good}."))
    return report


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
                    f"{CODE_NAMES[recorded]}, but the rules give {verdict.code.name}{why}"
                )
                findings.append(Finding("code", number, message + record.origin))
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
                findings.append(Finding("commit-hash", number, message + record.origin))
            self.diverged = differs
        report.judged_blocks += 1
        report.counts.update([CODE_NAMES[code] for code in codes])
        self.emit(record, codes, self.commit_hash.hex(), findings)

    def emit(
        self, record: Record, codes: Sequence[Code] | None, digest: str | None, findings: Sequence[Finding] = ()
    ) -> None:
        report, block = self.report, record.block
        for finding in [*(Finding("chain", block.number, problem) for problem in record.problems), *findings]:
            report.note(finding)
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
        self.on_block(BlockReport(block.number, digest, txs))
