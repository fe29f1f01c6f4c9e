"""Seeded faults: the wrong sparse blocks of the models, and likely slips in trees, labels and filters."""

from collections.abc import Collection, Sequence
from hashlib import sha256

from msgspec.structs import replace

from eovkit.areas.sparse_block.variants import VARIANTS
from eovkit.sparse.blocks import (
    Header,
    SparseBlock,
    Tip,
    check_place,
    check_root,
    check_selection,
    encode_label,
    matching_slots,
    sized,
)
from eovkit.sparse.filters import Filter, Label, label_of
from eovkit.sparse.merkle import halves, hidden_subtrees, leaf_hash
from eovkit.suite.profile import Fault, Origin, Right, faults_in, overriding

_PROFILE = "sparse-blocks"

_MODELLED: dict[str, tuple[Origin, str]] = {
    "any-subset": ("published", "Any subset of the matching transactions will do, if it leads to the root."),
    "unbound-labels": ("published", "The root covers the transactions, and not the list of ids."),
    "trusted-filter": ("slip", "The peer goes by the filter that the sender says it applied."),
    "unchecked-previous-hash": ("slip", "A signed block with the right number will do."),
    "unchecked-block-signature": ("slip", "A block that links to the last one will do."),
    "wholly-covered": ("misreading", "A transaction is sent only if the filter has all its contracts."),
}


@overriding(leaf_hash, _PROFILE, origin="slip")
def leaves_without_prefix(right: Right[bytes], item: bytes) -> bytes:
    """A leaf is hashed as it is, so it could pass for a node."""
    return sha256(item).digest()


@overriding(halves, _PROFILE, origin="slip")
def tree_split_in_the_middle(right: Right[object], slots: range) -> tuple[range, range]:
    """The left subtree takes the larger half, and not a power of two."""
    middle = (len(slots) + 1) // 2
    return slots[:middle], slots[middle:]


@overriding(hidden_subtrees, _PROFILE, origin="slip")
def proof_from_the_leaves_up(right: Right[list[range]], count: int, shown: Collection[int]) -> list[range]:
    """A proof has its smallest subtrees first, as an audit path does."""
    return sorted(right(count, shown), key=len)


@overriding(encode_label, _PROFILE, origin="slip")
def label_in_utf_16_order(right: Right[bytes], label: Label) -> bytes:
    """A label's names are sorted as Java and JavaScript sort text."""
    names = sorted(label.contracts, key=lambda name: name.encode("utf-16-be"))
    return sized(label.tx_id.encode()) + len(names).to_bytes(4) + b"".join(sized(name.encode()) for name in names)


@overriding(Filter.covers, _PROFILE, origin="slip")
def lifecycle_not_covered(right: Right[bool], wanted: Filter, contract: str) -> bool:
    """A filter treats _lifecycle as any other name."""
    return (contract in wanted.names) != wanted.inverted


@overriding(Filter.matches, _PROFILE, origin="slip")
def inverted_match_negated(right: Right[bool], wanted: Filter, contracts: Sequence[str]) -> bool:
    """An inverted filter matches just what the plain one does not."""
    return not right(~wanted, contracts) if wanted.inverted else right(wanted, contracts)


@overriding(check_place, _PROFILE, origin="slip")
def block_number_unchecked(right: Right[None], header: Header, tip: Tip) -> None:
    """A block that links may have any number."""
    right(replace(header, number=tip.height), tip)


@overriding(check_selection, _PROFILE, origin="slip")
def extra_bodies_accepted(right: Right[None], block: SparseBlock, wanted: Filter) -> None:
    """The peer looks for what matches, and does not mind what else is there."""
    matching = matching_slots(block.labels, wanted)
    right(replace(block, bodies={slot: body for slot, body in block.bodies.items() if slot in matching}), wanted)


@overriding(check_root, _PROFILE, origin="slip")
def spare_hashes_ignored(right: Right[None], block: SparseBlock) -> None:
    """The peer takes the hashes that it needs from the proof, and leaves the rest."""
    right(replace(block, proof=block.proof[: len(hidden_subtrees(len(block.labels), block.bodies))]))


class TrustedLabel:
    def __ne__(self, other: object) -> bool:
        return False


@overriding(label_of, _PROFILE, origin="slip")
def labels_trusted(right: Right[Label], transaction: object) -> TrustedLabel:
    """A body is never compared with its label."""
    return TrustedLabel()


FAULTS = [
    *(Fault(name, about, origin, (_PROFILE,), VARIANTS[name]) for name, (origin, about) in _MODELLED.items()),
    *faults_in(globals()),
]
