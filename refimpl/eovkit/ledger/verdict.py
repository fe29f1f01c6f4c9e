"""What a validator decides, and why. A cause is data, for diagnostics to render."""

from collections.abc import Mapping
from typing import TypeAlias

from msgspec import Struct, field

from eovkit.ledger.codes import Code
from eovkit.ledger.policy import Policy, Principal
from eovkit.ledger.state import Entry, Key, Position
from eovkit.ledger.transaction import Block, RangeRead, RefusedWrite


class Malformed(Struct, frozen=True, tag=True):
    """The envelope, or its creator's signature, is unsound."""

    reason: str


class Duplicate(Struct, frozen=True, tag=True):
    first_use: Position


class UndefinedContract(Struct, frozen=True, tag=True):
    contract: str


class DroppedEndorsement(Struct, frozen=True):
    index: int
    reason: str


class UnmetPolicy(Struct, frozen=True, tag=True):
    """`source` says whose policy it is: the "key", "collection" or "contract"."""

    contract: str
    key: Key | None
    source: str
    policy: Policy
    missing: tuple[Principal, ...]
    endorsers: tuple[str, ...]
    dropped: tuple[DroppedEndorsement, ...]


class PolicyJustChanged(Struct, frozen=True, tag=True):
    """An earlier transaction of the block set the policy of a key that this one writes."""

    key: Key
    winner: Position


class StaleRead(Struct, frozen=True, tag=True):
    """`index` is the read's place in the transaction.

    The winner is unknown where an earlier block deleted the key, since state keeps no trace of that.
    """

    index: int
    key: Key
    read: Position | None
    found: Position | None
    winner: Position | None


class Phantom(Struct, frozen=True, tag=True):
    """`change` is the first key that came, went or changed. A summary does not reveal it."""

    index: int
    scan: RangeRead
    change: StaleRead | None


class Unsupported(Struct, frozen=True, tag=True):
    """The transaction falls under rules that eovkit does not have. Its code is as recorded, or NOT_VALIDATED."""

    reason: str


Cause: TypeAlias = (
    Malformed
    | Duplicate
    | UndefinedContract
    | UnmetPolicy
    | PolicyJustChanged
    | StaleRead
    | RefusedWrite
    | Phantom
    | Unsupported
)


class Verdict(Struct, frozen=True):
    code: Code
    cause: Cause | None = None
    updates: Mapping[Key, Entry] = field(default_factory=dict)
    admitted: bool = False
    """It passed the policy stage, and so holds its id against later copies in the block."""
    repolicied: tuple[Key, ...] = ()
    """The keys that it bars later transactions of the block from writing, valid or not."""
    alternative: Code | None = None
    """Another code that Fabric may give, since it visits namespaces in no fixed order."""
    taken: str = ""
    """Why the outcome of one check was taken from the recorded code, if it was."""


class BlockOutcome(Struct, frozen=True):
    block: Block
    verdicts: tuple[Verdict, ...]
    updates: Mapping[Key, Entry]
    """The block's net effect on state, tombstones included."""

    @property
    def codes(self) -> list[Code]:
        return [verdict.code for verdict in self.verdicts]
