"""Whether Fabric could load a configuration (its common/channelconfig, capabilities and policies).

A fault is a sentence that names its place. The one thing allowed here that Fabric refuses is sparse blocks.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from fractions import Fraction
from typing import Any

from fabric_protos.common import configtx_pb2, configuration_pb2, policies_pb2
from fabric_protos.msp import msp_config_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2
from fabric_protos.peer import configuration_pb2 as peer_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.policy import Unusable
from eovkit.wire.config import FLAT_WIDTH, TREE_WIDTH, capabilities_of, organization_groups
from eovkit.wire.identity.membership import X509_MSP, BadSetup, check_msp
from eovkit.wire.identity.policies import decode_config_policy
from eovkit.wire.protobuf import unmarshal

CHANNEL_NAME = re.compile(r"[a-z][a-z0-9.-]{0,248}")
ELEMENT_NAME = re.compile(r"(?!\.\.?$)[a-zA-Z0-9.-]{1,249}")

_CHANNEL_CAPABILITIES = {"V1_1", "V1_3", "V1_4_2", "V1_4_3", "V2_0", "V3_0"}
_SINCE_1_4_2 = {"V1_4_2", "V1_4_3", "V2_0", "V3_0"}
"""These bring each orderer organisation's own endpoints, and changes of the consensus type."""
_WITH_ACLS = {"V1_2", "V1_3", "V1_4_2", "V2_0", "V2_5"}
_APPLICATION_CAPABILITIES = {"V1_1", "V1_1_PVTDATA_EXPERIMENTAL", "V1_1_RESOURCETREE_EXPERIMENTAL", *_WITH_ACLS}
_ORDERER_CAPABILITIES = {"V1_1", "V1_4_2", "V2_0"}

_CAPABILITIES = {"Capabilities": configuration_pb2.Capabilities}
_MSP = {"MSP": msp_config_pb2.MSPConfig}
_VALUES: dict[str, Mapping[str, Any]] = {
    "/Channel": {
        "HashingAlgorithm": configuration_pb2.HashingAlgorithm,
        "BlockDataHashingStructure": configuration_pb2.BlockDataHashingStructure,
        "OrdererAddresses": configuration_pb2.OrdererAddresses,
        "Orderers": configuration_pb2.Orderers,
        "Consortium": configuration_pb2.Consortium,
        **_CAPABILITIES,
    },
    "/Channel/Application": {"ACLs": peer_pb2.ACLs, **_CAPABILITIES},
    "/Channel/Application/[^/]*": {"AnchorPeers": peer_pb2.AnchorPeers, **_MSP},
    "/Channel/Orderer": {
        "ConsensusType": orderer_pb2.ConsensusType,
        "BatchSize": orderer_pb2.BatchSize,
        "BatchTimeout": orderer_pb2.BatchTimeout,
        "KafkaBrokers": orderer_pb2.KafkaBrokers,
        "ChannelRestrictions": orderer_pb2.ChannelRestrictions,
        "Orderers": configuration_pb2.Orderers,
        **_CAPABILITIES,
    },
    "/Channel/Orderer/[^/]*": {"Endpoints": configuration_pb2.OrdererAddresses, **_MSP},
    "/Channel/Consortiums": {},
    "/Channel/Consortiums/[^/]*": {"ChannelCreationPolicy": policies_pb2.Policy},
    "/Channel/Consortiums/[^/]*/[^/]*": _MSP,
}
"""The groups that there may be, and the message in each value that such a group may have."""

_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS["h"] = 60 * _NANOSECONDS["m"]
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")


def new_faults(before: bytes | None, after: bytes, find: Callable[[Any], Iterator[str]]) -> list[str]:
    """What `find` holds against one ConfigEnvelope, and not against the one before it.

    So a fault is reported where it came in, and a channel that has one already can still be changed.
    """
    faults = list(dict.fromkeys(find(channel_group_of(after))))
    inherited = set(find(channel_group_of(before))) if faults and before else set()
    return [fault for fault in faults if fault not in inherited]


def channel_group_of(envelope: bytes) -> Any:
    return unmarshal(configtx_pb2.ConfigEnvelope, envelope).config.channel_group


def loading_faults(channel: Any) -> Iterator[str]:
    """Why a peer would halt on this tree of groups."""
    yield from group_faults(channel, "/Channel")
    for find in (channel_faults, application_faults, orderer_faults, organization_faults):
        try:
            yield from find(channel)
        except DecodeError:
            continue  # group_faults has named the value


def value_in(group: Any, name: str, message: Any) -> Any:
    """An absent value reads as an empty one. To index the map would add it."""
    return unmarshal(message, group.values[name].value if name in group.values else b"")


def group_faults(group: Any, path: str) -> Iterator[str]:
    allowed = next((values for pattern, values in _VALUES.items() if re.fullmatch(pattern, path)), None)
    if allowed is None:
        yield f"the group {path:.600} is not allowed there"
        return
    for name in sorted({*group.groups, *group.values, *group.policies}):
        if not ELEMENT_NAME.fullmatch(name):
            yield f"the group {path:.600} has a member with the illegal name {name!r:.260}"
    for name in sorted(group.values) if path != "/Channel/Consortiums" else ():  # whose values Fabric never reads
        try:
            value_in(group, name, allowed[name])
        except KeyError:
            yield f"the value {path:.600}/{name:.260} is unknown"
        except DecodeError:
            yield f"the value {path:.600}/{name} does not parse"
    for name in sorted(group.policies):
        if fault := policy_fault(group.policies[name].policy, [f"{path}/{child}" for child in group.groups]):
            yield f"the policy {path:.600}/{name:.260} {fault}"
    for name in sorted(group.groups):
        yield from group_faults(group.groups[name], f"{path}/{name}")


def policy_fault(policy: Any, children: Collection[str]) -> str:
    if policy.type == policy.SIGNATURE:
        decoded = decode_config_policy(policy.value)
        return f"is unusable: {decoded.reason}" if isinstance(decoded, Unusable) else ""
    if policy.type != policy.IMPLICIT_META:
        return f"has the unknown type {policy.type}"
    try:
        summed = unmarshal(policies_pb2.ImplicitMetaPolicy, policy.value).sub_policy
    except DecodeError:
        return "does not parse"
    return "names a group where it needs a policy" if summed in children else ""


def capability_faults(group: Any, kind: str, known: Collection[str]) -> Iterator[str]:
    for name in capabilities_of(group):
        if name not in known:
            yield f"the {kind} capability {name:.100} is unknown"


def channel_faults(channel: Any) -> Iterator[str]:
    yield from capability_faults(channel, "channel", _CHANNEL_CAPABILITIES)
    algorithm = value_in(channel, "HashingAlgorithm", configuration_pb2.HashingAlgorithm).name
    if algorithm not in ("SHA256", "SHA3_256"):
        yield f"the HashingAlgorithm is {algorithm!r:.100}, not SHA256 or SHA3_256"
    width = value_in(channel, "BlockDataHashingStructure", configuration_pb2.BlockDataHashingStructure).width
    if width not in (FLAT_WIDTH, TREE_WIDTH):
        yield f"the BlockDataHashingStructure has width {width}, not {TREE_WIDTH} or {FLAT_WIDTH}"
    capabilities = capabilities_of(channel)
    addresses = value_in(channel, "OrdererAddresses", configuration_pb2.OrdererAddresses).addresses
    if not addresses and _SINCE_1_4_2.isdisjoint(capabilities):
        yield "there are no OrdererAddresses, which a channel before V1_4_2 needs"
    if addresses and "V3_0" in capabilities:
        yield "there are OrdererAddresses, which the channel capability V3_0 forbids"


def application_faults(channel: Any) -> Iterator[str]:
    if (application := channel.groups.get("Application")) is None:
        if "Consortiums" not in channel.groups:  # as a system channel has, which no peer joins
            yield "there is no group /Channel/Application"
        return
    yield from capability_faults(application, "application", _APPLICATION_CAPABILITIES)
    if "ACLs" in application.values and _WITH_ACLS.isdisjoint(capabilities_of(application)):
        yield "there are ACLs, which need the application capability V1_2 or a later one"


def orderer_faults(channel: Any) -> Iterator[str]:
    if (orderer := channel.groups.get("Orderer")) is None:
        return
    others = [channel, *(group for name, group in channel.groups.items() if name == "Application")]
    if "Capabilities" not in orderer.values and any("Capabilities" in group.values for group in others):
        yield "the channel has capabilities, and /Channel/Orderer has none"
    size = value_in(orderer, "BatchSize", orderer_pb2.BatchSize)
    if not size.max_message_count or not 0 < size.preferred_max_bytes <= size.absolute_max_bytes:
        yield "the batch size has a zero, or prefers more bytes than it allows"
    timeout = value_in(orderer, "BatchTimeout", orderer_pb2.BatchTimeout).timeout
    if not nanoseconds_in(timeout):
        yield f"the batch timeout {timeout!r:.100} is not a positive duration, such as 2s"
    capabilities = capabilities_of(channel)
    for name, org in sorted(orderer.groups.items()):
        if "Endpoints" in org.values and _SINCE_1_4_2.isdisjoint(capabilities):
            yield f"/Channel/Orderer/{name:.260} has Endpoints, which need the channel capability V1_4_2"
        if "V3_0" in capabilities and not value_in(org, "Endpoints", configuration_pb2.OrdererAddresses).addresses:
            yield f"/Channel/Orderer/{name:.260} has no Endpoints, which the channel capability V3_0 needs"


def orderer_capability_faults(channel: Any) -> Iterator[str]:
    """Fabric's orderers halt on these. Its peers do not look."""
    try:
        if "Orderer" in channel.groups:
            yield from capability_faults(channel.groups["Orderer"], "orderer", _ORDERER_CAPABILITIES)
    except DecodeError:
        return


def nanoseconds_in(duration: str) -> int:
    """A duration as Go writes it, such as 2s or 1m30s. Zero for one that is malformed or not positive."""
    if len(duration) > 1000 or _TERM.sub("", duration) not in ("", "+") or "+" in duration[1:]:
        return 0
    total = sum(int(Fraction(amount) * _NANOSECONDS[unit]) for amount, unit in _TERM.findall(duration))
    return total if total < 2**63 else 0


def msp_id_in(wrapper: Any) -> str:
    """Empty if there is none to be read."""
    message = msp_config_pb2.FabricMSPConfig if wrapper.type == X509_MSP else msp_config_pb2.IdemixMSPConfig
    try:
        return str(unmarshal(message, wrapper.config).name)
    except DecodeError:
        return ""


def organization_faults(channel: Any) -> Iterator[str]:
    capabilities, definitions = capabilities_of(channel), dict[str, Any]()
    for path, group in organization_groups(channel).items():
        wrapper = value_in(group, "MSP", msp_config_pb2.MSPConfig)
        try:
            check_msp(wrapper, capabilities)
        except BadSetup as fault:
            yield f"the MSP of {path:.600} cannot be set up: {fault}"
        if not (msp_id := msp_id_in(wrapper)):
            yield f"the group {path:.600} has no MSP id"
        elif definitions.setdefault(msp_id, wrapper) != wrapper:
            yield f"the group {path:.600} gives the MSP {msp_id!r:.260} a second, different definition"


def succession_faults(before: Any, after: Any) -> Iterator[str]:
    """What no update may change, whoever signs it."""
    for section in ("Orderer", "Application", "Consortiums"):
        if section in before.groups and section not in after.groups:
            yield f"the group /Channel/{section} is removed"
    if "Consortiums" in after.groups and "Consortiums" not in before.groups:
        yield "the group /Channel/Consortiums is added"
    try:
        if "Orderer" in before.groups and "Orderer" in after.groups:
            old, new = (
                value_in(one.groups["Orderer"], "ConsensusType", orderer_pb2.ConsensusType).type
                for one in (before, after)
            )
            if old != new and _SINCE_1_4_2.isdisjoint(capabilities_of(before)):
                yield "the consensus type changes, which needs the channel capability V1_4_2"
        # An organisation's own admins may change its MSP, and must not take over another's by its id.
        were, are = organization_groups(before), organization_groups(after)
        for path in sorted(were.keys() & are.keys()):
            old, new = (msp_id_in(value_in(one[path], "MSP", msp_config_pb2.MSPConfig)) for one in (were, are))
            if old != new:
                yield f"the group {path:.600} cannot change its MSP id from {old!r:.260} to {new!r:.260}"
    except DecodeError:
        return  # one of the two does not load
