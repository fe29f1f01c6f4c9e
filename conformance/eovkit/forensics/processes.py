"""The standard process pool, made safe to start from anyone's program. Every worker loads this small module.

A forked worker would inherit the locks of other threads. A spawned one runs the user's script again, imports
from the current folder, prints a traceback on Ctrl-C, and outlives a parent that is killed. These do none of that.
"""

import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import parent_process
from multiprocessing.context import SpawnContext, SpawnProcess
from threading import RLock, Thread
from types import ModuleType

_STARTING = RLock()


def process_pool(workers: int) -> ProcessPoolExecutor:
    """Its tasks must be functions of a module that can be imported, and not of `__main__`."""
    with bare_start():  # a pool also starts a process that tracks its semaphores
        return ProcessPoolExecutor(workers, Context())


class Worker(SpawnProcess):
    def start(self) -> None:
        with bare_start():
            super().start()

    def run(self) -> None:
        Thread(target=exit_with_parent, daemon=True).start()
        super().run()


class Context(SpawnContext):
    Process = Worker


@contextmanager
def bare_start() -> Iterator[None]:
    """A Python that starts meanwhile learns of no main script, ignores the current folder, and hears no Ctrl-C."""
    with _STARTING, ExitStack() as undo:
        undo.callback(sys.modules.update, __main__=sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        if "PYTHONSAFEPATH" not in os.environ:
            os.environ["PYTHONSAFEPATH"] = "1"
            undo.callback(os.environ.pop, "PYTHONSAFEPATH")
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
        yield


def exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
