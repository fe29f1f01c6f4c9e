"""Reads protobuf as Fabric does."""

from typing import Any


def unmarshal(kind: Any, data: bytes) -> Any:
    """The message of this class that the bytes hold. Raises DecodeError."""
    return kind.FromString(data)
