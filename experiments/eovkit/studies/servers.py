"""The servers that measurements use: those that are kept between runs, and the user's CouchDB."""

import os
import secrets
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar, cast
from urllib.parse import quote

import urllib3

from eovkit.ledger.errors import ToolError
from eovkit.network.layout import couchdb_table
from eovkit.node.settings import CouchDb
from eovkit.studies.study import Unavailable

VARIABLE = "EOVKIT_COUCHDB"

Held = TypeVar("Held")


class Kept:
    """A network takes longer to start than to measure, so the jobs of one site share theirs."""

    def __init__(self) -> None:
        self._resources, self._held = ExitStack(), dict[Hashable, Any]()
        self._site: Hashable = None

    def get(self, key: Hashable, start: Callable[[], AbstractContextManager[Held]]) -> Held:
        if key not in self._held:
            self._held[key] = self._resources.enter_context(start())
        return cast(Held, self._held[key])

    def move_to(self, site: Hashable) -> None:
        if site != self._site:
            self.close()
            self._site = site

    def close(self) -> None:
        self._held.clear()
        self._resources.close()


KEPT = Kept()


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
