"""Every state that a peer's valid transactions have left. It decides nothing: it finds what TLC is shown."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, takewhile
from operator import itemgetter
from typing import NamedTuple

from sortedcontainers import SortedSet

from eovkit.forensics.text import one_line
from eovkit.logs.outcomes.events import Found, Keyed, Scan, Version, Written


class Name(NamedTuple):
    namespace: str
    key: str
    stray: bool = False
    """A range gave it a second time, or from beyond its ends. No state has such a key."""

    def __str__(self) -> str:
        name = one_line(f"{self.namespace}/{self.key}" if self.namespace else self.key) or '""'
        return f"{name} (outside its range, or twice in it)" if self.stray else name


class Row(NamedTuple):
    """As a node shows it, a row has None for a part that it does not give."""

    version: Version | None
    value: str | None
    policy: str | None

    def matches(self, whole: "Row") -> bool:
        return all(part in (None, other) for part, other in zip(self, whole, strict=True))

    def __str__(self) -> str:
        if self == ABSENT:
            return "absent"
        value = "" if self.value is None else f'"{one_line(self.value)}"' if self.value else "empty"
        version = "version {}:{}".format(*self.version) if self.version else ""
        policy = f" with the policy {one_line(self.policy)}" if self.policy else ""
        return " at ".join(filter(None, [value, version])) + policy


NO_VERSION = (-1, -1)
ABSENT = Row(NO_VERSION, "", "")


def name_of(keyed: Keyed) -> Name:
    return Name(keyed.namespace, keyed.key)


def row_of(written: Written) -> Row:
    """An empty value with a version is a row that the store kept, where it should have deleted the key."""
    is_kept = written.value is not None and written.version
    return Row(written.version, written.value, written.policy) if is_kept else ABSENT


def covers(scan: Scan, name: Name) -> bool:
    """Python orders text by code point, which is also the order of UTF-8."""
    before_end = not scan.end or name.key < scan.end or (name.key == scan.end and not scan.exhausted)
    return name.namespace == scan.namespace and scan.start <= name.key and before_end


def results_of(scan: Scan) -> dict[Name, Found]:
    results: dict[Name, Found] = {}
    for found in scan.results or ():
        name = Name(scan.namespace, found.key)
        results[name._replace(stray=name in results or not covers(scan, name))] = found
    return results


class History:
    def __init__(self, height: int, state: Iterable[Written]) -> None:
        self.base = self.top = height
        """The lowest and the highest height whose state is known."""
        self._rows = {name_of(row): [(height, row_of(row))] for row in state if row.value}
        """For each key, its rows with the heights from which they hold."""
        self._live, self._ever = SortedSet(self._rows), SortedSet(self._rows)

    def write(self, name: Name, row: Row) -> None:
        """The row holds from the top on."""
        rows = self._rows.setdefault(name, [])
        if rows and rows[-1][0] == self.top:
            rows.pop()
        rows.append((self.top, row))
        self._ever.add(name)
        (self._live.discard if row == ABSENT else self._live.add)(name)

    def at(self, name: Name, height: int) -> Row:
        return self._period(name, height)[1]

    def _period(self, name: Name, height: int) -> tuple[int, Row, int]:
        """The key's row at a height, between the first and the last height at which it holds."""
        rows = self._rows.get(name, [])
        after = bisect_right(rows, height, key=itemgetter(0))
        first, row = rows[after - 1] if after else (self.base, ABSENT)
        return first, row, rows[after][0] - 1 if after < len(rows) else self.top

    def names(self, height: int, start: Name | None = None, scan: Scan | None = None) -> Iterator[Name]:
        known: Iterable[Name] = (self._live if height == self.top else self._ever).irange(start)
        if scan:
            known = takewhile(lambda name: covers(scan, name), known)
        return (name for name in known if self.at(name, height) != ABSENT)

    def missed(self, scan: Scan, results: Mapping[Name, object], height: int) -> list[Name]:
        """A key that the scan should have found. One proves as much as all, and keeps the time linear."""
        present = self.names(height, Name(scan.namespace, scan.start), scan)
        return list(islice((name for name in present if name not in results), 1))

    def before(self, name: Name, seen: Row, height: int) -> int:
        """The key is not as seen at this height. Gives the highest below it at which it may be."""
        if seen.version and seen != ABSENT:
            _, row, last = self._period(name, max(seen.version[0] + 1, self.base))
            if seen.matches(row):
                return last if last < height else self.base - 1
        return self._period(name, height)[0] - 1
