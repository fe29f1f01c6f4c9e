"""What a peer and an audit both ask of a block: that its orderers signed it, and that its envelopes are whole."""

from collections.abc import Iterator

from eovkit.ledger.policy import OutOf, Policy, Reference, Role, SignedBy
from eovkit.ledger.transaction import Block
from eovkit.validation.policies import is_met
from eovkit.validation.rules import accept_signers
from eovkit.wire.blocks import RawBlock, envelope_problem
from eovkit.wire.config import FabricConfig

BLOCK_POLICY = Reference("/Channel/Orderer/BlockValidation")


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


def envelope_problems(raw: RawBlock, block: Block) -> Iterator[str]:
    if not raw.envelopes:
        yield "it holds no transaction"
    for slot, envelope in enumerate(raw.envelopes):
        problem = envelope_problem(envelope)
        # Nobody signs the genesis block's envelope.
        if problem and not (problem == "has no signature" and block.transactions[slot].is_config):
            yield f"transaction {raw.number}:{slot} {problem}"
