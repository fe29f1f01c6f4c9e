"""The requests and vectors of `deferred-commit`, and how the reference's sparse peers answer them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Annotated, Literal, TypeAlias, cast

from msgspec import Meta, Struct, msgpack
from msgspec.structs import astuple, replace

from eovkit.areas.sparse_block.requests import ContractFilter, Natural, to_filter
from eovkit.areas.validation.chains import (
    Chain,
    Judge,
    Name,
    ReportedRow,
    Row,
    Tx,
    rows_of,
    to_entries,
    to_key,
    to_transaction,
)
from eovkit.drivers.sparse import SparseScheduler
from eovkit.drivers.variant import Variant
from eovkit.ledger.errors import StepError
from eovkit.ledger.state import LIFECYCLE, Entry, Key, Position
from eovkit.ledger.symbolic import CONFIG, SymbolicCodec
from eovkit.ledger.transaction import Block, RangeRead
from eovkit.sparse.deferral import Organisation
from eovkit.sparse.filters import directory_of, excerpt_of
from eovkit.sparse.peer import PeerState, SparsePeer
from eovkit.sparse.snapshots import Snapshot
from eovkit.sparse.votes import Vote
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.tables import MemoryTable
from eovkit.suite.adapter import Request, Value
from eovkit.suite.edges import LONGEST
from eovkit.suite.profile import Handlers

SHARED = (CONFIG[0], LIFECYCLE)
DEFERRED, FOREIGN = "DEFERRED", "NOT_VALIDATED"
UNLISTED = "*"
"""In a script, all the names that no peer lists."""

StepKind: TypeAlias = Literal[
    "block", "pass", "repeat", "drop", "timer", "restart", "query", "adopt", "release", "settle"
]
MOST_TIMES = 2 * LONGEST


class Organise(Request, frozen=True, tag="organise"):
    """Start again. Each peer holds the contracts that it lists, and `catch_all` also those that nobody does."""

    state: tuple[Row, ...]
    first_block: int
    peers: Mapping[str, tuple[str, ...]]
    catch_all: str
    seed: int


class Organised(Struct, frozen=True):
    pass


class ToPeer(Request, frozen=True):
    peer: str


class PeerBlock(ToPeer, frozen=True, tag="peer_block"):
    """The whole of the block after the last that the peer says it has received."""

    block: int
    transactions: tuple[Tx, ...]


class PeerMessage(ToPeer, frozen=True, tag="peer_message"):
    body: str


class PeerTimer(ToPeer, frozen=True, tag="peer_timer"):
    """Time passes: do all that can be done, and ask or send again."""


class PeerRestart(ToPeer, frozen=True, tag="peer_restart"):
    """Lose all that is not on disk."""


class PeerAdopt(ToPeer, frozen=True, tag="peer_adopt"):
    """Take in the donor's snapshot of some contracts, as of the end of a block. The peer may be a new one."""

    donor: str
    contracts: ContractFilter
    block: int


class PeerRelease(ToPeer, frozen=True, tag="peer_release"):
    """Give up some contracts. A peer that is left with none `retires`, and from then on gets only messages."""

    contracts: ContractFilter
    retires: bool


class PeerMail(Struct, frozen=True):
    to: str
    body: str


class PeerProgress(Struct, frozen=True):
    """`codes` has a list for each block that the peer has committed. Only a hand-over may be `refused`."""

    received: int = 0
    codes: tuple[tuple[str, ...], ...] = ()
    messages: tuple[PeerMail, ...] = ()
    refused: bool = False


class QueryRange(Value, frozen=True):
    """The end is not part of it. An empty end is unbounded."""

    namespace: str
    start: str
    end: str


class QueryState(Request, frozen=True, tag="query_state"):
    """Reads that must all see one state. With an empty `peer`, each goes to any peer that holds its contract."""

    peer: str
    keys: tuple[Name, ...]
    ranges: tuple[QueryRange, ...]
    ids: tuple[str, ...]


class QueryAnswer(Struct, frozen=True):
    """The keys that exist, then what each range finds, and the ids that are used: all in the order asked."""

    rows: tuple[ReportedRow, ...] = ()
    used: tuple[str, ...] = ()
    refused: bool = False


class AssembleBlock(Request, frozen=True, tag="assemble_block"):
    """Join the peers' outcomes for a block that they have all decided."""

    block: int


class AssembledBlock(Struct, frozen=True):
    """`changes` has the block's last write of each key, in any order. An empty value is a delete."""

    codes: tuple[str, ...] = ()
    changes: tuple[ReportedRow, ...] = ()


class NetworkStep(Value, frozen=True, omit_defaults=True):
    """What the suite does next to a peer. A step that cannot be taken is skipped, so any script is legal.

    `pick` is an index, modulo their number, into the messages on their way to the peer. For a new peer's
    `adopt`, it is how many blocks the snapshot stands behind the donor. For `settle`, it is how many of the
    chain's blocks every peer must decide. A `query` asks about `contracts` too.
    """

    do: StepKind
    peer: str
    pick: Natural = 0
    donor: str = ""
    contracts: tuple[str, ...] = ()
    times: Annotated[int, Meta(ge=1, le=MOST_TIMES)] = 1

    def __post_init__(self) -> None:
        if not self.peer and self.do not in ("query", "settle"):
            raise ValueError(f"the step {self.do} needs a peer")


def steps_of(text: str) -> tuple[NetworkStep, ...]:
    """Steps such as `block p1; query; adopt p3 cc,ee p1 1`: what to do, the peer, contracts, donor and pick."""
    steps = []
    for words in filter(None, map(str.split, text.split(";"))):
        do, peer, contracts, donor, pick, *_ = *words, "", "", "", ""
        moved = tuple(filter(None, contracts.split(",")))
        steps.append(NetworkStep(cast(StepKind, do), peer, int(pick or 0), donor, moved))
    return tuple(steps)


class Deferring(Value, frozen=True):
    chain: Judge
    peers: Mapping[str, tuple[str, ...]]
    catch_all: str
    script: tuple[NetworkStep, ...]

    def __post_init__(self) -> None:
        if self.catch_all not in self.peers or "" in self.peers:
            raise ValueError("every peer needs a name, and `catch_all` must be one of them")
        if any(name in (*SHARED, UNLISTED) for names in self.peers.values() for name in names):
            raise ValueError(f"no peer may list '', {UNLISTED} or {LIFECYCLE}")
        if any(row.version[0] >= self.chain.first_block or not row.value for row in self.chain.state):
            raise ValueError("each key of the state needs a value, and a version from before `first_block`")


class SerialHistory(Value, frozen=True):
    """For each block, its codes and the keys that it changes. A key that it deletes has an empty value."""

    codes: tuple[tuple[str, ...], ...]
    changes: tuple[tuple[ReportedRow, ...], ...]


State: TypeAlias = dict[Name, ReportedRow]


def first_state(chain: Chain) -> State:
    return {row.name: ReportedRow(*astuple(row)) for row in chain.state}


def net_changes(state: State, written: Iterable[ReportedRow]) -> tuple[ReportedRow, ...]:
    """What a block's writes change in the state, to which they are applied."""
    changes = []
    for name, row in sorted({(row.namespace, row.key): row for row in written}.items()):
        if row.value and state.get(name) != row:
            state[name] = row
            changes.append(row)
        elif not row.value and name in state:
            del state[name]
            changes.append(ReportedRow(*name, "", (0, 0)))
    return tuple(changes)


# The reference's answers

_WINDOWS = (512, 512, 512, 512, 2)
_ALL_STEPS = 100_000
"""More than any case needs. It stops a wrong variant that never runs out of steps."""


class Letter(Struct, frozen=True):
    """A vote or, without one, a request for all the votes that the sender lacks."""

    sender: str
    vote: Vote | None


class ReportedCodes:
    """Every reply repeats a peer's codes, so each is read from the disk once for each start of the peer."""

    def __init__(self, peer: SparsePeer, first_block: int) -> None:
        self.peer, self.first_block = peer, first_block
        self.blocks: list[tuple[str, ...]] = []
        self.deferred: dict[int, set[int]] = {}

    def now(self) -> tuple[tuple[str, ...], ...]:
        peer = self.peer
        for number, slots in list(self.deferred.items()):
            if stored := slots.difference(peer.unstored.get(number, ())):
                codes = list(self.blocks[number - self.first_block])
                for slot in stored:
                    outcome = peer.store.outcome(Position(number, slot))
                    codes[slot] = outcome.verdict.code.name if outcome else FOREIGN
                self.blocks[number - self.first_block] = tuple(codes)
                slots -= stored
        for number in range(self.first_block + len(self.blocks), peer.store.height):
            self.blocks.append(tuple(DEFERRED if code is None else code.name for code in peer.codes(number)))
            if slots := {slot for slot, code in enumerate(self.blocks[-1]) if code == DEFERRED}:
                self.deferred[number] = slots
        return tuple(self.blocks)


class Peers:
    """An organisation of the reference's sparse peers.

    The seed orders each peer's steps. With an odd seed a peer may also leave work undone until its timer, so that
    restarts, queries and snapshots meet it half-way.
    """

    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    def handlers(self) -> Handlers:
        return {
            Organise: self.organise,
            PeerBlock: self.block,
            PeerMessage: self.message,
            PeerTimer: self.timer,
            PeerRestart: self.restart,
            PeerAdopt: self.adopt,
            PeerRelease: self.release,
            QueryState: self.query,
            AssembleBlock: self.assemble,
        }

    def organise(self, request: Organise) -> Organised:
        disks, state = {}, to_entries(request.state)
        for name, wanted in directory_of(request.peers, request.catch_all).items():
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
        self.codes: dict[str, ReportedCodes] = {}
        return Organised()

    def block(self, request: PeerBlock) -> PeerProgress:
        block = self.blocks[request.block] = Block(request.block, tuple(map(to_transaction, request.transactions)))
        peer = self.organisation.peers[request.peer]
        peer.deliver(excerpt_of(block, peer.filter))
        return self.progress(request.peer)

    def message(self, request: PeerMessage) -> PeerProgress:
        name, letter = request.peer, msgpack.decode(bytes.fromhex(request.body), type=Letter)
        if letter.vote and name in self.organisation.peers:
            self.organisation.peers[name].hear(letter.vote)
        elif not letter.vote and letter.sender in self.organisation.peers:
            for vote in self.organisation.answers(letter.sender, name):
                self.send(letter.sender, Letter(name, vote))
        return self.progress(name)

    def timer(self, request: PeerTimer) -> PeerProgress:
        name = request.peer
        self.work(name, _ALL_STEPS)
        if self.organisation.peers[name].questions():
            for other in (other for other in self.first_blocks if other != name):
                self.send(other, Letter(name, None))
        return self.progress(name)

    def restart(self, request: PeerRestart) -> PeerProgress:
        """The disk too is opened afresh, so nothing survives but the table's bytes."""
        peer = self.organisation.peers[request.peer]
        assert isinstance(peer.store, SparseStore)
        peer.store = SparseStore(peer.store.table)
        self.organisation.restart(request.peer)
        return self.progress(request.peer)

    def adopt(self, request: PeerAdopt) -> PeerProgress:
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

    def release(self, request: PeerRelease) -> PeerProgress:
        try:
            self.organisation.release(request.peer, to_filter(request.contracts))
        except StepError:
            return replace(self.progress(request.peer), refused=True)
        if request.retires:
            self.organisation.retire(request.peer)
        return self.progress(request.peer)

    def query(self, request: QueryState) -> QueryAnswer:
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

    def assemble(self, request: AssembleBlock) -> AssembledBlock:
        outcome = self.organisation.assemble(self.blocks[request.block])
        return AssembledBlock(tuple(code.name for code in outcome.codes), rows_of(outcome.updates.items()))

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
        if name not in self.codes or self.codes[name].peer is not peer:
            self.codes[name] = ReportedCodes(peer, self.first_blocks[name])
        return PeerProgress(peer.expected - 1, self.codes[name].now(), messages)
