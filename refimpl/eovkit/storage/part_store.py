"""A sparse peer's chain: the blocks as it received them and, beside those, its late codes.

Format 1 is two RecordFiles. `parts` starts with the Tip that the peer began
from, and then has each block's message. `codes` has a record for each wholly decided block: the
number of its slots, and the code of each that this peer judged. Both are MessagePack.
"""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path

from msgspec import msgpack

from eovkit.ledger.errors import InputError
from eovkit.sparse.blocks import Tip
from eovkit.storage.files import DurableFiles, RecordFile, read_records
from eovkit.wire.sparse_blocks import Part, open_block_message, part_of
from eovkit.wire.verifier import bare_block

PARTS, CODES = "parts", "codes"
FORMATS = {
    PARTS: (b"eovkit sparse parts 1\n", "a sparse peer's blocks of format 1"),
    CODES: (b"eovkit sparse codes 1\n", "a sparse peer's codes of format 1"),
}
_codes = msgpack.Decoder(tuple[dict[int, int], int]).decode


class PartStore:
    def __init__(self, folder: Path) -> None:
        self._parts, self._codes = (RecordFile(folder / name, *FORMATS[name], DurableFiles()) for name in FORMATS)
        self.start = msgpack.decode(self._parts[0], type=Tip) if len(self._parts) else Tip(0, b"")

    def begin_at(self, start: Tip) -> None:
        self._codes.keep(0)
        self._parts.start_over(msgpack.encode(start))
        self.start = start

    @property
    def height(self) -> int:
        return self.start.height + max(len(self._parts) - 1, 0)

    @property
    def settled(self) -> int:
        """The height up to which it has the codes."""
        return self.start.height + len(self._codes)

    def append(self, message: bytes) -> None:
        self._parts.append(message)

    def drop_from(self, number: int) -> None:
        self._parts.keep(number - self.start.height + 1)

    def settle(self, codes: Mapping[int, int], size: int) -> None:
        self._codes.append(msgpack.encode((codes, size)))

    def tip_at(self, height: int) -> Tip:
        if height == self.start.height:
            return self.start
        header, _, _ = open_block_message(self._parts[height - self.start.height])
        return Tip(height, bare_block(header, b"").header_hash())

    def __getitem__(self, number: int) -> Part:
        index = number - self.start.height
        return part_of(self._parts[index + 1], *_codes(self._codes[index]))


def read_parts(parts: Path, codes: Path) -> Iterator[Part | None]:
    """A peer's blocks from its two files, which are only read. None stands for one that is not wholly decided."""
    messages, records = read_records(parts, *FORMATS[PARTS]), read_records(codes, *FORMATS[CODES])
    next(messages, None)
    for message, record in zip_longest(messages, records):
        if message is None:
            raise InputError(f"{parts}: ends before the last block that {codes} has codes for")
        yield None if record is None else part_of(message, *_codes(record))
