"""A ledger's view: its blocks over time, each invalid transaction with its cause, its hot keys and its state."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import median_low

from msgspec.structs import asdict

from eovkit.forensics.advise.contention import Contention, HotSpot
from eovkit.forensics.audit import JudgedBlock
from eovkit.forensics.explain.explanation import Line, lines_of
from eovkit.forensics.explain.history import LedgerHistory, Moment, scratch_database
from eovkit.forensics.explain.reasons import explanation_of, party_of
from eovkit.forensics.index.chain import opened_chain
from eovkit.forensics.reading import Progress
from eovkit.forensics.reading.peers import Ledger
from eovkit.forensics.text import function_text, key_text, one_line, plural, printable, range_text, time_text
from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Read, Transaction
from eovkit.viewer.page import View
from eovkit.viewer.state import state_tab

MAX_TRANSACTIONS, MAX_OPERATIONS = 500_000, 50
_FAILURES_PRINTED, _PROBLEMS_NOTED, _LEFT_OUT_NOTED = 20, 3, 20
_HOT_SHOWN, _HOT_PRINTED = 25, 5
_NO_CODE = "no recorded code"


class Texts(dict[str, int]):
    """Numbers each distinct text, so that the page holds it once."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


class Table:
    """The page's data. ledger.js reads each row by position."""

    def __init__(self, contention: Contention) -> None:
        self.contention = contention
        self.texts = Texts({"": 0})
        self.blocks: list[tuple[int, int, str | None]] = []
        self.rows: list[tuple[object, ...]] = []
        self.counts: Counter[str] = Counter()
        self.failures: list[str] = []
        self.misrecorded: list[str] = []

    def add(self, moment: Moment, block: JudgedBlock, past: LedgerHistory) -> None:
        texts, party, lines, winner = self.texts, party_of(moment.actor), list[Line](), None
        cause, about = None, ""
        code, call = party.code or _NO_CODE, function_text(party.contract, party.function)
        call = "a config" if moment.transaction.is_config else call
        if objection := block.objections.get(slot := moment.actor.position.slot):
            lines.append(Line("Recorded", f"wrongly: {printable(objection)}"))
        elif moment.recorded not in (None, party.code):
            lines.append(Line("Recorded", f"as {moment.recorded}, which is not what the rules give"))
        if lines:
            self.misrecorded.append(party.position)
        if reason := block.taken.get(slot):
            lines.append(Line("Unchecked", f"in part, and so taken as recorded: {printable(reason)}"))
        if party.code != "VALID":
            explanation = explanation_of(moment, past)
            lines += lines_of(explanation)
            winner = explanation.cause and explanation.cause.winner
            if cause := explanation.cause:
                about = f"{one_line(cause.contract or '')} {cause.key_text or ''}".strip()
            if cause and len(self.failures) < _FAILURES_PRINTED:
                self.failures.append(
                    f"  {party.position:<9} {code:<28} {about}{f', against {winner}' if winner else ''}"
                )
        self.counts[code] += 1
        self.contention.add(moment.transaction, party, cause)
        named = (one_line(party.tx_id), texts[code], texts[call], texts[one_line(party.creator)])
        operations = [texts[text] for operation in operations_of(moment.transaction) for text in operation]
        told = [texts[text or ""] for line in lines for text in line]
        self.rows.append((*named, operations, told, texts[winner or ""], texts[about]))


def operations_of(transaction: Transaction) -> Iterator[tuple[str, str, str]]:
    """What is done, to what, and the version read."""

    def every_one() -> Iterator[tuple[str, str, str]]:
        for read in transaction.reads:
            if isinstance(read, Read):
                yield "get", f"{one_line(read.namespace)} {key_text(read.key)}", str(read.version or "absent")
            else:
                yield "range", f"{one_line(read.namespace)} {range_text(read)}", ""
        for key, value in transaction.writes.items():
            yield "put" if value else "delete", f"{one_line(key.namespace)} {key_text(key)}".strip(), ""
        yield from (
            ("set policy", f"{one_line(key.namespace)} {key_text(key)}", "") for key in transaction.policies
        )

    yield from islice(every_one(), MAX_OPERATIONS)
    if (more := len(transaction.reads) + len(transaction.writes) + len(transaction.policies) - MAX_OPERATIONS) > 0:
        yield "", f"and {more:,} more, which search does not see", ""


def hot_name(spot: HotSpot) -> str:
    return f"{one_line(spot.contract)} {spot.text}".strip()


def hot_lines(spots: list[HotSpot]) -> list[str]:
    contended = sorted((spot for spot in spots if spot.conflicts), key=lambda spot: -spot.conflicts)
    lines = [f"  {plural(spot.conflicts, 'conflict'):>17}  {hot_name(spot)}" for spot in contended[:_HOT_PRINTED]]
    return ["", "Hot keys and ranges:", *lines] if lines else []


def ledger_view(
    ledger: Ledger,
    *,
    channel: str | None,
    snapshot: Path | str | None,
    index: Path | str | None,
    state: Path | str | None,
    password_file: Path | None,
    on_progress: Progress,
) -> View:
    notes, unjudged, taken = list[str](), "", Counter[str]()
    # A state is read before the blocks, or a running peer's could be ahead of them.
    tab = state_tab(
        ledger,
        channel=channel,
        snapshot=snapshot,
        index=index,
        state=state,
        password_file=password_file,
        on_progress=on_progress,
    )
    with (
        opened_chain(ledger, channel=channel, snapshot=snapshot, index=index, on_progress=on_progress) as chain,
        closing(scratch_database()) as scratch,
    ):
        if chain.holds_more_than(MAX_TRANSACTIONS):
            raise InputError(
                f"{ledger}: a page holds at most {MAX_TRANSACTIONS:,} transactions. Name one of its files"
            )
        table = Table(Contention(scratch))
        for block in chain.blocks():
            number, times = block.record.block.number, []
            for moment in chain.past.moments(block):
                table.add(moment, block, chain.past)
                times.append(moment.actor.call.time)
            table.blocks.append((number, len(times), time_text(median_low(times or [0]))))
            notes += [f"In block {number}, {one}." for one in block.record.problems]
            taken.update(() if block.unjudged else block.taken.values())
            if block.unjudged and not unjudged:
                unjudged = f"From block {number} on, codes are as recorded, because {block.unjudged}."
            elif block.taken and not unjudged:
                reason = min(block.taken.values())
                unjudged = f"Some checks are taken as recorded, first in block {number}, because {reason}."
        account = chain.finish()
        hot = {kind: table.contention.hottest(_HOT_SHOWN, kind == "ranges") for kind in ("keys", "ranges")}
    if not table.rows:
        raise InputError(f"{ledger}: its blocks hold no transaction")
    left_out = [f"Damaged: {damage.message}." for damage in account.damage]
    left_out += [f"Not read: {one.file}: {one.reason}." for one in account.unread]
    if account.has_rivals:
        left_out.append("Some block is there twice, or out of order, and only one is shown. `audit` says which.")
    notes = [
        unjudged,
        *(
            f"Taken as recorded in some part: {plural(n, 'code')}, because {why}."
            for why, n in taken.most_common(3)
        ),
        *notes[:_PROBLEMS_NOTED],
        *left_out[:_LEFT_OUT_NOTED],
    ]
    if wrong := table.misrecorded:
        notes.append(f"Recorded against the rules: {plural(len(wrong), 'code')}, the first at {wrong[0]}.")
    if chain.misrecorded and chain.misrecorded.slot is None:
        notes.append(f"Recorded against the rules: {chain.misrecorded.message}.")
    notes = [printable(note) for note in notes if note]

    title = f"Channel {one_line(chain.channel)}"
    extent = f"Blocks {table.blocks[0][0]} to {table.blocks[-1][0]}, {plural(len(table.rows), 'transaction')}"
    counts = table.counts.most_common()
    data: dict[str, object] = {
        "title": title,
        "extent": extent,
        "notes": notes,
        "counts": counts,
        "blocks": table.blocks,
    }
    lines = [f"{title}. {extent}", *notes, "", *(f"  {code:<30} {count:>9,}" for code, count in counts)]
    lines += ["", "The first that fail:", *table.failures] if table.failures else []
    lines += hot_lines([*hot["keys"], *hot["ranges"]])
    data["hot"] = {
        kind: [asdict(spot) | {"key": None, "name": hot_name(spot)} for spot in hot[kind]] for kind in hot
    }
    data["state"] = tab
    lines += ["", *tab.lines()]
    return View(
        title,
        data | {"texts": list(table.texts), "rows": table.rows},
        ["ledger.css", "timeline.js", "ledger.js"],
        lines,
        left_out=list(dict.fromkeys([*left_out, *tab.left_out])),
    )
