"""The votes that a peer has heard on one block, and which of its transactions they settle."""

from collections import deque
from collections.abc import Sequence

from eovkit.sparse.filters import Label
from eovkit.sparse.votes import Vote


class Tally:
    """Votes may come before the block does.

    A slot is complete once the votes cover its contracts, and those of every earlier copy of its id.
    """

    def __init__(self) -> None:
        self.labels: Sequence[Label] = ()
        self.votes: dict[int, dict[frozenset[str], Vote]] = {}
        self.complete: set[int] = set()
        self.admitted: dict[str, int] = {}
        """For each id, its first complete copy that passed the policy stage."""
        self._last_naming: dict[str, dict[str, int]] = {}
        """For each id and contract, the last copy of the id that names the contract."""
        self._incomplete: dict[str, deque[int]] = {}

    def open(self, labels: Sequence[Label]) -> None:
        """Learn what the block holds."""
        self.labels = labels
        for slot, label in enumerate(labels):
            self._incomplete.setdefault(label.tx_id, deque()).append(slot)
            self._last_naming.setdefault(label.tx_id, {}).update(dict.fromkeys(label.contracts, slot))
        for slot in self.votes:
            self._count(slot)

    def add(self, vote: Vote) -> list[int]:
        """Returns the slots that this vote completes."""
        self.votes.setdefault(vote.position.slot, {})[vote.contracts] = vote
        return self._count(vote.position.slot)

    def audience(self, slot: int) -> frozenset[str]:
        """The contracts whose peers need the votes on a slot: its own, and those of later copies of its id."""
        return frozenset(name for name, last in self._last_naming[self.labels[slot].tx_id].items() if last >= slot)

    def lacking(self, slot: int) -> frozenset[str]:
        """The contracts on which nobody has voted yet."""
        return self.labels[slot].contracts.difference(*self.votes.get(slot, ()))

    def holding_up(self, slot: int) -> list[int]:
        """The slots whose missing votes keep this one from being complete."""
        copies = self._incomplete[self.labels[slot].tx_id]
        return [copy for copy in copies if copy <= slot and self.lacking(copy)]

    def _count(self, slot: int) -> list[int]:
        if slot >= len(self.labels):
            return []
        tx_id, completed = self.labels[slot].tx_id, []
        copies = self._incomplete[tx_id]
        while copies and not self.lacking(copies[0]):
            completed.append(copy := copies.popleft())
            if all(vote.admits for vote in self.votes[copy].values()):
                self.admitted.setdefault(tx_id, copy)
        self.complete.update(completed)
        return completed
