"""Shows what the traces of all peers have: a chain of transactions with their codes, and a state."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import TypeAlias

from eovkit.areas.validation.replay import (
    NO_VERSION,
    ValidationDriver,
    code_names,
    from_entries,
    from_key,
    state_forks,
)
from eovkit.areas.validation.variants import VARIANTS, Fabric14
from eovkit.checking.itf import Trace
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.ledger.verdict import Duplicate, Malformed, Phantom, PolicyJustChanged, StaleRead, UnmetPolicy, Verdict
from eovkit.validation.serial import SerialValidator
from eovkit.viewer.display import Cell, Chip, Panel, Row, Table, code_chip, row, schedule_lines, table
from eovkit.viewer.graph import At, name_of

ProgressCells: TypeAlias = Callable[[At], Sequence[Cell]]
"""How far a transaction has come: a cell for each column."""


ONE_ENDORSER = frozenset({"Org1"})
_WHOLE_JOB = re.compile(r"Claim (\d+:\d+), ReadDirty \1, ReadStore \1, Apply \1, Remove \1\b")


class ValidationPanels:
    def __init__(self, trace: Trace, variant: Variant) -> None:
        self.chain = ChainTables()

    def panels(self, step: int, state: State) -> Iterator[Panel]:
        def progress(at: At) -> list[Cell]:
            code = committed_code(state, at)
            return [(code_chip(code) if code else Chip("not committed", "faint"),)]

        yield from self.chain.tables(state, ["code"], progress)
        serial = self.chain.serial(state)
        yield table("State", ["key", "committed"], state_rows(state, serial))
        yield table("Ids in use", ["id"], (row(str(tx_id)) for tx_id in sorted(state["ids"])))


class SerialRun:
    """What a serial peer makes of a state's chain. All else is held against this."""

    def __init__(self, state: State, validator: type[SerialValidator] = SerialValidator) -> None:
        self.name = {SerialValidator: "Fabric", Fabric14: "Fabric 1.4"}.get(validator, "the variant's serial peer")
        self.chain, driver = state["chain"], ValidationDriver(state, {}, REFERENCE)
        self.verdicts: dict[At, Verdict] = {
            (outcome.block.number, slot): verdict
            for outcome in driver.run_serially(validator, len(self.chain))[1]
            for slot, verdict in enumerate(outcome.verdicts)
        }
        self.state_after: Callable[[int], Value] = cache(
            lambda number: from_entries(dict(driver.run_serially(validator, number)[0].entries()))
        )

    def state_before(self, at: At) -> Value:
        entries = dict(self.state_after(at[0] - 1))
        for slot in range(at[1]):
            entries |= from_entries(self.verdicts[at[0], slot].updates)
        return entries

    def misread(self, at: At, seen: Value, held: Callable[[Value], bool] = lambda key: True) -> Iterator[str]:
        """Where the entries that a transaction was judged on are not those that its turn gives it."""
        tx, right = self.chain[at[0] - 1][at[1]], self.state_before(at)
        keys = {CONFIG, (LIFECYCLE, tx["contract"]), *tx["writes"], *tx["policies"]}
        for key in sorted(filter(held, keys.union(*(read["seen"] for read in tx["reads"])))):
            if (found := live_text(seen.get(key))) != (due := live_text(right.get(key))):
                yield f"saw {describe_key(key)} = {found}, not {due}"


class ChainTables:
    """The chain, and below it each code that a serial peer would not give."""

    def __init__(
        self, usual: frozenset[str] = ONE_ENDORSER, validator: type[SerialValidator] = SerialValidator
    ) -> None:
        self._usual, self._validator = usual, validator
        self._serial: SerialRun | None = None
        self._operations: dict[At, Cell] = {}

    def serial(self, state: State) -> SerialRun:
        """It follows from the chain alone, which few steps change."""
        if not self._serial or self._serial.chain != state["chain"]:
            self._serial, chain = SerialRun(state, self._validator), state["chain"]
            self._operations = {
                at: operations_of(chain[at[0] - 1][at[1]], state, self._usual) for at in self._serial.verdicts
            }
        return self._serial

    def tables(
        self,
        state: State,
        columns: Sequence[str],
        progress: ProgressCells,
        grounds: Callable[[At, str], Iterable[str]] = lambda at, column: (),
    ) -> Iterator[Table]:
        """`grounds` tells how the code in a column came about."""
        serial, rows, wrong = self.serial(state), [], []
        for at, verdict in serial.verdicts.items():
            right, cells = verdict.code.name, []
            for column, chips in zip(columns, progress(at), strict=True):
                if chips and chips[0].tone in ("good", "bad") and chips[0].text != right:
                    chips = (Chip(chips[0].text, "alarm"), *chips[1:])
                    name = name_of(at) if column == "code" else f"{name_of(at)} on {column}"
                    given = [chips[0], *map(Chip, grounds(at, column))]
                    wrong.append(row(name, given, [code_chip(right), Chip(reason_for(verdict))]))
                cells.append(chips)
            rows.append(row(name_of(at), self._operations[at], *cells, Chip(right, "faint")))
        for slot, tx in enumerate(state["batch"]):
            cells = [(Chip("not yet cut", "ghost"),), *[()] * len(columns)]
            rows.append(row(name_of((len(serial.chain) + 1, slot)), operations_of(tx, state, self._usual), *cells))
        yield table("Chain", ["tx", "operations", *columns, f"{serial.name} gives"], rows, wide=True)
        if wrong:
            yield table("Wrong codes", ["tx", "this run gives", f"{serial.name} gives"], wrong, wide=True)


def reason_for(verdict: Verdict) -> str:
    match verdict.cause:
        case (StaleRead() as read) | Phantom(change=StaleRead() as read):
            since = f"{read.winner} has written it since" if read.winner else "it is gone"
            return f"it read {describe_key(from_key(read.key))}@{read.read or 'absent'}, and {since}"
        case Duplicate(first_use):
            return f"{first_use} has used its id"
        case UnmetPolicy(source=source, endorsers=endorsers):
            return f"{' and '.join(endorsers) or 'no endorsement'} does not meet the {source}'s policy"
        case PolicyJustChanged(key, winner):
            return f"{winner} has just set the policy of {describe_key(from_key(key))}"
        case Malformed(reason):
            return reason
        case None:
            return "its id is free, its policies are met and its reads hold"
    return "in its turn it fails"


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


def live_text(entry: Value) -> str:
    return entry_text(entry) if entry and entry["value"] else "none"


def is_genesis_setting(key: Value, entry: Value, state: State) -> bool:
    """A definition or a configuration that is still the genesis block's."""
    return bool((key == CONFIG or key[0] == LIFECYCLE) and entry == state["genesis"].get(key))


def entry_chips(entries: Value, state: State) -> list[Chip]:
    shown = (key for key in sorted(entries) if not is_genesis_setting(key, entries[key], state))
    return [Chip(f"{describe_key(key)} = {entry_text(entries[key])}", "plain") for key in shown]


def keys_shown(state: State, *layers: Value) -> set[Value]:
    return {key for layer in layers for key, entry in layer.items() if not is_genesis_setting(key, entry, state)}


def stored_cell(entry: Value, right: Value, demand: str = "should be") -> Cell:
    """A stored entry, held against the serial peer's."""
    if live_text(entry) != live_text(right):
        return Chip(live_text(entry), "alarm"), Chip(f"{demand} {live_text(right)}")
    return (Chip(entry_text(entry), "plain") if entry else Chip("none", "faint"),)


def state_rows(
    state: State, serial: SerialRun, dirty: Collection[Value] = (), above: Callable[[Value], Chip] | None = None
) -> Iterator[Row]:
    """A row for each key that is stored, should be, or is `dirty`. `above` draws its dirty entry."""
    stored, right = state["state"], serial.state_after(len(state["codes"]))
    for key in sorted(keys_shown(state, stored, right).union(dirty)):
        yield row(
            describe_key(key), *([above(key)] if above else []), stored_cell(stored.get(key), right.get(key))
        )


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

    variant = VARIANTS.get(trace.origin.variant, REFERENCE) if trace.origin and "jobs" in last else REFERENCE
    return [
        *describe_genesis(last),
        *describe_chain(last, codes_at, validator=variant.serial),
        *describe_state(last),
        *schedule_lines(_WHOLE_JOB.sub(r"Claim..Remove \1", steps)),
    ]


def describe_genesis(state: State) -> list[str]:
    present = [describe_key(key) for key in sorted(state["genesis"]) if key != CONFIG and key[0] != LIFECYCLE]
    return [f"genesis   {', '.join(present)}"] if present else []


def describe_chain(
    state: State,
    codes_at: Callable[[At], tuple[str, set[str]]],
    usual: frozenset[str] = ONE_ENDORSER,
    validator: type[SerialValidator] = SerialValidator,
) -> Iterator[str]:
    """Each transaction with its code, and with the reference's where that differs.

    `codes_at` gives what has become of a transaction: in words, and as the codes among those.
    """
    serial = SerialRun(state, validator)
    for (number, slot), verdict in serial.verdicts.items():
        (text, given), tx = codes_at((number, slot)), state["chain"][number - 1][slot]
        remark = f", where {serial.name} gives {verdict.code.name}" if given - {verdict.code.name} else ""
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
