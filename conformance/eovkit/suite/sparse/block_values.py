"""Sparse blocks as vectors and adapters spell them. A hash is in hex, and a signature is the header it signs."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from eovkit.ledger.state import LIFECYCLE
from eovkit.suite.protocol import Request, Value

Digest: TypeAlias = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Natural: TypeAlias = Annotated[int, Meta(ge=0)]


class ContractFilter(Value, frozen=True):
    """These contracts or, if `inverted`, all but these. Every filter also covers _lifecycle."""

    names: tuple[str, ...]
    inverted: bool

    def __post_init__(self) -> None:
        if LIFECYCLE in self.names or list(self.names) != sorted(set(self.names)):
            raise ValueError(f"a filter's names must be in byte order, without repeats or {LIFECYCLE}")

    def __str__(self) -> str:
        return f"{'all but ' * self.inverted}{list(self.names)}"


class SlotLabel(Value, frozen=True):
    """The contracts are in any order."""

    id: str
    contracts: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(set(self.contracts)) < len(self.contracts):
            raise ValueError(f"the label of {self.id} names a contract twice")

    def __str__(self) -> str:
        return f"{self.id}({','.join(self.contracts)})"


def label_in(body: str) -> SlotLabel:
    """A body is the text `ID CONTRACT,CONTRACT VALUE`."""
    parts = body.split(" ", 2)
    if len(parts) < 3 or ("," in parts[1] and "" in parts[1].split(",")):
        raise ValueError(f"the body {body!r} is not an id, its contracts and a value, with a space between each")
    return SlotLabel(parts[0], tuple(parts[1].split(",")))


class ShownBody(Value, frozen=True):
    slot: Natural
    body: str

    def __post_init__(self) -> None:
        label_in(self.body)


class SparseHeader(Value, frozen=True):
    number: Natural
    previous_hash: Digest
    data_hash: Digest


class SparseMessage(Value, frozen=True):
    """`signed` is the header that the orderers' signatures are good for, if any. `filter` is the sender's word."""

    header: SparseHeader
    signed: SparseHeader | None
    filter: ContractFilter
    labels: tuple[SlotLabel, ...]
    bodies: tuple[ShownBody, ...]
    proof: tuple[Digest, ...]

    def __post_init__(self) -> None:
        if (slots := [shown.slot for shown in self.bodies]) != sorted(set(slots)):
            raise ValueError("a message's bodies must be by rising slot")


class FilterBlock(Request, frozen=True, tag="filter_block"):
    """As an orderer: hash a block, and cut it down to a filter. The labels are taken as they are."""

    labels: tuple[SlotLabel, ...]
    bodies: tuple[str, ...]
    filter: ContractFilter

    def __post_init__(self) -> None:
        if len(self.labels) != len([label_in(body) for body in self.bodies]):
            raise ValueError("a block must have one label for each body")


class FilteredBlock(Struct, frozen=True):
    data_hash: str
    slots: tuple[int, ...] = ()
    proof: tuple[str, ...] = ()


class InspectBlock(Request, frozen=True, tag="inspect_block"):
    """As a peer that has `height` blocks, of which the last has the header hash `last_hash`."""

    height: Natural
    last_hash: Digest
    filter: ContractFilter
    message: SparseMessage


class Inspection(Struct, frozen=True):
    accepted: bool


class Relaying(Value, frozen=True):
    """A block, and messages that a sender made of it. Each offer stands alone."""

    block: FilterBlock
    offers: tuple[InspectBlock, ...]


class Relayed(Value, frozen=True):
    """For each offer, the first check that it fails, or "". Only whether it fails one is judged."""

    block: FilteredBlock
    objections: tuple[str, ...]
