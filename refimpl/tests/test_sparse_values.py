"""Filters, labels and votes as values, and what a peer says of a block that it rejects."""

import pytest
from msgspec.structs import replace

from eovkit.ledger.codes import Code
from eovkit.ledger.policy import Individual, SignedBy, Unusable
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Key, Position
from eovkit.ledger.transaction import Defect, Layer, Read
from eovkit.ledger.verdict import UndefinedContract, UnmetPolicy
from eovkit.sparse.blocks import Header, RejectedBlock, Tip, data_hash, sparse_block_for, verify
from eovkit.sparse.filters import (
    EVERYTHING,
    NOTHING,
    UNREADABLE,
    Excerpt,
    Filter,
    Label,
    balanced,
    contracts_of,
    label_of,
)
from eovkit.sparse.merkle import proven_root
from eovkit.sparse.votes import MAX_POLICY_SIZE, Tally, Vote, abridged
from eovkit.validation.rules import Failure
from small_channel import A, B, X, tx

CC = Filter.of("cc")
TRANSACTIONS = {b"s": tx("s", A), b"t": tx("t", X), b"u": tx("u", B)}
BODIES, LABELS = list(TRANSACTIONS), [label_of(one) for one in TRANSACTIONS.values()]
TIP = Tip(7, b"\xaa")


class Reader:
    def signature_problem(self, header, signatures):
        return "" if signatures == b"on %d" % header.number else "no orderer signed it"

    def transaction(self, body):
        return TRANSACTIONS[body]


def block_for(wanted, labels=LABELS):
    return sparse_block_for(Header(7, b"\xaa", data_hash(labels, BODIES)), b"on 7", labels, BODIES, wanted)


BLOCK = block_for(CC)


def with_header(**changes):
    return replace(BLOCK, header=replace(BLOCK.header, **changes))


def test_a_sound_block_gives_every_label_and_the_matching_transactions():
    assert verify(BLOCK, TIP, CC, Reader()) == Excerpt(7, tuple(LABELS), {0: tx("s", A), 2: tx("u", B)})


@pytest.mark.parametrize(
    ("block", "check", "reason"),
    [
        (with_header(number=8), "number", "the next block is 7"),
        (with_header(previous_hash=b"\xbb"), "previous", "its previous hash is bb, not aa"),
        (replace(BLOCK, signatures=b""), "signature", "no orderer signed it"),
        (block_for(EVERYTHING), "selection", "it was made for another filter than this peer's (cc)"),
        (replace(BLOCK, bodies={}), "selection", "it lacks transaction 7:0, which matches"),
        (
            replace(block_for(EVERYTHING), applied=CC),
            "selection",
            "it holds transaction 7:1, which does not match",
        ),
        (replace(BLOCK, proof=()), "proof", "its proof has 0 hashes, and needs 1"),
        (
            with_header(data_hash=b"\xcc"),
            "root",
            f"its data hash is cc, but what it holds hashes to {BLOCK.header.data_hash.hex()}",
        ),
        (block_for(CC, [*LABELS[:2], LABELS[0]]), "label", "its orderer gave transaction 7:2 a false label"),
    ],
)
def test_a_rejection_names_the_block_the_check_and_the_reason(block, check, reason):
    with pytest.raises(RejectedBlock) as caught:
        verify(block, TIP, CC, Reader())
    error, number = caught.value, block.header.number
    assert (error.number, error.check, error.reason) == (number, check, reason)
    assert str(error) == f"block {number} is rejected: {reason}"


def test_a_proof_with_a_hash_to_spare_proves_nothing():
    with pytest.raises(ValueError, match="longer"):
        proven_root(1, {0: b"leaf"}, [b"spare"])


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        (NOTHING, "no contract"),
        (EVERYTHING, "all contracts"),
        (Filter.of("dd", "cc", LIFECYCLE), "cc, dd"),
        (~Filter.of("dd", "cc"), "all but cc, dd"),
    ],
)
def test_a_filter_in_words(wanted, text):
    assert str(wanted) == text


@pytest.mark.parametrize(
    ("transaction", "contracts"),
    [
        (tx("t", A, reads=[Read(X, None)]), {"cc", "dd"}),
        (tx("t", X, contract="cc"), {"cc", "dd"}),
        (tx("t", CONFIG_KEY), {LIFECYCLE}),
        (tx("t", A, Key(LIFECYCLE, "", b"dd")), {"cc", LIFECYCLE}),
        (tx("t", A, defect=Defect(Layer.RESPONSE, Code.BAD_RWSET, "torn")), {UNREADABLE}),
    ],
)
def test_the_contracts_that_a_transaction_names(transaction, contracts):
    assert contracts_of(transaction) == contracts


@pytest.mark.parametrize(
    ("loads", "first"),
    [
        ({"a": 1, "b": 2, "c": 4}, Filter.of("c")),
        ({"a": 5, "b": 3, "c": 2, "d": 1}, Filter.of("a", "d")),
        ({"a": 4, "b": 3, "c": 2}, Filter.of("a") | ~Filter.of("a", "b", "c")),
        ({"b": 1, "a": 1}, ~Filter.of("b")),
    ],
)
def test_the_busiest_contract_goes_first_and_the_idlest_peer_catches_all(loads, first):
    assert balanced(loads, 2) == {"peer1": first, "peer2": ~first}


def test_copies_of_an_id_complete_in_order():
    tally, cc, dd = Tally(), frozenset({"cc"}), frozenset({"dd"})
    assert tally.add(Vote(Position(1, 1), dd)) == []
    tally.open([Label("t", cc), Label("t", dd), Label("t", dd), Label("u", cc)])
    assert [tally.audience(slot) for slot in range(4)] == [cc | dd, dd, dd, cc]
    assert [tally.holding_up(slot) for slot in range(4)] == [[0], [0], [0, 2], [3]]
    undefined = {"cc": Failure(Code.INVALID_CHAINCODE, UndefinedContract("cc"))}
    assert tally.add(Vote(Position(1, 0), cc, policies=undefined)) == [0, 1]
    assert tally.add(Vote(Position(1, 2), dd)) == [2]
    assert tally.add(Vote(Position(1, 4), dd)) == []
    assert (tally.complete, tally.admitted) == ({0, 1, 2}, {"t": 1})


@pytest.mark.parametrize(("excess", "kept"), [(0, True), (1, False)])
def test_a_vote_keeps_a_policy_up_to_the_largest_size(excess, kept):
    # The rule and its principal count one each.
    principal = Individual(bytes(MAX_POLICY_SIZE - 2 + excess))
    cause = UnmetPolicy("cc", A, "key", SignedBy(principal), (principal,), ("ann",), ())
    expected = cause if kept else replace(cause, policy=Unusable("it is too large to keep"), missing=())
    failure = Failure(Code.ENDORSEMENT_POLICY_FAILURE, cause)
    assert abridged(failure) == failure._replace(cause=expected)
