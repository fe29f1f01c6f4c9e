"""The benchmark's counts, on a shorter chain. They are counts, so they are the same on any machine."""

from sparse_share import forge_chain, measure_proof, measure_shares


def test_each_of_four_peers_checks_and_receives_little_more_than_a_quarter():
    shares = measure_shares(forge_chain(8, 100)).values()
    assert len(shares) == 4
    assert all(0.25 < share.signatures <= 0.30 for share in shares)
    assert all(0.25 < share.bytes <= 0.35 for share in shares)


def test_a_proof_stays_smaller_than_the_list_of_ids():
    assert all(0 < proof < ids for proof, ids in map(measure_proof, (20, 100, 1000)))
