"""What all lines of an event log have in common. docs/event-logs.md describes the format."""

from typing import Annotated, Any

from msgspec import Meta, Struct

FORMAT = 1

LARGEST = 2**30 - 1
"""TLC's integers have 32 bits, and the specs add two of these."""

Count = Annotated[int, Meta(ge=0, le=LARGEST)]
Unbounded = Annotated[int, Meta(ge=0)]
"""A number that a client chose, and that no limit of ours may therefore refuse."""


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An object within a line."""


class Header(Struct, frozen=True):
    """The first line of a file."""

    format: int
    node: str


class Event(Part, frozen=True, kw_only=True, tag_field="event"):
    channel: str
    note: Any = None
    """For the writer's own use, such as a time."""
