"""The adapter protocol: one JSON request to a line, and one reply to each. See docs/reference/adapters.md."""

from typing import Protocol, TypeAlias, TypeVar

from msgspec import Struct

PROTOCOL = 1
MAX_MESSAGE = 2000

Version: TypeAlias = tuple[int, int]
"""A block's number, and an index in it."""

Reply = TypeVar("Reply", bound=Struct)


class Value(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a request or of a vector."""


class Request(Value, frozen=True, tag_field="op"):
    """Each subclass names its `op` as its tag."""


class Hello(Request, frozen=True, tag="hello"):
    protocol: int = PROTOCOL


class Greeting(Struct):
    protocol: int
    name: str
    profiles: list[str]


class Asked(Protocol):
    """An implementation, as a profile sees it."""

    def ask(self, request: Request, reply: type[Reply]) -> Reply: ...


class Nonconforming(AssertionError):
    """An implementation broke a rule. Shrinking keeps to failures of the same `kind`."""

    def __init__(self, kind: str, message: str) -> None:
        message = (
            message if len(message) <= MAX_MESSAGE else f"{message[: MAX_MESSAGE - 300]} ... {message[-295:]}"
        )
        super().__init__(kind, message)
        self.kind, self.message = kind, message

    def __str__(self) -> str:
        return self.message


class Breakdown(Nonconforming):
    """The adapter gave no usable reply: its kind is "crash", "hang", "flood" or "rubbish"."""
