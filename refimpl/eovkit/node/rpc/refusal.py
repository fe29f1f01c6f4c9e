"""Why a request was not served: a gRPC status, as an exception."""

from collections.abc import Sequence
from typing import NamedTuple

from fabric_protos.gateway import gateway_pb2
from grpc import StatusCode

from eovkit.ledger.errors import EovkitError
from eovkit.wire.encoding import bytes_field, varint

_MAX_TEXT = 1500
"""A status travels in HTTP headers, which clients limit to 8 KiB."""


class Detail(NamedTuple):
    """What one endorser or orderer answered."""

    address: str
    msp_id: str
    message: str


class Refusal(EovkitError):
    def __init__(self, status: str, message: str, details: Sequence[Detail] = ()) -> None:
        """`status` is the name of a gRPC status code."""
        super().__init__(message)
        self.status, self.details = status, details

    @property
    def text(self) -> str:
        return clipped(str(self), _MAX_TEXT // 2)

    def trailers(self) -> list[tuple[str, bytes]]:
        """A google.rpc.Status with a gateway.ErrorDetail for each detail, as Fabric's clients read it."""
        status = b"\x08" + varint(StatusCode[self.status].value[0]) + bytes_field(2, self.text.encode())
        for address, msp_id, message in self.details[:8]:
            message = clipped(message, _MAX_TEXT // len(self.details[:8]))
            detail = gateway_pb2.ErrorDetail(address=address, msp_id=msp_id, message=message).SerializeToString()
            status += bytes_field(
                3, bytes_field(1, b"type.googleapis.com/gateway.ErrorDetail") + bytes_field(2, detail)
            )
        return [("grpc-status-details-bin", status)] if self.details else []


def clipped(text: str, size: int) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")
