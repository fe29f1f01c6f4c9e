"""Follows a channel's chain for one peer, from sparse blocks or full ones, and trusts no sender."""

from collections.abc import Callable, Iterable

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY
from eovkit.ledger.transaction import Block, Transaction
from eovkit.sparse import blocks
from eovkit.sparse.blocks import Header, RejectedBlock, Tip
from eovkit.sparse.filters import Excerpt, Filter, excerpt_of
from eovkit.validation.rules import check_creator
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.integrity import as_labelled, data_hash_problem, envelope_problems, signature_problem
from eovkit.wire.config import FabricConfig, decode_config
from eovkit.wire.config.updates import check_replay, peer_faults
from eovkit.wire.envelopes import channel_of, decode_block, decode_transaction, is_broken_config
from eovkit.wire.protobuf import first_release_parsing
from eovkit.wire.sparse_blocks import decode_sparse_block, header_of


class BlockVerifier:
    """A block that raises InputError leaves it as it was, so the peer can ask another sender."""

    def __init__(self, channel: str, tip: Tip, config: bytes, wanted: Filter) -> None:
        """Start after a snapshot. `config` is the ConfigEnvelope in force, which state holds at CONFIG_KEY.

        It is taken as it is, so that a peer can always go on from what it has stored.
        """
        self.channel, self.tip, self.config = channel, tip, decode_config(config)
        self.wanted = wanted
        """The peer's own filter, which may change between blocks."""
        self._require_config()

    @staticmethod
    def from_genesis(genesis: RawBlock, wanted: Filter) -> "BlockVerifier":
        """The genesis block is trusted, so the first block to verify is block 1."""
        return BlockVerifier(channel_of(genesis), Tip(1, genesis.header_hash()), genesis_config(genesis), wanted)

    def accept_sparse(self, message: bytes) -> Excerpt:
        self._require_config()
        block = decode_sparse_block(message)
        if not self.config.sparse_blocks:
            blocks.check_place(block.header, self.tip)
            raise RejectedBlock(block.header.number, "root", "the channel does not have sparse blocks")
        try:
            excerpt = blocks.verify(block, self.tip, self.wanted, self)
        except RejectedBlock as rejection:
            if rejection.check != "label":
                raise
            with first_release_parsing(only=True):
                excerpt = blocks.verify(block, self.tip, self.wanted, self)
        self._advance(block.header, excerpt.transactions.values())
        return excerpt

    def accept_full(self, raw: RawBlock) -> Excerpt:
        """Check a whole block, on a channel with or without sparse blocks, and filter it here."""
        return excerpt_of(self.accept_whole(raw), self.wanted)

    def accept_whole(self, raw: RawBlock, decoded: Callable[[], Block] | None = None) -> Block:
        """The same for a full peer, which needs no labels, and may have had the block `decoded` already."""
        self._require_config()
        blocks.check_place(header_of(raw), self.tip)
        if problem := signature_problem(raw, self.config):
            raise RejectedBlock(raw.number, "signature", problem)
        block, sparse = decoded() if decoded else decode_block(raw, self.channel), self.config.sparse_blocks
        root, labelled = as_labelled(raw, block.transactions, self.channel) if sparse else (None, ())
        if root != raw.data_hash and (problem := data_hash_problem(raw, sparse, block.transactions)):
            raise RejectedBlock(raw.number, "root", problem)
        # A tree fixes where each envelope ends. The flat hash does so only if each is well formed.
        if not (sparse and raw.envelopes) and (problem := next(envelope_problems(raw), "")):
            raise RejectedBlock(raw.number, "root", problem)
        self._advance(header_of(raw), block.transactions)
        return Block(raw.number, tuple(labelled)) if sparse else block

    def _require_config(self) -> None:
        if not self.config.policies:
            reason = self.config.unsupported or "the channel has no policy"
            raise InputError(f"block {self.tip.height} cannot be verified: {reason}")

    def _advance(self, header: Header, transactions: Iterable[Transaction]) -> None:
        """Every filter matches a config transaction, so none can be withheld."""
        config = self.config
        for transaction in transactions:
            is_config = transaction.is_config or is_broken_config(transaction)
            # With a bad creator it is an invalid transaction like any other, and changes nothing.
            if is_config and not check_creator(transaction.creator, self.config):
                try:
                    config = self._config_after(config, transaction)
                except InputError as error:
                    raise RejectedBlock(header.number, "config", str(error)) from None
        self.tip, self.config = Tip(header.number + 1, bare_block(header, b"").header_hash()), config

    def _config_after(self, before: FabricConfig, transaction: Transaction) -> FabricConfig:
        if transaction.defect:
            raise InputError(f"its config transaction is malformed: {transaction.defect.reason}")
        after = transaction.writes[CONFIG_KEY]
        check_replay(before, after, self.channel)
        if faults := peer_faults(before.envelope, after, self.channel):
            raise InputError(faults[0])
        return decode_config(after)

    # sparse.blocks.Reader

    def signature_problem(self, header: Header, signatures: bytes) -> str:
        return signature_problem(bare_block(header, signatures), self.config, every_one=True)

    def transaction(self, body: bytes) -> Transaction:
        return decode_transaction(body, self.channel)


def genesis_config(genesis: RawBlock) -> bytes:
    """Its ConfigEnvelope."""
    transactions = decode_block(genesis, channel_of(genesis)).transactions
    if genesis.number or len(transactions) != 1 or not transactions[0].is_config:
        raise InputError(f"block {genesis.number} is not a genesis block with one configuration")
    if data_hash_problem(genesis, sparse_blocks=False):
        raise RejectedBlock(0, "root", "its configuration does not match its data hash")
    return transactions[0].writes[CONFIG_KEY]


def check_joinable(genesis: RawBlock) -> None:
    """A new channel's configuration needs nobody's consent, but must be one that Fabric could load."""
    if faults := peer_faults(None, genesis_config(genesis), channel_of(genesis)):
        raise RejectedBlock(0, "config", faults[0])


def bare_block(header: Header, signatures: bytes) -> RawBlock:
    return RawBlock(header.number, header.previous_hash, header.data_hash, (), (signatures,))
