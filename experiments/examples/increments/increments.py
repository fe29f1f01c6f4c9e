"""Commutative increments in Python: the twin of Increments.tla."""

from collections.abc import Iterator

from eovkit.api import DependencyGraph, Entry, Footprint, Key, LedgerView, Position, Rules, Transaction, Variant

INCREMENT = b"+1"


class Adding(Rules):
    def updates_of(self, transaction: Transaction, position: Position, view: LedgerView) -> dict[Key, Entry]:
        """AddingUpdates."""
        updates = super().updates_of(transaction, position, view)
        for key, value in transaction.writes.items():
            if value == INCREMENT:
                updates[key] = Entry(position, b"%d" % (number(view.current(key).value) + 1), updates[key].policy)
        return updates


def number(value: bytes) -> int:
    """A hook that raises halts its peer, so it must take whatever a client has written."""
    return int(value) if value.isdigit() and len(value) < 100 else 0


class Unordered(Adding):
    def conflicts(
        self, graph: DependencyGraph, position: Position, footprint: Footprint
    ) -> Iterator[tuple[str, tuple[Position, ...]]]:
        """UnorderedIncrements."""
        for kind, earlier in super().conflicts(graph, position, footprint):
            if kind == "ww" and only_adds(footprint):
                earlier = tuple(one for one in earlier if not only_adds(graph.nodes[one].footprint))
            yield kind, earlier


def only_adds(footprint: Footprint) -> bool:
    return not footprint.transaction.policies and set(footprint.transaction.writes.values()) <= {INCREMENT}


first_attempt = Variant(rules=Unordered)
repaired = Variant(rules=Adding)
