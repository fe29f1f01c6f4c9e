"""The commands that examine a real ledger: `audit`, `explain`, `diff` and `advise`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import shorten, wrap
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec.structs import asdict, replace
from typer import Argument, Option

from eovkit.cli.output import (
    AS_EXPECTED,
    FINDING,
    UNUSABLE_INPUT,
    Json,
    JsonStream,
    note,
    print_json,
    progress,
    say,
)
from eovkit.forensics.text import one_line, plural, printable
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.forensics.advise import Advice, Parallelism, Period
    from eovkit.forensics.advise.contention import HotSpot
    from eovkit.forensics.advise.placement import Split
    from eovkit.forensics.audit.report import AuditReport
    from eovkit.forensics.diff import Comparison, Fork
    from eovkit.forensics.explain.explanation import Explanation, Line
    from eovkit.forensics.reading.search import Unread

Channel = Annotated[str | None, Option(help="Which channel, where the directory holds several.")]

_FINDINGS_SHOWN, _COPIES_SHOWN, _UNREAD_SHOWN = 5, 20, 20
_WIDTH, _BAR = 100, 30
_DIFFERENCES = {
    "transaction": "They hold different transactions.",
    "header": "The blocks hold the same transactions, under different headers.",
    "code": "They give one transaction different codes.",
    "commit-hash": "They have different commit hashes.",
}
_JUDGEMENTS = {
    "A": "A follows the rules, and B does not.",
    "B": "B follows the rules, and A does not.",
    "both": "Each follows the rules.",
    "neither": "Neither follows the rules.",
    None: "Which follows the rules cannot be told.",
}


def audit(
    ledger: Annotated[
        Path | None,
        Argument(help="A block file or a fetched block, or a folder or archive that holds any."),
    ] = None,
    peer: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read a running peer instead, through Deliver.")
    ] = None,
    connection: Annotated[
        Path, Option(metavar="FILE", help="For --peer: the channel, identity and TLS authority.")
    ] = Path("connection.json"),
    engine: Annotated[
        Literal["serial", "pipelined", "sparse"] | None,
        Option(case_sensitive=False, help="The validator: serial, unless there are peers or a seed."),
    ] = None,
    seed: Annotated[
        int | None, Option(help="Picks a repeatable schedule for the pipeline or the sparse peers.")
    ] = None,
    peers: Annotated[int | None, Option(help="How many sparse peers share the contracts: 3 by default.")] = None,
    channel: Channel = None,
    json: Json = False,
) -> int:
    """Validate a real ledger again from genesis, and compare with what it records."""
    from eovkit.forensics.audit import audit_ledger
    from eovkit.forensics.audit.sparse_peers import DEFAULT_PEERS

    engine = engine or ("sparse" if peers is not None else "serial" if seed is None else "pipelined")
    if peers is not None and engine != "sparse":
        raise InputError(f"--peers is for the sparse engine, not the {engine} one")
    if (ledger is None) == (peer is None):
        raise InputError("give either a LEDGER or --peer ADDRESS")
    stream = JsonStream("blocks")
    with progress("Auditing") as on_progress, TemporaryDirectory(prefix="eovkit-") as scratch:
        ledger = ledger or download(peer, connection, channel, Path(scratch))
        on_block = stream.add if json else lambda block: None
        report = audit_ledger(
            ledger,
            channel=channel,
            engine=engine,
            seed=seed,
            peers=DEFAULT_PEERS if peers is None else peers,
            on_block=on_block,
            on_progress=on_progress,
        )
    if json:
        stream.close(audit_fields(report))
        for line in conclusion(report) if not report.agrees else []:
            note(line)
    else:
        say(
            "\n".join(
                [*audit_overview(report), *copies_read(report), *division_of_work(report), "", *conclusion(report)]
            )
        )
    return ledger_status(finding=report.findings, unchecked=not report.agrees)


def download(peer: str | None, connection: Path, channel: str | None, folder: Path) -> Path:
    from eovkit.node.rpc.client import Client, load_connection
    from eovkit.wire.blocks import record_of

    settings, path = load_connection(connection, endpoint=peer, channel=channel), folder / "blockfile_000000"
    with closing(Client(settings)) as client, path.open("wb") as file:
        file.writelines(map(record_of, client.blocks()))
    return path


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
    skipped = report.unchecked_signatures
    unchecked = f", not checked on {skipped:,}" if skipped else ""
    return [
        *lines,
        f"  Hash chain             checked for {plural(report.block_count, 'block')}",
        f"  Orderers' signatures   good on {plural(report.signed_blocks, 'block')}{unchecked}",
        f"  Config updates         {report.checked_updates:,} applied again, and authorised",
        f"  Codes                  {report.counts.total():,} computed, {report.compared_codes:,} compared",
        f"  Commit hashes          {report.compared_hashes:,} compared",
        *(f"  {f'Hash of block {number}':<22} {digest}" for number, digest in ends.items()),
    ]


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


def conclusion(report: AuditReport) -> list[str]:
    lines = []
    # After one wrong code the states differ, and so may much that follows.
    first_code = next((finding for finding in report.findings if finding.kind == "code"), None)
    shown = [finding for finding in report.findings if finding.kind != "code" or finding is first_code]
    for index, finding in enumerate(shown):
        if finding.kind == "damage":
            lines.append(f"Damaged: {finding.message}")
        elif index < _FINDINGS_SHOWN:
            lines.append(
                f"{'Also' if index else 'First disagreement:'} in block {finding.block}, {finding.message}."
            )
    if report.finding_counts.total() > len(lines):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in report.finding_counts.items())
        lines.append(f"Findings in all: {counts}.")
    if report.unjudged:
        skipped = plural(report.block_count - report.judged_blocks, "block")
        lines.append(f"Not judged: the codes and commit hashes of {skipped}, because {report.unjudged}.")
    if report.unchecked_signatures:
        blocks = plural(report.unchecked_signatures, "block")
        lines.append(f"Not checked: the signatures on {blocks}, for want of a configuration that asks for one.")
    if updates := report.unchecked_updates:
        more = f" Nor can {len(updates) - 1:,} more." if updates[1:] else ""
        lines.append(f"Not checked: {updates[0]}.{more}")
    lines += unread_lines(report.unread)
    if not report.agrees:
        lines += [] if report.findings else ["All that could be checked is sound."]
    elif not report.last_block:
        lines.append("There is only the genesis block, and it is sound. No transaction was there to judge.")
    elif report.compared_codes:
        lines.append("The ledger agrees with the rules.")
    else:
        lines.append("The chain is sound. It records no codes to compare with, as is usual for an orderer's.")
    return lines


def explain(
    subject: Annotated[
        str,
        Argument(metavar="LEDGER|CODE", help="A ledger or a fetched block; or alone, a code's name or number."),
    ],
    tx: Annotated[str | None, Argument(help="BLOCK:INDEX, an id, or its first 6 or more characters.")] = None,
    channel: Channel = None,
    json: Json = False,
) -> int:
    """Say why a transaction got its code, and whether a retry can help. Or describe a code."""
    from eovkit.forensics.explain import explain

    if tx is None:
        return describe_code(subject, json)
    with progress("Validating") as on_progress:
        first, *copies = explanations = explain(Path(subject), tx, channel=channel, on_progress=on_progress)
    if json:
        print_json(asdict(first) | {"copies": copies})
    else:
        say("\n".join(["\n\n".join(map(told, explanations)), *unread_lines(first.unread)]))
    return ledger_status(finding=any(one.disagrees or one.damage for one in explanations), unchecked=first.unread)


def told(explanation: Explanation) -> str:
    from eovkit.forensics.explain.explanation import Line, call_text, headline, lines_of

    who = [Line("Id", one_line(explanation.tx_id)), Line("Call", call_text(explanation))]
    return "\n".join([headline(explanation), *columns([*who, *lines_of(explanation)])])


def columns(lines: Iterable[Line]) -> list[str]:
    """Only our own sentences are wrapped, so that a key or an id can be copied whole."""
    return [
        f"  {'' if index else line.label:<10} {text}"
        for line in lines
        for index, text in enumerate(wrap(line.text, _WIDTH) if line.label in ("Means", "Retry") else [line.text])
    ]


def describe_code(text: str, json: bool) -> int:
    from eovkit.areas.validation.examples import smallest_example
    from eovkit.forensics.explain import HOW_TO_FETCH
    from eovkit.forensics.explain.explanation import Line, labelled, retry_line
    from eovkit.forensics.explain.glossary import GLOSSARY, code_named

    if text.upper() not in GLOSSARY and ("/" in text or Path(text[:255]).exists()):
        raise InputError(f"name a transaction in that ledger too: eovkit explain {text} BLOCK:INDEX")
    if re.fullmatch(r"[0-9a-fA-F]{6,}|\d+ *: *\d+", text.strip()):
        how = "To get a block by its number, run `peer channel fetch`" if ":" in text else HOW_TO_FETCH
        raise InputError(f"name the ledger or the block that holds it too: eovkit explain LEDGER {text}. {how}.")
    meaning = GLOSSARY[name := code_named(text)]
    example = smallest_example(name, meaning.example) if meaning.example else []
    if json:
        fields = {
            "meaning": meaning.text,
            "retry": meaning.retry,
            "example": example,
            "vector": meaning.example or None,
        }
        print_json({"code": name, "number": Code[name]} | fields)
    else:
        lines = [Line("Means", meaning.text), retry_line(meaning.retry), *labelled("Example", example)]
        say("\n".join([f"{name} ({Code[name].value})", *columns(lines)]))
    return AS_EXPECTED


def diff(a: Path, b: Path, channel: Channel = None, json: Json = False) -> int:
    """Find where two ledgers part, and which of them follows the rules."""
    from eovkit.forensics.diff import SIDES, diff

    with progress("Comparing") as on_progress:
        comparison = diff(a, b, channel=channel, on_progress=on_progress)
    extents = (comparison.a, comparison.b)
    unread = [*comparison.a.unread, *comparison.b.unread]
    if json:
        print_json(comparison)
    else:
        for side, path, extent in zip(SIDES, (a, b), extents, strict=True):
            say(f"{side}: {path}, blocks {extent.first_block} to {extent.last_block}")
            if extent.damage:
                say(f"   Damaged: {extent.damage}")
        verdict = fork_lines(comparison.fork) if comparison.fork else agreement(comparison)
        say("\n".join(["", *verdict, *unread_lines(unread)]))
    return ledger_status(finding=comparison.fork or any(extent.damage for extent in extents), unchecked=unread)


def agreement(comparison: Comparison) -> list[str]:
    count = plural(comparison.compared_blocks, "block")
    if comparison.a.damage or comparison.b.damage:
        return [f"No fork shows in the {count} that could be compared, but the damage may hide one."]
    if comparison.a.unread or comparison.b.unread:
        return [f"No fork shows in the {count} that could be compared, but what was not read may hide one."]
    lines = [f"They agree on the {count} that both hold."]
    if comparison.behind:
        lag = plural(abs(comparison.a.last_block - comparison.b.last_block), "block")
        lines.append(f"{comparison.behind} is {lag} behind, and not forked.")
    return (
        lines
        if comparison.compared_codes
        else [*lines, "No codes were compared, since they do not both record them."]
    )


def fork_lines(fork: Fork) -> list[str]:
    from eovkit.forensics.explain.explanation import Line, details_of

    lines = [Line("A has", fork.a), Line("B has", fork.b)]
    if fork.key_text:
        lines.append(Line("Parts at", f"{one_line(fork.contract or '')} {fork.key_text}".strip()))
    place = f"block {fork.block}" + (f", at transaction {fork.tx}" if fork.tx else "")
    told = [f"They fork in {place}. {_DIFFERENCES[fork.kind]}", *columns(lines), ""]
    if fork.may_be_earlier:
        told.insert(1, "They may have parted earlier: only one of them holds the block before.")
    told.append(f"{_JUDGEMENTS[fork.follows_rules]} {fork.why}")
    if reason := fork.explanation and fork.explanation.cause:
        told += columns([Line("Cause", reason.summary), *details_of(reason)])
    return told


def advise(
    ledger: Path,
    peers: Annotated[int, Option(help="How many sparse peers to split the contracts over.")] = 3,
    top: Annotated[int, Option(min=1, max=10_000, help="How many hot keys and ranges to list.")] = 10,
    channel: Channel = None,
    json: Json = False,
) -> int:
    """Find a ledger's hot keys, its goodput, and what pipelining and sparse peers could gain."""
    from eovkit.forensics.advise import advise

    with progress("Validating") as on_progress:
        advice = advise(ledger, peers=peers, top=top, channel=channel, on_progress=on_progress)
    if json:
        print_json(advice)
    else:
        hot = [hot_spots("keys", advice.hot_keys), hot_spots("ranges", advice.hot_ranges)]
        sections = [advice_overview(advice), *hot, over_time(advice.periods), side_by_side(advice.parallelism)]
        sections += [sharing(advice.split), unread_lines(advice.unread)]
        say("\n\n".join("\n".join(lines) for lines in sections if lines))
    return ledger_status(finding=advice.damage, unchecked=advice.unread)


def advice_overview(advice: Advice) -> list[str]:
    valid = "with no recorded codes" if advice.goodput is None else f"{advice.goodput:.1%} valid"
    lines = [f"Channel {one_line(advice.channel)}: {plural(advice.transactions, 'transaction')}, {valid}"]
    if advice.unjudged:
        lines.append(
            f"From some block on, recorded codes are taken on trust, because {one_line(advice.unjudged)}."
        )
    return [*lines, f"Damaged: {advice.damage}"] if advice.damage else lines


def hot_spots(what: str, spots: list[HotSpot]) -> list[str]:
    lines = [f"Hottest {what}", f"  {'Conflicts':>9} {'Reads':>8} {'Writes' if what == 'keys' else '':>8}"]
    for spot in spots:
        writes = "" if spot.writes is None else f"{spot.writes:,}"
        lines.append(
            f"  {spot.conflicts:>9,} {spot.reads:>8,} {writes:>8}   {one_line(spot.contract)} {spot.text}"
        )
        for one in spot.collisions:
            lines.append(
                f"{'':>34}{one.loser} {f'lost to {one.winner}' if one.winner else 'failed'}: {one.count:,}"
            )
    return lines if spots else []


def over_time(periods: list[Period]) -> list[str]:
    lines = ["Goodput over time", f"  {'Blocks':<19} {'From':<20} {'Transactions':>12} {'Valid':>7}"]
    for period in periods:
        share = "" if period.goodput is None else f"{period.goodput:>7.1%} {'█' * round(period.goodput * _BAR)}"
        blocks = f"{period.first_block} to {period.last_block}"
        lines.append(f"  {blocks:<19} {period.time or '':<20} {period.transactions:>12,} {share}".rstrip())
    return lines


def side_by_side(found: Parallelism) -> list[str]:
    from eovkit.validation.pipeline import DEFAULT_WINDOW

    return [
        "Parallelism, if each transaction takes one step and workers are plenty",
        f"  The critical path goes from {found.first} to {found.last}, and is {found.critical_path:,} long.",
        *(f"    {plural(edges, 'edge')} on {key}" for key, edges in found.keys.items()),
        f"  {found.per_block:>8,.1f} transactions a step, one block at a time",
        f"  {found.pipelined:>8,.1f} pipelined across blocks, with a window of {DEFAULT_WINDOW}",
        f"  {found.unlimited:>8,.1f} with no window",
    ]


def sharing(split: Split) -> list[str]:
    lines = [
        f"A split over {plural(len(split.peers), 'sparse peer')}",
        f"  {'Peer':<8} {'Transactions':>12} {'Of all':>7}",
    ]
    for peer in split.peers:
        held = shorten(", ".join(map(one_line, peer.contracts)), 200) or "no contract"
        lines.append(f"  {peer.name:<8} {peer.transactions:>12,} {peer.share:>7.1%}   {held}")
    crossing = f"{split.cross_peer_share:.1%} of the transactions need several peers' votes."
    return [*lines, f"  The balance is {split.balance:.2f}, where 1 is even. {crossing}"]


def unread_lines(unread: Sequence[Unread]) -> list[str]:
    lines = [f"Not read: {one.file}: {one.reason}." for one in unread[:_UNREAD_SHOWN]]
    return [*lines, f"Not read in all: {len(unread):,} files."] if unread[_UNREAD_SHOWN:] else lines


def ledger_status(*, finding: object, unchecked: object) -> int:
    return FINDING if finding else UNUSABLE_INPUT if unchecked else AS_EXPECTED
