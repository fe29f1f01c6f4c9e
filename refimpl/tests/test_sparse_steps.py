"""A sparse peer's steps and its organisation's, one at a time: what they refuse, answer and leave behind."""

from functools import partial

import pytest
from msgspec.structs import replace

from eovkit.drivers.sparse import SparseScheduler
from eovkit.ledger.codes import Code
from eovkit.ledger.state import ABSENT, CONFIG_KEY, Entry, Key, KeyRange, Position
from eovkit.ledger.transaction import Block, Read
from eovkit.ledger.verdict import PolicyJustChanged, StaleRead, Verdict
from eovkit.sparse.deferral import Organisation, newest_whole_height
from eovkit.sparse.filters import EVERYTHING, NOTHING, Filter, excerpt_of
from eovkit.sparse.peer import PeerState, SparsePeer
from eovkit.sparse.snapshots import Snapshot
from eovkit.sparse.votes import Vote
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import MemoryTable
from small_channel import START, A, B, C, Codec, D, X, genesis, refused, tx

CC = Filter.of("cc")
FIRST, SECOND = Position(1, 0), Position(1, 1)
CROSSING = Block(1, (tx("t", A, X),))


def disk_for(wanted):
    disk, store = SparseStore(MemoryTable()), genesis()
    disk.adopt(wanted, 1, store.entries(), store.ids.items())
    return disk


@pytest.fixture
def organisation():
    return Organisation({"p1": disk_for(CC), "p2": disk_for(~CC)}, partial(SparsePeer, codec=Codec()))


@pytest.fixture
def peer(organisation):
    return organisation.peers["p1"]


def run(organisation, *blocks):
    return list(SparseScheduler(organisation, 0, 4).run(blocks))


def vote(peer, position):
    job = peer.claim(position)
    peer.read_dirty(job)
    peer.read_store(job)
    return peer.vote(job, peer.examine(job))


def work_alone(peer, *blocks):
    """Take every step short of a commit. The votes that it casts are lost."""
    for block in blocks:
        peer.deliver(excerpt_of(block, peer.filter))
    while peer.can_extract():
        peer.extract()
    while peer.graph.ready or peer.decidable:
        if peer.decidable:
            peer.decide(peer.decidable[0])
        else:
            vote(peer, peer.graph.ready[0])


def vote_of(contract, position=FIRST):
    return Vote(position, frozenset({contract}))


@pytest.mark.parametrize(
    ("step", "arguments", "message"),
    [
        ("extract", [], "there is no transaction to extract, or no room for it"),
        ("decide", [FIRST], "transaction 1:0 lacks a vote"),
        ("commit", [], "block 1 is not ready to commit"),
        ("commit_late", [], "no deferred transaction is decided"),
        ("codes", [1], "this peer has not committed block 1"),
    ],
)
def test_a_peer_with_no_block_refuses_to(step, arguments, message, peer):
    with refused(message):
        getattr(peer, step)(*arguments)


def test_a_block_waits_for_all_that_the_peer_can_do_alone_and_for_nothing_later(peer):
    peer.deliver(excerpt_of(Block(1, (tx("s", A),)), CC))
    peer.deliver(excerpt_of(Block(2, (tx("t", B),)), CC))
    assert not peer.can_commit()
    peer.extract()
    assert not peer.can_commit()
    job = peer.claim(FIRST)
    assert not peer.can_commit()
    with refused("transaction 1:0 must read_dirty before it is examined"):
        peer.examine(job)
    peer.read_dirty(job)
    peer.read_store(job)
    assert peer.vote(job, peer.examine(job)) == {"cc"}
    assert not peer.can_commit()
    peer.decide(FIRST)
    assert not peer.can_commit_late()
    assert peer.commit().closed == (1,)


def test_the_window_bounds_the_graph():
    peer = SparsePeer(disk_for(CC), Codec(), window=1)
    work_alone(peer, Block(1, (tx("s", A, X), tx("t", B))))
    assert (list(peer.graph.nodes), peer.can_extract()) == ([FIRST], False)


def test_a_peer_repeats_its_vote_from_wherever_it_keeps_it_and_at_last_keeps_only_the_disk(peer):
    assert peer.answer(FIRST) is None
    work_alone(peer, CROSSING)
    peer.commit()
    assert (peer.answer(FIRST), peer.codes(1)) == (vote_of("cc"), [None])
    peer.hear(vote_of("dd"))
    peer.decide(FIRST)
    assert peer.answer(FIRST) == vote_of("cc")
    peer.commit_late()
    assert (peer.answer(FIRST), peer.codes(1)) == (vote_of("cc"), [Code.VALID])
    peer.hear(vote_of("dd"))
    assert not (peer.dirty or peer.results or peer.blocks or peer.notes or peer.tallies or peer.tombstones)


def test_a_vote_may_come_before_its_block(peer):
    peer.hear(vote_of("dd"))
    work_alone(peer, CROSSING)
    assert peer.commit().outcomes[FIRST].verdict.code is Code.VALID


def test_after_a_restart_a_deferred_transactions_block_still_bars_and_still_knows_its_ids(organisation, peer):
    held_up = tx("u", A, B), tx("r", A)
    work_alone(peer, Block(1, (tx("r", policies={B: b"Org2"}), tx("t", A, X), *held_up)))
    peer.commit()
    organisation.restart("p1")
    peer = organisation.peers["p1"]
    peer.hear(vote_of("dd", SECOND))
    work_alone(peer)
    outcomes = peer.commit_late().outcomes
    assert peer.codes(1) == [Code.VALID, Code.VALID, Code.ENDORSEMENT_POLICY_FAILURE, Code.DUPLICATE_TXID]
    assert outcomes[Position(1, 2)].verdict.cause == PolicyJustChanged(B, FIRST)


def test_votes_go_only_to_the_other_peers_that_need_them(organisation, peer):
    assert organisation.recipients("p1", {"cc", "dd"}) == ["p2"]
    assert organisation.recipients("p1", {"cc"}) == []
    work_alone(peer, CROSSING)
    assert organisation.answers("p1", "p2") == []
    work_alone(organisation.peers["p2"], CROSSING)
    assert organisation.answers("p1", "p2") == [vote_of("dd")]
    assert organisation.answers("p1", "p1") == []


def test_only_a_block_that_all_have_decided_alike_is_assembled(organisation, monkeypatch):
    with refused("block 1 is not wholly decided"):
        organisation.assemble(CROSSING)
    with refused("no peer has the outcome of transaction 1:0 for cc, dd"):
        organisation.verdict_of(FIRST, CROSSING.transactions[0])
    (outcome,) = run(organisation, CROSSING)
    assert (outcome.block, outcome.updates) == (CROSSING, dict.fromkeys((A, X), Entry(FIRST, b"v")))

    disk = organisation.peers["p2"].store
    wrong = replace(disk.outcome(FIRST), verdict=Verdict(Code.MVCC_READ_CONFLICT))
    monkeypatch.setattr(disk, "outcome", lambda position: wrong)
    with refused("the peers disagree on the code of transaction 1:0"):
        organisation.assemble(CROSSING)


def test_a_peer_keeps_its_contracts_until_an_heir_can_vote_on_its_next_block(organisation, peer):
    heir = SparseStore(MemoryTable())
    heir.adopt(CC, 2, (), ())
    organisation.peers["p3"] = organisation.start(heir)
    assert not organisation.can_release("p1", CC)
    work_alone(peer, CROSSING)
    peer.commit()
    with refused("p1 has a deferred transaction, or no other peer can take over cc"):
        organisation.release("p1", CC)
    assert not organisation.can_adopt(peer.store, 2)


def test_a_caller_may_pass_the_entries_that_it_has_read_of_a_snapshot(organisation, peer):
    disk = SparseStore(MemoryTable())
    organisation.adopt("p3", disk, Snapshot(peer.store, CC, 1), [(A, Entry(START, b"passed"))])
    assert (disk.get(A).value, disk.get(B), disk.first_use("genesis")) == (b"passed", ABSENT, START)


def test_a_snapshot_is_of_its_height_and_of_its_donors_filter_throughout(organisation, peer):
    run(organisation, Block(1, (tx("s", A, B),)))
    snapshot = Snapshot(peer.store, CC, 1)
    assert dict(snapshot.entries()) == dict(genesis().entries())
    assert dict(snapshot.ids()) == {"genesis": START}
    peer.store.set_filter(CC)
    with refused("the donor's filter changed while the snapshot was read"):
        snapshot.check()


def test_a_query_sees_one_height(organisation, peer):
    run(organisation, Block(1, (tx("s", A, B, D, by=["ann", "bob"]),)), Block(2, (tx("t", C),)))
    old, new = Entry(START, b"b0"), Entry(FIRST, b"v")
    for state in (organisation.state(1), PeerState(peer.store, 1)):
        assert (state.get(A), state.get(B), state.get(CONFIG_KEY).value) == (ABSENT, old, b"new")
        assert list(state.scan(KeyRange(B, D))) == [(B, old)]
        assert [state.first_use(tx_id) for tx_id in ("genesis", "s", "unused")] == [START, None, None]
    assert list(organisation.state(2).scan(KeyRange(A, D))) == [(A, new), (B, new)]
    assert PeerState(peer.store).height == organisation.state().height == 3


def test_a_peer_answers_for_no_contract_of_anothers(peer):
    state = PeerState(peer.store)
    message = "the peer cannot tell the state of dd at height 1: it holds cc, wholly decided from height 1 to 1"
    with refused(message):
        state.get(X)
    with refused(message):
        state.scan(KeyRange(X, X))


def test_the_newest_height_at_which_every_contract_has_a_peer(peer):
    def at(wanted, base, decided):
        return replace(peer.store.standing, filter=wanted, base=base, decided=decided, height=decided)

    assert newest_whole_height([at(CC, 1, 5), at(~CC, 1, 3), at(NOTHING, 1, 2)]) == 3
    assert newest_whole_height([at(CC, 1, 2), at(EVERYTHING, 4, 5)]) == 5
    with refused("a peer at height 2 must catch up with a snapshot that another has taken in"):
        newest_whole_height([at(CC, 1, 2), at(~CC, 4, 5), at(NOTHING, 1, 4)])


def test_an_invalid_transaction_replaces_nothing(peer):
    work_alone(peer, Block(1, (tx("s", B), tx("s", B), tx("t", B, reads=[Read(B, START)]))))
    assert [outcome.found for outcome in peer.commit().outcomes.values()] == [{B: Entry(START, b"b0")}, {}, {}]


@pytest.mark.parametrize(
    ("between", "found", "winner"), [(tx("s", C), None, FIRST), (tx("s", B), SECOND, SECOND)], ids=["gone", "back"]
)
def test_a_deferred_read_still_learns_who_deleted_its_key(between, found, winner, peer):
    reader = tx("u", A, reads=[Read(B, START)])
    work_alone(peer, Block(1, (tx("r", B, value=b""), between, tx("t", A, X), reader)))
    peer.commit()
    peer.hear(vote_of("dd", Position(1, 2)))
    work_alone(peer)
    assert peer.commit_late().outcomes[Position(1, 3)].verdict.cause == StaleRead(0, B, START, found, winner)


def test_a_commit_stores_nothing_of_a_later_block_and_any_peer_can_tell_its_ids(organisation, peer):
    work_alone(peer, Block(1, (tx("s", A),)), Block(2, (tx("t", B),)))
    assert list(peer.commit().outcomes) == [FIRST]
    assert organisation.state(2).first_use("s") == FIRST


def test_a_lone_peer_keeps_all_and_its_snapshot_leaves_out_other_contracts_and_what_has_expired():
    organisation = Organisation({"p1": disk_for(EVERYTHING)}, partial(SparsePeer, codec=Codec()))
    brief = Key("cc", "brief", b"k")
    run(organisation, *(Block(n, (tx(str(n), brief if n == 1 else X),)) for n in range(1, 6)))
    held = [dict(Snapshot(organisation.peers["p1"].store, CC, height).entries()) for height in (4, 5)]
    assert [(brief in entries, X in entries) for entries in held] == [(True, False), (False, False)]
    assert not organisation.can_release("p1", CC)
