"""The values of SparseBlock.tla as the reference's. A symbolic hash becomes the SHA-256 that it stands for."""

import json
from collections.abc import Callable, Iterable
from hashlib import sha256

from eovkit.checking.values import Value
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Transaction
from eovkit.sparse.blocks import Header, SparseBlock, encode_label
from eovkit.sparse.filters import Filter, Label
from eovkit.sparse.merkle import EMPTY_ROOT, leaf_hash, node_hash


class SymbolicReader:
    """Implements sparse.blocks.Reader. A signature is the hash of the header that it signs."""

    def signature_problem(self, header: Header, signatures: bytes) -> str:
        return "" if signatures == header_hash(header) else "the orderers did not sign its header"

    def transaction(self, body: bytes) -> Transaction:
        tx_id, contracts, value = json.loads(body)
        writes = {Key(contract, "", b"key"): value.encode() for contract in contracts}
        return Transaction(str(tx_id), contracts[0], writes=writes)


def header_hash(header: Header) -> bytes:
    return sha256(header.number.to_bytes(8) + header.previous_hash + header.data_hash).digest()


def genesis_header(channel: str) -> Header:
    return Header(0, b"", node_hash(leaf_hash(encode_label(Label("0", frozenset({channel})))), EMPTY_ROOT))


def to_body(body: Value) -> bytes:
    return json.dumps([body["id"], sorted(body["contracts"]), body["value"]]).encode()


def to_label(label: Value) -> Label:
    return Label(str(label["id"]), label["contracts"])


def to_hash(leaves: Iterable[Value], encode: Callable[[Value], bytes]) -> bytes:
    """The tree's shape comes from the spec's depths, and not from the reference."""
    stack: list[tuple[int, bytes]] = []
    for leaf in leaves:
        depth, digest = leaf["depth"], leaf_hash(encode(leaf["item"]))
        while stack and stack[-1][0] == depth:
            depth, digest = depth - 1, node_hash(stack.pop()[1], digest)
        stack.append((depth, digest))
    ((_, root),) = stack or [(0, EMPTY_ROOT)]
    return root


def to_header(header: Value) -> Header:
    previous = b""
    for link in (*header["previous"], header):
        of_labels = to_hash(link["data"]["labels"], lambda label: encode_label(to_label(label)))
        last = Header(link["number"], previous, node_hash(of_labels, to_hash(link["data"]["bodies"], to_body)))
        previous = header_hash(last)
    return last


def to_sparse_block(message: Value) -> SparseBlock:
    return SparseBlock(
        to_header(message["header"]),
        b"".join(header_hash(to_header(header)) for header in message["signed"]),
        Filter(message["filter"]),
        tuple(map(to_label, message["labels"])),
        {slot: to_body(body) for slot, body in message["bodies"].items()},
        tuple(to_hash(subtree, to_body) for subtree in message["proof"]),
    )
