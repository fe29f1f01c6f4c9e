"""A signal that something has changed, for tasks to wait on."""

import asyncio
from collections.abc import Callable


class Watch:
    def __init__(self) -> None:
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def notify_from_thread(self) -> None:
        self._loop.call_soon_threadsafe(self.notify)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether the condition came to hold in time."""
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return False
        return True
