"""A node's data directory: its format, and the lock that keeps a second process out."""

import fcntl
from pathlib import Path
from typing import IO

from eovkit.ledger.errors import InputError
from eovkit.storage.files import DurableFiles

VERSION = 1


def claim_folder(folder: Path, kind: str) -> IO[bytes]:
    """Make or open the directory of a kind of node. It stays locked while the result is open."""
    folder.mkdir(parents=True, exist_ok=True)
    marker, wanted = folder / "FORMAT", f"eovkit {kind} data {VERSION}"
    if not marker.exists() and any(path.name not in ("LOCK", "FORMAT.new") for path in folder.iterdir()):
        raise InputError(f"{folder}: is not empty, and has no FORMAT file, so it is not a node's data directory")
    lock = (folder / "LOCK").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{folder}: is in use by another process") from None
    if not marker.exists():
        DurableFiles().replace(marker, f"{wanted}\n".encode())
    if (found := marker.read_text(errors="replace").strip()) != wanted:
        raise InputError(f"{marker}: says {found[:80]!r}, and this node needs {wanted!r}")
    return lock
