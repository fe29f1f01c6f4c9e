"""Signatures that other processes check ahead of the audit's engine."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from copy import copy
from multiprocessing import active_children

import pytest
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from eovkit.api import audit_ledger
from eovkit.forensics.audit import signatures
from eovkit.forensics.audit.signatures import Checkers, prechecked, signatures_of
from eovkit.wire.identity.membership import Verified
from ledger_files import founded, records_in, save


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


def last_record(ledger):
    return list(prechecked(records_in(ledger)))[-1]


def test_only_good_signatures_are_marked(ledger):
    marks = [
        [isinstance(signed.signature, Verified) for signed in signatures_of(transaction)]
        for transaction in last_record(ledger).block.transactions
    ]
    assert marks == [[True, True], [False, True], [], [True, False]] * 6


def test_a_mark_counts_for_its_own_signer_alone(ledger):
    record = last_record(ledger)
    creator, endorser = signatures_of(record.block.transactions[0])
    assert not record.config.identify(endorser.signer).verifies(creator.message, creator.signature)


@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_bad_signatures_keep_their_codes(ledger, engine):
    blocks = []
    audit_ledger(ledger, engine=engine, on_block=blocks.append)
    expected = ["VALID", "BAD_CREATOR_SIGNATURE", "INVALID_OTHER_REASON", "ENDORSEMENT_POLICY_FAILURE"]
    assert [tx.code for tx in blocks[2].txs] == expected * 6


def test_a_checker_that_dies_is_asked_nothing_more():
    others = set(active_children())
    with closing(Checkers()) as checkers:
        assert checkers.submit([]).result(60) == []
        assert checkers._pool.submit(os._exit, 1).exception(60)
        assert checkers.submit([]) is None
    assert set(active_children()) == others


def test_the_engine_checks_every_signature_where_no_pool_can_start(ledger, monkeypatch):
    def refuse(workers):
        raise NotImplementedError("there are no semaphores")

    with_pool = audit_ledger(ledger)
    monkeypatch.setattr(signatures, "process_pool", refuse)
    assert not isinstance(last_record(ledger).block.transactions[0].creator.signature, Verified)
    assert audit_ledger(ledger) == with_pool


def test_a_checker_that_prints_is_still_understood(ledger, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('hello', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert isinstance(last_record(ledger).block.transactions[0].creator.signature, Verified)


UNGUARDED = """
import os, sys
from eovkit.forensics.audit.signatures import Checkers

checkers = Checkers()
print("answered", checkers.submit([]).result(60), flush=True)
assert sys.modules["__main__"].checkers is checkers and "PYTHONSAFEPATH" not in os.environ
try:
    print("waiting", flush=True)
    sys.stdin.read()
except KeyboardInterrupt:
    print("answered", checkers.submit([]).result(60))
checkers.close()
"""


@pytest.fixture
def script(tmp_path):
    """A user's script with no `__main__` guard, run in a folder whose files must not be imported."""
    (path := tmp_path / "script.py").write_text(UNGUARDED)
    (folder := tmp_path / "ledger").mkdir()
    (folder / "multiprocessing.py").write_text("print('imported')")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, path], cwd=folder, text=True, start_new_session=True, **pipes) as run:
        assert [run.stdout.readline() for _ in range(2)] == ["answered []\n", "waiting\n"]
        yield run


def test_a_checker_runs_neither_the_script_nor_the_current_folder(script):
    assert script.communicate(timeout=60) == ("", "")
    assert script.returncode == 0


def test_ctrl_c_reaches_the_script_alone(script):
    os.killpg(script.pid, signal.SIGINT)
    assert (script.wait(timeout=60), script.stdout.read(), script.stderr.read()) == (0, "answered []\n", "")


def test_a_checker_ends_when_its_parent_is_killed(script):
    script.kill()
    assert script.communicate(timeout=60)[0] == ""  # a checker that lived on would hold the pipes open
