"""Shows orderers: their Raft logs side by side, and the messages between them."""

from collections.abc import Container, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from eovkit.areas.ordering.faults import Memory, stalled_leaders, stored_place
from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Variant
from eovkit.logs.reading import NodeLine, Stream
from eovkit.node.events import ordering_events as events
from eovkit.viewer.display import (
    Box,
    Chip,
    Figure,
    Label,
    Line,
    Panel,
    Row,
    Shape,
    Tone,
    row,
    schedule_lines,
    table,
)
from eovkit.viewer.lanes import (
    HEAD,
    ROW,
    ChartEvent,
    Lanes,
    charts,
    departed,
    event_text,
    message_places,
    places_needed,
)

_ENTRY_WIDTH, _ENTRY_HEIGHT, _ENTRY_PITCH = 160, 38, 44


_ROUTINE = ("RequestVote", "Receive", "Replicate", "Campaign", "StartCutting", "WriteBlock")
_LOGGED_COLUMNS = ["node", "role", "term", "vote", "snapshot", "last entry", "commit", "applied", "last block"]


class OrderingPanels:
    def __init__(self, trace: Trace, variant: Variant) -> None:
        self.trace = trace
        names = sorted(trace.states[0]["nodes"])
        self.lanes = Lanes(names, pitch=250 if len(names) < 4 else 224, left=30)
        self.places = message_places(trace.states)
        self.top = HEAD + ROW * max(places_needed(self.places), 1) + 14
        self.memory = Memory()
        self.longest = max(last_index(node) for state in trace.states for node in state["nodes"].values())

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        nodes, lanes = state["nodes"], self.lanes
        faults = dict(self.memory.faults_in(nodes))
        if self.trace.loop is not None and step == len(self.trace.states) - 1:
            faults |= stalled_leaders(nodes)
        shapes: list[Shape] = [*lanes.lifelines(self.top)]
        indexes = sorted({index for node in nodes.values() for index in indexes_in(node)})
        shapes += [Label(24, self.y(index), str(index), "end", tone="faint") for index in indexes]
        for name in lanes.names:
            node = nodes[name]
            detail = f"term {node['term']}" + (f", voted for {node['vote']}" if node["vote"] else "")
            tone: Tone = "alarm" if name in faults else role_tone(node["role"])
            shapes.append(lanes.heading(name, f"{name} {node['role']}", detail, tone))
            shapes += self.log_of(name, node, faults)
        for message, place in self.places[step].items():
            arrow = lanes.message(message["sender"], message["receiver"], place, message_text(message))
            if message not in state["network"]:
                arrow = departed(arrow, lost=state["action"]["name"] == "Lose")
            elif message in state["action"]["message"]:
                arrow = replace(arrow, text=f"{arrow.text} (a copy arrives)", mark="changed")
            shapes.append(arrow)
        note = "An entry shows its term, its block and that block's parent. Above a commit mark, it is committed."
        yield Figure(
            "Raft logs and messages in flight",
            lanes.width + 20,
            self.y(self.longest) + 28,
            tuple(shapes),
            note,
            True,
        )
        if faults:
            rows = (row(Chip(place, "alarm"), fault) for place, fault in faults.items())
            yield table("What is wrong", ["where", "what"], rows, wide=True)
        columns = ["node", "block store", "applied", "cuts after", "uncut batch", "votes won", "followers' match"]
        yield table("Orderers", columns, (node_row(name, nodes[name], faults) for name in lanes.names), wide=True)
        submitted = (
            Chip(envelope_text(one), "plain") for one in sorted(state["submitted"], key=lambda e: e["id"])
        )
        yield table("Clients", ["envelopes", ""], [row("submitted", submitted)], wide=True)

    def y(self, index: int) -> float:
        return self.top + _ENTRY_PITCH * (index - 0.5)

    def log_of(self, name: str, node: Value, faults: Container[str]) -> Iterator[Shape]:
        x, snapshot = self.lanes.x(name), node["snapshot"]
        if last := snapshot["index"]:
            y, height = (self.y(1) + self.y(last)) / 2, _ENTRY_HEIGHT + _ENTRY_PITCH * (last - 1)
            text = f"snapshot t{snapshot['term']}"
            says = f"  {name}[1..{last}] {text}"
            yield Box(x, y, _ENTRY_WIDTH, height, text, key=f"{name} snapshot", says=says, tone="faint")
        for index, entry in enumerate(node["log"], start=last + 1):
            text, key = f"t{entry['term']} {block_text(entry['block'])}", f"{name}[{index}]"
            tone: Tone = "alarm" if key in faults else "good" if index <= node["commit"] else "plain"
            parent = parent_text(entry["block"])
            says = f"  {key} {text}{parent and f', {parent}'}"
            yield Box(x, self.y(index), _ENTRY_WIDTH, _ENTRY_HEIGHT, text, parent, key=key, says=says, tone=tone)
        y, edge = self.y(node["commit"]) + _ENTRY_PITCH / 2, x + _ENTRY_WIDTH / 2
        path, says = f"M{edge - _ENTRY_WIDTH - 6} {y}H{edge + 48}", f"  {name} commit {node['commit']}"
        yield Line(path, False, "commit", edge + 27, y - 9, key=f"{name} commit", says=says, tone="good")


def role_tone(role: str) -> Tone:
    return "busy" if role == "leader" else "plain"


def last_index(node: Value) -> int:
    return int(node["snapshot"]["index"] + len(node["log"]))


def indexes_in(node: Value) -> range:
    return range(max(node["snapshot"]["index"], 1), last_index(node) + 1)


def envelope_text(envelope: Value) -> str:
    return f"e{envelope['id']}{' config' if envelope['members'] else ''}"


def block_text(block: Value) -> str:
    if block["number"] < 0:
        return "no block"
    return f"block {block['number']}: {' '.join(map(envelope_text, block['data'])) or 'empty'}"


def parent_text(block: Value) -> str:
    """A symbolic hash lists the ids in each block so far."""
    if block["number"] <= 0:
        return ""
    *earlier, ids = block["previous"]
    return (
        f"parent {len(earlier)}: {' '.join(f'e{one}' for one in ids) or 'empty'}" if earlier else "parent genesis"
    )


def message_text(message: Value) -> str:
    kind = message["kind"]
    if kind == "Forward":
        return f"Forward {' '.join(map(envelope_text, message['envelope']))}"
    details = [f"to {snapshot['index']}" for snapshot in message["snapshot"]]
    if kind == "Append":
        details = [append_text(message["index"], len(message["entries"]), message["commit"])]
    elif kind in ("Accepted", "Rejected"):
        details = [f"index {message['index']}"]
    elif kind in ("PreVote", "Vote"):
        details = [f"log to {message['index']} t{message['logTerm']}"]
    return ", ".join([f"{kind} t{message['term']}", *details])


def append_text(after: int, entries: int, commit: int) -> str:
    span = {0: "empty", 1: f"[{after + 1}]"}.get(entries, f"[{after + 1}..{after + entries}]")
    return f"{span}, commit {commit}"


def node_row(name: str, node: Value, faults: Container[str]) -> Row:
    blocks = [
        Chip(block_text(block), "alarm" if stored_place(name, place) in faults else "plain")
        for place, block in enumerate(node["blocks"], start=1)
    ]
    if node["wanted"]:
        blocks.append(Chip(f"must fetch up to block {node['wanted']}", "ghost"))
    return row(
        name,
        blocks or Chip("empty", "faint"),
        str(node["applied"]),
        {-1: "", 0: "genesis"}.get(node["tip"]["number"], block_text(node["tip"])),
        (Chip(envelope_text(envelope), "plain") for envelope in node["pending"]),
        " ".join(sorted(node["votes"])),
        (Chip(f"{peer}: {known['match']}", "plain") for peer, known in sorted(node["progress"].items())),
    )


# A trace in a few lines: what happened, and where that left each node


def describe_action(action: Value) -> str:
    details = [f"{message['kind']} from {message['sender']}" for message in action["message"]]
    details += [f"e{envelope['id']}" for envelope in action["envelope"]]
    details += [f"block {action['number']} from"] if action["number"] else []
    return " ".join(filter(None, [action["node"], action["name"], *details, action["peer"]]))


def summarise(trace: Trace) -> list[str]:
    lines = [f"{name:<9} {describe_node(node)}" for name, node in sorted(trace.states[-1]["nodes"].items())]
    actions = [state["action"] for state in trace.states[1:]]
    steps = ("..." if action["name"] in _ROUTINE else describe_action(action) for action in actions)
    schedule = ", ".join(step for step, _ in groupby(steps))
    return [*lines, *schedule_lines(schedule)]


def describe_node(node: Value) -> str:
    """An entry is written as its term, with its block if it has one."""
    log = [f"snapshot({node['snapshot']['index']})"] if node["snapshot"]["index"] else []
    log += [f"t{entry['term']}{describe_block(entry['block'])}" for entry in node["log"]]
    stored = " ".join(map(describe_block, node["blocks"])) or "nothing"
    entries = " ".join(log) or "empty"
    return f"{node['role']} in term {node['term']}; log {entries}; commit {node['commit']}; stores {stored}"


def describe_block(block: Value) -> str:
    envelopes = " ".join(f"e{envelope['id']}" for envelope in block["data"])
    return f"[{block['number']}: {envelopes}]" if block["number"] > 0 else ""


# Event logs: the messages as a chart, and the state that each orderer last logged


def log_panels(
    logged: Sequence[NodeLine], first: int, rejected: bool, streams: Sequence[Stream]
) -> Iterator[list[Panel]]:
    """For each event from the `first` on. Messages name a node as a consenter, and so do the lanes."""
    names = {node: line.event.name for node, line in logged if line.name == "ordering.start"}
    states = {names[node]: line.event.state for node, line in logged[:first] if line.event.state}
    charted, sent_at = [], dict[events.Message, int]()
    for place, (node, line) in enumerate(logged[first:]):
        event = line.event
        if isinstance(event, events.Receive):
            message = event.message
            arrival = message.sender, logged_message_text(message), sent_at.get(message)
            charted.append(ChartEvent(names[node], event_text(line), *arrival))
        else:
            charted.append(ChartEvent(names[node], event_text(line)))
        if isinstance(event, events.Step) and event.sent:
            sent_at[event.sent] = place
    for (node, line), chart in zip(
        logged[first:], charts(sorted(set(names.values())), charted, rejected), strict=True
    ):
        if line.event.state:
            states[names[node]] = line.event.state
        yield [
            chart,
            table("Orderers", _LOGGED_COLUMNS, (state_row(*one) for one in sorted(states.items())), wide=True),
        ]


def logged_message_text(message: events.Message) -> str:
    entries = append_text(message.index, len(message.entries), message.commit)
    return f"{message.kind} t{message.term}" + (f", {entries}" if message.kind == "Append" else "")


def state_row(name: str, state: events.State) -> Row:
    return row(
        name,
        Chip(state.role, role_tone(state.role)),
        str(state.term),
        state.vote or Chip("none", "faint"),
        str(state.snapshot_index),
        f"{state.last_index} t{state.last_term}",
        *map(str, (state.commit, state.applied, state.last_block)),
    )
