"""The signatures whose cost the study `threshold` measures are real ones."""

from itertools import combinations
from random import Random

from py_arkworks_bls12381 import G1Point

from eovkit.studies.threshold import combine, deal, sign, verify, verify_together

KEY, SHARES = deal(3, 5, Random(0))


def signed(message, endorsers=(1, 2, 3)):
    return combine({number: sign(SHARES[number], message) for number in endorsers})


def test_the_hash_to_the_curve_is_that_of_rfc_9380():
    """Its appendix J.9.1, for the empty message."""
    point = G1Point.hash_to_curve(b"", b"QUUX-V01-CS02-with-BLS12381G1_XMD:SHA-256_SSWU_RO_")
    assert bytes(point.to_xy_bytes_be()).hex().startswith("052926add2207b76ca4fa57a8734416c8dc95e24501772c8")


def test_any_three_of_five_give_one_signature_and_no_two_do():
    (signature,) = {signed(b"pay", endorsers) for endorsers in combinations(SHARES, 3)}
    assert (len(signature), verify(KEY, b"pay", signature), verify(KEY, b"pax", signature)) == (48, True, False)
    assert not any(verify(KEY, b"pay", signed(b"pay", endorsers)) for endorsers in combinations(SHARES, 2))


def test_a_block_fails_together_even_if_its_wrong_signatures_add_up():
    one, other = signed(b"one"), signed(b"other")
    assert verify_together(KEY, [(b"one", one), (b"other", other)], Random(1))
    assert not verify_together(KEY, [(b"one", other), (b"other", one)], Random(1))
