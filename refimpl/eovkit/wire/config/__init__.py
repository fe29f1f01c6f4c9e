"""From a config transaction to the channel's organisations and policies."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from fabric_protos.common import configtx_pb2, configuration_pb2, policies_pb2
from fabric_protos.msp import identities_pb2, msp_config_pb2
from fabric_protos.peer import configuration_pb2 as peer_configuration_pb2
from google.protobuf.message import DecodeError
from msgspec import field

from eovkit.ledger.channel import ChannelConfig, Identity, Stranger
from eovkit.ledger.policy import Policy, Quorum, Unusable
from eovkit.wire.identity.membership import X509_MSP, Organization
from eovkit.wire.identity.policies import decode_config_policy, policy_path
from eovkit.wire.protobuf import unmarshal

IDENTITY_CACHE_SIZE = 4096

FLAT_WIDTH, TREE_WIDTH = 2**32 - 1, 2
"""Values of the channel's BlockDataHashingStructure. Fabric allows only the first."""


class FabricConfig(ChannelConfig, frozen=True):
    consenters: Mapping[int, bytes] = field(default_factory=dict)
    """The serialized identity of each BFT orderer, by its number."""
    sparse_blocks: bool = False
    """Whether the blocks after this configuration have trees."""
    orderers: tuple[str, ...] = ()
    """The MSP ids of the orderers' organisations."""
    envelope: bytes = b""
    """The ConfigEnvelope that all this was read from."""
    acls: Mapping[str, str] = field(default_factory=dict)
    """The full path of the policy that guards a peer's resource, such as event/Block, where one is set."""
    unreadable: bool = False


def decode_config(data: bytes, identity_cache_size: int = IDENTITY_CACHE_SIZE) -> FabricConfig:
    """Read a ConfigEnvelope. One that cannot be read gives a configuration that is `unsupported`."""
    try:
        channel = unmarshal(configtx_pb2.ConfigEnvelope, data).config.channel_group
        policies = policies_under(channel, "/Channel")
        has_application = "Application" in channel.groups
        application, orderer = channel.groups["Application"], channel.groups["Orderer"]
        capabilities = capabilities_of(channel)
        members, names, orderers = {}, {}, []
        for path, group in organization_groups(channel).items():
            msp_id, members[msp_id] = organization_in(group, capabilities)
            if path.startswith("/Channel/Application/"):
                names[msp_id] = path.removeprefix("/Channel/Application/")
            elif path.startswith("/Channel/Orderer/"):
                orderers.append(msp_id)
        unsupported = capability_problem(application) if has_application else "this is a system channel"
        sparse_blocks = hashes_by_tree(channel)
        return FabricConfig(
            identifier(members, identity_cache_size),
            policies,
            names,
            unsupported,
            not capabilities_of(application),
            consenters_of(orderer),
            sparse_blocks,
            tuple(orderers),
            data,
            acls_of(application),
        )
    except (DecodeError, RecursionError, ValueError) as error:
        reason = f"the channel's configuration cannot be read: {error}"
        stranger = Stranger(f"is unknown, as {reason}", unsupported=True)
        return FabricConfig(lambda _: stranger, {}, {}, reason, envelope=data, unreadable=True)


def organization_groups(channel: Any) -> dict[str, Any]:
    """Each organisation's group, by its path. Only a system channel has consortiums."""
    parents = {
        f"/Channel/{name}": channel.groups[name] for name in ("Orderer", "Application") if name in channel.groups
    }
    if "Consortiums" in channel.groups:
        consortiums = channel.groups["Consortiums"].groups
        parents |= {f"/Channel/Consortiums/{name}": consortiums[name] for name in sorted(consortiums)}
    return {
        f"{path}/{name}": group.groups[name] for path, group in parents.items() for name in sorted(group.groups)
    }


def hashes_by_tree(channel: Any) -> bool:
    """Raises ValueError for a width that is neither Fabric's nor ours."""
    value = channel.values["BlockDataHashingStructure"].value
    width = unmarshal(configuration_pb2.BlockDataHashingStructure, value).width or FLAT_WIDTH
    if width not in (FLAT_WIDTH, TREE_WIDTH):
        raise ValueError(f"its BlockDataHashingStructure has width {width}, not {TREE_WIDTH} or {FLAT_WIDTH}")
    return bool(width == TREE_WIDTH)


def has_sparse_blocks(data: bytes) -> bool:
    """Reads only that option of a ConfigEnvelope. It is off in one that cannot be read."""
    try:
        return hashes_by_tree(unmarshal(configtx_pb2.ConfigEnvelope, data).config.channel_group)
    except (DecodeError, ValueError):
        return False


def capabilities_of(group: Any) -> list[str]:
    value = group.values["Capabilities"].value if "Capabilities" in group.values else b""
    return sorted(unmarshal(configuration_pb2.Capabilities, value).capabilities)


def acls_of(application: Any) -> dict[str, str]:
    """An ACL without a policy leaves the default in force. So does a value that no node would take in today."""
    try:
        acls = unmarshal(peer_configuration_pb2.ACLs, application.values["ACLs"].value).acls
    except DecodeError:
        return {}
    paths = {resource: acl.policy_ref for resource, acl in acls.items() if acl.policy_ref}
    return {name: path if path[0] == "/" else f"/Channel/Application/{path}" for name, path in paths.items()}


def capability_problem(application: Any) -> str:
    capabilities = capabilities_of(application)
    if unknown := [name for name in capabilities if name not in ("V2_0", "V2_5") and not name.startswith("V1_")]:
        return f"the channel has the unknown application capability {unknown[0]}"
    if "V2_0" in capabilities or "V2_5" in capabilities:
        return ""
    return f"the channel has Fabric 1.x's rules (application capability {', '.join(capabilities) or 'V1_0'})"


def organization_in(group: Any, capabilities: Collection[str]) -> tuple[str, Organization | None]:
    """An MSP's id, and the MSP itself if it uses X.509."""
    wrapper = unmarshal(msp_config_pb2.MSPConfig, group.values["MSP"].value)
    if wrapper.type != X509_MSP:
        return unmarshal(msp_config_pb2.IdemixMSPConfig, wrapper.config).name, None
    organization = Organization(unmarshal(msp_config_pb2.FabricMSPConfig, wrapper.config), capabilities)
    return organization.msp_id, organization


def identifier(
    members: Mapping[str, Organization | None], cache_size: int
) -> Callable[[bytes], Identity | Stranger]:
    # The cache belongs to one configuration, so a revocation starts a new one.
    @lru_cache(maxsize=cache_size)
    def identify(serialized: bytes) -> Identity | Stranger:
        try:
            identity = unmarshal(identities_pb2.SerializedIdentity, serialized)
        except DecodeError:
            return Stranger("does not parse as an identity")
        if not identity.mspid:
            return Stranger("is not known to the channel")
        if identity.mspid not in members:
            return Stranger(f"names the MSP {identity.mspid!r}, which is not in the channel")
        if (organization := members[identity.mspid]) is None:
            return Stranger(f"has an Idemix credential of {identity.mspid}", unsupported=True)
        return organization.identify(identity.id_bytes, identify)

    return identify


def policies_under(group: Any, path: str) -> dict[str, Policy]:
    policies: dict[str, Policy] = {}
    for name, child in group.groups.items():
        policies |= policies_under(child, f"{path}/{name}")
    for name, entry in group.policies.items():
        if entry.policy.type == policies_pb2.Policy.IMPLICIT_META:
            meta = unmarshal(policies_pb2.ImplicitMetaPolicy, entry.policy.value)
            paths = [policy_path(f"{path}/{child}", meta.sub_policy) for child in sorted(group.groups)]
            parts = tuple(
                policies.get(part, Unusable(f"there is no policy {part or meta.sub_policy}")) for part in paths
            )
            policies[f"{path}/{name}"] = quorum_of(meta.rule, parts)
        else:
            policies[f"{path}/{name}"] = decode_config_policy(entry.policy.value)
    return policies


def quorum_of(rule: int, parts: tuple[Policy, ...]) -> Quorum:
    meta = policies_pb2.ImplicitMetaPolicy
    needed = {meta.ANY: 1, meta.ALL: len(parts), meta.MAJORITY: len(parts) // 2 + 1}.get(rule, 0)
    return Quorum(needed if parts else 0, parts)


def consenters_of(orderer: Any) -> dict[int, bytes]:
    mapping = unmarshal(configuration_pb2.Orderers, orderer.values["Orderers"].value).consenter_mapping
    return {
        one.id: identities_pb2.SerializedIdentity(mspid=one.msp_id, id_bytes=one.identity).SerializeToString()
        for one in mapping
    }
