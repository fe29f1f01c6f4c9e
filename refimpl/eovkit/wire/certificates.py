"""Certificates and revocation lists, read as Go reads them.

`cryptography` refuses some encodings that Go, and so Fabric, accepts. So `asn1crypto` takes them
apart, and `cryptography` only checks signatures.
"""

import re
from base64 import b64decode
from typing import Any

from asn1crypto import crl, x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import load_der_public_key

from eovkit.wire.encoding import INTEGER, SEQUENCE, der, read_der

UNREADABLE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    UnsupportedAlgorithm,
)
"""What the two libraries raise for bytes that they cannot take apart."""

_PEM = re.compile(rb"^-----BEGIN ([^\n]*?)-----[ \t\r]*\n([A-Za-z0-9+/=\s]*)^-----END \1-----", re.MULTILINE)
_HASHES = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}
_MAY_BE_CRITICAL = {
    *("basic_constraints", "key_usage", "extended_key_usage", "subject_alt_name", "name_constraints"),
    *("certificate_policies", "policy_mappings", "policy_constraints", "inhibit_any_policy"),
    "crl_distribution_points",
}


def first_pem_block(text: bytes) -> bytes | None:
    """Whatever its label says."""
    match = _PEM.search(text)
    return b64decode(match[2]) if match else None


class Certificate:
    def __init__(self, pem: bytes) -> None:
        if (encoded := first_pem_block(pem)) is None:
            raise ValueError("it is not in PEM form")
        self.encoded = encoded
        self.parsed = x509.Certificate.load(encoded, strict=True)
        body = self.parsed["tbs_certificate"]
        self.serial: int = body["serial_number"].native
        self.subject: bytes = body["subject"].dump()
        self.issuer: bytes = body["issuer"].dump()
        self.not_before, self.not_after = (body["validity"][end].native for end in ("not_before", "not_after"))
        self.public_key = load_der_public_key(body["subject_public_key_info"].dump())
        self.signed_with_ecdsa = self.parsed["signature_algorithm"]["algorithm"].native.endswith("ecdsa")

        names = [(part["type"].native, part["value"]) for group in body["subject"].chosen for part in group]
        self.units = [str(value.native) for kind, value in names if kind == "organizational_unit_name"]
        self.common_name = next(
            (str(value.native) for kind, value in reversed(names) if kind == "common_name"), ""
        )

        listed = list(body["extensions"] or ())
        self._extensions = {one["extn_id"].native: one["extn_value"] for one in listed}
        if self.serial < 0 or len(self._extensions) < len(listed):
            raise ValueError("its serial number is negative, or it repeats an extension")
        self.has_unknown_critical = any(
            one["critical"].native and one["extn_id"].native not in _MAY_BE_CRITICAL for one in listed
        )
        constraints = self.extension("basic_constraints")
        self.is_ca = constraints is not None and bool(constraints["ca"].native)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Certificate) and self.encoded == other.encoded

    def __hash__(self) -> int:
        return hash(self.encoded)

    def extension(self, name: str) -> Any:
        """Its parsed value, or None."""
        return self._extensions[name].parsed if name in self._extensions else None

    def has_signed(self, signed: Any) -> bool:
        """Whether this certificate's key signed a parsed certificate or revocation list. SHA-1 does not count."""
        message, algorithm, signature = signed[0].dump(), signed[1], signed[2].native
        key, scheme = self.public_key, algorithm.signature_algo
        try:
            if scheme == "ed25519" and isinstance(key, ed25519.Ed25519PublicKey):
                key.verify(signature, message)
            elif scheme == "ecdsa" and isinstance(key, ec.EllipticCurvePublicKey):
                key.verify(signature, message, ec.ECDSA(_HASHES[algorithm.hash_algo]))
            elif scheme.startswith("rsassa") and isinstance(key, rsa.RSAPublicKey):
                digest = _HASHES[algorithm.hash_algo]
                pss = padding.PSS(padding.MGF1(digest), digest.digest_size)
                key.verify(signature, message, pss if scheme == "rsassa_pss" else padding.PKCS1v15(), digest)
            else:
                return False
        except (InvalidSignature, KeyError):
            return False
        return True


class RevocationList:
    def __init__(self, data: bytes) -> None:
        self.parsed = crl.CertificateList.load(first_pem_block(data) or data)
        self.authority_id: bytes | None = self.parsed.authority_key_identifier
        entries = self.parsed["tbs_cert_list"]["revoked_certificates"] or ()
        self.serials = {entry["user_certificate"].native for entry in entries}

    def revokes(self, certificate: Certificate, issuer: Certificate) -> bool:
        """Only a list that the certificate's own issuer signed counts."""
        issuer_id = issuer.extension("key_identifier")
        return (
            certificate.serial in self.serials
            and issuer_id is not None
            and issuer_id.native == self.authority_id
            and issuer.has_signed(self.parsed)
        )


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
