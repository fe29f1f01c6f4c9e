"""The worked examples of Thakkar and Natarajan, section 4: Tables 3 to 5, and Table 6."""

import pytest

from eovkit.areas.table import VARIANTS
from eovkit.areas.validation.replay import to_store
from eovkit.drivers.sparse import SparseScheduler
from eovkit.drivers.variant import REFERENCE
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key, Position
from eovkit.ledger.symbolic import CONFIG, GOOD, SymbolicCodec
from eovkit.ledger.transaction import Block, Read, Signature, Transaction
from eovkit.sparse.filters import Filter, directory_of, excerpt_of
from turbulence import organisation_of

INITIAL = Position(0, 0)
T1, T2, T3 = (Position(1, slot) for slot in range(3))
NAMES = {T1: "T1", T2: "T2", T3: "T3"}
HOLDERS = {"S1": "P1", "S2": "P2", "S3": "P3"}


def key(text):
    contract, name = text.split(".")
    return Key(contract, "", name.encode())


def transaction(name, reads, writes, deletes=""):
    signed = Signature(b"Org1", b"", GOOD)
    gets = tuple(Read(key(text), INITIAL) for text in reads.split())
    changes = {key(text): b"v" for text in writes.split()} | {key(text): b"" for text in deletes.split()}
    return Transaction(name, next(iter(changes)).namespace, signed, (signed,), gets, changes)


def peers_with(keys, listed, **options):
    values = {CONFIG: "Org1"} | {("_lifecycle", contract): "Org1" for contract in HOLDERS}
    values |= {tuple(text.split(".")): "v" for text in keys.split()}
    genesis = to_store(
        {name: {"version": INITIAL, "value": value, "policy": ""} for name, value in values.items()}
    )
    return organisation_of(directory_of(listed, "P1"), SymbolicCodec(), genesis, **options)


TABLE_3 = Block(
    1,
    (
        transaction("T1", "S1.k7", "S1.k7"),
        transaction("T2", "S2.k3", "S1.k4"),
        transaction("T3", "S1.k4 S2.k5 S3.k6", "S1.k4 S2.k3 S3.k6"),
    ),
)


@pytest.fixture
def organisation():
    """The peers of Table 4, with the block of Table 3 in their graphs."""
    built = peers_with("S1.k4 S1.k7 S2.k3 S2.k5 S3.k6", {peer: [contract] for contract, peer in HOLDERS.items()})
    for peer in built.peers.values():
        peer.deliver(excerpt_of(TABLE_3, peer.filter))
        while peer.can_extract():
            peer.extract()
    return built


def test_table_4_each_peer_holds_its_own_contract(organisation):
    held = {
        name: [one.name for one, _ in peer.store.entries() if one.namespace in HOLDERS]
        for name, peer in organisation.peers.items()
    }
    assert held == {"P1": [b"k4", b"k7"], "P2": [b"k3", b"k5"], "P3": [b"k6"]}


def test_each_graph_has_the_peers_own_transactions_and_keys(organisation):
    graphs = {name: (list(peer.graph.nodes), peer.graph.edges()) for name, peer in organisation.peers.items()}
    assert graphs == {
        "P1": ([T1, T2, T3], {(T3, T2, "rw"), (T3, T2, "ww")}),
        "P2": ([T2, T3], {(T3, T2, "wr")}),
        "P3": ([T3], set()),
    }


def test_table_5(organisation):
    peers, mail = organisation.peers, []

    def column(describe):
        return tuple(" ".join(describe(peer)) for peer in peers.values())

    def row():
        return {
            "workers": column(lambda peer: map(NAMES.get, peer.jobs)),
            "dirty": column(lambda peer: (one.name.decode() for one in peer.dirty)),
            "valid": column(lambda peer: (NAMES[at] for at, o in peer.results.items() if not o.verdict.code)),
            "invalid": column(lambda peer: (NAMES[at] for at, o in peer.results.items() if o.verdict.code)),
            "awaits": column(
                lambda peer: (
                    f"{NAMES[at]}:{','.join(sorted(map(HOLDERS.get, lacking)))}"
                    for at, lacking in peer.questions().items()
                )
            ),
        }

    def claim(*names):
        for name in names:
            for position in list(peers[name].graph.ready):
                peers[name].claim(position)

    def vote(*names):
        for name in names:
            for job in list(peers[name].jobs.values()):
                peers[name].read_dirty(job)
                peers[name].read_store(job)
                ballot = peers[name].examine(job)
                mail.extend(
                    (to, ballot.vote) for to in organisation.recipients(name, peers[name].vote(job, ballot))
                )

    def inform():
        while mail:
            recipient, sent = mail.pop()
            peers[recipient].hear(sent)

    def decide():
        for peer in peers.values():
            while peer.decidable:
                peer.decide(peer.decidable[0])

    none = ("", "", "")
    claim("P1", "P2", "P3")
    assert row() == {
        "workers": ("T1 T2", "T2", "T3"),
        "dirty": none,
        "valid": none,
        "invalid": none,
        "awaits": none,
    }

    vote("P1", "P2", "P3")
    decide()
    awaits = ("T2:P2", "T2:P1", "T3:P1,P2")
    assert row() == {
        "workers": none,
        "dirty": ("k7", "", ""),
        "valid": ("T1", "", ""),
        "invalid": none,
        "awaits": awaits,
    }

    inform()
    decide()
    claim("P1", "P2")
    vote("P1")
    # The paper has T3 invalid on P1 here, by fate. Ours has voted so, and waits: P2 may give another code.
    assert peers["P1"].ballots[T3].vote.read.code is Code.MVCC_READ_CONFLICT
    settled = {"dirty": ("k7 k4", "", ""), "valid": ("T1 T2", "T2", "")}
    assert row() == settled | {"workers": ("", "T3", ""), "invalid": none, "awaits": ("T3:P2", "", "T3:P1,P2")}

    vote("P2")
    inform()
    decide()
    assert row() == settled | {"workers": none, "invalid": ("T3", "T3", "T3"), "awaits": none}

    for peer in peers.values():
        peer.commit()
    valid, stale, foreign = Code.VALID, Code.MVCC_READ_CONFLICT, Code.NOT_VALIDATED
    codes = [peer.codes(1) for peer in peers.values()]
    assert codes == [[valid, valid, stale], [foreign, valid, stale], [foreign, foreign, stale]]


def test_a_block_commits_with_its_crossing_transaction_and_that_ones_dependant_deferred(organisation):
    peer = organisation.peers["P1"]
    for position in (T1, T2):
        peer.read_dirty(job := peer.claim(position))
        peer.read_store(job)
        peer.vote(job, peer.examine(job))
    peer.decide(T1)
    peer.commit()
    organisation.restart("P1")
    assert organisation.peers["P1"].codes(1) == [Code.VALID, None, None]
    assert list(organisation.peers["P1"].queue) == [T2, T3]


TABLE_6 = [
    Block(1, (transaction("a", "", "S1.k1"),)),
    Block(2, (transaction("b", "", "S1.k2"),)),
    Block(3, (transaction("c", "", "S1.k3"),)),
    Block(4, (transaction("d", "", "S1.k2", deletes="S1.k1"),)),
]


def copy_of_table_6(block, variant=REFERENCE):
    """The table counts each key's versions. k2 has its second from block 4."""
    organisation = peers_with("", {"P1": []}, peer=variant.sparse_peer)
    list(SparseScheduler(organisation, 0, 4).run(TABLE_6))
    entries = dict(variant.snapshot(organisation.peers["P1"].store, Filter.of("S1"), block + 1).entries())
    return {k.name.decode(): 1 + (e.version.block == 4) for k, e in entries.items() if k.namespace == "S1"}


def test_table_6_from_a_donor_that_has_committed_all_of_it():
    rows = [{"k1": 1}, {"k1": 1, "k2": 1}, {"k1": 1, "k2": 1, "k3": 1}, {"k2": 2, "k3": 1}]
    assert [copy_of_table_6(block) for block in (1, 2, 3, 4)] == rows


def test_the_printed_range_misses_k3():
    assert copy_of_table_6(3, VARIANTS["printed-range"]) == {"k1": 1, "k2": 1}
