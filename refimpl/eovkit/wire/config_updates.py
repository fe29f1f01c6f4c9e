"""From a client's CONFIG_UPDATE envelope to the channel's next configuration (Fabric's common/configtx).

A configuration is a tree of groups, values and policies, each with a version. An update names the
versions that it read, and what it writes. Whatever it writes at another version than it read is a
change, which needs the consent of the policy that the element names now, its mod_policy.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from fabric_protos.common import common_pb2, configtx_pb2, policies_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.errors import InputError
from eovkit.ledger.policy import Unusable
from eovkit.ledger.transaction import Signature
from eovkit.validation.policies import is_met
from eovkit.validation.signatures import Credentials, accept_signers
from eovkit.wire.config import FabricConfig, capabilities_of, decode_config, organization_in
from eovkit.wire.envelopes import CONFIG_UPDATE, Defective, open_envelope
from eovkit.wire.ordering import settings_in

MAX_DEPTH = 16
"""Fabric's own groups nest three or four deep."""
MAX_SIGNATURES = 1000
MAX_SIGNED_BYTES = 2**28
"""Each signature covers the whole update, so the work is their product."""

MEMBERS = {"group": "groups", "value": "values", "policy": "policies"}
"""The field in which a group keeps its members of each kind."""

_NAME = re.compile(r"(?!\.\.?$)[a-zA-Z0-9.-]{1,249}")
_POLICY_TYPES = (policies_pb2.Policy.SIGNATURE, policies_pb2.Policy.IMPLICIT_META)


class Unauthorized(InputError):
    """The update's signatures do not meet a mod_policy."""


class Place(NamedTuple):
    kind: str
    path: str

    def __str__(self) -> str:
        return f"the {self.kind} {self.path}"


_ROOT = Place("group", "/Channel")
_ORDERER_CAPABILITIES = Place("value", "/Channel/Orderer/Capabilities")


def apply_update(current: bytes, envelope: bytes, channel: str) -> bytes:
    """The ConfigEnvelope that follows `current`, if the update is authorized and eovkit's nodes can run on it.

    The envelope's own signature and /Channel/Writers are for the caller to check, as for any envelope.
    """
    limit = settings_in(current).batch_size.absolute_bytes
    if len(envelope) > limit:
        raise InputError(f"the config update has {len(envelope)} bytes, and the channel allows {limit}")
    following = next_config(current, envelope, channel)
    if len(following) > limit:
        raise InputError(f"the new configuration has {len(following)} bytes, and the channel allows {limit}")
    check_usable(current, following)
    return following


def next_config(current: bytes, envelope: bytes, channel: str) -> bytes:
    """The rules of versions and consent alone, whatever the new configuration says."""
    update, signatures = open_update(envelope, channel)
    config = configtx_pb2.ConfigEnvelope.FromString(current).config
    existing = elements_of(config.channel_group)
    read, written = (
        elements_of(getattr(update, part)) if update.HasField(part) else {} for part in ("read_set", "write_set")
    )
    check_reads(read, existing)
    changes = {
        place: element
        for place, element in written.items()
        if place not in read or read[place].version != element.version
    }
    check_changes(changes, existing)

    in_force = decode_config(current)
    signers = accept_signers(signatures, in_force)
    for place in changes:
        if place in existing:
            check_consent(place, existing[place].mod_policy, signers, in_force)

    following = configtx_pb2.ConfigEnvelope(last_update=common_pb2.Envelope.FromString(envelope))
    following.config.sequence = config.sequence + 1
    assemble(following.config.channel_group, _ROOT, existing | changes)
    return bytes(following.SerializeToString(deterministic=True))


def open_update(envelope: bytes, channel: str) -> tuple[Any, list[Signature]]:
    try:
        _, payload, header = open_envelope(envelope)
    except Defective as found:
        raise InputError(f"the envelope is malformed: {found.defect.reason}") from None
    if header.type != CONFIG_UPDATE:
        raise InputError(f"the envelope has type {header.type}, and is no config update")
    signed = _parse(configtx_pb2.ConfigUpdateEnvelope, payload.data)
    body = signed.config_update
    update = _parse(configtx_pb2.ConfigUpdate, body)
    for named in (header.channel_id, update.channel_id):
        if named != channel:
            raise InputError(f"the config update is for the channel {named!r:.260}, not {channel!r}")
    count = len(signed.signatures)
    if count > MAX_SIGNATURES or count * len(body) > MAX_SIGNED_BYTES:
        raise InputError(f"the config update has {count} signatures over {len(body)} bytes, which is too many")
    return update, [
        Signature(
            _parse(common_pb2.SignatureHeader, one.signature_header).creator,
            one.signature_header + body,
            one.signature,
        )
        for one in signed.signatures
    ]


def _parse(message: Any, data: bytes) -> Any:
    try:
        return message.FromString(data)
    except DecodeError:
        raise InputError(f"the config update's {message.DESCRIPTOR.name} does not parse") from None


def elements_of(group: Any, path: str = _ROOT.path) -> dict[Place, Any]:
    """A group and all that is in it, each group before its members."""
    if path.count("/") > MAX_DEPTH:
        raise InputError(f"the group {path} is nested more than {MAX_DEPTH} deep")
    elements = {Place("group", path): group}
    for kind, field in MEMBERS.items():
        members = getattr(group, field)
        for name in sorted(members):
            if not _NAME.fullmatch(name):
                raise InputError(f"the group {path} has a {kind} with the illegal name {name!r:.260}")
            if kind == "group":
                elements |= elements_of(members[name], f"{path}/{name}")
            else:
                elements[Place(kind, f"{path}/{name}")] = members[name]
    return elements


def check_reads(read: Mapping[Place, Any], existing: Mapping[Place, Any]) -> None:
    for place, element in read.items():
        if place not in existing:
            raise InputError(f"the config update read {place}, which does not exist")
        if element.version != (version := existing[place].version):
            raise InputError(
                f"the config update read {place} at version {element.version}, but it is at {version}"
            )


def check_changes(changes: Mapping[Place, Any], existing: Mapping[Place, Any]) -> None:
    if not changes:
        raise InputError("the config update changes nothing")
    for place, element in changes.items():
        if not all(map(_NAME.fullmatch, element.mod_policy.removeprefix("/").split("/"))):
            raise InputError(f"the config update gives {place} the illegal mod_policy {element.mod_policy!r:.260}")
        due = existing[place].version + 1 if place in existing else 0
        if element.version != due:
            raise InputError(f"the config update writes {place} at version {element.version}, not {due}")
        # Fabric drops such an element, and so lets an update that nobody signed use up a sequence number.
        if place not in existing and Place("group", place.path.rpartition("/")[0]) not in changes:
            raise InputError(f"the config update adds {place} without raising the version of its group")


def check_consent(place: Place, mod_policy: str, signers: Credentials, config: FabricConfig) -> None:
    """A relative name is looked up in a group itself, and beside a value or a policy."""
    group = place.path if place.kind == "group" else place.path.rpartition("/")[0]
    path = mod_policy if mod_policy.startswith("/") else f"{group}/{mod_policy}"
    if path not in config.policies:
        raise InputError(f"nobody may change {place}: its mod_policy {path} does not exist")
    if not is_met(config.policies[path], signers.endorsers, config, []):
        faults = [fault.reason for fault in (signers.objection, *signers.dropped) if fault]
        reasons = "".join(f"; {reason:.300}" for reason in list(dict.fromkeys(faults))[:5])
        raise Unauthorized(f"the config update changes {place}, and its signatures do not meet {path}{reasons}")


def assemble(target: Any, place: Place, elements: Mapping[Place, Any]) -> None:
    """A group has the members that its newest version lists, so an element is deleted by leaving it out."""
    source = elements[place]
    if place.kind == "group":
        target.version, target.mod_policy = source.version, source.mod_policy
        for kind, field in MEMBERS.items():
            for name in getattr(source, field):
                assemble(getattr(target, field)[name], Place(kind, f"{place.path}/{name}"), elements)
    else:
        target.CopyFrom(source)
    # Fabric's repair of channels from 1.0, some of whose elements could never be changed.
    if not target.mod_policy and _ORDERER_CAPABILITIES in elements:
        target.mod_policy = "Admins"


def check_usable(current: bytes, following: bytes) -> None:
    config = decode_config(following)
    if config.unsupported:
        raise InputError(f"the new configuration is unusable: {config.unsupported}")
    try:
        settings_in(following)
    except DecodeError:
        raise InputError("the new configuration is unusable: a value of /Channel/Orderer does not parse") from None
    before, after = (
        configtx_pb2.ConfigEnvelope.FromString(one).config.channel_group for one in (current, following)
    )
    for place, element in elements_of(after).items():
        if place.kind == "policy" and element.policy.type not in _POLICY_TYPES:
            raise InputError(f"{place} would have the unknown type {element.policy.type}")
        if place.kind == "policy" and isinstance(policy := config.policies[place.path], Unusable):
            raise InputError(f"{place} would be unusable: {policy.reason}")
    check_organizations(organizations_of(before), organizations_of(after))


def organizations_of(channel: Any) -> dict[str, tuple[str, bytes]]:
    """The MSP id and the definition of each organisation, by its group's path."""
    capabilities = capabilities_of(channel)
    return {
        f"/Channel/{section}/{name}": (organization_in(group, capabilities)[0], group.values["MSP"].value)
        for section in ("Orderer", "Application")
        for name, group in sorted(channel.groups[section].groups.items())
    }


def check_organizations(before: Mapping[str, tuple[str, bytes]], after: Mapping[str, tuple[str, bytes]]) -> None:
    """An organisation's own admins may change its MSP, and must not take over another's by its id."""
    definitions: dict[str, bytes] = {}
    for path, (msp_id, definition) in after.items():
        if path in before and before[path][0] != msp_id:
            raise InputError(f"the group {path} cannot change its MSP id from {before[path][0]!r} to {msp_id!r}")
        if not msp_id:
            raise InputError(f"the group {path} would have no MSP id")
        if definitions.setdefault(msp_id, definition) != definition:
            raise InputError(f"the group {path} would give the MSP {msp_id!r} a second, different definition")
