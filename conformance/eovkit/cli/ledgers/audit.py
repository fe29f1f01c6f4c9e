"""The command `audit`."""

from __future__ import annotations

from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec.structs import asdict, replace
from typer import Argument, Option

from eovkit.cli.ledgers import (
    CONNECTION,
    Channel,
    Connection,
    IndexFolder,
    PeerAddress,
    SnapshotFolder,
    VariantName,
    ledger_named,
    ledger_status,
    unread_lines,
)
from eovkit.cli.ledgers.state import PasswordFile, StatePlace, state_findings, state_overview
from eovkit.cli.output import (
    Json,
    JsonStream,
    note,
    progress,
    say,
)
from eovkit.forensics.state.text import state_verdict
from eovkit.forensics.text import one_line, plural, printable
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.forensics.audit.report import AuditReport

_FINDINGS_SHOWN, _COPIES_SHOWN, _REASONS_SHOWN = 5, 20, 10


def audit(
    ledger: Annotated[
        Path | None,
        Argument(help="A block file or a fetched block, or a folder or archive that holds any."),
    ] = None,
    state: StatePlace = None,
    couchdb_password_file: PasswordFile = None,
    peer: PeerAddress = None,
    connection: Connection = CONNECTION,
    engine: Annotated[
        Literal["serial", "pipelined", "sparse"] | None,
        Option(case_sensitive=False, help="The validator: serial, unless there are peers or a seed."),
    ] = None,
    seed: Annotated[
        int | None, Option(help="Picks a repeatable schedule for the pipeline or the sparse peers.")
    ] = None,
    peers: Annotated[int | None, Option(help="How many sparse peers share the contracts: 3 by default.")] = None,
    snapshot: SnapshotFolder = None,
    index: IndexFolder = None,
    variant: VariantName = None,
    channel: Channel = None,
    json: Json = False,
) -> int:
    """Validate a real ledger again, from genesis or a snapshot, and compare with what it records."""
    from eovkit.forensics.audit import audit_ledger
    from eovkit.forensics.audit.sparse_peers import DEFAULT_PEERS
    from eovkit.forensics.reading.peers import on_disk

    engine = engine or ("sparse" if peers is not None else "serial" if seed is None else "pipelined")
    if peers is not None and engine != "sparse":
        raise InputError(f"--peers is for the sparse engine, not the {engine} one")
    named = ledger_named(ledger, peer, connection)
    stream = JsonStream("blocks")
    with progress("Auditing") as on_progress, on_disk(named, channel) as path:
        on_block = stream.add if json else lambda block: None
        report = audit_ledger(
            path,
            channel=channel,
            snapshot=snapshot,
            index=index,
            state=state,
            password_file=couchdb_password_file,
            engine=engine,
            seed=seed,
            peers=DEFAULT_PEERS if peers is None else peers,
            variant=variant,
            on_block=on_block,
            on_progress=on_progress,
        )
    if json:
        stream.close(audit_fields(report))
        for line in conclusion(report) if report.variant or not report.agrees else []:
            note(line)
    else:
        say(
            "\n".join(
                [*audit_overview(report), *copies_read(report), *division_of_work(report), "", *conclusion(report)]
            )
        )
    return ledger_status(finding=report.findings, unchecked=not report.agrees)


def audit_fields(report: AuditReport) -> dict[str, object]:
    findings = [replace(finding, message=printable(finding.message)) for finding in report.findings]
    return asdict(replace(report, findings=findings)) | {"goodput": report.goodput, "agrees": report.agrees}


def audit_overview(report: AuditReport) -> list[str]:
    blocks = f"blocks {report.first_block} to {report.last_block}"
    lines = [f"Channel {report.channel}: {blocks}, {plural(report.transaction_count, 'transaction')}", ""]
    for code, count in report.counts.most_common():
        lines.append(f"  {code:<30} {count:>9,} {count / report.counts.total():>7.1%}")
    if report.goodput is not None:
        lines += [f"  Goodput: {report.goodput:.1%} of the judged transactions are valid.", ""]
    ends = {report.first_block: report.first_hash, report.last_block: report.last_hash}
    skipped, taken = report.unchecked_signatures, report.taken_as_recorded.total()
    computed = f"{report.counts.total() - taken:,} computed, {report.compared_codes:,} compared"
    in_part = f", {taken:,} taken as recorded in some part" if taken else ""
    unknown = f", {report.unchecked_hashes:,} not" if report.unchecked_hashes else ""
    database = report.database and f"{report.database.kind}, as the code of {report.database.shown_by} shows"
    if refusable := report.assumed_leveldb:
        database = f"LevelDB is assumed. CouchDB would refuse {plural(refusable, 'transaction')}"
    unchecked = f", not checked on {skipped:,}" if skipped else ""
    return [
        *lines,
        *started_from(report),
        f"  Hash chain             checked for {plural(report.block_count, 'block')}",
        f"  Orderers' signatures   good on {plural(report.signed_blocks, 'block')}{unchecked}",
        f"  Config updates         {report.checked_updates:,} applied again, and authorised",
        f"  Codes                  {computed}{in_part}",
        f"  Commit hashes          {report.compared_hashes:,} compared{unknown}",
        *([f"  State database         {database}"] if database else []),
        *(f"  {f'Hash of block {number}':<22} {digest}" for number, digest in ends.items()),
        *state_overview(report),
    ]


def started_from(report: AuditReport) -> list[str]:
    lines = []
    if snapshot := report.snapshot:
        lines.append(
            f"  Snapshot               of block {snapshot.last_block}, whole, with the hash {snapshot.hash}"
        )
    if report.checked_links:
        lines.append("  Link to the snapshot   bootstrappingSnapshot.info fits the peer's first block")
    return lines


def copies_read(report: AuditReport) -> list[str]:
    if len(report.copies) < 2:
        return []
    lines = ["", f"  Read, and compared where they overlap: {len(report.copies):,} stretches of the chain"]
    for copy in report.copies[:_COPIES_SHOWN]:
        files = f", {copy.files:,} files" if copy.files > 1 else ""
        lines.append(f"  {f'{copy.first_block} to {copy.last_block}':>22} {copy.path}{files}")
    return lines


def division_of_work(report: AuditReport) -> list[str]:
    if report.deferred_share is None:
        return []
    lines = ["", f"  {'Peer':<8} {'Transactions':>12} {'Of all':>7} {'Deferred':>9}   Filter"]
    for peer in report.peers:
        shares = f"{peer.work_share:>7.1%} {peer.deferred_share:>9.1%}"
        lines.append(f"  {peer.name:<8} {peer.transactions:>12,} {shares}   {shorten(printable(peer.filter), 70)}")
    return [
        *lines,
        f"  Some peer deferred {report.deferred_share:.1%} of the transactions, on this simulated schedule.",
    ]


def not_judged(report: AuditReport) -> list[str]:
    lines, reasons = [], report.taken_as_recorded.copy()
    without_state = reasons.pop(report.unjudged or "", 0)
    for reason, count in reasons.most_common(_REASONS_SHOWN):
        lines.append(
            f"Taken as recorded: one check of {plural(count, 'transaction')}, because {one_line(reason)}."
        )
    if len(reasons) > _REASONS_SHOWN:
        lines.append(f"Taken as recorded in all: one check of {reasons.total():,}, for {len(reasons):,} reasons.")
    if report.unjudged:
        skipped = plural(report.block_count - report.judged_blocks, "block")
        lines.append(f"Not judged: the codes of {skipped}, because {report.unjudged}.")
    if without_state:
        checked = "" if report.variant else ", once checked against what those blocks show"
        lines.append(f"Taken as recorded: {plural(without_state, 'transaction')} there{checked}.")
    if report.unjudged and report.checked_links and not report.snapshot:
        lines.append("To judge them in full, give the snapshot that the peer joined from with --snapshot.")
    if count := report.unchecked_hashes:
        lines.append(f"Not checked: {count:,} of the commit hashes, for want of a value or of the hash before.")
    return lines


def conclusion(report: AuditReport) -> list[str]:
    lines = []
    # After one wrong code the states differ, and so may much that follows.
    first_code = next((finding for finding in report.findings if finding.kind == "code"), None)
    of_blocks = [finding for finding in report.findings if finding.kind not in ("state", "store")]
    shown = [finding for finding in of_blocks if finding.kind != "code" or finding is first_code]
    for index, finding in enumerate(shown):
        if finding.kind == "damage":
            lines.append(f"Damaged: {finding.message}")
        elif index < _FINDINGS_SHOWN:
            lines.append(
                f"{'Also' if index else 'First disagreement:'} in block {finding.block}, {finding.message}."
            )
    if report.finding_counts.total() > len(lines) + len(report.findings) - len(of_blocks):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in report.finding_counts.items())
        lines.append(f"Findings in all: {counts}.")
    lines += not_judged(report)
    if report.unchecked_signatures:
        blocks = plural(report.unchecked_signatures, "block")
        lines.append(f"Not checked: the signatures on {blocks}, for want of a configuration that asks for one.")
    if updates := report.unchecked_updates:
        more = f" Nor can {len(updates) - 1:,} more." if updates[1:] else ""
        lines.append(f"Not checked: {updates[0]}.{more}")
    lines += [*unread_lines(report.unread), *state_findings(report)]
    if variant := report.variant:
        idle = f" These parts of it were not run: {', '.join(variant.not_run)}." if variant.not_run else ""
        lines.append(f"Judged by the variant {variant.name}, and not by Fabric's rules.{idle}")
    if not report.agrees:
        lines += [] if report.findings else ["All that could be checked is sound."]
    elif not report.last_block:
        lines.append("There is only the genesis block, and it is sound. No transaction was there to judge.")
    elif report.compared_codes:
        lines.append(f"The ledger agrees with the {'variant' if report.variant else 'rules'}.")
    else:
        lines.append("The chain is sound. It records no codes to compare with, as is usual for an orderer's.")
    return [*lines, state_verdict(report)]
