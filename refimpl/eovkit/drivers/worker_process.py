"""What a worker does, and how it is asked. It imports little, so that it is quick to start.

A worker knows no configuration. It decodes envelopes, and tries each signature with the key in its signer's
certificate. Whether that signer is a member, and signs with that hash, is left to the rules.
"""

import gc
import socket
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple, TypeAlias

from fabric_protos.msp import identities_pb2
from google.protobuf.message import DecodeError
from msgspec import msgpack
from msgspec.structs import force_setattr

from eovkit.ledger.transaction import Signature, Transaction
from eovkit.wire.envelopes import decode_transaction
from eovkit.wire.identity.certificates import Certificate
from eovkit.wire.identity.keys import SignerKey, Verified
from eovkit.wire.protobuf import unmarshal

Question: TypeAlias = tuple[str, Sequence[bytes]]
"""A channel, and some envelopes of a block after its genesis."""


class Answer(NamedTuple):
    transactions: list[Transaction]
    """With their signers left empty, since a few long certificates come again and again."""
    signers: list[tuple[bytes, bytes]]
    """Each once, with its key."""
    signatures: list[tuple[int, bool]]
    """For each in turn, the place of its signer, and whether it is good for that key."""


MAX_SIGNED_BYTES = 2**24
"""More is not sent back. Each endorsement has a copy of the response, so an answer can dwarf its question."""

_LENGTH_BYTES = 8
_decode_question, _decode_answer = msgpack.Decoder(Question).decode, msgpack.Decoder(Answer | None).decode


def serve(descriptor: int) -> None:
    """Answer until the parent's end of the socket closes, as it does however the parent ends."""
    link = Link(socket.socket(fileno=descriptor))
    gc.freeze()
    while True:
        link.send(answer_to(*_decode_question(link.receive())))


def answer_to(channel: str, envelopes: Sequence[bytes]) -> Answer | None:
    transactions = [decode_transaction(envelope, channel) for envelope in envelopes]
    if sum([len(signed.message) for one in transactions for signed in one.endorsements]) > MAX_SIGNED_BYTES:
        return None
    places, signatures = dict[bytes, int](), []
    for signed in signatures_in(transactions):
        key = key_of(signed.signer)
        is_good = key is not None and key.verifies(signed.message, signed.signature)
        signatures.append((places.setdefault(signed.signer, len(places)), is_good))
        force_setattr(signed, "signer", b"")
    signers = [(signer, key.encoded if (key := key_of(signer)) else b"") for signer in places]
    return Answer(transactions, signers, signatures)


def ask(link: "Link", question: Question) -> list[Transaction] | None:
    """In the parent. The signatures that were found good come back marked as `Verified`."""
    link.send(question)
    if not (answer := _decode_answer(link.receive())):
        return None
    transactions, signers, signatures = answer
    for signed, (place, is_good) in zip(signatures_in(transactions), signatures, strict=True):
        signer, key = signers[place]
        force_setattr(signed, "signer", signer)  # nobody else has seen it yet
        if is_good:
            verified = Verified(signed.signature)
            verified.key, verified.message = key, signed.message
            force_setattr(signed, "signature", verified)
    return transactions


def signatures_in(transactions: Sequence[Transaction]) -> Iterator[Signature]:
    for transaction in transactions:
        if transaction.creator:
            yield transaction.creator
            yield from transaction.endorsements


@lru_cache(maxsize=4096)
def key_of(signer: bytes) -> SignerKey | None:
    try:
        pem = unmarshal(identities_pb2.SerializedIdentity, signer).id_bytes
        return SignerKey(Certificate.from_pem(pem), sha256)
    except (DecodeError, ValueError):
        return None


class Link:
    """Messages over a socket, in few system calls: after each, a thread queues for the interpreter's lock."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._encoder, self._outgoing = connection, msgpack.Encoder(), bytearray()
        connection.setblocking(True)

    def send(self, message: Question | Answer | None) -> None:
        self._encoder.encode_into(message, self._outgoing, _LENGTH_BYTES)
        self._outgoing[:_LENGTH_BYTES] = (len(self._outgoing) - _LENGTH_BYTES).to_bytes(_LENGTH_BYTES)
        self._connection.sendall(self._outgoing)

    def receive(self) -> bytes:
        """Raises EOFError if the other end has gone."""
        return self._read(int.from_bytes(self._read(_LENGTH_BYTES)))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self._connection.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError("it has ended")
            data += more
        return data
