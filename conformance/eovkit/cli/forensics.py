"""The commands that say why: of a verdict, of a fork, of contention, and in a picture."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eovkit.cli.live import Json
from eovkit.cli.output import run

commands = typer.Typer()

Channel = Annotated[str | None, Option(help="Which channel, where the directory holds several.")]
Spec = Annotated[Path | None, Option(metavar="DIR", help="Use an edited copy of the specs.")]


@commands.command()
def explain(
    subject: Annotated[
        str,
        Argument(metavar="LEDGER|CODE", help="A ledger or a fetched block; or alone, a code's name or number."),
    ],
    tx: Annotated[str | None, Argument(help="BLOCK:INDEX, an id, or its first 6 or more characters.")] = None,
    channel: Channel = None,
    json: Json = False,
) -> None:
    """Say why a transaction got its code, and whether a retry can help. Or describe a code."""
    if tx is None:
        run("explain", "describe_code", json, subject)
    run("explain", "explain_transaction", json, Path(subject), tx, channel)


@commands.command()
def diff(a: Path, b: Path, channel: Channel = None, json: Json = False) -> None:
    """Find where two ledgers part, and which of them follows the rules."""
    run("diff", "compare", json, a, b, channel)


@commands.command()
def advise(
    ledger: Path,
    peers: Annotated[int, Option(help="How many sparse peers to split the contracts over.")] = 3,
    top: Annotated[int, Option(min=1, max=10_000, help="How many hot keys and ranges to list.")] = 10,
    channel: Channel = None,
    json: Json = False,
) -> None:
    """Find a ledger's hot keys, its goodput, and what pipelining and sparse peers could gain."""
    run("advise", "give_advice", json, ledger, peers, top, channel)


@commands.command()
def view(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="A trace, a model's name, event logs or a ledger.")
    ],
    out: Annotated[Path | None, Option("--out", "-o", metavar="FILE.html", help="Write a page, not text.")] = None,
    step: Annotated[int | None, Option(min=0, help="The step to draw as text.")] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Replay a trace on this variant.")] = None,
    spec: Spec = None,
    channel: Channel = None,
    json: Json = False,
) -> None:
    """Draw a trace, a counterexample, a rejected log or a ledger."""
    run("view", "view", json, inputs, out, variant, spec, channel, step)
