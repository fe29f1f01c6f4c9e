"""Shows sparse blocks: what was ordered, the message with its proof, and what the peer made of it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from eovkit.areas.sparse_block.replay import READER, show_label, to_sparse_block
from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.sparse.blocks import SparseBlock, encode_label
from eovkit.sparse.filters import label_of
from eovkit.sparse.merkle import EMPTY_ROOT, halves, hidden_subtrees, leaf_hash, node_hash
from eovkit.viewer.display import Box, Chip, Figure, Line, Panel, Row, Shape, Tone, row, schedule_lines, table

_PITCH, _LEVEL, _WIDTH, _HEIGHT = 104, 62, 92, 40
_TITLE = "Merkle trees"


class SparseBlockPanels:
    def __init__(self, trace: Trace) -> None:
        self.message: Value = None

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        # The step that inspects a message also drops it, and is when one most wants to see it.
        message = self.message = next((sent["message"] for sent in state["inFlight"]), self.message)
        note = "" if state["inFlight"] else "The peer has inspected it, and nothing is in flight."
        yield merkle_figure(message and to_sparse_block(message))
        yield table("Message", ["part", "holds"], message_rows(message) if message else (), note)
        yield table("Peer", ["part", "holds"], peer_rows(state))
        ordered = (
            row(f"{number} of {channel}", map(body_chip, batch))
            for channel, batches in sorted(state["ordered"].items(), reverse=True)
            for number, batch in enumerate(batches, start=1)
        )
        yield table("Ordered", ["block", "transactions"], ordered)
        accepted = (
            row(str(number), describe_contracts(taken["filter"]), label_chips(taken), body_chips(taken))
            for number, taken in enumerate(state["accepted"], start=1)
        )
        yield table("Accepted", ["block", "filter", "labels", "bodies"], accepted)


def body_chip(body: Value, place: str = "") -> Chip:
    return Chip(f"{place}{describe_label(body)} = {body['value']}", "plain")


def label_chips(block: Value) -> list[Chip]:
    return [Chip(describe_label(label), "plain") for label in block["labels"]]


def body_chips(block: Value) -> list[Chip]:
    chips = [body_chip(body, f"slot {slot}: ") for slot, body in sorted(block["bodies"].items())]
    return chips or [Chip("none", "faint")]


def message_rows(message: Value) -> Iterator[Row]:
    block = to_sparse_block(message)
    header = block.header
    parts = (
        f"block {header.number}",
        f"previous {short_hash(header.previous_hash)}",
        f"data {short_hash(header.data_hash)}",
    )
    yield row("header", (Chip(part, "plain") for part in parts))
    yield row("signed", "yes" if message["header"] in message["signed"] else Chip("not this header", "bad"))
    yield row("filter", describe_contracts(message["filter"]))
    yield row("labels", label_chips(message))
    yield row("bodies", body_chips(message))
    yield row("proof", [Chip(short_hash(digest), "busy") for digest in block.proof] or Chip("none", "faint"))


def peer_rows(state: State) -> Iterator[Row]:
    yield row("filter", describe_contracts(state["wanted"]))
    yield row("expects", f"block {len(state['accepted']) + 1}")
    if objection := state["objection"]:
        yield row("verdict", Chip(f"fails on {objection}", "bad"))
    else:
        yield row(
            "verdict",
            Chip("accepted", "good") if state["action"]["name"] == "Inspect" else Chip("none yet", "faint"),
        )


# The two Merkle trees, as the peer works them out from the leaves and the proof that it got


def short_hash(digest: bytes | None) -> str:
    return digest.hex()[:6] if digest else "unknown"


class MerkleTree:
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
        key, detail = f"{self.name} {span}", "" if hidden else short_hash(digest)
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
    labels, bodies = MerkleTree("labels", count, 0, depth), MerkleTree("bodies", count, half + 30, depth)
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
    text = f"data hash {short_hash(root)}"
    detail = "as in the header" if agrees else f"the header has {short_hash(block.header.data_hash)}"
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


# A trace in a few lines: what was ordered, what the sender did, and what the peer took


def describe_action(action: Value) -> str:
    if action["name"] == "Offer":
        return f"Offer block {action['number']} of {action['channel']}"
    if action["name"] == "SwitchFilter":
        return f"SwitchFilter to {describe_contracts(action['filter'])}"
    return str(action["name"])


def summarise(trace: Trace) -> list[str]:
    last = trace.states[-1]
    lines = [
        f"{channel:<9} block {number}: {' '.join(map(describe_label, batch))}"
        for channel, batches in sorted(last["ordered"].items(), reverse=True)
        for number, batch in enumerate(batches, start=1)
    ]
    steps = ", ".join(describe_step(before, after) for before, after in pairwise(trace.states))
    lines += schedule_lines(steps)
    for number, taken in enumerate(last["accepted"], start=1):
        labels = " ".join(map(describe_label, taken["labels"]))
        held = ", ".join(f"{number}:{slot}" for slot in sorted(taken["bodies"])) or "no transaction"
        lines.append(f"accepted  block {number}: {labels}; for {describe_contracts(taken['filter'])}, {held}")
    return lines


def describe_step(before: State, after: State) -> str:
    step = describe_action(after["action"])
    if step == "Tamper":
        old, new = (sent["message"] for state in (before, after) for sent in state["inFlight"])
        return f"Tamper with {' and '.join(part for part in sorted(old) if old[part] != new[part])}"
    return f"{step} (fails on {after['objection']})" if after["objection"] else step


def describe_label(label: Value) -> str:
    return f"{label['id']}({describe_contracts(label['contracts'])})"


def describe_contracts(contracts: Value) -> str:
    return "+".join(sorted(contracts)) or "no contract"
