"""`net up`."""

import re
import signal
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from eovkit.cli.flags import settings_from
from eovkit.cli.output import AS_EXPECTED, TOOL_FAILED, note, print_json, say
from eovkit.ledger.errors import InputError, ToolError
from eovkit.network.plan import Plan
from eovkit.network.supervisor import Network
from eovkit.node.process import HALTED

INTERRUPTED = 128 + signal.SIGINT

Value = TypeVar("Value")


def up(as_json: bool, folder: Path, options: dict[str, Any]) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    status: int = INTERRUPTED
    try:
        with closing(Network(folder, plan_from(options))) as network:
            if network.news:
                note(network.news)
            note(f"Starting {len(network.members)} nodes. Each logs to its output.log, under {folder}")
            network.up()
            try:
                announce(network, as_json)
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
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    fields = given | {
        "contracts": by_name("--contract", map(contract, given.get("contracts", ()))),
        "policies": by_name("--policy", (named(text) or ("", text) for text in given.get("policies", ()))),
        "filters": [text.replace(",", " ").split() for text in given.get("filters", ())],
        "tuning": by_name("--set", map(setting, given.get("tuning", ()))),
    }
    if password_file := given.get("couchdb_password_file"):
        fields["couchdb_password_file"] = str(password_file.absolute())
    return settings_from(fields, Plan) if given else None


def by_name(flag: str, pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise InputError(f"{flag} gives {name or 'all contracts'} both {values[name]} and {value}")
    return values


def contract(text: str) -> tuple[str, str]:
    return named(text) or (Path(text).name.removesuffix(".py").rpartition(".")[2], text)


def named(text: str) -> tuple[str, str] | None:
    name, equals, value = text.partition("=")
    return (name.strip(), value.strip()) if equals else None


def setting(text: str) -> tuple[str, object]:
    if not (pair := named(text)) or not re.fullmatch(r"[0-9]+(\.[0-9]+)?", pair[1]):
        raise InputError(f"--set takes NAME=NUMBER, not {text!r}")
    return pair[0].lower().replace("-", "_"), float(pair[1]) if "." in pair[1] else int(pair[1])


def announce(network: Network, as_json: bool) -> None:
    nodes = [
        {
            "name": name,
            "pid": network.processes[name].pid,
            "address": member.settings.listen,
            "config": str(member.config),
        }
        for name, member in network.members.items()
    ]
    if as_json:
        print_json({"ready": True, "connection": str(network.folder / "connection.json"), "nodes": nodes})
        return
    for node in nodes:
        note(f"  {node['name']:<14} {node['address']:<22} pid {node['pid']}")
    note(f"Try, in another terminal: eovkit call {network.folder} kv put greeting hello")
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
