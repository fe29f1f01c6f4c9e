"""Audits that start from a Fabric snapshot. The peer p1o2 joined from the one that p1o1 took at block 77."""

import json
import tarfile
from pathlib import Path

import pytest

from eovkit.api import audit_ledger
from eovkit.checking.files import LEDGER
from eovkit.ledger.codes import Code
from eovkit.wire.blocks.files import read_blocks
from ledger_files import save, unpacked_operation, with_slot

LINK = "bootstrappingSnapshot.info"


@pytest.fixture
def peer(tmp_path):
    return unpacked_operation("joined", tmp_path) / "p1o2/blocks"


@pytest.fixture
def snapshot(peer):
    return peer.parents[1] / "p1o1/snapshots/77"


def flip(path: Path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_a_joined_peer_has_fabrics_codes_and_commit_hashes(eovkit, peer, snapshot, engine):
    run = eovkit("audit", peer, "--snapshot", snapshot, "--engine", engine, "--json")
    recorded = [block.recorded_commit_hash().hex() for block in read_blocks(peer / "blockfile_000000")]
    assert [block["commit_hash"] for block in run.json["blocks"]] == recorded
    assert (run.status, run.json["compared_codes"], run.json["signed_blocks"]) == (0, 34, 30)
    assert (run.json["snapshot"]["last_block"], run.json["checked_links"]) == (77, 1)


def test_a_code_that_only_the_snapshot_contradicts_is_found(peer, snapshot):
    blocks = list(read_blocks(peer / "blockfile_000000"))
    place = next(place for place, block in enumerate(blocks) if Code.DUPLICATE_TXID in block.recorded_codes())
    blocks[place] = with_slot(blocks[place], 2, bytes(len(blocks[place].envelopes)))
    finding = audit_ledger(save(peer / "blockfile_000000", blocks), snapshot=snapshot).findings[0]
    assert (finding.kind, finding.block) == ("code", blocks[place].number)
    assert "a transaction before the snapshot used its id first" in finding.message


def test_diff_rules_on_joined_peers_only_with_the_snapshot(eovkit, peer, snapshot, tmp_path):
    blocks = list(read_blocks(peer / "blockfile_000000"))
    blocks[0] = with_slot(blocks[0], 4, blocks[1].slot(4))
    arguments = "diff", save(tmp_path / "altered", blocks), peer, "--json"
    assert eovkit(*arguments).json["fork"]["follows_rules"] is None
    assert eovkit(*arguments, "--snapshot", snapshot).json["fork"]["follows_rules"] == "B"


def test_explain_claims_nothing_of_a_transaction_before_the_snapshot(eovkit, peer, snapshot):
    assert "77:0, from before the snapshot" in eovkit("explain", peer, "78:0", "--snapshot", snapshot).out
    assert "No. Look at the first use" in eovkit("explain", peer, "79:0", "--snapshot", snapshot).out


def test_without_its_snapshot_a_joined_peer_is_told_to_give_it(eovkit, peer):
    run = eovkit("audit", peer)
    assert (run.status, "--snapshot" in run.out) == (2, True)


def test_a_damaged_snapshot_is_a_finding_and_is_not_used(eovkit, peer, snapshot):
    flip(snapshot / "public_state.data", -9)
    run = eovkit("audit", peer, "--snapshot", snapshot, "--json")
    assert (run.status, run.json["judged_blocks"], run.json["snapshot"]) == (1, 0, None)
    assert "public_state.data: it hashes to" in run.json["findings"][0]["message"]


def test_a_wrong_commit_hash_in_the_snapshot_shows_in_the_next_block(peer, snapshot):
    path = snapshot / "_snapshot_additional_metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"last_block_commit_hash": "00" * 32}))
    findings = audit_ledger(peer, snapshot=snapshot).findings
    assert [(one.kind, one.block) for one in findings] == [("commit-hash", 78)]


def test_an_index_notices_another_commit_hash_in_its_snapshot(eovkit, peer, snapshot, tmp_path):
    command = ["audit", peer, "--snapshot", snapshot, "--index", tmp_path / "index"]
    assert eovkit(*command).status == eovkit(*command).status == 0
    path = snapshot / "_snapshot_additional_metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"last_block_commit_hash": "00" * 32}))
    run = eovkit(*command)
    assert (run.status, "One of the two was altered" in run.err) == (2, True)


@pytest.mark.parametrize("last", [9, 14])
def test_a_snapshot_that_is_too_late_to_start_from_is_called_so(eovkit, tmp_path, last):
    tampered = LEDGER.parents[1] / "tampered"
    stretch = save(tmp_path / "stretch", list(read_blocks(tampered / "org1-blocks.xz"))[5 : last + 1])
    run = eovkit("audit", stretch, "--snapshot", tampered / "org2-snapshot")
    assert (run.status, "this one with `audit --state`" in run.out) == (2, True)


@pytest.mark.parametrize(
    ("offset", "needs_snapshot"),
    [(1, False), (2, False), (10, False), (-1, True)],
    ids=["number", "tag", "hash", "previous hash"],
)
def test_an_altered_link_is_a_finding(peer, snapshot, offset, needs_snapshot):
    flip(peer / LINK, offset)
    report = audit_ledger(peer, snapshot=snapshot if needs_snapshot else None)
    assert ([LINK in one.message for one in report.findings], report.checked_links) == ([True], 0)


def test_a_snapshot_that_cannot_serve_is_refused(eovkit, peer, snapshot, tmp_path):
    later = save(tmp_path / "later", list(read_blocks(peer / "blockfile_000000"))[2:])
    for arguments, cause in [
        ([LEDGER], "is a snapshot of the channel prod"),
        ([later], "ends with block 77, and the ledger starts at block 80"),
        ([peer, "--engine", "sparse"], "cannot use the sparse engine"),
    ]:
        run = eovkit("audit", *arguments, "--snapshot", snapshot)
        assert (run.status, cause in run.err) == (2, True)


def test_blocks_before_the_snapshot_are_judged_too(more_ledgers, tmp_path):
    """The snapshot is a CouchDB peer's, and the commit hashes are from the log of the peer that is audited."""
    with tarfile.open(more_ledgers / "operations/snapshot-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    network, blocks = tmp_path / "snapshot-1", []
    report = audit_ledger(network / "p1o1/blocks", snapshot=network / "p0o1/snapshots/77", on_block=blocks.append)
    logged = json.loads((network / "answers.json").read_text())["p1o1"]["commit_hashes_from_peer_log"]
    assert ({str(block.number): block.commit_hash for block in blocks}, report.agrees) == (logged, True)

    short = save(tmp_path / "short", list(read_blocks(network / "p1o1/blocks/blockfile_000000"))[:9])
    report = audit_ledger(short, snapshot=network / "p0o1/snapshots/77")
    assert ["block 77, and the ledger ends at block 8," in one.reason for one in report.unread] == [True]
