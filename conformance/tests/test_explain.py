"""`eovkit explain`, on what operators have and with what they type."""

import tarfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from eovkit.api import Code, Key, Position, explain
from eovkit.checking.files import LEDGER
from eovkit.forensics.explain.glossary import GLOSSARY
from eovkit.forensics.text import key_text, range_text
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.blocks.files import read_blocks
from ledger_files import HOSTILE, founded, hostile_ledger, save, save_fetched, with_slot

BLOCKS = list(read_blocks(LEDGER))
LOSER = "ca7af64be987d715b60a391f512daffa0094bab016e5705ced12544f78366b70"


@pytest.fixture(scope="module")
def early(tmp_path_factory):
    return save(tmp_path_factory.mktemp("early") / "blockfile_000000", BLOCKS[:30])


@pytest.mark.parametrize("tx", ["10:1", " 10 : 01 ", LOSER, LOSER[:6].upper()])
def test_a_conflict_by_position_or_id(eovkit, early, tx):
    run = eovkit("explain", early, tx, "--json")
    assert (run.status, run.json["code"], run.json["retry"]["helps"]) == (0, "MVCC_READ_CONFLICT", True)
    cause = run.json["cause"]
    assert [cause[name] for name in ("contract", "key", "read", "found", "winner")] == [
        "ccor",
        "s001/a",
        "9:0",
        "10:0",
        "10:0",
    ]
    assert cause["winning"]["creator"] == "Org1MSP:User1@org1.test"
    assert '"v":"MQ=="' in cause["winning"]["function"]


def test_an_id_that_is_there_several_times_gets_each_explained():
    first, *copies = explain(LEDGER, explain(LEDGER, "229:0")[0].tx_id)
    assert (first.code, first.cause) == ("VALID", None)
    assert [one.code for one in copies] == ["DUPLICATE_TXID", "DUPLICATE_TXID", "BAD_CREATOR_SIGNATURE"]
    assert (copies[0].cause.winner, copies[0].retry.helps) == ("229:0", False)


def test_the_code_is_computed_and_a_false_record_is_a_finding(eovkit, tmp_path):
    ledger = save(tmp_path / "blocks", [*BLOCKS[:10], with_slot(BLOCKS[10], 2, bytes(2))])
    run = eovkit("explain", ledger, "10:1")
    assert run.status == 1
    assert "is MVCC_READ_CONFLICT by the rules, but is recorded as VALID" in run.out
    assert "against a wrong state" in run.out


def test_one_fetched_block_shows_a_winner_in_it(eovkit, tmp_path):
    report = eovkit("explain", save_fetched(tmp_path / "10.block", BLOCKS[10]), "10:1", "--json").json
    assert (report["code"], report["computed"], report["cause"]["winner"]) == ("MVCC_READ_CONFLICT", False, "10:0")
    assert "starts at block 10" in report["unknown"][0]


@pytest.mark.parametrize(
    ("tx", "says"),
    [
        ("13:0", "do not show a write that it lost to. It failed on one of these:"),
        ("13:0", "ccor, key s002/a, read at version 11:0"),
        ("60:0", "ccor, range [s025/b, s025/f)"),
        ("150:1", "Signed Org1MSP:peer0.org1.test"),
        ("150:1", "no signature or certificate was checked"),
        ("230:0", "The first use of its id is in a block that is not here"),
        ("258:1", "its read-write set does not parse"),
    ],
)
def test_explain_on_fetched_blocks_says_what_it_cannot_show(eovkit, tmp_path, tx, says):
    run = eovkit("explain", save_fetched(tmp_path / "one.block", BLOCKS[int(tx.split(":")[0])]), tx)
    assert run.status == 0
    assert says in " ".join(run.out.split())
    assert "Winner" not in run.out


def test_an_orderers_block_has_no_code_but_may_show_a_conflict(tmp_path):
    (told,) = explain(save_fetched(tmp_path / "10.block", with_slot(BLOCKS[10], 2, b"")), "10:1")
    assert (told.code, told.cause.winner) == (None, "10:0")
    assert "holds only if 10:0 is valid" in " ".join(told.unknown)


def test_a_few_fetched_blocks_show_the_policy(tmp_path):
    for number in (0, 4, 148):
        save_fetched(tmp_path / f"{number}.block", BLOCKS[number])
    (told,) = explain(tmp_path, "148:1")
    assert (told.cause.missing, told.cause.policy_set_by.position) == (("Org2MSP.peer",), "4:0")
    assert "Some blocks before it are missing" in told.unknown[-1]


def test_a_tampered_ledger_is_a_finding(eovkit, tmp_path):
    ledger = save(tmp_path / "blocks", [*BLOCKS[:10], replace(BLOCKS[10], envelopes=BLOCKS[10].envelopes[::-1])])
    for run in (eovkit("explain", ledger, "10:0"), eovkit("advise", ledger)):
        assert run.status == 1
        assert "in block 10, its data hash" in run.out


def test_nobody_wins_against_expiry_or_a_version_that_never_was():
    expired = explain(Path(__file__).with_name("ledgers") / "block-to-live.xz", "7:0")[0].cause
    assert (expired.change, expired.read, expired.winner) == ("expired", "3:0", None)
    unwritten = explain(Path(__file__).with_name("ledgers") / "ranges.xz", "5:16")[0].cause
    assert (unwritten.change, unwritten.winner) == ("unwritten", None)


def at(block):
    return Position(block, 0)


A, B = (Key("cc", "", name) for name in (b"a", b"b"))


@pytest.mark.parametrize(
    ("reads", "is_impossible"),
    [
        ([Read(A, None), Read(B, at(3))], True),
        ([Read(A, at(2)), Read(B, at(5))], True),
        ([RangeRead("cc", b"a", b"c", True, (Read(B, at(3)),))], True),
        ([Read(A, at(3))], True),
        ([Read(A, at(9))], True),
        ([Read(A, at(2)), Read(B, at(3))], False),
        ([Read(A, None), Read(B, at(5))], False),
        ([Read(A, None)], False),
    ],
    ids=[
        "absent-too-late",
        "old-with-new",
        "gap-in-range",
        "never-written",
        "from-the-future",
        "merely-stale",
        "deleted-meanwhile",
        "absent-at-first",
    ],
)
def test_reads_that_no_state_gives_name_the_endorser(tmp_path, reads, is_impossible):
    forge, blocks = founded("cc")
    writes = [{A: b"2"}, {B: b"3"}, {A: b"4"}, {B: b"5"}, {A: b""}, {A: b"7"}]
    blocks += [forge.block(forge.invoke("cc", writes=one)) for one in writes]
    (told,) = explain(save(tmp_path / "blocks", [*blocks, forge.block(forge.invoke("cc", reads))]), "8:0")
    assert (bool(told.cause.impossible), told.retry.helps) == (is_impossible, not is_impossible)
    assert [signer.name for signer in told.cause.signers] == ["Org1:peer"] * is_impossible


@pytest.mark.parametrize(("read", "endorsers", "helps"), [(2, 1, True), (3, 1, False), (2, 0, False)])
def test_a_retry_helps_if_it_was_endorsed_well_before_its_policy_was_tightened(tmp_path, read, endorsers, helps):
    forge = Forge([Org("Org1"), Org("Org2")])
    blocks = [forge.block(forge.config()), forge.block(forge.define("cc", all_of("Org1.peer")))]
    blocks.append(forge.block(forge.invoke("cc", writes={A: b"2"})))
    tighter = forge.define("cc", all_of("Org1.peer", "Org2.peer"))
    blocks.append(forge.block(forge.invoke("cc", writes={A: b"3"}), tighter))
    blocks.append(forge.block(forge.invoke("cc", [Read(A, at(read))], endorsers=forge.peers[:endorsers])))
    (told,) = explain(save(tmp_path / "blocks", blocks), "4:0")
    assert (told.cause.policy_set_by.position, told.retry.helps) == ("3:1", helps)


def test_a_failed_definition_shows_its_policy_given_the_config_block(tmp_path):
    forge = Forge([Org("Org1"), Org("Org2")])
    save_fetched(tmp_path / "0.block", forge.block(forge.config()))
    forge.block(forge.invoke("cc"))
    forge.peers.pop()
    failed = forge.block(forge.define("cc", all_of("Org1.peer")), codes=[Code.ENDORSEMENT_POLICY_FAILURE])
    (alone,) = explain(save_fetched(tmp_path / "2.block", failed), "2:0")
    (told,) = explain(tmp_path, "2:0")
    assert (told.cause.missing, told.retry.helps) == (("Org2.member",), False)
    assert (alone.cause.policy, alone.retry) == (None, None)


def test_an_unknown_cause_gets_no_advice():
    (told,) = explain(Path(__file__).with_name("ledgers") / "v142.xz", "1:0")
    assert (told.code, told.cause.kind, told.retry) == ("INVALID_OTHER_REASON", "unknown", None)


@pytest.mark.parametrize(
    ("ledger", "tx", "says"),
    [
        ("snapshot-1", "106:0", "Retry Yes."),
        ("snapshot-1", "84:0", "Retry No."),
        ("snapshot-1", "60:0", "which was purged"),
        ("bft-ed25519", "16:0", "Policy the contract's, from the config in block 15"),
        ("bad-endorser-1", "8:0", "Endorser Org2MSP:peer0.org2.test"),
    ],
)
def test_causes_on_real_networks(eovkit, more_ledgers, tmp_path, ledger, tx, says):
    with tarfile.open(more_ledgers / "operations" / f"{ledger}.tar.xz") as archive:
        (blocks := tmp_path / "blocks").write_bytes(
            archive.extractfile(f"{ledger}/p0o1/blocks/blockfile_000000").read()
        )
    assert says in " ".join(eovkit("explain", blocks, tx).out.split())


def test_a_policy_from_before_the_snapshot_is_not_put_down_to_a_config(eovkit, more_ledgers, tmp_path):
    with tarfile.open(more_ledgers / "operations/snapshot-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    peer, snapshot = tmp_path / "snapshot-1/p1o2/blocks", tmp_path / "snapshot-1/p1o1/snapshots/77"
    assert "the key's, from before the snapshot" in eovkit("explain", peer, "84:0", "--snapshot", snapshot).out


def test_hostile_text_stays_text(eovkit, tmp_path):
    ledger = hostile_ledger(tmp_path / "blocks")
    assert eovkit("explain", ledger, "2:1", "--json").json["cause"]["key"] == HOSTILE
    for command in (["explain", ledger, "2:1"], ["advise", ledger], ["view", ledger]):
        out = eovkit(*command).out
        assert r'onerror=alert(1)>\x1b[2J\u202e"\n' in out
        assert all(line.isprintable() for line in out.splitlines())


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (b"\0car\0red\0\xe9\x9d\x92\0", "car(red, 青)"),
        (b"\0car\0", "car()"),
        (b"\0odd", r"\x00odd"),
        (b"\xff\x01", r"\xff\x01"),
        (b"", '""'),
    ],
)
def test_keys_are_readable(name, shown):
    assert key_text(Key("cc", "", name)) == shown


def test_ranges_are_readable():
    assert range_text(RangeRead("cc", b"\x01", b"", True, ())) == "[the first key, no end)"
    assert range_text(RangeRead("cc", b"a", b"b", False, ())) == "[a, b]"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["LEDGER", "99:0"], "has no transaction 99:0. Its blocks go from 0 to 29"),
        (["LEDGER", "10:2"], "block 10 has 2 transactions"),
        (["LEDGER", "ca7"], "6 or more characters"),
        (["LEDGER", "ffffffff"], "has no transaction ffffffff"),
        (["LEDGER", "10:1", "--channel", "other"], "not other"),
        (["LEDGER"], "name a transaction in that ledger too"),
        (["nowhere", "1:0"], "nowhere: No such file"),
        ([__file__, "1:0"], "is this a Fabric block file"),
        (["mvcc"], "Did you mean MVCC_READ_CONFLICT"),
        (["77"], "there is no code 77"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_slip_is_named(eovkit, early, arguments, says):
    run = eovkit("explain", *(early if word == "LEDGER" else word for word in arguments))
    assert run.status == 2
    assert says in run.err


def test_every_code_is_described_and_its_example_gives_it(eovkit):
    assert GLOSSARY.keys() == {code.name for code in Code}
    recorded = {Code(code) for block in BLOCKS for code in block.recorded_codes()}
    for code in Code:
        report = eovkit("explain", code.value if code % 2 else code.name.lower(), "--json").json
        assert (report["code"], report["number"]) == (code.name, code.value)
        assert bool(report["example"]) == (code in recorded)
        assert code not in recorded or report["example"][-1].endswith(f"->  {code.name}")
        assert len(report["example"]) <= 3
