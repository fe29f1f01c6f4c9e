"""A trace of sparse blocks in a few lines: what was ordered, what the sender did, and what the peer took."""

from itertools import pairwise
from textwrap import wrap

from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value


def describe_relay_action(action: Value) -> str:
    if action["name"] == "Offer":
        return f"Offer block {action['number']} of {action['channel']}"
    if action["name"] == "SwitchFilter":
        return f"SwitchFilter to {describe_contracts(action['filter'])}"
    return str(action["name"])


def tell_relay(trace: Trace) -> list[str]:
    last = trace.states[-1]
    lines = [
        f"{channel:<9} block {number}: {' '.join(map(describe_label, batch))}"
        for channel, batches in sorted(last["ordered"].items(), reverse=True)
        for number, batch in enumerate(batches, start=1)
    ]
    steps = ", ".join(describe_step(before, after) for before, after in pairwise(trace.states))
    lines += wrap(steps, 100, initial_indent="schedule  ", subsequent_indent=" " * 10)
    for number, taken in enumerate(last["accepted"], start=1):
        labels = " ".join(map(describe_label, taken["labels"]))
        held = ", ".join(f"{number}:{slot}" for slot in sorted(taken["bodies"])) or "no transaction"
        lines.append(f"accepted  block {number}: {labels}; for {describe_contracts(taken['filter'])}, {held}")
    return lines


def describe_step(before: State, after: State) -> str:
    step = describe_relay_action(after["action"])
    if step == "Tamper":
        old, new = (sent["message"] for state in (before, after) for sent in state["inFlight"])
        return f"Tamper with {' and '.join(part for part in sorted(old) if old[part] != new[part])}"
    return f"{step} (fails on {after['objection']})" if after["objection"] else step


def describe_label(label: Value) -> str:
    return f"{label['id']}({describe_contracts(label['contracts'])})"


def describe_contracts(contracts: Value) -> str:
    return "+".join(sorted(contracts)) or "no contract"
