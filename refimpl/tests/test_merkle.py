"""The tree against Certificate Transparency's vectors (transparency-dev/merkle, testonly/constants.go)."""

from hashlib import sha256
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eovkit.sparse.blocks import encode_label
from eovkit.sparse.filters import Label
from eovkit.sparse.merkle import leaf_hash, proof_for, proven_root, root_of

LEAVES = [
    bytes.fromhex(leaf)
    for leaf in (
        "",
        "00",
        "10",
        "2021",
        "3031",
        "40414243",
        "5051525354555657",
        "606162636465666768696a6b6c6d6e6f",
    )
]
ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]
LEAF_4 = "bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b"
NODE_6_TO_7 = "ca854ea128ed050b41b35ffc1b87b8eb2bde461e9e3b5596ece6b9d5975a0ae0"


def test_the_published_roots():
    assert [root_of(LEAVES[:count]).hex() for count in range(9)] == ROOTS


def test_a_proof_is_the_published_hashes_of_the_hidden_subtrees():
    assert [digest.hex() for digest in proof_for(LEAVES, {5})] == [ROOTS[4], LEAF_4, NODE_6_TO_7]
    assert [digest.hex() for digest in proof_for(LEAVES, {2, 3, 4, 5})] == [ROOTS[2], NODE_6_TO_7]
    assert [digest.hex() for digest in proof_for(LEAVES, ())] == [ROOTS[8]]


@pytest.mark.parametrize("count", range(1, 9))
def test_every_subset_leads_to_the_root_with_at_most_one_hash_for_each_hidden_slot(count):
    for size in range(count + 1):
        for shown in combinations(range(count), size):
            proof = proof_for(LEAVES[:count], shown)
            assert len(proof) <= count - size
            assert proven_root(count, {slot: LEAVES[slot] for slot in shown}, proof).hex() == ROOTS[count]


def test_one_slot_of_a_thousand_takes_ten_hashes():
    assert len(proof_for([b"%d" % slot for slot in range(1000)], {300})) == 10


def test_a_node_cannot_pass_for_a_leaf():
    children = leaf_hash(LEAVES[0]) + leaf_hash(LEAVES[1])
    assert sha256(b"\x01" + children).hexdigest() == ROOTS[2]
    assert ROOTS[2] not in (root_of([children]).hex(), root_of([b"\x01" + children]).hex())


texts = st.text("a\x00\x01é", max_size=5)


@given(st.sets(st.builds(Label, texts, st.frozensets(texts, max_size=3)), min_size=2))
def test_no_two_labels_share_an_encoding_and_none_starts_another(labels):
    for one, other in combinations(sorted(map(encode_label, labels)), 2):
        assert not other.startswith(one)
