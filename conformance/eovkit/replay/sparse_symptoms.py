"""How sparse peers have gone wrong, found by comparing them with a serial peer."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from eovkit.ledger.state import Entry, Key
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.replay.sparse_symbols import stored_outcomes
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.peer import PeerState, SparsePeer
from eovkit.storage.state import MemoryStore
from eovkit.validation.serial import SerialValidator


@dataclass(frozen=True)
class Symptoms:
    organisation: Organisation
    blocks: Sequence[Block]
    run_serially: Callable[[type[SerialValidator], int], tuple[MemoryStore, list[BlockOutcome]]]
    in_flight: Collection[str]
    """The peers to which a vote is on its way."""

    def of(self, violated: str) -> str:
        check = {
            "WholeState": self.wrong_state,
            "EqualsReplay": self.wrong_state,
            "QueriesSeeAPrefix": self.wrong_answers,
            "NeverBlocked": self.blocked_committer,
            "NeverStuck": self.waits_for_ever,
            "EveryTransactionIsDecided": self.waits_for_ever,
            "NothingLeftBehind": self.leaks,
        }.get(violated, self.fork)
        found = (
            f"on {name}, {what}" for name, peer in self.organisation.peers.items() for what in check(name, peer)
        )
        return "; ".join(found)

    def fork(self, name: str, peer: SparsePeer) -> Iterator[str]:
        """A wrong code explains the wrong state that follows from it."""
        yield from [*self.wrong_codes(name, peer)] or self.wrong_state(name, peer)

    def wrong_codes(self, name: str, peer: SparsePeer) -> Iterator[str]:
        _, serial = self.run_serially(SerialValidator, len(self.blocks))
        for position, outcome in {**stored_outcomes(peer), **peer.results}.items():
            ours, right = outcome.verdict.code, serial[position.block - 1].codes[position.slot]
            if ours != right:
                yield f"transaction {position} is {ours.name}, but {right.name} on a serial peer"

    def wrong_state(self, name: str, peer: SparsePeer) -> Iterator[str]:
        disk = peer.store
        if disk.standing.decided == disk.height:
            held = {key: entry for namespace in disk.namespaces() for key, entry in disk.entries_of(namespace)}
            yield from self.differences(peer, held, disk.height)

    def wrong_answers(self, name: str, peer: SparsePeer) -> Iterator[str]:
        reader = PeerState(peer.store)
        written = {key for block in self.blocks for tx in block.transactions for key in tx.written}
        seen = {key: reader.get(key) for key in written if peer.filter.holds(key.namespace)}
        for difference in self.differences(peer, seen, reader.height, seen):
            yield f"a query finds that {difference}"

    def differences(
        self, peer: SparsePeer, ours: Mapping[Key, Entry], height: int, keys: Collection[Key] = ()
    ) -> Iterator[str]:
        store, _ = self.run_serially(SerialValidator, height - 1)
        right = {key: entry for key, entry in store.entries() if peer.filter.holds(key.namespace)}
        for key in sorted(keys or {*ours, *right}):
            if (found := describe(ours.get(key))) != (expected := describe(right.get(key))):
                yield f"{key} is {found}, but {expected} on a serial peer after block {height - 1}"

    def blocked_committer(self, name: str, peer: SparsePeer) -> Iterator[str]:
        if peer.store.height <= len(self.blocks) and not self.has_work(peer):
            yield f"block {peer.store.height} cannot commit until another peer has voted"

    def waits_for_ever(self, name: str, peer: SparsePeer) -> Iterator[str]:
        peers = self.organisation.peers
        answered = any(self.organisation.answers(asker, voter) for asker in peers for voter in peers)
        if not (self.in_flight or answered or any(map(self.has_work, peers.values()))):
            for position, lacking in peer.questions().items():
                yield f"transaction {position} waits for a vote on {', '.join(sorted(lacking))} that will not come"

    def has_work(self, peer: SparsePeer) -> bool:
        commits = peer.can_commit() or peer.can_commit_late()
        return bool(peer.expected <= len(self.blocks) or peer.graph.ready or peer.decidable or commits)

    def leaks(self, name: str, peer: SparsePeer) -> Iterator[str]:
        if peer.store.standing.decided > len(self.blocks):
            yield from (f"block {number} is stored, yet its votes are kept" for number in peer.tallies)


def describe(entry: Entry | None) -> str:
    if entry is None or not entry.value:
        return "absent"
    return f"at {entry.version}" + (f" with the policy {entry.policy.decode()}" if entry.policy else "")
