"""`eovkit diff`, on the real ledger and on copies that are changed in one known way."""

import pytest
from fabric_protos.common import common_pb2
from msgspec.structs import replace

from eovkit.api import Code, Entry, Key, Position, diff
from eovkit.checking.files import LEDGER
from eovkit.wire.blocks import commit_hash
from eovkit.wire.blocks.files import read_blocks
from ledger_files import founded, save, save_fetched, with_slot

BLOCKS = list(read_blocks(LEDGER))[:20]


@pytest.fixture
def pair(tmp_path):
    return lambda b, a=BLOCKS: (save(tmp_path / "a", a), save(tmp_path / "b", b))


def changed(number, block):
    return [*BLOCKS[:number], block, *BLOCKS[number + 1 :]]


def with_hash(block, digest):
    return with_slot(block, 4, common_pb2.Metadata(value=digest).SerializeToString())


def test_a_shorter_ledger_is_behind_and_not_forked(eovkit, pair):
    run = eovkit("diff", *pair(BLOCKS[:12]))
    assert run.status == 0
    assert "B is 8 blocks behind, and not forked." in run.out
    assert (diff(*pair(BLOCKS, BLOCKS[:12])).behind, diff(*pair(BLOCKS)).result) == ("A", "same")


def test_an_orderers_file_and_a_fetched_block_are_compared_in_what_they_hold(tmp_path):
    with_orderer = diff(LEDGER, LEDGER.with_name("orderer-blockfile_000000.xz"))
    assert (with_orderer.result, with_orderer.compared_blocks, with_orderer.compared_codes) == ("same", 280, False)
    with_block = diff(LEDGER.with_name("last.block"), LEDGER)
    assert (with_block.result, with_block.compared_blocks, with_block.compared_codes) == ("same", 1, True)


@pytest.mark.parametrize("sound", ["A", "B"])
def test_a_wrong_code(eovkit, pair, sound):
    sides = [changed(10, with_slot(BLOCKS[10], 2, bytes(2)))[:15], BLOCKS]
    files = pair(*sides if sound == "A" else reversed(sides))
    run = eovkit("diff", *files, "--json")
    fork = run.json["fork"]
    assert (run.status, run.json["result"], run.json["behind"]) == (1, "forked", None)
    assert [fork[name] for name in ("block", "tx", "contract", "key", "follows_rules")] == [
        10,
        "10:1",
        "ccor",
        "s001/a",
        sound,
    ]
    assert fork["explanation"]["cause"]["winner"] == "10:0"
    assert f"{sound} follows the rules" in eovkit("diff", *files).out


def test_both_may_be_wrong_and_one_from_genesis_is_enough_to_tell(pair):
    a, b = (with_slot(BLOCKS[10], 2, bytes([0, code])) for code in (Code.VALID, Code.PHANTOM_READ_CONFLICT))
    assert diff(*pair(changed(10, b), [a])).fork.follows_rules == "neither"
    fork = diff(*pair([b], [a])).fork
    assert (fork.tx, fork.follows_rules) == ("10:1", None)
    assert "after genesis" in fork.why


def test_two_invalid_codes_part_at_no_key(pair):
    fork = diff(*pair(changed(10, with_slot(BLOCKS[10], 2, bytes([0, 12]))))).fork
    assert (fork.tx, fork.key, fork.follows_rules) == ("10:1", None, "A")


def test_a_lost_write_is_found_by_its_commit_hash(pair):
    previous, key = BLOCKS[8].recorded_commit_hash(), Key("ccor", "", b"s001/a")
    assert (
        commit_hash([Code.VALID], {key: Entry(Position(9, 0), b"0")}, previous) == BLOCKS[9].recorded_commit_hash()
    )
    fork = diff(*pair(changed(9, with_hash(BLOCKS[9], commit_hash([Code.VALID], {}, previous))))).fork
    assert (fork.kind, fork.block, fork.tx, fork.key, fork.follows_rules) == (
        "commit-hash",
        9,
        "9:0",
        "s001/a",
        "A",
    )
    other = diff(*pair(changed(9, with_hash(BLOCKS[9], bytes(32))))).fork
    assert (other.block, other.key, other.follows_rules) == (9, None, "A")


@pytest.mark.parametrize(
    "envelopes", [BLOCKS[10].envelopes[::-1], BLOCKS[10].envelopes[:1]], ids=["swapped", "dropped"]
)
def test_tampered_transactions_under_the_same_header(pair, envelopes):
    fork = diff(*pair(changed(10, replace(BLOCKS[10], envelopes=envelopes)))).fork
    assert (fork.kind, fork.tx, fork.key, fork.follows_rules) == (
        "transaction",
        f"10:{2 - len(envelopes)}",
        "s001/a",
        "A",
    )
    assert "In B, its data hash" in fork.why


def test_a_tampered_header(pair):
    fork = diff(*pair(BLOCKS, changed(5, replace(BLOCKS[5], previous_hash=bytes(32))))).fork
    assert (fork.kind, fork.block, fork.follows_rules) == ("header", 5, "B")


@pytest.mark.parametrize(
    "change", [{"data_hash": bytes(32)}, {"previous_hash": bytes(32)}, {"envelopes": BLOCKS[0].envelopes * 2}]
)
def test_a_damaged_genesis_block_leaves_the_other_side_sound(pair, change):
    damaged = changed(0, replace(BLOCKS[0], **change))[:3]
    assert diff(*pair(damaged, BLOCKS[:3])).fork.follows_rules == "A"
    assert diff(*pair(BLOCKS[:3], damaged)).fork.follows_rules == "B"


def test_sound_genesis_blocks_that_differ_are_of_different_networks(eovkit, pair):
    ours, theirs = founded("cc")[1], founded("cc")[1]
    run = eovkit("diff", *pair(ours, theirs))
    assert (run.status, "different networks" in run.out, "follows the rules" in run.out) == (1, True, False)
    fork = diff(*pair([theirs[0], ours[1]], ours)).fork
    assert (fork.kind, fork.follows_rules) == ("transaction", "A")


def test_a_fetched_block_with_a_wrong_data_hash_is_the_unsound_side(pair):
    swapped = replace(BLOCKS[10], envelopes=BLOCKS[10].envelopes[::-1])
    assert diff(*pair([swapped], [BLOCKS[10]])).fork.follows_rules == "A"


def test_orderers_that_sign_two_blocks_of_one_number(pair):
    forge, start = founded("cc")
    sides = []
    for name in (b"one", b"other"):
        forge._last = start[-1]
        sides.append([*start, forge.block(forge.invoke("cc", writes={Key("cc", "", name): b"v"}))])
    fork = diff(*pair(*sides)).fork
    assert (fork.tx, fork.key, fork.follows_rules) == ("2:0", "one", "both")
    assert "ordering itself forked" in fork.why


def test_a_cut_off_file_is_damaged(eovkit, pair):
    a, b = pair(BLOCKS)
    b.write_bytes(b.read_bytes()[:-10])
    run = eovkit("diff", a, b)
    assert run.status == 1
    assert "cut off" in run.out
    assert diff(a, b).behind == "B"


@pytest.mark.parametrize(
    ("blocks", "says"),
    [
        ([*BLOCKS[:10], *BLOCKS[12:]], "in block 12, it stands after block 9"),
        ([*BLOCKS[:11], replace(BLOCKS[10], envelopes=BLOCKS[9].envelopes), *BLOCKS[11:]], "after block 10"),
        (changed(10, with_slot(with_slot(BLOCKS[10], 2, b""), 4, b"")), "in block 10, it records no codes"),
        (changed(10, with_slot(BLOCKS[10], 0, b"")), "in block 10, its orderers' signatures"),
    ],
    ids=["hole", "twice", "erased", "unsigned"],
)
def test_a_flawed_ledger_is_not_said_to_agree(eovkit, pair, blocks, says):
    run = eovkit("diff", *pair(blocks))
    assert run.status == 1
    assert says in run.out
    assert "They agree" not in run.out


def test_a_fetched_block_has_its_signature_checked_by_the_other_side(pair):
    forged = replace(BLOCKS[10], envelopes=BLOCKS[10].envelopes[::-1])
    forged = replace(forged, data_hash=forged.computed_data_hash())
    assert diff(*pair([forged])).fork.follows_rules == "A"
    assert diff(*pair([forged], [BLOCKS[10]])).fork.follows_rules is None


def test_a_commit_hash_may_differ_for_a_cause_in_an_earlier_block(pair):
    fork = diff(*pair([with_hash(BLOCKS[15], bytes(32))])).fork
    assert (fork.may_be_earlier, fork.follows_rules) == (True, "A")
    assert not diff(*pair(changed(15, with_hash(BLOCKS[15], bytes(32))))).fork.may_be_earlier


def test_what_cannot_be_compared_is_no_agreement(eovkit, pair, tmp_path):
    assert "no block in common" in eovkit("diff", *pair(BLOCKS[:5], BLOCKS[5:])).err
    run = eovkit("diff", LEDGER, save_fetched(tmp_path / "0.block", founded("cc")[1][0]))
    assert run.status == 2
    assert "holds forged" in run.err


def test_peers_with_different_databases_both_follow_the_rules(pair):
    forge, start = founded("cc")
    blocks = [forge.block(forge.invoke("cc", writes={Key("cc", "", name): b"v"})) for name in (b"_a", b"_b")]

    def peer(*codes):
        return [*start, *(with_slot(block, 2, bytes([code])) for block, code in zip(blocks, codes, strict=True))]

    couch, level = peer(Code.INVALID_WRITESET, Code.INVALID_WRITESET), peer(Code.VALID, Code.VALID)
    for a, b, says in ((couch, level, "A has CouchDB"), (level, couch, "B has CouchDB")):
        fork = diff(*pair(b, a)).fork
        assert (fork.follows_rules, says in fork.why, fork.explanation.cause.key) == ("both", True, "_a")
    assert diff(*pair(peer(Code.VALID, Code.INVALID_WRITESET), level)).fork.follows_rules == "A"
    assert diff(*pair(couch[2:], level)).fork.follows_rules is None
