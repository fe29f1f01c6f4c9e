"""An orderer's durable state: in a folder, or in memory for models."""

from pathlib import Path

import msgspec

from eovkit.ledger.errors import InputError
from eovkit.ordering.blocks import Change, CutBlock, StoredBlock
from eovkit.storage.block_store import BlockStore
from eovkit.storage.files import DurableFiles, RecordFile
from eovkit.wire.blocks import RawBlock
from eovkit.wire.identity.signing import SigningIdentity
from eovkit.wire.ordering import BEFORE_GENESIS, signed_block, stored_block

MAGIC = b"eovkit raft log 1\n"


class FolderDisk:
    """Holds `raft.log` and Fabric's block files, so `eovkit audit` reads the folder as it is."""

    def __init__(
        self, folder: Path, genesis: RawBlock, signer: SigningIdentity, files: DurableFiles | None = None
    ) -> None:
        files = files or DurableFiles()
        folder.mkdir(parents=True, exist_ok=True)
        self.signer, self.lineage = signer, BEFORE_GENESIS
        self._log = RaftLogFile(folder / "raft.log", files)
        self._blocks = BlockStore(folder, files, self._trace_lineage)
        if not self._blocks:
            self._trace_lineage(genesis)
            self._blocks.append(genesis)
        elif self._blocks[0].header_hash() != genesis.header_hash():
            raise InputError(f"{folder}: holds a chain with another genesis block")
        if self.last_number and not self._log.path.exists():
            raise InputError(
                f"{self._log.path}: is missing. Without its votes and entries, this node could fork the chain."
            )

    def _trace_lineage(self, raw: RawBlock) -> None:
        if len(raw.envelopes) == 1:  # as every config block has
            self.lineage = self.lineage.after(stored_block(raw).block)

    def changes(self) -> list[Change]:
        return self._log.read()

    def save(self, change: Change) -> None:
        self._log.write(change)

    @property
    def last_number(self) -> int:
        return len(self._blocks) - 1

    def block(self, number: int) -> StoredBlock:
        return stored_block(self._blocks[number])

    def signed_block(self, number: int) -> RawBlock:
        """The block as this orderer serves it, whole or through `filter_block`."""
        return self._blocks[number]

    def append_block(self, stored: StoredBlock) -> None:
        lineage = self.lineage.after(stored.block)
        self._blocks.append(signed_block(stored, lineage, self.signer))
        self.lineage = lineage


class RaftLogFile:
    """Raft's write-ahead log. Format 1 is a RecordFile whose records are each a Change in MessagePack."""

    def __init__(self, path: Path, files: DurableFiles) -> None:
        self.path, self.files = path, files

    def read(self) -> list[Change]:
        """Open the file, which must come before any write."""
        self._records = records = RecordFile(self.path, MAGIC, "an eovkit Raft log of format 1", self.files)
        return [msgspec.msgpack.decode(records[index], type=Change) for index in range(len(records))]

    def write(self, change: Change) -> None:
        body = msgspec.msgpack.encode(change)
        if change.snapshot:
            self._records.start_over(body)
        else:
            self._records.append(body)


class MemoryDisk:
    def __init__(self, genesis: CutBlock) -> None:
        self.saved: list[Change] = []
        self.blocks = [StoredBlock(genesis, 0)]

    def changes(self) -> list[Change]:
        return self.saved

    def save(self, change: Change) -> None:
        if change.snapshot:
            self.saved.clear()
        self.saved.append(change)

    @property
    def last_number(self) -> int:
        return len(self.blocks) - 1

    def block(self, number: int) -> StoredBlock:
        return self.blocks[number]

    def append_block(self, stored: StoredBlock) -> None:
        self.blocks.append(stored)
