"""What `audit` and `diff` say of states."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from eovkit.cli.ledgers import ledger_status
from eovkit.cli.output import print_json, say
from eovkit.forensics.state.text import KINDS, accesses, held_text, summary
from eovkit.forensics.text import one_line, plural

if TYPE_CHECKING:
    from eovkit.forensics.audit.report import AuditReport
    from eovkit.forensics.state.report import Difference

StatePlace = Annotated[
    str | None,
    Option(
        "--state",
        metavar="STATE",
        help="Compare this with the blocks: a snapshot's folder, a LevelDB's, or CouchDB at http://USER@HOST:PORT.",
    ),
]
PasswordFile = Annotated[
    Path | None, Option(metavar="FILE", help="Read CouchDB's password from here, not EOVKIT_COUCHDB_PASSWORD.")
]

_DIFFERENCES_SHOWN, _READERS_SHOWN, _VALUE_WIDTH = 20, 8, 120


def state_overview(report: AuditReport) -> list[str]:
    lines = []
    for compared in report.state.sources if report.state else ():
        lines.append(f"  {'State':<22} {summary(compared)}")
        private = [
            *[f"{compared.private_values:,} hashed again"] * bool(compared.private_values),
            *[f"{compared.private_documents:,} left out, as CouchDB respells JSON"]
            * bool(compared.private_documents),
        ]
        lines += [f"  {'Private values':<22} {', '.join(private)}"] if private else []
    for store in report.stores:
        if store.blocks is not None and store.height < store.blocks:
            remedy = "Fabric does not rebuild it" if store.store == "private data" else "it catches up at start"
            lag = plural(store.blocks - store.height, "block")
            lines.append(f"  {'Behind':<22} {store.path}, by {lag}: {remedy}")
    if fitting := sum(store.height == store.blocks for store in report.stores):
        lines.append(f"  {'Stores':<22} {fitting:,} of {len(report.stores):,} at the height of their block files")
    return lines


def state_findings(report: AuditReport) -> list[str]:
    lines = [f"Unsound: {finding.message}." for finding in report.findings if finding.kind == "store"]
    if not (state := report.state):
        return lines
    for compared in (one for one in state.sources if one.difference_count):
        own = [difference for difference in state.differences if difference.source == compared.source]
        lines += [*difference_lines(own, compared.difference_count, ("Has", "Should be")), ""]
        lines.append(f"Wrong state: {plural(compared.difference_count, 'key')} in {compared.source}.")
    return [*lines, *(f"Not checked: {what}." for what in state.unchecked)]


def difference_lines(differences: Sequence[Difference], count: int, labels: tuple[str, str]) -> Iterator[str]:
    from eovkit.forensics.state.values import excerpts

    of_two_states = labels[0] != "Has"
    for one in differences[:_DIFFERENCES_SHOWN]:
        yield ""
        yield f"  {f'{one_line(one.contract)} {one.key_text}'.strip()} {KINDS[one.kind][of_two_states]}"
        values = excerpts(*(held.value if held else "" for held in (one.found, one.expected)), width=_VALUE_WIDTH)
        sides = list(zip(labels, (one.found, one.expected), values, strict=True))
        for label, held, value in reversed(sides) if of_two_states else sides:
            yield f"    {label:<12} {held_text(one, held, value)}"
        if not of_two_states:
            yield from (f"    {label:<12} {text}" for label, text, _ in accesses(one, _READERS_SHOWN))
    if more := count - len(differences[:_DIFFERENCES_SHOWN]):
        yield from ("", f"  And {more:,} more. --json lists the first thousand.")


def diff_of_states(a: str, b: str, channel: str | None, password_file: Path | None, json: bool) -> int:
    from eovkit.forensics.state.pairs import diff_states

    found = diff_states(a, b, channel=channel, password_file=password_file)
    if json:
        print_json(found)
    else:
        lines = [f"A: {summary(found.a)}", f"B: {summary(found.b)}"]
        lines += [*difference_lines(found.differences, found.difference_count, ("B has", "A has")), ""]
        lines += [f"Unsound: {problem}." for problem in found.problems]
        lines += [f"Not checked: {what}." for what in found.unchecked]
        if found.result == "forked":
            keys = f" in {plural(found.difference_count, 'key')}" * bool(found.difference_count)
            lines.append(
                f"They differ{keys}. Only the blocks can tell which is right: eovkit audit LEDGER --state STATE"
            )
        elif found.unchecked or found.problems:
            lines.append("No key that could be compared differs.")
        else:
            lines.append("They hold the same values, versions, key policies and private hashes.")
        say("\n".join(lines))
    return ledger_status(finding=found.difference_count or found.problems, unchecked=found.unchecked)
