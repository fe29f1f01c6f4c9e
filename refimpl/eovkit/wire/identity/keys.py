"""The arithmetic of a member's signature. It needs no configuration, so another process can do it."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any, TypeAlias

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils

from eovkit.wire.identity.algorithms import low_s_signature
from eovkit.wire.identity.certificates import Certificate

Hash: TypeAlias = Callable[[bytes], Any]
"""One of hashlib's that gives 32 bytes."""

_OF_A_DIGEST = ec.ECDSA(utils.Prehashed(hashes.SHA256()))


class Verified(bytes):
    """A signature that was found good with SHA-2. That counts only for the same key and the same message."""

    key: bytes
    message: bytes


class SignerKey:
    def __init__(self, certificate: Certificate, hashing: Hash | None) -> None:
        """The signer's organisation chooses the `hashing` for ECDSA. With none, no such signature verifies."""
        key, self._hashing = certificate.public_key, hashing
        self.encoded = certificate.key_info
        self.ecdsa = key if isinstance(key, ec.EllipticCurvePublicKey) else None
        self.eddsa = key if isinstance(key, ed25519.Ed25519PublicKey) else None
        self._half_order = self.ecdsa.curve.group_order // 2 if self.ecdsa else 0
        self._takes_sha2 = hashing is sha256 or not self.ecdsa

    def verifies(self, message: bytes, signature: bytes) -> bool:
        is_marked = type(signature) is Verified and signature.key == self.encoded and signature.message is message
        if is_marked and self._takes_sha2:
            return True
        try:
            if self.ecdsa and self._hashing:
                digest = self._hashing(message).digest()
                self.ecdsa.verify(low_s_signature(signature, self._half_order), digest, _OF_A_DIGEST)
            elif self.eddsa and message:
                self.eddsa.verify(signature, message)
            else:
                return False
        except (InvalidSignature, ValueError):
            return False
        return True
