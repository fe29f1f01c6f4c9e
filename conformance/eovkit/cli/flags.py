"""From options to settings, with errors that name the flag."""

import re
from typing import Any, TypeVar

import msgspec

from eovkit.ledger.errors import InputError

T = TypeVar("T")

_FLAGS = {
    "block_seconds": "block-timeout",
    "channels": "channel",
    "engines": "engine",
    "filters": "filter",
    "policies": "policy",
    "tuning": "set",
}


def flag(field: str) -> str:
    return f"--{_FLAGS.get(field, field).replace('_', '-')}"


def settings_from(fields: dict[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise InputError(re.sub(r"at `\$\.(\w+)[^`]*`", lambda at: f"for {flag(at[1])}", str(error))) from None
