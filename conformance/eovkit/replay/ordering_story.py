"""An ordering trace in a few lines: what happened, and where that left each node."""

from itertools import groupby
from textwrap import wrap

from eovkit.checking.itf import Trace
from eovkit.checking.values import Value

_ROUTINE = ("RequestVote", "Receive", "Replicate", "Campaign", "StartCutting", "WriteBlock")


def describe_ordering_action(action: Value) -> str:
    details = [f"{message['kind']} from {message['sender']}" for message in action["message"]]
    details += [f"e{envelope['id']}" for envelope in action["envelope"]]
    details += [f"block {action['number']} from"] if action["number"] else []
    return " ".join(filter(None, [action["node"], action["name"], *details, action["peer"]]))


def tell_ordering(trace: Trace) -> list[str]:
    lines = [f"{name:<9} {describe_node(node)}" for name, node in sorted(trace.states[-1]["nodes"].items())]
    actions = [state["action"] for state in trace.states[1:]]
    steps = ("..." if action["name"] in _ROUTINE else describe_ordering_action(action) for action in actions)
    schedule = ", ".join(step for step, _ in groupby(steps))
    return [*lines, *wrap(schedule, 100, initial_indent="schedule  ", subsequent_indent=" " * 10)]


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
