"""An orderer's files: Fabric's own bytes, and what a crash or a bad disk leaves of them."""

import json
from itertools import accumulate, product
from pathlib import Path

import pytest
from fabric_protos.common import common_pb2
from msgspec.structs import replace

from eovkit.checking.files import LEDGER
from eovkit.forensics.audit import audit_ledger
from eovkit.ledger.errors import InputError, StepError
from eovkit.ordering.blocks import BatchSize, Change, CutBlock, Envelope, LogEntry, Message, Settings, Snapshot
from eovkit.ordering.orderer import Orderer
from eovkit.storage import block_store
from eovkit.storage.block_store import BlockStore
from eovkit.storage.files import DurableFiles
from eovkit.storage.orderer_disk import MAGIC, FolderDisk, RaftLogFile
from eovkit.suite.forge import Forge
from eovkit.suite.pki import Org
from eovkit.wire.blocks import record_of
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.ordering import BEFORE_GENESIS, block_hash, signed_block, stored_block, submitted_envelope
from eovkit.wire.protobuf import bytes_field

REAL = list(read_blocks(LEDGER.with_name("orderer-blockfile_000000.xz")))
FORGE = Forge([Org("Org1")])


class Unsynced(DurableFiles):
    def sync(self, descriptor):
        pass


def settle(orderer):
    while orderer.committable():
        orderer.advance_commit()
    while orderer.can_write_block():
        orderer.write_block()
    if orderer.can_start_cutting():
        orderer.start_cutting()


def lone_leader(folder, genesis, files=None):
    disk = FolderDisk(folder, genesis, FORGE.orderer, files)
    orderer = Orderer(disk.block(0).block.settings.consenters[0], disk, block_hash)
    for step in (orderer.timeout, orderer.campaign, orderer.lead):
        step()
    settle(orderer)
    return orderer


def test_an_orderer_cuts_the_real_chain_again_by_count_and_size(tmp_path):
    (scenario,) = [
        one for one in json.loads(LEDGER.with_name("scenarios.json").read_text()) if "cutter" in one["name"]
    ]
    first = min(tx["block"] for tx in scenario["txs"])
    orderer = lone_leader(tmp_path, REAL[0], Unsynced())
    for real in REAL[1:]:
        for envelope in real.envelopes:
            orderer.submit(submitted_envelope(envelope))
            settle(orderer)
        # The scenario's envelopes came back to back, so only its last block was cut by the timer.
        if orderer.timer_runs() and not first <= real.number < REAL[-1].number:
            orderer.cut_on_timeout()
            settle(orderer)

    ours = list(read_blocks(tmp_path / "blockfile_000000"))
    assert [len(block.envelopes) for block in ours[first:]] == [3, 1, 1, 2, 2]
    assert [replace(block, metadata=()) for block in ours] == [replace(block, metadata=()) for block in REAL]


def test_a_blocks_metadata_is_fabrics_but_for_the_signature():
    def unsigned(raw):
        return replace(raw, metadata=(common_pb2.Metadata.FromString(raw.metadata[0]).value, *raw.metadata[1:]))

    lineage = BEFORE_GENESIS.after(stored_block(REAL[0]).block)
    for real in REAL[1:]:
        lineage = lineage.after(stored_block(real).block)
        assert unsigned(signed_block(stored_block(real), lineage, FORGE.orderer)) == unsigned(real)


def test_consenters_keep_their_numbers_and_none_is_used_again():
    lineage = BEFORE_GENESIS
    for number, names in enumerate(["ab", "b", "ba"]):
        config = Envelope(b"", 0, Settings(tuple(names), BatchSize(1, 1, 1)))
        lineage = lineage.after(CutBlock(number, b"", (config,)))
    assert (lineage.last_config, lineage.consenter_ids, lineage.next_id) == (2, {"b": 2, "a": 3}, 4)


def test_audit_accepts_an_orderers_folder_across_files_and_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(block_store, "MAX_FILE_BYTES", 10_000)
    forge = Forge([Org("Org1")])
    forge.orderer_org, forge.orderer = FORGE.orderer_org, FORGE.orderer
    genesis = forge.block(forge.config())
    for _ in range(2):
        orderer = lone_leader(tmp_path, genesis)
        for _ in range(20):
            orderer.submit(submitted_envelope(forge.invoke("cc")))
        settle(orderer)
    report = audit_ledger(tmp_path)
    assert (report.agrees, report.signed_blocks, report.transaction_count) == (True, 4, 41)
    assert (tmp_path / "blockfile_000004").exists()
    with pytest.raises(InputError, match="another genesis block"):
        FolderDisk(tmp_path, REAL[0], FORGE.orderer)


def test_an_orderer_refuses_oversized_and_malformed_envelopes_and_a_swap_of_consenters(tmp_path):
    orderer = lone_leader(tmp_path, REAL[0])
    with pytest.raises(StepError, match="10485761 bytes, and the limit is 10485760"):
        orderer.submit(Envelope(b"", 10 * 2**20 + 1))
    with pytest.raises(StepError, match="only one consenter"):
        orderer.submit(Envelope(b"", 1, Settings(("another:1",), BatchSize(1, 1, 1), sequence=1)))
    for data in (REAL[1].envelopes[0] + b"\x1a\x02x", b"\x0a\x01\xff\x12\x01s"):
        with pytest.raises(InputError, match=r"trailing bytes|malformed"):
            submitted_envelope(data)


def test_an_orderer_stores_an_envelope_as_go_would_write_it_again():
    plain = REAL[1].envelopes[0]
    stored = submitted_envelope(b"\x9a\x00\x81\x00x" + b"\x12\x01s" + plain)
    assert (stored.data, stored.size) == (plain + b"\x1a\x81\x00x", submitted_envelope(plain).size)
    assert submitted_envelope(plain + bytes_field(3, bytes(10**6))).size > 10**6 // 2


CHANGES = [Change(term, "a", term - 1, term, (LogEntry(term, None),)) for term in (1, 2, 3)]
BLOCKS = [replace(FORGE.block(bytes([number]) * 150), metadata=(b"m",)) for number in range(3)]


def written_log(path):
    log, ends = RaftLogFile(path, Unsynced()), []
    log.read()
    for change in CHANGES:
        log.write(change)
        ends.append(path.stat().st_size)
    return log, path.read_bytes(), ends


def test_the_log_cut_at_any_byte_reopens_at_its_last_whole_record(tmp_path):
    log, data, ends = written_log(tmp_path / "raft.log")
    for size in range(len(data) + 1):
        log.path.write_bytes(data[:size])
        whole = CHANGES[: sum(end <= size for end in ends)]
        assert log.read() == whole
        log.write(CHANGES[0])
        assert log.read() == [*whole, CHANGES[0]]


def test_zeros_after_the_last_record_are_dropped(tmp_path):
    log, data, _ = written_log(tmp_path / "raft.log")
    log.path.write_bytes(data + bytes(100))
    assert (log.read(), log.path.read_bytes()) == (CHANGES, data)


def test_damage_to_any_byte_of_the_log_is_refused_with_its_place(tmp_path):
    log, data, ends = written_log(tmp_path / "raft.log")
    for place in range(len(data)):
        damaged = data[:place] + bytes([data[place] ^ 0x40]) + data[place + 1 :]
        log.path.write_bytes(damaged)
        record = max(start for start in [0, len(MAGIC), *ends] if start <= place)
        with pytest.raises(InputError, match=f"raft.log: at byte {record}: "):
            log.read()
        assert log.path.read_bytes() == damaged


def test_log_format_1_stays_readable(tmp_path):
    (path := tmp_path / "raft.log").write_bytes(Path(__file__).with_name("raft-log-1.bin").read_bytes())
    first, second = RaftLogFile(path, Unsynced()).read()
    assert (first.term, first.vote, first.snapshot.settings.consenters) == (2, "a:1", ("a:1", "b:1"))
    assert (second.commit, second.first_index, second.entries[0].block.envelopes[0].data) == (4, 5, b"tx")


def stored_in(folder):
    blocks = []
    BlockStore(folder, Unsynced(), blocks.append)
    return blocks


def test_the_block_file_cut_at_any_byte_reopens_at_its_last_whole_block(tmp_path):
    data, ends = b"".join(map(record_of, BLOCKS)), list(accumulate(len(record_of(block)) for block in BLOCKS))
    for size in range(len(data) + 1):
        (tmp_path / "blockfile_000000").write_bytes(data[:size])
        whole = sum(end <= size for end in ends)
        assert stored_in(tmp_path) == BLOCKS[:whole]
        assert (tmp_path / "blockfile_000000").stat().st_size == [0, *ends][whole]


def test_any_bit_flipped_in_a_middle_block_is_refused_and_nothing_is_cut(tmp_path):
    path, data = tmp_path / "blockfile_000000", b"".join(map(record_of, BLOCKS))
    start, size = len(record_of(BLOCKS[0])), len(record_of(BLOCKS[1]))
    for place, bit in product(range(start, start + size - 1), range(8)):  # its last byte is metadata
        path.write_bytes(damaged := data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :])
        with pytest.raises(InputError, match=f"blockfile_000000: at byte {start}: "):
            stored_in(tmp_path)
        assert path.read_bytes() == damaged


def test_zeros_after_the_last_block_are_dropped(tmp_path):
    (tmp_path / "blockfile_000000").write_bytes(b"".join(map(record_of, BLOCKS)) + bytes(100))
    assert stored_in(tmp_path) == BLOCKS


def test_a_write_that_fails_leaves_no_torn_record(tmp_path):
    class FullOnce(DurableFiles):
        def sync(self, descriptor):
            self.sync = super().sync
            raise OSError("no space left")

    log, data, _ = written_log(tmp_path / "raft.log")
    log._records.files = FullOnce()
    with pytest.raises(OSError, match="no space"):
        log.write(CHANGES[0])
    assert log.path.read_bytes() == data


@pytest.mark.parametrize("limits", [(0, 1, 1), (1, 0, 1), (1, 1, 0), (1, 2, 1)])
def test_a_batch_size_that_would_block_the_channel_is_refused(limits):
    forge = Forge([Org("Org1")])
    forge.settings = Settings(("a:1",), BatchSize(*limits))
    with pytest.raises(InputError, match="batch size"):
        submitted_envelope(forge.config())


def test_a_fetched_block_of_another_chain_is_refused(tmp_path):
    orderer = Orderer("new:1", FolderDisk(tmp_path, REAL[0], FORGE.orderer), block_hash)
    orderer.receive(
        Message("Snapshot", "old:1", "new:1", 1, snapshot=Snapshot(3, 1, 2, orderer.log.snapshot.settings))
    )
    with pytest.raises(StepError, match="of another chain"):
        orderer.catch_up(stored_block(replace(REAL[1], previous_hash=bytes(32))))
    orderer.catch_up(stored_block(REAL[1]))
    assert orderer.disk.block(1) == stored_block(REAL[1])
