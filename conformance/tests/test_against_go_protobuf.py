"""Our reading of protobuf against Go's own module, in the versions that Fabric v3.1.5 is built with."""

import shutil
import subprocess
from collections import Counter
from collections.abc import Mapping, MutableSequence
from itertools import product
from pathlib import Path
from random import Random

import pytest
from fabric_protos.common import common_pb2, configtx_pb2, configuration_pb2, policies_pb2
from fabric_protos.ledger.rwset import rwset_pb2
from fabric_protos.ledger.rwset.kvrwset import kv_rwset_pb2
from fabric_protos.msp import identities_pb2, msp_config_pb2, msp_principal_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_pb2
from fabric_protos.orderer.etcdraft import metadata_pb2
from fabric_protos.peer import (
    chaincode_event_pb2,
    chaincode_pb2,
    collection_pb2,
    policy_pb2,
    proposal_pb2,
    proposal_response_pb2,
    transaction_pb2,
)
from fabric_protos.peer.lifecycle import chaincode_definition_pb2, db_pb2
from google.protobuf.descriptor_pb2 import DescriptorProto
from google.protobuf.message import DecodeError

from eovkit.campaign.encodings import ODD_ENCODINGS, odd_envelope
from eovkit.wire import protobuf
from eovkit.wire.blocks import envelope_of, envelope_parts, envelope_problem
from eovkit.wire.protobuf import BYTES, tag, unmarshal, varint

pytestmark = pytest.mark.live

NAMES = {
    common_pb2: "Block Envelope Payload ChannelHeader SignatureHeader Metadata IdentifierHeader",
    transaction_pb2: "Transaction ChaincodeActionPayload",
    proposal_response_pb2: "ProposalResponsePayload ProposalResponse",
    proposal_pb2: "ChaincodeAction ChaincodeHeaderExtension ChaincodeProposalPayload",
    chaincode_pb2: "ChaincodeInvocationSpec",
    chaincode_event_pb2: "ChaincodeEvent",
    rwset_pb2: "TxReadWriteSet",
    kv_rwset_pb2: "KVRWSet HashedRWSet",
    identities_pb2: "SerializedIdentity",
    policies_pb2: "SignaturePolicyEnvelope ImplicitMetaPolicy",
    policy_pb2: "ApplicationPolicy",
    msp_principal_pb2: "MSPRole OrganizationUnit MSPIdentityAnonymity CombinedPrincipal",
    db_pb2: "StateData StateMetadata",
    chaincode_definition_pb2: "ChaincodeValidationInfo ChaincodeEndorsementInfo",
    collection_pb2: "CollectionConfigPackage",
    configtx_pb2: "ConfigEnvelope ConfigUpdateEnvelope ConfigUpdate",
    configuration_pb2: "Capabilities Orderers BlockDataHashingStructure",
    msp_config_pb2: "MSPConfig FabricMSPConfig IdemixMSPConfig",
    orderer_pb2: "BatchSize BatchTimeout ConsensusType",
    raft_pb2: "ConfigMetadata",
    metadata_pb2: "BlockMetadata",
}
KINDS = [getattr(module, name) for module, names in NAMES.items() for name in names.split()]


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    if not shutil.which("go"):
        pytest.skip("it needs Go")
    program = tmp_path_factory.mktemp("go") / "go_protobuf"
    subprocess.run(["go", "build", "-o", program], cwd=Path(__file__).with_name("go_protobuf"), check=True)

    def ask(lines):
        run = subprocess.run([program], input="\n".join(lines), stdout=subprocess.PIPE, text=True, check=True)
        return [
            None if line == "error" else [*map(bytes.fromhex, line.split(" "))] for line in run.stdout.splitlines()
        ]

    return ask


def answered(go, cases):
    answers = go(f"{kind.DESCRIPTOR.full_name} {data.hex()}" for kind, data in cases)
    return [(*case, answer) for case, answer in zip(cases, answers, strict=True)]


def disagreements(parser, cases):
    for kind, data, answer in cases:
        try:
            message = parser(kind, data)
        except (DecodeError, UnicodeDecodeError):
            agrees = answer is None
        else:
            message.DiscardUnknownFields()
            # Go writes the plain spelling, but for the order of a map's entries and of a oneof's field.
            agrees = answer and (message.SerializeToString() == answer[0] or message == kind.FromString(answer[0]))
        if not agrees:
            yield kind.DESCRIPTOR.name, data.hex()[:400]


def scalar(field, random):
    if field.type == field.TYPE_STRING:
        return random.choice(["a", "name", "é\0"])
    if field.type == field.TYPE_BYTES:
        return random.randbytes(random.choice([1, 3, 130]))
    return True if field.type == field.TYPE_BOOL else random.choice([2, 3, 300])


def filled(message, random, room=4):
    for field in message.DESCRIPTOR.fields:
        if random.random() < 0.2 or (field.message_type and not room):
            continue
        value = getattr(message, field.name)
        if isinstance(value, Mapping):
            inner = field.message_type.fields_by_name["value"]
            for key in random.sample(["", "a", "b"], random.randint(1, 2)):
                if inner.message_type:
                    filled(value[key], random, room // 2)
                else:
                    value[key] = scalar(inner, random)
        elif isinstance(value, MutableSequence):
            for _ in range(random.randint(1, 2)):
                filled(value.add(), random, room - 1) if field.message_type else value.append(
                    scalar(field, random)
                )
        elif field.message_type:
            filled(value, random, room - 1).SetInParent()
        else:
            setattr(message, field.name, scalar(field, random))
    return message


def blind_mutant(data, random):
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        start, source = random.randint(0, len(data)), random.randint(0, len(data))
        inserted = random.choice([b"", random.randbytes(1), b"\x80", bytes([random.randrange(48)]), data[source:]])
        data[start : start + random.choice([0, 1, 1, 2])] = inserted
    return bytes(data)


def mutants_of(kind, random, rounds):
    for _ in range(rounds):
        message = filled(kind(), random)
        odd = [respell(message, random) for respell in ODD_ENCODINGS.values()]
        plain, other = (one.SerializeToString(deterministic=True) for one in (message, filled(kind(), random)))
        yield from [plain, *odd, plain + other, other + random.choice(odd)]
        yield from (blind_mutant(data, random) for data in [plain] * 5 + random.sample(odd, 4))


@pytest.fixture(scope="module")
def mutants(go):
    random = Random(1)
    return answered(go, [(kind, data) for kind in KINDS for data in mutants_of(kind, random, rounds=25)])


def test_every_mutant_parses_as_in_go(mutants):
    assert list(disagreements(unmarshal, mutants)) == []
    outcomes = Counter((kind, answer is None) for kind, _, answer in mutants)
    assert min(outcomes[kind, refused] for kind in KINDS for refused in (False, True)) >= 50


def test_the_mutants_tell_pythons_own_parser_from_gos(mutants):
    assert any(disagreements(lambda kind, data: kind.FromString(data), mutants))


@pytest.mark.parametrize(
    ("limit", "error"), [("MAX_NUMBER", -1), *product(["MAX_GROUP_DEPTH", "MAX_NUMBER_IN_GROUP"], [-1, 1])]
)
def test_the_mutants_find_a_limit_that_is_off_by_one(mutants, monkeypatch, limit, error):
    monkeypatch.setattr(protobuf, limit, getattr(protobuf, limit) + error)
    assert any(disagreements(unmarshal, mutants))


def nested(numbers, innermost):
    """Each of these field numbers holds the next."""
    headers, size = [], len(innermost)
    for number in reversed(numbers):
        headers.append(tag(number, BYTES) + varint(size))
        size += len(headers[-1])
    return b"".join(reversed(headers)) + innermost


def test_messages_nest_as_deep_as_in_go(go):
    policies = [(policies_pb2.SignaturePolicyEnvelope, nested([2] * depth, b"")) for depth in (101, 9999, 10_000)]
    configs = [
        (configtx_pb2.ConfigUpdate, nested([2] + [2, 2] * depth, innermost))
        for depth in (4998, 4999, 5000)
        for innermost in (b"", b"\x08\x01")
    ]
    map_of_wrong_type = configtx_pb2.ConfigUpdate, nested([2] + [2, 2] * 4999, b"\x10\x01")
    cases = answered(go, [*policies, *configs, map_of_wrong_type])
    for kind, data, answer in cases:
        if answer:
            assert len(unmarshal(kind, data).SerializeToString()) == len(answer[0])
        else:
            with pytest.raises(DecodeError, match="too deep"):
                unmarshal(kind, data)
    assert sum(answer is None for *_, answer in cases) == 4


def test_an_envelope_is_written_back_or_refused_as_in_go(mutants):
    answers = {data: answer for kind, data, answer in mutants if kind is common_pb2.Envelope}
    assert len(answers) > 300
    for data, answer in answers.items():
        if answer:
            assert envelope_of(*envelope_parts(data)) == answer[1]
        else:
            assert "does not parse" in envelope_problem(data)


def test_go_writes_each_odd_envelope_back_as_it_came(go):
    random, envelope = Random(1), common_pb2.Envelope(payload=b"payload", signature=b"signature")
    for _, data, answer in answered(
        go, [(common_pb2.Envelope, odd_envelope(envelope, random)) for _ in range(500)]
    ):
        assert (answer, envelope_problem(data)) == ([envelope.SerializeToString(), data], "")


def test_our_messages_have_the_fields_of_fabrics(go):
    def fields(described):
        return {
            (
                one.name,
                one.number,
                one.type,
                one.label,
                one.type_name,
                one.HasField("oneof_index"),
                one.oneof_index,
            )
            for one in described.field
        }

    ours, pending = {}, [kind.DESCRIPTOR for kind in KINDS]
    while pending:
        if (descriptor := pending.pop()).full_name not in ours:
            descriptor.CopyToProto(ours.setdefault(descriptor.full_name, DescriptorProto()))
            for inner in (field.message_type for field in descriptor.fields if field.message_type):
                is_entry = inner.GetOptions().map_entry
                pending += [one.message_type for one in inner.fields if one.message_type] if is_entry else [inner]
    theirs = {name: DescriptorProto.FromString(answer[0]) for name, answer in zip(ours, go(ours), strict=True)}
    assert {name: [*map(fields, [one, *one.nested_type])] for name, one in ours.items()} == {
        name: [*map(fields, [one, *one.nested_type])] for name, one in theirs.items()
    }
