"""An organisation's run with all that can happen to it: crashes, mislaid votes, splits, merges and queries."""

from collections import Counter
from functools import partial

from eovkit.drivers.engines import validate
from eovkit.drivers.sparse import SparseScheduler
from eovkit.ledger.state import KeyRange
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import NOTHING, Filter
from eovkit.sparse.peer import PeerState, SparsePeer
from eovkit.sparse.snapshots import Snapshot
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import MemoryTable

MISHAPS = ("crash", "lose", "repeat", "split", "merge", "merge", "release", "release", "retire", "query", "ask")
MOST_PEERS = 5


def organisation_of(directory, codec, genesis=None, peer=SparsePeer, window=512):
    """`genesis` is a store that holds block 0. Without it, the peers start before that block."""
    disks = {name: SparseStore(MemoryTable()) for name in directory}
    for name, disk in disks.items():
        if genesis:
            disk.adopt(directory[name], 1, genesis.entries(), ())
        else:
            disk.set_filter(directory[name])
    return Organisation(disks, partial(peer, codec=codec, window=window))


def serial_run(blocks, store, codec):
    """A serial peer's outcomes, and its state at each height."""
    outcomes, states = [], {store.height: dict(store.entries())}
    for block in blocks:
        outcomes += validate([block], store, codec, workers=1)
        states[store.height] = dict(store.entries())
    return outcomes, states


class Turbulence(SparseScheduler):
    def __init__(self, organisation, seed, contracts, states, odds=0.15, snapshot=Snapshot):
        super().__init__(organisation, seed, lookahead=4)
        self.contracts, self.states, self.mishap_odds, self.snapshot = contracts, states, odds, snapshot
        self.keys = sorted({key for state in states.values() for key in state})
        self.happened = Counter()

    def step(self):
        if self.random.random() >= self.mishap_odds:
            return super().step()
        mishap, name = self.random.choice(MISHAPS), self.random.choice(list(self.organisation.peers))
        self.happened[mishap] += bool(getattr(self, mishap)(name, self.organisation.peers[name].store))
        return None

    def crash(self, name, disk):
        """The disk too is opened afresh, so nothing survives but the table's bytes."""
        self.organisation.peers[name] = self.organisation.start(SparseStore(disk.table))
        self.happened["crash with deferred"] += disk.standing.decided < disk.height
        return True

    def lose(self, name, disk):
        mail = self.mail[name]
        return mail and mail.pop(self.random.randrange(len(mail)))

    def repeat(self, name, disk):
        self.mail[name] += self.mail[name][:1]
        return self.mail[name]

    def ask(self, name, disk):
        return self.ask_again()

    def some_of(self, whole):
        some = Filter.of(*(contract for contract in self.contracts if self.random.random() < 0.5))
        return self.random.choice([whole, whole - some, whole - ~some])

    def split(self, name, disk):
        standing = disk.standing
        heights = range(max(standing.base, self.height, 1), standing.decided + 1)
        if heights and len(self.organisation.peers) < MOST_PEERS:
            heir, height = f"heir{self.happened['split']}", self.random.choice(heights)
            return self.hand_over(disk, heir, SparseStore(MemoryTable()), self.some_of(standing.filter), height)
        return False

    def merge(self, name, disk):
        donor = self.organisation.peers[self.random.choice(list(self.organisation.peers))].store
        contracts, height = self.some_of(donor.standing.filter) - disk.standing.filter, disk.height
        possible = self.organisation.can_adopt(disk, height) and donor.standing.can_tell(contracts, height)
        return possible and contracts != NOTHING and self.hand_over(donor, name, disk, contracts, height)

    def hand_over(self, donor, heir, disk, contracts, height):
        """The others work on while the snapshot is read, the donor among them."""
        snapshot, before = self.snapshot(donor, contracts, height), donor.height

        def slowly():
            for entry in snapshot.entries():
                for name in sorted(self.organisation.peers.keys() - {heir}):
                    for _ in range(self.random.randrange(8)):
                        if steps := list(self.enabled_steps(name)):
                            self.random.choice(steps)[1]()
                yield entry

        self.organisation.adopt(heir, disk, snapshot, slowly())
        self.happened["commit during a copy"] += donor.height > before
        return True

    def release(self, name, disk):
        contracts = self.some_of(disk.standing.filter)
        possible = contracts != NOTHING and self.organisation.can_release(name, contracts)
        return possible and not self.organisation.release(name, contracts)

    def retire(self, name, disk):
        return disk.standing.filter == NOTHING and not self.organisation.retire(name)

    def query(self, name, disk):
        standing = disk.standing
        reader = PeerState(disk, self.random.randint(standing.base, standing.decided))
        right = self.states[reader.height]
        for key in self.random.sample(self.keys, min(len(self.keys), 8)):
            if standing.filter.holds(key.namespace):
                entry = reader.get(key)
                assert (entry if entry.value else None) == right.get(key)
                public = KeyRange(key._replace(collection="", name=b""), key._replace(collection="\0", name=b""))
                inside = sorted((k, e) for k, e in right.items() if public.start <= k < public.end)
                assert list(reader.scan(public)) == inside
        self.happened["query past deferred"] += standing.decided < standing.height
        return True

    def held(self):
        return {name: dict(peer.store.entries()) for name, peer in self.organisation.peers.items()}
