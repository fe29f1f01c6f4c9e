"""The commands that run a live network, and those that call it."""

from __future__ import annotations

import math
import os
import re
import shlex
import signal
import time
from collections.abc import Iterable
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
from typer import Argument, Option

from eovkit.cli.output import (
    AS_EXPECTED,
    FINDING,
    TOOL_FAILED,
    UNUSABLE_INPUT,
    Json,
    note,
    print_json,
    say,
)
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError, ToolError

if TYPE_CHECKING:
    from eovkit.network.plan import Plan
    from eovkit.network.supervisor import Network
    from eovkit.node.rpc.client import Client

INTERRUPTED = 128 + signal.SIGINT

Value = TypeVar("Value")

_FLAGS = {
    "block_seconds": "block-timeout",
    "channels": "channel",
    "engines": "engine",
    "filters": "filter",
    "policies": "policy",
    "ports": "port",
    "tuning": "set",
    "value_bytes": "record-size",
}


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
NodesVariant = Annotated[
    str | None,
    Option("--variant", metavar="MODULE:NAME", help="Have every node run this variant of the protocol."),
]
StoreName = Annotated[
    str | None,
    Option("--store", metavar="NAME", help="Keep state in `postgres`, or in your own store, MODULE:NAME."),
]
Chaincodes = Annotated[
    list[str] | None, Option("--chaincode", metavar="NAME=HOST:PORT", help="A chaincode that runs as a service.")
]
Tuning = Annotated[list[str] | None, Option("--set", metavar="NAME=NUMBER", help="A peer's tuning setting.")]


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
    chaincodes: Chaincodes = None,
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
    store: StoreName = None,
    variant: NodesVariant = None,
    tuning: Tuning = None,
    event_logs: Annotated[
        bool, Option("--event-logs", help="Have each node write events.jsonl, for check-log.")
    ] = False,
    host: Annotated[str | None, Option(help="The address to listen on: 127.0.0.1 by default.")] = None,
    ports: Annotated[
        list[str] | None,
        Option(
            "--port", metavar="[NODE=]PORT", help="A node's port, or the first for all nodes. 0 takes free ones."
        ),
    ] = None,
    test_network: Annotated[
        bool, Option("--test-network", help="Take the MSP ids and the ports of Fabric's test network.")
    ] = False,
    json: Json = False,
) -> int:
    """Make a network and run it in the foreground. It prints `ready`, and Ctrl-C stops it."""
    options = {name: value for name, value in locals().items() if name not in ("folder", "json")}
    from eovkit.network.supervisor import Network
    from eovkit.node.process import HALTED

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    status: int = INTERRUPTED
    try:
        with closing(Network(folder, plan_from(options))) as network:
            for news in filter(None, [network.news, *network.check_users_code()]):
                note(news)
            note(f"Starting {len(network.members)} nodes. Each logs to its output.log, under {folder}")
            network.up()
            try:
                announce(network, json)
                watch(network)
            finally:
                halted = [name for name, process in network.processes.items() if process.poll() == HALTED]
                status = TOOL_FAILED if halted else AS_EXPECTED
    except KeyboardInterrupt:
        if status == INTERRUPTED:
            note("Stopped, before the network was ready.")
        else:
            note("Stopped." + f" Before that, {', '.join(halted)} had halted." * bool(halted))
    return status


def plan_from(options: dict[str, Any]) -> Plan | None:
    """None if no option is given."""
    from eovkit.network.plan import Plan

    given = {name: value for name, value in options.items() if value is not None and value is not False}
    fields = given | {
        "contracts": by_name("--contract", map(contract, given.get("contracts", ()))),
        "chaincodes": by_name("--chaincode", map(chaincode, given.get("chaincodes", ()))),
        "policies": by_name("--policy", (named(text) or ("", text) for text in given.get("policies", ()))),
        "filters": [text.replace(",", " ").split() for text in given.get("filters", ())],
        "tuning": by_name("--set", map(setting, given.get("tuning", ()))),
    }
    if ports := given.get("ports"):
        fields["ports"] = by_name("--port", map(port, ports), "nodes")
    if engines := given.get("engines"):
        fields["engines"] = list(map(str, engines))
    if password_file := given.get("couchdb_password_file"):
        fields["couchdb_password_file"] = str(password_file.absolute())
    return settings_from(fields, Plan) if given else None


def by_name(flag: str, pairs: Iterable[tuple[str, Value]], kind: str = "contracts") -> dict[str, Value]:
    values: dict[str, Value] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise InputError(f"{flag} gives {name or 'all ' + kind} both {values[name]} and {value}")
    return values


def contract(text: str) -> tuple[str, str]:
    return named(text) or (Path(text).name.removesuffix(".py").rpartition(".")[2], text)


def chaincode(text: str) -> tuple[str, str]:
    if not (pair := named(text)) or ":" not in pair[1]:
        raise InputError(f"--chaincode takes NAME=HOST:PORT, as in basic=127.0.0.1:9999, not {text!r}")
    return pair


def named(text: str) -> tuple[str, str] | None:
    name, equals, value = text.partition("=")
    return (name.strip(), value.strip()) if equals else None


def setting(text: str) -> tuple[str, object]:
    if not (pair := named(text)) or not re.fullmatch(r"[0-9]+(\.[0-9]+)?", pair[1]):
        raise InputError(f"--set takes NAME=NUMBER, not {text!r}")
    return pair[0].lower().replace("-", "_"), float(pair[1]) if "." in pair[1] else int(pair[1])


def port(text: str) -> tuple[str, int]:
    node, number = named(text) or ("", text.strip())
    if not re.fullmatch(r"[0-9]{1,9}", number):
        raise InputError(f"--port takes PORT or NODE=PORT, as in peer1.org1=7051, not {text!r}")
    return node, int(number)


def settings_from(fields: dict[str, Any], kind: type[Value]) -> Value:
    """A wrong value is reported under the name of its flag."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise InputError(re.sub(r"at `\$\.(\w+)[^`]*`", lambda at: f"for {flag(at[1])}", str(error))) from None


def flag(field: str) -> str:
    return f"--{_FLAGS.get(field, field).replace('_', '-')}"


def announce(network: Network, json: bool) -> None:
    from eovkit.network.fabric_files import ENVIRONMENT_FILE

    # The shell's `.` looks for a bare name on PATH.
    connection, environment = (
        str(network.folder / "connection.json"),
        str(network.folder.absolute() / ENVIRONMENT_FILE),
    )
    nodes = [
        {
            "name": name,
            "pid": network.processes[name].pid,
            "address": member.settings.listen,
            "config": str(member.config),
        }
        for name, member in network.members.items()
    ]
    if json:
        print_json({"ready": True, "connection": connection, "environment": environment, "nodes": nodes})
        return
    for node in nodes:
        note(f"  {node['name']:<14} {node['address']:<22} pid {node['pid']}")
    note(f"Try, in another terminal: eovkit call {shlex.quote(str(network.folder))} kv put greeting hello")
    note(f"For Fabric's `peer` command and sample applications: . {shlex.quote(environment)}")
    say("ready")


def watch(network: Network) -> None:
    """The others go on when a node stops, so that its loss can be studied."""
    running = dict(network.processes)
    while running:
        time.sleep(0.2)
        for name, process in list(running.items()):
            if process.poll() is not None:
                config = network.members[name].config
                note(f"{name} has stopped, with status {running.pop(name).returncode}. {network.last_words(name)}")
                note(f"To start it again: eovkit {config.stem} {config}")
    raise ToolError("every node has stopped")


def peer(config: Config, until_eof: UntilEof = False) -> int:
    """Run a peer."""
    from eovkit.node.peer.services import start_peer
    from eovkit.node.process import run_node
    from eovkit.node.settings import PeerSettings, load_settings

    settings = load_settings(config, PeerSettings)
    run_node(lambda: start_peer(settings), until_eof)


def orderer(config: Config, until_eof: UntilEof = False) -> int:
    """Run an orderer."""
    from eovkit.node.orderer.services import start_orderer
    from eovkit.node.process import run_node
    from eovkit.node.settings import OrdererSettings, load_settings

    settings = load_settings(config, OrdererSettings)
    run_node(lambda: start_orderer(settings), until_eof)


def call(
    connection: Annotated[Path, Argument(metavar="NETWORK", help="A network's folder, or a connection.json.")],
    contract: str,
    arguments: Annotated[list[str], Argument(metavar="FUNCTION [ARGUMENT]...")],
    query: Annotated[bool, Option("--query", help="Only evaluate it: submit nothing.")] = False,
    timeout: Annotated[float, Option(min=0.1, max=7200, help="Seconds to wait for each answer.")] = 30,
    channel: Channel = None,
    json: Json = False,
) -> int:
    """Call a contract, and wait for the transaction's code. Put -- before an argument such as -3."""
    from eovkit.node.rpc.client import InDoubt

    if math.isnan(timeout):
        raise InputError("--timeout takes a number of seconds")
    given = [os.fsencode(argument) for argument in arguments]
    with client_of(connection, channel, timeout) as client:
        if query:
            result, fields = client.evaluate(contract, *given), {}
        else:
            endorsed = client.endorse(contract, *given)
            try:
                status = client.commit(endorsed)
            except InDoubt as doubt:
                note(f"eovkit: {doubt}")
                if json:
                    print_json({"error": str(doubt), "tx_id": doubt.tx_id})
                return UNUSABLE_INPUT
            except (KeyboardInterrupt, SystemExit):
                note(f"eovkit: stopped, but transaction {endorsed.tx_id} may yet commit")
                raise
            result, fields = (
                endorsed.result,
                {"tx_id": endorsed.tx_id, "code": status.code.name, "block": status.block},
            )
            note(f"{status.code.name} in block {status.block}: {endorsed.tx_id}")
    text = result.decode(errors="backslashreplace")
    if json:
        print_json({"result": text, **fields})
    elif text:
        say(text)
    return AS_EXPECTED if query or status.code is Code.VALID else FINDING


def client_of(connection: Path, channel: str | None, seconds: float = 30) -> closing[Client]:
    from eovkit.network.relocation import require_in_place
    from eovkit.node.rpc.client import Client, load_connection

    require_in_place(connection)
    return closing(Client(load_connection(connection, channel=channel), seconds))


def admin_client(connection: Path, channel: str | None) -> closing[Client]:
    """A folder stands for the admin of its organisation."""
    return client_of(connection / "admin.json" if connection.is_dir() else connection, channel)


def filters(connection: Admin, channel: Channel = None, json: Json = False) -> int:
    """List the organisation's sparse peers, with their filters."""
    from eovkit.node import rpc
    from eovkit.node.peer.sparse.services import Directory

    with admin_client(connection, channel) as admin:
        directory: Directory = admin.ask(rpc.FILTERS, None, Directory)
    peers = [
        {
            "name": one.name,
            "filter": str(one.standing.filter),
            "height": one.standing.height,
            "decided": one.standing.decided,
        }
        for one in directory.listings
    ]
    if json:
        print_json({"peers": peers, "silent": directory.silent})
    else:
        say(f"{'Peer':<16} {'Height':>8} {'Decided':>8}   Filter")
        say("\n".join("{name:<16} {height:>8} {decided:>8}   {filter}".format(**peer) for peer in peers))
    if directory.silent:
        note(f"The list is incomplete: no answer from {', '.join(directory.silent)}")
    return TOOL_FAILED if directory.silent else AS_EXPECTED


def split(
    connection: Admin, contracts: list[str], donor: Donor, heir: Heir, channel: Channel = None, json: Json = False
) -> int:
    """Move some of a peer's contracts to another, by snapshot."""
    return move(connection, channel, donor, heir, contracts, json)


def merge(connection: Admin, donor: Donor, heir: Heir, channel: Channel = None, json: Json = False) -> int:
    """Move all of a peer's contracts to another."""
    return move(connection, channel, donor, heir, [], json)


def move(connection: Path, channel: str | None, donor: str, heir: str, contracts: list[str], json: bool) -> int:
    from eovkit.node import rpc
    from eovkit.node.peer.sparse.services import TRANSFER_SECONDS, Move, Moved

    with admin_client(connection, channel) as admin:
        moved: Moved = admin.ask(rpc.MOVE, Move(donor, heir, tuple(contracts)), Moved, 2 * TRANSFER_SECONDS)
    if json:
        print_json({"contracts": str(moved.contracts), "height": moved.height})
    else:
        say(f"{heir} has taken {moved.contracts} from {donor}, as of block {moved.height - 1}.")
    return AS_EXPECTED
