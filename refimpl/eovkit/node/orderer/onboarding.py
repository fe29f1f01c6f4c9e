"""How an orderer that is new, or far behind, learns from the others' chains."""

import asyncio
import random
from contextlib import aclosing
from functools import partial

from cryptography import x509

from eovkit.ledger.errors import InputError, StepError
from eovkit.node.orderer.chain import Chain, ChannelRules
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.deliver import blocks_from
from eovkit.sparse.blocks import Tip
from eovkit.sparse.filters import EVERYTHING
from eovkit.wire.blocks import block_from_message
from eovkit.wire.blocks.integrity import signature_problem
from eovkit.wire.envelopes.requests import opened_envelope
from eovkit.wire.ordering import stored_block
from eovkit.wire.verifier import BlockVerifier

_CATCH_UP_PAUSE_SECONDS, _PATIENCE_SECONDS = 0.2, 10.0


_INQUIRY_PAUSE_SECONDS = 2.0


async def keep_caught_up(chain: Chain) -> None:
    """An orderer that is behind the leader's snapshot fetches the blocks from the others."""
    core = chain.core
    while await chain.changes.until(lambda: not core.is_caught_up()):
        donor = random.choice(
            [name for name in (*core.members, core.leader) if name and name != core.name] or [core.name]
        )
        try:
            async with aclosing(
                blocks_from(chain.node, donor, chain.name, chain.height, patience=_PATIENCE_SECONDS)
            ) as messages:
                async for message in messages:
                    if problem := signature_problem(raw := block_from_message(message), chain.config):
                        raise InputError(f"block {raw.number}: {problem}")
                    chain.step(partial(core.catch_up, stored_block(raw)))
                    if core.is_caught_up():
                        break
        except (Refusal, InputError, StepError, ValueError) as error:
            chain.node.log.warning("cannot catch up on %s from %s: %s", chain.name, donor, error)
            await asyncio.sleep(_CATCH_UP_PAUSE_SECONDS)


class Consenters:
    """Whom an orderer takes for a consenter.

    A node that is new, or was down for long, may know none of today's consenters, and its log can grow only
    through one of them. So, like Fabric's onboarding, it reads the caller's chain and checks it from its own last
    block on.
    """

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self._ahead = 0, chain.rules
        """The newest config block that it has seen in another orderer's chain: its number and its rules."""
        self._inquiring = False

    def admits(self, name: str, certificate: x509.Certificate) -> bool:
        """Without a leader, it looks into a caller that it does not know, who may have better luck next time."""
        chain, (number, ahead) = self.chain, self._ahead
        known = [chain.rules, ahead] if number >= chain.height else [chain.rules]
        if any(rules.tls_certificates.get(name) == certificate for rules in known):
            return True
        if not self._inquiring and not chain.is_led():
            self._inquiring = True
            chain.node.spawn(self._inquire(name))
        return False

    async def _inquire(self, caller: str) -> None:
        chain, log = self.chain, self.chain.node.log
        log.info(
            "%s is no consenter of %s as of block %d. Reading its chain", caller, chain.name, chain.height - 1
        )
        try:
            await self._read_chain_of(caller)
        except (Refusal, InputError, ValueError) as error:
            log.warning("no later blocks of %s from %s: %s", chain.name, caller, error)
        await asyncio.sleep(_INQUIRY_PAUSE_SECONDS)
        self._inquiring = False

    async def _read_chain_of(self, caller: str) -> None:
        chain = self.chain
        tip = Tip(chain.height, chain.block(chain.height - 1).header_hash())
        verifier = BlockVerifier(chain.name, tip, chain.rules.envelope, EVERYTHING)
        blocks = blocks_from(chain.node, caller, chain.name, tip.height, patience=_PATIENCE_SECONDS, last=None)
        async with aclosing(blocks):
            async for message in blocks:
                block = await asyncio.to_thread(verifier.accept_whole, raw := block_from_message(message))
                if block.transactions[0].is_config and raw.number > self._ahead[0]:
                    self._ahead = raw.number, ChannelRules(opened_envelope(raw.envelopes[0]).data)
