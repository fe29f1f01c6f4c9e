"""Revocation lists, read as Go's older x509.ParseCRL reads them, which is the one that Fabric calls."""

from collections.abc import Callable, Mapping

from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from eovkit.wire.der import (
    BIT_STRING,
    BOOLEAN,
    CONSTRUCTED,
    GENERALIZED_TIME,
    IMPLICIT,
    INTEGER,
    OBJECT_ID,
    SEQUENCE,
    STRINGS,
    UTC_TIME,
    FieldReader,
    Reader,
)
from eovkit.wire.identity.algorithms import Seal, ecdsa_numbers, read_algorithm
from eovkit.wire.identity.certificates import AUTHORITY_KEY_ID, Certificate, attributes_in, read_extensions
from eovkit.wire.identity.pem import first_block

_LABEL = b"X509 CRL"
_VALUES: Mapping[int, Callable[[Reader], object]] = {
    **dict.fromkeys(STRINGS, Reader.string),
    **dict.fromkeys((UTC_TIME, GENERALIZED_TIME), Reader.time),
    BOOLEAN: Reader.flag,
    INTEGER: Reader.int64,
    BIT_STRING: Reader.bits,
    OBJECT_ID: Reader.object_id,
}
"""A value in the issuer's name may be of any type, and must be sound if it is of one of these."""


class RevocationList:
    """Its version, issuer and dates must parse, and decide nothing."""

    def __init__(self, data: bytes) -> None:
        block = first_block(data) if data.startswith(b"-----BEGIN " + _LABEL) else None
        outer = FieldReader(block.content if block and block.label == _LABEL else data)
        parts = outer.inside()
        outer.end()
        seal = Seal.of(parts.whole(), read_algorithm(parts.inside()), parts.aligned_bits())
        if seal.scheme == "ecdsa":
            seal = seal._replace(signature=encode_dss_signature(*ecdsa_numbers(seal.signature)))
        self.seal = seal

        body = FieldReader(seal.message).inside()
        if body.has(INTEGER):
            body.int64()
        read_algorithm(body.inside())
        for _, value in attributes_in(body):
            next((read for tag, read in _VALUES.items() if value.has(tag)), Reader.any)(value)
        body.time()
        if body.has(UTC_TIME) or body.has(GENERALIZED_TIME):
            body.time()
        self.serials = {serial_in(entry) for entry in FieldReader(body.optional(SEQUENCE)).each()}
        extensions = read_extensions(body.inside()) if body.unwrap(0, SEQUENCE) else []
        self.authority_id = next(
            (key_id_in(one.value) for one in extensions if one.identifier == AUTHORITY_KEY_ID), None
        )
        """None if it names no authority, or in a form that does not parse."""

    def revokes(self, certificate: Certificate, issuer: Certificate) -> bool:
        """Only a list that the certificate's own issuer signed counts."""
        return (
            certificate.serial in self.serials
            and issuer.key_id == self.authority_id
            and self.seal.is_by(issuer.public_key)
        )


def serial_in(entry: FieldReader) -> int:
    serial = entry.integer()
    entry.time()
    read_extensions(FieldReader(entry.optional(SEQUENCE)))
    return serial


def key_id_in(authority: bytes) -> bytes | None:
    """An authority that is named without its key id has the empty one."""
    try:
        fields = FieldReader(authority).inside()
        key_id, _ = fields.optional(IMPLICIT), fields.optional(IMPLICIT + 1)
        return None if fields.has(CONSTRUCTED + 2) else key_id
    except ValueError:
        return None
