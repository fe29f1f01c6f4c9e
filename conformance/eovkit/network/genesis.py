"""A channel's genesis block, with the policies that Fabric's samples have."""

from collections.abc import Mapping, Sequence
from typing import Any

from fabric_protos.common import configtx_pb2, configuration_pb2, policies_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_pb2

from eovkit.network.plan import Plan
from eovkit.suite.pki import Org
from eovkit.wire.blocks import RawBlock
from eovkit.wire.config import FLAT_WIDTH, TREE_WIDTH
from eovkit.wire.data_hash import data_hash_of
from eovkit.wire.envelopes import CONFIG
from eovkit.wire.policy_text import signature_policy_from
from eovkit.wire.seek import signed_envelope

PREFERRED_BYTES, ABSOLUTE_BYTES = 2 * 2**20, 10 * 2**20

_SUMMED = {"Readers": "ANY Readers", "Writers": "ANY Writers", "Admins": "MAJORITY Admins"}
_MEMBER_ROLES = {"Readers": "member", "Writers": "admin client", "Admins": "admin", "Endorsement": "peer"}
_ORDERER_ROLES = {"Readers": "member", "Writers": "member", "Admins": "admin"}


def genesis_block(
    plan: Plan,
    channel: str,
    orgs: Sequence[Org],
    orderers: Org,
    consenters: Mapping[str, bytes],
    endpoints: Sequence[str],
) -> RawBlock:
    """`consenters` gives each orderer's cluster address and TLS certificate, and `endpoints` those for clients."""
    envelope = configtx_pb2.ConfigEnvelope()
    root = envelope.config.channel_group
    application, ordering = root.groups["Application"], root.groups["Orderer"]
    width = TREE_WIDTH if plan.has_sparse_peers and not plan.full_blocks else FLAT_WIDTH
    hashing = {
        "HashingAlgorithm": configuration_pb2.HashingAlgorithm(name="SHA256"),
        "BlockDataHashingStructure": configuration_pb2.BlockDataHashingStructure(width=width),
    }
    fill(root, hashing | capability("V2_0"), _SUMMED)
    endorsement = dict.fromkeys(("Endorsement", "LifecycleEndorsement"), "MAJORITY Endorsement")
    fill(application, capability("V2_5"), _SUMMED | endorsement)
    fill(
        ordering,
        ordering_values(plan, consenters) | capability("V2_0"),
        _SUMMED | {"BlockValidation": "ANY Writers"},
    )
    for org in orgs:
        fill_organisation(application, org, _MEMBER_ROLES, {})
    listed = configuration_pb2.OrdererAddresses(addresses=endpoints)
    fill_organisation(ordering, orderers, _ORDERER_ROLES, {"Endpoints": listed})

    envelopes = (signed_envelope(orderers.enrol("admin"), CONFIG, channel, envelope.SerializeToString()),)
    return RawBlock(0, b"", data_hash_of(envelopes, sparse_blocks=False), envelopes, (b"",) * 5)


def capability(name: str) -> dict[str, Any]:
    return {"Capabilities": configuration_pb2.Capabilities(capabilities={name: configuration_pb2.Capability()})}


def ordering_values(plan: Plan, consenters: Mapping[str, bytes]) -> dict[str, Any]:
    raft = raft_pb2.ConfigMetadata()
    for address, certificate in consenters.items():
        host, _, port = address.rpartition(":")
        raft.consenters.add(host=host, port=int(port), client_tls_cert=certificate, server_tls_cert=certificate)
    return {
        "ConsensusType": orderer_pb2.ConsensusType(type="etcdraft", metadata=raft.SerializeToString()),
        "BatchTimeout": orderer_pb2.BatchTimeout(timeout=f"{round(plan.block_seconds * 1000)}ms"),
        "BatchSize": orderer_pb2.BatchSize(
            max_message_count=plan.block_size,
            preferred_max_bytes=PREFERRED_BYTES,
            absolute_max_bytes=ABSOLUTE_BYTES,
        ),
    }


def fill_organisation(parent: Any, org: Org, roles: Mapping[str, str], values: Mapping[str, Any]) -> None:
    named = {
        name: ", ".join(repr(f"{org.msp_id}.{role}") for role in some.split()) for name, some in roles.items()
    }
    fill(
        parent.groups[org.msp_id],
        {"MSP": org.msp_config(), **values},
        {name: f"OR({any_of})" for name, any_of in named.items()},
    )


def fill(group: Any, values: Mapping[str, Any], policies: Mapping[str, str]) -> None:
    """A group's Admins may change all that is in it. A policy is "RULE NAME" over the subgroups, or a gate."""
    group.mod_policy = "Admins"
    for name, value in values.items():
        group.values[name].value, group.values[name].mod_policy = value.SerializeToString(), "Admins"
    for name, text in policies.items():
        policy, group.policies[name].mod_policy = group.policies[name].policy, "Admins"
        if "(" in text:
            policy.type, policy.value = policy.SIGNATURE, signature_policy_from(text).SerializeToString()
        else:
            rule, part = text.split()
            summed = policies_pb2.ImplicitMetaPolicy(rule=rule, sub_policy=part)
            policy.type, policy.value = policy.IMPLICIT_META, summed.SerializeToString()
