"""An organisation of the reference's sparse peers, behind the protocol.

The seed orders each peer's steps. With an odd seed a peer may also leave work undone until its timer, so that
restarts, queries and snapshots meet it half-way.
"""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct, msgpack
from msgspec.structs import replace

from eovkit.drivers.sparse import SparseScheduler
from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import Entry, Key
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import Block, RangeRead
from eovkit.sparse import filters as directory
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import excerpt_of
from eovkit.sparse.peer import PeerState
from eovkit.sparse.snapshots import Snapshot
from eovkit.sparse.votes import Vote
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import MemoryTable
from eovkit.suite.chain.engine import rows_of, to_entries, to_key, to_transaction
from eovkit.suite.reference.server import Handlers, Setup
from eovkit.suite.sparse import peer_values as values
from eovkit.suite.sparse.block_engine import to_filter
from eovkit.suite.sparse.peer_values import DEFERRED, PeerMail, PeerProgress, QueryAnswer

_WINDOWS = (512, 512, 512, 512, 2)
_ALL_STEPS = 100_000
"""More than any case needs. It stops a wrong variant that never runs out of steps."""


class Letter(Struct, frozen=True):
    """A vote or, without one, a request for all the votes that the sender lacks."""

    sender: str
    vote: Vote | None


class Peers:
    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    def organise(self, request: values.Organise) -> values.Organised:
        disks, state = {}, to_entries(request.state)
        for name, wanted in directory.directory_of(request.peers, request.catch_all).items():
            disks[name] = SparseStore(MemoryTable())
            disks[name].adopt(wanted, request.first_block, state.items(), ())
        window = _WINDOWS[request.seed % len(_WINDOWS)]
        self.organisation = Organisation(
            disks, partial(self.variant.sparse_peer, codec=SymbolicCodec(), window=window)
        )
        self.scheduler = SparseScheduler(self.organisation, request.seed, lookahead=0)
        self.paces = (0, 3, 12, _ALL_STEPS) if request.seed % 2 else (_ALL_STEPS,)
        self.first_blocks = dict.fromkeys(disks, request.first_block)
        self.blocks: dict[int, Block] = {}
        self.outbox: list[PeerMail] = []
        return values.Organised()

    def block(self, request: values.PeerBlock) -> PeerProgress:
        block = self.blocks[request.block] = Block(request.block, tuple(map(to_transaction, request.transactions)))
        peer = self.organisation.peers[request.peer]
        peer.deliver(excerpt_of(block, peer.filter))
        return self.progress(request.peer)

    def message(self, request: values.PeerMessage) -> PeerProgress:
        name, letter = request.peer, msgpack.decode(bytes.fromhex(request.body), type=Letter)
        if letter.vote and name in self.organisation.peers:
            self.organisation.peers[name].hear(letter.vote)
        elif not letter.vote and letter.sender in self.organisation.peers:
            for vote in self.organisation.answers(letter.sender, name):
                self.send(letter.sender, Letter(name, vote))
        return self.progress(name)

    def timer(self, request: values.PeerTimer) -> PeerProgress:
        name = request.peer
        self.work(name, _ALL_STEPS)
        if self.organisation.peers[name].questions():
            for other in (other for other in self.first_blocks if other != name):
                self.send(other, Letter(name, None))
        return self.progress(name)

    def restart(self, request: values.PeerRestart) -> PeerProgress:
        """The disk too is opened afresh, so nothing survives but the table's bytes."""
        peer = self.organisation.peers[request.peer]
        assert isinstance(peer.store, SparseStore)
        peer.store = SparseStore(peer.store.table)
        self.organisation.restart(request.peer)
        return self.progress(request.peer)

    def adopt(self, request: values.PeerAdopt) -> PeerProgress:
        name, peers = request.peer, self.organisation.peers
        disk = peers[name].store if name in peers else SparseStore(MemoryTable())
        try:
            snapshot = self.variant.snapshot(
                peers[request.donor].store, to_filter(request.contracts), request.block + 1
            )
            self.organisation.adopt(name, disk, snapshot, self.while_donor_works(snapshot, request.donor))
        except StepError:
            return replace(self.progress(name), refused=True)
        self.first_blocks.setdefault(name, snapshot.height)
        return self.progress(name)

    def while_donor_works(self, snapshot: Snapshot, donor: str) -> Iterator[tuple[Key, Entry]]:
        for entry in snapshot.entries():
            self.work(donor, self.scheduler.random.choice(self.paces))
            yield entry

    def release(self, request: values.PeerRelease) -> PeerProgress:
        try:
            self.organisation.release(request.peer, to_filter(request.contracts))
        except StepError:
            return replace(self.progress(request.peer), refused=True)
        if request.retires:
            self.organisation.retire(request.peer)
        return self.progress(request.peer)

    def query(self, request: values.QueryState) -> QueryAnswer:
        organisation = self.organisation
        try:
            state = PeerState(organisation.peers[request.peer].store) if request.peer else organisation.state()
            found = [(key, entry) for key in map(to_key, request.keys) if (entry := state.get(key)).value]
            for one in request.ranges:
                found += state.scan(RangeRead(one.namespace, one.start.encode(), one.end.encode(), True, ()).keys)
            used = tuple(filter(state.first_use, request.ids))
        except StepError:
            return QueryAnswer(refused=True)
        return QueryAnswer(tuple(row for entry in found for row in rows_of([entry])), used)

    def assemble(self, request: values.AssembleBlock) -> values.AssembledBlock:
        outcome = self.organisation.assemble(self.blocks[request.block])
        return values.AssembledBlock(tuple(code.name for code in outcome.codes), rows_of(outcome.updates.items()))

    def send(self, recipient: str, letter: Letter) -> None:
        self.outbox.append(PeerMail(recipient, msgpack.encode(letter).hex()))

    def work(self, name: str, most: int) -> None:
        scheduler = self.scheduler
        for _ in range(most):
            if not (steps := list(scheduler.enabled_steps(name))):
                break
            scheduler.random.choices(steps, [scheduler.odds[name, kind] for kind, _ in steps])[0][1]()
        for recipient, votes in scheduler.mail.items():
            for vote in votes:
                self.send(recipient, Letter(name, vote))
        scheduler.mail.clear()

    def progress(self, name: str) -> PeerProgress:
        if peer := self.organisation.peers.get(name):
            self.work(name, self.scheduler.random.choice(self.paces))
        messages, self.outbox = tuple(self.outbox), []
        if not peer:
            return PeerProgress(messages=messages)
        blocks = map(peer.codes, range(self.first_blocks[name], peer.store.height))
        codes = tuple(tuple(DEFERRED if code is None else code.name for code in block) for block in blocks)
        return PeerProgress(peer.expected - 1, codes, messages)


def handlers(setup: Setup) -> Handlers:
    peers = Peers(setup.variant)
    return {
        values.Organise: peers.organise,
        values.PeerBlock: peers.block,
        values.PeerMessage: peers.message,
        values.PeerTimer: peers.timer,
        values.PeerRestart: peers.restart,
        values.PeerAdopt: peers.adopt,
        values.PeerRelease: peers.release,
        values.QueryState: peers.query,
        values.AssembleBlock: peers.assemble,
    }
