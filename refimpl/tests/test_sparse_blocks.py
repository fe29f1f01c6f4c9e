"""Sparse blocks in bytes: what a peer takes, and that it takes nothing else."""

from hashlib import sha256
from pathlib import Path

import pytest
from fabric_protos.common import common_pb2, configtx_pb2, configuration_pb2
from hypothesis import assume, given
from hypothesis import strategies as st
from msgspec.structs import replace

from eovkit.checking.files import LEDGER
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Key
from eovkit.sparse.blocks import Header, RejectedBlock, SparseBlock, Tip, data_hash, sparse_block_for
from eovkit.sparse.filters import EVERYTHING, NOTHING, Filter, Label
from eovkit.sparse.merkle import proof_for
from eovkit.suite.forge import Forge, all_of
from eovkit.suite.pki import Org
from eovkit.wire import sparse_blocks
from eovkit.wire.blocks import RawBlock
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.envelopes import decode_transaction, open_envelope
from eovkit.wire.sparse_blocks import decode_sparse_block, encode_sparse_block, filter_block, header_of
from eovkit.wire.verifier import BlockVerifier
from small_channel import written_twice

A, B = Filter.of("a"), Filter.of("b")


def new_channel(sparse_blocks=True):
    forge = Forge([Org("Org1")], sparse_blocks=sparse_blocks)
    return forge, forge.block(forge.config())


def id_of(envelope):
    return open_envelope(envelope)[2].tx_id


FORGE, GENESIS = new_channel()
BLOCK = FORGE.block(
    FORGE.invoke("a"),
    FORGE.invoke("b"),
    FORGE.invoke("c"),
    FORGE.invoke("c"),
    FORGE.invoke("b", writes={Key("a", "", b"k"): b"v"}),
    b"no envelope",
)
LABELS = tuple(
    map(Label, [*map(id_of, BLOCK.envelopes[:5]), ""], map(frozenset, ["a", "b", "c", "c", "ab", [""]]))
)
MESSAGE = filter_block(BLOCK, A)
SPARSE = decode_sparse_block(MESSAGE)
PEER = BlockVerifier.from_genesis(GENESIS, A)
"""Only ever sent what it must reject."""


def rejection(message):
    with pytest.raises(InputError) as caught:
        PEER.accept_sparse(message)
    assert PEER.tip == Tip(1, GENESIS.header_hash())
    return caught.value


@pytest.mark.parametrize(
    ("wanted", "slots"),
    [(A, [0, 4]), (B, [1, 4]), (~(A | B), [2, 3, 5]), (NOTHING, []), (EVERYTHING, [0, 1, 2, 3, 4, 5])],
)
def test_a_peer_gets_every_label_and_the_matching_transactions_from_either_form(wanted, slots):
    message = filter_block(BLOCK, wanted)
    excerpt = BlockVerifier.from_genesis(GENESIS, wanted).accept_sparse(message)
    assert (excerpt.number, excerpt.labels) == (1, LABELS)
    assert excerpt.transactions == {slot: decode_transaction(BLOCK.envelopes[slot], "forged") for slot in slots}
    assert [slot for slot, envelope in enumerate(BLOCK.envelopes) if envelope in message] == slots
    assert BlockVerifier.from_genesis(GENESIS, wanted).accept_full(BLOCK) == excerpt


# Any change is rejected


def test_a_change_to_any_one_byte_is_rejected():
    for place, byte in enumerate(MESSAGE):
        rejection(MESSAGE[:place] + bytes([byte ^ 1 << place % 8]) + MESSAGE[place + 1 :])


def test_a_message_cut_at_any_byte_is_rejected():
    for size in range(len(MESSAGE)):
        assert "sparse block: at byte" in str(rejection(MESSAGE[:size]))


@given(st.lists(st.tuples(st.integers(0, len(MESSAGE)), st.integers(0, 40), st.binary(max_size=8)), min_size=1))
def test_any_splices_of_the_bytes_are_rejected(splices):
    message = MESSAGE
    for place, dropped, inserted in splices:
        message = message[:place] + inserted + message[place + dropped :]
    assume(message != MESSAGE)
    rejection(message)


def edits_of(items, spare):
    """Reordered, or with a stretch replaced by others."""
    places = st.integers(0, len(items))
    spliced = st.builds(
        lambda start, end, new: (*items[:start], *new, *items[end:]), places, places, st.lists(spare, max_size=2)
    )
    return st.permutations(items).map(tuple) | spliced


digests = st.sampled_from([*SPARSE.proof, BLOCK.data_hash, bytes(32)])
names = st.frozensets(st.sampled_from(["a", "b", "c", "", LIFECYCLE]))
slots = st.integers(0, len(LABELS) - 1)
CHANGES = {
    "header": st.builds(Header, st.integers(0, 2), st.just(BLOCK.previous_hash) | digests, digests),
    "signatures": st.sampled_from([b"", GENESIS.metadata[0], FORGE.client.block_signature(BLOCK, b"")]),
    "applied": st.builds(Filter, names, st.booleans()),
    "labels": edits_of(LABELS, st.builds(Label, st.sampled_from([label.tx_id for label in LABELS]), names)),
    "bodies": st.dictionaries(slots, st.sampled_from(BLOCK.envelopes))
    | st.fixed_dictionaries(dict.fromkeys(SPARSE.bodies, st.sampled_from(BLOCK.envelopes))),
    "proof": edits_of(SPARSE.proof, digests),
}


def reselected(shown):
    bodies = {slot: BLOCK.envelopes[slot] for slot in shown}
    return replace(SPARSE, bodies=bodies, proof=proof_for(BLOCK.envelopes, shown))


@pytest.mark.parametrize("part", SparseBlock.__struct_fields__)
@given(data=st.data())
def test_any_change_to_one_part_is_rejected(part, data):
    changed = replace(SPARSE, **{part: data.draw(CHANGES[part])})
    assume(changed != SPARSE)
    rejection(encode_sparse_block(changed))


@given(st.sets(slots), st.fixed_dictionaries({}, optional=CHANGES))
def test_any_other_selection_with_any_further_changes_is_rejected(shown, changes):
    changed = replace(reselected(shown), **changes)
    assume(changed != SPARSE)
    rejection(encode_sparse_block(changed))


def with_label(slot, **changes):
    return (*LABELS[:slot], replace(LABELS[slot], **changes), *LABELS[slot + 1 :])


def with_header(**changes):
    return replace(SPARSE, header=replace(SPARSE.header, **changes))


@pytest.mark.parametrize(
    ("changed", "check", "reason"),
    [
        (with_header(number=2), "number", "the next block is 1"),
        (with_header(previous_hash=bytes(32)), "previous", f"not {GENESIS.header_hash().hex()}"),
        (with_header(data_hash=bytes(32)), "signature", "does not verify"),
        (reselected({0}), "selection", "it lacks transaction 1:4, which matches"),
        (reselected({0, 1, 4}), "selection", "it holds transaction 1:1, which does not match"),
        (decode_sparse_block(filter_block(BLOCK, B)), "selection", "another filter than this peer's (a)"),
        (replace(SPARSE, proof=SPARSE.proof[1:]), "proof", "has 2 hashes, and needs 3"),
        (replace(SPARSE, labels=with_label(2, tx_id=LABELS[0].tx_id)), "root", "what it holds hashes to"),
        (replace(reselected({0}), labels=with_label(4, contracts=frozenset("b"))), "root", "what it holds"),
    ],
    ids=lambda value: "",  # a hash in a name would differ from one process to the next
)
def test_a_rejection_says_why(changed, check, reason):
    error = rejection(encode_sparse_block(changed))
    assert error.check == check
    assert reason in str(error)


def test_a_false_label_that_the_orderer_signed_is_caught_where_the_body_is_sent():
    labels = with_label(1, contracts=frozenset("a"))
    raw = replace(BLOCK, data_hash=data_hash(labels, BLOCK.envelopes))
    block = sparse_block_for(header_of(raw), FORGE.orderer.block_signature(raw, b""), labels, raw.envelopes, A)
    assert "gave transaction 1:1 a false label" in str(rejection(encode_sparse_block(block)))


def move_value_into_header(metadata):
    entry = metadata.signatures[0]
    metadata.value, entry.signature_header = b"", metadata.value + entry.signature_header


@pytest.mark.parametrize(
    "pad",
    [
        move_value_into_header,
        lambda metadata: metadata.signatures.add().CopyFrom(metadata.signatures[0]),
        lambda metadata: metadata.signatures.add(signature=bytes(64)),
        lambda metadata: metadata.MergeFromString(b"\x78\x01"),
        lambda metadata: setattr(metadata.signatures[0], "identifier_header", b"\x08\x01"),
        lambda metadata: setattr(metadata.signatures[0], "signature", metadata.signatures[0].signature + b"x"),
    ],
)
def test_signatures_padded_in_ways_that_fabric_overlooks_are_rejected(pad):
    signatures = FORGE.orderer.block_signature(BLOCK, b"\x12\x01v")
    assert BlockVerifier.from_genesis(GENESIS, A).accept_sparse(filter_block(signed(signatures), A)).number == 1
    pad(metadata := common_pb2.Metadata.FromString(signatures))
    padded = signed(metadata.SerializeToString())
    assert BlockVerifier.from_genesis(GENESIS, A).accept_full(padded).number == 1
    assert "signatures" in str(rejection(filter_block(padded, A)))


def signed(signatures):
    return replace(BLOCK, metadata=(signatures,))


# The format


SAMPLE = SparseBlock(
    Header(7, b"\x11" * 32, b"\x22" * 32),
    b"\x0a\x01v",
    Filter(frozenset({"b", "a"}), inverted=True),
    (Label("t1", frozenset({"a"})), Label("t2", frozenset({"é", "b"}))),
    {1: b"body"},
    (b"\x33" * 32,),
)
SAMPLE_LABELS = ["00000002 7431 00000001 00000001 61", "00000002 7432 00000002 00000001 62 00000002 c3a9"]
SAMPLE_HEX = f"""
    {b"eovkit sparse block ".hex()} 01
    0000000000000007 {"11" * 32} {"22" * 32}
    00000003 0a0176
    01 00000002 00000001 61 00000001 62
    00000002 {" ".join(SAMPLE_LABELS)}
    00000001 00000001 00000004 626f6479
    00000001 {"33" * 32}
"""


def test_format_1_byte_by_byte():
    assert encode_sparse_block(SAMPLE) == bytes.fromhex(SAMPLE_HEX)
    assert decode_sparse_block(bytes.fromhex(SAMPLE_HEX)) == SAMPLE


def test_the_data_hash_step_by_step():
    def node(left, right):
        return sha256(b"\x01" + left + right).digest()

    def pair(items):
        return node(*(sha256(b"\x00" + item).digest() for item in items))

    expected = node(pair(map(bytes.fromhex, SAMPLE_LABELS)), pair([b"one", b"two"]))
    assert data_hash(SAMPLE.labels, [b"one", b"two"]) == expected


def test_odd_writes_that_the_first_release_labelled_unreadable_still_verify_and_stay_unjudged(monkeypatch):
    forge, genesis = new_channel()
    monkeypatch.setattr("eovkit.suite.forge.encode_rwset", lambda *_: written_twice("a"))
    odd = forge.invoke("a")
    root = data_hash([Label(id_of(odd), frozenset([""]))], [odd])
    monkeypatch.setattr("eovkit.suite.forge.data_hash_of", lambda *_: root)
    block = forge.block(odd)
    assert not BlockVerifier.from_genesis(genesis, A).accept_sparse(filter_block(block, A)).transactions
    excerpt = BlockVerifier.from_genesis(genesis, ~A).accept_sparse(filter_block(block, ~A))
    assert excerpt == BlockVerifier.from_genesis(genesis, ~A).accept_full(block)
    assert excerpt.transactions[0].defect.code.name == "NOT_VALIDATED"


def test_a_stored_chain_and_message_of_format_1_still_verify():
    genesis, block = read_blocks(Path(__file__).with_name("sparse-chain-1.bin"))
    message = Path(__file__).with_name("sparse-block-1.bin").read_bytes()
    excerpt = BlockVerifier.from_genesis(genesis, A).accept_sparse(message)
    assert [sorted(label.contracts) for label in excerpt.labels] == [["a"], ["b"], ["a", "b"], [LIFECYCLE], [""]]
    assert list(excerpt.transactions) == [0, 2, 3]
    assert filter_block(block, A) == message


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("656f", "4142", "at byte 0: not an eovkit sparse block"),
        ("20 01\n", "20 02\n", "at byte 20: it has format 2, and this eovkit reads 1"),
        ("00000003 0a0176", "ffffffff", "at byte 93: it claims 4294967295 bytes of signatures, and the limit"),
        ("0a0176", "0a0576", "the signatures are not encoded as"),
        ("01 00000002 00000001 61", "02 00000002 00000001 61", "the filter is of the unknown kind 2"),
        ("01 00000002 00000001 61", "01 00100001 00000001 61", "1048577 more contract names"),
        ("61 00000001 62", "62 00000001 61", "repeated or out of order"),
        ("61 00000001 62", "61 00000001 61", "repeated or out of order"),
        ("00000002 00000002 7431", "00010001 00000002 7431", "it claims 65537 labels, and the limit is 65536"),
        ("00000002 00000002 7431", "00000000 00000002 7431", "it has no label"),
        ("7431", "ff31", "an id is not UTF-8"),
        ("00000001 00000004", "00000002 00000004", "the slot 2 is out of order, or has no label"),
        ("00000004 626f", "7fffffff 626f", "the message ends within a body"),
        ("33\n", "33 0000", "2 stray bytes follow the proof"),
    ],
)
def test_bad_bytes_are_refused_with_their_place_and_cause(old, new, cause):
    assert SAMPLE_HEX.count(old) == 1
    with pytest.raises(InputError, match=cause):
        decode_sparse_block(bytes.fromhex(SAMPLE_HEX.replace(old, new)))


@pytest.mark.parametrize(
    ("limit", "needed"),
    [("MAX_BLOCK_BYTES", len(MESSAGE)), ("MAX_SLOTS", 6), ("MAX_NAMES", 8)],
    ids=lambda value: "",
)
def test_both_ends_keep_the_same_limits(monkeypatch, limit, needed):
    monkeypatch.setattr(sparse_blocks, limit, needed)
    assert decode_sparse_block(filter_block(BLOCK, A)) == SPARSE
    monkeypatch.setattr(sparse_blocks, limit, needed - 1)
    assert "the limit is" in str(rejection(MESSAGE))
    with pytest.raises(InputError, match="must be sent whole"):
        filter_block(BLOCK, A)


# Following a chain


def test_a_verifier_follows_the_option_on_and_off_a_new_orderer_and_a_new_filter():
    forge, genesis = new_channel(sparse_blocks=False)
    peer = BlockVerifier.from_genesis(genesis, A)

    def pair():
        return forge.block(forge.invoke("a"), forge.invoke("b"))

    with pytest.raises(InputError, match="block 1 cannot be filtered"):
        filter_block(flat := pair(), A)
    assert list(peer.accept_full(flat).transactions) == [0]
    forge.sparse_blocks = True
    peer.accept_full(forge.block(forge.config()))
    assert list(peer.accept_sparse(filter_block(pair(), A)).transactions) == [0]
    peer.wanted = B
    assert list(peer.accept_sparse(filter_block(pair(), B)).transactions) == [1]

    peer.wanted = NOTHING
    definition = forge.block(forge.invoke("a"), forge.define("a", all_of("Org1.peer")))
    assert list(peer.accept_sparse(filter_block(definition, NOTHING)).transactions) == [1]
    retired, forge.orderer_org, forge.sparse_blocks = forge.orderer, Org("Orderer"), False
    peer.accept_sparse(filter_block(forge.block(forge.config()), NOTHING))
    forge.orderer = forge.orderer_org.enrol("orderer")
    last = pair()
    with pytest.raises(RejectedBlock, match="signatures do not meet"):
        peer.accept_full(replace(last, metadata=(retired.block_signature(last, b""),)))
    peer.accept_full(last)
    assert peer.tip == Tip(8, last.header_hash())


def test_a_verifier_starts_after_a_snapshot():
    forge, genesis = new_channel()
    first, second = (forge.block(forge.invoke("a")) for _ in range(2))
    config = decode_transaction(genesis.envelopes[0], "forged").writes[CONFIG_KEY]
    peer = BlockVerifier("forged", Tip(2, first.header_hash()), config, A)
    with pytest.raises(RejectedBlock, match="the next block is 2"):
        peer.accept_sparse(filter_block(first, A))
    assert peer.accept_sparse(filter_block(second, A)).transactions[0].creator.signer == forge.client.serialized
    with pytest.raises(InputError, match="configuration cannot be read"):
        BlockVerifier("forged", peer.tip, b"\xff", A)


def test_a_verifier_takes_real_fabrics_full_blocks():
    genesis, *blocks = read_blocks(LEDGER)
    peer = BlockVerifier.from_genesis(genesis, EVERYTHING)
    assert [len(peer.accept_full(raw).transactions) for raw in blocks] == [len(raw.envelopes) for raw in blocks]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_verifier_rejects_a_bad_full_block(sparse):
    forge, genesis = new_channel(sparse)
    raw, peer = forge.block(forge.invoke("a"), forge.invoke("b")), BlockVerifier.from_genesis(genesis, A)
    one, other = raw.envelopes
    for check, changes in [
        ("number", {"number": 2}),
        ("previous", {"previous_hash": bytes(32)}),
        ("signature", {"metadata": ()}),
        ("root", {"envelopes": (other, one)}),
        ("root", {"envelopes": (one + other,)}),
        ("root", {"envelopes": ()}),
    ]:
        with pytest.raises(RejectedBlock) as caught:
            peer.accept_full(replace(raw, **changes))
        assert caught.value.check == check
    assert peer.accept_full(raw).number == 1


@pytest.mark.parametrize("sparse", [False, True])
def test_a_signed_block_with_the_other_kind_of_hash_is_rejected(sparse):
    forge, genesis = new_channel(sparse)
    envelopes, peer = BLOCK.envelopes[:1], BlockVerifier.from_genesis(genesis, A)
    wrong = sha256(envelopes[0]).digest() if sparse else data_hash(LABELS[:1], envelopes)
    raw = RawBlock(1, genesis.header_hash(), wrong, envelopes, ())
    raw = replace(raw, metadata=(forge.orderer.block_signature(raw, b""),))
    with pytest.raises(RejectedBlock, match="its data hash is"):
        peer.accept_full(raw)
    block = sparse_block_for(header_of(raw), raw.metadata[0], LABELS[:1], envelopes, A)
    with pytest.raises(RejectedBlock, match="its data hash is" if sparse else "does not have sparse blocks"):
        peer.accept_sparse(encode_sparse_block(block))


def test_a_verifier_starts_only_from_a_sound_genesis_block():
    with pytest.raises(InputError, match="block 1 is not a genesis block"):
        BlockVerifier.from_genesis(BLOCK, A)
    with pytest.raises(InputError, match="does not match its data hash"):
        BlockVerifier.from_genesis(replace(GENESIS, envelopes=(FORGE.config(),)), A)


def test_the_option_is_fabrics_own_channel_value():
    def width(genesis):
        config = configtx_pb2.ConfigEnvelope.FromString(open_envelope(genesis.envelopes[0])[1].data).config
        value = config.channel_group.values["BlockDataHashingStructure"].value
        return configuration_pb2.BlockDataHashingStructure.FromString(value).width

    assert (width(next(read_blocks(LEDGER))), width(GENESIS)) == (2**32 - 1, 2)
    assert GENESIS.data_hash == sha256(GENESIS.envelopes[0]).digest()
