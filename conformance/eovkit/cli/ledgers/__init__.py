"""What the commands that examine a real ledger share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, Annotated

from typer import Option

from eovkit.cli.output import (
    AS_EXPECTED,
    FINDING,
    UNUSABLE_INPUT,
    note,
    say,
)
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.forensics.explain.explanation import Line
    from eovkit.forensics.reading.peers import Peer
    from eovkit.forensics.reading.search import Unread

Channel = Annotated[str | None, Option(help="Which channel, where the directory holds several.")]
PeerAddress = Annotated[
    str | None, Option(metavar="ADDRESS", help="Read a running peer instead, through Deliver.")
]
Connection = Annotated[Path, Option(metavar="FILE", help="For --peer: the channel, identity and TLS authority.")]
SnapshotFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Start from this Fabric snapshot, and not from genesis.")
]
IndexFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Keep the state and an index here, and validate only new blocks.")
]
VariantName = Annotated[
    str | None, Option(metavar="MODULE:NAME", help="Judge by this variant, and not by Fabric's rules.")
]

CONNECTION = Path("connection.json")

_UNREAD_SHOWN, _WIDTH = 20, 100


def ledger_named(path: Path | str | None, peer: str | None, connection: Path) -> Path | Peer:
    """What the flags name, for `opened_chain` and for all that is built on it."""
    from eovkit.forensics.reading.peers import Peer

    if path is not None and peer is None:
        return Path(path)
    if path is None and peer is not None:
        return Peer(peer, connection)
    raise InputError("give either a LEDGER or --peer ADDRESS")


def columns(lines: Iterable[Line]) -> list[str]:
    """Only our own sentences are wrapped, so that a key or an id can be copied whole."""
    return [
        f"  {'' if index else line.label:<10} {text}"
        for line in lines
        for index, text in enumerate(wrap(line.text, _WIDTH) if line.label in ("Means", "Retry") else [line.text])
    ]


def unread_lines(unread: Sequence[Unread]) -> list[str]:
    lines = [f"Not read: {one.file}: {one.reason}." for one in unread[:_UNREAD_SHOWN]]
    return [*lines, f"Not read in all: {len(unread):,} files."] if unread[_UNREAD_SHOWN:] else lines


def say_variant(variant: str | None, json: bool) -> None:
    """It ends the text of a question that was not answered by Fabric's rules."""
    if variant:
        (note if json else say)(f"Judged by the variant {variant}, and not by Fabric's rules.")


def variant_field(variant: str | None) -> dict[str, object]:
    return {"variant": {"name": variant}} if variant else {}


def ledger_status(*, finding: object, unchecked: object) -> int:
    return FINDING if finding else UNUSABLE_INPUT if unchecked else AS_EXPECTED
