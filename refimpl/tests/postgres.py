"""A real PostgreSQL for the tests: the one on PATH, or else Debian's."""

import os
import secrets
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest


@pytest.fixture(scope="session")
def postgres_server():
    if not programs():
        pytest.skip("PostgreSQL's server is not installed")
    with running_postgres() as url:
        yield url


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    monkeypatch.setenv("EOVKIT_POSTGRES", postgres_server)
    return postgres_server


def programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).parent


@contextmanager
def running_postgres():
    user, password = "nobody" if os.geteuid() == 0 else None, secrets.token_hex(16)  # it will not run as root
    with TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()

        def run(program, *arguments):
            command = [programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=tester", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
        try:
            yield f"postgresql://tester:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
