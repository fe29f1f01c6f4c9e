"""`call` and `admin`."""

import math
import os
from contextlib import closing
from pathlib import Path

from eovkit.cli.output import AS_EXPECTED, FINDING, TOOL_FAILED, UNUSABLE_INPUT, note, print_json, say
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.network.relocation import require_in_place
from eovkit.node.client import Client, InDoubt, load_connection
from eovkit.node.peer.scaling import TRANSFER_SECONDS
from eovkit.node.peer.sparse_services import Directory, Move, Moved
from eovkit.node.rpc import methods


def call(
    as_json: bool,
    connection: Path,
    channel: str | None,
    seconds: float,
    query: bool,
    contract: str,
    arguments: list[str],
) -> int:
    if math.isnan(seconds):
        raise InputError("--timeout takes a number of seconds")
    given = [os.fsencode(argument) for argument in arguments]
    with client_of(connection, channel, seconds) as client:
        if query:
            result, fields = client.evaluate(contract, *given), {}
        else:
            endorsed = client.endorse(contract, *given)
            try:
                status = client.commit(endorsed)
            except InDoubt as doubt:
                note(f"eovkit: {doubt}")
                if as_json:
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
    if as_json:
        print_json({"result": text, **fields})
    elif text:
        say(text)
    return AS_EXPECTED if query or status.code is Code.VALID else FINDING


def client_of(connection: Path, channel: str | None, seconds: float = 30) -> closing[Client]:
    require_in_place(connection)
    return closing(Client(load_connection(connection, channel=channel), seconds))


def admin_client(connection: Path, channel: str | None) -> closing[Client]:
    """A folder stands for the admin of its organisation."""
    return client_of(connection / "admin.json" if connection.is_dir() else connection, channel)


def filters(as_json: bool, connection: Path, channel: str | None) -> int:
    with admin_client(connection, channel) as admin:
        directory: Directory = admin.ask(methods.FILTERS, None, Directory)
    peers = [
        {
            "name": one.name,
            "filter": str(one.standing.filter),
            "height": one.standing.height,
            "decided": one.standing.decided,
        }
        for one in directory.listings
    ]
    if as_json:
        print_json({"peers": peers, "silent": directory.silent})
    else:
        say(f"{'Peer':<16} {'Height':>8} {'Decided':>8}   Filter")
        say("\n".join("{name:<16} {height:>8} {decided:>8}   {filter}".format(**peer) for peer in peers))
    if directory.silent:
        note(f"The list is incomplete: no answer from {', '.join(directory.silent)}")
    return TOOL_FAILED if directory.silent else AS_EXPECTED


def move(as_json: bool, connection: Path, channel: str | None, donor: str, heir: str, contracts: list[str]) -> int:
    with admin_client(connection, channel) as admin:
        moved: Moved = admin.ask(methods.MOVE, Move(donor, heir, tuple(contracts)), Moved, 2 * TRANSFER_SECONDS)
    if as_json:
        print_json({"contracts": str(moved.contracts), "height": moved.height})
    else:
        say(f"{heir} has taken {moved.contracts} from {donor}, as of block {moved.height - 1}.")
    return AS_EXPECTED
