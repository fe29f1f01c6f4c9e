"""The filter directory: which peer of an organisation holds which contracts."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from typing import TypeAlias

from eovkit.sparse.filters import NOTHING, Filter

Directory: TypeAlias = Mapping[str, Filter]


def directory_of(listed: Mapping[str, Iterable[str]], catch_all: str) -> dict[str, Filter]:
    """Each peer gets the contracts that it lists, and one also gets every name that nobody lists.

    A transaction may name any contract, defined or not, and would otherwise wait for ever for its vote.
    """
    filters = {peer: Filter.of(*contracts) for peer, contracts in listed.items()}
    return filters | {catch_all: filters[catch_all] | ~union(filters.values())}


def union(filters: Iterable[Filter]) -> Filter:
    return reduce(or_, filters, NOTHING)


def balanced(loads: Mapping[str, int], peers: int) -> dict[str, Filter]:
    """Give each contract, the busiest first, to the peer that has least so far. The last such is the catch-all."""
    listed: dict[str, list[str]] = {f"peer{number}": [] for number in range(1, peers + 1)}
    totals = dict.fromkeys(listed, 0)
    for contract in sorted(loads, key=lambda name: (-loads[name], name)):
        idlest = min(totals, key=totals.__getitem__)
        listed[idlest].append(contract)
        totals[idlest] += loads[contract]
    return directory_of(listed, min(totals, key=totals.__getitem__))
