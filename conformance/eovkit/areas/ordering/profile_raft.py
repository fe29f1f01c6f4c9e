"""The `raft` profile: a cluster agrees on one sequence, whatever its network and its clocks do.

The adapter holds the whole cluster. The suite is its network and its clock, and judges what the nodes report.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import count
from math import ceil, inf
from operator import ne
from random import Random
from typing import Any, NamedTuple, assert_never

from eovkit.areas.ordering.raft_requests import (
    NODE_EVENTS,
    Cluster,
    ClusterStarted,
    CommittedBlock,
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
from eovkit.areas.ordering.raft_scripts import (
    ClusterScript,
    ClusterStep,
    Invariants,
    ScriptGenerator,
    script_lines,
    smaller_scripts,
)
from eovkit.areas.ordering.raft_stretches import STRETCHES, near_an_edge
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.suite.adapter import Implementation, Nonconforming
from eovkit.suite.edges import Stretch
from eovkit.suite.profile import Handlers, Profile


class Raft(Profile[ClusterScript, Invariants]):
    def run(self, adapter: Implementation, given: ClusterScript, expected: Invariants) -> None:
        ScriptPlayer(adapter, given).play()

    def expect(self, given: ClusterScript) -> Invariants:
        return Invariants()

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        cluster = Cluster(variant)
        return {NewCluster: cluster.start, **dict.fromkeys(NODE_EVENTS, cluster.handle)}

    def generate(self, random: Random) -> ClusterScript:
        return near_an_edge(ScriptGenerator(random).script(), random)

    def smaller(self, given: ClusterScript) -> Iterator[ClusterScript]:
        return smaller_scripts(given)

    def stretches(self) -> Sequence[Stretch[Any]]:
        return STRETCHES

    def size(self, given: ClusterScript) -> int:
        return sum(1 + len(step.steps) for step in given.steps)

    def describe(self, given: ClusterScript) -> list[str]:
        return script_lines(given)


RAFT = Raft(
    "raft",
    "A cluster has one leader to a term, commits one sequence, and goes on once its faults end.",
    ClusterScript,
    Invariants,
    {NewCluster: ClusterStarted, **dict.fromkeys(NODE_EVENTS, NodeReport)},
    "step",
)


# One attempt to learn that it was deposed, one to learn the term, and one to win.
ELECTION_ATTEMPTS = 3
SPARE_MESSAGES, MESSAGES_PER_EVENT, FRUITLESS_PER_ENTRY = 2000, 100, 16
MEMBERS_PER_ALLOWANCE = 9
FIRST_BURST, IDLE_HEARTBEATS, IN_FLIGHT_PER_NODE = 300, 2, 8
SPARE_HEARTBEATS, HEARTBEATS_PER_PROPOSAL = 12, 4


class Packet(NamedTuple):
    id: int
    sender: int
    receiver: int


class ScriptPlayer:
    """Plays a script as the cluster's network and clock, and then ends the faults and waits for progress."""

    def __init__(self, adapter: Implementation, script: ClusterScript) -> None:
        self.adapter, self.script = adapter, script
        self.judge = SafetyJudge(script.nodes, script.members)
        self.nodes = range(1, script.nodes + 1)
        self.in_flight: list[Packet] = []
        self.delivered: list[Packet] = []
        self.ids: set[int] = set()
        self.allowance = SPARE_MESSAGES
        named = {step.value for step in script.steps}
        self.values = (value for value in count(1) if value not in named)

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
                self.propose(node, step.pick if step.do == "change" else None, step.value)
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
            case "probe":
                if reports[node].leads:
                    self.require_progress()
            case "fill":
                self.fill(node, group, step.times)
            case "loop":
                for inner in step.steps * step.times:
                    self.take(inner)
            case unknown:
                assert_never(unknown)

    @property
    def scale(self) -> int:
        return ceil(len(self.judge.members) / MEMBERS_PER_ALLOWANCE)

    @property
    def entries(self) -> int:
        """The most that a log can hold."""
        return len(self.judge.proposals) + len(self.judge.leaders)

    def ask(self, event: NodeEvent) -> None:
        report = self.adapter.ask(event, NodeReport)
        self.judge.observe(event.node, report, restarted=isinstance(event, RestartNode))
        self.allowance += 0 if isinstance(event, ReceiveMessage) else MESSAGES_PER_EVENT * self.scale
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

    def propose(self, node: int, changed: int | None = None, value: int = 0) -> None:
        joins = changed is not None and changed > self.script.members
        value = value or next(self.values)
        proposal = Propose(node, value, add=changed) if joins else Propose(node, value, remove=changed)
        self.judge.note_proposal(proposal)
        self.ask(proposal)

    def deliver(self, packet: Packet) -> None:
        self.in_flight.remove(packet)
        self.delivered.append(packet)
        self.ask(ReceiveMessage(packet.receiver, packet.id))

    def flow(self, group: Collection[int], until: Callable[[], bool] = lambda: False) -> None:
        """Messages to or from other nodes stay in flight, and may arrive much later.

        The allowance of a long log is large and its replies are long, so an endless exchange is stopped sooner.
        """
        reports, fruitless = self.judge.reports, 0
        most = len(self.in_flight) + (SPARE_MESSAGES + FRUITLESS_PER_ENTRY * self.entries) * self.scale
        while not until() and (packet := next((one for one in self.in_flight if is_among(one, group)), None)):
            had = len(reports[packet.receiver].committed)
            self.deliver(packet)
            fruitless = 0 if len(reports[packet.receiver].committed) > had else fruitless + 1
            if fruitless > most:
                raise Nonconforming(
                    "chatter", f"{fruitless} messages commit nothing, and the nodes do not fall quiet"
                )

    def fill(self, node: int, group: Collection[int], values: int) -> None:
        """Each reply repeats all that is committed, so values are offered in bursts, before any of them commits.

        A leader may take only a few at a time. Later bursts are then no larger than what it took.
        """
        goal, burst, most = self.judge.values_on(node) + values, min(values, FIRST_BURST), values
        while burst > 0:
            had, earlier = self.judge.values_on(node), len(self.in_flight)
            for _ in range(burst):
                self.propose(node)
            self.spread(node, group, had + burst, earlier)
            has = self.judge.values_on(node)
            most = has - had if has - had < burst else most
            burst = min(goal - has, most)

    def spread(self, node: int, group: Collection[int], goal: int, earlier: int) -> None:
        """Ticks until the group holds so many values. Messages that pile up are lost, as each may breed more."""
        del self.in_flight[earlier:]
        idle, held = 0, [self.judge.values_on(one) for one in group]
        while min(held) < goal and idle < IDLE_HEARTBEATS:
            earlier = len(self.in_flight)
            self.tick(node)
            self.flow(group, until=partial(self.is_crowded, earlier + IN_FLIGHT_PER_NODE * len(group)))
            del self.in_flight[earlier:]
            before, held = held, [self.judge.values_on(one) for one in group]
            idle = idle + 1 if held == before else 0

    def is_crowded(self, most: int) -> bool:
        return len(self.in_flight) > most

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
        old = set(self.judge.proposals)
        turns = iter([*self.nodes] * ELECTION_ATTEMPTS)
        self.flow(self.nodes)
        while True:
            leader = self.judge.unrivalled_leader()
            if self.commits_after(old):
                return
            if leader and leader == self.judge.unrivalled_leader():
                chance = f"node {leader} leads the latest term"
                break
            if not (node := next(turns, None)):
                chance = f"each node has had {ELECTION_ATTEMPTS} turns to time out"
                break
            self.time_out(node)
            self.flow(self.nodes)
        lacking = sorted(self.judge.members - self.judge.holders_after(old))
        outcome = f"no new value commits on the members {lacking}"
        raise Nonconforming("stuck", f"the faults have ended and {chance}, yet {outcome}")

    def commits_after(self, old: set[int]) -> bool:
        """There are heartbeats enough for a leader that steps back, and then forward, by one entry in each."""
        judge = self.judge
        for beat in range(SPARE_HEARTBEATS + 2 * (len(old) + len(judge.leaders))):
            if not (leaders := [node for node in self.nodes if judge.reports[node].leads]):
                break
            for leader in leaders:
                if beat % HEARTBEATS_PER_PROPOSAL == 0 and not judge.holders_after(old):
                    self.propose(leader)
                self.tick(leader)
            self.flow(self.nodes)
            if judge.members <= judge.holders_after(old):
                return True
        return False


def is_among(packet: Packet, group: Collection[int]) -> bool:
    return packet.sender in group and packet.receiver in group


def picked(packets: list[Packet], group: Collection[int], pick: int) -> Packet | None:
    among = [packet for packet in packets if is_among(packet, group)]
    return among[pick % len(among)] if among else None


class SafetyJudge:
    """The safety rules of Ordering.tla, as far as a node's reports show them."""

    def __init__(self, nodes: int, members: int) -> None:
        self.reports = dict.fromkeys(range(1, nodes + 1), NodeReport(0, leads=False))
        self.leaders: dict[int, int] = {}
        """By term."""
        self.chain: list[CommittedBlock] = []
        """All that any node has ever committed."""
        self.members = set(range(1, members + 1))
        """At the end of the chain."""
        self.proposals: dict[int, Propose] = {}
        self.copies_left = Counter[int]()

    def note_proposal(self, proposal: Propose) -> None:
        self.proposals[proposal.value] = proposal
        self.copies_left[proposal.value] = 1

    def note_repeat(self) -> None:
        """Messages are opaque, so one that arrives again may be forwarding any value."""
        self.copies_left.update(self.proposals.keys())

    def observe(self, node: int, report: NodeReport, restarted: bool) -> None:
        """Raft need not keep its commit index on disk, so a node that restarts may have to learn it again."""
        if report.leads and (first := self.leaders.setdefault(report.term, node)) != node:
            raise Nonconforming("leaders", f"nodes {first} and {node} have both led term {report.term}")
        had, has = len(self.reports[node].committed), len(report.committed)
        if has < had and not restarted:
            raise Nonconforming("lost", f"node {node} had committed {had} blocks, and now has {has}")
        if any(map(ne, report.committed, self.chain)):
            at = list(map(ne, report.committed, self.chain)).index(True)
            found = f"node {node} commits {block_text(report.committed[at])} as block {at + 1}"
            raise Nonconforming("fork", f"{found}, where {block_text(self.chain[at])} was committed")
        for block in report.committed[len(self.chain) :]:
            self.extend(node, block)
        self.reports[node] = report

    def extend(self, node: int, block: CommittedBlock) -> None:
        found = f"node {node} commits {block_text(block)} as block {len(self.chain) + 1}"
        if not block.values:
            raise Nonconforming("empty", f"{found}, which holds no value")
        for value in block.values:
            if not (proposal := self.proposals.get(value)):
                raise Nonconforming("invented", f"{found}, and {value} was never proposed")
            if not self.copies_left[value]:
                raise Nonconforming("twice", f"{found}, so {value} commits more often than it was submitted")
            self.copies_left[value] -= 1
            if proposal.add:
                self.members.add(proposal.add)
            if proposal.remove:
                self.members.discard(proposal.remove)
        if self.chain and block.previous != self.chain[-1].hash:
            raise Nonconforming("link", f"{found}, and the hash of the one before is {self.chain[-1].hash!r}")
        self.chain.append(block)

    def unrivalled_leader(self) -> int | None:
        """A member that leads, while no node is in a later term."""
        latest = max(report.term for report in self.reports.values())
        leader = self.leaders.get(latest)
        return leader if leader in self.members and self.reports[leader].leads else None

    def values_on(self, node: int) -> int:
        return sum(len(block.values) for block in self.reports[node].committed)

    def holders_after(self, old: set[int]) -> set[int]:
        """The nodes that have committed any other value than these."""
        first = next((at for at, block in enumerate(self.chain) if not old.issuperset(block.values)), inf)
        return {node for node, report in self.reports.items() if len(report.committed) > first}


def block_text(block: CommittedBlock) -> str:
    links = f" (hash {block.hash!r}, previous {block.previous!r})" if block.hash or block.previous else ""
    return f"{list(block.values)}{links}"
