"""Starts a peer, and serves its gRPC methods."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from fabric_protos.gateway import gateway_pb2
from fabric_protos.peer import events_pb2

from eovkit.drivers.user_code import is_postgres, load_store, module_in, modules_around
from eovkit.drivers.workers import Workers
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Signature
from eovkit.node import rpc
from eovkit.node.peer.endorser import Endorser
from eovkit.node.peer.full import FullLedger
from eovkit.node.peer.gateway import EndorsementCollector, Submitter, ledger_to_read
from eovkit.node.peer.ledger import Fetcher, Ledger
from eovkit.node.peer.sparse import SparseLedger
from eovkit.node.peer.sparse.services import SparseServices
from eovkit.node.process import Node
from eovkit.node.rpc.access import authorize_resource
from eovkit.node.rpc.deliver import Deliver, Readers, as_sought
from eovkit.node.rpc.server import Dialogue, Method, Stream, StreamQuota, Unary
from eovkit.node.settings import PeerSettings
from eovkit.wire.envelopes import ENDORSER_TRANSACTION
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
    internal: dict[str, Method] = {rpc.PROCESS_PROPOSAL: Unary(endorser.process_for_gateway)}
    if settings.sparse:
        public, internal = public | sparse.public, internal | sparse.internal
    await node.listen(public, internal)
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
        quota = StreamQuota(streams_per_client)
        whole, filtered, self.readers = (
            Readers(partial(authorize_resource, resource=resource), quota)
            for resource in ("event/Block", "event/FilteredBlock", "gateway/ChaincodeEvents")
        )
        self.ledgers = ledgers
        self.methods: dict[str, Method] = {
            rpc.DELIVER: Dialogue(Deliver(ledgers, whole, whole_block)),
            rpc.DELIVER_FILTERED: Dialogue(Deliver(ledgers, filtered, filtered_block)),
            rpc.DELIVER_WITH_PRIVATE_DATA: Dialogue(Deliver(ledgers, whole, block_without_private_data)),
            rpc.CHAINCODE_EVENTS: Stream(self.contract_events),
        }

    async def contract_events(self, data: bytes) -> AsyncGenerator[bytes, None]:
        signed = unmarshal(gateway_pb2.SignedChaincodeEventsRequest, data)
        if not signed.request:
            raise InputError("a chaincode events request is required")
        request = unmarshal(gateway_pb2.ChaincodeEventsRequest, signed.request)
        ledger = ledger_to_read(self.ledgers, request.channel_id)
        self.readers.door(
            signature := Signature(request.identity, signed.request, signed.signature), ledger.config
        )
        first, awaited = await first_block_of(ledger, request), request.after_transaction_id
        async with aclosing(self.readers.follow(ledger, signature, first)) as numbers:
            async for number in numbers:
                events = []
                for transaction in await ledger.summaries.of(number):
                    if not awaited and transaction.code == Code.VALID:
                        events += [one for one in transaction.events if one.event_name and one.tx_id]
                    # The checkpoint may come from a peer that was ahead. Its client has seen all up to there.
                    awaited = "" if transaction.tx_id == awaited else awaited
                if wanted := [event for event in events if event.chaincode_id == request.chaincode_id]:
                    yield gateway_pb2.ChaincodeEventsResponse(
                        events=wanted, block_number=number
                    ).SerializeToString()


async def first_block_of(ledger: Ledger, request: Any) -> int:
    """A checkpoint's transaction says where to go on, whatever the start position."""
    height, after = ledger.height, request.after_transaction_id
    if after and (resumed := await asyncio.to_thread(ledger.first_use, after)):
        return resumed.block
    if (kind := request.start_position.WhichOneof("Type")) in ("oldest", "newest"):
        raise InputError(f"invalid start position type: {kind}. Give a block's number, or none for the next")
    return int(request.start_position.specified.number) if kind == "specified" else height


async def whole_block(ledger: Ledger, number: int, info: Any) -> bytes:
    return bytes_field(_BLOCK, as_sought(await ledger.block(number), info))


async def block_without_private_data(ledger: Ledger, number: int, info: Any) -> bytes:
    """These peers hold none."""
    return bytes_field(_BLOCK_AND_PRIVATE_DATA, bytes_field(1, as_sought(await ledger.block(number), info)))


async def filtered_block(ledger: Ledger, number: int, info: Any) -> bytes:
    """An event keeps its name, and loses its payload."""
    block = events_pb2.FilteredBlock(channel_id=ledger.name, number=number)
    for tx_id, kind, code, events in await ledger.summaries.of(number):
        transaction = block.filtered_transactions.add(txid=tx_id, type=kind, tx_validation_code=code)
        if kind == ENDORSER_TRANSACTION:
            transaction.transaction_actions.SetInParent()
        for event in events:
            bare = {"chaincode_id": event.chaincode_id, "tx_id": event.tx_id, "event_name": event.event_name}
            transaction.transaction_actions.chaincode_actions.add(chaincode_event=bare)
    return bytes(events_pb2.DeliverResponse(filtered_block=block).SerializeToString())
