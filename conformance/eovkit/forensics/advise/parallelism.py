"""The critical path: the fewest steps for a ledger, if each transaction takes one and many run at once."""

from typing import NamedTuple

from sortedcontainers import SortedDict, SortedList

from eovkit.ledger.state import Key, KeyRange, Position
from eovkit.validation.dependencies import Footprint
from eovkit.validation.indexes import KeyIndex


class Link(NamedTuple):
    """The end of a chain of transactions, each of which must wait for the one before."""

    length: int
    position: Position
    key: Key | None
    before: "Link | None"


def length_of(link: Link | None) -> int:
    return link.length if link else 0


class CriticalPath:
    """The longest chain of edges in the whole graph. It keeps the longest at each key, and never the edges."""

    def __init__(self) -> None:
        self.longest: Link | None = None
        self._writers: KeyIndex[Link] = KeyIndex()
        self._by_length: SortedList[tuple[int, Key]] = SortedList()
        self._readers: dict[Key, Link] = {}
        self._scanners: SortedDict[Key, Link | None] = SortedDict()
        """From each of these keys up to the next, the longest chain that ends in a scan there."""
        self._copies: dict[str, Link] = {}

    def add(self, position: Position, footprint: Footprint) -> None:
        if position.slot == 0:
            self._copies.clear()
        tx_id = footprint.transaction.tx_id
        waits: list[tuple[Key | None, Link | None]] = [(None, self._copies.get(tx_id))]
        waits += [(key, self._writers.get(key)) for key in sorted({*footprint.consulted, *footprint.written})]
        waits += [
            (key, link) for key in footprint.written for link in (self._readers.get(key), self._scanner_of(key))
        ]
        waits += map(self._writer_in, sorted(footprint.ranges))
        through, before = max(waits, key=lambda wait: length_of(wait[1]))
        link = self._copies[tx_id] = Link(length_of(before) + 1, position, through if before else None, before)
        self.longest = max(self.longest, link, key=length_of)
        for key in footprint.written:
            self._by_length.discard((length_of(self._writers.get(key)), key))
            self._by_length.add((link.length, key))
            self._writers[key] = link
        for key in footprint.consulted:
            if link.length > length_of(self._readers.get(key)):
                self._readers[key] = link
        for keys in footprint.ranges:
            self._scan(keys, link)

    def _writer_in(self, keys: KeyRange) -> tuple[Key | None, Link | None]:
        """Two searches race, since a range may span any number of keys that were deleted long ago."""
        best: tuple[Key | None, Link | None] = None, None
        for inside, (_, key) in zip(self._writers.within(keys), reversed(self._by_length), strict=False):
            if keys.start <= key < keys.end:
                return key, self._writers[key]
            best = max(best, inside, key=lambda wait: length_of(wait[1]))
        return best

    def _scanner_of(self, key: Key) -> Link | None:
        start = next(self._scanners.irange(maximum=key, reverse=True), None) if self._scanners else None
        return self._scanners[start] if start else None

    def _scan(self, keys: KeyRange, link: Link) -> None:
        self._scanners.update({end: self._scanner_of(end) for end in keys})
        length = -1
        for start in list(self._scanners.irange(*keys, inclusive=(True, False))):
            longer = max(self._scanners[start], link, key=length_of)
            if length_of(longer) == length:
                del self._scanners[start]  # the stretch before it now stands for both
            else:
                self._scanners[start], length = longer, length_of(longer)

    def links(self) -> list[Link]:
        links = [self.longest] if self.longest else []
        while links and (before := links[-1].before):
            links.append(before)
        return links[::-1]
