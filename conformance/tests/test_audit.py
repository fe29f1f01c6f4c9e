"""`eovkit audit` on what operators really have: other layouts, tampered blocks, and rules that it lacks."""

from hashlib import sha256
from itertools import islice

import pytest
from google.protobuf.wrappers_pb2 import BytesValue
from msgspec.structs import replace

from eovkit.api import audit_ledger, explain
from eovkit.checking.files import LEDGER
from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire.blocks import record_of
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.codec import definition_rows
from ledger_files import founded, save, save_fetched, with_slot
from small_channel import written_twice

ENGINES = pytest.mark.parametrize("engine", ["serial", "pipelined", "sparse"])


@pytest.fixture
def blocks():
    return list(islice(read_blocks(LEDGER), 20))


def test_the_report_counts_codes_and_goodput(eovkit):
    run = eovkit("audit", LEDGER)
    assert run.status == 0
    lines = [" ".join(line.split()) for line in run.out.splitlines()]
    assert {"VALID 330 65.1%", "MVCC_READ_CONFLICT 33 6.5%", "The ledger agrees with the rules."} <= set(lines)


def test_json_is_one_object_with_the_promised_fields(eovkit):
    report = eovkit("audit", LEDGER, "--json", "--engine", "Pipelined", "--seed", 7).json
    assert report["blocks"][0]["commit_hash"] == ""
    assert report["blocks"][1]["commit_hash"].startswith("b5d4560014891b68")
    assert report["blocks"][1]["txs"][0].keys() == {"tx_id", "code", "recorded"}
    assert (report["agrees"], report["goodput"]) == (True, 330 / 507)


def test_a_folder_of_block_files(eovkit, tmp_path, blocks):
    save(tmp_path / "blockfile_000000", blocks[:7])
    save(tmp_path / "blockfile_000001", blocks[7:])
    save(tmp_path / "blockfile_000002", [])
    run = eovkit("audit", tmp_path, "--json")
    assert (run.status, run.json["judged_blocks"]) == (0, 20)


def test_a_folder_of_fetched_blocks_whatever_their_names(eovkit, tmp_path, blocks):
    for block in blocks:
        save_fetched(tmp_path / f"scripted_{block.number}.block", block)
    save_fetched(tmp_path / "NEWEST.BLOCK", blocks[-1])
    run = eovkit("audit", tmp_path, "--json")
    assert (run.status, run.json["judged_blocks"]) == (0, 20)

    (tmp_path / "scripted_12.block").unlink()
    run = eovkit("audit", tmp_path, "--json")
    assert (run.status, run.json["judged_blocks"], run.json["unjudged"]) == (2, 12, "no file holds block 12")


def test_fetched_blocks_of_two_channels_and_of_two_nodes(eovkit, tmp_path, blocks):
    forge = Forge([Org("Org1")])
    save_fetched(tmp_path / "forged.block", forge.block(forge.config()))
    for block in blocks:
        for name in ("a-orderer", "z-orderer"):
            save_fetched(tmp_path / f"{name}-{block.number}.block", replace(block, metadata=block.metadata[:1]))
        save_fetched(tmp_path / f"peer-{block.number}.block", block)
    assert "holds the channels forged, scripted" in eovkit("audit", tmp_path).err
    run = eovkit("audit", tmp_path, "--channel", "scripted", "--json")
    assert (run.status, run.json["compared_hashes"]) == (0, 19)


def test_a_data_directory(eovkit, tmp_path, blocks):
    chains = tmp_path / "production/ledgersData/chains/chains"
    save(chains / "scripted/blockfile_000000", blocks)
    assert eovkit("audit", tmp_path).status == 0
    save(chains / "other/blockfile_000000", [])
    assert "holds the channels other, scripted. Choose one with --channel" in eovkit("audit", tmp_path).err
    assert eovkit("audit", tmp_path, "--channel", "scripted").status == 0
    assert "has no channel third" in eovkit("audit", tmp_path, "--channel", "third").err
    assert "holds the channel scripted, not x" in eovkit("audit", chains / "scripted", "--channel", "x").err


@ENGINES
def test_a_wrong_recorded_code_is_the_first_disagreement(eovkit, tmp_path, blocks, engine):
    assert blocks[18].recorded_codes() == bytes([Code.MVCC_READ_CONFLICT])
    blocks[18] = with_slot(blocks[18], 2, bytes([Code.VALID]))
    run = eovkit("audit", save(tmp_path / "ledger", blocks), "--engine", engine)
    assert run.status == 1
    assert "First disagreement: in block 18, transaction 18:0" in run.out
    assert (
        "the rules give MVCC_READ_CONFLICT: it saw ccor/s004/a at version 16:0, which is now at version 17:0"
        in run.out
    )


def tampered_envelope(block):
    return replace(block, envelopes=(block.envelopes[0][:-1] + b"\0", *block.envelopes[1:]))


def rehashed(block):
    return replace(block, data_hash=sha256(b"".join(block.envelopes)).digest())


def merged_envelopes(block):
    """The data hash stays as it was, since it does not cover the lengths."""
    return with_slot(replace(block, envelopes=(b"".join(block.envelopes),)), 2, b"\0")


@pytest.mark.parametrize(
    ("tamper", "kind", "message"),
    [
        (tampered_envelope, "chain", "its data hash is"),
        (lambda block: rehashed(tampered_envelope(block)), "chain", "its orderers' signatures do not meet"),
        (lambda block: replace(block, previous_hash=bytes(32)), "chain", "its previous hash is"),
        (lambda block: with_slot(block, 0, b""), "chain", "its orderers' signatures do not meet"),
        (lambda block: with_slot(block, 0, b"\xff"), "chain", "its orderers' signatures do not meet"),
        (lambda block: with_slot(block, 2, b"\0"), "chain", "it records 1 codes for 3 transactions"),
        (lambda block: with_slot(block, 2, b"\0\0\xc8"), "code", "is recorded as 200"),
        (lambda block: with_slot(block, 4, b"\x0a\x01x"), "commit-hash", "its commit hash is recorded as 78"),
        (merged_envelopes, "chain", "trailing bytes"),
        (lambda block: replace(block, envelopes=()), "chain", "its data hash is"),
    ],
)
def test_tampering_is_found_in_its_block(eovkit, tmp_path, blocks, tamper, kind, message):
    blocks[1] = tamper(blocks[1])
    run = eovkit("audit", save(tmp_path / "ledger", blocks), "--json")
    first = run.json["findings"][0]
    assert (run.status, first["block"], first["kind"]) == (1, 1, kind)
    assert message in first["message"]


def test_a_block_that_stands_twice(eovkit, tmp_path, blocks):
    run = eovkit("audit", save(tmp_path / "ledger", [*blocks[:9], *blocks[8:]]))
    assert run.status == 1
    assert "in block 8, it stands after block 8" in run.out


@ENGINES
def test_a_cut_off_file_names_its_last_good_block(eovkit, tmp_path, blocks, engine):
    path = save(tmp_path / "blockfile_000000", blocks)
    path.write_bytes(path.read_bytes()[:-10])
    run = eovkit("audit", path, "--json", "--engine", engine)
    assert (run.status, run.json["judged_blocks"]) == (1, 19)
    assert f"{path}: at byte" in run.err
    assert "The last good block is 18." in run.err


def test_a_cut_off_archive(eovkit, tmp_path):
    (path := tmp_path / "ledger.xz").write_bytes(LEDGER.read_bytes()[:100_000])
    run = eovkit("audit", path)
    assert run.status == 1
    assert "The last good block is" in run.out


@pytest.mark.parametrize("content", [b"", b"\n", b"hello, world\n" * 99, b'{"blocks": []}', bytes(range(256))])
def test_what_is_no_ledger(eovkit, tmp_path, content):
    (path := tmp_path / "file").write_bytes(content)
    run = eovkit("audit", path, "--json")
    assert run.status == 2
    assert run.json["error"].startswith(f"{path}: ")


def test_what_is_not_there(eovkit, tmp_path):
    assert "No such file" in eovkit("audit", tmp_path / "absent").err
    assert "holds no blockfile" in eovkit("audit", tmp_path).err


def test_a_ledger_that_starts_after_genesis(eovkit, tmp_path, blocks):
    run = eovkit("audit", save(tmp_path / "ledger", blocks[5:]), "--json")
    assert run.status == 2
    assert "starts at block 5" in run.err
    assert [(tx["code"], tx["recorded"]) for tx in run.json["blocks"][1]["txs"]] == [("VALID", "VALID")]
    blocks[9] = tampered_envelope(blocks[9])
    assert eovkit("audit", save(tmp_path / "ledger", blocks[5:])).status == 1


@ENGINES
@pytest.mark.parametrize(
    ("capability", "plugin", "reason", "count"),
    [
        ("V1_4_2", "vscc", "the channel has Fabric 1.x's rules (application capability V1_4_2)", 10),
        ("V2_0", "mine", "contract cc uses the custom validation plugin 'mine'", 10),
    ],
)
def test_rules_that_it_lacks_are_named(eovkit, tmp_path, engine, capability, plugin, reason, count):
    forge = Forge([Org("Org1")], capability=capability)
    definition = forge.define("cc", all_of("Org1.peer"), plugin)
    ledger = [forge.block(forge.config()), *([forge.block(definition)] if plugin != "vscc" else [])]
    ledger += [forge.block(forge.invoke("cc"), codes=[Code.VALID]) for _ in range(count)]
    run = eovkit("audit", save(tmp_path / "ledger", ledger), "--json", "--engine", engine)
    assert (run.status, run.json["taken_as_recorded"]) == (2, {reason: count})
    assert (run.json["judged_blocks"], run.json["signed_blocks"]) == (len(ledger), len(ledger) - 1)
    assert run.json["blocks"][-1]["txs"][0]["code"] == "VALID"
    assert reason in run.err


@pytest.mark.parametrize(
    ("recorded", "status"),
    [(Code.ENDORSEMENT_POLICY_FAILURE, 0), (Code.INVALID_CHAINCODE, 0), (Code.MVCC_READ_CONFLICT, 1)],
)
def test_either_code_is_accepted_where_fabric_may_give_either(eovkit, tmp_path, recorded, status):
    forge = Forge([Org("Org1")])
    ledger = [forge.block(forge.config()), forge.block(forge.define("cc", all_of("Org1.admin")))]
    ledger.append(forge.block(forge.invoke("cc", writes={Key("undefined", "", b"k"): b"v"}), codes=[recorded]))
    run = eovkit("audit", save(tmp_path / "ledger", ledger), "--json")
    assert run.status == status
    assert run.json["blocks"][2]["txs"][0]["code"] == ("ENDORSEMENT_POLICY_FAILURE" if status else recorded.name)


@ENGINES
def test_invalid_writeset_is_wrong_where_couchdb_would_take_the_writes(eovkit, tmp_path, blocks, engine):
    blocks[8:] = [with_slot(blocks[8], 2, bytes([Code.INVALID_WRITESET])), *blocks[9:]]
    run = eovkit("audit", save(tmp_path / "ledger", blocks), "--engine", engine, "--json")
    assert (run.status, run.json["judged_blocks"], run.json["findings"][0]["block"]) == (1, 20, 8)


def test_a_ledger_cannot_steer_the_terminal(eovkit, tmp_path):
    forge = Forge([Org("Org1")], channel="\x1b[2Jwiped")
    run = eovkit("audit", save(tmp_path / "ledger", [forge.block(forge.config())]))
    assert "\\x1b[2Jwiped" in run.out


@pytest.mark.parametrize(("slots", "lacks"), [((2, 4), "no codes and no commit hash"), ((4,), "no commit hash")])
def test_erased_records_are_a_finding(eovkit, tmp_path, blocks, slots, lacks):
    for slot in slots:
        blocks[10:] = [with_slot(block, slot, b"") for block in blocks[10:]]
    run = eovkit("audit", save(tmp_path / "ledger", blocks))
    assert run.status == 1
    assert f"in block 10, it records {lacks}," in run.out


@pytest.mark.parametrize("slots", [(2,), (4,), (2, 4)])
@pytest.mark.parametrize("erased", [slice(10), slice(20)], ids=["the first", "all"])
def test_records_erased_from_the_start_are_a_finding_or_leave_an_orderers_copy(tmp_path, blocks, slots, erased):
    for slot in slots:
        blocks[erased] = [with_slot(block, slot, b"") for block in blocks[erased]]
    report = audit_ledger(save(tmp_path / "ledger", blocks))
    if (slots, erased) == ((2, 4), slice(20)):
        assert (report.findings, report.compared_codes) == ([], 0)
    else:
        assert "erased" in report.findings[0].message


def nested(policy, gates):
    """The same policy under that many gates of one out of one. Protobuf's library stops at a depth of 100."""
    rule = policy.rule.SerializeToString()
    for _ in range(gates):
        rule = delimited(2, b"\x08\x01" + delimited(2, rule))
    return delimited(2, rule) + b"".join(delimited(3, one.SerializeToString()) for one in policy.identities)


def delimited(number, data):
    return bytes([number << 3 | 2]) + BytesValue(value=data).SerializeToString()[1:]


@ENGINES
@pytest.mark.parametrize("gates", [50, 4000])
def test_a_policy_of_many_gates_is_evaluated(tmp_path, engine, gates):
    forge = Forge([Org("Org1")])
    rows = definition_rows("cc", 1, delimited(1, nested(all_of("Org1.peer"), gates)), "vscc")
    ledger = [forge.block(forge.config()), forge.block(forge.invoke(LIFECYCLE, writes=rows))]
    calls = forge.invoke("cc"), forge.invoke("cc", endorsers=[forge.client])
    ledger.append(forge.block(*calls, codes=[Code.VALID, Code.ENDORSEMENT_POLICY_FAILURE]))
    report = audit_ledger(path := save(tmp_path / "ledger", ledger), engine=engine)
    assert (report.agrees, report.compared_codes) == (True, 2)
    assert explain(path, "2:1")[0].code == "ENDORSEMENT_POLICY_FAILURE"


@ENGINES
def test_an_unendorsed_write_of_one_key_twice_fails_its_policy_and_the_audit_goes_on(
    tmp_path, engine, monkeypatch
):
    forge, ledger = founded("cc")
    with monkeypatch.context() as patched:
        patched.setattr("eovkit.suite.forge.encode_rwset", lambda *_: written_twice("cc"))
        ledger.append(forge.block(forge.invoke("cc", endorsers=[]), codes=[Code.ENDORSEMENT_POLICY_FAILURE]))
    ledger.append(forge.block(forge.invoke("cc"), codes=[Code.VALID]))
    report = audit_ledger(save(tmp_path / "ledger", ledger), engine=engine)
    assert (report.agrees, report.compared_codes) == (True, 2)


def test_odd_writes_that_the_first_release_left_unjudged_are_no_finding(tmp_path, monkeypatch):
    forge, ledger = founded("cc")
    monkeypatch.setattr("eovkit.suite.forge.encode_rwset", lambda *_: written_twice("cc"))
    ledger.append(forge.block(forge.invoke("cc"), codes=[Code.NOT_VALIDATED]))
    report = audit_ledger(save(tmp_path / "ledger", ledger))
    assert report.findings == []
    assert report.taken_as_recorded == {
        "it has odd writes, which the release of eovkit that stored it did not judge": 1
    }


@pytest.mark.parametrize("size", [0, 500])
def test_a_damaged_fetched_block_is_named_with_the_block_before_it(eovkit, tmp_path, blocks, size):
    for block in blocks:
        save_fetched(tmp_path / f"{block.number}.block", block)
    (tmp_path / "10.block").write_bytes((tmp_path / "10.block").read_bytes()[:size])
    run = eovkit("audit", tmp_path)
    assert run.status == 1
    assert "10.block: at byte 0" in run.out
    assert "The last good block is 9." in run.out


@ENGINES
def test_a_genesis_block_that_does_not_parse_is_a_finding(eovkit, tmp_path, engine):
    (path := tmp_path / "blockfile_000000").write_bytes(record_of(Forge([Org("Org1")]).block(b"\xff")))
    assert eovkit("audit", path, "--engine", engine).status == 1
