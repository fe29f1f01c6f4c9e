"""What endorsers and queries read: one height of the ledger, across the peers that hold it.

The newest state would not do. Past a deferred transaction it shows later writes without the
earlier ones, which no Fabric peer ever does.
"""

from collections.abc import Iterator, Mapping, Sequence

from eovkit.ledger.errors import StepError
from eovkit.ledger.state import ABSENT, Entry, Key, KeyRange, Position
from eovkit.sparse.disk import PeerDisk, Standing
from eovkit.sparse.filters import EVERYTHING, NOTHING, SHARED, Filter, union
from eovkit.sparse.snapshots import require_held, written_below


def filter_for(namespace: str) -> Filter:
    return NOTHING if namespace in SHARED else Filter.of(namespace)


def newest_whole_height(standings: Sequence[Standing]) -> int:
    heights = sorted({standing.decided for standing in standings}, reverse=True)
    for height in heights:
        if union(one.filter for one in standings if one.can_tell(NOTHING, height)) >= EVERYTHING:
            return height
    raise StepError(f"a peer at height {heights[-1]} must catch up with a snapshot that another has taken in")


class PeerState:
    """One peer's state at a wholly decided height, by default its last. Commits go on meanwhile."""

    def __init__(self, disk: PeerDisk, height: int | None = None) -> None:
        self.disk = disk
        self.height = disk.standing.decided if height is None else height

    def get(self, key: Key) -> Entry:
        found = dict(written_below(self.height, [(key, self.disk.get(key))])) or self.replaced(key.namespace)
        require_held(self.disk, filter_for(key.namespace), self.height)
        return found.get(key, ABSENT)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        namespace = keys.start.namespace
        found = dict(written_below(self.height, self.disk.scan(keys)))
        found |= {key: entry for key, entry in self.replaced(namespace).items() if keys.start <= key < keys.end}
        require_held(self.disk, filter_for(namespace), self.height)
        return ((key, found[key]) for key in sorted(found))

    def replaced(self, namespace: str) -> dict[Key, Entry]:
        return dict(written_below(self.height, self.disk.replaced(namespace, self.height)))

    def first_use(self, tx_id: str) -> Position | None:
        position = self.disk.first_use(tx_id)
        return position if position and position.block < self.height else None


class OrganisationState:
    """The state of all contracts at one height, by default the last at which the peers can tell them all.

    Each read goes to a peer whose filter covers it, so a simulation on this may call any contract.
    """

    def __init__(self, disks: Mapping[str, PeerDisk], height: int | None = None) -> None:
        self.disks = disks
        self.height = newest_whole_height([disk.standing for disk in disks.values()]) if height is None else height

    def holder(self, namespace: str) -> PeerState:
        for disk in self.disks.values():
            if disk.standing.can_tell(filter_for(namespace), self.height):
                return PeerState(disk, self.height)
        raise StepError(f"no peer can tell the state of {namespace} at height {self.height}")

    def get(self, key: Key) -> Entry:
        return self.holder(key.namespace).get(key)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        return self.holder(keys.start.namespace).scan(keys)

    def first_use(self, tx_id: str) -> Position | None:
        return self.holder("").first_use(tx_id)
