"""The user's CouchDB, for the studies that measure a real one."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from tempfile import TemporaryDirectory
from urllib.parse import quote

import urllib3

from eovkit.ledger.errors import ToolError
from eovkit.ledger.state import Entry, Key, Position
from eovkit.network.layout import couchdb_table
from eovkit.node.settings import CouchDb
from eovkit.storage.couchdb import CouchDbStore
from eovkit.studies.study import Metrics, Unavailable
from eovkit.workloads.calls import WORKLOADS

VARIABLE = "EOVKIT_COUCHDB"

_BLOCK_SIZE = 250


def password_of(server: dict[str, str]) -> str:
    return CouchDb(server["url"], password=server["password"]).find_password()


@contextmanager
def scratch_prefix() -> Iterator[tuple[str, str]]:
    """The server's URL, and a new name. The databases whose names start with it are deleted afterwards."""
    if not (url := os.environ.get(VARIABLE)):
        raise Unavailable(f"it needs a CouchDB. Set {VARIABLE} to its URL, with an admin's user and password")
    server, prefix = couchdb_table(url), f"eovkit-{secrets.token_hex(8)}"
    headers = urllib3.make_headers(basic_auth=f"{server['user']}:{password_of(server)}")

    def ask(method: str, path: str) -> urllib3.BaseHTTPResponse:
        try:
            reply = urllib3.request(method, f"{server['url'].rstrip('/')}/{path}", headers=headers, timeout=30)
        except urllib3.exceptions.HTTPError as error:
            raise ToolError(f"{VARIABLE}: cannot reach {server['url']}: {error}") from None
        if reply.status >= 300:
            raise ToolError(f"{VARIABLE}: {server['url']} answers {reply.status} to {method} /{path}")
        return reply

    ask("GET", "_all_dbs?limit=1")
    try:
        yield url, prefix
    finally:
        for name in ask("GET", "_all_dbs").json():
            if name.startswith(prefix):
                ask("DELETE", quote(name, safe=""))


def write_documents(argument: tuple[str, int], scale: float, seed: int) -> Metrics:
    """Blocks of new documents, straight into the store. The first half only fills the B-tree."""
    (order, bulk_size), random, value = argument, Random(seed), WORKLOADS["documents"].value.encode()
    blocks, times = 2 * max(round(4 * scale), 1), []
    with scratch_prefix() as (url, database), TemporaryDirectory() as folder:
        server = couchdb_table(url)
        user, password = server["user"], password_of(server)
        with CouchDbStore(
            server["url"], database, folder, user=user, password=password, bulk_size=bulk_size
        ) as store:
            for block in range(blocks):
                updates = {}
                for slot in range(_BLOCK_SIZE):
                    number = random.getrandbits(64) if order == "random" else block * _BLOCK_SIZE + slot
                    updates[Key("documents", "", b"%020d" % number)] = Entry(Position(block, slot), value)
                started = time.perf_counter()
                store.commit(updates, {})
                times.append(time.perf_counter() - started)
    return {"block_write": 1000 * sum(times[blocks // 2 :]) / (blocks // 2)}
