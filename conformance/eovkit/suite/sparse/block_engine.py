"""The protocol's sparse blocks in the reference's own values, and what the reference makes of them."""

import msgspec

from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Defect, Layer, Transaction
from eovkit.sparse import blocks
from eovkit.sparse.blocks import Header, RejectedBlock, SparseBlock, Tip
from eovkit.sparse.filters import UNREADABLE, Filter, Label
from eovkit.suite.sparse.block_values import (
    ContractFilter,
    FilterBlock,
    FilteredBlock,
    InspectBlock,
    SlotLabel,
    SparseHeader,
    label_in,
)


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
