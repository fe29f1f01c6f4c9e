"""Through partitions, loss and crashes, no acknowledged block is lost or changed, and the cluster recovers."""

import shutil
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from cluster import Cluster
from eovkit.areas.ordering.variants import EarlyCut
from eovkit.ledger.errors import InputError
from eovkit.ordering.orderer import Orderer

picks = st.integers(0, 14)


class Faults(RuleBasedStateMachine):
    def __init__(self, size, orderer, seen):
        super().__init__()
        self.folder, self.seen = TemporaryDirectory(), seen
        self.cluster = Cluster(Path(self.folder.name), size, orderer)

    def node(self, pick):
        """Often the leader, since most of what matters happens there."""
        leader, names = self.cluster.leader(), self.cluster.names
        return leader.name if leader and pick % 2 == 0 else names[pick % len(names)]

    @initialize()
    def elect(self):
        self.cluster.step(self.cluster.names[0], "timeout")
        self.cluster.run(4)

    @rule(pick=picks, envelopes=st.integers(1, 5), rounds=st.integers(0, 3))
    def submit(self, pick, envelopes, rounds):
        for _ in range(envelopes):
            self.cluster.submit(self.node(pick))
        self.cluster.run(rounds)

    @rule(pick=picks, rounds=st.integers(0, 4))
    def time_out(self, pick, rounds):
        self.cluster.step(self.cluster.names[pick % len(self.cluster.names)], "timeout")
        self.cluster.run(rounds)

    @rule(pick=picks, action=st.sampled_from(["cut_on_timeout", "compact", "compact"]))
    def housekeep(self, pick, action):
        self.cluster.step(self.node(pick), action)

    @rule(pick=picks, toggled=picks, rounds=st.sampled_from([6, 0, 1, 2]))
    def reconfigure(self, pick, toggled, rounds):
        """Half the time it is the newcomer that joins or leaves."""
        names = self.cluster.names
        self.cluster.reconfigure(self.node(pick), names[toggled // 2 % len(names) if toggled % 2 else -1])
        self.cluster.run(rounds)

    @rule(pick=picks, fates=st.lists(st.tuples(picks, st.sampled_from(["deliver", "copy", "lose"])), max_size=8))
    def send_unreliably(self, pick, fates):
        cluster = self.cluster
        cluster.tick(self.node(pick))
        for place, fate in fates:
            if cluster.network:
                message = cluster.network.pop(place % len(cluster.network))
                cluster.network += [message] * (fate == "copy")
                if fate != "lose":
                    cluster.deliver(message)

    @rule(side=st.lists(picks, max_size=2))
    def partition(self, side):
        self.cluster.cut_off = set(map(self.node, side))

    @rule(pick=picks, points=st.integers(0, 6))
    def crash_while_writing(self, pick, points):
        self.cluster.files[self.node(pick)].points_left = points

    @rule(pick=picks)
    def restart(self, pick):
        down = sorted(self.cluster.files.keys() - self.cluster.nodes.keys())
        self.seen["a crash while writing"] |= bool(down)
        name = down[0] if down else self.node(pick)
        self.cluster.nodes.pop(name, None)
        self.cluster.start(name)

    @invariant()
    def raft_holds(self):
        self.cluster.check_raft()
        for node in self.cluster.nodes.values():
            self.seen["a later leader"] |= node.role == "leader" and node.log.term > 1
            self.seen["a snapshot"] |= node.log.snapshot.height > 0
            self.seen["a removal"] |= not set(node.members) >= set(self.cluster.names[:-1])
            self.seen["a newcomer"] |= self.cluster.names[-1] == node.name and node.name in node.members

    def teardown(self):
        with self.folder:
            self.cluster.heal_and_commit()


def explore(size, orderer=Orderer, examples=None, **options):
    seen = dict.fromkeys(
        ["a crash while writing", "a later leader", "a snapshot", "a removal", "a newcomer"], False
    )
    examples = examples or min(settings().max_examples * 2 // 3, 500)
    run_state_machine_as_test(
        lambda: Faults(size, orderer, seen),
        settings=settings(max_examples=examples, stateful_step_count=60, **options),
    )
    return seen


@pytest.mark.parametrize("size", [3, 5])
def test_random_faults(size):
    assert all(explore(size).values())


def test_the_random_faults_expose_a_wrong_orderer():
    with pytest.raises(AssertionError):
        explore(3, EarlyCut, examples=500, phases=[Phase.generate], report_multiple_bugs=False)


@pytest.mark.parametrize("victim", [0, 1, 2], ids=["the leader", "a follower", "one that catches up"])
def test_a_crash_at_every_point_of_every_write(victim, tmp_path):
    for points in count():
        cluster = Cluster(tmp_path / str(points), 3)
        leader, _, straggler, _ = cluster.names
        files = cluster.files[cluster.names[victim]]
        files.points_left, cluster.cut_off = points, {straggler}
        cluster.step(leader, "timeout")
        for _ in range(2):
            cluster.run(4)
            for _ in range(2):
                cluster.submit(leader)
        cluster.run(4)
        cluster.step(leader, "compact")
        cluster.cut_off = set()
        cluster.run(6)
        crashed = files.points_left is None
        cluster.heal_and_commit()
        if not crashed:
            assert points >= 7, "at the least, a snapshot and two blocks"
            assert cluster.nodes[straggler].log.snapshot.height == 2
            return


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path, 3)
    cluster.step(cluster.names[0], "timeout")
    cluster.run(5)
    return cluster


def test_a_late_copy_of_a_config_does_not_undo_the_next(cluster):
    leader, follower, _, newcomer = cluster.names
    cluster.reconfigure(follower, newcomer)
    (forward,) = cluster.network
    cluster.run(6)
    assert newcomer in cluster.leader().members
    cluster.reconfigure(leader, newcomer)
    cluster.run(6)
    cluster.deliver(forward)
    cluster.run(6)
    assert newcomer not in cluster.leader().members


def test_a_removed_consenter_can_come_back_with_an_empty_disk(cluster):
    leader, _, replaced, _ = cluster.names
    cluster.reconfigure(leader, replaced)
    cluster.run(6)
    shutil.rmtree(cluster.folder / replaced[:2])
    cluster.acknowledged[replaced] = []
    cluster.start(replaced)
    cluster.reconfigure(leader, replaced)
    cluster.run(8)
    assert cluster.nodes[replaced].disk.last_number == 2


def test_a_node_that_lost_its_log_refuses_to_start(cluster):
    name = cluster.names[0]
    cluster.reconfigure(name, cluster.names[-1])
    cluster.run(6)
    (cluster.folder / name[:2] / "raft.log").unlink()
    with pytest.raises(InputError, match=r"raft\.log: is missing"):
        cluster.start(name)
