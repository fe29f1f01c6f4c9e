"""A comparison of states in words, for the terminal and the ledger's page."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from eovkit.forensics.text import one_line, plural

if TYPE_CHECKING:
    from eovkit.forensics.audit.report import AuditReport
    from eovkit.forensics.state.report import Access, Compared, Difference, Held

NO_STATE = "Only the blocks were checked, not a peer's state: give its data directory, or --state."

KINDS = {
    "missing": ("is missing", "is only in A"),
    "extra": ("should not be there", "is only in B"),
    "value": ("has a wrong value", "has different values"),
    "version": ("has a wrong version", "has different versions"),
    "policy": ("has a wrong key policy", "has different key policies"),
    "private-value": ("has a private value that does not match its hash", ""),
}
"""What is said of a key that differs from the blocks, and of one that differs between two states."""


def summary(compared: Compared) -> str:
    kind = f"a snapshot of {compared.database}" if compared.is_snapshot else compared.database
    named = compared.source if compared.source.startswith(kind) else f"{compared.source} ({kind})"
    return f"{plural(compared.keys, 'key')} at height {compared.height:,}, in {named}"


def state_verdict(report: AuditReport) -> str:
    """It ends an audit's last line."""
    if not (state := report.state):
        is_given = report.finding_counts["store"] or any(one.store == "state" for one in report.stores)
        return "Only the blocks were checked: the state database is empty or damaged." if is_given else NO_STATE
    left_out = ", ".join(map(one_line, state.peers_left_out))
    rest = f" Only the blocks were checked in {left_out}, where no state was found." if left_out else ""
    if state.difference_count:
        return f"The state differs from what the blocks give, in {plural(state.difference_count, 'key')}.{rest}"
    if state.unchecked or report.finding_counts["store"] or rest:
        return f"No key that could be compared differs from what the blocks give.{rest}"
    return "The state is what the blocks give."


def held_text(difference: Difference, held: Held | None, value: str) -> str:
    if not held:
        return "nothing, since it has expired" if difference.expired else "nothing"
    kind = "hash " if difference.collection else "hex " * (held.encoding == "hex")
    policy = (
        f", with the policy {one_line(held.policy)}"
        if held.policy
        else ", with no policy" * (difference.kind == "policy")
    )
    return f"{kind}{one_line(value)} {f'at version {held.version}' if held.version else 'with no version'}{policy}"


def accesses(difference: Difference, most_readers: int) -> Iterator[tuple[str, str, str | None]]:
    """Lines on the last writer and the later readers: a label, a text, and the transaction's position."""
    if writer := difference.last_writer:
        label = "Deleted by" if writer.how == "deleted" else "Written by"
        yield (
            label,
            f"{writer.position} {one_line(writer.tx_id or '(before the first block here)')}",
            writer.position,
        )
    else:
        yield "Written by", "no valid transaction in these blocks", None
    readers = difference.readers[:most_readers]
    for index, reader in enumerate(readers):
        yield "" if index else "Read by", reader_text(reader), reader.position
    if not difference.reader_count:
        yield "Read by", "no later transaction", None
    elif more := difference.reader_count - len(readers):
        yield "", f"and {more:,} more", None


def reader_text(reader: Access) -> str:
    saw = f"saw version {reader.saw}" if reader.saw else "saw it absent"
    return ", ".join(
        filter(None, [reader.position, reader.code, "in a range" if reader.how == "scanned" else saw])
    )
