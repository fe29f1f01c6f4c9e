"""Tells from its first bytes what a file holds, and opens the members of tar and zip archives as streams.

A file's name counts only when those bytes make no sense. A member's name is only shown, and never made a path.
"""

import posixpath
import re
import tarfile
import zipfile
from base64 import b64decode
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path, PurePath
from typing import IO, NamedTuple, cast

from eovkit.storage.part_store import CODES, FORMATS, PARTS
from eovkit.wire.blocks.files import UNPACKING_ERRORS, is_compressed
from eovkit.wire.sparse_blocks import MAGIC as SPARSE_BLOCK_MAGIC

HEAD_BYTES = 4096


class Content(Enum):
    BLOCKS = auto()
    SPARSE_PARTS = auto()
    SPARSE_CODES = auto()
    COMPRESSED = auto()
    TAR = auto()
    ZIP = auto()
    JSON_BLOCK = auto()


_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_HASH = rb"\x20.{32}"
_STORED_HEADER = _NUMBER * 2 + _HASH + rb"(\x00|" + _HASH + rb")"
_FETCHED_HEADER = rb"\x0a.(\x08" + _NUMBER + rb")?(\x12" + _HASH + rb")?\x1a" + _HASH
_BLOCK_HEADER = re.compile(_STORED_HEADER + b"|" + _FETCHED_HEADER, re.DOTALL)
# An envelope's payload, its header, its channel header, and the type of a config or of an endorsed transaction.
_ENVELOPE_START = re.compile((rb"\x0a" + _NUMBER) * 3 + rb"\x08[\x01\x03]")
_JSON_BLOCK = re.compile(rb'\{"(data":\{"data":\[|header":\{[^{}]*"data_?hash")', re.IGNORECASE)
_ENCODED = re.compile(rb"[A-Za-z0-9+/]{240}")
_NOT_PRINTED = bytes([*range(0x21), *range(0x7F, 0x100)])

_FOREIGN_PACKING = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"7z\xbc\xaf\x27\x1c": "7-Zip",
    b"Rar!\x1a\x07": "RAR",
    b"\x5d\x00\x00\x80\x00": "lzma",
    b"\x1f\x9d\x90": "compress",
}
_STORES = ("stateLeveldb", "historyLeveldb", "pvtdataStore", "index", "ledgerProvider", "state", "history")
_PACKED_SUFFIX = r"\.(t?gz|t?bz2?|t?xz|tar|zip)"
_FABRICS_NAME = re.compile(rf"(blockfile_\d+|[^.].*\.block)({_PACKED_SUFFIX})?", re.IGNORECASE)

JSON_ADVICE = (
    "it is a block as JSON, which lacks the bytes that were hashed and signed. "
    "Give the file that it was decoded from, or fetch the block again with `peer channel fetch`"
)


def content_of(head: bytes) -> Content | None:
    if head[257:262] == b"ustar":
        return Content.TAR
    if is_compressed(head):
        return Content.COMPRESSED
    if head.startswith(b"PK\x03\x04"):
        return Content.ZIP
    for name, content in ((PARTS, Content.SPARSE_PARTS), (CODES, Content.SPARSE_CODES)):
        if head.startswith(FORMATS[name][0].rstrip(b"1\n")):  # of any version, which its reader then checks
            return content
    if _JSON_BLOCK.match(head.translate(None, _NOT_PRINTED)):
        return Content.JSON_BLOCK
    # Text often has spaces where a header has the lengths of its hashes.
    return Content.BLOCKS if _BLOCK_HEADER.match(head) and not is_text(head) else None


def is_text(head: bytes) -> bool:
    return not re.search(rb"[\x00-\x08]", head)


def has_first_envelope(head: bytes) -> bool:
    """Whether a transaction starts where a block's first one would, whatever became of the header."""
    return bool(_ENVELOPE_START.search(head, 36, 120))


def why_unreadable(head: bytes) -> str:
    """For a file that holds blocks, or may, in a form that cannot be checked. Empty for any other."""
    for magic, tool in _FOREIGN_PACKING.items():
        if head.startswith(magic):
            return f"it is packed with {tool}, and may hold blocks. Unpack it first"
    if head.startswith(SPARSE_BLOCK_MAGIC):
        return "it is one sparse block, which lacks the other peers' transactions. Give the peers' folders"
    if text := _ENCODED.match(head.translate(None, _NOT_PRINTED)):
        is_hex = re.fullmatch(rb"[0-9A-Fa-f]+", text[0])
        if content_of(bytes.fromhex(text[0].decode()) if is_hex else b64decode(text[0])) is Content.BLOCKS:
            return f"it is a block written in {'hex' if is_hex else 'base64'}. Decode it first"
    return ""


def has_fabrics_name(name: str) -> bool:
    return bool(_FABRICS_NAME.fullmatch(name))


def is_leveldb_file(name: str) -> bool:
    return bool(re.fullmatch(r"CURRENT|MANIFEST-\d+|\d+\.(log|ldb|sst)", name))


def is_in_store(name: PurePath) -> bool:
    """Whether a file is part of one of the LevelDBs that a peer keeps beside its blocks: Fabric's, or ours."""
    return name.parent.name in _STORES and is_leveldb_file(name.name)


def has_packed_name(name: str) -> bool:
    return not name.startswith(".") and bool(re.fullmatch(_PACKED_SUFFIX, PurePath(name).suffix, re.IGNORECASE))


def series_of(name: str) -> str:
    """What the names of numbered files, such as b1.pb and b12.pb.gz, have in common."""
    return re.sub(r"\d+", "#", re.sub(_PACKED_SUFFIX + "$", "", name.lower()))


ARCHIVE_ERRORS = (
    *UNPACKING_ERRORS,
    tarfile.TarError,
    zipfile.BadZipFile,
    ValueError,
    NotImplementedError,
    OverflowError,
    IndexError,  # tarfile, on a sparse file's map that is cut off
)

_MAX_HEADER_BYTES, _MAX_PADDING_BYTES = 2**17, 2**24


class Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | str
    """Or why it cannot be opened, which is empty for a folder and the like."""


class LimitedStream:
    """A stream that gives no more than it has been allowed, since tarfile reads a header of any size whole."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.allowed = stream, _MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        self.allowed -= size
        if self.allowed < 0:
            raise tarfile.ReadError(f"a header is larger than the limit of {_MAX_HEADER_BYTES // 2**10} KiB")
        return self.stream.read(size)


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    limited = LimitedStream(stream)
    with tarfile.open(fileobj=cast(IO[bytes], limited), mode="r|") as archive:
        for entry in archive:
            if entry.size < 0:
                raise tarfile.ReadError(f"{entry.name} has a negative size")
            limited.allowed = entry.size + _MAX_HEADER_BYTES
            content = archive.extractfile(entry) if entry.isfile() else None
            yield Member(entry.name, entry.size, content or why_link_is_unread(entry))
        # tarfile also ends without a word at a header that is damaged or missing.
        limited.allowed = 2 * _MAX_PADDING_BYTES
        if not (padding := archive.fileobj.read(_MAX_PADDING_BYTES)):
            raise EOFError("it is cut off")
        if padding.strip(b"\0") or archive.fileobj.read(1):
            raise tarfile.ReadError("a member's header is damaged, or more follows the archive's end")


def why_link_is_unread(entry: tarfile.TarInfo) -> str:
    """A link to another member needs no word, since that member is read."""
    target = posixpath.normpath(posixpath.join(posixpath.dirname(entry.name), entry.linkname))
    is_lost = (
        entry.issym() and target.startswith(("/", "../")) and has_fabrics_name(posixpath.basename(entry.name))
    )
    return "it is a link to a file outside the archive" if is_lost else ""


def zip_members(path: Path) -> Iterator[Member]:
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.flag_bits & 1:
                yield Member(entry.filename, 0, "it is encrypted. Unpack the archive first")
            elif entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile puts no bound on what the other methods unpack at a time.
                yield Member(entry.filename, 0, "it is not packed with deflate. Unpack the archive first")
            else:
                with archive.open(entry) as content:
                    yield Member(entry.filename, entry.file_size, content)
