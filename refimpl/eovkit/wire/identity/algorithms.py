"""The keys and signature algorithms that Go knows. `cryptography` does the arithmetic and none of the parsing."""

import re
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from eovkit.wire.der import INTEGER, NULL, SEQUENCE, FieldReader, Reader, object_id


class RsaKey(NamedTuple):
    """Any positive numbers parse. Whether they make a key is asked only when it is used."""

    modulus: int
    exponent: int


PublicKey: TypeAlias = ec.EllipticCurvePublicKey | ed25519.Ed25519PublicKey | RsaKey

_ECDSA, _ED25519 = object_id("1.2.840.10045.2.1"), object_id("1.3.101.112")
_RSA, _DSA = object_id("1.2.840.113549.1.1.1"), object_id("1.2.840.10040.4.1")
_PSS, _MGF1 = object_id("1.2.840.113549.1.1.10"), object_id("1.2.840.113549.1.1.8")
_CURVES = {
    object_id("1.3.132.0.33"): ec.SECP224R1(),
    object_id("1.2.840.10045.3.1.7"): ec.SECP256R1(),
    object_id("1.3.132.0.34"): ec.SECP384R1(),
    object_id("1.3.132.0.35"): ec.SECP521R1(),
}
_PSS_DIGESTS = {
    object_id("2.16.840.1.101.3.4.2.1"): hashes.SHA256(),
    object_id("2.16.840.1.101.3.4.2.2"): hashes.SHA384(),
    object_id("2.16.840.1.101.3.4.2.3"): hashes.SHA512(),
}
_SCHEMES = {
    object_id("1.2.840.10045.4.1"): ("ecdsa", hashes.SHA1()),
    object_id("1.2.840.10045.4.3.2"): ("ecdsa", hashes.SHA256()),
    object_id("1.2.840.10045.4.3.3"): ("ecdsa", hashes.SHA384()),
    object_id("1.2.840.10045.4.3.4"): ("ecdsa", hashes.SHA512()),
    object_id("1.3.14.3.2.29"): ("rsa", hashes.SHA1()),
    object_id("1.2.840.113549.1.1.5"): ("rsa", hashes.SHA1()),
    object_id("1.2.840.113549.1.1.11"): ("rsa", hashes.SHA256()),
    object_id("1.2.840.113549.1.1.12"): ("rsa", hashes.SHA384()),
    object_id("1.2.840.113549.1.1.13"): ("rsa", hashes.SHA512()),
}


class Algorithm(NamedTuple):
    identifier: bytes
    parameters: bytes
    """One whole element, or nothing."""


def read_algorithm(parts: Reader) -> Algorithm:
    return Algorithm(parts.object_id(), parts.whole() if parts else b"")


def read_public_key(parts: Reader) -> PublicKey | None:
    """From a SubjectPublicKeyInfo. None is a kind of key that Fabric cannot import."""
    (kind, parameters), key = read_algorithm(parts.inside()), parts.aligned_bits()
    if kind == _ECDSA:
        if not (curve := _CURVES.get(Reader(parameters).object_id())):
            raise ValueError("its key is on a curve other than P-224, P-256, P-384 and P-521")
        if not key.startswith(b"\4"):
            raise ValueError("its key is not an uncompressed point")
        return ec.EllipticCurvePublicKey.from_encoded_point(curve, key)
    if kind == _ED25519:
        if parameters:
            raise ValueError("its Ed25519 key has parameters")
        return ed25519.Ed25519PublicKey.from_public_bytes(key)
    if kind == _RSA:
        numbers = Reader(key).inside()
        if min(found := RsaKey(numbers.integer(), numbers.int64())) <= 0 or parameters != NULL:
            raise ValueError("its RSA key is malformed")
        return found
    if kind == _DSA:
        group = Reader(parameters).inside()
        if min(Reader(key).integer(), group.integer(), group.integer(), group.integer()) <= 0:
            raise ValueError("its DSA key is malformed")
    return None


class Seal(NamedTuple):
    """The signed part of a certificate or revocation list, and its issuer's signature."""

    message: bytes
    signature: bytes
    scheme: str
    digest: hashes.HashAlgorithm | None

    @staticmethod
    def of(message: bytes, algorithm: Algorithm, signature: bytes) -> "Seal":
        """An algorithm that Go does not know still parses, and is made by no key."""
        if algorithm == (_ED25519, b""):
            return Seal(message, signature, "ed25519", None)
        if algorithm.identifier == _PSS:
            return Seal(message, signature, "pss", pss_digest(algorithm.parameters))
        return Seal(message, signature, *_SCHEMES.get(algorithm.identifier, ("unknown", None)))

    def is_by(self, key: PublicKey | None) -> bool:
        message, signature, scheme, digest = self
        try:
            if scheme == "ecdsa" and digest and isinstance(key, ec.EllipticCurvePublicKey):
                key.verify(signature, message, ec.ECDSA(digest))
            elif scheme == "ed25519" and isinstance(key, ed25519.Ed25519PublicKey):
                key.verify(signature, message)
            elif scheme in ("rsa", "pss") and digest and isinstance(key, RsaKey) and suits(key, signature):
                pss = padding.PSS(padding.MGF1(digest), digest.digest_size)
                usable = rsa.RSAPublicNumbers(key.exponent, key.modulus).public_key()
                usable.verify(signature, message, pss if scheme == "pss" else padding.PKCS1v15(), digest)
            else:
                return False
        except (InvalidSignature, ValueError):
            return False
        return True


def suits(key: RsaKey, signature: bytes) -> bool:
    bits = key.modulus.bit_length()
    return bits >= 1024 and key.exponent < 2**31 and len(signature) == (bits + 7) // 8


def pss_digest(parameters: bytes) -> hashes.HashAlgorithm | None:
    """Go takes only the parameters that use one hash throughout, and a salt of its size."""
    with suppress(ValueError):
        fields = FieldReader(parameters).inside()
        message = read_algorithm(fields.inside()) if fields.unwrap(0, SEQUENCE) else None
        mask = read_algorithm(fields.inside()) if fields.unwrap(1, SEQUENCE) else None
        salt = fields.int64() if fields.unwrap(2, INTEGER) else None
        trailer = fields.int64() if fields.unwrap(3, INTEGER) else 1
        if message and mask and (digest := _PSS_DIGESTS.get(message.identifier)):
            masking = read_algorithm(FieldReader(mask.parameters).inside())
            found = (mask.identifier, masking.identifier, salt, trailer)
            plain = {message.parameters, masking.parameters} <= {b"", NULL}
            return digest if plain and found == (_MGF1, message.identifier, digest.digest_size, 1) else None
    return None


def ecdsa_numbers(signature: bytes) -> tuple[int, int]:
    """R and S. Fabric reads the two integers and ignores whatever follows them."""
    numbers = FieldReader(signature).inside()
    r, s = numbers.integer(), numbers.integer()
    if min(r, s) <= 0:
        raise ValueError("its signature is malformed")
    return r, s


_USUAL_SIGNATURE = re.compile(
    rb"\x30(?:\x44\x02\x20[\x01-\x7f]|\x45\x02\x21\x00[\x80-\xff]).{31}\x02\x20[\x01-\x7e].{31}", re.DOTALL
)
"""Plain DER of an R of 32 bytes, and an S below `_USUAL_S`. Nearly every signature on P-256 is such."""
_USUAL_S = 0x7F << 248


def low_s_signature(signature: bytes, half_order: int) -> bytes:
    """A member's signature in plain DER. Raises ValueError if Fabric would refuse its form."""
    if half_order >= _USUAL_S and _USUAL_SIGNATURE.fullmatch(signature):
        return signature
    try:
        # The rest are mostly plain too, and this reader is the faster.
        r, s = decode_dss_signature(signature)
    except ValueError:
        r, s = ecdsa_numbers(signature)
        signature = encode_dss_signature(r, s)
    if r <= 0 or not 0 < s <= half_order:
        raise ValueError("S is high")
    return signature
