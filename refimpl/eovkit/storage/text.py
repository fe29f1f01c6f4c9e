"""Reads the files that people type."""

from pathlib import Path

from eovkit.ledger.errors import InputError

MAX_BYTES = 16 * 2**20


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: larger than the {limit // 2**20} MiB that such a file may have")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text, at byte {error.start}") from None
