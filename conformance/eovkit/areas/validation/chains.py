"""Chains of symbolic transactions, as vectors and adapters spell them. Several profiles share these.

A chain is a starting state and some blocks. Its keys are in the order of their UTF-8 bytes. Below the values
stand what the reference makes of a chain, how a reply is compared with that, and how a person reads one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Annotated, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from eovkit.drivers.engines import Engine, validate
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.channel import Codec
from eovkit.ledger.codes import Code
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, Entry, Key, Position
from eovkit.ledger.symbolic import BAD, CONFIG, GOOD, SymbolicCodec
from eovkit.ledger.transaction import Block, Defect, Layer, RangeRead, Read, Signature, Transaction
from eovkit.ledger.verdict import BlockOutcome
from eovkit.storage.state import MemoryStore
from eovkit.suite.adapter import Nonconforming, Request, Value, Version
from eovkit.suite.edges import abridged, name_text

Name: TypeAlias = tuple[str, str]
"""A namespace, and a key in it."""
HIGHEST_FIRST_BLOCK = 2**32
"""Protocol 1 promises this to adapters, in its schema."""


class Keyed(Value, frozen=True):
    namespace: str
    key: str

    @property
    def name(self) -> Name:
        return self.namespace, self.key


class Row(Keyed, frozen=True, omit_defaults=True):
    """A key that exists."""

    value: str
    version: Version
    policy: str = ""


class Get(Keyed, frozen=True):
    """The version is null where the endorser found no such key."""

    version: Version | None


class Found(Value, frozen=True):
    key: str
    version: Version


class Scan(Value, frozen=True):
    """An empty end is unbounded. The end is part of the range only if the scan is not exhausted."""

    namespace: str
    start: str
    end: str
    exhausted: bool
    results: tuple[Found, ...]

    def covers(self, name: Name) -> bool:
        """Python orders text by code point, which is also the order of UTF-8."""
        namespace, key = name
        before_end = not self.end or key < self.end or (key == self.end and not self.exhausted)
        return namespace == self.namespace and self.start <= key and before_end


class Put(Keyed, frozen=True):
    """A null value is a delete. So is an empty one, which is a put without the delete flag."""

    value: str | None


class SetPolicy(Keyed, frozen=True):
    """An empty policy clears the key's."""

    policy: str


class Tx(Value, frozen=True, omit_defaults=True):
    """The fields after `writes` come only where endorsement counts."""

    id: str
    reads: tuple[Get, ...]
    ranges: tuple[Scan, ...]
    writes: tuple[Put, ...]
    contract: str = ""
    endorsers: tuple[str, ...] = ()
    policies: tuple[SetPolicy, ...] = ()
    flaw: Literal["", "BAD_CREATOR_SIGNATURE", "BAD_RWSET"] = ""

    def __post_init__(self) -> None:
        if any(len({one.name for one in part}) < len(part) for part in (self.writes, self.policies)):
            raise ValueError(f"transaction {self.id} writes a key twice")
        if any(not scan.exhausted and (not scan.end or scan.end < scan.start) for scan in self.ranges):
            raise ValueError(f"transaction {self.id} has a range that is not exhausted, yet ends at no key in it")

    @property
    def is_config(self) -> bool:
        return any(put.name == CONFIG for put in self.writes)

    def names(self) -> set[Name]:
        """Every key that it mentions."""
        found = {(scan.namespace, one.key) for scan in self.ranges for one in scan.results}
        return found | {one.name for one in (*self.reads, *self.writes, *self.policies)}


Blocks: TypeAlias = tuple[Annotated[tuple[Tx, ...], Meta(min_length=1)], ...]


def placed(blocks: Blocks, first_block: int = 1) -> Iterator[tuple[Version, Tx]]:
    for number, block in enumerate(blocks, first_block):
        yield from (((number, slot), tx) for slot, tx in enumerate(block))


class Chain(Request, frozen=True):
    """The blocks are numbered from `first_block`. The seed is for those who can pick a schedule by one."""

    state: tuple[Row, ...]
    first_block: Annotated[int, Meta(ge=1, le=HIGHEST_FIRST_BLOCK)]
    blocks: Annotated[Blocks, Meta(min_length=1)]
    seed: int

    def transactions(self) -> Iterator[tuple[Version, Tx]]:
        return placed(self.blocks, self.first_block)

    def names(self) -> set[Name]:
        return {row.name for row in self.state}.union(*(tx.names() for _, tx in self.transactions()))


class Validate(Chain, frozen=True, tag="validate"):
    """Every transaction is well formed, new and endorsed. Only its reads can fail."""

    def __post_init__(self) -> None:
        if {namespace for namespace, _ in self.names()} & {CONFIG[0], LIFECYCLE}:
            raise ValueError(f"the namespaces {LIFECYCLE} and '' are for the profile endorsement")


class Judge(Chain, frozen=True, tag="judge"):
    """Ids and endorsements count too. The state holds the configuration and the contracts' definitions."""

    def __post_init__(self) -> None:
        if CONFIG not in {row.name for row in self.state}:
            raise ValueError("the state lacks the configuration: the key config, in the empty namespace")
        for block in self.blocks:
            for tx in block:
                sound = len(block) == 1 and len(tx.writes) == 1 and tx.writes[0].value and not tx.flaw
                if tx.is_config == bool(tx.contract) or (tx.is_config and not sound):
                    raise ValueError(
                        f"transaction {tx.id} must name a contract, or be a config alone in its block"
                    )


class ReportedRow(Struct, frozen=True, omit_defaults=True):
    """As a Row. An adapter may add fields of its own."""

    namespace: str
    key: str
    value: str
    version: Version
    policy: str = ""


class Ledger(Struct, frozen=True):
    """For each block, the code of each transaction. Then every key that exists after the last, in any order."""

    codes: tuple[tuple[str, ...], ...] = ()
    state: tuple[ReportedRow, ...] = ()


# What the reference makes of a chain

_WINDOWS, _WORKERS = (512, 512, 2, 3), 3


def to_key(name: Name) -> Key:
    return CONFIG_KEY if name == CONFIG else Key(name[0], "", name[1].encode())


def to_range(scan: Scan) -> RangeRead:
    results = tuple(Read(to_key((scan.namespace, one.key)), Position(*one.version)) for one in scan.results)
    return RangeRead(scan.namespace, scan.start.encode(), scan.end.encode(), scan.exhausted, results)


def to_transaction(tx: Tx) -> Transaction:
    """Reads are checked namespace by namespace, and in each the gets before the ranges."""
    gets = [Read(to_key(get.name), Position(*get.version) if get.version else None) for get in tx.reads]
    reads: list[Read | RangeRead] = [*gets, *map(to_range, tx.ranges)]
    return Transaction(
        tx_id=tx.id,
        contract=tx.contract,
        creator=Signature(b"client", b"", BAD if tx.flaw == "BAD_CREATOR_SIGNATURE" else GOOD),
        endorsements=tuple(Signature(name.encode(), b"", GOOD) for name in tx.endorsers),
        reads=tuple(sorted(reads, key=lambda read: read.namespace)),
        writes={to_key(put.name): (put.value or "").encode() for put in tx.writes},
        policies={to_key(one.name): one.policy.encode() for one in tx.policies},
        defect=Defect(Layer.RESPONSE, Code.BAD_RWSET, "it is malformed") if tx.flaw == "BAD_RWSET" else None,
    )


def to_entries(state: Iterable[Row]) -> dict[Key, Entry]:
    return {
        to_key(row.name): Entry(Position(*row.version), row.value.encode(), row.policy.encode()) for row in state
    }


def to_blocks(chain: Chain) -> list[Block]:
    return [
        Block(number, tuple(map(to_transaction, txs)))
        for number, txs in enumerate(chain.blocks, chain.first_block)
    ]


def rows_of(entries: Iterable[tuple[Key, Entry]]) -> tuple[ReportedRow, ...]:
    return tuple(
        ReportedRow(*name, entry.value.decode(), entry.version or (0, 0), entry.policy.decode())
        for key, entry in sorted(entries)
        for name in [CONFIG if key == CONFIG_KEY else (key.namespace, key.name.decode())]
    )


def as_judged(chain: Chain) -> Judge:
    """Where only reads count, the same chain with every contract defined and every transaction endorsed."""
    if isinstance(chain, Judge):
        return chain
    contracts = sorted({"cc", *(namespace for namespace, _ in chain.names())})
    added = [Row(*name, "Org1", (0, 0)) for name in [CONFIG, *((LIFECYCLE, name) for name in contracts)]]
    blocks = [tuple(replace(tx, contract="cc", endorsers=("Org1",)) for tx in block) for block in chain.blocks]
    return Judge((*added, *chain.state), chain.first_block, tuple(blocks), chain.seed)


def store_at(height: int, entries: dict[Key, Entry], ids: Iterable[str] = ()) -> MemoryStore:
    store = MemoryStore()
    store.commit(entries, dict.fromkeys(ids, Position(0, 0)))
    store.height = height
    return store


def commit_all(
    blocks: Sequence[Block], store: MemoryStore, codec: Codec, variant: Variant, engine: Engine, seed: int
) -> list[BlockOutcome]:
    window = _WINDOWS[seed % len(_WINDOWS)]
    return list(validate(blocks, store, codec, engine, variant, seed=seed, workers=_WORKERS, window=window))


def outcomes_of(
    chain: Chain, variant: Variant = REFERENCE, engine: Engine = "serial"
) -> tuple[list[BlockOutcome], MemoryStore]:
    judged = as_judged(chain)
    store = store_at(judged.first_block, to_entries(judged.state))
    return commit_all(to_blocks(judged), store, SymbolicCodec(), variant, engine, chain.seed), store


def ledger_of(chain: Chain, variant: Variant = REFERENCE, engine: Engine = "serial") -> Ledger:
    outcomes, store = outcomes_of(chain, variant, engine)
    added = () if isinstance(chain, Judge) else (CONFIG[0], LIFECYCLE)
    return Ledger(code_names(outcomes), rows_of(row for row in store.entries() if row[0].namespace not in added))


def code_names(outcomes: Iterable[BlockOutcome]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(code.name for code in outcome.codes) for outcome in outcomes)


def is_open(outcomes: Iterable[BlockOutcome]) -> bool:
    """Whether Fabric might give other codes as well. No implementation is judged on such a chain."""
    verdicts = [verdict for outcome in outcomes for verdict in outcome.verdicts]
    return any(verdict.alternative or verdict.code is Code.NOT_VALIDATED for verdict in verdicts)


# The first difference between what an implementation reports and what it should

AnyRow = TypeVar("AnyRow")


def require_code_for_each(blocks: Sequence[Sized], codes: Sequence[Sized]) -> None:
    if list(map(len, blocks)) != list(map(len, codes)):
        raise ValueError("`codes` must have a list for each block, with a code for each transaction")


def compare_codes(first_block: int, found: Sequence[Sequence[str]], expected: Sequence[Sequence[str]]) -> None:
    if (sizes := list(map(len, found))) != (wanted := list(map(len, expected))):
        raise Nonconforming(
            "shape", f"`codes` has lists of {sizes[:20]} codes, for blocks of {wanted} transactions"
        )
    for number, (theirs, ours) in enumerate(zip(found, expected, strict=True), first_block):
        for slot, (code, right) in enumerate(zip(theirs, ours, strict=True)):
            if code != right:
                raise Nonconforming("code", f"transaction {number}:{slot} is {code[:60]}, and should be {right}")


def compare_state(found: Sequence[AnyRow], expected: Sequence[AnyRow], name_of: Callable[[AnyRow], str]) -> None:
    def shown(rows: list[AnyRow]) -> str:
        return " and ".join(msgspec.json.encode(row).decode()[:400] for row in rows[:2]) or "absent"

    sides: dict[str, tuple[list[AnyRow], list[AnyRow]]] = {}
    for side, rows in enumerate((found, expected)):
        for row in rows:
            sides.setdefault(name_of(row), ([], []))[side].append(row)
    for name, (theirs, ours) in sorted(sides.items()):
        if theirs != ours:
            raise Nonconforming(
                "state", f"in the end {name[:200]} is {shown(theirs)}, and should be {shown(ours)}"
            )


# A chain in a few lines, for a person to read


def position_text(version: Version | None) -> str:
    return "{}:{}".format(*version) if version else "absent"


def key_text(keyed: Keyed) -> str:
    return f"{name_text(keyed.namespace)}/{name_text(keyed.key)}".removeprefix("/")


def row_text(row: Row) -> str:
    return f"{key_text(row)}={name_text(row.value)}@{position_text(row.version)}" + (
        f" (policy {name_text(row.policy)})" if row.policy else ""
    )


def scan_text(scan: Scan) -> str:
    found = ", ".join(abridged(f"{name_text(one.key)}@{position_text(one.version)}" for one in scan.results))
    namespace, start, end = map(name_text, (scan.namespace, scan.start, scan.end))
    return f"range {namespace}/[{start}, {end}{')' if scan.exhausted else ']'} saw {found or 'nothing'}"


def put_text(put: Put) -> str:
    if put.value is None:
        return f"delete {key_text(put)}"
    return f"put {key_text(put)}={name_text(put.value, quoted=True)}"


def tx_text(tx: Tx) -> str:
    parts = [f"get {key_text(get)}@{position_text(get.version)}" for get in tx.reads]
    parts += [*map(scan_text, tx.ranges), *map(put_text, tx.writes)]
    parts += [f"set the policy of {key_text(one)} to {name_text(one.policy) or 'none'}" for one in tx.policies]
    who, endorsers = name_text(tx.id), " and ".join(abridged(map(name_text, tx.endorsers)))
    who += f" calls {name_text(tx.contract)}, endorsed by {endorsers or 'nobody'}" if tx.contract else ""
    return f"{who}{f', with {tx.flaw}' if tx.flaw else ''}: {'; '.join(abridged(parts)) or 'nothing'}"


def transaction_lines(transactions: Iterable[tuple[Version, Tx]]) -> list[str]:
    return abridged(f"{position_text(position)} {tx_text(tx)}" for position, tx in transactions)


def chain_lines(chain: Chain) -> list[str]:
    state = ", ".join(abridged(map(row_text, chain.state)))
    return [f"state: {state or 'empty'}", *transaction_lines(chain.transactions())]
