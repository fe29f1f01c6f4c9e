"""A peer's state as of an earlier height, read while it goes on committing (Snapshots.tla).

An entry belongs to a height if it was written below it, and not replaced below it. So it is either
still in the state, or in the index as what a later write replaced. It only ever moves from the
first to the second, and a reader who looks in that order needs no lock.
"""

from collections.abc import Callable, Iterable, Iterator

from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key, Position
from eovkit.sparse.filters import Filter
from eovkit.sparse.peer import Entries, PeerDisk, require_held, written_below


class Snapshot:
    """Some contracts' state, with what all peers share and every id used so far. It is read as it is consumed."""

    def __init__(self, donor: PeerDisk, contracts: Filter, height: int) -> None:
        self.donor, self.contracts, self.height = donor, contracts, height
        self._releases = donor.standing.releases
        self.check()

    def check(self) -> None:
        require_held(self.donor, self.contracts, self.height)
        if self.donor.standing.releases != self._releases:
            raise StepError("the donor's filter changed while the snapshot was read")

    def entries(self) -> Iterator[tuple[Key, Entry]]:
        """A key may come twice, and then with the same entry."""
        for source in self.sources():
            yield from source()
        self.check()

    def sources(self) -> list[Callable[[], Entries]]:
        return [self.copy_state, self.copy_index]

    def copy_state(self) -> Entries:
        for namespace in filter(self.contracts.holds, self.donor.namespaces()):
            yield from written_below(self.height, self.donor.entries_of(namespace))

    def copy_index(self) -> Entries:
        for namespace in filter(self.contracts.holds, self.donor.namespaces()):
            yield from written_below(self.height, self.donor.replaced(namespace, self.height))

    def ids(self) -> Iterable[tuple[str, Position]]:
        return ((tx_id, position) for tx_id, position in self.donor.ids() if position.block < self.height)
