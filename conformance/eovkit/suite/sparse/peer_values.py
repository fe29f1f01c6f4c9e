"""The requests and vectors of `deferred-commit`."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from msgspec import Struct

from eovkit.ledger.state import LIFECYCLE
from eovkit.ledger.symbolic import CONFIG
from eovkit.suite.chain.values import Judge, Name, ReportedRow, Row, Tx
from eovkit.suite.protocol import Request, Value
from eovkit.suite.sparse.block_values import ContractFilter, Natural

SHARED = (CONFIG[0], LIFECYCLE)
DEFERRED, FOREIGN = "DEFERRED", "NOT_VALIDATED"
UNLISTED = "*"
"""In a script, all the names that no peer lists."""

StepKind: TypeAlias = Literal["block", "pass", "repeat", "drop", "timer", "restart", "query", "adopt", "release"]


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
    `adopt`, it is how many blocks the snapshot stands behind the donor. A `query` asks about `contracts` too.
    """

    do: StepKind
    peer: str
    pick: Natural = 0
    donor: str = ""
    contracts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.peer and self.do != "query":
            raise ValueError(f"the step {self.do} needs a peer")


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
