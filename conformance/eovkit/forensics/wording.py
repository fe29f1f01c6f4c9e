"""Keys and other text from a ledger, in a form that is readable and that cannot steer a terminal."""

import re
from datetime import UTC, datetime

from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, Key
from eovkit.ledger.transaction import RangeRead

CODE_NAMES = [next((code.name for code in Code if code == byte), str(byte)) for byte in range(256)]

_LONGEST, _LONGEST_ARGUMENT = 200, 40
_NAME = re.compile(r"[\w:.-]{1,80}")
_LAST_CHARACTER = "\U0010ffff"


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def one_line(text: str) -> str:
    """A name of any length and content, as part of a line."""
    cut = text if len(text) <= _LONGEST else f"{text[: _LONGEST - 40]}...{text[-37:]}"
    return cut if cut.isprintable() else printable(cut).replace("\n", "\\n")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('sh', 'ch')) else 's'}"


def name_text(name: bytes) -> str:
    """A composite key is its type and its attributes, each followed by a zero byte, after a zero byte."""
    text = name.decode(errors="backslashreplace")
    if len(text) > 1 and text.startswith("\0") and text.removesuffix(_LAST_CHARACTER).endswith("\0"):
        kind, *attributes, rest = text[1:].split("\0")
        return one_line(f"{kind}({', '.join([*attributes, *['*'] * len(rest)])})")
    return one_line(text) or '""'


def exact_name(key: Key) -> str:
    return key.name.hex() if key.collection else key.name.decode()


def time_text(seconds: int) -> str | None:
    """A client may claim any time, or none."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if 0 < seconds < 2**35 else None


def function_text(contract: str, function: str, with_argument: bool = True) -> str:
    """A call's first argument names its function, but only by custom."""
    if not function or _NAME.fullmatch(function):
        return ".".join(filter(None, [one_line(contract), function])) or "no contract"
    argument = function if len(function) <= _LONGEST_ARGUMENT else f"{function[: _LONGEST_ARGUMENT - 3]}..."
    return one_line(f"{contract}({argument})" if with_argument else contract)


def key_text(key: Key) -> str:
    """Without its contract. A block holds only the hash of a private key."""
    if key == CONFIG_KEY:
        return "the channel's configuration"
    return f"{one_line(key.collection)}/#{key.name.hex()[:64]}" if key.collection else name_text(key.name)


def range_text(scan: RangeRead) -> str:
    """A shim sends an empty start as the byte 1, which leaves out the composite keys."""
    start = "the first key" if scan.start in (b"", b"\x01") else name_text(scan.start)
    if scan.start.startswith(b"\0") and scan.end == scan.start + _LAST_CHARACTER.encode():
        return name_text(scan.end)
    return f"[{start}, {name_text(scan.end)}{')' if scan.exhausted else ']'}" if scan.end else f"[{start}, no end)"
