"""`--index`: every answer is the one without it, and no change to the ledger or accident to the index gets by."""

import fcntl
import lzma
import os
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest
from msgspec.structs import replace

from eovkit.api import Key, Position, audit_ledger, explain
from eovkit.checking.files import LEDGER
from eovkit.forensics.audit.stretch import Stretch
from eovkit.forensics.index import FILE
from eovkit.forensics.reading import copies
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.validation.serial import SerialValidator
from eovkit.wire.blocks import CODES_SLOT, COMMIT_HASH_SLOT, SIGNATURES_SLOT
from ledger_files import founded, records_in, save, save_fetched, stored, with_slot

REAL_BLOCKS = 30


@pytest.fixture(scope="module")
def real():
    """The start of the real ledger, with its codes and commit hashes."""
    with closing(copies.read_blocks(LEDGER)) as blocks:
        return [next(blocks) for _ in range(REAL_BLOCKS)]


@pytest.fixture(scope="module")
def made():
    """Each block from 2 on updates a counter, loses on it, and adds a key that a scan then misses."""
    forge, blocks = founded("cc")
    counter = Key("cc", "", b"n")
    for number in range(2, 9):
        read = Read(counter, Position(number - 1, 0) if number > 2 else None)
        adds = [forge.invoke("cc", [read], {counter: b"%d" % number}) for _ in range(2)]
        put = forge.invoke("cc", writes={Key("cc", "", b"k%d" % number): b"v"})
        blocks.append(forge.block(*adds, put, forge.invoke("cc", [RangeRead("cc", b"k", b"l", True, ())])))
    return blocks


@pytest.fixture
def validated(monkeypatch):
    """The number of each block that the rules are run on."""
    numbers, validate = [], SerialValidator.validate_block
    monkeypatch.setattr(
        SerialValidator,
        "validate_block",
        lambda self, block, *more: numbers.append(block.number) or validate(self, block, *more),
    )
    return numbers


def questions_on(ledger):
    return [["explain", ledger, "4:1"], ["history", ledger, "cc", "n"], ["advise", ledger], ["view", ledger]]


def assert_same(eovkit, command, index):
    plain, indexed = eovkit(*command), eovkit(*command, "--index", index)
    assert indexed == plain
    return indexed


def test_a_later_audit_validates_only_the_new_blocks_and_reports_them_all(eovkit, real, tmp_path, validated):
    ledger, index = save(tmp_path / "blocks", real[:25]), tmp_path / "index"
    assert eovkit("audit", ledger, "--index", index).status == 0
    plain = eovkit("audit", save(ledger, real), "--json")
    for new in (range(25, REAL_BLOCKS), []):
        validated.clear()
        assert eovkit("audit", ledger, "--json", "--index", index) == plain
        assert validated == list(new)


@pytest.mark.parametrize("first", ["audit", "advise"])
def test_a_stretch_with_no_state_goes_on_from_the_index_too(eovkit, made, tmp_path, monkeypatch, first):
    """6:1 is recorded as valid, though it read a version that block 5 has replaced."""
    blocks = [with_slot(block, CODES_SLOT, bytes([0, 11, 0, 12])) for block in made[3:]]
    stale = replace(blocks[3], envelopes=(blocks[3].envelopes[0], made[2].envelopes[0], *blocks[3].envelopes[2:]))
    blocks[3] = with_slot(stale, CODES_SLOT, bytes([11, 0, 0, 12]))
    ledger, index, checked, check = tmp_path / "blocks", tmp_path / "index", [], Stretch.check
    eovkit("audit", save(ledger, blocks[:3]), "--index", index)
    plain = eovkit("audit", save(ledger, blocks), "--json")
    assert any("6:1" in finding["message"] and "5:0" in finding["message"] for finding in plain.json["findings"])
    monkeypatch.setattr(Stretch, "check", lambda *how: checked.append(how[1].raw.number) or check(*how))
    eovkit(first, ledger, "--index", index)
    assert (eovkit("audit", ledger, "--json", "--index", index), checked) == (plain, [6, 7, 8])


def wrong_code(blocks):
    return [*blocks[:3], with_slot(blocks[3], CODES_SLOT, bytes(4)), *blocks[4:]]


def wrong_hash(blocks):
    return [*blocks[:3], replace(blocks[3], data_hash=bytes(32)), *blocks[4:]]


@pytest.mark.parametrize(
    "spoil",
    [
        list,
        wrong_code,
        pytest.param(wrong_hash, marks=pytest.mark.live),
        pytest.param(lambda blocks: [*blocks[:2], *blocks[3:]], marks=pytest.mark.live),
        lambda blocks: [*blocks[:6], blocks[3], *blocks[6:]],
        pytest.param(lambda blocks: blocks[2:], marks=pytest.mark.live),
    ],
    ids=["sound", "wrong-code", "wrong-hash", "gap", "block-twice", "no-genesis"],
)
@pytest.mark.parametrize("audits_first", [True, pytest.param(False, marks=pytest.mark.live)])
def test_every_answer_is_the_same_as_a_ledger_grows(eovkit, made, tmp_path, spoil, audits_first):
    blocks, ledger = spoil(made), tmp_path / "blocks"
    commands = [["audit", ledger, "--json"], *questions_on(ledger)]
    save(ledger, blocks[:5])
    eovkit(*commands[0 if audits_first else 1], "--index", tmp_path / "index")
    save(ledger, blocks)
    for command in commands if audits_first else commands[::-1]:
        assert_same(eovkit, command, tmp_path / "index")


def test_the_pipelined_engine_goes_on_from_an_index(eovkit, made, tmp_path):
    for count in (5, 9):
        command = ["audit", save(tmp_path / "blocks", made[:count]), "--engine", "pipelined", "--json"]
        assert_same(eovkit, command, tmp_path / "index")
    assert "sparse" in eovkit("audit", tmp_path / "blocks", "--peers", 2, "--index", tmp_path / "index").err


CHANGES = {
    "its header": lambda block: replace(block, previous_hash=bytes(32)),
    "its transactions": lambda block: replace(
        block, envelopes=(block.envelopes[0][:-1] + b"!", *block.envelopes[1:])
    ),
    "its codes": lambda block: with_slot(block, CODES_SLOT, b"\x0b" * len(block.envelopes)),
    "its commit hash": lambda block: with_slot(block, COMMIT_HASH_SLOT, b""),
    "signatures": lambda block: with_slot(block, SIGNATURES_SLOT, b""),
    # No hash covers this slot, and no check reads it.
    "its metadata": lambda block: with_slot(block, 3, b"unseen"),
}


@pytest.mark.parametrize("part", CHANGES)
def test_an_audit_finds_any_change_to_an_old_block(real, tmp_path, part):
    ledger, index, blocks = save(tmp_path / "blocks", real[:6]), tmp_path / "index", real[:8]
    audit_ledger(ledger, index=index)
    save(ledger, [*blocks[:3], CHANGES[part](blocks[3]), *blocks[4:]])
    plain = audit_ledger(ledger)
    for _ in range(2):
        report = audit_ledger(ledger, index=index)
        (change,) = [finding for finding in report.findings if finding.kind == "changed"]
        assert change.block == 3 and part in change.message
        report.findings.remove(change)
        del report.finding_counts["changed"]
        assert report == plain
    assert audit_ledger(save(ledger, blocks), index=index).agrees


def test_blocks_that_have_gone_are_a_finding(eovkit, real, tmp_path):
    ledger, index = tmp_path / "blocks", tmp_path / "index"
    eovkit("audit", save(ledger, real[:6]), "--index", index)
    run = eovkit("audit", save(ledger, real[:4]), "--index", index)
    assert run.status == 1 and "saw blocks up to 5" in run.out
    assert "saw blocks up to 5" in eovkit("explain", ledger, "2:0", "--index", index).err


def test_every_command_refuses_the_index_of_another_chain(eovkit, made, real, tmp_path):
    ledger, index = tmp_path / "blocks", tmp_path / "index"
    eovkit("audit", save(ledger, made), "--index", index)
    forge, twin = founded("cc")
    for other in ([*twin, *(forge.block(forge.invoke("cc")) for _ in range(9))], real[:12]):
        for command in [["audit", save(ledger, other)], *questions_on(ledger)]:
            run = eovkit(*command, "--index", index)
            assert (run.status, run.out) == (2, "") and "another chain" in run.err
    save(ledger, [*made[:-1], with_slot(made[-1], CODES_SLOT, bytes(4))])
    assert "its codes" in eovkit("explain", ledger, "4:1", "--index", index).err


@pytest.mark.parametrize("layout", ["one-file", "three-files", "packed", "fetched"])
def test_a_question_reads_and_validates_only_from_the_last_block_on(
    made, tmp_path, monkeypatch, validated, layout
):
    ledger, index, read = tmp_path / "ledger", tmp_path / "index", []

    def lay_out(blocks):
        ledger.mkdir(exist_ok=True)
        size = {"one-file": 99, "fetched": 1}.get(layout, 4)
        for at in range(0, len(blocks), size):
            if layout == "fetched":
                save_fetched(ledger / f"{at}.block", blocks[at])
            else:
                pack = lzma.compress if layout == "packed" else bytes
                (ledger / f"blockfile_{at:06}").write_bytes(pack(stored(blocks[at : at + size])))

    lay_out(made[:7])
    audit_ledger(ledger, index=index)
    lay_out(made)
    plain, read_blocks = explain(ledger, "8:3"), copies.read_blocks
    monkeypatch.setattr(
        copies, "read_blocks", lambda *how: (read.append(raw.number) or raw for raw in read_blocks(*how))
    )
    validated.clear()
    assert explain(ledger, plain[0].tx_id[:8].upper(), index=index) == plain
    assert (validated, min(read)) == ([7, 8], 4 if layout == "packed" else 6)


def test_a_packed_ledger_is_not_unpacked_again_until_it_changes(made, tmp_path, monkeypatch):
    (ledger := tmp_path / "blocks.xz").write_bytes(lzma.compress(stored(made[:5])))
    first = explain(ledger, "4:1", index=tmp_path / "index")
    with monkeypatch.context() as patch:
        patch.delattr(copies, "read_blocks")
        assert explain(ledger, "4:1", index=tmp_path / "index") == first
    ledger.write_bytes(lzma.compress(stored(made)))
    assert explain(ledger, "8:1", index=tmp_path / "index") == explain(ledger, "8:1")


def test_a_folder_that_is_something_else_is_refused_and_left_alone(eovkit, made, tmp_path):
    ledger, index = save(tmp_path / "blocks", made), tmp_path / "index"

    def refusal(folder):
        before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        run = eovkit("audit", ledger, "--index", folder)
        assert run.status == 2 and str(folder) in run.err
        assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        return run.err

    def edit(statement):
        with closing(sqlite3.connect(index / FILE, isolation_level=None)) as database:
            database.execute(statement)

    assert "holds other files" in refusal(tmp_path)
    assert "Not a directory" in refusal(ledger)
    eovkit("audit", ledger, "--index", index)
    edit("UPDATE bodies SET record = x'00' WHERE rowid = 5")
    assert "block 4 has changed" in eovkit("explain", ledger, "4:1", "--index", index).err
    edit("UPDATE blocks SET judgement = substr(judgement, 1, 20)")
    assert "damaged" in refusal(index)
    edit("UPDATE facts SET value = '0.0.1' WHERE name = 'eovkit'")
    assert "eovkit 0.0.1" in refusal(index)
    edit("PRAGMA user_version = 2")
    assert "format 2" in refusal(index)
    edit("PRAGMA application_id = 0")
    assert "another program's" in refusal(index)
    (index / FILE).write_text("a shopping list\n" * 99)
    assert "is no index" in refusal(index)


def test_nothing_is_kept_unless_asked(eovkit, made, tmp_path, monkeypatch):
    ledger = save(tmp_path / "blocks", made)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert {eovkit(*command).status for command in [["audit", ledger], *questions_on(ledger)]} == {0}
    assert list(tmp_path.iterdir()) == [ledger]


# It dies before its Nth statement of SQL. With no cache to speak of, unsaved pages reach the file as well.
DYING = """
import os, signal, sqlite3, sys
from eovkit.api import audit_ledger
from eovkit.forensics.audit.stretch import Stretch
from eovkit.forensics.index import updating

def die_before(count):
    def trace(statement):
        nonlocal count
        if (count := count - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    class Dying(sqlite3.Connection):
        def execute(self, statement, *values):
            return super().execute(statement.replace("cache_size = -32000", "cache_size = 1"), *values)

    def connect(*how, **options):
        (database := original(*how, **options, factory=Dying)).set_trace_callback(trace)
        return database

    original, sqlite3.connect = sqlite3.connect, connect

updating.SAVE_SECONDS = 0
ledger, folder, step = sys.argv[1:]
for count in range(1, 10**6, int(step)):
    if not (child := os.fork()):
        die_before(count)
        audit_ledger(ledger, index=f"{folder}/{count}")
        os._exit(0)
    if not (status := os.waitpid(child, 0)[1]):
        break
    assert os.WTERMSIG(status) == signal.SIGKILL
"""


@pytest.mark.parametrize(
    "step", [pytest.param(17, marks=pytest.mark.live), pytest.param(1, marks=pytest.mark.long)]
)
def test_an_index_survives_a_kill_at_any_moment(eovkit, made, tmp_path, validated, step):
    ledger = save(tmp_path / "blocks", made[:5])
    subprocess.run([sys.executable, "-c", DYING, ledger, tmp_path / "killed", str(step)], check=True, timeout=600)
    commands = [["audit", save(ledger, made), "--json"], *questions_on(ledger)[:2]]
    expected, resumed_at = [eovkit(*command) for command in commands], set()
    for index in (tmp_path / "killed").iterdir():
        validated.clear()
        assert [eovkit(*command, "--index", index) for command in commands] == expected
        resumed_at.add(validated[0])
    assert {0, 3, 4, 5} <= resumed_at


@pytest.mark.live
def test_two_commands_at_once_take_turns(eovkit, made, tmp_path):
    ledger, index = save(tmp_path / "blocks", made), tmp_path / "index"
    index.mkdir()
    fcntl.flock(lock := os.open(index, os.O_RDONLY), fcntl.LOCK_EX)
    commands = [["audit", ledger], ["explain", ledger, "4:1"]]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [
        subprocess.Popen([sys.executable, "-m", "eovkit.cli", *one, "--index", index], **pipes) for one in commands
    ]
    waited, held = ["Waiting for another command" in run.stderr.readline() for run in runs], list(index.iterdir())
    os.close(lock)
    assert [run.communicate(timeout=60)[0] for run in runs] == [eovkit(*command).out for command in commands]
    assert (waited, held) == ([True, True], [])


def test_an_index_that_starts_from_a_snapshot(eovkit, more_ledgers, tmp_path, validated):
    with tarfile.open(more_ledgers / "operations" / "snapshot-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    network, ledger, index = tmp_path / "snapshot-1", tmp_path / "blocks", tmp_path / "index"
    blocks = [record.raw for record in records_in(network / "p1o2" / "blocks")]
    snapshot = ["--snapshot", network / "p1o1" / "snapshots" / "77"]
    assert_same(eovkit, ["audit", save(ledger, blocks[:10]), *snapshot, "--json"], index)
    validated.clear()
    last = eovkit("explain", save(ledger, blocks), "106:0", "--index", index)
    assert validated == [block.number for block in blocks[10:]]
    assert last == eovkit("explain", ledger, "106:0", *snapshot)
    for command in (["audit", ledger], ["advise", ledger], ["history", ledger, "basic", "asset3"]):
        assert assert_same(eovkit, [*command, *snapshot, "--json"], index).status == 0
    assert "--snapshot" in eovkit("audit", ledger, "--index", index).err


def test_a_state_is_compared_from_the_verdicts_in_an_index(eovkit, more_ledgers, tmp_path):
    with tarfile.open(more_ledgers / "operations" / "tamper-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    differences = []
    for peer in (tmp_path / "tamper-1" / name for name in ("p0o1", "p0o2")):
        command = ["audit", peer / "blocks", "--state", peer / "snapshots" / "14", "--json"]
        assert_same(eovkit, command, peer / "index")
        differences.append(len(assert_same(eovkit, command, peer / "index").json["state"]["differences"]))
    assert sorted(differences) == [0, 4]
