"""Decodes blocks and checks their signatures ahead of an engine, in a process for each core.

That is most of a validator's work, and needs no state. Threads would queue for the interpreter's lock.
It is only a head start: what no worker has decoded is decoded by the caller, and the rules still check every
signature that no worker found good. So the results are the same with workers, without them, and after one dies.
"""

import logging
import os
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from subprocess import DEVNULL, Popen
from threading import Lock, local
from typing import TypeVar
from weakref import WeakSet

from eovkit.drivers.variant import any_in_force
from eovkit.drivers.worker_process import Link, Question, ask
from eovkit.ledger.transaction import Block, Transaction
from eovkit.wire.blocks import RawBlock
from eovkit.wire.envelopes import decode_block

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

MOST_WORKERS = 16
"""One engine cannot keep up with more."""
WINDOW = 2**22 * min(max(CORES, 2), MOST_WORKERS)
"""How far to read ahead, by `weight_of`. On two cores that is about a thousand transactions."""
BACKLOG = 2**22
"""The workers start once this much waits at one time. Less is done sooner than they could start."""

_WEIGHT_OF_A_QUESTION = 2**20
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:];"
    "from eovkit.drivers.worker_process import serve; serve(int(sys.argv[1]))"
)

Item = TypeVar("Item")


def weight_of(raw: RawBlock) -> int:
    """About the memory that a block takes while it waits."""
    return sum(map(len, raw.envelopes + raw.metadata)) + 4096 * (len(raw.envelopes) + 1)


class Decoding:
    """A block that the workers may be busy with."""

    def __init__(self, raw: RawBlock, channel: str) -> None:
        self.raw, self.channel, self.weight = raw, channel, weight_of(raw)
        self.answers: list[Future[list[Transaction] | None]] = []

    def block(self) -> Block:
        """What `decode_block` gives. It waits for the workers, if they have been asked."""
        parts = [answer.result() for answer in self.answers]
        if not parts or None in parts or any_in_force():
            return decode_block(self.raw, self.channel)
        return Block(self.raw.number, tuple([one for part in parts for one in part or ()]))

    def abandon(self) -> None:
        """Spare the workers what they have not begun. Do not ask for the block after this."""
        for answer in self.answers:
            answer.cancel()


class Workers:
    """Any thread may use it. The processes end when it is closed, or with this process."""

    def __init__(self, count: int | None = None) -> None:
        count = count or min(CORES, MOST_WORKERS)
        # Each thread talks to one process, and starts it when it first has a question.
        self._threads, self._own = ThreadPoolExecutor(count, "worker"), local()
        self._lock, self._processes = Lock(), ExitStack()
        self._unasked = WeakSet[Decoding]()
        self._has_started, self._is_usable = False, count > 1

    def submit(self, raw: RawBlock, channel: str) -> Decoding:
        decoding = Decoding(raw, channel)
        # A variant's functions are in force in this process alone.
        if self._is_usable and raw.number and not any_in_force():
            with self._lock:
                self._unasked.add(decoding)
                if self._has_started or sum(one.weight for one in self._unasked) >= BACKLOG:
                    self._has_started = True
                    for one in sorted(self._unasked, key=lambda one: one.raw.number):
                        self._hand_out(one)
                    self._unasked.clear()
        return decoding

    def ahead(
        self, items: Iterable[Item], channel: str, blocks_of: Callable[[Item], list[RawBlock]]
    ) -> Iterator[tuple[Item, Decoding]]:
        """Each item with the decoding of its first block, read a `WINDOW` ahead. Errors wait their turn."""
        waiting, held, failure = deque[tuple[Item, Decoding, int]](), 0, None
        source = iter(items)
        while True:
            try:
                while not failure and (held < WINDOW or len(waiting) < 2):
                    first, *others = blocks_of(item := next(source))
                    decoding = self.submit(first, channel)
                    waiting.append((item, decoding, weight := decoding.weight + sum(map(weight_of, others))))
                    held += weight
            except Exception as error:
                failure = error
            if not waiting:
                break
            item, decoding, weight = waiting.popleft()
            held -= weight
            yield item, decoding
        if failure and not isinstance(failure, StopIteration):
            raise failure

    def close(self) -> None:
        with self._lock:
            self._is_usable = False
            self._processes.close()
        self._threads.shutdown()

    def _hand_out(self, decoding: Decoding) -> None:
        envelopes = decoding.raw.envelopes
        size = max(len(envelopes) * _WEIGHT_OF_A_QUESTION // decoding.weight, 1)
        questions = [(decoding.channel, envelopes[at : at + size]) for at in range(0, len(envelopes), size)]
        try:
            decoding.answers = [self._threads.submit(self._ask, question) for question in questions]
        except RuntimeError as error:  # the system has no thread to spare
            self._give_up(error)

    def _ask(self, question: Question) -> list[Transaction] | None:
        try:
            with self._lock:
                if not self._is_usable:
                    return None
                if not hasattr(self._own, "link"):
                    self._own.link = self._start_process()
            return ask(self._own.link, question)
        except Exception as error:
            self._give_up(error)
            return None

    def _start_process(self) -> Link:
        """A new Python: a fork would inherit other threads' locks, and `multiprocessing` runs the user's script.

        It imports nothing from the current folder, and in a session of its own it hears no Ctrl-C.
        """
        ours, theirs = socket.socketpair()
        self._processes.enter_context(ours)
        with theirs:
            command = [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), *filter(None, sys.path)]
            process = Popen(
                command,
                stdin=DEVNULL,
                stdout=DEVNULL,
                stderr=DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._processes.enter_context(process)
        self._processes.callback(process.kill)
        return Link(ours)

    def _give_up(self, error: Exception) -> None:
        was_usable, self._is_usable = self._is_usable, False
        if was_usable:
            logging.getLogger("eovkit").warning("A worker failed (%s). One process goes on, more slowly.", error)
