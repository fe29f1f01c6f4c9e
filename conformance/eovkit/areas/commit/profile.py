"""The `deferred-commit` profile: sparse peers on a faulty network must add up to one serial peer.

The adapter holds an organisation's peers. The suite carries their blocks and messages as a script says, and
compares each code and each query with what a serial peer would give.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, count, starmap, zip_longest
from operator import ne
from random import Random
from typing import Any, TypeAlias, cast

from msgspec.structs import replace

from eovkit.areas.commit.requests import (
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
    Peers,
    PeerTimer,
    QueryAnswer,
    QueryRange,
    QueryState,
    SerialHistory,
    State,
    StepKind,
    ToPeer,
    first_state,
    net_changes,
)
from eovkit.areas.commit.stretches import STRETCHES, near_an_edge
from eovkit.areas.sparse_block.requests import ContractFilter
from eovkit.areas.validation.chains import (
    Chain,
    Judge,
    ReportedRow,
    chain_lines,
    code_names,
    compare_codes,
    compare_state,
    outcomes_of,
    position_text,
    require_code_for_each,
    rows_of,
)
from eovkit.areas.validation.profile_chains import ChainGenerator, fewer, smaller_chains
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.suite.adapter import Implementation, Nonconforming, clipped
from eovkit.suite.edges import SHORT, Stretch, abridged, name_text
from eovkit.suite.profile import Handlers, Profile, replaced, shortened

_DIRECTORIES: list[dict[str, tuple[str, ...]]] = [
    {"p1": ("cc",), "p2": ("dd",)},
    {"p1": ("cc",), "p2": ("dd",), "p3": ("ee",)},
    {"p1": ("cc", "dd"), "p2": ("cc",)},
    {"p1": ("cc",), "p2": ("dd",), "p3": ("cc",)},
    {"p1": ("cc", "dd"), "p2": ("dd", "ee")},
    {"p1": ("cc", "ee"), "p2": ()},
]
_ODDS = {"block": 8, "pass": 7, "repeat": 1, "drop": 2, "timer": 2, "restart": 2, "query": 3}
_MOVES = ("pass", "repeat", "drop")
_FEW_PEERS, _FEW_CONTRACTS = 3, 2


class DeferredCommit(Profile[Deferring, SerialHistory]):
    def run(self, adapter: Implementation, given: Deferring, expected: SerialHistory) -> None:
        Network(adapter, given, expected).play()

    def expect(self, given: Deferring) -> SerialHistory:
        outcomes, state = outcomes_of(given.chain)[0], first_state(given.chain)
        changes = [net_changes(state, rows_of(outcome.updates.items())) for outcome in outcomes]
        return SerialHistory(code_names(outcomes), tuple(changes))

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        return Peers(variant).handlers()

    def generate(self, random: Random) -> Deferring:
        return near_an_edge(plain_case(random), random)

    def stretches(self) -> Sequence[Stretch[Any]]:
        return STRETCHES

    def smaller(self, given: Deferring) -> Iterator[Deferring]:
        """A try costs time by its chain, so a long one goes before the script."""
        scripts = (replace(given, script=script) for script in smaller_scripts(given.script))
        is_long = self.size(given) + len(given.chain.state) > 2 * SHORT
        yield from smaller_organisations(given) if len(given.peers) > _FEW_PEERS else ()
        yield from () if is_long else scripts
        for chain in smaller_chains(given.chain):
            if all(row.version[0] < chain.first_block for row in chain.state):
                yield replace(given, chain=chain)
        yield from scripts
        yield from smaller_organisations(given) if len(given.peers) <= _FEW_PEERS else ()

    def size(self, given: Deferring) -> int:
        return sum(map(len, given.chain.blocks))

    def describe(self, given: Deferring) -> list[str]:
        peers = [
            f"{name_text(peer)} lists {names_text(names) or 'nothing'}" for peer, names in given.peers.items()
        ]
        return [
            f"{'; '.join(abridged(peers))}; {name_text(given.catch_all)} is the catch-all",
            *chain_lines(given.chain),
            f"script: {'; '.join(abridged(map(step_text, given.script))) or 'empty'}",
        ]

    def require_fit(self, given: Deferring, expected: SerialHistory) -> None:
        require_code_for_each(given.chain.blocks, expected.codes)
        if len(expected.changes) != len(expected.codes):
            raise ValueError("`changes` must have a list for each block")

    def reseeded(self, given: Deferring, seed: int) -> Deferring:
        return replace(given, chain=replace(given.chain, seed=seed))


def plain_case(random: Random) -> Deferring:
    contracts = ("cc", "dd", "ee")[: random.choice([2, 2, 3])]
    chain = ChainGenerator(random, ranges=True, endorsed=True, contracts=contracts).chain()
    peers = random.choice(_DIRECTORIES)
    return Deferring(cast(Judge, chain), peers, random.choice(list(peers)), random_script(random, peers))


def random_script(random: Random, listed: Mapping[str, tuple[str, ...]]) -> tuple[NetworkStep, ...]:
    """Half of them hand contracts over. The donor mostly releases them a few steps later."""
    peers, script = list(listed), list[NetworkStep]()
    odds = _ODDS | {"adopt": random.choice([0, 3])}
    releases: list[NetworkStep] = []
    for kind in random.choices(list(odds), list(odds.values()), k=random.randint(4, 24)):
        peer = random.choice([*peers, ""] if kind == "query" else peers)
        if kind == "adopt":
            donor, heir = random.choice(list(listed)), random.choice([peer, f"p{len(peers) + 1}"])
            moved = tuple(name for name in (*listed[donor], UNLISTED) if random.random() < 0.7)
            script.append(NetworkStep("adopt", heir, random.choice([0, 0, 1]), donor, moved))
            releases.append(NetworkStep("release", donor, contracts=moved))
            peers = list(dict.fromkeys([*peers, heir]))
        else:
            pick = random.randrange(3) if kind in _MOVES else 0
            script.append(NetworkStep(cast(StepKind, kind), peer, pick))
        if releases and random.random() < 0.3:
            script.append(releases.pop())
    return tuple(script)


def smaller_scripts(script: Sequence[NetworkStep]) -> Iterator[tuple[NetworkStep, ...]]:
    yield from shortened(script)
    for index, step in enumerate(script):
        for shift in range(step.times.bit_length()) if step.times > 1 else ():
            yield replaced(script, index, replace(step, times=max(step.times - (step.times >> shift), 1)))


def smaller_organisations(given: Deferring) -> Iterator[Deferring]:
    others = [peer for peer in given.peers if peer != given.catch_all]
    for kept in fewer(others):
        yield replace(
            given, peers={peer: given.peers[peer] for peer in given.peers if peer in (*kept, given.catch_all)}
        )
    for peer, names in given.peers.items():
        for some in fewer(names) if len(names) > _FEW_CONTRACTS else ():
            yield replace(given, peers={**given.peers, peer: some})


def names_text(names: Iterable[str], separator: str = ", ") -> str:
    return separator.join(abridged(map(name_text, names)))


def step_text(step: NetworkStep) -> str:
    parts = [step.do, name_text(step.peer), names_text(step.contracts, ",")]
    parts += [step.donor and f"from {name_text(step.donor)}", f"(pick {step.pick})" if step.pick else ""]
    return " ".join(filter(None, [*parts, f"{step.times} times" if step.times > 1 else ""]))


DEFERRED_COMMIT = DeferredCommit(
    "deferred-commit",
    "Sparse peers give a serial peer's codes and states, through lost votes, restarts, splits and merges.",
    Deferring,
    SerialHistory,
    {
        Organise: Organised,
        PeerBlock: PeerProgress,
        PeerMessage: PeerProgress,
        PeerTimer: PeerProgress,
        PeerRestart: PeerProgress,
        PeerAdopt: PeerProgress,
        PeerRelease: PeerProgress,
        QueryState: QueryAnswer,
        AssembleBlock: AssembledBlock,
    },
)


SPARE_ROUNDS, ROUNDS_PER_TRANSACTION = 10, 4
MAX_MESSAGES, MAX_CHARACTERS = 20_000, 2**26
WORK_PER_ALLOWANCE, MOST_CHARACTER_ALLOWANCES = 128, 4
"""Work is the transactions times the square of the peers, since each may tell all the others of each."""

Codes: TypeAlias = tuple[tuple[str, ...], ...]


@dataclass
class Member:
    """A peer. It starts after block `start`, and took its last snapshot as of block `base`."""

    contracts: set[str]
    start: int
    base: int
    received: int
    codes: Codes = ()

    @property
    def committed(self) -> int:
        return self.start + len(self.codes)

    @property
    def decided(self) -> int:
        return self.start + next((at for at, block in enumerate(self.codes) if DEFERRED in block), len(self.codes))


class Network:
    """The suite as an organisation's network. It knows the peers only by what they report."""

    def __init__(self, adapter: Implementation, given: Deferring, expected: SerialHistory) -> None:
        self.adapter, self.given, self.chain = adapter, given, given.chain
        self.serial = SerialStates(given.chain, expected)
        self.start = start = given.chain.first_block - 1
        self.last = start + len(given.chain.blocks)
        self.listed = {name for names in given.peers.values() for name in names}
        self.members = {peer: Member(set(names), start, start, start) for peer, names in given.peers.items()}
        self.members[given.catch_all].contracts.add(UNLISTED)
        self.mail: dict[str, list[str]] = {peer: [] for peer in given.peers}
        """A retired peer stays here, and is no longer a member."""
        self.allowances = max(sum(map(len, self.chain.blocks)) * len(given.peers) ** 2 // WORK_PER_ALLOWANCE, 1)
        self.names = sorted(self.chain.names())
        self.messages = self.characters = 0

    def play(self) -> None:
        given, chain = self.given, self.chain
        self.adapter.ask(
            Organise(chain.state, chain.first_block, given.peers, given.catch_all, chain.seed), Organised
        )
        for step in given.script:
            for _ in range(step.times):
                if step.do in _MOVES and not self.mail.get(step.peer):
                    break
                self.take(step)
        self.settle(len(chain.blocks))
        if unjudged := self.serial.unjudged:
            raise Nonconforming("unjudged", "no peer gives transaction {}:{} a code".format(*min(unjudged)))
        for peer in (*self.members, ""):
            self.serial.require_last(*self.query(peer))
        for index in range(len(chain.blocks)):
            self.serial.require_block(
                index, self.adapter.ask(AssembleBlock(chain.first_block + index), AssembledBlock)
            )

    def take(self, step: NetworkStep) -> None:
        peer, mail = step.peer, self.mail.get(step.peer, [])
        match step.do:
            case "pass" | "repeat" | "drop":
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
            case "settle":
                self.settle(step.pick)

    def settle(self, blocks: int) -> None:
        """No faults, until so many blocks are decided.

        In a round each peer gets its blocks and a timer, and then all its messages.
        """
        last = min(self.start + blocks, self.last)
        rounds = SPARE_ROUNDS + ROUNDS_PER_TRANSACTION * sum(map(len, self.chain.blocks[:blocks]))
        for _ in range(rounds):
            for peer, member in self.members.items():
                while (had := member.received) < last:
                    self.give_block(peer)
                    if member.received <= had:
                        break
                self.tell(PeerTimer(peer))
            arriving, self.mail = self.mail, {peer: [] for peer in self.mail}
            for peer, bodies in arriving.items():
                for body in bodies:
                    self.tell(PeerMessage(peer, body))
            if not (behind := [peer for peer, member in self.members.items() if member.decided < last]):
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
            for namespace, key in self.names
            if namespace in SHARED or (namespace if namespace in self.listed else UNLISTED) in held
        ]
        ranges = [
            QueryRange(namespace, start, end)
            for namespace, last in dict(keys).items()
            for start, end in ([] if namespace in SHARED else [("", ""), ("", last), (last, "")])
        ]
        ids = sorted(self.serial.first_uses)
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
        most_characters = MAX_CHARACTERS * min(self.allowances, MOST_CHARACTER_ALLOWANCES)
        if self.messages > MAX_MESSAGES * self.allowances or self.characters > most_characters:
            sent = f"{self.messages} messages, of {self.characters} characters in all"
            raise Nonconforming("chatter", f"the peers have sent {sent}, which is more than one case allows")
        if member := self.members.get(peer):
            if not member.start <= progress.received <= self.last:
                bounds = f"from {member.start} to {self.last}"
                raise Nonconforming(
                    "shape", f"{peer} says `received` is {progress.received}, and it must be {bounds}"
                )
            self.serial.require_report(peer, member.start, progress.codes, member.codes)
            member.received, member.codes = progress.received, progress.codes


def with_changes(state: State, changes: Iterable[ReportedRow]) -> State:
    merged = state | {(row.namespace, row.key): row for row in changes}
    return {name: row for name, row in sorted(merged.items()) if row.value}


class SerialStates:
    """What a serial peer holds at each block boundary. Boundary n is after the chain's first n blocks."""

    def __init__(self, chain: Chain, history: SerialHistory) -> None:
        self.chain, self.codes = chain, history.codes
        self.states = list(accumulate(history.changes, with_changes, initial=with_changes(first_state(chain), ())))
        self.unjudged = {position for position, _ in chain.transactions()}
        self.first_uses: dict[str, int] = {}
        """For each id, the first boundary at which it is used."""
        for (number, _), tx in chain.transactions():
            self.first_uses.setdefault(tx.id, number + 1 - chain.first_block)

    def require_report(self, peer: str, start: int, found: Codes, before: Codes) -> None:
        """A peer's codes for the blocks after `start`. Those of its last report must stand, and were checked."""
        serial = self.codes[start + 1 - self.chain.first_block :]
        if (sizes := list(map(len, found))) != (wanted := list(map(len, serial)))[: len(found)]:
            lists = f"lists of {sizes[:20]} codes, for blocks of {wanted[:20]} transactions"
            raise Nonconforming("shape", f"{peer} has {lists}")
        news = [
            ((start + 1 + index, slot), old, new, serial[index][slot])
            for index, had, has in differences(before, found, ())
            for slot, old, new in differences(had, has, None)
        ]
        for position, _, new, right in news:
            if new not in (right, DEFERRED, FOREIGN, None):
                place = position_text(position)
                raise Nonconforming("code", f"{peer} makes {place} {new[:60]}, and it should be {right}")
        for position, old, new, right in news:
            if old not in (DEFERRED, None):
                gave = f"{peer} gave {position_text(position)} the code {old}"
                raise Nonconforming("changed", f"{gave}, and now gives it {new or 'no code'}")
            if new == right:
                self.unjudged.discard(position)

    def answer(self, query: QueryState, boundary: int) -> QueryAnswer:
        state = self.states[boundary]
        names, ordered = [name for name in query.keys if name in state], list(state)
        for keys in query.ranges:
            end = (keys.namespace, keys.end) if keys.end else (f"{keys.namespace}\0", "")
            names += ordered[bisect_left(ordered, (keys.namespace, keys.start)) : bisect_left(ordered, end)]
        used = (one for one in query.ids if self.first_uses[one] <= boundary)
        return QueryAnswer(tuple(state[name] for name in names), tuple(used))

    def require_any(self, query: QueryState, found: QueryAnswer) -> None:
        """No boundary before the first use of an id that it shows can fit."""
        earliest = max((self.first_uses.get(one, 0) for one in found.used), default=0)
        answers = (self.answer(query, boundary) for boundary in range(earliest, len(self.states)))
        if not found.refused and found not in answers:
            rows = dict.fromkeys(
                row_text(row) for row in found.rows[:100] if row.version[0] >= self.chain.first_block
            )
            shown = f"{len(found.rows)} rows, with the writes {list(rows)} and the ids {list(found.used[:20])}"
            raise Nonconforming("query", f"{query_text(query)} shows {shown[:600]}: the state after no block")

    def require_last(self, query: QueryState, found: QueryAnswer) -> None:
        if found.refused:
            raise Nonconforming("refused", f"{query_text(query)} is refused, though all is decided")
        right = self.answer(query, len(self.codes))
        for theirs, ours in zip_longest(found.rows, right.rows):
            if theirs != ours:
                shown = [row_text(row) if row else "nothing more" for row in (theirs, ours)]
                raise Nonconforming(
                    "state", f"in the end {query_text(query)} shows {shown[0]}, where {shown[1]} is due"
                )
        if found.used != right.used:
            used = f"the ids [{names_text(found.used)}] used, and should find [{names_text(right.used)}]"
            raise Nonconforming("ids", f"in the end {query_text(query)} finds {used}")

    def require_block(self, index: int, found: AssembledBlock) -> None:
        number = self.chain.first_block + index
        try:
            compare_codes(number, [found.codes], [self.codes[index]])
            after = with_changes(self.states[index], found.changes)
            compare_state(
                [*after.values()], [*self.states[index + 1].values()], lambda row: f"{row.namespace}/{row.key}"
            )
        except Nonconforming as failure:
            raise Nonconforming("assembled", f"in block {number} as assembled, {failure}") from None


def differences(old: Sequence[Any], new: Sequence[Any], missing: object) -> Iterator[tuple[int, Any, Any]]:
    """By index. Replies are long and nearly alike, so the equal items are passed over without a loop in Python."""
    pairs = list(zip_longest(old, new, fillvalue=missing))
    return ((index, *pairs[index]) for index in compress(count(), starmap(ne, pairs)))


def query_text(query: QueryState) -> str:
    return f"a query of {query.peer or 'the organisation'}"


def row_text(row: ReportedRow) -> str:
    policy = f" (policy {row.policy})" if row.policy else ""
    return clipped(
        f"{name_text(row.namespace)}/{name_text(row.key)}={name_text(row.value)}@{position_text(row.version)}{policy}",
        200,
    )
