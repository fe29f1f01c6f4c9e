"""The first difference between what an implementation reports of a chain, and what it should."""

from collections.abc import Callable, Sequence, Sized
from typing import TypeVar

import msgspec

from eovkit.suite.protocol import Nonconforming

Row = TypeVar("Row")


def require_code_for_each(blocks: Sequence[Sized], codes: Sequence[Sized]) -> None:
    if list(map(len, blocks)) != list(map(len, codes)):
        raise ValueError("`codes` must have a list for each block, with a code for each transaction")


def compare_codes(first_block: int, found: Sequence[Sequence[str]], expected: Sequence[Sequence[str]]) -> None:
    if (sizes := list(map(len, found))) != (wanted := list(map(len, expected))):
        raise Nonconforming(
            "shape", f"`codes` has lists of {sizes[:20]} codes, for blocks of {wanted} transactions"
        )
    for number, (theirs, ours) in enumerate(zip(found, expected, strict=True), first_block):
        for slot, (code, right) in enumerate(zip(theirs, ours, strict=True)):
            if code != right:
                raise Nonconforming("code", f"transaction {number}:{slot} is {code[:60]}, and should be {right}")


def compare_state(found: Sequence[Row], expected: Sequence[Row], name_of: Callable[[Row], str]) -> None:
    def shown(rows: list[Row]) -> str:
        return " and ".join(msgspec.json.encode(row).decode()[:400] for row in rows[:2]) or "absent"

    sides: dict[str, tuple[list[Row], list[Row]]] = {}
    for side, rows in enumerate((found, expected)):
        for row in rows:
            sides.setdefault(name_of(row), ([], []))[side].append(row)
    for name, (theirs, ours) in sorted(sides.items()):
        if theirs != ours:
            raise Nonconforming(
                "state", f"in the end {name[:200]} is {shown(theirs)}, and should be {shown(ours)}"
            )
