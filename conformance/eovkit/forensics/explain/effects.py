"""What one transaction read and wrote, and who wrote one key."""

import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from eovkit.forensics.text import exact_name, key_text, one_line, range_text
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import RangeSummary, Read, Transaction

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_ZERO = re.compile(r"\\(x00|u0000|0)")

Encoding = Literal["text", "hex", "hash"]
"""Hex is for bytes that are not text. Of a private value, a block holds only the hash, which is in hex too."""


class Seen(Struct, frozen=True):
    """A get, with the version that it saw: None for absent. Or a range, which has no `key`."""

    contract: str
    collection: str | None
    key: str | None
    text: str
    version: str | None = None
    results: int | None = None
    """Of a range, unless it is recorded only as a hash."""


class Written(Struct, frozen=True):
    contract: str
    collection: str | None
    key: str
    text: str
    action: Literal["put", "delete", "set-policy", "clear-policy"]
    value: str | None = None
    encoding: Encoding | None = None


def reads_of(transaction: Transaction) -> Iterator[Seen]:
    for read in transaction.reads:
        if isinstance(read, Read):
            yield Seen(*named(read.key), str(read.version) if read.version else None)
        else:
            results = None if isinstance(read.results, RangeSummary) else len(read.results)
            yield Seen(read.namespace, None, None, range_text(read), results=results)


def writes_of(transaction: Transaction) -> Iterator[Written]:
    for key, value in transaction.writes.items():
        yield Written(*named(key), "put", *value_text(key, value)) if value else Written(*named(key), "delete")
    for key, policy in transaction.policies.items():
        yield Written(*named(key), "set-policy" if policy else "clear-policy")


def named(key: Key) -> tuple[str, str | None, str, str]:
    return key.namespace, key.collection or None, exact_name(key), key_text(key)


def value_text(key: Key, value: bytes) -> tuple[str, Encoding]:
    if key.collection:
        return value.hex(), "hash"
    with suppress(UnicodeDecodeError):
        if not _CONTROL.search(text := value.decode()):
            return text, "text"
    return value.hex(), "hex"


def value_line(value: str, encoding: Encoding | None) -> str:
    if encoding == "hex":
        return f"0x{value}" if len(value) <= 64 else f"0x{value[:64]}... ({len(value) // 2:,} bytes)"
    return f"a value with the hash {value}" if encoding == "hash" else one_line(value)


def keys_meant(contract: str, typed: str, collection: str | None) -> list[Key]:
    """Each key that a user may mean, the most literal first. They include those that `key_text` prints so."""

    def names(text: str) -> list[bytes]:
        spellings = [text, _ZERO.sub("\0", text)]
        if composite := re.fullmatch(r"([^(]*)\((.*)\)", text, re.DOTALL):
            kind, attributes = composite.groups()
            for parts in (attributes.split(", "), attributes.split(",")) if attributes else ([], [""]):
                spellings.append("\0".join(["", kind, *parts, ""]))
        return [one.encode(errors="surrogateescape") for one in spellings]

    def private(collection: str, text: str) -> list[Key]:
        hashes = [sha256(name).digest() for name in names(text)]
        hashes += [bytes.fromhex(text[-64:])] if re.fullmatch(r"#?[0-9a-fA-F]{64}", text) else []
        return [Key(contract, collection, one) for one in hashes]

    if collection:
        keys = private(collection, typed)
    else:
        keys = [Key(contract, "", name) for name in names(typed)]
        prefix, slash, rest = typed.partition("/")
        keys += private(prefix, rest) if prefix and slash and prefix.isascii() else []
    return list(dict.fromkeys(keys))
