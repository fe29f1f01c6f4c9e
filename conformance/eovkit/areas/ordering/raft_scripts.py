"""The cases of the `raft` profile: steps that mean something to any Raft. Any part of a script is a script."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from random import Random
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, convert
from msgspec.structs import replace

from eovkit.suite.adapter import Value
from eovkit.suite.edges import LONGEST, MOST_EXACT
from eovkit.suite.profile import replaced, shortened

MAX_NODES = 300
MIN_MEMBERS_LEFT = 2
_FEW_NODES = 5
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
    "probe",
    "fill",
    "loop",
]

_STEP_TEXTS: dict[Action, str] = {
    "timeout": "{node} times out",
    "tick": "{node} ticks",
    "propose": "{node} is given {value}",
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
    "probe": "if {node} leads, the faults pause until a new value commits on every member",
    "fill": "{node} is given values, and messages flow among {group} until it has committed {times} more",
    "loop": "{times} times:",
}


class ClusterStep(Value, frozen=True, omit_defaults=True):
    do: Action
    node: int = LEADER
    peers: tuple[int, ...] = ()
    """Only messages among these and `node` move. With none, all do."""
    pick: int = 0
    """A message, by its index modulo their number, oldest first. In a `change`, the node to add or remove."""
    value: Annotated[int, Meta(ge=0, le=MOST_EXACT)] = 0
    """What a `propose` offers, in place of the next that is unused."""
    times: Annotated[int, Meta(ge=1, le=2 * LONGEST)] = 1
    """How many values a `fill` commits, or how often a `loop` takes its `steps`."""
    steps: tuple["ClusterStep", ...] = ()

    def __post_init__(self) -> None:
        if self.steps and (self.do != "loop" or any(step.do == "loop" or step.value for step in self.steps)):
            raise ValueError("only a loop has `steps`, and none of those is a loop or has a `value`")
        if (self.times > 1 and self.do not in ("fill", "loop")) or (self.value and self.do != "propose"):
            raise ValueError("only a fill or a loop has `times`, and only a propose has a `value`")


Steps: TypeAlias = list[ClusterStep]


def steps_of(text: str) -> Steps:
    """The steps have `;` between them. Each is an action, its node, its peers, and `#` before a pick."""
    steps = []
    for words, _, pick in (one.partition("#") for one in text.split(";") if one):
        do, *names = words.split()
        node, *peers = list(map(int, names)) or [LEADER]
        steps.append(convert({"do": do, "node": node, "peers": peers, "pick": int(pick or 0)}, ClusterStep))
    return steps


class ClusterScript(Value, frozen=True):
    """A `change` removes one of the first members, or adds another node. So no node ever returns."""

    nodes: Annotated[int, Meta(ge=1, le=MAX_NODES)]
    members: Annotated[int, Meta(ge=1)]
    max_entries: Annotated[int, Meta(ge=1)]
    steps: tuple[ClusterStep, ...]

    def __post_init__(self) -> None:
        if self.members > self.nodes:
            raise ValueError(f"{self.nodes} nodes cannot have {self.members} members")
        steps = [(index, one) for index, step in enumerate(self.steps) for one in (step, *step.steps)]
        for index, step in steps:
            for node in (step.node or 1, *step.peers, step.pick if step.do == "change" else 1):
                if not 1 <= node <= self.nodes:
                    raise ValueError(f"step {index} names node {node}, and the nodes are 1 to {self.nodes}")
        for value, count in Counter(step.value for step in self.steps if step.value).items():
            if count > 1:
                raise ValueError(f"{count} steps propose the value {value}")
        # Where a change counts once it commits, one of two that leaves may take the only electable log with it.
        removed = {step.pick for _, step in steps if step.do == "change" and step.pick <= self.members}
        if removed and self.members - len(removed) < MIN_MEMBERS_LEFT:
            raise ValueError(f"a script that removes members must leave {MIN_MEMBERS_LEFT} of the first ones")


class Invariants(Value, frozen=True):
    """Every script expects the same: that no rule of the judge is broken."""


def script_lines(script: ClusterScript) -> list[str]:
    lines = [f"nodes: {script.nodes}, members: {script.members}, entries to a message: {script.max_entries}"]
    for index, step in enumerate(script.steps):
        lines.append(f"{index}: {step_text(step, script.members)}")
        lines += [f"     {step_text(inner, script.members)}" for inner in step.steps]
    return lines


def step_text(step: ClusterStep, members: int) -> str:
    group = ", ".join([str(step.node or "the leader"), *runs_in(one for one in step.peers if one != step.node)])
    return _STEP_TEXTS[step.do].format(
        node=f"node {step.node}" if step.node else "the leader",
        group=group if step.peers else "all",
        change="remove" if step.pick <= members else "add",
        pick=step.pick,
        value=f"the value {step.value}" if step.value else "a value",
        times=step.times,
    )


def runs_in(nodes: Iterable[int]) -> Iterator[str]:
    for _, run in groupby(enumerate(nodes), lambda pair: pair[1] - pair[0]):
        names = [str(node) for _, node in run]
        yield from names if len(names) <= 3 else [f"{names[0]} to {names[-1]}"]


def renumbered(steps: Iterable[ClusterStep], number_of: Callable[[int], int]) -> tuple[ClusterStep, ...]:
    return tuple(
        replace(
            step,
            node=step.node and number_of(step.node),
            peers=tuple(dict.fromkeys(map(number_of, step.peers))),
            pick=number_of(step.pick) if step.do == "change" else step.pick,
            steps=renumbered(step.steps, number_of),
        )
        for step in steps
    )


def smaller_scripts(script: ClusterScript) -> Iterator[ClusterScript]:
    """A long log allows few tries, so what follows the filler goes first. Its exact amount is found last."""
    steps = script.steps
    yield from (replace(script, steps=steps[:end]) for end in range(1, len(steps)) if steps[end - 1].times > 1)
    for index, step in enumerate(steps):
        if step.times > 1:
            yield replace(script, steps=replaced(steps, index, replace(step, times=step.times // 2)))
    yield from (replace(script, steps=fewer) for fewer in shortened(steps))
    for index, step in enumerate(steps):
        for simpler in simpler_steps(step, {one.value for one in steps}):
            yield replace(script, steps=(*steps[:index], *simpler, *steps[index + 1 :]))
    if script.nodes > _FEW_NODES:
        yield from with_fewer_nodes(script)


def simpler_steps(step: ClusterStep, taken: set[int]) -> Iterator[Iterable[ClusterStep]]:
    if step.do == "loop" and step.times == 1:
        yield step.steps
    yield from ([replace(step, steps=fewer)] for fewer in shortened(step.steps) if fewer)
    for halvings in range(2, step.times.bit_length() + 1):
        if (times := step.times - max(step.times >> halvings, 1)) > step.times // 2:
            yield [replace(step, times=times)]
    if step.value:
        yield from ([replace(step, value=value)] for value in {0} | {step.value // 2} - taken)


def with_fewer_nodes(script: ClusterScript) -> Iterator[ClusterScript]:
    for kept in filter(None, shortened(range(1, script.nodes + 1))):
        try:
            # The part of a node that is gone falls to the one before it.
            number_of = partial(bisect, kept, lo=1)
            steps = renumbered(script.steps, number_of)
            yield ClusterScript(len(kept), number_of(script.members), script.max_entries, steps)
        except ValueError:  # it would remove too many members
            continue


_SHAPES = {(3, 3): 10, (5, 5): 2, (4, 4): 1, (4, 3): 3, (5, 3): 2, (5, 4): 1, (3, 2): 1, (2, 1): 1}
"""Nodes and members, with their weights."""
_NOISE: tuple[Action, ...] = ("timeout", "tick", "propose", "restart", "compact", "deliver", "repeat", "drop")


class ScriptGenerator:
    """Single random steps seldom elect anyone, so a random script is made of short episodes."""

    def __init__(self, random: Random) -> None:
        self.random = random
        ((self.nodes, self.members),) = random.choices(list(_SHAPES), list(_SHAPES.values()))
        removable = random.sample(range(1, self.members + 1), max(self.members - MIN_MEMBERS_LEFT, 0))
        self.changeable = [*removable, *range(self.members + 1, self.nodes + 1)]

    def script(self) -> ClusterScript:
        random = self.random
        episodes = {
            self.replication: 5,
            self.takeover: 4,
            self.reordering: 2,
            self.noise: 2,
            self.figure_8: 1,
            self.rivals: 1,
            self.snapshot: 1,
            self.change: 1 + 2 * (self.nodes - self.members),
        }
        steps = self.rivals() if random.random() < 0.2 else []
        steps += [ClusterStep("elect", random.randint(1, self.members)), ClusterStep("settle")]
        for episode in random.choices(list(episodes), list(episodes.values()), k=random.randint(3, 8)):
            steps += episode()
        return ClusterScript(self.nodes, self.members, random.choice([1, 1, 2, 16]), tuple(steps))

    def node(self) -> int:
        return self.random.randint(1, self.nodes)

    def peers(self, *without: int) -> tuple[int, ...]:
        """Just enough to make a majority with one more node, or now and then one too few."""
        others = [node for node in range(1, self.nodes + 1) if node not in without]
        count = max(self.nodes // 2 - (self.random.random() < 0.15), 1)
        return tuple(sorted(self.random.sample(others, min(count, len(others)))))

    def perhaps(self, *steps: ClusterStep) -> Steps:
        return list(steps) if self.random.random() < 0.5 else []

    def proposals(self, node: int = LEADER) -> Steps:
        return [ClusterStep("propose", node)] * self.random.randint(1, 2)

    def replication(self) -> Steps:
        how: Action = self.random.choice(("commit", "settle"))
        return [*self.proposals(), ClusterStep(how, LEADER, self.peers())]

    def takeover(self) -> Steps:
        """The old leader has entries that it has not committed, and may not know that it is deposed."""
        node = self.node()
        peers = self.peers(node)
        return [
            *self.proposals(),
            *self.perhaps(ClusterStep("deliver", LEADER, (node,))),
            *self.perhaps(ClusterStep("clear")),
            *self.perhaps(ClusterStep("restart", self.node())),
            ClusterStep("elect", node, peers),
            *self.perhaps(*self.proposals(node)),
            *self.perhaps(ClusterStep("settle", node, peers)),
        ]

    def figure_8(self) -> Steps:
        """Two nodes take turns to lead, and each is cut off as soon as it has anything new."""
        first, second = self.random.sample(range(1, self.nodes + 1), 2)
        peers, clear = self.peers(first, second), ClusterStep("clear")
        steps = [ClusterStep("elect", first), ClusterStep("settle"), *self.proposals(), clear]
        steps += [ClusterStep("elect", second, peers), clear, ClusterStep("elect", first, peers)]
        return [*steps, ClusterStep("commit", first, peers), clear, ClusterStep("elect", second, peers)]

    def rivals(self) -> Steps:
        first, second = self.random.sample(range(1, self.nodes + 1), 2)
        peers = self.peers(first, second)
        return [
            ClusterStep("campaign", first, peers),
            ClusterStep("elect", second, self.peers(first, second)),
            *self.perhaps(*(ClusterStep("restart", peer) for peer in peers)),
            ClusterStep("settle", first, peers),
        ]

    def reordering(self) -> Steps:
        peers, ways = self.peers(), list[Action](["deliver", "deliver", "repeat"])
        moves = self.random.choices(ways, k=self.random.randint(2, 6))
        return [*self.proposals(), *(ClusterStep(do, LEADER, peers, self.random.randint(-3, 0)) for do in moves)]

    def snapshot(self) -> Steps:
        steps = [*self.proposals(), ClusterStep("settle", LEADER, self.peers()), ClusterStep("clear")]
        return [*steps, ClusterStep("compact"), ClusterStep("settle", LEADER, self.peers())]

    def change(self) -> Steps:
        change = ClusterStep("change", pick=self.random.choice(self.changeable))
        return [change, *self.perhaps(ClusterStep("settle", LEADER, self.peers()))]

    def noise(self) -> Steps:
        steps = []
        for do in self.random.choices(_NOISE, k=self.random.randint(1, 5)):
            moves = do in ("deliver", "repeat", "drop")
            steps.append(
                ClusterStep(do, pick=self.random.randint(-20, 20)) if moves else ClusterStep(do, self.node())
            )
        return steps
