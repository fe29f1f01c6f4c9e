"""Performs the actions of Deferral.tla on an organisation of sparse peers. The driver is only their network."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from eovkit.areas.validation.replay import ValidationDriver, code_names, from_entries, from_key, to_store
from eovkit.checking.values import Map, Record, State, Value
from eovkit.drivers.variant import Replayed, Variant
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import LIFECYCLE, Entry, Key, Position
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Block
from eovkit.ledger.verdict import BlockOutcome
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import UNREADABLE, Filter, excerpt_of
from eovkit.sparse.peer import Outcome, PeerState, SparsePeer
from eovkit.sparse.votes import Vote, place_of
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import MemoryStore
from eovkit.storage.tables import MemoryTable
from eovkit.validation.pipeline import DEFAULT_WINDOW, Job
from eovkit.validation.serial import SerialValidator


class CommitDriver(ValidationDriver):
    """Its `store` and `codes` are the auditor's."""

    def __init__(self, first: State, constants: Mapping[str, Value], variant: Variant) -> None:
        super().__init__(first, constants, variant)
        self.universe = {contract for peer in first["peers"].values() for contract in peer["filter"]}
        disks = {name: self.genesis_disk(peer["filter"]) for name, peer in first["peers"].items()}
        start = partial(variant.sparse_peer, codec=SymbolicCodec(), window=constants.get("Window", DEFAULT_WINDOW))
        self.organisation = Organisation(disks, start)
        self.parts.add("sparse_peer")
        self.network: dict[Value, Vote] = {}

    def genesis_disk(self, contracts: Value) -> SparseStore:
        disk = SparseStore(MemoryTable())
        disk.adopt(to_filter(contracts, self.universe), 1, to_store(self.genesis).entries(), ())
        return disk

    def perform(self, action: Value) -> None:
        if action["name"] == "Assemble":
            outcome = self.organisation.assemble(self.blocks[len(self.codes)])
            used = (use for peer in self.organisation.peers.values() for use in peer.store.ids())
            self.store.commit(
                outcome.updates, {tx_id: at for tx_id, at in used if at.block <= outcome.block.number}
            )
            self.codes += (code_names(outcome),)
        elif action["peer"]:
            self.step(action["peer"], action)
        else:
            super().perform(action)

    def step(self, name: str, action: Value) -> None:
        peer, position = self.organisation.peers[name], Position(*action["at"])
        match action["name"]:
            case "Deliver":
                peer.deliver(excerpt_of(self.blocks[peer.expected - 1], peer.filter))
            case "Vote":
                job = peer.claim(position)
                peer.read_dirty(job)
                peer.read_store(job)
                self.vote(name, job)
            case "Decide":
                peer.decide(position)
            case "CommitPartly":
                peer.commit()
            case "CommitLate":
                peer.commit_late()
            case "Recover":
                self.organisation.restart(name)
            case "Resend":
                answers = self.organisation.answers(name, action["other"])
                self.send(name, pick_vote(answers, action, f"{action['other']} has no such answer"))
            case "Hear" | "HearTwice" | "LoseVote" as kind:
                mail = [vote for message, vote in self.network.items() if message["to"] == name]
                vote = pick_vote(mail, action, "no peer has sent that vote")
                if kind != "HearTwice":
                    del self.network[message_of(name, vote)]
                if kind != "LoseVote":
                    peer.hear(vote)
            case unknown:
                raise StepError(f"the reference has no action {unknown}")
        self.extract(self.organisation.peers[name])

    def extract(self, peer: SparsePeer) -> None:
        """In this spec, a transaction is in the graph as soon as it is received."""
        while peer.can_extract():
            peer.extract()

    def vote(self, name: str, job: Job) -> None:
        peer = self.organisation.peers[name]
        ballot = peer.examine(job)
        for recipient in self.organisation.recipients(name, peer.vote(job, ballot)):
            self.send(recipient, ballot.vote)

    def send(self, recipient: str, vote: Vote) -> None:
        self.network[message_of(recipient, vote)] = vote

    def project(self) -> State:
        peers = self.organisation.peers
        return super().project() | {
            "peers": {name: from_peer(peer, self.universe, self.chain) for name, peer in peers.items()},
            "network": set(self.network),
            "decided": {name: peer.store.standing.decided - 1 for name, peer in peers.items()},
            "deferred": {name: deferred_on_disk(peer) for name, peer in peers.items()},
        }

    def objects(self, state: State) -> Replayed:
        return Replayed(state, self.organisation.peers, self.cutter)

    def derive(self, state: State) -> State:
        """What a restart would find must be there after every step."""
        decided, deferred = {}, {}
        for name, peer in state["peers"].items():
            committed = {number: block for number, block in peer["blocks"].items() if number <= peer["height"]}
            decided[name] = min(committed, default=peer["height"] + 1) - 1
            deferred[name] = {(number, slot) for number, block in committed.items() for slot in block["txs"]}
        return {"decided": decided, "deferred": deferred}

    def describe_failure(self, violated: str) -> str:
        in_flight = {message["to"] for message in self.network}
        comparison = SerialComparison(self.organisation, self.blocks, self.run_serially, in_flight)
        with self.variant.in_force():
            return comparison.failures(violated) or super().describe_failure(violated)


def message_of(recipient: str, vote: Vote) -> Value:
    return Record({"to": recipient, "vote": from_vote(vote)})


def pick_vote(votes: list[Vote], action: Value, otherwise: str) -> Vote:
    for vote in votes:
        if (vote.position, vote.contracts) == (action["at"], action["contracts"]):
            return vote
    raise StepError(otherwise)


def deferred_on_disk(peer: SparsePeer) -> set[tuple[int, int]]:
    return {(block.number, slot) for block in peer.store.open_blocks() for slot in block.transactions}


def to_filter(contracts: Collection[str], universe: Collection[str]) -> Filter:
    """A model lists all that the catch-all peer covers, since it has only so many contracts."""
    if UNREADABLE in contracts:
        return ~Filter.of(*(name for name in universe if name not in contracts))
    return Filter.of(*contracts)


def from_filter(wanted: Filter, universe: Collection[str]) -> Value:
    return frozenset(name for name in universe if name != LIFECYCLE and wanted.covers(name))


def from_vote(vote: Vote) -> Value:
    return Record(
        {
            "at": vote.position,
            "contracts": vote.contracts,
            "form": (vote.form.code if vote.form else Code.VALID).name,
            "unmet": Map({namespace: failure.code.name for namespace, failure in vote.policies.items()}),
            "read": place_of(vote.read) + 1 if vote.read else 0,
        }
    )


def from_outcome(outcome: Outcome) -> Value:
    return {
        "code": outcome.verdict.code.name,
        "vote": from_vote(outcome.vote),
        "updates": from_entries(outcome.verdict.updates),
        "found": from_entries(outcome.found),
        "repolicied": set(map(from_key, outcome.verdict.repolicied)),
    }


def stored_outcomes(peer: SparsePeer) -> dict[Position, Outcome]:
    disk = peer.store
    positions = (Position(n, slot) for n in range(disk.height) for slot in range(disk.block_size(n) or 0))
    return {position: outcome for position in positions if (outcome := disk.outcome(position))}


def from_open_blocks(peer: SparsePeer, chain: Value) -> Value:
    return {
        number: {
            "labels": tuple({"id": int(label.tx_id), "contracts": label.contracts} for label in block.labels),
            "txs": {slot: chain[number - 1][slot] for slot in peer.unstored[number]},
        }
        for number, block in peer.blocks.items()
    }


def from_peer(peer: SparsePeer, universe: Collection[str], chain: Value) -> Value:
    """The specs number a block where the reference counts the blocks up to it, the genesis included."""
    disk = peer.store
    heard = (vote for tally in peer.tallies.values() for votes in tally.votes.values() for vote in votes.values())
    return {
        "filter": from_filter(disk.standing.filter, universe),
        "base": disk.standing.base - 1,
        "height": disk.height - 1,
        "state": from_entries({key: e for name in disk.namespaces() for key, e in disk.entries_of(name)}),
        "ids": {int(tx_id): position.block for tx_id, position in disk.ids()},
        "outcomes": {position: from_outcome(outcome) for position, outcome in stored_outcomes(peer).items()},
        "blocks": from_open_blocks(peer, chain),
        "received": peer.expected - 1,
        "cast": {from_vote(ballot.vote) for ballot in peer.ballots.values()},
        "heard": set(map(from_vote, heard)),
        "results": {position: from_outcome(outcome) for position, outcome in peer.results.items()},
        "dirty": from_entries(peer.dirty),
    }


@dataclass(frozen=True)
class SerialComparison:
    """Finds how sparse peers have gone wrong, by comparing them with a serial peer."""

    organisation: Organisation
    blocks: Sequence[Block]
    run_serially: Callable[[type[SerialValidator], int], tuple[MemoryStore, list[BlockOutcome]]]
    in_flight: Collection[str]
    """The peers to which a vote is on its way."""

    def failures(self, violated: str) -> str:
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
            live = {key: entry.seen_from(disk.height) for key, entry in held.items()}
            yield from self.differences(peer, live, disk.height)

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
            if (found := describe_entry(ours.get(key))) != (expected := describe_entry(right.get(key))):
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


def describe_entry(entry: Entry | None) -> str:
    if entry is None or not entry.value:
        return "absent"
    return f"at {entry.version}" + (f" with the policy {entry.policy.decode()}" if entry.policy else "")
