"""The parts of a channel's configuration, with the policies that Fabric's samples have."""

from collections.abc import Mapping, Sequence
from typing import Any

from fabric_protos.common import configtx_pb2, configuration_pb2, policies_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_pb2

from eovkit.ordering.blocks import BatchSize
from eovkit.suite.pki import Org
from eovkit.wire.config import FLAT_WIDTH, TREE_WIDTH
from eovkit.wire.identity.policies import signature_policy_from

_SUMMED = {"Readers": "ANY Readers", "Writers": "ANY Writers", "Admins": "MAJORITY Admins"}
_MEMBER_ROLES = {"Readers": "member", "Writers": "admin client", "Admins": "admin"}
_ORDERER_ROLES = {"Readers": "member", "Writers": "member", "Admins": "admin"}
_RAFT_OPTIONS = {
    "tick_interval": "500ms",
    "election_tick": 10,
    "heartbeat_tick": 1,
    "max_inflight_blocks": 5,
    "snapshot_interval_size": 16 * 2**20,
}
"""Fabric's defaults. Its orderers refuse a channel without them, and ours do not read them."""


def channel_config(application: Any, orderer: Any, sparse_blocks: bool) -> Any:
    """A Config, from its two main groups."""
    width = TREE_WIDTH if sparse_blocks else FLAT_WIDTH
    hashing = {
        "HashingAlgorithm": configuration_pb2.HashingAlgorithm(name="SHA256"),
        "BlockDataHashingStructure": configuration_pb2.BlockDataHashingStructure(width=width),
    }
    groups = {"Application": application, "Orderer": orderer}
    return configtx_pb2.Config(channel_group=group_of(hashing | capability("V2_0"), _SUMMED, groups))


def application_group(orgs: Sequence[Org], level: str = "V2_5", endorsement_policies: bool = True) -> Any:
    """Without endorsement policies, Fabric falls back on a majority of the organisations' members."""
    roles, policies = _MEMBER_ROLES, _SUMMED
    if endorsement_policies:
        roles = roles | {"Endorsement": "peer"}
        policies = policies | dict.fromkeys(("Endorsement", "LifecycleEndorsement"), "MAJORITY Endorsement")
    return group_of(capability(level), policies, {org.msp_id: organisation_group(org, roles, {}) for org in orgs})


def orderer_group(
    org: Org,
    consenters: Mapping[str, bytes],
    endpoints: Sequence[str],
    size: BatchSize,
    batch_seconds: float,
    block_policy: str = "ANY Writers",
) -> Any:
    """`consenters` gives each orderer's cluster address and TLS certificate, and `endpoints` those for clients."""
    raft = raft_pb2.ConfigMetadata(options=_RAFT_OPTIONS)
    for address, certificate in consenters.items():
        host, _, port = address.rpartition(":")
        raft.consenters.add(host=host, port=int(port), client_tls_cert=certificate, server_tls_cert=certificate)
    values = {
        "ConsensusType": orderer_pb2.ConsensusType(type="etcdraft", metadata=raft.SerializeToString()),
        "BatchTimeout": orderer_pb2.BatchTimeout(timeout=f"{round(batch_seconds * 1000)}ms"),
        "BatchSize": orderer_pb2.BatchSize(
            max_message_count=size.max_count,
            preferred_max_bytes=size.preferred_bytes,
            absolute_max_bytes=size.absolute_bytes,
        ),
    }
    listed = configuration_pb2.OrdererAddresses(addresses=endpoints)
    members = {org.msp_id: organisation_group(org, _ORDERER_ROLES, {"Endpoints": listed})}
    return group_of(values | capability("V2_0"), _SUMMED | {"BlockValidation": block_policy}, members)


def capability(name: str) -> dict[str, Any]:
    return {"Capabilities": configuration_pb2.Capabilities(capabilities={name: configuration_pb2.Capability()})}


def organisation_group(org: Org, roles: Mapping[str, str], values: Mapping[str, Any]) -> Any:
    named = {
        name: ", ".join(repr(f"{org.msp_id}.{role}") for role in some.split()) for name, some in roles.items()
    }
    return group_of({"MSP": org.msp_config(), **values}, {name: f"OR({one})" for name, one in named.items()}, {})


def group_of(values: Mapping[str, Any], policies: Mapping[str, str], groups: Mapping[str, Any]) -> Any:
    """A group's Admins may change all that is in it. A policy is "RULE NAME" over the subgroups, or a gate."""
    group = configtx_pb2.ConfigGroup(mod_policy="Admins", groups=groups)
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
    return group
