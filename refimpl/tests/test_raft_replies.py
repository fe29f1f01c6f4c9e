"""What a node answers to each message (Answer, in RaftNode.tla). To the suite, messages are opaque."""

import pytest

from eovkit.ordering.blocks import BatchSize, CutBlock, Envelope, LogEntry, Message, Settings, Snapshot
from eovkit.ordering.orderer import Orderer
from eovkit.storage.orderer_disk import MemoryDisk

SETTINGS = Settings(("a", "b", "c"), BatchSize(1, 10, 20))
OLD, NEW = LogEntry(1, None), LogEntry(2, None)
LOG = [OLD, OLD, NEW]


def from_a(kind, term, *fields, **named):
    return Message(kind, "a", "b", term, *fields, **named)


def snapshot(index, term):
    return from_a("Snapshot", 2, snapshot=Snapshot(index, term, 0, SETTINGS))


@pytest.fixture
def node():
    """It follows `a` in term 2, and has committed the first of its three entries."""
    node = Orderer("b", MemoryDisk(CutBlock(0, b"", (Envelope(b"", 0, SETTINGS),))), lambda block: b"")
    node.receive(from_a("Append", 2, commit=1, entries=tuple(LOG)))
    return node


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        pytest.param(from_a("PreVote", 3, 3, 2), ("PreVoted", 3), id="pre-vote for an equal log"),
        pytest.param(from_a("PreVote", 3, 9, 1), None, id="pre-vote for a longer but older log"),
        pytest.param(from_a("PreVote", 2, 3, 2), ("Outdated", 2), id="pre-vote for the current term"),
        pytest.param(from_a("Vote", 1), ("Outdated", 2), id="old request"),
        pytest.param(from_a("Append", 1), ("Outdated", 2), id="old append"),
        pytest.param(from_a("Snapshot", 1), ("Outdated", 2), id="old snapshot"),
        pytest.param(from_a("Accepted", 1), None, id="old reply"),
        pytest.param(from_a("Append", 2, 0, 0), ("Accepted", 2, 1), id="append below the commit index"),
        pytest.param(from_a("Append", 2, 1, 1, entries=(OLD,)), ("Accepted", 2, 2), id="late append"),
        pytest.param(from_a("Append", 2, 3, 1), ("Rejected", 2, 2), id="append behind another term"),
        pytest.param(from_a("Append", 2, 9, 2), ("Rejected", 2, 3), id="append behind a gap"),
        pytest.param(snapshot(1, 1), ("Accepted", 2, 1), id="snapshot of what is committed"),
    ],
)
def test_a_message_that_changes_nothing(node, message, reply):
    assert node.receive(message) == (reply and Message(reply[0], "b", "a", *reply[1:]))
    assert (node.log.term, node.log.commit, node.log.entries) == (2, 1, LOG)


def test_a_snapshot_that_the_log_holds_commits_it_and_keeps_the_tail(node):
    assert node.receive(snapshot(2, 1)) == Message("Accepted", "b", "a", 2, 2)
    assert (node.log.commit, node.log.entries) == (2, LOG)


def test_a_snapshot_from_before_the_nodes_own_is_only_acknowledged(node):
    node.receive(snapshot(5, 2))
    assert node.receive(snapshot(2, 1)) == Message("Accepted", "b", "a", 2, 5)
    assert node.log.snapshot.index == 5


def test_entries_that_follow_a_snapshot_survive_a_restart(node):
    newer = LogEntry(3, None)
    node.receive(snapshot(5, 2))
    node.receive(from_a("Append", 2, 5, 2, entries=(NEW, NEW)))
    node.receive(from_a("Append", 3, 6, 2, entries=(newer,)))
    node.restart()
    assert (node.log.snapshot.index, node.log.entries) == (5, [NEW, newer])


def test_a_pre_vote_counts_only_for_a_precandidates_next_term(node):
    node.receive(from_a("PreVoted", 3))
    assert node.votes == set()
    node.timeout()
    node.receive(from_a("PreVoted", 2))
    assert not node.can_campaign()
    node.receive(from_a("PreVoted", 3))
    assert node.can_campaign()


def test_a_late_reply_does_not_take_back_what_a_follower_holds(node):
    node.timeout()
    node.receive(from_a("PreVoted", 3))
    node.campaign()
    node.receive(from_a("Voted", 3))
    node.lead()
    for kind, index in [("Accepted", 4), ("Accepted", 2), ("Rejected", 1)]:
        node.receive(from_a(kind, 3, index))
    assert (node.committable(), node.replicate("a").index) == (4, 4)
