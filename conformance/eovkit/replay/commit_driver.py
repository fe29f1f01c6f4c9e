"""Performs the actions of Deferral.tla on an organisation of sparse peers. The driver is only their network."""

from collections.abc import Mapping
from functools import partial

from eovkit.checking.values import Record, State, Value
from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Position
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.replay import sparse_symbols
from eovkit.replay.sparse_symptoms import Symptoms
from eovkit.replay.symbols import to_store
from eovkit.replay.validation_driver import ValidationDriver, names_of
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import excerpt_of
from eovkit.sparse.peer import SparsePeer
from eovkit.sparse.votes import Vote
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import MemoryTable
from eovkit.validation.pipeline import DEFAULT_WINDOW, Job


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
        disk.adopt(sparse_symbols.to_filter(contracts, self.universe), 1, to_store(self.genesis).entries(), ())
        return disk

    def perform(self, action: Value) -> None:
        if action["name"] == "Assemble":
            outcome = self.organisation.assemble(self.blocks[len(self.codes)])
            used = (use for peer in self.organisation.peers.values() for use in peer.store.ids())
            self.store.commit(
                outcome.updates, {tx_id: at for tx_id, at in used if at.block <= outcome.block.number}
            )
            self.codes += (names_of(outcome),)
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
            "peers": {
                name: sparse_symbols.from_peer(peer, self.universe, self.chain) for name, peer in peers.items()
            },
            "network": set(self.network),
            "decided": {name: peer.store.standing.decided - 1 for name, peer in peers.items()},
            "deferred": {name: deferred_on_disk(peer) for name, peer in peers.items()},
        }

    def derive(self, state: State) -> State:
        """What a restart would find must be there after every step."""
        decided, deferred = {}, {}
        for name, peer in state["peers"].items():
            committed = {number: block for number, block in peer["blocks"].items() if number <= peer["height"]}
            decided[name] = min(committed, default=peer["height"] + 1) - 1
            deferred[name] = {(number, slot) for number, block in committed.items() for slot in block["txs"]}
        return {"decided": decided, "deferred": deferred}

    def symptom(self, violated: str) -> str:
        in_flight = {message["to"] for message in self.network}
        symptoms = Symptoms(self.organisation, self.blocks, self.run_serially, in_flight)
        with self.variant.in_force():
            return symptoms.of(violated) or super().symptom(violated)


def message_of(recipient: str, vote: Vote) -> Value:
    return Record({"to": recipient, "vote": sparse_symbols.from_vote(vote)})


def pick_vote(votes: list[Vote], action: Value, otherwise: str) -> Vote:
    for vote in votes:
        if (vote.position, vote.contracts) == (action["at"], action["contracts"]):
            return vote
    raise StepError(otherwise)


def deferred_on_disk(peer: SparsePeer) -> set[tuple[int, int]]:
    return {(block.number, slot) for block in peer.store.open_blocks() for slot in block.transactions}
