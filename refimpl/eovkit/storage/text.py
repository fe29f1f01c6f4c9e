"""Reads the files that people type."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from eovkit.ledger.errors import InputError

MAX_BYTES = 16 * 2**20
TOML_MAX_BYTES = 2**20
TOML_MAX_ITEMS = 100_000
TOML_MAX_DEPTH = 32

# Strings and comments are matched whole, so that the marks inside them do not count.
_TOML_TOKEN = re.compile(
    r'''"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?"""
    r"|(?P<mark>[.=,\[\]{}]|(?:#[^\n]*+|\n\s*+)++)",
    re.DOTALL,
)

_TLC_TRACE = re.compile(
    rb"^(TLC2 Version |@!@!@STARTMSG |Error: The (behavior up to|following behavior)|STATE_\d+ =="
    rb"|\s*_TEAction \|->|(State |STATE )?\d+: *(<Initial predicate>|<\w+.* line \d+, col |\r?\n/\\ \w+ = ))",
    re.MULTILINE,
)
TLC_TRACE_ADVICE = (
    "it is a trace as TLC prints it, and `eovkit replay` and `eovkit view` read traces in ITF, which is JSON. "
    "List the model in DIR/models.toml, and `eovkit traces MODEL --spec DIR --out FOLDER` writes its trace as ITF."
)


def as_ascii(head: bytes) -> bytes:
    """Enough to know a file by, even if it is in UTF-16 and its reader will refuse it."""
    return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")


def is_tlc_trace(head: bytes) -> bool:
    text = as_ascii(head)
    return not text.startswith(b"{") and bool(_TLC_TRACE.search(text))


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """A device or a pipe has no size, so the limit is on what is read."""
    try:
        # Without the flag, opening a pipe that nobody writes to would wait for ever.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            data = file.read(limit + 1)
        if len(data) > limit:
            raise InputError(f"{path}: larger than the {limit // 2**20} MiB that such a file may have")
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text, at byte {error.start}") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, TOML_MAX_BYTES)
    try:
        check_toml_limits(text)
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def check_toml_limits(text: str) -> None:
    """The parser needs memory for the square of a key's parts, and recurses on each bracket."""
    items = depth = dots = 0
    for token in _TOML_TOKEN.finditer(text):
        if (mark := token["mark"]) is None:
            continue
        dots = dots + 1 if mark == "." else 0
        depth += (mark in "[{") - (mark in "]}")
        items += mark in ".=,[{"
        if depth < 0:
            return  # The parser stops here, and says why.
        if dots >= TOML_MAX_DEPTH:
            excess = f"a key has more than {TOML_MAX_DEPTH} parts"
        elif depth > TOML_MAX_DEPTH:
            excess = f"arrays and tables are nested more than {TOML_MAX_DEPTH} deep"
        elif items > TOML_MAX_ITEMS:
            excess = f"the file has more than {TOML_MAX_ITEMS:,} keys and values"
        else:
            continue
        line = text.count("\n", 0, token.start()) + 1
        raise ValueError(f"{excess} (at line {line})")
