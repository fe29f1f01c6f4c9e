"""CouchDB's write rules. The recorded peers, one with each database, part at 8:0, 9:0 and 11:0."""

import pytest
from fabric_protos.ledger.rwset import rwset_pb2
from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2

from eovkit.api import audit_ledger, explain
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Read
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.envelopes.couchdb import refusal_of
from eovkit.wire.envelopes.rwsets import decode_rwset
from ledger_files import founded, save, unpacked_operation, with_slot

ENGINES = pytest.mark.parametrize("engine", ["serial", "pipelined", "sparse"])
KEY, HIDDEN = Key("cc", "", b"k"), Key("cc", "", b"_k")


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    network = unpacked_operation("writeset", tmp_path_factory.mktemp("writeset"))
    return {
        "CouchDB": network / "p0o1/blocks/blockfile_000000",
        "LevelDB": network / "p1o1/blocks/blockfile_000000",
    }


@ENGINES
@pytest.mark.parametrize(("kind", "refused"), [("CouchDB", 3), ("LevelDB", 0)])
def test_both_real_peers_agree_with_the_rules(peers, engine, kind, refused):
    report = audit_ledger(peers[kind], engine=engine)
    assert (report.agrees, report.compared_hashes, report.counts["INVALID_WRITESET"]) == (True, 12, refused)
    assert (report.database.kind, report.database.shown_by) == (kind, Position(8, 0))


@pytest.mark.parametrize("first_block", [0, 5])
@pytest.mark.parametrize("number", [8, 9, 11])
@pytest.mark.parametrize(("kind", "code"), [("CouchDB", Code.VALID), ("LevelDB", Code.INVALID_WRITESET)])
def test_one_code_of_the_other_database_is_found_and_no_other_is_blamed(
    peers, tmp_path, kind, code, number, first_block
):
    blocks = list(read_blocks(peers[kind]))
    blocks[number] = with_slot(blocks[number], 2, bytes([code]))
    report = audit_ledger(save(tmp_path / "ledger", blocks[first_block:]))
    assert (report.findings[0].kind, report.findings[0].block) == ("code", number)
    # A stretch follows the recorded codes, so there a reader of the disputed write is a finding too.
    assert first_block or {one.block for one in report.findings} == {number}
    assert f"the peer has {kind}" in report.findings[0].message


def test_the_refused_key_and_field_are_explained(peers):
    assert "starts with an underscore" in explain(peers["CouchDB"], "8:0")[0].cause.summary
    assert "the JSON field _rev" in explain(peers["CouchDB"], "11:0")[0].cause.summary


def test_an_orderers_copy_says_which_database_was_assumed(eovkit, peers, tmp_path):
    blocks = [with_slot(with_slot(block, 2, b""), 4, b"") for block in read_blocks(peers["CouchDB"])]
    assert (
        "LevelDB is assumed. CouchDB would refuse 3 transactions"
        in eovkit("audit", save(tmp_path / "ledger", blocks)).out
    )


@ENGINES
def test_writes_are_checked_after_policies_and_ids_and_before_reads(tmp_path, engine):
    forge, ledger = founded("cc")
    stale = forge.invoke("cc", [Read(KEY, Position(1, 0))], {HIDDEN: b""})
    unendorsed = forge.invoke("cc", writes={HIDDEN: b"v"}, endorsers=[])
    codes = [Code.ENDORSEMENT_POLICY_FAILURE, Code.INVALID_WRITESET, Code.DUPLICATE_TXID]
    report = audit_ledger(
        save(tmp_path / "ledger", [*ledger, forge.block(unendorsed, stale, stale, codes=codes)]), engine=engine
    )
    assert (report.agrees, report.compared_codes) == (True, 3)


@pytest.mark.parametrize(
    ("value", "field"),
    [
        (b' {"a": [1.5e3, {}], "_": null}\n', "_"),
        (b'{"~version": 1}', "~version"),
        (b'{"\\u005Fid": "\xff\\ud800"}', "_id"),
        pytest.param(b'{"_a": ' + b"[" * 9999 + b"]" * 9999 + b"}", "_a", id="deep"),
        pytest.param(b'{"_a": ' + b"[" * 10000 + b"]" * 10000 + b"}", None, id="too deep"),
        (b'{"~versions": 1, "a": "_b", "c": {"_d": 1}}', None),
        (b'[{"_a": 1}]', None),
        (b'{"_a": 1e999}', None),
        (b'{"_a": NaN}', None),
        (b'{"_a": 1,}', None),
        (b'{"_a": 1} {}', None),
        (b'{"_a": "\n"}', None),
    ],
)
def test_a_value_is_refused_only_if_go_reads_it_as_an_object_with_a_reserved_field(value, field):
    refusal = refusal_of(KEY, value)
    assert (refusal and refusal.field) == field


@pytest.mark.parametrize(
    ("listed", "is_refused"),
    [
        ({"writes": [{"key": "", "value": b"v"}]}, True),
        ({"writes": [{"key": "k", "value": b'{"_a": 1}', "is_delete": True}]}, True),
        ({"writes": [{"key": "k", "value": b'{"_a": 1}'}, {"key": "k", "value": b"v"}]}, True),
        ({"metadata_writes": [{"key": "_k"}], "reads": [{"key": "_k"}]}, False),
    ],
)
def test_every_listed_write_is_checked_and_nothing_else(listed, is_refused):
    part = {"namespace": "cc", "rwset": kv_rwset_pb2.KVRWSet(**listed).SerializeToString()}
    rwset = decode_rwset(rwset_pb2.TxReadWriteSet(ns_rwset=[part]).SerializeToString())
    assert bool(rwset.refused_write) == is_refused
