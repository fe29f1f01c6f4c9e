"""Reads the LevelDB stores of a node's data directory, Fabric's or our own.

Opening a LevelDB writes to it, and a running or crashed node's has a log to replay. So each is copied first.

Fabric keeps all its channels in one store of each kind, and starts each row with a channel's name and a NUL.
Our peers have a folder for each channel.
"""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import MsgspecError

from eovkit.forensics.reading.formats import is_leveldb_file
from eovkit.forensics.state.copies import Scratch, State
from eovkit.forensics.state.encoding import byte_fields, entry_of, version_in
from eovkit.forensics.text import one_line
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import Entry, Key
from eovkit.sparse.peer import written_below
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import LevelDbStore
from eovkit.storage.tables import LEVELDB_ERROR, LevelDbTable, open_leveldb
from eovkit.wire.envelopes.names import stored_key
from eovkit.wire.protobuf import read_varint

_ATTEMPTS = 5
_FORMAT_ROW, _FORMAT = b"_\0f", b"2.0"

Files = Path | Mapping[str, Path]
"""A store's folder, or its files by name if they came out of an archive."""


class DamagedStore(InputError):
    """It cannot be opened, or holds what its node would not have written."""


@contextmanager
def copy_of(name: str, files: Files, scratch: Scratch) -> Iterator[Path]:
    with TemporaryDirectory(dir=scratch.folder) as folder:
        copy_files(name, files, copy := Path(folder, "store"))
        try:
            if not (copy / "CURRENT").exists():
                raise ValueError("it has no file CURRENT")
            # Without this check LevelDB would drop a damaged part of its log in silence.
            open_leveldb(copy, paranoid_checks=True).close()
            yield copy
        except (LEVELDB_ERROR, ValueError, EOFError, MsgspecError) as error:
            raise DamagedStore(f"{name}: is damaged: {one_line(str(error).replace(f'{copy}/', ''))}") from None
        except InputError as error:
            if not str(error).startswith(str(copy)):
                raise
            raise DamagedStore(str(error).replace(f"{copy}/", "").replace(str(copy), name)) from None


def copy_files(name: str, files: Files, copy: Path) -> None:
    """A running node may add to its log meanwhile. If it changes its set of files, the copy starts again."""

    def listing() -> dict[str, tuple[Path, int]]:
        paths = {path.name: path for path in files.iterdir()} if isinstance(files, Path) else files
        return {
            file: (path, path.stat().st_size if file.startswith("MANIFEST") else 0)
            for file, path in paths.items()
            if is_leveldb_file(file) and path.is_file()
        }

    for _ in range(_ATTEMPTS):
        copy.mkdir()
        with suppress(FileNotFoundError):
            for file, (path, _) in (before := listing()).items():
                shutil.copyfile(path, copy / file)
            if listing() == before:
                return
        shutil.rmtree(copy)
    raise InputError(f"{name}: it changes faster than it can be copied. Stop the node, or take a snapshot")


def read_height(name: str, kind: str, files: Files, channel: str, scratch: Scratch) -> int | None:
    """Of a store other than the state, by its folder's name. None if it has nothing of the channel."""
    with copy_of(name, files, scratch) as copy, closing(open_leveldb(copy)) as database:
        if kind == "history":
            return int.from_bytes(database.get(b"height") or b"")
        row = {"historyLeveldb": b"s", "index": b"indexCheckpointKey", "pvtdataStore": b"\x01"}[kind]
        if (value := database.get(channel.encode() + b"\0" + row, verify_checksums=True)) is None:
            return None
        return 1 + (version_in(value).block if kind == "historyLeveldb" else read_varint(value, 0)[0])


def joined_from_couchdb(name: str, files: Files, channel: str, scratch: Scratch) -> bool:
    """Fabric's list of ledgers has the metadata of the snapshot that each began with."""
    with copy_of(name, files, scratch) as copy, closing(open_leveldb(copy)) as database:
        return bool(re.search(rb'"state_db_type": *"CouchDB"', database.get(b"s" + channel.encode(), b"")))


def read_state(name: str, files: Files, channel: str | None, scratch: Scratch) -> State | None:
    """None if it has nothing of the channel."""
    with copy_of(name, files, scratch) as copy:
        with closing(open_leveldb(copy)) as database:
            if (own_format := database.get(b"format")) is None:
                return fabrics_state(name, database, channel or only_channel(name, database), scratch)
        if b"sparse" in own_format:
            with closing(LevelDbTable(copy, sync=False)) as table:
                return sparse_state(name, SparseStore(table), scratch)
        with LevelDbStore(copy) as store:
            state = scratch.state(name, "LevelDB", store.height)
            state.add_all(store.entries())
            return state if state.height or state.keys else None


def sparse_state(name: str, store: SparseStore, scratch: Scratch) -> State | None:
    """As of its last wholly decided block. Its index has what later transactions have replaced."""
    state = scratch.state(name, "LevelDB", height := store.standing.decided)
    state.holds = store.standing.filter
    later = range(height, store.height)
    for namespace in store.namespaces():
        entries = store.entries_of(namespace)
        newest = ((key, one) for key, one in entries if not (one.version and one.version.block in later))
        replaced = dict(written_below(height, store.replaced(namespace, height))).items()
        for some in (newest, replaced):
            state.add_all((key, entry) for key, entry in some if entry.seen_from(height).value)
    return state if height else None


def fabrics_state(name: str, database: Any, channel: str, scratch: Scratch) -> State | None:
    prefix = channel.encode() + b"\0"
    if (found := database.get(_FORMAT_ROW)) != _FORMAT:
        if found is None and next(database.iterator(), None) is None:
            return None
        raise InputError(f"{name}: is not a state database of Fabric 2.0 or later, nor of eovkit")
    savepoint = database.get(prefix + b"s", verify_checksums=True)
    state = scratch.state(name, "LevelDB", version_in(savepoint).block + 1 if savepoint else 0)
    state.channel = channel
    state.add_all(fabrics_entries(database, prefix + b"d"))
    return state if savepoint or state.keys else None


def fabrics_entries(database: Any, prefix: bytes) -> Iterator[tuple[Key, Entry]]:
    """A row that does not parse has no version, and so differs from whatever should be there."""
    with database.iterator(prefix=prefix, verify_checksums=True, fill_cache=False) as rows:
        for row, stored in rows:
            namespace, _, name = row[len(prefix) :].partition(b"\0")
            try:
                entry = entry_of(*byte_fields(stored, 3))
            except ValueError:
                entry = Entry(None, stored)
            yield stored_key(namespace.decode(errors="backslashreplace"), name), entry


def only_channel(name: str, database: Any) -> str:
    channels = []
    with database.iterator(include_value=False) as rows:
        for row in rows:
            channel = row.partition(b"\0")[0]
            channels += [] if channel == b"_" else [channel.decode(errors="backslashreplace")]
            rows.seek(channel + b"\x01")
    if len(channels) > 1 and database.get(_FORMAT_ROW):
        raise InputError(f"{name}: holds the channels {one_line(', '.join(channels))}. Choose one with --channel.")
    return channels[0] if channels else ""
