"""Finds the places in a trace's states at which the ordering promise or Raft's is broken, for the panels to mark.

A place is a node, such as `n1`, an entry of its log, such as `n1[3]`, or one of the blocks that it stores.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import TypeAlias

from eovkit.checking.values import Value

Fault: TypeAlias = tuple[str, str]
"""A place, and what is wrong there."""


class Memory:
    """What the nodes held in earlier states, and must not forget."""

    def __init__(self) -> None:
        self.votes: dict[tuple[str, int], str] = {}
        self.heights: dict[str, int] = {}

    def faults_in(self, nodes: Value) -> Iterator[Fault]:
        for name, node in sorted(nodes.items()):
            yield from self.forgotten(name, node)
            yield from log_faults(name, node, nodes)
            yield from store_faults(name, node)
        for name, other in permutations(sorted(nodes), 2):
            yield from disagreements(name, nodes[name], other, nodes[other])

    def forgotten(self, name: str, node: Value) -> Iterator[Fault]:
        term = node["term"]
        if node["vote"]:
            self.votes.setdefault((name, term), node["vote"])
        if (vote := self.votes.get((name, term), "")) != node["vote"]:
            yield name, f"it has forgotten that it voted for {vote} in term {term}"
        self.heights[name] = height = max(self.heights.get(name, 0), len(node["blocks"]))
        if len(node["blocks"]) < height:
            yield stored_place(name, height), "it had stored this block, and no longer has it"


def stored_place(name: str, place: int) -> str:
    return f"{name} store #{place}"


def entries_of(node: Value) -> dict[int, Value]:
    return dict(enumerate(node["log"], start=node["snapshot"]["index"] + 1))


def flaw_of(block: Value, parent: Value) -> str:
    """What is wrong with a block that comes after this one. The genesis block is None."""
    number = parent["number"] if parent else 0
    digest = (*parent["previous"], tuple(envelope["id"] for envelope in parent["data"])) if parent else ((),)
    if block["number"] <= number:
        return f"a second block {block['number']}"
    if (block["number"], block["previous"]) != (number + 1, digest):
        return f"block {block['number']} does not name the block {number} before it as its parent"
    return "" if block["data"] else f"block {block['number']} is empty"


def log_faults(name: str, node: Value, nodes: Value) -> Iterator[Fault]:
    parent, config = None, 0
    committed = max(one["commit"] for one in nodes.values())
    for index, entry in entries_of(node).items():
        if (block := entry["block"])["number"] < 0:
            continue
        # A snapshot does not keep the block that the log's first one follows.
        if (parent or not node["snapshot"]["height"]) and (flaw := flaw_of(block, parent)):
            yield f"{name}[{index}]", flaw
        if config > committed:
            yield f"{name}[{index}]", f"it was cut before the config in entry {config} had committed"
        parent, config = block, index if any(envelope["members"] for envelope in block["data"]) else config


def store_faults(name: str, node: Value) -> Iterator[Fault]:
    for place, (parent, block) in enumerate(zip((None, *node["blocks"]), node["blocks"], strict=False), start=1):
        if flaw := flaw_of(block, parent):
            yield stored_place(name, place), flaw
    if len(node["blocks"]) < (height := node["snapshot"]["height"]):
        yield stored_place(name, height), "it lacks this block, yet a snapshot has taken the place of its entry"


def disagreements(name: str, node: Value, other_name: str, other: Value) -> Iterator[Fault]:
    leads = node["role"] == "leader" and node["term"] >= other["term"]
    if leads and (other["role"], other["term"]) == ("leader", node["term"]):
        yield name, f"{other_name} also leads term {node['term']}"
    ours, theirs = entries_of(node), entries_of(other)
    agreed = max((i for i in ours.keys() & theirs.keys() if ours[i]["term"] == theirs[i]["term"]), default=0)
    for index, entry in theirs.items():
        if index <= node["snapshot"]["index"] or ours.get(index) == entry:
            continue
        if index <= other["commit"] and (leads or index <= node["commit"]):
            yield f"{name}[{index}]", f"{other_name} has committed another entry here, of term {entry['term']}"
        elif index <= agreed:
            yield (
                f"{name}[{index}]",
                f"it differs from {other_name}'s, yet they agree on entry {agreed}'s term",
            )
    for place, (block, rival) in enumerate(zip(node["blocks"], other["blocks"], strict=False), start=1):
        if block["number"] == rival["number"] and block != rival:
            yield stored_place(name, place), f"{other_name} stores another block here"


def stalled_leaders(nodes: Value) -> Iterator[Fault]:
    """At the end of a run that makes no more progress."""
    for name, node in sorted(nodes.items()):
        if node["role"] == "leader" and all(entry["term"] < node["term"] for entry in node["log"]):
            yield name, f"it has no entry of its own term {node['term']}, so it may not commit the older ones"
