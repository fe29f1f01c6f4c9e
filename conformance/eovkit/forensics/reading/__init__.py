"""Reads whatever an operator has as one stream of decoded blocks. Every command that reads a ledger starts here.

`search` finds the files, by what `formats` makes of their first bytes. `copies` reads them side by side, and
`chain` checks each block's hashes and signatures. What is wrong with a block, in any copy, is in its `Record`.
Workers decode the blocks of a long ledger, and check their transactions' signatures, some way ahead.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

from eovkit.drivers.workers import Decoding, Workers
from eovkit.forensics.reading.chain import ChainChecker, Checked, Start
from eovkit.forensics.reading.copies import Copies, Copy, CopyReport, Damage
from eovkit.forensics.reading.search import Found, Unread, find_ledger
from eovkit.forensics.text import CODE_NAMES
from eovkit.ledger.errors import InputError
from eovkit.ledger.transaction import Block
from eovkit.wire.blocks import SIGNATURES_SLOT, RawBlock
from eovkit.wire.blocks.integrity import signature_problem
from eovkit.wire.codec import FabricCodec
from eovkit.wire.config import FabricConfig
from eovkit.wire.envelopes import decode_block

Progress: TypeAlias = Callable[[int, int], None]


def no_progress(done: int, total: int) -> None:
    """For a caller that shows none."""


@contextmanager
def opened_ledger(ledger: Path | str, channel: str | None = None) -> Iterator["Source"]:
    with TemporaryDirectory(prefix="eovkit-") as scratch, closing(Workers()) as workers:
        yield Source(find_ledger(Path(ledger), channel, Path(scratch)), workers)


class Source(NamedTuple):
    found: Found
    workers: Workers

    def blocks(self) -> Iterator[RawBlock]:
        """Undecoded and unchecked, for a quick first look. Damage is left for a reader to report."""
        return (copies[0].raw for copies in Copies(self.found, lambda size: None))

    def reader(self, on_progress: Progress = no_progress, start: Start | None = None) -> "LedgerReader":
        """`on_progress` hears how many bytes have been read, out of how many."""
        done, total = 0, sum(file.path.stat().st_size for file in self.found.files if not file.codes)

        def advance(size: int) -> None:
            nonlocal done
            done += size
            on_progress(done, total)

        return LedgerReader(Copies(self.found, advance), self.found.channel, self.workers, start)


class Record(NamedTuple):
    raw: RawBlock
    block: Block
    codes: bytes
    commit_hash: bytes
    problems: list[str]
    obstacle: str
    """Why no validator can go on to this block from those before it, if none can."""
    config: FabricConfig | None
    """What its orderers' signatures were checked by, if they were."""
    origin: str
    """Which file it is from, to end a message with. Empty while the ledger has only one copy."""


class Account(NamedTuple):
    """What is known of a ledger only once all of it has been read."""

    flaw: str | None
    """The first problem of a block, or else the first damage."""
    damage: list[Damage]
    unread: list[Unread]
    copies: list[CopyReport]
    has_rivals: bool
    """Whether a block has copies that differ, or stands after itself or a later one."""
    checked: Checked


class LedgerReader:
    """Loop over it for the records, and then call `finish` for what belongs to no one block."""

    def __init__(self, copies: Copies, channel: str, workers: Workers, start: Start | None) -> None:
        self.channel, self.codec, self.start = channel, FabricCodec(), start
        self._copies, self._chain = copies, ChainChecker(self.codec, start)
        self._first_problem, self._has_rivals = "", False
        self._records = self._read(workers)

    def __iter__(self) -> Iterator[Record]:
        """It goes on from where the last loop over it stopped."""
        return self._records

    def finish(self) -> Account:
        """Read whatever is left, so that no account is of part of a ledger."""
        deque(self, maxlen=0)
        found = self._copies.damage, self._copies.unread, self._copies.extents
        return Account(self._first_flaw(), *found, self._has_rivals, self._chain.checked)

    def _first_flaw(self) -> str | None:
        return self._first_problem or next((damage.message for damage in self._copies.damage), None)

    def _read(self, workers: Workers) -> Iterator[Record]:
        read = ((copies, len(self._copies.extents) > 1) for copies in self._copies)
        for (copies, has_many), first in workers.ahead(
            read, self.channel, lambda one: [copy.raw for copy in one[0]]
        ):
            yield self._record(copies, first, has_many)
        if self._chain.last_number is None:
            unread = (f"{one.file}: {one.reason}" for one in self._copies.unread)
            no_block = f"{self._copies.found.files[0].name}: holds no block"
            raise InputError(self._first_flaw() or next(unread, no_block))

    def _record(self, copies: list[Copy], first: Decoding, has_many_stretches: bool) -> Record:
        """Of copies that differ in what was ordered, it goes on with the soundest."""
        self._chain.arrive(copies[0].raw)
        is_uniform = all(ordered(copy.raw) == ordered(copies[0].raw) for copy in copies[1:])
        chosen = copies[0] if is_uniform else min(copies, key=lambda copy: len(self._flaws_of(copy.raw)))
        raw, last = chosen.raw, self._chain.last_number
        block, obstacle = first.block() if raw is first.raw else decode_block(raw, self.channel), ""
        if last is None and raw.number:
            obstacle = f"the ledger starts at block {raw.number}, after genesis, so the state before it is unknown"
        elif last is not None and chosen.starts_file and raw.number > last + 1:
            obstacle = f"no file holds block {last + 1}"
        elif last is not None and not self._chain.follows(raw):
            obstacle = "the blocks are out of order"
            self._has_rivals |= raw.number <= last
        elif not raw.envelopes:
            obstacle = "a block is empty"
        config = self._chain.config if self._chain.follows(raw) else None

        of_others = [problem for one in copies if one is not chosen for problem in self._compare(one, chosen)]
        of_records = [*self._chain.record_problems(raw, chosen.before)]
        problems = [*place_problems(chosen), *self._chain.check(raw, block), *of_records]
        origin = f" ({chosen.file})" if has_many_stretches else ""
        problems = [*(problem + origin for problem in problems), *of_others]
        if problems and not self._first_problem:
            self._first_problem = f"in block {raw.number}, {problems[0]}"
        recorded = raw.recorded_codes(), raw.recorded_commit_hash()
        return Record(raw, block, *recorded, problems, obstacle, config, origin)

    def _flaws_of(self, raw: RawBlock) -> list[str]:
        return self._chain.try_out(raw, decode_block(raw, self.channel))

    def _compare(self, other: Copy, chosen: Copy) -> list[str]:
        """What is wrong with a further copy. Orderers sign separately, so only its signatures may differ."""
        raw, config = other.raw, self._chain.config if self._chain.follows(other.raw) else None
        problems = [*place_problems(other), *self._chain.record_problems(raw, other.before)]
        if ordered(raw) != ordered(chosen.raw):
            self._has_rivals = True
            flaw = "".join(f": in the second, {flaw}" for flaw in self._flaws_of(raw)[:1])
            return [f"{chosen.file} and {other.file} hold different blocks{flaw}"]
        if config and config.policies and raw.slot(SIGNATURES_SLOT) != chosen.raw.slot(SIGNATURES_SLOT):
            problems += filter(None, [signature_problem(raw, config)])
        problems = [f"{problem} ({other.file})" for problem in problems]
        if difference := recorded_difference(chosen, other):
            self._has_rivals = True
            problems.append(difference)
        return problems


def ordered(raw: RawBlock) -> tuple[object, ...]:
    """All that the orderers fixed."""
    return raw.previous_hash, raw.data_hash, raw.envelopes


def place_problems(copy: Copy) -> Iterator[str]:
    if copy.before and copy.raw.number != copy.before.number + 1:
        yield f"it stands after block {copy.before.number}"


def recorded_difference(one: Copy, other: Copy) -> str:
    codes = one.raw.recorded_codes(), other.raw.recorded_codes()
    hashes = one.raw.recorded_commit_hash(), other.raw.recorded_commit_hash()
    if all(codes) and codes[0] != codes[1]:
        slot, pair = next((slot, pair) for slot, pair in enumerate(zip_longest(*codes)) if pair[0] != pair[1])
        first, second = ("nothing" if code is None else CODE_NAMES[code] for code in pair)
        records = f"{first} in {one.file}, and {second} in {other.file}"
        return f"transaction {one.raw.number}:{slot} is recorded as {records}"
    if all(hashes) and hashes[0] != hashes[1]:
        return f"{one.file} and {other.file} record different commit hashes"
    return ""
