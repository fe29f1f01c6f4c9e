"""The campaign's odd spellings, and chains that hold such spellings."""

from pathlib import Path
from random import Random

import pytest
from fabric_protos.common.common_pb2 import ChannelHeader, Envelope, Payload
from fabric_protos.peer.lifecycle.db_pb2 import StateData
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from eovkit.api import MemoryStore
from eovkit.campaign.encodings import ODD_ENCODINGS
from eovkit.drivers.engines import validate
from eovkit.ledger.codes import Code
from eovkit.node.peer.ledger import summarize
from eovkit.sparse.filters import EVERYTHING
from eovkit.suite.forge import Forge
from eovkit.suite.pki import Org
from eovkit.wire.blocks import CODES_SLOT, RawBlock
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.blocks.integrity import data_hash_of, data_hash_problem, envelope_problems
from eovkit.wire.codec import FabricCodec
from eovkit.wire.envelopes import channel_of, decode_stored_block, open_envelope
from eovkit.wire.protobuf import first_release_parsing, unmarshal
from eovkit.wire.sparse_blocks import filter_block
from eovkit.wire.verifier import BlockVerifier
from ledger_files import with_slot

FORMS = list(read_blocks(Path(__file__).with_name("ledgers") / "protobuf-forms.xz"))
HEADER = ChannelHeader(type=3, channel_id="channel", tx_id="id", timestamp={"seconds": 1, "nanos": 2})


def spellings(trait, message):
    random = Random(1)
    return [ODD_ENCODINGS[trait](message, random) for _ in range(60)]


def meaning(kind, data):
    try:
        message = unmarshal(kind, data)
    except DecodeError:
        return None
    message.DiscardUnknownFields()
    return message


@pytest.mark.parametrize("trait", ODD_ENCODINGS)
def test_a_seed_fixes_many_spellings_and_none_is_the_plain_one(trait):
    made = spellings(trait, HEADER)
    assert made == spellings(trait, HEADER)
    assert len(set(made)) >= 10
    assert HEADER.SerializeToString() not in made


def test_some_spellings_keep_the_meaning_some_change_it_and_some_do_not_parse():
    read = [meaning(ChannelHeader, data) for trait in ODD_ENCODINGS for data in spellings(trait, HEADER)]
    kept, refused = read.count(HEADER), read.count(None)
    assert min(kept, refused, len(read) - kept - refused) > len(read) // 10


@pytest.mark.parametrize("trait", ODD_ENCODINGS)
def test_spellings_keep_to_the_scope_of_a_campaign(trait):
    row, payload = StateData(Bytes=b"row"), open_envelope(FORMS[2].envelopes[0])[1]
    assert all(meaning(StateData, data) == row for data in spellings(trait, row))
    headers = [meaning(ChannelHeader, data) for data in spellings(trait, HEADER)]
    assert all(header is None or (header.channel_id and header.type != 1) for header in headers)
    payloads = [meaning(Payload, data) for data in spellings(trait, payload)]
    assert all(one is None or one.HasField("header") for one in payloads)


def test_only_a_lone_config_may_have_any_spelling():
    (config,), (other,) = FORMS[0].envelopes, FORMS[2].envelopes
    signed = Envelope(payload=open_envelope(config)[0].payload, signature=b"s").SerializeToString()
    respelt = b"\x12\x01s" + signed
    assert list(envelope_problems(replace(FORMS[0], envelopes=(respelt,)))) == []
    both = replace(FORMS[0], envelopes=(respelt, other))
    assert list(envelope_problems(both)) == ["transaction 0:0 has 3 trailing bytes"]


def test_a_sparse_block_that_the_first_release_labelled_still_verifies():
    envelopes = tuple(envelope for raw in FORMS[2:] for envelope in raw.envelopes)
    its_root = bytes.fromhex("094b1996c36416321918be477e75ab4d0f0e932427651f3984cd403a9914eaab")
    assert data_hash_of(envelopes, sparse_blocks=True) != its_root
    assert data_hash_problem(RawBlock(2, b"", its_root, envelopes, ()), sparse_blocks=True) == ""
    assert data_hash_problem(RawBlock(2, b"", its_root, envelopes[::-1], ()), sparse_blocks=True)


def test_peers_take_such_a_block_whole_or_filtered():
    forge = Forge([Org("Org1")], sparse_blocks=True)
    genesis, envelopes = forge.block(forge.config()), [raw.envelopes[0] for raw in FORMS[2:]]
    with first_release_parsing(only=True):
        block = forge.block(*envelopes)
    assert block.data_hash != data_hash_of(envelopes, sparse_blocks=True)
    whole = BlockVerifier.from_genesis(genesis, EVERYTHING).accept_full(block)
    assert BlockVerifier.from_genesis(genesis, EVERYTHING).accept_sparse(filter_block(block, EVERYTHING)) == whole


def test_a_peer_commits_its_blocks_again_with_the_codes_that_the_first_release_gave():
    refused = {4, 5, 8, 9, 10, 12}
    codes = [Code.INVALID_ENDORSER_TRANSACTION if raw.number in refused else Code.VALID for raw in FORMS]
    stored = [with_slot(raw, CODES_SLOT, bytes([code])) for raw, code in zip(FORMS, codes, strict=True)]
    blocks = [decode_stored_block(raw, channel_of(FORMS[0])) for raw in stored]
    assert [outcome.codes[0] for outcome in validate(blocks, MemoryStore(), FabricCodec())] == codes
    assert [summarize(raw)[0].code for raw in stored] == codes
