"""Runs services as child processes."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path

from eovkit.hybrids.layout import HOST, Layout, Service
from eovkit.ledger.errors import ToolError

_PATIENCE, _LAST_LINES = 120, 5

# A watcher kills the service once its standard input closes, so it ends with us even if we are killed.
_WATCHED = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&- </dev/null'


class Processes:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def log(self, name: str) -> Path:
        return self.layout.folder(name) / "output.log"

    def start(self, services: Iterable[Service]) -> None:
        for _, stage in groupby(sorted(services, key=lambda one: one.stage), lambda one: one.stage):
            for name in [self._spawn(service) for service in stage]:
                self.wait_until(f"{name} listens", partial(self._listens, name))

    def _spawn(self, service: Service) -> str:
        with self.log(service.name).open("ab") as log:
            self.running[service.name] = subprocess.Popen(
                ["sh", "-c", _WATCHED, "sh", *service.command],
                cwd=self.layout.folder(service.name),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return service.name

    def _listens(self, name: str) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.layout.ports[name])) == 0

    def check(self) -> None:
        for name, process in self.running.items():
            if process.poll() is not None:
                lines = self.log(name).read_text(errors="replace").splitlines()[-_LAST_LINES:]
                raise ToolError("\n  ".join([f"{name} has stopped. Its log ends:", *lines]))

    def wait_until(self, what: str, holds: Callable[[], bool], seconds: float = _PATIENCE) -> None:
        deadline = time.monotonic() + seconds
        while not holds():
            self.check()
            if time.monotonic() > deadline:
                raise ToolError(f"waited {seconds:g} s in vain until {what}")
            time.sleep(0.1)

    def kill(self, name: str) -> None:
        with self.running.pop(name) as process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def close(self) -> None:
        for name in list(self.running):
            self.kill(name)


def run_once(*command: str, folder: Path | None = None) -> None:
    """An engine's own tool for making its files."""
    done = subprocess.run(command, cwd=folder, input="", capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ToolError(f"{command[0]} failed: {(done.stdout + done.stderr)[-1000:]}")
