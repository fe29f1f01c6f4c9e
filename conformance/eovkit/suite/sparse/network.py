"""The suite as an organisation's network. It knows the peers only by what they report."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from eovkit.suite.protocol import Asked, Nonconforming, Version
from eovkit.suite.sparse.block_values import ContractFilter
from eovkit.suite.sparse.history import Boundaries
from eovkit.suite.sparse.peer_values import (
    DEFERRED,
    FOREIGN,
    SHARED,
    UNLISTED,
    AssembleBlock,
    AssembledBlock,
    Deferring,
    NetworkStep,
    Organise,
    Organised,
    PeerAdopt,
    PeerBlock,
    PeerMessage,
    PeerProgress,
    PeerRelease,
    PeerRestart,
    PeerTimer,
    QueryAnswer,
    QueryRange,
    QueryState,
    SerialHistory,
    ToPeer,
)

SPARE_ROUNDS, ROUNDS_PER_TRANSACTION = 10, 4
MAX_MESSAGES, MAX_CHARACTERS = 20_000, 2**26


@dataclass
class Member:
    """A peer. It starts after block `start`, and took its last snapshot as of block `base`."""

    contracts: set[str]
    start: int
    base: int
    received: int
    codes: dict[Version, str] = field(default_factory=dict)

    @property
    def committed(self) -> int:
        return max(self.codes, default=(self.start, 0))[0]

    @property
    def decided(self) -> int:
        return min((at[0] - 1 for at, code in self.codes.items() if code == DEFERRED), default=self.committed)


class Network:
    def __init__(self, adapter: Asked, given: Deferring, expected: SerialHistory) -> None:
        self.adapter, self.given, self.chain = adapter, given, given.chain
        self.serial = Boundaries(given.chain, expected)
        self.start = start = given.chain.first_block - 1
        self.last = start + len(given.chain.blocks)
        self.listed = {name for names in given.peers.values() for name in names}
        self.members = {peer: Member(set(names), start, start, start) for peer, names in given.peers.items()}
        self.members[given.catch_all].contracts.add(UNLISTED)
        self.mail: dict[str, list[str]] = {peer: [] for peer in given.peers}
        """A retired peer stays here, and is no longer a member."""
        self.unjudged = {position for position, _ in given.chain.transactions()}
        self.messages = self.characters = 0

    def play(self) -> None:
        given, chain = self.given, self.chain
        self.adapter.ask(
            Organise(chain.state, chain.first_block, given.peers, given.catch_all, chain.seed), Organised
        )
        for step in given.script:
            self.take(step)
        self.settle()
        if self.unjudged:
            raise Nonconforming("unjudged", "no peer gives transaction {}:{} a code".format(*min(self.unjudged)))
        for peer in (*self.members, ""):
            self.serial.require_last(*self.query(peer))
        for index in range(len(chain.blocks)):
            self.serial.require_block(
                index, self.adapter.ask(AssembleBlock(chain.first_block + index), AssembledBlock)
            )

    def take(self, step: NetworkStep) -> None:
        peer, mail = step.peer, self.mail.get(step.peer, [])
        match step.do:
            case "pass" | "repeat" | "drop" if mail:
                index = step.pick % len(mail)
                body = mail[index] if step.do == "repeat" else mail.pop(index)
                if step.do != "drop":
                    self.tell(PeerMessage(peer, body))
            case "block" if peer in self.members:
                self.give_block(peer)
            case "timer" if peer in self.members:
                self.tell(PeerTimer(peer))
            case "restart" if peer in self.members:
                self.tell(PeerRestart(peer))
            case "query" if peer in self.members or not peer:
                self.serial.require_any(*self.query(peer, step.contracts))
            case "adopt" if step.donor in self.members and (peer in self.members or peer not in self.mail):
                self.adopt(step)
            case "release" if peer in self.members:
                self.release(step)

    def settle(self) -> None:
        """The faults are over. In a round each peer gets its blocks and a timer, and then all its messages."""
        rounds = SPARE_ROUNDS + ROUNDS_PER_TRANSACTION * sum(map(len, self.chain.blocks))
        for _ in range(rounds):
            for peer in self.members:
                for _ in self.chain.blocks:
                    self.give_block(peer)
                self.tell(PeerTimer(peer))
            arriving, self.mail = self.mail, {peer: [] for peer in self.mail}
            for peer, bodies in arriving.items():
                for body in bodies:
                    self.tell(PeerMessage(peer, body))
            if not (behind := [peer for peer, member in self.members.items() if member.decided < self.last]):
                return
        number = self.members[behind[0]].decided + 1
        raise Nonconforming(
            "stuck", f"{behind[0]} has not decided block {number} after {rounds} rounds without a fault"
        )

    def give_block(self, peer: str) -> None:
        if (received := self.members[peer].received) < self.last:
            self.tell(PeerBlock(peer, received + 1, self.chain.blocks[received - self.start]))

    def query(self, peer: str, also: Iterable[str] = ()) -> tuple[QueryState, QueryAnswer]:
        """Every key of the chain that is held. Each contract is scanned whole, and up to and from its last key."""
        held = {*self.members[peer].contracts, *also} if peer else {*self.listed, UNLISTED}
        keys = [
            (namespace, key)
            for namespace, key in sorted(self.chain.names())
            if namespace in SHARED or (namespace if namespace in self.listed else UNLISTED) in held
        ]
        ranges = [
            QueryRange(namespace, start, end)
            for namespace, last in dict(keys).items()
            for start, end in ([] if namespace in SHARED else [("", ""), ("", last), (last, "")])
        ]
        ids = sorted({tx.id for _, tx in self.chain.transactions()})
        query = QueryState(peer, tuple(keys), tuple(ranges), tuple(ids))
        return query, self.adapter.ask(query, QueryAnswer)

    # Splits and merges. A peer may refuse one only where the rules do not allow it.

    def adopt(self, step: NetworkStep) -> None:
        donor, heir = self.members[step.donor], self.members.get(step.peer)
        block = heir.committed if heir else max(donor.committed - step.pick, self.start)
        heir = heir or Member(set(), block, block, block)
        if moved := donor.contracts.intersection(step.contracts) - heir.contracts:
            request = PeerAdopt(step.peer, step.donor, self.filter_of(moved), block)
            allowed = donor.base <= block <= donor.decided and heir.decided == heir.received
            if not (progress := self.hand_over(request, allowed)).refused:
                heir.contracts, heir.base, self.members[step.peer] = heir.contracts | moved, block, heir
                self.mail.setdefault(step.peer, [])
            self.note(step.peer, progress)

    def release(self, step: NetworkStep) -> None:
        own = self.members[step.peer]
        if moved := own.contracts.intersection(step.contracts):
            heirs = [one for one in self.members.values() if one is not own and one.base <= own.committed]
            allowed = own.decided == own.received and not moved.difference(*(one.contracts for one in heirs))
            request = PeerRelease(step.peer, self.filter_of(moved), retires=moved == own.contracts)
            if not (progress := self.hand_over(request, allowed)).refused:
                own.contracts -= moved
                if request.retires:
                    del self.members[step.peer]
            self.note(step.peer, progress)

    def hand_over(self, request: PeerAdopt | PeerRelease, allowed: bool) -> PeerProgress:
        if (progress := self.adapter.ask(request, PeerProgress)).refused and allowed:
            verb = "adopt" if isinstance(request, PeerAdopt) else "release"
            raise Nonconforming("refused", f"{request.peer} refuses to {verb} {request.contracts}, though it may")
        return progress

    def filter_of(self, contracts: set[str]) -> ContractFilter:
        inverted = UNLISTED in contracts
        return ContractFilter(tuple(sorted(self.listed - contracts if inverted else contracts)), inverted)

    # What the peers report

    def tell(self, request: ToPeer) -> None:
        self.note(request.peer, self.adapter.ask(request, PeerProgress))

    def note(self, peer: str, progress: PeerProgress) -> None:
        for message in progress.messages:
            if message.to not in self.mail:
                raise Nonconforming("address", f"{peer} writes to {message.to[:60]!r}, which is no peer")
            self.mail[message.to].append(message.body)
            self.messages, self.characters = self.messages + 1, self.characters + len(message.body)
        if self.messages > MAX_MESSAGES or self.characters > MAX_CHARACTERS:
            sent = f"{self.messages} messages, of {self.characters} characters in all"
            raise Nonconforming("chatter", f"the peers have sent {sent}, which is more than one case allows")
        if member := self.members.get(peer):
            if not member.start <= progress.received <= self.last:
                bounds = f"from {member.start} to {self.last}"
                raise Nonconforming(
                    "shape", f"{peer} says `received` is {progress.received}, and it must be {bounds}"
                )
            codes = self.serial.require_report(peer, member.start, progress.codes, member.codes)
            member.received, member.codes = progress.received, codes
            self.unjudged -= {position for position, code in codes.items() if code not in (DEFERRED, FOREIGN)}
