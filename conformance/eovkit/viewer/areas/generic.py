"""A trace of any other spec: its variables, taken apart as far as helps to see what changed."""

from collections.abc import Iterator, Sequence

from eovkit.checking.values import Record, State, Value, format_value
from eovkit.viewer.display import Chip, Row, Table, row, table

_DEEPEST, _SHORT = 3, 60
_ACTION_VARIABLES = ("mbt::actionTaken", "action_taken", "action")


def variables_table(state: State) -> Table:
    rows = (one for name, value in state.items() for one in rows_of(name, value, 0))
    return table("Variables", ["name", "value"], rows, wide=True)


def rows_of(path: str, value: Value, depth: int) -> Iterator[Row]:
    text = format_value(value)
    if isinstance(value, frozenset):
        members = (Chip(member, "plain") for member in sorted(map(format_value, value)))
        yield row(path, [Chip("{", "faint"), *members, Chip("}", "faint")])
    elif isinstance(value, dict) and value and depth < (_DEEPEST if len(text) > _SHORT else 1):
        for key in sorted(value, key=lambda key: (0, key) if isinstance(key, int) else (1, format_value(key))):
            selector = f".{key}" if isinstance(value, Record) else f"[{format_value(key)}]"
            yield from rows_of(path + selector, value[key], depth + 1)
    elif isinstance(value, tuple) and depth < _DEEPEST and len(text) > _SHORT:
        for index, item in enumerate(value, start=1):
            yield from rows_of(f"{path}[{index}]", item, depth + 1)
    else:
        yield row(path, text)


def generic_title(states: Sequence[State], step: int) -> str:
    """The action, where a tool has recorded one, or else the variables that changed."""
    state = states[step]
    if not step:
        return "Init"
    for name in _ACTION_VARIABLES:
        if isinstance(state.get(name), str):
            return str(state[name])
    return ", ".join(name for name in state if state[name] != states[step - 1].get(name)) or "no change"
