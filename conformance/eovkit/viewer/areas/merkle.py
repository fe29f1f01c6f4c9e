"""A sparse block's two Merkle trees, as the peer works them out from the leaves and the proof that it got."""

from collections.abc import Mapping, Sequence

from eovkit.replay.relay_driver import READER, show_label
from eovkit.sparse.blocks import SparseBlock, encode_label
from eovkit.sparse.filters import label_of
from eovkit.sparse.merkle import EMPTY_ROOT, halves, hidden_subtrees, leaf_hash, node_hash
from eovkit.viewer.display import Box, Figure, Line, Shape, Tone

_PITCH, _LEVEL, _WIDTH, _HEIGHT = 104, 62, 92, 40
_TITLE = "Merkle trees"


def short(digest: bytes | None) -> str:
    return digest.hex()[:6] if digest else "unknown"


class Tree:
    """Draws itself with its leaves along the bottom. A subtree that a proof hash stands for is a ghost."""

    def __init__(self, name: str, count: int, left: float, depth: int) -> None:
        self.name, self.count, self.left, self.depth = name, count, left, depth
        self.leaves: Mapping[int, tuple[str, bytes]] = {}
        self.proof: Mapping[range, tuple[int, bytes | None]] = {}
        self.shapes: list[Shape] = []

    def centre(self, slots: range) -> tuple[float, float]:
        level = self.depth - max(len(slots) - 1, 0).bit_length()
        return self.left + _PITCH * (slots.start + max(slots.stop, 1)) / 2, 26 + _LEVEL * (level + 1)

    def draw(self, slots: range, hidden: bool = False) -> bytes | None:
        """Gives the subtree's hash, if the peer can work it out."""
        below = hidden or slots in self.proof
        children = halves(slots) if len(slots) > 1 else ()
        digests = [self.draw(child, below) for child in children]
        self.shapes += [branch(self.centre(slots), self.centre(child), below) for child in children]
        text, digest, tone = self.content(slots, digests) if not hidden else ("hidden", None, "ghost")
        span = f"{slots.start}..{slots.stop - 1}" if children else str(slots.start)
        key, detail = f"{self.name} {span}", "" if hidden else short(digest)
        says = "" if hidden else f"{key}: {text} {detail}"
        self.shapes.append(Box(*self.centre(slots), _WIDTH, _HEIGHT, text, detail, key=key, says=says, tone=tone))
        return digest

    def content(self, slots: range, children: Sequence[bytes | None]) -> tuple[str, bytes | None, Tone]:
        if slots in self.proof:
            place, digest = self.proof[slots]
            return f"proof {place}", digest, "busy" if digest else "bad"
        if len(slots) == 1:
            text, item = self.leaves[slots.start]
            return text, leaf_hash(item), "good"
        left, right = children or (None, None)
        joined = node_hash(left, right) if left and right else None
        return self.name if len(slots) == self.count else "node", joined if slots else EMPTY_ROOT, "plain"


def branch(parent: tuple[float, float], child: tuple[float, float], hidden: bool = False) -> Line:
    top, bottom = parent[1] + _HEIGHT / 2, child[1] - _HEIGHT / 2
    return Line(
        f"M{parent[0]} {top}v{(_LEVEL - _HEIGHT) / 2}H{child[0]}V{bottom}", tone="ghost" if hidden else "faint"
    )


def merkle_figure(block: SparseBlock | None) -> Figure:
    if block is None:
        return Figure(_TITLE, 0, 0, (), wide=True)
    count = len(block.labels)
    depth, half = max(count - 1, 0).bit_length(), _PITCH * max(count, 1)
    labels, bodies = Tree("labels", count, 0, depth), Tree("bodies", count, half + 30, depth)
    labels.leaves = {
        slot: (f"label {show_label(one)}", encode_label(one)) for slot, one in enumerate(block.labels)
    }
    sent = {slot: body for slot, body in block.bodies.items() if 0 <= slot < count}
    bodies.leaves = {
        slot: (f"tx {show_label(label_of(READER.transaction(body)))}", body) for slot, body in sent.items()
    }
    hashes = iter(block.proof)
    bodies.proof = {
        slots: (n, next(hashes, None)) for n, slots in enumerate(hidden_subtrees(count, sent), start=1)
    }

    left, right = (tree.draw(range(count)) for tree in (labels, bodies))
    root = node_hash(left, right) if left and right else None
    agrees, top = root == block.header.data_hash, (half + 15, 26)
    text = f"data hash {short(root)}"
    detail = "as in the header" if agrees else f"the header has {short(block.header.data_hash)}"
    shapes = [branch(top, tree.centre(range(count))) for tree in (labels, bodies)] + labels.shapes + bodies.shapes
    shapes.append(
        Box(
            *top,
            180,
            _HEIGHT,
            text,
            detail,
            key="root",
            says=f"{text}, {detail}",
            tone="good" if agrees else "bad",
        )
    )
    note = "Hashed by the reference's rule. A proof hash stands in for each subtree of bodies that was not sent."
    return Figure(_TITLE, 2 * half + 30, 54 + _LEVEL * (depth + 1), tuple(shapes), note, True)
