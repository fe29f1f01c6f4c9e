"""An orderer that is behind the leader's snapshot fetches the blocks from the others."""

import asyncio
import random
from contextlib import aclosing
from functools import partial

from eovkit.ledger.errors import InputError, StepError
from eovkit.node.fetching import blocks_from
from eovkit.node.orderer.chain import Chain
from eovkit.node.rpc.refusal import Refusal
from eovkit.wire.blocks import block_from_message
from eovkit.wire.blocks.integrity import signature_problem
from eovkit.wire.ordering import stored_block

_PAUSE_SECONDS, _PATIENCE_SECONDS = 0.2, 10.0


async def keep_caught_up(chain: Chain) -> None:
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
            await asyncio.sleep(_PAUSE_SECONDS)
