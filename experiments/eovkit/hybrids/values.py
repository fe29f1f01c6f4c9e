"""What every design's nodes and clients exchange."""

from hashlib import sha256
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct

from eovkit.hybrids.rpc import Refused

T = TypeVar("T")

VALID, PENDING = "VALID", "PENDING"

MAX_TRANSACTION_BYTES = 500_000
"""Kafka and CometBFT take messages of about 1 MB."""


class Row(Struct, frozen=True):
    value: str | None = None
    version: int | str = 0
    """A timestamp, the id of the writer, or the block as of which it was read."""


class Status(Struct, frozen=True):
    id: str
    code: str = PENDING
    position: tuple[int, int] = (0, 0)
    """Its block, and its place there."""


class Signed(Struct, frozen=True):
    body: str
    user: str
    signature: str

    @property
    def id(self) -> str:
        return sha256(f"{self.user} {self.body}".encode()).hexdigest()

    @property
    def encoded(self) -> bytes:
        return msgspec.json.encode(self)

    def unchecked(self, kind: type[T]) -> T:
        return decoded(self.body.encode(), kind)

    def checked(self, kind: type[T]) -> T:
        if len(self.encoded) > MAX_TRANSACTION_BYTES:
            raise Refused("TOO_LARGE", f"a transaction has at most {MAX_TRANSACTION_BYTES:,} bytes")
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.user))
            key.verify(bytes.fromhex(self.signature), self.body.encode())
        except (InvalidSignature, ValueError):
            raise Refused("BAD_SIGNATURE") from None
        return self.unchecked(kind)


def decoded(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refused("MALFORMED", str(error)) from None


class User:
    """Is known by its public key."""

    def __init__(self) -> None:
        self._key = Ed25519PrivateKey.generate()
        self.name = self._key.public_key().public_bytes_raw().hex()

    def sign(self, content: object) -> Signed:
        body = msgspec.json.encode(content)
        return Signed(body.decode(), self.name, self._key.sign(body).hex())
