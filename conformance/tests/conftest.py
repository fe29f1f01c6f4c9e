import json
import os
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from eovkit.checking.models import load_models
from eovkit.cli.main import app

# Tests that run as a shell's background job ignore SIGINT, and their children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def eovkit():
    """Runs a command. An exception that would have been a traceback fails the test."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return Run(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(scope="session")
def models():
    return {model.name: model for model in load_models()}


@pytest.fixture(scope="session")
def more_ledgers():
    """A folder of real ledgers that are too large to ship, or are not ours to."""
    if not (folder := os.environ.get("EOVKIT_TEST_LEDGERS")):
        pytest.skip("EOVKIT_TEST_LEDGERS names no folder of further real ledgers")
    return Path(folder)
