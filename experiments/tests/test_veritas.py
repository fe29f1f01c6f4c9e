"""Veritas without its engines: the tree, the oracle, approval, and Verify."""

from hashlib import sha256
from threading import Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eovkit.hybrids.layout import Design, Layout
from eovkit.hybrids.rpc import server_of
from eovkit.hybrids.values import Row, Status, User
from eovkit.hybrids.veritas import merkle
from eovkit.hybrids.veritas.approval import Approval, Block, Vote
from eovkit.hybrids.veritas.client import Veritas
from eovkit.hybrids.veritas.oracle import LEASE, Oracle
from eovkit.hybrids.veritas.replica import Decision, Proposal, Replica
from eovkit.hybrids.veritas.tables import SqlTables
from eovkit.hybrids.veritas.tendermint import Application

keys = st.text("abc", max_size=3)
batches = st.lists(st.dictionaries(keys, st.binary(max_size=2), max_size=8), max_size=4)
USER = User()


def root_by_definition(contents, prefix=""):
    paths = {sha256(key.encode()).digest(): content for key, content in contents.items()}
    below = [
        path + content for path, content in paths.items() if f"{int.from_bytes(path):0256b}".startswith(prefix)
    ]
    if len(below) < 2:
        return sha256(b"\0" + below[0]).digest() if below else bytes(32)
    return sha256(b"\1" + b"".join(root_by_definition(contents, prefix + bit) for bit in "01")).digest()


@given(batches, keys)
def test_the_tree_proves_what_it_holds_and_nothing_else(batches, key):
    tree, contents = None, {}
    for batch in batches:
        tree, contents = merkle.updated(tree, batch), contents | batch
    root, proof = root_by_definition(contents), merkle.prove(tree, key)
    assert merkle.root_of(tree) == root == merkle.implied_root(key, contents.get(key), proof)
    for lie in {None, b"lie", *contents.values()} - {contents.get(key)}:
        assert merkle.implied_root(key, lie, proof) != root


def test_a_key_is_not_its_own_neighbour():
    tree = merkle.updated(None, {"a": b"1", "b": b"2"})
    path = sha256(b"a").digest()
    for neighbour in [(path, b"1"), (b"\0" + path, b"1")]:
        assert merkle.implied_root("a", None, merkle.Proof(merkle.prove(tree, "a").siblings, neighbour)) is None


@pytest.mark.parametrize("taken", [1, LEASE, LEASE + 1])
@pytest.mark.parametrize("torn", ["", "\n", "\n3"])
def test_no_timestamp_comes_twice_after_a_crash(tmp_path, taken, torn):
    oracle = Oracle(log := tmp_path / "bounds")
    stamps = [oracle.timestamp() for _ in range(taken)]
    log.write_text(log.read_text() + torn)
    stamps += [Oracle(log).timestamp() for _ in range(2)]
    assert stamps == sorted(set(stamps))


def approval(index=1):
    """Of three nodes. The key k has version 5."""
    return Approval(index, 3, lambda keys: {key: Row("", 5) if key == "k" else Row() for key in keys})


def block(*proposals):
    return Block(
        0, [USER.sign(Proposal(stamp, reads, dict.fromkeys(writes, ""))) for stamp, reads, writes in proposals]
    )


@pytest.mark.parametrize(
    ("proposals", "approved"),
    [
        ([(9, {"k": 5, "new": 0}, "k")], [True]),
        ([(9, {"k": 4}, "x")], [False]),
        ([(4, {}, "k")], [False]),
        ([(8, {}, "k"), (9, {"k": 5}, "x")], [True, False]),
        ([(9, {}, "k"), (8, {}, "k")], [True, False]),
        ([(8, {"k": 4}, "k"), (9, {"k": 5}, "k")], [False, True]),
    ],
)
def test_a_node_approves_current_reads_and_newer_writes(proposals, approved):
    assert approval().check(0, block(*proposals)).approved == approved
    node = approval()
    assert [node.check(offset, block(one)).approved[0] for offset, one in enumerate(proposals)] == approved


def test_blocks_wait_their_turn_and_for_every_vote_and_one_veto_aborts():
    node = approval(index=0)
    assert [node.check(0, block((7, {}, "a"), (8, {}, "b"))), node.check(1, block((9, {}, "c")))] == [None, None]
    for vote in [Vote(1, 1, [True]), Vote(1, 2, [True]), Vote(0, 1, [True, False]), Vote(0, 1, [True, True])]:
        node.count(vote)
        assert list(node.decided()) == []
    node.count(Vote(0, 2, [True, True]))
    codes = [(offset, [one.code for one in decisions]) for offset, decisions in node.decided()]
    assert codes == [(0, ["VALID", "MVCC_CONFLICT"]), (1, ["VALID"])]


def replica_of(path, *blocks):
    replica = Replica(SqlTables(path))
    for decisions in blocks:
        replica.commit(replica.prepare(decisions, cursor=10 * replica.last.height))
    return replica


def test_a_copy_changes_nothing_even_after_a_restart(tmp_path):
    first, second = Decision("1", "VALID", 1, {"k": "old"}), Decision("2", "VALID", 2, {"k": "new"})
    root = replica_of(tmp_path / "db", [first], [second, first]).last.root
    replica = replica_of(tmp_path / "db", [first])
    assert (replica.get("k"), replica.last.root, replica.last.cursor) == (Row("new", 2), root, 20)
    assert [replica.waiters.query(tx_id, 0) for tx_id in "13"] == [Status("1", "VALID", (1, 0)), Status("3")]


def test_tendermint_applies_only_what_is_signed_and_only_at_the_commit(tmp_path):
    replica = replica_of(tmp_path / "db")
    application, good = Application(replica, 100), USER.sign(Proposal(1, {}, {"k": "signed"})).encoded
    application.finalize(1, [good, b"\xff", good.replace(b"signed", b"forged")])
    assert replica.get("k") == Row()
    application.commit()
    assert replica.get("k").value == "signed"


def test_a_node_that_forges_its_whole_ledger_is_outvoted(tmp_path):
    values = ["forged", "true", "true", "true"]
    replicas = [replica_of(tmp_path / str(n), [Decision("1", "VALID", 1, {"k": v})]) for n, v in enumerate(values)]
    servers = [server_of(0, *replica.methods) for replica in replicas]
    for server in servers:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    ports = {f"node{n}": server.server_address[1] for n, server in enumerate(servers)}
    store = Veritas(Layout(Design("veritas-tendermint"), str(tmp_path), ports))
    assert [store.verify("k", node) for node in range(4)] == [False, True, True, True]
    store.close()
    for server in servers:
        server.shutdown()
        server.server_close()
