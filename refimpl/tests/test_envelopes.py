"""Whatever a block holds, every transaction gets a code, and both engines give the same one."""

import pytest
from fabric_protos.common import common_pb2
from hypothesis import given
from hypothesis import strategies as st

from eovkit.drivers.engines import validate
from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, Entry, Key, Position
from eovkit.ledger.transaction import Read
from eovkit.ledger.verdict import PolicyJustChanged, StaleRead, UnmetPolicy
from eovkit.storage.state import MemoryStore
from eovkit.suite.forge import Forge, all_of, seal
from eovkit.suite.pki import Org
from eovkit.wire.blocks import RawBlock
from eovkit.wire.codec import FabricCodec, definition_rows
from eovkit.wire.envelopes import decode_block, decode_stored_block
from eovkit.wire.identity.policies import application_policy_from
from small_channel import written_twice

FORGE, CODEC = Forge([Org("Org1"), Org("Org2")]), FabricCodec()
PRELUDE = [[FORGE.config()], [FORGE.define("cc", all_of("Org1.peer")), FORGE.define("dd", all_of("Org2.peer"))]]
K, D = Key("cc", "", b"k"), Key("dd", "", b"d")
ORG1, ORG2 = FORGE.peers


def verdicts(*blocks):
    """Those of the last block."""
    raws = [RawBlock(number, b"", b"", tuple(block), ()) for number, block in enumerate([*PRELUDE, *blocks])]
    decoded = [decode_block(raw, "forged") for raw in raws]
    serial = list(validate(decoded, MemoryStore(), CODEC, workers=1))
    assert list(validate(decoded, MemoryStore(), CODEC, engine="pipelined", seed=0)) == serial
    return serial[-1].verdicts


def codes(*blocks):
    return [verdict.code for verdict in verdicts(*blocks)]


def resealed(envelope, **changes):
    payload = common_pb2.Payload.FromString(common_pb2.Envelope.FromString(envelope).payload)
    header = common_pb2.ChannelHeader.FromString(payload.header.channel_header)
    header.MergeFrom(common_pb2.ChannelHeader(**changes))
    return seal(FORGE.client, header.SerializeToString(), payload.header.signature_header, payload.data)


@pytest.mark.parametrize(
    ("envelope", "code"),
    [
        (b"\xff", Code.INVALID_OTHER_REASON),
        (common_pb2.Envelope(payload=b"\xff", signature=b"s").SerializeToString(), Code.BAD_PAYLOAD),
        (common_pb2.Envelope(payload=b"\x12\x01x", signature=b"s").SerializeToString(), Code.BAD_COMMON_HEADER),
        (resealed(FORGE.invoke("cc"), type=common_pb2.CONFIG_UPDATE), Code.UNSUPPORTED_TX_PAYLOAD),
        (resealed(FORGE.invoke("cc"), channel_id="elsewhere"), Code.BAD_CREATOR_SIGNATURE),
        (FORGE.invoke("cc", writes={CONFIG_KEY: b"mine"}), Code.INVALID_CHAINCODE),
    ],
    ids=["no envelope", "no payload", "no header", "config update", "other channel", "writes the config"],
)
def test_defects_that_no_recorded_ledger_shows_get_their_codes(envelope, code):
    assert codes([envelope]) == [code]


@given(st.lists(st.tuples(st.integers(0, 10_000), st.binary(max_size=3)), min_size=1, max_size=3))
def test_a_damaged_payload_that_its_creator_signed_gets_a_code(edits):
    envelope = FORGE.invoke("cc", [Read(K, None)], {K: b"v"}, {K: b"p"}, endorsers=[ORG1])
    payload = original = common_pb2.Envelope.FromString(envelope).payload
    for place, replacement in edits:
        place %= len(payload)
        payload = payload[:place] + replacement + payload[place + len(replacement) :]
    damaged = common_pb2.Envelope(payload=payload, signature=FORGE.client.sign(payload)).SerializeToString()
    (verdict,) = verdicts([damaged])
    assert (verdict.code is Code.VALID) == (verdict.cause is None)
    if verdict.code is Code.VALID or payload == original:
        assert verdict.updates[K].value == b"v", "only what the endorser signed may be written"


def test_a_garbage_key_policy_commits_and_then_bars_the_key():
    guard = FORGE.invoke("cc", writes={K: b"v"}, policies={K: b"\xffgarbage"})
    assert codes([guard]) == [Code.VALID]
    assert codes([guard], [FORGE.invoke("cc", writes={K: b"w"})]) == [Code.ENDORSEMENT_POLICY_FAILURE]


def test_a_policy_update_bars_the_key_if_its_own_namespace_passed():
    policy = all_of("Org1.peer").SerializeToString()
    half_endorsed = FORGE.invoke("cc", writes={D: b"v"}, policies={K: policy}, endorsers=[ORG1])
    first, second = verdicts([half_endorsed, FORGE.invoke("cc", writes={K: b"v"})])
    assert isinstance(first.cause, UnmetPolicy)
    assert (first.cause.contract, first.cause.endorsers) == ("dd", ("Org1:peer",))
    assert second.cause == PolicyJustChanged(K, Position(2, 0))


def test_a_policy_for_a_key_deleted_in_the_block_is_dropped():
    changes = [FORGE.invoke("cc", writes={K: b""}), FORGE.invoke("cc", policies={K: b"p"})]
    _, policy_alone = verdicts([FORGE.invoke("cc", writes={K: b"v"})], changes)
    assert (policy_alone.code, policy_alone.updates) == (Code.VALID, {})


@pytest.mark.parametrize("contract", ["lscc", "cc$$hc", "cc\0a"])
def test_a_contract_named_like_other_keys_is_undefined_or_else_left_unjudged(contract):
    assert codes([FORGE.invoke(contract)]) == [Code.INVALID_CHAINCODE]
    assert codes([FORGE.define(contract, all_of("Org1.peer"))], [FORGE.invoke(contract)]) == [Code.NOT_VALIDATED]


@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_a_row_of_the_old_lifecycle_counts_only_where_the_new_has_no_definition(engine):
    state = {Key("lscc", "", name): b"\x22\x04vscc" for name in (b"old", b"both")}
    state |= definition_rows("both", 1, application_policy_from("OR('Org1.peer')"))
    (genesis,) = decode_block(RawBlock(0, b"", b"", tuple(PRELUDE[0]), ()), "forged").transactions
    store = MemoryStore()
    store.commit({key: Entry(Position(0, 0), value) for key, value in (state | genesis.writes).items()}, {})
    block = decode_block(RawBlock(1, b"", b"", tuple(map(FORGE.invoke, ["old", "both", "none"])), ()), "forged")
    (outcome,) = validate([block], store, CODEC, engine=engine, workers=1)
    assert outcome.codes == [Code.NOT_VALIDATED, Code.VALID, Code.INVALID_CHAINCODE]


def test_a_stored_block_with_odd_contents_keeps_the_codes_that_the_first_release_gave(monkeypatch):
    aliased = FORGE.invoke("cc", [Read(Key("cc\0a", "", b"b"), None)], {K: b"v"})
    create = FORGE.invoke("cc", writes={Key("cc", "", b"a\0b"): b"v"})
    monkeypatch.setattr("eovkit.suite.forge.encode_rwset", lambda *_: written_twice("cc"))
    odd = (aliased, FORGE.invoke("cc"))
    assert codes([create], odd) == [Code.MVCC_READ_CONFLICT, Code.VALID]

    recorded = [Code.VALID, Code.NOT_VALIDATED]
    raws = [RawBlock(number, b"", b"", tuple(block), ()) for number, block in enumerate([*PRELUDE, [create]])]
    raws.append(RawBlock(3, b"", b"", odd, (b"", b"", bytes(recorded))))
    *_, last = validate([decode_stored_block(raw, "forged") for raw in raws], MemoryStore(), CODEC, workers=1)
    assert (last.codes, last.updates) == (recorded, {K: Entry(Position(3, 0), b"v")})


def test_a_conflict_names_the_key_the_versions_and_the_winner():
    create = [FORGE.invoke("cc", writes={K: b"v"})]
    _, loser = verdicts(
        create, [FORGE.invoke("cc", writes={K: b""}), FORGE.invoke("cc", [Read(K, Position(2, 0))])]
    )
    assert loser.cause == StaleRead(0, K, read=Position(2, 0), found=None, winner=Position(3, 0))
