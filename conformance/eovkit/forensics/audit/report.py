"""What an audit found. These fields are also those of `eovkit audit --json`."""

from bisect import insort
from collections import Counter
from typing import Literal

from msgspec import Struct, field

from eovkit.forensics.audit.database import Database
from eovkit.forensics.reading.copies import CopyReport
from eovkit.forensics.reading.search import Unread
from eovkit.forensics.state.report import StateReport, StoreHeight

MAX_FINDINGS = 100


class TransactionReport(Struct, frozen=True, gc=False):
    tx_id: str
    code: str | None
    """Computed, or taken as recorded. None where it is neither."""
    recorded: str | None
    """None in an orderer's file."""


class BlockReport(Struct, frozen=True):
    number: int
    commit_hash: str | None
    """Computed, in hex. Empty for block 0, and None where it cannot be computed."""
    txs: list[TransactionReport]


class Finding(Struct, frozen=True):
    kind: Literal["chain", "code", "commit-hash", "damage", "state", "store", "changed"]
    block: int
    message: str


class PeerReport(Struct, frozen=True):
    """One sparse peer's part in an audit."""

    name: str
    filter: str
    contracts: list[str]
    """Those whose state it has on its disk at the end, beside the configuration and the definitions."""
    transactions: int
    deferred: int
    work_share: float
    """Its transactions, out of all. One that names several peers' contracts counts for each."""
    deferred_share: float
    """Those that it deferred, out of its own."""


class SnapshotReport(Struct, frozen=True):
    folder: str
    last_block: int
    hash: str
    """Nobody signs a snapshot, so compare this with the hash of another peer's."""


class VariantReport(Struct, frozen=True):
    name: str
    not_run: list[str]
    """Its parts that the audit had no use for, such as a cutter."""


class AuditReport(Struct):
    channel: str = ""
    variant: VariantReport | None = None
    """The one that judged. None for Fabric's rules."""
    first_block: int = 0
    last_block: int = 0
    first_hash: str = ""
    last_hash: str = ""
    """Of those two blocks' headers, in hex, to compare with another node's."""
    copies: list[CopyReport] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    snapshot: SnapshotReport | None = None
    """The one that it started from."""
    checked_links: int = 0
    """Files bootstrappingSnapshot.info that fit the first block beside them."""
    block_count: int = 0
    transaction_count: int = 0
    signed_blocks: int = 0
    """Blocks whose orderers' signatures were checked and are good."""
    unchecked_signatures: int = 0
    """Blocks after genesis that no readable configuration comes before, or only one that needs no signature."""
    checked_updates: int = 0
    """Config updates that were applied again, and found authorised."""
    unchecked_updates: list[str] = field(default_factory=list)
    """For each that could not be, a sentence that says why."""
    judged_blocks: int = 0
    compared_codes: int = 0
    compared_hashes: int = 0
    unchecked_hashes: int = 0
    """Commit hashes that cover a value, or a hash, which the blocks do not show."""
    counts: Counter[str] = field(default_factory=Counter)
    """Transactions for each code."""
    taken_as_recorded: Counter[str] = field(default_factory=Counter)
    """Transactions of which some check could not be made, by the reason."""
    database: Database | None = None
    """The peer's, if a code shows it."""
    assumed_leveldb: int = 0
    """Transactions that CouchDB would refuse, judged as on LevelDB since no code shows the database."""
    findings: list[Finding] = field(default_factory=list)
    """The first hundred, in block order."""
    finding_counts: Counter[str] = field(default_factory=Counter)
    unjudged: str | None = None
    """Why codes were not computed from some block on, if they were not."""
    state: StateReport | None = None
    """None if there was no state to compare with the blocks."""
    stores: list[StoreHeight] = field(default_factory=list)
    peers: list[PeerReport] = field(default_factory=list)
    """Empty unless the engine is sparse."""
    deferred_share: float | None = None
    """The transactions that some sparse peer deferred, out of all."""

    @property
    def goodput(self) -> float | None:
        """The share of the judged transactions that are valid."""
        return self.counts["VALID"] / self.counts.total() if self.counts else None

    @property
    def agrees(self) -> bool:
        """Whether every file was read, every block was checked and judged, and nothing was found."""
        unchecked = self.unread or self.unchecked_signatures or self.unchecked_updates or self.unjudged
        if self.state and self.state.unchecked:
            return False
        return not (self.findings or unchecked or self.taken_as_recorded or self.unchecked_hashes)

    def note_in_place(self, finding: Finding) -> None:
        """For one that is known only after those of later blocks."""
        self.finding_counts[finding.kind] += 1
        insort(self.findings, finding, key=lambda one: one.block)
        del self.findings[MAX_FINDINGS:]

    def note(self, finding: Finding) -> None:
        self.finding_counts[finding.kind] += 1
        if len(self.findings) < MAX_FINDINGS:
            self.findings.append(finding)
