"""Checks signatures ahead of the engine, in other processes.

A thread would wait for the interpreter's lock after every signature. This is only a head start: the engine
still checks every signature that was not found good here.
"""

import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from eovkit.forensics.processes import process_pool
from eovkit.forensics.reading import Record
from eovkit.ledger.transaction import Block, Signature, Transaction
from eovkit.wire.identity import ecdsa
from eovkit.wire.identity.membership import Member, Verified

_PROCESSES = min(max((os.cpu_count() or 1) - 1, 1), 3)
"""One for each core but the engine's."""
_DEPTH, _DEPTH_BYTES = 8, 2**23
"""How far it reads ahead."""
_LEAST_TRANSACTIONS = 20
"""A smaller block is not worth the round trip."""


def prechecked(records: Iterable[Record]) -> Generator[Record, None, None]:
    """The same records, in which the signatures that were found good are marked as `Verified`."""
    waiting = deque[tuple[Record, Asked | None]]()
    with closing(Checkers()) as checkers:
        for record in records:
            # While they are busy, this process does its share.
            busy = sum(not asked.answers.done() for _, asked in waiting if asked) >= 3 * _PROCESSES
            waiting.append((record, None if busy else ask(checkers, record)))
            while len(waiting) > _DEPTH or sum(size_of(one) for one, _ in waiting) > _DEPTH_BYTES:
                yield answered(*waiting.popleft())
        while waiting:
            yield answered(*waiting.popleft())


class Checkers:
    """A pool of processes, started when it is first needed. Once it has failed, nothing more is asked of it."""

    def __init__(self) -> None:
        self._pool: Executor | None = None
        self._has_failed = False

    def submit(self, checks: list[ecdsa.Check]) -> Future[list[bool]] | None:
        if not self._has_failed:
            try:
                self._pool = self._pool or process_pool(_PROCESSES)
                return self._pool.submit(ecdsa.which_hold, checks)
            # The system has no semaphores or processes to spare, a worker has died, or this one is a daemon.
            except (OSError, NotImplementedError, BrokenExecutor, AssertionError):
                self._has_failed = True
        return None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


class Asked(NamedTuple):
    signers: list[Member | None]
    """For each of a block's signatures. None, where nothing was asked."""
    answers: Future[list[bool]]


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
    return Asked(signers, answers) if (answers := checkers.submit(checks)) else None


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
