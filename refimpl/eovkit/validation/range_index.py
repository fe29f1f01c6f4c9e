"""Finds the waiting ranges that cover a key, without looking at those that do not."""

from collections import Counter

from sortedcontainers import SortedDict

from eovkit.ledger.state import Key, KeyRange, Position


class RangeIndex:
    """The ends of all ranges cut the keys into segments. Each lists the scanners that cover it."""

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
