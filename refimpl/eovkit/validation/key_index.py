"""A dict of keys that can also be scanned in order."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from sortedcontainers import SortedList

from eovkit.ledger.state import Key, KeyRange

Value = TypeVar("Value")


class KeyIndex(dict[Key, Value], Generic[Value]):
    """Many workloads never scan, so it keeps its keys in order only from the first scan on.

    Change it by item assignment and `del` alone: the other methods of a dict bypass the order.
    """

    _order: SortedList[Key] | None = None

    def __setitem__(self, key: Key, value: Value) -> None:
        if self._order is not None and key not in self:
            self._order.add(key)
        dict.__setitem__(self, key, value)

    def __delitem__(self, key: Key) -> None:
        dict.__delitem__(self, key)
        if self._order is not None:
            self._order.remove(key)

    def within(self, keys: KeyRange) -> Iterator[tuple[Key, Value]]:
        if self._order is None:
            self._order = SortedList(self)
        return ((key, self[key]) for key in self._order.irange(keys.start, keys.end, inclusive=(True, False)))
