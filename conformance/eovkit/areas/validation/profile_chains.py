"""The profiles `mvcc`, `ranges` and `endorsement`: from a state and blocks to codes and a state."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from random import Random
from typing import Any, TypeAlias, TypeVar

from msgspec.structs import astuple, replace

from eovkit.areas.validation.chains import (
    HIGHEST_FIRST_BLOCK,
    Blocks,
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
    placed,
    require_code_for_each,
)
from eovkit.areas.validation.stretches_chains import (
    ID_PAIRS,
    KEY_PAIRS,
    NAMESPACE_PAIRS,
    ORGANISATION_PAIRS,
    chain_stretches,
)
from eovkit.areas.validation.stretching import SYSTEM, Decided, Renaming, shifted, swapping
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import Variant
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.adapter import Implementation, Version
from eovkit.suite.edges import SHORT, Stretch, numbers, thinned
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

    def plain(self, random: Random) -> Chain:
        return ChainGenerator(random, ranges=self.name != "mvcc", endorsed=self.given is Judge).chain()

    def generate(self, random: Random) -> Chain:
        chain = self.plain(random)
        if random.random() < 0.7:
            return chain
        chain = near_names(chain.blocks, chain.state, random).chain(chain)
        return shifted(Decided(chain, Ledger()), random.choice(numbers(HIGHEST_FIRST_BLOCK, 1))).chain

    def stretches(self) -> Sequence[Stretch[Any]]:
        return chain_stretches(self.name)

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
_PAIRS = {"keys": KEY_PAIRS, "namespaces": NAMESPACE_PAIRS, "ids": ID_PAIRS, "organisations": ORGANISATION_PAIRS}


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


def texts_in(blocks: Blocks, state: Iterable[Row], kind: str) -> list[str]:
    """Those that one field of a Renaming would be given, in order."""
    texts: dict[str, str] = {}
    note: Any = {kind: lambda text: texts.setdefault(text, text)}
    noting = Renaming(**note)
    for row in state:
        noting.row(row)
    for _, tx in placed(blocks):
        noting.tx(tx)
    return sorted(filter(None, texts))


def near_names(blocks: Blocks, state: Sequence[Row], random: Random) -> Renaming:
    """Gives the names of each kind near-equal ones, in the same order."""
    swaps: dict[str, Any] = {}
    for kind, pairs in _PAIRS.items():
        old = texts_in(blocks, state, kind)
        drawn = [name for pair in random.sample(pairs, len(pairs)) for name in (pair.first, pair.second)]
        fit = [name for name in dict.fromkeys(drawn) if len(name) < 300]
        swaps[kind] = swapping(dict(zip(old, sorted(fit[: len(old)]), strict=True)))
    return Renaming(**swaps)


Kind = TypeVar("Kind", bound=Chain)
Placed: TypeAlias = tuple[Version, Tx]

_PARTS = ("reads", "ranges", "writes", "policies")
_PLAIN_NAMES = {"keys": "k{:04}", "namespaces": "c{:04}", "ids": "t{}", "organisations": "Org{}", "values": "v{}"}


def smaller_chains(chain: Kind) -> Iterator[Kind]:
    """Versions are positions, so those that were read move with the transactions that wrote them."""
    for make in attempts(chain):
        with suppress(ValueError):  # it is not well formed
            candidate = make()
            if candidate.blocks and candidate != chain and is_settled(candidate):
                yield candidate


def is_settled(chain: Chain) -> bool:
    """Whether it has one right ledger. Where only reads count, the codes are never open."""
    distinct = len({row.name for row in chain.state}) == len(chain.state)
    return distinct and not (isinstance(chain, Judge) and is_open(outcomes_of(chain)[0]))


def attempts(chain: Kind) -> Iterator[Callable[[], Kind]]:
    placed, names, length = list(chain.transactions()), sorted(chain.names()), len(chain.blocks)
    if len(chain.state) > SHORT:
        yield partial(without_idle_rows, chain)
    for kept in shorter_sequences(placed):
        yield partial(rebuilt, chain, kept)
    for kept_names in fewer(names) if len(names) > SHORT else ():
        yield partial(with_only, chain, {*kept_names})
    if length > 1:
        yield partial(after_blocks, chain, 1 if length <= SHORT else length // 2)
    for number in range(chain.first_block + 1, chain.first_block + length) if length <= SHORT else ():
        yield partial(rebuilt, chain, placed, number)
    for simpler in simpler_sequences(placed):
        yield partial(rebuilt, chain, simpler)
    guarded = [(at, row) for at, row in enumerate(chain.state) if row.policy][:SHORT]
    states = [*fewer(chain.state), *(replaced(chain.state, at, replace(row, policy="")) for at, row in guarded)]
    for state in states:
        yield partial(type(chain), state, *astuple(chain)[1:])
    for renaming in plainer_names(chain.blocks, chain.state):
        yield partial(renaming.chain, chain)
    yield from lower_numbers(chain)


def fewer(items: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
    """A long sequence is not tried without each of its items, but only without each eighth or so."""
    if len(items) > SHORT:
        yield from thinned(items)
        yield from islice(shortened(items), 6, 16)
    else:
        yield from shortened(items)


def shorter_sequences(placed: Sequence[Placed]) -> Iterator[Sequence[Placed]]:
    """Of many transactions, those between the ends are first made empty and alike, which makes each try cheap."""
    if len(placed) > SHORT:
        model = next((tx for _, tx in placed if not tx.is_config), placed[0][1])
        middle = [(at, Tx(tx.id, (), (), (), model.contract, model.endorsers)) for at, tx in placed[2:-2]]
        if middle != [*placed[2:-2]] and not model.is_config:
            yield [*placed[:2], *middle, *placed[-2:]]
    yield from filter(None, fewer(placed))
    ((number, length),) = Counter(number for (number, _), _ in placed).most_common(1)
    for end in lower(length)[1:] if length < len(placed) else ():
        yield [(at, tx) for at, tx in placed if at[0] != number or at[1] < end]


def simpler_sequences(placed: Sequence[Placed]) -> Iterator[Sequence[Placed]]:
    """Of many transactions, only the first and the last that hold something are tried."""
    indexes = [index for index, (_, tx) in enumerate(placed) if any(simpler_transactions(tx))]
    for index in indexes if len(indexes) <= SHORT else [*indexes[:2], *indexes[-2:]]:
        position, tx = placed[index]
        yield from (replaced(placed, index, (position, simpler)) for simpler in simpler_transactions(tx))


def simpler_transactions(tx: Tx) -> Iterator[Tx]:
    for part in (*_PARTS, *["endorsers"] * (len(tx.endorsers) > len(_ORGS))):
        yield from (replace(tx, **{part: kept}) for kept in fewer(getattr(tx, part)))
    if tx.flaw:
        yield replace(tx, flaw="")


def without_idle_rows(chain: Kind) -> Kind:
    txs = [tx for _, tx in chain.transactions()]
    used = {CONFIG}.union(*(tx.names() for tx in txs))
    used |= {(LIFECYCLE, name) for name in [*(tx.contract for tx in txs), *(namespace for namespace, _ in used)]}
    return replace(chain, state=tuple(row for row in chain.state if row.name in used))


def with_only(chain: Kind, names: set[Name]) -> Kind:
    """Other keys go from the state and from every list together, so that the reads still hold."""

    def kept(parts: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(part for part in parts if part.name in names or part.namespace in SYSTEM)

    def narrowed(tx: Tx) -> Tx:
        ranges = tuple(
            replace(scan, results=tuple(one for one in scan.results if (scan.namespace, one.key) in names))
            for scan in tx.ranges
        )
        return replace(tx, reads=kept(tx.reads), ranges=ranges, writes=kept(tx.writes), policies=kept(tx.policies))

    blocks = tuple(tuple(map(narrowed, block)) for block in chain.blocks)
    return replace(chain, state=kept(chain.state), blocks=blocks)


def plainer_names(blocks: Blocks, state: Sequence[Row]) -> Iterator[Renaming]:
    """For each kind of name: plain ones in the same order, or else the long ones without their beginnings."""
    for kind, pattern in _PLAIN_NAMES.items():
        texts, swaps = texts_in(blocks, state, kind), []
        if not all(re.fullmatch("[a-zA-Z0-9]{1,7}", text) for text in texts):
            letters = {"keys": "abcdefgh", "namespaces": ("cc", "dd", "ee")}.get(kind, ())
            plain = letters if len(texts) <= len(letters) else [*map(pattern.format, range(1, len(texts) + 1))]
            swaps.append(dict(zip(texts, plain, strict=False)))
        longest = max(map(len, texts), default=0)
        for cut in (longest - length for length in lower(longest) if length):
            swaps.append({text: text[cut:] for text in texts if len(text) > max(cut, SHORT)})
        for swap in swaps:
            field: Any = {kind: swapping(swap)}
            yield Renaming(**field)


def lower(number: int) -> list[int]:
    """None of a small number. Of a large one nothing, a half, three quarters, and so on up to one less."""
    return [number - (number >> shift) for shift in range(number.bit_length())] if number > SHORT else []


def lower_numbers(chain: Kind) -> Iterator[Callable[[], Kind]]:
    def moved(first_block: int, version_of: Callable[[Version], Version]) -> Kind:
        return replace(Renaming(versions=version_of).chain(chain), first_block=first_block)

    def earlier(step: int, version: Version) -> Version:
        return max(version[0] - step, 0), version[1]

    for first_block in (max(number, 1) for number in lower(chain.first_block)):
        yield partial(moved, first_block, partial(earlier, chain.first_block - first_block))
    versions: dict[Version, Version] = {}
    Renaming(versions=lambda version: versions.setdefault(version, version)).chain(chain)
    free = sorted(versions.keys() - {position for position, _ in chain.transactions()})
    for block, index in free if len(free) <= SHORT else ():
        for version in [*((one, index) for one in lower(block)), *((block, one) for one in lower(index))]:
            yield partial(moved, chain.first_block, swapping({(block, index): version}))


def after_blocks(chain: Kind, count: int) -> Kind:
    first = ledger_of(type(chain)(chain.state, chain.first_block, chain.blocks[:count], 0))
    if chain.first_block + count > HIGHEST_FIRST_BLOCK:
        raise ValueError("no chain may start there")
    state = tuple(Row(*astuple(row)) for row in first.state)
    return type(chain)(state, chain.first_block + count, chain.blocks[count:], chain.seed)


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
