"""The `raft` profile: a cluster agrees on one sequence, whatever its network and its clocks do."""

from collections.abc import Iterator
from random import Random

from msgspec.structs import replace

from eovkit.suite.profile import Profile, shortened
from eovkit.suite.protocol import Asked
from eovkit.suite.raft.generator import ScriptGenerator
from eovkit.suite.raft.messages import NODE_EVENTS, ClusterStarted, NewCluster, NodeReport
from eovkit.suite.raft.player import Player
from eovkit.suite.raft.script import ClusterScript, Invariants, script_lines


class Raft(Profile[ClusterScript, Invariants]):
    def run(self, adapter: Asked, given: ClusterScript, expected: Invariants) -> None:
        Player(adapter, given).play()

    def expect(self, given: ClusterScript) -> Invariants:
        return Invariants()

    def generate(self, random: Random) -> ClusterScript:
        return ScriptGenerator(random).script()

    def smaller(self, given: ClusterScript) -> Iterator[ClusterScript]:
        return (replace(given, steps=steps) for steps in shortened(given.steps))

    def size(self, given: ClusterScript) -> int:
        return len(given.steps)

    def describe(self, given: ClusterScript) -> list[str]:
        return script_lines(given)


PROFILES = [
    Raft(
        "raft",
        "A cluster has one leader to a term, commits one sequence, and goes on once its faults end.",
        ClusterScript,
        Invariants,
        {NewCluster: ClusterStarted, **dict.fromkeys(NODE_EVENTS, NodeReport)},
        "step",
    )
]
