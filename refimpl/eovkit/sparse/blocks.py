"""A block cut down to the transactions that match a filter, and how a peer checks one.

This is the twin of spec/sparse-block/SparseBlock.tla. Orderers sign a block's header, which holds a
hash of its data. A peer that gets only some transactions must still be sure that they are the
orderers', and that none of its own was left out. So the data hash joins two Merkle trees. One is
over the labels, which are all sent, and say which transactions match. The other is over the
transactions' bodies, and a proof stands in for those that are hidden.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct

from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Transaction
from eovkit.sparse.filters import Excerpt, Filter, Label, label_of
from eovkit.sparse.merkle import hidden_subtrees, node_hash, proof_for, proven_root, root_of

Check: TypeAlias = Literal["number", "previous", "signature", "selection", "proof", "root", "label"]


class Header(Struct, frozen=True):
    number: int
    previous_hash: bytes
    data_hash: bytes


class SparseBlock(Struct, frozen=True):
    header: Header
    signatures: bytes
    applied: Filter
    """The filter that the sender says it applied."""
    labels: tuple[Label, ...]
    bodies: Mapping[int, bytes]
    proof: tuple[bytes, ...]


class Tip(Struct, frozen=True):
    """Where a peer stands: how many blocks it has, and the hash of the last one's header."""

    height: int
    last_hash: bytes


class Reader(Protocol):
    """What the bytes in a channel's blocks mean."""

    def signature_problem(self, header: Header, signatures: bytes) -> str:
        """Why these are not the orderers' signatures on the header, if they are not."""

    def transaction(self, body: bytes) -> Transaction: ...


class RejectedBlock(InputError):
    def __init__(self, number: int, check: Check | Literal["config"], reason: str) -> None:
        super().__init__(f"block {number} is rejected: {reason}")
        self.number, self.check, self.reason = number, check, reason


# What a peer checks


def verify(block: SparseBlock, tip: Tip, wanted: Filter, reader: Reader) -> Excerpt:
    """Check the next block against the peer's own filter, or raise RejectedBlock.

    No body is parsed until it is known to be the orderers'.
    """
    check_place(block.header, tip)
    check_signed(block, reader)
    check_selection(block, wanted)
    check_root(block)
    number = block.header.number
    transactions = {slot: reader.transaction(body) for slot, body in sorted(block.bodies.items())}
    for slot, transaction in transactions.items():
        if label_of(transaction) == block.labels[slot]:
            continue
        transactions[slot] = transaction.as_first_released()
        if label_of(transactions[slot]) != block.labels[slot]:
            raise RejectedBlock(number, "label", f"its orderer gave transaction {number}:{slot} a false label")
    return Excerpt(number, block.labels, transactions)


def check_place(header: Header, tip: Tip) -> None:
    if header.number != tip.height:
        raise RejectedBlock(header.number, "number", f"the next block is {tip.height}")
    if not links_to(header, tip):
        reason = f"its previous hash is {header.previous_hash.hex()}, not {tip.last_hash.hex()}"
        raise RejectedBlock(header.number, "previous", reason)


def links_to(header: Header, tip: Tip) -> bool:
    """LinksTo: the header names the hash of the peer's last one."""
    return header.previous_hash == tip.last_hash


def check_signed(block: SparseBlock, reader: Reader) -> None:
    """IsSigned: the orderers vouch for the header, and through its data hash for all the rest."""
    if problem := reader.signature_problem(block.header, block.signatures):
        raise RejectedBlock(block.header.number, "signature", problem)


def check_selection(block: SparseBlock, wanted: Filter) -> None:
    """HoldsWhatMatches: the labels say which bodies must be there, so a sender cannot withhold one."""
    number, matching = block.header.number, matching_slots(block.labels, wanted)
    if block.applied != wanted:
        raise RejectedBlock(number, "selection", f"it was made for another filter than this peer's ({wanted})")
    if lacking := matching - block.bodies.keys():
        raise RejectedBlock(number, "selection", f"it lacks transaction {number}:{min(lacking)}, which matches")
    if extra := block.bodies.keys() - matching:
        reason = f"it holds transaction {number}:{min(extra)}, which does not match"
        raise RejectedBlock(number, "selection", reason)


def check_root(block: SparseBlock) -> None:
    """ProofFits and ProvenDataHash: the labels, the bodies and the proof must hash to what was signed."""
    header, count = block.header, len(block.labels)
    if len(block.proof) != (needed := len(hidden_subtrees(count, block.bodies))):
        raise RejectedBlock(header.number, "proof", f"its proof has {len(block.proof)} hashes, and needs {needed}")
    proven = join_roots(labels_root(block.labels), proven_root(count, block.bodies, block.proof))
    if proven != header.data_hash:
        reason = f"its data hash is {header.data_hash.hex()}, but what it holds hashes to {proven.hex()}"
        raise RejectedBlock(header.number, "root", reason)


def matching_slots(labels: Sequence[Label], wanted: Filter) -> set[int]:
    return {slot for slot, label in enumerate(labels) if wanted.matches(label.contracts)}


# What orderers do


def sparse_block_for(
    header: Header, signatures: bytes, labels: Sequence[Label], bodies: Sequence[bytes], wanted: Filter
) -> SparseBlock:
    """SparseBlockFor: every label, the matching bodies, and a proof for the others."""
    shown = {slot: bodies[slot] for slot in sorted(slots_to_send(labels, wanted))}
    return SparseBlock(header, signatures, wanted, tuple(labels), shown, proof_for(bodies, shown))


def slots_to_send(labels: Sequence[Label], wanted: Filter) -> set[int]:
    return matching_slots(labels, wanted)


def data_hash(labels: Sequence[Label], bodies: Sequence[bytes]) -> bytes:
    return join_roots(labels_root(labels), root_of(bodies))


def join_roots(of_labels: bytes, of_bodies: bytes) -> bytes:
    """DataHash: one hash over both trees."""
    return node_hash(of_labels, of_bodies)


def labels_root(labels: Sequence[Label]) -> bytes:
    return root_of([encode_label(label) for label in labels])


def encode_label(label: Label) -> bytes:
    """The id, the number of contracts, and their names in byte order. Chains hash this, so it can never change."""
    names = sorted(name.encode() for name in label.contracts)
    return b"".join([sized(label.tx_id.encode()), len(names).to_bytes(4), *map(sized, names)])


def sized(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data
