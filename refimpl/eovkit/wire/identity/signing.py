"""An identity that holds its private key, and signs as Fabric's nodes and clients do."""

import os
from hashlib import sha256
from random import Random

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding
from fabric_protos.common import common_pb2
from fabric_protos.msp import identities_pb2

from eovkit.wire.blocks import RawBlock

NONCE_BYTES = 24


class SigningIdentity:
    def __init__(
        self,
        msp_id: str,
        certificate: x509.Certificate,
        key: ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey,
        random: Random | None = None,
        digest: hashes.HashAlgorithm | None = None,
    ) -> None:
        """With a seeded `random`, for tests, its nonces and signatures are the same on every run."""
        self._random_bytes = random.randbytes if random else os.urandom
        self._algorithm = ec.ECDSA(digest or hashes.SHA256(), deterministic_signing=bool(random))
        self.msp_id = msp_id
        self.certificate = certificate
        self.key = key
        identity = identities_pb2.SerializedIdentity(mspid=msp_id, id_bytes=certificate.public_bytes(Encoding.PEM))
        self.serialized: bytes = identity.SerializeToString()

    def sign(self, message: bytes) -> bytes:
        if isinstance(self.key, ed25519.Ed25519PrivateKey):
            return self.key.sign(message)
        r, s = decode_dss_signature(self.key.sign(message, self._algorithm))
        return encode_dss_signature(r, min(s, self.key.curve.group_order - s))

    def new_header(self) -> tuple[bytes, str]:
        """A SignatureHeader with a fresh nonce, and the transaction id that follows from it."""
        nonce = self._random_bytes(NONCE_BYTES)
        header = common_pb2.SignatureHeader(creator=self.serialized, nonce=nonce).SerializeToString()
        return header, sha256(nonce + self.serialized).hexdigest()

    def block_signature(self, block: RawBlock, value: bytes) -> bytes:
        """The first metadata slot: the orderer's own `value`, signed together with the block's header."""
        header, _ = self.new_header()
        metadata = common_pb2.Metadata(value=value)
        metadata.signatures.add(signature_header=header, signature=self.sign(value + header + block.header()))
        return bytes(metadata.SerializeToString())
