"""Whether two entries of a key are the same, and how to show them if they are not."""

import json
import math
import re
import sys
from decimal import Decimal
from hashlib import sha256
from os.path import commonprefix
from typing import Any

from eovkit.forensics.state.report import Difference, Held, Kind
from eovkit.forensics.text import key_text, principal_text
from eovkit.ledger.policy import OutOf, Policy, SignedBy
from eovkit.ledger.state import Entry, Key
from eovkit.wire.identity.policies import decode_signature_policy

MAX_SHOWN = 1000
"""Characters of one value or policy."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0e-\x1f]")


def kind_of(found: Entry | None, expected: Entry | None, as_json: bool) -> Kind | None:
    if found is None or expected is None:
        return "extra" if found else "missing" if expected else None
    if found.value != expected.value and not (as_json and is_same_document(found.value, expected.value)):
        return "value"
    return (
        "version" if found.version != expected.version else "policy" if found.policy != expected.policy else None
    )


def is_same_document(one: bytes, other: bytes) -> bool:
    """Fabric stores a JSON object in CouchDB as Go has parsed it, and any other value as it is."""
    try:
        first, second = document_in(one), document_in(other)
    except (ValueError, RecursionError):
        return False
    pairs = [(first, second)]
    while pairs:
        first, second = pairs.pop()
        if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
            pairs += [(value, second[name]) for name, value in first.items()]
        elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
            pairs += zip(first, second, strict=True)
        elif not is_same_scalar(first, second):
            return False
    return True


def document_in(value: bytes) -> dict[str, Any]:
    document = _DECODER.decode(value.decode(errors="surrogateescape"))
    if not isinstance(document, dict):
        raise ValueError("it is no object")
    return document


def finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("Go has no such number")
    return number


def whole(text: str) -> Decimal:
    finite(text)
    return Decimal(text)


def as_go_reads(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


_DECODER = json.JSONDecoder(
    object_pairs_hook=lambda pairs: {as_go_reads(name): value for name, value in pairs},
    parse_float=finite,
    parse_int=whole,
    parse_constant=finite,
)


def is_same_scalar(first: object, second: object) -> bool:
    """Go rounds each number to 64 bits. CouchDB keeps a whole one exactly, so only that rounding may show."""
    if isinstance(first, Decimal) and isinstance(second, Decimal):
        return first in (second, Decimal(repr(float(second)))) or second == Decimal(repr(float(first)))
    if isinstance(first, Decimal | float) and isinstance(second, Decimal | float):
        # CouchDB's parser turns the very smallest numbers into zero.
        return float(first) == float(second) or max(abs(float(first)), abs(float(second))) < sys.float_info.min
    if isinstance(first, str) and isinstance(second, str):
        return as_go_reads(first) == as_go_reads(second)
    return first is second


def difference_of(key: Key, kind: Kind, found: Entry | None, expected: Entry | None, source: str) -> Difference:
    name = key.name.hex() if key.collection else key.name.decode(errors="backslashreplace")
    values = [entry.value if entry else b"" for entry in (found, expected)]
    is_text = not key.collection and all(map(is_readable, values))
    texts = excerpts(*(value.decode() if is_text else value.hex() for value in values), width=MAX_SHOWN)
    held = [
        Held(
            entry.version and str(entry.version),
            text,
            "text" if is_text else "hex",
            len(entry.value),
            key_policy_text(entry.policy),
        )
        if entry
        else None
        for entry, text in zip((found, expected), texts, strict=True)
    ]
    return Difference(key.namespace, key.collection or None, name, key_text(key), kind, held[0], held[1], source)


def is_readable(value: bytes) -> bool:
    text = value.decode(errors="surrogateescape")
    return not _SURROGATE.search(text) and not _CONTROL.search(text)


def excerpts(one: str, other: str, *, width: int) -> list[str]:
    """The same stretch of both, in which they first differ."""
    parting = len(commonprefix([one, other])) if one != other else 0  # noqa: RUF071
    start = max(0, min(parting - width // 4, max(len(one), len(other)) - width))
    return [
        "..." * bool(start) + text[start : start + width] + "..." * (len(text) > start + width)
        for text in (one, other)
    ]


def key_policy_text(policy: bytes) -> str | None:
    """With the start of its hash, since two that read alike may differ."""
    if not policy:
        return None
    return f"{policy_text(decode_signature_policy(policy))[:MAX_SHOWN]} (#{sha256(policy).hexdigest()[:8]})"


def policy_text(policy: Policy) -> str:
    match policy:
        case SignedBy(principal):
            return principal_text(principal)
        case OutOf(needed, rules):
            return f"{needed} of [{', '.join(map(policy_text, rules[:20]))}{', ...' * (len(rules) > 20)}]"
    return "one that cannot be shown"
