"""A block's data hash: Fabric's flat one or, on a channel with sparse blocks, the root of its trees."""

from collections.abc import Sequence
from hashlib import sha256

from eovkit.ledger.state import CONFIG_KEY
from eovkit.ledger.transaction import Transaction
from eovkit.sparse import blocks
from eovkit.sparse.filters import UNREADABLE, Label, label_of
from eovkit.wire.blocks import RawBlock
from eovkit.wire.config import has_sparse_blocks
from eovkit.wire.envelopes import decode_transaction


def labels_of(envelopes: Sequence[bytes]) -> list[Label]:
    """The channel's name bears only on a transaction's creator, which no label holds."""
    return [label_of(decode_transaction(envelope, "")) for envelope in envelopes]


def data_hash_of(envelopes: Sequence[bytes], sparse_blocks: bool) -> bytes:
    if sparse_blocks:
        return blocks.data_hash(labels_of(envelopes), envelopes)
    return sha256(b"".join(envelopes)).digest()


def due_data_hash(raw: RawBlock, sparse_blocks: bool, transactions: Sequence[Transaction] = ()) -> bytes:
    """The hash that a block should have. A caller that has decoded its transactions saves the time.

    The first release labelled a transaction with an odd write set as unreadable, and its chains stay good.
    """
    if not sparse_blocks:
        return raw.computed_data_hash()
    transactions = transactions or [decode_transaction(envelope, "") for envelope in raw.envelopes]
    root = blocks.data_hash([*map(label_of, transactions)], raw.envelopes)
    if root == raw.data_hash:
        return root
    labels = [Label(one.tx_id, frozenset({UNREADABLE})) if one.oddity else label_of(one) for one in transactions]
    return raw.data_hash if blocks.data_hash(labels, raw.envelopes) == raw.data_hash else root


def sparse_after(number: int, envelopes: Sequence[bytes], sparse_blocks: bool) -> bool:
    """Whether the block after this one has trees, given whether this one has."""
    if len(envelopes) == 1:  # as every config block has
        transaction = decode_transaction(envelopes[0], "", genesis=number == 0)
        if transaction.is_config:
            return has_sparse_blocks(transaction.writes[CONFIG_KEY])
    return sparse_blocks
