"""The application's side of ABCI 2.0 on a socket. Field numbers are from CometBFT 0.38's abci/types.proto."""

from collections import defaultdict
from socketserver import StreamRequestHandler
from typing import Any, Protocol

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from eovkit.hybrids.layout import HOST
from eovkit.hybrids.rpc import Refused, Server
from eovkit.wire.encoding import read_varint, varint

ECHO, FLUSH, INFO, CHECK_TX, COMMIT, PREPARE_PROPOSAL, PROCESS_PROPOSAL, FINALIZE_BLOCK = (
    1,
    2,
    3,
    8,
    11,
    16,
    17,
    20,
)
_ACCEPT, _REJECT = 1, 2


class Application(Protocol):
    def last_block(self) -> tuple[int, bytes]:
        """The height and hash of what is stored. After a restart, CometBFT replays the blocks above it."""

    def check(self, transaction: bytes) -> None:
        """Raises Refused to keep it out of the mempool."""

    def propose(self, transactions: list[bytes]) -> list[bytes]: ...

    def votes_for(self, transactions: list[bytes]) -> bool: ...

    def finalize(self, height: int, transactions: list[bytes]) -> bytes:
        """The hash of the state after the block. Nothing may be stored yet."""

    def commit(self) -> None: ...


def fields_of(message: bytes) -> defaultdict[int, list[Any]]:
    fields = defaultdict(list)
    for one in UnknownFieldSet(Empty.FromString(message)):  # type: ignore[attr-defined]
        fields[one.field_number].append(one.data)
    return fields


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def respond(application: Application, kind: int, request: bytes) -> bytes:
    """To any other kind of request, the empty response is the right one."""
    fields = fields_of(request)
    if kind == INFO:
        height, digest = application.last_block()
        return field(4, height) + field(5, digest if height else b"")
    if kind == CHECK_TX:
        try:
            application.check(b"".join(fields[1]))
        except Refused as refusal:
            return field(1, 1) + field(3, refusal.code.encode())
    if kind == PREPARE_PROPOSAL:
        return b"".join(field(1, transaction) for transaction in application.propose(fields[2]))
    if kind == PROCESS_PROPOSAL:
        return field(1, _ACCEPT if application.votes_for(fields[1]) else _REJECT)
    if kind == FINALIZE_BLOCK:
        return field(2, b"") * len(fields[1]) + field(5, application.finalize(fields[5][0], fields[1]))
    if kind == COMMIT:
        application.commit()
    return request if kind == ECHO else b""


def abci_server(port: int, application: Application) -> Server:
    class Handler(StreamRequestHandler):
        disable_nagle_algorithm = True
        wbufsize = 2**16

        def handle(self) -> None:
            while prefix := self.rfile.read(1):
                while prefix[-1] > 0x7F and (more := self.rfile.read(1)):
                    prefix += more
                ((kind, (request,)),) = fields_of(self.rfile.read(read_varint(prefix, 0)[0])).items()
                # Among the responses, field 1 is taken by exceptions.
                response = field(kind + 1, respond(application, kind, request))
                self.wfile.write(varint(len(response)) + response)
                if kind == FLUSH:
                    self.wfile.flush()

    return Server((HOST, port), Handler)
