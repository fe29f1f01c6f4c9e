"""A sparse Merkle tree over the SHA-256 of keys. A subtree with one key is just that leaf.

Trees are never changed, so one can be read while the next is built.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple, TypeAlias

from msgspec import Struct

BITS, EMPTY = 256, bytes(32)


class Leaf(NamedTuple):
    digest: bytes
    path: int
    content: bytes


class Branch(NamedTuple):
    digest: bytes
    children: "tuple[Tree, Tree]"


Tree: TypeAlias = Leaf | Branch | None


class Proof(Struct, frozen=True):
    siblings: list[bytes]
    """From the root down to where the key's path ends."""
    neighbour: tuple[bytes, bytes] | None = None
    """The path and content of another key's leaf, if that is what stands there."""


def path_of(key: str) -> int:
    return int.from_bytes(sha256(key.encode()).digest())


def turn(path: int, depth: int) -> int:
    return path >> (BITS - 1 - depth) & 1


def leaf_of(path: int, content: bytes) -> Leaf:
    return Leaf(sha256(b"\0" + path.to_bytes(32) + content).digest(), path, content)


def joined(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def root_of(tree: Tree) -> bytes:
    return tree.digest if tree else EMPTY


def updated(tree: Tree, contents: Mapping[str, bytes]) -> Tree:
    return _grown(tree, [leaf_of(path_of(key), content) for key, content in contents.items()], 0)


def _grown(tree: Tree, leaves: list[Leaf], depth: int) -> Tree:
    if not leaves:
        return tree
    if isinstance(tree, Leaf) and all(leaf.path != tree.path for leaf in leaves):
        leaves = [*leaves, tree]
    if not isinstance(tree, Branch) and len(leaves) == 1:
        return leaves[0]
    sides = list[Leaf](), list[Leaf]()
    for leaf in leaves:
        sides[turn(leaf.path, depth)].append(leaf)
    left, right = tree.children if isinstance(tree, Branch) else (None, None)
    left, right = _grown(left, sides[0], depth + 1), _grown(right, sides[1], depth + 1)
    return Branch(joined(root_of(left), root_of(right)), (left, right))


def prove(tree: Tree, key: str) -> Proof:
    path, siblings = path_of(key), list[bytes]()
    while isinstance(tree, Branch):
        side = turn(path, len(siblings))
        siblings.append(root_of(tree.children[1 - side]))
        tree = tree.children[side]
    return Proof(siblings, (tree.path.to_bytes(32), tree.content) if tree and tree.path != path else None)


def implied_root(key: str, content: bytes | None, proof: Proof) -> bytes | None:
    """The root of a tree in which the key has that content, or is absent. None, if the proof fits no tree."""
    path, digest = path_of(key), EMPTY
    if len(proof.siblings) > BITS or any(len(sibling) != 32 for sibling in proof.siblings):
        return None
    if content is not None:
        digest = leaf_of(path, content).digest
    elif proof.neighbour:
        other, its_content = proof.neighbour
        if len(other) != 32 or int.from_bytes(other) == path:
            return None
        digest = leaf_of(int.from_bytes(other), its_content).digest
    for depth, sibling in reversed(list(enumerate(proof.siblings))):
        digest = joined(sibling, digest) if turn(path, depth) else joined(digest, sibling)
    return digest
