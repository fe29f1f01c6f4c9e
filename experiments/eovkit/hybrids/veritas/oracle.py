"""The timestamp oracle: `python -m eovkit.hybrids.veritas.oracle PORT LOG`."""

import os
import sys
from pathlib import Path
from threading import Lock

from eovkit.hybrids.rpc import server_of

LEASE = 10_000


class Oracle:
    """Before it hands out a timestamp, its log has a bound above it. After a crash it goes on from that bound."""

    def __init__(self, log: Path) -> None:
        self._log, self._lock = log, Lock()
        # A torn line is a prefix of a bound that was never used, and so is harmless.
        self._last = self._bound = max(map(int, log.read_text().split()), default=0) if log.exists() else 0

    def timestamp(self) -> int:
        with self._lock:
            if self._last == self._bound:
                with self._log.open("a") as file:
                    file.write(f"\n{self._bound + LEASE}")
                    file.flush()
                    os.fsync(file.fileno())
                self._bound += LEASE
            self._last += 1
            return self._last


if __name__ == "__main__":
    server_of(int(sys.argv[1]), Oracle(Path(sys.argv[2])).timestamp).serve_forever()
