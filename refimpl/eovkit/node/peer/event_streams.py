"""A peer's streams of blocks and of contracts' events."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from fabric_protos.gateway import gateway_pb2
from fabric_protos.peer import events_pb2

from eovkit.ledger.state import MAX_BLOCK
from eovkit.ledger.transaction import Signature
from eovkit.node.deliver import Deliver, Readers
from eovkit.node.peer.ledger import Ledger
from eovkit.node.rpc import methods
from eovkit.node.rpc.access import APPLICATION_READERS, started_channel
from eovkit.node.rpc.server import Dialogue, Method, Stream, StreamQuota
from eovkit.wire.blocks import message_of
from eovkit.wire.encoding import bytes_field
from eovkit.wire.envelopes.requests import number_at

_BLOCK, _BLOCK_AND_PRIVATE_DATA = 2, 4
"""Fields of a DeliverResponse."""


class EventStreams:
    def __init__(self, ledgers: Mapping[str, Ledger], streams_per_client: int) -> None:
        self.ledgers, self.readers = ledgers, Readers(APPLICATION_READERS, StreamQuota(streams_per_client))
        self.methods: dict[str, Method] = {
            methods.DELIVER: Dialogue(Deliver(ledgers, self.readers, whole_block)),
            methods.DELIVER_FILTERED: Dialogue(Deliver(ledgers, self.readers, filtered_block)),
            methods.DELIVER_WITH_PRIVATE_DATA: Dialogue(
                Deliver(ledgers, self.readers, block_without_private_data)
            ),
            methods.CHAINCODE_EVENTS: Stream(self.contract_events),
        }

    async def contract_events(self, data: bytes) -> AsyncGenerator[bytes, None]:
        signed = gateway_pb2.SignedChaincodeEventsRequest.FromString(data)
        request = gateway_pb2.ChaincodeEventsRequest.FromString(signed.request)
        ledger = started_channel(self.ledgers, request.channel_id)
        signature = Signature(request.identity, signed.request, signed.signature)
        first, after = number_at(request.start_position, ledger.height), request.after_transaction_id
        # A checkpoint's transaction says where to go on, whatever the start position.
        resumed = ledger.first_use(after) if after else None
        first = resumed.block if resumed else ledger.height if first is None else first
        async with aclosing(self.readers.follow(ledger, signature, first, MAX_BLOCK)) as numbers:
            async for number in numbers:
                skipped = resumed.slot + 1 if resumed and number == resumed.block else 0
                events = [one.event for one in (await ledger.summaries.of(number))[skipped:] if one.event]
                if wanted := [event for event in events if event.chaincode_id == request.chaincode_id]:
                    yield gateway_pb2.ChaincodeEventsResponse(
                        events=wanted, block_number=number
                    ).SerializeToString()


async def whole_block(ledger: Ledger, number: int) -> bytes:
    return bytes_field(_BLOCK, message_of(await ledger.block(number)))


async def block_without_private_data(ledger: Ledger, number: int) -> bytes:
    """These peers hold none."""
    return bytes_field(_BLOCK_AND_PRIVATE_DATA, bytes_field(1, message_of(await ledger.block(number))))


async def filtered_block(ledger: Ledger, number: int) -> bytes:
    """An event keeps its name, and loses its payload."""
    block = events_pb2.FilteredBlock(channel_id=ledger.name, number=number)
    for tx_id, kind, code, event in await ledger.summaries.of(number):
        transaction = block.filtered_transactions.add(txid=tx_id, type=kind, tx_validation_code=code)
        if event:
            bare = {"chaincode_id": event.chaincode_id, "tx_id": event.tx_id, "event_name": event.event_name}
            transaction.transaction_actions.chaincode_actions.add(chaincode_event=bare)
    return bytes(events_pb2.DeliverResponse(filtered_block=block).SerializeToString())
