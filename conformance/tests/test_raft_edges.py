"""The edge cases of `raft` get where they say, lose no race on the way, and ask no more of a Raft than before."""

from random import Random

import pytest
from msgspec.structs import replace

from eovkit.areas.ordering.profile_raft import RAFT, ScriptPlayer
from eovkit.areas.ordering.raft_stretches import STRETCHES
from eovkit.areas.table import SEEDED_FAULTS
from eovkit.drivers.variant import Variant
from eovkit.ordering.orderer import Orderer
from eovkit.ordering.raft_node import Progress
from eovkit.suite.cases import Shrinker, edge_case, edges_of, failure_of
from eovkit.suite.server import Server, Setup
from eovkit.suite.vectors import vectors_of

EDGES = [(stretch.name, edge) for stretch, edge in edges_of("raft")]
FIRST_EDGES = [(stretch.name, stretch.edges[0]) for stretch in STRETCHES]
FAULTS = [fault for fault in SEEDED_FAULTS.values() if "raft" in fault.profiles]


def cluster(orderer=Orderer):
    return Server(Setup(Variant(orderer=orderer), profiles=["raft"]))


def case_at(name, edge, seed=0):
    return edge_case("raft", seed, EDGES.index((name, edge)))


class FewBlocksInFlight(Orderer):
    """Right, and like Fabric: it drops a value while five blocks are in flight."""

    def is_waiting_for_blocks(self):
        return self.tip is None or self.tip.number - self.disk.last_number >= 5


class OneEntryAtATime(Orderer):
    """Right, and slow: it ignores `max_entries`, and steps back by one entry for each refusal."""

    def replicate(self, peer):
        message = super().replicate(peer)
        return replace(message, entries=message.entries[:1])

    def _on_append(self, append):
        reply = super()._on_append(append)
        return replace(reply, index=append.index - 1) if reply.kind == "Rejected" else reply


RIGHT = [Orderer, FewBlocksInFlight, OneEntryAtATime]


@pytest.mark.parametrize("orderer", RIGHT)
def test_a_right_raft_passes_the_first_edge_of_each_stretch(orderer):
    server = cluster(orderer)
    assert [edge for edge in FIRST_EDGES if failure_of(case_at(*edge), server)] == []


@pytest.mark.long
@pytest.mark.parametrize(("seed", "orderer"), list(enumerate(RIGHT)))
def test_a_right_raft_passes_every_edge(seed, orderer):
    server = cluster(orderer)
    assert [edge for edge in EDGES if failure_of(case_at(*edge, seed), server)] == []


@pytest.mark.parametrize(
    ("name", "edge", "orderer", "measure"),
    [
        *(("log-length", 32, orderer, lambda judge: len(judge.chain)) for orderer in RIGHT),
        ("term", 100, Orderer, lambda judge: max(judge.leaders)),
        ("leaders", 16, Orderer, lambda judge: len(judge.leaders)),
        ("snapshots", 17, Orderer, lambda judge: len(judge.chain)),
        (
            "configs",
            17,
            Orderer,
            lambda judge: sum(bool(judge.proposals[one.values[0]].add) for one in judge.chain),
        ),
        ("replaced-members", 4, Orderer, lambda judge: len(judge.members - {*range(1, 7)})),
        ("node-number", 256, Orderer, lambda judge: max(judge.leaders.values())),
        ("value", 2**53 - 1, Orderer, lambda judge: max(one.values[0] for one in judge.chain)),
    ],
)
def test_filler_reaches_its_edge(name, edge, orderer, measure):
    player = ScriptPlayer(cluster(orderer), case_at(name, edge).given)
    player.play()
    assert measure(player.judge) >= edge


def test_a_leader_that_takes_few_values_at_a_time_is_offered_no_more():
    player = ScriptPlayer(cluster(FewBlocksInFlight), case_at("entries-behind", 100).given)
    player.play()
    assert 100 < len(player.judge.chain) < len(player.judge.proposals) < 250


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(fault, marks=pytest.mark.long if at % 6 else (), id=fault.name)
        for at, fault in enumerate(FAULTS)
    ],
)
def test_a_vector_keeps_its_race_after_filler(fault):
    """The filler is played by right orderers, so only the vector's own steps can catch the fault."""
    wrong = cluster(fault.variant.orderer)
    vector = next(vector for vector in vectors_of("raft") if vector.given.steps and failure_of(vector, wrong))
    lost = []
    for stretch in STRETCHES:
        halves = stretch.apply(vector.given, vector.expected, stretch.edges[0], Random(0))
        if halves and not fails_after_filler(fault.variant.orderer, halves[0], len(vector.given.steps)):
            lost.append(stretch.name)
    assert lost == []


def fails_after_filler(orderer, script, own_steps):
    class Turning(Orderer):
        def restart(self):
            nodes.add(self)
            super().restart()

    class Player(ScriptPlayer):
        def take(self, step):
            if step is script.steps[-own_steps]:
                for node in nodes:
                    node.__class__ = orderer
            super().take(step)

    nodes = set()
    try:
        Player(cluster(Turning), script).play()
    except AssertionError:
        return True
    return False


class LengthsComparedAsText(Orderer):
    def _is_up_to_date(self, request):
        last = self.log.last_index
        return (request.log_term, str(request.index)) >= (self.log.term_at(last), str(last))


class LastTermInOneByte(Orderer):
    def _is_up_to_date(self, request):
        last = self.log.last_index
        return (request.log_term % 256, request.index) >= (self.log.term_at(last) % 256, last)


class TermAndIndexPacked(Orderer):
    def _is_up_to_date(self, request):
        last = self.log.last_index
        return request.log_term * 100 + request.index >= self.log.term_at(last) * 100 + last


class StepsBackOnlySoFar(Orderer):
    def connects(self, append):
        self.refusals = getattr(self, "refusals", 0) + (not super().connects(append))
        return super().connects(append) or (self.refusals > 50 and append.index <= self.log.last_index)


class AppendCutShort(Orderer):
    """It stores 64 entries of a message, and acknowledges them all."""

    def _on_append(self, append):
        reply = super()._on_append(replace(append, entries=append.entries[:64]))
        is_cut = reply.kind == "Accepted" and reply.index == append.index + 64
        return replace(reply, index=append.index + len(append.entries)) if is_cut else reply


class VoteTermInFourBits(Orderer):
    def receive(self, message):
        is_taken = message.kind == "Voted" and (self.log.term - message.term) % 16 == 0
        return super().receive(replace(message, term=self.log.term) if is_taken else message)


class VotersInABitmap(Orderer):
    def is_quorum(self, some):
        return super().is_quorum(name for name in some if int(name) < 64)


class VoteStoredAsOneDigit(Orderer):
    def restart(self):
        super().restart()
        self.log.vote = self.log.vote and self.log.vote[0]


class QuorumOfAtMostFive(Orderer):
    def is_quorum(self, some):
        return super().is_quorum(some := set(some)) or len(some) >= 5


class VoteLostAtARoundRestart(Orderer):
    def restart(self):
        super().restart()
        self.restarts = getattr(self, "restarts", 0) + 1
        if self.restarts == 256:
            self.log.vote = None
            self.log.save()


class SilentFollowerGivenUp(Orderer):
    """After 200 messages without an answer, a follower counts as having it all."""

    def replicate(self, peer):
        self.silence[peer] = self.silence.get(peer, 0) + 1
        if self.silence[peer] > 200:
            self.progress[peer] = Progress(self.log.last_index + 1, self.log.last_index)
        return super().replicate(peer)

    def receive(self, message):
        self.silence.pop(message.sender, None)
        return super().receive(message)

    def restart(self):
        super().restart()
        self.silence = {}


class ValueAsAFloat(Orderer):
    def submit(self, envelope):
        return super().submit(replace(envelope, data=b"%d" % float(f"{int(envelope.data):.15g}")))


WRONG = [
    (LengthsComparedAsText, "log-length", 10),
    (LengthsComparedAsText, "log-length", 100),
    (LastTermInOneByte, "term", 256),
    (TermAndIndexPacked, "tail", 128),
    (StepsBackOnlySoFar, "two-tails", 65),
    (AppendCutShort, "max-entries", 100),
    (VoteTermInFourBits, "late-vote", 16),
    (VotersInABitmap, "node-number", 64),
    (VoteStoredAsOneDigit, "node-number", 10),
    (QuorumOfAtMostFive, "members", 10),
    (VoteLostAtARoundRestart, "restarts", 256),
    (SilentFollowerGivenUp, "heartbeats", 257),
    (ValueAsAFloat, "value", 2**53 - 1),
]


@pytest.mark.parametrize(("orderer", "name", "edge"), WRONG)
def test_a_mistake_at_an_edge_is_caught_whichever_vector_is_stretched(orderer, name, edge):
    server, vectors = cluster(orderer), {vector.name: vector for vector in vectors_of("raft")}
    for case in (case_at(name, edge, seed) for seed in range(2)):
        assert failure_of(case, server)
        assert not failure_of(vectors[case.source], server)


def shrunk(orderer, name, edge):
    case, server = case_at(name, edge), cluster(orderer)
    return Shrinker(server, case, failure_of(case, server)).shrink()[0].given


def test_filler_shrinks_to_the_threshold_of_a_fault():
    lines = RAFT.describe(shrunk(VoteTermInFourBits, "late-vote", 64))
    assert len(lines) <= 8
    assert any(line.endswith(": 16 times:") for line in lines)


def test_a_cluster_shrinks_to_the_threshold_of_a_fault():
    assert RAFT.describe(shrunk(QuorumOfAtMostFive, "members", 17))[1:] == [
        "0: node 1 times out, and messages flow among 1, 2 to 5 until it leads",
        "1: node 10 times out, and messages flow among 10, 6 to 9 until it leads",
    ]


def test_an_endless_exchange_in_a_long_log_is_stopped_before_the_allowance_ends():
    class Restless(Orderer):
        def receive(self, message):
            reply = super().receive(message)
            return self.replicate(message.sender) if message.kind == "Accepted" and message.index > 50 else reply

    assert "messages commit nothing" in failure_of(case_at("entries-behind", 64), cluster(Restless)).message
