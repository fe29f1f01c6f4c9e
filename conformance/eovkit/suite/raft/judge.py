"""The safety rules of Ordering.tla, as far as a node's reports show them."""

from collections import Counter

from eovkit.suite.protocol import Nonconforming
from eovkit.suite.raft.messages import CommittedBlock, NodeReport, Propose


class Judge:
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
        for number, (block, agreed) in enumerate(zip(report.committed, self.chain, strict=False), 1):
            if block != agreed:
                found = f"node {node} commits {shown(block)} as block {number}"
                raise Nonconforming("fork", f"{found}, where {shown(agreed)} was committed")
        for block in report.committed[len(self.chain) :]:
            self.extend(node, block)
        self.reports[node] = report

    def extend(self, node: int, block: CommittedBlock) -> None:
        found = f"node {node} commits {shown(block)} as block {len(self.chain) + 1}"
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

    def holders_after(self, value: int) -> set[int]:
        """The nodes that have committed a later value than this one."""
        return {
            node
            for node, report in self.reports.items()
            if any(one > value for block in report.committed for one in block.values)
        }


def shown(block: CommittedBlock) -> str:
    links = f" (hash {block.hash!r}, previous {block.previous!r})" if block.hash or block.previous else ""
    return f"{list(block.values)}{links}"
