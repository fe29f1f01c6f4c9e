"""The command `explain`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import asdict
from typer import Argument

from eovkit.cli.ledgers import Channel, columns, ledger_status, unread_lines
from eovkit.cli.output import (
    AS_EXPECTED,
    Json,
    print_json,
    progress,
    say,
)
from eovkit.forensics.text import one_line
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.forensics.explain.explanation import Explanation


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
