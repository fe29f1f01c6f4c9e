"""A signed envelope, and the one that asks for a range of blocks."""

from typing import Any, NamedTuple

from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2
from google.protobuf.message import DecodeError

from eovkit.ledger.errors import InputError
from eovkit.ledger.state import MAX_BLOCK
from eovkit.ledger.transaction import Signature
from eovkit.wire.envelopes import Defective, open_envelope
from eovkit.wire.proposals import new_header
from eovkit.wire.signing import SigningIdentity

DELIVER_SEEK_INFO = 5


class Opened(NamedTuple):
    signed: Signature
    header: Any
    data: bytes


def opened_envelope(message: bytes) -> Opened:
    try:
        envelope, payload, header = open_envelope(message)
        creator = common_pb2.SignatureHeader.FromString(payload.header.signature_header).creator
    except Defective as found:
        raise InputError(f"the envelope is malformed: {found.defect.reason}") from None
    except DecodeError:
        raise InputError("the envelope's signature header does not parse") from None
    return Opened(Signature(creator, envelope.payload, envelope.signature), header, payload.data)


def signed_envelope(signer: SigningIdentity, kind: int, channel: str, data: bytes) -> bytes:
    payload = common_pb2.Payload(header=new_header(signer, kind, channel)[0], data=data).SerializeToString()
    return bytes(common_pb2.Envelope(payload=payload, signature=signer.sign(payload)).SerializeToString())


def seek(signer: SigningIdentity, channel: str, first: int, last: int | None = MAX_BLOCK) -> bytes:
    """A `last` of None is the newest block at the time."""
    stop: dict[str, Any] = {"newest": {}} if last is None else {"specified": {"number": last}}
    info = ab_pb2.SeekInfo(start={"specified": {"number": first}}, stop=stop)
    return signed_envelope(signer, DELIVER_SEEK_INFO, channel, info.SerializeToString())


def status_name(status: int) -> str:
    return next((name for name, number in common_pb2.Status.items() if number == status), str(status))


def number_at(position: Any, height: int) -> int | None:
    """The block that a SeekPosition names, if it names one."""
    numbers = {"oldest": 0, "newest": height - 1, "next_commit": height, "specified": position.specified.number}
    return numbers.get(position.WhichOneof("Type"))
