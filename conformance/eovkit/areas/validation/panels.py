"""Shows what the traces of all peers have: a chain of transactions with their codes, and a state."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from eovkit.areas.validation.replay import NO_VERSION, ValidationDriver, code_names, from_entries, state_forks
from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import REFERENCE
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.validation.serial import SerialValidator
from eovkit.viewer.display import Cell, Chip, Panel, Row, Table, code_chip, row, schedule_lines, table
from eovkit.viewer.graph import At, name_of

ProgressCells: TypeAlias = Callable[[At], Sequence[Cell]]
"""How far a transaction has come: a cell for each column."""


ONE_ENDORSER = frozenset({"Org1"})
_WHOLE_JOB = re.compile(r"Claim (\d+:\d+), ReadDirty \1, ReadStore \1, Apply \1, Remove \1\b")


class ValidationPanels:
    def __init__(self, trace: Trace) -> None:
        self.chain = ChainTable()

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        def progress(at: At) -> list[Cell]:
            code = committed_code(state, at)
            return [(code_chip(code) if code else Chip("not committed", "faint"),)]

        yield self.chain.table(state, ["code"], progress)
        yield table("State", ["key", "committed"], state_rows(state, state["state"]))
        yield table("Ids in use", ["id"], (row(str(tx_id)) for tx_id in sorted(state["ids"])))


class ChainTable:
    """Keeps what follows from the chain alone, which few steps change."""

    def __init__(self, usual: frozenset[str] = ONE_ENDORSER) -> None:
        self._usual = usual
        self._blocks: Value = None
        self._transactions: dict[At, tuple[Cell, str]] = {}

    def table(self, state: State, columns: Sequence[str], progress: ProgressCells) -> Table:
        if state["chain"] != self._blocks:
            self._transactions = {
                at: (operations_of(tx, state, self._usual), code) for at, tx, code in with_serial_codes(state)
            }
            self._blocks = state["chain"]
        rows = []
        for at, (operations, right) in self._transactions.items():
            cells = progress(at)
            differs = any(chip.tone in ("good", "bad") and chip.text != right for one in cells for chip in one)
            rows.append(
                row(
                    name_of(at),
                    operations,
                    *cells,
                    Chip(f"≠ {right}", "alarm") if differs else Chip(right, "faint"),
                )
            )
        for slot, tx in enumerate(state["batch"]):
            cells = [(Chip("not yet cut", "ghost"),), *[()] * len(columns)]
            rows.append(row(name_of((len(self._blocks) + 1, slot)), operations_of(tx, state, self._usual), *cells))
        return table("Chain", ["tx", "operations", *columns, "Fabric gives"], rows, wide=True)


def with_serial_codes(state: State) -> Iterator[tuple[At, Value, str]]:
    """Each transaction of the chain, and its code on a serial peer."""
    _, outcomes = ValidationDriver(state, {}, REFERENCE).run_serially(SerialValidator, len(state["chain"]))
    for number, (block, outcome) in enumerate(zip(state["chain"], outcomes, strict=True), start=1):
        for slot, (tx, code) in enumerate(zip(block, code_names(outcome), strict=True)):
            yield (number, slot), tx, code


def operations_of(tx: Value, state: State, usual: frozenset[str]) -> Cell:
    """Nearly every transaction reads its contract's first definition, so that read stays in the background."""
    texts = describe_operations(tx, state["chain"], usual)
    return tuple(
        Chip(text, "faint" if text.startswith("get def(") and text.endswith("@0:0") else "plain") for text in texts
    )


def committed_code(state: State, at: At) -> str:
    number, slot = at
    return str(state["codes"][number - 1][slot]) if number <= len(state["codes"]) else ""


def entry_text(entry: Value) -> str:
    policy = f", policy {entry['policy']}" if entry["policy"] else ""
    return f"{entry['value'] or 'deleted'} @{describe_version(entry['version'])}{policy}"


def is_genesis_setting(key: Value, entry: Value, state: State) -> bool:
    """A definition or a configuration that is still the genesis block's."""
    return bool((key == CONFIG or key[0] == LIFECYCLE) and entry == state["genesis"].get(key))


def entry_chips(entries: Value, state: State) -> list[Chip]:
    shown = (key for key in sorted(entries) if not is_genesis_setting(key, entries[key], state))
    return [Chip(f"{describe_key(key)} = {entry_text(entries[key])}", "plain") for key in shown]


def state_rows(state: State, *layers: Value) -> Iterator[Row]:
    """A row for each key, with its entry in each layer."""
    keys = {key for layer in layers for key, entry in layer.items() if not is_genesis_setting(key, entry, state)}
    for key in sorted(keys):
        cells = (
            Chip(entry_text(layer[key]), "plain") if key in layer else Chip("none", "faint") for layer in layers
        )
        yield row(describe_key(key), *cells)


# A trace in a few lines


def describe_action(action: Value) -> str:
    if action["name"] == "Endorse":
        return f"Endorse at height {action['height']}"
    return (
        f"{action['name']} {describe_version(action['at'])}" if action["at"] != NO_VERSION else str(action["name"])
    )


def summarise(trace: Trace) -> list[str]:
    last = trace.states[-1]
    steps = ", ".join(describe_action(state["action"]) for state in trace.states[1:])

    def codes_at(at: At) -> tuple[str, set[str]]:
        return (code, {code}) if (code := committed_code(last, at)) else ("not committed", set())

    return [
        *describe_genesis(last),
        *describe_chain(last, codes_at),
        *describe_state(last),
        *schedule_lines(_WHOLE_JOB.sub(r"Claim..Remove \1", steps)),
    ]


def describe_genesis(state: State) -> list[str]:
    present = [describe_key(key) for key in sorted(state["genesis"]) if key != CONFIG and key[0] != LIFECYCLE]
    return [f"genesis   {', '.join(present)}"] if present else []


def describe_chain(
    state: State, codes_at: Callable[[At], tuple[str, set[str]]], usual: frozenset[str] = ONE_ENDORSER
) -> Iterator[str]:
    """Each transaction with its code, and with the reference's where that differs.

    `codes_at` gives what has become of a transaction: in words, and as the codes among those.
    """
    for (number, slot), tx, serial in with_serial_codes(state):
        text, given = codes_at((number, slot))
        remark = f", where Fabric gives {serial}" if given - {serial} else ""
        yield f"{number}:{slot:<7} {', '.join(describe_operations(tx, state['chain'], usual))}  ->  {text}{remark}"


def describe_state(state: State, others: Sequence[tuple[str, Value, int, Value]] = ()) -> Iterator[str]:
    """The keys that differ from a serial peer's, unless a wrong code accounts for that.

    Each of the `others` is a further peer: how to name it, its state, its height and its contracts.
    """
    driver = ValidationDriver(state, {}, REFERENCE)
    for where, held, height, contracts in [("", state["state"], len(state["codes"]), None), *others]:
        store, outcomes = driver.run_serially(SerialValidator, height)
        if any(code_names(outcome) != codes for outcome, codes in zip(outcomes, state["codes"], strict=False)):
            return
        serial = from_entries(dict(store.entries()))
        if contracts is not None:
            serial = {key: entry for key, entry in serial.items() if key[0] in contracts or key in held}
        yield from (f"state     {where}{fork}" for fork in state_forks(held, serial, height))


def describe_operations(tx: Value, chain: Value, usual: frozenset[str]) -> list[str]:
    """The endorsers are mentioned only if they are not the `usual` ones."""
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
    if tx["endorsers"] and tx["endorsers"] != usual:
        parts.append(f"endorsed by {', '.join(sorted(tx['endorsers']))}")
    return [*parts, *filter(None, [tx["flaw"]])]


def describe_key(key: Value) -> str:
    return f"def({key[1]})" if key[0] == LIFECYCLE else str(key[1])


def describe_version(version: Value) -> str:
    return "absent" if version == NO_VERSION else f"{version[0]}:{version[1]}"
