"""Odd spellings, with what Go's protobuf module makes of each. A live test asks that module about many more."""

import pytest
from fabric_protos.common.common_pb2 import ChannelHeader
from fabric_protos.common.configtx_pb2 import ConfigEnvelope, ConfigGroup
from fabric_protos.common.policies_pb2 import SignaturePolicy
from fabric_protos.orderer.etcdraft.metadata_pb2 import BlockMetadata
from google.protobuf.message import DecodeError

from eovkit.ledger.policy import DeepPolicy, Unusable
from eovkit.wire.config import decode_config
from eovkit.wire.identity.policies import decode_config_policy, decode_signature_policy
from eovkit.wire.protobuf import bytes_field, unmarshal


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        pytest.param("88 8080808080808080 00 03", ChannelHeader(type=3), id="a tag of ten bytes"),
        pytest.param("22 81 8080808080808080 00 61", ChannelHeader(channel_id="a"), id="a length of ten bytes"),
        pytest.param("08 8380808010", ChannelHeader(type=3), id="bit 32 of an int32"),
        pytest.param("08 ffffffff0f", ChannelHeader(type=-1), id="a short negative number"),
        pytest.param("30 ffffffffffffffffff01", ChannelHeader(epoch=2**64 - 1), id="the largest number"),
        pytest.param("0801 0803 0a0101 0d01000000", ChannelHeader(type=3), id="a repeat, and wrong wire types"),
        pytest.param("0b 0803 f8ffffff3f00 0c", ChannelHeader(), id="a group with field 2^31 - 1"),
        pytest.param("0b" * 10_001 + "0c" * 10_001, ChannelHeader(), id="the deepest groups"),
        pytest.param("1a020801 1a021002", ChannelHeader(timestamp={"seconds": 1, "nanos": 2}), id="two pieces"),
        pytest.param("12020801 0800 12021200", SignaturePolicy(n_out_of={"rules": [{}]}), id="a oneof"),
        pytest.param(
            "1205 1801 0a0161", ConfigGroup(groups={"a": ConfigGroup()}), id="an unknown field in an entry"
        ),
        pytest.param("1204 12020801 1200", ConfigGroup(groups={"": ConfigGroup()}), id="a key twice"),
        pytest.param("0801 0a020203", BlockMetadata(consenter_ids=[1, 2, 3]), id="a list packed and not"),
    ],
)
def test_go_takes_these_spellings(spelling, expected):
    message = unmarshal(type(expected), bytes.fromhex(spelling))
    message.DiscardUnknownFields()
    assert message == expected


@pytest.mark.parametrize(
    "spelling",
    [
        pytest.param("88 808080808080808080 00 03", id="a tag of eleven bytes"),
        pytest.param("30 80808080808080808002", id="bit 64 of a number"),
        pytest.param("78 80808080808080808002", id="bit 64 of an unknown number"),
        pytest.param("8080808010 00", id="field 2^29"),
        pytest.param("0b 0000 0c", id="field 0 in a group"),
        pytest.param("0b 8080808040 00 0c", id="field 2^31 in a group"),
        pytest.param("0b" * 10_002 + "0c" * 10_002, id="groups too deep"),
        pytest.param("0b 14", id="another group's end"),
        pytest.param("2203eda080 220161", id="a surrogate in a string that is overridden"),
        pytest.param("1a0108 1a0101", id="pieces cut inside a field"),
    ],
)
def test_go_refuses_these_spellings(spelling):
    with pytest.raises(DecodeError):
        unmarshal(ChannelHeader, bytes.fromhex(spelling))


def test_unknown_fields_are_kept():
    assert unmarshal(ChannelHeader, bytes.fromhex("f800 01 0803")).SerializeToString().hex() == "08037801"


def nested(innermost, depth):
    for _ in range(depth):
        innermost = bytes_field(2, innermost)
    return innermost


def test_a_key_policy_has_one_message_less_of_depth_than_a_policy_of_the_config():
    policy = nested(b"\x08\x00", 9999) + b"\x1a\x00"
    assert isinstance(decode_config_policy(policy), DeepPolicy)
    assert isinstance(decode_signature_policy(policy), Unusable)


def test_a_config_of_very_deep_groups_parses_and_is_unreadable():
    config = bytes_field(1, nested(b"\x08\x01", 4001))
    assert unmarshal(ConfigEnvelope, config).config.channel_group.groups
    assert decode_config(config).unreadable
