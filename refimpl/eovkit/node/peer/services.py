"""Starts a peer, and serves its gRPC methods."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from fabric_protos.gateway import gateway_pb2
from fabric_protos.peer import events_pb2

from eovkit.drivers.user_code import is_postgres, load_store, module_in, modules_around
from eovkit.drivers.workers import Workers
from eovkit.ledger.state import MAX_BLOCK
from eovkit.ledger.transaction import Signature
from eovkit.node import rpc
from eovkit.node.peer.endorser import Endorser
from eovkit.node.peer.full import FullLedger
from eovkit.node.peer.gateway import EndorsementCollector, Submitter
from eovkit.node.peer.ledger import Fetcher, Ledger
from eovkit.node.peer.sparse import SparseLedger
from eovkit.node.peer.sparse.services import SparseServices
from eovkit.node.process import Node
from eovkit.node.rpc.access import APPLICATION_READERS, started_channel
from eovkit.node.rpc.deliver import Deliver, Readers
from eovkit.node.rpc.server import Dialogue, Method, Stream, StreamQuota, Unary
from eovkit.node.settings import PeerSettings
from eovkit.wire.blocks import message_of
from eovkit.wire.envelopes.requests import number_at
from eovkit.wire.protobuf import bytes_field, unmarshal

_BLOCK, _BLOCK_AND_PRIVATE_DATA = 2, 4
"""Fields of a DeliverResponse."""


async def start_peer(settings: PeerSettings) -> Node:
    open_store = load_store(settings.store) if settings.store else None
    node = Node(settings, kind_of(settings), settings.engine)
    node.user_modules |= modules_around([module_in(settings.store)] if settings.store else [])
    ledgers: dict[str, Ledger] = {}
    endorser, workers = Endorser(node, settings, ledgers), Workers()
    for name in node.genesis_blocks:
        with node.users_code():
            if settings.sparse:
                ledgers[name] = SparseLedger(node, settings, name, settings.sparse)
            else:
                ledgers[name] = FullLedger(node, settings, name, workers, open_store)
        node.spawn(Fetcher(ledgers[name]).run())

    collector = EndorsementCollector(endorser)
    submitter = Submitter(ledgers, StreamQuota(max(settings.limits.requests // 2, 1)))
    sparse = SparseServices(
        {name: one for name, one in ledgers.items() if isinstance(one, SparseLedger)}, endorser
    )
    public: dict[str, Method] = {
        rpc.PROCESS_PROPOSAL: Unary(endorser.process),
        rpc.EVALUATE: Unary(collector.evaluate),
        rpc.ENDORSE: Unary(collector.endorse),
        rpc.SUBMIT: Unary(submitter.submit),
        rpc.COMMIT_STATUS: Unary(submitter.status),
        **EventStreams(ledgers, settings.limits.streams_per_client).methods,
    }
    await node.listen(
        public | (sparse.public if settings.sparse else {}), sparse.internal if settings.sparse else {}
    )
    return node


def kind_of(settings: PeerSettings) -> str:
    """For its data directory, which no other kind may take over."""
    if is_postgres(settings.store):
        return "postgres peer"
    if settings.store:
        return f"{module_in(settings.store)}:{settings.store.partition(':')[2]} peer"
    return "sparse peer" if settings.sparse else "couchdb peer" if settings.couchdb else "peer"


class EventStreams:
    """The streams of blocks and of contracts' events."""

    def __init__(self, ledgers: Mapping[str, Ledger], streams_per_client: int) -> None:
        self.ledgers, self.readers = ledgers, Readers(APPLICATION_READERS, StreamQuota(streams_per_client))
        self.methods: dict[str, Method] = {
            rpc.DELIVER: Dialogue(Deliver(ledgers, self.readers, whole_block)),
            rpc.DELIVER_FILTERED: Dialogue(Deliver(ledgers, self.readers, filtered_block)),
            rpc.DELIVER_WITH_PRIVATE_DATA: Dialogue(Deliver(ledgers, self.readers, block_without_private_data)),
            rpc.CHAINCODE_EVENTS: Stream(self.contract_events),
        }

    async def contract_events(self, data: bytes) -> AsyncGenerator[bytes, None]:
        signed = unmarshal(gateway_pb2.SignedChaincodeEventsRequest, data)
        request = unmarshal(gateway_pb2.ChaincodeEventsRequest, signed.request)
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
