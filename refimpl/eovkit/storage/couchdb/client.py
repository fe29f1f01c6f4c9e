"""One CouchDB database over HTTP, as a sorted table from ids to bytes."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote

import urllib3
from msgspec import DecodeError, Struct, field, json

from eovkit.ledger.errors import InputError, ToolError

INLINE_BYTES = 2**20
"""More goes into an attachment, to which CouchDB's limit of 8 MB a document does not apply."""

_CONNECTIONS = 16
_DATABASE_NAME = re.compile(r"[a-z][a-z0-9_$()+/-]{0,237}")
_WITH_CONTENT = {"include_docs": True, "attachments": True}

Answer = TypeVar("Answer")


class Document(Struct, gc=False):
    """Both fields are None where there is no such document."""

    content: bytes | None = None
    revision: str | None = None


class _Attachment(Struct):
    data: bytes


class _Body(Struct):
    revision: str = field(name="_rev")
    data: bytes = b""
    attachments: dict[str, _Attachment] = field(name="_attachments", default_factory=dict)


class _Status(Struct):
    deleted: bool = False


class _Row(Struct):
    key: str
    value: _Status | None = None
    doc: _Body | None = None
    error: str = ""


class _Rows(Struct):
    rows: list[_Row]
    error: Any = None
    """A failure after the status line was sent."""


class _Receipt(Struct):
    id: str
    rev: str = ""
    error: str = ""
    reason: str = ""


class CouchDbConnection:
    """To one server. Proxy variables and redirects are ignored, and nothing is retried."""

    def __init__(self, url: str, user: str, password: str, timeout: float) -> None:
        self._url = server_at(url)
        self.name = f"CouchDB at {self._url}"
        credentials = b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
        headers = {"Authorization": f"Basic {credentials}", "Content-Type": "application/json"}
        self._pool = urllib3.PoolManager(headers=headers, maxsize=_CONNECTIONS, timeout=timeout, retries=False)

    def request(
        self, method: str, path: str, body: bytes | None = None, tolerated: Sequence[int] = ()
    ) -> urllib3.BaseHTTPResponse:
        try:
            response = self._pool.request(method, self._url + path, body=body, redirect=False)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ToolError(f"{self.name}: no answer: {error}") from None
        # 202 is a failure too: a cluster has stored fewer copies than it should.
        if response.status not in (HTTPStatus.OK, HTTPStatus.CREATED, *tolerated):
            reason = response.data[:300].decode(errors="replace").strip()
            raise ToolError(f"{self.name}: answered with status {response.status}: {reason}")
        return response

    def close(self) -> None:
        self._pool.clear()


class CouchDbClient(CouchDbConnection):
    """Ids travel in request bodies only."""

    def __init__(self, url: str, database: str, user: str, password: str, bulk_size: int, timeout: float) -> None:
        if not _DATABASE_NAME.fullmatch(database):
            raise InputError(
                f"{database!r} cannot name a CouchDB database: "
                "use a lower-case letter, then up to 237 of a-z, 0-9 and _$()+-/"
            )
        if bulk_size < 1:
            raise InputError(f"CouchDB's bulk size must be at least 1, not {bulk_size}")
        super().__init__(url, user, password, timeout)
        self.name += f", database {database}"
        self._url += f"/{quote(database, safe='')}"
        self._bulk_size = bulk_size

    def exists(self) -> bool:
        return self.request("GET", "", tolerated=[HTTPStatus.NOT_FOUND]).status != HTTPStatus.NOT_FOUND

    def create(self) -> None:
        self.request("PUT", "")

    def is_empty(self) -> bool:
        return not self._rows({"limit": 1})

    def read(self, ids: Sequence[str]) -> dict[str, Document]:
        documents = {}
        for bulk in self._in_bulks(ids):
            rows = self._rows({"keys": bulk, **_WITH_CONTENT})
            if [row.key for row in rows] != bulk:
                raise ToolError(f"{self.name}: answered with other documents than those asked for")
            documents.update({row.key: self._document_in(row) for row in rows})
        return documents

    def read_page(self, start: str, end: str) -> tuple[dict[str, Document], str]:
        """The first documents from `start` up to, but not including, `end`, and where the next page starts."""
        query = {"start_key": start, "end_key": end, "inclusive_end": False, "limit": self._bulk_size}
        rows = self._rows(query | _WITH_CONTENT)
        # No id has a character that sorts before the space.
        following = f"{rows[-1].key} " if len(rows) == self._bulk_size else end
        return {row.key: self._document_in(row) for row in rows}, following

    def write(self, documents: Mapping[str, Document]) -> None:
        """Replace the revision that each document names, and note its new one. A failure may leave any part."""
        for bulk in self._in_bulks(list(documents)):
            bodies = [_body_of(document_id, documents[document_id]) for document_id in bulk]
            receipts = self._post("/_bulk_docs", {"docs": bodies}, list[_Receipt])
            if [receipt.id for receipt in receipts] != bulk:
                raise ToolError(f"{self.name}: confirmed other documents than those sent")
            for receipt in receipts:
                if receipt.error or not receipt.rev:
                    raise ToolError(f"{self.name}: refused {receipt.id:.200}: {receipt.error}, {receipt.reason}")
                document = documents[receipt.id]
                document.revision = None if document.content is None else receipt.rev

    def _in_bulks(self, ids: Sequence[str]) -> Iterator[list[str]]:
        return (list(ids[start : start + self._bulk_size]) for start in range(0, len(ids), self._bulk_size))

    def _document_in(self, row: _Row) -> Document:
        if row.doc:
            attached = row.doc.attachments.get("data")
            return Document(attached.data if attached else row.doc.data, row.doc.revision)
        if row.error == "not_found" or (row.value and row.value.deleted):
            return Document()
        raise ToolError(f"{self.name}: could not read {row.key:.200}: {row.error or 'it sent no document'}")

    def _rows(self, query: Mapping[str, Any]) -> list[_Row]:
        answer = self._post("/_all_docs", query, _Rows)
        if answer.error:
            raise ToolError(f"{self.name}: broke off its answer: {answer.error}")
        return answer.rows

    def _post(self, path: str, body: object, shape: type[Answer]) -> Answer:
        try:
            return json.decode(self.request("POST", path, json.encode(body)).data, type=shape)
        except (DecodeError, UnicodeDecodeError) as error:
            raise ToolError(f"{self.name}: its answer to {path} cannot be read: {error}") from None


def server_at(url: str) -> str:
    """Its errors do not repeat the URL, which may hold a password."""
    if "@" in url:
        raise InputError("CouchDB's URL must not hold a user or password: give them separately")
    try:
        parts = urllib3.util.parse_url(url)
    except ValueError:
        parts = urllib3.util.Url()
    if parts.scheme not in ("http", "https") or not parts.host or (parts.query, parts.fragment) != (None, None):
        raise InputError("CouchDB's URL must have the form http://HOST:PORT or https://HOST:PORT")
    return parts.url.rstrip("/")


def _body_of(document_id: str, document: Document) -> dict[str, Any]:
    body: dict[str, Any] = {"_id": document_id}
    if document.revision:
        body["_rev"] = document.revision
    if document.content is None:
        body["_deleted"] = True
    elif len(document.content) > INLINE_BYTES:
        body["_attachments"] = {"data": {"content_type": "application/octet-stream", "data": document.content}}
    else:
        body["data"] = document.content
    return body
