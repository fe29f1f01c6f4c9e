"""A trace in a few lines: its chain, its schedule and its codes."""

import re
from collections.abc import Iterator
from textwrap import wrap

from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value, format_value
from eovkit.drivers.variant import REFERENCE
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.replay.areas import area_of, as_told
from eovkit.replay.ordering_story import describe_ordering_action, tell_ordering
from eovkit.replay.relay_story import describe_relay_action, tell_relay
from eovkit.replay.sparse_story import describe_codes, describe_filters, describe_sparse_action
from eovkit.replay.symbols import NO_VERSION, from_entries
from eovkit.replay.validation_driver import ValidationDriver, names_of, state_forks
from eovkit.validation.serial import SerialValidator

_WHOLE_JOB = re.compile(r"Claim (\d+:\d+), ReadDirty \1, ReadStore \1, Apply \1, Remove \1\b")


def describe_action(action: Value) -> str:
    if "node" in action:
        return describe_ordering_action(action)
    if "channel" in action:
        return describe_relay_action(action)
    if action.get("peer"):
        return describe_sparse_action(action)
    if action["name"] == "Endorse":
        return f"Endorse at height {action['height']}"
    return (
        f"{action['name']} {describe_version(action['at'])}" if action["at"] != NO_VERSION else str(action["name"])
    )


def tell(trace: Trace) -> list[str]:
    try:
        if (area := area_of(trace)) == "ordering":
            return tell_ordering(trace)
        if area == "sparse-block":
            return tell_relay(trace)
        last = as_told(area, trace.states[-1])
        present = [describe_key(key) for key in sorted(last["genesis"]) if key != CONFIG and key[0] != LIFECYCLE]
        genesis = [f"genesis   {', '.join(present)}"] if present else []
        steps = ", ".join(describe_action(state["action"]) for state in trace.states[1:])
        steps = _WHOLE_JOB.sub(r"Claim..Remove \1", steps)
        schedule = wrap(steps, 100, initial_indent="schedule  ", subsequent_indent=" " * 10)
        return [*genesis, *describe_filters(last), *describe_chain(last), *describe_state(last), *schedule]
    except (LookupError, TypeError, ValueError, AttributeError, StepError):
        # An edited spec may have other variables.
        return [f"{name} = {format_value(value)}" for name, value in trace.states[-1].items()]


def describe_chain(state: State) -> Iterator[str]:
    """Each transaction with its code, and with the reference's where that differs."""
    blocks, codes = state["chain"], state["codes"]
    usual = usual_endorsers(state)
    _, right = ValidationDriver(state, {}, REFERENCE).run_serially(SerialValidator, len(blocks))
    for number, block in enumerate(blocks, start=1):
        for slot, tx in enumerate(block):
            code = codes[number - 1][slot] if number <= len(codes) else "not committed"
            serial = right[number - 1].verdicts[slot].code.name
            given = {code} - {"not committed"}
            if "peers" in state:
                code, given = describe_codes(state["peers"], (number, slot))
            remark = f", where Fabric gives {serial}" if given - {serial} else ""
            yield f"{number}:{slot:<7} {', '.join(describe_operations(tx, blocks, usual))}  ->  {code}{remark}"


def describe_state(state: State) -> Iterator[str]:
    """The keys that differ from a serial peer's, unless a wrong code accounts for that."""
    driver = ValidationDriver(state, {}, REFERENCE)
    holders = [("", state["state"], len(state["codes"]), None)] + [
        (f"on {name}, ", peer["state"], peer["height"], peer["filter"])
        for name, peer in sorted(state.get("peers", {}).items())
        if all(number > peer["height"] for number in peer["blocks"])
    ]
    for where, held, height, contracts in holders:
        store, outcomes = driver.run_serially(SerialValidator, height)
        if any(names_of(outcome) != codes for outcome, codes in zip(outcomes, state["codes"], strict=False)):
            return
        serial = from_entries(dict(store.entries()))
        if contracts is not None:
            serial = {key: entry for key, entry in serial.items() if key[0] in contracts or key in held}
        yield from (f"state     {where}{fork}" for fork in state_forks(held, serial, height))


def usual_endorsers(state: State) -> set[str]:
    return {"Org1", "Org2"} if "peers" in state else {"Org1"}


def describe_operations(tx: Value, chain: Value, usual: set[str]) -> list[str]:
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
    # Only the unusual is worth a mention. With sparse peers, it is usual for both organisations to endorse.
    if tx["endorsers"] and tx["endorsers"] != usual:
        parts.append(f"endorsed by {', '.join(sorted(tx['endorsers']))}")
    return [*parts, *filter(None, [tx["flaw"]])]


def describe_key(key: Value) -> str:
    return f"def({key[1]})" if key[0] == LIFECYCLE else str(key[1])


def describe_version(version: Value) -> str:
    return "absent" if version == NO_VERSION else f"{version[0]}:{version[1]}"
