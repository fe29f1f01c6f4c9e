"""The members of tar and zip archives, as streams. A member's name is only ever shown, and never made a path."""

import posixpath
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, cast

from eovkit.forensics.contents import has_fabrics_name
from eovkit.wire.compression import UNPACKING_ERRORS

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


class Rationed:
    """A stream that gives no more than it has been allowed, since tarfile reads a header of any size whole."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.allowed = stream, _MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        self.allowed -= size
        if self.allowed < 0:
            raise tarfile.ReadError(f"a header is larger than the limit of {_MAX_HEADER_BYTES // 2**10} KiB")
        return self.stream.read(size)


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    rationed = Rationed(stream)
    with tarfile.open(fileobj=cast(IO[bytes], rationed), mode="r|") as archive:
        for entry in archive:
            if entry.size < 0:
                raise tarfile.ReadError(f"{entry.name} has a negative size")
            rationed.allowed = entry.size + _MAX_HEADER_BYTES
            content = archive.extractfile(entry) if entry.isfile() else None
            yield Member(entry.name, entry.size, content or why_link_is_unread(entry))
        # tarfile also ends without a word at a header that is damaged or missing.
        rationed.allowed = 2 * _MAX_PADDING_BYTES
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
