"""What a sparse peer keeps across a restart."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from msgspec import Struct

from eovkit.ledger.state import Entry, Key, Position, StateReader
from eovkit.ledger.verdict import Verdict
from eovkit.sparse.filters import Excerpt, Filter
from eovkit.sparse.votes import Vote


class Outcome(Struct, frozen=True):
    """A decided transaction. The verdict's updates are those of this peer's contracts alone."""

    verdict: Verdict
    vote: Vote
    """The peer's own, which it could not cast again once the state has moved on."""
    found: Mapping[Key, Entry]
    """The entries that the updates replaced."""


class Batch(Struct, frozen=True):
    """One atomic write."""

    outcomes: Mapping[Position, Outcome]
    """In block order."""
    block: Excerpt | None
    """The next block, if this write commits one, with only the transactions that it defers."""
    closed: tuple[int, ...]
    """The blocks in which it leaves nothing undecided."""
    decided: int
    """The first block in which it does, or else the new height."""


class Standing(Struct, frozen=True):
    """What a peer holds, and for which heights. A height counts blocks, the genesis included."""

    filter: Filter
    base: int
    """The height of the last snapshot that it took in. It cannot tell what held before."""
    decided: int
    """The length of the prefix in which nothing is deferred."""
    height: int
    releases: int = 0
    """How often its filter has been set. A long read compares this, since state may have gone and come back."""

    def can_tell(self, contracts: Filter, height: int) -> bool:
        return contracts <= self.filter and self.base <= height <= self.decided


class PeerDisk(StateReader, Protocol):
    """`get` and `scan` give the newest entries, expired or not: a deferred transaction reads as of its own block.

    Any thread may read while another writes. No read needs to be a snapshot.
    """

    @property
    def standing(self) -> Standing: ...

    def commit(self, batch: Batch) -> None: ...

    def outcome(self, position: Position) -> Outcome | None: ...

    def open_blocks(self) -> list[Excerpt]:
        """The committed blocks in which something is deferred, with those transactions."""

    def block_size(self, number: int) -> int | None:
        """How many transactions a block has, if this peer committed it."""

    def namespaces(self) -> list[str]:
        """Those of which it has state, or had."""

    def entries_of(self, namespace: str) -> Iterator[tuple[Key, Entry]]: ...

    def replaced(self, namespace: str, height: int) -> Iterator[tuple[Key, Entry]]:
        """From the (contract, block, transaction) index: what valid writes have replaced since that height."""

    def ids(self) -> Iterator[tuple[str, Position]]: ...

    def adopt(
        self,
        wanted: Filter,
        height: int,
        entries: Iterable[tuple[Key, Entry]],
        ids: Iterable[tuple[str, Position]],
    ) -> None:
        """Take in a snapshot, and the wider filter that it allows: all of that or, after a failure, none."""

    def set_filter(self, wanted: Filter) -> None:
        """Change the filter, and delete the state that it does not hold."""
