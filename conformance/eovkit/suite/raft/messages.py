"""Requests and replies. After `cluster`, each request is one event at one node. Nodes are numbered from 1."""

from typing import get_args

from msgspec import Struct

from eovkit.suite.protocol import Request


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


class CommittedBlock(Struct, frozen=True):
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
