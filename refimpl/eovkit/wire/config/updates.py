"""Config updates: how one gives the channel's next configuration (Fabric's common/configtx), and how to make one.

A configuration is a tree of groups, values and policies, each with a version. An update names the
versions that it read, and what it writes. Whatever it writes at another version than it read is a
change, which needs the consent of the policy that the element names now, its mod_policy.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fabric_protos.common import common_pb2, configtx_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.channel import Stranger
from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Signature
from eovkit.validation.policies import is_met
from eovkit.validation.rules import accept_signers
from eovkit.wire.blocks.integrity import block_policy_fault
from eovkit.wire.config import FabricConfig, decode_config
from eovkit.wire.config.loading import (
    CHANNEL_NAME,
    ELEMENT_NAME,
    channel_group_of,
    loading_faults,
    new_faults,
    orderer_capability_faults,
    succession_faults,
)
from eovkit.wire.envelopes import CONFIG_UPDATE, Defective, open_envelope
from eovkit.wire.identity.policies import policy_path
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.ordering import settings_in
from eovkit.wire.protobuf import unmarshal

MAX_DEPTH = 16
"""Fabric's own groups nest three or four deep."""
MAX_SIGNATURES = 1000
MAX_SIGNED_BYTES = 2**28
"""Each signature covers the whole update, so the work is their product."""

MEMBERS = {"group": "groups", "value": "values", "policy": "policies"}
"""The field in which a group keeps its members of each kind."""


class Unauthorized(InputError):
    """The update's signatures do not meet a mod_policy."""


class Uncheckable(InputError):
    """Fabric may or may not accept the update: it is past our limits, or rests on an Idemix signature."""


class Update(NamedTuple):
    envelope: bytes
    changes: "dict[Place, Any]"
    signatures: list[Signature]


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
    update = read_update(current, envelope, channel)
    check_tidy(current, update, channel)
    check_consent(decode_config(current), update)
    following = config_after(current, update)
    if len(following) > limit:
        raise InputError(f"the new configuration has {len(following)} bytes, and the channel allows {limit}")
    check_usable(current, following, channel)
    return following


def check_replay(before: FabricConfig, after: bytes, channel: str) -> None:
    """A peer does not trust its orderers with a configuration: it applies the update in it again."""
    given = unmarshal(configtx_pb2.ConfigEnvelope, after)
    due = unmarshal(configtx_pb2.ConfigEnvelope, before.envelope).config.sequence + 1
    if given.config.sequence != due:
        raise InputError(f"the configuration has the sequence number {given.config.sequence}, not {due}")
    if not given.HasField("last_update"):
        raise InputError("the configuration carries no config update")
    update = read_update(before.envelope, given.last_update.SerializeToString(), channel)
    computed = channel_group_of(config_after(before.envelope, update))
    if computed != given.config.channel_group:
        ours, theirs = elements_of(computed), elements_of(given.config.channel_group)
        differing = [place for place in ours | theirs if ours.get(place) != theirs.get(place)]
        place = max(differing, key=lambda place: (place.path.count("/"), place.kind != "group"))
        raise InputError(f"the config update gives another configuration, which differs in {place}")
    check_consent(before, update)


def peer_faults(before: bytes | None, after: bytes, channel: str) -> list[str]:
    """Why Fabric's peer could not go on to a configuration, whoever signed for it."""
    if before:
        changed = succession_faults(channel_group_of(before), channel_group_of(after))
        return [*changed, *new_faults(before, after, loading_faults)]
    misnamed = [] if CHANNEL_NAME.fullmatch(channel) else [f"the channel has the illegal name {channel!r:.260}"]
    return [*new_faults(None, after, loading_faults), *misnamed]


def read_update(current: bytes, envelope: bytes, channel: str) -> Update:
    """The rules of versions alone, whoever signed and whatever the new configuration says."""
    update, signatures = open_update(envelope, channel)
    existing = elements_of(channel_group_of(current))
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
    return Update(envelope, changes, signatures)


def config_after(current: bytes, update: Update) -> bytes:
    config = unmarshal(configtx_pb2.ConfigEnvelope, current).config
    following = configtx_pb2.ConfigEnvelope(last_update=unmarshal(common_pb2.Envelope, update.envelope))
    following.config.sequence = (config.sequence + 1) % 2**64
    assemble(following.config.channel_group, _ROOT, elements_of(config.channel_group) | update.changes)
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
    check_channel(update.channel_id, channel)
    count = len(signed.signatures)
    if count > MAX_SIGNATURES or count * len(body) > MAX_SIGNED_BYTES:
        raise Uncheckable(f"the config update has {count} signatures over {len(body)} bytes, which is too many")
    return update, [
        Signature(
            _parse(common_pb2.SignatureHeader, one.signature_header).creator,
            one.signature_header + body,
            one.signature,
        )
        for one in signed.signatures
    ]


def check_channel(named: str, channel: str) -> None:
    if named != channel:
        raise InputError(f"the config update is for the channel {named!r:.260}, not {channel!r}")


def _parse(message: Any, data: bytes) -> Any:
    try:
        return unmarshal(message, data)
    except DecodeError:
        raise InputError(f"the config update's {message.DESCRIPTOR.name} does not parse") from None


def elements_of(group: Any, path: str = _ROOT.path) -> dict[Place, Any]:
    """A group and all that is in it, each group before its members."""
    if path.count("/") > MAX_DEPTH:
        raise Uncheckable(f"the group {path} is nested more than {MAX_DEPTH} deep")
    elements = {Place("group", path): group}
    for kind, field in MEMBERS.items():
        members = getattr(group, field)
        for name in sorted(members):
            if not ELEMENT_NAME.fullmatch(name):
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
        if not all(map(ELEMENT_NAME.fullmatch, element.mod_policy.removeprefix("/").split("/"))):
            raise InputError(f"the config update gives {place} the illegal mod_policy {element.mod_policy!r:.260}")
        due = existing[place].version + 1 if place in existing else 0
        if element.version != due:
            raise InputError(f"the config update writes {place} at version {element.version}, not {due}")


def check_tidy(current: bytes, update: Update, channel: str) -> None:
    """What our orderers refuse, though Fabric's peers let it pass."""
    check_channel(open_envelope(update.envelope)[2].channel_id, channel)
    # Fabric drops such an element, and so lets an update that nobody signed use up a sequence number.
    for place in sorted(update.changes.keys() - elements_of(channel_group_of(current))):
        if Place("group", place.path.rpartition("/")[0]) not in update.changes:
            raise InputError(f"the config update adds {place} without raising the version of its group")


def check_consent(config: FabricConfig, update: Update) -> None:
    """Each element that exists, and changes, needs signatures that meet its mod_policy."""
    if config.unreadable:
        raise Uncheckable(config.unsupported)
    unknown = [*unsupported_signers(update.signatures, config)]
    signers = accept_signers([one for one in update.signatures if one not in unknown], config)
    existing = elements_of(channel_group_of(config.envelope))
    for place in (place for place in update.changes if place in existing):
        # A relative name is looked up in a group itself, and beside a value or a policy.
        name, group = (
            existing[place].mod_policy,
            place.path if place.kind == "group" else place.path.rpartition("/")[0],
        )
        path = policy_path(_ROOT.path if name.startswith("/") else group, name) or name
        if path not in config.policies:
            raise InputError(f"nobody may change {place}: its mod_policy {path:.600} does not exist")
        if is_met(config.policies[path], signers.endorsers, config, []):
            continue
        unmet = f"the config update changes {place}, and its signatures do not meet {path}"
        if unknown:
            raise Uncheckable(f"{unmet} without one that eovkit cannot check")
        reasons = list(dict.fromkeys(dropped.reason for dropped in signers.dropped))
        raise Unauthorized(unmet + "".join(f"; {reason:.300}" for reason in reasons[:5]))


def unsupported_signers(signatures: Sequence[Signature], config: FabricConfig) -> Iterator[Signature]:
    for signed in signatures:
        if isinstance(signer := config.identify(signed.signer), Stranger) and signer.unsupported:
            yield signed


def assemble(target: Any, place: Place, elements: Mapping[Place, Any]) -> None:
    """A group has the members that its newest version lists, so an element is deleted by leaving it out."""
    source = elements[place]
    target.CopyFrom(source)
    for kind, field in MEMBERS.items() if place.kind == "group" else ():
        for name in getattr(source, field):
            assemble(getattr(target, field)[name], Place(kind, f"{place.path}/{name}"), elements)
    # Fabric's repair of channels from 1.0, some of whose elements could never be changed.
    if not target.mod_policy and _ORDERER_CAPABILITIES in elements:
        target.mod_policy = "Admins"


def ordering_faults(before: FabricConfig | None, after: FabricConfig) -> list[str]:
    """What Fabric's peers load, though no sound ordering service runs on it."""
    faults = new_faults(before.envelope if before else None, after.envelope, orderer_capability_faults)
    fault = block_policy_fault(after)
    return [*faults, fault] if fault and not (before and fault == block_policy_fault(before)) else faults


def check_usable(current: bytes, following: bytes, channel: str) -> None:
    config = decode_config(following)
    faults = peer_faults(current, following, channel) or ordering_faults(decode_config(current), config)
    if faults or config.unsupported:
        raise InputError(f"the new configuration is unusable: {faults[0] if faults else config.unsupported}")
    settings_in(following)


# The client's side: work out what changes, and sign it


def update_between(current: bytes, wanted: configtx_pb2.Config, channel: str) -> bytes:
    """The ConfigUpdate that configtxlator computes from a ConfigEnvelope. Versions in `wanted` are ignored."""
    try:
        original = unmarshal(configtx_pb2.ConfigEnvelope, current).config
    except DecodeError:
        raise InputError("the current configuration does not parse") from None
    elements_of(wanted.channel_group)  # for its checks of names and depth
    if not (sets := difference(original.channel_group, wanted.channel_group)):
        raise InputError("the wanted configuration is the current one")
    update = configtx_pb2.ConfigUpdate(channel_id=channel, read_set=sets[0], write_set=sets[1])
    return bytes(update.SerializeToString(deterministic=True))


def difference(old: Any, new: Any) -> tuple[Any, Any] | None:
    """The read set and the write set that turn one element into another, unless they are alike."""
    read, write = type(old)(version=old.version), type(old)(version=old.version)
    if not isinstance(old, configtx_pb2.ConfigGroup):
        write.CopyFrom(new)
        write.version = old.version
        if write == old:
            return None
        write.version += 1
        return None, write

    # A group itself changes only with its mod_policy or its members, and must then list all that stay.
    changed = old.mod_policy != new.mod_policy or any(
        set(getattr(old, field)) != set(getattr(new, field)) for field in MEMBERS.values()
    )
    if changed:
        write.version, write.mod_policy = old.version + 1, new.mod_policy
    for field in MEMBERS.values():
        had, reads, writes = getattr(old, field), getattr(read, field), getattr(write, field)
        for name, member in getattr(new, field).items():
            if name not in had:
                writes[name].CopyFrom(member)
                reset_versions(writes[name])
            elif sets := difference(had[name], member):
                if sets[0] is not None:
                    reads[name].CopyFrom(sets[0])
                writes[name].CopyFrom(sets[1])
            elif changed:
                reads[name].version = writes[name].version = had[name].version
    return (read, write) if write != read else None


def reset_versions(element: Any) -> None:
    is_group = isinstance(element, configtx_pb2.ConfigGroup)
    for part in elements_of(element).values() if is_group else [element]:
        part.version = 0


def signed_update(update: bytes, channel: str, signers: Sequence[SigningIdentity]) -> bytes:
    """A CONFIG_UPDATE envelope with the consent of every signer. The first submits it."""
    if not signers:
        raise InputError("a config update needs at least one signer")
    signed = configtx_pb2.ConfigUpdateEnvelope(config_update=update)
    for signer in signers:
        signature_header, _ = signer.new_header()
        signed.signatures.add(signature_header=signature_header, signature=signer.sign(signature_header + update))
    signature_header, tx_id = signers[0].new_header()
    channel_header = common_pb2.ChannelHeader(type=CONFIG_UPDATE, channel_id=channel, tx_id=tx_id)
    header = common_pb2.Header(
        channel_header=channel_header.SerializeToString(), signature_header=signature_header
    )
    payload = common_pb2.Payload(header=header, data=signed.SerializeToString()).SerializeToString()
    return bytes(common_pb2.Envelope(payload=payload, signature=signers[0].sign(payload)).SerializeToString())
