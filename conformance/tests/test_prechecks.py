"""Signatures that other processes check ahead of the audit's engine."""

from contextlib import closing
from copy import copy

import pytest
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from eovkit.api import audit_ledger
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


def test_a_checker_that_talks_out_of_turn_is_dropped(ledger, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('hello', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with closing(Checkers()) as checkers:
        assert all(checkers.submit([]).exception(60) for _ in range(10))
    assert not isinstance(last_record(ledger).block.transactions[0].creator.signature, Verified)


@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_bad_signatures_keep_their_codes(ledger, engine):
    blocks = []
    audit_ledger(ledger, engine=engine, on_block=blocks.append)
    expected = ["VALID", "BAD_CREATOR_SIGNATURE", "INVALID_OTHER_REASON", "ENDORSEMENT_POLICY_FAILURE"]
    assert [tx.code for tx in blocks[2].txs] == expected * 6
