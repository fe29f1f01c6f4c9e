"""Compares two states with each other. Without the blocks, neither can be called the right one."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from eovkit.forensics.state.copies import State, decode_entry, key_of, opened_scratch, side_by_side
from eovkit.forensics.state.report import MAX_DIFFERENCES, Compared, Difference
from eovkit.forensics.state.snapshots import Snapshot, is_snapshot
from eovkit.forensics.state.sources import read_named
from eovkit.forensics.state.values import difference_of, kind_of
from eovkit.forensics.text import plural
from eovkit.ledger.errors import InputError


class StateComparison(Struct, frozen=True):
    """In each difference, `expected` is what A has and `found` what B has."""

    result: Literal["same", "behind", "forked"]
    behind: Literal["A", "B"] | None
    a: Compared
    b: Compared
    differences: list[Difference]
    difference_count: int
    problems: list[str]
    """Damage to a snapshot, and what two snapshots of one height say differently of their last block."""
    unchecked: list[str]


def diff_states(
    a: Path | str, b: Path | str, *, channel: str | None = None, password_file: Path | None = None
) -> StateComparison:
    """At different heights, a key is compared unless a block in between may have changed it."""
    snapshots = (Snapshot(place, lambda flaw: None) for place in (a, b) if is_snapshot(Path(place)))
    channel = channel or next((snapshot.channel for snapshot in snapshots), None)
    with opened_scratch() as scratch:
        first = read_named(a, channel, password_file, scratch)
        second = read_named(b, channel or first.channel, password_file, scratch)
        height, differences, count, skipped, compared = min(first.height, second.height), [], 0, 0, 0
        for row, ours, theirs in side_by_side(first.entries, second.entries):
            if ours == theirs:
                compared += 1
                continue
            key, one, other = key_of(row), *(decode_entry(side) if side else None for side in (ours, theirs))
            if not (first.holds.holds(key.namespace) and second.holds.holds(key.namespace)):
                continue
            kind = kind_of(other, one, first.as_json or second.as_json)
            if kind and (first.may_have_moved(one, height) or second.may_have_moved(other, height)):
                skipped += 1
                continue
            compared, count = compared + 1, count + bool(kind)
            if kind and count <= MAX_DIFFERENCES:
                differences.append(difference_of(key, kind, other, one, second.name))
        if not compared and not skipped:
            raise InputError(f"{first.name} and {second.name} have no key to compare")
    unchecked, forks = [*first.unchecked, *second.unchecked], snapshot_differences(first, second)
    if (reach := max(first.reach, second.reach)) > height:
        unchecked.append(f"{plural(skipped, 'key')} that blocks {height:,} to {reach - 1:,} may have changed")
    sides = [Compared(one.name, one.database, bool(one.snapshot), one.height, one.keys) for one in (first, second)]
    problems = [*first.problems, *second.problems, *forks]
    if count or forks or first.height == second.height:
        result: Literal["same", "forked"] = "forked" if count or forks else "same"
        return StateComparison(result, None, sides[0], sides[1], differences, count, problems, unchecked)
    behind: Literal["A", "B"] = "A" if first.height == height else "B"
    return StateComparison("behind", behind, sides[0], sides[1], [], 0, problems, unchecked)


def snapshot_differences(first: State, second: State) -> list[str]:
    one, other = first.snapshot, second.snapshot
    if not (one and other and one.height == other.height):
        return []
    differing = {
        "hashes": (one.last_hash, one.previous_hash) != (other.last_hash, other.previous_hash),
        "commit hashes": one.commit_hash and other.commit_hash and one.commit_hash != other.commit_hash,
        "used transaction ids": one.ids_hash != other.ids_hash,
    }
    return [
        f"they have different {what} at block {one.last_block}" for what, differs in differing.items() if differs
    ]
