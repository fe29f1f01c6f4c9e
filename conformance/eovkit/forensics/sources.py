"""Opens whatever an operator has: block files, or the parts that an organisation's sparse peers hold together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from heapq import merge
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

from eovkit.forensics.reading import LedgerReader
from eovkit.ledger.errors import InputError
from eovkit.storage.part_store import PARTS, read_parts
from eovkit.wire.block_files import DamagedFile, choose_channel, find_ledger, nested, read_blocks
from eovkit.wire.blocks import RawBlock, record_of
from eovkit.wire.codec import FabricCodec
from eovkit.wire.parts import Incomplete, Part, joined

Progress: TypeAlias = Callable[[int, int], None]


def no_progress(done: int, total: int) -> None:
    """For a caller that shows none."""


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


class Source(NamedTuple):
    files: Sequence[Path]
    channel: str | None
    joined: JoinedBlocks

    def blocks(self) -> Iterator[RawBlock]:
        """Undecoded and unchecked, for a quick first look. It ends at any damage, which a reader then reports."""
        with suppress(DamagedFile):
            yield from (raw for file in self.files for raw in read_blocks(file))

    def damage_in(self, reader: LedgerReader) -> str | None:
        """The first flaw in what that reader has read so far."""
        return reader.first_problem or reader.damage or self.joined.problem or self.joined.lacking or None

    def reader(self, on_progress: Progress = no_progress) -> LedgerReader:
        """`on_progress` hears how many bytes have been read, out of how many."""
        done, total = 0, sum(file.stat().st_size for file in self.files if file.exists())

        def advance(size: int) -> None:
            nonlocal done
            done += size
            on_progress(done, total)

        return LedgerReader(self.files, FabricCodec(), advance, self.channel)


@contextmanager
def opened_ledger(ledger: Path | str, channel: str | None) -> Iterator[Source]:
    together = JoinedBlocks(sparse_folders(Path(ledger), channel))
    if not together.folders:
        yield Source(find_ledger(Path(ledger), channel), channel, together)
        return
    with TemporaryDirectory(prefix="eovkit-") as scratch:
        if not (file := copy_blocks(together, Path(scratch) / "joined")).stat().st_size:
            raise InputError(
                f"{ledger}: {together.problem or together.lacking or 'its sparse peers have no block'}"
            )
        yield Source([file], channel, together)


def copy_blocks(blocks: Iterable[RawBlock], path: Path) -> Path:
    with path.open("wb") as file:
        file.writelines(map(record_of, blocks))
    return path
