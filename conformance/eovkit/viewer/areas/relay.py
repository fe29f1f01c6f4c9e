"""Sparse blocks: what was ordered, the message with its proof, and what the peer made of it."""

from collections.abc import Iterator

from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.replay.relay_story import describe_contracts, describe_label
from eovkit.replay.relay_symbols import to_sparse_block
from eovkit.viewer.areas.merkle import merkle_figure, short
from eovkit.viewer.display import Chip, Panel, Row, row, table


class RelayArea:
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
    parts = f"block {header.number}", f"previous {short(header.previous_hash)}", f"data {short(header.data_hash)}"
    yield row("header", (Chip(part, "plain") for part in parts))
    yield row("signed", "yes" if message["header"] in message["signed"] else Chip("not this header", "bad"))
    yield row("filter", describe_contracts(message["filter"]))
    yield row("labels", label_chips(message))
    yield row("bodies", body_chips(message))
    yield row("proof", [Chip(short(digest), "busy") for digest in block.proof] or Chip("none", "faint"))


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
