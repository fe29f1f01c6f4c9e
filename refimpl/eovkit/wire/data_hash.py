"""A block's data hash: Fabric's flat one or, on a channel with sparse blocks, the root of its trees."""

from collections.abc import Sequence
from hashlib import sha256

from eovkit.ledger.state import CONFIG_KEY
from eovkit.sparse import blocks
from eovkit.sparse.filters import Label, label_of
from eovkit.wire.config import has_sparse_blocks
from eovkit.wire.envelopes import decode_transaction


def labels_of(envelopes: Sequence[bytes]) -> list[Label]:
    """The channel's name bears only on a transaction's creator, which no label holds."""
    return [label_of(decode_transaction(envelope, "")) for envelope in envelopes]


def data_hash_of(envelopes: Sequence[bytes], sparse_blocks: bool) -> bytes:
    if sparse_blocks:
        return blocks.data_hash(labels_of(envelopes), envelopes)
    return sha256(b"".join(envelopes)).digest()


def sparse_after(number: int, envelopes: Sequence[bytes], sparse_blocks: bool) -> bool:
    """Whether the block after this one has trees, given whether this one has."""
    if len(envelopes) == 1:  # as every config block has
        transaction = decode_transaction(envelopes[0], "", genesis=number == 0)
        if transaction.is_config:
            return has_sparse_blocks(transaction.writes[CONFIG_KEY])
    return sparse_blocks
