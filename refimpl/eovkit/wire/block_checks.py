"""What a peer and an audit both ask of a block: that its orderers signed it, and that its envelopes are whole."""

from collections.abc import Iterator

from eovkit.ledger.policy import Reference
from eovkit.ledger.transaction import Block
from eovkit.validation.policies import is_met
from eovkit.validation.signatures import accept_signers
from eovkit.wire.blocks import RawBlock, envelope_problem
from eovkit.wire.config import FabricConfig

BLOCK_POLICY = Reference("/Channel/Orderer/BlockValidation")


def signature_problem(raw: RawBlock, config: FabricConfig, *, every_one: bool = False) -> str:
    """Fabric overlooks a bad signature if the rest meet the policy. With `every_one`, none may be bad."""
    signers = accept_signers(raw.signatures(config.consenters), config)
    reasons = "".join(dict.fromkeys(f"; {dropped.reason}" for dropped in signers.dropped))
    if not is_met(BLOCK_POLICY, signers.endorsers, config, []):
        return f"its orderers' signatures do not meet {BLOCK_POLICY.path}{reasons}"
    return f"one of its signatures is bad{reasons}" if every_one and reasons else ""


def envelope_problems(raw: RawBlock, block: Block) -> Iterator[str]:
    if not raw.envelopes:
        yield "it holds no transaction"
    for slot, envelope in enumerate(raw.envelopes):
        problem = envelope_problem(envelope)
        # Nobody signs the genesis block's envelope.
        if problem and not (problem == "has no signature" and block.transactions[slot].is_config):
            yield f"transaction {raw.number}:{slot} {problem}"
