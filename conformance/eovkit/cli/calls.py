"""`call` and `admin`."""

import os
from contextlib import closing
from pathlib import Path

from eovkit.cli.output import AS_EXPECTED, FINDING, note, print_json, say
from eovkit.ledger.codes import Code
from eovkit.node.client import Client, load_connection
from eovkit.node.peer.colleagues import Listing
from eovkit.node.peer.scaling import TRANSFER_SECONDS
from eovkit.node.peer.sparse_services import Move, Moved
from eovkit.node.rpc import methods


def call(
    as_json: bool, connection: Path, channel: str | None, query: bool, contract: str, arguments: list[str]
) -> int:
    given = [os.fsencode(argument) for argument in arguments]
    with closing(Client(load_connection(connection, channel=channel))) as client:
        if query:
            result, fields = client.evaluate(contract, *given), {}
        else:
            status = client.commit(endorsed := client.endorse(contract, *given))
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


def admin_client(connection: Path, channel: str | None) -> closing[Client]:
    """A folder stands for the admin of its organisation."""
    return closing(
        Client(load_connection(connection / "admin.json" if connection.is_dir() else connection, channel=channel))
    )


def filters(as_json: bool, connection: Path, channel: str | None) -> int:
    with admin_client(connection, channel) as admin:
        listings: list[Listing] = admin.ask(methods.FILTERS, None, list[Listing])
    peers = [
        {
            "name": one.name,
            "filter": str(one.standing.filter),
            "height": one.standing.height,
            "decided": one.standing.decided,
        }
        for one in listings
    ]
    if as_json:
        print_json({"peers": peers})
    else:
        say(f"{'Peer':<16} {'Height':>8} {'Decided':>8}   Filter")
        say("\n".join("{name:<16} {height:>8} {decided:>8}   {filter}".format(**peer) for peer in peers))
    return AS_EXPECTED


def move(as_json: bool, connection: Path, channel: str | None, donor: str, heir: str, contracts: list[str]) -> int:
    with admin_client(connection, channel) as admin:
        moved: Moved = admin.ask(methods.MOVE, Move(donor, heir, tuple(contracts)), Moved, 2 * TRANSFER_SECONDS)
    if as_json:
        print_json({"contracts": str(moved.contracts), "height": moved.height})
    else:
        say(f"{heir} has taken {moved.contracts} from {donor}, as of block {moved.height - 1}.")
    return AS_EXPECTED
