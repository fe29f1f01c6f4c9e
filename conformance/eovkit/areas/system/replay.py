"""Performs the actions of System.tla: sparse blocks are built and verified, and workers take each step."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from eovkit.areas.commit.replay import CommitDriver
from eovkit.areas.pipeline.replay import project_reading
from eovkit.areas.sparse_block.replay import SymbolicReader, genesis_header, header_hash
from eovkit.checking.values import State, Value
from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Position
from eovkit.ledger.transaction import Transaction
from eovkit.sparse import blocks
from eovkit.sparse.blocks import Header, RejectedBlock, SparseBlock, Tip
from eovkit.sparse.filters import label_of
from eovkit.sparse.merkle import proof_for
from eovkit.sparse.peer import SparsePeer

_ACTION_OF = {"read_dirty": "ReadDirty", "read_store": "ReadStore", "vote": "Report"}


class TransactionBodies(SymbolicReader):
    """A transaction's body is its Python text."""

    def __init__(self) -> None:
        self.known: dict[bytes, Transaction] = {}

    def of(self, transaction: Transaction) -> bytes:
        self.known[body := repr(transaction).encode()] = transaction
        return body

    def transaction(self, body: bytes) -> Transaction:
        return self.known[body]


class SystemDriver(CommitDriver):
    def __init__(self, first: State, constants: Mapping[str, Value], variant: Variant) -> None:
        super().__init__(first, constants, variant)
        self.served = dict.fromkeys(first["served"], 0)
        self.bodies = TransactionBodies()

    def perform(self, action: Value) -> None:
        if action["name"] == "Serve":
            self.served[action["other"]] += 1
        else:
            super().perform(action)

    def step(self, name: str, action: Value) -> None:
        peer, position = self.organisation.peers[name], Position(*action["at"])
        if action["name"] in _ACTION_OF.values() and position not in peer.jobs:
            raise StepError(f"no worker has claimed transaction {position}")
        match action["name"]:
            case "Fetch" | "Omit" | "Mislabel" as kind:
                parent = self.header_of(peer.expected - 1)
                tip = Tip(peer.expected, header_hash(parent))
                with suppress(RejectedBlock):
                    peer.deliver(
                        blocks.verify(self.message_for(peer, kind, position), tip, peer.filter, self.bodies)
                    )
            case "Extract":
                peer.extract()
            case "Claim":
                peer.claim(position)
            case "ReadDirty":
                peer.read_dirty(peer.jobs[position])
            case "ReadStore":
                peer.read_store(peer.jobs[position])
            case "Report":
                self.vote(name, peer.jobs[position])
            case _:
                super().step(name, action)

    def extract(self, peer: SparsePeer) -> None:
        """Here that is an action of its own."""

    def header_of(self, number: int) -> Header:
        header = genesis_header("ours")
        for block in self.blocks[:number]:
            labels, bodies = map(label_of, block.transactions), map(self.bodies.of, block.transactions)
            header = Header(block.number, header_hash(header), blocks.data_hash([*labels], [*bodies]))
        return header

    def message_for(self, peer: SparsePeer, kind: str, position: Position) -> SparseBlock:
        if peer.expected > max(self.served.values()):
            raise StepError(f"no orderer serves block {peer.expected}")
        header, transactions = self.header_of(peer.expected), self.blocks[peer.expected - 1].transactions
        labels, bodies = [*map(label_of, transactions)], [*map(self.bodies.of, transactions)]
        if kind == "Mislabel":
            labels[position.slot] = replace(labels[position.slot], tx_id="0")
        message = blocks.sparse_block_for(header, header_hash(header), labels, bodies, peer.filter)
        if kind == "Omit":
            shown = {slot: body for slot, body in message.bodies.items() if slot != position.slot}
            return replace(message, bodies=shown, proof=proof_for(bodies, shown))
        return message

    def project(self) -> State:
        peers = self.organisation.peers.items()
        return super().project() | {
            "served": self.served,
            "graphs": {name: set(peer.graph.nodes) for name, peer in peers},
            "jobs": {
                name: {at: project_reading(job) | {"due": _ACTION_OF[job.due]} for at, job in peer.jobs.items()}
                for name, peer in peers
            },
        }

    def derive(self, state: State) -> State:
        graphs = {}
        for name, peer in state["peers"].items():
            unstored = {(number, slot) for number, block in peer["blocks"].items() for slot in block["txs"]}
            graphs[name] = {at for at in unstored - peer["results"].keys() if at <= state["extracted"][name]}
        return super().derive(state) | {"graphs": graphs}
