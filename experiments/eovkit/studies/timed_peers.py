"""Live sparse peers that time their own steps, and print them to their logs after each write."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from threading import Thread

import msgspec

from eovkit.areas.commit.variants import Blocking
from eovkit.drivers.variant import Variant
from eovkit.ledger.channel import Codec
from eovkit.sparse.filters import Excerpt
from eovkit.sparse.peer import Batch, PeerDisk, SparsePeer
from eovkit.sparse.votes import Ballot
from eovkit.validation.pipeline import DEFAULT_WINDOW, Job

PAUSE_SECONDS = 0.02
"""A thread that wakes this late has met a pause. Python alone lets a thread wait for 5 ms at a time."""
_BEAT_SECONDS, _MARK = 0.002, b"timed "


class Write(msgspec.Struct):
    """One commit, and what the peer has done since the last."""

    ended: float
    """By the machine's monotonic clock."""
    busy: float
    """The seconds that it spent in judging and in writing."""
    waits: list[float]
    """For each transaction that it stores, the seconds since it took the block in."""
    deferred: int
    pauses: list[float]


class TimedPeer(SparsePeer):
    def __init__(self, disk: PeerDisk, codec: Codec, window: int = DEFAULT_WINDOW) -> None:
        self.spent, self.pauses, self.opened = list[float](), list[float](), dict[int, float]()
        super().__init__(disk, codec, window)
        Thread(target=self.watch_for_pauses, daemon=True).start()

    def watch_for_pauses(self) -> None:
        while True:
            due = time.monotonic() + _BEAT_SECONDS
            time.sleep(_BEAT_SECONDS)
            if (late := time.monotonic() - due) >= PAUSE_SECONDS:
                self.pauses.append(late)

    def open(self, excerpt: Excerpt) -> None:
        self.opened[excerpt.number] = time.monotonic()
        super().open(excerpt)

    def examine(self, job: Job) -> Ballot:
        started, ballot = time.monotonic(), super().examine(job)
        self.spent.append(time.monotonic() - started)
        return ballot

    def flush(self, height: int, block: Excerpt | None) -> Batch:
        started, batch, ended = time.monotonic(), super().flush(height, block), time.monotonic()
        (spent, self.spent), (pauses, self.pauses) = (self.spent, []), (self.pauses, [])
        waits = [ended - self.opened[position.block] for position in batch.outcomes]
        write = Write(ended, sum(spent) + ended - started, waits, len(block.transactions) if block else 0, pauses)
        sys.stderr.buffer.write(_MARK + msgspec.json.encode(write) + b"\n")
        sys.stderr.buffer.flush()
        return batch


class TimedBlocking(TimedPeer, Blocking):
    pass


DEFERRING, BLOCKING = Variant(sparse_peer=TimedPeer), Variant(sparse_peer=TimedBlocking)


def writes_in(log: Path, start: float, end: float) -> Iterator[Write]:
    for line in log.read_bytes().split(b"\n")[:-1]:
        if (
            line.startswith(_MARK)
            and start <= (write := msgspec.json.decode(line[len(_MARK) :], type=Write)).ended < end
        ):
            yield write
