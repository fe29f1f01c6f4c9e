"""Makes a network's folder usable where it now is, after a move or a copy.

Connection files have absolute paths, since other programs read them. Those paths also tell where the folder was.
"""

import json
import secrets
from pathlib import Path
from typing import Any

import tomli_w

from eovkit.drivers.user_code import is_postgres
from eovkit.ledger.errors import InputError
from eovkit.network.layout import PLAN_FILE, free_addresses, load_plan, write_private
from eovkit.network.plan import LISTENERS
from eovkit.node.rpc.client import load_connection
from eovkit.node.settings import NodeSettings, OrdererSettings, PeerSettings, load_settings
from eovkit.storage.couchdb import REDO_FILE
from eovkit.storage.text import read_text, read_toml

_WITNESS, _ITS_CERTIFICATE = "Org1/admin.json", "Org1/admin.pem"


def former_place(folder: Path) -> Path | None:
    certificate = load_connection(folder / _WITNESS).certificate
    if not certificate.match(_ITS_CERTIFICATE):
        return None
    place = certificate.parents[1]
    return None if place.exists() and place.samefile(folder) else place


def require_in_place(connection: Path) -> None:
    """Until it is relocated, a copy's connection files lead to the original."""
    for folder in (path := connection.resolve(), *path.parents[:2]):
        if (folder / PLAN_FILE).exists() and (folder / _WITNESS).exists() and (former := former_place(folder)):
            raise InputError(
                f"{folder}: was moved or copied from {former}. First run: eovkit net up --dir {folder}"
            )


def relocate(folder: Path) -> str:
    """Says what it has changed, if anything. No node of the folder may be running."""
    if not (former := former_place(folder)):
        return ""
    folder, is_copy = folder.resolve(), (former / PLAN_FILE).exists()
    kinds: dict[str, type[NodeSettings]] = {"orderer.toml": OrdererSettings, "peer.toml": PeerSettings}
    settings = {
        path: load_settings(path, kind) for name, kind in kinds.items() for path in folder.glob(f"*/*/{name}")
    }
    nodes = {path: rebased(read_toml(path), former, folder) for path in settings}
    news, ports = f"This network was in {former}.", dict[str, str]()
    if is_copy:
        for path, fields in nodes.items():
            require_own_files(path, fields, folder)
        ports = take_new_ports(list(nodes.values()), load_plan(folder).host)
        news = f"This is a copy of {former}, so it gets ports of its own."
    # Even after what looks like a move, another copy may be using the databases.
    if on_couchdb := [path for path, fields in nodes.items() if "couchdb" in fields]:
        news += " Its peers build their state again, in new CouchDB databases. The old ones stay on the server."
    stores = {fields["store"] for fields in nodes.values() if "store" in fields}
    if any(map(is_postgres, stores)):
        news += " Its peers build their state again, in new PostgreSQL tables. The old ones stay on the server."
    if is_copy and not all(map(is_postgres, stores)):
        news += " Whatever your store keeps outside its folder was not copied, and must not be shared."
    for path in on_couchdb:
        nodes[path]["couchdb"]["suffix"] = secrets.token_hex(4)
        for redo in (path.parent / nodes[path]["data"]).glob(f"*/state/{REDO_FILE}"):
            redo.unlink()

    files = {path: tomli_w.dumps(fields) for path, fields in nodes.items() if fields != read_toml(path)}
    connections = [
        *folder.glob("connection.json"),
        *folder.glob("*/connection.json"),
        *folder.glob("*/admin.json"),
    ]
    # The witness comes last, so that a relocation that is cut short is done again.
    for path in sorted(connections, key=lambda path: path == folder / _WITNESS):
        endpoint = load_connection(path).endpoint
        fields = rebased(json.loads(read_text(path)), former, folder) | {"endpoint": ports.get(endpoint, endpoint)}
        files[path] = json.dumps(fields, indent=2) + "\n"
    write_private({path: text.encode() for path, text in files.items()})
    return news


def rebased(value: Any, former: Path, folder: Path) -> Any:
    if isinstance(value, dict):
        return {name: rebased(inner, former, folder) for name, inner in value.items()}
    if isinstance(value, list):
        return [rebased(inner, former, folder) for inner in value]
    if isinstance(value, str) and Path(value).is_relative_to(former):
        return str(folder / Path(value).relative_to(former))
    return value


def require_own_files(config: Path, fields: dict[str, Any], folder: Path) -> None:
    for name in fields.keys() & {"data", "event_log"}:
        if not (path := (config.parent / fields[name]).resolve()).is_relative_to(folder):
            raise InputError(f"{config}: its {name} is {path}, which this copy would share with the original")
        if (lock := path / "LOCK").exists() and lock.stat().st_nlink > 1:
            raise InputError(f"{path}: its files are hard links, which this copy would share with the original")


def take_new_ports(nodes: list[dict[str, Any]], host: str) -> dict[str, str]:
    """Returns the new address for each old one. Nodes keep their names in the channels, and go by overrides."""
    old = [fields[name] for fields in nodes for name in LISTENERS if name in fields]
    free = [address for address in free_addresses(host, 2 * len(old)) if address not in old]
    ports = {
        one: f"{one.rpartition(':')[0]}:{new.rpartition(':')[2]}" for one, new in zip(old, free, strict=False)
    }
    overrides = {
        fields.get("consenter") or fields["advertise"]: ports[fields["cluster_listen"]] for fields in nodes
    }
    for fields in nodes:
        fields |= {name: ports[fields[name]] for name in LISTENERS if name in fields}
        fields["address_overrides"] = fields.get("address_overrides", {}) | overrides
    return ports
