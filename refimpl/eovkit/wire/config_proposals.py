"""The client's side of a config update: work out what changes, and sign it."""

from collections.abc import Sequence
from typing import Any

from fabric_protos.common import common_pb2, configtx_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.errors import InputError
from eovkit.wire.config_updates import MEMBERS, elements_of
from eovkit.wire.envelopes import CONFIG_UPDATE
from eovkit.wire.signing import SigningIdentity


def update_between(current: bytes, wanted: configtx_pb2.Config, channel: str) -> bytes:
    """The ConfigUpdate that configtxlator computes from a ConfigEnvelope. Versions in `wanted` are ignored."""
    try:
        original = configtx_pb2.ConfigEnvelope.FromString(current).config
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
