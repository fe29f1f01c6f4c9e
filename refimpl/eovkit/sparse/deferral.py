"""The sparse peers of one organisation, which together are one full peer.

This is the twin of spec/commit/Deferral.tla. The actions that one peer takes alone are in peer.py.
Here are those that take several: who hears a vote, how a lost one is sent again, and how the peers'
disks add up to a full peer's ledger. The caller is their network.

Peers can also hand contracts to each other, as in Snapshots.tla. To split a peer is to `adopt` on a
new one and then `release` on the old. To merge two is to `adopt` on one, and `release` and `retire`
the other.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key, KeyRange, Position
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import BlockOutcome, Verdict
from eovkit.sparse.filters import EVERYTHING, NOTHING, Filter, contracts_of, union
from eovkit.sparse.peer import Entries, PeerDisk, PeerState, SparsePeer, Standing, filter_for
from eovkit.sparse.snapshots import Snapshot
from eovkit.sparse.votes import Vote
from eovkit.validation.indexes import net_updates


def newest_whole_height(standings: Sequence[Standing]) -> int:
    """The last height at which every contract has a peer that can tell its state."""
    heights = sorted({standing.decided for standing in standings}, reverse=True)
    for height in heights:
        if union(one.filter for one in standings if one.can_tell(NOTHING, height)) >= EVERYTHING:
            return height
    raise StepError(f"a peer at height {heights[-1]} must catch up with a snapshot that another has taken in")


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


class Organisation:
    def __init__(self, disks: Mapping[str, PeerDisk], start: Callable[[PeerDisk], SparsePeer]) -> None:
        """`start` builds a peer on a disk."""
        self.start = start
        self.peers = {name: start(disk) for name, disk in disks.items()}
        self.retired: dict[str, PeerDisk] = {}
        self.require_cover()

    def require_cover(self) -> None:
        """A transaction that names a contract which no peer covers would wait for ever."""
        if (uncovered := EVERYTHING - union(peer.filter for peer in self.peers.values())) != NOTHING:
            raise StepError(f"no peer's filter covers {uncovered}")

    def restart(self, name: str) -> None:
        """Recover: a peer crashes, and starts again from its disk."""
        self.peers[name] = self.start(self.peers[name].store)

    # Votes

    def recipients(self, voter: str, audience: Iterable[str]) -> list[str]:
        return [name for name, peer in self.peers.items() if name != voter and peer.filter.matches(audience)]

    def answers(self, asker: str, voter: str) -> list[Vote]:
        """Resend: the votes that one peer sends again when another asks for all that it lacks."""
        asked = self.peers[asker].questions().items()
        answers = ((self.vote_of(voter, position), lacking) for position, lacking in asked)
        return [vote for vote, lacking in answers if vote and vote.contracts & lacking]

    def vote_of(self, voter: str, position: Position) -> Vote | None:
        if voter in self.peers:
            return self.peers[voter].answer(position)
        return outcome.vote if (outcome := self.retired[voter].outcome(position)) else None

    # The ledger that they hold together

    @property
    def decided(self) -> int:
        """The length of the prefix in which no peer has anything deferred."""
        return min(peer.store.standing.decided for peer in self.peers.values())

    def state(self, height: int | None = None) -> OrganisationState:
        return OrganisationState({name: peer.store for name, peer in self.peers.items()}, height)

    def assemble(self, block: Block) -> BlockOutcome:
        """Assemble: what a full peer would record for a block, from the peers' disks."""
        if block.number >= self.decided:
            raise StepError(f"block {block.number} is not wholly decided")
        slots = enumerate(block.transactions)
        verdicts = tuple([self.verdict_of(Position(block.number, slot), tx) for slot, tx in slots])
        return BlockOutcome(block, verdicts, net_updates(verdict.updates for verdict in verdicts))

    def verdict_of(self, position: Position, transaction: Transaction) -> Verdict:
        disks = [*(peer.store for peer in self.peers.values()), *self.retired.values()]
        outcomes = [outcome for disk in disks if (outcome := disk.outcome(position))]
        if lacking := contracts_of(transaction).difference(*(outcome.vote.contracts for outcome in outcomes)):
            raise StepError(f"no peer has the outcome of transaction {position} for {', '.join(sorted(lacking))}")
        parts = [outcome.verdict for outcome in outcomes]
        if len({part.code for part in parts}) > 1:
            raise StepError(f"the peers disagree on the code of transaction {position}")
        barred = {key for part in parts for key in part.repolicied}
        repolicied = [key for key in transaction.repolicied if key in barred]
        return replace(parts[0], updates=net_updates(part.updates for part in parts), repolicied=tuple(repolicied))

    # Scaling

    def can_adopt(self, disk: PeerDisk, height: int) -> bool:
        """A peer's contracts all stand at one height, so a snapshot must be of the height where it is."""
        is_new = not disk.height and disk.standing.filter == NOTHING
        return is_new or disk.standing.decided == disk.height == height

    def adopt(self, name: str, disk: PeerDisk, snapshot: Snapshot, entries: Entries | None = None) -> None:
        """A peer, new or old, widens its filter. The donor holds the contracts too, until it releases them.

        A caller that has read the snapshot's entries already passes them.
        """
        if not self.can_adopt(disk, snapshot.height):
            raise StepError(f"{name} cannot start from height {snapshot.height}, or has something deferred")
        if name in self.retired or (name in self.peers and self.peers[name].store is not disk):
            raise StepError(f"another peer has the name {name}")
        wanted = disk.standing.filter | snapshot.contracts
        disk.adopt(wanted, snapshot.height, snapshot.entries() if entries is None else entries, snapshot.ids())
        self.peers[name] = self.start(disk)

    def can_release(self, name: str, contracts: Filter) -> bool:
        """Others must vote on these contracts from this peer's next block on, and nothing may be deferred."""
        own = self.peers[name].store.standing
        others = [peer.store.standing for other, peer in self.peers.items() if other != name]
        heirs = union(other.filter for other in others if other.base <= own.height)
        return own.decided == own.height and contracts <= heirs

    def release(self, name: str, contracts: Filter) -> None:
        """A peer narrows its filter, and deletes that state. It keeps its votes."""
        if not self.can_release(name, contracts):
            raise StepError(f"{name} has a deferred transaction, or no other peer can take over {contracts}")
        peer = self.peers[name]
        try:
            peer.store.set_filter(peer.filter - contracts)
        finally:
            self.restart(name)

    def retire(self, name: str) -> None:
        """A peer that holds no contract stops. Its disk is still asked for old votes and outcomes."""
        if self.peers[name].filter != NOTHING:
            raise StepError(f"{name} still holds contracts")
        self.retired[name] = self.peers.pop(name).store
