"""How a node keeps files through a crash: durable writes, files of checked records, and its data directory."""

import fcntl
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from zlib import crc32

from eovkit.ledger.errors import InputError

_HEAD = struct.Struct(">III")
FOLDER_FORMAT = 1
CODE_FILE = "VARIANT"


class DurableFiles:
    """The only three ways in which a node changes a file. Each is durable when it returns."""

    def append(self, path: Path, data: bytes) -> None:
        """A crash may leave any part of the data."""
        is_new = not path.exists()
        size = 0 if is_new else path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(data)
                file.flush()
                self.sync(file.fileno())
        except OSError:
            # If the caller lives on after a full disk, its next record must not follow a torn one.
            if path.exists():
                self.truncate(path, size)
            raise
        if is_new:
            self._sync_folder(path.parent)

    def replace(self, path: Path, data: bytes) -> None:
        """A crash leaves the old content or the new."""
        draft = path.with_name(f"{path.name}.new")
        draft.unlink(missing_ok=True)
        self.append(draft, data)
        draft.replace(path)
        self._sync_folder(path.parent)

    def truncate(self, path: Path, size: int) -> None:
        """Also for a file just opened: a process that died may have left it written but not synced."""
        with path.open("r+b") as file:
            file.truncate(size)
            self.sync(file.fileno())
        self._sync_folder(path.parent)

    def sync(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def _sync_folder(self, folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            self.sync(descriptor)
        finally:
            os.close(descriptor)


class RecordFile:
    """An append-only file of checked records.

    After a first line that names the format, each record is three big-endian 32-bit numbers (the size of
    its body, the CRC-32 of the body, and the CRC-32 of those eight bytes) and the body. The size has a
    check of its own, so that damage cannot pass for a cut-off end.
    """

    def __init__(self, path: Path, magic: bytes, what: str, files: DurableFiles) -> None:
        """Open or make the file, and drop a record that is cut off."""
        self.path, self.magic, self.files = path, magic, files
        self._ends = [len(magic)]
        for body in read_records(path, magic, what) if path.exists() else ():
            self._ends.append(self._ends[-1] + _HEAD.size + len(body))
        if len(self):
            files.truncate(path, self._ends[-1])
        else:
            files.replace(path, magic)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> bytes:
        start, end = self._ends[index], self._ends[index + 1]
        with self.path.open("rb") as file:
            file.seek(start)
            head, body = file.read(_HEAD.size), file.read(end - start - _HEAD.size)
        if head != head_of(body):
            raise InputError(f"{self.path}: at byte {start}: the record is damaged")
        return body

    def append(self, body: bytes) -> None:
        self.files.append(self.path, record := head_of(body) + body)
        self._ends.append(self._ends[-1] + len(record))

    def keep(self, count: int) -> None:
        """Drop all but the first records."""
        del self._ends[count + 1 :]
        self.files.truncate(self.path, self._ends[-1])

    def start_over(self, body: bytes) -> None:
        """Replace all the records by one."""
        self.files.replace(self.path, self.magic + (record := head_of(body) + body))
        self._ends = [len(self.magic), len(self.magic) + len(record)]


def head_of(body: bytes) -> bytes:
    sizes = struct.pack(">II", len(body), crc32(body))
    return sizes + crc32(sizes).to_bytes(4)


def read_records(path: Path, magic: bytes, what: str) -> Iterator[bytes]:
    """Every whole record. A last one that a crash cut off was never acknowledged, and is left out."""
    with path.open("rb") as file:
        if (start := file.read(len(magic))) != magic and not magic.startswith(start):
            raise InputError(f"{path}: at byte 0: not {what}")
        while (body := _read_record(file, path)) is not None:
            yield body


def _read_record(file: IO[bytes], path: Path) -> bytes | None:
    """The next record's body, or None at an end that is clean or that a crash explains."""
    offset = file.tell()
    if len(head := file.read(_HEAD.size)) < _HEAD.size:
        return None
    size, body_check, head_check = _HEAD.unpack(head)
    if head_check == crc32(head[:-4]):
        if len(body := file.read(size)) < size:
            return None
        if body_check == crc32(body):
            return body
    elif not any(head + file.read()):
        return None  # after a power cut, a file may have grown without its data
    raise InputError(f"{path}: at byte {offset}: the record is damaged. The file was left as it is.")


def claim_folder(folder: Path, kind: str, variant: str = "", digest: str = "") -> IO[bytes]:
    """Make or open the directory of a kind of node. It stays locked while the result is open.

    It belongs to one variant or to none, and to the code with that `digest`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    marker, wanted = folder / "FORMAT", f"eovkit {kind} data {FOLDER_FORMAT}"
    if not marker.exists() and any(path.name not in ("LOCK", "FORMAT.new") for path in folder.iterdir()):
        raise InputError(f"{folder}: is not empty, and has no FORMAT file, so it is not a node's data directory")
    lock = (folder / "LOCK").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{folder}: is in use by another process") from None
    if not marker.exists():
        DurableFiles().replace(marker, (f"{wanted}\n" + f"variant {variant}\n" * bool(variant)).encode())
    found, _, own = marker.read_text("utf-8", errors="replace").strip().partition("\nvariant ")
    if found != wanted:
        raise InputError(f"{marker}: says {found[:80]!r}, and this node needs {wanted!r}")
    if own != variant:
        then, now = (f"the variant {name[:200]}" if name else "Fabric's rules" for name in (own, variant))
        raise InputError(f"{folder}: was written under {then}, and cannot go on under {now}. Name a new folder")
    if variant and not (folder / CODE_FILE).exists():
        DurableFiles().replace(folder / CODE_FILE, f"{digest}\n".encode())
    require_same_code(folder, variant, digest)
    return lock


def require_same_code(folder: Path, variant: str, digest: str) -> None:
    if variant and (file := folder / CODE_FILE).exists() and file.read_text(errors="replace").strip() != digest:
        raise InputError(
            f"{folder}: the code of the variant {variant} has changed since it wrote here. Name a new folder. Or, "
            f"if an audit with the variant still agrees with the ledger, delete each node's {CODE_FILE} file"
        )
