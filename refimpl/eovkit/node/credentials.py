"""Keys and certificates, from PEM files."""

from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_text
from eovkit.wire.identity.signing import SigningIdentity


def read_pem(path: Path) -> bytes:
    return read_text(path).encode()


def read_certificates(path: Path) -> bytes:
    try:
        x509.load_pem_x509_certificates(pem := read_pem(path))
    except ValueError:
        raise InputError(f"{path}: holds no certificate in PEM") from None
    return pem


def load_identity(msp_id: str, certificate_path: Path, key_path: Path) -> SigningIdentity:
    certificate = x509.load_pem_x509_certificate(read_certificates(certificate_path))
    try:
        key = load_pem_private_key(read_pem(key_path), password=None)
    except (ValueError, TypeError):
        raise InputError(f"{key_path}: holds no unencrypted private key in PEM") from None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
        raise InputError(f"{key_path}: is not the ECDSA key of {certificate_path}")
    return SigningIdentity(msp_id, certificate, key)
