"""State and used ids in CouchDB, read and written in bulk.

Format 1. Each document holds one MessagePack value, and a section is the hex of [namespace, collection] in it.

    "head"                                   [1, owner, the number of blocks committed]
    "i" + percent-encoded id                 [block, slot] of its first use
    "s" + section + "/" + hex of name        [[block, slot], value, policy, last block or nil]

CouchDB's bulk writes are not atomic. So a block is committed once it is in the redo file, in the
peer's own folder. Its documents follow, and the head last. Opening finishes what a crash left.

    couchdb.redo                             [1, owner, height, {document id: its value or nil}]
"""

import fcntl
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import astuple

from eovkit.ledger.errors import InputError, ToolError
from eovkit.ledger.state import ABSENT, CONFIG_KEY, Entry, Key, KeyRange, Position
from eovkit.storage.couchdb.cache import DocumentCache
from eovkit.storage.couchdb.client import CouchDbClient, Document
from eovkit.storage.files import DurableFiles

FORMAT = 1
REDO_FILE = "couchdb.redo"
DEFAULT_BULK_SIZE = 1000

_HEAD = "head"
_AFTER_HEX = "g"

_ENTRY = msgpack.Decoder(tuple[Position, bytes, bytes, int | None])
_POSITION = msgpack.Decoder(Position)

Decoded = TypeVar("Decoded")


class _Head(Struct, array_like=True):
    format: int
    owner: str
    """A random name, which ties a database to the one folder whose redo file can repair it."""
    height: int


class _Redo(_Head):
    contents: dict[str, bytes | None]


Header = TypeVar("Header", bound=_Head)


class CouchDbStore:
    def __init__(
        self,
        url: str,
        database: str,
        folder: Path | str,
        *,
        user: str,
        password: str,
        bulk_size: int = DEFAULT_BULK_SIZE,
        cache_bytes: int = 64 * 2**20,
        timeout: float = 60,
    ) -> None:
        """Open the database that belongs to `folder`, or make one. `timeout` is in seconds, for each request."""
        self._client = CouchDbClient(url, database, user, password, bulk_size, timeout)
        self._cache = DocumentCache(self._client, cache_bytes)
        self._redo_file = Path(folder) / REDO_FILE
        self._obstacle = ""
        # Every transaction reads the configuration, which is tens of kilobytes.
        self._config_in = lru_cache(maxsize=1)(self._entry_in)
        with ExitStack() as resources:
            resources.callback(self._client.close)
            resources.callback(os.close, _lock(Path(folder)))
            redo = self._recover()
            self._resources = resources.pop_all()
        self._owner = redo.owner
        self.height = redo.height

    def get(self, key: Key) -> Entry:
        if (content := self._content_of(_id_of_key(key))) is None:
            return ABSENT
        return self._config_in(content) if key == CONFIG_KEY else self._entry_in(content).seen_from(self.height)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        prefix = _prefix(keys.start.namespace, keys.start.collection)
        end = keys.end.name.hex() if keys.end.collection == keys.start.collection else _AFTER_HEX
        return self._between(_id_of_key(keys.start), prefix + end)

    def first_use(self, tx_id: str) -> Position | None:
        content = self._content_of(_id_of_use(tx_id))
        return None if content is None else self._decoded(_POSITION, content)

    def prefetch(self, keys: Iterable[Key], tx_ids: Iterable[str]) -> None:
        """Load in bulk what a block will read. Name what it writes too, since a write needs the old revision."""
        self._read(chain(map(_id_of_key, keys), map(_id_of_use, tx_ids)))

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        """After an error the block is stored wholly or not at all. Open the store again, and its height tells."""
        contents = {
            _id_of_key(key): msgpack.encode(astuple(entry)) if entry.value else None
            for key, entry in updates.items()
        }
        uses = {_id_of_use(tx_id): msgpack.encode(position) for tx_id, position in ids.items()}
        stored = self._read([*contents, *uses, _HEAD])
        contents |= {name: use for name, use in uses.items() if stored[name].content is None}
        redo = _Redo(FORMAT, self._owner, self.height + 1, contents)
        try:
            self._save(redo)
            self._apply(redo, stored)
        except BaseException as error:
            self._obstacle = f"the store must be opened again, as block {self.height} failed: {error}"
            raise
        self.height += 1

    def entries(self) -> Iterator[tuple[Key, Entry]]:
        """Every key that exists."""
        everything = self._between("s", f"s{_AFTER_HEX}")
        return ((key, entry) for key, entry in everything if entry.seen_from(self.height).value)

    def close(self) -> None:
        self._obstacle = "the store is closed"
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _recover(self) -> _Redo:
        """Bring the database up to the folder's last block, and return that."""
        name, file = self._client.name, self._redo_file
        redo = _Redo(FORMAT, uuid4().hex, 0, {})
        if file.exists():
            redo = _of_this_format(file.read_bytes(), _Redo, f"{file}: not an eovkit redo file")
        exists = self._client.exists()
        if not exists or self._client.is_empty():
            if redo.height:
                raise InputError(
                    f"{name}: is missing or empty, but should hold {redo.height} blocks. "
                    f"To build the state again from genesis, delete {file}"
                )
            self._save(redo)
            if not exists:
                self._client.create()
            self._apply(redo, self._read([_HEAD]))
            return redo

        head = _of_this_format(self._content_of(_HEAD) or b"", _Head, f"{name}: not an eovkit state database")
        if head.owner != redo.owner:
            raise InputError(f"{name}: belongs to another peer's folder, not to {file.parent}")
        if head.height == redo.height - 1:
            self._apply(redo, self._read([*redo.contents, _HEAD]))
        elif head.height != redo.height:
            raise InputError(f"{name}: holds {head.height} blocks, but {file} says {redo.height}")
        return redo

    def _save(self, redo: _Redo) -> None:
        try:
            DurableFiles().replace(self._redo_file, msgpack.encode(redo))
        except OSError as error:
            raise ToolError(f"{self._redo_file}: cannot be written: {error.strerror}") from None

    def _apply(self, redo: _Redo, stored: Mapping[str, Document]) -> None:
        self._cache.write(
            {
                name: Document(content, stored[name].revision)
                for name, content in redo.contents.items()
                if content != stored[name].content
            }
        )
        head = msgpack.encode(_Head(FORMAT, redo.owner, redo.height))
        self._cache.write({_HEAD: Document(head, stored[_HEAD].revision)})

    def _check_usable(self) -> None:
        if self._obstacle:
            raise ToolError(f"{self._client.name}: {self._obstacle}")

    def _read(self, ids: Iterable[str]) -> dict[str, Document]:
        self._check_usable()
        return self._cache.read(ids)

    def _content_of(self, document_id: str) -> bytes | None:
        return self._read([document_id])[document_id].content

    def _between(self, start: str, end: str) -> Iterator[tuple[Key, Entry]]:
        self._check_usable()
        for document_id, content in self._cache.scan(start, end):
            yield self._key_of(document_id), self._entry_in(content)

    def _key_of(self, document_id: str) -> Key:
        section, _, name = document_id[1:].partition("/")
        try:
            return Key(*msgpack.decode(bytes.fromhex(section), type=tuple[str, str]), bytes.fromhex(name))
        except (DecodeError, ValueError):
            raise ToolError(f"{self._client.name}: holds the foreign document {document_id!r:.200}") from None

    def _entry_in(self, content: bytes) -> Entry:
        return Entry(*self._decoded(_ENTRY, content))

    def _decoded(self, decoder: "msgpack.Decoder[Decoded]", content: bytes) -> Decoded:
        try:
            return decoder.decode(content)
        except DecodeError as error:
            raise ToolError(f"{self._client.name}: holds a damaged document: {error}") from None


@lru_cache(maxsize=1024)
def _prefix(namespace: str, collection: str) -> str:
    return f"s{msgpack.encode((namespace, collection)).hex()}/"


def _id_of_key(key: Key) -> str:
    """An id must be text, and hex sorts as the bytes do."""
    return _prefix(key.namespace, key.collection) + key.name.hex()


def _id_of_use(tx_id: str) -> str:
    return f"i{quote(tx_id, safe='')}"


def _of_this_format(data: bytes, shape: type[Header], complaint: str) -> Header:
    try:
        if (decoded := msgpack.decode(data, type=shape)).format == FORMAT:
            return decoded
    except (DecodeError, UnicodeDecodeError):
        pass
    raise InputError(f"{complaint} of format {FORMAT}")


def _lock(folder: Path) -> int:
    """A descriptor that keeps other stores out of the folder until it is closed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"{folder}: is in use by another peer") from None
    return descriptor
