"""A starting state and blocks, as vectors and adapters spell them. Keys are in the order of their UTF-8 bytes."""

from collections.abc import Iterator
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.protocol import Request, Value, Version

Name: TypeAlias = tuple[str, str]
"""A namespace, and a key in it."""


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
    first_block: Annotated[int, Meta(ge=1, le=2**32)]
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
