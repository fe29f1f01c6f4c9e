"""A cluster is judged by what its nodes report, and each rule of the judge can fail."""

from itertools import count
from random import Random

import pytest
from msgspec import ValidationError, convert
from msgspec.structs import replace

from eovkit.api import Nonconforming, load_vectors
from eovkit.areas.ordering.authoring import Scenario, raft_vectors, script_of
from eovkit.areas.ordering.profile_raft import RAFT, ScriptPlayer
from eovkit.areas.ordering.raft_requests import CommittedBlock, NewCluster, RestartNode, SentMessage
from eovkit.areas.ordering.raft_scripts import ClusterScript
from eovkit.areas.table import SEEDED_FAULTS
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ordering.orderer import Orderer
from eovkit.suite.cases import failure_of
from eovkit.suite.server import Server, Setup

FAULTS = [fault for fault in SEEDED_FAULTS.values() if "raft" in fault.profiles]
VECTORS = load_vectors(profiles=["raft"])
TWO_VALUES = "elect 1; settle 1; propose 1; propose 1; settle 1"


def reference(variant=REFERENCE):
    return Server(Setup(variant, profiles=["raft"]))


class Tampered:
    """The reference, with each report passed through a function."""

    def __init__(self, change):
        self.server, self.change = reference(), change

    def ask(self, request, reply):
        report = self.server.ask(request, reply)
        return report if isinstance(request, NewCluster) else self.change(request, report)


def play(adapter, steps):
    player = ScriptPlayer(adapter, script_of(Scenario("", steps)))
    player.play()
    return player.judge


def each_block(change):
    return lambda event, report: replace(report, committed=tuple(change(event, one) for one in report.committed))


def each_message(**fields):
    return lambda event, report: replace(report, sent=tuple(replace(one, **fields) for one in report.sent))


def test_the_shipped_vectors_are_current_and_the_reference_passes_them():
    assert {vector.name: vector for vector in VECTORS} == {vector.name: vector for vector in raft_vectors()}
    server = reference()
    assert VECTORS
    for vector in VECTORS:
        vector.check(server)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_written_scenario_catches_each_fault(fault):
    server = reference(fault.variant)
    failures = (failure_of(vector, server) for vector in VECTORS if "/random/" not in vector.name)
    assert any(failure and failure.kind != "error" for failure in failures)


class OldAcknowledgementCounted(Orderer):
    def receive(self, message):
        is_old = message.kind == "Accepted" and message.term < self.log.term
        index = min(message.index, self.log.last_index)
        return super().receive(replace(message, term=self.log.term, index=index) if is_old else message)


class VotesKept(Orderer):
    def receive(self, message):
        reply = super().receive(message)
        if message.kind == "Voted" and self.role == "candidate":
            self.votes = self.kept = self.votes | getattr(self, "kept", set())
        return reply


class EmptyLogVotesForAny(Orderer):
    def _is_up_to_date(self, request):
        return self.log.last_index == self.log.snapshot.index or super()._is_up_to_date(request)


@pytest.mark.parametrize(
    ("orderer", "name", "kind"),
    [
        (OldAcknowledgementCounted, "late-acknowledgement", "stuck"),
        (VotesKept, "votes-of-a-lost-election", "leaders"),
        (EmptyLogVotesForAny, "vote-behind-a-snapshot", "stuck"),
    ],
)
def test_a_scenario_catches_the_mistake_that_its_rule_names(orderer, name, kind):
    (vector,) = (vector for vector in VECTORS if vector.name == f"raft/rules/{name}")
    assert failure_of(vector, reference(Variant(orderer=orderer))).kind == kind


@pytest.mark.parametrize(
    ("kind", "words", "change"),
    [
        ("leaders", "both led term 1", lambda event, report: replace(report, leads=report.term > 0)),
        (
            "lost",
            "now has 0",
            lambda event, report: replace(report, committed=report.committed * bool(report.sent)),
        ),
        (
            "fork",
            "was committed",
            each_block(lambda event, one: replace(one, values=(2,)) if event.node == 3 else one),
        ),
        ("empty", "no value", each_block(lambda event, one: replace(one, values=()))),
        ("invented", "99 was never", each_block(lambda event, one: replace(one, values=(99,)))),
        ("twice", "more often", each_block(lambda event, one: replace(one, values=(1,)))),
        ("link", "the one before", each_block(lambda event, one: replace(one, previous="00"))),
        ("message", "no node", each_message(to=4)),
        ("message", "the id 0", each_message(id=0)),
        ("stuck", "3 turns", lambda event, report: replace(report, sent=())),
        (
            "stuck",
            r"node 1 leads .* members \[3\]",
            lambda event, report: replace(report, committed=()) if event.node == 3 else report,
        ),
    ],
)
def test_each_rule_of_the_raft_profile_catches_a_wrong_report(kind, words, change):
    with pytest.raises(Nonconforming, match=words) as caught:
        play(Tampered(change), TWO_VALUES)
    assert caught.value.kind == kind


def test_endless_messages_are_cut_short():
    class Echo:
        ids = count()

        def ask(self, request, reply):
            if isinstance(request, NewCluster):
                return reply()
            return reply(0, False, sent=tuple(SentMessage(next(self.ids), to) for to in (1, 2)))

    with pytest.raises(Nonconforming, match="do not fall quiet"):
        play(Echo(), "elect 1")


def test_a_forwarded_value_may_commit_once_for_each_arrival():
    judge = play(reference(), "elect 1; settle 1; propose 2; deliver 2 1; repeat 2 1 #-1")
    assert [block.values for block in judge.chain] == [(1,), (1,), (2,)]


def test_hashes_and_a_durable_commit_index_are_optional():
    def bare(event, report):
        known = () if isinstance(event, RestartNode) else report.committed
        return replace(report, committed=tuple(CommittedBlock(block.values) for block in known))

    assert len(play(Tampered(bare), f"{TWO_VALUES}; restart 2").chain) == 3


def test_random_scripts_commit_and_change_leaders_and_members():
    server, committed, led, changed = reference(), 0, 0, 0
    for seed in range(50):
        script = RAFT.generate(Random(seed))
        player = ScriptPlayer(server, script)
        server.ask(NewCluster(script.nodes, script.members, script.max_entries), RAFT.messages[NewCluster])
        for step in script.steps:
            player.take(step)
        committed += bool(player.judge.chain)
        led += len(set(player.judge.leaders.values())) > 1
        changed += player.judge.members != set(range(1, script.members + 1))
    assert committed >= 40
    assert led >= 25
    assert changed >= 8


def test_every_smaller_script_is_legal_and_is_described_step_by_step():
    server = reference()
    scripts = list(RAFT.smaller(RAFT.generate(Random(1))))
    assert scripts
    for smaller in scripts:
        RAFT.run(server, smaller, RAFT.expect(smaller))
        assert len(RAFT.describe(smaller)) == RAFT.size(smaller) + 1


@pytest.mark.parametrize(
    ("members", "steps", "words"),
    [
        (4, [], "cannot have 4 members"),
        (3, [{"do": "elect", "node": -1}], "names node -1"),
        (3, [{"do": "elect", "peers": [4]}], "names node 4"),
        (3, [{"do": "change"}], "names node 0"),
        (2, [{"do": "change", "pick": 1}], "must leave 2"),
        (3, [{"do": "loop", "steps": [{"do": "elect", "node": 4}]}], "names node 4"),
        (3, [{"do": "loop", "steps": [{"do": "loop"}]}], "none of those is a loop"),
        (3, [{"do": "propose", "times": 2}], "only a fill or a loop"),
        (3, [{"do": "propose", "value": 7}] * 2, "2 steps propose the value 7"),
    ],
)
def test_a_malformed_script_is_refused(members, steps, words):
    with pytest.raises(ValidationError, match=words):
        convert({"nodes": 3, "members": members, "max_entries": 1, "steps": steps}, ClusterScript)
