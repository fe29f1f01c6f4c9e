"""Blocks with no state before them are held to all that they show, and to nothing else."""

from pathlib import Path

import pytest

from eovkit.api import audit_ledger
from eovkit.checking.files import LEDGER
from eovkit.ledger.codes import Code
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.wire.blocks.files import read_blocks
from ledger_files import founded, save, with_slot

SMALL = Path(__file__).with_name("ledgers")
A, B, OLD = Key("cc", "", b"a"), Key("cc", "", b"b"), Position(1, 0)
VALID, STALE, PHANTOM = Code.VALID, Code.MVCC_READ_CONFLICT, Code.PHANTOM_READ_CONFLICT
PUT, DELETE, FIRST = {"writes": {A: b"v"}}, {"writes": {A: b""}}, Position(2, 0)


def get(version):
    return {"reads": [Read(A, version)]}


def scan(*results):
    return {"reads": [RangeRead("cc", b"a", b"z", True, results)]}


@pytest.mark.parametrize(
    ("earlier", "its_code", "later", "possible"),
    [
        pytest.param(PUT, VALID, get(FIRST), {VALID}, id="the version written"),
        pytest.param(PUT, VALID, get(OLD), {STALE}, id="overwritten"),
        pytest.param(PUT, VALID, get(None), {STALE}, id="created"),
        pytest.param(DELETE, VALID, get(FIRST), {STALE}, id="the version of a delete"),
        pytest.param(DELETE, VALID, get(None), {VALID}, id="deleted"),
        pytest.param(PUT, Code.ENDORSEMENT_POLICY_FAILURE, get(FIRST), {STALE}, id="an invalid writer"),
        pytest.param({"writes": {B: b"v"}}, VALID, get(FIRST), {STALE}, id="a writer of another key"),
        pytest.param({}, VALID, get(OLD), {VALID, STALE}, id="from before the stretch"),
        pytest.param(get(OLD), VALID, get(None), {STALE}, id="read otherwise before"),
        pytest.param({"policies": {A: b"p"}}, VALID, get(None), {VALID, STALE}, id="a policy, of no key"),
        pytest.param({"policies": {A: b"p"}}, VALID, get(OLD), {STALE}, id="a policy, and the old version"),
        pytest.param(PUT, VALID, scan(Read(A, FIRST)), {VALID, PHANTOM}, id="a range that has the key"),
        pytest.param(PUT, VALID, scan(), {PHANTOM}, id="a range that lacks it"),
        pytest.param(DELETE, VALID, scan(Read(A, OLD)), {PHANTOM}, id="a range that has a deleted key"),
    ],
)
def test_only_the_codes_that_some_earlier_state_gives_are_accepted(tmp_path, earlier, its_code, later, possible):
    forge, _ = founded("cc")
    first, second = (
        forge.block(forge.invoke("cc", **earlier), codes=[its_code]),
        forge.block(forge.invoke("cc", **later)),
    )
    ledgers = {code: [first, with_slot(second, 2, bytes([code]))] for code in (VALID, STALE, PHANTOM)}
    reports = {code: audit_ledger(save(tmp_path / "ledger", blocks)) for code, blocks in ledgers.items()}
    assert {code for code, report in reports.items() if not report.findings} == possible


def test_a_repeated_id_a_conflict_in_one_block_and_a_broken_envelope_are_found(tmp_path):
    forge, _ = founded("cc")
    call = forge.invoke("cc", **DELETE)
    blocks = [forge.block(call, forge.invoke("cc", **get(None)), call, codes=[VALID] * 3)]
    blocks.append(forge.block(call, b"\n\x01\xff\x12\x01s", codes=[VALID] * 2))
    findings = audit_ledger(save(tmp_path / "ledger", blocks)).findings
    assert [one.message.split()[1] for one in findings if one.kind == "code"] == ["2:1", "2:2", "3:0", "3:1"]


def test_a_gap_may_have_written_anything(tmp_path):
    forge, _ = founded("cc")
    blocks = [forge.block(forge.invoke("cc", **call), codes=[VALID]) for call in (PUT, PUT, get(Position(3, 0)))]
    save(tmp_path / "blockfile_000000", blocks[:1])
    save(tmp_path / "blockfile_000002", blocks[2:])
    report = audit_ledger(tmp_path)
    assert (report.findings, report.taken_as_recorded.total()) == ([], 2)


@pytest.mark.parametrize(
    "path",
    [LEDGER, *(SMALL / f"{name}.xz" for name in ("block-to-live", "odd-writes", "odd-names"))],
    ids=lambda path: path.stem,
)
def test_a_real_ledger_has_no_finding_without_its_first_blocks(tmp_path, path):
    report = audit_ledger(save(tmp_path / "ledger", list(read_blocks(path))[2:]))
    assert (report.findings, report.agrees) == ([], False)
    assert report.taken_as_recorded.total() == report.transaction_count
    assert report.compared_hashes + report.unchecked_hashes == report.block_count
    assert 1 <= report.unchecked_hashes < report.compared_hashes


def test_a_code_that_no_read_contradicts_is_found_by_the_commit_hash(tmp_path):
    blocks = list(read_blocks(LEDGER))[5:9]
    blocks[3] = with_slot(blocks[3], 2, bytes([Code.ENDORSEMENT_POLICY_FAILURE]))
    findings = audit_ledger(save(tmp_path / "ledger", blocks)).findings
    assert [(one.kind, one.block) for one in findings] == [("commit-hash", 8)]
