"""Where batches run: here, on local cores, or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Semaphore
from typing import Any, TypeVar

from eovkit.ledger.errors import ToolError
from eovkit.suite.adapter import RUNNING

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Workers:
    count: int
    submit: Callable[..., "Future[Any]"] | None = None

    def map(self, function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        """In order. An item starts only once a worker is free, so a caller who stops early waits for little."""
        if not self.submit:
            yield from map(function, items)
            return
        started: deque[Future[Answer]] = deque()
        free = Semaphore(self.count)
        for item in items:
            free.acquire()
            while started and started[0].done():
                yield started.popleft().result()
            started.append(self.submit(function, item))
            started[-1].add_done_callback(lambda _: free.release())
        while started:
            yield started.popleft().result()


@contextmanager
def workers_for(jobs: int, scheduler: str | None = None) -> Iterator[Workers]:
    if scheduler:
        yield from on_cluster(scheduler)
    elif jobs == 1:
        yield Workers(1)
    else:
        yield from on_cores(jobs)


def on_cores(jobs: int) -> Iterator[Workers]:
    """A fork would copy the locks of the caller's threads, so the workers are spawned."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), prepare_worker) as pool:
        try:
            yield Workers(jobs, pool.submit)
        except BrokenExecutor:
            raise ToolError("a worker process died, perhaps for lack of memory. Try fewer --jobs") from None
        finally:
            # Otherwise the pool would wait for batches whose results nobody wants.
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()


def prepare_worker() -> None:
    def stop(number: int, frame: object) -> None:
        for adapter in list(RUNNING):
            adapter.close(grace=0)
        os._exit(128 + number)

    # As in the command itself. By default, collecting takes over a third of the time of a large case.
    gc.set_threshold(50_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, stop)


def on_cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ToolError("--scheduler needs Dask. In eovkit's folder, run: pip install '.[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise ToolError(f"the Dask scheduler at {address} has no worker") from None
        try:
            yield Workers(sum(client.nthreads().values()), lambda *call: client.submit(*call, pure=False))
        except KilledWorker as error:
            raise ToolError(f"a worker of the Dask cluster died: {error}") from None
