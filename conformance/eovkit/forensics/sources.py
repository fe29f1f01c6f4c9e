"""Opens whatever an operator has as one ledger. Every command that reads a ledger starts here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

from eovkit.forensics.copies import Copies
from eovkit.forensics.finding import Found, find_ledger
from eovkit.forensics.reading import LedgerReader
from eovkit.wire.blocks import RawBlock

Progress: TypeAlias = Callable[[int, int], None]


def no_progress(done: int, total: int) -> None:
    """For a caller that shows none."""


class Source(NamedTuple):
    found: Found

    def blocks(self) -> Iterator[RawBlock]:
        """Undecoded and unchecked, for a quick first look. Damage is left for a reader to report."""
        return (copies[0].raw for copies in Copies(self.found, lambda size: None))

    def reader(self, on_progress: Progress = no_progress) -> LedgerReader:
        """`on_progress` hears how many bytes have been read, out of how many."""
        done, total = 0, sum(file.path.stat().st_size for file in self.found.files if not file.codes)

        def advance(size: int) -> None:
            nonlocal done
            done += size
            on_progress(done, total)

        return LedgerReader(Copies(self.found, advance), self.found.channel)


@contextmanager
def opened_ledger(ledger: Path | str, channel: str | None = None) -> Iterator[Source]:
    with TemporaryDirectory(prefix="eovkit-") as scratch:
        yield Source(find_ledger(Path(ledger), channel, Path(scratch)))
