"""The `view` command."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from eovkit.cli.check import Spec
from eovkit.cli.ledgers import CONNECTION, Channel, Connection, IndexFolder, PeerAddress, SnapshotFolder
from eovkit.cli.ledgers.state import PasswordFile, StatePlace
from eovkit.cli.output import (
    AS_EXPECTED,
    UNUSABLE_INPUT,
    Json,
    note,
    print_json,
    progress,
    say,
)
from eovkit.forensics.text import printable
from eovkit.ledger.errors import InputError


def view(
    inputs: Annotated[
        list[str] | None, Argument(metavar="INPUT...", help="A trace, a model's name, event logs or a ledger.")
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", metavar="FILE.html", help="Write a page, not text.")] = None,
    step: Annotated[int | None, Option(min=0, help="The step to draw as text.")] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Replay a trace on this variant.")] = None,
    spec: Spec = None,
    channel: Channel = None,
    peer: PeerAddress = None,
    connection: Connection = CONNECTION,
    snapshot: SnapshotFolder = None,
    index: IndexFolder = None,
    state: StatePlace = None,
    couchdb_password_file: PasswordFile = None,
    json: Json = False,
) -> int:
    """Draw a trace, a counterexample, a rejected log or a ledger."""
    from eovkit.forensics.reading.peers import Peer
    from eovkit.viewer.inputs import view

    if bool(inputs) == (peer is not None):
        raise InputError("give either an INPUT or --peer ADDRESS")
    if out:
        named = [*(inputs or ()), spec, connection, snapshot, index, state, couchdb_password_file]
        require_no_input(out, [Path(one) for one in named if one])
    with progress("reading") as update:
        drawn = view(
            inputs or Peer(str(peer), connection),
            variant=variant,
            spec=spec,
            channel=channel,
            step=step,
            snapshot=snapshot,
            index=index,
            state=state,
            password_file=couchdb_password_file,
            on_progress=update,
        )
    if out:
        try:
            out.write_text(drawn.html(), encoding="utf-8", newline="\n")
        except OSError as error:
            raise InputError(f"{out}: cannot write there: {error.strerror}") from None
    if json:
        fields = {"file": out and printable(str(out)), "kind": drawn.kind, "steps": drawn.steps}
        print_json(fields | {"step": drawn.step, "left_out": list(map(printable, drawn.left_out))})
    elif out:
        say(f"Wrote {out}." + ("" if drawn.step is None else f" It opens at step {drawn.step} of {drawn.steps}."))
    else:
        say(drawn.text())
    for line in drawn.left_out if json or out else ():
        note(line)
    return UNUSABLE_INPUT if drawn.left_out else AS_EXPECTED


def require_no_input(out: Path, inputs: Iterable[Path]) -> None:
    """By any name or link. In a folder of input, only an earlier page may be replaced."""
    if not out.exists():
        return
    for path in inputs:
        files = (file for file in path.rglob("*") if file.suffix.lower() != ".html") if path.is_dir() else [path]
        if any(file.exists() and file.samefile(out) for file in files):
            raise InputError(f"{out}: is part of the input, and would be overwritten. Give -o another name.")
