"""What all validators' traces have: a chain of transactions with their codes, and a state."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import REFERENCE
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.replay.story import describe_key, describe_operations, describe_version, usual_endorsers
from eovkit.replay.validation_driver import ValidationDriver, names_of
from eovkit.validation.serial import SerialValidator
from eovkit.viewer.display import Cell, Chip, Panel, Row, Table, code_chip, row, table
from eovkit.viewer.graph import At, name_of

Standing: TypeAlias = Callable[[At], Sequence[Cell]]
"""How far a transaction has come: a cell for each column."""


class Chain:
    """Keeps what follows from the chain alone, which few steps change."""

    def __init__(self) -> None:
        self._blocks: Value = None
        self._transactions: dict[At, tuple[Cell, str]] = {}

    def table(self, state: State, columns: Sequence[str], standing: Standing) -> Table:
        if state["chain"] != self._blocks:
            self._transactions, self._blocks = dict(judged(state)), state["chain"]
        rows = []
        for at, (operations, right) in self._transactions.items():
            cells = standing(at)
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
            rows.append(row(name_of((len(self._blocks) + 1, slot)), operations_of(tx, state), *cells))
        return table("Chain", ["tx", "operations", *columns, "Fabric gives"], rows, wide=True)


def judged(state: State) -> Iterator[tuple[At, tuple[Cell, str]]]:
    """Each transaction's operations, and its code on a serial peer."""
    _, outcomes = ValidationDriver(state, {}, REFERENCE).run_serially(SerialValidator, len(state["chain"]))
    for number, (block, outcome) in enumerate(zip(state["chain"], outcomes, strict=True), start=1):
        for slot, (tx, code) in enumerate(zip(block, names_of(outcome), strict=True)):
            yield (number, slot), (operations_of(tx, state), code)


def operations_of(tx: Value, state: State) -> Cell:
    """Nearly every transaction reads its contract's first definition, so that read stays in the background."""
    texts = describe_operations(tx, state["chain"], usual_endorsers(state))
    return tuple(
        Chip(text, "faint" if text.startswith("get def(") and text.endswith("@0:0") else "plain") for text in texts
    )


def committed_code(state: State, at: At) -> str:
    number, slot = at
    return str(state["codes"][number - 1][slot]) if number <= len(state["codes"]) else ""


def entry_text(entry: Value) -> str:
    policy = f", policy {entry['policy']}" if entry["policy"] else ""
    return f"{entry['value'] or 'deleted'} @{describe_version(entry['version'])}{policy}"


def is_scenery(key: Value, entry: Value, state: State) -> bool:
    """A definition or a configuration that is still the genesis block's."""
    return bool((key == CONFIG or key[0] == LIFECYCLE) and entry == state["genesis"].get(key))


def entry_chips(entries: Value, state: State) -> list[Chip]:
    shown = (key for key in sorted(entries) if not is_scenery(key, entries[key], state))
    return [Chip(f"{describe_key(key)} = {entry_text(entries[key])}", "plain") for key in shown]


def state_rows(state: State, *layers: Value) -> Iterator[Row]:
    """A row for each key, with its entry in each layer."""
    keys = {key for layer in layers for key, entry in layer.items() if not is_scenery(key, entry, state)}
    for key in sorted(keys):
        cells = (
            Chip(entry_text(layer[key]), "plain") if key in layer else Chip("none", "faint") for layer in layers
        )
        yield row(describe_key(key), *cells)


class ValidationArea:
    def __init__(self, trace: Trace) -> None:
        self.chain = Chain()

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        def standing(at: At) -> list[Cell]:
            code = committed_code(state, at)
            return [(code_chip(code) if code else Chip("not committed", "faint"),)]

        yield self.chain.table(state, ["code"], standing)
        yield table("State", ["key", "committed"], state_rows(state, state["state"]))
        yield table("Ids in use", ["id"], (row(str(tx_id)) for tx_id in sorted(state["ids"])))
