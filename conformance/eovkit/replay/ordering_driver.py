"""Performs the actions of Ordering.tla on reference orderers. The driver is only their network."""

from collections.abc import Mapping

from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import StepError
from eovkit.ordering.blocks import BatchSize, Message
from eovkit.ordering.orderer import Orderer
from eovkit.ordering.raft_node import RaftLog
from eovkit.replay import ordering_symbols as symbols
from eovkit.storage.orderer_disk import MemoryDisk
from eovkit.suite.orderer_checks import CHECKS, blocks_of

LOCAL_STEPS = {
    "Timeout": "timeout",
    "Campaign": "campaign",
    "Lead": "lead",
    "StartCutting": "start_cutting",
    "CutOnTimeout": "cut_on_timeout",
    "AdvanceCommit": "advance_commit",
    "WriteBlock": "write_block",
    "Compact": "compact",
    "Restart": "restart",
}
_DURABLE = ("term", "vote", "commit", "snapshot", "log")


class OrderingDriver:
    def __init__(self, first: State, constants: Mapping[str, Value], variant: Variant) -> None:
        self.limits = BatchSize(constants["MaxCount"], constants["PreferredSize"], constants["AbsoluteSize"])
        bounds = constants["MaxUnstored"], constants["MaxEntries"]
        self.nodes: dict[str, Orderer] = {}
        for name, node in first["nodes"].items():
            disk = MemoryDisk(symbols.genesis_block(node["snapshot"]["members"], self.limits))
            self.nodes[name] = variant.orderer(name, disk, symbols.symbolic_hash, *bounds)
        self.network: dict[Value, Message] = {}
        self.parts = {"orderer"}
        self.submitted: set[Value] = set()
        self.longest = dict.fromkeys(self.nodes, 0)

    def perform(self, action: Value) -> None:
        node = self.nodes[action["node"]]
        self.longest[node.name] = max(self.longest[node.name], node.disk.last_number)
        if sent := self.step(node, action):
            self.network[symbols.from_message(sent)] = sent

    def step(self, node: Orderer, action: Value) -> Message | None:
        match action["name"]:
            case name if name in LOCAL_STEPS:
                getattr(node, LOCAL_STEPS[name])()
            case "RequestVote":
                return node.request_vote(action["peer"])
            case "Replicate":
                return node.replicate(action["peer"])
            case "Submit":
                (envelope,) = action["envelope"]
                self.submitted.add(envelope)
                return node.submit(symbols.to_envelope(envelope, self.limits))
            case "CatchUp":
                node.catch_up(self.nodes[action["peer"]].disk.block(action["number"]))
            case "Receive" | "ReceiveCopy" | "Lose" as name:
                (wanted,) = action["message"]
                if wanted not in self.network:
                    raise StepError("no node has sent that message")
                message = self.network[wanted] if name == "ReceiveCopy" else self.network.pop(wanted)
                return None if name == "Lose" else node.receive(message)
            case unknown:
                raise StepError(f"the reference has no action {unknown}")
        return None

    def project(self) -> State:
        return {
            "nodes": {name: project_node(node) for name, node in self.nodes.items()},
            "network": set(self.network),
            "submitted": self.submitted,
            "onDisk": {name: project_log(RaftLog(node.disk)) for name, node in self.nodes.items()},
        }

    def derive(self, state: State) -> State:
        """What a restart would find must be there after every step, and not only at the next restart."""
        return {"onDisk": {name: {part: node[part] for part in _DURABLE} for name, node in state["nodes"].items()}}

    def symptom(self, violated: str) -> str:
        nodes = list(self.nodes.values())
        if violated == "NeverShortened":
            shorter = [node for node in nodes if node.disk.last_number < self.longest[node.name]]
            return f"{shorter[0].name} no longer has block {self.longest[shorter[0].name]}" if shorter else ""
        if violated == "EveryEnvelopeIsOrdered":
            # Everyone holds the leader's whole log, so no further message can help it.
            idle = [n for n in nodes if not (n.committable() or n.can_write_block() or n.can_start_cutting())]
            leaders = [node for node in idle if node.role == "leader" and not node.tip]
            stuck = [node.name for node in leaders if all(node.log.entries == n.log.entries for n in nodes)]
            return f"the leader {stuck[0]} can neither commit its log nor cut" if stuck else ""
        checks = [CHECKS[violated]] if violated in CHECKS else CHECKS.values()
        return "; ".join(filter(None, (check(nodes) for check in checks)))


def project_log(log: RaftLog) -> dict[str, Value]:
    return {
        "term": log.term,
        "vote": log.vote or "",
        "commit": log.commit,
        "snapshot": symbols.from_snapshot(log.snapshot),
        "log": symbols.from_entries(log.entries),
    }


def project_node(node: Orderer) -> Value:
    return project_log(node.log) | {
        "blocks": tuple(map(symbols.from_block, blocks_of(node)[1:])),
        "role": node.role,
        "leader": node.leader or "",
        "votes": node.votes,
        "progress": {peer: progress._asdict() for peer, progress in node.progress.items()},
        "applied": node.applied,
        "wanted": node.wanted,
        "pending": tuple(map(symbols.from_envelope, node.cutter.pending)),
        "tip": symbols.from_block(node.tip),
    }
