"""Ledgers that are not in block files: a running peer's, and that of an organisation's sparse peers together."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from pathlib import Path

from eovkit.ledger.errors import InputError
from eovkit.storage.part_store import PARTS, read_parts
from eovkit.wire.block_files import choose_channel, nested
from eovkit.wire.blocks import RawBlock, record_of
from eovkit.wire.parts import Incomplete, Part, joined


def sparse_folders(path: Path, channel: str | None) -> list[Path]:
    """One channel's folder of each sparse peer under a path."""
    if not path.is_dir():
        return []
    folders = sorted(file.parent for file in nested(path, PARTS, 0) if file.with_name("codes").is_file())
    name = folders and choose_channel(path, {folder.resolve().name for folder in folders}, channel)
    return [folder for folder in folders if folder.resolve().name == name]


class JoinedBlocks:
    """The blocks that the peers have wholly decided between them."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = folders
        self.lacking = ""
        """Why it stopped short of the peers' last block, if it did."""
        self.problem = ""
        """Where the peers disagree, or a file is damaged."""

    def __iter__(self) -> Iterator[RawBlock]:
        """It ends quietly where a peer that is needed is merely behind."""
        holders, present = 0, list[Part]()
        try:
            parts = merge(*map(read_parts, self.folders), key=lambda part: part.header.number)
            for _, group in groupby(parts, lambda part: part.header.number):
                yield joined(present := list(group))
                holders = max(holders, len(present))
        except Incomplete as error:
            self.lacking = (
                "" if len(present) < holders else f"{error}. Name a folder with all of an organisation's peers"
            )
        except (InputError, ValueError) as error:
            self.problem = str(error)


def copy_blocks(blocks: Iterable[RawBlock], path: Path) -> Path:
    with path.open("wb") as file:
        file.writelines(map(record_of, blocks))
    return path
