"""Finds the engines that `make engines` installs, and runs their tools."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from eovkit.ledger.errors import ToolError

VARIABLE = "EOVKIT_ENGINES"

PROGRAMS = {"Redis": "redis-server", "MongoDB": "mongod", "CometBFT": "cometbft", "geth": "geth"}
ENGINES = ("Kafka", *PROGRAMS)


class MissingEngine(ToolError):
    pass


def home() -> Path:
    return Path(os.environ.get(VARIABLE) or Path(sys.prefix) / "engines").resolve()


def find(engine: str) -> str:
    """A program, or Kafka's class path. PATH is not searched, since another geth would have no Clique."""
    if engine == "Kafka":
        found = os.pathsep.join(map(str, sorted(home().glob("kafka/*.jar"))))
    else:
        found = shutil.which(home() / "bin" / PROGRAMS[engine]) or ""
    if not found:
        raise MissingEngine(
            f"{engine} is not in {home()}. Run `make engines` in eovkit's folder, which needs Go, Maven and "
            f"micromamba. {VARIABLE} names another folder than this"
        )
    return found


def place_of(engine: str) -> str:
    find(engine)
    return f"in {home()}"


def run_once(*command: str, folder: Path | None = None) -> None:
    """An engine's own tool for making its files."""
    done = subprocess.run(command, cwd=folder, input="", capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ToolError(f"{command[0]} failed: {(done.stdout + done.stderr)[-1000:]}")
