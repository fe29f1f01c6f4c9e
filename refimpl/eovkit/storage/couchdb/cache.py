"""What readers see of a CouchDB database: whole blocks, although the server takes them piece by piece.

A read of the server can overlap any number of commits. So each read collects the documents that
are published while it runs, and those overrule its answer. No lock is held during a request.
"""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Lock

from eovkit.storage.couchdb.client import CouchDbClient, Document

_BYTES_PER_ITEM = 300
"""Roughly what Python spends on a cached document beyond its id and content."""


class DocumentCache:
    def __init__(self, client: CouchDbClient, capacity: int) -> None:
        """Keeps the most recently used `capacity` bytes of documents, absent ones included."""
        self._client = client
        self._room = capacity
        self._recent: OrderedDict[str, Document] = OrderedDict()
        self._unwritten: dict[str, Document] = {}
        self._watches: dict[object, dict[str, Document]] = {}
        self._lock = Lock()

    def read(self, ids: Iterable[str]) -> dict[str, Document]:
        known, missing = {}, []
        wanted = dict.fromkeys(ids)
        with self._lock:
            for document_id in wanted:
                if document_id in self._recent:
                    self._recent.move_to_end(document_id)
                    known[document_id] = self._recent[document_id]
                elif document_id in self._unwritten:
                    known[document_id] = self._unwritten[document_id]
                else:
                    missing.append(document_id)
        return known | self._fetch(missing) if missing else known

    def scan(self, start: str, end: str) -> Iterator[tuple[str, bytes]]:
        """Each page shows the state after one block. Scans bypass the cache, so as not to flush it."""
        while start < end:
            with self._watching() as published:
                page, following = self._client.read_page(start, end)
            page.update({name: newer for name, newer in published.items() if start <= name < following})
            for document_id, document in sorted(page.items()):
                if document.content is not None:
                    yield document_id, document.content
            start = following

    def write(self, documents: dict[str, Document]) -> None:
        """Show the documents to readers all at once, then send them. One thread writes at a time."""
        with self._lock:
            self._unwritten = documents
            for published in self._watches.values():
                published.update(documents)
            for document_id, document in documents.items():
                self._keep(document_id, document)
        self._client.write(documents)
        with self._lock:
            self._unwritten = {}

    def _fetch(self, ids: list[str]) -> dict[str, Document]:
        with self._watching() as published:
            fetched = self._client.read(ids)
            with self._lock:
                for document_id in ids:
                    fetched[document_id] = published.get(document_id, fetched[document_id])
                    self._keep(document_id, fetched[document_id])
        return fetched

    @contextmanager
    def _watching(self) -> Iterator[dict[str, Document]]:
        token = object()
        with self._lock:
            published = self._watches[token] = dict(self._unwritten)
        try:
            yield published
        finally:
            with self._lock:
                del self._watches[token]

    def _keep(self, document_id: str, document: Document) -> None:
        if older := self._recent.pop(document_id, None):
            self._room += _size(document_id, older)
        self._recent[document_id] = document
        self._room -= _size(document_id, document)
        while self._room < 0 and self._recent:
            self._room += _size(*self._recent.popitem(last=False))


def _size(document_id: str, document: Document) -> int:
    return _BYTES_PER_ITEM + len(document_id) + len(document.content or b"")
