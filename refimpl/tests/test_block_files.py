import lzma
from itertools import accumulate

import pytest

from eovkit.checking.files import LEDGER
from eovkit.wire.blocks import RawBlock, envelope_problem, record_of
from eovkit.wire.blocks.files import DamagedFile, read_blocks

SMALL = [RawBlock(n, b"p" * 32, b"d" * 32, (b"e" * 70, b"f"), (b"m", b"")) for n in range(3)]


def test_a_real_block_file_is_written_back_byte_for_byte():
    assert b"".join(map(record_of, read_blocks(LEDGER))) == lzma.decompress(LEDGER.read_bytes())


def test_a_fetched_block_equals_the_stored_one():
    *_, stored = read_blocks(LEDGER)
    (fetched,) = read_blocks(LEDGER.with_name("last.block"))
    assert (fetched.header_hash(), fetched.envelopes) == (stored.header_hash(), stored.envelopes)


def test_a_file_cut_at_any_offset_yields_exactly_its_whole_blocks(tmp_path):
    data, path = b"".join(map(record_of, SMALL)), tmp_path / "blockfile_000000"
    ends = [0, *accumulate(len(record_of(block)) for block in SMALL)]
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        blocks, damage = [], ""
        try:
            blocks.extend(read_blocks(path))
        except DamagedFile as error:
            damage = str(error)
        whole = sum(end <= size for end in ends[1:])
        assert blocks == SMALL[:whole]
        assert damage.startswith(f"{path}: at byte {ends[whole]}: ") == (size not in ends)


@pytest.mark.parametrize(
    ("tail", "cause"),
    [(b"\0" * 100, "cut off"), (b"\xff" * 8 + b"\x7f", "the limit is 256 MiB"), (b"\xff" * 50, "too long")],
)
def test_rubbish_after_the_last_block_is_reported_as_damage(tmp_path, tail, cause):
    path = tmp_path / "blockfile_000000"
    path.write_bytes(record_of(SMALL[0]) + tail)
    with pytest.raises(DamagedFile, match=cause):
        list(read_blocks(path))


@pytest.mark.parametrize(
    ("envelope", "problem"),
    [
        pytest.param("0a0170 120173", "", id="plain"),
        pytest.param("0a0170 120173 1a0178", "", id="an unknown field"),
        pytest.param("0a0170 120173 188000 1a810078", "", id="unknown fields with long varints"),
        pytest.param("0a0170 120173 0801 1b88800001 1c", "", id="another wire type, and a group"),
        pytest.param("0a0170 120173 980001", "has 1 trailing bytes", id="an unknown field with a long tag"),
        pytest.param("0a0170 120173 120173", "has 3 trailing bytes", id="a repeat"),
        pytest.param("0a810070 120173", "has 1 trailing bytes", id="a long length"),
        pytest.param("1801 0a0170 120173", "is not encoded as", id="an unknown field first"),
        pytest.param("120173 0a0170", "is not encoded as", id="the signature first"),
        pytest.param("0a0170 120173 00", "does not parse", id="junk"),
        pytest.param("0a0170 1001", "has no signature", id="a number for a signature"),
    ],
)
def test_an_envelope_must_be_as_go_would_write_it_again(envelope, problem):
    found = envelope_problem(bytes.fromhex(envelope))
    assert found.startswith(problem) if problem else found == ""
