"""Which contracts a transaction names, and so which sparse peers it concerns.

This is the twin of spec/commit/Filters.tla. A sparse peer keeps the state of only the contracts in
its *filter*, and gets only the transactions that name one of them. Of all others it gets a *label*,
with the id and the contracts, since an id counts as used whoever's contract used it.
"""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Position, owner_of
from eovkit.ledger.transaction import Block, Transaction

SHARED = frozenset({CONFIG_KEY.namespace, LIFECYCLE})
"""The namespaces that every peer holds: the channel's configuration, and the definitions."""

UNREADABLE = ""
"""The contract of a transaction that does not parse. Nobody lists it, so it falls to the catch-all peer."""


class Filter(Struct, frozen=True):
    """These contracts or, if `inverted`, all but these."""

    names: frozenset[str] = frozenset()
    inverted: bool = False

    @staticmethod
    def of(*contracts: str) -> "Filter":
        return Filter(frozenset(contracts) - {LIFECYCLE})

    def covers(self, contract: str) -> bool:
        """Covered: whether a peer with this filter votes on a contract. All vote on changes to the definitions."""
        owner = owner_of(contract)
        return owner == LIFECYCLE or (owner in self.names) != self.inverted

    def matches(self, contracts: Iterable[str]) -> bool:
        return any(map(self.covers, contracts))

    def holds(self, namespace: str) -> bool:
        """Whether a peer with this filter keeps the namespace's state."""
        return namespace in SHARED or self.covers(namespace)

    def __invert__(self) -> "Filter":
        return Filter(self.names, not self.inverted)

    def __or__(self, other: "Filter") -> "Filter":
        named, inverted = self.names | other.names, self.inverted or other.inverted
        covered = frozenset(name for name in named if self.covers(name) or other.covers(name))
        return Filter(named - covered if inverted else covered, inverted)

    def __sub__(self, other: "Filter") -> "Filter":
        return ~(~self | other)

    def __le__(self, other: "Filter") -> bool:
        return self - other == NOTHING if self.inverted else all(map(other.covers, self.names))

    def __str__(self) -> str:
        names = ", ".join(sorted(self.names))
        if self.inverted:
            return f"all but {names}" if names else "all contracts"
        return names or "no contract"


NOTHING, EVERYTHING = Filter(), Filter(inverted=True)


class Label(Struct, frozen=True):
    """What every peer learns of a transaction, whether or not it gets the rest."""

    tx_id: str
    contracts: frozenset[str]


class Excerpt(Struct, frozen=True):
    """A block as one sparse peer needs it: every label, and the matching transactions by slot."""

    number: int
    labels: tuple[Label, ...]
    transactions: Mapping[int, Transaction]

    def ids(self) -> dict[str, Position]:
        """Where the block first uses each id."""
        slots = reversed(list(enumerate(self.labels)))
        return {label.tx_id: Position(self.number, slot) for slot, label in slots}


def label_of(transaction: Transaction) -> Label:
    return Label(transaction.tx_id, contracts_of(transaction))


def contracts_of(transaction: Transaction) -> frozenset[str]:
    """ContractsOf: the contract invoked, and any other that is read or written.

    To change what all peers share is to name _lifecycle, which every filter covers. To read it is not.
    """
    if transaction.is_config:
        return frozenset({LIFECYCLE})
    if transaction.defect:
        return frozenset({UNREADABLE})
    changed = {transaction.contract, *(key.namespace for key in transaction.written)}
    read = {one.namespace for one in transaction.reads}
    return frozenset((changed | read) - SHARED | ({LIFECYCLE} if changed & SHARED else set()))


def excerpt_of(block: Block, wanted: Filter) -> Excerpt:
    """ExcerptOf: apply a filter to a full block."""
    labels = tuple(map(label_of, block.transactions))
    slots = [slot for slot, label in enumerate(labels) if wanted.matches(label.contracts)]
    return Excerpt(block.number, labels, {slot: block.transactions[slot] for slot in slots})


def share_of(transaction: Transaction, own: Filter) -> Transaction:
    """ShareOf: the transaction without the keys that other peers hold."""
    named = transaction.named_policies
    return replace(
        transaction,
        named_policies=named and tuple([key for key in named if own.holds(key.namespace)]),
        reads=tuple([read for read in transaction.reads if own.holds(read.namespace)]),
        writes={key: value for key, value in transaction.writes.items() if own.holds(key.namespace)},
        policies={key: policy for key, policy in transaction.policies.items() if own.holds(key.namespace)},
    )


Directory: TypeAlias = Mapping[str, Filter]


def directory_of(listed: Mapping[str, Iterable[str]], catch_all: str) -> dict[str, Filter]:
    """FilterOf, in Deferral.tla: each peer gets the contracts that it lists, and one also gets all the rest.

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
