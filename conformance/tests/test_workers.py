"""Workers that decode blocks and check signatures ahead of an engine change no result."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from copy import copy
from threading import Event

import psutil
import pytest
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from msgspec.structs import replace
from peer import height_of, peer_fed_by, replies_with

from eovkit.api import InputError, Variant, audit_ledger
from eovkit.checking.files import LEDGER
from eovkit.drivers import workers
from eovkit.drivers.worker_process import MAX_SIGNED_BYTES, signatures_in
from eovkit.drivers.workers import Workers
from eovkit.ledger.state import CONFIG_KEY, Key
from eovkit.suite.forge import Forge
from eovkit.suite.pki import Org
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.config import decode_config
from eovkit.wire.envelopes import channel_of, decode_block, decode_transaction
from eovkit.wire.identity.keys import Verified
from ledger_files import founded, save
from live import eventually

CODES = ["VALID", "BAD_CREATOR_SIGNATURE", "INVALID_OTHER_REASON", "ENDORSEMENT_POLICY_FAILURE"] * 6


@pytest.fixture
def eager(monkeypatch):
    """Any ledger is long enough for a worker, on any machine."""
    monkeypatch.setattr(workers, "BACKLOG", 0)
    monkeypatch.setattr(workers, "CORES", 2)


@pytest.fixture(scope="module")
def shared_pool():
    with closing(Workers(2)) as pool:
        yield pool


@pytest.fixture
def pool(shared_pool, eager):
    return shared_pool


def processes(parent=None):
    return {one for one in psutil.Process(parent).children() if "worker_process" in " ".join(one.cmdline())}


def spoilt(identity, how):
    def high_s(message):
        r, s = decode_dss_signature(identity.sign(message))
        return encode_dss_signature(r, identity.key.curve.group_order - s)

    forger = copy(identity)
    forger.sign = {"another message": lambda _: identity.sign(b""), "high S": high_s, "rubbish": lambda _: b"?"}[
        how
    ]
    return forger


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    """Block 2 repeats: a good transaction, a bad creator, bytes that are no envelope, and a bad endorser."""
    forge, blocks = founded("cc")
    envelopes = [
        envelope
        for how in ("another message", "high S", "rubbish") * 2
        for envelope in (
            forge.invoke("cc"),
            forge.invoke("cc", creator=spoilt(forge.client, how)),
            b"\xff",
            forge.invoke("cc", endorsers=[spoilt(forge.peers[0], how)]),
        )
    ]
    return save(tmp_path_factory.mktemp("ledger") / "blockfile_000000", [*blocks, forge.block(*envelopes)])


@pytest.fixture(scope="module")
def raw(ledger):
    return list(read_blocks(ledger))[2]


def marks_of(transaction):
    return [isinstance(signed.signature, Verified) for signed in signatures_in([transaction])]


def codes_in(ledger, **options):
    blocks = []
    audit_ledger(ledger, on_block=blocks.append, **options)
    return [tx.code for tx in blocks[2].txs]


def test_only_good_signatures_are_marked(pool, raw):
    marks = [*map(marks_of, pool.submit(raw, "forged").block().transactions)]
    assert marks == [[True, True], [False, True], [], [True, False]] * 6


def test_a_real_ledger_is_decoded_as_without_workers(pool):
    raws = list(read_blocks(LEDGER))
    channel = channel_of(raws[0])
    raws.append(RawBlock(len(raws), b"", b"", tuple(one for raw in raws[:140] for one in raw.envelopes), ()))
    blocks = [decoding.block() for _, decoding in pool.ahead(raws, channel, lambda raw: [raw])]
    assert blocks == [decode_block(raw, channel) for raw in raws]
    assert workers.weight_of(raws[-1]) > 2**20 and any(marks_of(blocks[-1].transactions[-1]))


@pytest.mark.parametrize(("family", "counts"), [("SHA2", True), ("SHA3", False), ("unknown", False)])
def test_a_mark_counts_for_its_own_signer_and_message_under_the_config_in_force(pool, family, counts):
    forge = Forge([org := Org("Org1")])
    org.settings.crypto_config.signature_hash_family = family
    config = decode_config(decode_transaction(forge.config(), "forged").writes[CONFIG_KEY])
    (transaction,) = pool.submit(RawBlock(1, b"", b"", (forge.invoke("cc"),), ()), "forged").block().transactions
    creator, endorser = signatures_in([transaction])
    assert marks_of(transaction) == [True, True]
    assert config.identify(creator.signer).verifies(creator.message, creator.signature) == counts
    assert not config.identify(endorser.signer).verifies(creator.message, creator.signature)
    assert not config.identify(creator.signer).verifies(endorser.message, creator.signature)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_bad_signatures_keep_their_codes_and_an_audit_leaves_no_worker(ledger, engine):
    others = processes()
    assert codes_in(ledger, engine=engine) == CODES
    assert processes() == others


def test_a_variant_of_decoding_or_signatures_is_in_force_even_for_a_block_that_workers_have(pool, raw):
    def refuse(*arguments):
        raise ValueError("S is high")

    early = pool.submit(raw, "forged")
    functions = {
        "eovkit.wire.identity.algorithms.low_s_signature": refuse,
        "eovkit.wire.envelopes.rwsets.ReadWriteSet.net_writes": lambda _: ({}, {}, None, True),
    }
    with Variant(functions=functions).in_force():
        for decoding in (early, pool.submit(raw, "forged")):
            first = decoding.block().transactions[0]
            assert (first.odd_writes, marks_of(first)) == (True, [False, False])


def test_workers_start_only_for_a_backlog(raw):
    others = processes()
    with closing(Workers(2)) as pool:
        for _ in range(2 * workers.BACKLOG // workers.weight_of(raw)):
            pool.submit(raw, "forged")
        assert processes() == others
        waiting = [pool.submit(raw, "forged") for _ in range(workers.BACKLOG // workers.weight_of(raw) + 1)]
        assert marks_of(waiting[0].block().transactions[0]) == [True, True]


def test_it_reads_one_window_ahead_and_an_error_waits_its_turn(raw):
    read, most = [], workers.WINDOW // workers.weight_of(raw) + 1

    def blocks():
        for number in range(3 * most):
            read.append(number)
            yield number
        raise InputError("the disk is gone")

    given = []
    with closing(Workers(1)) as pool, pytest.raises(InputError, match="the disk is gone"):
        given += ((number, len(read) - number) for number, _ in pool.ahead(blocks(), "forged", lambda _: [raw]))
    assert [number for number, _ in given] == read
    assert max(lead for _, lead in given) == most


@pytest.mark.usefixtures("eager")
def test_a_worker_that_dies_changes_no_block_and_is_reported(raw, caplog):
    others = processes()
    with closing(Workers(2)) as pool:
        before = pool.submit(raw, "forged").block()
        for process in processes() - others:
            process.kill()
        assert [one.block() for one in [pool.submit(raw, "forged") for _ in range(3)]] == [before] * 3
        assert marks_of(pool.submit(raw, "forged").block().transactions[0]) == [False, False]
    assert caplog.text.count("A worker failed") == 1


@pytest.mark.usefixtures("eager")
def test_the_engine_does_it_all_where_no_process_can_start(ledger, monkeypatch, caplog):
    monkeypatch.setattr(sys, "executable", "/nowhere/python")
    assert codes_in(ledger) == CODES
    assert "A worker failed" in caplog.text


def test_an_answer_that_would_dwarf_its_question_is_left_to_the_caller(pool):
    forge, count = Forge([Org("Org1")]), 20
    writes = {Key("cc", "", b"k"): bytes(MAX_SIGNED_BYTES // count)}
    raw = RawBlock(1, b"", b"", (forge.invoke("cc", writes=writes, endorsers=forge.peers * count),), ())
    block = pool.submit(raw, "forged").block()
    assert block == decode_block(raw, "forged")
    assert not any(marks_of(block.transactions[0]))


@pytest.mark.live
@pytest.mark.skipif(workers.CORES < 2, reason="one core has no workers")
@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_a_peer_gets_through_a_backlog_past_a_bad_block_and_a_dead_worker(tmp_path, engine):
    forge, chain = founded("cc")
    bad_creator = spoilt(forge.client, "another message")
    for _ in range(40):
        good = [forge.invoke("cc", writes={Key("cc", "", b"k"): bytes(20_000)}) for _ in range(19)]
        chain.append(forge.block(*good, forge.invoke("cc", creator=bad_creator)))
    damaged = replace(chain[30], envelopes=chain[31].envelopes)
    streams, go, go_on = iter([[*chain[1:30], damaged, *chain[31:]], chain[30:]]), Event(), Event()

    def deliver():
        blocks = next(streams, [])
        (go if len(blocks) > 30 else go_on).wait(60)
        yield from replies_with(blocks)

    with peer_fed_by(deliver, chain[0], engine, tmp_path) as (network, peer):
        assert not peer.children()
        go.set()
        eventually(lambda: height_of(network) == 30)
        peer.children()[0].kill()
        go_on.set()
        eventually(lambda: height_of(network) == len(chain))
    report = audit_ledger(tmp_path / "Org1")
    assert report.agrees and report.compared_hashes == len(chain) - 1
    assert report.counts == {"VALID": 2 + 40 * 19, "BAD_CREATOR_SIGNATURE": 40}


UNGUARDED = """
import sys
from eovkit.drivers import workers
from eovkit.wire.blocks.files import read_blocks
from pathlib import Path

def ask():
    block = pool.submit(list(read_blocks(Path(sys.argv[1])))[2], "forged").block()
    print(type(block.transactions[0].creator.signature).__name__, flush=True)

workers.BACKLOG, pool = 0, workers.Workers(2)
ask()
try:
    print("waiting", flush=True)
    sys.stdin.read()
except KeyboardInterrupt:
    ask()
"""


@pytest.fixture
def script(tmp_path, ledger):
    """A user's script with no `__main__` guard, in a folder that must not be imported from. Python prints."""
    (path := tmp_path / "script.py").write_text(UNGUARDED)
    (tmp_path / "sitecustomize.py").write_text("print('hello', flush=True)")
    (folder := tmp_path / "ledger").mkdir()
    (folder / "socket.py").write_text("raise SystemExit")
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options |= {"env": os.environ | {"PYTHONPATH": str(tmp_path)}, "start_new_session": True}
    with subprocess.Popen([sys.executable, path, ledger], cwd=folder, text=True, **options) as run:
        assert [run.stdout.readline() for _ in range(3)] == ["hello\n", "Verified\n", "waiting\n"]
        yield run


def test_a_worker_runs_neither_the_script_nor_the_current_folder_and_hears_no_ctrl_c(script):
    os.killpg(script.pid, signal.SIGINT)
    assert (script.wait(timeout=60), script.stdout.read(), script.stderr.read()) == (0, "Verified\n", "")


def test_a_worker_ends_when_its_parent_is_killed(script):
    (worker,) = processes(script.pid)
    script.kill()
    with suppress(psutil.NoSuchProcess):
        eventually(lambda: worker.status() == psutil.STATUS_ZOMBIE)
