"""A contract that reads one key and writes another, so that the order of its calls matters."""

from eovkit.api import Stub


def copy(stub: Stub, source: str, target: str) -> None:
    stub.put(target, stub.get(source) or "nothing")
