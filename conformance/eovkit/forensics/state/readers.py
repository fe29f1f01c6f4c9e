"""Finds who last wrote each key that differs, and who read it afterwards.

This reads the ledger a second time, so a sound peer costs nothing here.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from eovkit.forensics.state.report import Access, Difference
from eovkit.forensics.text import CODE_NAMES
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import RangeSummary, Read, Transaction
from eovkit.wire.blocks import RawBlock
from eovkit.wire.envelopes import decode_block

MAX_READERS = 100


class Wanted(NamedTuple):
    key: Key
    written: Position | None
    difference: Difference


def add_accesses(wanted: Sequence[Wanted], blocks: Iterable[RawBlock], channel: str) -> None:
    by_key, by_writer = defaultdict[Key, list[Wanted]](list), defaultdict[Position | None, list[Difference]](list)
    for one in wanted:
        by_key[one.key].append(one)
        by_writer[one.written].append(one.difference)
    keys, due = sorted(by_key), min(one.written.block if one.written else 0 for one in wanted)
    for raw in blocks:
        if raw.number < due:
            continue
        due, codes = raw.number + 1, raw.recorded_codes()
        for slot, transaction in enumerate(decode_block(raw, channel).transactions):
            position, code = Position(raw.number, slot), CODE_NAMES[codes[slot]] if slot < len(codes) else None
            for difference in by_writer.get(position, ()):
                if difference.last_writer:
                    difference.last_writer = replace(difference.last_writer, tx_id=transaction.tx_id)
            for key, (how, saw) in dict(reads_among(keys, transaction)).items():
                for _, written, difference in by_key[key]:
                    if written is None or position > written:
                        difference.reader_count += 1
                        if len(difference.readers) < MAX_READERS:
                            access = Access(str(position), transaction.tx_id, code, how, saw and str(saw))
                            difference.readers.append(access)


def reads_among(
    keys: Sequence[Key], transaction: Transaction
) -> Iterator[tuple[Key, tuple[Literal["read", "scanned"], Position | None]]]:
    """A range counts whether or not it found the key, since a missing key misleads it too."""
    for read in transaction.reads:
        if isinstance(read, Read):
            if (index := bisect_left(keys, read.key)) < len(keys) and keys[index] == read.key:
                yield read.key, ("read", read.version)
        elif covered := keys[bisect_left(keys, read.keys.start) : bisect_left(keys, read.keys.end)]:
            seen = {} if isinstance(read.results, RangeSummary) else {one.key: one.version for one in read.results}
            yield from ((key, ("scanned", seen.get(key))) for key in covered)
