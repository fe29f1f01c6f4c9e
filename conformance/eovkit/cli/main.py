"""The `eovkit` command. Each subcommand imports its code only when it runs."""

import atexit
import gc
import signal
import sys
from enum import StrEnum
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eovkit.cli import experiments, forensics, live, suite
from eovkit.cli.forensics import Channel, Spec
from eovkit.cli.live import Engine, Json
from eovkit.cli.output import run
from eovkit.cli.suite import Junit

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 all as expected, 1 a finding, 2 unusable input, 3 a tool is missing or failed.",
)

Names = Annotated[list[str] | None, Argument(metavar="[MODEL]...", show_default=False)]


class Checker(StrEnum):
    tlc = "tlc"
    apalache = "apalache"


def show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"eovkit {version('eovkit')}")
        raise typer.Exit


@app.callback()
def eovkit(
    version: Annotated[bool, Option("--version", callback=show_version, help="Print the version.")] = False,
) -> None:
    """The executable specification of Hyperledger Fabric's execute-order-validate protocol."""


@app.command()
def verify(
    every_model: Annotated[bool, Option("--all", help="Check every quick model, not two per area.")] = False,
    json: Json = False,
) -> None:
    """Check models, replay their traces and audit a real ledger. Start here."""
    run("verify", "verify", json, every_model)


@app.command()
def check(
    names: Names = None,
    checker: Annotated[Checker, Option(case_sensitive=False, help="The model checker.")] = Checker.tlc,
    deep: Annotated[bool, Option("--deep", help="Add the larger scopes.")] = False,
    spec: Spec = None,
    junit: Junit = None,
    json: Json = False,
) -> None:
    """Model-check all the quick models, or those named."""
    run("models", "check", json, names or [], checker.value, deep, spec, junit)


@app.command()
def models(spec: Spec = None, json: Json = False) -> None:
    """List the models, with the outcome that each must have."""
    run("models", "list_models", json, spec)


@app.command()
def specs(folder: Annotated[Path, Argument(metavar="DIR")], json: Json = False) -> None:
    """Copy the TLA+ specs into a new folder, to edit them."""
    run("models", "copy_specs", json, folder)


@app.command()
def traces(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the *.itf.json files.")],
    names: Names = None,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Picks the random walks.")] = 0,
    count: Annotated[int | None, Option(min=1, max=100_000, help="Traces per passing model.")] = None,
    spec: Spec = None,
    json: Json = False,
) -> None:
    """Write traces: counterexamples, random walks and tours of every transition."""
    run("traces", "write", json, names or [], out, seed, count, spec)


@app.command()
def replay(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Trace files, or folders of them.")],
    variant: Annotated[
        str | None, Option(metavar="NAME", help="Play on this wrong variant, or on your own MODULE:NAME.")
    ] = None,
    json: Json = False,
) -> None:
    """Replay traces on the Python reference, comparing its state after every step."""
    run("traces", "replay", json, paths, variant)


@app.command()
def audit(
    ledger: Annotated[
        Path | None,
        Argument(help="A block file or a fetched block, or a folder or archive that holds any."),
    ] = None,
    peer: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read a running peer instead, through Deliver.")
    ] = None,
    connection: Annotated[
        Path, Option(metavar="FILE", help="For --peer: the channel, identity and TLS authority.")
    ] = Path("connection.json"),
    engine: Annotated[
        Engine | None,
        Option(case_sensitive=False, help="The validator: serial, unless there are peers or a seed."),
    ] = None,
    seed: Annotated[
        int | None, Option(help="Picks a repeatable schedule for the pipeline or the sparse peers.")
    ] = None,
    peers: Annotated[int | None, Option(help="How many sparse peers share the contracts: 3 by default.")] = None,
    channel: Channel = None,
    json: Json = False,
) -> None:
    """Validate a real ledger again from genesis, and compare with what it records."""
    engine = engine or (
        Engine.sparse if peers is not None else Engine.serial if seed is None else Engine.pipelined
    )
    run("audit", "audit", json, ledger, peer, connection, engine.value, seed, peers, channel)


@app.command("check-log")
def check_log(
    paths: Annotated[list[Path], Argument(metavar="LOG...", help="Event logs, or folders of *.jsonl files.")],
    json: Json = False,
) -> None:
    """Have TLC decide whether the specs allow what nodes' event logs say they did."""
    run("check_log", "check_log", json, paths)


@app.command()
def doctor(json: Json = False) -> None:
    """Say which tools are found, and how to get the rest."""
    run("doctor", "doctor", json)


app.add_typer(forensics.commands)
app.add_typer(suite.commands)
app.add_typer(live.commands)
app.add_typer(experiments.commands)
app.add_typer(live.net, name="net")
app.add_typer(live.admin, name="admin")


def main() -> None:
    # A thread that has checked a signature would otherwise wait 5 ms to run Python again.
    sys.setswitchinterval(0.0002)
    # A block is tens of thousands of objects without cycles, which the collector need not keep visiting.
    gc.set_threshold(50_000)
    # Nor need it search all the modules for cycles on the way out.
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Leave by an exception, so that scratch folders are removed and TLC is stopped.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    app()
