"""Orderers with one wrong rule (WrongOrdering.tla)."""

from eovkit.drivers.variant import Variant
from eovkit.ordering.blocks import CutBlock, LogEntry, Message, Snapshot, StoredBlock
from eovkit.ordering.orderer import Orderer
from eovkit.storage.orderer_disk import MemoryDisk


class CommitByCounting(Orderer):
    """Any entry commits once a majority holds it."""

    def may_commit(self, index: int) -> bool:
        return True


class ForgottenVote(Orderer):
    """The vote does not survive a restart."""

    def restart(self) -> None:
        super().restart()
        self.log.vote = None
        self.log.save()


class OldDisk(Orderer):
    """At each restart, the disk is restored from a backup taken at genesis."""

    def restart(self) -> None:
        self.disk = MemoryDisk(self.disk.block(0).block)
        super().restart()


class EarlyCut(Orderer):
    """A new leader cuts at once, from its last stored block (FAB-13447)."""

    def may_cut(self) -> bool:
        return True


class CutPastConfig(Orderer):
    """A leader goes on cutting while a change of consenters is in flight."""

    def tip_after(self, block: CutBlock) -> CutBlock | None:
        return block


class BlockStoredTwice(Orderer):
    """A block is appended whatever its number."""

    def store(self, stored: StoredBlock) -> None:
        self.disk.append_block(stored)


class SnapshotBeforeBlocks(Orderer):
    """A snapshot is installed and acknowledged before its blocks are there."""

    def may_install(self, snapshot: Snapshot) -> bool:
        return True


class UncheckedPreviousTerm(Orderer):
    """A follower compares the index of the previous entry, but not its term."""

    def connects(self, append: Message) -> bool:
        return append.index <= self.log.last_index


class UnstoppedTimer(Orderer):
    """The timer is not stopped when the batch is cut."""

    def timer_runs(self) -> bool:
        return self.tip is not None


class NoFirstEntry(Orderer):
    """A new leader adds no entry, yet waits for the older ones to commit."""

    def first_entries(self) -> list[LogEntry]:
        return []


VARIANTS = {
    "commit-by-counting": Variant(orderer=CommitByCounting),
    "forgotten-vote": Variant(orderer=ForgottenVote),
    "early-cut": Variant(orderer=EarlyCut),
    "cut-past-config": Variant(orderer=CutPastConfig),
    "old-disk": Variant(orderer=OldDisk),
    "block-stored-twice": Variant(orderer=BlockStoredTwice),
    "snapshot-before-blocks": Variant(orderer=SnapshotBeforeBlocks),
    "unchecked-previous-term": Variant(orderer=UncheckedPreviousTerm),
    "unstopped-timer": Variant(orderer=UnstoppedTimer),
    "no-first-entry": Variant(orderer=NoFirstEntry),
}
