"""Plays a script as the cluster's network and clock, and then ends the faults and waits for progress."""

from collections.abc import Callable, Collection
from typing import NamedTuple, assert_never

from eovkit.suite.protocol import Asked, Nonconforming
from eovkit.suite.raft.judge import Judge
from eovkit.suite.raft.messages import (
    ClusterStarted,
    CompactLog,
    ElectionTimeout,
    Heartbeat,
    NewCluster,
    NodeEvent,
    NodeReport,
    Propose,
    ReceiveMessage,
    RestartNode,
)
from eovkit.suite.raft.script import ClusterScript, ClusterStep

# One attempt to learn that it was deposed, one to learn the term, and one to win.
ELECTION_ATTEMPTS = 3
SPARE_MESSAGES, MESSAGES_PER_EVENT = 2000, 100
SPARE_HEARTBEATS, HEARTBEATS_PER_PROPOSAL = 12, 4


class Packet(NamedTuple):
    id: int
    sender: int
    receiver: int


class Player:
    def __init__(self, adapter: Asked, script: ClusterScript) -> None:
        self.adapter, self.script = adapter, script
        self.judge = Judge(script.nodes, script.members)
        self.nodes = range(1, script.nodes + 1)
        self.in_flight: list[Packet] = []
        self.delivered: list[Packet] = []
        self.ids: set[int] = set()
        self.allowance = SPARE_MESSAGES

    def play(self) -> None:
        script = self.script
        self.adapter.ask(NewCluster(script.nodes, script.members, script.max_entries), ClusterStarted)
        for step in script.steps:
            self.take(step)
        self.require_progress()

    def take(self, step: ClusterStep) -> None:
        leaders, reports = self.judge.leaders, self.judge.reports
        node = step.node or (leaders[max(leaders)] if leaders else 1)
        group, before = {node, *step.peers} if step.peers else self.nodes, reports[node]
        match step.do:
            case "timeout":
                self.time_out(node)
            case "tick":
                self.tick(node)
            case "propose" | "change":
                self.propose(node, step.pick if step.do == "change" else None)
            case "restart":
                self.ask(RestartNode(node))
            case "compact":
                self.ask(CompactLog(node))
            case "deliver":
                if packet := picked(self.in_flight, group, step.pick):
                    self.deliver(packet)
            case "repeat":
                if packet := picked(self.delivered, group, step.pick):
                    self.judge.note_repeat()
                    self.ask(ReceiveMessage(packet.receiver, packet.id))
            case "drop":
                if packet := picked(self.in_flight, group, step.pick):
                    self.in_flight.remove(packet)
            case "clear":
                self.in_flight = [packet for packet in self.in_flight if not is_among(packet, group)]
            case "campaign":
                self.time_out(node)
                self.flow(group, until=lambda: reports[node].term > before.term)
            case "elect":
                self.elect(node, group)
            case "commit":
                self.tick(node)
                self.flow(group, until=lambda: len(reports[node].committed) > len(before.committed))
            case "settle":
                self.tick(node)
                self.flow(group)
            case unknown:
                assert_never(unknown)

    def ask(self, event: NodeEvent) -> None:
        report = self.adapter.ask(event, NodeReport)
        self.judge.observe(event.node, report, restarted=isinstance(event, RestartNode))
        self.allowance += 0 if isinstance(event, ReceiveMessage) else MESSAGES_PER_EVENT
        for message in report.sent:
            if message.to not in self.nodes:
                raise Nonconforming("message", f"node {event.node} sends to {message.to}, which is no node")
            if message.id in self.ids:
                raise Nonconforming("message", f"two messages have the id {message.id}")
            self.ids.add(message.id)
            self.in_flight.append(Packet(message.id, event.node, message.to))
        if len(self.ids) > self.allowance:
            raise Nonconforming("chatter", f"the nodes have sent {len(self.ids)} messages, and do not fall quiet")

    def time_out(self, node: int) -> None:
        if not self.judge.reports[node].leads:
            self.ask(ElectionTimeout(node))

    def tick(self, node: int) -> None:
        if self.judge.reports[node].leads:
            self.ask(Heartbeat(node))

    def propose(self, node: int, changed: int | None = None) -> None:
        joins = changed is not None and changed > self.script.members
        value = len(self.judge.proposals) + 1
        proposal = Propose(node, value, add=changed) if joins else Propose(node, value, remove=changed)
        self.judge.note_proposal(proposal)
        self.ask(proposal)

    def deliver(self, packet: Packet) -> None:
        self.in_flight.remove(packet)
        self.delivered.append(packet)
        self.ask(ReceiveMessage(packet.receiver, packet.id))

    def flow(self, group: Collection[int], until: Callable[[], bool] = lambda: False) -> None:
        """Messages to or from other nodes stay in flight, and may arrive much later."""
        while not until() and (packet := next((one for one in self.in_flight if is_among(one, group)), None)):
            self.deliver(packet)

    def elect(self, node: int, group: Collection[int]) -> None:
        reports = self.judge.reports

        def has_won() -> bool:
            return reports[node].leads and all(reports[peer].term <= reports[node].term for peer in group)

        for _ in range(ELECTION_ATTEMPTS):
            if not has_won():
                self.tick(node)
                self.time_out(node)
                self.flow(group, until=has_won)

    # Progress

    def require_progress(self) -> None:
        """Nothing is lost any more. While no leader is unrivalled, the nodes time out in turn, each alone."""
        last_old = len(self.judge.proposals)
        turns = iter([*self.nodes] * ELECTION_ATTEMPTS)
        self.flow(self.nodes)
        while True:
            leader = self.judge.unrivalled_leader()
            if self.commits_after(last_old):
                return
            if leader and leader == self.judge.unrivalled_leader():
                chance = f"node {leader} leads the latest term"
                break
            if not (node := next(turns, None)):
                chance = f"each node has had {ELECTION_ATTEMPTS} turns to time out"
                break
            self.time_out(node)
            self.flow(self.nodes)
        lacking = sorted(self.judge.members - self.judge.holders_after(last_old))
        outcome = f"no new value commits on the members {lacking}"
        raise Nonconforming("stuck", f"the faults have ended and {chance}, yet {outcome}")

    def commits_after(self, last_old: int) -> bool:
        """There are heartbeats enough for a leader that steps back, and then forward, by one entry in each."""
        judge = self.judge
        for beat in range(SPARE_HEARTBEATS + 2 * (last_old + len(judge.leaders))):
            if not (leaders := [node for node in self.nodes if judge.reports[node].leads]):
                break
            for leader in leaders:
                if beat % HEARTBEATS_PER_PROPOSAL == 0 and not judge.holders_after(last_old):
                    self.propose(leader)
                self.tick(leader)
            self.flow(self.nodes)
            if judge.members <= judge.holders_after(last_old):
                return True
        return False


def is_among(packet: Packet, group: Collection[int]) -> bool:
    return packet.sender in group and packet.receiver in group


def picked(packets: list[Packet], group: Collection[int], pick: int) -> Packet | None:
    among = [packet for packet in packets if is_among(packet, group)]
    return among[pick % len(among)] if among else None
