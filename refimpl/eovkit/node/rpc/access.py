"""Who may ask what, and the signed form of our own requests."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from fabric_protos.msp import identities_pb2
from msgspec import Raw, Struct, msgpack

from eovkit.ledger.channel import ChannelConfig, Identity
from eovkit.ledger.errors import InputError
from eovkit.ledger.policy import Reference
from eovkit.ledger.transaction import Signature
from eovkit.node.rpc import Refusal
from eovkit.validation.policies import is_met
from eovkit.validation.rules import accept_signers
from eovkit.wire.config import FabricConfig
from eovkit.wire.identity.certificates import Certificate
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.protobuf import unmarshal

READERS, WRITERS = "/Channel/Readers", "/Channel/Writers"
APPLICATION_READERS, APPLICATION_WRITERS = "/Channel/Application/Readers", "/Channel/Application/Writers"
ORDERERS = "/Channel/Orderer/Writers"

_FOR_WRITERS = ("peer/", "_lifecycle/")
"""The resources that are open to the application's writers unless an ACL says otherwise. Readers have the rest."""

CLOCK_WINDOW_SECONDS = 15 * 60
"""As in Fabric. A request that someone has copied is of no use for longer."""

Body = TypeVar("Body")


class HasHeight(Protocol):
    @property
    def height(self) -> int: ...


Channel = TypeVar("Channel", bound=HasHeight)


class Expired(Refusal):
    pass


class Untimely(InputError):
    pass


def authenticate(signed: Signature, config: ChannelConfig) -> Identity:
    """A valid member of one of the channel's organisations, who did sign the request."""
    credentials = accept_signers([signed], config)
    if not credentials.endorsers:
        reason = credentials.objection.reason if credentials.objection else credentials.dropped[0].reason
        raise Refusal("PERMISSION_DENIED", f"access denied: {reason}")
    (signer,) = credentials.endorsers
    if signer.problem:
        raise Refusal("PERMISSION_DENIED", f"access denied: {signer.name} {signer.problem}")
    require_unexpired(signed, signer)
    return signer


def authorize(signed: Signature, config: ChannelConfig, policy: str, purpose: str = "") -> Identity:
    if not is_met(Reference(policy), [signer := authenticate(signed, config)], config, []):
        raise Refusal("PERMISSION_DENIED", f"access denied: {signer.name} is not in {policy}{purpose}")
    return signer


def authorize_resource(signed: Signature, config: FabricConfig, resource: str) -> Identity:
    """By the channel's ACLs, in which a resource has a name such as peer/Propose or qscc/GetChainInfo."""
    default = APPLICATION_WRITERS if resource.startswith(_FOR_WRITERS) else APPLICATION_READERS
    return authorize(signed, config, config.acls.get(resource, default), f", as {resource} requires")


def require_unexpired(signed: Signature, signer: Identity) -> None:
    """Only requests are held to the clock. Validation must give the same code on every peer, at any time."""
    if (end := expiry_of(signed.signer)) < datetime.now(UTC).timestamp():
        moment = datetime.fromtimestamp(max(end, 0), UTC)
        raise Expired("PERMISSION_DENIED", f"access denied: the certificate of {signer.name} expired at {moment}")


@lru_cache(maxsize=256)
def expiry_of(identity: bytes) -> int:
    return Certificate.from_pem(unmarshal(identities_pb2.SerializedIdentity, identity).id_bytes).not_after


def authorize_admin(signed: Signature, config: ChannelConfig, msp_id: str | None = None) -> None:
    """By the Admins policy of that organisation, or of the signer's own."""
    authorize(signed, config, APPLICATION_READERS)
    msp_id = msp_id or unmarshal(identities_pb2.SerializedIdentity, signed.signer).mspid
    authorize(signed, config, f"/Channel/Application/{config.organizations.get(msp_id, msp_id)}/Admins")


def require_recent(seconds: float) -> None:
    if not abs(time.time() - seconds) <= CLOCK_WINDOW_SECONDS:
        raise Untimely(f"the request's time is more than {CLOCK_WINDOW_SECONDS // 60} minutes from this node's")


def channel_named(channels: Mapping[str, Channel], name: str) -> Channel:
    if name not in channels:
        raise Refusal("NOT_FOUND", f"this node has no channel {name[:250]!r}")
    return channels[name]


def started_channel(channels: Mapping[str, Channel], name: str) -> Channel:
    if not (channel := channel_named(channels, name)).height:
        raise Refusal("UNAVAILABLE", f"this peer has no block of {name} yet. A spare waits for a split")
    return channel


class _Content(Struct, array_like=True):
    method: str
    channel: str
    seconds: float
    body: Raw


class Request(NamedTuple, Generic[Body]):
    signed: Signature
    channel: str
    body: Body


def signed_request(signer: SigningIdentity, method: str, channel: str, body: object) -> bytes:
    """MessagePack: [creator, content, signature], where the content is [method, channel, time, body]."""
    content = msgpack.encode(_Content(method, channel, time.time(), Raw(msgpack.encode(body))))
    return msgpack.encode((signer.serialized, content, signer.sign(content)))


def open_request(message: bytes, method: str, kind: Any) -> Request[Any]:
    """The signature is still to be checked."""
    try:
        signed = Signature(*msgpack.decode(message, type=tuple[bytes, bytes, bytes]))
        content = msgpack.decode(signed.message, type=_Content)
        body = msgpack.decode(content.body, type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request does not parse: {error}") from None
    if content.method != method:
        raise InputError(f"the request was signed for {content.method[:100]}")
    require_recent(content.seconds)
    return Request(signed, content.channel, body)
