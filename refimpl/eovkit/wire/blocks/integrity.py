"""What a peer and an audit both ask of a block: the right data hash, whole envelopes, its orderers' signatures.

The data hash is Fabric's flat one or, on a channel with sparse blocks, the root of the block's trees.
"""

from collections.abc import Iterator, Sequence

from eovkit.ledger.policy import OutOf, Policy, Reference, Role, SignedBy
from eovkit.ledger.state import CONFIG_KEY
from eovkit.ledger.transaction import Transaction
from eovkit.sparse import blocks
from eovkit.sparse.filters import label_of
from eovkit.validation.policies import is_met
from eovkit.validation.rules import accept_signers
from eovkit.wire.blocks import RawBlock, envelope_problem, flat_hash
from eovkit.wire.config import FabricConfig, has_sparse_blocks
from eovkit.wire.envelopes import CONFIG, Defective, decode_transaction, open_envelope
from eovkit.wire.protobuf import first_release_parsing

BLOCK_POLICY = Reference("/Channel/Orderer/BlockValidation")


def data_hash_problem(raw: RawBlock, sparse_blocks: bool | None, transactions: Sequence[Transaction] = ()) -> str:
    """`sparse_blocks` is by the configuration in force. Where that is unknown, either kind of hash will do.

    A caller that has decoded the block's transactions saves the time of doing so again.
    """
    computed = as_labelled(raw, transactions)[0] if sparse_blocks else raw.computed_data_hash()
    may_have_trees = sparse_blocks is None and raw.number > 0
    if computed == raw.data_hash or (may_have_trees and as_labelled(raw, transactions)[0] == raw.data_hash):
        return ""
    return f"its data hash is {raw.data_hash.hex()}, but its transactions hash to {computed.hex()}"


def as_labelled(
    raw: RawBlock, transactions: Sequence[Transaction] = (), channel: str = ""
) -> tuple[bytes, Sequence[Transaction]]:
    """The root of a block's trees, and its transactions as its orderer read them.

    The first release read odd writes and odd protobuf otherwise, and its chains stay good.
    """
    transactions = transactions or [decode_transaction(envelope, channel) for envelope in raw.envelopes]
    root = blocks.data_hash([*map(label_of, transactions)], raw.envelopes)
    if root != raw.data_hash:
        with first_release_parsing(only=True):
            released = [decode_transaction(envelope, channel).as_first_released() for envelope in raw.envelopes]
        if blocks.data_hash([*map(label_of, released)], raw.envelopes) == raw.data_hash:
            return raw.data_hash, released
    return root, transactions


def signature_problem(raw: RawBlock, config: FabricConfig, *, every_one: bool = False) -> str:
    """Fabric overlooks a bad signature if the rest meet the policy. With `every_one`, none may be bad."""
    signers = accept_signers(raw.signatures(config.consenters), config)
    reasons = "".join(dict.fromkeys(f"; {dropped.reason}" for dropped in signers.dropped))
    policy: Policy = BLOCK_POLICY
    complaint = f"its orderers' signatures do not meet {BLOCK_POLICY.path}"
    if needs_no_signature(config):
        # Fabric would take such a block from anyone.
        policy = OutOf(1, tuple(SignedBy(Role(msp_id, "member")) for msp_id in config.orderers))
        complaint = "no member of an orderer organisation has signed it"
    if not is_met(policy, signers.endorsers, config, []):
        return f"{complaint}{reasons}"
    return f"one of its signatures is bad{reasons}" if every_one and reasons else ""


def needs_no_signature(config: FabricConfig) -> bool:
    return is_met(BLOCK_POLICY, (), config, [])


def block_policy_fault(config: FabricConfig) -> str:
    if needs_no_signature(config):
        return f"{BLOCK_POLICY.path} is met with no signature at all, so anyone could write the blocks after it"
    return "" if config.unreadable or BLOCK_POLICY.path in config.policies else f"there is no {BLOCK_POLICY.path}"


def envelope_problems(raw: RawBlock) -> Iterator[str]:
    """Fabric's VerifyTransactionsAreWellFormed. It spares a lone config, such as the unsigned one of block 0."""
    if not raw.envelopes:
        yield "it holds no transaction"
    for slot, envelope in enumerate(raw.envelopes):
        if (problem := envelope_problem(envelope)) and not _is_lone_config(raw):
            yield f"transaction {raw.number}:{slot} {problem}"


def _is_lone_config(raw: RawBlock) -> bool:
    try:
        return len(raw.envelopes) == 1 and open_envelope(raw.envelopes[0])[2].type == CONFIG
    except Defective:
        return False


def data_hash_of(envelopes: Sequence[bytes], sparse_blocks: bool) -> bytes:
    """The channel's name bears only on a transaction's creator, which no label holds."""
    if not sparse_blocks:
        return flat_hash(envelopes)
    return blocks.data_hash([label_of(decode_transaction(envelope, "")) for envelope in envelopes], envelopes)


def sparse_after(number: int, envelopes: Sequence[bytes], sparse_blocks: bool) -> bool:
    """Whether the block after this one has trees, given whether this one has."""
    if len(envelopes) == 1:  # as every config block has
        transaction = decode_transaction(envelopes[0], "", genesis=number == 0)
        if transaction.is_config:
            return has_sparse_blocks(transaction.writes[CONFIG_KEY])
    return sparse_blocks
