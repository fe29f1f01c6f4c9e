"""Veritas's commit on a shared log, with no I/O: each node checks a block, and all must approve a transaction."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from eovkit.hybrids.values import VALID, Row, Signed
from eovkit.hybrids.veritas.replica import Decision, Proposal

ABORTED = "MVCC_CONFLICT"


class Block(Struct, frozen=True, tag=True):
    origin: int
    transactions: list[Signed]


class Vote(Struct, frozen=True, tag=True):
    block: int
    """Its offset in the log."""
    voter: int
    approved: list[bool]


class Undecided(NamedTuple):
    proposals: list[tuple[str, Proposal]]
    written: dict[str, int]
    """The versions that this node has approved."""
    votes: dict[int, list[bool]]


def approves(proposal: Proposal, latest: Mapping[str, int]) -> bool:
    """What it read is still the latest, and what it overwrites is older than itself."""
    current = all(latest[key] == version for key, version in proposal.reads.items())
    return current and all(latest[key] < proposal.timestamp for key in proposal.writes)


class Approval:
    """The outcome depends on the log's votes alone, so every node reaches the same, even after a restart."""

    def __init__(self, index: int, nodes: int, rows: Callable[[Iterable[str]], Mapping[str, Row]]) -> None:
        self.index, self.nodes, self.rows = index, nodes, rows
        self.undecided: dict[int, Undecided] = {}

    def check(self, offset: int, block: Block) -> Vote | None:
        """The vote to send. A block's origin sends none."""
        proposals = [(signed.id, signed.unchecked(Proposal)) for signed in block.transactions]
        keys = {key for _, proposal in proposals for key in (*proposal.reads, *proposal.writes)}
        latest = {key: int(row.version) for key, row in self.rows(keys).items()}
        for earlier in self.undecided.values():
            latest |= earlier.written
        approved, written = [], dict[str, int]()
        for _, proposal in proposals:
            approved.append(approves(proposal, latest))
            for key in proposal.writes if approved[-1] else ():
                latest[key] = written[key] = proposal.timestamp
        alone = {self.index: approved} if self.nodes == 1 else {}
        self.undecided[offset] = Undecided(proposals, written, alone)
        return None if block.origin == self.index else Vote(offset, self.index, approved)

    def count(self, vote: Vote) -> None:
        """A node votes again after a restart, and its first vote stands."""
        if block := self.undecided.get(vote.block):
            block.votes.setdefault(vote.voter, vote.approved)

    def decided(self) -> Iterator[tuple[int, list[Decision]]]:
        """In the log's order. Each must be committed before the next block is checked."""
        for offset, block in list(self.undecided.items()):
            if len(block.votes) < max(self.nodes - 1, 1):
                return
            del self.undecided[offset]
            codes = [VALID if all(votes) else ABORTED for votes in zip(*block.votes.values(), strict=True)]
            pairs = zip(block.proposals, codes, strict=True)
            yield offset, [Decision(tx_id, code, one.timestamp, one.writes) for (tx_id, one), code in pairs]
