"""Every file that holds a channel's blocks is read, or is named and changes the exit status."""

import base64
import bz2
import gzip
import json
import lzma
import os
import subprocess
import sys
import zipfile
from itertools import islice

import pytest
from msgspec.structs import replace

from eovkit.api import audit_ledger
from eovkit.checking.files import LEDGER
from eovkit.wire.blocks import message_of
from eovkit.wire.blocks.files import read_blocks
from ledger_files import commands_on, founded, save, save_fetched, stored, tar_of, with_slot, zip_of

BLOCKS = list(islice(read_blocks(LEDGER), 14))
CHAIN = "ledgersData/chains/chains/scripted"
AS_JSON = {"data": {"data": [{"payload": {"header": {"channel_header": {"channel_id": "scripted"}}}}]}}


def altered(block):
    return replace(block, envelopes=(block.envelopes[0][:-1] + b"\0", *block.envelopes[1:]))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def peer(blocks):
    return {f"{CHAIN}/blockfile_000000": stored(blocks[:7]), f"{CHAIN}/blockfile_000001": stored(blocks[7:])}


def with_tail(name, pack):
    return lambda blocks: {"blockfile_000000": stored(blocks[:7]), name: pack(stored(blocks[7:]))}


def fetched(*suffixes):
    return lambda blocks: {f"b{b.number}{suffixes[b.number % len(suffixes)]}": message_of(b) for b in blocks}


LAYOUTS = {
    "a gzip tail": with_tail("blockfile_000001.gz", gzip.compress),
    "a bzip2 tail": with_tail("blockfile_000001.BZ2", bz2.compress),
    "a tail under a false name": with_tail("notes.txt", lzma.compress),
    "a hidden tail": with_tail(".blockfile_000001.swp", bytes),
    "a tail in a folder below": with_tail("new/tail", bytes),
    "a tail packed twice": with_tail("tail", lambda data: gzip.compress(lzma.compress(data))),
    "a tail in a zip": with_tail("rest", lambda data: zip_of({"x": data})),
    "two xz streams": lambda b: {"a.xz": lzma.compress(stored(b[:7])) + bytes(8) + lzma.compress(stored(b[7:]))},
    "mixed suffixes": fetched(".block", ".pb", ".bin", "", ".json"),
    "fetched after stored": lambda blocks: {"blockfile_000000": stored(blocks[:7])} | fetched(".pb")(blocks[7:]),
    "far down": lambda blocks: {f"{'var/' * 30}{name}": data for name, data in peer(blocks).items()},
    "tar": lambda blocks: {"peer": tar_of(peer(blocks))},
    "tar.gz": lambda blocks: {"peer.tgz": tar_of(peer(blocks), gzip.compress)},
    "tar.xz": lambda blocks: {"peer.tar.xz": tar_of(peer(blocks), lzma.compress)},
    "zip": lambda blocks: {"peer.zip": zip_of(peer(blocks))},
    "tar.gz in a zip": lambda blocks: {"a.zip": zip_of({"b.tgz": tar_of(peer(blocks), gzip.compress)})},
    "a network": lambda blocks: {
        "scripted.block": message_of(blocks[0]),
        "orderer/blockfile_000000": stored(replace(block, metadata=block.metadata[:1]) for block in BLOCKS),
        "peer0/blockfile_000000": stored(BLOCKS[:9]),
        "peer1/blockfile_000000": stored(blocks),
    },
}


def laid_out(folder, files):
    """A lone file is named itself."""
    return write(folder, files) / (next(iter(files)) if len(files) == 1 else "")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_all_blocks_are_read_and_an_altered_last_one_is_found(tmp_path, layout):
    report = audit_ledger(laid_out(tmp_path / "sound", LAYOUTS[layout](BLOCKS)))
    assert (report.agrees, report.judged_blocks, report.compared_hashes) == (True, 14, 13)
    report = audit_ledger(laid_out(tmp_path / "altered", LAYOUTS[layout]([*BLOCKS[:13], altered(BLOCKS[13])])))
    assert (report.findings[0].block, "its data hash is" in report.findings[0].message) == (13, True)


def test_all_five_commands_read_an_archive(eovkit, tmp_path):
    archive = laid_out(tmp_path, LAYOUTS["tar.gz in a zip"](BLOCKS))
    for command in commands_on(archive, "13:0"):
        run = eovkit(*command)
        assert (run.status, "13" in run.out) == (0, True), command


def test_the_report_shows_the_hashes_that_fabric_gave_its_first_and_last_block(eovkit, tmp_path):
    expected = json.loads(lzma.decompress(LEDGER.with_name("expected.json.xz").read_bytes()))["blocks"]
    ledger, hashes = save(tmp_path / "blocks", BLOCKS), (expected[0]["header_hash"], expected[13]["header_hash"])
    report = eovkit("audit", ledger, "--json").json
    assert (report["first_hash"], report["last_hash"]) == hashes
    assert all(digest in eovkit("audit", ledger).out for digest in hashes)


def test_files_that_hold_no_blocks_change_nothing(tmp_path):
    others = {
        "README": b"a b " * 999,
        "peer.log.gz": gzip.compress(b"started\n" * 999),
        "tool.jar": zip_of({"A.class": b"\xca\xfe\xba\xbe"}),
        "update.pb": BLOCKS[5].envelopes[0],
        "wal/0.tmp": bytes(2**20),
        f"{CHAIN}/._blockfile_000000": b"\0\5\x16\7",
        f"{CHAIN}/blockfile_000002": b"",
    }
    write(tmp_path, peer(BLOCKS) | others)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to("nowhere")
    assert audit_ledger(tmp_path).agrees


def test_a_link_to_the_chain_on_another_disk_is_followed(tmp_path):
    write(tmp_path / "disk", peer(BLOCKS))
    save_fetched(write(tmp_path / "node", {"core.yaml": b""}) / "scripted.block", BLOCKS[0])
    (tmp_path / "node/data").symlink_to(tmp_path / "disk")
    assert audit_ledger(tmp_path / "node").last_block == 13


def test_a_ledger_may_come_through_a_pipe():
    command = [sys.executable, "-m", "eovkit.cli", "audit", "/dev/stdin", "--json"]
    run = subprocess.run(command, input=tar_of(peer(BLOCKS), gzip.compress), capture_output=True, check=True)
    assert json.loads(run.stdout)["judged_blocks"] == 14


SECOND_COPIES = {
    "hold different blocks": altered,
    "MVCC_READ_CONFLICT in": lambda block: with_slot(block, 2, b"\x0b"),
    "record different commit hashes": lambda block: with_slot(block, 4, b"\x0a\x01x"),
    "its orderers' signatures do not meet": lambda block: with_slot(block, 0, b""),
    "it records no codes and no commit hash": lambda block: replace(block, metadata=block.metadata[:1]),
}


@pytest.mark.parametrize("says", SECOND_COPIES)
@pytest.mark.parametrize("node", ["a", "z"])
def test_a_flaw_in_any_one_node_is_found_and_its_file_named(eovkit, tmp_path, says, node):
    save(tmp_path / "m/blockfile_000000", BLOCKS)
    save(tmp_path / node / "blockfile_000000", BLOCKS[:9])
    flawed = save(tmp_path / node / "blockfile_000001", [SECOND_COPIES[says](BLOCKS[9]), *BLOCKS[10:]])
    run = eovkit("audit", tmp_path, "--json")
    named = [one["message"] for one in run.json["findings"] if one["block"] == 9 and str(flawed) in one["message"]]
    assert (run.status, any(says in message for message in named)) == (1, True)


def test_two_different_copies_of_a_fetched_block_fail_every_command(eovkit, tmp_path):
    write(tmp_path, fetched(".block")(BLOCKS) | {"a2.block": message_of(altered(BLOCKS[2]))})
    assert [eovkit(*command).status for command in commands_on(tmp_path, "13:0")] == [1, 1, 1, 1, 2]
    assert audit_ledger(tmp_path).finding_counts == {"chain": 1}  # it went on with the sound copy


def test_one_node_does_not_fill_the_gap_in_another(eovkit, tmp_path):
    files = {"a/blockfile_000000": BLOCKS, "b/blockfile_000000": BLOCKS[:4], "b/blockfile_000002": BLOCKS[9:]}
    run = eovkit("audit", write(tmp_path, {name: stored(blocks) for name, blocks in files.items()}))
    assert run.status == 2
    assert f"{tmp_path / 'b'}: no file there holds block 4" in run.out


def damaged_at(data, offset):
    return data[:offset] + bytes(byte ^ 0x55 for byte in data[offset : offset + 8]) + data[offset + 8 :]


TAIL, LAST = stored(BLOCKS[13:]), message_of(BLOCKS[13])
TWO_MEMBERS = tar_of({"a": bytes(512), "b": TAIL})
UNREADABLE_TAILS = {
    "13.json": json.dumps(AS_JSON, indent="\t").encode(),
    "13-from-powershell.txt": json.dumps(AS_JSON, indent=2).encode("utf-16"),
    "13.hex": LAST.hex().encode(),
    "13.b64": base64.encodebytes(LAST),
    "tail.zst": b"\x28\xb5\x2f\xfd" + TAIL,
    "tail.zip": zip_of({"tail": TAIL}, zipfile.ZIP_BZIP2),
    "damaged-magic.tgz": damaged_at(tar_of({"tail": TAIL}, gzip.compress), 0),
    "damaged-header.tar": damaged_at(TWO_MEMBERS, 1024),
    "cut-between-members.tar": TWO_MEMBERS[:1024],
    "cut.zip": zip_of({"tail": TAIL})[:-30],
    "cut.gz": gzip.compress(TAIL)[:300],
    "second-stream.xz": lzma.compress(stored(BLOCKS[12:13])) + damaged_at(lzma.compress(TAIL), 0),
    "second-stream.bz2": bz2.compress(stored(BLOCKS[12:13])) + TAIL,
    "blockfile_000001": bytes(4096) + TAIL,
    "cut": TAIL[:500],
    "damaged-start": damaged_at(TAIL, 0),
    "b13.pb": b"Error: can't read the block: &{NOT_FOUND}\n",
    "b13.PB.gz": gzip.compress(b""),
}


@pytest.mark.parametrize("name", UNREADABLE_TAILS)
def test_what_holds_blocks_and_cannot_be_read_is_named_by_every_command(eovkit, tmp_path, name):
    write(tmp_path, fetched(".pb")(BLOCKS[:13]) | {name: UNREADABLE_TAILS[name]})
    for command in commands_on(tmp_path, "12:0"):
        run = eovkit(*command)
        assert (run.status in (1, 2), str(tmp_path / name) in run.out) == (True, True), command
    assert not eovkit("audit", tmp_path, "--json").json["agrees"]


def test_another_channel_is_left_out_with_its_damage_but_not_by_its_claim_alone(tmp_path):
    _, other = founded("cc")
    forged = {"ledgersData/chains/chains/forged/blockfile_000000": stored(other)}
    write(tmp_path, peer(BLOCKS) | forged | {"ledgersData/chains/chains/third/blockfile_000000": b"\1\2\3"})
    assert audit_ledger(tmp_path, channel="scripted").agrees
    write(tmp_path, {f"{CHAIN}/blockfile_000001": stored(BLOCKS[7:]).replace(b"scripted", b"scriptee", 1)})
    assert audit_ledger(tmp_path, channel="scripted").findings[0].block == 7


def test_an_archive_writes_nothing_outside_the_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(write(tmp_path / "scratch", {"keep": b""})))
    names = ["../../escaped", str(tmp_path / "absolute")]
    members = dict(zip(names, peer(BLOCKS).values(), strict=True))
    for name, content in {"a.tar": tar_of(members), "a.zip": zip_of(members)}.items():
        assert audit_ledger(write(tmp_path, {name: content}) / name).judged_blocks == 14
    assert {path.name for path in tmp_path.rglob("*")} == {"scratch", "keep", "a.tar", "a.zip"}


def test_a_block_as_json_is_called_so_with_the_way_to_a_real_one(eovkit, tmp_path):
    (path := tmp_path / "block.json").write_text(json.dumps(AS_JSON), encoding="utf-8-sig")
    for command in commands_on(path, "0:0"):
        run = eovkit(*command)
        assert (run.status, "a block as JSON" in run.err, "peer channel fetch" in run.err) == (2, True, True)


def test_an_id_without_its_block_gets_advice(eovkit, tmp_path):
    assert "GetBlockByTxID" in eovkit("explain", "ab" * 32).err
    assert "may never have been ordered" in eovkit("explain", save(tmp_path / "a", BLOCKS), "ab" * 32).err


@pytest.mark.parametrize("numbers", [[0, 1, 2, 3, 3], [3, 1], [0, 1, 3, 2, 1, 3]])
def test_blocks_out_of_order_fail_every_command(eovkit, tmp_path, numbers):
    ledger = save(tmp_path / "blocks", [BLOCKS[number] for number in numbers])
    assert [eovkit(*command).status for command in commands_on(ledger, "9:0")] == [1, 2, 1, 1, 2]
    assert eovkit("explain", ledger, "1:0").status in (1, 2)


@pytest.mark.parametrize(("name", "blocks"), [("fetched-pb", 10), ("v20-ledgersData.zip", 20)])
def test_other_projects_ledgers_as_they_are_published(more_ledgers, name, blocks):
    report = audit_ledger(more_ledgers / "public" / name)
    assert (report.agrees, report.judged_blocks) == (True, blocks)
