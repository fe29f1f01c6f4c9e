"""The requests and vectors of `sparse-blocks`, and how the reference answers them.

A hash is in hex, and a signature is the header that it signs.
"""

from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta, Struct

from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.ledger.transaction import Defect, Layer, Transaction
from eovkit.sparse import blocks
from eovkit.sparse.blocks import Header, RejectedBlock, SparseBlock, Tip
from eovkit.sparse.filters import UNREADABLE, Filter, Label
from eovkit.suite.adapter import Request, Value

Digest: TypeAlias = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Natural: TypeAlias = Annotated[int, Meta(ge=0)]


class ContractFilter(Value, frozen=True):
    """These contracts or, if `inverted`, all but these. Every filter also covers _lifecycle."""

    names: tuple[str, ...]
    inverted: bool

    def __post_init__(self) -> None:
        if LIFECYCLE in self.names or list(self.names) != sorted(set(self.names)):
            raise ValueError(f"a filter's names must be in byte order, without repeats or {LIFECYCLE}")


class SlotLabel(Value, frozen=True):
    """The contracts are in any order."""

    id: str
    contracts: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(set(self.contracts)) < len(self.contracts):
            raise ValueError(f"the label of {self.id} names a contract twice")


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


# The reference's answers


class TextReader:
    """Implements sparse.blocks.Reader."""

    def signature_problem(self, header: Header, signatures: bytes) -> str:
        return "" if signatures == msgspec.json.encode(header) else "the orderers did not sign its header"

    def transaction(self, body: bytes) -> Transaction:
        label = label_in(body.decode())
        if label.contracts == (UNREADABLE,):
            return Transaction(label.id, defect=Defect(Layer.RESPONSE, Code.BAD_RWSET, "it is malformed"))
        invoked, *others = label.contracts
        return Transaction(label.id, invoked, writes={Key(name, "", b"key"): body for name in others})


def to_filter(wanted: ContractFilter) -> Filter:
    return Filter(frozenset(wanted.names), wanted.inverted)


def to_label(label: SlotLabel) -> Label:
    return Label(label.id, frozenset(label.contracts))


def to_header(header: SparseHeader) -> Header:
    return Header(header.number, bytes.fromhex(header.previous_hash), bytes.fromhex(header.data_hash))


def filtered(request: FilterBlock) -> FilteredBlock:
    labels, bodies = list(map(to_label, request.labels)), [body.encode() for body in request.bodies]
    header = Header(0, b"", blocks.data_hash(labels, bodies))
    block = blocks.sparse_block_for(header, b"", labels, bodies, to_filter(request.filter))
    return FilteredBlock(header.data_hash.hex(), tuple(block.bodies), tuple(one.hex() for one in block.proof))


def objection_to(offer: InspectBlock) -> str:
    message = offer.message
    block = SparseBlock(
        to_header(message.header),
        msgspec.json.encode(to_header(message.signed)) if message.signed else b"",
        to_filter(message.filter),
        tuple(map(to_label, message.labels)),
        {shown.slot: shown.body.encode() for shown in message.bodies},
        tuple(map(bytes.fromhex, message.proof)),
    )
    try:
        blocks.verify(
            block, Tip(offer.height, bytes.fromhex(offer.last_hash)), to_filter(offer.filter), TextReader()
        )
    except RejectedBlock as rejection:
        return rejection.check
    return ""
