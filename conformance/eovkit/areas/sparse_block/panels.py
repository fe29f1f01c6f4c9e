"""Shows sparse blocks: what was ordered, the message with its proof, and what the peer made of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest

from eovkit.areas.sparse_block.replay import (
    OURS,
    READER,
    genesis_header,
    header_hash,
    show_label,
    to_header,
    to_sparse_block,
)
from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Variant
from eovkit.sparse.blocks import SparseBlock, encode_label
from eovkit.sparse.filters import label_of
from eovkit.sparse.merkle import EMPTY_ROOT, halves, hidden_subtrees, leaf_hash, node_hash
from eovkit.viewer.display import Box, Chip, Figure, Line, Panel, Row, Shape, Tone, row, schedule_lines, table

_PITCH, _LEVEL, _WIDTH, _HEIGHT = 104, 62, 92, 40
_TITLE = "Merkle trees"


class SparseBlockPanels:
    def __init__(self, trace: Trace, variant: Variant) -> None:
        self.trace = trace
        self.message: Value = None
        self.awaiting = trace.states[0]
        """The last state in which the message was in flight."""

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        # The step that inspects a message also drops it, and is when one most wants to see it.
        for sent in state["inFlight"]:
            self.message, self.awaiting = sent["message"], state
        message, peer = self.message, self.awaiting
        taken = len(state["accepted"]) > len(peer["accepted"])
        flaw: Tone = "alarm" if taken else "bad"
        note = "" if state["inFlight"] else "The peer has inspected it, and nothing is in flight."
        yield merkle_figure(message and to_sparse_block(message), withheld(message, peer) if message else (), flaw)
        yield table("Message", ["part", "holds"], message_rows(message, peer, flaw) if message else (), note)
        violated = self.trace.origin.violates if self.trace.origin and step == len(self.trace.states) - 1 else ""
        yield table("Peer", ["part", "holds"], peer_rows(state, violated == "HonestBlockVerifies"))
        ordered = (
            row(f"{number} of {channel}", (Chip(body_text(body), "plain") for body in batch))
            for channel, batches in sorted(state["ordered"].items(), reverse=True)
            for number, batch in enumerate(batches, start=1)
        )
        yield table("Ordered", ["block", "transactions"], ordered)
        accepted = (
            row(
                str(number),
                describe_contracts(block["filter"]),
                label_chips(block, true_batch(state, number), "alarm"),
                body_chips(block, true_batch(state, number), block["filter"], "alarm"),
            )
            for number, block in enumerate(state["accepted"], start=1)
        )
        yield table("Accepted", ["block", "filter", "labels", "bodies"], accepted)


def body_text(body: Value) -> str:
    return f"{describe_label(body)} = {body['value']}"


def true_batch(state: State, number: int) -> Sequence[Value]:
    """What the peer's own orderers put in a block."""
    batches = state["ordered"][OURS]
    return batches[number - 1] if number <= len(batches) else ()


def checked(text: str, right: str, flaw: Tone) -> Chip:
    return Chip(text, "plain") if text == right else Chip(f"{text}, should be {right}", flaw)


def label_chips(block: Value, batch: Sequence[Value], flaw: Tone) -> list[Chip]:
    pairs = zip_longest(map(describe_label, block["labels"]), map(describe_label, batch), fillvalue="none")
    return [checked(label, right, flaw) for label, right in pairs]


def body_chips(block: Value, batch: Sequence[Value], wanted: Value, flaw: Tone) -> list[Chip]:
    due = {slot: body for slot, body in enumerate(batch) if body["contracts"] & wanted}
    chips = []
    for slot in sorted({*block["bodies"], *due}):
        if slot not in block["bodies"]:
            chips.append(Chip(f"slot {slot}: hidden, though {describe_label(due[slot])} matches the filter", flaw))
        else:
            right = f"slot {slot}: {body_text(due[slot])}" if slot in due else "hidden"
            chips.append(checked(f"slot {slot}: {body_text(block['bodies'][slot])}", right, flaw))
    return chips or [Chip("none", "faint")]


def withheld(message: Value, state: State) -> set[int]:
    """The slots that a message's own labels promise to the peer, and that it does not hold."""
    labels = enumerate(message["labels"])
    return {slot for slot, label in labels if label["contracts"] & state["wanted"]}.difference(message["bodies"])


def parent_hash(state: State) -> bytes:
    return header_hash(to_header(state["accepted"][-1]["header"]) if state["accepted"] else genesis_header(OURS))


def message_rows(message: Value, state: State, flaw: Tone) -> Iterator[Row]:
    """Each part, held against the block that the peer in this state should get."""
    block, number = to_sparse_block(message), len(state["accepted"]) + 1
    header, batch = block.header, true_batch(state, number)
    parts = [
        checked(f"block {header.number}", f"block {number}", flaw),
        checked(
            f"previous {short_hash(header.previous_hash)}", f"previous {short_hash(parent_hash(state))}", flaw
        ),
        Chip(f"data {short_hash(header.data_hash)}", "plain"),
    ]
    yield row("header", parts)
    yield row("signed", "yes" if message["header"] in message["signed"] else Chip("not this header", flaw))
    # The filter that a message names is only a hint, so a wrong one is no fault in itself.
    yield row("filter", checked(describe_contracts(message["filter"]), describe_contracts(state["wanted"]), "bad"))
    yield row("labels", label_chips(message, batch, flaw))
    yield row("bodies", body_chips(message, batch, state["wanted"], flaw))
    yield row("proof", [Chip(short_hash(digest), "busy") for digest in block.proof] or Chip("none", "faint"))


def peer_rows(state: State, refuses_next: bool) -> Iterator[Row]:
    number = len(state["accepted"]) + 1
    yield row("filter", describe_contracts(state["wanted"]))
    expected = [Chip(f"block {number}"), Chip(f"previous {short_hash(parent_hash(state))}", "faint")]
    if refuses_next:
        due = (describe_label(body) for body in true_batch(state, number) if body["contracts"] & state["wanted"])
        expected.append(
            Chip(f"would refuse the honest one, from which it needs {' '.join(due) or 'no body'}", "alarm")
        )
    yield row("expects", expected)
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
        self.withheld: Mapping[int, Tone] = {}
        """The slots that are hidden, and should not be."""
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
        if not children and slots.start in self.withheld:
            tone, says = self.withheld[slots.start], f"{says or f'{key}: hidden'}, though it matches the filter"
            text, detail = ("hidden", "but matches") if hidden else (text, "hides a match")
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


def merkle_figure(block: SparseBlock | None, withheld: Collection[int], flaw: Tone) -> Figure:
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
    bodies.withheld = dict.fromkeys(withheld, flaw)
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
