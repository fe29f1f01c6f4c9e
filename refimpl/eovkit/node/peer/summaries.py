"""What events and statuses say of a block's transactions, and the cache that spares parsing a block again."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from eovkit.ledger.codes import Code
from eovkit.wire.blocks import RawBlock
from eovkit.wire.envelopes import ENDORSER_TRANSACTION, Defective, open_action, open_envelope
from eovkit.wire.envelopes.requests import event_in


class Summary(NamedTuple):
    tx_id: str
    kind: int
    code: int
    event: Any
    """A valid transaction's ChaincodeEvent, or None."""


class Summaries:
    def __init__(self, block: Callable[[int], Awaitable[RawBlock]], size: int) -> None:
        self.block, self.size = block, size
        self._kept: OrderedDict[int, list[Summary]] = OrderedDict()

    async def of(self, number: int) -> list[Summary]:
        summaries = self._kept.pop(number, None) or await asyncio.to_thread(summarize, await self.block(number))
        self._kept[number] = summaries
        while len(self._kept) > self.size:
            self._kept.popitem(last=False)
        return summaries


def summarize(raw: RawBlock) -> list[Summary]:
    return list(map(summary_of, raw.envelopes, raw.recorded_codes()))


def summary_of(envelope: bytes, code: int) -> Summary:
    try:
        _, payload, header = open_envelope(envelope)
    except Defective:
        return Summary("", 0, code, None)
    has_action = code == Code.VALID and header.type == ENDORSER_TRANSACTION
    return Summary(header.tx_id, header.type, code, event_in(open_action(payload)[1]) if has_action else None)
