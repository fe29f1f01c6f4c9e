"""A case: steps that mean something to any Raft. Steps taken out of a script leave a script."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from eovkit.suite.protocol import Value

MAX_NODES = 9
MIN_MEMBERS_LEFT = 2
LEADER = 0
"""In place of a node: the leader of the latest term that has had one, or node 1."""

Action: TypeAlias = Literal[
    "timeout",
    "tick",
    "propose",
    "change",
    "restart",
    "compact",
    "deliver",
    "repeat",
    "drop",
    "clear",
    "campaign",
    "elect",
    "commit",
    "settle",
]

_TOLD: dict[Action, str] = {
    "timeout": "{node} times out",
    "tick": "{node} ticks",
    "propose": "{node} is given a value",
    "change": "{node} is asked to {change} node {pick}",
    "restart": "{node} restarts",
    "compact": "{node} compacts its log",
    "deliver": "message {pick} of those in flight among {group} arrives",
    "repeat": "message {pick} of those delivered among {group} arrives again",
    "drop": "message {pick} of those in flight among {group} is lost",
    "clear": "every message in flight among {group} is lost",
    "campaign": "{node} times out, and messages flow among {group} until its term rises",
    "elect": "{node} times out, and messages flow among {group} until it leads",
    "commit": "{node} ticks, and messages flow among {group} until it commits",
    "settle": "{node} ticks, and messages flow among {group} until none is left",
}


class ClusterStep(Value, frozen=True, omit_defaults=True):
    do: Action
    node: int = LEADER
    peers: tuple[int, ...] = ()
    """Only messages among these and `node` move. With none, all do."""
    pick: int = 0
    """A message, by its index modulo their number, oldest first. In a `change`, the node to add or remove."""


class ClusterScript(Value, frozen=True):
    """A `change` removes one of the first members, or adds another node. So no node ever returns."""

    nodes: Annotated[int, Meta(ge=1, le=MAX_NODES)]
    members: Annotated[int, Meta(ge=1)]
    max_entries: Annotated[int, Meta(ge=1)]
    steps: tuple[ClusterStep, ...]

    def __post_init__(self) -> None:
        if self.members > self.nodes:
            raise ValueError(f"{self.nodes} nodes cannot have {self.members} members")
        for index, step in enumerate(self.steps):
            for node in (step.node or 1, *step.peers, step.pick if step.do == "change" else 1):
                if not 1 <= node <= self.nodes:
                    raise ValueError(f"step {index} names node {node}, and the nodes are 1 to {self.nodes}")
        # Where a change counts once it commits, one of two that leaves may take the only electable log with it.
        removed = {step.pick for step in self.steps if step.do == "change" and step.pick <= self.members}
        if removed and self.members - len(removed) < MIN_MEMBERS_LEFT:
            raise ValueError(f"a script that removes members must leave {MIN_MEMBERS_LEFT} of the first ones")


class Invariants(Value, frozen=True):
    """Every script expects the same: that no rule of the judge is broken."""


def script_lines(script: ClusterScript) -> list[str]:
    head = f"nodes: {script.nodes}, members: {script.members}, entries to a message: {script.max_entries}"
    return [head, *(f"{index}: {told(step, script.members)}" for index, step in enumerate(script.steps))]


def told(step: ClusterStep, members: int) -> str:
    group = ", ".join(map(str, dict.fromkeys((step.node or "the leader", *step.peers))))
    return _TOLD[step.do].format(
        node=f"node {step.node}" if step.node else "the leader",
        group=group if step.peers else "all",
        change="remove" if step.pick <= members else "add",
        pick=step.pick,
    )
