"""Checks signatures ahead of the engine, in other processes.

A thread would wait for the interpreter's lock after every signature. This is only a head start: the engine
still checks every signature that was not found good here.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from threading import local
from typing import NamedTuple

from msgspec.structs import replace

from eovkit.forensics.reading import Record
from eovkit.ledger.transaction import Block, Signature, Transaction
from eovkit.wire.identity import ecdsa
from eovkit.wire.identity.membership import Member, Verified

_DEPTH, _DEPTH_BYTES = 8, 2**23
"""How far it reads ahead."""
_LEAST_TRANSACTIONS = 20
"""A smaller block is not worth the round trip."""


class Checkers:
    """A process for each core but one, started when it is first needed."""

    def __init__(self) -> None:
        self.count = min(max((os.cpu_count() or 1) - 1, 1), 3)
        self._processes, self._own = ExitStack(), local()
        self._threads = ThreadPoolExecutor(self.count)

    def submit(self, checks: list[ecdsa.Check]) -> Future[list[bool]]:
        return self._threads.submit(self._ask, checks)

    def _ask(self, checks: list[ecdsa.Check]) -> list[bool]:
        if not hasattr(self._own, "process"):
            command, pipe = [sys.executable, "-P", "-m", ecdsa.__name__], subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            self._own.process = self._processes.enter_context(process)
        try:
            self._own.process.stdin.write(pickle.dumps(checks))
            self._own.process.stdin.flush()
            return list(pickle.load(self._own.process.stdout))
        except Exception:
            # It is out of step, and would block once its output is full. Later questions now fail at once.
            self._own.process.kill()
            self._own.process.stdout.close()
            raise

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        with suppress(BrokenPipeError):
            self._processes.close()


class Asked(NamedTuple):
    signers: list[Member | None]
    """For each of a block's signatures. None, where nothing was asked."""
    answers: Future[list[bool]]


def prechecked(records: Iterable[Record]) -> Generator[Record, None, None]:
    waiting = deque[tuple[Record, Asked | None]]()
    with closing(Checkers()) as checkers:
        for record in records:
            # While they are busy, this process does its share.
            busy = sum(not asked.answers.done() for _, asked in waiting if asked) >= 3 * checkers.count
            waiting.append((record, None if busy else ask(checkers, record)))
            while len(waiting) > _DEPTH or sum(size_of(one) for one, _ in waiting) > _DEPTH_BYTES:
                yield answered(*waiting.popleft())
        while waiting:
            yield answered(*waiting.popleft())


def size_of(record: Record) -> int:
    return sum(map(len, record.raw.envelopes))


def signatures_of(transaction: Transaction) -> tuple[Signature, ...]:
    return (transaction.creator, *transaction.endorsements) if transaction.creator else ()


def ask(checkers: Checkers, record: Record) -> Asked | None:
    if not record.config or len(record.block.transactions) < _LEAST_TRANSACTIONS:
        return None
    signers, checks = list[Member | None](), []
    for transaction in record.block.transactions:
        for signed in signatures_of(transaction):
            signer = record.config.identify(signed.signer)
            if isinstance(signer, Member) and (check := signer.as_check(signed.message, signed.signature)):
                signers.append(signer)
                checks.append(check)
            else:
                signers.append(None)
    return Asked(signers, checkers.submit(checks))


def answered(record: Record, asked: Asked | None) -> Record:
    if not asked or asked.answers.exception():
        return record
    signers, answers = iter(asked.signers), iter(asked.answers.result())

    def marked(signed: Signature) -> Signature:
        if (signer := next(signers)) and next(answers):
            return Signature(signed.signer, signed.message, Verified.by(signer, signed.signature))
        return signed

    transactions = [
        replace(one, creator=marked(one.creator), endorsements=tuple(map(marked, one.endorsements)))
        if one.creator
        else one
        for one in record.block.transactions
    ]
    return record._replace(block=Block(record.block.number, tuple(transactions)))
