"""An orderer's steps, one at a time: what their guards refuse and say, and what reaches the disk."""

import pytest
from msgspec.structs import replace

from eovkit.ordering.blocks import (
    BatchSize,
    Change,
    CutBlock,
    Envelope,
    LogEntry,
    Message,
    Settings,
    Snapshot,
    StoredBlock,
)
from eovkit.ordering.orderer import Orderer
from eovkit.ordering.raft_node import RaftLog
from eovkit.storage.orderer_disk import MemoryDisk
from small_channel import refused

SETTINGS = Settings(("a", "b", "c"), BatchSize(max_count=1, preferred_bytes=10, absolute_bytes=20))
PLAIN = Envelope(b"plain", 5)
EMPTY = LogEntry(1, None)


def config(**changes):
    return Envelope(b"config", 5, replace(SETTINGS, **{"sequence": 1} | changes))


def block_hash(block):
    return b"hash of %d" % block.number


def tree_root(envelopes):
    return b"root of " + b"".join(envelope.data for envelope in envelopes)


def follower(name="a", settings=SETTINGS, **options):
    return Orderer(name, MemoryDisk(CutBlock(0, b"", (Envelope(b"", 0, settings),))), block_hash, **options)


def elected(**options):
    node = follower(**options)
    node.timeout()
    node.receive(Message("PreVoted", "b", "a", 1))
    node.campaign()
    node.receive(Message("Voted", "b", "a", 1))
    node.lead()
    return node


def store_all(node):
    node.receive(Message("Accepted", "b", "a", 1, node.log.last_index))
    node.advance_commit()
    while node.can_write_block():
        node.write_block()


def cutting(**options):
    store_all(node := elected(**options))
    node.start_cutting()
    return node


def standing():
    (node := follower()).timeout()
    return node


@pytest.mark.parametrize(
    ("make", "step", "arguments", "message"),
    [
        (elected, "timeout", [], "only a consenter that does not lead times out"),
        (lambda: follower("d"), "timeout", [], "only a consenter that does not lead times out"),
        (follower, "request_vote", ["b"], "it does not stand for election"),
        (standing, "request_vote", ["a"], "it needs no vote from a"),
        (standing, "request_vote", ["d"], "it needs no vote from d"),
        (standing, "campaign", [], "it has no majority of pre-votes"),
        (standing, "lead", [], "it has no majority of votes"),
        (follower, "replicate", ["b"], "it does not lead b"),
        (elected, "replicate", ["a"], "it does not lead a"),
        (elected, "replicate", ["d"], "it does not lead d"),
        (elected, "advance_commit", [], "no majority holds a new entry of this term"),
        (cutting, "advance_commit", [], "no majority holds a new entry of this term"),
        (follower, "start_cutting", [], "it is not a leader that waits with its whole log stored"),
        (elected, "start_cutting", [], "it is not a leader that waits with its whole log stored"),
        (cutting, "start_cutting", [], "it is not a leader that waits with its whole log stored"),
        (cutting, "cut_on_timeout", [], "nothing is pending"),
        (cutting, "write_block", [], "no committed entry waits"),
        (follower, "compact", [], "it has stored nothing since its snapshot"),
        (follower, "catch_up", [StoredBlock(CutBlock(1, b"hash of 0", (PLAIN,)), 2)], "it wants no block"),
        (follower, "submit", [PLAIN], "it knows no leader"),
        (elected, "submit", [PLAIN], "it waits for the blocks in flight"),
        (cutting, "submit", [Envelope(b"", 21)], "the envelope has 21 bytes, and the limit is 20"),
        (cutting, "submit", [config(sequence=0)], "the config is not the next in sequence"),
        (cutting, "submit", [config(sequence=2)], "the config is not the next in sequence"),
        (cutting, "submit", [config(consenters=("a", "b", "d"))], "a config may add or remove only one consenter"),
        (
            cutting,
            "submit",
            [config(sparse_blocks=True)],
            "sparse blocks need an orderer that was given a tree_root",
        ),
    ],
)
def test_a_step_that_is_not_enabled_says_why_and_saves_nothing(make, step, arguments, message):
    node = make()
    saved = list(node.disk.changes())
    with refused(message):
        getattr(node, step)(*arguments)
    assert node.disk.changes() == saved


@pytest.mark.parametrize("envelope", [Envelope(b"", 20), config(consenters=("a", "b"))])
def test_an_envelope_at_the_limit_is_cut(envelope):
    (node := cutting()).submit(envelope)
    assert node.log.entry(2) == LogEntry(1, CutBlock(1, b"hash of 0", (envelope,)))


def test_a_leader_cuts_only_so_many_blocks_ahead_of_its_store():
    node = cutting(max_unstored=2)
    node.submit(PLAIN)
    node.submit(PLAIN)
    assert node.refusal(PLAIN) == "it waits for the blocks in flight"
    store_all(node)
    assert node.refusal(PLAIN) == ""
    assert node.disk.block(2) == StoredBlock(CutBlock(2, b"hash of 1", (PLAIN,)), raft_index=3)


def test_an_append_carries_only_so_many_entries():
    node = cutting(max_entries=2)
    for _ in range(3):
        node.submit(PLAIN)
    assert [entry.block.number for entry in node.replicate("b").entries] == [1, 2]


def test_a_follower_forwards_an_envelope_once():
    node = follower("b")
    node.receive(Message("Append", "a", "b", 1))
    assert node.submit(PLAIN) == Message("Forward", "b", "a", 0, envelope=PLAIN)
    assert node.receive(Message("Forward", "c", "b", 0, envelope=PLAIN)) is None


@pytest.mark.parametrize(("envelope", "entries"), [(PLAIN, 2), (Envelope(b"", 21), 1), (None, 1)])
def test_a_leader_drops_a_forwarded_envelope_that_it_cannot_take(envelope, entries):
    node = cutting()
    assert node.receive(Message("Forward", "b", "a", 0, envelope=envelope)) is None
    assert node.log.last_index == entries


@pytest.mark.parametrize(("sparse", "root"), [(False, b""), (True, b"root of plain")])
def test_a_block_has_a_root_only_on_a_channel_with_sparse_blocks(sparse, root):
    node = cutting(settings=replace(SETTINGS, sparse_blocks=sparse), tree_root=tree_root)
    node.submit(PLAIN)
    assert node.log.entry(2).block.root == root


def test_a_node_behind_a_snapshot_takes_only_the_next_block_of_its_own_chain():
    node, block = follower("b", tree_root=tree_root), CutBlock(1, b"hash of 0", (PLAIN,), b"root of plain")
    snapshot = Message("Snapshot", "a", "b", 1, snapshot=Snapshot(2, 1, 1, SETTINGS))
    assert node.receive(snapshot) is None
    with refused("the fetched block 1 is of another chain"):
        node.catch_up(StoredBlock(replace(block, previous_hash=b"other"), 2))
    with refused("the fetched block 1 does not match its data hash"):
        node.catch_up(StoredBlock(replace(block, root=b"other"), 2))
    node.catch_up(StoredBlock(CutBlock(2, b"hash of 1", (PLAIN,)), 3))
    assert not node.is_caught_up()
    node.catch_up(StoredBlock(block, 2))
    assert node.receive(snapshot) == Message("Accepted", "b", "a", 1, 2)


def test_a_log_needs_a_config_in_its_genesis_block():
    with pytest.raises(ValueError, match=r"^the genesis block holds no configuration$"):
        RaftLog(MemoryDisk(CutBlock(0, b"", (PLAIN,))))


def test_a_log_saves_what_has_changed_and_no_more():
    disk = follower().disk
    log, newer = RaftLog(disk), LogEntry(2, None)
    log.save()
    assert disk.changes() == []
    log.term, log.vote = 1, "a"
    log.write(0, [EMPTY, EMPTY])
    log.save()
    log.save()
    log.write(1, [newer])
    log.save()
    log.commit_to(1)
    log.save()
    RaftLog(disk).save()
    assert disk.changes() == [
        Change(1, "a", 0, 1, (EMPTY, EMPTY)),
        Change(1, "a", 0, 2, (newer,)),
        Change(1, "a", 1, 3, ()),
    ]
    log.compact(1)
    log.save()
    RaftLog(disk).save()
    assert disk.changes() == [Change(1, "a", 1, 2, (newer,), Snapshot(1, 1, 0, SETTINGS))]


def test_a_leader_cuts_nothing_behind_a_config_until_that_is_stored():
    (node := cutting()).submit(config())
    assert node.refusal(PLAIN) == "it waits for the blocks in flight"
    store_all(node)
    assert node.can_start_cutting()


def test_a_lone_consenter_commits_nothing_after_a_restart_until_it_leads_again():
    node = follower(settings=replace(SETTINGS, consenters=("a",)))
    for step in (node.timeout, node.campaign, node.lead):
        step()
    assert node.committable() == 1
    node.restart()
    assert node.committable() is None
