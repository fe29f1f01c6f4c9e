"""The edge cases of `scheduling` and `full-scheduling`.

Whether one transaction waits for another depends on those two alone. So a pair from a shipped vector keeps its
dependency wherever it is put, and so does each copy of it. The vector that the seed draws comes first.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from random import Random
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from eovkit.areas.pipeline.workloads import Dependencies, Dependency, Workload
from eovkit.areas.validation.chains import Get, Put, Scan, Tx, placed
from eovkit.areas.validation.stretches_chains import (
    CONTRACT_NAME,
    FEW_PLACES,
    KEY_PAIRS,
    PLACES,
    At,
    StoredFile,
    by_size,
    shipped,
)
from eovkit.areas.validation.stretching import Renaming, apart
from eovkit.ledger.state import LIFECYCLE
from eovkit.suite.adapter import Version
from eovkit.suite.edges import LONGEST, Pair, Place, Stretch, places

FULL = "full-scheduling"
WIDEST = 1030
"""The most in one block. A simple scheduler compares each with all that wait, and must still reply in time."""
_LENGTHS, _BLOCK = (16, 256, WIDEST), 200
_SOURCES = {
    "rw": ("scheduling", "rules", "stale-get"),
    "ww": ("scheduling", "rules", "blind-writes"),
    "pr": (FULL, "rules", "insert"),
    "policy-rw": (FULL, "rules", "bumps-version"),
    "ep-rw": (FULL, "rules", "upgrade"),
    "ep-ww": (FULL, "findings", "without-ep-ww"),
    "id": (FULL, "rules", "duplicate-in-one-block"),
    "config-rw": (FULL, "rules", "config"),
}
_MIRRORED = {"rw": "wr", "pr": "pw", "policy-rw": "policy-wr", "ep-rw": "ep-wr", "config-rw": "config-wr"}


class Conflict(NamedTuple):
    earlier: Tx
    later: Tx
    kind: str

    def renamed(self, renaming: Renaming) -> "Conflict":
        return Conflict(renaming.tx(self.earlier), renaming.tx(self.later), self.kind)


@cache
def conflicts_of(profile: str) -> dict[str, Conflict]:
    """The first two transactions of a vector. The other way round, they have the mirrored kind of edge."""
    conflicts = {}
    for name, (source, stem, vector) in _SOURCES.items():
        if profile in (FULL, source):
            given, expected = shipped(source, stem, StoredFile[Workload, Dependencies])[vector]
            (_, earlier), (_, later), *_ = placed(given.blocks)
            kind = expected.dependencies[0].kind
            conflicts[name] = Conflict(earlier, later, kind)
            if name in _MIRRORED:
                conflicts[_MIRRORED[name]] = Conflict(later, earlier, _MIRRORED.get(kind, kind))
    return conflicts


class Plan:
    """Builds a workload after a vector's. Whoever adds a transaction says whom it waits for."""

    def __init__(self, profile: str, given: Workload, expected: Dependencies, random: Random) -> None:
        self.is_full, self.conflicts, self.random = profile == FULL, conflicts_of(profile), random
        self.blocks = [*([apart(0).tx(tx) for tx in block] for block in given.blocks), []]
        self.dependencies = list(expected.dependencies)
        self.held: list[Version] = []
        self.is_piled = True
        """Whether every block is added before anything finishes."""
        self.finishing: dict[int, int] = {}
        """For some blocks of a pile, how many transactions finish just before it is added all the same."""
        self.count = 0

    def add(self, tx: Tx, waits: Iterable[Version] = (), kind: str = "", held: bool = False) -> Version:
        """Without an id it gets a new one."""
        self.count += 1
        if self.is_full and not tx.contract and not tx.is_config:
            tx = replace(tx, contract="filler", endorsers=("Org1",))
        if tx.is_config or (self.blocks[-1] and self.blocks[-1][0].is_config):
            self.cut()
        position = (len(self.blocks), len(self.blocks[-1]))
        self.blocks[-1].append(replace(tx, id=tx.id or f"f{self.count}"))
        self.dependencies += [Dependency(position, earlier, kind) for earlier in waits]
        self.held += [position] * held
        return position

    def add_all(self, conflicts: Iterable[Conflict], between: Callable[[], object] = lambda: None) -> None:
        """All the earlier ones are held, so any later one that is released too soon shows."""
        pairs = [(one, self.add(one.earlier, held=True)) for one in conflicts]
        between()
        for one, earlier in pairs:
            self.add(one.later, [earlier], one.kind)

    def each_kind(self, *left_out: str) -> list[Conflict]:
        """Each with names of its own. A config would hold back all the others."""
        wanted = [one for one in self.conflicts.values() if one.kind not in ("config", *left_out)]
        return [one.renamed(apart(self.count + number)) for number, one in enumerate(wanted, 1)]

    def cut(self) -> None:
        if self.blocks[-1]:
            self.blocks.append([])

    def done(self) -> tuple[Workload, Dependencies]:
        blocks = tuple(map(tuple, filter(None, self.blocks)))
        everyone, dependencies = dict(placed(blocks)), set(self.dependencies)
        for config in (position for position, tx in everyone.items() if tx.is_config):
            others = (other for other in everyone if other != config)
            dependencies |= {Dependency(max(config, one), min(config, one), "config") for one in others}
        steps = [self.random.choice([1, -1]) for _ in range(len(everyone) + len(blocks) * (not self.is_piled))]
        adding = ([*steps[: self.finishing.get(number, 0)], 0] for number in range(1, len(blocks) + 1))
        choices = (*(choice for own in adding if self.is_piled for choice in own), *steps)
        return Workload(blocks, choices, tuple(self.held)), Dependencies(tuple(sorted(dependencies, key=astuple)))


def anonymous(tx: Tx) -> Tx:
    return replace(tx, id="")


def touching(reads: Iterable[str] = (), writes: Iterable[str] = ()) -> Tx:
    gets, puts = (Get("filler", key, None) for key in reads), (Put("filler", key, "v") for key in writes)
    return Tx("", tuple(gets), (), tuple(puts))


def add_filler(plan: Plan, length: int, per_block: int) -> None:
    """None of them waits. Each has keys of its own, and where ranges count, a range."""
    for number in range(length):
        if number % per_block == 0 and per_block < length:
            plan.cut()
        key = f"k{plan.count:04}"
        scans = [Scan("filler", f"{key}s", f"{key}t", True, ())] * plan.is_full
        plan.add(replace(touching([f"{key}r"], [f"{key}w"]), ranges=tuple(scans)))


def far_in_a_block(plan: Plan, gap: int) -> None:
    """Short blocks follow, with positions that equal the long one's once packed in a number or joined as text."""
    plan.add_all(plan.each_kind(), partial(add_filler, plan, gap, gap))
    plan.add_all(plan.each_kind())
    add_filler(plan, 64, 1)


def far_in_a_chain(plan: Plan, gap: int) -> None:
    """Of a longer chain, each block finishes before the next comes."""
    plan.is_piled = gap <= WIDEST
    plan.add_all(plan.each_kind("id"), partial(add_filler, plan, gap, 1))
    plan.add_all(plan.each_kind())


def behind_a_backlog(plan: Plan, length: int) -> None:
    """More arrive than a graph may hold. Each time that some have finished, a block must wait for the last."""
    add_filler(plan, length, _BLOCK)
    rounds = {
        count: [(one, plan.add(one.earlier, held=True)) for one in plan.each_kind("id")]
        for count in (1, 16, length // 4, length // 2)
    }
    for count, pairs in rounds.items():
        plan.cut()
        plan.finishing[len(plan.blocks)] = count
        for one, earlier in pairs:
            plan.add(one.later, [earlier], one.kind)


def in_a_line(plan: Plan, length: int) -> None:
    last: list[Version] = []
    for number in range(length):
        last = [plan.add(touching([f"k{number:04}"], [f"k{number + 1:04}"]), last, "rw")]


def in_a_queue(plan: Plan, conflict: Conflict, length: int) -> None:
    """Each waits for all before it."""
    tx = replace(conflict.earlier, writes=()) if conflict.kind == "id" else anonymous(conflict.earlier)
    earlier: list[Version] = []
    for _ in range(length):
        earlier.append(plan.add(tx, tuple(earlier), conflict.kind))


def fanned_in(plan: Plan, conflict: Conflict, place: Place) -> None:
    """The earlier transaction writes nothing, or else each copy of it writes a key of its own in the range."""
    earlier, length = [], place.before + 1 + place.after
    for number in range(length):
        if number % _BLOCK == 0 and length > WIDEST:
            plan.cut()
        writes = tuple(replace(put, key=f"{put.key}{number:04}") for put in conflict.earlier.writes)
        earlier.append(plan.add(replace(conflict.earlier, id="", writes=writes), held=number == place.before))
    plan.add(conflict.later, earlier, conflict.kind)


def fanned_out(plan: Plan, conflict: Conflict, length: int) -> None:
    """The later transaction writes nothing."""
    earlier = plan.add(conflict.earlier, held=True)
    for _ in range(length):
        plan.add(anonymous(conflict.later), [earlier], conflict.kind)


def in_long_lists(plan: Plan, conflict: Conflict, place: Place, spread: bool = False) -> None:
    """Both have more items, in the same namespace or, if `spread`, each in its own."""

    def like(item: Any, name: str) -> Any:
        if spread and item.namespace != LIFECYCLE:
            return replace(item, namespace=name)
        return (
            Scan(item.namespace, name, f"{name}z", True, ()) if isinstance(item, Scan) else replace(item, key=name)
        )

    def padded(tx: Tx, side: str) -> Tx:
        before, after = (
            [f"{end}{side}{n:04}" for n in range(count)] for end, count in zip("Az", place, strict=True)
        )
        lists: dict[str, Any] = {
            part: (*(like(own[0], name) for name in before), *own, *(like(own[0], name) for name in after))
            for part in ("reads", "ranges", "writes", "policies")
            if (own := getattr(tx, part))
        }
        return replace(tx, **lists)

    def as_writer(tx: Tx) -> Tx:
        """A contract's definition is needed as much to write in its namespace as to call it."""
        calls_only = not (tx.reads or tx.ranges or tx.writes or tx.policies)
        return replace(tx, contract="filler", writes=(Put(tx.contract, "k", "v"),)) if calls_only else tx

    earlier, later = map(as_writer, conflict[:2])
    plan.add_all([Conflict(padded(earlier, "e"), padded(later, "l"), conflict.kind)])


def with_names(plan: Plan, pair: Pair) -> None:
    """A scheduler may take two names for one, but must not lose either, nor make a transaction wait for itself."""
    _, low, high = pair
    conflicts: list[Conflict] = []
    for name in (low, high):
        for one in (plan.conflicts[kind] for kind in ("rw", "wr", "ww")):
            conflicts.append(one.renamed(Renaming(keys=partial(always, name))))
        for start, end in [("", high), (low, high), (low, ""), (high, ""), ("", low)] * plan.is_full:
            scans = (Scan("cc", start, end, exhausted, ()) for exhausted in [True, False][: 1 + bool(end)])
            for scan in (scan for scan in scans if scan.covers(("cc", name))):
                writer, scanner = Tx("t1", (), (), (Put("cc", name, "v"),)), Tx("t2", (), (scan,), ())
                conflicts += [Conflict(writer, scanner, "pr"), Conflict(scanner, writer, "pw")]
    plan.add_all(one.renamed(apart(number)) for number, one in enumerate(conflicts, 1))
    plan.cut()
    if CONTRACT_NAME.fullmatch(low) and CONTRACT_NAME.fullmatch(high):
        conflict = plan.conflicts["ep-rw" if plan.is_full else "rw"]
        plan.add_all(
            conflict.renamed(Renaming(namespaces=partial(always, name), ids=partial(always, "")))
            for name in (low, high)
        )
    first = plan.add(touching([low], [high]))
    if "\0" not in low + high:
        copies = [plan.add(Tx(name, (), (), ()), held=True) for name in (low, high)]
        for name, copy in zip((low, high), copies, strict=True) if plan.is_full else ():
            plan.add(Tx(name, (), (), ()), [copy], "id")
    last = plan.add(touching([], [low, high]), [first], "wr")
    plan.dependencies.append(Dependency(last, first, "ww"))


def always(name: str, _: str) -> str:
    return name


def scheduling_stretches(profile: str) -> list[Stretch[Any]]:
    """`scheduling` takes every size with gets and writes, and `full-scheduling` a few with each kind of edge."""
    is_full = profile == FULL

    def stretch(name: str, about: str, edges: Sequence[Any], make: Callable[[Plan, Any], None]) -> Stretch[Any]:
        def apply(given: Workload, expected: Dependencies, edge: Any, random: Random) -> tuple[Any, Any] | None:
            if any(tx.is_config or len(tx.writes) > 9 for _, tx in placed(given.blocks)):
                return None
            make(plan := Plan(profile, given, expected, random), edge)
            return plan.done()

        return Stretch(name, about, edges, apply)

    def of_kinds(
        name: str, about: str, make: Callable[..., None], *groups: tuple[str, Sequence[Any]]
    ) -> Stretch[Any]:
        wanted = (At(size, kind) for kinds, sizes in groups for kind in kinds.split() for size in sizes)
        edges = by_size(at for at in wanted if at.rule in conflicts_of(profile))
        return stretch(name, about, edges, lambda plan, at: make(plan, plan.conflicts[at.rule], at.size))

    short = (Place(0, 257), Place(256, 0))
    wide = (*short, Place(0, 1024), Place(1024, 0))
    readers = (*places(128), *wide, Place(200, 1), Place(255, 1), Place(2048, 0), Place(0, 2048))
    lengths = _LENGTHS[:2] if is_full else _LENGTHS
    return [
        stretch("names", "Names that are nearly equal keep their dependencies.", KEY_PAIRS, with_names),
        stretch("far-in-a-block", "A dependency holds across a long block.", _LENGTHS, far_in_a_block),
        stretch(
            "far-in-a-chain", "A dependency holds across many blocks.", (*lengths, LONGEST + 4), far_in_a_chain
        ),
        stretch(
            "backlog",
            "A new block does not overtake those that wait for room.",
            (130, WIDEST) if is_full else (130, WIDEST, 2 * WIDEST),
            behind_a_backlog,
        ),
        stretch("line", "A long line of dependencies is released in order.", lengths, in_a_line),
        of_kinds(
            "queue", "Those that all conflict go one by one.", in_a_queue, ("ww id", (16, 130 if is_full else 260))
        ),
        of_kinds(
            "fan-in",
            "A transaction waits for every one that it depends on.",
            fanned_in,
            ("wr", short if is_full else readers),
            ("pw pr ep-wr config-wr", (Place(0, 20), Place(20, 0), Place(64, 64), *short)),
            ("pw pr", wide),
        ),
        of_kinds(
            "fan-out",
            "All that depend on a transaction wait for it, and are then released.",
            fanned_out,
            ("rw", lengths),
            ("pr ep-rw config-rw", (16, 260)),
        ),
        of_kinds(
            "long-lists",
            "Every get, range, write and policy of a transaction counts.",
            in_long_lists,
            ("rw", FEW_PLACES if is_full else PLACES),
            ("wr ww", short if is_full else (*places(256), *FEW_PLACES)),
            ("pr pw", (*places(128), *FEW_PLACES)),
            ("policy-rw policy-wr ep-ww", wide),
        ),
        of_kinds(
            "namespaces",
            "Every namespace of a transaction counts.",
            partial(in_long_lists, spread=True),
            ("rw wr", short if is_full else (Place(16, 0), *wide)),
            ("ep-rw ep-wr", (Place(16, 0), *wide)),
        ),
    ]
