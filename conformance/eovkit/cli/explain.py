"""`explain`."""

import re
from collections.abc import Iterable
from pathlib import Path
from textwrap import wrap

from msgspec.structs import asdict

from eovkit.cli.output import AS_EXPECTED, ledger_status, print_json, progress, say, unread_lines
from eovkit.forensics.explain import HOW_TO_FETCH, explain
from eovkit.forensics.explanation import Explanation
from eovkit.forensics.glossary import GLOSSARY, code_named
from eovkit.forensics.telling import Line, call_text, headline, labelled, lines_of, retry_line
from eovkit.forensics.wording import one_line
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError

_WIDTH = 100


def explain_transaction(as_json: bool, ledger: Path, tx: str, channel: str | None) -> int:
    with progress("Validating") as on_progress:
        first, *copies = explanations = explain(ledger, tx, channel=channel, on_progress=on_progress)
    if as_json:
        print_json(asdict(first) | {"copies": copies})
    else:
        say("\n".join(["\n\n".join(map(told, explanations)), *unread_lines(first.unread)]))
    return ledger_status(finding=any(one.disagrees or one.damage for one in explanations), unchecked=first.unread)


def told(explanation: Explanation) -> str:
    who = [Line("Id", one_line(explanation.tx_id)), Line("Call", call_text(explanation))]
    return "\n".join([headline(explanation), *columns([*who, *lines_of(explanation)])])


def columns(lines: Iterable[Line]) -> list[str]:
    """Only our own sentences are wrapped, so that a key or an id can be copied whole."""
    return [
        f"  {'' if index else line.label:<10} {text}"
        for line in lines
        for index, text in enumerate(wrap(line.text, _WIDTH) if line.label in ("Means", "Retry") else [line.text])
    ]


def describe_code(as_json: bool, text: str) -> int:
    if text.upper() not in GLOSSARY and ("/" in text or Path(text[:255]).exists()):
        raise InputError(f"name a transaction in that ledger too: eovkit explain {text} BLOCK:INDEX")
    if re.fullmatch(r"[0-9a-fA-F]{6,}|\d+ *: *\d+", text.strip()):
        how = "To get a block by its number, run `peer channel fetch`" if ":" in text else HOW_TO_FETCH
        raise InputError(f"name the ledger or the block that holds it too: eovkit explain LEDGER {text}. {how}.")
    meaning = GLOSSARY[name := code_named(text)]
    example = example_of(name, meaning.example) if meaning.example else []
    if as_json:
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


def example_of(code: str, vector: str) -> list[str]:
    from eovkit.suite.examples import smallest_example  # slow to import, and only needed here

    return smallest_example(code, vector)
