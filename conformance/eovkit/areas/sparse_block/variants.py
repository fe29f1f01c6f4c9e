"""Sparse blocks with one wrong rule (WrongRelay.tla). The first two are the paper's."""

from collections.abc import Callable, Sequence

from eovkit.drivers.variant import Variant
from eovkit.sparse.blocks import Header, Reader, RejectedBlock, SparseBlock, Tip, check_selection, matching_slots
from eovkit.sparse.filters import Filter, Label
from eovkit.sparse.merkle import EMPTY_ROOT, node_hash


def check_some_matches(block: SparseBlock, wanted: Filter) -> None:
    """Any subset of the matching transactions will do, if it leads to the root."""
    if block.applied != wanted or block.bodies.keys() - matching_slots(block.labels, wanted):
        raise RejectedBlock(block.header.number, "selection", "it holds what this peer did not ask for")


def root_of_bodies(of_labels: bytes, of_bodies: bytes) -> bytes:
    """The tree is over the transactions alone, and the ids travel beside it."""
    return node_hash(EMPTY_ROOT, of_bodies)


def check_what_sender_chose(block: SparseBlock, wanted: Filter) -> None:
    check_selection(block, block.applied)


def links_to_anything(header: Header, tip: Tip) -> bool:
    return True


def check_no_signature(block: SparseBlock, reader: Reader) -> None:
    """A block that links to the last one is enough."""


def slots_wholly_covered(labels: Sequence[Label], wanted: Filter) -> set[int]:
    return {slot for slot, label in enumerate(labels) if all(map(wanted.covers, label.contracts))}


def replacing(rule: str, function: Callable[..., object]) -> Variant:
    return Variant(functions={f"eovkit.sparse.blocks.{rule}": function})


VARIANTS = {
    "any-subset": replacing("check_selection", check_some_matches),
    "unbound-labels": replacing("join_roots", root_of_bodies),
    "trusted-filter": replacing("check_selection", check_what_sender_chose),
    "unchecked-previous-hash": replacing("links_to", links_to_anything),
    "unchecked-block-signature": replacing("check_signed", check_no_signature),
    "wholly-covered": replacing("slots_to_send", slots_wholly_covered),
}
