"""The requests of the `raft` profile, their replies, and how the reference's orderers answer them.

After `cluster`, each request is one event at one node. Nodes are numbered from 1.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple, TypeAlias, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from eovkit.drivers.variant import Variant
from eovkit.ordering.blocks import BatchSize, CutBlock, Disk, Envelope, Message, Settings, StoredBlock
from eovkit.ordering.orderer import Orderer
from eovkit.storage.orderer_disk import MemoryDisk
from eovkit.suite.adapter import Request
from eovkit.suite.edges import MOST_EXACT


class NewCluster(Request, frozen=True, tag="cluster"):
    """Start again. Nodes 1 to `members` vote, and the others run, but wait to be added."""

    nodes: int
    members: int
    max_entries: int
    """How many entries one message should carry at most. A hint, which makes more schedules possible."""


class ElectionTimeout(Request, frozen=True, tag="election_timeout"):
    """The timer of a node that does not lead fires. So much time has passed that no follower holds a lease."""

    node: int


class Heartbeat(Request, frozen=True, tag="heartbeat"):
    """A leader's heartbeat interval passes, and its batch timer fires."""

    node: int


class Propose(Request, frozen=True, tag="propose"):
    """The node may take the value, forward it or drop it. With `add` or `remove`, it stands for that change."""

    node: int
    value: int
    add: int | None = None
    remove: int | None = None


class RestartNode(Request, frozen=True, tag="restart_node"):
    """The node loses all that it has not made durable."""

    node: int


class CompactLog(Request, frozen=True, tag="compact_log"):
    node: int


class ReceiveMessage(Request, frozen=True, tag="receive_message"):
    """A message reaches the node that it was sent to, perhaps not for the first time."""

    node: int
    id: int


NodeEvent = ElectionTimeout | Heartbeat | Propose | RestartNode | CompactLog | ReceiveMessage
NODE_EVENTS: tuple[type[Request], ...] = get_args(NodeEvent)


class ClusterStarted(Struct, frozen=True):
    """No node leads, and none has committed or sent anything."""


class SentMessage(Struct, frozen=True):
    id: int
    to: int


class CommittedBlock(Struct, frozen=True, gc=False):
    """A log entry, or a block with its hash and its parent's. An entry that holds no value is not listed."""

    values: tuple[int, ...] = ()
    hash: str = ""
    previous: str = ""


class NodeReport(Struct, frozen=True):
    """The node, once it has done all that the event lets it do."""

    term: int
    leads: bool
    committed: tuple[CommittedBlock, ...] = ()
    sent: tuple[SentMessage, ...] = ()


# The reference's answers

_LIMITS = BatchSize(max_count=1, preferred_bytes=1, absolute_bytes=1)


class Fetch(NamedTuple):
    """A node that was offered a snapshot asks for the blocks behind it."""

    sender: str
    receiver: str
    first: int


class Fetched(NamedTuple):
    receiver: str
    blocks: tuple[StoredBlock, ...]


Sent: TypeAlias = Message | Fetch | Fetched


class Cluster:
    """The reference's orderers. Each value gets a block of its own, and any number of those may be in flight."""

    def __init__(self, variant: Variant) -> None:
        self.orderer, self.cutter = variant.orderer, variant.cutter
        self.nodes: dict[int, Orderer] = {}
        self.sent: list[Sent] = []
        """A message's id is its index here."""
        self.committed: dict[Disk, list[CommittedBlock]] = {}
        """A disk only ever appends blocks, so each is converted once."""

    def start(self, request: NewCluster) -> ClusterStarted:
        settings = Settings(tuple(str(node) for node in range(1, request.members + 1)), _LIMITS)
        genesis = CutBlock(0, b"", (Envelope(b"", 1, settings),))
        self.sent, self.committed = [], {}
        self.nodes = {
            node: self.orderer(str(node), MemoryDisk(genesis), block_hash, MOST_EXACT, request.max_entries)
            for node in range(1, request.nodes + 1)
        }
        for orderer in self.nodes.values():
            orderer.use_cutter(self.cutter)
        return ClusterStarted()

    def handle(self, event: NodeEvent) -> NodeReport:
        node, first_id = self.nodes[event.node], len(self.sent)
        before = (node.role, node.log.last_index, node.log.commit)
        self.sent += filter(None, self.react(node, event))
        self.sent += proceed(node)
        has_news = before != (node.role, node.log.last_index, node.log.commit)
        if node.role == "leader" and (has_news or isinstance(event, Heartbeat)):
            self.sent += [node.replicate(peer) for peer in peers_of(node)]
        sent = (
            SentMessage(number, int(one.receiver)) for number, one in enumerate(self.sent[first_id:], first_id)
        )
        blocks = self.committed.setdefault(node.disk, [])
        blocks += [reported(stored.block) for stored in blocks_of(node, first=len(blocks) + 1)]
        return NodeReport(node.log.term, node.role == "leader", tuple(blocks), tuple(sent))

    def react(self, node: Orderer, event: NodeEvent) -> Iterator[Sent | None]:
        match event:
            case ElectionTimeout() if node.name in node.members:
                node.timeout()
                yield from map(node.request_vote, peers_of(node))
            case Heartbeat() if node.timer_runs():
                node.cut_on_timeout()
            case Propose() if not node.refusal(envelope := envelope_for(event, node.log.committed.settings)):
                yield node.submit(envelope)
            case RestartNode():
                node.restart()
            case CompactLog() if node.applied > node.log.snapshot.index:
                node.compact()
            case ReceiveMessage():
                yield from receive(node, self.sent[event.id])


def receive(node: Orderer, message: Sent) -> Iterator[Sent | None]:
    if isinstance(message, Fetch):
        yield Fetched(message.sender, blocks_of(node, message.first))
    elif isinstance(message, Fetched):
        for stored in message.blocks:
            if not node.is_caught_up():
                node.catch_up(stored)
    else:
        known = node.progress.get(message.sender)
        yield node.receive(message)
        if message.kind == "Snapshot" and not node.is_caught_up():
            yield Fetch(node.name, message.sender, node.disk.last_number + 1)
        # A follower that is behind is served at once, unless a commit is about to serve them all.
        now = node.progress.get(message.sender)
        if now and now != known and now.next <= node.log.last_index and not node.committable():
            yield node.replicate(message.sender)


def proceed(node: Orderer) -> Iterator[Message]:
    """Take the steps that need neither a message nor a timer."""
    if node.can_campaign():
        node.campaign()
        yield from map(node.request_vote, peers_of(node))
    if node.can_lead():
        node.lead()
    while node.committable():
        node.advance_commit()
    while node.can_write_block():
        node.write_block()
    if node.can_start_cutting():
        node.start_cutting()


def peers_of(node: Orderer) -> list[str]:
    return [member for member in node.members if member != node.name]


def blocks_of(node: Orderer, first: int) -> tuple[StoredBlock, ...]:
    return tuple(map(node.disk.block, range(first, node.disk.last_number + 1)))


def envelope_for(proposal: Propose, settings: Settings) -> Envelope:
    data = b"%d" % proposal.value
    if not proposal.add and not proposal.remove:
        return Envelope(data, 1)
    members = {*settings.consenters, str(proposal.add)} if proposal.add else set(settings.consenters)
    consenters = tuple(sorted(members - {str(proposal.remove)}))
    return Envelope(data, 1, replace(settings, consenters=consenters, sequence=settings.sequence + 1))


def block_hash(block: CutBlock) -> bytes:
    """Short, since a person reads it in a failure."""
    return sha256(msgspec.msgpack.encode(block)).digest()[:4]


def reported(block: CutBlock) -> CommittedBlock:
    values = tuple(int(envelope.data) for envelope in block.envelopes)
    return CommittedBlock(values, block_hash(block).hex(), block.previous_hash.hex())
