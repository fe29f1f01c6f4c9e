"""The `eovkit` command, and the list of its subcommands.

Each subcommand is one function: its parameters are the flags, its docstring is the help, and it returns the exit
status. It imports the code that does the work only when it runs, so that `eovkit --help` starts at once.
"""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated

import typer
from typer import Option

from eovkit.cli.check import check
from eovkit.cli.experiments import bench, reproduce
from eovkit.cli.ledgers.advise import advise
from eovkit.cli.ledgers.audit import audit
from eovkit.cli.ledgers.diff import diff
from eovkit.cli.ledgers.explain import explain
from eovkit.cli.ledgers.history import history
from eovkit.cli.network import call, filters, merge, orderer, peer, split, up
from eovkit.cli.output import exiting
from eovkit.cli.specs import check_log, doctor, models, replay, specs, traces
from eovkit.cli.suite import adapter, check_store, conform
from eovkit.cli.verify import verify
from eovkit.cli.view import view

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 all as expected, 1 a finding, 2 unusable input, 3 a tool is missing or failed.",
)
net = typer.Typer(no_args_is_help=True, help="A local network of orderers and peers.")
admin = typer.Typer(no_args_is_help=True, help="See and change which sparse peer holds which contracts.")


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


def add(group: typer.Typer, *commands: Callable[..., int]) -> None:
    for command in commands:
        group.command(command.__name__.replace("_", "-"))(exiting(command))


add(app, verify, check, models, specs, traces, replay, audit, check_log, doctor)
add(app, explain, history, diff, advise, view)
add(app, conform, check_store, adapter, peer, orderer, call, bench, reproduce)
add(net, up)
add(admin, filters, split, merge)
app.add_typer(net, name="net")
app.add_typer(admin, name="admin")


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
    # Typer would first build the flags of every command, which takes longer than a question with an index.
    commands = app.registered_commands
    app.registered_commands = [one for one in commands if [one.name] == sys.argv[1:2]] or commands
    app()
