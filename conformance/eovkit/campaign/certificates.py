"""Certificates and revocation lists put together from raw parts, so that any part can be odd."""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from random import Random
from typing import NamedTuple, TypeAlias

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from eovkit.wire.der import (
    BIT_STRING,
    BOOLEAN,
    CONSTRUCTED,
    GENERALIZED_TIME,
    NULL,
    OBJECT_ID,
    OCTET_STRING,
    SEQUENCE,
    SET,
    UTC_TIME,
    UTF8,
    Reader,
    der,
    der_integer,
    object_id,
)

PrivateKey: TypeAlias = ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey

TRUE = der(BOOLEAN, b"\xff")
START, END = der(UTC_TIME, b"200101000000Z"), der(GENERALIZED_TIME, b"21000101000000Z")
COMMON_NAME, UNIT = "2.5.4.3", "2.5.4.11"

_DIGESTS = {
    one.name: one for one in (hashes.SHA1(), hashes.SHA224(), hashes.SHA256(), hashes.SHA384(), hashes.SHA512())
}
_ECDSA_ARCS = {"sha1": "1", "sha224": "3.1", "sha256": "3.2", "sha384": "3.3", "sha512": "3.4"}
_RSA_ARCS = {"sha1": "5", "sha224": "14", "sha256": "11", "sha384": "12", "sha512": "13"}


def sequence(*parts: bytes) -> bytes:
    return der(SEQUENCE, b"".join(parts))


@cache
def oid(dotted: str) -> bytes:
    return der(OBJECT_ID, object_id(dotted))


def bit_string(content: bytes) -> bytes:
    return der(BIT_STRING, b"\0" + content)


def attribute(kind: str, value: bytes, tag: int = UTF8) -> bytes:
    return sequence(oid(kind), der(tag, value))


def name_of(*attributes: bytes) -> bytes:
    return sequence(*(der(SET, one) for one in attributes))


def extension(kind: int | str, value: bytes, critical: bool = False) -> bytes:
    """A number stands for one of X.509's own extensions."""
    dotted = kind if isinstance(kind, str) else f"2.5.29.{kind}"
    return sequence(oid(dotted), TRUE * critical, der(OCTET_STRING, value))


def pem_of(encoded: bytes, label: bytes = b"CERTIFICATE", width: int = 64) -> bytes:
    text = b64encode(encoded)
    lines = b"".join(text[start : start + width] + b"\n" for start in range(0, len(text), width))
    return b"-----BEGIN %s-----\n%s-----END %s-----\n" % (label, lines, label)


def elements_in(content: bytes) -> list[bytes]:
    reader, elements = Reader(content), []
    while reader:
        elements.append(reader.whole())
    return elements


def with_one_changed(element: bytes, change: Callable[[int, bytes], bytes], random: Random) -> bytes:
    """Picks an element at any depth, and puts in its place what `change` makes of its tag and content."""
    tag, content = Reader(element).any()
    parts = []
    if tag & 0x20 or tag == OCTET_STRING:
        with suppress(ValueError):
            parts = elements_in(content)
    if not parts or random.random() < 0.15:
        return change(tag, content)
    [index] = random.choices(range(len(parts)), [len(part) + 20 for part in parts])
    parts[index] = with_one_changed(parts[index], change, random)
    return der(tag, b"".join(parts))


def new_key(random: Random, curve: ec.EllipticCurve | None = None) -> ec.EllipticCurvePrivateKey:
    curve = curve or ec.SECP256R1()
    return ec.derive_private_key(random.randrange(1, curve.group_order), curve)


@cache
def rsa_key() -> rsa.RSAPrivateKey:
    """Of two well-known primes, since a search for seeded ones is slow."""
    p, q, e = 2**607 - 1, 2**521 - 1, 65537
    d = pow(e, -1, (p - 1) * (q - 1))
    public = rsa.RSAPublicNumbers(e, p * q)
    return rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), public).private_key()


def algorithm_of(key: PrivateKey, digest: str, parameters: bytes = b"") -> bytes:
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return sequence(oid(f"1.2.840.10045.4.{_ECDSA_ARCS[digest]}"), parameters)
    if isinstance(key, rsa.RSAPrivateKey):
        return sequence(oid(f"1.2.840.113549.1.1.{_RSA_ARCS[digest]}"), parameters or NULL)
    return sequence(oid("1.3.101.112"), parameters)


def signature_by(key: PrivateKey, message: bytes, digest: str = "sha256") -> bytes:
    """The same on every run. An ECDSA signature's S is high as often as low."""
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return key.sign(message, ec.ECDSA(_DIGESTS[digest], deterministic_signing=True))
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(message, padding.PKCS1v15(), _DIGESTS[digest])
    return key.sign(message)


def member_signature(key: PrivateKey, message: bytes) -> bytes:
    signature = signature_by(key, message)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        return signature
    r, s = decode_dss_signature(signature)
    return encode_dss_signature(r, min(s, key.curve.group_order - s))


class Issuer(NamedTuple):
    name: bytes
    key: PrivateKey

    def seal(self, signed_part: bytes, algorithm: bytes, digest: str = "sha256") -> bytes:
        """A whole certificate or revocation list."""
        return sequence(signed_part, algorithm, bit_string(signature_by(self.key, signed_part, digest)))


@dataclass
class CertificateDraft:
    """A certificate to be. Its fields of bytes are DER, and left alone they make a plain one."""

    issuer: Issuer
    subject: bytes
    key: PrivateKey
    serial: bytes
    version: bytes = der(CONSTRUCTED, der_integer(2))
    validity: bytes = START + END
    digest: str = "sha256"
    algorithm: bytes = b""
    public_key: bytes = b""
    unique_ids: bytes = b""
    extensions: list[bytes] = field(default_factory=list)
    tail: bytes = b""

    def plain_public_key(self) -> bytes:
        return self.key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)

    def encoded(self, change: Callable[[bytes], bytes] = bytes) -> bytes:
        """`change` has the last word on the part that the issuer signs."""
        algorithm = self.algorithm or algorithm_of(self.issuer.key, self.digest)
        signed_part = sequence(
            self.version + self.serial + algorithm + self.issuer.name + sequence(self.validity) + self.subject,
            self.public_key or self.plain_public_key(),
            self.unique_ids,
            der(CONSTRUCTED + 3, sequence(*self.extensions)) if self.extensions else b"",
            self.tail,
        )
        return self.issuer.seal(change(signed_part), algorithm, self.digest)

    def pem(self) -> bytes:
        return pem_of(self.encoded())

    def as_issuer(self) -> Issuer:
        return Issuer(self.subject, self.key)
