"""The edge cases of `mvcc`, `ranges` and `endorsement`.

So that nothing is left to luck, a stretch names the vectors of rules.json that a mistake at its edge would
change. The vector that the seed draws is added to those. Filler has codes that are evident from how it is made.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise, permutations, product
from random import Random
from string import ascii_letters, digits, punctuation
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from eovkit.areas.validation.chains import (
    HIGHEST_FIRST_BLOCK,
    Chain,
    Found,
    Get,
    Judge,
    Ledger,
    Name,
    Put,
    ReportedRow,
    Row,
    Scan,
    SetPolicy,
    Tx,
    Validate,
    as_judged,
)
from eovkit.areas.validation.stretching import (
    SYSTEM,
    Decided,
    Filler,
    Renaming,
    apart,
    edited,
    in_turn,
    long_block,
    long_chain,
    merged,
    renamed,
    seeing,
    shifted,
    spaced,
    swapping,
    with_rows,
)
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.adapter import Version
from eovkit.suite.edges import LONGEST, MOST_EXACT, Pair, Place, Stretch, name_pairs, numbers, places, powers
from eovkit.suite.profile import VECTORS, replaced

Given = TypeVar("Given")
Expected = TypeVar("Expected")

PROFILES = ("mvcc", "ranges", "endorsement")
"""Each has the rules of those before it."""
STALE, PHANTOM, UNENDORSED = "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT", "ENDORSEMENT_POLICY_FAILURE"
FLAWS = ("BAD_CREATOR_SIGNATURE", "BAD_RWSET")

FEW_LENGTHS = (16, 256, LONGEST + 4)
LENGTHS = sorted([*FEW_LENGTHS, 100, 2000, LONGEST])
"""For lists in which every element matters. Each usual size of a page divides one, and the last exceeds all."""
SHORT_PLACES = (Place(100, 0), Place(0, 257), Place(512, 512))
FEW_PLACES = (*SHORT_PLACES, Place(LONGEST, 0))
PLACES = (*(place for place in places(1024) if place.before or place.after <= 16), *FEW_PLACES)
PLACES += (Place(2000, 1), Place(2048, 1), Place(0, LONGEST))

CONTRACT_NAME = re.compile("[a-zA-Z0-9]+([-_][a-zA-Z0-9]+)*")
"""Fabric's ChaincodeNameRegExp."""
KEY_PAIRS = [*name_pairs(), Pair("falsy", "0", "false")]
NAMESPACE_PAIRS = [*name_pairs(CONTRACT_NAME.fullmatch), Pair("like-the-system", "config", "lifecycle")]
ID_PAIRS = name_pairs(lambda name: "\0" not in name)
ORGANISATION_PAIRS = [*ID_PAIRS, Pair("like-channel", "Channel", "channels")]
SEPARATORS = ("", *"-_/:|.,;#~$@=+ \t\n\0\x01\x1f", "::")
LIKE_NOTHING = ("null", "nil", "None", "undefined", "false", "0", "NaN", "[]", "{}", '""', " ", "\0", "\n", "=")
FORMATS = {
    "json-objects": (
        *('{"b":1,"a":2}', '{ "a": 1 }\n', '{"a":1,"a":2}', '{"a":null}', '{"a":"\\u0041\\/<"}', '{"a":'),
        *('{"a":1.0}', '{"a":9007199254740993}', '{"_id":"a","_rev":"1"}', '{"_deleted":true}', '{"~version":1}'),
    ),
    "other-json": ("[1, 2]", "[null]", '"a"', '"\\u0061"', '"\\ud800"', "true", "True", " null"),
    "numbers": ("007", "+1", "-0", "-1", "1.0", "1.10", ".5", "1e3", "1E999", "0x1F", "1_000", "1,5", "9" * 40),
    "dates": ("2020-01-02", "2020-01-02T03:04:05.000+00:00", "03:04"),
    "encodings": ("YQ==", "YQ", "YR==", "YWJj", "-_-_", "+/+/", "base64:YQ==", "DEADbeef", "\\x61", "\x1f\x8b\b"),
    "escapes": ("%61", "%", "a+b", "&amp;", "<a/>", "\\", "\\n", "\\0", "'", "''", "%s", "${a}", "$1", "?"),
    "blanks": (" a ", "a  b", "\ta\t", "a\r\nb", "a\rb", "\n\n", "\u00a0", "\u2028", "\x85", "\x1a", "a\0\0"),
    "markers": ("\0\0", "\x01", "\x7f", "\xff", "-", "~", "\\N", "deleted", "tombstone", "__deleted__", "<nil>"),
}
"""Texts that a store might parse and write out in other bytes, or take for a mark of its own."""
PAGE_KINDS = ("prefix", "letter-case", "trailing-space", "trailing-nul", "cut-at-nul", "composed", "utf-16-order")
PAGE_PAIRS = [
    *(pair for pair in KEY_PAIRS if pair.kind in PAGE_KINDS),
    Pair("composite-child", "a\0", "a\0\0b\0"),
    Pair("highest-child", "a", "a\U0010ffffb"),
]
"""A scan that goes on from just after the first may skip the second, or find the first again."""
ALPHABETS = {
    "letters": digits + ascii_letters,
    "punctuation": f" {punctuation}0Aa",
    "beyond-ascii": "ez~\u00c9\u00df\u00e9\u00ff\u0100\u0161\u20ac\uff5e",
}


class Stored(Struct, Generic[Given, Expected]):
    name: str
    given: Given
    expected: Expected


class StoredFile(Struct, Generic[Given, Expected]):
    vectors: list[Stored[Given, Expected]]


def shipped(profile: str, stem: str, kind: Any) -> dict[str, tuple[Any, Any]]:
    """A file's vectors by their last names. The suite's reader cannot be used here: it imports the profiles."""
    file = msgspec.json.decode((VECTORS / profile / f"{stem}.json").read_bytes(), type=kind)
    return {one.name.rpartition("/")[2]: (one.given, one.expected) for one in file.vectors}


@cache
def rules_of(profile: str) -> dict[str, Decided]:
    """With those of the profiles before it."""
    kind = StoredFile[Judge, Ledger] if profile == "endorsement" else StoredFile[Validate, Ledger]
    own = {name: Decided(*halves) for name, halves in shipped(profile, "rules", kind).items()}
    earlier = {} if profile == "mvcc" else rules_of(PROFILES[PROFILES.index(profile) - 1])
    return {name: endorsed(case) if profile == "endorsement" else case for name, case in earlier.items()} | own


def endorsed(case: Decided) -> Decided:
    chain = as_judged(case.chain)
    added = [ReportedRow(*astuple(row)) for row in chain.state if row.namespace in SYSTEM]
    return Decided(chain, replace(case.ledger, state=(*added, *case.ledger.state)))


def can_share(chain: Chain) -> bool:
    """Whether it can be merged with the rules' vectors. Empty values are left out, as a known difference."""
    txs = [tx for _, tx in chain.transactions()]
    return (
        chain.first_block == 1
        and all(row.value == "Org1" for row in chain.state if row.name == CONFIG)
        and not any(tx.is_config or len(tx.writes) > 9 or "" in [put.value for put in tx.writes] for tx in txs)
    )


class Material(NamedTuple):
    """What a case is made from."""

    profile: str
    drawn: Decided

    @property
    def has_ranges(self) -> bool:
        return self.profile != "mvcc"

    @property
    def has_policies(self) -> bool:
        return self.profile == "endorsement"

    def rule(self, name: str) -> Decided:
        return rules_of(self.profile)[name]

    def rules(self, names: Iterable[str]) -> list[Decided]:
        """Those of them that the profile has, and the drawn vector, each in namespaces of its own."""
        cases = [self.rule(name) for name in names if name in rules_of(self.profile)]
        return [self.drawn, *(renamed(case, apart(number)) for number, case in enumerate(cases, 1))]

    def every_rule(self) -> list[str]:
        return [name for name, case in rules_of(self.profile).items() if can_share(case.chain)]

    def filler(self) -> Filler:
        return Filler(self.drawn.chain)

    def before(self, case: Decided) -> Decided:
        """The drawn vector, and then this."""
        return in_turn([self.drawn, case])


# Numbers


def at_height(material: Material, first_block: int) -> Decided:
    names = ["stale-get", "fresh-get", "fresh-get-in-one-block", "blind-writes", "absent-again"]
    return shifted(merged(material.rules([*names, "update", "cancelled", "upgrade", "duplicate"])), first_block)


def near_versions(power: int) -> Iterator[tuple[Version | None, Version | None]]:
    """Pairs that are equal once cut, rounded, packed in one number, summed, or written with no separator."""
    free = 999  # No transaction has this index, so merging moves no version that has it.
    for number in (power - 1, power):
        yield from [((1, number), (1, number + 1)), ((number, free), (number + 1, free))]
    yield from [((1, 1), (1, 1 + power)), ((1, free), (1 + power, free)), ((1, power), (2, 0))]
    yield from [((0, power), None), ((power, 0), None), ((0, power), (power, 0))]
    yield (1, int(f"1{power}")), (11, power)


def with_near_versions(material: Material, power: int) -> Decided:
    """Each of a pair is stored, and read both as itself and as the other."""
    exact = [pair for pair in near_versions(power) if max(max(one or (0,)) for one in pair) <= MOST_EXACT]
    pairs = [(stored, read) for pair in exact for stored, read in permutations(pair)]
    pairs = [(stored, read) for stored, read in pairs if not stored or stored[0] < HIGHEST_FIRST_BLOCK]
    drawn = shifted(material.drawn, 1 + max(stored[0] for stored, _ in pairs if stored))
    filler = Filler(drawn.chain)
    for number, (stored, read) in enumerate(pairs):
        name = (Filler.NAMESPACE, f"k{number:02}")
        if stored:
            filler.store(Row(*name, "v", stored))
        filler.add(filler.get(name))
        filler.add(Get(*name, read), code=STALE)
        if material.has_ranges:
            filler.add(scan := filler.scan(*name, f"{name[1]}z"))
            filler.add(replace(scan, results=(Found(name[1], read),) if read else ()), code=PHANTOM)
    return in_turn([drawn, filler.done()])


# Long blocks and long chains


def with_long_blocks(material: Material, length: int) -> Decided:
    """Every slot is valid in one block, and invalid in the next. Then each version is read."""
    filler, names = material.filler(), [(Filler.NAMESPACE, f"k{number:04}") for number in range(length)]
    for name in names:
        filler.add(Put(*name, "v"))
    filler.cut()
    for name in names:
        filler.add(Get(*name, None), Put(*name, None), code=STALE)
    filler.cut()
    filler.add(*map(filler.get, names))
    return material.before(filler.done())


def with_many_blocks(material: Material, length: int) -> Decided:
    return spaced(material.drawn, 2, length - len(material.drawn.chain.blocks))


def many_contracts(like: Chain, length: int) -> Decided:
    """Filler: each transaction has a contract and an organisation of its own, and sets a key's policy."""
    filler = Filler(like)
    for number in range(length):
        name, own = (f"filler{number:04}", "k"), f"Filler{number}"
        filler.define(name[0], own)
        filler.add(Put(*name, "v"), SetPolicy(*name, own), contract=name[0], endorsers=(own,))
    return filler.done()


def far_in_a_block(material: Material, gap: int, make: Callable[[Chain, int], Decided] = long_block) -> Decided:
    """Each rule four times over: with the filler after its first transaction, after its second, before its
    first block, and before its second."""
    names = material.every_rule()

    def layout(index: int, block: int, slot: int) -> tuple[int, int]:
        if index == 0:
            return 1, 1
        way = max(index - 2, 0) // len(names)
        return block + (way < 3), 0 if way < 2 and slot <= way else 2

    return merged([make(material.drawn.chain, gap), *material.rules(names * 4)], layout)


def far_in_a_chain(material: Material, distance: int) -> Decided:
    """Each rule three times over: its first, its second or its third block comes that long after the last."""
    names = material.every_rule()

    def layout(index: int, block: int, _: int) -> tuple[int, int]:
        if index == 0:
            return block, 0
        late = max(index - 2, 0) // len(names)
        return block - late + (distance if block >= late else 1), 0

    return merged([long_chain(material.drawn.chain, distance), *material.rules(names * 3)], layout)


def rewritten(case: Decided, times: int) -> Decided:
    """The first transaction, which is valid and reads nothing, comes that many times."""
    chain, first = case.chain, case.chain.blocks[0][0]
    copies = tuple(replace(first, id=f"r{number}") for number in range(1, times))
    blocks = (copies,) if len(chain.blocks) == 1 else tuple((copy,) for copy in copies)
    earlier = Decided(replace(chain, blocks=blocks), Ledger(tuple(("VALID",) * len(block) for block in blocks)))
    return merged([earlier, case]) if len(chain.blocks) == 1 else in_turn([earlier, case])


def repeated(case: Decided, times: int) -> Decided:
    """The last transaction, which is a duplicate, comes that many times."""
    blocks, codes = case.chain.blocks, case.ledger.codes
    return Decided(
        replace(case.chain, blocks=(*blocks[:-1], blocks[-1] + blocks[-1][-1:] * times)),
        replace(case.ledger, codes=(*codes[:-1], codes[-1] + codes[-1][-1:] * times)),
    )


# Long lists in a transaction. The rules' keys are letters from a to f, in the namespaces cc and dd.

Around: TypeAlias = Callable[[Place], tuple[list[Name], list[Name]]]


def keys_around(place: Place) -> tuple[list[Name], list[Name]]:
    return [("cc", f"A{n:04}") for n in range(place.before)], [("cc", f"z{n:04}") for n in range(place.after)]


def namespaces_around(place: Place) -> tuple[list[Name], list[Name]]:
    return [(f"b{n:04}", "k") for n in range(place.before)], [(f"z{n:04}", "k") for n in range(place.after)]


def rows_for(names: Iterable[Name], policy: str = "") -> list[Row]:
    return [Row(*name, "v", (0, slot), policy) for slot, name in enumerate(names)]


def with_transaction(case: Decided, position: Version, tx: Tx, rows: Iterable[ReportedRow] = ()) -> Decided:
    """The transaction takes that position. If it is valid there, it leaves these rows as well."""
    block, slot, blocks = position[0] - 1, position[1], case.chain.blocks
    state = {(row.namespace, row.key): row for row in case.ledger.state}
    if case.ledger.codes[block][slot] == "VALID":
        state |= {(row.namespace, row.key): row for row in rows}
    chain = replace(case.chain, blocks=replaced(blocks, block, replaced(blocks[block], slot, tx)))
    return Decided(chain, replace(case.ledger, state=tuple(state.values())))


def among_gets(case: Decided, place: Place, around: Around = keys_around) -> Decided:
    *_, (position, tx) = case.chain.transactions()
    before, after = map(rows_for, around(place))
    first, last = ([Get(*row.name, row.version) for row in rows] for rows in (before, after))
    case = with_transaction(case, position, replace(tx, reads=(*first, *tx.reads, *last)))
    return with_rows(case, [*before, *after])


def among_writes(case: Decided, place: Place, around: Around = keys_around) -> Decided:
    """Of the first writer that is invalid, or else of the first transaction. Its last write is the one."""
    codes = (code for block in case.ledger.codes for code in block)
    coded = zip(case.chain.transactions(), codes, strict=True)
    invalid = (one for one, code in coded if one[1].writes and code != "VALID")
    position, tx = next(invalid, next(case.chain.transactions()))
    before, after = around(Place(place.before + 1 - len(tx.writes), place.after))
    first, last = ([Put(*name, "v") for name in names] for names in (before, after))
    rows = [ReportedRow(*name, "v", position) for name in (*before, *after)]
    case = with_transaction(case, position, replace(tx, writes=(*first, *tx.writes, *last)), rows)
    contracts = sorted({row.namespace for row in rows} - {"cc"}) if tx.contract else []
    return with_rows(case, [Row(LIFECYCLE, contract, tx.endorsers[0], (0, 0)) for contract in contracts])


def among_policies(case: Decided, place: Place) -> Decided:
    position, tx = next(case.chain.transactions())
    before, after = keys_around(place)
    first, last = ([SetPolicy(*name, f"Org{name[1]}") for name in names] for names in (before, after))
    rows = [ReportedRow(*one.name, "v", position, one.policy) for one in (*first, *last)]
    case = with_rows(case, rows_for([*before, *after], tx.endorsers[0]))
    return with_transaction(case, position, replace(tx, policies=(*first, *tx.policies, *last)), rows)


def among_endorsers(case: Decided, place: Place) -> Decided:
    before, after = ([key for _, key in names] for names in keys_around(place))
    return edited(case, lambda tx: replace(tx, endorsers=(*before, *tx.endorsers, *after)))


def endorsed_again(case: Decided, times: int) -> Decided:
    return edited(case, lambda tx: replace(tx, endorsers=tx.endorsers * times))


def among_ranges(case: Decided, place: Place) -> Decided:
    *_, (position, tx) = case.chain.transactions()
    before, after = ([Scan(*name, f"{name[1]}z", True, ()) for name in names] for names in keys_around(place))
    return with_transaction(case, position, replace(tx, ranges=(*before, *tx.ranges, *after)))


def among_rows(case: Decided, place: Place) -> Decided:
    before, after = keys_around(place)
    return with_rows(case, rows_for([*before, *after]))


def beside_the_write(case: Decided, place: Place) -> list[Name]:
    """Keys just below and just above the one that is written first, and so in a range that it is well inside."""
    key = case.chain.blocks[0][0].writes[0].key
    below = place.before - sum(row.namespace == "cc" and row.key < key for row in case.chain.state)
    keys = [f"{chr(ord(key[0]) - 1)}{n:04}" for n in range(below)] + [f"{key}{n:04}" for n in range(place.after)]
    return [("cc", key) for key in keys]


def among_results(case: Decided, place: Place) -> Decided:
    return with_rows(case, rows_for(beside_the_write(case, place)))


def after_writes(case: Decided, rows: Sequence[Row], writes: Sequence[Put]) -> Decided:
    """The first block begins with one more transaction, which writes in the namespace cc."""
    filler = Filler(case.chain)
    for row in rows:
        filler.store(row)
    filler.define("cc", "Org1")
    signed: dict[str, Any] = {"contract": "cc", "endorsers": ("Org1",)} if isinstance(case.chain, Judge) else {}
    filler.add(*writes, **signed)
    return merged([filler.done(), case])


def among_deleted(case: Decided, place: Place) -> Decided:
    names = beside_the_write(case, place)
    return after_writes(case, rows_for(names), [Put(*name, None) for name in names])


def among_fresh_results(case: Decided, place: Place) -> Decided:
    """Every third result is stored, written in the first block, or both, so that two sources must be merged."""
    rows = rows_for(beside_the_write(case, place))
    written = [replace(row, version=(1, 0)) for number, row in enumerate(rows) if number % 3]
    case = after_writes(case, [*rows[::3], *rows[1::3]], [Put(*row.name, row.value) for row in written])
    return seeing(case, [*rows[::3], *written])


# Values


def with_values(material: Material, pair: Pair) -> Decided:
    """Each of the two is written over the other."""
    values = Renaming(values=lambda old: pair.first if old in ("v0", "2") else pair.second)
    return renamed(merged(material.rules(["fresh-get", "blind-writes", "update", "just-changed"])), values)


def with_long_value(material: Material, length: int) -> Decided:
    """They differ only at the end. Some characters have three bytes, so that a buffer ends inside one."""
    start = "\u20ac" * (length // 6)
    values = Renaming(values=lambda old: start + old[-1].rjust(length - 3 * len(start), "v"))
    return material.before(renamed(material.rule("fresh-get"), values))


def with_formats(material: Material, kind: str) -> Decided:
    """Each text is a value from the start, a value that is written, and a key."""
    filler = material.filler()
    for number, text in enumerate(FORMATS[kind]):
        filler.store(Row(Filler.NAMESPACE, f"stored{number}", text, (0, number)))
        filler.add(Put(Filler.NAMESPACE, f"written{number}", text), Put(Filler.NAMESPACE, text, "v"))
    filler.cut()
    filler.add(*(filler.get(name) for name in sorted(filler.rows) if name[0] == Filler.NAMESPACE))
    return material.before(filler.done())


# What a peer may keep in a cache or an index


class Cached(NamedTuple):
    """A kind of thing, of which each has a name. Its state is None while it does not exist."""

    states: Sequence[str | None]
    start: Callable[[Filler, str, str], None]
    change: Callable[[Filler, str, str | None], None]
    use: Callable[[Material, Filler, str, str | None], None]
    """Adds transactions whose codes show that state, and which leave it as it is."""


def use_key(material: Material, filler: Filler, key: str, value: str | None) -> None:
    name = (Filler.NAMESPACE, key)
    filler.add(filler.get(name))
    filler.add(Get(*name, None if value else (0, 0)), code=STALE)
    if material.has_ranges:
        filler.add(filler.scan(*name, f"{key}z"))


def use_definition(_: Material, filler: Filler, contract: str, policy: str | None) -> None:
    for endorser in ("One", "Other"):
        code = "INVALID_CHAINCODE" if not policy else "VALID" if endorser == policy else UNENDORSED
        filler.add(contract=contract, endorsers=(endorser,), code=code)
        filler.add(Put(contract, "k", endorser), endorsers=(Filler.ORGANISATION, endorser), code=code)


def change_key_policy(filler: Filler, key: str, policy: str | None) -> None:
    """A key that had no policy, or was deleted, gets none by a plain put."""
    name = (Filler.NAMESPACE, key)
    had = name in filler.rows and filler.rows[name].policy
    setting = [SetPolicy(*name, policy)] if policy is not None and (policy or had) else []
    filler.add(Put(*name, None if policy is None else "v"), *setting, endorsers=(Filler.ORGANISATION, "Other"))


def use_key_policy(_: Material, filler: Filler, key: str, policy: str | None) -> None:
    stale = Get(Filler.NAMESPACE, "absent", (0, 0))
    for endorser in (Filler.ORGANISATION, "Other"):
        code = STALE if endorser == (policy or Filler.ORGANISATION) else UNENDORSED
        filler.add(stale, Put(Filler.NAMESPACE, key, "w"), endorsers=(endorser,), code=code)


CACHED = {
    "key": Cached(
        (None, "1", "2"),
        lambda filler, key, value: filler.store(Row(Filler.NAMESPACE, key, value, (0, 0))),
        lambda filler, key, value: filler.add(Put(Filler.NAMESPACE, key, value)),
        use_key,
    ),
    "definition": Cached(
        (None, "One", "Other"),
        Filler.define,
        lambda filler, name, policy: filler.add(
            Put(LIFECYCLE, name, policy), contract=LIFECYCLE, endorsers=("Org1",)
        ),
        use_definition,
    ),
    "key-policy": Cached(
        (None, "", "Other"),
        lambda filler, key, policy: filler.store(Row(Filler.NAMESPACE, key, "v", (0, 0), policy)),
        change_key_policy,
        use_key_policy,
    ),
}


def with_lifetimes(material: Material, edge: "At") -> Decided:
    """For any three states, one thing goes through them. It is used in the first and the last, if not in all."""
    filler, pace, kind = material.filler(), edge.size, CACHED[edge.rule]
    lives = {f"life{number:02}": life for number, life in enumerate(product(kind.states, repeat=3))}
    for name, (first, *_) in lives.items():
        if first is not None:
            kind.start(filler, name, first)
    for stage in range(3):
        for name, life in lives.items() if stage else ():
            kind.change(filler, name, life[stage])
        if stage != 1 or pace != "in-one-block":
            filler.cut()
        for name, life in lives.items() if stage != 1 or pace == "used-between" else ():
            kind.use(material, filler, name, life[stage])
        if stage != 1 or pace == "used-between":
            filler.cut()
    return material.before(filler.done())


def with_used_id(material: Material, code: str) -> Decided:
    """A transaction with that code has used its id, for the next block and for those after it."""
    filler, name = material.filler(), (Filler.NAMESPACE, "k")
    reads: dict[str, list[Get | Scan]] = {
        STALE: [Get(*name, (0, 0))],
        PHANTOM: [Scan(*name, "", True, (Found("k", (0, 0)),))],
    }
    defects: dict[str, dict[str, Any]] = {
        **{flaw: {"flaw": flaw} for flaw in FLAWS},
        "INVALID_CHAINCODE": {"contract": "undefined"},
        UNENDORSED: {"endorsers": ("Other",)},
    }
    filler.define(Filler.NAMESPACE)
    for used in ("next", "later"):
        filler.add(*reads.get(code, ()), Put(*name, used), id=used, code=code, **defects.get(code, {}))
    for used in ("next", "later"):
        filler.cut()
        filler.add(Put(*name, "again"), id=used, code="DUPLICATE_TXID")
    return material.before(filler.done())


# Near-equal names


def add_twins(material: Material, filler: Filler, *twins: Name) -> None:
    """Two keys are written, read and deleted in turn, and no step on one shows on the other."""
    low, high = sorted(key for _, key in twins)
    bounds = [("", low), ("", high), (low, high), (low, ""), (high, "")]
    namespaces = sorted({namespace for namespace, _ in twins}) if material.has_ranges else []

    def scans() -> list[Scan]:
        whole = [filler.scan(namespace, *ends) for namespace in namespaces for ends in bounds]
        paged = [(one.namespace, one.start, one.results[0].key) for one in whole if one.results and not one.end]
        return sorted([*whole, *(filler.scan(*one, False) for one in paged)], key=lambda scan: scan.namespace)

    def change(name: Name, value: str | None, other: Name) -> None:
        old, seen = filler.get(name), scans()
        filler.add(Put(*name, value))
        filler.add(old, code=STALE)
        filler.add(filler.get(other), *scans())
        for scan in seen:
            filler.add(scan, code=PHANTOM if scan.covers(name) else "VALID")
        filler.cut()
        filler.add(*map(filler.get, sorted(twins)))

    filler.store(Row(*twins[0], "v0", (0, 0)))
    for kept, other in permutations(twins):
        version = filler.rows[kept].version
        filler.add(Get(*other, version), code=STALE)
        if namespaces:
            filler.add(Scan(other[0], "", "", True, (Found(other[1], version),)), code=PHANTOM)
        change(other, "v1", kept)
        if material.has_policies:
            add_key_policy(filler, kept, other)
        change(kept, None, other)
        filler.cut()
    filler.add(*(Put(*name, f"v{number}") for number, name in enumerate(sorted(twins))))
    filler.cut()


def add_key_policy(filler: Filler, guarded: Name, other: Name) -> None:
    filler.add(SetPolicy(*guarded, "Other"))
    filler.add(Put(*other, "v2"))
    filler.cut()
    filler.add(Put(*other, "v3"))
    filler.add(Put(*guarded, "v3"), code=UNENDORSED)
    filler.add(SetPolicy(*guarded, ""), endorsers=(Filler.ORGANISATION, "Other"))
    filler.cut()


def with_keys(material: Material, pair: Pair) -> Decided:
    filler = material.filler()
    add_twins(material, filler, (Filler.NAMESPACE, pair.first), (Filler.NAMESPACE, pair.second))
    return in_turn([renamed(material.drawn, Renaming(keys=lambda key: pair.first + key)), filler.done()])


def across_pages(material: Material, pair: Pair) -> Decided:
    """A range of such pairs alone. Whatever the size of a page, the first or the second ends inside one."""
    filler = material.filler()
    for number, key in product(range(513), (pair.first, pair.second)):
        filler.store(Row(Filler.NAMESPACE, f"k{number:03}{key}", "v", (0, number)))
    filler.add(filler.scan(Filler.NAMESPACE))
    return material.before(filler.done())


def with_namespace_order(material: Material, alphabet: str) -> Decided:
    """A get fails in one namespace and a range in the next. Any other order swaps two such neighbours."""
    filler = material.filler()
    names = sorted({"a", "b", "a10", *(f"a{one}{end}" for one in ALPHABETS[alphabet] for end in ("", "b"))})
    for got, scanned in (both for pair in pairwise(names) for both in permutations(pair)):
        reads = Get(got, "k", (0, 0)), Scan(scanned, "", "", True, (Found("k", (0, 0)),))
        filler.add(*reads, code=STALE if got < scanned else PHANTOM)
    return material.before(filler.done())


def with_namespaces(material: Material, pair: Pair) -> Decided:
    filler, (_, first, second) = material.filler(), pair
    if material.has_policies:
        filler.add(contract=first)
        filler.add(contract=second, code="INVALID_CHAINCODE")
        for policy, code in [("Other", UNENDORSED), (Filler.ORGANISATION, "VALID")]:
            filler.add(Put(LIFECYCLE, second, policy), contract=LIFECYCLE, endorsers=("Org1",))
            filler.cut()
            filler.add(contract=first)
            filler.add(contract=second, code=code)
    add_twins(material, filler, (first, CONFIG[1]), (second, CONFIG[1]))
    # Where both a get and a range fail, the order of their namespaces decides the code.
    for got, scanned in product([first, second, *[LIFECYCLE] * material.has_policies], [first, second]):
        if material.has_ranges:
            both = Get(got, "absent", (0, 0)), Scan(scanned, "", "", True, ())
            filler.add(*both, code=STALE if got <= scanned else PHANTOM)
    return material.before(filler.done())


def with_joined_names(material: Material, pair: Pair) -> Decided:
    """Only some separators fit in a contract's name. But Fabric lets a transaction read in any namespace."""
    filler, (_, left, right) = material.filler(), pair
    if CONTRACT_NAME.fullmatch(left):
        add_twins(material, filler, ("a", right), (left, "c"))
    else:
        add_twins(material, filler, ("a", right), ("a", f"{right[:-1]}d"))
    if "\0" not in left:
        filler.add(Put("a", right, "v"))
        filler.add(filler.get((left, "c")))
    if material.has_ranges:
        for key in ("a", "bz", "k1"):
            filler.store(Row("b", key, "v", (0, 0)))
        filler.add(filler.scan("b", "a", right), filler.scan("b", left, "c"))
        filler.add(Scan("b", "k", "", True, (Found("k", (10, 0)),)), code=PHANTOM)
    if material.has_policies and "\0" not in left:
        for contract, policy, met, unmet in [("c", "a", ("a", "b"), (left,)), ("d", left, (left,), ("a", "b"))]:
            filler.define(contract, policy)
            filler.add(contract=contract, endorsers=met)
            filler.add(contract=contract, endorsers=unmet, code=UNENDORSED)
    return material.before(filler.done())


def with_ids(material: Material, pair: Pair, blocks: int = 1) -> Decided:
    filler, name = material.filler(), (Filler.NAMESPACE, "k")
    filler.add(Put(*name, "v"), id=pair.first)
    if blocks > 1:
        filler.cut()
    filler.add(Get(*name, None), id=pair.second, code=STALE)
    for _ in range(2 * material.has_policies):
        filler.add(id=pair.first, code="DUPLICATE_TXID")
        filler.add(id=pair.second, code="DUPLICATE_TXID")
        filler.cut()
    return material.before(filler.done())


def with_organisations(material: Material, pair: Pair) -> Decided:
    rules = merged(material.rules(["key-policy-replaces", "upgrade", "set-under-the-old-policy", "just-changed"]))
    organisations = swapping({"Org1": pair.first, "Org2": pair.second})
    return renamed(in_turn([rules, material.rule("config")]), Renaming(organisations=organisations))


def either_way(pairs: Sequence[Pair]) -> list[Pair]:
    return [one for pair in pairs for one in (pair, Pair(f"{pair}-reversed", pair.second, pair.first))]


# The table


class At(NamedTuple):
    """An edge: how far a rule's vector is stretched."""

    size: Any
    rule: str

    def __str__(self) -> str:
        return f"{self.size}-{self.rule}"


def by_size(edges: Iterable[At]) -> list[At]:
    return sorted(set(edges), key=lambda at: (sum(at.size) if isinstance(at.size, Place) else at.size, at))


def chain_stretches(profile: str) -> list[Stretch[Any]]:
    """A profile takes every size of the lists that it brings in, and a few of those that it inherits."""

    def stretch(name: str, about: str, edges: Sequence[Any], make: Callable[..., Decided]) -> Stretch[Any]:
        def apply(given: Chain, expected: Ledger, edge: Any, _: Random) -> Decided | None:
            if not can_share(given):
                return None
            return make(Material(profile, renamed(Decided(given, expected), apart(0))), edge)

        return Stretch(name, about, edges, apply)

    def of_rules(name: str, about: str, make: Callable[..., Decided], *rules: Iterable[At]) -> Stretch[Any]:
        edges = by_size(edge for some in rules for edge in some if edge.rule in rules_of(profile))
        return stretch(name, about, edges, lambda one, edge: one.before(make(one.rule(edge.rule), edge.size)))

    def at(sizes: Sequence[Any], *rules: str) -> list[At]:
        return [At(size, rule) for size in sizes for rule in rules]

    def few(owner: str, *rules: str) -> list[At]:
        return at(FEW_PLACES if owner == profile else SHORT_PLACES, *rules)

    def every(owner: str, *rules: str) -> list[At]:
        return at(PLACES, *rules) if owner == profile else at(SHORT_PLACES, *rules) + at(FEW_PLACES, rules[0])

    def only(owner: str, edges: Sequence[Any]) -> Sequence[Any]:
        return edges if owner == profile else ()

    both_sides = (Place(20, 20), Place(257, 257), Place(1030 if profile == "endorsement" else LONGEST + 4, 4))
    nothings = [Pair(f"like-nothing-{text.encode().hex()}", text, text) for text in LIKE_NOTHING]
    joined = [Pair(f"by-{one.encode().hex() or 'nothing'}", f"a{one}b", f"b{one}c") for one in SEPARATORS]
    judged = partial(only, "endorsement")
    paces = ("used-between", "unused-between", "in-one-block")
    table = [
        stretch("height", "Verdicts are the same at any height.", numbers(HIGHEST_FIRST_BLOCK, 1), at_height),
        stretch(
            "versions",
            "A read holds only if both numbers of its version are the stored ones.",
            [*powers(MOST_EXACT), MOST_EXACT - 1],
            with_near_versions,
        ),
        stretch("keys", "Keys are compared and ordered by their bytes.", KEY_PAIRS, with_keys),
        stretch("namespaces", "Namespaces too go by their bytes.", NAMESPACE_PAIRS, with_namespaces),
        stretch(
            "page-ends",
            "A range finds both of two near-equal keys, wherever a page ends.",
            only("ranges", PAGE_PAIRS),
            across_pages,
        ),
        stretch(
            "namespace-order",
            "Of two namespaces whose reads fail, the first by its bytes gives the code.",
            [*ALPHABETS] * (profile != "mvcc"),
            with_namespace_order,
        ),
        stretch("joined-names", "Names that are equal once joined still differ.", joined, with_joined_names),
        stretch("ids", "Ids that are nearly equal differ.", judged(either_way(ID_PAIRS)) or ID_PAIRS, with_ids),
        stretch(
            "ids-in-two-blocks",
            "An id is not used up by one that is nearly equal.",
            judged(either_way(ID_PAIRS)),
            partial(with_ids, blocks=2),
        ),
        stretch(
            "organisations",
            "Only the very organisation that a policy names can meet it.",
            judged(either_way(ORGANISATION_PAIRS)),
            with_organisations,
        ),
        stretch("values", "Any value but the empty one is stored as it is.", nothings + KEY_PAIRS, with_values),
        stretch("formats", "No key or value is parsed, whatever it looks like.", [*FORMATS], with_formats),
        stretch(
            "lifetimes",
            "What is changed, deleted or made again counts as it now is.",
            [*at(paces, "key"), *judged(at(paces, "definition") + at(paces[:2], "key-policy"))],
            with_lifetimes,
        ),
        stretch(
            "used-ids",
            "A transaction has used its id, whatever its code.",
            judged(("VALID", *FLAWS, "INVALID_CHAINCODE", UNENDORSED, STALE, PHANTOM)),
            with_used_id,
        ),
        stretch("long-value", "A value is stored whole.", [*numbers(2**16 + 1, 1), 2**20 + 1], with_long_value),
        stretch(
            "long-block",
            "Every transaction of a long block is judged, and its index is its version.",
            only("mvcc", (16, 100, 256, 2000, LONGEST)) or (16, 256, 1030),
            with_long_blocks,
        ),
        stretch(
            "long-chain",
            "Every block is committed.",
            only("mvcc", (16, 100, 256, 1000, 1024)) or (16, 256),
            with_many_blocks,
        ),
        stretch("far-in-a-block", "A cause counts for the rest of its block.", FEW_LENGTHS, far_in_a_block),
        stretch(
            "far-in-a-chain",
            "A cause counts however many blocks follow it.",
            only("mvcc", LENGTHS) or FEW_LENGTHS,
            far_in_a_chain,
        ),
        stretch(
            "contracts",
            "No definition or policy is forgotten among many.",
            judged((16, 256, 2050)),
            partial(far_in_a_block, make=many_contracts),
        ),
        of_rules(
            "rewrites",
            "The last write of a key counts, however many came before it.",
            rewritten,
            at(only("mvcc", (16, 256, 1000, LONGEST)), "stale-get", "stale-get-in-one-block"),
            at([256], "fresh-get", "update", "update-in-one-block", "upgrade", "just-changed", "config"),
        ),
        of_rules(
            "duplicates",
            "Every later use of an id is a duplicate.",
            repeated,
            at((16, 1030), "duplicate", "duplicate-in-one-block"),
        ),
        of_rules(
            "rows",
            "Keys that a transaction does not read change nothing.",
            among_rows,
            at(both_sides, "invalid-writer", "insert", "end-excluded"),
        ),
        of_rules(
            "gets",
            "Every get of a transaction is checked.",
            among_gets,
            every("mvcc", "stale-get", "fresh-get-in-one-block"),
            few("mvcc", "fresh-get"),
            at(SHORT_PLACES, "created", "deleted", "get-before-range"),
        ),
        of_rules(
            "writes",
            "Every write of a transaction is checked, and is applied only if it is valid.",
            among_writes,
            every("mvcc", "fresh-get-in-one-block"),
            every("endorsement", "key-policy-replaces"),
            few("mvcc", "fresh-get", "invalid-writer"),
            few("ranges", "insert-in-one-block"),
        ),
        of_rules(
            "read-namespaces",
            "The reads in every namespace are checked, in the order of the names.",
            partial(among_gets, around=namespaces_around),
            every("mvcc", "stale-get"),
            at(SHORT_PLACES, "namespace-order"),
        ),
        of_rules(
            "written-namespaces",
            "The writes in every namespace are checked and applied.",
            partial(among_writes, around=namespaces_around),
            every("endorsement", "called-contract"),
            few("mvcc", "fresh-get-in-one-block"),
        ),
        of_rules(
            "deletes",
            "Deleted keys are gone, and hide no others.",
            among_deleted,
            at(both_sides, "insert", "insert-in-one-block", "cancelled-in-one-block"),
            at(only("mvcc", both_sides), "deleted"),
        ),
        of_rules(
            "ranges",
            "Every range of a transaction is checked.",
            among_ranges,
            every("ranges", "insert"),
            few("ranges", "insert-in-one-block", "get-before-range", "end-excluded"),
        ),
        of_rules(
            "results",
            "Every result of a range is checked.",
            among_results,
            every("ranges", "update", "insert-at-the-back", "delete", "insert-at-the-back-in-one-block"),
            few(
                "ranges", "update-in-one-block", "delete-in-one-block", "cancelled-in-one-block", "beyond-the-page"
            ),
            only("ranges", at(SHORT_PLACES, "start-included", "end-included", "end-excluded", "last-key-gone")),
        ),
        of_rules(
            "fresh-results",
            "A range sees the stored keys and its block's writes as one sequence.",
            among_fresh_results,
            at(both_sides, "cancelled-in-one-block", "insert-in-one-block"),
        ),
        of_rules(
            "key-policies",
            "Every policy that a transaction sets is checked and applied.",
            among_policies,
            every("endorsement", "set-under-the-old-policy"),
            few("endorsement", "just-changed-in-one-block", "just-changed"),
        ),
        of_rules(
            "endorsers",
            "Every endorser counts, and for its own organisation alone.",
            among_endorsers,
            every("endorsement", "key-policy-replaces"),
        ),
        of_rules(
            "repeated-endorsers",
            "An endorser counts once, however often it signs.",
            endorsed_again,
            at((2, 256, LONGEST), "key-policy-replaces"),
        ),
    ]
    return [one for one in table if one.edges]
