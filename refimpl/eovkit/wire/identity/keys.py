"""The arithmetic of a member's signature. It needs no configuration, so another process can do it."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from eovkit.wire.identity.algorithms import low_s_signature
from eovkit.wire.identity.certificates import Certificate

WITH_SHA2, WITH_SHA3 = ec.ECDSA(hashes.SHA256()), ec.ECDSA(hashes.SHA3_256())


class Verified(bytes):
    """A signature that was found good with SHA-2. That counts only for the same key and the same message."""

    key: bytes
    message: bytes


class SignerKey:
    def __init__(self, certificate: Certificate, algorithm: ec.ECDSA | None) -> None:
        """The signer's organisation chooses the `algorithm` for ECDSA. With none, no such signature verifies."""
        key, self._algorithm = certificate.public_key, algorithm
        self.encoded = certificate.key_info
        self.ecdsa = key if isinstance(key, ec.EllipticCurvePublicKey) else None
        self.eddsa = key if isinstance(key, ed25519.Ed25519PublicKey) else None
        self._half_order = self.ecdsa.curve.group_order // 2 if self.ecdsa else 0
        self._takes_sha2 = algorithm is WITH_SHA2 or not self.ecdsa

    def verifies(self, message: bytes, signature: bytes) -> bool:
        is_marked = type(signature) is Verified and signature.key == self.encoded and signature.message is message
        if is_marked and self._takes_sha2:
            return True
        try:
            if self.ecdsa and self._algorithm:
                self.ecdsa.verify(low_s_signature(signature, self._half_order), message, self._algorithm)
            elif self.eddsa and message:
                self.eddsa.verify(signature, message)
            else:
                return False
        except (InvalidSignature, ValueError):
            return False
        return True
