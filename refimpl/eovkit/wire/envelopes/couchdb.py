"""The writes that a Fabric peer with CouchDB refuses, and one with LevelDB takes (statecouchdb/couchdoc_conv.go).

Such a peer stores a key as a document's id, and a JSON object as its fields. CouchDB keeps the names that start
with an underscore for itself, and Fabric keeps the field ~version.
"""

import json
import math
import re

from eovkit.ledger.state import Key
from eovkit.ledger.transaction import RefusedWrite

MAX_DEPTH = 10_000
"""Of Go's encoding/json."""

_MAY_BE_RESERVED = re.compile(rb'"(?:[_~]|\\u00(?:5[fF]|7[eE]))')
_SPACE = b" \t\r\n"
_TOKEN = re.compile(
    rb"""[ \t\r\n]*+ (?:
        (?P<string> " (?: [^"\\\x00-\x1f]++ | \\["\\/bfnrt] | \\u[0-9a-fA-F]{4} )*+ " )
      | (?P<number> -? (?:0|[1-9][0-9]*+) (?:\.[0-9]++)? (?:[eE][+-]?[0-9]++)? )
      | (?P<word> true | false | null )
      | (?P<mark> [][{}:,] )
    )""",
    re.VERBOSE,
)
_CLOSERS = {b"{": b"}", b"[": b"]"}


def refusal_of(key: Key, value: bytes) -> RefusedWrite | None:
    """For one listed public write. Fabric looks at the value even of a delete."""
    if key.name[:1] in (b"", b"_"):
        return RefusedWrite(key)
    if _MAY_BE_RESERVED.search(value):
        for name in fields_of(value):
            if name.startswith("_") or name == "~version":
                return RefusedWrite(key, name)
    return None


def fields_of(value: bytes) -> list[str]:
    """The outermost field names, if Go reads the value as an object. Anything else is stored as an attachment.

    Python's parser would not do. Go's nests deeper, takes any bytes in a string, and refuses NaN and any number
    that overflows a float.
    """
    names, closers, due, offset, last = [], list[bytes](), "value", 0, b""
    while token := _TOKEN.match(value, offset):
        kind, offset = token.lastgroup or "", token.end()
        text = token[kind]
        if closers and text == closers[-1] and (due == "comma" or last in _CLOSERS):
            closers.pop()
            due = "comma"
        elif due == "name" and kind == "string":
            names += [text] if len(closers) == 1 else []
            due = "colon"
        elif due == "colon" and text == b":":
            due = "value"
        elif due == "comma" and text == b"," and closers:
            due = "name" if closers[-1] == b"}" else "value"
        elif due == "value" and text in _CLOSERS and len(closers) < MAX_DEPTH:
            closers.append(_CLOSERS[text])
            due = "name" if text == b"{" else "value"
        elif due == "value" and kind != "mark" and (kind != "number" or math.isfinite(float(text))):
            due = "comma"
        else:
            return []
        last = text
    if closers or value[offset:].strip(_SPACE):
        return []
    # A lone surrogate could not be written out again.
    return [json.loads(name.decode(errors="replace")).encode(errors="replace").decode() for name in names]
