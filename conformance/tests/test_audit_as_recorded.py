"""Where a check cannot be made, the recorded code decides that check alone, and the audit goes on."""

from itertools import islice

import pytest
from fabric_protos.peer import collection_pb2

from eovkit.api import advise, audit_ledger, diff, explain
from eovkit.checking.files import LEDGER
from eovkit.ledger.channel import Stranger
from eovkit.ledger.codes import Code
from eovkit.ledger.state import OLD_LIFECYCLE, Key, Position
from eovkit.ledger.transaction import Read
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire import config
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.codec import decode_definition, definition_keys
from ledger_files import founded, save, with_slot

ENGINES = pytest.mark.parametrize("engine", ["serial", "pipelined", "sparse"])
KEY = Key("cc", "", b"k")
VALID, STALE, UNENDORSED = Code.VALID, Code.MVCC_READ_CONFLICT, Code.ENDORSEMENT_POLICY_FAILURE


def with_plugin():
    forge = Forge([Org("Org1")])
    genesis = forge.block(forge.config())
    definitions = forge.define("cc", all_of("Org1.peer"), "mine"), forge.define("plain", all_of("Org1.peer"))
    return forge, [genesis, forge.block(*definitions)]


def with_old_rules(capability="V1_4_2"):
    forge = Forge([Org("Org1")], capability=capability)
    return forge, [forge.block(forge.config()), forge.block(forge.invoke("cc"), codes=[VALID])]


def wrong_codes(report):
    return [one.message.split()[1] for one in report.findings]


@ENGINES
def test_a_real_ledger_keeps_its_codes_and_hashes_if_no_policy_is_checked(tmp_path, monkeypatch, engine):
    monkeypatch.setattr("eovkit.wire.codec.BUILT_IN_PLUGIN", "another")
    report = audit_ledger(save(tmp_path / "ledger", islice(read_blocks(LEDGER), 100)), engine=engine)
    assert (report.findings, report.judged_blocks, report.compared_hashes) == ([], 100, 99)
    assert report.taken_as_recorded.total() > 100


@ENGINES
@pytest.mark.parametrize("channel", [with_plugin, with_old_rules])
def test_all_other_checks_are_still_made(tmp_path, engine, channel):
    forge, ledger = channel()
    first, second, third, fourth = (forge.invoke("cc", [Read(KEY, None)], {KEY: b"v"}) for _ in range(4))
    ledger.append(forge.block(first, second, third, codes=[UNENDORSED, VALID, STALE]))
    stranger, twice = forge.invoke("cc", creator=Org("Org9").enrol("client")), forge.invoke("cc")
    wrong = (
        fourth,
        forge.invoke("cc", [Read(KEY, Position(2, 1))]),
        stranger,
        first,
        twice,
        twice,
        forge.invoke("cc"),
    )
    ledger.append(forge.block(*wrong, codes=[VALID, STALE, VALID, VALID, VALID, VALID, Code.BAD_PAYLOAD]))
    report = audit_ledger(save(tmp_path / "ledger", ledger), engine=engine)
    assert wrong_codes(report) == ["3:0", "3:1", "3:2", "3:3", "3:5", "3:6"]


@ENGINES
def test_a_plugin_does_not_excuse_another_contracts_policy(tmp_path, engine):
    forge, ledger = with_plugin()
    call = forge.invoke("cc", writes={Key("plain", "", b"k"): b"v"}, endorsers=[])
    report = audit_ledger(save(tmp_path / "ledger", [*ledger, forge.block(call, codes=[VALID])]), engine=engine)
    assert wrong_codes(report) == ["2:0"]


@ENGINES
def test_an_idemix_signer_leaves_open_only_what_rests_on_it(tmp_path, monkeypatch, engine):
    forge, ledger = founded("cc")
    anonymous, identifier = forge.orgs[0].enrol("client"), config.identifier

    def with_idemix(*arguments):
        known = identifier(*arguments)
        return lambda signer: Stranger("uses Idemix", True) if signer == anonymous.serialized else known(signer)

    monkeypatch.setattr(config, "identifier", with_idemix)
    calls = [forge.invoke("cc", creator=anonymous, endorsers=signers) for signers in (None, None, [], None)]
    calls += [forge.invoke("cc", endorsers=[anonymous]) for _ in range(2)]
    codes = [VALID, Code.BAD_CREATOR_SIGNATURE, VALID, UNENDORSED, VALID, UNENDORSED]
    report = audit_ledger(save(tmp_path / "ledger", [*ledger, forge.block(*calls, codes=codes)]), engine=engine)
    assert wrong_codes(report) == ["2:2", "2:3"]
    assert report.taken_as_recorded == {"its creator uses Idemix": 4, "an endorser uses Idemix": 2}


@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_an_upgraded_channel_is_judged_in_full_from_the_upgrade_on(eovkit, tmp_path, engine):
    forge, ledger = with_old_rules()
    old_rows = {Key(OLD_LIFECYCLE, "", b"cc"): b"data"}
    ledger.append(forge.block(forge.invoke(OLD_LIFECYCLE, writes=old_rows | {KEY: b"v"}), codes=[VALID]))
    forge.capability = "V2_0"
    ledger.append(forge.block(forge.config(), codes=[VALID]))
    ledger.append(forge.block(forge.invoke("cc"), forge.define("cc", all_of("Org1.peer")), codes=[VALID, VALID]))
    calls = forge.invoke("cc", [Read(KEY, Position(2, 0))]), forge.invoke("cc", endorsers=[])
    path = save(tmp_path / "ledger", [*ledger, forge.block(*calls, codes=[VALID, VALID])])
    report = audit_ledger(path, engine=engine)
    assert wrong_codes(report) == ["5:1"]
    assert report.taken_as_recorded == {
        "the channel has Fabric 1.x's rules (application capability V1_4_2)": 2,
        "contract cc is defined only by Fabric 1.x's lifecycle": 1,
    }
    run = eovkit("audit", path, "--engine", "sparse")
    assert (run.status, "Use --engine serial or pipelined" in run.err) == (2, True)


def test_the_other_commands_say_what_is_taken_and_blame_no_peer_for_it(tmp_path):
    forge, ledger = with_plugin()
    block = forge.block(forge.invoke("cc"))
    valid, unendorsed, stale = (
        save(tmp_path / code.name, [*ledger, with_slot(block, 2, bytes([code]))])
        for code in (VALID, UNENDORSED, STALE)
    )
    for path in valid, unendorsed:
        explanation = explain(path, "2:0")[0]
        assert (explanation.computed, explanation.retry, "plugin" in str(explanation)) == (False, None, True)
    assert "plugin" in advise(valid).unjudged
    assert [diff(valid, other).fork.follows_rules for other in (unendorsed, stale)] == [None, "A"]


def test_private_data_expires_under_fabric_1x_too():
    package = collection_pb2.CollectionConfigPackage(
        config=[{"static_collection_config": {"name": "c", "block_to_live": 3}}]
    )
    rows = {b"cc": b"data", b"cc~collection": package.SerializeToString()}
    definition = decode_definition(tuple(rows.get(key.name, b"") for key in definition_keys("cc")))
    assert definition.collections["c"].blocks_to_live == 3


def test_with_no_recorded_code_there_is_nothing_to_take(tmp_path):
    forge, ledger = with_plugin()
    report = audit_ledger(save(tmp_path / "ledger", [*ledger, forge.block(forge.invoke("cc"))]))
    assert (report.judged_blocks, report.taken_as_recorded, report.agrees) == (2, {}, False)
    assert "and no code is recorded" in report.unjudged


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("fabcar-1.4.1.xz", 5),
        ("marbles-private-1.4.1.xz", 5),
        ("fetched-pb", 0),
        ("v20-ledgersData.zip", 0),
        ("sample_ledger_from_snapshot", 4),
    ],
)
def test_other_projects_ledgers_get_a_verdict(more_ledgers, name, taken):
    report = audit_ledger(more_ledgers / "public" / name)
    assert (report.findings, report.counts.total()) == ([], report.transaction_count)
    assert report.taken_as_recorded.total() == taken
