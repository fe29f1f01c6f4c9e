"""The profiles `mvcc`, `ranges` and `endorsement`: from a state and blocks to codes and a state."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import TypeAlias, TypeVar

from msgspec.structs import astuple, replace

from eovkit.areas.validation.chains import (
    Chain,
    Found,
    Get,
    Judge,
    Ledger,
    Name,
    Put,
    Row,
    Scan,
    SetPolicy,
    Tx,
    Validate,
    chain_lines,
    compare_codes,
    compare_state,
    is_open,
    ledger_of,
    outcomes_of,
    require_code_for_each,
)
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.adapter import Implementation, Version
from eovkit.suite.profile import Handlers, Profile, replaced, shortened


class Chains(Profile[Chain, Ledger]):
    def run(self, adapter: Implementation, given: Chain, expected: Ledger) -> None:
        found = adapter.ask(given, Ledger)
        compare_codes(given.first_block, found.codes, expected.codes)
        compare_state(found.state, expected.state, lambda row: f"{row.namespace}/{row.key}")

    def expect(self, given: Chain) -> Ledger:
        return ledger_of(given)

    def handlers(self, variant: Variant, engine: Engine) -> Handlers:
        return dict.fromkeys((Validate, Judge), partial(ledger_of, variant=variant, engine=engine))

    def generate(self, random: Random) -> Chain:
        return ChainGenerator(random, ranges=self.name != "mvcc", endorsed=self.given is Judge).chain()

    def smaller(self, given: Chain) -> Iterator[Chain]:
        return smaller_chains(given)

    def size(self, given: Chain) -> int:
        return sum(map(len, given.blocks))

    def describe(self, given: Chain) -> list[str]:
        return chain_lines(given)

    def require_fit(self, given: Chain, expected: Ledger) -> None:
        require_code_for_each(given.blocks, expected.codes)

    def reseeded(self, given: Chain, seed: int) -> Chain:
        return replace(given, seed=seed)


def with_flagged_deletes(chain: Chain) -> Chain:
    def flagged(tx: Tx) -> Tx:
        return replace(tx, writes=tuple(replace(put, value=put.value or None) for put in tx.writes))

    return replace(chain, blocks=tuple(tuple(map(flagged, block)) for block in chain.blocks))


MVCC, RANGES, ENDORSEMENT = (
    Chains(name, about, request, Ledger, {request: Ledger}, traits={"empty-value": with_flagged_deletes})
    for name, request, about in [
        ("mvcc", Validate, "Gets are checked against versions, and valid writes are applied."),
        ("ranges", Validate, "As mvcc, with range queries and their phantoms."),
        ("endorsement", Judge, "As ranges, with ids, contract definitions, key policies and config changes."),
    ]
)


Item = TypeVar("Item")

# A prefix, another letter case, and two keys that UTF-16 would put the other way round.
_ODD_KEYS = ("B", "a", "ab", "b", "\uff5e", "\U0001f600")
_ORGS = ("Org1", "Org2")
_POLICIES = (*_ORGS, "channel")


class ChainGenerator:
    """Random chains: few keys, so that transactions collide, and endorsers that lag by up to two blocks."""

    def __init__(self, random: Random, ranges: bool, endorsed: bool, contracts: Sequence[str] = ()) -> None:
        """Given `contracts`, the keys are spread over them all. Otherwise most are in one."""
        self.random, self.ranges, self.endorsed = random, ranges, endorsed
        keys = random.sample(_ODD_KEYS, 4) if random.random() < 0.2 else "abc"[: random.randint(1, 3)]
        if contracts:
            self.names = [(contract, key) for contract in contracts for key in keys[:2]]
        else:
            self.names = [("cc", key) for key in keys] + self.mostly([], [("dd", keys[0])], odds=0.4)
        self.contracts = sorted({namespace for namespace, _ in self.names})
        self.count = 0

    def mostly(self, usual: Item, *unusual: Item, odds: float = 0.15) -> Item:
        return self.random.choice(unusual) if self.random.random() < odds else usual

    def some(self, most: int) -> list[Name]:
        return sorted(self.random.sample(self.names, min(self.random.choice([0, 1, 1, most]), len(self.names))))

    def chain(self) -> Chain:
        random, kind = self.random, Judge if self.endorsed else Validate
        start = [
            Row(*name, "v0", (0, slot)) for slot, name in enumerate(sorted(self.names)) if random.random() < 0.5
        ]
        if self.endorsed:
            start = [replace(row, policy=self.mostly("", *_POLICIES)) for row in start]
            defined = [name for name in self.contracts if name == "cc" or random.random() < 0.8]
            definitions = [Row(LIFECYCLE, name, random.choice(_POLICIES), (0, 0)) for name in defined]
            start = [Row(*CONFIG, "Org1", (0, 0)), *definitions, *start]
        states, blocks = [{row.name: row.version for row in start}], list[tuple[Tx, ...]]()
        seed, length = random.randrange(2**16), random.randint(1, 4)
        while len(blocks) < length:
            chain = kind(tuple(start), 1, (*blocks, self.block(states)), seed)
            if not (self.endorsed and is_open(outcomes_of(chain)[0])):
                blocks.append(chain.blocks[-1])
                states.append({(row.namespace, row.key): row.version for row in ledger_of(chain).state})
        return chain

    def block(self, states: Sequence[Mapping[Name, Version]]) -> tuple[Tx, ...]:
        if self.endorsed and self.random.random() < 0.08:
            return (Tx(self.next_id(), (), (), (Put(*CONFIG, self.random.choice(_ORGS)),)),)
        txs: list[Tx] = []
        for _ in range(self.random.randint(1, 4)):
            seen = states[max(0, len(states) - self.mostly(1, 2, 2, 3, odds=0.35))]
            if txs and self.random.random() < 0.05:  # no endorser can have seen this
                seen = {**seen, **{put.name: (len(states), len(txs) - 1) for put in txs[-1].writes if put.value}}
            tx = self.transaction(seen)
            txs.append(self.endorse(tx, seen) if self.endorsed else tx)
        return tuple(txs)

    def next_id(self) -> str:
        self.count += 1
        return f"t{self.count}"

    def transaction(self, seen: Mapping[Name, Version]) -> Tx:
        tx_id, scans = self.next_id(), self.random.choice([0, 0, 1, 1, 2]) if self.ranges else 0
        gets = [] if scans and self.random.random() < 0.6 else self.some(2)
        writes = [
            Put(*name, self.mostly(f"v{self.count}", None, None, None, "", odds=0.3)) for name in self.some(2)
        ]
        ranges = sorted((self.scan(seen) for _ in range(scans)), key=lambda scan: scan.namespace)
        return Tx(tx_id, tuple(Get(*name, seen.get(name)) for name in gets), tuple(ranges), tuple(writes))

    def scan(self, seen: Mapping[Name, Version]) -> Scan:
        namespace, start = self.random.choice(self.names)
        later = [key for other, key in self.names if other == namespace and key > start]
        scan = Scan(namespace, self.mostly(start, "\x01"), self.random.choice([*later, ""]), True, ())
        found = [Found(name[1], seen[name]) for name in sorted(seen) if scan.covers(name)]
        if found and self.random.random() < 0.3:
            del found[self.random.randint(1, len(found)) :]
            scan = replace(scan, end=found[-1].key, exhausted=False)
        return replace(scan, results=tuple(found))

    def endorse(self, tx: Tx, seen: Mapping[Name, Version]) -> Tx:
        random, touched = self.random, sorted(tx.names())
        contract = self.mostly(touched[0][0] if touched else "cc", *self.contracts)
        definition = (LIFECYCLE, contract)
        if random.random() < 0.1:
            tx, contract = Tx(tx.id, (), (), (Put(*definition, random.choice(_POLICIES)),)), LIFECYCLE
        elif random.random() < 0.03:
            tx = replace(tx, writes=(Put(*definition, random.choice(_POLICIES)), *tx.writes))
        guarded = [
            SetPolicy(*name, random.choice([*_POLICIES, ""])) for name in self.mostly([], self.some(1), odds=0.35)
        ]
        return Tx(
            self.mostly(tx.id, f"t{max(1, self.count - 1)}", f"t{random.randint(1, self.count)}"),
            (*self.mostly([Get(*definition, seen.get(definition))], [], odds=0.5), *tx.reads),
            tx.ranges,
            tx.writes,
            contract=contract,
            endorsers=self.mostly(_ORGS, ("Org1",), ("Org2",), odds=0.35),
            policies=tuple(guarded),
            flaw=self.mostly("", "BAD_CREATOR_SIGNATURE", "BAD_RWSET", odds=0.06),
        )


Kind = TypeVar("Kind", bound=Chain)
Placed: TypeAlias = tuple[Version, Tx]


def smaller_chains(chain: Kind) -> Iterator[Kind]:
    """Versions are positions, so those that were read move with the transactions that wrote them."""
    for make in attempts(chain):
        with suppress(ValueError):  # it is not well formed
            if (candidate := make()).blocks and not is_open(outcomes_of(candidate)[0]):
                yield candidate


def attempts(chain: Kind) -> Iterator[Callable[[], Kind]]:
    placed = list(chain.transactions())
    for kept in shortened(placed):
        yield partial(rebuilt, chain, kept)
    if len(chain.blocks) > 1:
        yield partial(after_first_block, chain)
    for number in range(chain.first_block + 1, chain.first_block + len(chain.blocks)):
        yield partial(rebuilt, chain, placed, number)
    for index, (position, tx) in enumerate(placed):
        for simpler in simpler_transactions(tx):
            yield partial(rebuilt, chain, replaced(placed, index, (position, simpler)))
    states = [*shortened(chain.state)]
    states += [
        replaced(chain.state, at, replace(row, policy="")) for at, row in enumerate(chain.state) if row.policy
    ]
    for state in states:
        yield partial(type(chain), state, *astuple(chain)[1:])


def simpler_transactions(tx: Tx) -> Iterator[Tx]:
    for part in ("reads", "ranges", "writes", "policies"):
        yield from (replace(tx, **{part: fewer}) for fewer in shortened(getattr(tx, part)))
    if tx.flaw:
        yield replace(tx, flaw="")


def after_first_block(chain: Kind) -> Kind:
    first = ledger_of(type(chain)(chain.state, chain.first_block, chain.blocks[:1], 0))
    return type(chain)(
        tuple(Row(*astuple(row)) for row in first.state), chain.first_block + 1, chain.blocks[1:], chain.seed
    )


def rebuilt(chain: Kind, kept: Sequence[Placed], joined: int = 0) -> Kind:
    """The chain with only these transactions, and with block `joined` added to the one before."""
    groups: dict[int, list[Placed]] = {}
    for position, tx in kept:
        groups.setdefault(position[0] - (position[0] == joined), []).append((position, tx))
    moved = {
        old: (number, slot)
        for number, group in enumerate(groups.values(), chain.first_block)
        for slot, (old, _) in enumerate(group)
    }
    start = {row.name: row.version for row in chain.state}

    def version_of(name: Name, old: Version | None) -> Version | None:
        """A read of what a dropped transaction wrote sees the starting state instead."""
        return old if old is None or old[0] < chain.first_block else moved.get(old, start.get(name))

    def renumbered(tx: Tx) -> Tx:
        ranges = []
        for scan in tx.ranges:
            found = [(one.key, version_of((scan.namespace, one.key), one.version)) for one in scan.results]
            ranges.append(replace(scan, results=tuple(Found(key, version) for key, version in found if version)))
        reads = [replace(get, version=version_of(get.name, get.version)) for get in tx.reads]
        return replace(tx, reads=tuple(reads), ranges=tuple(ranges))

    blocks = [tuple(renumbered(tx) for _, tx in group) for group in groups.values()]
    return type(chain)(chain.state, chain.first_block, tuple(blocks), chain.seed)
