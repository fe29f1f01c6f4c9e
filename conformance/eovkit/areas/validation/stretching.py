"""Changes to a chain that cannot alter its verdicts: renaming, shifting, merging and padding.

Each takes a chain with its ledger, and makes the same change to both. None asks the reference.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias, TypeVar

from msgspec.structs import astuple, replace

from eovkit.areas.validation.chains import (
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
)
from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.adapter import Version

Item = TypeVar("Item")
AnyRow = TypeVar("AnyRow", Row, ReportedRow)
Kind = TypeVar("Kind", bound=Chain)

SYSTEM = (CONFIG[0], LIFECYCLE)
"""The namespaces whose values are policies."""


class Decided(NamedTuple):
    chain: Chain
    ledger: Ledger


def same(item: Item) -> Item:
    return item


def swapping(new: dict[Item, Item]) -> Callable[[Item], Item]:
    return lambda old: new.get(old, old)


@dataclass(frozen=True)
class Renaming:
    """Names that differ must go on differing, and keys and namespaces must keep their order.

    Values may become equal. Empty text, `channel` and the namespaces of the system keep their meaning.
    """

    keys: Callable[[str], str] = same
    namespaces: Callable[[str], str] = same
    ids: Callable[[str], str] = same
    organisations: Callable[[str], str] = same
    values: Callable[[str], str] = same
    versions: Callable[[Version], Version] = same

    def namespace(self, namespace: str) -> str:
        return namespace if namespace in SYSTEM else self.namespaces(namespace)

    def name(self, namespace: str, key: str) -> Name:
        if namespace in SYSTEM:
            return namespace, self.namespace(key) if namespace == LIFECYCLE else key
        return self.namespaces(namespace), key and self.keys(key)

    def policy(self, policy: str) -> str:
        return policy if policy in ("", "channel") else self.organisations(policy)

    def value(self, namespace: str, value: str) -> str:
        return self.policy(value) if namespace in SYSTEM else value and self.values(value)

    def row(self, row: AnyRow) -> AnyRow:
        name, value = self.name(row.namespace, row.key), self.value(row.namespace, row.value)
        return type(row)(*name, value, self.versions(row.version), self.policy(row.policy))

    def scan(self, scan: Scan) -> Scan:
        (namespace, start), (_, end) = self.name(scan.namespace, scan.start), self.name(scan.namespace, scan.end)
        results = [
            Found(self.name(scan.namespace, one.key)[1], self.versions(one.version)) for one in scan.results
        ]
        return Scan(namespace, start, end, scan.exhausted, tuple(results))

    def tx(self, tx: Tx) -> Tx:
        return Tx(
            self.ids(tx.id),
            tuple([Get(*self.name(*get.name), get.version and self.versions(get.version)) for get in tx.reads]),
            tuple(map(self.scan, tx.ranges)),
            tuple([Put(*self.name(*p.name), p.value and self.value(p.namespace, p.value)) for p in tx.writes]),
            self.namespace(tx.contract),
            tuple(map(self.organisations, tx.endorsers)),
            tuple([SetPolicy(*self.name(*one.name), self.policy(one.policy)) for one in tx.policies]),
            tx.flaw,
        )

    def chain(self, chain: Kind) -> Kind:
        blocks = tuple([tuple(map(self.tx, block)) for block in chain.blocks])
        return replace(chain, state=tuple(map(self.row, chain.state)), blocks=blocks)


def renamed(case: Decided, renaming: Renaming) -> Decided:
    state = tuple(map(renaming.row, case.ledger.state))
    return Decided(renaming.chain(case.chain), replace(case.ledger, state=state))


def shifted(case: Decided, first_block: int) -> Decided:
    """Later in a ledger. The starting state moves with the blocks."""
    step = first_block - case.chain.first_block
    chain, ledger = renamed(case, Renaming(versions=lambda version: (version[0] + step, version[1])))
    return Decided(replace(chain, first_block=first_block), ledger)


def apart(number: int) -> Renaming:
    """Gives a chain namespaces and ids that no other number gives."""
    return Renaming(namespaces=lambda old: f"{old}-{number}", ids=lambda old: f"{old}-{number}")


Layout: TypeAlias = Callable[[int, int, int], tuple[int, int]]
"""From a chain's index, a block's index in it and a slot, to a label for the new block and a rank in that."""


def side_by_side(index: int, block: int, slot: int) -> tuple[int, int]:
    return block, 0


def in_turn(cases: Sequence[Decided]) -> Decided:
    """Each one's blocks after those of the one before."""
    longest = max(len(case.chain.blocks) for case in cases)
    return merged(cases, lambda index, block, _: (index * longest + block, 0))


def merged(cases: Sequence[Decided], layout: Layout = side_by_side) -> Decided:
    """One chain of several that start at one block, and share no id and no key that any of them writes.

    The layout must keep each one's order and the bounds of its blocks, and leave a config alone in its block.
    """
    first_block, groups = cases[0].chain.first_block, defaultdict[int, list[tuple[int, int, int, int]]](list)
    for index, case in enumerate(cases):
        for block, txs in enumerate(case.chain.blocks):
            for slot in range(len(txs)):
                label, rank = layout(index, block, slot)
                groups[label].append((rank, index, block, slot))
    order = [sorted(groups[label]) for label in sorted(groups)]
    moves: list[dict[Version, Version]] = [{} for _ in cases]
    for number, group in enumerate(order, first_block):
        for new_slot, (_, index, block, slot) in enumerate(group):
            moves[index][first_block + block, slot] = number, new_slot
    moved = [with_positions(case, move, len(order)) for case, move in zip(cases, moves, strict=True)]
    blocks = [tuple([moved[at].chain.blocks[block][slot] for _, at, block, slot in group]) for group in order]
    codes = [tuple([moved[at].ledger.codes[block][slot] for _, at, block, slot in group]) for group in order]
    start = {row.name: row for case in moved for row in case.chain.state}
    end = {(row.namespace, row.key): row for case in moved for row in case.ledger.state}
    if configs := [row for case in moved for row in case.ledger.state if row.namespace == CONFIG[0]]:
        end[CONFIG] = max(configs, key=attrgetter("version"))
    chain = replace(cases[0].chain, state=tuple([start[name] for name in sorted(start)]), blocks=tuple(blocks))
    return Decided(chain, Ledger(tuple(codes), tuple(end.values())))


def with_positions(case: Decided, moves: dict[Version, Version], length: int) -> Decided:
    """A version that none of its transactions had goes past the end of the new chain, if one would have it now."""
    taken = {new: (new[0] + length, new[1]) for new in moves.values()}
    unmoved = all(old == new for old, new in moves.items())
    return case if unmoved else renamed(case, Renaming(versions=swapping(taken | moves)))


def with_rows(case: Decided, rows: Sequence[Row]) -> Decided:
    """More keys in the starting state, which nobody writes. Each range that covers one has seen it."""
    chain, ledger = seeing(case, rows)
    state = (*ledger.state, *[ReportedRow(*astuple(row)) for row in rows])
    return Decided(replace(chain, state=(*chain.state, *rows)), replace(ledger, state=state))


def seeing(case: Decided, rows: Sequence[Row]) -> Decided:
    """Adds rows to the results of the ranges that cover them. They must be there whenever a range is checked."""

    def with_results(scan: Scan) -> Scan:
        found = [Found(row.key, row.version) for row in rows if scan.covers(row.name)]
        return replace(scan, results=tuple(sorted([*scan.results, *found], key=attrgetter("key"))))

    return edited(case, lambda tx: replace(tx, ranges=tuple(map(with_results, tx.ranges))))


def edited(case: Decided, edit: Callable[[Tx], Tx]) -> Decided:
    """For an edit that changes no code and no row."""
    blocks = tuple([tuple(map(edit, block)) for block in case.chain.blocks])
    return Decided(replace(case.chain, blocks=blocks), case.ledger)


class Filler:
    """Builds a chain to merge with another. It judges nothing: whoever adds a transaction says what its code is.

    Where endorsement counts, each namespace that it writes is defined, and its transactions meet that policy.
    """

    NAMESPACE, ORGANISATION = "filler", "Filler"

    def __init__(self, like: Chain) -> None:
        self.like = like
        self.start = {row.name: row for row in like.state if row.name == CONFIG}
        self.rows = dict(self.start)
        self.blocks: list[list[Tx]] = [[]]
        self.codes: list[list[str]] = [[]]
        self.count = 0

    def store(self, row: Row) -> None:
        """In the starting state."""
        self.start[row.name] = self.rows[row.name] = row

    def define(self, contract: str, policy: str = ORGANISATION) -> None:
        if isinstance(self.like, Judge) and contract != LIFECYCLE and (LIFECYCLE, contract) not in self.rows:
            self.store(Row(LIFECYCLE, contract, policy, (0, 0)))

    def get(self, name: Name) -> Get:
        """What an endorser would see now."""
        return Get(*name, self.rows[name].version if name in self.rows else None)

    def scan(self, namespace: str, start: str = "", end: str = "", exhausted: bool = True) -> Scan:
        scan = Scan(namespace, start, end, exhausted, ())
        found = [Found(name[1], self.rows[name].version) for name in sorted(filter(scan.covers, self.rows))]
        return replace(scan, results=tuple(found))

    def add(self, *parts: Get | Scan | Put | SetPolicy, code: str = "VALID", **fields: Any) -> None:
        """`fields` are other fields of the transaction. A policy may be set only on a key that exists."""
        self.count += 1
        reads, ranges, writes, policies = (only(kind, parts) for kind in (Get, Scan, Put, SetPolicy))
        if isinstance(self.like, Judge):
            fields = {"contract": self.NAMESPACE, "endorsers": (self.ORGANISATION,)} | fields
            checked = (fields["contract"], *(one.namespace for one in (*writes, *policies)))
            for namespace in checked if code != "INVALID_CHAINCODE" else ():
                self.define(namespace)
        position = (self.like.first_block + len(self.blocks) - 1, len(self.blocks[-1]))
        tx = Tx(fields.pop("id", f"f{self.count}"), reads, ranges, writes, policies=policies, **fields)
        self.blocks[-1].append(tx)
        self.codes[-1].append(code)
        if code == "VALID":
            self.apply(tx, position)

    def apply(self, tx: Tx, position: Version) -> None:
        for put in tx.writes:
            old = self.rows.pop(put.name, None)
            if put.value:
                self.rows[put.name] = Row(*put.name, put.value, position, old.policy if old else "")
        for one in tx.policies:
            self.rows[one.name] = replace(self.rows[one.name], version=position, policy=one.policy)

    def cut(self) -> None:
        """End the block, if it has begun."""
        if self.blocks[-1]:
            self.blocks.append([])
            self.codes.append([])

    def done(self) -> Decided:
        blocks, codes = tuple(map(tuple, filter(None, self.blocks))), tuple(map(tuple, filter(None, self.codes)))
        state = tuple([ReportedRow(*astuple(row)) for row in self.rows.values()])
        return Decided(replace(self.like, state=tuple(self.start.values()), blocks=blocks), Ledger(codes, state))


def only(kind: type[Any], parts: Iterable[object]) -> tuple[Any, ...]:
    return tuple([part for part in parts if type(part) is kind])


def long_block(like: Chain, length: int) -> Decided:
    """Filler: valid transactions that each make a key, so that every slot shows in the state."""
    filler = Filler(like)
    for number in range(length):
        name = (Filler.NAMESPACE, f"k{number:04}")
        filler.add(filler.get(name), Put(*name, "v"))
    return filler.done()


def long_chain(like: Chain, length: int) -> Decided:
    """Filler: blocks of one valid transaction, which reads what the one before it wrote."""
    filler, name = Filler(like), (Filler.NAMESPACE, "count")
    for number in range(length):
        filler.add(filler.get(name), Put(*name, f"v{number}"))
        filler.cut()
    return filler.done()


def spaced(case: Decided, before: int, count: int) -> Decided:
    """With that many more blocks, just before the block of that number."""
    gap, filler = before - case.chain.first_block, long_chain(case.chain, count)
    return merged([case, filler], lambda index, block, _: (block + (gap if index else count * (block >= gap)), 0))
