"""Reads the folder that `peer snapshot submitrequest` makes, one record at a time.

Its signable metadata lists a hash for each file, and the additional metadata has the hash of that list.
Nobody signs either, so the hashes show damage, and only the blocks can show a forgery.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import file_digest, sha256
from io import BufferedReader
from pathlib import Path
from typing import IO, Annotated, TypeVar

from fabric_protos.peer import collection_pb2
from google.protobuf.message import DecodeError
from msgspec import Meta, MsgspecError, Struct, json
from msgspec.structs import replace

from eovkit.forensics.state.encoding import byte_fields, entry_of
from eovkit.forensics.text import one_line
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import LIFECYCLE, MAX_BLOCK, OLD_LIFECYCLE, Entry, Key
from eovkit.validation.rules import IMPLICIT_COLLECTION
from eovkit.wire.codec import definition_field, field_value
from eovkit.wire.envelopes.names import stored_key
from eovkit.wire.protobuf import read_varint, unmarshal

SIGNABLE, ADDITIONAL = "_snapshot_signable_metadata.json", "_snapshot_additional_metadata.json"
MAX_METADATA_BYTES, MAX_RECORD_BYTES = 2**20, 2**28

_PUBLIC, _HASHES, _IDS = "public_state", "private_state_hashes", "txids"
_FORMAT = b"\x01"
_COLLECTIONS = {LIFECYCLE: b"/Collections", OLD_LIFECYCLE: b"~collection"}
"""How the keys end that define a contract's collections."""

Hex = Annotated[str, Meta(pattern=r"\A([0-9a-f]{2})*\Z")]
Metadata = TypeVar("Metadata")


class _Signable(Struct):
    channel_name: str
    last_block_number: Annotated[int, Meta(ge=0, lt=2**63 - 1)]
    last_block_hash: Hex
    previous_block_hash: Hex
    snapshot_files_raw_hashes: dict[str, Hex]
    state_db_type: str


class _Additional(Struct):
    snapshot_hash: Hex
    last_block_commit_hash: Hex


class DamagedSnapshot(InputError):
    """It is a snapshot, and is not as Fabric wrote it."""


def is_snapshot(folder: Path) -> bool:
    return (folder / SIGNABLE).exists() or (folder / ADDITIONAL).exists()


class Snapshot:
    """Opening it checks every hash. That and reading it raise DamagedSnapshot."""

    def __init__(self, folder: Path | str, on_wrong_hash: Callable[[str], None] | None = None) -> None:
        """With `on_wrong_hash`, a wrong hash is told and not raised."""
        self.folder, self._on_wrong_hash = Path(folder), on_wrong_hash
        if not is_snapshot(self.folder):
            inner = next(self.folder.glob(f"*/{SIGNABLE}"), None)
            advice = f"Name one such as {inner.parent}" if inner else "Name the folder of one, unpacked"
            raise InputError(f"{folder}: is not a Fabric snapshot, since it has no {SIGNABLE}. {advice}")
        signable, text = self._metadata(SIGNABLE, _Signable)
        additional, _ = self._metadata(ADDITIONAL, _Additional)
        self.channel, self.last_block = signable.channel_name, signable.last_block_number
        self.last_hash = bytes.fromhex(signable.last_block_hash)
        self.previous_hash = bytes.fromhex(signable.previous_block_hash)
        self.commit_hash = bytes.fromhex(additional.last_block_commit_hash)
        """Empty if the peer kept none. No hash of the snapshot covers it."""
        self.is_couchdb = signable.state_db_type == "CouchDB"
        """Its JSON values then have CouchDB's spacing and order, not those of the blocks."""
        self.hash = sha256(text).hexdigest()
        if self.hash != additional.snapshot_hash:
            self._wrong_hash(SIGNABLE, f"it hashes to {self.hash}, not as {ADDITIONAL} says")
        self._files = signable.snapshot_files_raw_hashes
        self.ids_hash = self._files.get(f"{_IDS}.data")
        self._check_files()

    @property
    def height(self) -> int:
        return self.last_block + 1

    def entries(self) -> Iterator[tuple[Key, Entry]]:
        """The public keys, and then the hashes of private ones, each with the last block that will see it."""
        definitions, lives = dict[Key, bytes](), dict[str, dict[str, int]]()
        for key, entry in self._records(_PUBLIC):
            if key.namespace in _COLLECTIONS and key.name.endswith(_COLLECTIONS[key.namespace]):
                definitions[key] = entry.value
            yield key, entry
        for key, entry in self._records(_HASHES):
            if key.namespace not in lives:
                lives[key.namespace] = blocks_to_live(key.namespace, definitions)
            if entry.version and (blocks := lives[key.namespace].get(key.collection)):
                entry = replace(entry, last_block=min(entry.version.block + blocks + 1, MAX_BLOCK))
            yield key, entry

    def ids(self) -> Iterator[str]:
        """Every transaction id that is used up. A snapshot does not say where."""
        if f"{_IDS}.data" not in self._files:
            return
        with self._reading(f"{_IDS}.metadata") as file:
            count = read_number(file)
        with self._reading(f"{_IDS}.data") as file:
            for _ in range(count):
                yield read_bytes(file).decode(errors="backslashreplace")

    def _records(self, part: str) -> Iterator[tuple[Key, Entry]]:
        if f"{part}.data" not in self._files:
            return
        with self._reading(f"{part}.metadata") as file:
            counts = [(read_bytes(file).decode(), read_number(file)) for _ in range(read_number(file))]
        with self._reading(f"{part}.data") as file:
            for namespace, count in counts:
                contract, collection, prefix = stored_key(namespace, b"")
                for _ in range(count):
                    name, value, metadata, version = byte_fields(read_bytes(file), 4)
                    yield Key(contract, collection, prefix + name), entry_of(version, value, metadata)

    def _check_files(self) -> None:
        for name, listed in self._files.items():
            if not re.fullmatch(r"\w[\w.-]{0,200}", name):
                raise self._damage(SIGNABLE, f"it lists {one_line(name)}, which is no name of a file beside it")
            with self._open(name) as file:
                if (digest := file_digest(file, "sha256").hexdigest()) != listed:
                    self._wrong_hash(name, f"it hashes to {digest}, but {SIGNABLE} says {one_line(listed)}")
        # A peer that joins loads these whether or not they are listed.
        for part in (_PUBLIC, _HASHES, _IDS, "confighistory"):
            pair = f"{part}.data", f"{part}.metadata"
            if any((self.folder / name).exists() for name in pair):
                for name in (name for name in pair if name not in self._files):
                    raise self._damage(name, f"{SIGNABLE} has no hash for it")

    def _metadata(self, name: str, shape: type[Metadata]) -> tuple[Metadata, bytes]:
        with self._open(name) as file:
            text = file.read(MAX_METADATA_BYTES + 1)
        if len(text) > MAX_METADATA_BYTES:
            raise self._damage(name, f"it is larger than the limit of {MAX_METADATA_BYTES // 2**20} MiB")
        try:
            return json.decode(text, type=shape), text
        except (MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise self._damage(name, str(error)) from None

    def _open(self, name: str) -> BufferedReader:
        if not (path := self.folder / name).is_file():
            raise self._damage(name, "the file is missing")
        try:
            return path.open("rb")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    @contextmanager
    def _reading(self, name: str) -> Iterator[IO[bytes]]:
        with self._open(name) as file:
            if file.read(1) != _FORMAT:
                raise self._damage(name, "at byte 0: it is not of format 1")
            try:
                yield file
                if file.read(1):
                    raise ValueError("it goes on after the last record that is counted")
            except (ValueError, EOFError) as error:
                raise self._damage(name, f"before byte {file.tell()}: {error}") from None

    def _wrong_hash(self, name: str, why: str) -> None:
        if not self._on_wrong_hash:
            raise self._damage(name, why)
        self._on_wrong_hash(str(self._damage(name, why)))

    def _damage(self, name: str, why: str) -> DamagedSnapshot:
        return DamagedSnapshot(f"{self.folder / name}: {why}")


def read_number(file: IO[bytes]) -> int:
    data = byte = file.read(1)
    while byte >= b"\x80" and len(data) < 10:
        data += (byte := file.read(1))
    return read_varint(data, 0)[0]


def read_bytes(file: IO[bytes]) -> bytes:
    if (size := read_number(file)) > MAX_RECORD_BYTES:
        raise ValueError(f"a record is larger than the limit of {MAX_RECORD_BYTES // 2**20} MiB")
    if len(data := file.read(size)) < size:
        raise EOFError("a record is cut off")
    return data


def blocks_to_live(contract: str, definitions: dict[Key, bytes]) -> dict[str, int]:
    """For each collection, under the contract's definition or else that of Fabric 1.x."""
    row = definitions.get(definition_field(contract, "Collections"))
    old_row = definitions.get(Key(OLD_LIFECYCLE, "", contract.encode() + _COLLECTIONS[OLD_LIFECYCLE]), b"")
    try:
        package = unmarshal(collection_pb2.CollectionConfigPackage, field_value(row, "Bytes") if row else old_row)
    except DecodeError:
        return {}
    configs = (entry.static_collection_config for entry in reversed(package.config))
    return {one.name: one.block_to_live for one in configs if not one.name.startswith(IMPLICIT_COLLECTION)}
