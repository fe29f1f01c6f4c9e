"""The flags of the commands that run or use a live network."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eovkit.cli.output import run

commands = typer.Typer()
net = typer.Typer(no_args_is_help=True, help="A local network of orderers and peers.")
admin = typer.Typer(no_args_is_help=True, help="See and change which sparse peer holds which contracts.")

Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Config = Annotated[Path, Argument(metavar="CONFIG", help="The node's TOML file.")]
UntilEof = Annotated[bool, Option("--until-eof", help="Stop when standard input closes.")]
Channel = Annotated[str | None, Option(help="Another channel than the connection's.")]
Admin = Annotated[Path, Argument(metavar="ADMIN", help="An organisation's folder, or its admin.json.")]
Donor = Annotated[str, Option("--from", metavar="PEER", help="The peer that gives the contracts up.")]
Heir = Annotated[str, Option("--to", metavar="PEER", help="The peer that takes them.")]


class Engine(StrEnum):
    serial = "serial"
    pipelined = "pipelined"
    sparse = "sparse"


Orderers = Annotated[int | None, Option(help="3 by default.")]
Orgs = Annotated[int | None, Option(help="2 by default.")]
Peers = Annotated[int | None, Option(help="Per organisation: 1 by default, or 2 if sparse.")]
Policies = Annotated[
    list[str] | None, Option("--policy", metavar="[CONTRACT=]POLICY", help="By default, a majority endorses.")
]
BlockSize = Annotated[int | None, Option(help="The most transactions in a block: 100 by default.")]
BlockSeconds = Annotated[float | None, Option("--block-timeout", help="In seconds: 0.1 by default.")]
Engines = Annotated[
    list[Engine] | None,
    Option("--engine", case_sensitive=False, help="Serial by default. Repeat it per organisation."),
]
CouchDb = Annotated[
    str | None,
    Option(metavar="URL", help="Keep state in CouchDB, at http://USER@HOST:PORT. Set EOVKIT_COUCHDB_PASSWORD."),
]
PasswordFile = Annotated[Path | None, Option(metavar="FILE", help="Read CouchDB's password from here instead.")]
Tuning = Annotated[list[str] | None, Option("--set", metavar="NAME=NUMBER", help="A peer's tuning setting.")]


@commands.command()
def peer(config: Config, until_eof: UntilEof = False) -> None:
    """Run a peer."""
    run("nodes", "peer", False, config, until_eof)


@commands.command()
def orderer(config: Config, until_eof: UntilEof = False) -> None:
    """Run an orderer."""
    run("nodes", "orderer", False, config, until_eof)


@commands.command()
def call(
    connection: Annotated[Path, Argument(metavar="NETWORK", help="A network's folder, or a connection.json.")],
    contract: str,
    arguments: Annotated[list[str], Argument(metavar="FUNCTION [ARGUMENT]...")],
    query: Annotated[bool, Option("--query", help="Only evaluate it: submit nothing.")] = False,
    timeout: Annotated[float, Option(min=0.1, max=7200, help="Seconds to wait for each answer.")] = 30,
    channel: Channel = None,
    json: Json = False,
) -> None:
    """Call a contract, and wait for the transaction's code. Put -- before an argument such as -3."""
    run("calls", "call", json, connection, channel, timeout, query, contract, arguments)


@net.command()
def up(
    folder: Annotated[Path, Option("--dir", metavar="DIR", help="A new folder, or a network to start again.")],
    orderers: Orderers = None,
    orgs: Orgs = None,
    peers: Peers = None,
    committers: Annotated[int | None, Option(help="More peers per organisation, which do not endorse.")] = None,
    spares: Annotated[int | None, Option(help="More sparse peers, which wait for a split.")] = None,
    channels: Annotated[list[str] | None, Option("--channel", help="Repeat it for several.")] = None,
    contracts: Annotated[
        list[str] | None, Option("--contract", metavar="[NAME=]MODULE", help="Add your own.")
    ] = None,
    policies: Policies = None,
    block_size: BlockSize = None,
    block_seconds: BlockSeconds = None,
    engines: Engines = None,
    filters: Annotated[
        list[str] | None,
        Option(
            "--filter", metavar="CONTRACT,...", help="Repeat it per sparse peer. The last also takes the rest."
        ),
    ] = None,
    full_blocks: Annotated[
        bool, Option("--full-blocks", help="Send sparse peers whole blocks, in Fabric's format.")
    ] = False,
    couchdb: CouchDb = None,
    couchdb_password_file: PasswordFile = None,
    tuning: Tuning = None,
    event_logs: Annotated[
        bool, Option("--event-logs", help="Have each node write events.jsonl, for check-log.")
    ] = False,
    host: Annotated[str | None, Option(help="The address to listen on: 127.0.0.1 by default.")] = None,
    json: Json = False,
) -> None:
    """Make a network and run it in the foreground. It prints `ready`, and Ctrl-C stops it."""
    options = {name: value for name, value in locals().items() if name not in ("folder", "json")}
    run("network", "up", json, folder, options | {"engines": [engine.value for engine in engines or ()] or None})


@admin.command()
def filters(connection: Admin, channel: Channel = None, json: Json = False) -> None:
    """List the organisation's sparse peers, with their filters."""
    run("calls", "filters", json, connection, channel)


@admin.command()
def split(
    connection: Admin, contracts: list[str], donor: Donor, heir: Heir, channel: Channel = None, json: Json = False
) -> None:
    """Move some of a peer's contracts to another, by snapshot."""
    run("calls", "move", json, connection, channel, donor, heir, contracts)


@admin.command()
def merge(connection: Admin, donor: Donor, heir: Heir, channel: Channel = None, json: Json = False) -> None:
    """Move all of a peer's contracts to another."""
    run("calls", "move", json, connection, channel, donor, heir, [])
