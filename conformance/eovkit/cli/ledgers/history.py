"""The command `history`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec.structs import asdict
from typer import Argument, Option

from eovkit.cli.ledgers import (
    CONNECTION,
    Channel,
    Connection,
    IndexFolder,
    PeerAddress,
    SnapshotFolder,
    VariantName,
    ledger_named,
    ledger_status,
    say_variant,
    unread_lines,
    variant_field,
)
from eovkit.cli.output import Json, print_json, progress, say
from eovkit.forensics.text import function_text, one_line, plural
from eovkit.ledger.errors import InputError

if TYPE_CHECKING:
    from eovkit.forensics.explain.writes import KeyHistory, Write


def history(
    names: Annotated[
        list[str],
        Argument(
            metavar="LEDGER CONTRACT KEY",
            help="With --peer, no LEDGER. A composite key is written 'car(red, 2)'.",
        ),
    ],
    collection: Annotated[str | None, Option(metavar="NAME", help="KEY is a private key in this one.")] = None,
    peer: PeerAddress = None,
    connection: Connection = CONNECTION,
    snapshot: SnapshotFolder = None,
    variant: VariantName = None,
    index: IndexFolder = None,
    channel: Channel = None,
    json: Json = False,
) -> int:
    """List the writes of one key, with their values."""
    from eovkit.forensics.explain.writes import history

    if len(names) != (2 if peer else 3):
        raise InputError("give LEDGER CONTRACT KEY, or --peer ADDRESS CONTRACT KEY. Quote a key that has spaces")
    with progress("Validating") as on_progress:
        found = history(
            ledger_named(None if peer else names[0], peer, connection),
            *names[-2:],
            collection=collection,
            channel=channel,
            snapshot=snapshot,
            variant=variant,
            index=index,
            on_progress=on_progress,
        )
    if json:
        print_json(asdict(found) | variant_field(variant))
    else:
        say("\n".join(history_lines(found)))
    say_variant(variant, json)
    return ledger_status(finding=found.damage, unchecked=found.unread)


def history_lines(found: KeyHistory) -> list[str]:
    count, blocks = plural(len(found.writes), "write"), f"blocks {found.first_block} to {found.last_block}"
    lines = [f"{one_line(found.contract)} {found.key_text}: {count} in {blocks}"]
    lines += [line for write in found.writes for line in write_lines(write)]
    if not found.writes and not found.collection:
        lines.append("A composite key is written 'car(red, 2)', and a private one needs --collection NAME.")
    lines += [f"Not shown: {text}" for text in found.unknown]
    return [*lines, *([f"Damaged: {found.damage}"] if found.damage else []), *unread_lines(found.unread)]


def write_lines(write: Write) -> list[str]:
    from eovkit.forensics.explain.effects import value_line

    absent = "(purged)" if write.purged else "(deleted)" if write.deleted else "(a value from earlier blocks)"
    what = absent if write.value is None else value_line(write.value, write.encoding)
    what += " (and the key's policy is set)" if write.sets_policy else ""
    call = f"{function_text(write.contract, write.function)}, by {one_line(write.creator) or 'nobody'}"
    call += f", at {write.time}" if write.time else ""
    who = [call, one_line(write.tx_id)] if write.tx_id else ["as the snapshot has it"]
    return ["", f"  {write.position:<10} {what}", *(f"  {'':<10} {line}" for line in who)]
