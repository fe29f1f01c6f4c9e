"""Starts an orderer, and serves its gRPC methods."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from cryptography import x509
from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2
from msgspec import msgpack

from eovkit.ledger.errors import InputError
from eovkit.node import rpc
from eovkit.node.orderer.chain import Chain, ChannelRules
from eovkit.node.orderer.onboarding import Consenters, keep_caught_up
from eovkit.node.process import Node
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import ORDERERS, READERS, WRITERS, Expired, authorize, channel_named, open_request
from eovkit.node.rpc.deliver import Deliver, Readers, as_sought, status_of
from eovkit.node.rpc.server import Dialogue, HangUp, Method, Stream, StreamQuota, Unary
from eovkit.node.settings import OrdererSettings
from eovkit.ordering.blocks import Message
from eovkit.sparse.filters import Filter
from eovkit.wire.blocks import message_of
from eovkit.wire.config.updates import apply_update
from eovkit.wire.envelopes import CONFIG, CONFIG_UPDATE
from eovkit.wire.envelopes.requests import opened_envelope, signed_envelope
from eovkit.wire.ordering import submitted_envelope
from eovkit.wire.protobuf import bytes_field
from eovkit.wire.sparse_blocks import filter_block


async def start_orderer(settings: OrdererSettings) -> Node:
    node = Node(settings, "orderer")
    with node.users_code():
        chains = {name: Chain(node, settings, name) for name in node.genesis_blocks}
    for chain in chains.values():
        node.spawn(keep_caught_up(chain))
    services = OrdererServices(node, chains)
    await node.listen(services.public, services.internal)
    return node


class OrdererServices:
    def __init__(self, node: Node, chains: Mapping[str, Chain]) -> None:
        self.node, self.chains = node, chains
        self.consenters = {name: Consenters(chain) for name, chain in chains.items()}
        self.readers = Readers(
            partial(authorize, policy=READERS), StreamQuota(node.settings.limits.streams_per_client)
        )
        self.public: dict[str, Method] = {
            rpc.BROADCAST: Dialogue(self.broadcast),
            rpc.ORDERER_DELIVER: Dialogue(Deliver(chains, self.readers, self.block_reply)),
            rpc.SPARSE_DELIVER: Stream(self.deliver_sparse),
        }
        self.internal: dict[str, Method] = {
            rpc.RAFT_STEP: Unary(self.step),
            rpc.RAFT_FORWARD: Unary(self.forward),
        }

    async def broadcast(self, request: bytes) -> AsyncGenerator[bytes, None]:
        response = ab_pb2.BroadcastResponse(status=common_pb2.SUCCESS)
        try:
            signed, header, _ = opened_envelope(request)
            if not (chain := self.chains.get(header.channel_id)):
                raise InputError(
                    f"channel does not exist: this orderer has no channel {header.channel_id[:250]!r}"
                )
            if header.type in (CONFIG, common_pb2.ORDERER_TRANSACTION):
                raise InputError("only orderers make config transactions: send a config update")
            authorize(signed, config := chain.config, WRITERS)
            with self.node.metrics.timing(chain.name, "broadcast"):
                chain.require_fit(envelope := submitted_envelope(request))
                # A config that is in flight decides who may write, and what an update changes.
                await chain.until_free()
                if chain.config is not config:
                    authorize(signed, chain.config, WRITERS)
                if header.type == CONFIG_UPDATE:
                    chain.require_fit(envelope := submitted_envelope(self.config_after(chain, request)))
                await chain.submit(envelope)
        except (Refusal, InputError) as error:
            response.status = common_pb2.BAD_REQUEST if isinstance(error, Expired) else status_of(error)
            response.info = str(error)
        yield response.SerializeToString()
        if response.status != common_pb2.SUCCESS:
            raise HangUp

    def config_after(self, chain: Chain, update: bytes) -> bytes:
        config = apply_update(chain.rules.envelope, update, chain.name)
        ChannelRules(config)  # refuse now what no orderer could follow later
        return signed_envelope(self.node.identity, CONFIG, chain.name, config)

    async def block_reply(self, chain: Chain, number: int, info: Any) -> bytes:
        return bytes_field(2, as_sought(chain.block(number), info))

    async def deliver_sparse(self, data: bytes) -> AsyncGenerator[bytes, None]:
        """A block without trees goes whole."""
        signed, channel, (first, wanted) = open_request(data, rpc.SPARSE_DELIVER, tuple[int, Filter])
        chain = channel_named(self.chains, channel)
        async with aclosing(self.readers.follow(chain, signed, max(first, 0))) as numbers:
            async for number in numbers:
                raw = chain.block(number)
                try:
                    yield await asyncio.to_thread(filter_block, raw, wanted)
                except InputError:
                    yield message_of(raw)

    def from_consenter(self, data: bytes, method: str, context: Any) -> tuple[Chain, Message]:
        """As in Fabric, a consenter is known by the TLS certificate that the configuration gives it."""
        signed, channel, message = open_request(data, method, Message)
        chain = channel_named(self.chains, channel)
        authorize(signed, chain.config, ORDERERS)
        shown = x509.load_pem_x509_certificate(context.auth_context()["x509_pem_cert"][0])
        if message.receiver != chain.core.name or not self.consenters[channel].admits(message.sender, shown):
            raise Refusal("PERMISSION_DENIED", f"access denied: the caller is not the consenter {message.sender}")
        return chain, message

    async def step(self, data: bytes, context: Any) -> bytes:
        chain, message = self.from_consenter(data, rpc.RAFT_STEP, context)
        return msgpack.encode(chain.receive(message))

    async def forward(self, data: bytes, context: Any) -> bytes:
        chain, message = self.from_consenter(data, rpc.RAFT_FORWARD, context)
        await chain.take_forwarded(message)
        return msgpack.encode(None)
