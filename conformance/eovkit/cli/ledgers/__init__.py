"""What the commands that examine a real ledger share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, Annotated

from typer import Option

from eovkit.cli.output import (
    AS_EXPECTED,
    FINDING,
    UNUSABLE_INPUT,
)

if TYPE_CHECKING:
    from eovkit.forensics.explain.explanation import Line
    from eovkit.forensics.reading.search import Unread

Channel = Annotated[str | None, Option(help="Which channel, where the directory holds several.")]

_UNREAD_SHOWN, _WIDTH = 20, 100


def download(peer: str | None, connection: Path, channel: str | None, folder: Path) -> Path:
    from eovkit.node.rpc.client import Client, load_connection
    from eovkit.wire.blocks import record_of

    settings, path = load_connection(connection, endpoint=peer, channel=channel), folder / "blockfile_000000"
    with closing(Client(settings)) as client, path.open("wb") as file:
        file.writelines(map(record_of, client.blocks()))
    return path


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


def ledger_status(*, finding: object, unchecked: object) -> int:
    return FINDING if finding else UNUSABLE_INPUT if unchecked else AS_EXPECTED
