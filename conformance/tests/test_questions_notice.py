"""What an audit finds in the blocks, no question about them passes over, with an index or without."""

from contextlib import closing
from itertools import islice

import pytest

from eovkit.checking.files import LEDGER
from eovkit.wire.blocks import CODES_SLOT, COMMIT_HASH_SLOT
from eovkit.wire.blocks.files import read_blocks
from ledger_files import save, unpacked_operation, with_slot


def first_blocks(ledger, count):
    with closing(read_blocks(ledger)) as blocks:
        return list(islice(blocks, count))


@pytest.fixture(scope="module")
def real():
    """10:1 has lost to 10:0."""
    return first_blocks(LEDGER, 12)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return unpacked_operation("joined", tmp_path_factory.mktemp("network"))


@pytest.fixture
def ask(eovkit, tmp_path):
    def run(*command):
        plain = eovkit(*command)
        assert eovkit(*command, "--index", tmp_path / "index") == plain
        return plain

    return run


def all_valid(blocks, number):
    return [with_slot(b, CODES_SLOT, bytes(len(b.envelopes))) if b.number == number else b for b in blocks]


def assert_all_tell(ask, ledger, tx, text, *flags, status=1):
    for command, *more in (["explain", tx], ["history", "ccor", "s001/a"], ["advise"]):
        run = ask(command, ledger, *more, *flags)
        assert run.status == status and text in run.out, command


def test_a_wrong_code_in_an_earlier_block(ask, real, tmp_path):
    ledger = save(tmp_path / "blocks", all_valid(real, 10))
    assert_all_tell(ask, ledger, "11:0", "10:1 is recorded as VALID")
    assert ask("explain", ledger, "9:0").status == 0


def test_a_code_that_no_state_could_give(ask, real, tmp_path):
    assert_all_tell(ask, save(tmp_path / "blocks", all_valid(real[9:], 10)), "10:1", "10:1 is recorded as VALID")


def test_a_wrong_commit_hash(ask, real, tmp_path):
    wrong = with_slot(real[2], COMMIT_HASH_SLOT, real[1].metadata[COMMIT_HASH_SLOT])
    ledger, text = save(tmp_path / "blocks", [*real[:2], wrong]), "in block 2, its commit hash is recorded as"
    assert_all_tell(ask, ledger, "2:0", text)
    assert text in ask("view", ledger).out


def test_history_says_that_it_takes_codes_on_trust(ask, real, tmp_path):
    assert "taken on trust" in ask("history", save(tmp_path / "blocks", real[9:]), "ccor", "s001/a").out


def test_a_wrong_link_to_a_snapshot(ask, network, tmp_path):
    ledger = save(tmp_path / "peer/blockfile_000000", first_blocks(network / "p1o2/blocks/blockfile_000000", 1))
    link = bytearray((network / "p1o2/blocks/bootstrappingSnapshot.info").read_bytes())
    link[8] ^= 1
    ledger.with_name("bootstrappingSnapshot.info").write_bytes(link)
    assert_all_tell(ask, ledger.parent, "78:0", "in block 78, its previous hash is")


def test_a_snapshot_that_the_ledger_does_not_reach(ask, network, tmp_path):
    whole = unpacked_operation("peer-folders", tmp_path) / "p1o1/ledgersData/chains/chains/prod/blockfile_000000"
    ledger = save(tmp_path / "blocks", first_blocks(whole, 2))
    flags = "--snapshot", network / "p1o1/snapshots/77"
    assert_all_tell(ask, ledger, "1:0", "the ledger ends at block 1", *flags, status=2)
    assert ask("history", ledger, "basic", "car4", *flags, "--json").json["writes"] == []
