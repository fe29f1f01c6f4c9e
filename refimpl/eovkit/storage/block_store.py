"""A chain of blocks on disk, in Fabric's own block files."""

from collections.abc import Callable
from pathlib import Path

from eovkit.ledger.errors import InputError
from eovkit.storage.files import DurableFiles
from eovkit.wire.blocks import RawBlock, record_of
from eovkit.wire.blocks.files import CutOffFile, DamagedFile, read_blocks, read_record
from eovkit.wire.blocks.integrity import data_hash_problem, sparse_after
from eovkit.wire.protobuf import varint

MAX_FILE_BYTES = 64 * 2**20


class BlockStore:
    def __init__(self, folder: Path, files: DurableFiles, on_block: Callable[[RawBlock], None]) -> None:
        """Check the whole chain, and show each block to `on_block`. A last block that is cut off is dropped."""
        self.folder, self.files = folder, files
        self._places: list[tuple[int, int]] = []
        self._file_number = self._end = 0
        last_hash, sparse, paths = b"", False, sorted(folder.glob("blockfile_" + "[0-9]" * 6))
        for self._file_number, path in enumerate(paths):
            self._end = 0
            if path != self._path(self._file_number):
                raise InputError(f"{self._path(self._file_number)}: is missing")
            try:
                sizes: list[int] = []
                for block in read_blocks(path, sizes.append):
                    in_place = (block.number, block.previous_hash) == (len(self), last_hash)
                    if not in_place or data_hash_problem(block, sparse):
                        raise InputError(f"{path}: at byte {self._end}: block {len(self)} is damaged")
                    on_block(block)
                    last_hash, sparse = block.header_hash(), sparse_after(block.number, block.envelopes, sparse)
                    self._note(sizes.pop())
            except DamagedFile as error:
                if path != paths[-1] or not self._is_torn(path, last_hash, isinstance(error, CutOffFile)):
                    raise
        if paths:
            files.truncate(paths[-1], self._end)

    def _is_torn(self, path: Path, last_hash: bytes, ends_too_soon: bool) -> bool:
        """Whether all that follows the last good block is the start of the next one, or zeros.

        A damaged length also makes a file seem to end too soon, but then the header is out of place.
        """
        tail = path.read_bytes()[self._end :]
        after_length = tail.lstrip(bytes(range(0x80, 0x100)))[1:]
        number, parent = varint(len(self)) + b"\x20", varint(len(last_hash)) + last_hash
        in_place = number.startswith(after_length[: len(number)]) and parent.startswith(
            after_length[len(number) + 32 :][: len(parent)]
        )
        return not any(tail) or (ends_too_soon and in_place)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> RawBlock:
        file_number, offset = self._places[number]
        with self._path(file_number).open("rb") as file:
            file.seek(offset)
            return read_record(file.read(1), file)[0]

    def append(self, block: RawBlock) -> None:
        record = record_of(block)
        if self._end and self._end + len(record) > MAX_FILE_BYTES:
            self._file_number, self._end = self._file_number + 1, 0
        self.files.append(self._path(self._file_number), record)
        self._note(len(record))

    def _note(self, size: int) -> None:
        self._places.append((self._file_number, self._end))
        self._end += size

    def _path(self, file_number: int) -> Path:
        return self.folder / f"blockfile_{file_number:06}"
