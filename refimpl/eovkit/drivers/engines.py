"""Drives a validator over a stream of blocks, and yields each block's outcome in order."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Literal, TypeAlias

from eovkit.drivers.seeded import run_scheduled
from eovkit.drivers.threaded import run_threaded
from eovkit.ledger.channel import ChannelConfig, Codec
from eovkit.ledger.state import CONFIG_KEY, StateStore
from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import BlockOutcome
from eovkit.validation.pipeline import DEFAULT_WINDOW, Pipeline
from eovkit.validation.rules import Credentials, check_signatures
from eovkit.validation.serial import SerialValidator

Engine: TypeAlias = Literal["serial", "pipelined"]

LOOKAHEAD = 6
"""The most blocks that a driver holds at once, which bounds its memory."""

_SIGNATURE_BATCH = 25


def validate(
    blocks: Iterable[Block],
    store: StateStore,
    codec: Codec,
    *,
    engine: Engine = "serial",
    seed: int | None = None,
    workers: int | None = None,
    window: int = DEFAULT_WINDOW,
) -> Generator[BlockOutcome, None, None]:
    """Validate and commit the blocks that follow the store's height.

    The pipelined engine runs on threads or, given a seed, on one repeatable schedule.
    """
    if engine not in ("serial", "pipelined"):
        raise ValueError(f"the engine is 'serial' or 'pipelined', not {engine!r}")
    if window < 1 or (workers is not None and workers < 1):
        raise ValueError("the window and the number of workers are at least 1")
    # Only signature checks run outside the interpreter's lock, so more threads would only queue for it.
    threads = workers or min(os.cpu_count() or 1, 4)
    if engine == "serial":
        return run_serial(SerialValidator(store, codec), blocks, threads)
    if seed is None:
        return run_threaded(Pipeline(store, codec, window), blocks, threads, LOOKAHEAD)
    return run_scheduled(Pipeline(store, codec, window), blocks, workers or 4, LOOKAHEAD, seed)


def run_serial(
    validator: SerialValidator, blocks: Iterable[Block], threads: int
) -> Generator[BlockOutcome, None, None]:
    """Signatures are checked on threads, some blocks ahead, but never past a config block."""
    checks: deque[list[Future[list[Credentials]]]] = deque()

    def commit_down_to(backlog: int) -> Iterable[BlockOutcome]:
        while len(checks) > backlog:
            yield validator.commit(chain.from_iterable(batch.result() for batch in checks.popleft()))

    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            validator.deliver(block)
            stored = validator.store.get(CONFIG_KEY).value
            config = validator.codec.config(stored) if stored else None
            transactions, size = block.transactions, _SIGNATURE_BATCH
            batches = [transactions[start : start + size] for start in range(0, len(transactions), size)]
            checks.append([pool.submit(check_batch, batch, config) for batch in batches])
            reconfigures = any(transaction.is_config for transaction in transactions)
            yield from commit_down_to(0 if reconfigures else LOOKAHEAD - 1)
        yield from commit_down_to(0)


def check_batch(transactions: Sequence[Transaction], config: ChannelConfig | None) -> list[Credentials]:
    return [check_signatures(transaction, config) for transaction in transactions]
