"""Performs the actions of Relay.tla: the reference builds, filters and checks the blocks.

A symbolic hash of SparseBlock.tla becomes the SHA-256 that it stands for. A digest cannot be turned back into a
symbol, so states are compared in the reference's terms.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import asdict

from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Replayed, Variant
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Key
from eovkit.ledger.transaction import Block, Transaction
from eovkit.sparse import blocks
from eovkit.sparse.blocks import Header, RejectedBlock, SparseBlock, Tip, encode_label
from eovkit.sparse.filters import Excerpt, Filter, Label, excerpt_of, label_of
from eovkit.sparse.merkle import EMPTY_ROOT, leaf_hash, node_hash

OURS = "ours"


class SymbolicReader:
    """Implements sparse.blocks.Reader. A signature is the hash of the header that it signs."""

    def signature_problem(self, header: Header, signatures: bytes) -> str:
        return "" if signatures == header_hash(header) else "the orderers did not sign its header"

    def transaction(self, body: bytes) -> Transaction:
        tx_id, contracts, value = json.loads(body)
        writes = {Key(contract, "", b"key"): value.encode() for contract in contracts}
        return Transaction(str(tx_id), contracts[0], writes=writes)


READER = SymbolicReader()


class Accepted(NamedTuple):
    header: Header
    wanted: Filter
    excerpt: Excerpt


class SparseBlockDriver:
    def __init__(self, first: State, constants: Mapping[str, Value], variant: Variant) -> None:
        self.variant = variant
        self.parts: set[str] = set()
        self.ordered = first["ordered"]
        self.wanted = Filter(first["wanted"])
        self.in_flight: SparseBlock | None = None
        self.batch: Value = ()
        self.accepted: list[Accepted] = []
        self.objection = ""

    def perform(self, action: Value) -> None:
        match action["name"]:
            case "Offer":
                self.in_flight, self.objection = self.honest(action["channel"], action["number"]), ""
                self.batch = self.ordered[action["channel"]][action["number"] - 1]
            case "Tamper":
                (fake,) = action["message"]
                self.take_message()
                self.in_flight = to_sparse_block(fake)
            case "Inspect":
                block = self.take_message()
                try:
                    self.accepted.append(Accepted(block.header, self.wanted, self.verify(block)))
                except RejectedBlock as rejection:
                    self.objection = rejection.check
            case "SwitchFilter":
                self.wanted, self.objection = Filter(action["filter"]), ""
            case unknown:
                raise StepError(f"the reference has no action {unknown}")

    def take_message(self) -> SparseBlock:
        block, self.in_flight = self.in_flight, None
        if block is None:
            raise StepError("no message is in flight")
        return block

    def honest(self, channel: str, number: int) -> SparseBlock:
        if not 1 <= number <= len(self.ordered[channel]):
            raise StepError(f"the channel {channel} has no block {number}")
        header = genesis_header(channel)
        for batch in self.ordered[channel][:number]:
            bodies = [to_body(body) for body in batch]
            labels = [label_of(READER.transaction(body)) for body in bodies]
            header = Header(header.number + 1, header_hash(header), blocks.data_hash(labels, bodies))
        return blocks.sparse_block_for(header, header_hash(header), labels, bodies, self.wanted)

    def verify(self, block: SparseBlock) -> Excerpt:
        parent = self.accepted[-1].header if self.accepted else genesis_header(OURS)
        return blocks.verify(block, Tip(parent.number + 1, header_hash(parent)), self.wanted, READER)

    def project(self) -> State:
        return {
            "ordered": self.ordered,
            "wanted": self.wanted.names,
            "objection": self.objection,
            "accepted": tuple(map(show_accepted, self.accepted)),
            "inFlight": (show_sent(self.in_flight, self.batch),) if self.in_flight else (),
        }

    def derive(self, state: State) -> State:
        sent = (show_sent(to_sparse_block(one["message"]), one["batch"]) for one in state["inFlight"])
        taken = (show_accepted(to_accepted(number, one)) for number, one in enumerate(state["accepted"], start=1))
        return {"accepted": tuple(taken), "inFlight": tuple(sent)}

    def objects(self, state: State) -> Replayed:
        return Replayed(state, {}, None)

    def describe_failure(self, violated: str) -> str:
        if violated == "HonestBlockVerifies":
            try:
                with self.variant.in_force():
                    self.verify(self.honest(OURS, len(self.accepted) + 1))
            except RejectedBlock as rejection:
                return f"the honest {rejection}"
            return ""
        for number, (header, wanted, excerpt) in enumerate(self.accepted, start=1):
            bodies = map(to_body, self.ordered[OURS][number - 1])
            true = excerpt_of(Block(number, tuple(map(READER.transaction, bodies))), wanted)
            if violated == "OnTheChain" and header != self.honest(OURS, number).header:
                return f"the peer took a block {number} that is not on its orderers' chain"
            if violated == "TrueLabels" and excerpt.labels != true.labels:
                taken, real = (", ".join(map(show_label, one.labels)) for one in (excerpt, true))
                return f"the peer took the labels {taken} for block {number}, which has {real}"
            if violated == "EveryMatchInPlace" and excerpt.transactions != true.transactions:
                slots = {*excerpt.transactions, *true.transactions}
                slot = min(s for s in slots if excerpt.transactions.get(s) != true.transactions.get(s))
                return f"the peer took block {number} without the true transaction {number}:{slot}"
        return ""


def to_accepted(number: int, taken: Value) -> Accepted:
    transactions = {slot: READER.transaction(to_body(body)) for slot, body in taken["bodies"].items()}
    excerpt = Excerpt(number, tuple(map(to_label, taken["labels"])), transactions)
    return Accepted(to_header(taken["header"]), Filter(taken["filter"]), excerpt)


def show_label(label: Label) -> str:
    return f"{label.tx_id}({'+'.join(sorted(label.contracts))})"


def show_header(header: Header) -> Value:
    return {name: part.hex() if isinstance(part, bytes) else part for name, part in asdict(header).items()}


def show_accepted(accepted: Accepted) -> Value:
    header, wanted, excerpt = accepted
    return {
        "header": show_header(header),
        "number": excerpt.number,
        "filter": wanted.names,
        "labels": tuple(map(show_label, excerpt.labels)),
        "bodies": {slot: repr(transaction) for slot, transaction in excerpt.transactions.items()},
    }


def show_sent(block: SparseBlock, batch: Value) -> Value:
    return {
        "batch": batch,
        "header": show_header(block.header),
        "signed": block.signatures.hex(),
        "filter": block.applied.names,
        "labels": tuple(map(show_label, block.labels)),
        "bodies": {slot: body.decode() for slot, body in block.bodies.items()},
        "proof": tuple(digest.hex() for digest in block.proof),
    }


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
