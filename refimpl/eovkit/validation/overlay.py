"""Writes that lie over committed state: a block's own, or the pipeline's dirty state."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from eovkit.ledger.state import Entry, Key


def overlaid(
    newer: Iterable[tuple[Key, Entry]], older: Iterable[tuple[Key, Entry]]
) -> Iterator[tuple[Key, Entry]]:
    """Merge two scans in key order. Where both have a key, the newer entry hides the older."""
    by_key = itemgetter(0)
    return (next(same) for _, same in groupby(heapq.merge(newer, older, key=by_key), by_key))


def net_updates(in_block_order: Iterable[Mapping[Key, Entry]]) -> dict[Key, Entry]:
    return {key: entry for updates in in_block_order for key, entry in updates.items()}
