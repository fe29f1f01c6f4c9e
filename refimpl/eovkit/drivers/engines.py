"""`validate` runs any engine, and any variant of it, over a stream of blocks. The serial runs are here too.

The core's validators only offer steps. A driver decides which step comes next, and on which thread.
"""

import os
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Literal, TypeAlias, get_args

from eovkit.drivers.seeded import run_scheduled
from eovkit.drivers.sparse import SparsePeers, run_sparse
from eovkit.drivers.threaded import are_prechecked, run_threaded
from eovkit.drivers.variant import REFERENCE, Variant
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

_SEEDED_WORKERS, _SIGNATURE_BATCH = 4, 25


def validate(
    blocks: Iterable[Block],
    store: StateStore | None,
    codec: Codec,
    engine: Engine | SparsePeers = "serial",
    variant: Variant = REFERENCE,
    *,
    seed: int | None = None,
    workers: int | None = None,
    window: int = DEFAULT_WINDOW,
    lookahead: int = LOOKAHEAD,
) -> Generator[BlockOutcome, None, None]:
    """Validate and commit the blocks that follow the store's height, and yield each one's outcome in order.

    Every engine gives the same outcomes, unless the variant is wrong. Given a seed, it runs on the caller's
    thread, in one repeatable order of steps. Sparse peers always do. They keep the state on their own disks,
    so they alone need no store, and give one the sum of their states.

    The variant's functions are in force, for the whole process, until the generator ends or is closed.
    """
    if min(window, lookahead) < 1 or (workers is not None and workers < 1):
        raise ValueError("the window, the look-ahead and the number of workers are at least 1")
    with variant.in_force():
        if isinstance(engine, SparsePeers):
            start = partial(variant.sparse_peer, codec=codec, window=window)
            yield from run_sparse(engine, start, blocks, store, workers or _SEEDED_WORKERS, lookahead, seed or 0)
        elif store is None:
            raise ValueError(f"the {engine} engine needs a store")
        else:
            yield from run(validator_for(store, codec, engine, variant, window), blocks, workers, lookahead, seed)


def validator_for(
    store: StateStore, codec: Codec, engine: Engine, variant: Variant, window: int
) -> SerialValidator | Pipeline:
    """The first half of `validate`. A live peer keeps one validator, and runs it on each burst of blocks."""
    if engine not in get_args(Engine):
        raise ValueError(f"the engine is 'serial' or 'pipelined', not {engine!r}")
    return variant.serial(store, codec) if engine == "serial" else variant.pipeline(store, codec, window)


def run(
    validator: SerialValidator | Pipeline,
    blocks: Iterable[Block],
    workers: int | None,
    lookahead: int = LOOKAHEAD,
    seed: int | None = None,
) -> Generator[BlockOutcome, None, None]:
    """The second half of `validate`."""
    # Only signature checks run outside the interpreter's lock, so more threads would only queue for it.
    threads = workers or min(os.cpu_count() or 1, 4)
    if isinstance(validator, Pipeline):
        if seed is None:
            return run_threaded(validator, blocks, threads, lookahead)
        return run_scheduled(validator, blocks, workers or _SEEDED_WORKERS, lookahead, seed)
    if seed is None and lookahead > 1:
        return run_serial_on_threads(validator, blocks, threads, lookahead)
    return run_serial(validator, blocks, lookahead)


def run_serial(
    validator: SerialValidator, blocks: Iterable[Block], lookahead: int
) -> Generator[BlockOutcome, None, None]:
    delivered = 0
    for delivered, block in enumerate(blocks, 1):
        validator.deliver(block)
        if delivered >= lookahead:
            yield validator.commit()
    for _ in range(min(delivered, lookahead - 1)):
        yield validator.commit()


def run_serial_on_threads(
    validator: SerialValidator, blocks: Iterable[Block], threads: int, lookahead: int
) -> Generator[BlockOutcome, None, None]:
    """Signatures are checked on threads, some blocks ahead, but never past a config block."""
    checks: deque[list[Future[list[Credentials]]]] = deque()

    def commit_down_to(backlog: int) -> Iterable[BlockOutcome]:
        while len(checks) > backlog:
            yield validator.commit(chain.from_iterable(batch.result() for batch in checks.popleft()))

    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            validator.deliver(block)
            if are_prechecked(block.transactions):
                yield from commit_down_to(0)
                yield validator.commit()
                continue
            stored = validator.store.get(CONFIG_KEY).value
            config = validator.codec.config(stored) if stored else None
            transactions, size = block.transactions, _SIGNATURE_BATCH
            batches = [transactions[start : start + size] for start in range(0, len(transactions), size)]
            checks.append([pool.submit(check_batch, batch, config) for batch in batches])
            reconfigures = any(transaction.is_config for transaction in transactions)
            yield from commit_down_to(0 if reconfigures else lookahead - 1)
        yield from commit_down_to(0)


def check_batch(transactions: Sequence[Transaction], config: ChannelConfig | None) -> list[Credentials]:
    return [check_signatures(transaction, config) for transaction in transactions]
