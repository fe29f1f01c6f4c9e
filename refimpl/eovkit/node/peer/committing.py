"""The gateway's Submit and CommitStatus."""

import asyncio
import random
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

from fabric_protos.common import common_pb2
from fabric_protos.gateway import gateway_pb2
from fabric_protos.orderer import ab_pb2

from eovkit.ledger.transaction import Signature
from eovkit.node.peer.ledger import Ledger
from eovkit.node.rpc import methods
from eovkit.node.rpc.access import APPLICATION_READERS, WRITERS, authorize, started_channel
from eovkit.node.rpc.refusal import Detail, Refusal
from eovkit.node.rpc.server import StreamQuota
from eovkit.wire.envelopes.requests import opened_envelope

_SUBMIT_SECONDS, _PAUSE_SECONDS = 8.0, 0.2
"""Long enough to sit out an election."""
_FINAL = {common_pb2.BAD_REQUEST: "ABORTED", common_pb2.FORBIDDEN: "PERMISSION_DENIED"}


class Committing:
    def __init__(self, ledgers: Mapping[str, Ledger], waits: StreamQuota) -> None:
        self.ledgers, self.waits = ledgers, waits
        self._last_good: dict[str, str] = {}

    async def submit(self, data: bytes, context: object) -> bytes:
        """Success means that a leader has the envelope. If that one fails, the client must submit again."""
        envelope = gateway_pb2.SubmitRequest.FromString(data).prepared_transaction.SerializeToString()
        signed, header, _ = opened_envelope(envelope)
        ledger = started_channel(self.ledgers, header.channel_id)
        authorize(signed, ledger.config, WRITERS)
        loop, failures = ledger.node.loop, dict[str, Detail]()
        deadline = loop.time() + _SUBMIT_SECONDS
        with ledger.timing("submit"):
            while loop.time() < deadline:
                shuffled = random.sample(orderers := ledger.orderers, len(orderers))
                for address in sorted(shuffled, key=lambda one: one != self._last_good.get(ledger.name)):
                    response = await broadcast(ledger, address, envelope)
                    if response.status == common_pb2.SUCCESS:
                        self._last_good[ledger.name] = address
                        return b""
                    self._last_good.pop(ledger.name, None)
                    failures[address] = Detail(address, "", response.info)
                    if response.status in _FINAL:
                        raise Refusal(
                            _FINAL[response.status], f"the orderer refused: {response.info}", [failures[address]]
                        )
                await asyncio.sleep(_PAUSE_SECONDS)
        raise Refusal("UNAVAILABLE", "no orderers could successfully process transaction", [*failures.values()])

    async def status(self, data: bytes, context: object) -> bytes:
        """Waits for as long as the client does. By the time it answers, queries here see the transaction."""
        signed = gateway_pb2.SignedCommitStatusRequest.FromString(data)
        request = gateway_pb2.CommitStatusRequest.FromString(signed.request)
        ledger = started_channel(self.ledgers, request.channel_id)
        asker = authorize(
            Signature(request.identity, signed.request, signed.signature), ledger.config, APPLICATION_READERS
        )
        with self.waits.held_by(asker.fingerprint), ledger.timing("commit_status"):
            while True:
                height = ledger.height
                position = await asyncio.to_thread(ledger.first_use, request.transaction_id)
                if position and position.block < height:
                    code = await ledger.code(position)
                    return bytes(
                        gateway_pb2.CommitStatusResponse(
                            result=code, block_number=position.block
                        ).SerializeToString()
                    )
                await ledger.changes.until(lambda: ledger.height > height)  # noqa: B023


async def broadcast(ledger: Ledger, address: str, envelope: bytes) -> Any:
    try:
        async with aclosing(
            ledger.node.links.stream(address, methods.BROADCAST, envelope, _SUBMIT_SECONDS)
        ) as replies:
            return ab_pb2.BroadcastResponse.FromString(await anext(replies, b""))
    except Refusal as error:
        return ab_pb2.BroadcastResponse(status=common_pb2.SERVICE_UNAVAILABLE, info=str(error))
