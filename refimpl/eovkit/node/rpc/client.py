"""The calling side of gRPC: an application's client, and a node's links to other nodes."""

import json
import re
import ssl
import sys
from bisect import bisect_left
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import grpc
from cryptography.hazmat.primitives.hashes import SHA256
from fabric_protos.gateway import gateway_pb2
from fabric_protos.orderer import ab_pb2
from msgspec import Struct, msgpack

from eovkit.contracts.stub import as_bytes
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.node import rpc
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.access import signed_request
from eovkit.node.rpc.server import TlsFiles
from eovkit.node.rpc.tunnel import Tunnel
from eovkit.node.settings import (
    Address,
    convert_fields,
    load_identity,
    read_certificates,
    read_pem,
    require_tls_pair,
)
from eovkit.storage.text import read_text
from eovkit.wire.blocks import RawBlock, block_from_message
from eovkit.wire.blocks.files import MAX_BLOCK_BYTES
from eovkit.wire.envelopes import open_action, open_envelope
from eovkit.wire.envelopes.requests import action_in, seek, signed_proposal, status_name
from eovkit.wire.identity.signing import SigningIdentity

_TURNED_AWAY = ("ABORTED", "FAILED_PRECONDITION", "INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED")
_ENDORSING_MARGIN_SECONDS = 2
"""A peer that gives a contract as long as the client waits must still be heard to say so."""


CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", MAX_BLOCK_BYTES),
    # By default gRPC waits up to two minutes before it tries a node again.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
)
_UNREACHABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_NEEDS_ED25519 = re.compile("NO_COMMON_SIGNATURE_ALGORITHMS|ALERT_HANDSHAKE_FAILURE")
_TURNED_DOWN = re.compile("failed to connect.*(Socket closed|reset by peer|Broken pipe|Unwrap failed|ALERT)")
_DELIVER_HINTS = {
    "NOT_FOUND": "It has not joined that channel, or does not hold those blocks.",
    "FORBIDDEN": "The identity is no reader of the channel, or its certificate has expired.",
    "BAD_REQUEST": "Its log says why. One cause is a clock that is more than 15 minutes from the peer's.",
}


class Connection(Struct, frozen=True):
    """connection.json."""

    channel: str
    msp_id: str
    endpoint: Address
    tls_ca: Path
    certificate: Path
    private_key: Path
    server_name: str | None = None
    """The name in the peer's TLS certificate, if that is not the endpoint's."""
    tls_certificate: Path | None = None
    tls_private_key: Path | None = None
    """The client's own, for a peer that demands mutual TLS."""

    def __post_init__(self) -> None:
        require_tls_pair(self.tls_certificate, self.tls_private_key)


def load_connection(path: Path, **changes: str | None) -> Connection:
    """From the file, or from the folder of a network."""
    path = path / "connection.json" if path.is_dir() else path
    try:
        fields = json.loads(read_text(path))
        return convert_fields(path, fields | {name: value for name, value in changes.items() if value}, Connection)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def client_tls(authority: Path, certificate: Path | None, key: Path | None) -> tuple[Any, bytes]:
    """gRPC's credentials, and the hash of the caller's own certificate if it shows one."""
    digest, own = b"", []
    if certificate and key:
        digest = load_identity("", certificate, key).certificate.fingerprint(SHA256())
        own = [read_pem(key), read_certificates(certificate)]
    return grpc.ssl_channel_credentials(read_certificates(authority), *own), digest


class Endorsed(NamedTuple):
    tx_id: str
    result: bytes
    envelope: Any


class Status(NamedTuple):
    code: Code
    block: int


class InDoubt(Refusal):
    def __init__(self, tx_id: str, cause: Refusal) -> None:
        message = (
            f"transaction {tx_id} has no status, and may yet commit. Look for it before calling again. {cause}"
        )
        super().__init__(cause.status, message)
        self.tx_id = tx_id


class Client:
    """A small client of the Gateway and Deliver services: ours, or Fabric's."""

    def __init__(self, connection: Connection, seconds: float = 30) -> None:
        """`seconds` is the deadline of each call."""
        self.address, self.channel, self.seconds = connection.endpoint, connection.channel, seconds
        self.identity = load_identity(connection.msp_id, connection.certificate, connection.private_key)
        name = [("grpc.ssl_target_name_override", connection.server_name)] if connection.server_name else []
        credentials, self._tls_hash = client_tls(
            connection.tls_ca, connection.tls_certificate, connection.tls_private_key
        )
        self.link = grpc.secure_channel(f"dns:///{self.address}", credentials, [*CHANNEL_OPTIONS, *name])
        self._connection = connection
        self._tunnel: Tunnel | None = None

    def close(self) -> None:
        self.link.close()
        if self._tunnel:
            self._tunnel.close()
            self._tunnel = None

    def _use_tunnel(self) -> None:
        connection, context = self._connection, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["h2"])
        context.load_verify_locations(connection.tls_ca)
        if connection.tls_certificate:
            context.load_cert_chain(connection.tls_certificate, connection.tls_private_key)
        self.close()
        self._tunnel = Tunnel(self.address, connection.server_name, context)
        self.link = grpc.insecure_channel(f"unix:{self._tunnel.path}", CHANNEL_OPTIONS)

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            refusal = refusal_from(error, self.address)
            failure = self._tunnel and self._tunnel.failure
            details = f"{self.address}: failed to connect: {failure}" if failure else str(refusal)
            raise Refusal(refusal.status, details + tls_hint(details, bool(self._tls_hash))) from None

    def call(self, method: str, request: Any, seconds: float | None = None) -> bytes:
        data = request if isinstance(request, bytes) else request.SerializeToString()
        with self._refusals():
            return bytes(self.link.unary_unary(method)(data, timeout=seconds or self.seconds))

    def _proposal(
        self, contract: str, arguments: Sequence[str | bytes], transient: Mapping[str, bytes]
    ) -> dict[str, Any]:
        proposal, tx_id = signed_proposal(
            self.identity, self.channel, contract, [*map(as_bytes, arguments)], transient
        )
        return {"transaction_id": tx_id, "channel_id": self.channel, "proposed_transaction": proposal}

    def evaluate(
        self,
        contract: str,
        *arguments: str | bytes,
        organisations: Sequence[str] = (),
        transient: Mapping[str, bytes] | None = None,
    ) -> bytes:
        fields = self._proposal(contract, arguments, transient or {})
        request = gateway_pb2.EvaluateRequest(**fields, target_organizations=organisations)
        reply = self.call(rpc.EVALUATE, request, self.seconds + _ENDORSING_MARGIN_SECONDS)
        return bytes(gateway_pb2.EvaluateResponse.FromString(reply).result.payload)

    def endorse(
        self,
        contract: str,
        *arguments: str | bytes,
        organisations: Sequence[str] = (),
        transient: Mapping[str, bytes] | None = None,
    ) -> Endorsed:
        fields = self._proposal(contract, arguments, transient or {})
        request = gateway_pb2.EndorseRequest(**fields, endorsing_organizations=organisations)
        reply = self.call(rpc.ENDORSE, request, self.seconds + _ENDORSING_MARGIN_SECONDS)
        envelope = gateway_pb2.EndorseResponse.FromString(reply).prepared_transaction
        envelope.signature = self.identity.sign(envelope.payload)
        action, _ = open_action(open_envelope(envelope.SerializeToString())[1])
        return Endorsed(
            fields["transaction_id"], action_in(action.proposal_response_payload).response.payload, envelope
        )

    def submit(self, endorsed: Endorsed) -> None:
        request = gateway_pb2.SubmitRequest(
            transaction_id=endorsed.tx_id, channel_id=self.channel, prepared_transaction=endorsed.envelope
        )
        self.call(rpc.SUBMIT, request)

    def status(self, tx_id: str) -> Status:
        request = gateway_pb2.CommitStatusRequest(
            transaction_id=tx_id, channel_id=self.channel, identity=self.identity.serialized
        ).SerializeToString()
        signed = gateway_pb2.SignedCommitStatusRequest(request=request, signature=self.identity.sign(request))
        response = gateway_pb2.CommitStatusResponse.FromString(self.call(rpc.COMMIT_STATUS, signed))
        return Status(Code(response.result), response.block_number)

    def commit(self, endorsed: Endorsed) -> Status:
        """Once the envelope may have left, a failure says nothing of the transaction's fate."""
        submitted = False
        try:
            self.submit(endorsed)
            submitted = True
            return self.status(endorsed.tx_id)
        except Refusal as refusal:
            if submitted or refusal.status not in _TURNED_AWAY:
                raise InDoubt(endorsed.tx_id, refusal) from None
            raise

    def blocks(self, first: int | None = None, last: int | None = None) -> Iterator[RawBlock]:
        """By default, from the first block that the peer holds up to the newest now."""
        try:
            yield from self._deliver(self._first_block() if first is None else first, last)
        except Refusal as refusal:
            if self._tunnel or not _NEEDS_ED25519.search(str(refusal)):
                raise
            self._use_tunnel()
            yield from self.blocks(first, last)

    def _first_block(self) -> int:
        """A peer that joined from a snapshot holds no block up to it, and Deliver does not say where that was."""
        if self._held(0) is not None:
            return 0
        if (newest := self._held(None)) is None:
            why = "It has not joined that channel, or has joined from a snapshot and committed no block since."
            raise Refusal("NOT_FOUND", f"{self.address}: answers NOT_FOUND for any block of {self.channel}. {why}")
        return bisect_left(range(min(newest, sys.maxsize)), True, key=lambda at: self._held(at) is not None)

    def _held(self, number: int | None) -> int | None:
        """The number of that block, or of the newest, if the peer serves it."""
        try:
            with closing(self._deliver(number, number)) as blocks:
                return next((block.number for block in blocks), None)
        except Refusal as refusal:
            if refusal.status != "NOT_FOUND":
                raise
            return None

    def _deliver(self, first: int | None, last: int | None) -> Generator[RawBlock, None, None]:
        with self._refusals():
            request = seek(self.identity, self.channel, first, last, self._tls_hash)
            for reply in self.link.unary_stream(rpc.DELIVER)(request):
                response = ab_pb2.DeliverResponse.FromString(reply)
                if response.HasField("block"):
                    yield block_from_message(response.block.SerializeToString())
                elif (status := status_name(response.status)) == "SUCCESS":
                    return
                else:
                    answer = f"{self.address}: answers {status} to a request for blocks of {self.channel}"
                    raise Refusal(status, f"{answer}. {_DELIVER_HINTS.get(status, '')}".strip())
        raise Refusal("UNAVAILABLE", f"{self.address}: broke off its blocks of {self.channel}, with no status")

    def ask(self, method: str, body: object, kind: Any, seconds: float | None = None) -> Any:
        """Call one of our own methods."""
        return msgpack.decode(
            self.call(method, signed_request(self.identity, method, self.channel, body), seconds), type=kind
        )


def tls_hint(details: str, is_mutual: bool) -> str:
    """A peer that turns a client's certificate down just hangs up, and gRPC then says little."""
    if not _TURNED_DOWN.search(details):
        return ""
    if is_mutual:
        return ". The peer may not trust the authority that issued `tls_certificate`."
    return ". If the peer demands mutual TLS, add `tls_certificate` and `tls_private_key` to the connection file."


def refusal_from(error: Any, address: str) -> Refusal:
    if error.code() in _UNREACHABLE:
        return Refusal(error.code().name, f"{address}: {error.details()}")
    return Refusal(error.code().name, error.details() or "")


class Links:
    """A node's connections to other nodes, over mutual TLS."""

    def __init__(self, tls: TlsFiles, identity: SigningIdentity, overrides: Mapping[str, str]) -> None:
        self.identity, self.overrides = identity, overrides
        self._credentials = grpc.ssl_channel_credentials(tls.trusted, tls.private_key, tls.certificate)
        self._channels: dict[str, Any] = {}

    def _to(self, address: str) -> Any:
        if address not in self._channels:
            target = f"dns:///{self.overrides.get(address, address)}"
            self._channels[address] = grpc.aio.secure_channel(target, self._credentials, CHANNEL_OPTIONS)
        return self._channels[address]

    async def call(self, address: str, method: str, request: bytes, seconds: float) -> bytes:
        try:
            reply: bytes = await self._to(address).unary_unary(method)(request, timeout=seconds)
        except grpc.aio.AioRpcError as error:
            raise refusal_from(error, address) from None
        return reply

    async def stream(
        self, address: str, method: str, request: bytes, seconds: float | None = None
    ) -> AsyncGenerator[bytes, None]:
        """One request, and its replies. On the wire, that is also a whole dialogue."""
        call = self._to(address).unary_stream(method)(request, timeout=seconds)
        try:
            while (reply := await call.read()) is not grpc.aio.EOF:
                yield reply
        except grpc.aio.AioRpcError as error:
            raise refusal_from(error, address) from None
        finally:
            call.cancel()

    async def ask(self, address: str, method: str, channel: str, body: object, kind: Any, seconds: float) -> Any:
        """Call one of our own methods, whose reply is of this kind."""
        reply = await self.call(address, method, signed_request(self.identity, method, channel, body), seconds)
        try:
            return msgpack.decode(reply, type=kind)
        except ValueError as error:
            raise Refusal("INTERNAL", f"{address}: its reply does not parse: {error}") from None
