"""A sparse peer's disk, filters and guards, and simulation across peers."""

import lzma
from functools import partial
from pathlib import Path
from threading import Event, Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack

from eovkit.areas.validation.replay import to_store
from eovkit.checking.files import LEDGER
from eovkit.drivers.sparse import SparseScheduler
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError, StepError
from eovkit.ledger.policy import Individual, OutOf, SignedBy
from eovkit.ledger.state import Key, Position
from eovkit.ledger.symbolic import CONFIG, GOOD, SymbolicCodec
from eovkit.ledger.transaction import Block, Read, Signature, Transaction
from eovkit.ledger.verdict import UnmetPolicy
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import EVERYTHING, NOTHING, Filter, balanced, contracts_of, directory_of, excerpt_of
from eovkit.sparse.peer import VOTE_HORIZON, SparsePeer
from eovkit.sparse.snapshots import Snapshot
from eovkit.sparse.votes import Vote, abridged
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import LevelDbStore
from eovkit.storage.tables import LevelDbTable, MemoryTable
from eovkit.validation.rules import Failure
from eovkit.validation.submission import Simulation
from eovkit.wire.codec import FabricCodec
from ledger_files import records_in
from turbulence import organisation_of

A, D, E = Key("cc", "", b"a"), Key("dd", "", b"d"), Key("ee", "", b"e")
CC = Filter.of("cc")
DIRECTORY = directory_of({"p1": ["cc"], "p2": ["dd"]}, "p2")


def genesis():
    values = {CONFIG: "Org1", ("_lifecycle", "cc"): "Org1", ("_lifecycle", "dd"): "Org1"}
    return to_store({key: {"version": (0, 0), "value": value, "policy": ""} for key, value in values.items()})


def put(tx_id, *keys, reads=(), value=b"v"):
    signed = Signature(b"Org1", b"", GOOD)
    return Transaction(tx_id, keys[0].namespace, signed, (signed,), tuple(reads), dict.fromkeys(keys, value))


@pytest.fixture
def organisation():
    return organisation_of(DIRECTORY, SymbolicCodec(), genesis())


def run(organisation, *blocks):
    return [outcome.codes for outcome in SparseScheduler(organisation, 0, 4).run(blocks)]


def work_alone(organisation, name, *blocks):
    """Take every step that needs no other peer. The votes that it sends are lost."""
    scheduler = SparseScheduler(organisation, 0, 4)
    scheduler.blocks = {block.number: block for block in blocks}
    while step := next(scheduler.enabled_steps(name), None):
        step[1]()


names = st.sampled_from("abcd")
filters = st.builds(Filter, st.frozensets(st.sampled_from("abc")), st.booleans())


@given(filters, filters, names)
def test_filters_combine_like_the_sets_that_they_stand_for(left, right, name):
    assert (left | right).covers(name) == (left.covers(name) or right.covers(name))
    assert (left - right).covers(name) == (left.covers(name) and not right.covers(name))
    assert (left <= right) == all(right.covers(one) for one in "abcd" if left.covers(one))


def test_to_read_a_definition_makes_no_participant_and_to_write_one_makes_all():
    definition = Key("_lifecycle", "", b"dd")
    assert contracts_of(put("x", A, reads=[Read(definition, None)])) == {"cc"}
    assert NOTHING.matches(contracts_of(put("x", A, definition)))


def test_contracts_are_spread_by_load_and_every_name_has_a_peer():
    directory = balanced({"big": 10, "middle": 6, "small": 3}, 2)
    assert directory == {"peer1": Filter.of("big"), "peer2": ~Filter.of("big")}
    with pytest.raises(StepError, match="no peer's filter covers all but cc"):
        organisation_of({"p1": CC}, SymbolicCodec())


def test_a_later_copy_of_an_id_waits_for_the_policy_outcome_of_an_earlier_one_elsewhere(organisation):
    work_alone(organisation, "p2", block := Block(1, (put("x", A), put("x", D))))
    assert organisation.peers["p2"].codes(1) == [Code.NOT_VALIDATED, None]
    assert organisation.peers["p2"].questions() == {Position(1, 0): {"cc"}}
    assert run(organisation, block) == [[Code.VALID, Code.DUPLICATE_TXID]]


def test_a_contract_that_nobody_lists_is_decided(organisation):
    assert run(organisation, Block(1, (put("x", A, E),))) == [[Code.INVALID_CHAINCODE]]


def test_a_block_for_another_filter_or_height_is_refused(organisation):
    peer, block = organisation.peers["p1"], Block(1, (put("x", A), put("y", D)))
    with pytest.raises(StepError, match="filtered for another peer"):
        peer.deliver(excerpt_of(block, EVERYTHING))
    with pytest.raises(StepError, match="where block 1 was due"):
        peer.deliver(excerpt_of(Block(2, block.transactions), CC))


def test_votes_from_far_ahead_take_no_room(organisation):
    peer = organisation.peers["p1"]
    for number in (VOTE_HORIZON, VOTE_HORIZON + 1):
        peer.hear(Vote(Position(number, 0), frozenset({"dd"})))
    assert list(peer.tallies) == [VOTE_HORIZON]


# Simulation


def test_a_simulation_calls_across_peers_and_keeps_its_height_while_they_commit(organisation):
    run(organisation, Block(1, (put("x", A, D, value=b"1"),)))
    simulation = Simulation(organisation.state())
    assert simulation.get(A) == b"1"
    run(organisation, Block(2, (put("y", A, D, value=b""), put("z", Key("dd", "", b"new")))))
    assert (simulation.get(D), simulation.scan("dd", b"", b"")) == (b"1", {b"d": b"1"})
    assert run(organisation, Block(3, (put("w", A, reads=simulation.reads),))) == [[Code.MVCC_READ_CONFLICT]]


def test_readers_on_threads_never_see_half_a_transfer(organisation):
    blocks = [Block(n, (put(str(n), A, D, value=b"%d" % n),)) for n in range(1, 200)]
    seen, done = set(), Event()

    def read():
        while not done.is_set():
            state = organisation.state()
            seen.add((state.height - 1, state.get(A).value, state.get(D).value))

    (reader := Thread(target=read)).start()
    run(organisation, *blocks)
    done.set()
    reader.join()
    assert seen
    assert all(a == d == (b"%d" % number if number else b"") for number, a, d in seen)


def test_no_state_is_given_past_a_deferred_transaction(organisation):
    work_alone(organisation, "p1", Block(1, (put("x", A, D),)))
    with pytest.raises(StepError, match="no peer can tell the state of cc at height 2"):
        organisation.state(2).get(A)
    with pytest.raises(StepError, match="cannot tell the state of cc at height 2"):
        Snapshot(organisation.peers["p1"].store, CC, 2)


# Splits and merges


def test_a_split_and_the_merge_that_undoes_it(organisation):
    run(organisation, Block(1, (put("x", A, D),)))
    peers = organisation.peers
    with pytest.raises(StepError, match="no other peer can take over cc"):
        organisation.release("p1", CC)

    organisation.adopt("p3", SparseStore(MemoryTable()), Snapshot(peers["p1"].store, CC, 2))
    organisation.release("p1", CC)
    assert (peers["p1"].store.namespaces(), peers["p3"].store.get(A).version) == (["", "_lifecycle"], (1, 0))
    assert run(organisation, Block(2, (put("x", A), put("y", A, D)))) == [[Code.DUPLICATE_TXID, Code.VALID]]

    with pytest.raises(StepError, match="cannot start from height 2"):
        organisation.adopt("p1", peers["p1"].store, Snapshot(peers["p3"].store, CC, 2))
    organisation.adopt("p1", peers["p1"].store, Snapshot(peers["p3"].store, CC, 3))
    with pytest.raises(StepError, match="still holds contracts"):
        organisation.retire("p3")
    organisation.release("p3", CC)
    organisation.retire("p3")
    assert run(organisation, Block(3, (put("z", A, reads=[Read(A, Position(2, 1))]),))) == [[Code.VALID]]


def test_a_retired_peers_disk_still_answers_for_old_blocks(organisation):
    run(organisation, block := Block(1, (put("x", A, D),)))
    peers, rest = organisation.peers, organisation.peers["p2"].filter
    organisation.adopt("p3", SparseStore(MemoryTable()), Snapshot(peers["p2"].store, rest, 2))
    organisation.release("p2", rest)
    organisation.retire("p2")
    organisation.adopt("p4", SparseStore(MemoryTable()), Snapshot(peers["p1"].store, CC, 1))
    assert organisation.state().height == 2
    assert run(organisation, block) == [[Code.VALID]]


def test_a_peer_with_contracts_of_its_own_cannot_skip_to_a_snapshot(organisation):
    (unstarted := SparseStore(MemoryTable())).set_filter(Filter.of("dd"))
    snapshot = Snapshot(organisation.peers["p1"].store, CC, 1)
    with pytest.raises(StepError, match="cannot start from height 1"):
        organisation.adopt("p3", unstarted, snapshot)
    with pytest.raises(StepError, match="another peer has the name p2"):
        organisation.adopt("p2", SparseStore(MemoryTable()), snapshot)


def test_a_snapshot_notices_a_contract_that_went_and_came_back(organisation):
    donor = organisation.peers["p1"].store
    snapshot = Snapshot(donor, CC, 1)
    donor.set_filter(NOTHING)
    donor.adopt(CC, 1, (), ())
    with pytest.raises(StepError, match="filter changed"):
        list(snapshot.entries())


def test_a_filter_widens_only_by_a_snapshot_and_changes_only_with_nothing_deferred(organisation):
    disk = organisation.peers["p1"].store
    with pytest.raises(StepError, match="needs a snapshot to take on dd"):
        disk.set_filter(Filter.of("cc", "dd"))
    work_alone(organisation, "p1", Block(1, (put("x", A, D),)))
    with pytest.raises(StepError, match="something in block 1 is deferred"):
        disk.set_filter(NOTHING)


def test_a_donor_that_gives_a_contract_up_in_mid_copy_spoils_nothing(organisation):
    run(organisation, Block(1, (put("x", A),)))
    donor, heir = organisation.peers["p1"].store, organisation.peers["p2"].store
    snapshot, before = Snapshot(donor, CC, 2), dict(heir.table.rows)
    donor.set_filter(NOTHING)
    with pytest.raises(StepError, match="cannot tell the state of cc"):
        organisation.adopt("p2", heir, snapshot)
    assert heir.table.rows == before


class Dying(MemoryTable):
    writes_left = 10**9

    def write(self, rows):
        if self.writes_left <= 0:
            raise OSError("the power is cut")
        self.writes_left -= 1
        super().write(rows)


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_crash_while_a_snapshot_is_taken_in_leaves_none_of_it(organisation, writes, monkeypatch):
    monkeypatch.setattr("eovkit.storage.sparse_store._ROWS_PER_WRITE", 3)
    run(organisation, Block(1, (put("x", A),)))
    heir = SparseStore(table := Dying())
    blank, table.writes_left = dict(table.rows), writes
    with pytest.raises(OSError, match="power"):
        organisation.adopt("p3", heir, Snapshot(organisation.peers["p1"].store, CC, 2))
    table.writes_left = 10
    assert (SparseStore(table).height, table.rows) == (0, blank)


# The disk


@pytest.mark.parametrize("late", [False, True])
def test_a_write_that_fails_loses_nothing(organisation, late, monkeypatch):
    blocks = Block(1, (put("x", A, D),)), Block(2, (put("y", Key("cc", "", b"b")),))
    work_alone(organisation, "p2", blocks[0])
    if late:
        work_alone(organisation, "p1", blocks[0])
    organisation.peers["p1"].hear(organisation.peers["p2"].answer(Position(1, 0)))
    with monkeypatch.context() as patched, pytest.raises(TypeError):
        patched.setattr(organisation.peers["p1"].store.table, "write", None)
        work_alone(organisation, "p1", blocks[0])
    work_alone(organisation, "p1", *blocks)
    organisation.restart("p1")
    assert run(organisation, *blocks) == [[Code.VALID], [Code.VALID]]
    assert organisation.state().get(A).version == (1, 0)


def test_a_vote_does_not_spell_out_a_policy_that_repeats_a_long_principal():
    def failure(repeats):
        policy = OutOf(1, (SignedBy(principal := Individual(b"x" * 10_000)),) * repeats)
        return Failure(Code.ENDORSEMENT_POLICY_FAILURE, UnmetPolicy("cc", A, "key", policy, (principal,), (), ()))

    assert abridged(failure(2)) == failure(2)
    assert len(msgpack.encode(abridged(failure(2500)))) < 1000


def test_deferred_transactions_and_votes_outlive_the_process(tmp_path):
    def started():
        tables = {name: LevelDbTable(tmp_path / name) for name in DIRECTORY}
        disks = {name: SparseStore(table) for name, table in tables.items()}
        for name, disk in disks.items():
            if not disk.height:
                disk.adopt(DIRECTORY[name], 1, genesis().entries(), ())
        return Organisation(disks, partial(SparsePeer, codec=SymbolicCodec())), tables.values()

    block = Block(1, (put("x", A, D), put("y", A, reads=[Read(A, None)])))
    organisation, tables = started()
    work_alone(organisation, "p2", block)
    vote = organisation.peers["p2"].answer(Position(1, 0))
    organisation.peers["p1"].hear(vote)
    work_alone(organisation, "p1", block)
    for table in tables:
        table.close()

    organisation, tables = started()
    assert [peer.codes(1)[0] for peer in organisation.peers.values()] == [Code.VALID, None]
    work_alone(organisation, "p2")
    organisation.peers["p2"].hear(*organisation.answers("p2", "p1"))
    work_alone(organisation, "p2")
    assert organisation.assemble(block).codes == [Code.VALID, Code.MVCC_READ_CONFLICT]


def test_disks_of_format_1_open_and_finish_the_ledger():
    """The sample is two peers' tables part of the way through the shipped ledger, with transactions deferred."""
    sample = msgpack.decode(lzma.decompress(Path(__file__).with_name("sparse-disks-1.xz").read_bytes()))
    disks = {}
    for name, rows in sample.items():
        (table := MemoryTable()).write(rows)
        disks[name] = SparseStore(table)
    assert any(disk.open_blocks() for disk in disks.values())

    codec = FabricCodec()
    records = records_in(LEDGER)
    organisation = Organisation(disks, partial(SparsePeer, codec=codec))
    run(organisation, *(record.block for record in records[organisation.decided :]))
    assert all(bytes(organisation.assemble(record.block).codes) == record.codes for record in records)


def test_another_kind_of_database_is_not_taken_for_a_peers(tmp_path):
    LevelDbStore(tmp_path).close()
    with pytest.raises(InputError, match=f"{tmp_path}: not an eovkit database of the format 'sparse 1'"):
        SparseStore(LevelDbTable(tmp_path))


# The command


def test_an_audit_reports_each_peers_share(eovkit):
    run = eovkit("audit", LEDGER, "--engine", "SPARSE", "--peers", 2, "--json")
    assert (run.status, [peer["contracts"] for peer in run.json["peers"]]) == (
        0,
        [["ccor"], ["cc2of3", "ccand", "ccref"]],
    )
    assert sum(peer["transactions"] for peer in run.json["peers"]) > run.json["transaction_count"]
    assert "Some peer deferred" in eovkit("audit", LEDGER, "--peers", 1).out


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--peers", 0], "from 1 to 32 sparse peers, not 0"),
        (["--peers", 10**6], "from 1 to 32"),
        (["--engine", "serial", "--peers", 2], "--peers is for the sparse engine"),
    ],
)
def test_an_unusable_number_of_peers(eovkit, options, says):
    run = eovkit("audit", LEDGER, *options)
    assert (run.status, says in run.err) == (2, True)
