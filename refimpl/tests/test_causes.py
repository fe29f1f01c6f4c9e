"""Why each verdict falls as it does. The suite compares codes alone, and every engine must name the same cause."""

from functools import partial

import pytest
from msgspec.structs import replace

from eovkit.drivers.seeded import run_scheduled
from eovkit.drivers.sparse import SparseScheduler
from eovkit.ledger.codes import Code
from eovkit.ledger.policy import OutOf, Unusable
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, MAX_BLOCK, Key, Position
from eovkit.ledger.symbolic import BAD
from eovkit.ledger.transaction import Block, Defect, Layer, RangeSummary, Read, Transaction
from eovkit.ledger.verdict import (
    DroppedEndorsement,
    Duplicate,
    Malformed,
    Phantom,
    PolicyJustChanged,
    StaleRead,
    UndefinedContract,
    UnmetPolicy,
    Unsupported,
)
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import directory_of
from eovkit.sparse.peer import SparsePeer
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import MemoryStore
from eovkit.storage.tables import MemoryTable
from eovkit.validation.pipeline import Pipeline
from eovkit.validation.serial import SerialValidator
from small_channel import ORG1, ORG2, START, A, B, C, Codec, D, X, genesis, scan, signed, tx


def serially(store, blocks):
    validator = SerialValidator(store, Codec())
    for block in blocks:
        validator.deliver(block)
        yield validator.commit()


def pipelined(store, blocks):
    return run_scheduled(Pipeline(store, Codec()), blocks, 3, 4, 0)


def on_sparse_peers(store, blocks):
    directory = directory_of({"p1": ["cc"], "p2": ["dd"]}, "p2")
    disks = {name: SparseStore(MemoryTable()) for name in directory}
    for name, disk in disks.items():
        disk.adopt(directory[name], store.height, store.entries(), store.ids.items())
    return SparseScheduler(Organisation(disks, partial(SparsePeer, codec=Codec())), 0, 4).run(blocks)


@pytest.fixture(params=[serially, pipelined, on_sparse_peers])
def last_verdict(request):
    def run(*blocks, store=None):
        store = store or genesis()
        numbered = [Block(number, tuple(block)) for number, block in enumerate(blocks, store.height)]
        return list(request.param(store, numbered))[-1].verdicts[-1]

    return run


FIRST, SECOND = Position(1, 0), Position(1, 1)
OWN, LOST, ABROAD = (Key("cc", name, b"k") for name in ("own", "lost", "_implicit_org_Org3"))
DEFINITION = Key(LIFECYCLE, "", b"ee")
WHOLE = scan(A, D, B)
SUMMARY = replace(WHOLE, results=RangeSummary(2, 1, (b"hash",)))
STALE = Read(B, None)


def unmet(key, source, policy, missing=(), endorsers=("ann",), dropped=(), contract="cc"):
    principals = tuple(rule.principal for rule in missing)
    return UnmetPolicy(contract, key, source, policy, principals, endorsers, dropped)


# Under each code, the transactions of one block and the cause that the last of them gets.
CASES = {
    Code.BAD_CREATOR_SIGNATURE: [
        ([tx("t", creator=None)], Malformed("it has no creator in this channel")),
        ([tx("t", creator=signed("eve"))], Malformed("its creator is of no organisation")),
        ([tx("t", creator=signed("rex"))], Malformed("its creator rex is revoked")),
        ([tx("t", creator=signed("ann", BAD))], Malformed("the signature of its creator ann does not verify")),
    ],
    Code.BAD_RWSET: [([tx("t", defect=Defect(Layer.RESPONSE, Code.BAD_RWSET, "torn"))], Malformed("torn"))],
    Code.NOT_VALIDATED: [
        ([tx("t", creator=signed("ida"))], Unsupported("its creator uses Idemix")),
        ([tx("t", by=["ann", "ida"])], Unsupported("an endorser uses Idemix")),
        ([tx("t", contract="plugged")], Unsupported("contract plugged has a plugin")),
        ([tx("t", defect=Defect(Layer.HEADER, Code.NOT_VALIDATED, "a token"))], Unsupported("a token")),
    ],
    Code.DUPLICATE_TXID: [
        ([tx("genesis")], Duplicate(START)),
        ([tx("t"), tx("t"), tx("t")], Duplicate(FIRST)),
        ([tx("t", by=[]), tx("t", X), tx("t")], Duplicate(SECOND)),
    ],
    Code.INVALID_CHAINCODE: [([tx("t", contract="ee")], UndefinedContract("ee"))],
    Code.ENDORSEMENT_POLICY_FAILURE: [
        ([tx("t", by=["bob"])], unmet(None, "contract", ORG1, [ORG1], ("bob",))),
        ([tx("t", A, D)], unmet(D, "key", ORG2, [ORG2])),
        ([tx("t", A, B, D)], unmet(D, "key", ORG2, [ORG2])),
        ([tx("t", OWN)], unmet(OWN, "collection", ORG2, [ORG2])),
        ([tx("t", LOST)], unmet(LOST, "collection", Unusable("there is no collection lost"))),
        ([tx("t", ABROAD)], unmet(ABROAD, "collection", Unusable("the channel has no organisation Org3"))),
        (
            [tx("t", contract="dangling")],
            unmet(None, "contract", Unusable("the channel has no policy /Channel/Gone"), contract="dangling"),
        ),
        (
            [tx("t", DEFINITION)],
            unmet(DEFINITION, "contract", OutOf(2, (ORG1, ORG2)), [ORG2], contract=LIFECYCLE),
        ),
        (
            [tx("t", D, by=["eve", "ann", "ann", signed("bob", BAD)])],
            unmet(
                D,
                "key",
                ORG2,
                [ORG2],
                dropped=(
                    DroppedEndorsement(0, "the signer is of no organisation"),
                    DroppedEndorsement(2, "ann has signed already"),
                    DroppedEndorsement(3, "the signature of bob does not verify"),
                ),
            ),
        ),
        ([tx("s", policies={B: b"Org2"}), tx("t", B)], PolicyJustChanged(B, FIRST)),
    ],
    Code.MVCC_READ_CONFLICT: [
        ([tx("t", reads=[STALE])], StaleRead(0, B, None, START, START)),
        ([tx("s", B), tx("t", reads=[Read(A, None), Read(B, START)])], StaleRead(1, B, START, FIRST, FIRST)),
        ([tx("s", B, value=b""), tx("t", reads=[Read(B, START)])], StaleRead(0, B, START, None, FIRST)),
        ([tx("t", reads=[Read(A, None), Read(X, START)])], StaleRead(1, X, START, None, None)),
        ([tx("t", reads=[Read(A, None), STALE, Read(X, START)])], StaleRead(1, B, None, START, START)),
        ([tx("t", reads=[Read(X, START), STALE])], StaleRead(0, X, START, None, None)),
    ],
    Code.PHANTOM_READ_CONFLICT: [
        ([tx("s", A), tx("t", reads=[WHOLE])], Phantom(0, WHOLE, StaleRead(0, A, None, FIRST, FIRST))),
        ([tx("s", B), tx("t", reads=[WHOLE])], Phantom(0, WHOLE, StaleRead(0, B, START, FIRST, FIRST))),
        ([tx("s", C), tx("t", reads=[WHOLE])], Phantom(0, WHOLE, StaleRead(0, C, None, FIRST, FIRST))),
        ([tx("s", B, value=b""), tx("t", reads=[WHOLE])], Phantom(0, WHOLE, StaleRead(0, B, START, None, FIRST))),
        (
            [tx("r", B, value=b""), tx("s", C), tx("t", reads=[Read(X, None), WHOLE])],
            Phantom(1, WHOLE, StaleRead(1, B, START, None, FIRST)),
        ),
        ([tx("t", reads=[Read(X, None), SUMMARY])], Phantom(1, SUMMARY, None)),
    ],
}


@pytest.mark.parametrize(
    ("code", "block", "cause"),
    [pytest.param(code, *case, id=code.name) for code, cases in CASES.items() for case in cases],
)
def test_the_cause_of(code, block, cause, last_verdict):
    verdict = last_verdict(block)
    assert (verdict.code, verdict.cause, verdict.updates) == (code, cause, {})
    assert verdict.alternative is None


def test_a_delete_in_an_earlier_block_names_no_winner(last_verdict):
    verdict = last_verdict([tx("s", B, value=b"")], [tx("t", reads=[Read(B, START)])])
    assert verdict.cause == StaleRead(0, B, START, None, None)


def test_a_repeated_id_names_its_first_use_even_if_that_was_invalid(last_verdict):
    assert last_verdict([tx("s"), tx("t", by=[]), tx("t")], [tx("t")]).cause == Duplicate(SECOND)


@pytest.mark.parametrize(
    ("other", "code", "alternative"),
    [
        ("aa", Code.INVALID_CHAINCODE, Code.ENDORSEMENT_POLICY_FAILURE),
        ("ee", Code.ENDORSEMENT_POLICY_FAILURE, Code.INVALID_CHAINCODE),
        ("dd", Code.ENDORSEMENT_POLICY_FAILURE, None),
        ("plugged", Code.NOT_VALIDATED, Code.ENDORSEMENT_POLICY_FAILURE),
    ],
)
def test_of_two_failing_namespaces_fabric_may_report_either(other, code, alternative, last_verdict):
    verdict = last_verdict([tx("t", A, Key(other, "", b"k"), by=[])])
    assert (verdict.code, verdict.alternative) == (code, alternative)


@pytest.mark.parametrize(
    ("fields", "admitted", "barred"),
    [
        ({}, True, (B,)),
        ({"policies": {X: b"Org2", B: b"Org2"}}, True, (X, B)),
        ({"reads": [STALE]}, True, (B,)),
        ({"by": []}, False, ()),
        ({"contract": "ee"}, False, (B,)),
        ({"creator": None}, False, ()),
    ],
)
def test_what_a_transaction_holds_against_the_rest_of_its_block(fields, admitted, barred, last_verdict):
    verdict = last_verdict([tx("t", **{"policies": {B: b"Org2"}} | fields)])
    assert (verdict.admitted, verdict.repolicied) == (admitted, barred)


def test_a_channel_with_other_rules_has_only_its_configs_judged(last_verdict):
    verdict = last_verdict([tx("t")], store=genesis(b"old"))
    assert (verdict.code, verdict.cause) == (Code.NOT_VALIDATED, Unsupported("it has Fabric 1.x's rules"))
    assert last_verdict([tx("upgrade", CONFIG_KEY)], store=genesis(b"old")).code is Code.VALID


def test_only_a_config_can_start_a_chain(last_verdict):
    assert last_verdict([Transaction("", writes={CONFIG_KEY: b"new"})], store=MemoryStore()).code is Code.VALID
    verdict = last_verdict([tx("t")], store=MemoryStore())
    assert (verdict.code, verdict.cause) == (Code.NOT_VALIDATED, Unsupported("no configuration comes before it"))


@pytest.mark.parametrize(("collection", "last_block"), [("own", None), ("brief", 1 + 2 + 1), ("long", MAX_BLOCK)])
def test_the_last_block_that_sees_private_data(collection, last_block, last_verdict):
    key = Key("cc", collection, b"k")
    assert last_verdict([tx("t", key, by=["ann", "bob"])]).updates[key].last_block == last_block


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (A, "cc/a"),
        (Key("cc", "", b"\0a\n"), r"cc/\x00a\n"),
        (Key("cc", "", b"\xff"), r"cc/\\xff"),
        (Key("cc", "own", b"\x01\xab"), "cc/own/01ab"),
    ],
)
def test_any_key_is_named_in_printable_text(key, text):
    assert str(key) == text
