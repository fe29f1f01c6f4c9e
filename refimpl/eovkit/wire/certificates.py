"""X.509 chains and signatures, checked as Fabric's MSP and Go's libraries check them."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from eovkit.wire.encoding import BIT_STRING, INTEGER, SEQUENCE, der, read_der

Chain = tuple[x509.Certificate, ...]
"""A certificate, its issuer, and so on up to a root."""

Extension = TypeVar("Extension", bound=x509.ExtensionType)

UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.InvalidVersion)
"""What `cryptography` raises for a certificate or CRL that it cannot take apart."""

# Fabric asks for no usage, which Go takes to mean a server's.
_USAGES = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}


def extension(
    holder: x509.Certificate | x509.CertificateRevocationList, kind: type[Extension]
) -> Extension | None:
    try:
        return holder.extensions.get_extension_for_class(kind).value
    except x509.ExtensionNotFound:
        return None


def is_ca(certificate: x509.Certificate) -> bool:
    constraints = extension(certificate, x509.BasicConstraints)
    return constraints is not None and constraints.ca


def chains_of(
    certificate: x509.Certificate, roots: Sequence[x509.Certificate], intermediates: Sequence[x509.Certificate]
) -> list[Chain]:
    """Every chain to a root that held when the certificate began. So expiry never changes a verdict."""
    moment = certificate.not_valid_before_utc + timedelta(seconds=1)

    def extend(chain: Chain) -> Iterator[Chain]:
        last = chain[-1]
        usages = extension(last, x509.ExtendedKeyUsage)
        if (
            not last.not_valid_before_utc <= moment <= last.not_valid_after_utc
            or (usages is not None and _USAGES.isdisjoint(usages))
            or any(e.critical and isinstance(e.value, x509.UnrecognizedExtension) for e in last.extensions)
        ):
            return
        if last in roots:
            yield chain
            return
        for issuer in dict.fromkeys([*roots, *intermediates]):
            if issuer not in chain and may_issue(issuer, len(chain) - 1) and issued(issuer, last):
                yield from extend((*chain, issuer))

    return list(extend((certificate,)))


def may_issue(issuer: x509.Certificate, authorities_below: int) -> bool:
    constraints, usage = extension(issuer, x509.BasicConstraints), extension(issuer, x509.KeyUsage)
    if constraints is None or not constraints.ca or (usage is not None and not usage.key_cert_sign):
        return False
    return constraints.path_length is None or authorities_below <= constraints.path_length


def issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, *UNREADABLE):
        return False
    return True


def is_revoked(chain: Chain, lists: Sequence[x509.CertificateRevocationList]) -> bool:
    """Whether a list signed by the certificate's own issuer names it."""
    certificate, issuer = chain[:2]
    issuer_id = extension(issuer, x509.SubjectKeyIdentifier)
    return any(
        (authority := extension(revocations, x509.AuthorityKeyIdentifier)) is not None
        and issuer_id is not None
        and authority.key_identifier == issuer_id.digest
        and revocations.get_revoked_certificate_by_serial_number(certificate.serial_number) is not None
        and revocations.is_signature_valid(issuer.public_key())  # type: ignore[arg-type]
        for revocations in lists
    )


def normal_form(chain: Chain) -> bytes:
    """The first certificate's DER, with its issuer's signature turned to low S.

    Anyone can flip S, so without this one certificate could endorse twice.
    """
    certificate, key = chain[0], chain[:2][-1].public_key()
    encoded = certificate.public_bytes(Encoding.DER)
    if not isinstance(key, ec.EllipticCurvePublicKey):
        return encoded
    r, s = decode_dss_signature(certificate.signature)
    signed_part = read_der(SEQUENCE, encoded)[0].removesuffix(der(BIT_STRING, b"\0" + certificate.signature))
    low = encode_dss_signature(r, min(s, key.curve.group_order - s))
    return der(SEQUENCE, signed_part + der(BIT_STRING, b"\0" + low))


def low_s_signature(signature: bytes, half_order: int) -> bytes:
    """The signature in plain DER. Raises ValueError if Fabric would refuse its form."""
    try:
        r, s = decode_dss_signature(signature)
    except ValueError:
        # Go reads the two integers and ignores whatever follows them.
        first, rest = read_der(INTEGER, read_der(SEQUENCE, signature)[0])
        signature = der(SEQUENCE, der(INTEGER, first) + der(INTEGER, read_der(INTEGER, rest)[0]))
        r, s = decode_dss_signature(signature)
    if r <= 0 or not 0 < s <= half_order:
        raise ValueError("S is high")
    return signature
