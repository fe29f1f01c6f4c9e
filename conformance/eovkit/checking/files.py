"""Finds files: the shipped specs and traces, and the traces, logs or vectors under a folder by content."""

import bz2
import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from eovkit.ledger.errors import InputError
from eovkit.storage.text import as_ascii

# The shipped files are inside an installed wheel, or at the top of a checkout.
_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]
SPEC = _ROOT / "spec"
TRACES = _ROOT / "traces"
LEDGER = TRACES / "ledger" / "blockfile_000000.xz"


HEAD_BYTES = 2**16
MAX_NESTING = 200
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep"

_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
_TAR_MARK = slice(257, 262)


def files_under(folder: Path, suffix: str, is_wanted: Callable[[bytes], object]) -> list[Path]:
    """Those with the suffix, and those whose first bytes are wanted. One that is packed is refused."""
    found = []
    for path in sorted(every_file(folder)):
        if path.name.lower().endswith(suffix):
            if not path.is_file():
                raise InputError(f"{path}: is no file that can be read")
            found.append(path)
        elif path.is_file():
            head = head_of(path)
            if is_wanted(as_ascii(head)):
                found.append(path)
            elif packs_one(path, head, suffix, is_wanted):
                raise InputError(f"{path}: is packed, so what it holds cannot be checked. Unpack it, or move it.")
    return found


def every_file(folder: Path, is_skipped: Callable[[Path], bool] = lambda inner: False) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise InputError(f"{error.filename}: {error.strerror}")

    seen = set()
    for name, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (place := Path(name).resolve()) in seen:
            folders.clear()
        else:
            seen.add(place)
            folders[:] = [inner for inner in folders if not is_skipped(Path(name, inner))]
            yield from (Path(name, file) for file in files)


def head_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def packs_one(path: Path, head: bytes, suffix: str, is_wanted: Callable[[bytes], object]) -> bool:
    try:
        if head.startswith(b"PK\3\4"):
            with zipfile.ZipFile(path) as archive:
                return any(name.lower().endswith(suffix) for name in archive.namelist())
        if unpack := next((unpack for mark, unpack in _UNPACKERS.items() if head.startswith(mark)), None):
            with unpack(path) as file:
                head = file.read(HEAD_BYTES)
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile):
        return suffix in path.name.lower()
    return bool(is_wanted(as_ascii(head))) or (head[_TAR_MARK] == b"ustar" and suffix.encode() in head.lower())


def require_shallow(value: Any) -> None:
    """Raises ValueError if decoded JSON is nested too deep for the code that will walk it."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if not (level := [one for one in level if isinstance(one, list | dict)]):
            return
        level = [item for one in level for item in (one.values() if isinstance(one, dict) else one)]
    raise ValueError(TOO_DEEP)
