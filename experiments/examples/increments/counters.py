"""A contract with two ways to add to a counter."""

from eovkit.api import Stub


def read_and_add(stub: Stub, counter: str) -> None:
    stub.put(counter, str(int(stub.get(counter) or 0) + 1))


def increment(stub: Stub, counter: str) -> None:
    stub.put(counter, "+1")
