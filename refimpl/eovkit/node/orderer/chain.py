"""One channel on a live orderer: gives the core its clock and its network. All of it runs on the event loop."""

import asyncio
import random
import time
from collections.abc import Callable
from functools import partial

from cryptography import x509
from fabric_protos.common import configtx_pb2
from fabric_protos.orderer import configuration_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_configuration_pb2

from eovkit.ledger.errors import InputError, StepError
from eovkit.node import rpc
from eovkit.node.events.orderer import logged_orderer
from eovkit.node.process import ChangeSignal, Node
from eovkit.node.rpc import Refusal
from eovkit.node.settings import OrdererSettings
from eovkit.ordering.blocks import Envelope, Message
from eovkit.storage.orderer_disk import FolderDisk
from eovkit.wire.blocks import RawBlock
from eovkit.wire.config import FabricConfig, decode_config
from eovkit.wire.config.loading import nanoseconds_in
from eovkit.wire.envelopes.requests import opened_envelope
from eovkit.wire.ordering import block_hash, transaction_in, tree_root
from eovkit.wire.protobuf import unmarshal

DROPPED = "the variant's cutter dropped transaction"
"""Fabric's protocol cannot tell a client this, so it is only logged."""

_HEARTBEATS_PER_ELECTION = 10
_HANDOVER_ELECTIONS = 10
_SUBMIT_SECONDS = 5


_SHORTEST_BATCH = 0.001


class Chain:
    def __init__(self, node: Node, settings: OrdererSettings, name: str) -> None:
        self.node, self.settings, self.name = node, settings, name
        self.disk = FolderDisk(node.folder(name), node.genesis_blocks[name], node.identity)
        kind = logged_orderer(node.variant.orderer, node.events, name) if node.events else node.variant.orderer
        self.core = kind(settings.consenter, self.disk, block_hash, tree_root=tree_root)
        self.core.use_cutter(node.variant.cutter, partial(transaction_in, name))
        self.core.on_drop = lambda envelope: node.log.info(
            "%s %a", DROPPED, transaction_in(name, envelope).tx_id[:64]
        )
        self.changes = ChangeSignal()
        self._last_config, self.rules = self.disk.lineage.last_config, self._read_rules()
        self._heard: dict[str, float] = {}
        """When each node last showed that it follows this one, or leads it."""
        self._quiet_since, self._batch_since = time.monotonic(), time.monotonic()
        self._partners: set[str] = set()
        self._leader: str | None = None
        node.spawn(self._keep_time())
        self.step(lambda: None)

    @property
    def config(self) -> FabricConfig:
        return self.rules.config

    @property
    def height(self) -> int:
        return self.disk.last_number + 1

    @property
    def is_adrift(self) -> bool:
        """As in Fabric, one of two goes on serving, since the second may need its blocks before it can vote."""
        return not self.core.leader and len(self.core.members) > 2

    def _read_rules(self) -> "ChannelRules":
        block = self.disk.signed_block(self.disk.lineage.last_config)
        return ChannelRules(opened_envelope(block.envelopes[0]).data)

    def block(self, number: int) -> RawBlock:
        with self.node.storage():
            return self.disk.signed_block(number)

    def step(self, action: Callable[[], Message | None]) -> Message | None:
        """Take a step of the core, and all that follow from it without a message or a timer."""
        core, was_empty = self.core, not self.core.timer_runs()
        proposed = core.log.last_index
        try:
            sent = action()
            self._do_chores()
        except StepError:
            raise
        except Exception as error:
            self.node.halt(error)
        if was_empty or proposed != core.log.last_index:
            self._batch_since = time.monotonic()
        for partner in set(core.members) - self._partners - {core.name}:
            self._partners.add(partner)
            self.node.spawn(self._talk_to(partner))
        if core.leader and core.leader != self._leader:
            self.node.log.info("%s leads %s in term %d", core.leader, self.name, core.log.term)
        self._leader = core.leader
        self.node.metrics.leads.labels(self.name).set(core.role == "leader")
        self.changes.notify()
        return sent

    def _do_chores(self) -> None:
        core = self.core
        if core.can_campaign():
            core.campaign()
        if core.can_lead():
            core.lead()
        while core.committable():
            core.advance_commit()
        while core.can_write_block() and not self._awaits_successor():
            with self.node.metrics.timing(self.name, "block_write"):
                core.write_block()
        if self.disk.lineage.last_config != self._last_config:
            self._last_config, self.rules = self.disk.lineage.last_config, self._read_rules()
        if core.can_start_cutting():
            core.start_cutting()
        if core.applied - core.log.snapshot.index >= self.settings.snapshot_entries:
            core.compact()
        self.node.metrics.height.labels(self.name).set(self.height)

    def _awaits_successor(self) -> bool:
        """A leader that has removed itself holds that block back, for a while, until another leads.

        Whoever sees the block may stop this node, and the others may still need its vote.
        """
        core, patience = self.core, _HANDOVER_ELECTIONS * self.settings.election_seconds
        is_leaving = core.name not in core.members and core.name in self.rules.tls_certificates
        return is_leaving and not core.leader and time.monotonic() < self._quiet_since + patience

    # Timers

    async def _keep_time(self) -> None:
        core, election = self.core, self.settings.election_seconds
        patience = random.uniform(election / 2, election)
        while True:
            now = time.monotonic()
            if core.timer_runs() and now >= self._batch_since + self.rules.batch_seconds:
                self.step(core.cut_on_timeout)
            if core.can_write_block():
                self.step(lambda: None)
            if core.role == "leader":
                self._quiet_since = now
            elif core.name in core.members and now >= self._quiet_since + patience:
                self._quiet_since, patience = now, random.uniform(election, 2 * election)
                self.step(core.timeout)
            await asyncio.sleep(min(election, self.rules.batch_seconds) / _HEARTBEATS_PER_ELECTION)

    def _heard_lately(self) -> set[str]:
        since = time.monotonic() - self.settings.election_seconds
        return {name for name, last in self._heard.items() if last > since}

    # Messages

    def receive(self, message: Message) -> Message | None:
        """While a leader is heard, a pre-vote is dropped, so that a node that returns does not unseat it."""
        core = self.core
        if message.kind == "PreVote" and self.is_led():
            return None
        reply = self.step(lambda: core.receive(message))
        if message.term == core.log.term and message.kind in ("Append", "Snapshot", "Accepted", "Rejected"):
            self._heard[message.sender] = time.monotonic()
        if message.sender == core.leader or (reply and reply.kind == "Voted"):
            self._quiet_since = time.monotonic()
        return reply

    def is_led(self) -> bool:
        return self._has_quorum() or self.core.leader in self._heard_lately()

    def _has_quorum(self) -> bool:
        return self.core.role == "leader" and self.core.is_quorum({self.core.name, *self._heard_lately()})

    async def _talk_to(self, partner: str) -> None:
        """One message at a time. Its reply comes back in the same call."""
        core, heartbeat = self.core, self.settings.election_seconds / _HEARTBEATS_PER_ELECTION
        told: object = None
        complaint = ""

        def news() -> object:
            return core.role, core.log.term, core.log.last_index, core.log.commit, core.progress.get(partner)

        while partner in core.members:
            await self.changes.until(lambda: news() != told, heartbeat)  # noqa: B023
            told = news()
            if core.role == "leader" and partner in core.members:
                message = core.replicate(partner)
            elif core.role != "follower" and partner in core.members and partner not in core.votes:
                message = core.request_vote(partner)
            else:
                continue
            try:
                seconds = 2 * self.settings.election_seconds + 5 * len(message.entries)
                reply = await self.node.links.ask(
                    partner, rpc.RAFT_STEP, self.name, message, Message | None, seconds
                )
                if reply and (reply.sender, reply.receiver) == (partner, core.name):
                    self.receive(reply)
                complaint = ""
            except Refusal as refusal:
                if refusal.status != complaint:
                    self.node.log.warning("no answer on %s from %s: %s", self.name, partner, refusal)
                complaint = refusal.status
                await asyncio.sleep(heartbeat)
        self._partners.remove(partner)

    # Envelopes

    def require_fit(self, envelope: Envelope) -> None:
        """No other orderer would take it either, so this does not wait for a leader."""
        if envelope.size > self.core.log.committed.settings.batch_size.absolute_bytes:
            raise InputError(self.core.refusal(envelope))

    async def submit(self, envelope: Envelope) -> None:
        """Returns once a leader has the envelope. That is no promise that it will be ordered."""
        await self._until_willing(envelope)
        if forward := self.step(lambda: self.core.submit(envelope)):
            try:
                await self.node.links.ask(
                    forward.receiver, rpc.RAFT_FORWARD, self.name, forward, None, _SUBMIT_SECONDS + 1
                )
            except Refusal as refusal:
                # It is this node that is refused, as once it is removed, so the client may try another.
                raise Refusal("UNAVAILABLE", str(refusal)) from None

    async def take_forwarded(self, message: Message) -> None:
        if message.kind != "Forward" or not message.envelope:
            raise InputError("the message forwards no envelope")
        await self._until_willing(message.envelope)
        if self.core.role != "leader":
            raise Refusal("UNAVAILABLE", "the node no longer leads")
        self.step(lambda: self.core.receive(message))

    async def until_free(self) -> None:
        """A leader with blocks in flight makes clients wait."""
        if not await self.changes.until(
            lambda: not (self._has_quorum() and self.core.is_waiting_for_blocks()), _SUBMIT_SECONDS
        ):
            raise Refusal("UNAVAILABLE", "the leader waits for the blocks in flight")

    async def _until_willing(self, envelope: Envelope) -> None:
        """A leader that is cut off would lose the envelope."""
        await self.until_free()
        core = self.core
        if core.role == "leader" and not self._has_quorum():
            raise Refusal("UNAVAILABLE", "the leader hears from no majority")
        if reason := core.refusal(envelope):
            raise InputError(reason) if core.leader else Refusal("UNAVAILABLE", reason)


class ChannelRules:
    """What an orderer reads in its channel's last config block."""

    def __init__(self, envelope: bytes) -> None:
        """From a ConfigEnvelope."""
        self.envelope = envelope
        self.config = decode_config(self.envelope)
        values = (
            unmarshal(configtx_pb2.ConfigEnvelope, self.envelope).config.channel_group.groups["Orderer"].values
        )
        self.batch_seconds = seconds_in(
            unmarshal(configuration_pb2.BatchTimeout, values["BatchTimeout"].value).timeout
        )
        consensus = unmarshal(configuration_pb2.ConsensusType, values["ConsensusType"].value)
        consenters = unmarshal(raft_configuration_pb2.ConfigMetadata, consensus.metadata).consenters
        try:
            self.tls_certificates = {
                f"{one.host}:{one.port}": x509.load_pem_x509_certificate(one.client_tls_cert) for one in consenters
            }
        except ValueError:
            raise InputError("a consenter in the channel's configuration has no TLS certificate") from None


def seconds_in(duration: str) -> float:
    seconds = nanoseconds_in(duration) / 10**9
    if seconds < _SHORTEST_BATCH:
        raise InputError(f"the batch timeout {duration[:100]!r} is not a duration of 1ms or more, such as 2s")
    return seconds
