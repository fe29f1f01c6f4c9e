"""Checks ECDSA signatures in bulk. It imports little, so that a worker process is quick to start."""

from functools import lru_cache
from typing import TypeAlias

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

Check: TypeAlias = tuple[bytes, bytes, bytes]
"""A public key in DER, a signature, and the 32-byte digest of its message."""

_OF_A_DIGEST = ec.ECDSA(utils.Prehashed(SHA256()))
_load_key = lru_cache(maxsize=4096)(load_der_public_key)


def holds(check: Check) -> bool:
    encoded, signature, digest = check
    if not isinstance(key := _load_key(encoded), ec.EllipticCurvePublicKey):
        return False
    try:
        key.verify(signature, digest, _OF_A_DIGEST)
    except InvalidSignature:
        return False
    return True


def which_hold(checks: list[Check]) -> list[bool]:
    return [*map(holds, checks)]
