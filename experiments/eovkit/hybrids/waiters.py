"""The clients that wait at a node for their transactions."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock

from eovkit.hybrids.values import Status

MAX_SECONDS = 60


class Waiters:
    def __init__(self, stored: Callable[[str], Status | None]) -> None:
        self._stored, self._lock = stored, Lock()
        self._waiting: dict[str, list[SimpleQueue[Status]]] = {}

    def query(self, tx_id: str, seconds: float) -> Status:
        """It is PENDING if the node has not decided it within that time, or has never heard of it."""
        # Waiting starts before the look-up, or a commit between the two would be missed.
        with self._lock:
            self._waiting.setdefault(tx_id, []).append(inbox := SimpleQueue[Status]())
        try:
            with suppress(Empty):
                return self._stored(tx_id) or inbox.get(timeout=min(max(seconds, 0), MAX_SECONDS))
            return Status(tx_id)
        finally:
            with self._lock:
                self._waiting[tx_id].remove(inbox)
                if not self._waiting[tx_id]:
                    del self._waiting[tx_id]

    def announce(self, statuses: Iterable[Status]) -> None:
        """Call it once they are stored."""
        with self._lock:
            for status in statuses:
                for inbox in self._waiting.get(status.id, ()):
                    inbox.put(status)
