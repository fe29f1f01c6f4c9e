"""Keys and values."""

import json

from eovkit.contracts.stub import Stub


def put(stub: Stub, key: str, value: bytes) -> None:
    stub.put(key, value)
    stub.set_event("put", key)


def get(stub: Stub, key: str) -> bytes | None:
    return stub.get(key)


def delete(stub: Stub, key: str) -> None:
    stub.delete(key)
    stub.set_event("delete", key)


def add(stub: Stub, key: str, amount: int) -> int:
    """A read and a write, so two of these at once conflict."""
    stub.put(key, str(total := int(stub.get(key) or 0) + amount))
    return total


def scan(stub: Stub, start: str = "", end: str = "") -> str:
    return json.dumps({key: value.decode(errors="replace") for key, value in stub.range(start, end)})
