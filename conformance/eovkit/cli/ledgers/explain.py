"""The command `explain`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import asdict
from typer import Argument

from eovkit.cli.ledgers import (
    CONNECTION,
    Channel,
    Connection,
    IndexFolder,
    PeerAddress,
    SnapshotFolder,
    VariantName,
    columns,
    ledger_named,
    ledger_status,
    say_variant,
    unread_lines,
    variant_field,
)
from eovkit.cli.output import (
    AS_EXPECTED,
    Json,
    print_json,
    progress,
    say,
)
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.forensics.explain.explanation import Explanation, Line

_LISTED = 50
_ACTIONS = {"delete": ", deleted", "set-policy": ", its policy set", "clear-policy": ", its policy cleared"}


def explain(
    subject: Annotated[
        str,
        Argument(
            metavar="LEDGER|CODE",
            help="A ledger or a fetched block; or alone, a code's name or number. With --peer, give only TX.",
        ),
    ],
    tx: Annotated[str | None, Argument(help="BLOCK:INDEX, an id, or its first 6 or more characters.")] = None,
    peer: PeerAddress = None,
    connection: Connection = CONNECTION,
    snapshot: SnapshotFolder = None,
    variant: VariantName = None,
    index: IndexFolder = None,
    channel: Channel = None,
    json: Json = False,
) -> int:
    """Say why a transaction got its code, and whether a retry can help. Or describe a code."""
    from eovkit.forensics.explain import explain

    if tx is None and peer is None:
        return describe_code(subject, json)
    ledger = ledger_named(None if tx is None else subject, peer, connection)
    with progress("Validating") as on_progress:
        first, *copies = explanations = explain(
            ledger,
            subject if tx is None else tx,
            channel=channel,
            snapshot=snapshot,
            variant=variant,
            index=index,
            on_progress=on_progress,
        )
    if json:
        print_json(asdict(first) | {"copies": copies} | variant_field(variant))
    else:
        say("\n".join(["\n\n".join(map(told, explanations)), *unread_lines(first.unread)]))
    say_variant(variant, json)
    return ledger_status(finding=any(one.disagrees or one.damage for one in explanations), unchecked=first.unread)


def told(explanation: Explanation) -> str:
    from eovkit.forensics.explain.explanation import Line, call_text, headline, lines_of

    who = [Line("Id", one_line(explanation.tx_id)), Line("Call", call_text(explanation))]
    return "\n".join([headline(explanation), *columns([*who, *effects(explanation), *lines_of(explanation)])])


def effects(explanation: Explanation) -> Iterator[Line]:
    """Of a valid transaction. Of any other, the cause names what matters."""
    from eovkit.forensics.explain.effects import value_line
    from eovkit.forensics.explain.explanation import labelled

    reads, writes = [], []
    for read in explanation.reads:
        if read.key is not None:
            saw = f"at version {read.version}" if read.version else "as absent"
        else:
            saw = (
                "with its results as a hash" if read.results is None else f"with {plural(read.results, 'result')}"
            )
        reads.append(f"{one_line(read.contract)} {'range ' * (read.key is None)}{read.text}, {saw}")
    for write in explanation.writes:
        what = _ACTIONS[write.action] if write.value is None else f" = {value_line(write.value, write.encoding)}"
        writes.append(f"{one_line(write.contract)} {write.text}{what if write.contract else ''}".lstrip())
    for label, texts in (("Read", reads), ("Wrote", writes)) if explanation.code == "VALID" else ():
        more = [f"... and {len(texts) - _LISTED:,} more, which --json lists"] if texts[_LISTED:] else []
        yield from labelled(label, [*texts[:_LISTED], *more] or ["nothing"])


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
