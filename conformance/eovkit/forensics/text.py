"""Keys, principals and causes as text that is readable, and that cannot steer a terminal."""

import re
from datetime import UTC, datetime

from eovkit.ledger.codes import Code
from eovkit.ledger.policy import Anyone, Combined, Individual, Principal, Role, Unit, Unusable
from eovkit.ledger.state import BEFORE_SNAPSHOT, CONFIG_KEY, Key, Position
from eovkit.ledger.transaction import RangeRead, RefusedWrite
from eovkit.ledger.verdict import (
    Cause,
    Duplicate,
    Malformed,
    Phantom,
    PolicyJustChanged,
    StaleRead,
    UndefinedContract,
    UnmetPolicy,
    Unsupported,
)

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


def principal_text(principal: Principal) -> str:
    from eovkit.wire.envelopes import signer_name  # slow to import, and every command loads this file

    match principal:
        case Role(msp_id, role):
            return one_line(f"{msp_id}.{role}")
        case Unit(msp_id, unit):
            return one_line(f"a member of the unit {unit} of {msp_id}")
        case Individual(identity):
            return one_line(f"the identity {signer_name(identity)}")
        case Combined(principals):
            return one_line(f"one who is {' and '.join(map(principal_text, principals[:10]))}")
    return "anyone" if isinstance(principal, Anyone) else "a principal that no certificate can be"


def describe_cause(cause: Cause) -> str:
    match cause:
        case Malformed(reason) | Unsupported(reason):
            return reason
        case RefusedWrite(key, field) if field:
            return f"CouchDB refuses the value of {key}, since it reserves the JSON field {one_line(field)}"
        case RefusedWrite(key):
            why = "starts with an underscore" if key.name else "is empty"
            return f"CouchDB refuses the key {key}, since it {why}"
        case Duplicate(first_use) if first_use == BEFORE_SNAPSHOT:
            return "a transaction before the snapshot used its id first"
        case Duplicate(first_use):
            return f"transaction {first_use} used its id first"
        case UndefinedContract(contract):
            return f"the contract {contract!r} has no definition"
        case UnmetPolicy(policy=Unusable(reason)):
            return f"the {cause.source} policy of {cause.key or cause.contract} cannot be met: {reason}"
        case UnmetPolicy():
            signers = ", ".join(cause.endorsers) or "nobody"
            missing = ", ".join(dict.fromkeys(map(principal_text, cause.missing)))
            subject = cause.contract if cause.source == "contract" else cause.key
            lacking = f", and lacks {missing}" if missing else ""
            return f"the {cause.source} policy of {subject} is not met: it is endorsed by {signers}{lacking}"
        case PolicyJustChanged(key, winner):
            return f"transaction {winner} set the policy of {key} earlier in the block"
        case StaleRead():
            return describe_read(cause)
        case Phantom(change=change):
            return f"in a range, {describe_read(change)}" if change else "a long range's summary no longer matches"


def describe_read(stale: StaleRead) -> str:
    def state(version: Position | None) -> str:
        return f"at version {version}" if version else "absent"

    if stale.read == stale.found:
        return f"it read {stale.key}, which transaction {stale.winner} wrote earlier in the block"
    return f"it saw {stale.key} {state(stale.read)}, which is now {state(stale.found)}"
