"""Where a measured system keeps its files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from eovkit.ledger.errors import InputError


@contextmanager
def new_folder(wanted: Path | None) -> Iterator[Path]:
    """The user's, which is kept, or else one that is deleted afterwards."""
    if not wanted:
        with TemporaryDirectory(prefix="eovkit-") as scratch:
            yield Path(scratch)
    elif wanted.exists() and (not wanted.is_dir() or any(wanted.iterdir())):
        raise InputError(f"{wanted}: is not empty, and a measurement starts from nothing")
    else:
        wanted.mkdir(parents=True, exist_ok=True)
        yield wanted
