"""Ordered look-ups, which the specs do not need: they try every key of a range, and every transaction."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Generic, TypeVar

from sortedcontainers import SortedDict, SortedList

from eovkit.ledger.state import Entry, Key, KeyRange, Position

Value = TypeVar("Value")


class KeyIndex(dict[Key, Value], Generic[Value]):
    """A dict of keys that can also be scanned in order.

    Many workloads never scan, so it keeps the order only from the first scan on. Change it by item
    assignment, `setdefault` and `del` alone: the other methods of a dict bypass the order.
    """

    _order: SortedList[Key] | None = None

    def __setitem__(self, key: Key, value: Value) -> None:
        if self._order is not None and key not in self:
            self._order.add(key)
        dict.__setitem__(self, key, value)

    def setdefault(self, key: Key, value: Value, /) -> Value:
        if self._order is not None and key not in self:
            self._order.add(key)
        return dict.setdefault(self, key, value)

    def __delitem__(self, key: Key) -> None:
        dict.__delitem__(self, key)
        if self._order is not None:
            self._order.remove(key)

    def within(self, keys: KeyRange) -> Iterator[tuple[Key, Value]]:
        if self._order is None:
            self._order = SortedList(self)
        return ((key, self[key]) for key in self._order.irange(keys.start, keys.end, inclusive=(True, False)))


class RangeIndex:
    """Which transactions have scanned a range that holds a given key.

    The ends of all ranges cut the keys into segments, and each segment lists the scanners that cover it.
    """

    def __init__(self) -> None:
        self._segments: SortedDict[Key, Counter[Position]] = SortedDict()
        self._ends: Counter[Key] = Counter()

    def __len__(self) -> int:
        return len(self._segments)

    def covering(self, key: Key) -> Counter[Position]:
        start = next(self._segments.irange(maximum=key, reverse=True), None)
        return Counter() if start is None else self._segments[start]

    def add(self, keys: KeyRange, scanner: Position) -> None:
        for end in keys:
            if end not in self._segments:
                self._segments[end] = self.covering(end).copy()
            self._ends[end] += 1
        for start in self._segments.irange(*keys, inclusive=(True, False)):
            self._segments[start][scanner] += 1

    def remove(self, keys: KeyRange, scanner: Position) -> None:
        for start in self._segments.irange(*keys, inclusive=(True, False)):
            scanners = self._segments[start]
            scanners[scanner] -= 1
            if not scanners[scanner]:
                del scanners[scanner]
        for end in keys:
            self._ends[end] -= 1
            if not self._ends[end]:
                # No range starts or stops here now, so the segment equals the one before it.
                del self._ends[end], self._segments[end]


def overlaid(
    newer: Iterable[tuple[Key, Entry]], older: Iterable[tuple[Key, Entry]]
) -> Iterator[tuple[Key, Entry]]:
    """Merge two scans in key order. Where both have a key, the newer entry hides the older."""
    by_key = itemgetter(0)
    return (next(same) for _, same in groupby(heapq.merge(newer, older, key=by_key), by_key))


def net_updates(in_block_order: Iterable[Mapping[Key, Entry]]) -> dict[Key, Entry]:
    """The last write to each key."""
    return {key: entry for updates in in_block_order for key, entry in updates.items()}
