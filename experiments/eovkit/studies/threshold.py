"""Threshold BLS signatures on BLS12-381 (Boldyreva, 2003), for measuring their cost. A dealer makes the keys.

The curve, the hash to it and the pairing are arkworks'. A signature is in G1, the smaller group.
"""

from collections.abc import Mapping, Sequence
from random import Random

from py_arkworks_bls12381 import GT, G1Point, G2Point, Scalar

DOMAIN = b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_"


def deal(needed: int, endorsers: int, random: Random) -> tuple[G2Point, dict[int, Scalar]]:
    """The public key, and each endorser's share: its point on a polynomial whose value at 0 is the secret."""
    coefficients = [Scalar.from_be_bytes_mod_order(random.randbytes(48)) for _ in range(needed)]
    shares = {
        number: sum((one * Scalar(number).pow(Scalar(power)) for power, one in enumerate(coefficients)), Scalar(0))
        for number in range(1, endorsers + 1)
    }
    return G2Point() * coefficients[0], shares


def sign(share: Scalar, message: bytes) -> G1Point:
    return G1Point.hash_to_curve(message, DOMAIN) * share


def combine(parts: Mapping[int, G1Point]) -> bytes:
    """Lagrange's interpolation at 0. Any enough endorsers give the same signature."""
    weights = [Scalar(1)] * len(parts)
    for place, number in enumerate(parts):
        for other in parts.keys() - {number}:
            weights[place] *= Scalar(other) / (Scalar(other) - Scalar(number))
    return bytes(G1Point.multiexp_unchecked([*parts.values()], weights).to_compressed_bytes())


def verify(key: G2Point, message: bytes, signature: bytes) -> bool:
    hashed = G1Point.hash_to_curve(message, DOMAIN)
    return GT.pairing_check([-G1Point.from_compressed_bytes(signature), hashed], [G2Point(), key])


def verify_together(key: G2Point, signed: Sequence[tuple[bytes, bytes]], random: Random) -> bool:
    """All of a block's with one pairing check. The random weights keep two wrong signatures from cancelling."""
    weights = [Scalar(random.getrandbits(128) | 1) for _ in signed]
    hashed = G1Point.multiexp_unchecked([G1Point.hash_to_curve(message, DOMAIN) for message, _ in signed], weights)
    signatures = G1Point.multiexp_unchecked([G1Point.from_compressed_bytes(one) for _, one in signed], weights)
    return GT.pairing_check([-signatures, hashed], [G2Point(), key])
