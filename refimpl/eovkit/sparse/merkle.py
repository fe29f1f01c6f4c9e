"""RFC 6962's Merkle tree, with one proof for any set of its leaves.

This is the twin of spec/sparse-block/Merkle.tla. Each node is the hash of its two children, so the
root vouches for every leaf. To show some leaves and hide the rest is to send the hash of each
largest subtree that is wholly hidden. From those and the shown leaves, anyone gets the root again.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256

EMPTY_ROOT = sha256().digest()


def leaf_hash(item: bytes) -> bytes:
    """Leaves and nodes start with different bytes, so that neither can pass for the other."""
    return sha256(b"\x00" + item).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def halves(slots: range) -> tuple[range, range]:
    """The left subtree takes the largest power of two that leaves something for the right."""
    size = 1 << (len(slots) - 1).bit_length() - 1
    return slots[:size], slots[size:]


def root_of(items: Sequence[bytes]) -> bytes:
    return proven_root(len(items), dict(enumerate(items)), ())


def hidden_subtrees(count: int, shown: Collection[int]) -> list[range]:
    """The largest subtrees in which no slot is shown, from left to right."""
    stops = [*sorted(shown), count]

    def under(slots: range) -> Iterator[range]:
        if stops[bisect_left(stops, slots.start)] >= slots.stop:
            yield slots
        elif len(slots) > 1:
            for half in halves(slots):
                yield from under(half)

    return list(under(range(count))) if count else []


def proof_for(items: Sequence[bytes], shown: Collection[int]) -> tuple[bytes, ...]:
    """MerkleProof: the root of each hidden subtree."""
    return tuple(root_of(items[slots.start : slots.stop]) for slots in hidden_subtrees(len(items), shown))


def proven_root(count: int, shown: Mapping[int, bytes], proof: Sequence[bytes]) -> bytes:
    """The root of a tree of `count` leaves. The proof must have one hash for each hidden subtree."""
    hidden = dict(zip(hidden_subtrees(count, shown), proof, strict=True))

    def hash_of(slots: range) -> bytes:
        if slots in hidden:
            return hidden[slots]
        return leaf_hash(shown[slots.start]) if len(slots) == 1 else node_hash(*map(hash_of, halves(slots)))

    return hash_of(range(count)) if count else EMPTY_ROOT
