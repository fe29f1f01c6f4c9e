"""A trace in a few lines: its chain, its schedule and its codes."""

from eovkit.checking.itf import Trace
from eovkit.checking.values import Value, format_value
from eovkit.ledger.state import LIFECYCLE
from eovkit.replay.symbols import CONFIG, NO_VERSION


def describe_action(action: Value) -> str:
    if action["name"] == "Endorse":
        return f"Endorse at height {action['height']}"
    return (
        f"{action['name']} {describe_version(action['at'])}" if action["at"] != NO_VERSION else str(action["name"])
    )


def tell(trace: Trace) -> list[str]:
    last = trace.states[-1]
    try:
        present = [describe_key(key) for key in sorted(last["genesis"]) if key != CONFIG and key[0] != LIFECYCLE]
        lines = [f"genesis   {', '.join(present)}"] if present else []
        for number, block in enumerate(last["chain"], start=1):
            codes = last["codes"][number - 1] if number <= len(last["codes"]) else ["not committed"] * len(block)
            for slot, (tx, code) in enumerate(zip(block, codes, strict=True)):
                lines.append(f"{number}:{slot:<7} {describe_transaction(tx, last['chain'])}  ->  {code}")
        return [*lines, "schedule  " + ", ".join(describe_action(state["action"]) for state in trace.states[1:])]
    except (LookupError, TypeError, ValueError):
        # An edited spec may have other variables.
        return [f"{name} = {format_value(value)}" for name, value in last.items()]


def describe_transaction(tx: Value, chain: Value) -> str:
    parts = []
    if sum(other["id"] == tx["id"] for block in chain for other in block) > 1:
        parts.append(f"id {tx['id']}")
    for read in tx["reads"]:
        seen = ", ".join(f"{describe_key(key)}@{describe_version(at)}" for key, at in sorted(read["seen"].items()))
        parts.append(f"get {seen}" if read["kind"] == "get" else f"range({seen})")
    for key, value in sorted(tx["writes"].items()):
        shown = "" if value in ("", "v") else f" = {value}"
        parts.append(f"{'put' if value else 'delete'} {describe_key(key)}{shown}")
    parts += [
        f"policy of {describe_key(key)} = {policy or 'none'}" for key, policy in sorted(tx["policies"].items())
    ]
    if tx["endorsers"] - {"Org1"}:
        parts.append(f"endorsed by {', '.join(sorted(tx['endorsers']))}")
    return ", ".join([*parts, *filter(None, [tx["flaw"]])])


def describe_key(key: Value) -> str:
    return f"def({key[1]})" if key[0] == LIFECYCLE else str(key[1])


def describe_version(version: Value) -> str:
    return "absent" if version == NO_VERSION else f"{version[0]}:{version[1]}"
