"""The part of a ledger's view that tells how a peer's state differs from what the blocks give."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from eovkit.forensics.audit import audit_ledger
from eovkit.forensics.audit.report import AuditReport
from eovkit.forensics.reading import Progress, opened_ledger
from eovkit.forensics.reading.peers import Ledger, Peer, on_disk
from eovkit.forensics.state.report import Difference
from eovkit.forensics.state.text import KINDS, NO_STATE, accesses, held_text, state_verdict, summary
from eovkit.forensics.state.values import excerpts
from eovkit.forensics.text import one_line, plural, printable

_READERS_SHOWN, _VALUE_WIDTH, _DIFFERENCES_PRINTED = 20, 180, 20


class DifferingKey(Struct):
    name: str
    """As in a transaction's reads and writes."""
    fault: str
    lines: list[tuple[str, str, str | None]]
    """A label, a text, and the transaction that it links to."""


class StateTab(Struct):
    label: str = "State: not checked"
    tone: str = ""
    summary: list[str] = []
    differences: list[DifferingKey] = []
    left_out: list[str] = []

    def lines(self) -> Iterator[str]:
        yield from self.summary
        yield from (f"  {one.name} {one.fault}" for one in self.differences[:_DIFFERENCES_PRINTED])
        if self.differences[_DIFFERENCES_PRINTED:]:
            yield "  and more, which the page lists"


def state_tab(
    ledger: Ledger,
    *,
    channel: str | None,
    snapshot: Path | str | None,
    index: Path | str | None,
    state: Path | str | None,
    password_file: Path | None,
    on_progress: Progress,
) -> StateTab:
    """It takes an audit, so that is done only where there is a state to compare."""
    if state is None and not has_stores(ledger, channel):
        return StateTab(summary=[NO_STATE])
    with on_disk(ledger, channel) as path:
        report = audit_ledger(
            path,
            channel=channel,
            snapshot=snapshot,
            index=index,
            state=state,
            password_file=password_file,
            on_progress=on_progress,
        )
    return tab_of(report)


def has_stores(ledger: Ledger, channel: str | None) -> bool:
    if isinstance(ledger, Peer):
        return False
    with opened_ledger(ledger, channel) as source:
        return bool(source.found.stores)


def tab_of(report: AuditReport) -> StateTab:
    state = report.state
    unsound = [f"Unsound: {finding.message}." for finding in report.findings if finding.kind == "store"]
    left_out = [f"Not checked: {what}." for what in (state.unchecked if state else ())]
    left_out += [f"Not read: {one.file}: {one.reason}." for one in report.unread]
    lines = [state_verdict(report), *(f"Compared: {summary(one)}." for one in (state.sources if state else ()))]
    tab = StateTab(left_out=left_out)
    if state and state.difference_count:
        tab.label, tab.tone = f"State: {plural(state.difference_count, 'wrong key')}", "bad"
        tab.differences = [differing_key(one, len(state.sources) > 1) for one in state.differences]
        if state.difference_count > len(state.differences):
            lines.append(f"Only the first {len(state.differences):,} are listed.")
    elif unsound:
        tab.label, tab.tone = "State: unsound", "bad"
    elif state:
        tab.label, tab.tone = ("State: checked in part", "") if left_out else ("State: right", "good")
    tab.summary = list(map(printable, [*lines, *unsound, *left_out]))
    return tab


def differing_key(difference: Difference, with_source: bool) -> DifferingKey:
    found, expected = difference.found, difference.expected
    has, due = excerpts(*(held.value if held else "" for held in (found, expected)), width=_VALUE_WIDTH)
    lines = [
        *[("In", one_line(difference.source), None)] * with_source,
        ("Has", held_text(difference, found, has), None),
        ("Should be", held_text(difference, expected, due), None),
        *accesses(difference, _READERS_SHOWN),
    ]
    name = f"{one_line(difference.contract)} {difference.key_text}".strip()
    return DifferingKey(name, KINDS[difference.kind][0], lines)
