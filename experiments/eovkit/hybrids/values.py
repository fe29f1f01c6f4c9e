"""What every design's nodes and clients exchange, and how a client waits for a status."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from queue import Empty, SimpleQueue
from threading import Lock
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


MAX_SECONDS = 60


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


class Waiters:
    """The clients that wait at a node for their transactions."""

    def __init__(self, stored: Callable[[str], Status | None]) -> None:
        self._stored, self._lock = stored, Lock()
        self._waiting: dict[str, list[SimpleQueue[Status]]] = {}

    def query(self, tx_id: str, seconds: float) -> Status:
        """It is PENDING if the node has not decided it within that time, or has never heard of it."""
        # Waiting starts before the look-up, or a commit between the two would be missed.
        with self._lock:
            self._waiting.setdefault(tx_id, []).append(inbox := SimpleQueue[Status]())
        try:
            with suppress(Empty):
                return self._stored(tx_id) or inbox.get(timeout=min(max(seconds, 0), MAX_SECONDS))
            return Status(tx_id)
        finally:
            with self._lock:
                self._waiting[tx_id].remove(inbox)
                if not self._waiting[tx_id]:
                    del self._waiting[tx_id]

    def announce(self, statuses: Iterable[Status]) -> None:
        """Call it once they are stored."""
        with self._lock:
            for status in statuses:
                for inbox in self._waiting.get(status.id, ()):
                    inbox.put(status)
