"""Stops a contract that has run out of time, by an exception in its thread.

Only the contract's own code may be broken off. The peer's code, which it calls, holds locks and shared caches.
"""

import asyncio
import ctypes
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

RUNNING, ABANDONED = 16, 240
"""Threads: for calls under way, and for overdue ones that sleep or catch every exception."""
_REPEAT_SECONDS = 0.1

Result = TypeVar("Result")

_this_thread = threading.local()


class Overdue(BaseException):
    """Not an Exception, so that a contract's `except Exception` lets it through."""


class _Run:
    def __init__(self) -> None:
        self._lock, self._thread = threading.Lock(), 0
        self._exposed = self._overdue = False
        self.wake: Callable[[], object] | None = None

    def perform(self, work: Callable[[], Result]) -> Result:
        self._thread, _this_thread.run = threading.get_ident(), self
        return work()

    def require_time(self) -> None:
        if self._overdue:
            raise Overdue

    @contextmanager
    def section(self, exposed: bool) -> Iterator[None]:
        self.require_time()
        before = self._exposed
        try:
            with self._lock:
                self._exposed = exposed
            yield
        finally:
            with self._lock:
                self._exposed = before

    def interrupt(self) -> None:
        with self._lock:
            self._overdue = True
            if wake := self.wake:
                wake()
            if self._exposed:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), ctypes.py_object(Overdue))


def interruptible(exposed: bool) -> AbstractContextManager[None]:
    """Marks a contract's code (True), or the peer's within it (False). In any other thread it does nothing."""
    run: _Run | None = getattr(_this_thread, "run", None)
    return run.section(exposed) if run else nullcontext()


@contextmanager
def woken_by(wake: Callable[[], object]) -> Iterator[None]:
    """Around a wait in a contract's thread. If the time runs out, the event loop calls this to end the wait."""
    run: _Run = _this_thread.run
    with run.section(exposed=False):
        outer, run.wake = run.wake, wake
        try:
            yield
        finally:
            run.wake = outer
            run.require_time()


class ContractThreads:
    def __init__(self) -> None:
        self._pool, self._free = ThreadPoolExecutor(RUNNING + ABANDONED), asyncio.Semaphore(RUNNING)

    async def run(self, work: Callable[[], Result]) -> Result:
        """If this is cancelled, as by a deadline, the work is interrupted until it ends."""
        run = _Run()

        def stop() -> None:
            if not (future.done() or future.cancel()):
                run.interrupt()
                asyncio.get_running_loop().call_later(_REPEAT_SECONDS, stop)

        async with self._free:
            future = self._pool.submit(run.perform, work)
            try:
                return await asyncio.wrap_future(future)
            finally:
                stop()
