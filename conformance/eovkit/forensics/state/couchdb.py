"""Reads the state that a Fabric peer keeps in CouchDB. It only ever asks, and never writes.

A channel has one database for each namespace. A key is a document's id, and its version and policy are in the
field `~version`. A value that is a JSON object gives the other fields, and any other is an attachment. The
database of the empty namespace also has the savepoint, which is written after each block's documents.
"""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import closing, suppress
from hashlib import sha256
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import quote, unquote

from msgspec import Meta, MsgspecError, Raw, Struct, field, json

from eovkit.forensics.state.copies import Scratch, State
from eovkit.forensics.state.encoding import byte_fields, entry_of
from eovkit.forensics.text import one_line
from eovkit.ledger.errors import InputError, ToolError
from eovkit.ledger.state import Entry, Key
from eovkit.node.settings import PASSWORD_VARIABLE, CouchDb
from eovkit.storage.couchdb.client import CouchDbConnection
from eovkit.wire.envelopes.names import stored_key

_TIMEOUT_SECONDS = 120
_FIRST_PAGE, _LARGEST_PAGE, _PAGE_BYTES = 16, 2048, 2**22
_LONGEST_NAME, _LONGEST_PART = 238, 50
_SAVEPOINT, _METADATA = "statedb_savepoint", "channel_metadata"

Answer = TypeVar("Answer")


class _Savepoint(Struct):
    block: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = field(name="BlockNum")


class _Metadata(Struct):
    namespaces: dict[str, Raw] = field(name="NamespaceDBsInfo", default_factory=dict)


class _Attachment(Struct):
    data: bytes


class _Row(Struct):
    id: str
    doc: dict[str, Raw] | None


class _Page(Struct):
    rows: list[_Row]
    error: object = None
    """A failure after the status line was sent."""


def read_couchdb(url: str, password_file: Path | None, channel: str | None, scratch: Scratch) -> State:
    with closing(Server(url, password_file)) as server:
        return server.read(channel or server.only_channel(), scratch)


class Server:
    def __init__(self, url: str, password_file: Path | None) -> None:
        scheme, _, rest = url.partition("://")
        credentials, _, address = rest.rpartition("@")
        user, _, password = map(unquote, credentials.partition(":"))
        password = CouchDb(url="", password=password, password_file=password_file).find_password()
        self._connection = CouchDbConnection(f"{scheme}://{address}", user, password, _TIMEOUT_SECONDS)
        self.name = self._connection.name

    def close(self) -> None:
        self._connection.close()

    def only_channel(self) -> str:
        if len(channels := self._channels()) != 1:
            raise InputError(f"{self.name}: {self._holdings()}. Choose one with --channel")
        return channels[0]

    def read(self, channel: str, scratch: Scratch) -> State:
        if (height := self._height(channel)) is None:
            raise InputError(
                f"{self.name}: has no Fabric savepoint for the channel {channel}. It {self._holdings()}"
            )
        state = scratch.state(self.name, "CouchDB", height)
        state.channel = channel
        for database, namespace in self._namespaces(channel, state).items():
            state.add_all(self._entries(database, namespace))
        # The documents of one more block may have been written by then.
        if (after := self._height(channel) or 0) > height:
            state.reach = after + 1
        return state

    def _height(self, channel: str) -> int | None:
        savepoint = self._get(f"{quote(database_name(channel, ''))}/{_SAVEPOINT}", _Savepoint)
        return savepoint.block + 1 if savepoint else None

    def _channels(self) -> list[str]:
        return [name[:-1].replace("$", ".") for name in self._databases() or () if re.fullmatch("[^_]+_", name)]

    def _holdings(self) -> str:
        names = ", ".join(map(one_line, self._channels()))
        return f"holds the channels {names}" if names else "shows no channel of a Fabric peer"

    def _databases(self) -> list[str] | None:
        """Only an admin may list them."""
        answer = self._connection.request(
            "GET", "/_all_dbs", tolerated=(HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        )
        return self._decoded(answer.data, list[str], "_all_dbs") if answer.status == HTTPStatus.OK else None

    def _namespaces(self, channel: str, state: State) -> dict[str, str]:
        """By database. A peer reads a namespace's database whether or not the channel's own list has it."""
        own = database_name(channel, "")
        listed = self._get(f"{quote(own)}/{_METADATA}", _Metadata) or _Metadata()
        found = {database_name(channel, namespace): namespace for namespace in ("", *listed.namespaces)}
        if (databases := self._databases()) is None:
            state.unchecked.append(f"{self.name} does not list its databases to this user, so it may have more")
        for name in databases or ():
            if name.startswith(own) and name not in found and name != "fabric__internal":
                parts = name.removeprefix(own).split("$$", 1)
                namespace = "$$".join(re.sub(r"\$([a-z])", lambda letter: letter[1].upper(), one) for one in parts)
                if database_name(channel, namespace) == name and "(" not in name:
                    found[name] = namespace
                else:
                    state.unchecked.append(f"the database {one_line(name)} of {self.name} names no known contract")
        return found

    def _entries(self, database: str, namespace: str) -> Iterator[tuple[Key, Entry]]:
        contract, collection, _ = stored_key(namespace, b"")
        for row in self._documents(database):
            if not row.doc or row.id.startswith("_") or (not namespace and row.id in (_SAVEPOINT, _METADATA)):
                continue
            name = hash_in(row.id) if collection else row.id.encode()
            yield Key(contract, collection, name), self._entry(row.doc, database)

    def _documents(self, database: str) -> Iterator[_Row]:
        """A page grows while the documents are small. Each starts with the last of the page before."""
        last, size = None, _FIRST_PAGE
        path = f"/{quote(database)}/_all_docs?include_docs=true&attachments=true"
        while True:
            query = json.encode({"limit": size} | ({} if last is None else {"start_key": last}))
            answer = self._connection.request("POST", path, query, tolerated=(HTTPStatus.NOT_FOUND,))
            if answer.status == HTTPStatus.NOT_FOUND and last is None:
                return
            page = self._decoded(answer.data, _Page, database)
            if page.error or (len(page.rows) == size and page.rows[-1].id == last):
                raise ToolError(f"{self.name}: broke off its answer about {database}")
            yield from (row for row in page.rows if row.id != last)
            if len(page.rows) < size:
                return
            last = page.rows[-1].id
            size = min(size * 2, _LARGEST_PAGE) if len(answer.data) < _PAGE_BYTES else max(size // 2, 2)

    def _entry(self, document: dict[str, Raw], database: str) -> Entry:
        stamp, attached = document.pop("~version", b""), document.pop("_attachments", b"")
        if attached:
            attachment = self._decoded(attached, dict[str, _Attachment], database).get("valueBytes")
            value = attachment.data if attachment else b""
        else:
            value = json.encode({name: raw for name, raw in document.items() if name not in ("_id", "_rev")})
        try:
            version, metadata = byte_fields(json.decode(stamp, type=bytes), 2)
            return entry_of(version, value, metadata)
        except (ValueError, MsgspecError):
            return Entry(None, value)

    def _get(self, path: str, shape: type[Answer]) -> Answer | None:
        refusals = HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN
        answer = self._connection.request("GET", f"/{path}", tolerated=(HTTPStatus.NOT_FOUND, *refusals))
        if answer.status in refusals:
            raise InputError(
                f"{self.name}: refuses this user or password. Give the user as http://USER@HOST:PORT, "
                f"and the password in {PASSWORD_VARIABLE} or with --couchdb-password-file"
            )
        return None if answer.status == HTTPStatus.NOT_FOUND else self._decoded(answer.data, shape, path)

    def _decoded(self, data: bytes | Raw, shape: type[Answer], subject: str) -> Answer:
        try:
            return json.decode(data, type=shape)
        except (MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise ToolError(f"{self.name}: its answer about {one_line(subject)} cannot be read: {error}") from None


def hash_in(document_id: str) -> bytes:
    """A peer asks for a hash by one spelling in base64. Any other stands for itself, and so shows as extra."""
    with suppress(ValueError):
        if json.encode(digest := b64decode(document_id, validate=True)) == json.encode(document_id):
            return digest
    return document_id.encode()


def database_name(channel: str, namespace: str) -> str:
    """CouchDB allows no capitals and no dots in a name, and limits its length."""
    escaped = re.sub("([A-Z])", r"$\1", namespace).lower()
    if not namespace and len(channel) > _LONGEST_NAME:
        name = f"{channel[:_LONGEST_PART]}({sha256(channel.encode()).hexdigest()})_"
    elif len(name := f"{channel}_{escaped}") > _LONGEST_NAME and namespace:
        parts = [part[:_LONGEST_PART] for part in escaped.split("$$")]
        digest = sha256(f"{channel}_{namespace}".encode()).hexdigest()
        name = f"{channel[:_LONGEST_PART]}_{'$$'.join(parts if len(parts) == 2 else parts[:1])}({digest})"
    return name.replace(".", "$")
