"""The command `diff`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec.structs import asdict
from typer import Argument

from eovkit.cli.ledgers import (
    Channel,
    SnapshotFolder,
    VariantName,
    columns,
    ledger_status,
    say_variant,
    unread_lines,
    variant_field,
)
from eovkit.cli.ledgers.state import PasswordFile, diff_of_states
from eovkit.cli.output import (
    Json,
    print_json,
    progress,
    say,
)
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.forensics.diff import Comparison, Fork

_COMPARED = "A ledger; a state: a snapshot, a LevelDB, or CouchDB's URL; or an endorser's response."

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


def diff(
    a: Annotated[str, Argument(help=_COMPARED)],
    b: Annotated[
        str | None, Argument(help="Another of that kind, unless A is an error or log that holds both.")
    ] = None,
    snapshot: SnapshotFolder = None,
    variant: VariantName = None,
    channel: Channel = None,
    couchdb_password_file: PasswordFile = None,
    json: Json = False,
) -> int:
    """Find where two ledgers part, and which of them follows the rules. Or compare two states or responses."""
    from eovkit.cli.ledgers.responses import report_mismatch
    from eovkit.forensics.diff import SIDES, diff
    from eovkit.forensics.responses import diff_responses
    from eovkit.forensics.state.sources import is_state, require_place

    mismatch = diff_responses(a, b)
    if variant and (mismatch or is_state(a) or is_state(b or a)):
        raise InputError("--variant is for two ledgers")
    if mismatch:
        return report_mismatch(mismatch, json)
    require_place(a)
    if b is None:
        raise InputError("A is no error or log that tells of two responses, so give a second thing to compare")
    require_place(b)
    if is_state(a) or is_state(b):
        if snapshot:
            raise InputError("--snapshot is for two ledgers. To compare a snapshot, give it as A or B")
        return diff_of_states(a, b, channel, couchdb_password_file, json)
    with progress("Comparing") as on_progress:
        comparison = diff(a, b, channel=channel, snapshot=snapshot, variant=variant, on_progress=on_progress)
    extents = (comparison.a, comparison.b)
    unread = [*comparison.a.unread, *comparison.b.unread]
    if json:
        print_json(asdict(comparison) | variant_field(variant))
    else:
        for side, path, extent in zip(SIDES, (a, b), extents, strict=True):
            say(f"{side}: {path}, blocks {extent.first_block} to {extent.last_block}")
            if extent.damage:
                say(f"   Damaged: {extent.damage}")
        verdict = fork_lines(comparison.fork) if comparison.fork else agreement(comparison)
        say("\n".join(["", *verdict, *unread_lines(unread)]))
    say_variant(variant, json)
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
    if fork.kind == "network":
        return ["They belong to different networks: their genesis blocks differ.", *columns(lines), "", fork.why]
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
