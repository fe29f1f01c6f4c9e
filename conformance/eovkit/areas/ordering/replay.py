"""Performs the actions of Ordering.tla on reference orderers. The driver is only their network."""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache

from eovkit.areas.ordering.invariants import CHECKS, blocks_of
from eovkit.checking.values import Record, State, Value
from eovkit.drivers.variant import Replayed, Variant
from eovkit.ledger.errors import StepError
from eovkit.ordering.blocks import BatchSize, CutBlock, Envelope, LogEntry, Message, Settings, Snapshot
from eovkit.ordering.orderer import Orderer
from eovkit.ordering.raft_node import RaftLog
from eovkit.storage.orderer_disk import MemoryDisk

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


NO_BLOCK = Record(number=-1, previous=(), data=())


class OrderingDriver:
    def __init__(self, first: State, constants: Mapping[str, Value], variant: Variant) -> None:
        self.limits = BatchSize(constants["MaxCount"], constants["PreferredSize"], constants["AbsoluteSize"])
        bounds = constants["MaxUnstored"], constants["MaxEntries"]
        self.nodes: dict[str, Orderer] = {}
        for name, node in first["nodes"].items():
            disk = MemoryDisk(genesis_block(node["snapshot"]["members"], self.limits))
            self.nodes[name] = variant.orderer(name, disk, symbolic_hash, *bounds)
            self.nodes[name].use_cutter(variant.cutter)
        self.network: dict[Value, Message] = {}
        self.parts = {"orderer"}
        self.submitted: set[Value] = set()
        self.longest = dict.fromkeys(self.nodes, 0)

    def perform(self, action: Value) -> None:
        node = self.nodes[action["node"]]
        self.longest[node.name] = max(self.longest[node.name], node.disk.last_number)
        last_cut = node.tip
        if sent := self.step(node, action):
            self.network[from_message(sent)] = sent
        if last_cut and node.role == "leader" and node.tip is not last_cut:
            self.parts |= {"cutter.add", "cutter.cut"}

    def objects(self, state: State) -> Replayed:
        return Replayed(state, self.nodes, None)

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
                return node.submit(to_envelope(envelope, self.limits))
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

    def describe_failure(self, violated: str) -> str:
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
        "snapshot": from_snapshot(log.snapshot),
        "log": from_entries(log.entries),
    }


def project_node(node: Orderer) -> Value:
    return project_log(node.log) | {
        "blocks": tuple(map(from_block, blocks_of(node)[1:])),
        "role": node.role,
        "leader": node.leader or "",
        "votes": node.votes,
        "progress": {peer: progress._asdict() for peer, progress in node.progress.items()},
        "applied": node.applied,
        "wanted": node.wanted,
        "pending": tuple(map(from_envelope, node.cutter.pending)),
        "tip": from_block(node.tip),
    }


def genesis_block(founders: Iterable[str], limits: BatchSize) -> CutBlock:
    return CutBlock(0, b"[]", (Envelope(b"", 0, Settings(tuple(sorted(founders)), limits)),))


def symbolic_hash(block: CutBlock) -> bytes:
    """As in the spec, a block's hash is the list of all ids so far."""
    ids = [int(envelope.data) for envelope in block.envelopes if block.number]
    return json.dumps([*json.loads(block.previous_hash), ids]).encode()


def to_envelope(envelope: Value, limits: BatchSize) -> Envelope:
    members = tuple(sorted(envelope["members"]))
    return Envelope(
        b"%d" % envelope["id"],
        envelope["size"],
        Settings(members, limits, envelope["sequence"]) if members else None,
    )


def from_envelope(envelope: Envelope) -> Value:
    members = frozenset(envelope.settings.consenters if envelope.settings else ())
    sequence = envelope.settings.sequence if envelope.settings else 0
    return Record(id=int(envelope.data), size=envelope.size, members=members, sequence=sequence)


@lru_cache(maxsize=1024)
def from_block(block: CutBlock | None) -> Value:
    if block is None:
        return NO_BLOCK
    data = tuple(map(from_envelope, block.envelopes)) if block.number else ()
    return Record(number=block.number, previous=tuple(map(tuple, json.loads(block.previous_hash))), data=data)


def from_entries(entries: Iterable[LogEntry]) -> Value:
    return tuple(Record(term=entry.term, block=from_block(entry.block)) for entry in entries)


def from_snapshot(snapshot: Snapshot) -> Value:
    members = frozenset(snapshot.settings.consenters)
    return Record(
        index=snapshot.index,
        term=snapshot.term,
        height=snapshot.height,
        members=members,
        sequence=snapshot.settings.sequence,
    )


def from_message(message: Message) -> Value:
    return Record(
        kind=message.kind,
        sender=message.sender,
        receiver=message.receiver,
        term=message.term,
        index=message.index,
        logTerm=message.log_term,
        commit=message.commit,
        entries=from_entries(message.entries),
        snapshot=frozenset([from_snapshot(message.snapshot)] if message.snapshot else []),
        envelope=frozenset([from_envelope(message.envelope)] if message.envelope else []),
    )
